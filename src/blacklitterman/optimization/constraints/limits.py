"""The entries of ``Mandate.limits``."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from blacklitterman.errors import InfeasibleError, InputError
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_linear_combination, format_list
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    AssetSubset,
    Constraint,
    ConstraintContext,
    Slider,
    round_outward,
)
from blacklitterman.optimization.constraints.linear import Limit, LimitRow, compile_numeric_limit
from blacklitterman.optimization.constraints.parser import (
    compile_limit_text,
    relax_limit_text,
    restate_limit_text,
)
from blacklitterman.solvers.terms import LinearRows
from blacklitterman.validation.options import SpecType
from blacklitterman.validation.scalars import ParsedRate

_BETA = "beta"


class LinearLimit(Constraint):
    """One limit in words, or one `Limit`."""

    parameter, title = "limits", "Limit"
    spec_type = SpecType(list[str], 'a list such as ["Energy <= 10%", "A <= 2 * B"]')
    reports_slack, value_suffix = True, " of room"
    term: LinearRows

    @classmethod
    def parse(cls, value: Any) -> tuple[str | Limit, ...]:
        limits = tuple(value) if isinstance(value, (list, tuple)) else (value,)
        for limit in limits:
            if not isinstance(limit, (str, Limit)):
                raise InputError(
                    f"a limit is text such as 'Energy <= 10%', or a Limit.on, not {limit!r}.",
                    "mandate.limits",
                )
        return tuple(dict.fromkeys(x.strip() if isinstance(x, str) else x for x in limits))

    @classmethod
    def from_mandate_value(cls, value: Any, context: ConstraintContext) -> list[Self]:
        return [cls(limit, context, _get_label(limit)) for limit in value]

    @classmethod
    def restrict(cls, value: Any, subset: AssetSubset) -> list[Limit]:
        return [restricted for limit in value for restricted in _restrict_limit(limit, subset)]

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return []

    def compile(self) -> LinearRows:
        context = self.context
        self._symbols = context.symbols
        if _requires_betas(self.value, context.symbols):
            betas = _compute_betas(context.covariance, context.benchmark)
            self._symbols = _add_betas(context.symbols, betas)
        self._rows = rows = _compile_rows(self.value, self._symbols, context.benchmark)
        coefficients = np.array([row.coefficients for row in rows])
        self.scale, self.is_rate = float(np.abs(coefficients).max()), rows[0].is_weight_sum
        lower, upper = np.array([(row.lower, row.upper) for row in rows]).T / self.scale
        return LinearRows(coefficients / self.scale, lower, upper)

    def evaluate(self, weights: FloatArray) -> float:
        return max(-float(self.term.compute_violation(weights)), 0.0) * self.scale + 0.0

    def relax(self, amount: float) -> list[Any]:
        limit, amount = self.value, round_outward(0.0, amount)
        if isinstance(limit, str):
            return [relax_limit_text(limit, self._symbols, amount, is_rate=self.is_rate)]
        lower, upper = ParsedRate(limit.lower - amount), ParsedRate(limit.upper + amount)
        return [replace(limit, lower=lower, upper=upper)]

    def describe(self, value: Any) -> str:
        if isinstance(value, str):
            return repr(value)
        return repr(f"{value.name}: {value.formula}" if value.name else value.formula)

    def describe_for_report(self) -> str:
        return self.label

    def describe_as_cause(self) -> str:
        return f"the limit “{self.label}”"

    def describe_for_check(self, *, has_benchmark: bool) -> str:
        rows = format_list(map(self._describe_row, self._rows)) if has_benchmark else "understood."
        if isinstance(self.value, str):
            standard_form = restate_limit_text(self.value, self.context.symbols)
            rows = f"read as “{standard_form}”. " * (standard_form != self.value) + rows
        return f"{self.label}: {rows}"

    @property
    def cause(self) -> str:
        return self.label

    def _describe_row(self, row: LimitRow) -> str:
        if row.coefficients.max() <= 0:
            row = LimitRow(-row.coefficients, -row.upper, -row.lower, row.is_weight_sum)

        def format_number(value: float) -> str:
            return format_percent(value, 2) if row.is_weight_sum else f"{value:.4g}"

        sides = (("at least", row.lower), ("at most", row.upper))
        bounds = format_list(f"{side} {format_number(x)}" for side, x in sides if np.isfinite(x))
        subject = format_linear_combination(row.coefficients, self.context.symbols.universe.names)
        benchmark = format_number(float(row.coefficients @ self.context.benchmark))
        return f"{subject} is {bounds} (the benchmark has {benchmark})"


def _get_label(limit: str | Limit) -> str:
    return limit if isinstance(limit, str) else limit.label


def _requires_betas(limit: str | Limit, symbols: SymbolTable) -> bool:
    """Return whether `limit` may name ``beta``, and the market has no name of its own for it."""
    texts = [limit] if isinstance(limit, str) else [name for name, _ in limit.coefficients]
    return any(_BETA in text.casefold() for text in texts) and not symbols.has_name(_BETA)


def _compute_betas(covariance: Covariance, benchmark: FloatArray) -> FloatArray:
    covariances = covariance.matvec(benchmark)
    if not (variance := float(covariances @ benchmark)) > 0:
        message = "beta is undefined, because the benchmark has no risk. Remove that limit."
        raise InputError(message, "mandate.limits")
    return covariances / variance


def _add_betas(symbols: SymbolTable, betas: FloatArray) -> SymbolTable:
    characteristics = symbols.groups.characteristics | {_BETA: betas}
    return replace(symbols, groups=replace(symbols.groups, characteristics=characteristics))


def _compile_rows(
    limit: str | Limit, symbols: SymbolTable, benchmark: FloatArray
) -> list[LimitRow]:
    if isinstance(limit, str):
        return compile_limit_text(limit, symbols, benchmark)
    return [compile_numeric_limit(limit, symbols, benchmark)]


def _restrict_limit(limit: str | Limit, subset: AssetSubset) -> Iterator[Limit]:
    """Yield each row of the limit, with the absent assets at a weight of zero."""
    label, benchmark = _get_label(limit), np.zeros(len(subset.full_symbols.universe))
    benchmark[subset.indices] = subset.benchmark
    symbols = subset.full_symbols
    if _requires_betas(limit, symbols):
        betas = np.zeros_like(benchmark)
        betas[subset.indices] = _compute_betas(subset.covariance, subset.benchmark)
        symbols = _add_betas(symbols, betas)
    for row in _compile_rows(limit, symbols, benchmark):
        names, values = subset.symbols.universe.names, row.coefficients[subset.indices].tolist()
        if coefficients := tuple(pair for pair in zip(names, values, strict=True) if pair[1]):
            yield Limit(coefficients, ParsedRate(row.lower), ParsedRate(row.upper), False, label)
        elif not row.lower <= 0 <= row.upper:
            raise InfeasibleError(
                f"none of the assets in {label!r} is in the universe, so it cannot hold. Start "
                "later, or remove that limit.",
                "mandate.limits",
                [label],
            )

"""The lists of assets that may not be held, bought, sold or traded."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    AssetSubset,
    Constraint,
    ConstraintContext,
    Slider,
)
from blacklitterman.solvers.terms import Bounds
from blacklitterman.validation.labels import normalize_label
from blacklitterman.validation.options import NAMES


class Restriction(Constraint):
    """Bounds that keep assets or groups from rising above, or falling below, their holding."""

    spec_type, requires_holdings = NAMES, True
    forbids_purchase: ClassVar[bool] = True
    forbids_sale: ClassVar[bool] = True
    term: Bounds

    @classmethod
    def parse(cls, value: Any) -> tuple[str, ...]:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, Iterable) or hasattr(names, "keys"):
            message = f"must be a list of assets or groups, not a {type(value).__name__}."
            raise InputError(message, f"mandate.{cls.parameter}")
        return tuple(dict.fromkeys(map(normalize_label, names)))

    @classmethod
    def from_mandate_value(cls, value: Any, context: ConstraintContext) -> list[Self]:
        return [cls(value, context)] if value else []

    @classmethod
    def restrict(cls, value: Any, subset: AssetSubset) -> list[str]:
        names = subset.full_symbols.universe.names
        restricted = (names[index] for index in cls.resolve_indices(value, subset.full_symbols))
        return [name for name in restricted if name in subset.symbols.universe.positions]

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return []

    @classmethod
    def resolve_indices(cls, names: Iterable[str], symbols: SymbolTable) -> list[int]:
        """Return the indices of the named assets, and of the members of the named groups."""
        indices, location = [], f"mandate.{cls.parameter}"
        for name in names:
            symbol = symbols.resolve_name(name, location)
            if symbol.kind not in ("asset", "group"):
                raise InputError(f"{name!r} is a {symbol.kind}. Name assets or groups.", location)
            indices += symbols.get_member_indices(symbol)
        return indices

    def get_reference_weights(self) -> FloatArray:
        """Return the weights from which purchases and sales are measured."""
        assert self.context.holdings is not None
        return self.context.holdings

    def compile(self) -> Bounds:
        indices = self.resolve_indices(self.value, self.context.symbols)
        reference = self.get_reference_weights()
        lower, upper = np.full(len(reference), -np.inf), np.full(len(reference), np.inf)
        if self.forbids_sale:
            lower[indices] = reference[indices]
        if self.forbids_purchase:
            upper[indices] = reference[indices]
        return Bounds(lower, upper)

    def evaluate(self, weights: FloatArray) -> float:
        return float(weights[np.isfinite(self.term.lower) | np.isfinite(self.term.upper)].sum())

    def relax(self, amount: float) -> list[Any]:
        return [()]

    def describe(self, value: Any) -> str:
        return f"{self.label} ({format_list(value, 4)})" if value else f"remove {self.label}"

    def describe_for_report(self) -> str:
        return f"{self.title} {format_list(self.value, 4)}"


class DoNotHold(Restriction):
    """A weight of zero."""

    parameter, title, requires_holdings = "do_not_hold", "Ban on holding", False

    def get_reference_weights(self) -> FloatArray:
        return np.zeros_like(self.context.benchmark)


class DoNotBuy(Restriction):
    """A weight of at most the holding."""

    parameter, title, forbids_sale = "do_not_buy", "Ban on buying", False


class DoNotSell(Restriction):
    """A weight of at least the holding."""

    parameter, title, forbids_purchase = "do_not_sell", "Ban on selling", False


class DoNotTrade(Restriction):
    """A weight equal to the holding."""

    parameter, title = "do_not_trade", "Ban on trading"


RESTRICTION_TYPES = (DoNotHold, DoNotBuy, DoNotSell, DoNotTrade)


def intersect_restrictions(restrictions: Iterable[Restriction]) -> Bounds:
    """Return the bounds of all `restrictions` together."""
    terms = [restriction.term for restriction in restrictions]
    lower, upper = [term.lower for term in terms], [term.upper for term in terms]
    return Bounds(np.array(lower).max(axis=0), np.array(upper).min(axis=0))

"""The budget constraint."""

import math
from typing import Any, Self

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    Constraint,
    ConstraintContext,
    Slider,
    round_outward,
)
from blacklitterman.solvers.terms import LinearRows
from blacklitterman.validation.options import SpecType

FULLY_INVESTED = (0, 0)
UNBOUNDED_CASH = (-math.inf, math.inf)


class CashBounds(Constraint):
    """A lower and an upper bound on cash, which is 1 minus the sum of the weights."""

    parameter, title = "cash_bounds", "Budget"
    cause_heading, cause_phrase = "Budget", "the budget"
    spec_type = SpecType(list[float | str], 'a lower and an upper bound, such as [0, "5%"]')
    allows_negative, value_suffix = True, " cash"

    @classmethod
    def parse(cls, value: Any) -> tuple[float, float]:
        location = "mandate.cash_bounds"
        if not isinstance(value, (list, tuple)) or len(value) != 2:
            example = Setting(cls.parameter, (0, "5%"))
            message = t"must be a lower and an upper bound, not {value!r}. Write {example}."
            raise InputError(message, location)
        lower, upper = (
            infinity if bound is None or bound == infinity else cls.parse_rate(bound, location)
            for bound, infinity in zip(value, UNBOUNDED_CASH, strict=True)
        )
        if lower > upper:
            swapped = Setting(cls.parameter, (value[1], value[0]))
            raise InputError(t"the lower bound must come first. Write {swapped}.", location)
        return lower, upper

    @classmethod
    def from_mandate_value(cls, value: Any, context: ConstraintContext) -> list[Self]:
        return [] if value == UNBOUNDED_CASH else [cls(value, context)]

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return []

    def compile(self) -> LinearRows:
        lower, upper = self.value
        ones = np.ones((1, len(self.context.benchmark)))
        return LinearRows(ones, np.array([1.0 - upper]), np.array([1.0 - lower]))

    def evaluate(self, weights: FloatArray) -> float:
        return compute_cash(weights)

    def relax(self, amount: float) -> list[Any]:
        lower, upper = self.value
        lending = (lower, round_outward(upper, amount) if math.isfinite(upper) else upper)
        borrowing = (round_outward(lower, -amount) if math.isfinite(lower) else lower, upper)
        fixed = [(bound, bound) for bound in (lending[1], borrowing[0]) if lower == upper]
        return [lending, borrowing, *fixed]

    @property
    def frees_cash(self) -> bool:
        return bool(self.value[0] != self.value[1])

    def describe(self, value: Any) -> str:
        if value == FULLY_INVESTED:
            return "fully invested (cash_bounds)"
        bounds = [format_setting(bound) if math.isfinite(bound) else "none" for bound in value]
        return f"cash_bounds = ({', '.join(bounds)})"

    def describe_briefly(self) -> str:
        return "fully invested" if self.value == FULLY_INVESTED else self.describe(self.value)

    def describe_for_report(self) -> str:
        if self.value == FULLY_INVESTED:
            return "Fully invested"
        sides = zip(("at least", "at most"), self.value, strict=True)
        bounds = [
            f"{side} {format_setting(bound)}" for side, bound in sides if math.isfinite(bound)
        ]
        return f"Cash of {' and '.join(bounds)}"

    def describe_as_cause(self) -> str:
        return "the limit on cash"

    def compute_breach(self, weights: FloatArray) -> float:
        # Whole lots always leave residual cash, which the trades report separately.
        return 0.0 if 1 - weights.sum() > self.value[1] else super().compute_breach(weights)


def compute_cash(weights: FloatArray) -> float:
    """Return 1 minus the sum of the weights, without floating-point residue."""
    return round(1 - float(weights.sum()), 12) + 0.0

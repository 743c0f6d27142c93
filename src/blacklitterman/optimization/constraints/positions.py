"""The limits on the number and on the minimum size of positions. Neither is convex."""

import math
from typing import Any, Self

import numpy as np

from blacklitterman.formatting.phrases import format_count
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    Constraint,
    ConstraintContext,
    Slider,
    round_outward,
)
from blacklitterman.solvers.cardinality.terms import CountLimit, SizeLimit, find_positions
from blacklitterman.validation.options import INTEGER
from blacklitterman.validation.scalars import parse_integer


class PositionLimit(Constraint):
    """A limit that `CardinalitySolver` enforces by selecting the assets to hold."""

    is_linear = has_shadow_price = False

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return []


class MaxNames(PositionLimit):
    """An upper bound on the number of nonzero weights."""

    parameter, title, spec_type = "max_names", "Limit on names", INTEGER
    is_rate = False

    @classmethod
    def parse(cls, value: Any) -> int | None:
        return None if value is None else parse_integer(value, f"mandate.{cls.parameter}")

    def compile(self) -> CountLimit:
        return CountLimit(max_count=self.value)

    def evaluate(self, weights: FloatArray) -> float:
        return float(find_positions(weights).sum())

    def relax(self, amount: float) -> list[Any]:
        return [self.value + math.ceil(amount)]

    def compute_breach(self, weights: FloatArray) -> float:
        return self.evaluate(weights) - float(self.value)

    def destabilizes_attribution(self, weights: FloatArray) -> bool:
        return bool(self.value <= self.evaluate(weights) < len(weights))

    def describe(self, value: Any) -> str:
        return f"{self.label} = {value}"

    def describe_for_report(self) -> str:
        return f"Limit of {format_count(self.value, 'name')}"


class MinPosition(PositionLimit):
    """A lower bound on the absolute value of each nonzero weight."""

    parameter, title, max_unitless_value = "min_position", "Minimum position", 0.2499

    @classmethod
    def from_mandate_value(cls, value: Any, context: ConstraintContext) -> list[Self]:
        return [cls(value, context)] if value else []

    def compile(self) -> SizeLimit:
        return SizeLimit(min_size=float(self.value))

    def evaluate(self, weights: FloatArray) -> float:
        sizes = np.abs(weights[find_positions(weights)])
        return float(sizes.min()) if len(sizes) else math.nan

    def relax(self, amount: float) -> list[Any]:
        return [max(round_outward(self.value, -amount), 0.0)]

    def destabilizes_attribution(self, weights: FloatArray) -> bool:
        return math.isclose(self.evaluate(weights), self.value, rel_tol=1e-6)

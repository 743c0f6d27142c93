"""Constraints on the weight of each asset."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    MAX_UNITLESS_ACTIVE_WEIGHT,
    Constraint,
    ConstraintContext,
    Slider,
    round_outward,
    round_slider_maximum,
    shift_outward,
)
from blacklitterman.optimization.constraints.cash import CashBounds
from blacklitterman.solvers.terms import Bounds
from blacklitterman.validation.options import BOOLEAN, RATE_OR_TABLE
from blacklitterman.validation.scalars import parse_bool

if TYPE_CHECKING:
    from blacklitterman.optimization.mandate import Mandate


class LongOnly(Constraint):
    """No short positions. A relaxed value is the ``min_weight`` that would replace it."""

    parameter, title, spec_type = "long_only", "No shorts", BOOLEAN

    @classmethod
    def parse(cls, value: Any) -> bool:
        return parse_bool(value, "mandate.long_only")

    @classmethod
    def from_mandate_value(cls, value: bool, context: ConstraintContext) -> list[Self]:
        return [cls(True, context)] if value else []

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return []

    def compile(self) -> Bounds:
        return Bounds(lower=0.0 if self.value is True else self.value)

    def evaluate(self, weights: FloatArray) -> float:
        return float(weights.min())

    def relax(self, amount: float) -> list[Any]:
        return [round_outward(0.0, -amount)]

    def describe(self, value: Any) -> str:
        if value is True:
            return "long_only"
        return f"long_only = false with min_weight = {format_setting(value)}"

    def describe_for_report(self) -> str:
        return self.title

    def describe_as_cause(self) -> str:
        return "the ban on short positions"


class _AssetBound(Constraint):
    """One rate for every asset, or rates for the named assets."""

    spec_type = RATE_OR_TABLE
    group_template: ClassVar[str]
    """The equivalent entry of ``limits`` for a group."""
    total_name: ClassVar[str] = ""
    """The plural name of the bounds, if their sum can conflict with the budget."""

    @classmethod
    def parse(cls, value: Any) -> Any:
        return None if value is None else cls.parse_rate_or_table(value, f"mandate.{cls.parameter}")

    def align_bounds(self, fill: float) -> FloatArray | float:
        """Return one bound, or an array that has `fill` for the assets that are not named."""
        if not isinstance(self.value, dict):
            return float(self.value)
        symbols, location = self.context.symbols, f"mandate.{self.parameter}"
        universe = symbols.universe
        for classification in symbols.groups.classifications.values():
            groups = (self.value.keys() & classification.labels) - universe.positions.keys()
            if name := min(groups, default=None):
                limit = self.group_template.format(
                    name=name, bound=format_setting(self.value[name])
                )
                message = f"{name!r} is a group, not an asset. Add {limit!r} to limits."
                raise InputError(message, location)
        bounds = np.full(len(universe), fill)
        bounds[universe.get_positions(list(self.value), location)] = list(self.value.values())
        return bounds

    @abstractmethod
    def build_bounds(self) -> Bounds:
        """Return the bounds as they are stated."""

    def compile(self) -> Bounds:
        bounds = self.build_bounds()
        if (restricted := self.context.restriction_bounds) is None:
            return bounds
        # A bound yields no more than it must: one that cannot be sold down is still not bought.
        return Bounds(
            np.minimum(bounds.lower, restricted.upper), np.maximum(bounds.upper, restricted.lower)
        )

    def select_bounded(self, values: FloatArray) -> FloatArray:
        """Return the entries of `values` for the bounded assets, or one NaN if there are none."""
        is_bounded = np.isfinite(np.broadcast_to(self.align_bounds(np.inf), values.shape))
        if (restricted := self.context.restriction_bounds) is not None:
            bounds = self.build_bounds()
            is_bounded &= (bounds.lower <= restricted.upper) & (bounds.upper >= restricted.lower)
        return values[is_bounded] if is_bounded.any() else np.array([math.nan])

    def describe_conflict(self, others: Sequence[Constraint]) -> str:
        if not self.total_name or [type(other) for other in others] != [CashBounds]:
            return ""
        total = float(np.broadcast_to(self.align_bounds(0.0), len(self.context.benchmark)).sum())
        return f"The {self.total_name} total {format_setting(round(total, 6))}."


class MinWeight(_AssetBound):
    """A lower bound on weights."""

    parameter, title, allows_negative = "min_weight", "Weight floor", True
    group_template, total_name = "{name} >= {bound}", "floors"

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        equal_weight = float(f"{100 / len(weights):.1g}")
        return [Slider(cls.parameter, "Smallest weight", equal_weight, is_floor=True)]

    def build_bounds(self) -> Bounds:
        return Bounds(lower=self.align_bounds(-np.inf))

    def evaluate(self, weights: FloatArray) -> float:
        return float(self.select_bounded(weights).min())

    def relax(self, amount: float) -> list[Any]:
        return [shift_outward(self.value, -amount)]

    def build_notes(self, mandate: Mandate) -> Iterator[str]:
        if mandate.long_only and np.min(self.align_bounds(0.0)) < 0:
            yield "The weight floor is below zero, but a long-only mandate allows no shorts."


class MaxWeight(_AssetBound):
    """An upper bound on weights."""

    parameter, title, allows_negative = "max_weight", "Weight cap", True
    group_template, total_name = "{name} <= {bound}", "caps"

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        max_weight = max(weights.max(), context.benchmark.max())
        return [Slider(cls.parameter, "Largest weight", round_slider_maximum(max_weight))]

    def build_bounds(self) -> Bounds:
        return Bounds(upper=self.align_bounds(np.inf))

    def evaluate(self, weights: FloatArray) -> float:
        return float(self.select_bounded(weights).max())


class MaxActive(_AssetBound):
    """A bound on the absolute active weight of each asset."""

    parameter, title = "max_active", "Active-weight limit"
    max_unitless_value = MAX_UNITLESS_ACTIVE_WEIGHT
    group_template = "-{bound} <= active {name} <= {bound}"

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        max_weight = max(weights.max(), context.benchmark.max())
        max_tilt = max(np.abs(weights - context.benchmark).max(), max_weight / 4)
        return [Slider(cls.parameter, "Largest tilt", round_slider_maximum(max_tilt))]

    def build_bounds(self) -> Bounds:
        band = self.align_bounds(np.inf)
        return Bounds(self.context.benchmark - band, self.context.benchmark + band)

    def evaluate(self, weights: FloatArray) -> float:
        return float(self.select_bounded(np.abs(weights - self.context.benchmark)).max())


class FixedWeights(Constraint):
    """Weights of assets that cannot be traded; NaN leaves an asset free. It has no keyword."""

    parameter = title = "no price"

    def compile(self) -> Bounds:
        is_free = np.isnan(self.value)
        return Bounds(np.where(is_free, -np.inf, self.value), np.where(is_free, np.inf, self.value))

    def evaluate(self, weights: FloatArray) -> float:
        return float(self.term.compute_violation(weights))

    def relax(self, amount: float) -> list[Any]:
        return []

    def describe(self, value: Any) -> str:
        return "the weights of assets without a price"

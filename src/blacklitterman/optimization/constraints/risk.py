"""Constraints on risk."""

from typing import Any

import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    Constraint,
    ConstraintContext,
    Slider,
    round_slider_maximum,
)
from blacklitterman.solvers.terms import Bounds, RiskLimit

_MIN_SLIDER_TRACKING_ERROR = 0.03


class TrackingError(Constraint):
    """An upper bound on the annual volatility of the active return."""

    parameter, title = "tracking_error", "Tracking-error limit"
    max_unitless_value, is_linear = 0.2499, False

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        scale = max(cls(0.0, context).evaluate(weights), _MIN_SLIDER_TRACKING_ERROR)
        return [Slider(cls.parameter, "Tracking error", round_slider_maximum(scale))]

    def compile(self) -> RiskLimit | Bounds:
        # A limit of zero has no finite multiplier, so it fixes the weights instead.
        benchmark = self.context.benchmark
        return self.relaxable_term if self.value else Bounds(benchmark, benchmark)

    @property
    def relaxable_term(self) -> RiskLimit:
        return RiskLimit(self.context.covariance, self.context.benchmark, float(self.value))

    def evaluate(self, weights: FloatArray) -> float:
        variance = self.context.covariance.compute_variance(weights - self.context.benchmark)
        return float(variance**0.5)


class VolatilityTarget(Constraint):
    """The limit that the objective `TargetRisk` sets, as a member of a conflict."""

    parameter, title, is_linear = "TargetRisk", "Volatility target", False

    def compile(self) -> RiskLimit:
        return RiskLimit(self.context.covariance, np.zeros_like(self.context.benchmark), self.value)

    def evaluate(self, weights: FloatArray) -> float:
        return float(self.context.covariance.compute_variance(weights) ** 0.5)

"""Constraints on a sum of absolute values: turnover and gross exposure."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    AssetSubset,
    Constraint,
    ConstraintContext,
    Slider,
    round_slider_maximum,
)
from blacklitterman.solvers.terms import L1Limit
from blacklitterman.validation.scalars import ParsedRate

if TYPE_CHECKING:
    from blacklitterman.optimization.mandate import Mandate

_MIN_SLIDER_TURNOVER, _MIN_SLIDER_GROSS = 0.2, 1.5


class Turnover(Constraint):
    """An upper bound on one-way turnover from the holdings."""

    parameter, title = "turnover", "Turnover limit"
    requires_holdings, is_linear = True, False
    term: L1Limit

    @classmethod
    def restrict(cls, value: Any, subset: AssetSubset) -> Any:
        # Selling a delisted asset and reinvesting the proceeds are both exempt from the limit.
        return None if value is None else ParsedRate(value + abs(subset.proceeds) / 2)

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        scale = max(cls(0.0, context).evaluate(weights), _MIN_SLIDER_TURNOVER)
        return [Slider(cls.parameter, "Turnover, one-way", round_slider_maximum(scale))]

    def compile(self) -> L1Limit:
        assert self.context.holdings is not None
        return L1Limit(self.context.holdings, float(self.value), scale=2.0)

    def evaluate(self, weights: FloatArray) -> float:
        return float(np.abs(weights - self.term.center).sum() / 2)


class Gross(Constraint):
    """An upper bound on the sum of the absolute weights."""

    parameter, title = "gross", "Gross limit"
    max_unitless_value, is_linear = 10.0, False

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        scale = max(float(np.abs(weights).sum()), _MIN_SLIDER_GROSS)
        return [Slider(cls.parameter, "Gross exposure", round_slider_maximum(scale))]

    def compile(self) -> L1Limit:
        return L1Limit(np.zeros_like(self.context.benchmark), float(self.value))

    def evaluate(self, weights: FloatArray) -> float:
        return float(np.abs(weights).sum())

    def build_notes(self, mandate: Mandate) -> Iterator[str]:
        if mandate.long_only and self.value > 1 - mandate.cash_bounds[0]:
            yield "gross has no effect while long_only is on. Turn that off to allow shorts."

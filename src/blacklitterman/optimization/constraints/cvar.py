"""The limit on CVaR, and its confidence level."""

from functools import cached_property
from typing import Any

from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    Constraint,
    ConstraintContext,
    MandateOption,
    Slider,
    round_slider_maximum,
)
from blacklitterman.optimization.tail_risk import (
    build_tail_risk,
    describe_tail,
    parse_cvar_level,
    validate_tail_size,
)
from blacklitterman.solvers.cvar.terms import CVaRLimit

_MIN_SLIDER_CVAR = 0.01


class CVaRLevel(MandateOption):
    """The confidence level of the limit on CVaR, and of ``portfolio.cvar``."""

    parameter, title = "cvar_level", "CVaR level"

    @classmethod
    def parse(cls, value: Any) -> float:
        return parse_cvar_level(value, "mandate.cvar_level")


class MaxCVaR(Constraint):
    """An upper bound on the mean loss in the worst scenarios, before costs."""

    parameter, title, cause_phrase = "cvar", "CVaR limit", "the CVaR limit"
    max_unitless_value, is_linear, depends_on_views = 0.999, False, True

    def __init__(self, value: Any, context: ConstraintContext, label: str = "") -> None:
        self.value, self.context, self.label = value, context, label or self.parameter

    @cached_property
    def term(self) -> CVaRLimit:  # type: ignore[override]
        """Compiled on first use, so that validating a mandate makes no scenario."""
        return self.compile()

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        if value is None:
            return []
        scale = max(value, cls(value, context).evaluate(context.benchmark), _MIN_SLIDER_CVAR)
        return [Slider(cls.parameter, cls.title, round_slider_maximum(scale))]

    def compile(self) -> CVaRLimit:
        scenarios, level = self._distribution.scenarios, self.context.cvar_level
        validate_tail_size(scenarios, level, self.context.benchmark, "mandate.cvar_level")
        return CVaRLimit(build_tail_risk(scenarios, level), float(self.value))

    def evaluate(self, weights: FloatArray) -> float:
        return self.term.risk.compute_cvar(weights)

    def describe(self, value: Any) -> str:
        return f"{super().describe(value)} ({self._describe_tail()})"

    def describe_for_report(self) -> str:
        return f"{self.title} of {format_setting(self.value)} in {self._describe_tail()}"

    def describe_for_check(self, *, has_benchmark: bool) -> str:
        level = format_setting(self.context.cvar_level)
        return f"{super().describe(self.value)} at a level of {level}"

    @property
    def _distribution(self) -> ReturnDistribution:
        assert self.context.distribution is not None
        return self.context.distribution

    def _describe_tail(self) -> str:
        return describe_tail(self.context.cvar_level, self._distribution.scenario_period)

"""The objective `MinCVaR`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives.base import Objective, ObjectiveParameter, PriceUnit
from blacklitterman.optimization.tail_risk import (
    DEFAULT_CVAR_LEVEL,
    build_tail_risk,
    parse_cvar_level,
    validate_tail_size,
)
from blacklitterman.solvers.cvar.terms import CVaRCost
from blacklitterman.solvers.problem import Problem
from blacklitterman.validation.scalars import Rate

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, init=False)
class MinCVaR(Objective):
    """Minimize the mean loss in the worst of the posterior's scenarios, plus the cost of trading.

    Parameters
    ----------
    level : rate, default "95%"
        The confidence level, from 50% to below 100%. At 95% the worst 5% of outcomes count.
    """

    level: float

    _spec_name, _stored_name = "min_cvar", "MinCVaR"
    _title = "The least CVaR at this level"
    _parameter = ObjectiveParameter("level", 50, 99.5, 0.5, 95, is_required=False)
    _cause_title, _uses_sampled_covariance = "the minimum-CVaR objective", False

    def __init__(self, level: Rate = "95%") -> None:
        location = Location(parameter="objective", detail="MinCVaR level")
        object.__setattr__(self, "level", parse_cvar_level(level, location))

    @property
    def _cvar_level(self) -> float:
        return self.level

    def __str__(self) -> str:
        return f"the least CVaR at {format_setting(self.level)}"

    def _validate(self, mandate: Mandate, market: Market) -> None:
        if mandate.cvar is None and mandate.cvar_level not in (DEFAULT_CVAR_LEVEL, self.level):
            raise InputError(
                f"cvar_level is {format_setting(mandate.cvar_level)}, but the objective's own "
                f"level is {format_setting(self.level)}. Make them equal, or remove cvar_level.",
                "mandate.cvar_level",
            )

    def _compile(self, utility: Problem, distribution: ReturnDistribution) -> Problem:
        scenarios = distribution.scenarios
        validate_tail_size(scenarios, self.level, utility.feasible_set.w0, "objective")
        risk, periods_per_year = build_tail_risk(scenarios, self.level), scenarios.periods_per_year
        penalty = CVaRCost(risk, distribution.mean, periods_per_year)
        # The trading cost is annual, and CVaR is the loss of one period.
        cost = utility.cost and utility.cost.scale(1 / periods_per_year)
        return replace(utility, cost=cost, objective_kind="cvar", penalties=(penalty,))

    def _get_returns(self, mean: FloatArray, problem: Problem) -> FloatArray:
        penalty = problem.penalties[0]
        assert isinstance(penalty, CVaRCost)
        return penalty.compute_shift(mean)

    def _get_price_unit(self, risk_aversion: float, volatility: float) -> PriceUnit:
        return PriceUnit("less CVaR", is_annual_rate=False)

    def _build_draw_notes(self, varied: tuple[str, ...]) -> Iterator[str]:
        if "covariance" in varied:
            yield "The scenarios keep the posterior's covariance, so drawing it moves no weight."

"""The objectives that trade return against variance without a risk aversion."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.numbers import format_percent, format_setting
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives.base import (
    DEFAULT_OBJECTIVE,
    Objective,
    ObjectiveParameter,
    PriceUnit,
)
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.problem import NoPositiveReturn, Problem, Solution, UnboundedProblem
from blacklitterman.validation.scalars import ParsedRate, Rate, parse_positive, parse_rate

if TYPE_CHECKING:
    from blacklitterman.optimization.problem import AllocationProblem


@dataclass(frozen=True)
class MaxSharpe(Objective):
    """Maximize the excess return, net of cost, per unit of volatility.

    The mandate must fix cash, as it does by default.
    """

    _spec_name, _stored_name, _title = "max_sharpe", "MaxSharpe", "The highest Sharpe ratio"
    _cause_title = "the Sharpe-ratio objective"
    _depends_on_cash_rate = _may_lack_optimum = True
    _fallback_note = (
        "no portfolio has the highest Sharpe ratio: none beats cash, or it rises without end. "
        "They are kept, with the weights that the default objective gives them."
    )

    def __str__(self) -> str:
        return "the highest Sharpe ratio"

    def _validate(self, mandate: Mandate, market: Market) -> None:
        lower, upper = mandate.cash_bounds
        if lower != upper:
            raise InputError(
                t"the Sharpe ratio does not depend on the cash weight, so MaxSharpe needs cash "
                t"fixed. Set {Setting('cash_bounds', (0, 0))}.",
                "objective",
            )

    def _compile(self, utility: Problem, distribution: ReturnDistribution) -> Problem:
        return replace(utility, objective_kind="sharpe")

    def _solve_draw(
        self, problem: AllocationProblem, solver: Solver, mean: FloatArray, compiled: Problem
    ) -> tuple[Solution, bool]:
        try:
            return solver.solve(mean, compiled), False
        except NoPositiveReturn, UnboundedProblem:
            utility = replace(compiled, objective_kind="utility")
            return replace(problem, objective=DEFAULT_OBJECTIVE).solve(solver, mean, utility), True

    def _get_price_unit(self, risk_aversion: float, volatility: float) -> PriceUnit:
        return PriceUnit("Sharpe ratio", 1 / volatility, is_annual_rate=False, is_rate=False)


@dataclass(frozen=True)
class MinVariance(Objective):
    """Minimize the volatility. Views and costs have no effect."""

    _spec_name, _stored_name, _title = "min_variance", "MinVariance", "The least volatility"
    _cause_title, _uses_expected_returns = "the minimum-volatility objective", False
    _supports_position_limits = True

    def __str__(self) -> str:
        return "the least volatility"

    def _compile(self, utility: Problem, distribution: ReturnDistribution) -> Problem:
        return replace(utility, cost=None)

    def _get_returns(self, mean: FloatArray, problem: Problem) -> FloatArray:
        return np.zeros_like(mean)

    def _get_price_unit(self, risk_aversion: float, volatility: float) -> PriceUnit:
        return PriceUnit("less volatility", 1 / (risk_aversion * volatility))

    def _build_notes(self, problem: AllocationProblem, solution: Solution) -> Iterator[str]:
        if problem.posterior._core.risk_update:
            yield (
                "The minimum-volatility objective takes no account of expected returns, so the "
                "views count only through their effect on risk."
            )
        elif problem.posterior.views:
            yield (
                "The minimum-volatility objective takes no account of expected returns, so the "
                + (
                    "views count only through the uncertainty that they remove."
                    if problem.predictive
                    else "views play no part."
                )
            )

    def _build_draw_notes(self, varied: tuple[str, ...]) -> Iterator[str]:
        if varied != ("covariance",):
            yield f"Minimum volatility takes no account of the {varied[0]}, so they move no weight."


@dataclass(frozen=True, init=False)
class TargetRisk(Objective):
    """Maximize the expected return, net of cost, within a volatility.

    Parameters
    ----------
    volatility : rate
        The maximum annual volatility, such as ``"12%"``.
    """

    volatility: float

    _spec_name, _stored_name = "target_risk", "TargetRisk"
    _title = "The most return within this volatility"
    _cause_title = "the risk target"
    _parameter = ObjectiveParameter("volatility", 1, 40, 0.1, 15)
    # Its volatility is a risk limit, and risk limits stay on the market's covariance.
    _uses_sampled_covariance = False

    def __init__(self, volatility: Rate) -> None:
        location = Location(parameter="objective", detail="TargetRisk volatility")
        value = parse_positive(parse_rate(volatility, location, max_unitless_value=0.999), location)
        object.__setattr__(self, "volatility", ParsedRate(value))

    def __str__(self) -> str:
        return f"the most return within {format_setting(self.volatility)} volatility"

    def _compile(self, utility: Problem, distribution: ReturnDistribution) -> Problem:
        return replace(utility, objective_kind="return", max_volatility=float(self.volatility))

    def _solve_relaxed(
        self, problem: AllocationProblem, mean: FloatArray | None
    ) -> tuple[Solution, str]:
        # At the nearest feasible target, the only feasible portfolio has the minimum variance.
        solution = replace(problem, objective=MinVariance()).solve()
        return solution, "the risk target is raised to the lowest feasible volatility"

    def _get_price_unit(self, risk_aversion: float, volatility: float) -> PriceUnit:
        return PriceUnit("return")

    def _build_notes(self, problem: AllocationProblem, solution: Solution) -> Iterator[str]:
        if not solution.gamma:
            volatility = problem.distribution.covariance.compute_variance(solution.weights) ** 0.5
            yield (
                f"No more return is to be had within the mandate, so the volatility is "
                f"{format_percent(volatility)}, below the target of "
                f"{format_setting(self.volatility)}."
            )

    def _build_draw_notes(self, varied: tuple[str, ...]) -> Iterator[str]:
        if "covariance" in varied:
            yield "The risk target stays on the market's covariance, so that moves no weight."

"""`Portfolio`, the result of an allocation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.cash import compute_cash
from blacklitterman.optimization.diagnostics import build_portfolio_notes, get_optimality_gap
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives import Objective
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.optimization.summary import build_portfolio_blocks
from blacklitterman.optimization.tail_risk import build_tail_risk, validate_tail_size
from blacklitterman.solvers.problem import Solution


@dataclass(frozen=True, eq=False)
class PortfolioCore:
    """A portfolio's arrays, for the other packages."""

    problem: AllocationProblem
    solution: Solution

    @property
    def weights(self) -> FloatArray:
        return self.solution.weights

    @property
    def benchmark(self) -> FloatArray:
        return self.problem.benchmark

    @cached_property
    def resolved_problem(self) -> AllocationProblem:
        """The problem whose optimality conditions the solution's multipliers satisfy."""
        objective = self.problem.objective._resolve_for_solution(self.problem, self.solution)
        is_unchanged = objective is self.problem.objective
        return self.problem if is_unchanged else replace(self.problem, objective=objective)

    @property
    def benchmark_volatility(self) -> float:
        return float(self.problem.distribution.covariance.compute_variance(self.benchmark) ** 0.5)

    @cached_property
    def tilts(self) -> FloatArray:
        return make_read_only(self.weights - self.benchmark)

    @cached_property
    def tail_risk(self) -> TailRisk:
        """The measure of `Portfolio.cvar`, after a check that this tail has enough scenarios."""
        problem = self.problem
        scenarios, level = problem.distribution.scenarios, problem.cvar_level
        validate_tail_size(scenarios, level, self.weights, "mandate.cvar_level")
        return build_tail_risk(scenarios, level)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """The notes on the portfolio itself, without those on the views and the data."""
        return tuple(build_portfolio_notes(self.problem, self.solution))


@dataclass(frozen=True, eq=False, repr=False)
class Portfolio(Printable):
    """The result of `optimize`.

    Figures are annual decimals, and risk is measured by the market's covariance. Each read of a
    Series returns a copy.
    """

    _core: PortfolioCore

    @property
    def posterior(self) -> Posterior:
        """The posterior that was optimized."""
        return self._core.problem.posterior

    @property
    def mandate(self) -> Mandate:
        """The constraints and costs."""
        return self._core.problem.mandate

    @property
    def objective(self) -> Objective | None:
        """The objective, or None for the default."""
        objective = self._core.problem.objective
        return None if objective._is_default else objective

    @property
    def weights(self) -> pd.Series[float]:
        """The weights, by asset."""
        return self._to_series(self._core.weights, "weight")

    @property
    def benchmark(self) -> pd.Series[float]:
        """The weights that tilts are measured from: the mandate's own, or else the market's."""
        return self._to_series(self._core.benchmark, "benchmark")

    @property
    def tilts(self) -> pd.Series[float]:
        """The weights minus the benchmark's, by asset."""
        return self._to_series(self._core.tilts, "tilt")

    @property
    def holdings(self) -> pd.Series[float] | None:
        """The weights before trading, or None if they were not given."""
        holdings = self._core.problem.holdings
        return None if holdings is None else self._to_series(holdings, "holding")

    @property
    def cash(self) -> float:
        """1 minus the sum of the weights. A negative value is borrowing."""
        return compute_cash(self._core.weights)

    @property
    def excess_return(self) -> float:
        """The expected return over cash, before costs."""
        return float(self._core.problem.distribution.mean @ self._core.weights)

    @property
    def active_return(self) -> float:
        """The expected return over the benchmark's, before costs."""
        return float(self._core.problem.distribution.mean @ self._core.tilts)

    @property
    def volatility(self) -> float:
        """The standard deviation of the return."""
        return self._compute_risk(self._core.weights)

    @property
    def tracking_error(self) -> float:
        """The standard deviation of the return over the benchmark's."""
        return self._compute_risk(self._core.tilts)

    @cached_property
    def cvar(self) -> float:
        """The mean loss in the worst 1 − `cvar_level` of the scenarios, before costs.

        It is a loss of total return over one ``posterior.scenario_period``. Reading it generates
        the scenarios if nothing has yet.
        """
        return self._core.tail_risk.compute_cvar(self._core.weights)

    @property
    def cvar_level(self) -> float:
        """The level of `cvar`: that of `MinCVaR` if no limit is set, or else the mandate's."""
        return self._core.problem.cvar_level

    @property
    def turnover(self) -> float | None:
        """The one-way turnover from the holdings, or None if they were not given."""
        holdings = self._core.problem.holdings
        return None if holdings is None else float(np.abs(self._core.weights - holdings).sum() / 2)

    @property
    def gross(self) -> float:
        """The sum of the absolute weights."""
        return float(np.abs(self._core.weights).sum())

    @property
    def optimality_gap(self) -> float | None:
        """A proven bound on the annual utility that another choice of names could add.

        It is 0 if the weights are proven optimal, as they always are without `max_names` and
        `min_position`. It is None if the only known bound exceeds the utility itself.
        """
        return get_optimality_gap(self._core.problem, self._core.solution)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Notes on the portfolio, then on the views, then on the data."""
        return (*self._core.notes, *self.posterior.notes, *self.posterior.market.notes)

    def _to_series(self, values: FloatArray, name: str) -> pd.Series[float]:
        return self.posterior.market._core.universe.to_series(values, name)

    def _compute_risk(self, weights: FloatArray) -> float:
        return float(self._core.problem.distribution.covariance.compute_variance(weights) ** 0.5)

    def _build_blocks(self) -> list[Block]:
        return build_portfolio_blocks(self)


def build_portfolio(problem: AllocationProblem, solution: Solution) -> Portfolio:
    """Return the portfolio of a solution, with a read-only copy of its weights."""
    weights = make_read_only(solution.weights.copy())
    return Portfolio(PortfolioCore(problem, solution._replace(weights=weights)))

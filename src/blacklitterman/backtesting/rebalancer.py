"""One rebalance: from a window's estimate and the active views to the target weights."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blacklitterman.analysis.counterfactuals import solve_with_relaxation
from blacklitterman.backtesting.ledger import HoldingPeriod, Ledger
from blacklitterman.backtesting.options import BacktestOptions
from blacklitterman.backtesting.schedule import Schedule, WindowEstimate
from blacklitterman.backtesting.universe import subset_symbols
from blacklitterman.errors import Error, InfeasibleError
from blacklitterman.model.market import Market
from blacklitterman.model.moments import get_days_per_year
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.model.views.compiler import ViewMatrix, compile_views
from blacklitterman.model.views.view import View
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.optimization.constraints.base import AssetSubset
from blacklitterman.optimization.constraints.bounds import FixedWeights
from blacklitterman.optimization.constraints.turnover import Turnover
from blacklitterman.optimization.mandate import (
    Mandate,
    excludes_benchmark,
    limits_positions,
    requires_holdings,
    restrict_mandate,
)
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.solvers.relaxation import compute_min_relaxation

# Added to a relaxed turnover limit, so that the feasible set has an interior.
_TURNOVER_MARGIN = 1e-7


class Rebalance(NamedTuple):
    """The inputs of one step that depend on neither the views nor the holdings.

    `is_halted` covers the members. `benchmark_holdings` are pre-trade, and cover all assets.
    """

    period: HoldingPeriod
    member_indices: IntArray
    market: Market
    is_halted: BoolArray
    benchmark_holdings: FloatArray


class Target(NamedTuple):
    """The weights of the members, and the exceptions that were needed to obtain them."""

    weights: FloatArray
    uses_stale_prices: bool = False
    is_relaxed: bool = False


class Rebalancer:
    """Computes target weights under one set of options, for any views and holdings."""

    def __init__(self, schedule: Schedule, options: BacktestOptions) -> None:
        self.schedule, self.options = schedule, options
        self.uses_holdings = requires_holdings(options["mandate"])
        self._days_per_year = get_days_per_year(schedule.data.history.frequency.periods_per_year)
        self._dates = schedule.dates.date
        self._subset_cache: tuple[IntArray, SymbolTable] | None = None
        self._static_view_cache: tuple[SymbolTable, list[View], ViewMatrix] | None = None

    def prepare_rebalance(
        self, estimate: WindowEstimate, period: HoldingPeriod, benchmark_holdings: FloatArray
    ) -> Rebalance:
        """Return the market of the step, with the other inputs that all runs share."""
        schedule, member_indices = self.schedule, estimate.member_indices
        market = Market._from_arrays(
            self._get_symbols(member_indices),
            estimate.moments.covariance,
            estimate.benchmark_weights,
            self.options,
            risk_free=period.risk_free,
            observations=estimate.moments.observations,
            mean=estimate.moments.mean,
            as_of=self._dates[period.step],
            days_per_year=self._days_per_year,
            history=schedule.get_history(period.step, member_indices),
        )
        is_halted = schedule.data.is_halted[schedule.rebalance_rows[period.step]][member_indices]
        return Rebalance(period, member_indices, market, is_halted, benchmark_holdings)

    def compile_views(self, market: Market, views: list[View]) -> ViewMatrix:
        """Return the rows of `views`, reusing a static matrix while symbols and views are equal."""
        symbols = market._core.symbols
        if self._static_view_cache is not None:
            cached_symbols, cached_views, cached_matrix = self._static_view_cache
            if cached_symbols is symbols and cached_views == views:
                return cached_matrix
        matrix = compile_views(market, views)
        is_static = all(view._kind and view._kind.is_static(symbols) for view in views)
        self._static_view_cache = (symbols, views, matrix) if is_static else None
        return matrix

    def compute_target(
        self,
        rebalance: Rebalance,
        posterior: Posterior,
        ledger: Ledger,
        *,
        mean: FloatArray | None = None,
        allow_relaxation: bool = False,
    ) -> Target:
        """Return the optimum for the holdings of `ledger`.

        `mean` replaces the posterior's excess returns, and selects the default objective.
        `allow_relaxation` is for a run on a subset of the views, which can lack a solution where
        the backtest has one.
        """
        options, member_indices = self.options, rebalance.member_indices
        mandate = self._restrict_mandate(rebalance, ledger)
        holdings = (
            rebalance.market._core.universe.to_series(ledger.holdings[member_indices], "holding")
            if self.uses_holdings
            else None
        )
        objective, predictive = (
            (options["objective"], options["predictive"]) if mean is None else (None, False)
        )
        problem = AllocationProblem.from_inputs(posterior, mandate, objective, holdings, predictive)
        try:
            return self._solve_problem(problem, rebalance, ledger, mean)
        except Error:
            if not allow_relaxation:
                raise
        weights = solve_with_relaxation(_relax_turnover(problem), mean, lambda _: None)
        return Target(weights, is_relaxed=True)

    def _solve_problem(
        self,
        problem: AllocationProblem,
        rebalance: Rebalance,
        ledger: Ledger,
        mean: FloatArray | None,
    ) -> Target:
        step = rebalance.period.step
        # Warm-start from the previous weights, whose active set rarely changes much. With costs or
        # a turnover limit, the current holdings are closer to the solution.
        start = ledger.holdings if self.uses_holdings else ledger.weights[step - 1]

        def solve_weights(problem: AllocationProblem) -> FloatArray:
            solver = (
                problem.create_solver(
                    start[rebalance.member_indices], is_warm_start=not self.uses_holdings
                )
                if step
                else None
            )
            return problem.solve(solver, mean).weights

        if not rebalance.is_halted.any():
            return Target(solve_weights(problem))
        with suppress(InfeasibleError):
            return Target(solve_weights(_fix_halted_weights(problem, rebalance, ledger)))
        return Target(solve_weights(problem), uses_stale_prices=True)

    def _get_symbols(self, member_indices: IntArray) -> SymbolTable:
        """Return the symbols of the members, as one object while the membership is unchanged."""
        all_symbols = self.schedule.data.symbols
        if len(member_indices) == len(all_symbols.universe):
            return all_symbols
        if self._subset_cache is None or not np.array_equal(self._subset_cache[0], member_indices):
            self._subset_cache = member_indices, subset_symbols(all_symbols, member_indices)
        return self._subset_cache[1]

    def _restrict_mandate(self, rebalance: Rebalance, ledger: Ledger) -> Mandate:
        mandate, all_symbols = self.options["mandate"], self.schedule.data.symbols
        core, member_indices = rebalance.market._core, rebalance.member_indices
        if rebalance.period.step == 0 and excludes_benchmark(mandate):
            # The backtest starts from the benchmark, so its first rebalance builds the portfolio.
            mandate = replace(mandate, turnover=None)
        if core.symbols is all_symbols:
            return mandate
        proceeds = float(ledger.get_removed_holdings(member_indices).sum())
        return restrict_mandate(
            mandate,
            AssetSubset(
                all_symbols, core.symbols, member_indices, core.covariance, core.weights, proceeds
            ),
        )


def _fix_halted_weights(
    problem: AllocationProblem, rebalance: Rebalance, ledger: Ledger
) -> AllocationProblem:
    """Fix the active weights of halted assets: a stale price would allow look-ahead bias."""
    tilts = (ledger.holdings - rebalance.benchmark_holdings)[rebalance.member_indices]
    feasible_set = problem.compiled.feasible_set
    pinned_weights = np.clip(problem.benchmark + tilts, feasible_set.lower, feasible_set.upper)
    if limits_positions(problem.mandate):
        # A halted asset that is not held stays so, and one that is held keeps the minimum size.
        signs = np.sign(ledger.holdings[rebalance.member_indices])
        sizes = np.maximum(np.abs(pinned_weights), problem.mandate.min_position or 0.0)
        pinned_weights = signs * sizes
    fixed_weights = FixedWeights(
        np.where(rebalance.is_halted, pinned_weights, np.nan), problem.context
    )
    return replace(problem, constraints=[*problem.constraints, fixed_weights])


def _relax_turnover(problem: AllocationProblem) -> AllocationProblem:
    """Return `problem` with a feasible turnover limit: the holdings depend on earlier views."""
    turnover = next((item for item in problem.constraints if isinstance(item, Turnover)), None)
    if turnover is None:
        return problem
    others = [item for item in problem.constraints if item is not turnover]
    if limits_positions(problem.mandate):
        # The least feasible turnover under a limit on positions is not a convex problem.
        return replace(problem, constraints=others)
    terms = (item.term for item in others if not item.depends_on_views)
    feasible_set = problem.compiled.feasible_set.replace_terms(terms)
    amount = compute_min_relaxation(feasible_set, turnover.term)
    if not 0 < amount < np.inf:
        return problem
    relaxed = Turnover(turnover.value + amount + _TURNOVER_MARGIN, problem.context)
    return replace(problem, constraints=[*others, relaxed])

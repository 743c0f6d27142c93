"""Whole backtests on subsets of the views, run in lockstep on the dates of the original."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from blacklitterman.backtesting.engine import BacktestEngine
from blacklitterman.backtesting.ledger import HoldingPeriod, Ledger
from blacklitterman.backtesting.rebalancer import Rebalance, Rebalancer, Target
from blacklitterman.model.inference import condition_on_views
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.compiler import ViewMatrix
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.typing import FloatArray


class SubsetRuns(NamedTuple):
    """The results of `run_subsets`.

    `unconstrained_returns` (step × view) is the return of each view's tilt in the optimum on all
    views without constraints or costs.
    """

    ledgers: list[Ledger]
    unconstrained_returns: FloatArray
    is_relaxed: bool


@single_threaded_numpy_blas
def run_subsets(engine: BacktestEngine, subsets: Sequence[frozenset[int]]) -> SubsetRuns:
    """Rerun the finished `engine` on each subset of view indices. Raise the first failure.

    Each step builds one market, and solves once for all runs with equal active views and, where
    the optimum depends on them, equal holdings.
    """
    schedule, view_schedule = engine.schedule, engine.view_schedule
    assert view_schedule is not None
    rebalancer, is_relaxed = Rebalancer(schedule, engine.options), False
    benchmark = engine.benchmark_ledger.copy_initial_state()
    ledgers = [engine.ledger.copy_initial_state() for _ in subsets]
    unconstrained_returns = np.zeros((len(engine.is_member), len(view_schedule.views)))
    with closing(schedule.iterate_estimates(None)) as estimates:
        for step, estimate in enumerate(estimates):
            period, member_indices = HoldingPeriod(schedule, step), estimate.member_indices
            rebalance = rebalancer.prepare_rebalance(estimate, period, benchmark.holdings)
            views = view_schedule.select_active_views(period.day, engine.is_member[step])[0]
            matrix = rebalancer.compile_views(rebalance.market, list(views.values()))
            solver = _StepSolver(rebalancer, rebalance, list(views), matrix)
            with schedule.prefix_step_errors(step):
                for subset, ledger in zip(subsets, ledgers, strict=True):
                    target = solver.compute_target(subset, ledger)
                    is_relaxed |= target.is_relaxed
                    ledger.record_rebalance(period, member_indices, target.weights)
            unconstrained_returns[step, list(views)] = solver.compute_unconstrained_returns()
            benchmark.record_rebalance(period, member_indices, estimate.benchmark_weights)
    return SubsetRuns(ledgers, unconstrained_returns, is_relaxed)


class _StepSolver:
    """The posteriors and targets of one step, cached by their inputs."""

    def __init__(
        self,
        rebalancer: Rebalancer,
        rebalance: Rebalance,
        view_indices: list[int],
        matrix: ViewMatrix,
    ) -> None:
        self._rebalancer, self._rebalance, self._matrix = rebalancer, rebalance, matrix
        self._positions = {view_index: i for i, view_index in enumerate(view_indices)}
        self._active_indices = frozenset(view_indices)
        self._uses_holdings = rebalancer.uses_holdings or rebalance.is_halted.any()
        self._posteriors: dict[frozenset[int], Posterior] = {}
        self._targets: dict[tuple[frozenset[int], bytes], Target] = {}

    def compute_target(self, subset: frozenset[int], ledger: Ledger) -> Target:
        active_subset = subset & self._active_indices
        key = active_subset, ledger.holdings.tobytes() if self._uses_holdings else b""
        if key not in self._targets:
            posterior = self._compute_posterior(active_subset)
            self._targets[key] = self._rebalancer.compute_target(
                self._rebalance, posterior, ledger, allow_relaxation=True
            )
        return self._targets[key]

    def compute_unconstrained_returns(self) -> FloatArray:
        """Return the holding period return of each active view's term of τP'z/δ."""
        rebalance, core = self._rebalance, self._compute_posterior(self._active_indices)._core
        update = core.update
        excess_returns = rebalance.period.compute_excess_returns(rebalance.member_indices)
        outcomes = update.P @ excess_returns
        row_returns = update.tau * update.z * outcomes / rebalance.market.risk_aversion
        returns = np.bincount(core.row_view_indices, row_returns, len(self._positions))
        if risk_update := core.risk_update:
            risk_aversion, benchmark = (
                rebalance.market.risk_aversion,
                rebalance.market._core.weights,
            )
            alphas = risk_update.split_alphas(len(returns), benchmark, risk_aversion)
            return returns + risk_update.covariance.solve(excess_returns) @ alphas / risk_aversion
        return returns.astype(float)

    def _compute_posterior(self, subset: frozenset[int]) -> Posterior:
        if subset not in self._posteriors:
            matrix = _select_views(self._matrix, sorted(map(self._positions.__getitem__, subset)))
            self._posteriors[subset] = condition_on_views(self._rebalance.market, matrix, ())
        return self._posteriors[subset]


def _select_views(matrix: ViewMatrix, positions: Iterable[int]) -> ViewMatrix:
    """Return the views of `matrix` at `positions`, with their rows renumbered."""
    views = []
    rows: list[int] = []
    for position in positions:
        view, start_row = matrix.views[position], len(rows)
        rows += range(view.start_row, view.stop_row)
        views.append(view._replace(start_row=start_row, stop_row=len(rows)))
    row_indices = np.array(rows, dtype=int)
    return ViewMatrix(views, matrix.picks[row_indices], matrix.targets[row_indices])

"""The split of what the views added, by Shapley values over whole backtests."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blacklitterman.analysis.shapley import compute_shapley_values
from blacklitterman.backtesting.engine import BacktestEngine
from blacklitterman.backtesting.ledger import Ledger
from blacklitterman.backtesting.metrics import compute_compound_return
from blacklitterman.backtesting.subset_runs import run_subsets
from blacklitterman.errors import Error
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.optimization.objectives import has_cvar

# The budget in rebalances of a small universe, which is several seconds. It is a count rather
# than a duration, so that the result is the same on every machine.
_MAX_REBALANCE_COUNT = 15_000
# A rebalance of this many assets takes about twice as long as one of a few.
_DOUBLING_ASSET_COUNT = 60
# Up to 6 views are exact on any budget, and over 10 never are.
_MIN_RUN_COUNT, _MAX_RUN_COUNT = 64, 1024
# A permutation with its reverse takes two runs for each player. Views are grouped unless there
# are 4 such pairs, and groups need 2.
_RUNS_PER_VIEW, _RUNS_PER_GROUP = 8, 4


@dataclass(frozen=True, eq=False)
class ViewAttribution:
    """Each view's part of the annual compound return that the views added.

    Attributes
    ----------
    contributions
        Step × view. It is NaN if `error` is set.
    standard_errors
        The sampling error of each view's total, which is zero if `permutation_count` is.
    group_count
        The number of players if some player has several views, or else zero.
    run_returns
        The compound return of each run, by its view indices.
    is_relaxed
        Whether some run needed the relaxation of `Rebalancer.compute_target`.
    """

    contributions: FloatArray
    standard_errors: FloatArray
    permutation_count: int
    group_count: int
    run_returns: dict[frozenset[int], float]
    is_relaxed: bool = False
    error: Error | None = None

    @classmethod
    def from_engines(cls, engine: BacktestEngine, no_views: BacktestEngine) -> Self:
        """Attribute the difference between two finished engines. A failed run gives NaN."""
        view_count = len(engine.view_schedule.views) if engine.view_schedule else 0
        is_active = np.zeros((len(engine.is_member), view_count), dtype=bool)
        for snapshot in engine.view_snapshots:
            is_active[snapshot.step, snapshot.view_indices] = True
        error = no_views.error
        if error is None and is_active.any():
            try:
                return cls._from_runs(engine, no_views, is_active)
            except Error as run_error:
                error = run_error
        values = np.full(is_active.shape, np.nan if error else 0.0)
        return cls(values, values[0], 0, 0, {}, error=error)

    @classmethod
    def _from_runs(
        cls, engine: BacktestEngine, no_views: BacktestEngine, is_active: BoolArray
    ) -> Self:
        step_count, asset_count = engine.is_member.shape
        run_count = int(
            _MAX_REBALANCE_COUNT / (step_count * (1 + asset_count / _DOUBLING_ASSET_COUNT))
        )
        run_count = min(max(run_count, _MIN_RUN_COUNT), _MAX_RUN_COUNT)
        has_tail_views = any(
            item.risk.is_tail
            for step in engine.view_snapshots
            for item in step.risk_observations.values()
        )
        if has_tail_views or has_cvar(engine.options["mandate"], engine.options["objective"]):
            # Each rebalance then builds scenarios, and takes tens of times longer.
            run_count = _MIN_RUN_COUNT
        groups = _group_views(is_active, run_count)
        shares = _compute_group_shares(is_active, groups)

        def select_views(players: frozenset[int]) -> frozenset[int]:
            return frozenset(view_index for player in players for view_index in groups[player])

        ledgers = {
            frozenset[int](): no_views.ledger,
            select_views(frozenset(range(len(groups)))): engine.ledger,
        }
        subsets = [
            subset
            for subset in map(select_views, _list_evaluated_subsets(len(groups), run_count))
            if subset not in ledgers
        ]
        runs = run_subsets(engine, subsets) if subsets else None
        ledgers |= zip(subsets, runs.ledgers if runs else (), strict=True)
        run_returns = {
            subset: compute_compound_return(ledger.returns, engine.years)
            for subset, ledger in ledgers.items()
        }
        # The derivative of the annual compound return with respect to a period's log return.
        slope = (1 + np.mean(list(run_returns.values()))) / engine.years

        def evaluate_players(players: frozenset[int]) -> FloatArray:
            subset = select_views(players)
            by_step = slope * _compute_period_log_returns(engine, ledgers[subset])
            return np.concatenate([[run_returns[subset]], by_step, by_step @ shares])

        shapley = compute_shapley_values(evaluate_players, len(groups), run_count)
        unconstrained_returns = runs.unconstrained_returns if runs else np.zeros(is_active.shape)
        contributions, standard_errors = np.zeros(is_active.shape), np.zeros(is_active.shape[1])
        for group, values, errors in zip(
            groups, shapley.values, shapley.standard_errors, strict=True
        ):
            by_step = _scale_to_total(values[1 : 1 + step_count], values[0])
            contributions[:, group] = _split_group(
                by_step, shares[:, group], unconstrained_returns[:, group]
            )
            standard_errors[group] = errors[1 + step_count :][group]
        return cls(
            contributions + 0.0,
            standard_errors,
            shapley.permutation_count,
            len(groups) if max(map(len, groups)) > 1 else 0,
            run_returns,
            is_relaxed=bool(no_views.relaxed_steps or (runs and runs.is_relaxed)),
        )


def _list_evaluated_subsets(player_count: int, run_count: int) -> list[frozenset[int]]:
    """Return the subsets that `compute_shapley_values` evaluates, which depend on its seed only."""
    subsets = []

    def record_subset(players: frozenset[int]) -> float:
        subsets.append(players)
        return 0.0

    compute_shapley_values(record_subset, player_count, run_count)
    return subsets


def _group_views(is_active: BoolArray, run_count: int) -> list[list[int]]:
    """Return the view indices of each player: one view, if `run_count` allows it.

    Otherwise each view joins the group that has been inactive longest, so that the views of a
    group overlap in time only if too many are active at once.
    """
    view_indices = np.flatnonzero(is_active.any(axis=0)).tolist()
    max_exact_count = run_count.bit_length() - 1
    if len(view_indices) <= max(max_exact_count, run_count // _RUNS_PER_VIEW):
        return [[view_index] for view_index in view_indices]
    concurrent_count = int(is_active.sum(axis=1).max())
    group_count = max(min(concurrent_count, run_count // _RUNS_PER_GROUP), max_exact_count)
    first_steps = is_active.argmax(axis=0)
    stop_steps = len(is_active) - is_active[::-1].argmax(axis=0)
    groups: list[list[int]] = [[] for _ in range(group_count)]
    for view_index in sorted(view_indices, key=lambda index: first_steps[index]):
        group = min(groups, key=lambda group: (stop_steps[group].max(initial=0), len(group)))
        group.append(view_index)
    return groups


def _compute_group_shares(is_active: BoolArray, groups: list[list[int]]) -> FloatArray:
    """Return each view's share of its group, step × view.

    The active views share equally. With none, the last active ones keep their shares, because
    costs and a turnover limit prolong their positions.
    """
    shares, steps = np.zeros(is_active.shape), np.arange(len(is_active))
    for group in groups:
        has_view = is_active[:, group].any(axis=1)
        source_steps = np.maximum.accumulate(np.where(has_view, steps, has_view.argmax()))
        is_owner = is_active[:, group][source_steps]
        shares[:, group] = is_owner / is_owner.sum(axis=1, keepdims=True)
    return shares


def _split_group(
    by_step: FloatArray, shares: FloatArray, unconstrained_returns: FloatArray
) -> FloatArray:
    """Split a group's contributions among its views, step × view. A sole owner gets the whole.

    Views that overlap get a multiple of their unconstrained returns, fitted to the group's
    contributions, and share the residual.
    """
    totals = unconstrained_returns.sum(axis=1)
    multiple = max(float(by_step @ totals), 0.0) / (float(totals @ totals) or 1.0)
    split: FloatArray = shares * by_step[:, None] + multiple * (
        unconstrained_returns - shares * totals[:, None]
    )
    return split


def _scale_to_total(by_step: FloatArray, total: float) -> FloatArray:
    """Spread the second-order effect of compounding over the steps, by their magnitudes."""
    magnitudes = np.abs(by_step)
    adjusted: FloatArray = by_step + (total - by_step.sum()) * magnitudes / (magnitudes.sum() or 1)
    return adjusted


def _compute_period_log_returns(engine: BacktestEngine, ledger: Ledger) -> FloatArray:
    return np.add.reduceat(np.log1p(ledger.returns), engine.schedule.period_offsets)

"""The baseline strategies that a backtest is compared with."""

import numpy as np

from blacklitterman.backtesting.engine import BacktestEngine, run_engines
from blacklitterman.backtesting.ledger import HoldingPeriod, Ledger
from blacklitterman.backtesting.view_schedule import ViewSchedule


def run_equal_weights(engine: BacktestEngine) -> Ledger:
    """Return the ledger of equal weights, with the dates, universe and costs of `engine`."""
    ledger = engine.ledger.copy_initial_state()
    for step, is_member in enumerate(engine.is_member):
        member_indices = np.flatnonzero(is_member)
        weights = np.full(len(member_indices), 1 / len(member_indices))
        ledger.record_rebalance(HoldingPeriod(engine.schedule, step), member_indices, weights)
    ledger.freeze_arrays()
    return ledger


def run_baseline_engines(engine: BacktestEngine) -> dict[str, BacktestEngine]:
    """Rerun `engine` without views, and on each window's mean returns, in one pass.

    Both use the schedule of `engine`, so they keep the rebalances that its dated views added. A
    failure is stored in that engine's `error`.
    """
    schedule, options = engine.schedule, engine.options
    baselines = {"mean_variance": BacktestEngine(schedule, options, None)}
    if engine.view_snapshots:
        baselines["no_views"] = BacktestEngine(
            schedule, options, ViewSchedule.from_no_views(), allow_relaxation=True
        )
    run_engines(schedule, list(baselines.values()))
    return {"no_views": engine} | baselines

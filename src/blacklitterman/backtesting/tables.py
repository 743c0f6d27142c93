"""The tables from which every figure of a backtest's report can be recomputed."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from blacklitterman.backtesting.ledger import HoldingPeriod
from blacklitterman.backtesting.result import Backtest


def _list_holding_periods(result: Backtest) -> list[HoldingPeriod]:
    schedule = result._core.engine.schedule
    return [HoldingPeriod(schedule, step) for step in range(len(schedule.rebalance_rows))]


def _build_asset_returns(result: Backtest) -> pd.DataFrame:
    returns = [period.asset_growth[-1] - 1 for period in _list_holding_periods(result)]
    return result._core.build_weights_frame(np.array(returns))


def _build_rebalances(result: Backtest) -> pd.DataFrame:
    returns = [period.cash_growth[-1] - 1 for period in _list_holding_periods(result)]
    return result.rebalances.assign(cash_return=returns)


def _build_no_views_weights(result: Backtest) -> pd.DataFrame:
    ledger = result._core.ledgers.get("no_views")
    return result._core.build_weights_frame(ledger.weights) if ledger else pd.DataFrame()


def _build_baseline_rebalances(result: Backtest) -> pd.DataFrame:
    core = result._core
    tracking_errors = {name: item.predicted_tracking_error for name, item in core.engines.items()}
    tables = {
        name: pd.DataFrame(
            {
                "turnover": ledger.turnover,
                "cost": ledger.costs,
                "predicted_tracking_error": tracking_errors.get(name, np.nan),
            },
            core.rebalance_dates,
        )
        for name, ledger in core.ledgers.items()
        if name != "portfolio"
    }
    return pd.concat(tables, names=["strategy"])


def _build_view_table(result: Backtest) -> pd.DataFrame:
    view_schedule = result._core.engine.view_schedule
    assert view_schedule is not None
    views = view_schedule.views
    return result.views.join(result.contribution_errors).assign(
        number=range(1, len(views) + 1),
        text=[view.text for view in views],
        confidence=np.array(view_schedule.confidences, dtype=float),
        stdev=np.array([view.stdev for view in views], dtype=float),
        start=np.array([view.start for view in views]),
        end=np.array([view.end for view in views]),
    )


def _build_view_periods(result: Backtest) -> pd.DataFrame:
    log = result._core.view_log
    table = log.rename(columns={"view_index": "number"}).drop(columns="step")
    return table.assign(number=table["number"] + 1).set_axis(
        result._core.rebalance_dates[log["step"].to_numpy()]
    )


def _build_view_subsets(result: Backtest) -> pd.DataFrame:
    """Return the compound return of each run behind the Shapley values, by its view numbers."""
    run_returns = result._core.attribution.run_returns
    labels = [" ".join(str(index + 1) for index in sorted(subset)) for subset in run_returns]
    return pd.DataFrame({"return": list(run_returns.values())}, pd.Index(labels, name="numbers"))


TABLE_BUILDERS: dict[str, Callable[[Backtest], pd.DataFrame]] = {
    "summary": lambda result: result.summary().assign(years=result.years).rename_axis("strategy"),
    "returns": lambda result: pd.concat([result.returns, result.baseline_returns], axis=1),
    "weights": lambda result: result.weights,
    "benchmark_weights": lambda result: result.benchmark_weights,
    "no_views_weights": _build_no_views_weights,
    "asset_returns": _build_asset_returns,
    "rebalances": _build_rebalances,
    "baseline_rebalances": _build_baseline_rebalances,
    "views": _build_view_table,
    "view_periods": _build_view_periods,
    "view_subsets": _build_view_subsets,
    "contributions": lambda result: result.contributions,
}
"""By table name. A table with no rows is written too, so that no stale file remains."""

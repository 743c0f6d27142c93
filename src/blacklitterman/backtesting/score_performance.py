"""The realized information coefficient of each view of scores."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blacklitterman.backtesting.engine import BacktestEngine
from blacklitterman.backtesting.ledger import HoldingPeriod
from blacklitterman.formatting.blocks import TableBlock
from blacklitterman.model.views.scores import ScoreAlphasView, ScoresView

if TYPE_CHECKING:
    from blacklitterman.backtesting.result import BacktestCore


def _get_stated_coefficients(engine: BacktestEngine) -> dict[int, float]:
    """Return the `information_coefficient` of each view of scores, by view index."""
    views = engine.view_schedule.views if engine.view_schedule else []
    return {
        index: view._kind.information_coefficient
        for index, view in enumerate(views)
        if isinstance(view._kind, ScoresView)
    }


def compute_realized_coefficients(core: BacktestCore) -> pd.DataFrame:
    """Return the coefficient of each holding period: rebalance date × view of scores."""
    engine, indices = core.engine, list(_get_stated_coefficients(core.engine))
    values = np.full((len(engine.is_member), len(core.view_labels)), np.nan)
    for snapshot in engine.view_snapshots if indices else ():
        period = HoldingPeriod(engine.schedule, snapshot.step)
        returns = period.compute_excess_returns(np.flatnonzero(engine.is_member[snapshot.step]))
        for index, view in zip(snapshot.view_indices, snapshot.views, strict=True):
            if isinstance(kind := view.kind, ScoreAlphasView):
                values[snapshot.step, index] = kind.forecast.compute_realized_coefficient(returns)
    return pd.DataFrame(values, core.rebalance_dates, core.view_labels).iloc[:, indices]


def summarize_coefficients(core: BacktestCore) -> pd.DataFrame:
    """Return the columns of `Backtest.views` for views of scores, or no columns without one."""
    if not (stated := _get_stated_coefficients(core.engine)):
        return pd.DataFrame()
    engine, realized = core.engine, compute_realized_coefficients(core)
    rows = np.r_[engine.schedule.rebalance_rows, len(engine.schedule.data.days) - 1]
    period_years = realized.notna().mul(np.diff(rows) / engine.periods_per_year, axis=0)
    # The expected correlation over t years is the annual coefficient times √t.
    scale = realized.count() / period_years.pow(0.5).sum()
    return pd.DataFrame(
        {
            "information_coefficient": list(stated.values()),
            "realized_coefficient": realized.mean() * scale,
            "realized_coefficient_error": realized.sem() * scale,
            "period_coefficient": realized.mean(),
        }
    )


def build_coefficient_tables(core: BacktestCore) -> list[TableBlock]:
    """Return the table of stated and realized coefficients, if the backtest has scores."""
    rows = [
        [str(label), *("" if np.isnan(value) else f"{value:.3f}" for value in row)]
        for label, row in summarize_coefficients(core).iterrows()
    ]
    header = ["Information coefficient", "Stated", "Realised", "Standard error", "Per period"]
    footer = (
        "The coefficient per period is the mean correlation of the scores with the next holding "
        "period's residual returns, per unit of volatility. The other figures are annual."
    )
    return [TableBlock(header, rows, footer=footer)] if rows else []

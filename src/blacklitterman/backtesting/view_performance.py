"""The forecast and the outcome of each view."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from blacklitterman.analysis.view_outcomes import RiskObservation, convert_to_view_basis
from blacklitterman.backtesting.rebalancer import Rebalance
from blacklitterman.backtesting.risk_view_performance import observe_risk_views
from blacklitterman.backtesting.schedule import Schedule
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.base import CompiledView
from blacklitterman.numerics.typing import FloatArray

_LOG_COLUMNS = ["step", "view_index", "return_count", "forecast", "equilibrium", "outcome", "hit"]


class ViewSnapshot(NamedTuple):
    """The active views of one step, from which their record is computed on first read.

    `targets`, `equilibrium` and `outcomes` are excess returns by row. The first two are annual.
    `outcomes` and `cash_return` cover the holding period, which has `return_count` returns.
    """

    step: int
    view_indices: list[int]
    views: list[CompiledView]
    targets: FloatArray
    equilibrium: FloatArray
    outcomes: FloatArray
    cash_return: float
    return_count: int
    risk_observations: dict[int, RiskObservation]
    """By view index, for the views on risk, which have no rows."""

    @classmethod
    def from_rebalance(
        cls, rebalance: Rebalance, view_indices: list[int], posterior: Posterior, schedule: Schedule
    ) -> Self:
        period, matrix = rebalance.period, posterior._core.matrix
        return cls(
            period.step,
            view_indices,
            matrix.views,
            matrix.targets,
            matrix.picks @ rebalance.market._core.prior,
            matrix.picks @ period.compute_excess_returns(rebalance.member_indices),
            period.cash_growth[-1] - 1,
            len(period.cash_growth),
            observe_risk_views(schedule, rebalance, posterior, view_indices),
        )


def build_view_log(snapshots: Sequence[ViewSnapshot], periods_per_year: float) -> pd.DataFrame:
    """Return a row for each step and active view.

    The forecast and equilibrium are annual. They and the outcome are on the view's stated basis.
    """
    rows = [row for snapshot in snapshots for row in _iterate_log_rows(snapshot, periods_per_year)]
    frame = pd.DataFrame(np.reshape(rows, (-1, len(_LOG_COLUMNS))), columns=_LOG_COLUMNS)
    return frame.astype({"step": int, "view_index": int, "return_count": int})


def _iterate_log_rows(
    snapshot: ViewSnapshot, periods_per_year: float
) -> Iterator[tuple[float, ...]]:
    columns = np.array([snapshot.targets, snapshot.equilibrium, snapshot.outcomes])
    years = snapshot.return_count / periods_per_year
    for view_index, view in zip(snapshot.view_indices, snapshot.views, strict=True):
        record: tuple[float, ...]
        if view.risk:
            record = snapshot.risk_observations[view_index].compute_record(periods_per_year)
        else:
            rows = columns[:, view.rows]
            totals = (rows @ view.kind.get_outcome_weights(view, rows[0] - rows[1])).tolist()
            record = convert_to_view_basis(view, totals, snapshot.cash_return, years)
        yield snapshot.step, view_index, snapshot.return_count, *record


def aggregate_by_view(
    log: pd.DataFrame, labels: list[str], periods_per_year: float
) -> pd.DataFrame:
    """Return the columns of `Backtest.views` that follow from the view `log`."""
    weighted_log = log.assign(
        forecast=log.forecast * log.return_count, equilibrium=log.equilibrium * log.return_count
    )
    groups = weighted_log.groupby("view_index")
    totals: Any = groups.sum().reindex(range(len(labels)))
    table = pd.DataFrame(
        {
            "rebalances": groups.size().reindex(totals.index, fill_value=0),
            "forecast": totals.forecast / totals.return_count,
            "equilibrium": totals.equilibrium / totals.return_count,
            "outcome": totals.outcome / totals.return_count * periods_per_year,
            "hit_rate": groups.hit.mean(),
        },
        index=totals.index,
    )
    return table.set_axis(pd.Index(labels, name="view", dtype=str))

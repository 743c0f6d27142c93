"""The stated and the realized figure of each view on risk."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from blacklitterman.analysis.view_outcomes import RiskObservation, compute_risk_outcome
from blacklitterman.backtesting.rebalancer import Rebalance
from blacklitterman.backtesting.schedule import Schedule
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.risk_summary import compute_risk_figures

# A backtest generates its scenarios, so each tail event is within one year.
_EVENT_HORIZON_DAYS = 365
# The prices cover that year if they end at most a weekend before it does.
_MAX_SHORTFALL_DAYS = 3


def observe_risk_views(
    schedule: Schedule, rebalance: Rebalance, posterior: Posterior, view_indices: Sequence[int]
) -> dict[int, RiskObservation]:
    """Return an observation for each view on risk, by its entry in `view_indices`."""
    observations, data = {}, schedule.data
    for view_index, view in zip(view_indices, posterior._core.matrix.views, strict=True):
        if (risk := view.risk) is None:
            continue
        period, first_row = rebalance.period, schedule.rebalance_rows[rebalance.period.step]
        rows = first_row + np.arange(len(period.cash_growth) + 1)
        if risk.is_tail:
            end_day = period.day + _EVENT_HORIZON_DAYS
            last_row = np.abs(data.days - end_day).argmin()
            is_complete = data.days[-1] >= end_day - _MAX_SHORTFALL_DAYS
            rows = np.array([first_row, last_row] if is_complete else [first_row])
        prices = data.prices[np.ix_(rows, rebalance.member_indices)]
        returns = (prices[1:] / prices[:-1] - 1) @ risk.picks.T
        prior_figure = compute_risk_figures(posterior._core, risk)[0]
        observations[view_index] = RiskObservation(risk, prior_figure, returns)
    return observations


def pool_risk_outcomes(
    steps: Iterable[dict[int, RiskObservation]], periods_per_year: float
) -> dict[int, float]:
    """Return, by view index, the realized figure over all the steps at which it was active."""
    observations = defaultdict(list)
    for step in steps:
        for view_index, observation in step.items():
            observations[view_index].append(observation)
    return {
        view_index: compute_risk_outcome(items, periods_per_year)
        for view_index, items in observations.items()
    }

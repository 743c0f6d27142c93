"""The performance metrics of a strategy."""

from typing import NamedTuple

import numpy as np

from blacklitterman.backtesting.engine import BacktestEngine
from blacklitterman.backtesting.ledger import Ledger
from blacklitterman.numerics.risk_measures import compute_drawdowns
from blacklitterman.numerics.typing import FloatArray

METRIC_NAMES = [
    "return",
    "volatility",
    "drawdown",
    "active_return",
    "predicted_tracking_error",
    "tracking_error",
    "information_ratio",
    "information_ratio_error",
    "turnover",
    "costs",
]
# A tracking error below 0.01 bp is rounding error, so the information ratio is undefined.
_MIN_TRACKING_ERROR = 1e-6
# A smaller difference between two log returns is solver error.
_RETURN_TOLERANCE = 1e-9


class ReturnGap(NamedTuple):
    """The difference between two annual compound returns, with a t-test of their log returns.

    `p_value` is two-sided, and assumes that the differences are serially independent. It and
    `standard_error` are NaN if fewer than two returns differ.
    """

    value: float
    standard_error: float
    p_value: float


def compute_compound_return(returns: FloatArray, years: float) -> float:
    """Return the annual compound return."""
    return float(np.expm1(np.log1p(returns).sum() / years))


def compute_return_gap(ledger: Ledger, baseline: Ledger, years: float) -> ReturnGap:
    """Return the compound return of `ledger` less that of `baseline`."""
    from scipy.special import exprel, stdtr

    baseline_return = compute_compound_return(baseline.returns, years)
    value = compute_compound_return(ledger.returns, years) - baseline_return
    differences = np.log1p(ledger.returns) - np.log1p(baseline.returns)
    # Dates on which both hold the same portfolio add no degree of freedom.
    differences = differences[np.abs(differences) > _RETURN_TOLERANCE]
    if len(differences) < 2:
        return ReturnGap(value, np.nan, np.nan)
    log_gap = differences.sum() / years
    log_error = max(differences.std(ddof=1), _RETURN_TOLERANCE) * len(differences) ** 0.5 / years
    # The secant slope makes value / standard_error equal to the t-statistic.
    standard_error = (1 + baseline_return) * exprel(log_gap) * log_error
    p_value = 2 * stdtr(len(differences) - 1, -abs(log_gap) / log_error)
    return ReturnGap(value, float(standard_error), float(p_value))


def compute_metrics(
    ledger: Ledger, benchmark: Ledger, periods_per_year: float, predicted_tracking_error: float
) -> dict[str, float]:
    """Return annual metrics after costs. The return is compound; the active return is a mean."""
    returns, active_returns = ledger.returns, ledger.returns - benchmark.returns
    years = len(returns) / periods_per_year
    volatility, tracking_error = (
        float(series.std(ddof=1)) * periods_per_year**0.5 if len(series) > 1 else np.nan
        for series in (returns, active_returns)
    )
    active_return = float(active_returns.mean()) * periods_per_year
    information_ratio = (
        active_return / tracking_error if tracking_error > _MIN_TRACKING_ERROR else np.nan
    )
    values = [
        compute_compound_return(returns, years),
        volatility,
        compute_drawdowns(returns).min(),
        active_return,
        predicted_tracking_error,
        tracking_error,
        information_ratio,
        # Lo's (2002) standard error, for independent returns.
        np.sqrt((1 + information_ratio**2 / (2 * periods_per_year)) / years),
        ledger.turnover.sum() / years,
        ledger.costs.sum() / years,
    ]
    return dict(zip(METRIC_NAMES, map(float, values), strict=True))


def compute_engine_metrics(engine: BacktestEngine) -> dict[str, float]:
    """Return the metrics of a finished engine.

    The predicted tracking error is a root mean square, weighted by holding period length.
    """
    schedule = engine.schedule
    period_lengths = np.diff(schedule.rebalance_rows, append=len(schedule.data.days) - 1)
    variance = np.average(engine.predicted_tracking_error**2, weights=period_lengths)
    return compute_metrics(
        engine.ledger, engine.benchmark_ledger, engine.periods_per_year, float(np.sqrt(variance))
    )

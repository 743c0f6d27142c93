"""The estimation stages that a market and a backtest share.

A data quality check or an estimation option that is added here applies to both.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.asset_selection import AssetSelection
from blacklitterman.estimation.data_quality import (
    DataIssue,
    find_invalid_values,
)
from blacklitterman.estimation.estimators import CovarianceEstimator, Moments
from blacklitterman.estimation.frequency import Frequency, PeriodReturns
from blacklitterman.estimation.jumps import find_suspect_jumps
from blacklitterman.estimation.options import EstimationOptions
from blacklitterman.estimation.time_series import TimeSeriesTable, index_by_date
from blacklitterman.numerics.typing import FloatArray, IntArray


@contextmanager
def prefix_market_errors() -> Iterator[None]:
    """Prefix the parameter of an InputError with its spec table, as in ``market.window``."""
    try:
        yield
    except InputError as error:
        error.location = replace(error.location, parameter=f"market.{error.location.parameter}")
        raise


def parse_estimator(options: EstimationOptions) -> CovarianceEstimator:
    """Return the covariance estimator that `options` specify."""
    return CovarianceEstimator.from_options(
        options["estimator"], options["half_life"], options["factors"]
    )


def select_table(
    data: object,
    assets: Iterable[object] | None,
    options: EstimationOptions,
    notes: list[str],
    *,
    is_returns: bool,
    estimator: CovarianceEstimator | None = None,
) -> tuple[AssetSelection, TimeSeriesTable]:
    """Select the columns of `assets` (None for all) from `data`, and parse them into a table.

    The asset limit of `estimator`, if set, is checked before the values are copied. A backtest
    omits it, because the limit applies to the members at each rebalance.
    """
    location = "returns" if is_returns else "prices"
    frame = index_by_date(data, location)
    selection = AssetSelection.from_options(frame, assets, location, options)
    if estimator is not None:
        estimator.validate_asset_count(len(selection.get_member_indices()))
    return selection, selection.build_table(frame, notes, is_returns=is_returns)


def find_window_rows(
    estimator: CovarianceEstimator,
    history: PeriodReturns,
    start_periods: IntArray,
    stop_periods: IntArray,
) -> IntArray:
    """Return the start and stop rows (2 × window) of the moves in each window of `history`.

    With exponential weights, the effective sample at the end of each window is a further window.
    """
    if estimator.estimator == "ewma":
        half_life = estimator.get_half_life_periods(history.frequency.periods_per_year)
        recent_periods = stop_periods - math.ceil(2 * half_life / math.log(2))
        start_periods = np.append(start_periods, np.maximum(start_periods, recent_periods))
        stop_periods = np.tile(stop_periods, 2)
    return np.array([history.start_rows[start_periods], history.end_rows[stop_periods - 1] + 1])


def validate_data_quality(
    selection: AssetSelection,
    table: TimeSeriesTable,
    frequency: Frequency,
    windows: IntArray,
    notes: list[str],
    *,
    is_returns: bool,
    other_issues: Sequence[DataIssue] = (),
    dropped_names: Collection[str] = (),
) -> None:
    """Raise one InputError for all missing columns, invalid values, jumps and `other_issues`.

    `windows` (2 × window) holds start and stop rows of `table`, as from `find_window_rows`.
    Issues of the assets in `dropped_names` are ignored. Large moves are appended to `notes`.
    """
    accepted_names = set(selection.accepted_jump_names)
    issues = [
        *selection.find_missing_assets(),
        *find_invalid_values(table, is_returns=is_returns),
        *find_suspect_jumps(
            table, frequency, accepted_names, windows, notes, is_returns=is_returns
        ),
        *other_issues,
    ]
    if issues := [issue for issue in issues if issue.asset not in dropped_names]:
        raise selection.build_error(issues)


def estimate_window(
    estimator: CovarianceEstimator,
    table: TimeSeriesTable,
    window: PeriodReturns,
    returns: FloatArray,
    weights: FloatArray,
    get_assets: Callable[[], pd.Index[Any]],
    *,
    is_complete: bool,
) -> tuple[Moments, bool]:
    """Return the annual moments of one window, and whether it has missing returns.

    `returns` (period × member, with padding masked) and `is_complete` come from the `Coverage` of
    `window`. `weights` are the members' benchmark weights, and sum to 1. `get_assets` returns the
    members' labels, and is called only for a custom estimator. Periods with no return are skipped.
    """
    estimator.validate_asset_count(len(weights))
    has_gaps = not is_complete and bool(np.isnan(returns).any())
    # A slice avoids a copy at each backtest step.
    used_periods = ~np.isnan(returns).all(axis=1) if has_gaps else slice(None)
    row_labels = table.row_labels if table.dates is None else table.dates
    moments = estimator.estimate_moments(
        returns[used_periods],
        weights,
        window.frequency.periods_per_year,
        lambda: (row_labels[window.end_rows[used_periods]], get_assets()),
    )
    return moments, has_gaps

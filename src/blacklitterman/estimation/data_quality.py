"""Checks of each asset for invalid values, padding, and stale or short histories."""

import math
from dataclasses import dataclass

import numpy as np

from blacklitterman.estimation.frequency import (
    PERIOD_ADJECTIVES,
    PERIOD_DAY_RANGES,
    Frequency,
    PeriodReturns,
    forward_fill,
    to_day_numbers,
)
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.validation.dates import DAYS_PER_YEAR
from blacklitterman.validation.scalars import PERIODS_PER_YEAR

# Prices up to this many days apart are consecutive trading days, across a weekend and holidays.
MAX_MARKET_CLOSURE_DAYS = 6
# An asset with no price for longer than this is treated as delisted.
MAX_STALE_DAYS = 14
# A covariance estimated from fewer returns is unreliable.
MIN_RETURN_COUNT = 20
# An asset below this annual volatility is treated as cash, whose price may be constant for months.
MAX_CASH_VOLATILITY = 0.02
# Liquid assets have zero returns in less than this fraction of periods.
_MAX_ZERO_RETURN_FRACTION = 0.1


@dataclass(frozen=True)
class DataIssue:
    """A reason that an asset is unusable. `kind` selects the rule that the error states."""

    asset: str
    kind: str
    description: str
    smoothing_coefficient: float | None = None


def find_invalid_values(table: TimeSeriesTable, *, is_returns: bool) -> list[DataIssue]:
    """Return each asset's first infinite value, non-positive price or return below -100%."""
    is_invalid = np.isinf(table.values) | (table.values < -1 if is_returns else table.values <= 0)
    issues = []
    for column in np.flatnonzero(is_invalid.any(axis=0)):
        rows = np.flatnonzero(is_invalid[:, column])
        value, row_description = table.values[rows[0], column], table.describe_row(rows[0])
        description = (
            f"a return of {value:.0%} {row_description}"
            if is_returns
            else f"a price of {value:g} {row_description}"
        )
        overflow = f", and {len(rows) - 1:,} more invalid values" if len(rows) > 1 else ""
        issues.append(DataIssue(table.names[column], "value", description + overflow))
    return issues


@dataclass(frozen=True, eq=False)
class Coverage:
    """A window's returns with padding set to NaN, and per-asset flags for insufficient data."""

    returns: FloatArray
    is_padded: BoolArray
    is_stale: BoolArray
    is_too_short: BoolArray
    last_observed_days: FloatArray
    """The day number of each asset's last observation outside padding, or −inf if none."""
    is_complete: bool = False
    """True guarantees that `returns` has no NaN. False does not imply that it has any."""


def get_max_stale_days(frequency: Frequency) -> float:
    """Return the days without a price after which an asset is stale: two weeks or two periods."""
    # The factor is slightly above 2, because two months can span 62 days.
    return max(
        MAX_STALE_DAYS,
        2.1 * DAYS_PER_YEAR / frequency.periods_per_year if frequency.period != "week" else 0,
    )


def compute_coverage(history: PeriodReturns, earlier_returns: FloatArray) -> Coverage:
    """Mask padding, and flag the assets that are stale or have too few returns.

    Padding is a long run of constant prices in a risky asset, caused by forward or backward
    filling. It would understate risk, so it is treated as missing. `earlier_returns`, from before
    the window, distinguish cash from an asset that is padded for the whole window.
    """
    returns, is_observed, days = history.returns, history.is_observed, history.days
    max_stale_days = get_max_stale_days(history.frequency)
    has_return, all_false = ~np.isnan(returns), np.zeros(returns.shape[1], dtype=bool)
    is_zero = returns == 0
    # Allowing for holidays, a padded run contains at least half the nominal number of periods.
    may_be_padded = _find_runs(
        is_zero, math.ceil(max_stale_days * history.frequency.periods_per_year / DAYS_PER_YEAR / 2)
    )
    if has_return.all() and not may_be_padded.any():
        return Coverage(
            returns, all_false, all_false, all_false, np.full(len(all_false), days[-1]), True
        )
    is_nonzero = has_return & ~is_zero
    is_risky = _find_risky_assets(returns, history.frequency)
    first_move_rows, last_move_rows = _find_first_and_last_rows(is_nonzero)
    first_return_rows, last_return_rows = _find_first_and_last_rows(has_return)
    rows = np.arange(len(days))[:, None]
    # Trading is often thin after a listing, so the threshold for a leading run is doubled.
    has_leading_run = is_risky & (
        days[first_move_rows] - days[first_return_rows] > 2 * max_stale_days
    )
    has_trailing_run = is_risky & (days[last_return_rows] - days[last_move_rows] > max_stale_days)
    is_padding = np.zeros_like(is_zero)
    is_padding[:, has_leading_run] = rows < first_move_rows[has_leading_run]
    is_padding[:, has_trailing_run] |= rows > last_move_rows[has_trailing_run]
    may_be_padded = may_be_padded & is_risky
    is_padding[:, may_be_padded] |= _find_filled_gaps(
        returns[:, may_be_padded], days, 2 * max_stale_days
    )
    if len(constant_columns := np.flatnonzero(has_return.any(axis=0) & ~is_nonzero.any(axis=0))):
        is_padding[:, constant_columns] = _find_risky_assets(
            earlier_returns[:, constant_columns], history.frequency
        ) & (days[-1] - days[0] > max_stale_days)
    is_observed, has_return = is_observed & ~is_padding, has_return & ~is_padding
    last_observed_days = np.where(
        is_observed.any(axis=0), days[_find_first_and_last_rows(is_observed)[1]], -np.inf
    )
    return_counts, period_count = has_return.sum(axis=0), has_return.any(axis=1).sum()
    is_stale = days[-1] - last_observed_days > max_stale_days
    is_too_short = ((return_counts < MIN_RETURN_COUNT) & (2 * return_counts < period_count)) | (
        return_counts < 2
    )
    masked_returns = np.where(is_padding, np.nan, returns) if is_padding.any() else returns
    return Coverage(
        masked_returns,
        is_padding.any(axis=0),
        is_stale,
        is_too_short & ~is_stale,
        last_observed_days,
    )


def _find_runs(mask: BoolArray, min_length: int) -> BoolArray:
    """Return a mask of the columns with at least `min_length` consecutive true values."""
    for _ in range(min_length - 1):
        mask = mask[1:] & mask[:-1]
    has_run: BoolArray = mask.any(axis=0)
    return has_run


def _find_filled_gaps(returns: FloatArray, days: FloatArray, max_run_days: float) -> BoolArray:
    """Return a mask of zero-return runs longer than `max_run_days`, and the return after each.

    An asset with frequent zero returns outside those runs is thinly traded, and is not masked.
    """
    is_zero, move_markers = returns == 0, np.where(returns != 0, 1.0, np.nan)
    previous_move_days = forward_fill(move_markers, days)[1]
    next_move_days = forward_fill(move_markers[::-1], days[::-1])[1][::-1]
    is_gap: BoolArray = (
        is_zero
        & (next_move_days - previous_move_days > max_run_days)
        & np.logical_or.accumulate(~is_zero)
    )
    is_gap &= (is_zero & ~is_gap).sum(axis=0) < _MAX_ZERO_RETURN_FRACTION * (~is_gap).sum(axis=0)
    is_gap[1:] |= is_gap[:-1].copy()
    return is_gap


def _find_risky_assets(returns: FloatArray, frequency: Frequency) -> BoolArray:
    """Return a mask of the assets whose nonzero returns are more volatile than cash."""
    is_finite = np.isfinite(returns)
    finite_returns = returns if is_finite.all() else np.where(is_finite, returns, 0.0)
    variances = np.einsum("ti,ti->i", finite_returns, finite_returns) / np.maximum(
        np.count_nonzero(finite_returns != 0, axis=0), 1
    )
    is_risky: BoolArray = variances * frequency.periods_per_year > MAX_CASH_VOLATILITY**2
    return is_risky


def _find_first_and_last_rows(mask: BoolArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the first and last true row in each column of `mask`."""
    return mask.argmax(axis=0), len(mask) - 1 - mask[::-1].argmax(axis=0)


def find_stale_assets(
    table: TimeSeriesTable, history: PeriodReturns, coverage: Coverage
) -> list[DataIssue]:
    """Return an issue for each asset that is stale or has too few returns.

    The descriptions also appear in notes, which are stored with a run.
    """
    issues = []
    for column in np.flatnonzero(coverage.is_stale | coverage.is_too_short).tolist():
        return_count = np.count_nonzero(~np.isnan(coverage.returns[:, column]))
        if frequency_issue := _describe_frequency_mismatch(table, history.frequency, column):
            kind, description = "short", frequency_issue
        elif np.isinf(coverage.last_observed_days[column]) and coverage.is_padded[column]:
            kind, description = "stale", "stopped moving before the window"
        elif np.isinf(coverage.last_observed_days[column]):
            kind, description = "short", f"no {table.location} in this history"
        elif coverage.is_stale[column]:
            row_description = table.describe_row(
                history.end_rows[np.searchsorted(history.days, coverage.last_observed_days[column])]
            )
            kind = "stale"
            description = f"stopped {'moving ' * int(coverage.is_padded[column])}{row_description}"
        else:
            kind = "short"
            description = f"has returns for only {return_count} of {len(history.days):,} periods"
            if history.is_observed[:, column].sum() > 2 * return_count + 2:
                description += ', as its prices are too far apart (try period="month")'
        issues.append(DataIssue(table.names[column], kind, description))
    return issues


def _describe_frequency_mismatch(table: TimeSeriesTable, frequency: Frequency, column: int) -> str:
    """Describe a current column whose frequency is lower than the table's, or return ""."""
    if table.dates is None:
        return ""
    days = to_day_numbers(table.dates)
    observed_days = days[~np.isnan(table.values[:, column])]
    median_interval_days = (
        float(np.median(np.diff(observed_days))) if len(observed_days) > MIN_RETURN_COUNT else 0.0
    )
    is_lower_frequency = median_interval_days > max(
        MAX_MARKET_CLOSURE_DAYS, 1.5 * np.median(np.diff(days))
    )
    if not is_lower_frequency or days[-1] - observed_days[-1] > 1.5 * median_interval_days:
        return ""
    period = next(
        (
            name
            for name, (_, max_days) in PERIOD_DAY_RANGES.items()
            if median_interval_days <= max_days
        ),
        "year",
    )
    if PERIODS_PER_YEAR[period] < PERIODS_PER_YEAR[frequency.period]:
        return (
            f'has {table.location} only {median_interval_days:g} days apart (try period="{period}")'
        )
    return (
        f"has {PERIOD_ADJECTIVES[period]} {table.location} that are not dated at the end of each "
        f"{period} (date each by its close, not by its first day)"
    )

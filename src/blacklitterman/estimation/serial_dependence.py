"""Detection of smoothed returns and of asynchronous closing times, from rank correlations."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from blacklitterman.errors import InputError, Message, Setting
from blacklitterman.estimation.data_quality import MAX_CASH_VOLATILITY, MIN_RETURN_COUNT, DataIssue
from blacklitterman.estimation.frequency import PERIOD_ADJECTIVES, Frequency
from blacklitterman.estimation.options import EstimationOptions
from blacklitterman.estimation.unsmoothing import Unsmoothing
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.serial_correlation import (
    compute_autocorrelations,
    compute_lagged_correlations,
    compute_ranks,
    estimate_smoothing_coefficients,
)
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.dates import DAYS_PER_YEAR, Duration
from blacklitterman.validation.scalars import PERIODS_PER_YEAR

# Traded assets stay below these rank correlations, however long the history.
_MIN_AUTOCORRELATION = 0.3
_MIN_LAGGED_CORRELATION = 0.1
# Standard errors by which a correlation must exceed the largest that noise gives among all assets.
_SMOOTHING_ERROR_STANDARD_ERRORS = 1.5
_SMOOTHING_NOTE_STANDARD_ERRORS = 0.5
_LAG_STANDARD_ERRORS = 2.0
# Over this many changes, a forward-filled column has at most this fraction in consecutive periods.
_MIN_FILLED_INTERVAL_COUNT = 8
_MAX_CONSECUTIVE_MOVE_FRACTION = 0.05
# An asset with no loss is cash up to this annual volatility, which yearly bill returns approach.
_MAX_LOSSLESS_CASH_VOLATILITY = 0.05


@dataclass(frozen=True)
class SerialDependence:
    """The findings on one history.

    `issues` are the smoothed and the forward-filled assets, and `notes` name those with
    weaker evidence of smoothing.
    `asynchronous_names` lead or lag the other assets by a day.
    """

    issues: Sequence[DataIssue] = ()
    notes: Sequence[str] = ()
    asynchronous_names: Sequence[str] = ()

    @classmethod
    def from_returns(
        cls,
        returns: FloatArray,
        names: Sequence[str],
        frequency: Frequency,
        exempt_names: Collection[str],
        *,
        check_closing_times: bool,
    ) -> Self:
        """Test period × asset `returns`, except for cash and the assets in `exempt_names`."""
        is_observed = np.isfinite(returns)
        counts = is_observed.sum(axis=0)
        is_tested = (counts >= MIN_RETURN_COUNT) & ~_find_cash(
            returns, is_observed, counts, frequency
        )
        if exempt_names:
            is_tested &= [name not in exempt_names for name in names]
        if not len(columns := np.flatnonzero(is_tested)):
            return cls()
        selection = slice(None) if is_tested.all() else columns
        is_observed, counts = np.ascontiguousarray(is_observed.T[selection]), counts[selection]
        ranks = compute_ranks(returns.T[selection], is_observed)
        autocorrelations = compute_autocorrelations(ranks) + 1 / counts

        def find_significant(
            correlations: FloatArray, minimum: float, test_count: int, margin: float
        ) -> BoolArray:
            z_score = math.sqrt(2 * math.log(max(test_count, 2))) + margin
            return (correlations > minimum) & (correlations * np.sqrt(counts) > z_score)

        is_smoothed, is_suspect = (
            find_significant(autocorrelations, _MIN_AUTOCORRELATION, len(names), margin)
            for margin in (_SMOOTHING_ERROR_STANDARD_ERRORS, _SMOOTHING_NOTE_STANDARD_ERRORS)
        )
        filled_issues = _find_filled_columns(returns, columns, counts, names, frequency)
        issues = filled_issues + [
            _build_smoothing_issue(names[column], returns[:, [column]], frequency)
            for column in columns[is_smoothed]
        ]
        notes = []
        if suspect_names := [names[column] for column in columns[is_suspect & ~is_smoothed]]:
            notes.append(
                f"The returns of {format_list(suspect_names, 5)} are autocorrelated, within what "
                "chance allows. If they are appraised values, list them in unsmooth."
            )
        if not check_closing_times or frequency.period != "day":
            return cls(issues, notes)
        # A smoothed asset lags the others for a reason other than its closing time.
        ranks[is_smoothed] = 0
        previous, following = compute_lagged_correlations(ranks, is_observed)
        asymmetries = np.minimum(np.maximum(previous, following), np.abs(previous - following))
        is_asynchronous = find_significant(
            asymmetries, _MIN_LAGGED_CORRELATION, 2 * len(names), _LAG_STANDARD_ERRORS
        )
        return cls(issues, notes, [names[column] for column in columns[is_asynchronous]])


def _find_cash(
    returns: FloatArray, is_observed: BoolArray, counts: np.ndarray, frequency: Frequency
) -> BoolArray:
    """Return a mask of the cash-like assets, whose returns follow a slowly changing rate."""
    values = returns if is_observed.all() else np.where(is_observed, returns, 0.0)
    with np.errstate(all="ignore"):
        means = np.einsum("ti->i", values) / counts
        variances = np.einsum("ti,ti->i", values, values) / counts - means**2
        variances *= frequency.periods_per_year
    is_cash: BoolArray = variances < _MAX_LOSSLESS_CASH_VOLATILITY**2
    is_cash[is_cash] = (variances[is_cash] < MAX_CASH_VOLATILITY**2) | (
        values[:, is_cash] >= 0
    ).all(axis=0)
    return is_cash


def _find_filled_columns(
    returns: FloatArray,
    columns: IntArray,
    counts: IntArray,
    names: Sequence[str],
    frequency: Frequency,
) -> list[DataIssue]:
    """Return an issue for each of `columns` that is forward-filled from a longer period.

    Its value almost never changes in consecutive periods, whereas thin trading comes in clusters.
    `counts` holds the number of returns in each of `columns`.
    """
    is_zero = returns == 0
    issues = []
    for column in columns[2 * is_zero.sum(axis=0)[columns] >= counts]:
        move_rows = np.flatnonzero(np.abs(returns[:, column]) > 0)
        intervals = move_rows[1:] - move_rows[:-1]
        if len(intervals) < _MIN_FILLED_INTERVAL_COUNT or np.count_nonzero(
            intervals == 1
        ) > _MAX_CONSECUTIVE_MOVE_FRACTION * len(intervals):
            continue
        moves_per_year = frequency.periods_per_year / np.median(intervals)
        period = next(
            (name for name, count in PERIODS_PER_YEAR.items() if count < 1.2 * moves_per_year),
            "year",
        )
        description = (
            f"changes only once in {np.median(intervals):g} {frequency.period}s "
            f'(set period="{period}")'
        )
        issues.append(DataIssue(names[column], "filled", description))
    return issues


def _build_smoothing_issue(name: str, returns: FloatArray, frequency: Frequency) -> DataIssue:
    with np.errstate(all="ignore"):
        coefficient = float(
            estimate_smoothing_coefficients(np.where(np.isfinite(returns), returns, np.nan))[0]
        )
    description = (
        f"its {PERIOD_ADJECTIVES[frequency.period]} returns have an autocorrelation of "
        f"{coefficient:.2f}, so its true volatility may be "
        f"{math.sqrt((1 + coefficient) / (1 - coefficient)):.1f} times the measured one"
    )
    return DataIssue(name, "smoothing", description, round(coefficient, 2))


def build_weekly_options[T: EstimationOptions](
    options: T, daily_frequency: Frequency, unsmoothing: Unsmoothing
) -> T:
    """Return `options` with weekly returns, in which a count of days keeps its duration."""
    if unsmoothing.has_stated_coefficients:
        raise InputError(
            t"the markets close at different times, which requires weekly returns, but the "
            t"coefficients in unsmooth depend on the period. Set {Setting('period', 'week')} or "
            t"{Setting('period', 'day')}, whichever they describe.",
            "period",
        )
    weekly_options: dict[str, Any] = {**options, "period": "week"}
    for name in "window", "half_life":
        value = weekly_options[name]
        if value is not None and (day_count := Duration.from_setting(value, name).periods):
            calendar_days = day_count * DAYS_PER_YEAR / daily_frequency.periods_per_year
            weekly_options[name] = f"{calendar_days:.0f}d"
    return cast("T", weekly_options)


def build_closing_time_note(asynchronous_names: Sequence[str]) -> Message:
    """Return the note that reports the change from daily to weekly returns."""
    return Message(
        t"Used weekly returns, because the daily returns of {format_list(asynchronous_names, 5)} "
        t"lead or lag the others, as when markets close hours apart, and so understate "
        t"correlations. Set {Setting('period', 'month')} to remove more of that bias, or "
        t"{Setting('period', 'day')} to keep daily returns."
    )

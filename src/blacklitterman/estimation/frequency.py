"""Inference of a table's frequency from its dates, and resampling to period returns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.dates import DAYS_PER_YEAR, Duration
from blacklitterman.validation.scalars import PERIODS_PER_YEAR, parse_choice

PERIOD_ADJECTIVES = {
    "day": "daily",
    "week": "weekly",
    "month": "monthly",
    "quarter": "quarterly",
    "year": "yearly",
}
CALENDAR_DAYS_PER_YEAR = 365
# The minimum and maximum calendar days between closes one period apart. Easter extends a daily
# interval to five days.
PERIOD_DAY_RANGES = {
    "day": (1, 6),
    "week": (6, 9),
    "month": (25, 37),
    "quarter": (80, 100),
    "year": (350, 380),
}
# Each period as a datetime64 unit, a count of units and an offset. The week's offset aligns it to
# Monday, because 1970-01-01 is a Thursday.
_PERIOD_BINS = {
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("Y", 1, 0),
}
# The maximum days by which an asset's last price may precede a period end, for local holidays.
_MAX_EARLY_CLOSE_DAYS = {"day": 0, "week": 3, "month": 5, "quarter": 5, "year": 5}
# The minimum fraction of date intervals that must match a period for it to be inferred.
_MIN_REGULAR_FRACTION = 0.7
# The minimum sample for inferring a trading calendar: two weeks of weekdays.
_MIN_DATE_COUNT = 10
# Weekdays without holidays exceed 252 by 4%, and February is 9% shorter than the average month.
_FREQUENCY_RELATIVE_TOLERANCE = 0.1


@dataclass(frozen=True)
class Frequency:
    """The period of a table's rows (`native_period`) and of the returns to compute (`period`)."""

    native_period: str
    period: str
    periods_per_year: int
    resample: bool
    skip_weekends: bool
    is_regular: bool = True
    """False if the row spacing matches no period. The rows are then treated as daily with gaps."""

    @classmethod
    def from_table(cls, table: TimeSeriesTable, period: object) -> Self:
        """Infer the native period from the dates, and validate `period` against it."""
        requested_period = None if period is None else parse_period(period, "period")
        if table.dates is None:
            if requested_period is None:
                raise InputError(
                    "the rows have no dates, so the period cannot be inferred. Index them by "
                    'date, or set period, as in period="week".',
                    table.location,
                )
            return cls(
                requested_period, requested_period, PERIODS_PER_YEAR[requested_period], False, False
            )
        days, has_value = to_day_numbers(table.dates), ~np.isnan(table.values)
        value_counts = has_value.sum(axis=0)
        inferred_period = _infer_native_period(
            np.unique(days[has_value[:, value_counts.argmax()]]), requested_period, table
        )
        native_period = inferred_period or "day"
        target_period = requested_period or native_period
        if PERIOD_DAY_RANGES[target_period] < PERIOD_DAY_RANGES[native_period]:
            raise InputError(
                f"the {table.location} are {PERIOD_ADJECTIVES[native_period]}, so "
                f"{PERIOD_ADJECTIVES[target_period]} returns cannot be computed. Omit period, or "
                "use a longer one.",
                "period",
            )
        is_weekend = _to_weekdays(days) >= 5
        has_both_weekend_days = (
            native_period == "day" and len(np.unique(_to_weekdays(days[is_weekend]))) == 2
        )
        is_weekday_only = (value_counts >= _MIN_DATE_COUNT) & ~has_value[is_weekend].any(axis=0)
        skip_weekends = bool(native_period == "day" and is_weekend.any() and is_weekday_only.any())
        is_calendar_daily = (
            has_both_weekend_days
            and not skip_weekends
            and is_weekend.mean() > 0.2
            and target_period == "day"
        )
        # One short interval is an incomplete final period. Several indicate markets that date the
        # same period on different days.
        is_staggered = np.count_nonzero(np.diff(days) < PERIOD_DAY_RANGES[native_period][0] / 2) > (
            native_period != "day"
        )
        periods_per_year = (
            CALENDAR_DAYS_PER_YEAR if is_calendar_daily else PERIODS_PER_YEAR[target_period]
        )
        skip_weekends = skip_weekends and target_period == "day"
        resample = bool(target_period != native_period or is_staggered or skip_weekends)
        return cls(
            native_period,
            target_period,
            periods_per_year,
            resample,
            skip_weekends,
            inferred_period is not None,
        )


@dataclass(frozen=True, eq=False)
class PeriodReturns:
    """Simple returns, period × asset, with NaN for missing values.

    Period t spans table rows ``start_rows[t]`` to ``end_rows[t]``, and ends on day number
    ``days[t]``. `is_observed` marks the assets that have a value in the period, even if no return
    can be computed.
    """

    returns: FloatArray
    is_observed: BoolArray
    start_rows: IntArray
    end_rows: IntArray
    days: FloatArray
    frequency: Frequency

    @classmethod
    def from_prices(cls, table: TimeSeriesTable, frequency: Frequency) -> Self:
        """Compute returns from prices.

        A return that spans a gap covers several periods, and is NaN.
        """
        days, end_rows = find_period_ends(table, frequency)
        prices = table.values
        if frequency.resample:
            prices, source_days = (filled[end_rows] for filled in forward_fill(prices, days))
            is_recent = (
                days[end_rows, None] - source_days <= _MAX_EARLY_CLOSE_DAYS[frequency.period]
            )
            is_recent &= source_days > np.r_[-np.inf, days[end_rows[:-1]]][:, None]
            prices = np.where(is_recent, prices, np.nan)
        with np.errstate(all="ignore"):
            returns = prices[1:] / prices[:-1] - 1
        if table.dates is not None:
            returns[~_spans_one_period(np.diff(days[end_rows]), frequency)] = np.nan
        return cls(
            returns,
            ~np.isnan(prices[1:]),
            end_rows[:-1],
            end_rows[1:],
            days[end_rows[1:]],
            frequency,
        )

    @classmethod
    def from_returns(cls, table: TimeSeriesTable, frequency: Frequency) -> Self:
        """Compound returns to the target period.

        One missing daily value between two observations is treated as a holiday, and a longer run
        as a gap.
        """
        days, end_rows = find_period_ends(table, frequency)
        start_rows = np.r_[0, end_rows[:-1] + 1]
        returns, is_observed = table.values, ~np.isnan(table.values)
        if frequency.resample:
            is_market_closed = np.zeros_like(is_observed)
            if frequency.native_period == "day":
                is_weekend = _to_weekdays(days) >= 5
                is_weekend_closure = is_weekend[:, None] & ~is_observed[is_weekend].any(axis=0)
                is_accounted_for = is_observed | is_weekend_closure
                is_market_closed[1:-1] = is_accounted_for[:-2] & is_accounted_for[2:]
                is_market_closed |= is_weekend_closure
            is_observed = np.logical_or.reduceat(is_observed, start_rows)
            gross_returns = np.where(is_market_closed & np.isnan(returns), 1.0, 1 + returns)
            with np.errstate(all="ignore"):
                returns = np.where(
                    is_observed, np.multiply.reduceat(gross_returns, start_rows) - 1, np.nan
                )
            starts_on_monday = frequency.native_period == "day" and _to_weekdays(days)[0] == 0
            previous_close_day = days[0] - (
                3 if starts_on_monday else PERIOD_DAY_RANGES[frequency.native_period][0]
            )
            interval_days = np.diff(days[end_rows], prepend=previous_close_day)
            returns[~_spans_one_period(interval_days, frequency)] = np.nan
        return cls(returns, is_observed, start_rows, end_rows, days[end_rows], frequency)

    def select_periods(self, periods: BoolArray | slice) -> Self:
        return replace(
            self,
            returns=self.returns[periods],
            is_observed=self.is_observed[periods],
            start_rows=self.start_rows[periods],
            end_rows=self.end_rows[periods],
            days=self.days[periods],
        )

    def find_window_starts(
        self, window: Duration, dates: pd.DatetimeIndex | None, stop_periods: IntArray
    ) -> IntArray:
        """Return the first period of the window that ends at each of `stop_periods` (exclusive).

        The result is negative where the history is shorter than `window`.
        """
        if dates is None or window.days is None or self.frequency.period != "day":
            cumulative_counts = np.cumsum(np.r_[0, ~np.isnan(self.returns).all(axis=1)])
            start_counts = cumulative_counts[stop_periods] - max(
                round(window.count_periods(self.frequency.periods_per_year)), 1
            )
            return np.where(
                start_counts < 0,
                -1,
                np.searchsorted(cumulative_counts, start_counts, side="right") - 1,
            )
        cutoff_days = to_day_numbers(window.subtract_from(dates[self.end_rows[stop_periods - 1]]))
        is_covered = cutoff_days >= self.days[0] - PERIOD_DAY_RANGES["day"][1]
        return np.where(is_covered, np.searchsorted(self.days, cutoff_days, side="right"), -1)


def parse_period(value: object, location: str) -> str:
    """Return the period name, such as ``"week"`` for ``"week"`` or ``"weekly"``."""
    period_by_adjective = {adjective: noun for noun, adjective in PERIOD_ADJECTIVES.items()} | {
        "annual": "year"
    }
    return period_by_adjective.get(str(value).strip().lower()) or parse_choice(
        value, PERIOD_ADJECTIVES, location
    )


def to_day_numbers(dates: pd.DatetimeIndex) -> FloatArray:
    """Return `dates` as whole days since 1970-01-01."""
    return dates.to_numpy().astype("datetime64[D]").astype(float)


def infer_periods_per_year(days: FloatArray) -> float:
    """Return the number of `days` per year, rounded to a conventional count within tolerance."""
    observed_count = float((len(days) - 1) * DAYS_PER_YEAR / (days[-1] - days[0]))
    conventional_count = min(
        [*PERIODS_PER_YEAR.values(), CALENDAR_DAYS_PER_YEAR],
        key=lambda count: abs(np.log(count / observed_count)),
    )
    return (
        conventional_count
        if abs(conventional_count / observed_count - 1) < _FREQUENCY_RELATIVE_TOLERANCE
        or len(days) < _MIN_DATE_COUNT
        else observed_count
    )


def forward_fill(values: FloatArray, days: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `values` with NaN forward-filled, and the day number of each value's source row."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values, np.broadcast_to(days[:, None], values.shape)
    source_rows = np.maximum.accumulate(np.where(is_missing, 0, np.arange(len(values))[:, None]))
    return np.take_along_axis(values, source_rows, axis=0), days[source_rows]


def _to_weekdays(days: FloatArray) -> FloatArray:
    """Return the weekday of each day number, from 0 (Monday) to 6 (Sunday)."""
    return (days + _PERIOD_BINS["week"][2]) % 7


def find_last_rows(dates: pd.DatetimeIndex, period: str) -> IntArray:
    """Return the last row of each calendar day, week (Monday to Sunday), month, quarter or year."""
    unit, unit_count, offset = _PERIOD_BINS[period]
    bin_indices = (
        dates.to_numpy().astype(f"datetime64[{unit}]").astype(np.int64) + offset
    ) // unit_count
    return np.flatnonzero(np.r_[bin_indices[1:] != bin_indices[:-1], True])


def find_period_ends(table: TimeSeriesTable, frequency: Frequency) -> tuple[FloatArray, IntArray]:
    """Return the day number of each row, and the indices of the rows that end a period."""
    rows = np.arange(len(table.values))
    if table.dates is None:
        return rows * DAYS_PER_YEAR / frequency.periods_per_year, rows
    days = to_day_numbers(table.dates)
    if frequency.resample:
        rows = find_last_rows(table.dates, frequency.period)
    if frequency.skip_weekends:
        rows = rows[_to_weekdays(days[rows]) < 5]
    return days, rows


def _spans_one_period(interval_days: FloatArray, frequency: Frequency) -> BoolArray:
    min_days, max_days = (
        (1, 1)
        if frequency.periods_per_year == CALENDAR_DAYS_PER_YEAR
        else PERIOD_DAY_RANGES[frequency.period]
    )
    return (interval_days >= min_days) & (interval_days <= max_days)


def _infer_native_period(
    days: FloatArray, requested_period: str | None, table: TimeSeriesTable
) -> str | None:
    """Return the period that matches the spacing of `days`, the most complete column's dates.

    Return None if the spacing is irregular but can be resampled to `requested_period`.
    """
    interval_days = np.diff(days)
    if not len(interval_days):
        raise InputError(
            "contains only 1 date, from which no covariance can be estimated. Use a longer "
            "history.",
            table.location,
        )
    dates = days.astype("datetime64[D]")
    matches_by_period = {
        name: (interval_days >= min_days) & (interval_days <= max_days)
        for name, (min_days, max_days) in PERIOD_DAY_RANGES.items()
    }
    matches_by_period["day"] = np.busday_count(dates[:-1], dates[1:]) <= 1
    best_period = max(matches_by_period, key=lambda name: matches_by_period[name].mean())
    if matches_by_period[best_period].mean() >= _MIN_REGULAR_FRACTION:
        return best_period
    if (
        requested_period is not None
        and np.median(interval_days) <= PERIOD_DAY_RANGES[requested_period][1]
    ):
        return None
    candidate_periods = [
        name
        for name, (_, max_days) in PERIOD_DAY_RANGES.items()
        if np.quantile(interval_days, 0.9) <= max_days
    ]
    remedy = "Use regularly spaced dates"
    if candidate_periods:
        suggested_period = "week" if candidate_periods[0] == "day" else candidate_periods[0]
        remedy = f'Resample them with period="{suggested_period}"'
    raise InputError(
        f"the dates are from {interval_days.min():g} to {interval_days.max():,g} days apart, "
        f"which is not daily, weekly, monthly, quarterly or yearly. {remedy}.",
        table.location,
    )

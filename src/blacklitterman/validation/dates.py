"""Parsing of dates, date indexes and durations."""

import datetime as dt
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, LocationLike
from blacklitterman.validation.scalars import parse_integer
from blacklitterman.validation.size_limits import MAX_PERIOD_COUNT, validate_size

type Date = str | dt.date | np.datetime64
"""A calendar date: ``"2024-12-31"``, a date or a Timestamp."""

DAYS_PER_YEAR = 365.25
_ISO_DATE_PATTERN = re.compile(r"\s*\d{4}-\d\d-\d\d")
_DATE_LIKE_PATTERN = re.compile(
    r"\s*(\d{1,4}|[A-Za-z]{3,9})[-/. ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+\d{2,4}"
)
_COMPACT_DATE_PATTERN = re.compile(r"(?:18|19|20)\d\d-?[01]\d([0-3]\d)?")
_DURATION_PATTERN = re.compile(
    r"\s*(\d{1,6}(?:\.\d+)?)\s*(y|q|m|w|d|(?:year|quarter|month|week|day)s?)\s*", re.I
)
_DAYS_PER_UNIT = {
    "y": DAYS_PER_YEAR,
    "q": DAYS_PER_YEAR / 4,
    "m": DAYS_PER_YEAR / 12,
    "w": 7.0,
    "d": 1.0,
}
# Upper bound on a duration, which keeps date arithmetic from overflowing.
_MAX_DURATION_YEARS = 1_000


def parse_date(value: object, location: LocationLike) -> pd.Timestamp:
    """Return `value` as a timezone-naive timestamp at midnight. Strings must be ISO 8601."""
    if isinstance(value, (dt.date, np.datetime64)) or (
        isinstance(value, str) and _ISO_DATE_PATTERN.match(value)
    ):
        try:
            timestamp = pd.Timestamp(value)
        except ValueError:
            timestamp = None
        if isinstance(timestamp, pd.Timestamp):
            return timestamp.tz_localize(None).normalize()
    raise InputError(f'{value!r} is not a date. Use the format "2024-12-31".', location)


def parse_date_index(index: pd.Index[Any], location: LocationLike) -> pd.DatetimeIndex | None:
    """Return the row labels as timezone-naive local timestamps, or None if they are not dates."""
    if index.nlevels > 1:
        raise InputError(
            f"the row index has {index.nlevels} levels. Use a single-level index with one row "
            "per date.",
            location,
        )
    if isinstance(index, pd.PeriodIndex):
        timestamps = index.to_timestamp(how="end").normalize()
    elif isinstance(index, pd.DatetimeIndex):
        timestamps = index.tz_localize(None)
    elif len(index) and (isinstance(index[0], dt.date) or _DATE_LIKE_PATTERN.match(str(index[0]))):
        timestamps = pd.DatetimeIndex(
            [parse_date(label, f"{location}, row label") for label in index]
        )
    elif len(index) and (compact_match := _COMPACT_DATE_PATTERN.fullmatch(str(index[0]))):
        timestamps = _parse_compact_dates(index, location, is_monthly=not compact_match[1])
    else:
        return None
    if timestamps.hasnans:
        row_number = int(np.argmax(timestamps.isna())) + 1
        raise InputError(f"row {row_number} has no date. Add a date, or remove the row.", location)
    return timestamps.as_unit("us").rename(None)


def _parse_compact_dates(
    index: pd.Index[Any], location: LocationLike, *, is_monthly: bool
) -> pd.DatetimeIndex:
    """Parse labels such as 20241231, or 202412 and 2024-12 (month end) if `is_monthly`."""
    digits = index.astype(str).str.replace("-", "")
    timestamps = pd.to_datetime(digits, format="%Y%m" if is_monthly else "%Y%m%d", errors="coerce")
    if timestamps.hasnans:
        label = index[timestamps.isna()][0]
        raise InputError(
            f"the row label {label} is not a date in the format of {index[0]}. Correct the label.",
            location,
        )
    return timestamps + pd.offsets.MonthEnd(0) if is_monthly else timestamps


@dataclass(frozen=True)
class Duration:
    """A length of history, in either calendar `days` or a count of `periods`."""

    text: str
    days: float | None = None
    periods: int | None = None

    @classmethod
    def from_setting(cls, value: object, location: LocationLike) -> Self:
        """Parse ``"3y"``, ``"18 months"``, ``"52w"``, ``"90d"`` or an integer period count."""
        if not isinstance(value, str):
            periods = parse_integer(value, location)
            validate_size(periods, MAX_PERIOD_COUNT, "periods", "Use fewer periods.", location)
            return cls(f"{periods:,} periods", periods=periods)
        match = _DURATION_PATTERN.fullmatch(value)
        days = float(match[1]) * _DAYS_PER_UNIT[match[2][0].lower()] if match else 0.0
        if not 0 < days <= _MAX_DURATION_YEARS * DAYS_PER_YEAR:
            raise InputError(
                f'{value!r} is not a valid duration. Use a string such as "3y", "18m" or "52w", '
                "or an unquoted integer number of periods.",
                location,
            )
        return cls(value.strip(), days=days)

    def count_periods(self, per_year: int) -> float:
        """Return the duration in periods, at `per_year` periods per year."""
        return self.periods or (self.days or 0.0) / DAYS_PER_YEAR * per_year

    def subtract_from(self, ends: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Return `ends` minus this duration. Whole months preserve the day of the month."""
        months = (self.days or 0.0) / _DAYS_PER_UNIT["m"]
        if abs(months - round(months)) < 1e-9:
            return ends - pd.DateOffset(months=round(months))
        return ends - pd.Timedelta(days=round(self.days or 0.0))

"""Piecewise-constant time series, such as market caps and cash rates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.frequency import forward_fill, to_day_numbers
from blacklitterman.estimation.time_series import TimeSeriesTable, index_by_date
from blacklitterman.numerics.typing import FloatArray, IntArray

# A missing value up to this many days after an observation is a holiday. After that, a missing cap
# removes the asset from the universe, and a missing price makes it untradable.
MAX_HOLIDAY_DAYS = 5
# Caps that change by the same factor, within this log difference, give the same weights.
_PROPORTION_TOLERANCE = 1e-6
# Initial weights are backfilled if they last over a year (the longest regular update interval), and
# several times as long as any of several later weights.
_MIN_BACKFILL_DAYS = 400
_MIN_BACKFILL_INTERVAL_RATIO = 3
_MIN_UPDATE_COUNT = 4


@dataclass(frozen=True, eq=False)
class StepSeries:
    """A step function: ``values[i]`` applies from day number ``days[i]`` until ``days[i + 1]``."""

    days: FloatArray
    values: FloatArray

    @classmethod
    def from_constant(cls, values: FloatArray) -> Self:
        return cls(np.array([-np.inf]), values[None])

    def find_rows(self, days: FloatArray) -> IntArray:
        """Return the index of the last row on or before each of `days`, or −1 if there is none."""
        return np.searchsorted(self.days, days, side="right") - 1


def parse_dated_caps(caps: pd.DataFrame, notes: list[str]) -> tuple[StepSeries, pd.Index]:
    """Return a date × asset table of caps as a step series, and its asset labels.

    Missing caps are forward-filled over holidays.
    """
    location = "backtest.caps"
    frame = index_by_date(caps, "caps")
    table = TimeSeriesTable.from_frame(frame, "caps", notes).drop_empty_rows()
    days = to_day_numbers(table.require_dates(location))
    if not len(days):
        raise InputError("the table is empty. Provide caps by date and asset.", location)
    if (is_invalid := (table.values < 0) | np.isinf(table.values)).any():
        row, column = np.argwhere(is_invalid)[0]
        raise InputError(
            f"{table.names[column]} is {table.values[row, column]:g} {table.describe_row(row)}. "
            "Use a finite cap of 0 or more, or leave it blank.",
            location,
        )
    values, source_days = forward_fill(table.values, days)
    is_current = days[:, None] - source_days <= MAX_HOLIDAY_DAYS
    return StepSeries(days, np.where(is_current, values, np.nan)), frame.columns


def find_first_dated_day(caps: StepSeries) -> float:
    """Return the day number before which `caps` appear to be copied from a later date.

    The result is inf if the weights never change, and −inf if no row appears to be copied. Equal
    caps only record membership, so they contain no hindsight.
    """
    log_caps = np.log(np.where(caps.values > 0, caps.values, np.nan))
    if not (_compute_row_ranges(log_caps) > _PROPORTION_TOLERANCE).any():
        return -np.inf
    change_days = caps.days[1:][
        _compute_row_ranges(np.diff(log_caps, axis=0)) > _PROPORTION_TOLERANCE
    ]
    if not len(change_days):
        return np.inf
    is_backfilled = len(change_days) >= _MIN_UPDATE_COUNT and change_days[0] - caps.days[0] > max(
        _MIN_BACKFILL_DAYS, _MIN_BACKFILL_INTERVAL_RATIO * np.diff(change_days).max()
    )
    return float(change_days[0]) if is_backfilled else -np.inf


def _compute_row_ranges(values: FloatArray) -> FloatArray:
    """Return the maximum less the minimum of each row, ignoring NaN."""
    ranges: FloatArray = np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)
    return ranges

"""The dated prices or returns that a market keeps, so that a stress test can replay them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.estimation.frequency import (
    PERIOD_DAY_RANGES,
    PeriodReturns,
    forward_fill,
    to_day_numbers,
)
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import BoolArray, FloatArray

# An asset's last value is carried over a holiday of up to this many calendar days.
_MAX_STALE_DAYS = PERIOD_DAY_RANGES["day"][1]


@dataclass(frozen=True, eq=False)
class DatedHistory:
    """Date × asset up to `as_of`, at the table's own frequency, including rows before `window`."""

    values: FloatArray
    dates: pd.DatetimeIndex
    days: FloatArray
    is_returns: bool
    native_period: str
    first_validated_row: int
    """The data quality checks covered the rows from this one on."""

    @classmethod
    def from_table(
        cls,
        table: TimeSeriesTable,
        is_member: BoolArray,
        window: PeriodReturns,
        *,
        is_returns: bool,
    ) -> Self | None:
        """Return the columns that `is_member` selects, or None if `table` has no dates."""
        if table.dates is None:
            return None
        values = make_read_only(table.values if is_member.all() else table.values[:, is_member])
        days = to_day_numbers(table.dates)
        period, first_row = window.frequency.native_period, int(window.start_rows[0])
        return cls(values, table.dates, days, is_returns, period, first_row)

    @property
    def max_period_days(self) -> int:
        """The maximum number of calendar days between consecutive rows."""
        return PERIOD_DAY_RANGES[self.native_period][1]

    def find_row(self, date: pd.Timestamp) -> int:
        """Return the index of the last row on or before `date`, or -1 if there is none."""
        day = date.to_datetime64().astype("datetime64[D]").astype(float)
        return int(np.searchsorted(self.days, day, side="right")) - 1

    def compute_total_returns(self, start_row: int, end_row: int) -> FloatArray:
        """Return each asset's return between two rows' closes, with NaN where data is missing."""
        if not self.is_returns:
            return self._get_closes(end_row) / self._get_closes(start_row) - 1
        rows = slice(start_row + 1, end_row + 1)
        returns = self.values[rows]
        is_valid = ~(returns < -1).any(axis=0)
        if np.isnan(returns).any():
            is_valid &= ~np.isnan(self._fill_holidays(rows)).any(axis=0)
            is_valid &= ~np.isnan(returns).all(axis=0)
        total_returns = np.nanprod(1 + returns, axis=0) - 1
        return np.where(is_valid & np.isfinite(total_returns), total_returns, np.nan)

    def compute_unvalidated_growth(self, start_row: int, end_row: int) -> FloatArray:
        """Return row × asset gross returns between two rows, for those before the window only."""
        if self.is_returns:
            return 1 + self.values[start_row + 1 : min(end_row + 1, self.first_validated_row)]
        rows = slice(start_row, min(end_row, self.first_validated_row) + 1)
        prices = forward_fill(self.values[rows], self.days[rows])[0]
        with np.errstate(all="ignore"):
            return prices[1:] / prices[:-1]

    def _get_closes(self, row: int) -> FloatArray:
        closes = self.values[row]
        if np.isnan(closes).any():
            closes = self._fill_holidays(slice(row, row + 1))[0]
        return np.where((closes > 0) & np.isfinite(closes), closes, np.nan)

    def _fill_holidays(self, rows: slice) -> FloatArray:
        """Return `rows` with each NaN replaced by the asset's last value, if that is recent."""
        first_row = int(np.searchsorted(self.days, self.days[rows.start] - _MAX_STALE_DAYS))
        days = self.days[first_row : rows.stop]
        values, source_days = forward_fill(self.values[first_row : rows.stop], days)
        is_recent = days[:, None] - source_days <= _MAX_STALE_DAYS
        return np.where(is_recent, values, np.nan)[rows.start - first_row :]

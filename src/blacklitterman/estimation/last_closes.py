"""The last closes of a price history, which an account's prices are checked against."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import BoolArray, FloatArray

# A close further back than this is too stale to compare with a current price.
_RECENT_ROW_COUNT = 40
# An index may omit its base row. Its first level then differs from the base by one return, which is
# at most this large, and within this many standard deviations of the returns in the leading rows.
_MAX_FIRST_RETURN, _MAX_STANDARD_DEVIATIONS, _LEADING_ROW_COUNT = 0.25, 5, 60


@dataclass(frozen=True, eq=False)
class LastCloses:
    """Closes by asset, with NaN for an asset that has no recent close."""

    at_as_of: FloatArray
    at_table_end: FloatArray
    """The same as `at_as_of`, unless the table continues after `as_of`."""
    is_rebased: bool
    """Whether all assets start from one base, as index levels do."""

    @classmethod
    def from_tables(
        cls, full_table: TimeSeriesTable, truncated_table: TimeSeriesTable, is_member: BoolArray
    ) -> Self:
        """Return the closes of the columns that `is_member` selects."""
        return cls(
            make_read_only(_find_last_values(truncated_table)[is_member]),
            make_read_only(_find_last_values(full_table)[is_member]),
            _is_rebased(truncated_table.values[:_LEADING_ROW_COUNT], is_member),
        )

    def scale_closes(self, rates: FloatArray) -> Self:
        """Return the closes multiplied by each asset's exchange rate."""
        return replace(
            self,
            at_as_of=make_read_only(self.at_as_of * rates),
            at_table_end=make_read_only(self.at_table_end * rates),
        )


def _is_rebased(leading_rows: FloatArray, is_member: BoolArray) -> bool:
    """Return whether the series start at one value, or one return away from one power of ten."""
    is_compared = is_member & (leading_rows[0] > 0)
    first_row = leading_rows[0, is_compared]
    if len(first_row) < 2:
        return False
    if (first_row == first_row[0]).all():
        return True
    first_returns = np.abs(first_row / 10 ** np.round(np.log10(first_row[0])) - 1)
    if first_returns.max() > _MAX_FIRST_RETURN:
        return False
    levels = leading_rows[:, is_compared]
    with np.errstate(all="ignore"):
        deviations = np.nan_to_num(levels[1:] / levels[:-1] - 1, posinf=0, neginf=0).std(axis=0)
    return bool((first_returns <= _MAX_STANDARD_DEVIATIONS * deviations).all())


def _find_last_values(table: TimeSeriesTable) -> FloatArray:
    if (table.values[-1] > 0).all():
        return np.asarray(table.values[-1])
    recent_rows = table.values[: -_RECENT_ROW_COUNT - 1 : -1]
    values = recent_rows[(recent_rows > 0).argmax(axis=0), np.arange(recent_rows.shape[1])]
    return np.where(values > 0, values, np.nan)

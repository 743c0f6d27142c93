"""A table of prices or returns, parsed to floats and sorted by date."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.dates import parse_date, parse_date_index
from blacklitterman.validation.labels import (
    normalize_label,
    parse_cells,
    parse_labels,
    validate_frame,
)

_DATE_COLUMN_NAMES = ("date", "datetime", "timestamp")


def index_by_date(frame: object, location: str) -> pd.DataFrame:
    """Return `frame` indexed by its date column, or unchanged if it has none."""
    table = validate_frame(frame, location)
    if table.columns.nlevels > 1:
        raise InputError(
            f"the column index has {table.columns.nlevels} levels. Select one field first, as in "
            'prices["Close"].',
            location,
        )
    for column_index, (label, dtype) in enumerate(zip(table.columns, table.dtypes, strict=True)):
        if dtype.kind == "M" or (
            dtype.kind != "f" and normalize_label(label).casefold() in _DATE_COLUMN_NAMES
        ):
            return table.drop(columns=label).set_axis(pd.Index(table.iloc[:, column_index]))
    return table


@dataclass(frozen=True, eq=False)
class TimeSeriesTable:
    """A row × asset array, oldest first, with NaN for missing values.

    `dates` is None if the row labels are not dates. `location` names the input in notes and errors.
    """

    values: FloatArray
    dates: pd.DatetimeIndex | None
    row_labels: pd.Index[Any]
    names: list[str]
    location: str

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, location: str, notes: list[str]) -> Self:
        """Parse `frame`, sort it by date and merge duplicate dates, appending to `notes`."""
        dates = parse_date_index(frame.index, location)
        labels = parse_labels(frame.columns, location)
        table = cls(parse_cells(frame, location), dates, frame.index, labels, location)
        if dates is None:
            return table
        if not dates.is_monotonic_increasing:
            table = table.select_rows(np.argsort(dates.to_numpy(), kind="stable"))
            notes.append(f"Sorted the {location} by date, oldest first.")
        return table._merge_duplicate_dates(notes) if dates.has_duplicates else table

    def _merge_duplicate_dates(self, notes: list[str]) -> Self:
        by_date = pd.DataFrame(self.values, index=self.dates).groupby(level=0)
        minimums, maximums = by_date.min(), by_date.max()
        dates = pd.DatetimeIndex(minimums.index)
        conflict_rows, conflict_columns = np.nonzero((minimums < maximums).to_numpy())
        if len(conflict_rows):
            i, j = conflict_rows[0], conflict_columns[0]
            raise InputError(
                f"{format_list(dates[np.unique(conflict_rows)].strftime('%Y-%m-%d'), 3)} has "
                f"duplicate rows with conflicting values: {self.names[j]} is both "
                f"{minimums.to_numpy()[i, j]:g} and {maximums.to_numpy()[i, j]:g}. Keep one row "
                "per date.",
                self.location,
            )
        notes.append(
            f"Merged {len(self.values) - len(minimums):,} repeated dates in the {self.location}."
        )
        return replace(self, values=minimums.to_numpy(copy=True), dates=dates, row_labels=dates)

    def select_rows(self, rows: IntArray | BoolArray | slice) -> Self:
        dates = None if self.dates is None else self.dates[rows]
        return replace(
            self, values=self.values[rows], dates=dates, row_labels=self.row_labels[rows]
        )

    def require_dates(self, location: str) -> pd.DatetimeIndex:
        """Return the dates, or raise InputError for the parameter `location` if there are none."""
        if self.dates is None:
            raise InputError(
                f"requires dates, but the rows of the {self.location} have none. Index them by "
                "date.",
                location,
            )
        return self.dates

    def describe_row(self, row: Any) -> str:
        """Return a phrase that identifies `row`: ``on 2024-12-31`` or ``in row 17``."""
        return (
            f"in row {self.row_labels[row]}"
            if self.dates is None
            else f"on {self.dates[row]:%Y-%m-%d}"
        )

    def truncate_after(self, as_of: object, location: str = "as_of") -> Self:
        """Return the rows dated on or before `as_of`."""
        last_date, dates = parse_date(as_of, location), self.require_dates(location)
        table = self.select_rows(dates.normalize() <= last_date)
        if len(dates) and not len(table.values):
            raise InputError(
                f"{last_date:%Y-%m-%d} is before the first row of the {self.location}, "
                f"{self.describe_row(0)}. Use a later date.",
                location,
            )
        return table

    def mask_before_start(
        self, start_dates: Mapping[str, pd.Timestamp], *, is_returns: bool
    ) -> Self:
        """Return a copy with NaN before each asset's date in `start_dates`.

        If `is_returns`, the return that ends on the start date is also masked.
        """
        values = self.values.copy()
        for name, start_date in start_dates.items():
            dates = self.require_dates("history_from").normalize()
            if name in self.names:
                values[
                    dates <= start_date if is_returns else dates < start_date,
                    self.names.index(name),
                ] = np.nan
        return replace(self, values=values)

    def drop_empty_rows(self) -> Self:
        """Return the table without all-NaN rows, such as the holidays of a business calendar."""
        is_empty = np.isnan(self.values).all(axis=1)
        if self.dates is None:
            # Without dates, an interior empty row is the only marker of a gap, so it is kept.
            is_empty &= (
                np.logical_and.accumulate(is_empty)
                | np.logical_and.accumulate(is_empty[::-1])[::-1]
            )
        return self.select_rows(~is_empty) if is_empty.any() else self

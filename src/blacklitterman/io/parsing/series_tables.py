"""Detection of the time series tables in a grid: one, or several stacked or side by side."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import normalize_heading
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.date_column import find_first_date, read_date_column
from blacklitterman.io.parsing.dates import is_date
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.numbers import NUMBER_PATTERN
from blacklitterman.io.parsing.series_header import SeriesHeader
from blacklitterman.io.parsing.table import RawTable

# A cell that can be a date and is not a number has two separators, or a month or quarter name.
_DATE_LIKE_PATTERN = r"\d[-/.]\d+[-/.]\d|\pL.*\d\d|\d\d-\d\d$"


@dataclass(frozen=True, eq=False)
class DateIndexedTable:
    """A table, the index of its date column, and the date of each row."""

    table: RawTable
    date_column: int
    dates: pd.DatetimeIndex
    header: SeriesHeader
    asset_name: str
    """The name that the file gives to the table's asset if it has only one, or ""."""


@dataclass(frozen=True, eq=False)
class _Block:
    """The cells of one table, with the position of its first date."""

    grid: Grid
    first_data_row: int
    date_column: int
    header: SeriesHeader


def find_date_indexed_tables(
    grid: Grid, selector: ColumnSelector, date_order: str | None, decimal: str | None
) -> list[DateIndexedTable]:
    """Return the time series tables in `grid`. The list is empty if no column contains dates."""
    if (first_date_cell := find_first_date(grid, selector.headings.get("date"))) is None:
        return []
    whole_block = _build_block(grid, *first_date_cell, selector)
    blocks = [
        block
        for stacked_block in _split_stacked_tables(whole_block, selector)
        for block in _split_adjacent_tables(stacked_block, selector)
    ]
    tables = []
    for block in blocks:
        header = block.header
        table = RawTable.from_header_row(block.grid, header.row, decimal, selector)
        # Skip rows of units, but keep a row whose date is invalid, so that it is reported.
        skipped_rows = table.rows[table.rows < block.first_data_row]
        has_digit = block.grid.match_cells(skipped_rows, [block.date_column], r"^\W*\d")[:, 0]
        table.rows = table.rows[
            table.rows >= skipped_rows[has_digit].min(initial=block.first_data_row)
        ]
        dates = read_date_column(table, block.date_column, date_order)
        table.validate_rows(allow_short=False)
        name = header.title if len(blocks) > 1 or header.is_title_a_ticker else ""
        date_heading = "".join(table.header[block.date_column :][:1])
        if (
            len(blocks) > 1
            and not name
            and normalize_heading(date_heading) not in column_aliases.DATE
        ):
            name = date_heading
        tables.append(DateIndexedTable(table, block.date_column, dates, header, name))
    return tables


def _build_block(
    grid: Grid, first_data_row: int, date_column: int, selector: ColumnSelector
) -> _Block:
    header = SeriesHeader.from_grid(
        grid, first_data_row, date_column, selector.headings.get("date")
    )
    if header is None:
        raise InputError(
            "the table has no header. Add a first row with a heading for each column.",
            grid.location,
        )
    return _Block(grid, first_data_row, date_column, header)


def _split_stacked_tables(block: _Block, selector: ColumnSelector) -> Iterator[_Block]:
    """Yield each table that starts with its own header after a blank row or a title."""
    grid = block.grid
    rows = grid.get_rows_after(block.first_data_row - 1)
    if rows[-1] - rows[0] < len(rows) and (grid.nonempty_counts[rows] > 1).all():
        yield block
        return
    texts, codes = grid.factorize_column(rows, block.date_column)
    is_dated = np.array([is_date(text, allow_numeric=True) for text in texts])[codes]
    dated_indices = np.flatnonzero(is_dated)
    date_heading = grid.get_column(np.array([block.header.row]), block.date_column)[0]
    header_labels = ("", normalize_heading(date_heading), *column_aliases.DATE)
    starts, first_data_rows = [], []
    for k in np.flatnonzero(np.diff(dated_indices) > 1):
        previous_row, header_index = rows[dated_indices[k]], dated_indices[k + 1] - 1
        header_row = rows[header_index : header_index + 1]
        if (
            header_row[0] > previous_row + 1
            and normalize_heading(texts[codes[header_index]]) in header_labels
            and len(grid.find_text_rows(header_row))
            and any(map(str.isalpha, "".join(grid.get_row(int(header_row[0]), 50))))
        ):
            # Rows with numbers, such as totals, belong to the previous table.
            gap_rows = rows[dated_indices[k] + 1 : header_index]
            numeric_rows = np.setdiff1d(gap_rows, grid.find_text_rows(gap_rows))
            starts.append(int(numeric_rows.max(initial=previous_row)) + 1)
            first_data_rows.append(int(rows[header_index + 1]))
    first_stop, *stops = [*starts, grid.row_range.stop]
    yield replace(block, grid=grid.select_rows(grid.row_range.start, first_stop))
    for start, stop, first_data_row in zip(starts, stops, first_data_rows, strict=True):
        yield _build_block(
            grid.select_rows(start, stop), first_data_row, block.date_column, selector
        )


def _split_adjacent_tables(block: _Block, selector: ColumnSelector) -> Iterator[_Block]:
    """Yield each group of columns that starts with its own date column."""
    grid, first_row = block.grid, np.array([block.first_data_row])
    headings = grid.get_row(block.header.row)
    headings += [""] * (int(grid.row_widths[block.first_data_row]) - len(headings))
    columns = range(block.date_column, len(headings))
    is_numeric = grid.match_cells(first_row, columns, NUMBER_PATTERN)[0]
    can_be_date = grid.match_cells(first_row, columns, _DATE_LIKE_PATTERN)[0] & ~is_numeric
    # pandas appends .1, .2 and so on to repeated headings.
    keys = [normalize_heading(headings[j]).rstrip("0123456789") for j in columns]
    if has_date_heading := keys[0] in column_aliases.DATE:
        starts = [j for j, key in zip(columns, keys, strict=True) if key == keys[0]]
    else:
        starts = [columns[k] for k in np.flatnonzero(can_be_date)]
    if len(starts) > 1:
        cells = grid.get_row(block.first_data_row) + [""] * len(headings)
        starts = [j for j in starts if is_date(cells[j], allow_numeric=has_date_heading)]
    bounds = list(itertools.pairwise([*starts, len(headings)]))
    if (
        len(starts) < 2
        or any(headings[: block.date_column])
        or not all(any(headings[start + 1 : stop]) for start, stop in bounds)
        or not (has_date_heading or all(is_numeric[j + 1 - block.date_column] for j in starts))
    ):
        yield block
        return
    for start, stop in bounds:
        yield _build_block(grid.select_columns(start, stop), block.first_data_row, 0, selector)

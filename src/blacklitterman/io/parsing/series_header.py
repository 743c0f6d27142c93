"""The rows above a time series: headings, upper header levels, currencies and titles."""

import re
from dataclasses import dataclass
from typing import Self

from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns, normalize_heading
from blacklitterman.io.parsing.currencies import is_currency
from blacklitterman.io.parsing.dates import is_date
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.numbers import MISSING_MARKERS, is_number

_FIELD_ALIASES = column_aliases.PRICE + column_aliases.RETURN + column_aliases.CAP
# The labels of header rows that describe each series without naming it.
_PROPERTY_LABELS = ("start", "end", "frequency", "unit", "units", "source", "datatype")
_NAME_LABELS = (*column_aliases.TICKER, "name", "security")
# A ticker with an optional exchange and market sector, such as "SPY US Equity".
_SECURITY_PATTERN = re.compile(r"[A-Z0-9^][A-Z0-9./=^-]*( [A-Z]{2})?( [A-Z][a-z]+)?")
# The header is recognized by this many leading cells of each row.
_MAX_CELL_COUNT = 200


@dataclass(frozen=True)
class SeriesHeader:
    """What the rows above the first date state."""

    row: int
    """The row of the column headings."""
    upper_level: list[str]
    """The row above the headings that names their assets or fields, or an empty list."""
    currencies: list[str]
    """The cells of the row that states each column's currency, or an empty list."""
    title: str
    """The nearest text above the headings that can name a single asset, or ""."""
    is_title_a_ticker: bool

    @classmethod
    def from_grid(
        cls, grid: Grid, first_data_row: int, date_column: int, date_heading: str | None
    ) -> Self | None:
        """Return the header above `first_data_row`, or None if there is none."""
        cells_by_row = {
            row: grid.get_row(row, _MAX_CELL_COUNT)
            for row in grid.leading_rows
            if row < first_data_row
        }
        labels = {row: _get_label(grid, row, date_column) for row in cells_by_row}
        # A row of units, or yfinance's row that contains only "Date", can follow the header.
        rows = [row for row, cells in cells_by_row.items() if _has_headings(cells, date_column)]
        # A row with a valid date is data, even if an invalid row separates it from the others.
        dated_rows = [
            row
            for row in rows
            if is_date("".join(cells_by_row[row][date_column:][:1]), allow_numeric=False)
            and row - 1 in rows
            and any(map(is_number, cells_by_row[row]))
        ]
        if dated_rows and not any(
            labels[row] in column_aliases.DATE for row in rows if row > dated_rows[0]
        ):
            rows = [row for row in rows if row < dated_rows[0]]
        if not rows:
            return None
        currency_row = _find_currency_row(grid, cells_by_row, labels, rows, date_column)
        rows = [row for row in rows if row != currency_row]
        rows = [row for row in rows if labels[row] not in _PROPERTY_LABELS] or rows
        cell_counts = grid.nonempty_counts[rows]
        if len(rows) > 1 and 2 * cell_counts[-1] < cell_counts[-2] > 4:
            rows.pop()
        date_aliases = (normalize_heading(date_heading),) if date_heading else column_aliases.DATE
        header_row = ([row for row in rows[-2:] if labels[row] in date_aliases] or rows)[-1]
        upper_row = header_row - 1 - (currency_row == header_row - 1)
        # A row of field descriptions can stand between the field codes and the asset names.
        if {upper_row, upper_row - 1} <= set(rows) and all(
            _has_fields(cells_by_row[row]) for row in (upper_row, header_row)
        ):
            upper_row -= 1
        title_cells = cells_by_row.get(upper_row, [])
        title_columns = [j for j, cell in enumerate(title_cells) if cell]
        return cls(
            header_row,
            grid.get_row(upper_row) if upper_row in rows else [],
            [] if currency_row is None else grid.get_row(currency_row),
            _find_title([cells for row, cells in cells_by_row.items() if row < header_row]),
            title_columns == [date_column + 1]
            and bool(_SECURITY_PATTERN.fullmatch(title_cells[date_column + 1]))
            and not _has_fields(title_cells),
        )


def _get_label(grid: Grid, row: int, date_column: int) -> str:
    return normalize_heading("".join(grid.get_row(row, date_column + 1)[date_column:]))


def _has_headings(cells: list[str], date_column: int) -> bool:
    return any(
        cell.isalpha() or cell.lower() not in MISSING_MARKERS
        for column, cell in enumerate(cells)
        if column != date_column
    )


def _has_fields(cells: list[str]) -> bool:
    return bool(find_columns(cells, _FIELD_ALIASES))


def _find_currency_row(
    grid: Grid,
    cells_by_row: dict[int, list[str]],
    labels: dict[int, str],
    heading_rows: list[int],
    date_column: int,
) -> int | None:
    """Return the row that states currencies, unless those are the table's only headings."""
    for row in reversed(heading_rows):
        other_rows = [
            other_row
            for other_row in heading_rows
            if other_row != row and grid.nonempty_counts[other_row] >= grid.nonempty_counts[row] - 1
        ]
        cells = cells_by_row[row]
        if other_rows and (labels[row] or normalize_heading(cells[0])) in column_aliases.CURRENCY:
            return row
        if not all(is_currency(cell) for j, cell in enumerate(cells) if cell and j != date_column):
            continue
        # COP and PEN are tickers too, so a row of codes beside a row of fields can name assets.
        if labels[row] in column_aliases.DATE:
            is_currency_row = (
                row - 1 in other_rows
                and labels[row - 1] in ("", *_NAME_LABELS)
                and not _has_fields(cells_by_row[row - 1])
            )
        else:
            is_currency_row = labels[row] in ("", "unit", "units") and (
                row - 1 in other_rows
                or (row + 1 in other_rows and not _has_fields(cells_by_row[row + 1]))
            )
        if is_currency_row:
            return row
    return None


def _find_title(rows: list[list[str]]) -> str:
    for cells in reversed(rows):
        texts = [cell for cell in cells if cell]
        if len(texts) == 2 and normalize_heading(texts[0]) in _NAME_LABELS:
            return texts[1]
        if (
            len(texts) == 1
            and not _has_fields(texts)
            and not is_date(texts[0], allow_numeric=False)
        ):
            return texts[0]
    return ""

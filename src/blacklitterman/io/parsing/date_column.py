"""Detection and parsing of the date column of a time series table."""

import numpy as np
import pandas as pd

from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import normalize_heading
from blacklitterman.io.parsing.dates import is_date, is_shifted_by_utc, parse_dates
from blacklitterman.io.parsing.grid import UNCALCULATED_PREFIX, Grid, normalize_text
from blacklitterman.io.parsing.numbers import is_number
from blacklitterman.io.parsing.table import RawTable

# To bound its cost on wide tables, the date search covers this many columns at each edge.
_EDGE_COLUMN_COUNT = 12


def find_first_date(grid: Grid, date_heading: str | None) -> tuple[int, int] | None:
    """Return the row and column of the first cell of the date column, or None."""
    rows = np.array(grid.leading_rows)
    width = int(grid.row_widths[rows].max())
    edge_columns = sorted(
        {*range(min(_EDGE_COLUMN_COUNT, width)), *range(max(width - _EDGE_COLUMN_COUNT, 0), width)}
    )
    aliases = column_aliases.DATE
    if date_heading:
        aliases, key = (normalize_heading(date_heading),), date_heading.casefold()
        edge_columns = [
            j
            for row in grid.leading_rows
            for j, c in enumerate(grid.get_row(row))
            if c.casefold() == key
        ]
    texts = list(map(normalize_text, grid.get_cells(rows, edge_columns).to_pylist()))
    cells_by_column = {j: texts[k :: len(edge_columns)] for k, j in enumerate(edge_columns)}
    date_headings = [
        (aliases.index(heading), index, column)
        for column, cells in cells_by_column.items()
        for index, cell in enumerate(cells)
        if cell[:1].isalpha() and (heading := normalize_heading(cell)) in aliases
    ]
    # Prefer a column with a heading such as "Date", under which any date format is accepted.
    for _, heading_index, column in sorted(date_headings):
        cells = cells_by_column[column]
        digit_indices = [
            index
            for index in range(heading_index + 1, len(cells))
            if any(map(str.isdigit, cells[index]))
        ]
        if not digit_indices:
            continue
        has_later_heading = any(
            other_column == column and heading_index < other_index < digit_indices[0]
            for _, other_index, other_column in date_headings
        )
        first_cell = cells[digit_indices[0]]
        is_valid = is_date(first_cell, allow_numeric=True) or first_cell.startswith(
            UNCALCULATED_PREFIX
        )
        if not has_later_heading and is_valid:
            return int(rows[digit_indices[0]]), column
    for column, cells in cells_by_column.items():
        # Without a heading, numeric dates such as 20240131 are accepted only in the first column.
        date_indices = [
            index
            for index, cell in enumerate(cells)
            if is_date(cell, allow_numeric=column == 0 and len(cell) in (6, 8) and cell.isdecimal())
            and grid.nonempty_counts[rows[index]] > 1
        ]
        run_indices = [i for i in date_indices if i + 1 in date_indices or i + 1 == len(cells)]
        if not run_indices:
            continue
        # Other tables can follow a short run of dates that ends at a blank row.
        start = run_indices[0]
        stop = start + 1 + int(np.argmax(np.append(np.diff(rows[start:]) > 1, True)))
        is_table = stop - start > 2 and set(range(start, stop)) <= set(date_indices)
        if is_table or 2 * len(date_indices) > len(cells) - start:
            return int(rows[start]), column
    return None


def read_date_column(table: RawTable, column: int, date_order: str | None) -> pd.DatetimeIndex:
    """Drop the summary and footer rows of `table`, and return the date of each remaining row."""
    rows = table.rows
    texts, codes = table.grid.factorize_column(rows, column)
    dates = parse_dates(
        texts, date_order, lambda code: table.locate_row(int((codes == code).argmax()))
    )
    timestamps = pd.DatetimeIndex(dates, name="date").as_unit("us")
    if is_shifted_by_utc(texts, dates):
        timestamps += pd.Timedelta(days=1)
        table.add_note("the times are midnights east of Greenwich, so each date is a day later.")
    is_undated = np.asarray(timestamps.isna())[codes]
    if is_undated.any():
        table.reject_error_cells([column])
        trailing_rows = rows[rows > rows[~is_undated].max(initial=-1)]
        footer_rows = [
            row
            for row in table.grid.find_text_rows(trailing_rows)
            if any(map(str.isalpha, "".join(table.grid.get_row(int(row)))))
        ]
        is_footer, is_summary = np.isin(rows, footer_rows), np.zeros(len(rows), dtype=bool)
        for row_index in np.flatnonzero(is_undated & ~is_footer):
            cells = table.grid.get_row(int(rows[row_index]))
            is_summary[row_index] = _is_summary_row(cells, is_last=row_index == len(rows) - 1)
        table.rows = rows[~is_footer]
        table.drop_rows(is_summary[~is_footer], "a summary or a footer")
        table.drop_non_data_rows(is_undated[~is_summary & ~is_footer])
        codes = codes[np.isin(rows, table.rows)]
    if (is_invalid := timestamps.isna()[codes]).any():
        text = texts[codes[is_invalid.argmax()]]
        problem = f"{text[:40]!r} is not a date" if text else "the date is missing"
        message = f"{problem}. Use the format 2024-01-31, or remove the row."
        raise table.build_error(message, int(is_invalid.argmax()))
    return timestamps[codes]


def _is_summary_row(cells: list[str], *, is_last: bool) -> bool:
    """Return whether a row without a date is a total, or a footer such as "End of report"."""
    texts = [cell for cell in cells if cell and not is_number(cell)]
    if texts and normalize_heading(texts[0]) in column_aliases.SUMMARY:
        return True
    return is_last and not any(character.isdigit() for cell in cells for character in cell)

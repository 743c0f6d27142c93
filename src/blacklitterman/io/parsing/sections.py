"""Detection of the tables in a list of positions, such as one per account or per asset class."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.cells import TextCells
from blacklitterman.io.parsing.column_aliases import find_columns, normalize_heading
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.table import RawTable

_KNOWN_HEADINGS = frozenset(
    column_aliases.ASSET
    + column_aliases.ACCOUNT
    + column_aliases.CURRENCY
    + column_aliases.DATE
    + column_aliases.CLASSIFICATION
    + column_aliases.SHARES
    + column_aliases.QUOTE
    + column_aliases.VALUE
    + column_aliases.WEIGHT
    + column_aliases.CAP
    + column_aliases.TRANSACTION
)
# A title has a name, and at most one more cell such as a date.
_MAX_TITLE_CELL_COUNT = 2


@dataclass(frozen=True, eq=False)
class Section:
    """One table of a file."""

    table: RawTable
    titles: list[str]
    """The first cell of each title row above the header, nearest first."""
    has_positions: bool
    """Whether the table has the main table's kind of rows, and not transactions or a summary."""

    @property
    def title(self) -> str:
        """The nearest title, or "" if there is none."""
        return "".join(self.titles[:1])


def find_sections(
    grid: Grid,
    selector: ColumnSelector,
    amount_roles: Sequence[str],
    suggested_roles: Sequence[str],
    decimal: str | None,
) -> list[Section]:
    """Return the tables in file order. At least one has a column in `amount_roles`.

    If none has, the error suggests a column for each of `suggested_roles`.
    """
    text_rows = grid.find_text_rows(grid.get_rows_after(-1)).tolist()
    selector = selector.bind_to_grid(grid, text_rows)
    known_headings = _KNOWN_HEADINGS | set(map(normalize_heading, selector.headings.values()))
    cells_by_row = {row: grid.get_row(row, max_cell_count=200) for row in text_rows}
    known_counts = {
        row: len(known_headings.intersection(map(normalize_heading, cells)))
        for row, cells in cells_by_row.items()
    }
    amount_rows = [
        row
        for row, cells in cells_by_row.items()
        if (known_counts[row] > 1 or row <= grid.leading_rows[-1])
        and any(selector.find_columns(cells, role) for role in amount_roles)
    ]
    if not amount_rows:
        raise asset_table.build_missing_column_error(
            grid, selector, amount_roles, suggested_roles, decimal
        )
    main_row = max(amount_rows, key=lambda row: _score_header(cells_by_row[row], selector))
    main_key = _get_table_key(cells_by_row[main_row], selector)
    position_rows = {
        row for row in amount_rows if _get_table_key(cells_by_row[row], selector) == main_key
    }
    grid = grid.fill_merged_cells(min(position_rows))
    if (tags := _find_row_tags(grid, main_row)) is not None:
        position_rows = {row for row in position_rows if tags[row] == tags[main_row]}
        other_rows = {row for row in text_rows if row == 0 or tags[row] != tags[row - 1]}
    else:
        other_rows = {
            row
            for row, count in known_counts.items()
            if count > 2 or (count == 2 and (row == 0 or not grid.nonempty_counts[row - 1]))
        }
    header_rows = sorted(position_rows | other_rows)
    sections = _build_sections(grid, header_rows, position_rows, selector, decimal)
    if tags is not None:
        for row, section in sections.items():
            section.table.rows = section.table.rows[tags[section.table.rows] == tags[row]]
    if len(sections) > 1 and (
        decimal_mark := sections[max(row for row in sections if row <= main_row)].table.decimal_mark
    ):
        for section in sections.values():
            section.table.decimal = decimal_mark
    return list(sections.values())


def _score_header(cells: list[str], selector: ColumnSelector) -> tuple[bool, bool, bool, int]:
    """Rank a candidate header. A title or a row of group names can also contain an alias."""
    return (
        bool(selector.find_columns(cells, "asset")),
        len(cells) > 1,
        not find_columns(cells, column_aliases.TRANSACTION),
        bool(find_columns(cells, column_aliases.TICKER))
        + sum(bool(selector.find_columns(cells, role)) for role in ("shares", "price")),
    )


def _get_table_key(cells: list[str], selector: ColumnSelector) -> object:
    """Return a value that is equal for the headers of tables that list the same kind of rows."""
    if asset_columns := selector.find_columns(cells, "asset"):
        is_history = bool(find_columns(cells, column_aliases.TRANSACTION))
        return normalize_heading(cells[asset_columns[0]]), is_history
    return [cell for cell in cells if cell]


def _find_row_tags(grid: Grid, header_row: int) -> np.ndarray | None:
    """Return the first column if it names the table of each row, including each header row."""
    cells = grid.get_row(header_row)
    next_rows = grid.get_rows_after(header_row)[:2].tolist()
    next_tags = [other[0].casefold() for other in map(grid.get_row, next_rows) if other != cells]
    tag = cells[0].casefold()
    # Such a header has a tag, a record type, and at least an asset and an amount.
    if (
        len(cells) < 4
        or not tag
        or tag not in next_tags
        or normalize_heading(tag) in _KNOWN_HEADINGS
    ):
        return None
    tags = pd.Series(grid.get_column(np.arange(len(grid.row_widths)), 0), dtype=object)
    return tags.str.casefold().mask(tags == "").ffill().to_numpy()


def _build_sections(
    grid: Grid,
    header_rows: list[int],
    position_rows: set[int],
    selector: ColumnSelector,
    decimal: str | None,
) -> dict[int, Section]:
    """Return the sections by header row. A header that only repeats at a page break starts none."""
    titles = {header_rows[0]: _find_title_rows(grid, header_rows[0], -1)}
    page_break_rows, previous_row = [], header_rows[0]
    for upper_row, row in itertools.pairwise(header_rows):
        title_rows = _find_title_rows(grid, row, upper_row)
        is_adjacent = not title_rows and grid.nonempty_counts[row - 1]
        if is_adjacent and grid.get_row(row) == grid.get_row(previous_row):
            page_break_rows.append(row)
        else:
            titles[row], previous_row = title_rows, row
    starts = [min([row, *title_rows]) for row, title_rows in titles.items()]
    sections = {}
    for (row, title_rows), stop in zip(
        titles.items(), [*starts[1:], grid.row_range.stop], strict=True
    ):
        table = RawTable.from_header_row(grid.select_rows(row, stop), row, decimal, selector)
        table.rows = table.rows[~np.isin(table.rows, page_break_rows)]
        texts = [next(filter(None, grid.get_row(title_row)), "") for title_row in title_rows]
        sections[row] = Section(table, texts, row in position_rows)
    return sections


def _find_title_rows(grid: Grid, header_row: int, previous_header_row: int) -> list[int]:
    """Return the title rows above `header_row`, nearest first."""
    title_rows = []
    for row in grid.select_rows(0, header_row).get_rows_after(previous_header_row)[::-1].tolist():
        cell_count = grid.nonempty_counts[row]
        is_text = cell_count == 1 or len(grid.find_text_rows(np.array([row])))
        if cell_count > _MAX_TITLE_CELL_COUNT or not is_text:
            break
        # A data row whose amount is missing is also short, but it follows another data row.
        is_separated = previous_header_row < 0 or not grid.nonempty_counts[row - 1]
        is_phrase = (
            " " in "".join(grid.get_row(row)) and 2 * cell_count < grid.nonempty_counts[header_row]
        )
        if not (is_separated or is_phrase):
            break
        title_rows.append(row)
    return title_rows


def note_skipped_tables(sections: Sequence[Section], notes: list[str]) -> None:
    """Add a note on the tables that follow the positions and are not read."""
    following = itertools.dropwhile(lambda section: not section.has_positions, sections)
    tables = [s.table for s in following if not s.has_positions and len(s.table.rows)]
    if tables:
        row_numbers = format_list((table.grid.row_range.start + 1 for table in tables), 5)
        is_plural = len(tables) > 1
        notes.append(
            f"{tables[0].grid.file_name}: left out the other table{'s' * is_plural} at "
            f"row{'s' * is_plural} {row_numbers}."
        )


def concatenate_tables(tables: Sequence[RawTable]) -> RawTable:
    """Return the rows of `tables` under the first one's header, matching the columns by heading."""
    first_table = tables[0]
    if len(tables) == 1:
        return first_table
    grid = first_table.grid
    rows: list[list[str]] = [[] for _ in grid.row_widths]
    for table in tables:
        columns = {normalize_heading(heading): j for j, heading in enumerate(table.header)}
        absent_column = len(table.header)
        indices = [
            j
            if table.header == first_table.header
            else columns.get(normalize_heading(heading), absent_column)
            for j, heading in enumerate(first_table.header)
        ]
        for row in table.rows.tolist():
            cells = [*grid.get_row(row)[:absent_column], *[""] * (absent_column + 1)]
            rows[row] = [cells[j] for j in indices]
    return replace(
        first_table,
        grid=Grid.from_cells(grid.file_name, TextCells.from_rows(rows), grid.delimiter),
        rows=np.concatenate([table.rows for table in tables]),
        notes=[note for table in tables for note in table.notes],
    )

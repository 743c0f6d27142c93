"""Detection of the columns of a table of capital market assumptions."""

import re
from dataclasses import replace

import numpy as np

from blacklitterman.errors import Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing import asset_table
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.column_suggestions import build_heading_error
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.numbers import MISSING_MARKERS, is_number
from blacklitterman.io.parsing.table import RawTable

# Publishers add years, horizons and units to their headings, so these match keywords.
_VOLATILITY_PATTERN = re.compile(
    r"(?i)volatil|\b(vol|sd|std|stdev|sigma|risk)\b|st(andar)?d\.? ?dev|st\.? dev|σ"
)
_RETURN_PATTERN = re.compile(
    r"(?i)return|rendite|rendement|\b(er|e\[r\]|ret|mu|mean|cagr)(?!\w)|arithm|geom|compound|μ"
)
_COMPOUND_PATTERN = re.compile(r"(?i)compound|geom|\bcagr\b")
_ARITHMETIC_PATTERN = re.compile(r"(?i)arithm")
# Publishers use these words for a compound return, and textbooks for an arithmetic one.
_AMBIGUOUS_PATTERN = re.compile(r"(?i)annuali[sz]ed|median")
# Related figures, which are used only if the user selects them.
_OTHER_FIGURE_PATTERN = re.compile(
    r"(?i)excess|premium|\breal\b|histor|sharpe|ratio\b|risk.(free|adjusted)|downside|percentile|"
    r"uncertainty|previous|prior|last year|change|\b(min|max|low|high|lower|upper)\b"
)
# A longer text above a heading is the title of the table, not the first part of the heading.
_MAX_GROUP_WORD_COUNT = 3
_YEAR_PATTERN = re.compile(r"\b(?:19|20)\d\d\b")


def find_assumption_table(grid: Grid, selector: ColumnSelector, decimal: str | None) -> RawTable:
    """Return the table, with each heading assembled from the header rows above its column."""
    cells_by_row = {row: grid.get_row(row) for row in grid.leading_rows}
    data_rows = [row for row in grid.leading_rows[1:] if _is_data_row(cells_by_row[row], selector)]
    if not data_rows:
        return asset_table.find_numeric_table(grid, decimal, selector)
    first_cells = cells_by_row[data_rows[0]]
    first_numeric_column = next(j for j, cell in enumerate(first_cells) if is_number(cell))
    header_rows = [row for row in grid.leading_rows if row < data_rows[0]]
    while len(header_rows) > 1 and not _continues_header(
        [cells_by_row[row] for row in header_rows], first_numeric_column, selector
    ):
        header_rows.pop()
    width = max(len(first_cells), *grid.row_widths[header_rows])
    levels = [(cells_by_row[row] + [""] * width)[:width] for row in header_rows]
    table = RawTable.from_header_row(grid, header_rows[-1], decimal, selector)
    names = {
        text.casefold() for j in range(first_numeric_column) for text in table.get_texts(j)
    } | set(map(str.casefold, selector.headings.values()))
    return replace(table, header=_assemble_headings(levels, first_numeric_column, names))


def _is_data_row(cells: list[str], selector: ColumnSelector) -> bool:
    """Return whether `cells` are a name and numbers. A header can number its matrix columns."""
    numeric_columns = [j for j, cell in enumerate(cells) if is_number(cell)]
    if len(numeric_columns) < 2 or not any(map(str.isalpha, "".join(cells))):
        return False
    is_numbering = all(cells[j].isdecimal() for j in numeric_columns)
    return not (is_numbering and _names_figure(cells[1:], selector))


def _continues_header(
    rows: list[list[str]], first_numeric_column: int, selector: ColumnSelector
) -> bool:
    """Return whether the last of `rows` is a header row, and not a group title or an asset."""
    *upper_rows, cells = rows
    if not any(_names_figure(upper_cells, selector) for upper_cells in upper_rows):
        return True
    figure_cells = [
        cell for cell in cells[first_numeric_column:] if cell.lower() not in MISSING_MARKERS
    ]
    if not figure_cells:
        return _names_figure(cells, selector) and sum(map(bool, cells)) == 1
    has_two_names = any(cells[:first_numeric_column]) and any(upper_rows[-1][:first_numeric_column])
    return _names_figure(figure_cells, selector) or not has_two_names


def _names_figure(cells: list[str], selector: ColumnSelector) -> bool:
    selected_keys = set(map(str.casefold, selector.headings.values()))
    return any(cell.casefold() in selected_keys or _is_figure_heading(cell) for cell in cells)


def _is_figure_heading(heading: str) -> bool:
    return bool(_VOLATILITY_PATTERN.search(heading) or _RETURN_PATTERN.search(heading))


def _assemble_headings(
    levels: list[list[str]], first_numeric_column: int, complete_headings: set[str]
) -> list[str]:
    """Return one heading per column from the header rows `levels`, which have equal lengths.

    `complete_headings`, in lowercase, are not joined with the cell above or below them.
    """
    if staircase := _find_staircase(levels, first_numeric_column):
        headings = max(
            [[""] * len(levels[0]), *levels[: -len(staircase)]],
            key=lambda cells: sum(map(bool, cells[first_numeric_column:])),
        )
        matrix_headings = headings[first_numeric_column + len(staircase) :]
        return [*[""] * first_numeric_column, *staircase, *matrix_headings]
    if len(levels) == 1:
        return levels[0]
    headings, group = [], ""
    for column, (upper, lower) in enumerate(zip(*levels[-2:], strict=True)):
        if upper:
            is_title = len(upper.split()) > _MAX_GROUP_WORD_COUNT and _is_figure_heading(lower)
            names_both = _VOLATILITY_PATTERN.search(upper) and _RETURN_PATTERN.search(upper)
            group = "" if is_title or names_both or column < first_numeric_column else upper
        # A merged cell in the upper row stores its text only in its first column.
        is_joined = lower and (upper or _is_figure_heading(group))
        complete = [
            text for text in (lower, upper) if text and text.casefold() in complete_headings
        ]
        headings.append(
            complete[0] if complete else f"{group} {lower}".strip() if is_joined else lower or upper
        )
    return headings


def _find_staircase(levels: list[list[str]], first_numeric_column: int) -> list[str]:
    """Return headings that are stacked above the names, each reaching one column further right.

    The lowest belongs to the first numeric column.
    """
    staircase = []
    for cells in reversed(levels):
        texts = [cell for cell in cells if cell]
        if len(texts) != 1 or any(cells[first_numeric_column:]) or not _is_figure_heading(texts[0]):
            break
        staircase.append(texts[0])
    return staircase if len(staircase) > 1 else []


def find_figure_columns(table: RawTable, columns: list[int]) -> dict[str, int]:
    """Return those of `columns` that have the volatility, and one or both kinds of return."""
    selected = {
        role: column
        for role in ("volatility", "expected_return", "compound_return")
        if role in table.selector.headings and (column := table.find_role(role)) is not None
    }
    headings = {
        j: table.header[j]
        for j in columns
        if j not in selected.values() and not _OTHER_FIGURE_PATTERN.search(table.header[j])
    }
    candidates = {
        "volatility": [j for j, text in headings.items() if _VOLATILITY_PATTERN.search(text)]
    }
    if not selected.keys() - {"volatility"}:
        return_columns = [
            j
            for j, text in headings.items()
            if _RETURN_PATTERN.search(text) and j not in candidates["volatility"]
        ]
        return_columns = _select_latest_year(table, return_columns)
        compound_columns = [j for j in return_columns if _COMPOUND_PATTERN.search(headings[j])]
        other_columns = [j for j in return_columns if j not in compound_columns]
        arithmetic_columns = [j for j in other_columns if _ARITHMETIC_PATTERN.search(headings[j])]
        if arithmetic_columns or compound_columns:
            other_columns = [j for j in other_columns if not _AMBIGUOUS_PATTERN.search(headings[j])]
        elif len(other_columns) == 1 and _AMBIGUOUS_PATTERN.search(
            heading := headings[other_columns[0]]
        ):
            raise table.build_error(
                t"{heading!r} can be a compound or an arithmetic return. Set "
                t"{_build_setting(table, 'compound_return', heading)} or "
                t"{_build_setting(table, 'expected_return', heading)}"
            )
        candidates |= {
            "expected_return": arithmetic_columns or other_columns,
            "compound_return": compound_columns,
        }
    for role, role_columns in candidates.items():
        if role not in selected and (role_columns := _select_latest_year(table, role_columns)):
            if len(role_columns) > 1:
                role_headings = [headings[j] for j in role_columns]
                raise table.build_error(
                    t"each of {format_list(map(repr, role_headings))} can be the "
                    t"{role.replace('_', ' ')}. Select one, for example with "
                    t"{_build_setting(table, role, role_headings[0])}"
                )
            selected[role] = role_columns[0]
    if "volatility" not in selected or len(selected) < 2:
        known_headings = {role: table.header[column] for role, column in selected.items()}
        selector = replace(table.selector, headings={**table.selector.headings, **known_headings})
        return_role = "compound_return" if "compound_return" in selected else "expected_return"
        missing_noun = "return" if "volatility" in selected else "volatility"
        problem = f"no column is recognized as the {missing_noun}"
        raise build_heading_error(
            replace(table, selector=selector), problem, (return_role, "volatility")
        )
    return selected


def _build_setting(table: RawTable, role: str, heading: str) -> Setting:
    return Setting("columns", {**table.selector.headings, role: heading})


def _select_latest_year(table: RawTable, columns: list[int]) -> list[int]:
    """Drop the `columns` of an earlier edition, whose heading has an earlier year."""
    years = [max(map(int, _YEAR_PATTERN.findall(table.header[j])), default=np.inf) for j in columns]
    latest_year = max(filter(np.isfinite, years), default=0)
    return [j for j, year in zip(columns, years, strict=True) if year >= latest_year]

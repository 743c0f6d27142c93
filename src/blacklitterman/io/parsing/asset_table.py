"""Parsing of tables with one row per asset, such as universes, holdings and exposures."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns, normalize_heading
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.column_suggestions import build_heading_error
from blacklitterman.io.parsing.currencies import is_currency
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.numbers import is_number
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.numerics.typing import BoolArray, FloatArray

# A row labeled as a total sums rounded values, and can include items that the file omits.
_LABELED_TOTAL_RTOL = 0.1
# Any other row is a total only if it equals the sum to within rounding error.
_UNLABELED_TOTAL_RTOL = 0.002
# Uppercase SUM is excluded because it is a ticker.
_TOTAL_CANDIDATE_PATTERN = (
    r"^$|^[Ss]um:?$|(?i:totals?:?$|^(total )?portfolio$|^total value$"
    r"|^(gesamt|(gesamt)?summe|totaal|totale):?$)"
)
_TOTAL_DESCRIPTIONS = ("total", "subtotal", "grandtotal", "accounttotal", "portfoliototal")
_MISSING_NAME_MESSAGE = "the asset name is missing. Enter a name, or remove the row."
# A fund or a broker writes these for a position that has no ticker. "NA" is a ticker.
_BLANK_NAMES = ("", "-", "--", "---", "–", "—", "n/a", "null")
_CASH_PATTERN = re.compile(r"(?i)\b(cash|barmittel|liquidit\w+|(other|net) (\w+ )?assets)\b")


def find_table(grid: Grid, selector: ColumnSelector, role: str, decimal: str | None) -> RawTable:
    """Return the table that has a column for `role`."""
    selector = selector.bind_to_grid(grid, grid.leading_rows)
    cells_by_row = {row: grid.get_row(row, max_cell_count=200) for row in grid.leading_rows}
    candidate_rows = [
        row
        for row, cells in cells_by_row.items()
        if selector.find_columns(cells, role) and not any(map(is_number, cells))
    ]
    if not candidate_rows:
        suggested_roles = ["asset", role] if "asset" in selector.aliases else [role]
        raise build_missing_column_error(grid, selector, [role], suggested_roles, decimal)
    # A title or a row of group names can also contain an alias, so prefer a row that has an asset
    # heading, and then one that has multiple cells.
    header_row = max(
        candidate_rows,
        key=lambda row: (
            bool(selector.find_columns(cells_by_row[row], "asset")),
            len(cells_by_row[row]) > 1,
        ),
    )
    return RawTable.from_header_row(grid, header_row, decimal, selector)


def find_numeric_table(
    grid: Grid, decimal: str | None, selector: ColumnSelector | None = None
) -> RawTable:
    """Return the table whose header is the last full text row before the first numeric row."""
    header_row = None
    for row in grid.leading_rows:
        cells = grid.get_row(row, max_cell_count=50)
        if not any(map(is_number, cells)):
            text_count = sum(any(map(str.isalpha, cell)) for cell in cells)
            if text_count > 1 or (text_count and (header_row is None or not cells[0])):
                header_row = row
        elif (
            header_row is not None
            and grid.nonempty_counts[row] >= grid.nonempty_counts[header_row] - 1
        ):
            break
    if header_row is None:
        raise InputError(
            "the table has no header. Add a row with a heading for each column.", grid.location
        )
    return RawTable.from_header_row(grid, header_row, decimal, selector)


def build_missing_column_error(
    grid: Grid,
    selector: ColumnSelector,
    roles: Sequence[str],
    suggested_roles: Sequence[str],
    decimal: str | None,
) -> InputError:
    """Return the error for a file that has a column for none of `roles`."""
    table = find_numeric_table(grid, decimal, selector)
    if len(grid.find_text_rows(table.rows[:1])) or not len(table.rows):
        widest_row = max(grid.leading_rows, key=lambda row: grid.nonempty_counts[row])
        table = RawTable.from_header_row(grid, widest_row, decimal, selector)
    names = ["'weight' or 'cap'"] if list(roles) == ["weight"] else list(map(repr, roles))
    alternatives = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    problem = f"no column has the heading {alternatives}"
    return build_heading_error(table, problem, suggested_roles)


def find_asset_column(table: RawTable, *, exclude: Sequence[int | None]) -> int:
    """Return the column with an asset heading, or else the first column that contains text."""
    if (column := table.find_role("asset")) is not None:
        return column
    candidates = [j for j in range(len(table.header)) if j not in exclude]
    for column in candidates:
        if any(
            text not in _BLANK_NAMES and not is_number(text)
            for text in table.get_texts(column)[:50]
        ):
            return column
    if 0 in candidates:
        return 0
    raise table.build_error("no column contains asset names. Add one with the heading 'asset'.")


def find_rows_without_numbers(table: RawTable, columns: Sequence[int]) -> BoolArray:
    """Return a mask of the rows that have no number in any of `columns`."""
    values = table.parse_cells(columns).values.reshape(len(table.rows), len(columns))
    return np.asarray(np.isnan(values).all(axis=1))


def drop_footers_and_totals(
    table: RawTable, asset_column: int, numeric_columns: Sequence[int]
) -> None:
    """Drop the rows that are not assets. Totals are recognized by the first numeric column."""
    table.drop_non_data_rows(find_rows_without_numbers(table, numeric_columns))
    table.validate_rows()
    row_count = len(table.rows)
    drop_total_rows(table, asset_column, numeric_columns[0])
    if len(table.rows) < row_count:
        # A footer can precede the last total.
        table.drop_non_data_rows(find_rows_without_numbers(table, numeric_columns))
        table.validate_rows()


def drop_total_rows(table: RawTable, asset_column: int, amount_column: int) -> None:
    """Drop the total and subtotal rows. A fund name such as "Total Bond Market" never matches."""
    amounts = table.parse_cells([amount_column]).values
    names = table.grid.get_cells(table.rows, [asset_column])
    is_candidate = pc.match_substring_regex(names, _TOTAL_CANDIDATE_PATTERN)
    is_total = np.zeros(len(amounts), dtype=bool)
    section_start = 0
    for index in np.flatnonzero(is_candidate.to_numpy(zero_copy_only=False)).tolist():
        cells = table.grid.get_row(int(table.rows[index]))
        name = "".join(cells[asset_column : asset_column + 1])
        if not name and find_columns(cells[1:], _TOTAL_DESCRIPTIONS):
            is_total[index] = True
        elif not name and any(map(_CASH_PATTERN.match, cells)):
            continue
        elif normalize_heading(name or cells[0]) in column_aliases.TOTAL:
            is_blank = np.isnan(amounts[index]) or (amounts[index] == 0 and " " in name)
            is_total[index] = is_blank or _equals_sum(
                amounts, index, is_total, 0, _LABELED_TOTAL_RTOL
            )
        # An unlabeled subtotal needs at least 2 preceding rows, because 2 weights can be equal.
        if not is_total[index] and ("total" in name.lower() or index - section_start > 1):
            is_total[index] = _equals_sum(
                amounts[: index + 1], index, is_total, section_start, _UNLABELED_TOTAL_RTOL
            )
        if is_total[index]:
            section_start = index + 1
    table.drop_rows(is_total, "a total")


def _equals_sum(
    amounts: FloatArray, index: int, is_total: BoolArray, start_index: int, rtol: float
) -> bool:
    """Return whether ``amounts[index]`` is the sum of the other non-totals from `start_index`."""
    is_summed = ~is_total[: len(amounts)]
    is_summed[:start_index] = is_summed[index] = False
    difference = abs(np.nansum(amounts[is_summed]) - amounts[index])
    return bool(difference <= rtol * abs(amounts[index]) > 0)


def read_position_names(table: RawTable, asset_column: int) -> tuple[pd.Index, BoolArray]:
    """Return the name of each row, and a mask of the rows that have no ticker and describe cash.

    A row without a ticker is named by its identifier, or else by its description.
    """
    names = table.read_labels(asset_column)
    is_cash = np.zeros(len(names), dtype=bool)
    name_columns = find_columns(
        table.header, column_aliases.IDENTIFIER + column_aliases.ANY_DESCRIPTION
    )
    for index in np.flatnonzero(find_rows_without_names(table, asset_column)).tolist():
        cells = table.grid.get_row(int(table.rows[index])) + [""] * len(table.header)
        texts = [cells[j] for j in name_columns if cells[j].lower() not in _BLANK_NAMES]
        cash_texts = [text for text in texts or cells[:1] if describes_cash(text)]
        if not texts and not cash_texts:
            raise table.build_error(_MISSING_NAME_MESSAGE, index)
        names[index], is_cash[index] = (cash_texts or texts)[0], bool(cash_texts)
    return pd.Index(names, name="asset", dtype=str), is_cash


def find_rows_without_names(table: RawTable, asset_column: int) -> BoolArray:
    """Return a mask of the rows that have no ticker."""
    return np.isin([name.lower() for name in table.get_texts(asset_column)], _BLANK_NAMES)


def describes_cash(text: str) -> bool:
    """Return whether the description `text` is a currency or a cash balance."""
    return bool(_CASH_PATTERN.search(text)) or is_currency(text)


def build_asset_index(table: RawTable, asset_column: int) -> pd.Index:
    """Return the names in `asset_column`, which must be non-empty and unique."""
    assets = pd.Index(table.read_labels(asset_column), name="asset", dtype=str)
    if (is_blank := assets == "").any():
        raise table.build_error(_MISSING_NAME_MESSAGE, int(is_blank.argmax()))
    require_unique_assets(table, assets)
    return assets


def require_unique_assets(table: RawTable, assets: pd.Index) -> None:
    """Raise an error if `assets`, the names of the rows of `table`, have duplicates."""
    if assets.has_duplicates:
        duplicate, *other_duplicates = assets[assets.duplicated()].unique()
        row_numbers = format_list(table.rows[assets == duplicate] + 1)
        message = f"{duplicate} is duplicated in rows {row_numbers}."
        if other_duplicates:
            message += f" Also duplicated: {format_list(other_duplicates)}."
        raise table.build_error(f"{message} Keep one row per asset.")


def reject_invalid_rows(
    table: RawTable, assets: pd.Index, is_invalid: BoolArray, problem: str, remedy: str
) -> None:
    """Raise "the `problem` for <assets>. `remedy`" if `is_invalid` selects any row."""
    if is_invalid.any():
        descriptions = [
            f"{assets[index][:60]} (row {table.rows[index] + 1})"
            for index in np.flatnonzero(is_invalid).tolist()
        ]
        raise table.build_error(f"the {problem} for {format_list(descriptions)}. {remedy}")

"""Readers of covariance and correlation matrices, factor exposures and per-asset vectors."""

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.column_aliases import Aliases, normalize_heading
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.numbers import is_number
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.io.paths import File
from blacklitterman.validation import size_limits
from blacklitterman.validation.size_limits import validate_size


def read_matrix(
    path: File, *, correlations: bool = False, in_percent: bool = False, decimal: str | None = None
) -> pd.DataFrame:
    """Read a symmetric matrix with row and column labels. One triangle is sufficient.

    If `correlations` is true, an empty diagonal defaults to 1. If `in_percent` is true, the unit
    is percent squared, and % signs are rejected.
    """
    grid = read_grid(path)
    return parse_matrix(grid, correlations=correlations, in_percent=in_percent, decimal=decimal)


def parse_matrix(
    grid: Grid, *, correlations: bool, in_percent: bool = False, decimal: str | None
) -> pd.DataFrame:
    """Return the matrix in `grid`, as `read_matrix` does."""
    table, label_column = _find_square_table(grid, decimal)
    columns = table.select_named_columns(exclude=[label_column])
    remedy = "Use a factor model instead of a dense matrix."
    validate_size(
        len(columns) - 1, size_limits.MAX_DENSE_ASSET_COUNT, "assets", remedy, grid.location
    )
    table.reject_error_cells([label_column])
    column_keys = {table.header[j].casefold() for j in columns}
    labels = table.get_texts(label_column)
    is_unmatched = np.array([label.casefold() not in column_keys for label in labels], dtype=bool)
    normalized_labels = [normalize_heading(label) for label in labels]
    is_summary = is_unmatched & np.isin(normalized_labels, column_aliases.SUMMARY)
    table.drop_rows(is_summary, "a summary")
    table.drop_non_data_rows(is_unmatched[~is_summary])
    table.validate_rows()
    assets = asset_table.build_asset_index(table, label_column)
    table.require_unique_headings(columns)
    columns, values = table.read_numeric_columns(columns)
    table.reject_merged_amounts(columns)
    if in_percent:
        _reject_percent_signs(table, columns)
    values = values[:, _align_columns(table, assets, [table.header[j] for j in columns])]
    values = np.where(np.isnan(values), values.T, values)
    if correlations:
        np.fill_diagonal(values, np.nan_to_num(values.diagonal(), nan=1.0))
    if np.isnan(values).any():
        i, j = np.argwhere(np.isnan(values))[0]
        raise table.build_error(
            f"the entry for {assets[i]} and {assets[j]} is missing. Enter a value.", i
        )
    return table.attach_notes(pd.DataFrame(values, assets, assets, copy=False))


def _reject_percent_signs(table: RawTable, columns: list[int]) -> None:
    if table.parse_cells(columns).is_percent.any():
        raise table.build_error(
            '% signs conflict with unit = "percent": a variance of "4%" is 0.04, but 4 in that '
            "unit is 0.0004. Remove the % signs or the unit key."
        )


def _find_square_table(grid: Grid, decimal: str | None) -> tuple[RawTable, int]:
    """Return the table whose headings recur as row labels, and the column of those labels."""
    for row in grid.leading_rows[:20]:
        cells = [cell.casefold() for cell in grid.get_row(row)]
        if not (headings := set(cells) - {""}):
            continue
        nonempty_columns = [j for j, cell in enumerate(cells) if cell]
        first, last = nonempty_columns[0], nonempty_columns[-1]
        for column in dict.fromkeys([0, max(first - 1, 0), first, last, last + 1]):
            labels = {text.casefold() for text in grid.get_column(grid.get_rows_after(row), column)}
            corner_cell = cells[column : column + 1]
            # A data row of a symmetric matrix also recurs as a column, so the only numbers that
            # count as names are integer identifiers.
            shared_names = [
                name
                for name in (headings & labels) - set(corner_cell)
                if not is_number(name) or (name.isdecimal() and len(name) > 1)
            ]
            if shared_names and 2 * len(shared_names) >= len(headings):
                table = RawTable.from_header_row(grid, row, decimal)
                if corner_cell and cells[column] in labels:
                    raise InputError(
                        "the header has no cell for the row label column. "
                        "Start the header with an empty cell.",
                        grid.locate_row(row),
                    )
                return table, column
    raise InputError(
        "a matrix requires the same names in its header and its first column. Add the names.",
        grid.location,
    )


def _align_columns(table: RawTable, assets: pd.Index, header: list[str]) -> list[int]:
    """Return the index in `header` of each of `assets`, preferring a case-sensitive match."""
    index_by_name = {name: index for index, name in enumerate(header)}
    index_by_key = {name.casefold(): index for index, name in enumerate(header)}
    indices = [index_by_name.get(name, index_by_key.get(name.casefold(), -1)) for name in assets]
    unmatched_headings = [header[k] for k in sorted(set(range(len(header))).difference(indices))]
    if -1 in indices:
        row_index = indices.index(-1)
        name = assets[row_index]
        remedy = (
            format_suggestion(name, unmatched_headings) if unmatched_headings else "Add the column."
        )
        raise table.build_error(f"{name} has a row but no column. {remedy}", row_index)
    if unmatched_headings:
        raise table.build_error(
            f"the matrix has a column but no row for {format_list(unmatched_headings)}. "
            "Add the row, or remove the column."
        )
    return indices


def read_exposures(
    path: File, *, columns: Columns | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read asset × factor exposures, ignoring a specific variance column."""
    aliases = {"asset": column_aliases.ASSET, "specific_variance": column_aliases.SPECIFIC_VARIANCE}
    grid = read_grid(path)
    selector = ColumnSelector.from_columns(columns, aliases).bind_to_grid(grid, grid.leading_rows)
    return _parse_exposures(asset_table.find_numeric_table(grid, decimal, selector))


def _parse_exposures(table: RawTable) -> pd.DataFrame:
    asset_column = asset_table.find_asset_column(table, exclude=[])
    variance_column = table.find_role("specific_variance")
    columns = table.select_named_columns(exclude=[asset_column, variance_column])
    table.drop_non_data_rows(asset_table.find_rows_without_numbers(table, columns))
    table.validate_rows(allow_short=False)
    if columns:
        asset_table.drop_total_rows(table, asset_column, columns[0])
    assets = asset_table.build_asset_index(table, asset_column)
    table.require_unique_headings(columns)
    columns, values = table.read_numeric_columns(columns)
    is_incomplete = np.asarray(np.isnan(values).any(axis=1))
    asset_table.reject_invalid_rows(
        table, assets, is_incomplete, "exposures have missing values", "Enter 0 for no exposure."
    )
    return table.attach_notes(pd.DataFrame(values, assets, [table.header[j] for j in columns]))


def read_column(
    path: File,
    aliases: Aliases,
    column_name: str,
    *,
    in_percent: bool = False,
    columns: Columns | None = None,
    decimal: str | None = None,
) -> pd.Series:
    """Read one value per asset from the column that matches `aliases`.

    `column_name` names the result, and is its key in `columns`. If `in_percent` is true, ``5%``
    becomes 5 instead of 0.05.
    """
    selector = ColumnSelector.from_columns(
        columns, {"asset": column_aliases.ASSET, column_name: aliases}
    )
    table = asset_table.find_table(read_grid(path), selector, column_name, decimal)
    column = table.find_role(column_name)
    assert column is not None
    asset_column = asset_table.find_asset_column(table, exclude=[column])
    asset_table.drop_footers_and_totals(table, asset_column, [column])
    assets = asset_table.build_asset_index(table, asset_column)
    if in_percent and aliases is column_aliases.SPECIFIC_VARIANCE:
        _reject_percent_signs(table, [column])
    values = table.read_numbers([column], in_percent=in_percent)[:, 0]
    if table.is_percent_column(column) and not in_percent:
        values = values / 100
    asset_table.reject_invalid_rows(
        table, assets, np.isnan(values), f"{column_name} is missing", "Enter a value."
    )
    return table.attach_notes(pd.Series(values, assets, name=column_name))

"""The reader of capital market assumptions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list, format_subject, format_suggestion
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.matrices import parse_matrix, read_matrix
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.assumption_table import find_assumption_table, find_figure_columns
from blacklitterman.io.parsing.column_aliases import normalize_heading
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.column_suggestions import build_heading_error
from blacklitterman.io.parsing.numbers import is_number
from blacklitterman.io.parsing.table import PERCENT_HEADING_PATTERN, RawTable
from blacklitterman.io.paths import File
from blacklitterman.model.assumptions import Assumptions
from blacklitterman.numerics.compounding import convert_to_arithmetic, convert_to_compound
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.label_matching import match_labels
from blacklitterman.validation.labels import LabelIndex
from blacklitterman.validation.matrices import parse_correlation_matrix
from blacklitterman.validation.scalars import UNIT_SCALES, parse_choice

_ALIASES = {
    "asset": (*column_aliases.ASSET, "subassetclass", "assetclass", "class"),
    "expected_return": ("expectedreturn", *column_aliases.RETURN),
    "compound_return": ("compoundreturn",),
    "volatility": column_aliases.VOLATILITY,
}
# Names without a known heading are in one of this many leading columns.
_MAX_LABEL_COLUMN_COUNT = 8
# The highest plausible long-run annual figures. A higher one has the wrong unit.
_MAX_RETURN, _MAX_VOLATILITY = 0.5, 1.5


def read_assumptions(
    path: File,
    *,
    correlations: File | None = None,
    unit: str | None = None,
    columns: Columns | None = None,
    decimal: str | None = None,
) -> Assumptions:
    """Read a table of capital market assumptions: returns, volatilities and correlations.

    Parameters
    ----------
    path : path-like
        A CSV, TSV, gzip, Excel or Parquet file with one row per asset, a volatility, and an
        arithmetic or a compound return. If it has the returns of several editions, the latest
        year's are used. The correlations can stand to the right of the table or below it.
    correlations : path-like, optional
        A file or a sheet with the correlation matrix, if `path` has none. One triangle is enough.
    unit : {"decimal", "percent"}, optional
        The unit of the returns and volatilities that have no % sign. By default, a column is in
        percent if its heading says so or if a value exceeds 1.
    columns : mapping of str to str, optional
        The heading of the ``"asset"``, ``"expected_return"`` (arithmetic), ``"compound_return"``
        or ``"volatility"`` column, for a file whose headings are ambiguous or not recognized.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    Assumptions
        Annual decimal figures, in the file's order of assets.

    Raises
    ------
    InputError
        If a file is missing or malformed, a column or a unit is ambiguous, or an asset has no
        correlations.

    Examples
    --------
    >>> assumptions = read_assumptions("cma.xlsx#Returns", correlations="cma.xlsx#Correlations")
    >>> assumptions.expected_returns["U.S. Large Cap"]
    """
    unit = unit and parse_choice(unit, UNIT_SCALES, "unit")
    selector = ColumnSelector.from_columns(columns, _ALIASES)
    table = find_assumption_table(read_grid(path), selector, decimal)
    matrix = _split_lower_matrix(table)
    if correlations is not None:
        matrix = read_matrix(correlations, correlations=True, decimal=decimal)
    asset_column = _find_asset_column(table, matrix)
    asset_keys = {text.casefold() for text in table.get_texts(asset_column)} - {""}
    matrix_columns = [
        j
        for j, text in enumerate(table.header)
        if j != asset_column and text.casefold() in asset_keys
    ]
    other_columns = sorted(set(range(len(table.header))) - {asset_column, *matrix_columns})
    figure_columns = find_figure_columns(table, other_columns)
    _drop_non_asset_rows(table, list(figure_columns.values()), asset_column)
    assets = asset_table.build_asset_index(table, asset_column)
    figures = _read_figures(table, assets, figure_columns, unit)
    if matrix is None:
        matrix = _read_adjacent_matrix(table, assets, matrix_columns, max(figure_columns.values()))
    location = Location(file=Path(correlations).name) if correlations else table.grid.location
    matrix = _validate_correlations(matrix, assets, location)
    volatilities = figures["volatility"]
    if "expected_return" not in figures:
        figures["expected_return"] = convert_to_arithmetic(figures["compound_return"], volatilities)
        heading = table.header[figure_columns["compound_return"]]
        table.add_note(f"converted {heading!r} to arithmetic returns, using each volatility.")
    if "compound_return" not in figures:
        figures["compound_return"] = convert_to_compound(figures["expected_return"], volatilities)
    notes = (*table.notes, *matrix.attrs.pop("notes", ()))
    roles = ("expected_return", "compound_return", "volatility")
    expected, compound, risk = (pd.Series(figures[role], assets, name=role) for role in roles)
    return Assumptions(expected, compound, risk, matrix, notes)


def _split_lower_matrix(table: RawTable) -> pd.DataFrame | None:
    """Remove a matrix below the table from `table`, and return it."""
    grid = table.grid
    names: set[str] = set()
    text_rows = set(grid.find_text_rows(table.rows).tolist())
    for index, row in enumerate(table.rows.tolist()):
        cells = {cell.casefold() for cell in grid.get_row(row) if any(map(str.isalpha, cell))}
        if row not in text_rows:
            names |= cells
        elif (match_count := len(cells & names)) > 1 and 2 * match_count > len(cells):
            table.rows = table.rows[:index]
            lower_grid = grid.select_rows(row, grid.row_range.stop)
            return parse_matrix(lower_grid, correlations=True, decimal=table.decimal_mark)
    return None


def _find_asset_column(table: RawTable, matrix: pd.DataFrame | None) -> int:
    """Return the column of names, which can follow a column of groups."""
    if "asset" in table.selector.headings and (column := table.find_role("asset")) is not None:
        return column
    table.validate_rows()
    rows = np.setdiff1d(table.rows, table.grid.find_text_rows(table.rows))
    matrix_names = {name.casefold() for name in (table.header if matrix is None else matrix.index)}
    known_columns = table.selector.find_columns(table.header, "asset")
    scores = {}
    for column in sorted({*range(len(table.header))[:_MAX_LABEL_COLUMN_COUNT], *known_columns}):
        texts = [text.casefold() for text in table.grid.get_column(rows, column)]
        if names := {text for text in texts if text and not is_number(text)}:
            scores[column] = (len(names & matrix_names), len(names), column in known_columns)
    if not scores:
        raise build_heading_error(table, "no column contains asset names", ("asset",))
    return max(scores, key=scores.__getitem__)


def _drop_non_asset_rows(table: RawTable, figure_columns: list[int], asset_column: int) -> None:
    """Drop the footers, and the group titles: rows that have one cell and head no matrix column."""
    is_summary = [
        any(normalize_heading(cell) in column_aliases.SUMMARY for cell in cells[: asset_column + 1])
        for cells in map(table.grid.get_row, table.rows.tolist())
    ]
    table.drop_rows(np.array(is_summary, dtype=bool), "a summary")
    table.reject_error_cells(figure_columns)
    is_title = table.grid.nonempty_counts[table.rows] == 1
    names = np.array(table.get_texts(asset_column), dtype=object)
    is_title &= ~np.isin(names, [heading for heading in table.header if heading])
    is_in_name_column = is_title & (names != "")
    table.rows = table.rows[~is_title | is_in_name_column]
    table.drop_non_data_rows(asset_table.find_rows_without_numbers(table, figure_columns))
    is_title = table.grid.nonempty_counts[table.rows] == 1
    table.drop_rows(is_title & ~np.isin(table.get_texts(asset_column), table.header), "a title")
    table.validate_rows()
    table.reject_merged_amounts(figure_columns)


def _read_figures(
    table: RawTable, assets: pd.Index, columns: dict[str, int], unit: str | None
) -> dict[str, FloatArray]:
    """Return each role's column as decimals."""
    figures, units = {}, {}
    for role, column in columns.items():
        values, heading = table.read_numbers([column])[:, 0], table.header[column]
        remedy = "Enter a value, or remove the row."
        asset_table.reject_invalid_rows(
            table, assets, np.isnan(values), f"{heading} is missing", remedy
        )
        if not table.parse_cells([column]).is_percent.any():
            exceeds_one = np.abs(values).max() > 1
            has_percent_heading = unit is None and PERCENT_HEADING_PATTERN.search(heading)
            if has_percent_heading and not exceeds_one:
                raise _build_unit_error(table, f"no value in column {heading!r} exceeds 1")
            units[heading] = unit or ("percent" if exceeds_one else "decimal")
            values = values / 100 if units[heading] == "percent" else values
        figures[role] = values
    if len(set(units.values())) > 1:
        descriptions = (f"{heading!r} looks like {name}" for heading, name in units.items())
        raise _build_unit_error(table, format_list(descriptions))
    for role, values in figures.items():
        lower, upper = (0, _MAX_VOLATILITY) if role == "volatility" else (-_MAX_RETURN, _MAX_RETURN)
        for index in np.flatnonzero((values < lower) | (values > upper))[:1]:
            raise table.build_error(
                f"the {table.header[columns[role]]} of {assets[index]} is "
                f"{format_percent(values[index])} a year, which is implausible. Check the value, "
                "and unit.",
                index,
            )
    if unit == "percent" and len(assets) > 1 and 0 < figures["volatility"].max() < 0.005 and units:
        raise _build_unit_error(table, "every volatility is below 0.5% a year in the stated unit")
    return figures


def _build_unit_error(table: RawTable, problem: str) -> InputError:
    return table.build_error(
        t"{problem}, so the unit is ambiguous. Append % to the percentages, or set "
        t"{Setting('unit', 'decimal')} or {Setting('unit', 'percent')}."
    )


def _read_adjacent_matrix(
    table: RawTable, assets: pd.Index, named_columns: list[int], last_figure_column: int
) -> pd.DataFrame:
    """Read the matrix to the right of the table."""
    if named_columns:
        # The matrix can have its own column of names, in another order.
        names = table.get_texts(max(named_columns[0] - 1, 0))
        has_own_names = set(map(str.casefold, names)) == set(map(str.casefold, assets))
        headings = pd.Index([table.header[j] for j in named_columns])
        table.require_unique_headings(named_columns)
        index = pd.Index(names) if has_own_names else assets
        if len(named_columns) >= len(assets) - 1:
            matrix = pd.DataFrame(table.read_numbers(named_columns), index, headings)
            # A triangle without a diagonal has no column for one asset.
            matrix = match_labels(matrix, index, "columns")
            return matrix.reindex(columns=index)
    # The columns are numbered or abbreviated. Their order is verified by the unit diagonal.
    width = int(table.grid.row_widths[table.rows].max())
    table = replace(table, header=[*table.header, *[""] * (width - len(table.header))])
    for start in range(last_figure_column + 1, width - len(assets) + 1):
        columns = range(start, start + len(assets))
        diagonal = table.parse_cells(columns).values[:: len(assets) + 1]
        if np.allclose(diagonal, 1) or np.allclose(diagonal, 100):
            return pd.DataFrame(table.read_numbers(columns), assets, assets)
    raise table.build_error(
        t"the file has no correlation matrix whose names match the assets. Add one beside or below "
        t"the table, or name its file or sheet with {Setting('correlations', 'correlations.csv')}"
    )


def _validate_correlations(
    matrix: pd.DataFrame, assets: pd.Index, location: Location
) -> pd.DataFrame:
    """Return the full matrix of `assets`, in their order."""
    matrix = match_labels(matrix, assets, "index", "columns")
    if missing_assets := [asset for asset in assets if asset not in matrix.index]:
        other_names = list(matrix.index.difference(assets))
        suggestion = format_suggestion(missing_assets[0], other_names) if other_names else "Add it."
        raise InputError(
            f"{format_subject(missing_assets)} not in the correlation matrix. {suggestion}",
            location,
        )
    frame = matrix.loc[assets, assets]
    if np.allclose(np.diag(frame), 100):
        frame = frame / 100
    try:
        values = parse_correlation_matrix(frame, LabelIndex.from_labels(assets, "correlations"))
    except InputError as error:
        raise InputError(error.message, location) from error
    result = pd.DataFrame(values, assets, assets)
    result.attrs["notes"] = matrix.attrs.get("notes", ())
    return result

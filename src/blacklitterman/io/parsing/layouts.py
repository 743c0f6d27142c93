"""Time series layouts: wide, long, two-row header, and the OHLCV columns of a single asset.

A field is one of several values that a file has per asset and date, such as Open or Close.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns, normalize_heading
from blacklitterman.io.parsing.numbers import ParsedNumbers
from blacklitterman.io.parsing.quantity import OHLCV_ALIASES, Quantity, SeriesValues
from blacklitterman.io.parsing.series_currencies import find_column_currencies, find_row_currencies
from blacklitterman.io.parsing.series_tables import DateIndexedTable
from blacklitterman.io.parsing.table import PERCENT_HEADING_PATTERN, RawTable
from blacklitterman.numerics.typing import FloatArray

# A heading that combines an asset and a field, such as "SPY.Close".
_ASSET_FIELD_PATTERN = re.compile(
    r"(?i)(.+?)[ ._]+((?:adj\w*[ ._]*)?(?:close|open|high|low|volume)|adjusted)"
)
# An alias up to this length (LOW, OPEN, LAST, NAV) can be a ticker; a longer one (CLOSE) cannot.
_MAX_TICKER_LENGTH = 4


def read_layout(
    source: DateIndexedTable, quantity: Quantity, default_asset_name: str
) -> SeriesValues:
    """Detect the layout of `source`, and return its values as date × asset, oldest first."""
    table = replace(source.table, header=list(source.table.header), notes=list(source.table.notes))
    source = replace(source, table=table)
    columns = table.select_named_columns(exclude=[source.date_column])
    if (asset_column := _find_long_asset_column(source, quantity, columns)) is not None:
        field_columns = [j for j in columns if j != asset_column]
        return _read_long_layout(source, quantity, asset_column, field_columns)
    levels = _split_header_levels(source, columns, quantity)
    if levels is None and _are_field_names([table.header[j] for j in columns], table, quantity):
        levels = [default_asset_name] * len(columns), [table.header[j] for j in columns]
    fields: list[str] = []
    if levels is not None:
        assets, fields = levels
        selected_field = quantity.select_field(table, fields)
        selected_indices = [k for k, field in enumerate(fields) if field == selected_field]
        columns = [columns[k] for k in selected_indices]
        for column, k in zip(columns, selected_indices, strict=True):
            table.header[column] = assets[k]
        table.require_unique_headings(columns)
        parsed = table.parse_cells(columns)
        values = quantity.extract_values(table, columns, parsed)
        fields = list(dict.fromkeys([selected_field, *fields]))
    else:
        _reject_unnamed_series(source)
        columns, parsed, values = read_wide_layout(table, columns, quantity)
    names = [table.header[j] for j in columns]
    currencies = find_column_currencies(source, columns, parsed, "".join(fields[:1]))
    frame = pd.DataFrame(values, source.dates, pd.Index(names, dtype=str), copy=False)
    return SeriesValues(
        _drop_duplicate_dates(source, frame).sort_index(),
        table.notes,
        currencies,
        bool(parsed.is_percent.any() or PERCENT_HEADING_PATTERN.search((fields or names)[0])),
        fields,
    )


def _reject_unnamed_series(source: DateIndexedTable) -> None:
    table = source.table
    for column in table.find_unnamed_columns(range(source.date_column + 1, len(table.header))):
        if 2 * np.isfinite(table.parse_cells([column]).values).sum() > len(table.rows):
            raise table.build_error(
                f"column {column + 1} contains numbers but has no heading. Add the asset's name, "
                "or remove the column."
            )


def read_wide_layout(
    table: RawTable, columns: Sequence[int], quantity: Quantity
) -> tuple[list[int], ParsedNumbers, FloatArray]:
    """Return the numeric columns, one per asset, with their parsed cells and their values."""
    if date_columns := [j for j in columns[:2000] if table.header[j].lower() in ("date", "dates")]:
        raise table.build_error(
            f"column {date_columns[0] + 1} is a second date column. Put each date column "
            "before its values, or use one date column for all assets."
        )
    table.require_unique_headings(columns)
    numeric_columns, parsed = table.parse_numeric_columns(columns)
    if not numeric_columns:
        raise table.build_error(
            f"no column contains numbers. Add a column of {quantity.name} for each asset."
        )
    values = quantity.extract_values(table, numeric_columns, parsed)
    if quantity.role == "price" and (start := _find_ohlc_columns(values)) is not None:
        headings = [table.header[j] for j in numeric_columns[start : start + 4]]
        raise table.build_error(
            t"columns {format_list(map(repr, headings))} appear to be the open, high, low and "
            t"close of one asset, not four assets. Select the close with price_column, or with "
            t"{Setting('columns', {'price': headings[-1]})}"
        )
    return numeric_columns, parsed, values


def _find_long_asset_column(
    source: DateIndexedTable, quantity: Quantity, columns: Sequence[int]
) -> int | None:
    """Return the column of asset names if the layout is long, and otherwise None."""
    table = source.table
    if quantity.name_role in table.selector.headings:
        return table.find_role(quantity.name_role)
    if len(columns) > 200 or len(columns) < 2:
        return None
    # The threshold allows for a few accidentally duplicated rows in a wide table.
    has_repeated_dates = source.dates.nunique() < 0.8 * len(source.dates)
    for column in table.selector.find_columns(table.header, quantity.name_role):
        # FUND, CODE and ID are also tickers, so the column can contain prices instead of names.
        texts, _ = table.grid.factorize_column(table.rows, column)
        if has_repeated_dates or len(texts) == 1 or any(text[:1].isalpha() for text in texts[:9]):
            has_decimals = any(re.fullmatch(r"\d+[.,]\d+", text) for text in texts)
            return column if column in columns and not has_decimals else None
    if has_repeated_dates:
        return next(
            (j for j in columns if table.grid.get_column(table.rows[:1], j)[0][:1].isalpha()), None
        )
    return None


def _read_long_layout(
    source: DateIndexedTable, quantity: Quantity, asset_column: int, field_columns: Sequence[int]
) -> SeriesValues:
    """Pivot a table with one row per date and asset to date × asset."""
    table = source.table
    fields = [table.header[j] for j in field_columns]
    field = quantity.select_field(table, fields)
    value_columns = [j for j in field_columns if table.header[j] == field]
    table.require_unique_headings(value_columns)
    parsed = table.parse_cells(value_columns)
    values = quantity.extract_values(table, value_columns, parsed)[:, 0]
    labels, label_codes = table.factorize_labels(asset_column)
    if "" in labels:
        row_index = int((label_codes == labels.index("")).argmax())
        remedy = t"Enter a name, or remove the row."
        for column in find_columns(table.header, column_aliases.IDENTIFIER)[:1]:
            setting = Setting("columns", {**table.selector.headings, "asset": table.header[column]})
            remedy += t"" if column == asset_column else t" To use the identifiers, set {setting}"
        raise table.build_error(t"the asset name is missing. {remedy}", row_index)
    assets = pd.Index(labels, dtype=str).unique()
    asset_codes = assets.get_indexer(pd.Index(labels, dtype=str))
    date_codes, dates = source.dates.factorize()
    flat_indices = date_codes * len(assets) + asset_codes[label_codes]
    matrix = np.full((len(dates), len(assets)), np.nan)
    observed = np.flatnonzero(~np.isnan(values))
    matrix.flat[flat_indices[observed]] = values[observed]
    if len(conflicts := observed[matrix.flat[flat_indices[observed]] != values[observed]]):
        row_indices = np.flatnonzero(flat_indices == flat_indices[conflicts[0]])
        raise _build_conflict_error(source, row_indices, labels[label_codes[row_indices[0]]])
    if duplicate_count := len(observed) - int(np.isfinite(matrix).sum()):
        table.add_note(
            f"left out {duplicate_count:,} row{'s' * (duplicate_count > 1)} that repeated another."
        )
    return SeriesValues(
        pd.DataFrame(matrix, dates, assets, copy=False).sort_index().rename_axis(index="date"),
        table.notes,
        find_row_currencies(source, value_columns[0], parsed, assets, asset_codes[label_codes]),
        bool(parsed.is_percent.any() or PERCENT_HEADING_PATTERN.search(field)),
        list(dict.fromkeys([field, *fields])),
    )


def _split_header_levels(
    source: DateIndexedTable, columns: Sequence[int], quantity: Quantity
) -> tuple[list[str], list[str]] | None:
    """Return the asset and the field of each column, or None unless the header has both."""
    table = source.table
    lower_level = [table.header[j] for j in columns]
    if len(lower_level) > 1 and _ASSET_FIELD_PATTERN.fullmatch(lower_level[0]):
        matches = map(_ASSET_FIELD_PATTERN.fullmatch, lower_level)
        pairs = [match.groups() for match in matches if match]
        if len(pairs) == len(lower_level):
            return [asset for asset, _ in pairs], [field for _, field in pairs]
    if not source.header.upper_level:
        return None
    # Forward-fill, because a merged cell stores its text only in its first column.
    cells = [*source.header.upper_level, *[""] * len(source.table.header)]
    upper_cells = pd.Series([cells[j] or None for j in columns], dtype=str)
    upper_level = upper_cells.ffill().fillna("").tolist()
    if not all(upper_level):
        return None
    upper_has_fields = _are_field_names(list(dict.fromkeys(upper_level)), table, quantity)
    if upper_has_fields and not _are_field_names(lower_level, table, quantity):
        return lower_level, upper_level
    lower_names = list(dict.fromkeys(lower_level))
    upper_has_assets = len(lower_names) < len(lower_level) or find_columns(
        cells[:1], column_aliases.TICKER
    )
    if upper_has_assets and _are_field_names(lower_names, table, quantity):
        return upper_level, lower_level
    return None


def _are_field_names(headings: Sequence[str], table: RawTable, quantity: Quantity) -> bool:
    """Return whether `headings` are fields, such as Open and Close, rather than assets."""
    requested_field = table.selector.headings.get(quantity.role)
    if requested_field and requested_field.casefold() in map(str.casefold, headings):
        return True
    if len(headings) > 40:
        return False
    aliases = OHLCV_ALIASES + quantity.aliases
    matches = [heading for heading in map(normalize_heading, headings) if heading in aliases]
    is_plausible = len(matches) > 2 or any(heading in quantity.aliases for heading in matches)
    return (len(matches) == len(headings) and is_plausible) or any(
        len(heading) > _MAX_TICKER_LENGTH for heading in matches
    )


def _find_ohlc_columns(values: FloatArray) -> int | None:
    """Return the start index of 4 adjacent columns whose values look like OHLC prices, or None."""
    for start in range(min(values.shape[1] - 3, 8)):
        sample = values[:500, start : start + 4]
        sample = sample[np.isfinite(sample).all(axis=1) & (sample > 0).all(axis=1)]
        if len(sample) < 10:
            continue
        # The two middle columns are the open and the close, in either order.
        low, opening, closing, high = sample[:, np.argsort(sample.sum(axis=0))].T
        is_in_range = (low <= np.minimum(opening, closing)) & (np.maximum(opening, closing) <= high)
        # The open and the close cross frequently, within a narrow but non-zero high-low range.
        crossing_rate = np.mean(np.diff(opening > closing))
        if is_in_range.mean() > 0.95 and crossing_rate > 0.2 and 1 < np.median(high / low) < 1.2:
            return start
    return None


def _drop_duplicate_dates(source: DateIndexedTable, frame: pd.DataFrame) -> pd.DataFrame:
    """Drop exact duplicates of earlier rows. Raise an error if rows of one date differ."""
    is_duplicate = frame.index.duplicated()
    if not is_duplicate.any():
        return frame
    unique_frame = frame[~is_duplicate]
    expected, actual = unique_frame.loc[frame.index].to_numpy(), frame.to_numpy()
    is_conflict = ((expected != actual) & ~(np.isnan(expected) & np.isnan(actual))).any(axis=1)
    if is_conflict.any():
        row_indices = np.flatnonzero(frame.index == frame.index[is_conflict.argmax()])
        raise _build_conflict_error(source, row_indices)
    source.table.drop_rows(is_duplicate, "a copy of an earlier row")
    return unique_frame


def _build_conflict_error(
    source: DateIndexedTable, row_indices: np.ndarray, asset: str = ""
) -> InputError:
    row_numbers = format_list(source.table.rows[row_indices] + 1)
    asset_clause = f" for {asset}" if asset else ""
    return source.table.build_error(
        f"rows {row_numbers} have conflicting values{asset_clause} on "
        f"{source.dates[row_indices[0]]:%Y-%m-%d}. Keep one row per date."
    )

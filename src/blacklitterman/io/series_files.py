"""Reading and joining of the time series tables in one or more files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Location, Message, Setting
from blacklitterman.formatting.phrases import format_count, format_list
from blacklitterman.io.dividends import lacks_dividend_adjustment
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.asset_table import find_numeric_table
from blacklitterman.io.parsing.column_aliases import find_columns
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.currencies import parse_currency
from blacklitterman.io.parsing.dates import DATE_ORDERS, is_date
from blacklitterman.io.parsing.grid import Grid, normalize_text
from blacklitterman.io.parsing.layouts import read_layout, read_wide_layout
from blacklitterman.io.parsing.quantity import Quantity, SeriesValues
from blacklitterman.io.parsing.series_tables import DateIndexedTable, find_date_indexed_tables
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.io.paths import SUFFIXES, File, get_default_asset_name
from blacklitterman.validation.currencies import find_distinct_currencies
from blacklitterman.validation.scalars import parse_choice

type Files = File | Sequence[File] | Mapping[str, File]

# Two downloads of the same price can differ by single-precision rounding error.
_OVERLAP_RTOL = 1e-6


def expand_paths(path: Files) -> list[tuple[str | None, File]]:
    """Expand `path` to (asset name, file) pairs. The name is None unless a mapping supplies it."""
    if isinstance(path, Mapping):
        return list(path.items())
    if not isinstance(path, (str, PathLike)):
        return [pair for item in path for pair in expand_paths(item)]
    if not Path(path).is_dir():
        return [(None, path)]
    # Skip hidden files, and the lock file (~$book.xlsx) that Excel creates for an open workbook.
    entries = (file for file in Path(path).iterdir() if not file.name.startswith((".", "~$")))
    files = sorted(file for file in entries if file.suffix.lower() in SUFFIXES)
    if not files:
        raise InputError(
            "the directory contains no CSV, Excel or Parquet files. Specify one that does.",
            Location(file=str(path)),
        )
    return [(None, file) for file in files]


@dataclass(frozen=True)
class SeriesReader:
    """The settings with which each file of a time series is read."""

    quantity: Quantity
    selector: ColumnSelector
    date_order: str | None
    decimal: str | None

    def read_files(self, path: Files) -> SeriesValues:
        """Read every table in `path`, and join them by date and asset."""
        date_order = self.date_order and parse_choice(self.date_order, DATE_ORDERS, "date_order")
        parts = [
            (Path(file).name, values)
            for asset_name, file in expand_paths(path)
            for values in self._read_file(file, asset_name, date_order)
        ]
        if not parts:
            message = "the list of files is empty. Specify at least one file."
            raise InputError(message, self.quantity.name)
        return parts[0][1] if len(parts) == 1 else self._join_parts(parts)

    def _read_file(
        self, file: File, asset_name: str | None, date_order: str | None
    ) -> list[SeriesValues]:
        grid = read_grid(file)
        selector = self.selector.bind_to_grid(grid, grid.leading_rows)
        sources = find_date_indexed_tables(grid, selector, date_order, self.decimal)
        if not sources:
            return [self._read_undated_table(grid, selector)]
        default_name = normalize_text(get_default_asset_name(file))
        parts = self._read_distinct_tables(sources, default_name)
        if asset_name is None:
            return parts
        names = dict.fromkeys(name for part in parts for name in part.frame.columns)
        if len(names) > 1:
            raise InputError(
                f"the file is mapped to the single asset {asset_name}, but contains "
                f"{format_list(names)}. Pass it in a list, without an asset name.",
                grid.location,
            )
        return [
            replace(
                part,
                frame=part.frame.set_axis([asset_name], axis=1),
                currencies=dict(zip([asset_name], part.currencies.values(), strict=False)),
            )
            for part in parts
        ]

    def _read_distinct_tables(
        self, sources: Sequence[DateIndexedTable], default_name: str
    ) -> list[SeriesValues]:
        """Return the tables, except the alternatives to the first one."""
        first_source, *other_sources = sources
        first_values = self._read_table(first_source, default_name)
        first_frame, skipped_count = first_values.frame, 0
        tables = [first_values]
        for source in other_sources:
            values = self._read_table(source, default_name)
            names, first_names = (
                set(f.columns.str.casefold()) for f in (values.frame, first_frame)
            )
            is_below = source.header.row > first_source.header.row
            if (
                is_below
                and names == first_names
                and (skipped_count or _is_alternative(source, first_source))
            ):
                skipped_count += 1
            else:
                tables.append(values)
        if skipped_count:
            title = first_source.header.title
            first_values.notes.append(
                f"{first_source.table.grid.file_name}: read the first table"
                + f", {title!r}," * bool(title)
                + f" and left out {format_count(skipped_count, 'later table')} of the same assets. "
                "To use another, save it as a separate file."
            )
        return tables

    def _read_table(self, source: DateIndexedTable, default_name: str) -> SeriesValues:
        name = source.asset_name or default_name
        values = read_layout(source, self.quantity, name)
        fields = values.fields
        if self.quantity.role == "price" and find_columns(
            fields[:1], column_aliases.ADJUSTED_CLOSE
        ):
            closes = [fields[j] for j in find_columns(fields, column_aliases.CLOSE)]
            dividends = [fields[j] for j in find_columns(fields, column_aliases.DIVIDEND)]
            if closes and dividends:
                self._reject_copied_closes(source, name, values, closes[0], dividends[0])
        return values

    def _reject_copied_closes(
        self, source: DateIndexedTable, name: str, values: SeriesValues, *fields: str
    ) -> None:
        selector = source.table.selector
        frames = []
        for field in fields:
            field_selector = replace(selector, headings={**selector.headings, "price": field})
            field_source = replace(source, table=replace(source.table, selector=field_selector))
            frame = read_layout(field_source, self.quantity, name).frame
            frames.append(frame.reindex(columns=values.frame.columns))
        closes, dividends = frames
        if assets := [
            asset
            for asset, adjusted in values.frame.items()
            if lacks_dividend_adjustment(adjusted, closes[asset], dividends[asset])
        ]:
            raise source.table.build_error(
                t"{values.fields[0]!r} equals {fields[0]!r} for {format_list(assets)}, although "
                t"the file lists dividends, so it is not adjusted. Download the prices again, or "
                t"accept prices without dividends with {Setting('columns', {'price': fields[0]})}"
            )

    def _read_undated_table(self, grid: Grid, selector: ColumnSelector) -> SeriesValues:
        """Read a table that has no date column, which is valid only for returns."""
        for row in grid.leading_rows[:10]:
            cells = grid.get_row(row, max_cell_count=6)
            if sum(is_date(cell, allow_numeric=False) for cell in cells) > 2:
                message = "the dates are in a row; expected a date column. Transpose the table."
                raise InputError(message, grid.locate_row(row))
        first_table = RawTable.from_header_row(grid, grid.leading_rows[0], self.decimal)
        if len(grid.leading_rows) == 1:
            first_table.validate_rows()
        first_table.reject_error_cells([0])
        table = find_numeric_table(grid, self.decimal)
        if self.quantity.role != "return" or "date" in selector.headings:
            raise InputError(
                t"no column contains dates, which {self.quantity.name} require. Add a 'Date' "
                t"column in the format 2024-01-31. If the dates are numbers, set "
                t"{Setting('columns', {'date': table.header[0] or '...'})}",
                grid.location,
            )
        for column in find_columns(table.header, ("date", "dates")):
            for index, text in enumerate(table.get_texts(column)):
                # Rows can be numbered. Other texts are dates in an unknown format and order.
                if not re.fullmatch(r"\d{0,4}", text) and not is_date(text, allow_numeric=True):
                    message = f"{text[:40]!r} is not a date. Use the format 2024-01-31."
                    raise table.build_error(message, index)
        columns = table.select_named_columns(
            exclude=find_columns(table.header, column_aliases.DATE)
        )
        table.validate_rows(allow_short=False)
        columns, _, values = read_wide_layout(table, columns, self.quantity)
        table.add_note(
            "found no dates, so the rows are taken as consecutive periods, oldest first."
        )
        frame = pd.DataFrame(values, columns=[table.header[j] for j in columns])
        return SeriesValues(frame, table.notes)

    def _join_parts(self, parts: Sequence[tuple[str, SeriesValues]]) -> SeriesValues:
        """Outer-join the tables on date and asset. Overlapping values must agree."""
        for file_name, part in parts:
            if not isinstance(part.frame.index, pd.DatetimeIndex):
                raise InputError(
                    "the file has no dates, which are required to join files. Add a date column.",
                    Location(file=file_name),
                )
        frames = [part.frame for _, part in parts]
        dates = pd.DatetimeIndex(np.unique(np.concatenate([f.index for f in frames])), name="date")
        assets = pd.Index(dict.fromkeys(name for frame in frames for name in frame.columns).keys())
        currencies = _merge_currencies(parts)
        if self.quantity.role == "rate" and len({part.is_percent for _, part in parts}) > 1:
            file_name = next(name for name, part in parts if not part.is_percent)
            message = (
                "its rates have no % sign, unlike another file's. Use one format in all files."
            )
            raise InputError(message, Location(file=file_name))
        values = np.full((len(dates), len(assets)), np.nan)
        for (file_name, part), frame in zip(parts, frames, strict=True):
            indexer = np.ix_(dates.searchsorted(frame.index), assets.get_indexer(frame.columns))
            old_values, new_values = values[indexer], frame.to_numpy()
            is_conflict = np.abs(old_values - new_values) > _OVERLAP_RTOL * np.abs(new_values)
            if is_conflict.any():
                i, j = np.argwhere(is_conflict)[0]
                setting = Setting("columns", {self.quantity.role: frame.columns[j]})
                raise InputError(
                    Message(
                        f"{frame.columns[j]} is {new_values[i, j]:g} on {frame.index[i]:%Y-%m-%d}, "
                        f"but {old_values[i, j]:g} in an earlier file or table. Keep one download "
                        "per asset.",
                        t" If that heading is not an asset's name, set {setting}"
                        if frame.shape[1] == 1 and not part.fields
                        else "",
                    ),
                    Location(file=file_name),
                )
            values[indexer] = np.where(np.isnan(old_values), new_values, old_values)
        return SeriesValues(
            pd.DataFrame(values, dates, assets, copy=False),
            _merge_notes([note for _, part in parts for note in part.notes]),
            currencies,
            all(part.is_percent for _, part in parts),
        )


def _is_alternative(source: DateIndexedTable, first_source: DateIndexedTable) -> bool:
    """Return whether `source` has another period or measure, and does not continue the first."""
    # Years, months and days are written with different numbers of digits.
    first_cells = (
        s.table.grid.get_column(s.table.rows[:1], s.date_column)[0] for s in (source, first_source)
    )
    if len({len(cell) for cell in first_cells if cell.isdecimal()}) > 1:
        return True
    dates, first_dates = (
        s.dates.unique().sort_values().to_series() for s in (source, first_source)
    )
    spacing_ratio = dates.diff().dt.days.median() / first_dates.diff().dt.days.median()
    has_overlap = dates.between(first_dates.iloc[0], first_dates.iloc[-1]).mean() > 0.5
    has_other_title = source.header.title != first_source.header.title
    return bool(has_other_title and (has_overlap or abs(np.log(spacing_ratio)) > np.log(2)))


def _merge_currencies(parts: Sequence[tuple[str, SeriesValues]]) -> dict[str, str]:
    currencies: dict[str, str] = {}
    for file_name, part in parts:
        for asset, text in part.currencies.items():
            earlier_text = currencies.setdefault(asset, text)
            if len(find_distinct_currencies(map(parse_currency, (earlier_text, text)))) > 1:
                raise InputError(
                    f"{asset} is in {text}, but in {earlier_text} in an earlier file or table. "
                    "Convert them to one currency.",
                    Location(file=file_name),
                )
    return currencies


def _merge_notes(notes: Sequence[str]) -> list[str]:
    """Merge the notes that differ only in their file name."""
    file_names_by_text: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for note in notes:
        file_name, _, text = note.partition(": ")
        file_names_by_text[text][file_name] = None
    return [f"{format_list(names, 4)}: {text}" for text, names in file_names_by_text.items()]

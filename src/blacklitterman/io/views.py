"""The reader of a views file, which has one view per row."""

import re
from typing import Any

import numpy as np

from blacklitterman.errors import Location, Setting
from blacklitterman.formatting.phrases import find_closest_match, format_suggestion
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.column_aliases import normalize_heading
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.dates import parse_dates
from blacklitterman.io.parsing.numbers import MISSING_MARKERS
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.io.paths import File
from blacklitterman.validation import size_limits
from blacklitterman.validation.size_limits import validate_size

_VIEW_ALIASES = ("view", "views")
_METADATA_ALIASES = (*column_aliases.COMMENT, "id", "no", "", "author", "owner")
_RATE_KEYS = ("confidence", "stdev", "probability")
_DATE_KEYS = ("start", "end")
_VIEW_KEYS = ("view", *_RATE_KEYS, "name", *_DATE_KEYS)


def read_views(
    path: File,
    *,
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> tuple[dict[Location, dict[str, Any]], list[str]]:
    """Return the settings of each view, keyed by location ("views.csv, row 2"), and the notes.

    The headings are the keys of a spec's ``[[views]]`` table. Only ``view`` is required.
    """
    aliases = dict.fromkeys(_VIEW_KEYS, ()) | {"view": _VIEW_ALIASES}
    selector = ColumnSelector.from_columns(columns, aliases)
    table = asset_table.find_table(read_grid(path), selector, "view", decimal)
    view_column = table.find_role("view")
    assert view_column is not None
    remedy = "Reduce the number of views."
    validate_size(len(table.rows), size_limits.MAX_VIEW_COUNT, "views", remedy, table.grid.location)
    is_blank = [not re.search(r"\w", "".join(table.grid.get_row(int(row)))) for row in table.rows]
    is_total = [normalize_heading(text) in column_aliases.TOTAL for text in table.get_texts(0)]
    table.drop_rows(np.logical_or(is_blank, is_total), "text that is not a view")
    table.reject_error_cells([view_column])
    cells: dict[str, list[Any]]
    if len(table.header) == 1:
        # In a single-column file, a delimiter is part of the view, as in "(France, UK)".
        cells = {"view": [_join_cells(table, int(row)) for row in table.rows]}
    elif len(table.rows):
        table.validate_rows()
        options = _read_option_columns(table, view_column, date_order)
        cells = {"view": table.get_texts(view_column), **options}
    else:
        cells = {"view": []}
    if "" in cells["view"]:
        raise table.build_error(
            "the view is missing. Enter a view, or clear the row.", cells["view"].index("")
        )
    if not len(table.rows):
        table.add_note("holds no views.")
    views = {
        table.locate_row(row_index): {
            key: value for key, value in zip(cells, values, strict=True) if value is not None
        }
        for row_index, values in enumerate(zip(*cells.values(), strict=True))
    }
    return views, table.notes


def _join_cells(table: RawTable, row: int) -> str:
    text = table.grid.delimiter.join(filter(None, table.grid.get_row(row)))
    return re.sub(r",(?!\d)", ", ", text).replace(",  ", ", ")


def _read_option_columns(
    table: RawTable, view_column: int, date_order: str | None
) -> dict[str, list[Any]]:
    options: dict[str, list[Any]] = {}
    selected_keys = {table.find_role(key): key for key in table.selector.headings}
    for column in table.select_named_columns(exclude=[view_column]):
        key = selected_keys.get(column) or normalize_heading(table.header[column]).removesuffix(
            "date"
        )
        if key not in _VIEW_KEYS:
            _skip_unknown_column(table, column)
        elif key in options or key == "view":
            raise table.build_error(f"two columns have the heading {key!r}. Remove one.")
        elif key in _RATE_KEYS:
            options[key] = _read_rates(table, column)
        elif key in _DATE_KEYS:
            options[key] = _read_dates(table, column, date_order)
        else:
            options[key] = [text or None for text in table.read_labels(column)]
    return options


def _skip_unknown_column(table: RawTable, column: int) -> None:
    """Raise an error if a column is numeric or resembles a view key, unless it has comments."""
    heading = table.header[column]
    if normalize_heading(heading) in _METADATA_ALIASES:
        return
    table.reject_error_cells([column])
    has_numbers = any(re.fullmatch(r"[\d\W]*\d[\d\W]*", text) for text in table.get_texts(column))
    closest_key = find_closest_match(heading, _VIEW_KEYS)
    if has_numbers or closest_key:
        setting = Setting(
            "columns", {**table.selector.headings, closest_key or "confidence": heading}
        )
        raise table.build_error(
            t"unknown column {heading!r}. {format_suggestion(heading, _VIEW_KEYS)} For comments, "
            t"use the heading 'note'. To keep the heading, set {setting}"
        )
    table.add_note(f"left out the column {heading!r}.")


def _read_rates(table: RawTable, column: int) -> list[str | float | None]:
    """Return percentages as strings and other numbers as floats, so that `View` can reject 60."""
    parsed = table.parse_cells([column])
    if parsed.is_invalid.any():
        table.read_numbers([column])  # Raises the error that lists the invalid cells.
    for row_index, text in enumerate(table.get_texts(column)):
        # A spreadsheet formula error must not silently select the default confidence.
        if text.startswith("#") or text.lower() == "nan":
            raise table.build_error(
                f"the {table.header[column]} is {text!r}. Enter a number, or clear the cell.",
                row_index,
            )
    scale = 100 if table.is_percent_column(column) else 1
    rates: list[str | float | None] = []
    for value, is_percent in zip(parsed.values, parsed.is_percent, strict=True):
        if np.isnan(value):
            rates.append(None)
        else:
            rates.append(
                f"{100 * value / scale:.12g}%" if is_percent or scale > 1 else float(value)
            )
    return rates


def _read_dates(table: RawTable, column: int, date_order: str | None) -> list[Any]:
    texts = table.read_labels(column)
    dates = parse_dates(texts, date_order, table.locate_row)
    for row_index, (text, day) in enumerate(zip(texts, dates, strict=True)):
        # A month or a year without a day parses to its last day, which is wrong for a start date.
        is_partial = (
            day and len(re.findall(r"\d+|[^\W\d]{3,}", text)) < 3 and not re.match(r"\d{5}", text)
        )
        if is_partial or (day is None and text.lower() not in MISSING_MARKERS):
            raise table.build_error(
                f"{text!r} is not a complete date. Use the format 2024-01-31.", row_index
            )
    return dates

"""CSV and Excel encoders that keep numbers numeric and never emit user text as a formula."""

import csv
import datetime
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from blacklitterman.formatting.blocks import replace_control_characters

# Excel number formats.
PERCENT = "0.00%"
SIGNED = "+0.00%;-0.00%;0.00%"
MONEY = "#,##0.00"
NUMBER = "#,##0.000"
GENERAL = "General"

# A spreadsheet evaluates a CSV cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@")
# A column is wide enough for a formatted number; longer text wraps at the maximum.
_MIN_WIDTH_CHARS, _MAX_WIDTH_CHARS = 13, 60


@dataclass(frozen=True)
class Sheet:
    """A worksheet: the index of `frame`, then its columns. Missing values are empty cells."""

    name: str
    frame: pd.DataFrame
    style: str = PERCENT
    """The default Excel number format."""
    styles: Mapping[str, str] = field(default_factory=dict)
    """Number formats by column or row label. A column label takes precedence."""


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as UTF-8 CSV, with numbers at full precision and formulas escaped."""
    stream = io.StringIO()
    # Quote all strings, so that a spreadsheet whose delimiter is a semicolon does not split them.
    writer = csv.writer(stream, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    header, rows = _extract_rows(frame)
    writer.writerows([escape_formula(cell) for cell in row] for row in (header, *rows))
    text = stream.getvalue()
    # Excel decodes a CSV file as UTF-8 only if it starts with a byte order mark.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def encode_workbook(sheets: Sequence[Sheet], header_color: str) -> bytes:
    """Return an .xlsx file with an autofilter and a frozen header on each sheet."""
    from xlsxwriter import Workbook

    stream = io.BytesIO()
    with Workbook(stream, {"in_memory": True}) as workbook:
        for sheet in sheets:
            _add_worksheet(workbook, sheet, header_color)
    return stream.getvalue()


def _extract_rows(frame: pd.DataFrame) -> tuple[list[str], list[list[Any]]]:
    index = frame.index
    header = ["" if name is None else str(name) for name in (*index.names, *frame.columns)]
    header = list(map(replace_control_characters, header))
    columns = [index.get_level_values(level).tolist() for level in range(index.nlevels)]
    columns += [column.tolist() for _, column in frame.items()]
    return header, [list(map(_convert_cell, row)) for row in zip(*columns, strict=True)]


def _convert_cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str):
        return replace_control_characters(value)
    if pd.isna(value):
        return None
    return value.date() if isinstance(value, datetime.datetime) else value


def escape_formula[T](cell: T) -> T | str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell` as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell


def _add_worksheet(workbook: Any, sheet: Sheet, header_color: str) -> None:
    worksheet = workbook.add_worksheet(sheet.name)
    header, rows = _extract_rows(sheet.frame)
    text_style = {"valign": "top", "text_wrap": True}
    header_style = text_style | {"bold": True, "font_color": "white", "bg_color": header_color}
    text_format = workbook.add_format(text_style)
    date_format = workbook.add_format({"num_format": "yyyy-mm-dd"})
    number_formats = {
        style: workbook.add_format({"num_format": style, "valign": "top"})
        for style in (sheet.style, *sheet.styles.values())
    }
    for column, heading in enumerate(header):
        text_lengths = [len(row[column]) for row in rows if isinstance(row[column], str)]
        width = max([min(len(heading), 24), *text_lengths]) + 4
        worksheet.set_column(column, column, min(max(width, _MIN_WIDTH_CHARS), _MAX_WIDTH_CHARS))
        worksheet.write_string(0, column, heading, workbook.add_format(header_style))
    for row_index, row in enumerate(rows, 1):
        row_style = sheet.styles.get(row[0], sheet.style)
        for column, cell in enumerate(row):
            if isinstance(cell, str):
                worksheet.write_string(row_index, column, cell, text_format)
            elif isinstance(cell, datetime.date):
                worksheet.write_datetime(row_index, column, cell, date_format)
            elif cell is not None:
                style = sheet.styles.get(header[column], row_style)
                worksheet.write(row_index, column, cell, number_formats[style])
    worksheet.freeze_panes(1, sheet.frame.index.nlevels)
    worksheet.autofilter(0, 0, len(rows), len(header) - 1)
    worksheet.set_landscape()
    worksheet.fit_to_pages(1, 0)
    worksheet.repeat_rows(0)

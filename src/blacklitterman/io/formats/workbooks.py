"""Reading of one sheet of an Excel or OpenDocument workbook."""

import functools
import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_rowcol_to_cell

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.io.formats import sheet_markup
from blacklitterman.io.formats.sheet_markup import SheetMarkup, simplify_number_format
from blacklitterman.io.parsing.cells import TextCells
from blacklitterman.io.parsing.grid import UNCALCULATED_PREFIX, Grid


def read_workbook(path: Path, sheet_name: str | None, file_name: str) -> Grid:
    """Read a sheet of an .xlsx, .xlsm, .xlsb or .ods file."""
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    with (
        path.open("rb") as stream,
        zipfile.ZipFile(path) as archive,
        CalamineWorkbook.from_filelike(stream) as workbook,
    ):
        is_ods = "content.xml" in archive.namelist()
        load_sheet = functools.partial(workbook.get_sheet_by_name, load_merged_cells=not is_ods)
        visibility = {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in workbook.sheets_metadata
        }
        name = _select_sheet(sheet_name, visibility, lambda name: load_sheet(name).height, path)
        sheet = load_sheet(name)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        if is_ods:
            shape = len(rows), max(map(len, rows), default=0)
            markup = sheet_markup.read_ods_markup(archive, name, shape)
        else:
            is_xml = "xl/workbook.xml" in archive.namelist()
            markup = sheet_markup.read_xlsx_markup(archive, name) if is_xml else SheetMarkup()
            markup.merged_ranges = [
                (first_row, last_row, column)
                for (first_row, column), (last_row, _) in sheet.merged_cell_ranges
            ]
    rows = [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows]
    return _build_grid(rows, markup, file_name)


def read_xls(path: Path, sheet_name: str | None, file_name: str) -> Grid:
    """Read a sheet of a binary .xls file.

    Unlike calamine, xlrd reports number formats, and accepts the unsorted directory entries that
    some exporters write.
    """
    import xlrd

    with xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True) as workbook:
        visibility = {sheet.name: not sheet.visibility for sheet in workbook.sheets()}
        sheet = workbook.sheet_by_name(
            _select_sheet(
                sheet_name, visibility, lambda name: workbook.sheet_by_name(name).nrows, path
            )
        )
    converters: dict[int, Callable[[Any], Any]] = {
        xlrd.XL_CELL_DATE: lambda serial: _format_xls_date(serial, workbook.datemode),
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
    }
    formats_by_key = {
        key: simplify_number_format(number_format.format_str or "")
        for key, number_format in workbook.format_map.items()
    }
    markup = SheetMarkup(
        merged_ranges=[(start, stop - 1, column) for start, stop, column, _ in sheet.merged_cells]
    )
    rows = [sheet.row_values(row) for row in range(sheet.nrows)]
    for row, values in enumerate(rows):
        for column, cell in enumerate(sheet.row(row)):
            if convert := converters.get(cell.ctype):
                values[column] = convert(cell.value)
            elif number_format := formats_by_key.get(workbook.xf_list[cell.xf_index].format_key):
                markup.number_formats[row, column] = number_format
    return _build_grid(rows, markup, file_name)


def _format_xls_date(serial: float, date_mode: int) -> str:
    from xlrd import xldate_as_datetime

    return str(xldate_as_datetime(serial, date_mode)).removesuffix(" 00:00:00")


def _select_sheet(
    requested_name: str | None,
    visibility: dict[str, bool],
    count_rows: Callable[[str], int],
    path: Path,
) -> str:
    """Return the sheet with `requested_name`, or else the only visible sheet that has rows."""
    if requested_name is not None:
        return _match_sheet_name(requested_name, list(visibility), path)
    names = [name for name, is_visible in visibility.items() if is_visible]
    names = [name for name in names if len(names) == 1 or count_rows(name)]
    if not names:
        raise InputError("the workbook is empty. Save it again.", Location(file=path.name))
    if len(names) > 1:
        raise InputError(
            f"the workbook has multiple sheets: {format_list(names)}. "
            f'Specify one, such as "{path.name}#{max(names, key=count_rows)}".',
            Location(file=path.name),
        )
    return names[0]


def _match_sheet_name(requested_name: str, sheet_names: Sequence[str], path: Path) -> str:
    for name in sheet_names:
        if name.strip().casefold() == requested_name.strip().casefold():
            return name
    suggestion = format_suggestion(requested_name, sheet_names)
    raise InputError(
        f"the workbook has no sheet {requested_name!r}. {suggestion}", Location(file=path.name)
    )


def _build_grid(rows: list[list[Any]], markup: SheetMarkup, file_name: str) -> Grid:
    # A formula without a result counts as empty, so it can lie outside the used range.
    row_count = max([len(rows), *(row + 1 for row, _ in markup.uncalculated_cells)])
    width = max([0, *map(len, rows), *(column + 1 for _, column in markup.uncalculated_cells)])
    rows += [[] for _ in range(row_count - len(rows))]
    for values in rows:
        values += [""] * (width - len(values))
    for row, column in markup.uncalculated_cells:
        rows[row][column] = UNCALCULATED_PREFIX + xl_rowcol_to_cell(row, column)
    is_percent = np.zeros((row_count, width), dtype=bool)
    for (row, column), number_format in markup.number_formats.items():
        if row < row_count and column < width and type(value := rows[row][column]) in (int, float):
            if number_format == "%":
                is_percent[row, column] = True
            elif value >= 0 and value.is_integer():
                rows[row][column] = str(int(value)).zfill(len(number_format))
    cells = TextCells.from_rows([_format_cell(cell) for cell in row] for row in rows)
    return replace(
        Grid.from_cells(file_name, cells, ""),
        is_percent_formatted=is_percent if is_percent.any() else None,
        merged_ranges=[(first, last, j) for first, last, j in markup.merged_ranges if last > first],
    )


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # Pad 3 decimals to 4, so that the period in "1.234" cannot parse as a thousands separator.
        return text + "0" if text[-4:-3] == "." else text
    return str(cell).upper() if isinstance(cell, bool) else str(cell)

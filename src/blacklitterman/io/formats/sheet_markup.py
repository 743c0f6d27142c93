"""The cell properties of .xlsx and .ods sheets that calamine does not report."""

import functools
import io
import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from xlsxwriter.utility import xl_cell_to_rowcol

from blacklitterman.io.parsing.grid import CellRange

type CellIndex = tuple[int, int]

_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
# Quoted text, an escaped or padding character, and a color or a locale.
_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_FORMULA_TAG_PATTERN = re.compile(rb"<(?:\w+:)?f[ >/]")
_ODS_MARKUP_PATTERN = re.compile(rb'rows-spanned|:formula=|"percentage"|:p>0\d')
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class SheetMarkup:
    """The properties that change what a cell means."""

    number_formats: dict[CellIndex, str] = field(default_factory=dict)
    """The results of `simplify_number_format` that are not empty."""
    uncalculated_cells: list[CellIndex] = field(default_factory=list)
    merged_ranges: list[CellRange] = field(default_factory=list)


def simplify_number_format(format_code: str) -> str:
    """Return "%" for a percentage, the zeros of a format that pads an integer, and otherwise ""."""
    code = _FORMAT_LITERAL_PATTERN.sub("", format_code).split(";")[0]
    return "%" if "%" in code else code if re.fullmatch("00{1,20}", code) else ""


def read_xlsx_markup(archive: ZipFile, sheet_name: str) -> SheetMarkup:
    """Return the number formats and the uncalculated formulas of one sheet."""
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    sheet_xml = archive.read(_find_sheet_part(archive, workbook, sheet_name))
    formats_by_style = _read_style_formats(archive)
    markup = SheetMarkup()
    if not formats_by_style and not _FORMULA_TAG_PATTERN.search(sheet_xml):
        return markup
    # A library that cannot calculate stores no result or 0, and asks Excel to calculate on load.
    is_calculation_pending = any(
        element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr")
    )
    for index, cell in _iterate_xlsx_cells(sheet_xml):
        if number_format := formats_by_style.get(cell.get("s", "0")):
            markup.number_formats[index] = number_format
        if len(cell) and cell[0].tag.endswith("}f"):
            result = cell.findtext("{*}v") or cell.findtext("{*}is/{*}t")
            is_empty_text = not result and cell.get("t") == "str" and not is_calculation_pending
            if not (result or is_empty_text) or (is_calculation_pending and result == "0"):
                markup.uncalculated_cells.append(index)
    return markup


def _find_sheet_part(archive: ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    sheet = next(s for s in workbook.iterfind("{*}sheets/{*}sheet") if s.get("name") == sheet_name)
    part_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relationships if item.get("Id") == part_id)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _read_style_formats(archive: ZipFile) -> dict[str, str]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = _BUILT_IN_FORMATS | {
        item.get("numFmtId", ""): item.get("formatCode", "")
        for item in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(index): number_format
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (number_format := simplify_number_format(codes.get(style.get("numFmtId", ""), "")))
    }


def _iterate_rows(xml: bytes, *tags: str) -> Iterator[ElementTree.Element]:
    """Yield each completed element whose tag ends in one of `tags`, and then free its content."""
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith(tags):
            yield element
            element.clear()


def _iterate_xlsx_cells(sheet_xml: bytes) -> Iterator[tuple[CellIndex, ElementTree.Element]]:
    row = -1
    for element in _iterate_rows(sheet_xml, "}row"):
        # A row or a cell without a reference follows the previous one.
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element:
            reference = cell.get("r")
            column = _parse_column(reference.rstrip("0123456789")) if reference else column + 1
            yield (row, column), cell


@functools.cache
def _parse_column(letters: str) -> int:
    return int(xl_cell_to_rowcol(f"{letters}1")[1])


def read_ods_markup(archive: ZipFile, sheet_name: str, shape: CellIndex) -> SheetMarkup:
    """Return the number formats, uncalculated formulas and merged cells of a sheet of `shape`."""
    content = archive.read("content.xml")
    markup, row = SheetMarkup(), 0
    if not _ODS_MARKUP_PATTERN.search(content):
        return markup
    for element in _iterate_rows(content, "}table-row", "}table"):
        if element.tag.endswith("}table"):
            if element.get(f"{_ODS_TABLE}name") == sheet_name:
                break
            markup, row = SheetMarkup(), 0
            continue
        next_row, column = row + int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1)), 0
        for cell in element:
            next_column = column + int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            # Empty cells are repeated to the edge of the sheet, so stop just outside the data.
            for index in itertools.product(
                range(row, min(next_row, shape[0] + 1)),
                range(column, min(next_column, shape[1] + 1)),
            ):
                _record_ods_cell(markup, index, cell)
            column = next_column
        row = next_row
    return markup


def _record_ods_cell(markup: SheetMarkup, index: CellIndex, cell: ElementTree.Element) -> None:
    value_type, text = cell.get(f"{_ODS_OFFICE}value-type"), cell.findtext("{*}p")
    if value_type == "percentage":
        markup.number_formats[index] = "%"
    elif value_type == "float" and re.fullmatch(r"0\d{1,20}", text or ""):
        markup.number_formats[index] = "0" * len(text or "")
    if cell.get(f"{_ODS_TABLE}formula") and value_type is None and text is None:
        markup.uncalculated_cells.append(index)
    if (row_count := int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1))) > 1:
        markup.merged_ranges.append((index[0], index[0] + row_count - 1, index[1]))

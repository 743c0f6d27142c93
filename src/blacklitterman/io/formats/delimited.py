"""Splitting of CSV and TSV text into cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from blacklitterman.errors import InputError, Location
from blacklitterman.io.parsing.buffers import count_bytes, find_bytes
from blacklitterman.io.parsing.cells import TextCells
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.numbers import is_number
from blacklitterman.numerics.typing import BoolArray, IntArray

# In tie-breaking order. The comma is last because it also occurs inside cells.
_DELIMITERS = "\t;|,"
# Excel's optional first line that declares the delimiter, such as "sep=;".
_SEP_DIRECTIVE_PATTERN = re.compile(r'"?sep=(.)"?[,;\t ]*(?=\n|$)', re.IGNORECASE)
_SHORT_CELL_PATTERN = re.compile(r'[^\t;|,"]{0,60}(, [A-Za-z. ]{1,20})?')
_LONG_DATE_PATTERN = re.compile(r"\w+, \w+ \d+, \d{4}|\w+ \d+, \d{4}")
_MARKUP_PATTERN = re.compile(r"\s*<(\?xml|!doctype|html|table|head|meta|body)\b", re.IGNORECASE)
_QUOTE_BYTE, _NEWLINE_BYTE, _SPACE_BYTE = b'"\n '
# The delimiter is detected from this many lines.
_SAMPLE_LINE_COUNT = 60


def parse_delimited_text(text: str, file_name: str) -> Grid:
    """Detect the delimiter of `text`, and return its cells."""
    if _MARKUP_PATTERN.match(text):
        raise InputError(
            "the file contains HTML or XML, not a table. If a spreadsheet program shows a table in "
            "it, save that as .xlsx or .csv. Otherwise download the file again.",
            Location(file=file_name),
        )
    if directive := _SEP_DIRECTIVE_PATTERN.match(text):
        delimiter, text = directive[1], text[directive.end() :]
    else:
        lines = text[:2_000_000].split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
        sample = [line[:400] for line in lines if line]
        delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(sample, candidate))
    if delimiter == '"':
        raise InputError(
            "the first line declares a quote as the delimiter. Remove that line.",
            Location(file=file_name),
        )
    cells = _index_cells(text, delimiter) or TextCells.from_rows(
        _parse_quoted_rows(text, delimiter, file_name)
    )
    return Grid.from_cells(file_name, cells, delimiter)


def _score_delimiter(lines: Sequence[str], delimiter: str) -> int:
    """Count the numbers and short text cells that result from splitting `lines` at `delimiter`."""
    rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    cells = (cell.strip() for row in rows if len(row) > 1 for cell in row[:8])
    # "Friday, December 8, 2023" scores 3, to offset the 3 cells that a comma would split it into.
    return sum(
        3
        if _LONG_DATE_PATTERN.fullmatch(cell)
        else bool(_SHORT_CELL_PATTERN.fullmatch(cell)) or is_number(cell)
        for cell in cells
    )


def _index_cells(text: str, delimiter: str) -> TextCells | None:
    """Return the cells as views of `text`, or None if a quote is not at the edge of a cell.

    This is several times faster than the `csv` module. Arrow's and pandas' parsers do not return
    rows of unequal length.
    """
    if not delimiter.isascii():
        return None
    data = np.frombuffer(
        (text if text.endswith("\n") else f"{text}\n").encode(errors="replace"), np.uint8
    )
    ends = find_bytes(data, f"{delimiter}\n".encode())
    is_row_end = data[ends] == _NEWLINE_BYTE
    # The even elements are the cells, and the odd elements are the delimiters between them.
    offsets = np.zeros(2 * len(ends) + 1, dtype=np.int64)
    offsets[1::2] = ends
    np.add(ends, 1, out=offsets[2::2])
    if '"' in text:
        if (spans := _strip_quotes(data, offsets, is_row_end)) is None:
            return None
        offsets, is_row_end = spans
    offsets[-1] = offsets[-2]
    texts = pa.LargeStringArray.from_buffers(len(offsets) - 1, *map(pa.py_buffer, (offsets, data)))
    starts, ends = offsets[:-1:2], offsets[1::2]
    row_bounds = np.concatenate([[0], np.flatnonzero(is_row_end) + 1])
    is_nonempty = ends > starts
    if not text.isascii() or " " in text or (delimiter != "\t" and "\t" in text):
        # As int8, every byte of a non-ASCII space is negative.
        edge_bytes = np.minimum(data.view(np.int8)[starts], data.view(np.int8)[ends - 1])
        if (is_nonempty & (edge_bytes <= _SPACE_BYTE)).any():
            return TextCells.from_flat_array(texts.take(np.arange(0, len(texts), 2)), row_bounds)
    row_widths = np.diff(row_bounds)
    empty_counts = np.diff(np.searchsorted(np.flatnonzero(~is_nonempty), row_bounds))
    return TextCells(texts, 2 * row_bounds[:-1], row_widths, row_widths - empty_counts, stride=2)


def _strip_quotes(
    data: np.ndarray, offsets: IntArray, is_row_end: BoolArray
) -> tuple[IntArray, BoolArray] | None:
    """Exclude the enclosing quotes from `offsets`, and join the cells at a quoted delimiter."""
    starts, ends = offsets[:-1:2], offsets[1::2]
    is_opening = data[starts] == _QUOTE_BYTE
    starts += is_opening
    is_closing = (data[ends - 1] == _QUOTE_BYTE) & (ends > starts)
    ends -= is_closing
    quote_count = count_bytes(data, _QUOTE_BYTE)
    if quote_count != np.count_nonzero(is_opening) + np.count_nonzero(is_closing):
        return None
    if (is_opening == is_closing).all():
        return offsets, is_row_end
    depths = np.cumsum(is_opening.view(np.int8) - is_closing.view(np.int8), dtype=np.int8)
    if depths.min() < 0 or (depths + is_closing).max() > 1 or depths[-1]:
        return None
    is_boundary = depths == 0
    return offsets[np.concatenate([[True], is_boundary.repeat(2)])], is_row_end[is_boundary]


def _parse_quoted_rows(text: str, delimiter: str, file_name: str) -> Iterator[list[str]]:
    # An unclosed quote consumes all following lines, which the appended sentinel row detects.
    sentinel = "end"
    lines = itertools.chain(io.StringIO(text), ["\n", sentinel])
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    row_count, pending_row = 0, []
    try:
        pending_row = next(rows)
        for row in rows:
            yield pending_row
            row_count, pending_row = row_count + 1, row
    except csv.Error:
        pending_row = []
    if pending_row != [sentinel]:
        raise InputError(
            'a quote (") in this row is not closed. Close or remove it.',
            Location(file=file_name, position=f"row {row_count + 1}"),
        )

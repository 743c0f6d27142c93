"""The cells of a file, before layout detection."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from blacklitterman.errors import InputError, Location
from blacklitterman.io.parsing.cells import Cells, TextCells
from blacklitterman.io.parsing.numbers import NUMBER_PATTERN
from blacklitterman.numerics.typing import BoolArray, IntArray

EMPTY_FILE_MESSAGE = "the file is empty. Save or download it again."
UNCALCULATED_PREFIX = "#UNCALCULATED!"
"""With the cell reference appended, the text of a formula that has no stored result."""

# The header search covers this many non-empty rows, which exceeds the length of any title block.
_HEADER_SEARCH_ROW_COUNT = 60
# The apostrophe that `escape_formula` adds, ANSI color codes, and control or zero-width characters.
_INVISIBLE_PATTERN = re.compile(
    r"^'(?=[-=+@])|\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\ufeff]"
)
# Exports write a code as ="0700", so that a spreadsheet keeps its leading zeros.
_TEXT_FORMULA_PATTERN = re.compile(r'^="([^"]*)"$')

type CellRange = tuple[int, int, int]
"""The first row, the last row and the column of a vertical range of cells."""


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, with whitespace collapsed and invisible characters removed."""
    if text.isascii() and text.isprintable() and " " not in text and text[:1] not in ("'", "="):
        return text
    if text.startswith("="):
        text = _TEXT_FORMULA_PATTERN.sub(r"\1", text)
    return " ".join(_INVISIBLE_PATTERN.sub("", unicodedata.normalize("NFC", text)).split())


def unify_spellings(labels: Sequence[str], counts: IntArray) -> list[str]:
    """Map each label to its most frequent variant, such as "ENERGY" and "Energy." to "Energy"."""
    keys = [unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels]
    most_frequent = {keys[k]: labels[k] for k in np.argsort(-counts, kind="stable")[::-1]}
    return [most_frequent[key] for key in keys]


@dataclass(frozen=True, eq=False)
class Grid:
    """A range of the rows of a file. Rows are zero-based, from the start of the file."""

    file_name: str
    delimiter: str
    cells: Cells
    row_range: range
    is_percent_formatted: BoolArray | None = None
    """The cells that a workbook stores as fractions and displays as percentages."""
    merged_ranges: Sequence[CellRange] = ()
    """The merged cells whose value is still in the first row only."""
    merged_copies: dict[int, IntArray] = field(default_factory=dict)
    """By column, the rows that `fill_merged_cells` has filled."""

    @classmethod
    def from_cells(cls, file_name: str, cells: Cells, delimiter: str) -> Self:
        """Build the grid of a whole file, which must not be empty."""
        if not cells.nonempty_counts.any():
            raise InputError(EMPTY_FILE_MESSAGE, Location(file=file_name))
        return cls(file_name, delimiter, cells, range(len(cells.row_widths)))

    @property
    def row_widths(self) -> IntArray:
        """The number of cells in each row of the file."""
        return self.cells.row_widths

    @property
    def nonempty_counts(self) -> IntArray:
        """The number of non-empty cells in each row of the file."""
        return self.cells.nonempty_counts

    @property
    def location(self) -> Location:
        """The location of an error that applies to the whole file."""
        return Location(file=self.file_name)

    @cached_property
    def leading_rows(self) -> list[int]:
        """The first non-empty rows, which the header search covers."""
        return [int(row) for row in self.get_rows_after(-1)[:_HEADER_SEARCH_ROW_COUNT]]

    def get_rows_after(self, row: int) -> IntArray:
        """Return the non-empty rows after `row`."""
        start = max(row + 1, self.row_range.start)
        return start + np.flatnonzero(self.nonempty_counts[start : self.row_range.stop])

    def get_row(self, row: int, max_cell_count: int | None = None) -> list[str]:
        """Return the normalized cells of `row`, truncated to `max_cell_count`."""
        width = self.row_widths[row]
        if max_cell_count is not None:
            width = min(max_cell_count, width)
        cells = self.cells.get_texts(np.array([row]), np.arange(width)).to_pylist()
        return [normalize_text(cell) for cell in cells]

    def get_cells(self, rows: IntArray, columns: Sequence[int]) -> pa.Array:
        """Return the cells at `rows` × `columns` in row-major order, without normalization."""
        return self.cells.get_texts(rows, np.asarray(columns, dtype=np.intp))

    def match_cells(self, rows: IntArray, columns: Sequence[int], pattern: str) -> BoolArray:
        """Return the mask, as `rows` × `columns`, of the cells that contain `pattern`."""
        matches = pc.match_substring_regex(self.get_cells(rows, columns), pattern)
        return np.array(matches.to_numpy(zero_copy_only=False)).reshape(len(rows), len(columns))

    def find_text_rows(self, rows: IntArray, max_cell_count: int = 200) -> IntArray:
        """Return the `rows` that have no number in their first `max_cell_count` cells."""
        for column in range(min(int(self.row_widths[rows].max(initial=0)), max_cell_count)):
            rows = rows[~self.match_cells(rows, [column], NUMBER_PATTERN)[:, 0]]
        return rows

    def factorize_column(self, rows: IntArray, column: int) -> tuple[list[str], IntArray]:
        """Return the distinct texts of `column`, normalized, and each row's index into them."""
        encoded = self.get_cells(rows, [column]).dictionary_encode()
        texts = [normalize_text(text) for text in encoded.dictionary.to_pylist()]
        return texts, encoded.indices.to_numpy().astype(np.intp)

    def get_column(self, rows: IntArray, column: int) -> list[str]:
        """Return the normalized cells of `column` at `rows`."""
        texts, codes = self.factorize_column(rows, column)
        return [texts[code] for code in codes.tolist()]

    def locate_row(self, row: int) -> Location:
        """Return the location of `row`, with the one-based row number that a spreadsheet shows."""
        return Location(file=self.file_name, position=f"row {row + 1}")

    def select_rows(self, start: int, stop: int) -> Self:
        """Return the grid of the rows from `start` to before `stop`."""
        return replace(self, row_range=range(start, stop))

    def select_columns(self, start: int, stop: int) -> Self:
        """Return the grid of the columns from `start` to before `stop`, renumbered from 0."""
        row_count = len(self.row_widths)
        texts = self.get_cells(np.arange(row_count), range(start, stop))
        mask = self.is_percent_formatted
        return replace(
            self,
            cells=TextCells.from_flat_array(texts, np.arange(row_count + 1) * (stop - start)),
            is_percent_formatted=None if mask is None else mask[:, start:stop],
            merged_ranges=(),
            merged_copies={
                j - start: rows for j, rows in self.merged_copies.items() if start <= j < stop
            },
        )

    def fill_merged_cells(self, header_row: int) -> Self:
        """Copy each merged cell below `header_row` to the other non-empty rows that it spans."""
        ranges = [cell_range for cell_range in self.merged_ranges if cell_range[0] > header_row]
        if not ranges:
            return self
        row_count, width = len(self.row_widths), int(self.row_widths.max())
        indices = np.arange(row_count * width).reshape(row_count, width)
        for first_row, last_row, column in ranges:
            copy_counts = self.nonempty_counts[first_row + 1 : last_row + 1]
            if len(copy_counts) and column < width:
                rows = first_row + 1 + np.flatnonzero(copy_counts)
                indices[rows, column] = indices[first_row, column]
        is_copy = indices // width != np.arange(row_count)[:, None]
        texts = self.get_cells(np.arange(row_count), range(width)).take(indices.ravel())
        mask = self.is_percent_formatted
        return replace(
            self,
            cells=TextCells.from_flat_array(texts, np.arange(row_count + 1) * width),
            is_percent_formatted=None if mask is None else mask.ravel()[indices],
            merged_ranges=(),
            merged_copies={
                int(j): np.flatnonzero(is_copy[:, j]) for j in np.flatnonzero(is_copy.any(axis=0))
            },
        )

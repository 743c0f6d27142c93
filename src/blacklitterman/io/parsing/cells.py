"""The storage of a grid's cells: text for CSV files and workbooks, typed columns for Parquet."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from blacklitterman.numerics.typing import FloatArray, IntArray

_ROW_TYPE = pa.large_list(pa.large_string())


class Cells(Protocol):
    """Rows of cells. A column index past the end of a row refers to an empty cell."""

    @property
    def row_widths(self) -> IntArray:
        """The number of cells in each row."""

    @property
    def nonempty_counts(self) -> IntArray:
        """The number of non-empty cells in each row."""

    def get_texts(self, rows: IntArray, columns: IntArray) -> pa.Array:
        """Return the trimmed text of `rows` × `columns`, in row-major order."""

    def get_numbers(self, rows: IntArray, columns: IntArray) -> FloatArray | None:
        """Return `rows` × `columns` if the file stores them as numbers, and otherwise None."""


@dataclass(frozen=True, eq=False)
class TextCells:
    """Variable-length rows of trimmed text, in one flat array that ends with an empty string."""

    texts: pa.Array
    row_offsets: IntArray
    """The index in `texts` of each row's first cell."""
    row_widths: IntArray
    nonempty_counts: IntArray
    stride: int = 1
    """The distance in `texts` between adjacent cells."""

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> Self:
        """Convert `rows` in batches, to limit the memory of Python strings."""
        batches = (pa.array(rows, _ROW_TYPE) for rows in itertools.batched(rows, 256, strict=False))
        row_array = pa.chunked_array(list(batches), _ROW_TYPE).combine_chunks()
        return cls.from_flat_array(row_array.flatten(), row_array.offsets.to_numpy())

    @classmethod
    def from_flat_array(cls, texts: pa.Array, row_bounds: IntArray) -> Self:
        """Build the rows ``texts[row_bounds[i] : row_bounds[i + 1]]``."""
        texts = pa.concat_arrays([pc.utf8_trim_whitespace(texts), pa.array([""], texts.type)])
        row_bounds = row_bounds.astype(np.intp)
        empty_indices = np.flatnonzero(pc.equal(texts, "").to_numpy(zero_copy_only=False))
        row_widths = np.diff(row_bounds)
        nonempty_counts = row_widths - np.diff(np.searchsorted(empty_indices, row_bounds))
        return cls(texts, row_bounds[:-1], row_widths, nonempty_counts)

    def get_texts(self, rows: IntArray, columns: IntArray) -> pa.Array:
        indices = self.row_offsets[rows, None] + self.stride * columns
        if indices.size and self.row_widths[rows].min() <= columns.max():
            indices[columns >= self.row_widths[rows, None]] = len(self.texts) - 1
        return self.texts.take(indices.ravel())

    def get_numbers(self, rows: IntArray, columns: IntArray) -> None:
        return None


@dataclass(frozen=True, eq=False)
class TypedCells:
    """A header above typed columns. Numbers are formatted only for the cells that are inspected."""

    header: TextCells
    labels: TextCells
    """The data rows of the columns that can contain dates or names."""
    numbers: FloatArray
    """The data rows of the numeric columns."""
    label_indices: IntArray
    number_indices: IntArray
    """Each column's index in `labels` and in `numbers`, or -1. The last entry is always -1."""
    row_widths: IntArray
    nonempty_counts: IntArray

    def get_texts(self, rows: IntArray, columns: IntArray) -> pa.Array:
        columns = np.minimum(columns, len(self.label_indices) - 1)
        header_row_count = len(self.header.row_widths)
        is_header = rows < header_row_count
        data_rows = rows[~is_header] - header_row_count
        is_label = self.label_indices[columns] >= 0
        is_number = ~is_label & (self.number_indices[columns] >= 0)
        numbers = self.numbers[np.ix_(data_rows, self.number_indices[columns[is_number]])]
        number_texts = pa.array(numbers.ravel(), from_pandas=True).cast(pa.large_string())
        parts = [
            (is_header[:, None] & (columns >= 0), self.header.get_texts(rows[is_header], columns)),
            (
                ~is_header[:, None] & is_label,
                self.labels.get_texts(data_rows, self.label_indices[columns[is_label]]),
            ),
            (~is_header[:, None] & is_number, number_texts.fill_null("")),
        ]
        arrays = [pa.array([""], pa.large_string())]
        indices = np.zeros((len(rows), len(columns)), dtype=np.intp)
        for mask, texts in parts:
            indices[mask] = sum(map(len, arrays)) + np.arange(len(texts))
            arrays.append(texts)
        return pa.concat_arrays(arrays).take(indices.ravel())

    def get_numbers(self, rows: IntArray, columns: IntArray) -> FloatArray | None:
        indices = self.number_indices[np.minimum(columns, len(self.number_indices) - 1)]
        data_rows = rows - len(self.header.row_widths)
        if (indices < 0).any() or (data_rows < 0).any():
            return None
        if len(indices) == self.numbers.shape[1] and (np.diff(indices) == 1).all():
            # Indexing both axes would copy the matrix twice.
            return np.asarray(self.numbers[data_rows])
        return np.asarray(self.numbers[:, indices][data_rows])

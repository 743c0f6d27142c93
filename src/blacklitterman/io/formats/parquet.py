"""Reading of Parquet files. Numbers keep the values that pandas loads."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from blacklitterman.io.parsing.cells import TextCells, TypedCells
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.paths import validate_file_size
from blacklitterman.numerics.typing import BoolArray, IntArray


def read_parquet(path: Path) -> Grid:
    """Return the frame in `path` as a grid: its column levels, and then its index and values."""
    frame = _read_frame(path)
    has_index = bool(frame.index.name) or not pd.api.types.is_integer_dtype(frame.index)
    levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels * has_index)]
    header = TextCells.from_rows(_build_header_rows(frame.columns, levels))
    kinds = [level.dtype.kind for level in levels] + [dtype.kind for dtype in frame.dtypes.tolist()]
    is_float, is_numeric = np.isin(kinds, ["f"]), np.isin(kinds, ["f", "i", "u"])
    is_float[: len(levels)] = is_numeric[: len(levels)] = False
    numeric_frame = (
        frame if is_numeric[len(levels) :].all() else frame.loc[:, is_numeric[len(levels) :]]
    )
    numbers = numeric_frame.to_numpy(dtype=float, na_value=np.nan)
    # An integer column can contain identifiers or dates, so it is stored as labels too.
    label_columns = [
        _format_labels(levels[j] if j < len(levels) else frame.iloc[:, int(j) - len(levels)])
        for j in np.flatnonzero(~is_float).tolist()
    ]
    row_count, label_count = len(frame), len(label_columns)
    row_major_indices = np.arange(row_count * label_count).reshape(label_count, row_count).T
    labels = TextCells.from_flat_array(
        pa.chunked_array(label_columns, pa.large_string())
        .combine_chunks()
        .take(row_major_indices.ravel()),
        np.arange(row_count + 1) * label_count,
    )
    float_counts = np.count_nonzero(~np.isnan(numbers) & is_float[is_numeric], axis=1)
    cells = TypedCells(
        header,
        labels,
        numbers,
        _enumerate_selected(~is_float),
        _enumerate_selected(is_numeric),
        np.full(len(header.row_widths) + row_count, len(kinds)),
        np.concatenate([header.nonempty_counts, labels.nonempty_counts + float_counts]),
    )
    return Grid.from_cells(path.name, cells, ",")


def _read_frame(path: Path) -> pd.DataFrame:
    # Importing this module registers the Arrow types of pandas' periods and intervals.
    import pandas.core.arrays.arrow.extension_types  # type: ignore[import-not-found]  # noqa: F401

    with pq.ParquetFile(path) as file:
        metadata = file.metadata
        byte_count = sum(
            metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)
        )
        validate_file_size(max(byte_count, 8 * metadata.num_rows * metadata.num_columns), path)
        frame: pd.DataFrame = file.read(use_pandas_metadata=True).to_pandas()
    return frame


def _build_header_rows(columns: pd.Index, index_levels: list[pd.Index]) -> list[list[str]]:
    """Return one row per column level, as ``DataFrame.to_csv`` labels them."""
    index_headings = [
        str(level.name or ("Date" if isinstance(level, pd.DatetimeIndex | pd.PeriodIndex) else ""))
        for level in index_levels
    ]
    rows = []
    for k, name in enumerate(columns.names):
        is_last = k == columns.nlevels - 1
        corner_cells = index_headings if is_last else [str(name or "")] * len(index_levels)
        rows.append([*corner_cells, *map(str, columns.get_level_values(k).tolist())])
    return rows


def _format_labels(column: pd.Index | pd.Series) -> pa.Array:
    """Return a column of dates or names as text. A period is labeled by its last day."""
    codes, labels = pd.factorize(column)
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp(how="end").normalize()
    if isinstance(labels, pd.DatetimeIndex):
        texts = labels.astype(str).tolist()
    else:
        texts = [f"{label:f}" if isinstance(label, Decimal) else str(label) for label in labels]
    return pa.array([*texts, ""], pa.large_string()).take(codes % (len(texts) + 1))


def _enumerate_selected(is_selected: BoolArray) -> IntArray:
    """Return each column's index among the selected columns or -1, followed by one more -1."""
    return np.append(np.where(is_selected, np.cumsum(is_selected) - 1, -1), -1)

"""Oversized files are rejected under memory and CPU limits that are too low to load them."""

import gzip
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from blacklitterman.validation.size_limits import MAX_FILE_BYTES
from tests.capped import collect_error_messages, linux_only

SETUP_CODE = """
from blacklitterman.io.time_series import read_prices
import pyarrow.parquet, python_calamine, bs4
"""
CHUNK = b"2024-01-31,1.5\n" * 2**20
CHUNK_COUNT = MAX_FILE_BYTES // len(CHUNK) + 1


@linux_only
def test_each_format_is_rejected_above_max_file_bytes(tmp_path):
    with (tmp_path / "plain.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    (tmp_path / "compressed.csv.gz").write_bytes(gzip.compress(CHUNK) * CHUNK_COUNT)
    with (
        zipfile.ZipFile(
            tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("xl/worksheets/sheet1.xml", "w") as sheet,
    ):
        for _ in range(CHUNK_COUNT):
            sheet.write(CHUNK)
    row_group = pa.table({"A": pa.nulls(2**22, pa.float64()), "B": np.ones(2**22)})
    with pq.ParquetWriter(tmp_path / "columns.parquet", row_group.schema) as writer:
        for _ in range(MAX_FILE_BYTES // 2**26 + 1):
            writer.write_table(row_group)
    paths = sorted(tmp_path.iterdir())
    messages = collect_error_messages(SETUP_CODE, [f"read_prices({str(path)!r})" for path in paths])
    for path, message in zip(paths, messages, strict=True):
        assert message.startswith(path.name)
        assert f"exceed the limit of {MAX_FILE_BYTES:,}" in message

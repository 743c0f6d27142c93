"""Opening of files. The format is detected from the content, because extensions are unreliable."""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.phrases import format_suggestion
from blacklitterman.io.formats.delimited import parse_delimited_text
from blacklitterman.io.parsing.grid import EMPTY_FILE_MESSAGE, Grid
from blacklitterman.io.paths import File, split_sheet_name, validate_file_size
from blacklitterman.validation import size_limits

_GZIP_SIGNATURE = b"\x1f\x8b"
_ZIP_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_PARQUET_SIGNATURE = b"PAR1"


def read_grid(file: File) -> Grid:
    """Read the cells of a CSV, TSV, gzip, zip, Parquet or Excel file."""
    path, sheet_name = split_sheet_name(file)
    file_name = path.name + (f"#{sheet_name}" if sheet_name else "")
    with _guard_read(path):
        signature = _read_signature(path)
        if signature == _PARQUET_SIGNATURE:
            from blacklitterman.io.formats.parquet import read_parquet

            return read_parquet(path)
        if signature == _ZIP_SIGNATURE:
            with zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                validate_file_size(sum(member.file_size for member in members), path)
                if len(members) == 1:
                    return parse_delimited_text(
                        _decode_text(archive.read(members[0]), path), file_name
                    )
        if signature in (_ZIP_SIGNATURE, _XLS_SIGNATURE):
            from blacklitterman.io.formats import workbooks

            read = workbooks.read_xls if signature == _XLS_SIGNATURE else workbooks.read_workbook
            return read(path, sheet_name, file_name)
    return parse_delimited_text(read_text(path), file_name)


def read_text(path: Path) -> str:
    """Decode a UTF-8, UTF-16 or Windows-1252 file, and normalize its line endings to ``\\n``."""
    with _guard_read(path):
        is_compressed = _read_signature(path).startswith(_GZIP_SIGNATURE)
        return _decode_text(_read_gzip(path) if is_compressed else path.read_bytes(), path)


def _decode_text(data: bytes, path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    if not data or data.isspace():
        raise InputError(EMPTY_FILE_MESSAGE, Location(file=path.name))
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_signature(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


@contextmanager
def _guard_read(path: Path) -> Iterator[None]:
    """Validate the existence and size of `path`, and convert read errors to `InputError`."""
    try:
        if path.is_dir():
            raise InputError(
                "expected a file, but the path is a directory. Specify a file in it.",
                Location(file=str(path)),
            )
        if not path.is_file():
            sibling_names = [sibling.name for sibling in path.parent.glob("*.*")]
            remedy = (
                format_suggestion(path.name, sibling_names)
                if sibling_names
                else "Check the directory name."
            )
            raise InputError(f"the file does not exist. {remedy}", Location(file=str(path)))
        validate_file_size(path.stat().st_size, path)
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # On a corrupt file, the decoders raise many unrelated types.
        raise InputError(
            f"the file cannot be read ({error}). Save it again.", Location(file=path.name)
        ) from error


def _read_gzip(path: Path) -> bytes:
    with gzip.open(path) as stream:
        # A compression ratio above 16 is rare. For such a file, measure the uncompressed size by
        # seeking, so that an oversized file is rejected without being loaded into memory.
        initial_byte_count = min(16 * path.stat().st_size, size_limits.MAX_FILE_BYTES // 8)
        data = stream.read(initial_byte_count)
        if len(data) < initial_byte_count:
            return data
        validate_file_size(stream.seek(size_limits.MAX_FILE_BYTES + 1), path)
        stream.seek(0)
        return stream.read()

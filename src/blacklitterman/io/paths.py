"""File paths, sheet references, the supported file extensions and the size limit."""

import os
import re
from pathlib import Path

from blacklitterman.errors import Location
from blacklitterman.validation import size_limits
from blacklitterman.validation.size_limits import validate_size

type File = str | os.PathLike[str]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".gz", *WORKBOOK_SUFFIXES, ".parquet", ".pq")


def split_sheet_name(file: File) -> tuple[Path, str | None]:
    """Split ``book.xlsx#Sheet`` into the path and the sheet name, which is None if absent."""
    suffix_pattern = "|".join(map(re.escape, WORKBOOK_SUFFIXES))
    match = re.fullmatch(rf"(?is)(.+(?:{suffix_pattern}))#(.+)", str(file))
    return (Path(match[1]), match[2]) if match else (Path(file), None)


def get_default_asset_name(file: File) -> str:
    """Return the sheet name of `file`, or else its file name without extensions."""
    path, sheet_name = split_sheet_name(file)
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return sheet_name or path.name


def format_relative_path(file: File, directory: Path) -> str:
    """Return `file` relative to `directory`, or absolute if their top-level directories differ."""
    path, base_directory = Path(file).absolute(), directory.resolve()
    path = path.parent.resolve() / path.name
    has_common_root = path.parts[:2] == base_directory.parts[:2]
    return Path(os.path.relpath(path, base_directory) if has_common_root else path).as_posix()


def validate_file_size(byte_count: int, path: Path) -> None:
    """Raise InputError if `byte_count`, the uncompressed size of `path`, exceeds the limit."""
    remedy = "The maximum file size is 1 GiB, uncompressed. Remove unneeded dates and assets."
    validate_size(byte_count, size_limits.MAX_FILE_BYTES, "bytes", remedy, Location(file=path.name))

"""All-or-nothing writes of a set of files."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from blacklitterman.errors import InputError, Location

_TEMPORARY_PREFIX = ".writing-"
_STAGING_NAME, _BACKUP_NAME = "new", "old"
# Without file locks, a temporary directory counts as abandoned at this age. A write takes seconds.
_ABANDONED_AGE_SECONDS = 60


def write_files(
    directory: Path, contents: Mapping[str, bytes], *, inputs: Iterable[Path] = ()
) -> None:
    """Write every file in `contents` (keyed by name) to `directory`, or none on failure.

    All files are staged and synced before the first rename, so a killed process can leave a partial
    result only during the renames, which follow the order of `contents`. A file in `inputs` is
    never overwritten, and other files in `directory` are unchanged. The temporary directories of
    killed writes are removed.
    """
    try:
        validate_targets([directory / name for name in contents], list(inputs))
        directory.mkdir(parents=True, exist_ok=True)
        with _create_temporary_directory(directory) as temporary_directory:
            staging_directory = temporary_directory / _STAGING_NAME
            backup_directory = temporary_directory / _BACKUP_NAME
            staging_directory.mkdir()
            backup_directory.mkdir()
            for name, content in contents.items():
                _write_and_sync(staging_directory / name, content, directory / name)
                if (directory / name).exists():
                    _create_backup(directory / name, backup_directory / name)
            _commit_files(list(contents), staging_directory, backup_directory, directory)
        _remove_abandoned_directories(directory)
    except OSError as error:
        raise InputError(
            f"cannot write to this directory ({error.strerror or error}); nothing was changed. "
            "Close any program that has the output files open, or choose another directory.",
            Location(file=str(directory)),
        ) from error


def find_staged_files(directory: Path, name: str) -> list[Path]:
    """Return the versions of the file `name` that killed writes staged but did not rename."""
    return list(directory.glob(f"{_TEMPORARY_PREFIX}*/{_STAGING_NAME}/{name}"))


def validate_targets(target_paths: list[Path], input_paths: list[Path]) -> None:
    """Raise InputError if a target exists and is a directory or an input."""
    for target in filter(Path.exists, target_paths):
        if not target.is_file():
            raise InputError(
                "the output path exists and is not a file. Move it, or choose another name.",
                Location(file=str(target)),
            )
        if any(target.samefile(input_path) for input_path in input_paths):
            raise InputError(
                "this file is an input of the run and would be overwritten. "
                "Choose another output directory.",
                Location(file=str(target)),
            )


@contextmanager
def _create_temporary_directory(parent: Path) -> Iterator[Path]:
    # Not `tempfile`: on Windows its owner-only ACL would stay on the files that are moved out.
    path = parent / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}"
    path.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        with suppress(OSError):
            _lock_directory(path, stack)
        yield path


def _lock_directory(path: Path, stack: ExitStack) -> None:
    """Lock `path` until `stack` closes or the process ends.

    Raises BlockingIOError if it is locked, and another OSError if locks are not supported.
    """
    if sys.platform == "win32":
        raise OSError("directory locks are not supported")
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned_directories(parent: Path) -> None:
    for path in parent.glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError), ExitStack() as stack:
            if not {child.name for child in path.iterdir()} <= {_STAGING_NAME, _BACKUP_NAME}:
                continue
            try:
                _lock_directory(path, stack)
            except BlockingIOError:
                continue
            except OSError:
                if time.time() - path.stat().st_mtime < _ABANDONED_AGE_SECONDS:
                    continue
            shutil.rmtree(path)


def _create_backup(source: Path, backup: Path) -> None:
    with _open_with_mode(backup, source) as file:
        file.write(source.read_bytes())
    shutil.copystat(source, backup)


@contextmanager
def _open_with_mode(path: Path, mode_source: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, with the permissions of `mode_source` if that file exists."""
    with path.open("wb") as file:
        if mode_source.exists():
            shutil.copymode(mode_source, path)
        yield file


def _write_and_sync(path: Path, content: bytes, mode_source: Path) -> None:
    with _open_with_mode(path, mode_source) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _commit_files(
    names: list[str], staging_directory: Path, backup_directory: Path, output_directory: Path
) -> None:
    """Move the staged files to `output_directory`, and roll back on any exception."""
    try:
        for name in names:
            (staging_directory / name).replace(output_directory / name)
    except BaseException:
        for name in names:
            if (staging_directory / name).exists():
                continue
            if (backup_directory / name).exists():
                (backup_directory / name).replace(output_directory / name)
            else:
                (output_directory / name).unlink()
        raise

"""Checksums that distinguish this package's unmodified output from a user's files.

An HTML report and ``run.json`` each store their own SHA-256, and may store those of their siblings.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from blacklitterman.errors import InputError, Location, Message, Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.atomic import find_staged_files, validate_targets

_HTML_CHECKSUM = re.compile(rb"<!-- blacklitterman checksum ([0-9a-f]{64}) -->\n")
_HTML_OUTPUTS = re.compile(rb"<!-- blacklitterman outputs (\{[^\n]*\}) -->\n")


def compute_checksums(contents: Mapping[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of each file, by name."""
    return {name: _hash_bytes(content) for name, content in contents.items()}


def compute_manifest_checksum(manifest: Mapping[str, Any]) -> str:
    """Return the SHA-256 of a parsed ``run.json``. It omits the time, so that runs reproduce it."""
    fields = {key: value for key, value in manifest.items() if key not in ("checksum", "created")}
    return _hash_bytes(json.dumps(fields, sort_keys=True).encode())


def add_html_checksums(html: str, siblings: Mapping[str, bytes] | None = None) -> bytes:
    """Return `html` with comments that hold its checksum, and those of `siblings`."""
    head, closing_tag, tail = html.encode().rpartition(b"</html>")
    if siblings:
        outputs = json.dumps(compute_checksums(siblings))
        head += f"<!-- blacklitterman outputs {outputs} -->\n".encode()
    checksum = _hash_bytes(head + closing_tag + tail)
    return head + f"<!-- blacklitterman checksum {checksum} -->\n".encode() + closing_tag + tail


def validate_replaceable(
    directory: Path,
    names: Iterable[str],
    manifest_name: str,
    force_option: str | Setting,
    inputs: Iterable[Path] = (),
) -> None:
    """Raise InputError if a file in `names` exists and is not this package's unmodified output.

    `manifest_name` is the file that holds the checksums of the others. `force_option` is the option
    that the message offers. It is not offered for `inputs`, which are never overwritten.
    """
    paths = [directory / name for name in names]
    with suppress(OSError):  # `write_files` reports a directory that cannot be accessed.
        validate_targets(paths, list(inputs))
    # A write that was killed between its renames left its manifest in the staging directory.
    manifest_paths = [directory / manifest_name, *find_staged_files(directory, manifest_name)]
    recorded_checksums = {
        entry for path in manifest_paths for entry in _read_recorded_checksums(path).items()
    }
    foreign_names = [
        path.name for path in paths if path.exists() and not _is_output(path, recorded_checksums)
    ]
    if foreign_names:
        raise InputError(
            Message(
                t"{format_list(foreign_names, len(paths))} would be overwritten, and no checksum "
                t"shows that blacklitterman wrote the current content. Nothing was written. Choose "
                t"another path, or overwrite with {force_option}."
            ),
            Location(file=str(directory)),
        )


def _is_output(path: Path, recorded_checksums: set[tuple[str, str]]) -> bool:
    try:
        content = path.read_bytes()
    except OSError:
        return False
    if (path.name, _hash_bytes(content)) in recorded_checksums:
        return True
    if match := _HTML_CHECKSUM.search(content):
        return match[1].decode() == _hash_bytes(content[: match.start()] + content[match.end() :])
    if manifest := _parse_manifest(content):
        # Version 0.1.0 stored no checksum of the manifest itself.
        checksum = compute_manifest_checksum(manifest)
        return bool(manifest.get("checksum", checksum) == checksum)
    return False


def _read_recorded_checksums(path: Path) -> dict[str, str]:
    with suppress(OSError, ValueError):
        content = path.read_bytes()
        match = _HTML_OUTPUTS.search(content)
        outputs = json.loads(match[1]) if match else _parse_manifest(content).get("outputs", {})
        return {name: str(checksum) for name, checksum in outputs.items()}
    return {}


def _parse_manifest(content: bytes) -> dict[str, Any]:
    """Return the content of a ``run.json``, or an empty dict for any other file."""
    with suppress(ValueError, RecursionError):
        match json.loads(content):
            case {"versions": {"blacklitterman": str()}, "outputs": dict()} as manifest:
                return dict(manifest)
    return {}


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

"""Reading and validation of the files in a run's directory."""

import hashlib
import json
from pathlib import Path

from blacklitterman.errors import InputError, Location
from blacklitterman.io.checksums import compute_checksums, compute_manifest_checksum
from blacklitterman.runs.serialization import Record

MANIFEST_FILE_NAME, STATE_FILE_NAME = "run.json", "state.npz"
FORMAT_VERSION = 1
"""Keys may be added within a version. None is removed, and none changes its meaning."""
STATE_VERSION = 1
"""The version of the key ``state`` of ``run.json``, and of the arrays that it refers to."""

_RESTORE_REMEDY = "Restore it from a backup."
_DECISION_KEYS = {"resolved", "results", "notes"}
_RESULT_KEYS = {"weights", "benchmark", "tilts", "views", "excess_return", "tracking_error"}


def read_manifest(directory: Path) -> Record:
    """Return the content of ``run.json``, after checking its version and its checksum."""
    path = directory / MANIFEST_FILE_NAME
    content = _read_file(path, "Give a directory that bl run --out wrote.")
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _build_damage_error(path, f"it is not JSON ({error})") from None
    match manifest:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise _build_version_error(path, version, FORMAT_VERSION)
        case {"state": {"version": int(version)}} if version > STATE_VERSION:
            raise _build_version_error(path, version, STATE_VERSION)
        case {"created": str(), "versions": dict(), "inputs": dict(), "outputs": dict()}:
            # Version 0.1.0 stored neither a state nor a checksum.
            has_checksum = "state" in manifest or "checksum" in manifest
            if has_checksum and manifest.get("checksum") != compute_manifest_checksum(manifest):
                raise _build_damage_error(path, "its content does not match its checksum")
            if all(map(_is_decision, get_decisions(manifest).values())):
                return dict(manifest)
    raise _build_damage_error(path, "it lacks keys that every run stores")


def read_state_archive(directory: Path, manifest: Record) -> bytes:
    """Return the content of ``state.npz``, after checking its checksum."""
    content = _read_file(path := directory / STATE_FILE_NAME, _RESTORE_REMEDY)
    if compute_checksums({path.name: content}).items() - manifest["outputs"].items():
        raise _build_damage_error(
            path, f"its content does not match the checksum in {MANIFEST_FILE_NAME}"
        )
    return content


def get_decisions(manifest: Record) -> dict[str, Record]:
    """Return each mandate's record by name. A run without named mandates has the name ""."""
    mandates = manifest.get("mandates")
    return mandates if mandates and isinstance(mandates, dict) else {"": manifest}


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _is_decision(record: object) -> bool:
    return (
        isinstance(record, dict)
        and record.keys() >= _DECISION_KEYS
        and isinstance(record["results"], dict)
        and record["results"].keys() >= _RESULT_KEYS
    )


def _read_file(path: Path, remedy: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        message = f"cannot be read: {error.strerror}. {remedy}"
        raise InputError(message, Location(file=str(path))) from None


def _build_damage_error(path: Path, reason: str) -> InputError:
    return InputError(f"is damaged: {reason}. {_RESTORE_REMEDY}", Location(file=str(path)))


def _build_version_error(path: Path, version: int, max_version: int) -> InputError:
    return InputError(
        f"has format version {version}, and this release reads up to {max_version}. Upgrade "
        "blacklitterman.",
        Location(file=str(path)),
    )

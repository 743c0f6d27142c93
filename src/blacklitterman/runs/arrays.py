"""A record of JSON values and arrays, as JSON and one ``.npz`` archive."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from blacklitterman.numerics.linalg import make_read_only

_ARRAY_KEY = "$array"


def extract_arrays(record: Any) -> tuple[Any, bytes]:
    """Return `record` with a reference in place of each array, and the archive of the arrays."""
    arrays: dict[str, Any] = {}

    def replace_arrays(value: Any) -> Any:
        match value:
            case np.ndarray():
                arrays[name := f"array_{len(arrays)}"] = value
                return {_ARRAY_KEY: name}
            case Mapping():
                return {key: replace_arrays(item) for key, item in value.items()}
            case list() | tuple():
                return [replace_arrays(item) for item in value]
        return value

    record, stream = replace_arrays(record), io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    return record, stream.getvalue()


def insert_arrays(record: Any, archive: bytes) -> Any:
    """Return the argument of `extract_arrays`, given its results. The arrays are read-only."""
    arrays = np.load(io.BytesIO(archive), allow_pickle=False)

    def replace_references(value: Any) -> Any:
        match value:
            case dict() if _ARRAY_KEY in value:
                return make_read_only(arrays[value[_ARRAY_KEY]])
            case dict():
                return {key: replace_references(item) for key, item in value.items()}
            case list():
                return [replace_references(item) for item in value]
        return value

    return replace_references(record)

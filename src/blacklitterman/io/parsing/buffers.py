"""Searches in large byte buffers."""

import functools

import numpy as np

from blacklitterman.numerics.typing import IntArray

# Temporary arrays of this size stay in the processor cache.
_CHUNK_BYTES = 2**18


def find_bytes(data: np.ndarray, values: bytes) -> IntArray:
    """Return the positions in `data` of any of `values`, without a temporary array of its size."""
    positions = [np.zeros(0, dtype=np.intp)]
    for start in range(0, len(data), _CHUNK_BYTES):
        chunk = data[start : start + _CHUNK_BYTES]
        is_match = functools.reduce(np.logical_or, (chunk == value for value in values))
        positions.append(start + np.flatnonzero(is_match))
    return np.concatenate(positions)


def count_bytes(data: np.ndarray, value: int) -> int:
    """Return the number of occurrences of `value` in `data`."""
    starts = range(0, len(data), _CHUNK_BYTES)
    return sum(
        int(np.count_nonzero(data[start : start + _CHUNK_BYTES] == value)) for start in starts
    )

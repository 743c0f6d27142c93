"""Groups of assets whose residual correlations are far beyond noise, such as share classes."""

import math

import numpy as np

from blacklitterman.numerics.typing import FloatArray, IntArray

# Share classes and funds on one index exceed this residual correlation; competitors rarely do.
_MIN_CORRELATION = 0.8
# Standard errors by which a correlation must exceed the largest that noise gives among all pairs.
_NOISE_MARGIN_STANDARD_ERRORS = 1.0
# At this many rows, a sketch estimates a correlation of 0.8 with a standard error of 0.03.
_SKETCH_ROW_COUNT = 128
_SKETCH_CORRELATION_MARGIN = 0.15
# Bounds the memory of the search to this many rows of the correlation matrix.
_BLOCK_ROW_COUNT = 512


def compute_min_correlation(asset_count: int, degrees_of_freedom: int) -> float:
    """Return the absolute residual correlation above which two assets are near duplicates."""
    if degrees_of_freedom <= 3:
        return math.inf
    z_score = 2 * math.sqrt(math.log(asset_count)) + _NOISE_MARGIN_STANDARD_ERRORS
    return max(_MIN_CORRELATION, math.tanh(z_score / math.sqrt(degrees_of_freedom - 3)))


def find_correlated_pairs(correlations: np.ndarray, min_correlation: float) -> IntArray:
    """Return the 2 × pair indices of the entries beyond ±`min_correlation`."""
    indices = np.flatnonzero((correlations > min_correlation) | (correlations < -min_correlation))
    return np.array(np.divmod(indices, correlations.shape[1]))


def search_correlated_pairs(normalized: FloatArray, min_correlation: float) -> IntArray:
    """Return the pairs of unit-norm columns correlated beyond ±`min_correlation`, as 2 × pair.

    No N×N matrix is formed. A CountSketch of the rows selects candidates, which are then verified.
    """
    row_count, asset_count = normalized.shape
    signs = np.sign(np.random.default_rng(0).standard_normal(row_count))
    sketch = np.zeros((min(row_count, _SKETCH_ROW_COUNT), asset_count), dtype=np.float32)
    for start in range(0, row_count, _SKETCH_ROW_COUNT):
        rows = normalized[start : start + _SKETCH_ROW_COUNT]
        sketch[: len(rows)] += signs[start : start + _SKETCH_ROW_COUNT, None] * rows
    norms = np.linalg.norm(sketch, axis=0)
    sketch /= np.where(norms > 0, norms, 1)
    margin = _SKETCH_CORRELATION_MARGIN * (row_count > _SKETCH_ROW_COUNT)
    pairs = []
    for start in range(0, asset_count, _BLOCK_ROW_COUNT):
        block = sketch[:, start : start + _BLOCK_ROW_COUNT].T @ sketch[:, start:]
        candidates = start + find_correlated_pairs(block, min_correlation - margin)
        candidates = candidates[:, candidates[0] < candidates[1]]
        first, first_indices = np.unique(candidates[0], return_inverse=True)
        second, second_indices = np.unique(candidates[1], return_inverse=True)
        correlations = (normalized[:, first].T @ normalized[:, second])[
            first_indices, second_indices
        ]
        pairs.append(candidates[:, np.abs(correlations) > min_correlation])
    return np.hstack(pairs)


def find_connected_groups(pairs: IntArray) -> list[IntArray]:
    """Return the asset indices of each connected component of the edges `pairs` (2 × pair).

    SciPy's `connected_components` takes longer to set up than a small backtest step takes to run.
    """
    groups: dict[int, list[int]] = {}
    for first, second in pairs.T.tolist():
        larger, smaller = groups.setdefault(first, [first]), groups.setdefault(second, [second])
        if larger is not smaller:
            if len(larger) < len(smaller):
                larger, smaller = smaller, larger
            larger += smaller
            groups.update(dict.fromkeys(smaller, larger))
    return [np.array(group) for index, group in groups.items() if group[0] == index]

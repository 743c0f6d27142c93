"""Summary statistics of sampled tilts."""

import numpy as np

from blacklitterman.numerics.typing import FloatArray

STATISTIC_NAMES = ("mean", "sd", "lower", "median", "upper", "overweight", "underweight")
# A tilt below 0.001 bp is solver rounding error.
TILT_TOLERANCE = 1e-7
# Quantiles sort a copy, so assets are processed in chunks to bound memory.
_CHUNK_CELL_COUNT = 2**22


def compute_tilt_statistics(weights: FloatArray, benchmark: FloatArray, band: float) -> FloatArray:
    """Return `STATISTIC_NAMES` for each asset, from `weights` (draw × asset)."""
    chunk_size = max(_CHUNK_CELL_COUNT // len(weights), 1)
    chunks = [slice(start, start + chunk_size) for start in range(0, len(benchmark), chunk_size)]
    return np.vstack(
        [_summarize_chunk(weights[:, chunk], benchmark[chunk], band) for chunk in chunks]
    )


def _summarize_chunk(weights: FloatArray, benchmark: FloatArray, band: float) -> FloatArray:
    tilts = np.subtract(weights.T, benchmark[:, None], order="C")
    tilts.sort()
    ranks = np.array([1 - band, 1, 1 + band]) / 2 * (len(weights) - 1)
    lower, upper = tilts[:, np.floor(ranks).astype(int)], tilts[:, np.ceil(ranks).astype(int)]
    fractions = (tilts > TILT_TOLERANCE).mean(axis=1), (tilts < -TILT_TOLERANCE).mean(axis=1)
    quantiles = lower + (upper - lower) * (ranks % 1)
    return np.column_stack([tilts.mean(axis=1), tilts.std(axis=1, ddof=1), quantiles, *fractions])

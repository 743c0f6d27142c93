"""The exact engine: independent draws of the returns, in chunks."""

import numpy as np

from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.posterior_sampling import draw_returns, draw_views
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.parallel.progress import track_progress

# A chunk of this size fits in the CPU cache.
_CHUNK_CELL_COUNT = 2**16
# Amortizes the overhead of a chunk in a large universe.
_MIN_CHUNK_DRAW_COUNT = 256


@single_threaded_numpy_blas
def draw_exact_returns(
    posterior: Posterior,
    varied: tuple[str, ...],
    draw_count: int,
    seed: np.random.SeedSequence,
    progress: bool,
) -> FloatArray:
    """Return draws × assets. They are independent of the mandate, so mandates can share a seed."""
    update, asset_count = posterior._core.update, len(posterior.market._core.weights)
    if varied == ("covariance",):
        return np.tile(posterior._core.distribution.mean, (draw_count, 1))
    draw_chunk = draw_views if "views" in varied else draw_returns
    chunk_size = max(
        _CHUNK_CELL_COUNT // max(asset_count, len(update.Omega)), _MIN_CHUNK_DRAW_COUNT
    )
    rng, returns = np.random.default_rng(seed), np.empty((draw_count, asset_count))
    with track_progress("Drawing returns", draw_count, progress) as report_progress:
        for start in range(0, draw_count, chunk_size):
            stop = min(start + chunk_size, draw_count)
            returns[start:stop] = draw_chunk(update, rng, stop - start)
            report_progress(stop)
    if (mean_shift := posterior._core.mean_shift) is not None:
        returns += mean_shift
    return returns

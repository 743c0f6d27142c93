"""Generation of return scenarios, and their transformation to a stated mean and covariance.

A scenario matrix is scenario × asset. It is processed in row batches, so that no temporary array
has its size.
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from blacklitterman.numerics.covariance import RANK_TOLERANCE, Covariance
from blacklitterman.numerics.linalg import multiply_matrices
from blacklitterman.numerics.typing import FloatArray

# Three-month blocks retain the volatility clustering that causes most of a year's tail.
BLOCKS_PER_YEAR = 4
# The lowest integer for which the kurtosis is finite.
_DEGREES_OF_FREEDOM = 5
# Each pass restores the covariance that the previous floor at −100% changed.
_MAX_MATCHING_PASS_COUNT = 3
# Independent noise of this fraction of each volatility gives the bootstrap full rank when the
# history has fewer periods than assets.
_NOISE_VOLATILITY_RATIO = 0.01
# The relative rounding error of a weighted mean of equal values.
_MEAN_TOLERANCE = 1e-11
# A total loss has no logarithm.
_MIN_PERIOD_RETURN = -0.99
# A batch has at most this many cells, and at most this fraction of the rows.
_MAX_BATCH_CELL_COUNT = 1_000_000
_MIN_BATCH_COUNT = 8
# A smaller batch costs more in overhead than it saves in memory.
_MIN_BATCH_CELL_COUNT = 2**14


def iterate_batches(returns: FloatArray) -> Iterator[slice]:
    """Yield slices that partition the rows of `returns`."""
    row_count, column_count = returns.shape
    batch_size = max(
        min(_MAX_BATCH_CELL_COUNT // column_count, row_count // _MIN_BATCH_COUNT),
        _MIN_BATCH_CELL_COUNT // column_count,
        1,
    )
    return (slice(start, start + batch_size) for start in range(0, row_count, batch_size))


def draw_student_t(Sigma: Covariance, count: int, rng: np.random.Generator) -> FloatArray:
    """Return `count` draws of a multivariate Student-t with zero mean and the scale `Sigma`."""
    returns = np.empty((count, Sigma.size))
    scales = np.sqrt(_DEGREES_OF_FREEDOM / rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1)))
    for rows in iterate_batches(returns):
        returns[rows] = scales[rows] * Sigma.draw_normals(rng, len(scales[rows]))
    return returns


def bootstrap_years(
    history: FloatArray,
    periods_per_year: int,
    Sigma: Covariance,
    count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Return `count` one-year returns, each joined from circular blocks of demeaned log-returns.

    `history` has simple returns, period × asset, with NaN where one is missing.
    """
    log_returns = np.log1p(np.maximum(history[~np.isnan(history).all(axis=1)], _MIN_PERIOD_RETURN))
    log_returns -= np.nanmean(log_returns, axis=0)
    if np.isnan(log_returns).any():
        log_returns = _impute_missing_returns(log_returns, Sigma, periods_per_year, rng)
    block_length = round(periods_per_year / BLOCKS_PER_YEAR)
    wrapped = np.vstack([log_returns, log_returns[: block_length - 1]])
    sums = np.cumulative_sum(wrapped, axis=0, include_initial=True)
    blocks = sums[block_length:] - sums[:-block_length]
    block_indices = rng.integers(len(blocks), size=(BLOCKS_PER_YEAR, count))
    noise_scales = _NOISE_VOLATILITY_RATIO * np.sqrt(Sigma.diagonal)
    returns = np.empty((count, Sigma.size))
    for rows in iterate_batches(returns):
        batch = np.expm1(sum(blocks[indices[rows]] for indices in block_indices))
        returns[rows] = batch + noise_scales * rng.standard_normal(batch.shape)
    return returns


def _impute_missing_returns(
    returns: FloatArray, Sigma: Covariance, periods_per_year: int, rng: np.random.Generator
) -> FloatArray:
    """Replace NaN by a normal draw, conditional on the period's mean standardized return."""
    is_missing = np.isnan(returns)
    volatilities = np.sqrt(Sigma.diagonal)
    P = ~is_missing / np.where(volatilities > 0, volatilities, np.inf)
    covariances = Sigma.matvec(P.T).T
    variances = np.vecdot(P, covariances)
    draws = Sigma.draw_normals(rng, len(returns)) / np.sqrt(periods_per_year)
    innovations = np.vecdot(P, np.nan_to_num(returns) - draws)
    draws += covariances * (innovations / np.where(variances > 0, variances, np.inf))[:, None]
    return np.where(is_missing, draws, returns)


def compute_weighted_moments(
    returns: FloatArray, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the covariance of the rows of `returns` under `probabilities`."""
    mean, roots = probabilities @ returns, np.sqrt(probabilities)[:, None]
    # Without the rounding error of its mean, a constant column has exactly zero variance.
    mean = np.where(np.abs(mean - returns[0]) <= _MEAN_TOLERANCE * np.abs(mean), returns[0], mean)
    covariance = np.zeros((len(mean), len(mean)))
    for rows in iterate_batches(returns):
        deviations = returns[rows] - mean
        deviations *= roots[rows]
        covariance += deviations.T @ deviations
    return mean, (covariance + covariance.T) / 2


def match_moments(
    returns: FloatArray, probabilities: FloatArray, mean: FloatArray, covariance: FloatArray
) -> None:
    """Transform `returns` in place to `mean` and `covariance`, with a floor at −100%.

    The map uses the symmetric roots of the two correlation matrices, so it does not depend on the
    order of the assets. The mean is exact, and the covariance is exact unless the floor binds.
    """
    volatilities, roots, vectors = _decompose_covariance(covariance)
    target_root = roots[:, None] * vectors.T * volatilities
    for _ in range(_MAX_MATCHING_PASS_COUNT):
        source_mean, source_covariance = compute_weighted_moments(returns, probabilities)
        scales, source_roots, source_vectors = _decompose_covariance(source_covariance)
        rotation = source_vectors.T @ vectors
        if len(source_roots) < len(mean):
            # The two ranges can differ. The polar factor is the closest rotation between them.
            rotation = scipy.linalg.polar(rotation)[0]
        whitening = source_vectors / source_roots / np.where(scales > 0, scales, np.inf)[:, None]
        transform = multiply_matrices(multiply_matrices(whitening, rotation), target_root)
        for rows in iterate_batches(returns):
            returns[rows] = multiply_matrices(returns[rows] - source_mean, transform) + mean
        if not apply_floor(returns, probabilities, mean):
            break


def apply_floor(returns: FloatArray, probabilities: FloatArray, mean: FloatArray) -> bool:
    """Floor `returns` at −100% in place, keeping their `mean`. Return whether the floor bound."""
    if returns.min() >= -1:
        return False
    returns += 1
    np.maximum(returns, 0, out=returns)
    returns *= (1 + mean) / (probabilities @ returns)
    returns -= 1
    return True


def _decompose_covariance(covariance: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the volatilities, and the correlations' nonzero root eigenvalues and eigenvectors."""
    volatilities = np.sqrt(covariance.diagonal())
    scales = np.where(volatilities > 0, volatilities, np.inf)
    eigenvalues, vectors = scipy.linalg.eigh(covariance / np.outer(scales, scales), driver="evd")
    is_nonzero = eigenvalues > RANK_TOLERANCE
    return volatilities, np.sqrt(eigenvalues[is_nonzero]), vectors[:, is_nonzero]

"""Serial correlations of returns, and Geltner's correction for them."""

import numpy as np
from numpy.typing import NDArray

from blacklitterman.numerics.typing import BoolArray, FloatArray

type Ranks = NDArray[np.float32]
"""Asset × period ranks, centered on 0 and divided by their count. A missing return has 0."""

# The correction multiplies a volatility by 4.4 at this coefficient, and diverges at 1.
MAX_ESTIMATED_COEFFICIENT = 0.9
# Keeps the sort keys finite in single precision, and below the key of a missing return.
_MAX_RETURN = 1e30
# The low bits of a float64 that are zero after conversion from float32, and round back to zero.
_INDEX_MASK = 2**28 - 1


def compute_ranks(returns: FloatArray, is_observed: BoolArray) -> Ranks:
    """Return the ranks within each row of asset × period `returns`. Ties get their mean rank."""
    asset_count, period_count = returns.shape
    values = np.empty(returns.shape, dtype=np.float32)
    np.clip(returns, -_MAX_RETURN, _MAX_RETURN, out=values)
    values[~is_observed] = 2 * _MAX_RETURN
    # Sorting values that carry their period index in unused mantissa bits is faster than argsort.
    keys = values.astype(np.float64)
    key_bits = keys.view(np.int64)
    key_bits |= np.arange(period_count)
    keys.sort(axis=1)
    sorted_values = keys.astype(np.float32)
    order = np.bitwise_and(key_bits, _INDEX_MASK, out=key_bits)
    order += period_count * np.arange(asset_count)[:, None]
    counts = is_observed.sum(axis=1, keepdims=True, dtype=np.float32)
    sorted_ranks = (np.arange(period_count, dtype=np.float32) + 0.5) / np.maximum(counts, 1) - 0.5
    equals_next = np.zeros(values.shape, dtype=bool)
    equals_next[:, :-1] = sorted_values[:, 1:] == sorted_values[:, :-1]
    flat_ranks = sorted_ranks.ravel()
    if len(ties := np.flatnonzero(equals_next)):
        is_run_start = np.append(True, ties[1:] > ties[:-1] + 1)
        first_indices, last_indices = (
            ties[is_run_start],
            ties[np.append(is_run_start[1:], True)] + 1,
        )
        mean_ranks = (flat_ranks[first_indices] + flat_ranks[last_indices]) / 2
        flat_ranks[ties] = flat_ranks[ties + 1] = mean_ranks[is_run_start.cumsum() - 1]
    values.ravel()[order.ravel()] = flat_ranks
    values *= is_observed
    return values


def compute_autocorrelations(centered: Ranks | FloatArray) -> FloatArray:
    """Return the first autocorrelation of each row of `centered`, or 0 for a row of zeros."""
    return _divide_or_zero(
        np.vecdot(centered[:, 1:], centered[:, :-1]), np.vecdot(centered, centered)
    )


def compute_lagged_correlations(
    ranks: Ranks, is_observed: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return each asset's correlation with the others' mean of the previous and the next period."""
    other_means = ranks.sum(axis=0) - ranks
    other_means /= np.maximum(is_observed.sum(axis=0, dtype=np.float32) - 1, 1)
    other_means *= is_observed
    norms = np.sqrt(np.vecdot(ranks, ranks) * np.vecdot(other_means, other_means))
    return (
        _divide_or_zero(np.vecdot(ranks[:, 1:], other_means[:, :-1]), norms),
        _divide_or_zero(np.vecdot(ranks[:, :-1], other_means[:, 1:]), norms),
    )


def estimate_smoothing_coefficients(returns: FloatArray) -> FloatArray:
    """Return each column's first autocorrelation φ, plus its small-sample bias (1 + 4φ)/T."""
    counts = np.count_nonzero(~np.isnan(returns), axis=0)
    centered = np.nan_to_num(returns - _compute_means(returns))
    autocorrelations = compute_autocorrelations(centered.T)
    coefficients = autocorrelations + _divide_or_zero(1 + 4 * autocorrelations, counts)
    return np.clip(coefficients, 0.0, MAX_ESTIMATED_COEFFICIENT)


def unsmooth_returns(returns: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return Geltner's (oₜ − φ oₜ₋₁)/(1 − φ) for each column o of `returns` and its φ.

    A return with no predecessor is scaled to the same variance (the Prais-Winsten transform), so
    that no period is lost.
    """
    means = _compute_means(returns)
    centered = returns - means
    innovations = np.full(returns.shape, np.nan)
    innovations[1:] = centered[1:] - coefficients * centered[:-1]
    innovations = np.where(
        np.isnan(innovations), centered * np.sqrt(1 - coefficients**2), innovations
    )
    unsmoothed: FloatArray = means + innovations / (1 - coefficients)
    return unsmoothed


def _compute_means(returns: FloatArray) -> FloatArray:
    return _divide_or_zero(np.nansum(returns, axis=0), np.count_nonzero(~np.isnan(returns), axis=0))


def _divide_or_zero(numerators: np.ndarray, denominators: np.ndarray) -> FloatArray:
    quotients = np.zeros(len(numerators))
    np.divide(numerators, denominators, out=quotients, where=denominators > 0)
    return quotients

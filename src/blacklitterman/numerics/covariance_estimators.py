"""Estimators of the per-period covariance from returns with no missing values."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg

from blacklitterman.numerics.covariance import RANK_TOLERANCE, LowRankCovariance
from blacklitterman.numerics.near_duplicates import (
    compute_min_correlation,
    find_connected_groups,
    find_correlated_pairs,
    search_correlated_pairs,
)
from blacklitterman.numerics.typing import FloatArray

# Up to this size, a full eigendecomposition is faster than LAPACK's subset-by-value driver.
_MAX_FULL_EIGH_SIZE = 48
# Near duplicates keep this fraction of their residual correlations. Below 1, exact duplicates
# leave the covariance positive definite.
_GROUP_RETAINED_FRACTION = 0.999
# The search for near duplicates is quadratic, and beyond this size it dominates a factor estimate.
_MAX_SEARCHED_ASSET_COUNT = 20_000


@dataclass(frozen=True, eq=False)
class Scatter:
    """The sample covariance in square-root form: ``root'root + diag(diagonal_correction)``.

    The first `period_count` rows of `root` are the centered, weighted returns. The remaining rows
    and `diagonal_correction` hold the conditional covariance of the missing returns, which their
    imputed means omit.
    """

    root: FloatArray
    diagonal_correction: FloatArray
    period_count: int

    @classmethod
    def from_returns(
        cls,
        returns: FloatArray,
        period_weights: FloatArray,
        correction_rows: FloatArray,
        diagonal_correction: FloatArray,
    ) -> Self:
        """Build the unbiased scatter of T×N `returns` (divisor T − 1 for equal weights).

        `period_weights` sums to 1. `correction_rows` and `diagonal_correction` give the weighted
        conditional covariance of the missing returns, before the bias correction.
        """
        # Subtract the first row so that a constant column has a variance of exactly zero.
        root = returns - returns[0]
        root -= period_weights @ root
        bias_correction = 1 / (1 - period_weights @ period_weights)
        root *= np.sqrt(period_weights * bias_correction)[:, None]
        if len(correction_rows):
            root = np.vstack([root, correction_rows * np.sqrt(bias_correction)])
        return cls(root, diagonal_correction * bias_correction, len(returns))


def estimate_sample_covariance(scatter: Scatter) -> FloatArray:
    """Return the N×N sample covariance."""
    covariance = scatter.root.T @ scatter.root
    covariance.flat[:: len(covariance) + 1] += scatter.diagonal_correction
    return covariance


def estimate_shrunk_covariance(scatter: Scatter, benchmark: FloatArray) -> FloatArray:
    """Return the N×N sample covariance with shrunk residual correlations.

    The variances, the benchmark factor and the significant principal components are preserved. The
    residual correlations are shrunk toward zero with the Ledoit-Wolf intensity, except within
    groups of near duplicates. Keeping whole diagonal blocks keeps the result positive definite.
    """
    loadings, residuals, specific_variances = _extract_factors(scatter, benchmark, None)
    specific_volatilities = np.sqrt(specific_variances)
    residuals *= _invert_positive(specific_volatilities)
    covariance = residuals.T @ residuals
    np.fill_diagonal(covariance, 0.0)
    retained_fraction = 1 - _estimate_shrinkage_intensity(
        residuals[: scatter.period_count], float(np.vdot(covariance, covariance))
    )
    pairs = find_correlated_pairs(covariance, _compute_min_correlation(scatter, loadings))
    blocks = [(group[:, None], group) for group in find_connected_groups(pairs)]
    group_correlations = [covariance[block] for block in blocks]
    covariance *= retained_fraction
    for block, correlations in zip(blocks, group_correlations, strict=True):
        covariance[block] = max(retained_fraction, _GROUP_RETAINED_FRACTION) * correlations
    covariance *= np.outer(specific_volatilities, specific_volatilities)
    covariance += loadings @ loadings.T
    covariance.flat[:: len(covariance) + 1] += specific_variances
    return covariance


def estimate_factor_covariance(
    scatter: Scatter, benchmark: FloatArray, factor_count: int | None = None
) -> LowRankCovariance:
    """Return a factor model that preserves the sample variances.

    The factors are the benchmark and the significant principal components of its residuals.
    `factor_count`, which includes the benchmark, overrides the significance test. Without it,
    each group of near duplicates gets further factors that reproduce its residual correlations.
    """
    loadings, residuals, specific_variances = _extract_factors(
        scatter, benchmark, None if factor_count is None else factor_count - 1
    )
    if factor_count is not None or len(loadings) > _MAX_SEARCHED_ASSET_COUNT:
        return LowRankCovariance.from_loadings(loadings, specific_variances)
    specific_volatilities = np.sqrt(specific_variances)
    residuals *= _invert_positive(specific_volatilities)
    pairs = search_correlated_pairs(residuals, _compute_min_correlation(scatter, loadings))
    all_loadings = [loadings]
    for group in find_connected_groups(pairs):
        correlations = _GROUP_RETAINED_FRACTION * residuals[:, group].T @ residuals[:, group]
        np.fill_diagonal(correlations, 1.0)
        # The smallest eigenvalue remains specific variance, and the excess over it is common.
        eigenvalues, eigenvectors = np.linalg.eigh(correlations)
        is_factor = (excess := eigenvalues - eigenvalues[0]) > RANK_TOLERANCE
        group_loadings = np.zeros((len(loadings), is_factor.sum()))
        group_loadings[group] = eigenvectors[:, is_factor] * np.sqrt(excess[is_factor])
        all_loadings.append(group_loadings * specific_volatilities[:, None])
        specific_variances[group] *= eigenvalues[0]
    return LowRankCovariance.from_loadings(np.hstack(all_loadings), specific_variances)


def _compute_min_correlation(scatter: Scatter, loadings: FloatArray) -> float:
    asset_count, factor_count = loadings.shape
    return compute_min_correlation(asset_count, scatter.period_count - factor_count)


def compute_principal_scores(
    normalized: FloatArray,
    period_count: int,
    max_component_count: int,
    *,
    significant_only: bool = True,
) -> FloatArray:
    """Return orthonormal scores (rows × k) of the leading principal components, largest first.

    Each column of `normalized` has norm 1 or 0, and k ≤ `max_component_count`. If
    `significant_only` is true, only eigenvalues above the Marchenko-Pastur upper edge qualify.
    """
    row_count, column_count = normalized.shape
    if max_component_count < 1:
        return np.zeros((row_count, 0))
    nonzero_column_count = np.count_nonzero(normalized.any(axis=0))
    min_eigenvalue = (
        (1 + np.sqrt(nonzero_column_count / period_count)) ** 2
        if significant_only
        else RANK_TOLERANCE
    )
    gram = normalized @ normalized.T if row_count < column_count else normalized.T @ normalized
    if len(gram) <= _MAX_FULL_EIGH_SIZE:
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
    else:
        eigenvalues, eigenvectors = scipy.linalg.eigh(
            gram.T, subset_by_value=(min_eigenvalue, np.inf), overwrite_a=True, check_finite=False
        )
    selected_indices = np.flatnonzero(eigenvalues > min_eigenvalue)[::-1][:max_component_count]
    scores: FloatArray = eigenvectors[:, selected_indices]
    return (
        scores
        if row_count < column_count
        else normalized @ (scores / np.sqrt(eigenvalues[selected_indices]))
    )


def _extract_factors(
    scatter: Scatter, benchmark: FloatArray, component_count: int | None
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the factor loadings, the residual rows and the specific variances.

    The factors are the benchmark and `component_count` principal components of its residuals, or
    the significant components if `component_count` is None.
    """
    root = scatter.root
    variances = _sum_column_squares(root) + scatter.diagonal_correction
    benchmark_scores = root @ benchmark
    # A zero-variance benchmark (cash, or two offsetting funds) cannot be a regressor.
    has_variance = benchmark_scores @ benchmark_scores > RANK_TOLERANCE * (benchmark**2 @ variances)
    benchmark_scores *= 1 / np.sqrt(benchmark_scores @ benchmark_scores) if has_variance else 0.0
    betas = benchmark_scores @ root
    residuals = root - np.outer(benchmark_scores, betas)
    residual_variances = _zero_negligible_variances(variances - betas**2, variances)
    max_component_count = (
        (min(int(np.count_nonzero(variances)), scatter.period_count) - 2) // 2
        if component_count is None
        else component_count
    )
    normalized = residuals * _invert_positive(np.sqrt(residual_variances))
    scores = compute_principal_scores(
        normalized,
        scatter.period_count,
        max_component_count,
        significant_only=component_count is None,
    )
    loadings = scores.T @ residuals
    residuals -= scores @ loadings
    specific_variances = _zero_negligible_variances(
        _sum_column_squares(residuals) + scatter.diagonal_correction, variances
    )
    return np.vstack([betas, loadings]).T, residuals, specific_variances


def _estimate_shrinkage_intensity(normalized: FloatArray, squared_correlation_sum: float) -> float:
    """Return the fraction of the sum of squared correlations that is due to sampling error."""
    period_count = len(normalized)
    squares = normalized * normalized
    row_sums = squares.sum(axis=1)
    sampling_variance = (
        float(row_sums @ row_sums - np.vdot(squares, squares))
        - squared_correlation_sum / period_count
    )
    return (
        min(max(sampling_variance / squared_correlation_sum, 1 / period_count), 1.0)
        if squared_correlation_sum > 0
        else 1.0
    )


def _sum_column_squares(matrix: FloatArray) -> FloatArray:
    squares: FloatArray = np.einsum("ti,ti->i", matrix, matrix)
    return squares


def _zero_negligible_variances(residual_variances: FloatArray, variances: FloatArray) -> FloatArray:
    """Return `residual_variances` with entries at the level of rounding error set to zero."""
    return np.where(residual_variances > RANK_TOLERANCE * variances, residual_variances, 0.0)


def _invert_positive(values: FloatArray) -> FloatArray:
    """Return 1 / `values`, with 0 where a value is not positive."""
    return np.divide(1.0, values, out=np.zeros(len(values)), where=values > 0)

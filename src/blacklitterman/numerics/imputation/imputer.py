"""The conditional mean and covariance of missing returns, given the observed returns.

A small universe uses one multivariate normal model. A large one uses a factor model, and a
multivariate normal model for each block of assets with correlated residuals (two share classes, two
bond funds).
"""

from dataclasses import dataclass

import numpy as np

from blacklitterman.numerics.covariance_estimators import Scatter
from blacklitterman.numerics.imputation.factor_em import FactorFit, fit_factor_model
from blacklitterman.numerics.imputation.gaussian_em import GaussianFit, fit_gaussian_model
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray

# A multivariate normal fit costs O(n³) for each missingness pattern.
_MAX_GAUSSIAN_ASSET_COUNT = 40
# Each correlated block needs its own multivariate normal fit.
_MAX_BLOCK_ASSET_COUNT = 12
# The factor model inverts a k×k matrix for each period and each asset.
_MAX_FACTOR_COUNT = 20
# A lower residual correlation is too small to affect the imputation.
_MIN_RESIDUAL_CORRELATION = 0.25
# This significance level gives less than one false positive in a million pairs.
_MIN_CORRELATION_STANDARD_ERRORS = 5.0
# The search for correlated pairs costs O(N²), so a larger universe uses only the factors.
_MAX_SEARCH_ASSET_COUNT = 10_000
# The search computes this many rows of the correlation matrix at a time, to bound memory.
_SEARCH_CHUNK_ROW_COUNT = 1_000
# Each period's variance scale pools about this many residuals from it and adjacent periods.
_POOLED_RESIDUAL_COUNT = 100

type _CorrelatedBlock = tuple[IntArray, FloatArray, GaussianFit]
"""The column indices of a block, their residual volatilities and their joint fit."""


@dataclass(frozen=True, eq=False)
class Imputation:
    """Imputed returns and the distribution of their errors.

    `returns` (T×N) holds the conditional mean of each missing return. The other fields describe the
    errors for the columns `column_order`, in units of `scale`. `independent_variances` holds the
    specific variances of the assets in no block, and `variance_scale` each period's specific
    variance relative to the average.
    """

    returns: FloatArray
    column_order: IntArray
    scale: FloatArray
    is_missing: BoolArray
    factor_fit: FactorFit | None
    correlated_blocks: list[_CorrelatedBlock]
    independent_variances: FloatArray
    variance_scale: FloatArray

    def compute_scatter(self, period_weights: FloatArray) -> Scatter:
        """Return the expected scatter of the complete data. `period_weights` sums to 1."""
        scaled_weights = period_weights * self.variance_scale
        diagonal_correction = self.independent_variances * (scaled_weights @ self.is_missing)
        row_blocks = [np.zeros((0, len(diagonal_correction)))]
        if self.factor_fit is not None:
            rows, factor_diagonal = self.factor_fit.compute_covariance_correction(
                self.is_missing, period_weights
            )
            row_blocks.append(rows)
            diagonal_correction += factor_diagonal
        for block_indices, volatilities, fit in self.correlated_blocks:
            rows = fit.compute_correction_rows(scaled_weights)
            row_blocks.append(np.zeros((len(rows), len(diagonal_correction))))
            row_blocks[-1][:, block_indices] = rows * volatilities
        correction_rows = self._restore_columns(np.vstack(row_blocks))
        return Scatter.from_returns(
            self.returns,
            period_weights,
            correction_rows,
            self._restore_columns(np.sqrt(diagonal_correction)) ** 2,
        )

    def draw_returns(self, rng: np.random.Generator) -> FloatArray:
        """Return the T×N returns with missing values drawn from their conditional distribution."""
        errors = rng.standard_normal(self.is_missing.shape) * np.sqrt(self.independent_variances)
        for block_indices, volatilities, fit in self.correlated_blocks:
            errors[:, block_indices] = fit.draw_errors(rng) * volatilities
        errors *= np.sqrt(self.variance_scale)[:, None]
        if self.factor_fit is not None:
            errors += self.factor_fit.draw_errors(rng)
        errors = self._restore_columns(errors * self.is_missing)
        # Rescale each asset's errors so that its sample variance equals the expected variance.
        period_count = len(errors)
        scatter = self.compute_scatter(np.full(period_count, 1 / period_count))
        expected_squares = (period_count - 1) * (
            (scatter.root[period_count:] ** 2).sum(axis=0) + scatter.diagonal_correction
        )
        centered_errors = errors - errors.mean(axis=0)
        squares = (centered_errors**2).sum(axis=0)
        cross_products = (centered_errors * self.returns).sum(axis=0)
        error_scale = np.sqrt(cross_products**2 + squares * expected_squares) - cross_products
        safe_squares = np.where(squares > 0, squares, 1.0)
        sampled_returns: FloatArray = self.returns + errors * error_scale / safe_squares
        return sampled_returns

    def _restore_columns(self, values: FloatArray) -> FloatArray:
        """Return standardized columns in the original column order and units."""
        restored = np.zeros((*values.shape[:-1], self.returns.shape[1]))
        restored[..., self.column_order] = values * self.scale
        return restored


def impute_returns(returns: FloatArray) -> Imputation:
    """Impute T×N `returns`, NaN where missing. Each column needs at least 2 observed returns."""
    is_missing = np.isnan(returns)
    means, scale = np.nanmean(returns, axis=0), np.nanstd(returns, axis=0)
    imputed = np.where(is_missing, means, returns)
    # Sort by decreasing history length, then by volatility, to be independent of the input order.
    column_order = np.lexsort((scale, is_missing.sum(axis=0)))
    min_returns = np.nanmin(returns, axis=0)
    is_constant = min_returns == np.nanmax(returns, axis=0)
    imputed[:, is_constant] = min_returns[is_constant]
    column_order = column_order[~is_constant[column_order]]
    is_missing, means, scale = is_missing[:, column_order], means[column_order], scale[column_order]
    values = (imputed[:, column_order] - means) / scale

    period_count, asset_count = values.shape
    factor_fit, correlated_blocks = None, []
    independent_variances = np.zeros(asset_count)
    variance_scale = np.ones(period_count)
    conditional_means = np.zeros_like(values)
    if is_missing.any() and asset_count <= _MAX_GAUSSIAN_ASSET_COUNT:
        one_factor_fit = fit_factor_model(values, is_missing, 1)
        prior_covariance = one_factor_fit.loadings @ one_factor_fit.loadings.T + np.diag(
            one_factor_fit.specific_variances
        )
        gaussian_fit = fit_gaussian_model(values, is_missing, prior_covariance)
        variance_scale = _estimate_variance_scale(
            np.where(is_missing, 0.0, values - one_factor_fit.fitted), ~is_missing
        )
        volatilities = np.sqrt((~is_missing).sum(axis=0) / (variance_scale @ ~is_missing))
        correlated_blocks = [(np.arange(asset_count), volatilities, gaussian_fit)]
        conditional_means = gaussian_fit.imputed
    elif is_missing.any():
        factor_fit = fit_factor_model(
            values, is_missing, min(_MAX_FACTOR_COUNT, asset_count // 4, 1 + period_count // 10)
        )
        conditional_means, independent_variances, variance_scale, correlated_blocks = (
            _fit_residuals(values, is_missing, factor_fit)
        )
    imputed[:, column_order] = np.where(
        is_missing, means + scale * conditional_means, imputed[:, column_order]
    )
    return Imputation(
        imputed,
        column_order,
        scale,
        is_missing,
        factor_fit,
        correlated_blocks,
        independent_variances,
        variance_scale,
    )


def _fit_residuals(
    values: FloatArray, is_missing: BoolArray, factor_fit: FactorFit
) -> tuple[FloatArray, FloatArray, FloatArray, list[_CorrelatedBlock]]:
    """Return the conditional means, independent variances, variance scale and correlated blocks."""
    is_observed = ~is_missing
    volatilities = np.sqrt(factor_fit.specific_variances)
    residuals = np.where(is_missing, 0.0, values - factor_fit.fitted) / volatilities
    variance_scale = _estimate_variance_scale(residuals, is_observed)
    independent_variances = (
        factor_fit.specific_variances * is_observed.sum(axis=0) / (variance_scale @ is_observed)
    )
    conditional_means, correlated_blocks = factor_fit.fitted.copy(), []
    volatility_scale = np.sqrt(variance_scale)[:, None]
    for block_indices in _find_correlated_blocks(residuals, is_missing, factor_fit):
        fit = fit_gaussian_model(
            residuals[:, block_indices] / volatility_scale,
            is_missing[:, block_indices],
            np.eye(len(block_indices)),
        )
        conditional_means[:, block_indices] += (
            fit.imputed * volatility_scale * volatilities[block_indices]
        )
        independent_variances[block_indices] = 0.0
        correlated_blocks.append((block_indices, volatilities[block_indices], fit))
    return conditional_means, independent_variances, variance_scale, correlated_blocks


def _estimate_variance_scale(residuals: FloatArray, is_observed: BoolArray) -> FloatArray:
    """Return each period's relative mean squared residual: specific risk rises in a crisis."""
    # With fewer than 3 observed assets, the residuals are mostly estimation error of the scores.
    is_informative = is_observed.sum(axis=1) >= 3
    squares = residuals**2 * is_informative[:, None]
    is_observed = is_observed & is_informative[:, None]
    half_width = min(
        _POOLED_RESIDUAL_COUNT // (2 * is_observed.shape[1]), (len(is_observed) - 1) // 2
    )
    window = np.ones(2 * half_width + 1)
    observation_counts = np.convolve(is_observed.sum(axis=1), window, "same")
    variance_scale = np.ones(len(squares))
    # An asset observed only in low-volatility periods has an underestimated variance, so alternate
    # between estimating the asset variances and the period scales.
    for _ in range(3):
        sums_of_squares = squares.sum(axis=0)
        precisions = np.divide(
            variance_scale @ is_observed,
            sums_of_squares,
            np.zeros(len(sums_of_squares)),
            where=sums_of_squares > 0,
        )
        variance_scale = (np.convolve(squares @ precisions, window, "same") + 1) / (
            observation_counts + 1
        )
    return variance_scale


def _find_correlated_blocks(
    residuals: FloatArray, is_missing: BoolArray, factor_fit: FactorFit
) -> list[IntArray]:
    """Return blocks around the incomplete assets, by size-limited single-linkage clustering."""
    asset_count = residuals.shape[1]
    if asset_count > _MAX_SEARCH_ASSET_COUNT:
        return []
    observation_counts = len(is_missing) - is_missing.sum(axis=0)
    # Estimated scores absorb specific noise, which biases residual correlations downward.
    bias_loadings = factor_fit.loadings @ np.linalg.cholesky(
        factor_fit.score_covariances.mean(axis=0)
    )
    bias_loadings /= np.sqrt(factor_fit.specific_variances)[:, None]
    edges: list[tuple[float, int, int]] = []
    for start in range(
        np.count_nonzero(observation_counts == len(is_missing)),
        asset_count,
        _SEARCH_CHUNK_ROW_COUNT,
    ):
        stop = min(start + _SEARCH_CHUNK_ROW_COUNT, asset_count)
        overlap_counts = observation_counts[start:stop, None]
        correlations = residuals[:, start:stop].T @ residuals[:, :stop] / overlap_counts
        correlations = np.tril(
            np.abs(correlations + bias_loadings[start:stop] @ bias_loadings[:stop].T), start - 1
        )
        i, j = np.nonzero(
            correlations
            > np.maximum(
                _MIN_RESIDUAL_CORRELATION,
                _MIN_CORRELATION_STANDARD_ERRORS / np.sqrt(overlap_counts),
            )
        )
        edges += zip(correlations[i, j].tolist(), (i + start).tolist(), j.tolist(), strict=True)
    block_by_asset = {asset: [asset] for _, *pair in edges for asset in pair}
    for _, first_asset, second_asset in sorted(edges, reverse=True):
        merged_block = block_by_asset[first_asset] + block_by_asset[second_asset]
        if (
            block_by_asset[first_asset] is not block_by_asset[second_asset]
            and len(merged_block) <= _MAX_BLOCK_ASSET_COUNT
        ):
            block_by_asset.update(dict.fromkeys(merged_block, merged_block))
    return [
        np.array(sorted(block_indices))
        for asset, block_indices in sorted(block_by_asset.items())
        if asset == block_indices[0] and len(block_indices) > 1
    ]

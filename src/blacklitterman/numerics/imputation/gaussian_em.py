"""EM estimation of a multivariate normal model for a few assets with missing returns."""

from dataclasses import dataclass

import numpy as np

from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray

# EM has converged when no imputed return changes by this many standard deviations.
_TOLERANCE_STANDARD_DEVIATIONS = 1e-3
# Non-monotone patterns converge in about ten iterations. Only histories with almost no overlap
# reach this limit.
_MAX_ITERATION_COUNT = 200


@dataclass(frozen=True, eq=False)
class GaussianFit:
    """The conditional distribution of the missing values.

    `imputed` is T×n. Its errors in period t have the covariance
    ``error_covariances[pattern_indices[t]]``, one matrix for each missingness pattern.
    """

    imputed: FloatArray
    error_covariances: FloatArray
    pattern_indices: IntArray

    def compute_correction_rows(self, period_weights: FloatArray) -> FloatArray:
        """Return rows R such that R'R is the weighted sum over time of the error covariances."""
        total_covariance = np.tensordot(
            np.bincount(self.pattern_indices, period_weights, len(self.error_covariances)),
            self.error_covariances,
            1,
        )
        incomplete_indices = np.flatnonzero(total_covariance.diagonal() > 0)
        eigenvalues, eigenvectors = np.linalg.eigh(
            total_covariance[np.ix_(incomplete_indices, incomplete_indices)]
        )
        rows = np.zeros((len(incomplete_indices), len(total_covariance)))
        rows[:, incomplete_indices] = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.0))).T
        return rows

    def draw_errors(self, rng: np.random.Generator) -> FloatArray:
        """Return one T×n draw of the imputation errors."""
        pattern_masks = np.einsum("uii->ui", self.error_covariances) > 0
        roots = np.linalg.cholesky(
            self.error_covariances + np.eye(pattern_masks.shape[1]) * ~pattern_masks[:, None]
        )
        normals = rng.standard_normal(self.imputed.shape) * pattern_masks[self.pattern_indices]
        errors: FloatArray = np.matvec(roots[self.pattern_indices], normals)
        return errors


def fit_gaussian_model(
    values: FloatArray, is_missing: BoolArray, prior_covariance: FloatArray
) -> GaussianFit:
    """Impute T×n `values` of about unit variance, with columns in decreasing history length.

    Each asset is regressed on the preceding ones, over the periods in which it or a later one is
    observed. A monotone pattern (late starts only) therefore takes one iteration and gives
    Stambaugh's (1997) estimate. A history that is short relative to its regressor count is shrunk
    toward `prior_covariance`, which must be positive definite.
    """
    period_count, asset_count = values.shape
    _, first_periods, pattern_indices = np.unique(
        is_missing @ (1 << np.arange(asset_count)), return_index=True, return_inverse=True
    )
    pattern_masks = is_missing[first_periods]
    # in_regression[u, j] is true if the periods of pattern u enter the regression of asset j.
    in_regression = np.logical_or.accumulate(~pattern_masks[:, ::-1], axis=1)[:, ::-1]
    regression_counts = in_regression.sum(axis=1)[pattern_indices]
    period_groups = [
        (regression_count, np.flatnonzero(regression_counts == regression_count))
        for regression_count in np.unique(regression_counts)
    ]
    pattern_counts = in_regression.T * np.bincount(pattern_indices).astype(float)
    # The prior's weight in pseudo-observations. It equals the regressor count when the observation
    # count does, and decays as the observation count grows.
    prior_counts = np.arange(asset_count) ** 2 / (period_count - is_missing.sum(axis=0))
    is_non_monotone = is_missing & in_regression[pattern_indices]

    fit = _run_e_step(
        values,
        pattern_masks,
        pattern_indices,
        np.zeros(asset_count),
        np.linalg.inv(prior_covariance),
    )
    for _ in range(_MAX_ITERATION_COUNT):
        moments = np.zeros((asset_count, asset_count + 1, asset_count + 1))
        design = np.column_stack([np.ones(period_count), fit.imputed])
        for regression_count, period_indices in period_groups:
            moments[:regression_count] += design[period_indices].T @ design[period_indices]
        moments[:, 1:, 1:] += np.tensordot(pattern_counts, fit.error_covariances, 1)
        moments[:, 1:, 1:] += prior_counts[:, None, None] * prior_covariance
        previous_fit = fit
        fit = _run_e_step(
            values, pattern_masks, pattern_indices, *_run_m_step(moments, prior_counts)
        )
        if (
            not is_non_monotone.any()
            or np.abs(fit.imputed - previous_fit.imputed).max() < _TOLERANCE_STANDARD_DEVIATIONS
        ):
            break
    return fit


def _run_m_step(moments: FloatArray, prior_counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """M-step: return the mean and precision from regressing each asset on the preceding ones."""
    asset_count = len(moments)
    asset_indices = np.arange(asset_count)
    is_regressor = np.tri(asset_count, asset_count + 1, dtype=bool)
    normal_matrices = np.where(
        is_regressor[:, :, None] & is_regressor[:, None, :], moments, np.eye(asset_count + 1)
    )
    cross_moments = moments[asset_indices, asset_indices + 1] * is_regressor
    coefficients = np.linalg.solve(normal_matrices, cross_moments[:, :, None])[:, :, 0]
    sums_of_squares = moments[asset_indices, asset_indices + 1, asset_indices + 1]
    residual_sums_of_squares = sums_of_squares - np.vecdot(coefficients, cross_moments)
    whitening = np.eye(asset_count) - coefficients[:, 1:]
    precision = (
        whitening.T * ((moments[:, 0, 0] + prior_counts) / residual_sums_of_squares)
    ) @ whitening
    return np.linalg.solve(whitening, coefficients[:, 0]), precision


def _run_e_step(
    values: FloatArray,
    pattern_masks: BoolArray,
    pattern_indices: IntArray,
    mean: FloatArray,
    precision: FloatArray,
) -> GaussianFit:
    """E-step: return the distribution of the missing values given the observed ones."""
    is_missing_pair = pattern_masks[:, :, None] & pattern_masks[:, None, :]
    error_covariances = (
        np.linalg.inv(np.where(is_missing_pair, precision, np.eye(len(mean)))) * is_missing_pair
    )
    is_missing = pattern_masks[pattern_indices]
    weighted_deviations = np.where(is_missing, 0.0, values - mean) @ precision
    return GaussianFit(
        np.where(
            is_missing,
            mean - np.matvec(error_covariances[pattern_indices], weighted_deviations),
            values,
        ),
        error_covariances,
        pattern_indices,
    )

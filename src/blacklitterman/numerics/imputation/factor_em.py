"""EM estimation of a factor model for many assets with missing returns."""

from dataclasses import dataclass

import numpy as np

from blacklitterman.numerics.covariance_estimators import compute_principal_scores
from blacklitterman.numerics.typing import BoolArray, FloatArray

# EM has converged when no variance changes by more than this many standard errors.
_TOLERANCE_STANDARD_ERRORS = 0.2
# Parameter expansion makes EM converge in a few iterations.
_MAX_ITERATION_COUNT = 10
# A lower bound prevents a Heywood case, in which a factor collapses onto one asset.
_MIN_SPECIFIC_VARIANCE_FRACTION = 0.01
# The score covariances change only with the set of observed assets, so averages over a few time
# blocks approximate them.
_TIME_BLOCK_COUNT = 12


@dataclass(frozen=True, eq=False)
class FactorFit:
    """A fitted model with k factors.

    `fitted` is T×N. ``score_covariances[t]`` is the k×k posterior covariance of the factor scores
    in period t.
    """

    fitted: FloatArray
    loadings: FloatArray
    specific_variances: FloatArray
    score_covariances: FloatArray

    def compute_covariance_correction(
        self, is_missing: BoolArray, period_weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the covariance that score uncertainty adds to the missing returns.

        The result is (rows, diagonal), for the matrix ``rows'rows + diag(diagonal)``. It is
        material when all assets that identify a factor are missing in the same periods.
        """
        rows, diagonal = [], np.zeros(len(self.specific_variances))
        for block in np.array_split(
            np.arange(len(period_weights)), min(_TIME_BLOCK_COUNT, len(period_weights))
        ):
            block_weight = period_weights[block].sum()
            if block_weight > 0 and is_missing[block].any():
                root = np.linalg.cholesky(
                    np.tensordot(
                        period_weights[block] / block_weight, self.score_covariances[block], 1
                    )
                )
                error_loadings = np.sqrt(block_weight) * (self.loadings @ root).T
                missing_fractions = np.minimum(
                    period_weights[block] @ is_missing[block] / block_weight, 1.0
                )
                rows.append(error_loadings * missing_fractions)
                diagonal += (
                    (error_loadings**2).sum(axis=0) * missing_fractions * (1 - missing_fractions)
                )
        return np.vstack([np.zeros((0, len(diagonal))), *rows]), diagonal

    def draw_errors(self, rng: np.random.Generator) -> FloatArray:
        """Return one T×N draw of the errors of `fitted`."""
        normals = rng.standard_normal(self.score_covariances.shape[:2])
        errors: FloatArray = (
            np.matvec(np.linalg.cholesky(self.score_covariances), normals) @ self.loadings.T
        )
        return errors


def fit_factor_model(values: FloatArray, is_missing: BoolArray, max_factor_count: int) -> FactorFit:
    """Fit at most `max_factor_count` factors to T×N standardized `values`, 0 where missing.

    Each period's scores are estimated from the assets observed in it, and each asset's loadings
    from the periods in which it is observed, so a short history is not biased toward zero.
    """
    period_count = len(values)
    incomplete_indices = np.flatnonzero(is_missing.any(axis=0))
    missing_indicators = is_missing[:, incomplete_indices].astype(float)
    observation_counts = period_count - is_missing.sum(axis=0)
    scores = _initialize_scores(values / np.sqrt(observation_counts), max_factor_count) * np.sqrt(
        period_count
    )
    factor_count = scores.shape[1]
    score_covariances = np.zeros((period_count, factor_count, factor_count))
    # The ridge shrinks the loadings of short histories toward zero, except on the first factor.
    ridge = np.outer(
        factor_count**2 / observation_counts, np.r_[0.0, 1e-9, np.ones(factor_count - 1)]
    )[:, None, :]
    ridge = ridge * np.eye(factor_count + 1)
    variances = np.zeros(len(observation_counts))
    expansion = np.eye(factor_count)
    for _ in range(_MAX_ITERATION_COUNT):
        # M-step: regress each asset on the scores over its observed periods.
        design = np.column_stack([np.ones(period_count), scores])
        moments = design[:, :, None] * design[:, None, :]
        moments[:, 1:, 1:] += score_covariances
        normal_matrices = ridge + moments.sum(axis=0)
        normal_matrices[incomplete_indices] -= np.tensordot(missing_indicators.T, moments, 1)
        cross_moments = values.T @ design
        coefficients = np.linalg.solve(normal_matrices, cross_moments[:, :, None])[:, :, 0]
        specific_variances = np.maximum(
            1 - np.vecdot(coefficients, cross_moments) / observation_counts,
            _MIN_SPECIFIC_VARIANCE_FRACTION,
        )
        means, loadings = coefficients[:, 0], coefficients[:, 1:] @ expansion

        # E-step: compute the posterior of each period's scores from its observed assets.
        weighted_loadings = loadings / specific_variances[:, None]
        missing_information = np.tensordot(
            missing_indicators,
            weighted_loadings[incomplete_indices, :, None] * loadings[incomplete_indices, None, :],
            1,
        )
        score_covariances = np.linalg.inv(
            np.eye(factor_count) + weighted_loadings.T @ loadings - missing_information
        )
        offsets = means @ weighted_loadings - missing_indicators @ (
            means[incomplete_indices, None] * weighted_loadings[incomplete_indices]
        )
        scores = np.matvec(score_covariances, values @ weighted_loadings - offsets)
        expansion = _compute_expansion(scores, score_covariances)
        previous_variances = variances
        variances = np.vecdot(loadings, loadings) + specific_variances
        if (np.abs(previous_variances / variances - 1) * np.sqrt(observation_counts / 2))[
            incomplete_indices
        ].max() < _TOLERANCE_STANDARD_ERRORS:
            break
    return FactorFit(means + scores @ loadings.T, loadings, specific_variances, score_covariances)


def _compute_expansion(scores: FloatArray, score_covariances: FloatArray) -> FloatArray:
    """Return the parameter-expansion (PX-EM) matrix by which to multiply the loadings.

    It gives the factors unit variance over the periods that identify them. Plain EM needs hundreds
    of iterations to scale a factor that only short histories identify.
    """
    identity = np.eye(scores.shape[1])
    eigenvalues, eigenvectors = np.linalg.eigh(
        (len(scores) + 1) * identity - score_covariances.sum(axis=0)
    )
    whitening = (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
    eigenvalues, eigenvectors = np.linalg.eigh(
        whitening @ (scores.T @ scores + identity) @ whitening
    )
    expansion: FloatArray = (eigenvectors * np.sqrt(eigenvalues)) @ eigenvectors.T
    return expansion


def _initialize_scores(normalized: FloatArray, max_factor_count: int) -> FloatArray:
    """Return the first principal component and the significant components of its residuals."""
    first_component = normalized @ (normalized.T @ normalized[:, 0])
    for _ in range(10):
        first_component = normalized @ (first_component @ normalized)
        first_component /= np.linalg.norm(first_component)
    residuals = normalized - np.outer(first_component, first_component @ normalized)
    residuals /= np.maximum(
        np.linalg.norm(residuals, axis=0), np.sqrt(_MIN_SPECIFIC_VARIANCE_FRACTION)
    )
    return np.column_stack(
        [
            first_component,
            compute_principal_scores(residuals, len(normalized), max_factor_count - 1),
        ]
    )

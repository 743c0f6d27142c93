"""Validation and repair of correlation matrices."""

import numpy as np
import scipy.linalg

from blacklitterman.numerics.typing import FloatArray

# Rounding error gives a valid singular matrix eigenvalues down to about −1e-13 times the largest. A
# lower eigenvalue than this relative tolerance allows means that the input is indefinite.
_NEGATIVE_EIGENVALUE_TOLERANCE = 1e-11
# The dual gradient is the deviation of the repaired diagonal from 1.
_REPAIR_GRADIENT_TOLERANCE = 1e-10


def compute_correlations(covariance: FloatArray) -> FloatArray:
    """Return the correlation matrix. A zero-variance asset is not scaled, so a valid row is 0."""
    volatilities = np.sqrt(covariance.diagonal())
    scale = np.where(volatilities > 0, volatilities, 1.0)
    return np.asarray(covariance / np.outer(scale, scale))


def find_negative_eigenpair(covariance: FloatArray) -> tuple[float, FloatArray] | None:
    """Return the lowest eigenpair of the correlation matrix if it is negative, otherwise None."""
    matrix = compute_correlations(covariance)
    eigenvalues, eigenvectors = scipy.linalg.eigh(matrix, subset_by_index=(0, 0))
    if eigenvalues[0] >= -_NEGATIVE_EIGENVALUE_TOLERANCE * max(
        np.abs(matrix).sum(axis=1).max(), 1.0
    ):
        return None
    return float(eigenvalues[0]), eigenvectors[:, 0]


def compute_nearest_correlations(matrix: FloatArray) -> FloatArray:
    """Return the correlation matrix nearest to `matrix` in the Frobenius norm.

    The dual problem (Malick, 2004) is smooth and unconstrained: find the diagonal shift for which
    the projection onto the positive semi-definite cone has a unit diagonal.
    """
    from scipy.optimize import minimize

    def project_to_psd_cone(shift: FloatArray) -> FloatArray:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix + np.diag(shift))
        projection: FloatArray = (eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T
        return projection

    def evaluate_dual(shift: FloatArray) -> tuple[float, FloatArray]:
        projection = project_to_psd_cone(shift)
        return float((projection**2).sum() / 2 - shift.sum()), projection.diagonal() - 1

    options = {"gtol": _REPAIR_GRADIENT_TOLERANCE, "ftol": 0.0}
    optimum = minimize(
        evaluate_dual, np.zeros(len(matrix)), jac=True, method="L-BFGS-B", options=options
    )  # type: ignore[call-overload]
    repaired = compute_correlations(project_to_psd_cone(optimum.x))
    return (repaired + repaired.T) / 2


def clip_eigenvalues(matrix: FloatArray, min_eigenvalue: float) -> FloatArray:
    """Return correlations with eigenvalues raised to `min_eigenvalue`, and then rescaled."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    clipped = (eigenvectors * np.maximum(eigenvalues, min_eigenvalue)) @ eigenvectors.T
    return compute_correlations((clipped + clipped.T) / 2)

"""Comparisons of samples, with tolerances that come from their standard errors."""

import numpy as np

# Among the few hundred figures that a test compares, chance gives this once in ten thousand tests.
MAX_STANDARD_ERRORS = 5.0
# What certain views fix has no error but rounding.
ROUNDING_TOLERANCE = 1e-12


def _estimate_moments(sample):
    """The means and covariances, flattened, and their squared standard errors."""
    sample = np.asarray(sample)
    n, centred = len(sample), sample - sample.mean(axis=0)
    covariance, squares = centred.T @ centred / n, centred**2
    spread = squares.T @ squares / n - covariance**2
    values = np.r_[sample.mean(axis=0), covariance.ravel()]
    return values, np.r_[covariance.diagonal(), spread.ravel().clip(0)] / n


def assert_moments(sample, mean, covariance):
    """The independent draws in the rows of `sample` have this mean and covariance."""
    values, variances = _estimate_moments(sample)
    expected = np.r_[np.asarray(mean), np.asarray(covariance).ravel()]
    np.testing.assert_array_less(
        np.abs(values - expected), MAX_STANDARD_ERRORS * variances**0.5 + ROUNDING_TOLERANCE
    )


def assert_same_moments(first, second):
    """Two independent samples have the same mean and covariance."""
    (a, a_variance), (b, b_variance) = _estimate_moments(first), _estimate_moments(second)
    np.testing.assert_array_less(
        np.abs(a - b), MAX_STANDARD_ERRORS * (a_variance + b_variance) ** 0.5 + ROUNDING_TOLERANCE
    )

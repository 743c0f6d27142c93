"""A covariance as FF' + diag(d), the form in which the Lagrangian separates by asset."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.linalg

from blacklitterman.numerics.covariance import Covariance, LowRankCovariance
from blacklitterman.numerics.typing import FloatArray

# The exact form of a dense matrix has one factor for each asset, so its cost is cubic.
_MAX_EXACT_ASSET_COUNT = 150
# The rank of the approximation to a dense matrix, which only selects a start.
_APPROXIMATE_FACTOR_COUNT = 20
_POWER_ITERATION_COUNT = 2
# The smallest usable d, relative to the mean variance.
_MIN_SPECIFIC_RATIO = 1e-8
# In an approximation, each asset keeps at least this share of its variance in d.
_MIN_APPROXIMATE_SPECIFIC_SHARE = 0.02


class FactorForm(NamedTuple):
    """F and d > 0. Only a form that `is_exact` gives a valid bound."""

    F: FloatArray
    d: FloatArray
    is_exact: bool


_CACHE: WeakKeyDictionary[Covariance, list[FactorForm]] = WeakKeyDictionary()


def get_factor_forms(covariance: Covariance) -> list[FactorForm]:
    """Return one or two forms. Draws and explanations reuse them."""
    if covariance not in _CACHE:
        _CACHE[covariance] = _build_factor_forms(covariance)
    return _CACHE[covariance]


def _build_factor_forms(covariance: Covariance) -> list[FactorForm]:
    min_specific = _MIN_SPECIFIC_RATIO * covariance.diagonal.mean()
    if isinstance(covariance, LowRankCovariance):
        F, d, is_exact = covariance.loadings, covariance.specific, True
        if (covariance.signs < 0).any():
            basis, triangle = np.linalg.qr(F)
            values, vectors = np.linalg.eigh((triangle * covariance.signs) @ triangle.T)
            is_positive = values > 1e-12 * values.max()
            F = basis @ vectors[:, is_positive] * np.sqrt(values[is_positive])
            is_exact = bool(values.min() >= -1e-12 * values.max())
        is_exact &= bool(d.min() >= min_specific)
        return [FactorForm(F, np.maximum(d, min_specific), is_exact)]
    scale = np.sqrt(np.maximum(covariance.diagonal, min_specific))
    correlation = covariance.to_dense() / scale / scale[:, None]
    forms = [_approximate_correlation(correlation, scale)]
    if covariance.size <= _MAX_EXACT_ASSET_COUNT:
        values, vectors = scipy.linalg.eigh(correlation)
        if values[0] > _MIN_SPECIFIC_RATIO:
            F = scale[:, None] * vectors * np.sqrt(values - values[0])
            forms.append(FactorForm(F, values[0] * scale**2, is_exact=True))
    return forms


def _approximate_correlation(correlation: FloatArray, scale: FloatArray) -> FactorForm:
    """Return the leading principal components, by subspace iteration from a fixed seed."""
    factor_count = min(_APPROXIMATE_FACTOR_COUNT, max(len(scale) // 8, 1))
    basis = np.random.default_rng(0).standard_normal((len(scale), 2 * factor_count))
    for _ in range(_POWER_ITERATION_COUNT):
        basis = np.linalg.qr(correlation @ basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ correlation @ basis)
    F = basis @ vectors[:, -factor_count:] * np.sqrt(np.maximum(values[-factor_count:], 0.0))
    d = np.maximum(1 - (F**2).sum(axis=1), _MIN_APPROXIMATE_SPECIFIC_SHARE)
    return FactorForm(scale[:, None] * F, d * scale**2, is_exact=False)

"""Σ ~ InverseWishart(T, TS): the uncertainty of a covariance estimate S from T observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from blacklitterman.numerics.typing import FloatArray


@dataclass(frozen=True, eq=False)
class InverseWishart:
    """`factor` is the lower Cholesky factor of S, and `T` is the degrees of freedom."""

    factor: FloatArray
    T: int

    @cached_property
    def _inverse_factor(self) -> FloatArray:
        """C⁻¹, where CC' = TS."""
        inverse: FloatArray = lapack.dtrtri(self.factor, lower=1)[0] / self.T**0.5
        return inverse

    def draw_covariance(self, rng: np.random.Generator) -> FloatArray:
        """Return one draw of Σ, by the Bartlett decomposition."""
        asset_count = len(self.factor)
        bartlett_factor = np.tril(rng.standard_normal((asset_count, asset_count)), -1)
        np.fill_diagonal(bartlett_factor, np.sqrt(rng.chisquare(self.T - np.arange(asset_count))))
        root = solve_triangular(bartlett_factor, self.factor.T, lower=True, check_finite=False)
        return np.ascontiguousarray(self.T * (root.T @ root))

    def solve(self, rng: np.random.Generator, b: FloatArray) -> FloatArray:
        """Return Σ⁻¹b for each row of `b`, with an independent Σ per row that is never formed.

        With y = C⁻¹b, the result is C'⁻¹Wy for a standard Wishart matrix W. W is rotation
        invariant, so Wy is distributed as ‖y‖ times the first column of W, rotated from e₁ to y.
        """
        y = blas.dtrmm(1.0, self._inverse_factor, b.T, lower=1).T
        norms = np.sqrt(np.vecdot(y, y))
        chi_squares, samples = rng.chisquare(self.T, len(y)), rng.standard_normal(y.shape)
        projections = np.vecdot(samples, y) / np.where(norms > 0, norms, 1.0)
        samples *= (np.sqrt(chi_squares) * norms)[:, None]
        y *= (chi_squares - np.sqrt(chi_squares) * projections)[:, None]
        samples += y
        return blas.dtrmm(1.0, self._inverse_factor, samples.T, lower=1, trans_a=1, overwrite_b=1).T

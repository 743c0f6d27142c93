"""The normal distribution nearest to a prior, in relative entropy, with stated moments of picks.

The picks' returns are R·x, where x has unit covariance under the prior. Giving x the covariance W
and moving the other assets by regression gives Σ + L(W − I)L', where L is the covariance of the
assets with x.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from blacklitterman.numerics.covariance import Covariance, DenseCovariance
from blacklitterman.numerics.dual_newton import UnboundedDualError, minimize_dual
from blacklitterman.numerics.linalg import compute_cholesky, solve_cholesky
from blacklitterman.numerics.typing import FloatArray

# Views that leave a portfolio under 1% of its prior volatility make it effectively riskless.
MIN_VARIANCE_RATIO = 1e-4


class CovarianceConstraint(NamedTuple):
    """Cov(first, second) equals `value`, or is at least (`bound` +1) or at most (−1) that.

    `first` and `second` index the picks. `scale` is the product of their target volatilities.
    """

    first: int
    second: int
    value: float
    scale: float
    bound: int


@dataclass(frozen=True, eq=False)
class PickBasis:
    """The picks P, with PΣP' = RR'. The columns of D are the portfolios whose returns are x."""

    R: FloatArray
    R_inverse: FloatArray
    D: FloatArray
    L: FloatArray

    @classmethod
    def from_picks(cls, Sigma: Covariance, P: FloatArray) -> Self:
        """Return the basis of picks that have positive variance. They may be linearly dependent."""
        covariances = Sigma.matvec(P.T)
        V = P @ covariances
        R = DenseCovariance((V + V.T) / 2).root
        R_inverse = np.linalg.inv(R) if R.shape[0] == R.shape[1] else np.linalg.pinv(R)
        return cls(R, R_inverse, P.T @ R_inverse.T, covariances @ R_inverse.T)


@dataclass(frozen=True, eq=False)
class MomentUpdate:
    """A change of x's covariance from I to `W`, and of its mean by `shift`."""

    basis: PickBasis
    W: FloatArray
    shift: FloatArray

    @cached_property
    def _eigenpairs(self) -> tuple[FloatArray, FloatArray]:
        return np.linalg.eigh(self.W)

    @property
    def is_degenerate(self) -> bool:
        return bool(self._eigenpairs[0][0] < MIN_VARIANCE_RATIO)

    def update_covariance(self, Sigma: Covariance) -> Covariance:
        """Return `Sigma` + L(W − I)L'. A factor model stays in factored form."""
        eigenvalues, eigenvectors = self._eigenpairs
        return Sigma.add_low_rank(1.0, self.basis.L @ eigenvectors, eigenvalues - 1)

    def compute_weight_change(self, w: FloatArray, delta: float) -> FloatArray:
        """Return the change in the unconstrained optimum, which is `w` before the update."""
        exposures = w @ self.basis.L
        return self.basis.D @ (np.linalg.solve(self.W, exposures + self.shift / delta) - exposures)

    def compute_covariance_term(
        self, constraint: CovarianceConstraint, multiplier: float, w: FloatArray
    ) -> FloatArray:
        """Return one constraint's part of the change in Σw, from W − I = −W·ΣλₖAₖ."""
        u, v = self.basis.R[[constraint.first, constraint.second]]
        exposures = w @ self.basis.L
        direction = u * (v @ exposures) + v * (u @ exposures)
        return np.asarray(self.basis.L @ (self.W @ direction) * (-multiplier / 2))


def project_covariance(
    R: FloatArray, constraints: list[CovarianceConstraint]
) -> tuple[FloatArray, FloatArray]:
    """Return the W nearest to I at which RWR' meets `constraints`, and their multipliers.

    Each constraint is tr(AₖW) = bₖ or ≤ bₖ. The dual minimizes λ'b − log det(I + ΣλₖAₖ), and W is
    the inverse of that matrix. The multipliers are for Aₖ = (uv' + vu')/2, where u and v are the
    picks' rows of R. Raise `UnboundedDualError` if there is no solution.
    """
    firsts, seconds, values, scales, bounds = map(np.array, zip(*constraints, strict=True))
    if not scales.all():
        raise UnboundedDualError(np.zeros(len(scales)))
    row_scales = np.where(bounds > 0, -1, 1) / scales
    U, V, b = R[firsts] * row_scales[:, None], R[seconds], values * row_scales
    identity = np.eye(R.shape[1])

    def evaluate_dual(multipliers: FloatArray) -> tuple[float, FloatArray]:
        half = (U.T * (multipliers / 2)) @ V
        if (factor := compute_cholesky(identity + half + half.T)) is None:
            return np.inf, identity
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        return float(multipliers @ b - log_determinant), solve_cholesky(factor, identity)

    def differentiate_dual(W: FloatArray) -> tuple[FloatArray, Callable[[], FloatArray]]:
        UW = U @ W
        cross = UW @ V.T
        return b - cross.diagonal(), lambda: ((UW @ U.T) * (V @ W @ V.T) + cross * cross.T) / 2

    multipliers, W = minimize_dual(evaluate_dual, differentiate_dual, bounds != 0)
    return (W + W.T) / 2, multipliers * row_scales

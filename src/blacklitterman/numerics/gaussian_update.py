"""The Gaussian posterior of the mean return, computed from K×K systems for K view rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.innovation import InnovationCovariance
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.typing import FloatArray, IntArray, RowMatrix

# Views with zero error variance are consistent if their residual is below this fraction of the
# largest return.
_CONSISTENCY_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class GaussianUpdate:
    """The prior μ ~ N(Π, τΣ) conditioned on the views Q = Pμ + ε, where ε ~ N(0, Ω).

    `Omega` is a vector of variances or a K×K matrix. `innovation` is e = Q − PΠ, `B` is its
    covariance, and z = B⁻¹e.
    """

    Sigma: Covariance
    Pi: FloatArray
    tau: float
    P: RowMatrix
    Omega: FloatArray
    B: InnovationCovariance
    innovation: FloatArray

    @cached_property
    def z(self) -> FloatArray:
        return self.B.solve(self.innovation)

    @cached_property
    def active_direction(self) -> FloatArray:
        """d = τP'z. The mean shifts by Σd, and the unconstrained weights by d/δ."""
        return self.tau * (self.z @ self.P)

    @cached_property
    def mean(self) -> FloatArray:
        return self.Pi + self.Sigma.matvec(self.active_direction)

    @cached_property
    def gain(self) -> FloatArray:
        """The K×N Kalman gain τB⁻¹PΣ: the derivative of the mean by each row's innovation."""
        return self.tau * self.B.solve(self.Sigma.matvec(to_dense(self.P).T).T)

    @cached_property
    def M(self) -> Covariance:
        """The posterior covariance of the mean."""
        return self._compute_covariance(self.tau)

    @cached_property
    def predictive(self) -> Covariance:
        """The posterior predictive covariance of returns, Σ + M."""
        return self._compute_covariance(1 + self.tau)

    def compute_mean_variance(self, w: FloatArray) -> float:
        """Return w'Mw without forming M."""
        covariances = self.tau * self.Sigma.matvec(w)
        view_covariances = self.P @ covariances
        return max(float(w @ covariances - view_covariances @ self.B.solve(view_covariances)), 0.0)

    def find_contradictory_rows(self) -> IntArray:
        """Return the indices of the inconsistent rows with zero error variance, if any."""
        if not self.B.singular:
            return np.arange(0)
        view_errors = self.Omega * self.z if self.Omega.ndim == 1 else self.Omega @ self.z
        residuals = np.abs(self.innovation - self.P @ (self.mean - self.Pi) - view_errors)
        scale = max(np.abs(self.innovation).max(), np.abs(self.Pi).max())
        return np.flatnonzero(
            residuals > max(_CONSISTENCY_TOLERANCE * scale, 1e-6 * residuals.max())
        )

    def _compute_covariance(self, scale: float) -> Covariance:
        """Return scale·Σ − τ²ΣP'B⁻¹PΣ."""
        precision = self.B.solve(np.eye(len(self.innovation)))
        eigenvalues, eigenvectors = np.linalg.eigh((precision + precision.T) / 2)
        columns = self.Sigma.matvec(to_dense(self.P).T @ eigenvectors)
        return self.Sigma.add_low_rank(scale, self.tau * columns, -eigenvalues)


def compute_implied_returns(delta: float, Sigma: Covariance, w: FloatArray) -> FloatArray:
    """Π = δΣw, the excess returns that make w optimal."""
    return delta * Sigma.matvec(w)

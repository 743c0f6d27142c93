"""Which inequality views bind at the posterior mode, and which views are redundant.

With B = τPΣP' + Ω and e = Q − PΠ, the mode has the multipliers z that minimize ½z'Bz − e'z,
with z ≥ 0 on the rows that state Pμ ≥ Q. A row with z = 0 has no effect, and the others act as
equalities.
"""

import numpy as np

from blacklitterman.numerics.covariance import RANK_TOLERANCE, Covariance, DenseCovariance
from blacklitterman.numerics.innovation import build_innovation_covariance
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray, RowMatrix

# A bound that is missed by less than this many standard deviations is satisfied.
_SLACK_TOLERANCE = 1e-9


def find_binding_rows(
    Sigma: Covariance,
    tau: float,
    P: RowMatrix,
    Omega: FloatArray,
    innovation: FloatArray,
    is_inequality: BoolArray,
) -> IntArray:
    """Return the inequality rows with z > 0.

    If certain rows are infeasible, return the support of a Farkas certificate, whose rows then
    contradict each other as equalities too.
    """
    rows, equalities = np.flatnonzero(is_inequality), np.flatnonzero(~is_inequality)
    C, residuals = tau * Sigma.cross_covariance(P[rows], P[rows]), innovation[rows]
    C[np.diag_indices_from(C)] += Omega[rows]
    scales = np.sqrt(np.where(C.diagonal() > 0, C.diagonal(), 1.0))
    if len(equalities):
        cross, regression = _regress_on_views(Sigma, tau, P[equalities], Omega[equalities], P[rows])
        C, residuals = C - cross.T @ regression, residuals - innovation[equalities] @ regression
    residuals = residuals / scales - _SLACK_TOLERANCE
    if len(rows) == 1 or residuals.max() <= 0:
        return np.compress(residuals > 0, rows)
    C = (C + C.T) / (2 * np.outer(scales, scales))
    is_determined = C.diagonal() <= RANK_TOLERANCE
    C[is_determined] = C[:, is_determined] = 0.0
    return np.compress(_solve_least_distance(DenseCovariance(C).root, residuals) > 0, rows)


def find_determined_rows(Sigma: Covariance, P: RowMatrix, Omega: FloatArray) -> IntArray:
    """Return the rows with Ω > 0 whose value the rows with Ω = 0 already fix."""
    certain, rows = np.flatnonzero(Omega == 0), np.flatnonzero(Omega > 0)
    variances = Sigma.compute_variances(P[rows])
    cross, regression = _regress_on_views(Sigma, 1.0, P[certain], Omega[certain], P[rows])
    explained = np.einsum("ij,ij->j", cross, regression)
    is_determined = (variances > 0) & (variances - explained <= RANK_TOLERANCE * variances)
    return np.compress(is_determined, rows)


def _regress_on_views(
    Sigma: Covariance, tau: float, P: RowMatrix, Omega: FloatArray, others: RowMatrix
) -> tuple[FloatArray, FloatArray]:
    """Return the covariance of the views (P, Ω) with the rows `others`, and B⁻¹ times it."""
    B = build_innovation_covariance(Sigma, tau, P, np.zeros(len(Omega)), Omega)[0]
    cross = tau * Sigma.cross_covariance(P, others)
    return cross, B.solve(cross)


def _solve_least_distance(G: FloatArray, h: FloatArray) -> FloatArray:
    """Return a positive multiple of the multipliers of min ‖x‖ subject to Gx ≥ h.

    This is Lawson and Hanson's reduction to non-negative least squares.
    """
    # Deferred: scipy.optimize is slow to import, and one inequality does not need it.
    from scipy.optimize import nnls

    target = np.zeros(G.shape[1] + 1)
    target[-1] = 1.0
    multipliers: FloatArray = nnls(np.vstack([G.T, h / np.abs(h).max()]), target)[0]
    return multipliers

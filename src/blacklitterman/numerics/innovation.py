"""The innovation covariance B = τPΣP' + Ω of the views, and linear solves with it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from blacklitterman.numerics.covariance import (
    RANK_TOLERANCE,
    Covariance,
    DenseCovariance,
    LowRankCovariance,
)
from blacklitterman.numerics.typing import FloatArray, IntArray, RowMatrix

# Below this row count a dense B takes a few milliseconds, so exploiting structure saves nothing.
_MIN_STRUCTURED_ROW_COUNT = 500


class InnovationCovariance(Protocol):
    """A positive semi-definite K×K matrix."""

    @property
    def singular(self) -> bool:
        """Whether views with zero error variance are redundant or contradictory."""

    def solve(self, b: FloatArray, /) -> FloatArray:
        """Return a solution of Bx = b, if one exists."""


@dataclass(frozen=True, eq=False)
class _BlockInnovationCovariance:
    """B in block form, for a factor model in which most views are on a single asset.

    The block B₁₁ of the single-asset rows keeps the low-rank structure. `regression` is B₁₁⁻¹B₁₂,
    and `schur_complement` is B₂₂ − B₂₁B₁₁⁻¹B₁₂.
    """

    single_asset_rows: IntArray
    other_rows: IntArray
    low_rank_block: LowRankCovariance
    regression: FloatArray
    schur_complement: DenseCovariance

    @property
    def singular(self) -> bool:
        return self.low_rank_block.singular or self.schur_complement.singular

    def solve(self, b: FloatArray) -> FloatArray:
        x = np.empty_like(b)
        x[self.other_rows] = self.schur_complement.solve(
            b[self.other_rows] - self.regression.T @ b[self.single_asset_rows]
        )
        x[self.single_asset_rows] = (
            self.low_rank_block.solve(b[self.single_asset_rows])
            - self.regression @ x[self.other_rows]
        )
        return x


def find_single_asset_rows(Sigma: Covariance, P: RowMatrix) -> IntArray:
    """Return the rows of `P` for B's low-rank block: one single-asset row per distinct asset.

    The result is empty unless `Sigma` is low-rank and `P` is sparse and large.
    """
    if (
        isinstance(P, np.ndarray)
        or not isinstance(Sigma, LowRankCovariance)
        or P.shape[0] < _MIN_STRUCTURED_ROW_COUNT
    ):
        return np.arange(0)
    rows = np.flatnonzero(np.diff(P.indptr) == 1)
    return rows[np.unique(P.indices[P.indptr[rows]], return_index=True)[1]]


def build_innovation_covariance(
    Sigma: Covariance,
    tau: float,
    P: RowMatrix,
    variance_ratios: FloatArray,
    explicit_omega: FloatArray,
) -> tuple[InnovationCovariance, FloatArray, FloatArray]:
    """Return B, the diagonal of V = PΣP', and Ω = ``variance_ratios·τ·diag(V) + explicit_omega``.

    `explicit_omega` is a vector of variances or a K×K matrix, and Ω has the same shape.
    """
    single_asset_rows = find_single_asset_rows(Sigma, P) if explicit_omega.ndim == 1 else ()
    if len(single_asset_rows) and isinstance(Sigma, LowRankCovariance):
        variances = Sigma.compute_variances(P)
        Omega = variance_ratios * tau * variances + explicit_omega
        return (
            _build_block_covariance(Sigma, tau, P, Omega, np.asarray(single_asset_rows)),
            variances,
            Omega,
        )
    V = Sigma.cross_covariance(P, P)
    variances = V.diagonal().copy()
    B = np.ascontiguousarray(tau * V)
    Omega = variance_ratios * tau * variances
    B.ravel()[:: len(B) + 1] += Omega + (explicit_omega if explicit_omega.ndim == 1 else 0)
    if explicit_omega.ndim == 1:
        return DenseCovariance(B), variances, Omega + explicit_omega
    return DenseCovariance(B + explicit_omega), variances, np.diag(Omega) + explicit_omega


def _build_block_covariance(
    Sigma: LowRankCovariance,
    tau: float,
    P: RowMatrix,
    Omega: FloatArray,
    single_asset_rows: IntArray,
) -> _BlockInnovationCovariance:
    other_rows = np.setdiff1d(np.arange(len(Omega)), single_asset_rows)
    P_single, P_other = P[single_asset_rows], P[other_rows]
    specific_variances = tau * (P_single**2 @ Sigma.specific) + Omega[single_asset_rows]
    low_rank_block = LowRankCovariance(
        np.sqrt(tau) * (P_single @ Sigma.loadings), specific_variances, Sigma.signs
    )
    cross_block = tau * Sigma.cross_covariance(P_single, P_other)
    dense_block = tau * Sigma.cross_covariance(P_other, P_other) + np.diag(Omega[other_rows])
    regression = low_rank_block.solve(cross_block)
    schur_complement = dense_block - cross_block.T @ regression
    is_redundant = schur_complement.diagonal() <= RANK_TOLERANCE * dense_block.diagonal()
    schur_complement[is_redundant] = schur_complement[:, is_redundant] = 0.0
    return _BlockInnovationCovariance(
        single_asset_rows,
        other_rows,
        low_rank_block,
        regression,
        DenseCovariance((schur_complement + schur_complement.T) / 2),
    )

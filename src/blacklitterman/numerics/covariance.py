"""Dense and low-rank covariance matrices with a common interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import scipy.linalg
from scipy.linalg import blas
from scipy.sparse import csr_array

from blacklitterman.numerics.linalg import (
    compute_cholesky,
    multiply_matrices,
    solve_cholesky,
    to_dense,
)
from blacklitterman.numerics.typing import FloatArray, IntArray, RowMatrix

# A variance fraction below this is rounding error: duplicate funds leave a residual fraction of
# about 1e-16, and the most similar distinct funds about 1e-5.
RANK_TOLERANCE = 1e-11
# Above this size, a dense preconditioner uses a Nyström sketch to avoid a full factorization.
_MAX_EXACT_PRECONDITIONER_SIZE = 220
# The number of dominant directions that the sketch retains.
_SKETCH_RANK = 20
# Residual covariances are retained only among assets whose residual variance exceeds this fraction
# of the added diagonal. For the other assets, the diagonal dominates.
_MIN_COUPLED_VARIANCE_RATIO = 0.1


class Covariance(ABC):
    """A positive semi-definite N×N matrix Σ. Operands have the shape (N,) or (N, k)."""

    @property
    @abstractmethod
    def diagonal(self) -> FloatArray:
        """The variances."""

    @property
    @abstractmethod
    def singular(self) -> bool:
        """Whether a nonzero portfolio has zero variance."""

    @abstractmethod
    def matvec(self, x: FloatArray) -> FloatArray:
        """Return Σx."""

    @abstractmethod
    def solve(self, b: FloatArray) -> FloatArray:
        """Return Σ⁻¹b, or Σ⁺b (the pseudo-inverse) if Σ is singular."""

    @abstractmethod
    def to_dense(self) -> FloatArray:
        """Return Σ as an N×N array, which the caller must not modify."""

    @abstractmethod
    def get_block(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return Σ[rows][:, columns] as a new array."""

    @abstractmethod
    def cross_covariance(self, P: RowMatrix, R: RowMatrix) -> FloatArray:
        """Return PΣR', the covariances between the portfolios in the rows of `P` and `R`."""

    @abstractmethod
    def compute_variances(self, P: RowMatrix) -> FloatArray:
        """Return the diagonal of PΣP'."""

    @abstractmethod
    def take(self, asset_indices: IntArray) -> Self:
        """Return the principal submatrix for `asset_indices`."""

    @abstractmethod
    def add_low_rank(self, scale: float, columns: FloatArray, weights: FloatArray) -> Self:
        """Return ``scale·Σ + columns·diag(weights)·columns'``, which must be semi-definite."""

    @abstractmethod
    def add_scaled(self, scale: float, other: Covariance, other_scale: float) -> Self:
        """Return ``scale·Σ + other_scale·other``, where `other` has the same class."""

    @abstractmethod
    def add_ridge(self, ridge: float) -> Self:
        """Return Σ + ridge·I."""

    @abstractmethod
    def build_preconditioner(self, diagonal: FloatArray) -> Callable[[FloatArray], FloatArray]:
        """Return a solver for Σ + diag(diagonal). It is approximate for a large dense Σ."""

    @abstractmethod
    def draw_normals(self, rng: np.random.Generator, draw_count: int) -> FloatArray:
        """Return independent draws from N(0, Σ), with the shape (draw_count, N)."""

    @property
    def size(self) -> int:
        return len(self.diagonal)

    def compute_variance(self, x: FloatArray) -> float:
        """Return x'Σx, clipped at zero."""
        return max(float(x @ self.matvec(x)), 0.0)


@dataclass(frozen=True, eq=False)
class DenseCovariance(Covariance):
    """A covariance stored as a symmetric C-contiguous array."""

    matrix: FloatArray

    @cached_property
    def diagonal(self) -> FloatArray:
        return self.matrix.diagonal().copy()

    @cached_property
    def factor(self) -> FloatArray | None:
        """The lower Cholesky factor, or None if Σ is numerically singular."""
        factor = compute_cholesky(self.matrix)
        if factor is None or (factor.diagonal() ** 2 <= RANK_TOLERANCE * self.diagonal).any():
            return None
        return factor

    @cached_property
    def root(self) -> FloatArray:
        """A matrix square root R of shape (N, rank), with RR' = Σ."""
        if self.factor is not None:
            return self.factor
        # Compute the rank from the correlations, so that a low variance is not treated as zero.
        volatilities = np.sqrt(self.diagonal)
        scale = np.where(volatilities > 0, volatilities, 1.0)
        eigenvalues, eigenvectors = scipy.linalg.eigh(
            self.matrix / np.outer(scale, scale), driver="evd"
        )
        is_nonzero = eigenvalues > RANK_TOLERANCE
        return np.asarray(
            volatilities[:, None] * eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])
        )

    @cached_property
    def _range_eigenpairs(self) -> tuple[FloatArray, FloatArray]:
        """The eigenvectors that span the range of Σ, and their eigenvalues."""
        eigenvectors, singular_values, _ = scipy.linalg.svd(self.root, full_matrices=False)
        return eigenvectors, singular_values**2

    @property
    def singular(self) -> bool:
        return self.factor is None

    def matvec(self, x: FloatArray) -> FloatArray:
        # Both calls use SciPy's thread pool, as LAPACK does. dsymv reads only one triangle.
        if x.ndim == 1:
            return blas.dsymv(1.0, self.matrix.T, x)
        return multiply_matrices(self.matrix, x)

    def solve(self, b: FloatArray) -> FloatArray:
        if self.factor is not None:
            return solve_cholesky(self.factor, b)
        eigenvectors, eigenvalues = self._range_eigenpairs
        return (eigenvectors / eigenvalues) @ (eigenvectors.T @ b)

    def to_dense(self) -> FloatArray:
        return self.matrix

    def get_block(self, rows: IntArray, columns: IntArray) -> FloatArray:
        if len(columns) < len(rows):
            return self.get_block(columns, rows).T
        return self.matrix.take(rows, axis=0).take(columns, axis=1)

    def cross_covariance(self, P: RowMatrix, R: RowMatrix) -> FloatArray:
        return np.asarray(P @ (R @ self.matrix).T)

    def compute_variances(self, P: RowMatrix) -> FloatArray:
        return np.asarray((P * (P @ self.matrix)).sum(axis=1))

    def take(self, asset_indices: IntArray) -> Self:
        return type(self)(self.get_block(asset_indices, asset_indices))

    def add_low_rank(self, scale: float, columns: FloatArray, weights: FloatArray) -> Self:
        matrix = scale * self.matrix + (columns * weights) @ columns.T
        matrix = (matrix + matrix.T) / 2
        # A view with zero error variance cancels a variance up to rounding error.
        is_canceled = matrix.diagonal() <= RANK_TOLERANCE * scale * self.diagonal
        matrix[is_canceled] = matrix[:, is_canceled] = 0.0
        return type(self)(matrix)

    def add_scaled(self, scale: float, other: Covariance, other_scale: float) -> Self:
        return type(self)(scale * self.matrix + other_scale * other.to_dense())

    def add_ridge(self, ridge: float) -> Self:
        return type(self)(self.matrix + ridge * np.eye(self.size))

    @cached_property
    def _sketch(self) -> tuple[FloatArray, FloatArray]:
        """The Nyström factor U, with Σ − UU' semi-definite, and the diagonal of Σ − UU'."""
        scale = (
            1 / np.sqrt(np.maximum(self.diagonal, RANK_TOLERANCE * self.diagonal.max()))[:, None]
        )
        test_matrix = np.random.default_rng(0).standard_normal((self.size, _SKETCH_RANK))
        for _ in range(2):
            test_matrix = np.linalg.qr(scale * self.matvec(scale * test_matrix))[0]
        range_sample = self.matvec(scale * test_matrix)
        eigenvalues, eigenvectors = np.linalg.eigh((scale * test_matrix).T @ range_sample)
        U = range_sample @ (eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-9 * eigenvalues[-1])))
        return U, np.maximum(self.diagonal - np.vecdot(U, U), 0.0)

    def build_preconditioner(self, diagonal: FloatArray) -> Callable[[FloatArray], FloatArray]:
        if self.size <= _MAX_EXACT_PRECONDITIONER_SIZE:
            return partial(solve_cholesky, _factorize_with_diagonal(self.matrix.copy(), diagonal))
        # Drop the off-diagonal entries of Σ − UU' for assets where `diagonal` dominates, and add
        # UU' back with the Woodbury identity.
        U, residual_variances = self._sketch
        coupled_indices = np.flatnonzero(
            residual_variances > _MIN_COUPLED_VARIANCE_RATIO * diagonal
        )
        factor = _factorize_with_diagonal(
            self.get_block(coupled_indices, coupled_indices)
            - U[coupled_indices] @ U[coupled_indices].T,
            diagonal[coupled_indices],
        )

        def solve_residual(b: FloatArray) -> FloatArray:
            x: FloatArray = (b.T / (residual_variances + diagonal)).T
            x[coupled_indices] = solve_cholesky(factor, b[coupled_indices])
            return x

        solved_sketch = solve_residual(U)
        capacitance_factor = _factorize_with_diagonal(U.T @ solved_sketch, np.ones(_SKETCH_RANK))
        return lambda b: (
            solve_residual(b)
            - solved_sketch @ solve_cholesky(capacitance_factor, solved_sketch.T @ b)
        )

    def draw_normals(self, rng: np.random.Generator, draw_count: int) -> FloatArray:
        normals = rng.standard_normal((draw_count, self.root.shape[1]))
        if self.factor is None:
            return multiply_matrices(normals, self.root.T)
        return blas.dtrmm(1.0, self.factor, normals.T, lower=1, overwrite_b=1).T


def _factorize_with_diagonal(matrix: FloatArray, diagonal: FloatArray) -> FloatArray:
    """Return the Cholesky factor of ``matrix + diag(diagonal)``. Overwrites `matrix`."""
    matrix.ravel()[:: len(matrix) + 1] += diagonal
    if (factor := compute_cholesky(matrix, overwrite=True)) is None:
        raise np.linalg.LinAlgError
    return factor


@dataclass(frozen=True, eq=False)
class LowRankCovariance(Covariance):
    """Σ = ``loadings·diag(signs)·loadings' + diag(specific)``, stored in factored form.

    `specific` holds the specific variances. In a factor model (`from_loadings`) every sign is +1.
    Conditioning on views appends columns with the sign −1.
    """

    loadings: FloatArray
    specific: FloatArray
    signs: FloatArray

    @classmethod
    def from_loadings(cls, loadings: FloatArray, specific: FloatArray) -> Self:
        """Build a factor model from N×k loadings on uncorrelated factors of unit variance."""
        return cls(np.ascontiguousarray(loadings), specific, np.ones(loadings.shape[1]))

    @cached_property
    def diagonal(self) -> FloatArray:
        factor_part: FloatArray = np.einsum("ij,ij,j->i", self.loadings, self.loadings, self.signs)
        return np.maximum(factor_part + self.specific, 0.0)

    @cached_property
    def _woodbury_system(self) -> tuple[FloatArray, IntArray, FloatArray, FloatArray]:
        """The Woodbury capacitance matrix, bordered by the assets with zero specific variance.

        The tuple holds the specific precisions, the indices of those assets, an orthonormal basis
        of the range of their loadings, and the bordered matrix.
        """
        has_specific_variance = self.specific > RANK_TOLERANCE * self.diagonal
        precision = np.divide(
            1.0, self.specific, out=np.zeros(self.size), where=has_specific_variance
        )
        zero_specific_indices = np.flatnonzero(~has_specific_variance)
        scaled_loadings = self.loadings * np.sqrt(precision)[:, None]
        capacitance = np.diag(self.signs) + scaled_loadings.T @ scaled_loadings
        if not len(zero_specific_indices):
            return precision, zero_specific_indices, np.zeros((0, 0)), capacitance
        basis = scipy.linalg.orth(self.loadings[zero_specific_indices], rcond=RANK_TOLERANCE**0.5)
        border = basis.T @ self.loadings[zero_specific_indices]
        zero_block = np.zeros((len(border), len(border)))
        return (
            precision,
            zero_specific_indices,
            basis,
            np.block([[capacitance, -border.T], [border, zero_block]]),
        )

    @property
    def singular(self) -> bool:
        _, zero_specific_indices, basis, _ = self._woodbury_system
        return bool(basis.shape[1] < len(zero_specific_indices))

    def matvec(self, x: FloatArray) -> FloatArray:
        return (((x.T @ self.loadings) * self.signs) @ self.loadings.T + x.T * self.specific).T

    def solve(self, b: FloatArray) -> FloatArray:
        precision, zero_specific_indices, basis, system = self._woodbury_system
        factor_count = len(self.signs)
        factor_rhs = self.loadings.T @ (b.T * precision).T
        y = np.linalg.solve(
            system, np.concatenate([factor_rhs, basis.T @ b[zero_specific_indices]])
        )
        x: FloatArray = ((b - self.loadings @ y[:factor_count]).T * precision).T
        x[zero_specific_indices] = basis @ y[factor_count:]
        return x

    def to_dense(self) -> FloatArray:
        all_indices = np.arange(self.size)
        matrix = self.get_block(all_indices, all_indices)
        return (matrix + matrix.T) / 2

    def get_block(self, rows: IntArray, columns: IntArray) -> FloatArray:
        block: FloatArray = self.loadings[rows] @ (self.loadings[columns] * self.signs).T
        common_indices, i, j = np.intersect1d(
            rows, columns, assume_unique=True, return_indices=True
        )
        block[i, j] += self.specific[common_indices]
        return block

    def cross_covariance(self, P: RowMatrix, R: RowMatrix) -> FloatArray:
        factor_part: FloatArray = (P @ self.loadings * self.signs) @ (R @ self.loadings).T
        scaled_rows = (
            P * self.specific if isinstance(P, np.ndarray) else csr_array(P * self.specific)
        )
        return factor_part + to_dense(scaled_rows @ R.T)

    def compute_variances(self, P: RowMatrix) -> FloatArray:
        return np.asarray((P @ self.loadings) ** 2 @ self.signs + P**2 @ self.specific)

    def take(self, asset_indices: IntArray) -> Self:
        return type(self)(self.loadings[asset_indices], self.specific[asset_indices], self.signs)

    def add_low_rank(self, scale: float, columns: FloatArray, weights: FloatArray) -> Self:
        is_nonzero = weights != 0
        added_loadings = columns[:, is_nonzero] * np.sqrt(np.abs(weights[is_nonzero]))
        loadings = np.hstack([np.sqrt(scale) * self.loadings, added_loadings])
        return type(self)(
            loadings, scale * self.specific, np.r_[self.signs, np.sign(weights[is_nonzero])]
        )

    def add_scaled(self, scale: float, other: Covariance, other_scale: float) -> Self:
        assert isinstance(other, LowRankCovariance)
        loadings = np.hstack([scale**0.5 * self.loadings, other_scale**0.5 * other.loadings])
        specific = scale * self.specific + other_scale * other.specific
        return type(self)(loadings, specific, np.r_[self.signs, other.signs])

    def add_ridge(self, ridge: float) -> Self:
        return type(self)(self.loadings, self.specific + ridge, self.signs)

    def build_preconditioner(self, diagonal: FloatArray) -> Callable[[FloatArray], FloatArray]:
        return LowRankCovariance(self.loadings, self.specific + diagonal, self.signs).solve

    def draw_normals(self, rng: np.random.Generator, draw_count: int) -> FloatArray:
        if (self.signs < 0).any():
            raise ValueError(
                "draw_normals requires every entry of signs to be +1; received an entry of −1. "
                "Draw from the prior covariance and condition the draws."
            )
        factor_part = rng.standard_normal((draw_count, len(self.signs))) @ self.loadings.T
        return factor_part + rng.standard_normal((draw_count, self.size)) * np.sqrt(self.specific)

"""Shared BLAS and LAPACK wrappers, and matrix construction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack
from scipy.sparse import csr_array

from blacklitterman.numerics.typing import FloatArray, RowMatrix

# Up to this element count, building a sparse matrix is slower than multiplying by a dense one.
_MAX_DENSE_ELEMENT_COUNT = 30_000


def make_read_only[A: NDArray[Any]](array: A) -> A:
    """Make `array` read-only in place, and return it."""
    array.flags.writeable = False
    return array


def compute_cholesky(matrix: FloatArray, *, overwrite: bool = False) -> FloatArray | None:
    """Return the lower Cholesky factor of symmetric `matrix`, or None if not positive definite."""
    # The transpose of a symmetric C array is the Fortran array that LAPACK takes without a copy.
    factor, info = lapack.dpotrf(matrix.T, lower=1, overwrite_a=overwrite)
    return None if info else factor


def solve_cholesky(factor: FloatArray, b: FloatArray) -> FloatArray:
    """Solve ``factor @ factor.T @ x = b`` for a vector or a matrix `b`."""
    return lapack.dpotrs(factor, b, lower=1)[0] if b.size else b.copy()


def multiply_matrices(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return ``a @ b`` using SciPy's BLAS thread pool, without copying contiguous operands."""
    if not (a.size and b.size):
        return a @ b
    transpose_a, transpose_b = not a.flags.c_contiguous, not b.flags.c_contiguous
    left_operand, right_operand = b if transpose_b else b.T, a if transpose_a else a.T
    return blas.dgemm(1.0, left_operand, right_operand, trans_a=transpose_b, trans_b=transpose_a).T


def assemble_matrix(
    rows: Sequence[int], columns: Sequence[int], values: Sequence[float], shape: tuple[int, int]
) -> RowMatrix:
    """Build a dense or sparse matrix from coordinate-format entries, summing duplicates."""
    if shape[0] * shape[1] > _MAX_DENSE_ELEMENT_COUNT:
        return csr_array((np.array(values), (np.array(rows, int), np.array(columns, int))), shape)
    flat_indices = np.array(rows, np.intp) * shape[1] + np.array(columns, np.intp)
    flat_values = np.bincount(flat_indices, values, minlength=shape[0] * shape[1])
    return flat_values.astype(float, copy=False).reshape(shape)


def to_dense(matrix: RowMatrix) -> FloatArray:
    """Return `matrix` as a NumPy array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()

"""Block elimination of the free assets from the KKT system of one active set."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scipy.linalg import blas, lapack

from blacklitterman.numerics.covariance import RANK_TOLERANCE, Covariance, DenseCovariance
from blacklitterman.numerics.typing import FloatArray, IntArray


class Elimination(NamedTuple):
    """A factorization F = LU of the free assets' Hessian block, applied to the coupling rows C.

    `left` is CU⁻¹ and `right` is L⁻¹C', so their product is the Schur complement CF⁻¹C'.
    `solve_forward` applies L⁻¹ to a vector, and `solve_backward` applies U⁻¹.
    """

    left: FloatArray
    right: FloatArray
    solve_forward: Callable[[FloatArray], FloatArray]
    solve_backward: Callable[[FloatArray], FloatArray]


def eliminate_block(G: Covariance, free_indices: IntArray, coupling: FloatArray) -> Elimination:
    """Factorize the principal submatrix of `G` for `free_indices`.

    A dense definite block uses U = L', which needs one triangular solve of `coupling` instead of
    two. Any other block uses U = I.
    """
    if isinstance(G, DenseCovariance):
        # The factor overwrites the block, and its upper triangle is never read.
        factor, info = lapack.dpotrf(
            G.get_block(free_indices, free_indices).T, lower=1, clean=0, overwrite_a=1
        )
        if not info and (factor.diagonal() ** 2 > RANK_TOLERANCE * G.diagonal[free_indices]).all():
            left = blas.dtrsm(1.0, factor, coupling, side=1, lower=1, trans_a=1)
            solve_forward = partial(blas.dtrsv, factor, lower=1)
            return Elimination(left, left.T, solve_forward, partial(solve_forward, trans=1))
    block = G.take(free_indices)
    return Elimination(coupling, block.solve(coupling.T), block.solve, lambda vector: vector)

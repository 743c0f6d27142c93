"""Active-set prediction for a batch of dense QPs, by ADMM.

The QPs share their Hessian and constraints, so one inverse serves them all, and an iteration is one
matrix product for the whole batch. Correctness does not depend on the accuracy, so single precision
suffices: block pivoting computes each solution, which is then verified.
"""

import numpy as np
from scipy.linalg import lapack

from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.problem import Problem

# With fewer QPs, the inverse costs more than the pivoting iterations that it saves.
_MIN_QP_COUNT = 15
# DAQP solves smaller problems whole, and the cubic cost of the inverse dominates larger ones.
_MIN_ASSET_COUNT, _MAX_ASSET_COUNT = 76, 1500
# Further iterations cost more than the pivoting iterations that they save.
_ITERATION_COUNT = 30
# The penalty on a bound, relative to the asset's variance.
_BOUND_PENALTY_RATIO = 0.7
# The penalty on a row of unit norm, in the same unit.
_ROW_PENALTY_RATIO = 10.0
# Over-relaxation speeds up convergence. It must be below 2.
_RELAXATION_FACTOR = 1.8


def can_predict_weights(problem: Problem, qp_count: int) -> bool:
    """Return whether `predict_weights` applies to `qp_count` QPs of `problem`, and saves time."""
    return (
        qp_count >= _MIN_QP_COUNT
        and _MIN_ASSET_COUNT <= problem.H.size <= _MAX_ASSET_COUNT
        and isinstance(problem.H, DenseCovariance)
        and not (problem.cost or problem.penalties or problem.feasible_set.nonlinear_terms)
    )


def predict_weights(problem: Problem, mus: FloatArray, start: FloatArray) -> FloatArray:
    """Return approximate optima for the rows of `mus`, with the predicted active bounds exact.

    `problem.H` must be positive definite. Every QP starts from the weights `start`.
    """
    feasible_set, asset_count = problem.feasible_set, len(start)
    # The variables are the weights times their volatilities, then the rows' scaled activities.
    volatilities = np.sqrt(problem.H.diagonal)
    rows = feasible_set.A / volatilities
    row_norms = np.linalg.norm(rows, axis=1)
    row_scales = np.sqrt(_ROW_PENALTY_RATIO / _BOUND_PENALTY_RATIO) / np.where(
        row_norms > 0, row_norms, 1.0
    )
    rows = (rows * row_scales[:, None]).astype(np.float32)
    scales = np.concatenate([volatilities, row_scales])
    lower = np.concatenate([feasible_set.lower, feasible_set.row_lower]) * scales
    upper = np.concatenate([feasible_set.upper, feasible_set.row_upper]) * scales
    lower, upper = lower.astype(np.float32), upper.astype(np.float32)
    inverse_scales = (1 / (volatilities * np.sqrt(_BOUND_PENALTY_RATIO))).astype(np.float32)
    system = problem.H.to_dense().astype(np.float32) * inverse_scales * inverse_scales[:, None]
    system += rows.T @ rows
    system.ravel()[:: asset_count + 1] += 1
    factor = lapack.spotrf(system.T, lower=1, overwrite_a=1)[0]
    inverse = lapack.spotri(factor, lower=1, overwrite_c=1)[0]
    inverse = inverse + np.tril(inverse, -1).T
    linear_terms = (mus / (problem.delta * _BOUND_PENALTY_RATIO * volatilities)).astype(np.float32)
    # Each row of `state` is a feasible point plus its scaled multipliers.
    initial_state = np.concatenate([start, feasible_set.A @ start]) * scales
    state = np.tile(initial_state.astype(np.float32), (len(mus), 1))
    for _ in range(_ITERATION_COUNT):
        projection = np.minimum(np.maximum(state, lower), upper)
        reflection = 2 * projection - state
        rhs = linear_terms + reflection[:, :asset_count] + reflection[:, asset_count:] @ rows
        x = rhs @ inverse
        state += _RELAXATION_FACTOR * (np.hstack([x, x @ rows.T]) - projection)
    weights = np.clip(state[:, :asset_count] / volatilities, feasible_set.lower, feasible_set.upper)
    return np.where(np.isfinite(weights), weights, start)

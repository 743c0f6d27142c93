"""A working-set method for batches of QPs with sparse solutions, such as long-only draws.

Each QP is solved over a small working set of assets, with the others at their lower bounds. Assets
with a dual violation, computed for the whole batch at once, then enter the working set.
"""

import math

import daqp
import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.solvers.active_set.reduced_qp import (
    DAQP_SETTINGS,
    DAQP_STATUS_OPTIMAL,
    TOLERANCE,
)
from blacklitterman.solvers.problem import ConvergenceFailure, FeasibleSet

# A QP that is not solved within this many iterations is returned as NaN.
_MAX_ITERATION_COUNT = 6
# The number of assets that may enter in one iteration, which keeps the working sets small.
_MAX_ENTERING_COUNT = 12
# Above either size, a working set is no faster than the other methods.
_MAX_WORKING_SET_FRACTION = 0.6
_MAX_WORKING_SET_SIZE = 160
# If more than half of this many initial QPs fail, the remaining ones are not attempted.
_PILOT_QP_COUNT = 4


def solve_batch(
    G: Covariance, feasible_set: FeasibleSet, f_batch: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Solve ``min ½w'Gw − f'w`` for each row f of `f_batch`.

    Return the weights, which are NaN for an unsolved QP, and the multipliers of the rows.
    """
    if not np.isfinite(feasible_set.lower).all():
        raise ConvergenceFailure
    pilot_solution = _solve_on_working_sets(G, feasible_set, f_batch[:_PILOT_QP_COUNT])
    if 2 * np.isnan(pilot_solution[0][:, 0]).sum() > len(pilot_solution[0]):
        raise ConvergenceFailure
    remaining_solution = _solve_on_working_sets(G, feasible_set, f_batch[_PILOT_QP_COUNT:])
    return np.concatenate([pilot_solution[0], remaining_solution[0]]), np.concatenate(
        [pilot_solution[1], remaining_solution[1]]
    )


def _solve_on_working_sets(
    G: Covariance, feasible_set: FeasibleSet, f_batch: FloatArray
) -> tuple[FloatArray, FloatArray]:
    A, base_weights, row_count = feasible_set.A, feasible_set.lower, len(feasible_set.A)
    bound_ranges, base_activity = feasible_set.upper - base_weights, A @ base_weights
    row_lower = feasible_set.row_lower - base_activity
    row_upper = feasible_set.row_upper - base_activity
    negative_gradients = f_batch - G.matvec(base_weights)
    in_working_set = _initialize_working_sets(
        f_batch - G.matvec(feasible_set.w0), A, bound_ranges, row_lower
    )
    max_size = min(_MAX_WORKING_SET_FRACTION * len(base_weights), _MAX_WORKING_SET_SIZE)
    steps, multipliers = np.zeros(f_batch.shape), np.zeros((len(f_batch), row_count))
    is_optimal, pending_indices = np.zeros(len(f_batch), bool), np.arange(len(f_batch))
    for _ in range(_MAX_ITERATION_COUNT):
        pending_indices = pending_indices[in_working_set[pending_indices].sum(axis=1) <= max_size]
        is_solved = np.zeros(len(f_batch), bool)
        for i in pending_indices.tolist():
            asset_indices = in_working_set[i].nonzero()[0]
            upper = np.concatenate([bound_ranges[asset_indices], row_upper])
            lower = np.concatenate([np.zeros(len(asset_indices)), row_lower])
            H = np.ascontiguousarray(G.get_block(asset_indices, asset_indices))
            rows = A.take(asset_indices, axis=1)
            x, _, status, info = daqp.solve(
                H, -negative_gradients[i, asset_indices], rows, upper, lower, **DAQP_SETTINGS
            )
            steps[i, asset_indices] = x
            multipliers[i] = info["lam"][len(asset_indices) :]
            is_solved[i] = status == DAQP_STATUS_OPTIMAL
        pending_indices = is_solved.nonzero()[0]
        dual_violation = (
            negative_gradients[pending_indices]
            - G.matvec(steps[pending_indices].T).T
            - multipliers[pending_indices] @ A
        )
        dual_violation[in_working_set[pending_indices] | (bound_ranges == 0)] = 0
        is_entering = _select_largest(dual_violation, _MAX_ENTERING_COUNT) & (
            dual_violation > TOLERANCE * G.diagonal.mean()
        )
        in_working_set[pending_indices] |= is_entering
        is_optimal[pending_indices] = ~is_entering.any(axis=1)
        pending_indices = pending_indices[~is_optimal[pending_indices]]
    return np.where(is_optimal[:, None], base_weights + steps, np.nan), multipliers


def _initialize_working_sets(
    scores: FloatArray, A: FloatArray, bound_ranges: FloatArray, row_lower: FloatArray
) -> BoolArray:
    """Select the top-scoring assets, and enough of each row's to reach its lower bound."""
    in_working_set = _select_largest(scores, 2 * _MAX_ENTERING_COUNT)
    for row, lower_bound in zip(A[row_lower > 0], row_lower[row_lower > 0], strict=True):
        if len(asset_indices := np.flatnonzero((row > 0) & (bound_ranges > 0))):
            required_count = lower_bound / np.median(
                row[asset_indices] * bound_ranges[asset_indices]
            )
            in_working_set[:, asset_indices] |= _select_largest(
                scores[:, asset_indices], math.ceil(1.3 * required_count) + 1
            )
    return in_working_set


def _select_largest(values: FloatArray, count: int) -> BoolArray:
    """Return a mask of the `count` largest entries in each row of `values`, including ties."""
    count = min(count, values.shape[1])
    return values >= np.partition(values, -count, axis=1)[:, -count, None]

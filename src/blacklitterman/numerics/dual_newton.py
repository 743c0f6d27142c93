"""Newton's method for the dual of a minimum relative entropy problem."""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from blacklitterman.numerics.linalg import compute_cholesky, solve_cholesky
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray

# The residuals are scaled to order 1. Below the second tolerance, a step that does not halve the
# residual shows that rounding error dominates.
_RESIDUAL_TOLERANCE, _STALLED_RESIDUAL_TOLERANCE = 1e-12, 1e-9
# An interior solution takes 6 to 15 steps, and one on the boundary about 30.
_MAX_STEP_COUNT = 80
# A nearly singular Hessian can give a step that is too long by a factor of 1e20.
_MAX_HALVING_COUNT = 100
# Redundant constraints make the Hessian singular. This is added to its unit diagonal.
_RIDGE = 1e-12
_MIN_CURVATURE = 1e-20
# Near the optimum, the decrease of the objective is below its relative rounding error.
_OBJECTIVE_TOLERANCE = 1e-13
_ARMIJO_FRACTION = 1e-4
# A step that leaves less than this share of the residual shows that the Hessian is accurate.
_FAST_RESIDUAL_RATIO = 0.3


class UnboundedDualError(Exception):
    """The constraints have no solution. Large entries of `multipliers` mark the conflict."""

    def __init__(self, multipliers: FloatArray) -> None:
        self.multipliers = multipliers


def minimize_dual[State](
    evaluate: Callable[[FloatArray], tuple[float, State]],
    differentiate: Callable[[State], tuple[FloatArray, Callable[[], FloatArray]]],
    is_inequality: BoolArray,
    *,
    reuse_hessian: bool = False,
) -> tuple[FloatArray, State]:
    """Return the multipliers that minimize a convex function, and the state at them.

    The multipliers of inequalities are non-negative. `evaluate` returns the objective, infinite
    outside its domain, and a state from which `differentiate` returns the gradient and a function
    that computes the Hessian. Raise `UnboundedDualError` unless the optimality conditions hold.

    With `reuse_hessian`, a BFGS update replaces the Hessian for as long as convergence is fast.
    """
    multipliers, previous_residual = np.zeros(len(is_inequality)), np.inf
    objective, state = evaluate(multipliers)
    order, is_equality = is_inequality.argsort(stable=True), ~is_inequality
    split = int(np.count_nonzero(is_equality))
    last_step: tuple[FloatArray, FloatArray, FloatArray] | None = None
    for _ in range(_MAX_STEP_COUNT):
        gradient, compute_hessian = differentiate(state)
        is_free = is_equality | (multipliers > 0) | (gradient < 0)
        residual = np.abs(gradient[is_free]).max(initial=0.0)
        has_stalled = previous_residual / 2 < residual <= _STALLED_RESIDUAL_TOLERANCE
        if residual <= _RESIDUAL_TOLERANCE or has_stalled:
            return multipliers, state
        if reuse_hessian and last_step and residual < _FAST_RESIDUAL_RATIO * previous_residual:
            hessian = _update_hessian(*last_step, gradient)
        else:
            hessian = compute_hessian()
        previous_residual = residual
        step = _compute_step(hessian, gradient, multipliers, is_free, order, split)
        max_objective = objective + _OBJECTIVE_TOLERANCE * (1 + np.abs(multipliers).sum())
        for _ in range(_MAX_HALVING_COUNT):
            objective, state = evaluate(multipliers + step)
            if objective <= max_objective + _ARMIJO_FRACTION * (gradient @ step):
                break
            step /= 2
        else:
            break
        multipliers, last_step = multipliers + step, (hessian, step, gradient)
    raise UnboundedDualError(multipliers)


def _update_hessian(
    hessian: FloatArray, step: FloatArray, previous_gradient: FloatArray, gradient: FloatArray
) -> FloatArray:
    """Return the BFGS update of `hessian`, or `hessian` if the step shows no curvature."""
    change, predicted = gradient - previous_gradient, hessian @ step
    if min(change @ step, predicted @ step) <= 0:
        return hessian
    addition = np.outer(change, change / (change @ step))
    return np.asarray(hessian + addition - np.outer(predicted, predicted / (predicted @ step)))


def _compute_step(
    hessian: FloatArray,
    gradient: FloatArray,
    multipliers: FloatArray,
    is_free: BoolArray,
    order: IntArray,
    split: int,
) -> FloatArray:
    """Return the Newton step in the free multipliers that keeps the inequalities' non-negative.

    `order` has the `split` equalities first, so that the inequalities' block of the Cholesky factor
    is that of their Schur complement.
    """
    indices = order[is_free[order]]
    matrix = hessian.take(indices, 0).take(indices, 1)
    scales = np.sqrt(np.maximum(matrix.diagonal(), _MIN_CURVATURE))
    matrix /= scales[:, None] * scales
    matrix.flat[:: len(matrix) + 1] = 1 + _RIDGE
    if (factor := compute_cholesky(matrix)) is None:
        factor = np.eye(len(indices))
    scaled_step = -solve_cholesky(factor, gradient[indices] / scales)
    step = np.zeros(len(gradient))
    lower_bounds = -(multipliers[indices] * scales)[split:]
    is_at_bound = scaled_step[split:] < lower_bounds
    if is_at_bound.any():
        from scipy.optimize import nnls

        upper = factor.T
        block, slack = upper[split:, split:], scaled_step[split:] - lower_bounds
        solution = nnls(block, block @ slack, maxiter=_MAX_STEP_COUNT * len(slack))[0]
        is_at_bound = solution == 0
        scaled_step[split:] += solution - slack
        scaled_step[:split] -= scipy.linalg.solve_triangular(
            upper[:split, :split], upper[:split, split:] @ (solution - slack)
        )
    step[indices] = scaled_step / scales
    if len(bound_indices := indices[split:][is_at_bound]):
        step[bound_indices] = -multipliers[bound_indices]
    return step

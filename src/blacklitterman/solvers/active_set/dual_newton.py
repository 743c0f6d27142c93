"""A semismooth Newton method on the dual of the QP with market impact.

The problem is min ½w'Gw − f'w + s·(k·|w − h|^1.5 + Σⱼ costⱼ·|w − centerⱼ|) under bounds, linear
rows and L1 budgets. Split G = D + R, with D diagonal and R semi-definite. Given an estimate v of
the weights and the multipliers ν, the assets are independent, and each has a closed-form optimum w
for the linear term f − Rv − A'ν. The dual objective is convex in (v, ν), and at its minimum v = w.
One Newton step solves with G on the assets that are at no bound or breakpoint.
"""

from collections.abc import Sequence
from typing import NamedTuple

import daqp
import numpy as np

from blacklitterman.numerics.covariance import Covariance, DenseCovariance, LowRankCovariance
from blacklitterman.numerics.linalg import compute_cholesky, solve_cholesky
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.solvers.active_set.reduced_qp import DAQP_SETTINGS, DAQP_STATUS_OPTIMAL
from blacklitterman.solvers.composite_cost import CompositeCost
from blacklitterman.solvers.problem import ConvergenceFailure, FeasibleSet, L1Term

# A cold start takes about 6 iterations on a factor model, and up to 30 under tight limits.
_MAX_ITERATION_COUNT = 80
# Each backtracking step divides the step length by at least 2, and by at most 10.
_MAX_BACKTRACK_COUNT = 30
# The residual at convergence, which is below the tolerance of the searches on risk limits.
_TOLERANCE = 1e-12
# A residual below this is accepted once rounding error stops it from halving.
_STALL_TOLERANCE = 3e-10
# The relative rounding error of the dual objective.
_OBJECTIVE_TOLERANCE = 1e-14
# The dual of an infeasible problem is unbounded. A multiplier this large, relative to the
# objective's gradient, ends the iteration.
_MAX_MULTIPLIER_RATIO = 1e6
# Armijo's fraction of the predicted decrease.
_MIN_DECREASE_RATIO = 1e-4
# The multipliers' damping, relative to the rows' curvature, is the residual clipped to this range.
_MIN_DAMPING_RATIO, _MAX_DAMPING_RATIO = 1e-11, 1e-3
# The smallest entry of D relative to the mean variance, which keeps a singular G solvable.
_MIN_DIAGONAL_RATIO = 1e-8
# The proximal ridge relative to the mean variance. A smaller one amplifies rounding error.
_PROXIMAL_RIDGE_RATIO = 1e-3
# The proximal-point iteration returns its last iterate at this limit.
_MAX_PROXIMAL_ITERATION_COUNT = 30
# Enough to estimate the smallest eigenvalue within the factor of 2 that D leaves as a margin.
_INVERSE_ITERATION_COUNT = 6
# The impact's curvature is infinite at a trade of zero, so √|trade| has this floor.
_MIN_TRADE_ROOT = 1e-10


class _Iterate(NamedTuple):
    """A dual point (v, ν), with Rv, the assets' optimum, and the dual objective."""

    v: FloatArray
    Rv: FloatArray
    multipliers: FloatArray
    w: FloatArray
    is_free: BoolArray
    activities: FloatArray
    objective: float
    objective_scale: float


class DualNewtonSolver:
    """Has the interface of `BlockPivotingSolver`, and warm-starts from its last solution."""

    is_direct = True
    """It needs no predicted active set."""

    def __init__(
        self,
        feasible_set: FeasibleSet,
        l1_terms: Sequence[L1Term],
        cost: CompositeCost,
        initial_weights: FloatArray,
    ) -> None:
        self._feasible_set, self._cost, self._weights = feasible_set, cost, initial_weights
        shape = (len(l1_terms), len(initial_weights))
        self._centers = np.array([term.center for term in l1_terms]).reshape(shape)
        self._cost_rates = np.array([term.cost_rates for term in l1_terms]).reshape(shape)
        # Entry [j, l, i] is the side of breakpoint l on which breakpoint j lies, for asset i.
        self._center_sides = np.sign(self._centers[:, None] - self._centers)
        self._center_gradients = cost.compute_multiplier(self._centers)
        self._row_lower = np.append(feasible_set.row_lower, [-np.inf] * len(l1_terms))
        self._row_upper = np.append(feasible_set.row_upper, [term.max_norm for term in l1_terms])
        self._unit_multipliers = np.zeros(len(self._row_lower))
        self._hessian: Covariance | None = None

    def set_hessian(self, G: Covariance, *, singular: bool) -> None:
        """Set the Hessian to `G`."""
        if G is self._hessian:
            return
        self._hessian = self._G = G
        mean_variance = G.diagonal.mean()
        diagonal = np.zeros(G.size) if singular else _split_diagonal(G)
        # A riskless asset has no impact either, so only a proximal term gives it curvature.
        self._proximal_ridge = (
            _PROXIMAL_RIDGE_RATIO * mean_variance * (singular & (self._cost.impact_rates == 0))
        )
        self._diagonal = np.maximum(diagonal, _MIN_DIAGONAL_RATIO * mean_variance)
        self._D = self._diagonal + self._proximal_ridge
        self._ridge = self._D * singular
        row_curvatures = self._feasible_set.A**2 @ (1 / np.maximum(G.diagonal, mean_variance))
        budget_curvatures = [G.size / mean_variance] * len(self._centers)
        self._row_curvatures = np.maximum(np.append(row_curvatures, budget_curvatures), 1e-9)

    def solve(self, f: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        """Return the weights, and the multipliers of the rows and of the L1 budgets."""
        for _ in range(_MAX_PROXIMAL_ITERATION_COUNT):
            center = self._weights
            w, multipliers = self._run_newton(f + self._proximal_ridge * center, s)
            if (np.abs(w - center)[self._proximal_ridge > 0] < 10 * _TOLERANCE).all():
                break
        return w, multipliers

    def _run_newton(self, f: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        v = self._weights
        point = self._evaluate_dual(
            f, s, v, self._multiply_remainder(v), s * self._unit_multipliers
        )
        previous_residual = np.inf
        rates = self._cost.impact_rates.max() + self._cost_rates.max(initial=0)
        max_multiplier = _MAX_MULTIPLIER_RATIO * (
            np.abs(f).max() + self._G.diagonal.max() + s * rates
        )
        for _ in range(_MAX_ITERATION_COUNT):
            residual = self._compute_residual(point)
            if residual < _TOLERANCE or previous_residual / 2 < residual < _STALL_TOLERANCE:
                self._weights, self._unit_multipliers = point.w, point.multipliers / s
                return point.w, point.multipliers
            if np.abs(point.multipliers).max(initial=0) > max_multiplier:
                break
            direction = self._compute_direction(point, s, residual)
            point, previous_residual = self._search_line(f, s, point, *direction), residual
        raise ConvergenceFailure

    def solve_batch(self, f_batch: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        """Decline, so that the caller solves each row from the previous one's solution."""
        raise ConvergenceFailure

    def _multiply_remainder(self, v: FloatArray) -> FloatArray:
        return self._G.matvec(v) - self._diagonal * v

    def _evaluate_dual(
        self, f: FloatArray, s: float, v: FloatArray, Rv: FloatArray, multipliers: FloatArray
    ) -> _Iterate:
        """Return the dual point, with each asset's optimum for it."""
        feasible_set, D, h = self._feasible_set, self._D, self._cost.center
        A, centers, k = feasible_set.A, self._centers, s * self._cost.impact_rates
        linear_term = f - Rv - multipliers[: len(A)] @ A
        slopes = s * self._cost_rates + multipliers[len(A) :, None]
        excess = linear_term - D * h
        if len(centers):
            # The gain from moving off a breakpoint gives the side on which the optimum lies.
            gains = linear_term - D * centers - s * self._center_gradients
            gains -= (self._center_sides * slopes).sum(axis=1)
            is_at_center = np.abs(gains) <= ((self._center_sides == 0) * slopes).sum(axis=1)
            excess -= (np.sign(gains) * slopes).sum(axis=0)
        # The root r = √|w − h| of Dr² + 1.5kr = |excess|, in the form that does not cancel.
        size = np.abs(excess)
        root = size / (0.75 * k + np.sqrt(0.5625 * k * k + D * size) + np.finfo(float).tiny)
        w = h + np.copysign(root * root, excess)
        is_free = (w > feasible_set.lower) & (w < feasible_set.upper)
        for index, center in enumerate(centers):
            w = np.where(is_at_center[index], center, w)
            is_free &= ~is_at_center[index]
        w = np.minimum(np.maximum(w, feasible_set.lower), feasible_set.upper)
        distances, trades = np.abs(w - centers), np.abs(w - h)
        parts = np.array(
            [
                v @ Rv / 2,
                linear_term @ w,
                -(D * w) @ w / 2,
                -k @ (trades * np.sqrt(trades)),
                -np.vdot(slopes, distances),
                self._compute_support(multipliers),
            ]
        )
        activities = np.concatenate([A @ w, distances.sum(axis=1)])
        return _Iterate(
            v, Rv, multipliers, w, is_free, activities, parts.sum(), np.abs(parts).sum()
        )

    def _select_active_bounds(
        self, multipliers: FloatArray, default: FloatArray | float
    ) -> FloatArray:
        return np.where(
            multipliers > 0, self._row_upper, np.where(multipliers < 0, self._row_lower, default)
        )

    def _compute_support(self, multipliers: FloatArray) -> float:
        """Return the rows' part of the dual objective."""
        return float(multipliers @ self._select_active_bounds(multipliers, 0.0))

    def _compute_residual(self, point: _Iterate) -> float:
        """Return the largest error in v = w, in the rows, or in their complementarity."""
        nearest = np.minimum(np.maximum(point.activities, self._row_lower), self._row_upper)
        errors = point.activities - self._select_active_bounds(point.multipliers, nearest)
        return float(np.maximum(np.abs(point.w - point.v).max(), np.abs(errors).max(initial=0)))

    def _compute_direction(
        self, point: _Iterate, s: float, residual: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the Newton steps in v and ν."""
        w, free_indices = point.w, point.is_free.nonzero()[0]
        rows = np.concatenate([self._feasible_set.A, np.sign(w - self._centers)])[:, free_indices]
        roots = np.maximum(np.sqrt(np.abs(w - self._cost.center)), _MIN_TRADE_ROOT)
        curvatures = (0.75 * s * self._cost.impact_rates / roots + self._ridge)[free_indices]
        gradient = (point.Rv - self._multiply_remainder(w))[free_indices]
        solved = _solve_free_block(
            self._G, free_indices, curvatures, np.concatenate([gradient[None], rows]).T
        )
        step, solved_rows = solved[:, 0], solved[:, 1:]
        multiplier_step = self._solve_multiplier_step(
            rows @ solved_rows, point.activities + rows @ step, point.multipliers, residual
        )
        v_step = w - point.v
        v_step[free_indices] += step - solved_rows @ multiplier_step
        return v_step, multiplier_step

    def _solve_multiplier_step(
        self, schur: FloatArray, activities: FloatArray, multipliers: FloatArray, residual: float
    ) -> FloatArray:
        """Return the step in ν after which ``activities − schur·step`` is complementary to ν."""
        if not (row_count := len(multipliers)):
            return multipliers
        # Damping keeps the step finite for rows that are dependent, or have no free asset.
        damping = min(max(residual, _MIN_DAMPING_RATIO), _MAX_DAMPING_RATIO)
        scales = np.where(schur.diagonal() > 0, schur.diagonal(), self._row_curvatures)
        schur = schur + np.diag(damping * scales)
        if (factor := compute_cholesky(schur)) is None:
            raise ConvergenceFailure
        offsets = activities + schur @ multipliers
        _, _, status, info = daqp.solve(
            np.eye(row_count),
            np.zeros(row_count),
            np.ascontiguousarray(np.tril(factor)),
            self._row_upper - offsets,
            self._row_lower - offsets,
            **DAQP_SETTINGS | {"primal_tol": _TOLERANCE / 10},
        )
        if status != DAQP_STATUS_OPTIMAL:
            raise ConvergenceFailure
        # DAQP identifies the active rows. Solving for the step itself avoids cancellation.
        step, active = -multipliers, info["lam"].nonzero()[0]
        step[active] = 0
        errors = activities - schur @ step - self._select_active_bounds(info["lam"], 0.0)
        step[active] = np.linalg.solve(schur[active][:, active], errors[active])
        is_invalid = np.isinf(self._select_active_bounds(multipliers + step, 0.0))
        return np.where(is_invalid, -multipliers, step)

    def _search_line(
        self, f: FloatArray, s: float, point: _Iterate, v_step: FloatArray, step: FloatArray
    ) -> _Iterate:
        """Return the first point along the steps that decreases the dual objective enough."""
        R_step, multipliers = self._multiply_remainder(v_step), point.multipliers
        slope = float(R_step @ (point.v - point.w) - step @ point.activities)
        slope += self._compute_support(multipliers + step) - self._compute_support(multipliers)
        length = 1.0
        for _ in range(_MAX_BACKTRACK_COUNT):
            trial = self._evaluate_dual(
                f,
                s,
                point.v + length * v_step,
                point.Rv + length * R_step,
                multipliers + length * step,
            )
            change = trial.objective - point.objective
            rounding_error = _OBJECTIVE_TOLERANCE * point.objective_scale
            if change <= _MIN_DECREASE_RATIO * length * slope + rounding_error:
                return trial
            # The minimum of the interpolating parabola.
            length *= min(max(-slope * length / (2 * (change - slope * length)), 0.1), 0.5)
        raise ConvergenceFailure


def _split_diagonal(G: Covariance) -> FloatArray:
    """Return a diagonal D for which G − D is semi-definite. G must be definite."""
    if isinstance(G, LowRankCovariance) and (G.signs > 0).all():
        return G.specific
    x = np.random.default_rng(0).standard_normal(G.size)
    for _ in range(_INVERSE_ITERATION_COUNT):
        x = G.solve(G.diagonal * x / np.sqrt(x @ (G.diagonal * x)))
    diagonal: FloatArray = G.diagonal / np.sqrt(x @ (G.diagonal * x)) / 2
    return diagonal


def _solve_free_block(
    G: Covariance, indices: IntArray, curvatures: FloatArray, b: FloatArray
) -> FloatArray:
    """Solve with the block of G for `indices`, plus diag(`curvatures`)."""
    if not len(indices):
        return b
    if not isinstance(G, DenseCovariance):
        return G.take(indices).build_preconditioner(curvatures)(b)
    block = G.get_block(indices, indices)
    block[np.diag_indices(len(indices))] += curvatures
    if (factor := compute_cholesky(block)) is None:
        raise ConvergenceFailure
    return solve_cholesky(factor, b)

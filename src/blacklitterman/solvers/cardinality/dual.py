"""The Lagrangian dual, which gives a lower bound on the loss and an initial selection.

With H = FF' + diag(d) and s = δ + λ, ``(s/2)‖F'w‖² ≥ y'F'w − ‖y‖²/(2s)`` for any y. With
multipliers on the rows, the L1 limits, the tracking limit (λ) and the count (θ), the Lagrangian
then separates by asset, and each asset's minimum has a closed form. Any multipliers give a valid
bound. Newton's method maximizes a version in which each asset's choice between zero and its best
nonzero weight is a soft minimum, at a decreasing temperature.
"""

import math
from typing import NamedTuple

import daqp
import numpy as np
from scipy.special import expit

from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.active_set.reduced_qp import DAQP_STATUS_OPTIMAL
from blacklitterman.solvers.cardinality.factor_form import FactorForm
from blacklitterman.solvers.cardinality.selection import SelectionProblem, get_row_multipliers
from blacklitterman.solvers.problem import Solution

# Relative to the specific risk of one position of average size.
_TEMPERATURE_RATIOS = (0.5, 0.1, 0.02, 0.004)
_MAX_ITERATIONS_PER_TEMPERATURE = 15
_MAX_BACKTRACK_COUNT = 8
# An iteration that is predicted to gain less than this share of the temperature is the last.
_MIN_GAIN_RATIO = 0.05
# The initial and minimum Levenberg-Marquardt damping, relative to the curvature with all assets.
_INITIAL_DAMPING, _MIN_DAMPING = 1e-4, 1e-9
# An asset that is selected with a lower probability is omitted from the Hessian.
_MIN_PROBABILITY = 1e-6
# The dual of an infeasible problem diverges. Stopping here keeps its rounding error negligible.
_MAX_DUAL_VALUE = 1e4


class DualResult(NamedTuple):
    """A lower bound on the loss, and the selection at each temperature.

    The bound is −∞ if none is known, and ∞ if no selection is feasible.
    """

    bound: float
    selections: list[IntArray]


class _Point(NamedTuple):
    """The multipliers z = (y, rows, L1 limits, λ, θ), and each asset's best nonzero weight.

    `changes` is the Lagrangian at that weight less its value at zero, without θ. `constant` is the
    Lagrangian at w = 0, without θ.
    """

    z: FloatArray
    weights: FloatArray
    changes: FloatArray
    constant: float


class LagrangianDual:
    """The dual of a problem without general terms. It measures tracking error with H."""

    def __init__(self, selection: SelectionProblem, form: FactorForm) -> None:
        self._selection, self._form, feasible_set = selection, form, selection.feasible_set
        F, d, _ = form
        lower, upper = feasible_set.row_lower, feasible_set.row_upper
        self._has_upper, self._has_lower = upper < np.inf, (lower > -np.inf) & (lower < upper)
        A = feasible_set.A
        self._columns = np.hstack([F, A[self._has_upper].T, -A[self._has_lower].T])
        self._factor_count, self._column_count = F.shape[1], self._columns.shape[1]
        max_norms = np.array([term.max_norm for term in selection.problem.l1_terms])
        self._covariances, tracking_slack = np.zeros(len(d)), 0.0
        if limit := feasible_set.tracking_limit:
            self._covariances = F @ (limit.center @ F) + d * limit.center
            tracking_slack = (limit.limit**2 - float(limit.center @ self._covariances)) / 2
        self._absolute_centers = np.abs(selection.costs.centers)
        self._cost_at_zero = float(np.sum(selection.costs.compute_costs(0.0, selection.cost_rates)))
        # The slack of each constraint at w = 0.
        self._slacks = np.r_[
            np.zeros(self._factor_count),
            upper[self._has_upper],
            -lower[self._has_lower],
            np.where(max_norms < np.inf, max_norms - self._absolute_centers.sum(axis=1), 0.0),
            tracking_slack,
            selection.max_count,
        ]
        is_equality = (lower == upper)[self._has_upper]
        self._min_z = np.zeros(len(self._slacks))
        self._min_z[: self._factor_count + len(is_equality)] = np.r_[
            np.full(self._factor_count, -np.inf), np.where(is_equality, -np.inf, 0.0)
        ]
        self._max_z = np.r_[
            np.full(self._column_count, np.inf),
            np.where(max_norms < np.inf, np.inf, 0.0),
            np.inf if limit else 0.0,
            np.inf if selection.max_count < len(d) else 0.0,
        ]
        self._is_valid = form.is_exact and (not limit or limit.covariance is selection.problem.H)
        self._damping = _INITIAL_DAMPING

    def maximize(self, relaxed: Solution) -> DualResult:
        """Return the best bound, starting from the multipliers of the convex relaxation."""
        selection, w = self._selection, relaxed.weights
        point = self._evaluate_point(self._build_start(relaxed))
        gross = max(float(np.abs(w).sum()), selection.min_size, 1e-3)
        size = max(gross / selection.max_count, selection.min_size)
        specific_risk = float(np.median(self._form.d)) * size**2
        bound, selections = self._compute_bound(point), []
        max_loss = self._compute_max_loss()
        for ratio in _TEMPERATURE_RATIOS:
            # At a lower temperature few assets may have any curvature, which would give huge steps.
            point, self._damping = self._reset_count_multiplier(point), _INITIAL_DAMPING
            for _ in range(_MAX_ITERATIONS_PER_TEMPERATURE):
                temperature = ratio * specific_risk * (selection.problem.delta + point.z[-2])
                point, is_last = self._take_newton_step(point, temperature, size)
                if is_last or abs(point.constant) > _MAX_DUAL_VALUE:
                    break
            bound = max(bound, self._compute_bound(point))
            if bound > max_loss:
                return DualResult(math.inf, [])
            states = np.zeros(len(w), np.intp)
            indices = self._select_indices(point)
            states[indices] = np.sign(point.weights[indices])
            selections.append(states)
        return DualResult(bound if self._is_valid else -math.inf, selections)

    def _compute_max_loss(self) -> float:
        """Return a loss that no feasible selection exceeds, so that a higher bound proves none."""
        selection, (F, d, _) = self._selection, self._form
        gross, cost = selection.max_gross, selection.problem.cost
        # Only the tracking limit makes feasibility depend on the covariance.
        if gross == math.inf or (selection.feasible_set.tracking_limit and not self._is_valid):
            return math.inf
        loss = selection.problem.delta / 2 * gross**2 * float((np.vecdot(F, F) + d).max())
        loss += gross * float(np.abs(selection.mu).max())
        extremes = (np.full(len(d), gross), np.full(len(d), -gross))
        return 2 * (loss + (sum(map(cost.compute_cost, extremes)) if cost else 0.0))

    def _build_start(self, relaxed: Solution) -> FloatArray:
        problem, feasible_set = self._selection.problem, self._selection.feasible_set
        rows = get_row_multipliers(relaxed, len(feasible_set.A))
        lam = relaxed.get_scalar_multiplier(feasible_set.tracking_limit)
        z = np.r_[
            (problem.delta + lam) * (relaxed.weights @ self._form.F),
            rows[self._has_upper],
            -rows[self._has_lower],
            [relaxed.get_scalar_multiplier(term.limit) for term in problem.l1_terms],
            lam,
            0.0,
        ]
        start: FloatArray = np.clip(z, self._min_z, self._max_z)
        return start

    def _evaluate_point(self, z: FloatArray) -> _Point:
        selection, y, lam = self._selection, z[: self._factor_count], z[-2]
        s = selection.problem.delta + lam
        slope = (
            self._columns @ z[: self._column_count]
            - selection.linear_returns
            - lam * self._covariances
        )
        rates = selection.cost_rates + z[self._column_count : -2, None]
        weights = changes = np.zeros(0)
        for side in selection.sides:
            w, change = selection.costs.minimize_quadratic(
                s * self._form.d, slope, rates, side.lower, side.upper
            )
            change += side.barrier
            if len(weights):
                w, change = np.where(change < changes, w, weights), np.minimum(change, changes)
            weights, changes = w, change
        constant = self._cost_at_zero - y @ y / (2 * s) - z[:-1] @ self._slacks[:-1]
        return _Point(z, weights, changes, float(constant))

    def _select_indices(self, point: _Point) -> IntArray:
        """Return the required assets and those that lower the Lagrangian most, up to the count."""
        keys = np.where(self._selection.is_required, -np.inf, point.changes)
        indices = np.argsort(keys, kind="stable")[: self._selection.max_count]
        return indices[keys[indices] < 0]

    def _reset_count_multiplier(self, point: _Point) -> _Point:
        """Return `point` with the θ that is optimal at a temperature of zero."""
        indices = self._select_indices(point)
        is_full = len(indices) == self._selection.max_count
        theta = np.clip(-point.changes[indices[-1]], 0.0, self._max_z[-1]) if is_full else 0.0
        return point._replace(z=np.append(point.z[:-1], theta))

    def _compute_bound(self, point: _Point) -> float:
        bound = point.constant + float(point.changes[self._select_indices(point)].sum())
        return bound if math.isfinite(bound) else -math.inf

    def _compute_smooth_value(self, point: _Point, temperature: float) -> float:
        changes, theta = point.changes + point.z[-1], point.z[-1]
        soft_minima = -temperature * np.logaddexp(0.0, changes / -temperature)
        total = np.where(self._selection.is_required, changes, soft_minima).sum()
        return float(point.constant + total - theta * self._slacks[-1])

    def _compute_derivatives(
        self, point: _Point, temperature: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and the negated Hessian of the smooth dual."""
        selection, z, factor_count = self._selection, point.z, self._factor_count
        probabilities = expit((point.changes + z[-1]) / -temperature)
        probabilities[selection.is_required] = 1.0
        indices = np.flatnonzero(probabilities > _MIN_PROBABILITY)
        p, w, d = probabilities[indices], point.weights[indices], self._form.d[indices]
        s, y = selection.problem.delta + z[-2], z[:factor_count]
        costs = selection.costs.take(indices)
        offsets = w - costs.centers
        # The derivatives of each asset's change by z, and those of its slope in w.
        first, mixed = np.empty((2, len(indices), len(z)))
        mixed[:, : self._column_count] = self._columns[indices]
        mixed[:, self._column_count : -2] = np.sign(offsets).T
        mixed[:, -2], mixed[:, -1] = d * w - self._covariances[indices], 0.0
        np.multiply(mixed, w[:, None], out=first)
        first[:, self._column_count : -2] = (np.abs(offsets) - self._absolute_centers[:, indices]).T
        first[:, -2] -= d * w * w / 2
        first[:, -1] = 1.0
        is_interior = offsets.all(axis=0)
        for side in selection.sides:
            is_interior &= (w != side.lower[indices]) & (w != side.upper[indices])
        gradient = p @ first - self._slacks
        gradient[:factor_count] -= y / s
        gradient[-2] += y @ y / (2 * s * s)
        first *= np.sqrt(p * (1 - p) / temperature)[:, None]
        mixed *= np.sqrt(p * is_interior / (s * d + costs.compute_impact_curvatures(w)))[:, None]
        conjugate = np.eye(factor_count, len(z))
        conjugate[:, -2] = -y / s
        root = np.vstack([first, mixed, conjugate / s**0.5])
        return gradient, root.T @ root

    def _take_newton_step(
        self, point: _Point, temperature: float, size: float
    ) -> tuple[_Point, bool]:
        """Return the next point, and whether to stop at this temperature."""
        gradient, hessian = self._compute_derivatives(point, temperature)
        z, max_count = point.z, self._selection.max_count
        s, d = self._selection.problem.delta + z[-2], float(self._form.d.mean())
        metric = np.full(len(z), max_count / (s * d))
        metric[: self._factor_count] = 0.0
        metric[-2:] = max_count * d * size**2 / s, max_count / temperature
        diagonal = hessian.ravel()[:: len(z) + 1]
        diagonal += self._damping * metric + _MIN_DAMPING * diagonal
        scale = np.sqrt(diagonal * temperature)
        x, _, status, _ = daqp.solve(
            hessian * temperature / scale / scale[:, None],
            -gradient / scale,
            np.zeros((0, len(z))),
            (self._max_z - z) * scale / temperature,
            (self._min_z - z) * scale / temperature,
        )
        step = x * temperature / scale
        gain = float(gradient @ step)
        if status != DAQP_STATUS_OPTIMAL or not gain > 0:
            return point, True
        value, length = self._compute_smooth_value(point, temperature), 1.0
        for _ in range(_MAX_BACKTRACK_COUNT):
            trial = self._evaluate_point(np.clip(z + length * step, self._min_z, self._max_z))
            if self._compute_smooth_value(trial, temperature) >= value + 0.1 * length * gain:
                factor = 0.2 if length == 1 else 1 / length
                self._damping = max(factor * self._damping, _MIN_DAMPING)
                return trial, gain < _MIN_GAIN_RATIO * temperature
            length /= 3
        self._damping /= length
        return point, False

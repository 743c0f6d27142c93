"""Active-set prediction by a truncated primal-dual interior-point method.

Block pivoting is fast from a nearly correct active set, but converges slowly when thousands of
assets have narrow ranges, as under transaction costs or tight bounds. Mehrotra's
predictor-corrector method takes about a dozen iterations for any constraints, and also estimates
the tracking-error multiplier. It is stopped early, and correctness does not depend on its accuracy:
block pivoting computes the solution, which is then verified.

Each inequality has a positive slack. The slack and dual vectors are stacked in this order:

- the lower bounds of the weights and of the rows;
- their upper bounds;
- t − d, then t + d, for each L1 term, where d = w − center and t ≥ |d|;
- the budget of each L1 term;
- the tracking-error limit.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.linalg import compute_cholesky, solve_cholesky
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.problem import ConvergenceFailure, FeasibleSet, L1Term

# Replaces an infinite bound, so that every asset and row has two finite bounds.
_INFINITE_BOUND_SUBSTITUTE = 100.0
# Several times the typical count of about a dozen.
_MAX_ITERATION_COUNT = 70
# A prediction is yielded when the relative duality gap falls below each of these tolerances.
_GAP_TOLERANCES = (3e-5, 1e-6, 1e-9)
# After a failure, the best iterate is yielded if its relative duality gap is below this.
_FALLBACK_GAP_TOLERANCE = 1e-2
# An asset is undecided if its barrier curvature is within this factor of its objective curvature.
_UNDECIDED_CURVATURE_RATIO = 100.0
# Undecided assets become explicit DAQP variables, which are expensive. The same limit applies to
# the number of rows that contribute further undecided assets.
_MAX_UNDECIDED_COUNT = 20
# The number of undecided assets that each such row contributes.
_UNDECIDED_COUNT_PER_ROW = 8
# The fraction-to-boundary rule keeps the slacks and duals strictly positive.
_FRACTION_TO_BOUNDARY = 0.995


class Quadratic(NamedTuple):
    """The smooth part of the objective, (½w'Gw − f'w)/s."""

    G: Covariance
    f: FloatArray
    s: float


class ActiveSetPrediction(NamedTuple):
    """Weights set exactly to their predicted active bounds and breakpoints, and λ."""

    weights: FloatArray
    tracking_error_multiplier: float
    undecided_indices: IntArray


class _NewtonDirection(NamedTuple):
    w: FloatArray
    t: FloatArray
    slack: FloatArray
    dual: FloatArray


def predict_active_sets(
    feasible_set: FeasibleSet,
    l1_terms: Sequence[L1Term],
    build_quadratic: Callable[[float], Quadratic],
) -> Iterator[ActiveSetPrediction]:
    """Yield active-set predictions of increasing accuracy.

    ``build_quadratic(λ)`` returns the smooth objective for the tracking-error multiplier λ.
    """
    iterate = _MehrotraIterate(feasible_set, l1_terms, build_quadratic)
    gap_tolerances = list(_GAP_TOLERANCES)
    best_iterate = None
    with suppress(ConvergenceFailure, np.linalg.LinAlgError):
        for _ in range(_MAX_ITERATION_COUNT):
            iterate.take_step()
            if iterate.has_converged(gap_tolerances[0]):
                yield iterate.predict_active_set(
                    include_row_assets=len(gap_tolerances) < len(_GAP_TOLERANCES)
                )
                if not (gap_tolerances := gap_tolerances[1:]):
                    return
                best_iterate = None
            elif iterate.has_converged(
                best_iterate.relative_gap if best_iterate else _FALLBACK_GAP_TOLERANCE
            ):
                best_iterate = copy.copy(iterate)
    # The Newton directions are inexact, so the iteration can diverge close to the optimum.
    if best_iterate:
        yield best_iterate.predict_active_set(include_row_assets=True)


class _MehrotraIterate:
    """The primal and dual variables of the predictor-corrector method, updated by `take_step`."""

    def __init__(
        self,
        feasible_set: FeasibleSet,
        l1_terms: Sequence[L1Term],
        build_quadratic: Callable[[float], Quadratic],
    ) -> None:
        self.feasible_set, self.build_quadratic = feasible_set, build_quadratic
        asset_count = self.asset_count = len(feasible_set.w0)
        self.lower = np.maximum(
            np.concatenate([feasible_set.lower, feasible_set.row_lower]),
            -_INFINITE_BOUND_SUBSTITUTE,
        )
        self.upper = np.minimum(
            np.concatenate([feasible_set.upper, feasible_set.row_upper]), _INFINITE_BOUND_SUBSTITUTE
        )
        self.centers = np.array([term.center for term in l1_terms]).reshape(-1, asset_count)
        self.costs = np.array([term.cost_rates for term in l1_terms]).reshape(-1, asset_count)
        self.budgets = np.minimum([term.max_norm for term in l1_terms], _INFINITE_BOUND_SUBSTITUTE)
        self.max_tracking_error = min(feasible_set.max_tracking_error, _INFINITE_BOUND_SUBSTITUTE)
        # The initial point is scaled to a typical weight, 1/N. Its constants minimized the
        # iteration count on real and simulated mandates.
        initial_weights = (
            feasible_set.w0 if feasible_set.holdings is None else feasible_set.holdings
        )
        self.w = np.clip(initial_weights, self.lower[:asset_count], self.upper[:asset_count])
        self.t = np.abs(self.w - self.centers) + 0.1 / asset_count
        G, f, s = build_quadratic(0.0)
        self.objective_scale = (
            max(np.abs(f - G.matvec(self.w)).mean(), 1e-3 * G.diagonal.mean()) / s
        )
        self.objective_scale += self.costs.sum() / asset_count
        weight_slacks = np.clip(
            (self.upper[:asset_count] - self.lower[:asset_count]) / 2,
            1e-3 / asset_count,
            1 / asset_count,
        )
        bound_slacks = np.concatenate([weight_slacks, np.full(len(feasible_set.A), 0.01)])
        aggregate_slacks = np.append(self.budgets, self.max_tracking_error).clip(1e-4) / 2
        min_slacks = np.concatenate(
            [
                bound_slacks,
                bound_slacks,
                np.full(2 * self.t.size, 0.3 / asset_count),
                aggregate_slacks,
            ]
        )
        constraint_values = self._evaluate_constraints()
        self.slack = np.maximum(constraint_values, min_slacks)
        self.residual = constraint_values - self.slack
        self.dual = 3 * self.objective_scale / asset_count / self.slack
        self.dual[-len(aggregate_slacks) :] *= asset_count
        self.initial_gap = self.slack @ self.dual

    def _evaluate_constraints(self) -> FloatArray:
        """Return the stacked constraint values, which equal the slacks at a feasible point."""
        w, feasible_set = self.w, self.feasible_set
        if feasible_set.max_tracking_error < math.inf:
            Sigma_active = feasible_set.Sigma.matvec(w - feasible_set.w0)
            tracking_error = math.sqrt(abs(Sigma_active @ (w - feasible_set.w0)))
        else:
            Sigma_active, tracking_error = np.zeros(self.asset_count), 0.0
        # The constraint is quadratic inside the limit and linear in the tracking error outside it,
        # which keeps its linearization accurate.
        self.tracking_error_scale = max(tracking_error, self.max_tracking_error)
        self.tracking_error_gradient = Sigma_active / self.tracking_error_scale
        tracking_error_slack = (
            self.max_tracking_error - tracking_error
            if tracking_error > self.max_tracking_error
            else (self.max_tracking_error**2 - tracking_error**2) / 2 / self.max_tracking_error
        )
        activities, offsets = np.concatenate([w, feasible_set.A @ w]), w - self.centers
        l1_slacks = (self.t - offsets).ravel(), (self.t + offsets).ravel()
        budget_slacks = self.budgets - self.t.sum(axis=1)
        return np.concatenate(
            [
                activities - self.lower,
                self.upper - activities,
                *l1_slacks,
                budget_slacks,
                [tracking_error_slack],
            ]
        )

    def _split_blocks(
        self, stacked: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray]:
        """Split a stacked vector into its blocks, omitting the final tracking-error entry."""
        bound_count, auxiliary_count = len(self.lower), self.t.size
        l1_minus = stacked[2 * bound_count : 2 * bound_count + auxiliary_count]
        l1_plus = stacked[2 * bound_count + auxiliary_count : 2 * (bound_count + auxiliary_count)]
        shape = self.t.shape
        return (
            stacked[:bound_count],
            stacked[bound_count : 2 * bound_count],
            l1_minus.reshape(shape),
            l1_plus.reshape(shape),
            stacked[2 * (bound_count + auxiliary_count) : -1],
        )

    @property
    def tracking_error_multiplier(self) -> float:
        return (
            float(self.dual[-1] / self.tracking_error_scale)
            if self.feasible_set.max_tracking_error < math.inf
            else 0.0
        )

    @property
    def relative_gap(self) -> float:
        """The duality gap relative to the scale of the objective."""
        return float(self.slack @ self.dual / self.objective_scale)

    def has_converged(self, gap_tolerance: float) -> bool:
        """Return whether the iterate is nearly feasible with a gap below `gap_tolerance`."""
        return bool(self.relative_gap < gap_tolerance and np.abs(self.residual).max() < 1e-4)

    def take_step(self) -> None:
        """Take one predictor-corrector step. A diverging gap indicates an infeasible problem."""
        slack, dual = self.slack, self.dual
        duality_gap = slack @ dual
        if not duality_gap < 1e6 * self.initial_gap:
            raise ConvergenceFailure
        solve_newton = self._factorize_newton_system(self.residual)
        # Predictor: the affine-scaling direction.
        direction = solve_newton(np.zeros(len(slack)))
        primal_length = _compute_step_length(slack, direction.slack)
        dual_length = _compute_step_length(dual, direction.dual)
        # Corrector: add Mehrotra's centering term and the second-order term.
        centering = (
            (slack + primal_length * direction.slack)
            @ (dual + dual_length * direction.dual)
            / duality_gap
        ) ** 3
        direction = solve_newton(
            centering * duality_gap / len(slack) - direction.slack * direction.dual
        )
        primal_length = _compute_step_length(slack, direction.slack)
        dual_length = _compute_step_length(dual, direction.dual)
        self.w = self.w + primal_length * direction.w
        self.t = self.t + primal_length * direction.t
        self.slack = slack + primal_length * direction.slack
        self.dual = dual + dual_length * direction.dual
        self.residual = self._evaluate_constraints() - self.slack

    def _factorize_newton_system(
        self, residual: FloatArray
    ) -> Callable[[FloatArray], _NewtonDirection]:
        """Factorize the Newton system, and return its solver for a target of slack × dual.

        The slacks, duals and t are eliminated first. Eliminating w then leaves the Schur
        complement for the multipliers of the rows, the L1 budgets and the tracking error.
        """
        asset_count, A, slack, dual = self.asset_count, self.feasible_set.A, self.slack, self.dual
        G, f, s = self.build_quadratic(self.tracking_error_multiplier)
        has_multiplier = self.tracking_error_multiplier > 0
        penalty_gradient = self.dual[-1] * self.tracking_error_gradient * has_multiplier
        gradient = (G.matvec(self.w) - f) / s - penalty_gradient
        theta = dual / slack
        lower_block, upper_block, l1_minus, l1_plus, budget_block = self._split_blocks(theta)
        row_theta = lower_block[asset_count:] + upper_block[asset_count:]
        l1_theta = l1_minus + l1_plus
        l1_coupling = (l1_plus - l1_minus) / l1_theta
        self.objective_curvature = G.diagonal / s + 1e-9 * self.objective_scale
        solve_hessian = G.build_preconditioner(
            s * (self._compute_barrier_curvature(theta) + 1e-9 * self.objective_scale)
        )
        rows = np.concatenate([A, -l1_coupling, self.tracking_error_gradient[None]])
        solved_rows = s * solve_hessian(rows.T)
        schur_diagonal = np.concatenate(
            [1 / row_theta, 1 / budget_block + (1 / l1_theta).sum(axis=1), 1 / theta[-1:]]
        )
        schur = rows @ solved_rows
        schur.ravel()[:: len(rows) + 1] += schur_diagonal + 1e-12 * schur.diagonal()
        if (factor := compute_cholesky(schur)) is None:
            raise ConvergenceFailure

        def solve_newton(complementarity_target: FloatArray) -> _NewtonDirection:
            scaled_rhs = (complementarity_target - dual * residual) / slack
            lower_block, upper_block, l1_minus, l1_plus, budget_block = self._split_blocks(
                scaled_rhs
            )
            bound_rhs = lower_block - upper_block
            t_rhs = (l1_minus + l1_plus - budget_block[:, None] - self.costs) / l1_theta
            w_rhs = (
                bound_rhs[:asset_count]
                + (l1_plus - l1_minus - l1_coupling * t_rhs * l1_theta).sum(axis=0)
                - gradient
            )
            unconstrained_step = s * solve_hessian(w_rhs)
            row_rhs = np.concatenate(
                [
                    bound_rhs[asset_count:] * schur_diagonal[: len(A)],
                    -t_rhs.sum(axis=1),
                    -scaled_rhs[-1:] * schur_diagonal[-1],
                ]
            )
            multipliers = solve_cholesky(factor, rows @ unconstrained_step - row_rhs)
            dw = unconstrained_step - solved_rows @ multipliers
            dt = t_rhs - l1_coupling * dw - multipliers[len(A) : -1, None] / l1_theta
            activities = np.concatenate([dw, A @ dw])
            l1_slacks = ((dt - dw).ravel(), (dt + dw).ravel())
            slack_changes = [
                activities,
                -activities,
                *l1_slacks,
                -dt.sum(axis=1),
                -self.tracking_error_gradient[None] @ dw,
            ]
            dslack = np.concatenate(slack_changes) + residual
            return _NewtonDirection(
                dw, dt, dslack, complementarity_target / slack - dual - theta * dslack
            )

        return solve_newton

    def _compute_barrier_curvature(self, theta: FloatArray) -> FloatArray:
        """Return the curvature that the barrier terms add for each weight."""
        lower_block, upper_block, l1_minus, l1_plus, _ = self._split_blocks(theta)
        l1_curvature: FloatArray = (4 * l1_minus * l1_plus / (l1_minus + l1_plus)).sum(axis=0)
        return lower_block[: self.asset_count] + upper_block[: self.asset_count] + l1_curvature

    def predict_active_set(self, *, include_row_assets: bool) -> ActiveSetPrediction:
        """Predict an asset as fixed if its barrier curvature exceeds its objective curvature."""
        breakpoints = np.array([self.feasible_set.lower, self.feasible_set.upper, *self.centers])
        nearest_breakpoints = breakpoints[
            np.abs(breakpoints - self.w).argmin(axis=0), np.arange(self.asset_count)
        ]
        log_curvature_ratio = np.log(
            self._compute_barrier_curvature(self.dual / self.slack) / self.objective_curvature
        )
        at_bound = (log_curvature_ratio > 0) & np.isfinite(nearest_breakpoints)
        undecided_indices = np.argsort(np.abs(log_curvature_ratio))[:_MAX_UNDECIDED_COUNT]
        undecided_indices = undecided_indices[
            np.abs(log_curvature_ratio[undecided_indices]) < math.log(_UNDECIDED_CURVATURE_RATIO)
        ]
        if include_row_assets:
            # The multiplier of an active row is undetermined while all of its assets are fixed, so
            # mark some of them as undecided.
            order = np.argsort(log_curvature_ratio)
            lower_block, upper_block, *_ = self._split_blocks(self.slack)
            row_slacks = np.minimum(lower_block, upper_block)[self.asset_count :]
            tightest_rows = np.argsort(row_slacks)[:_MAX_UNDECIDED_COUNT]
            row_assets = [
                order[row[order] != 0][:_UNDECIDED_COUNT_PER_ROW]
                for row in self.feasible_set.A[tightest_rows]
            ]
            undecided_indices = np.unique(np.concatenate([undecided_indices, *row_assets]))
        is_tracking_error_active = self.slack[-1] < 1e-2 * self.max_tracking_error
        return ActiveSetPrediction(
            np.where(at_bound, nearest_breakpoints, self.w),
            self.tracking_error_multiplier * is_tracking_error_active,
            undecided_indices,
        )


def _compute_step_length(values: FloatArray, direction: FloatArray) -> float:
    """Return the step length, at most 1, that keeps `values` positive along `direction`."""
    return _FRACTION_TO_BOUNDARY / max(-float((direction / values).min()), _FRACTION_TO_BOUNDARY)

"""Block principal pivoting for the QP with linear constraints and L1 terms.

Each iteration solves a `ReducedQP`, then releases the fixed assets with a dual violation and fixes
the free assets with a primal violation, as one block. Block exchanges can cycle, so an asset that
is exchanged repeatedly becomes explicit: DAQP then enforces its bounds. In a small problem every
asset is explicit, and one iteration suffices.
"""

from collections.abc import Sequence

import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.solvers.active_set.reduced_qp import TOLERANCE, ReducedQP
from blacklitterman.solvers.problem import ConvergenceFailure, FeasibleSet, L1Term

# DAQP alone is faster up to about this many variables: one per asset, plus one per asset and L1
# term.
_MAX_DIRECT_VARIABLE_COUNT = 110
# The crossover is lower if the initial weights solve a similar problem.
_MAX_WARM_DIRECT_VARIABLE_COUNT = 75
# Beyond either limit, pivoting raises ConvergenceFailure so that another method takes over.
_MAX_ITERATION_COUNT = 16
_MAX_EXPLICIT_COUNT = 80
# An asset becomes explicit after this many exchanges, which prevents cycling.
_MAX_EXCHANGE_COUNT = 4
# With at most this many violations, making the assets explicit saves iterations at little cost.
_SMALL_VIOLATION_COUNT = 8
# One iteration releases at most the larger of this count and the number of free assets.
_BASE_RELEASE_COUNT = 40
# A dual violation below this fraction of the largest gradient entry is rounding error.
_DUAL_TOLERANCE = 1e-12
# A singular G is solved by proximal-point iterations with a ridge of this fraction of its mean
# diagonal. The first is centered on the benchmark, which selects the nearest of multiple optima.
_PROXIMAL_RIDGE_RATIO = 1e-7
# The proximal-point iteration returns its last iterate at this limit.
_MAX_PROXIMAL_ITERATION_COUNT = 30


class BlockPivotingSolver:
    """Solves ``min ½w'Gw − f'w + s·Σₖ costₖ·|w − centerₖ|``, warm-started from the last solve.

    The assets in `undecided_indices` start as explicit. `is_warm_start` is true if
    `initial_weights` solves a similar problem. `is_direct` is true if DAQP solves the whole problem
    directly.
    """

    def __init__(
        self,
        feasible_set: FeasibleSet,
        l1_terms: Sequence[L1Term],
        initial_weights: FloatArray,
        undecided_indices: IntArray | None = None,
        *,
        is_warm_start: bool = False,
    ) -> None:
        self.feasible_set, self.l1_terms = feasible_set, l1_terms
        self.is_direct = len(initial_weights) * (1 + len(l1_terms)) <= (
            _MAX_WARM_DIRECT_VARIABLE_COUNT if is_warm_start else _MAX_DIRECT_VARIABLE_COUNT
        )
        self._original_hessian: Covariance | None = None
        self._reduced_qp: ReducedQP | None = None
        self._is_explicit = np.full(len(initial_weights), self.is_direct)
        self._weights = np.minimum(
            np.maximum(initial_weights, feasible_set.lower), feasible_set.upper
        )
        self._signs = np.ones((len(l1_terms), len(initial_weights)))
        self._is_free = ~self._is_explicit
        self._has_solution = False
        self._undecided_count = 0 if undecided_indices is None else len(undecided_indices)
        if not self.is_direct:
            self._centers = np.array([term.center for term in l1_terms]).reshape(self._signs.shape)
            self._reset_active_set()
            if undecided_indices is not None:
                self._is_explicit[undecided_indices], self._is_free[undecided_indices] = True, False

    def set_hessian(self, G: Covariance, *, singular: bool) -> None:
        """Set the Hessian to `G`. If `singular` is true, solves use proximal-point iterations."""
        if G is not self._original_hessian:
            self._ridge = _PROXIMAL_RIDGE_RATIO * G.diagonal.mean() if singular else 0.0
            self._original_hessian, self._reduced_qp = G, None
            self._G = G.add_ridge(self._ridge) if singular else G

    def solve(self, f: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        """Return the weights, and the multipliers of the rows and of the L1 budgets."""
        if not self._ridge:
            return self._run_pivoting(f, s)
        proximal_center = self.feasible_set.w0
        for _ in range(_MAX_PROXIMAL_ITERATION_COUNT):
            w, multipliers = self._run_pivoting(f + self._ridge * proximal_center, s)
            if np.abs(w - proximal_center).max() < 1e-8:
                break
            proximal_center, self._weights, self._reduced_qp = w, w, None
        return w, multipliers

    def solve_batch(self, f_batch: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        """Solve for each row of `f_batch`, with NaN on failure. Requires a small, definite QP."""
        if self.is_direct and not self._ridge:
            weights_batch, multipliers = self._get_reduced_qp().solve_batch(f_batch, s)
            return self._snap_weights(weights_batch), multipliers
        raise ConvergenceFailure

    def _get_reduced_qp(self) -> ReducedQP:
        """Return the reduced QP of the current active set, factorizing it on first use."""
        if self._reduced_qp is None:
            free_indices = self._is_free.nonzero()[0]
            explicit_indices = self._is_explicit.nonzero()[0]
            self._reduced_qp = ReducedQP(
                self._G,
                self.feasible_set,
                self.l1_terms,
                self._weights,
                free_indices,
                explicit_indices,
                self._signs,
            )
        return self._reduced_qp

    def _run_pivoting(self, f: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        """Update the active set until the KKT conditions hold, and return the solution."""
        if self.is_direct:
            if (solution := self._get_reduced_qp().solve(f, s)) is None:
                self._reduced_qp = None
                raise ConvergenceFailure
            return self._snap_weights(solution[0]), solution[1]
        if np.count_nonzero(self._is_explicit) > self._undecided_count + 4 * _SMALL_VIOLATION_COUNT:
            self._is_explicit = np.zeros_like(self._is_explicit)
            self._reset_active_set()
        exchange_counts = np.zeros(len(f), np.intp)
        for _ in range(_MAX_ITERATION_COUNT):
            reduced_qp = self._get_reduced_qp()
            if (solution := reduced_qp.solve(f, s)) is None:
                reduced_qp.enable_elastic_mode()
                if (solution := reduced_qp.solve(f, s)) is None:
                    break
            w, multipliers = solution
            if not self._update_active_set(
                w, f - self._G.matvec(w), multipliers, s, exchange_counts
            ):
                if reduced_qp.is_elastic:
                    break
                self._weights, self._has_solution = self._snap_weights(w), True
                return self._weights, multipliers
            if np.count_nonzero(self._is_explicit) > self._undecided_count + _MAX_EXPLICIT_COUNT:
                break
        self._reduced_qp = None
        raise ConvergenceFailure

    def _update_active_set(
        self,
        w: FloatArray,
        negative_gradient: FloatArray,
        multipliers: FloatArray,
        s: float,
        exchange_counts: IntArray,
    ) -> bool:
        """Exchange the assets with a primal or dual violation, and return whether any had one."""
        feasible_set, row_count = self.feasible_set, len(self.feasible_set.A)
        dual_tolerance = _DUAL_TOLERANCE * np.abs(negative_gradient).max()
        # The rates at which the Lagrangian decreases as each weight moves up or down.
        upward_gain = negative_gradient - multipliers[:row_count] @ feasible_set.A
        downward_gain = -upward_gain
        for term, multiplier in zip(self.l1_terms, multipliers[row_count:], strict=True):
            slope = s * term.cost_rates + multiplier
            upward_gain -= np.where(w >= term.center, slope, -slope)
            downward_gain -= np.where(w <= term.center, slope, -slope)
        upward_gain[w >= feasible_set.upper] = downward_gain[w <= feasible_set.lower] = 0
        dual_violation = np.maximum(upward_gain, downward_gain)
        dual_violation[self._is_free | self._is_explicit] = 0
        is_released = dual_violation > dual_tolerance
        lower, upper = self._compute_free_intervals()
        has_primal_violation = self._is_free & ((w < lower - TOLERANCE) | (w > upper + TOLERANCE))
        dual_violation_count = np.count_nonzero(is_released)
        primal_violation_count = np.count_nonzero(has_primal_violation)
        if not dual_violation_count + primal_violation_count:
            return False
        max_release_count = max(int(np.count_nonzero(self._is_free)), _BASE_RELEASE_COUNT)
        if dual_violation_count > max_release_count:
            scaled_violation = dual_violation / np.sqrt(self._G.diagonal)
            is_released &= (
                scaled_violation
                >= np.partition(scaled_violation, -max_release_count)[-max_release_count]
            )
        is_exchanged = is_released | has_primal_violation
        is_first_exchange = not exchange_counts.any()
        exchange_counts += is_exchanged
        self._weights = np.where(self._is_free, np.minimum(np.maximum(w, lower), upper), w)
        if self.l1_terms:
            is_above_center = np.where(
                upward_gain > downward_gain, w >= self._centers, w > self._centers
            )
            self._signs = np.where(is_released, np.where(is_above_center, 1.0, -1.0), self._signs)
        has_few_violations = dual_violation_count + primal_violation_count <= _SMALL_VIOLATION_COUNT
        if is_first_exchange and not has_few_violations and self._has_solution:
            # The explicit assets were undecided in the previous problem, and only slow DAQP down.
            self._resolve_explicit_assets()
        self._is_explicit |= (
            is_exchanged if has_few_violations else exchange_counts >= _MAX_EXCHANGE_COUNT
        )
        self._is_free = (self._is_free ^ is_exchanged) & ~self._is_explicit
        self._reduced_qp = None
        return True

    def _resolve_explicit_assets(self) -> None:
        """Make each explicit asset fixed or free, according to its weight."""
        w = self._snap_weights(self._weights)
        is_explicit, self._is_explicit = self._is_explicit, np.zeros_like(self._is_explicit)
        self._weights = np.where(is_explicit, w, self._weights)
        self._is_free = self._is_free | (is_explicit & ~self._is_at_breakpoint(w))
        self._signs = np.where(is_explicit, np.where(w >= self._centers, 1.0, -1.0), self._signs)

    def _is_at_breakpoint(self, w: FloatArray) -> BoolArray:
        """Return whether each weight equals one of its bounds or the center of an L1 term."""
        at_bound: BoolArray = (w == self.feasible_set.lower) | (w == self.feasible_set.upper)
        at_center: BoolArray = (w == self._centers).any(axis=0)
        return at_bound | at_center

    def _compute_free_intervals(self) -> tuple[FloatArray, FloatArray]:
        """Return the interval in which each free asset satisfies its bounds and keeps its signs."""
        lower, upper = self.feasible_set.lower, self.feasible_set.upper
        for center, sign in zip(self._centers, self._signs, strict=True):
            lower = np.where(sign > 0, np.maximum(lower, center), lower)
            upper = np.where(sign < 0, np.minimum(upper, center), upper)
        return lower, upper

    def _reset_active_set(self) -> None:
        """Derive the active set from the weights: assets at a bound or breakpoint are fixed."""
        w = self._weights = self._snap_weights(self._weights)
        self._is_free = ~self._is_at_breakpoint(w)
        self._signs = np.where(w >= self._centers, 1.0, -1.0)
        self._reduced_qp = None

    def _snap_weights(self, w: FloatArray) -> FloatArray:
        return snap_to_bounds(w, self.feasible_set, self.l1_terms, TOLERANCE)


def snap_to_bounds(
    w: FloatArray, feasible_set: FeasibleSet, l1_terms: Sequence[L1Term], tolerance: float
) -> FloatArray:
    """Return `w` with each weight within `tolerance` of a breakpoint or bound set equal to it."""
    for term in l1_terms:
        w = np.where(np.abs(w - term.center) <= tolerance, term.center, w)
    w = np.where(w <= feasible_set.lower + tolerance, feasible_set.lower, w)
    return np.where(w >= feasible_set.upper - tolerance, feasible_set.upper, w)

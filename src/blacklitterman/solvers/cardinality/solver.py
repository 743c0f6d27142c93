"""The solver for a problem with a `CountLimit` or a `SizeLimit`.

It solves the convex relaxation, rounds the Lagrangian dual, improves that by local search, and on
small problems finishes with branch and bound. Its budgets are counts, not times, and no state
is kept between solves, so the same inputs give the same assets.
"""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from blacklitterman.errors import SolverError
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.cardinality.branch_and_bound import branch_and_bound
from blacklitterman.solvers.cardinality.dual import LagrangianDual
from blacklitterman.solvers.cardinality.factor_form import get_factor_forms
from blacklitterman.solvers.cardinality.local_search import LocalSearch
from blacklitterman.solvers.cardinality.selection import (
    LOSS_TOLERANCE,
    Candidate,
    SelectionProblem,
    Status,
)
from blacklitterman.solvers.cardinality.selection_qp import evaluate_selection
from blacklitterman.solvers.cardinality.terms import find_positions
from blacklitterman.solvers.dispatch import Solver, build_solver_error
from blacklitterman.solvers.kkt import FEASIBILITY_TOLERANCE
from blacklitterman.solvers.problem import InfeasibleProblem, Problem, Solution

# Up to this many eligible assets, branch and bound alone is the fastest.
_MAX_DIRECT_ASSET_COUNT = 12
# The budget of branch and bound, by the maximum number of eligible assets.
_NODE_BUDGETS = {20: 20_000, 40: 1_000}
# The budget of the local search, in solved selections.
_MAX_SOLVE_COUNT = 400
# A selection takes about this many times longer in `Solver` than in `SelectionQP`.
_GENERAL_COST_RATIO = 8
# Random restarts run while the gap exceeds this share of what the limits on positions cost.
_MIN_RESTART_GAP_RATIO = 0.1
# They also require a gap of 0.01 bp, and few enough positions that one QP takes a millisecond.
_MIN_RESTART_GAP, _MAX_RESTART_POSITION_COUNT = 1e-6, 120
_MAX_RESTART_COUNT = 10


class NoSelection(Exception):
    """The convex relaxation is feasible, but the search found no feasible selection."""

    def __init__(self, *, is_proven: bool) -> None:
        super().__init__()
        self.is_proven = is_proven


class CardinalitySolver(Solver):
    """Returns the best selection that it finds, verified as the optimum for those assets."""

    def solve(self, mu: FloatArray, problem: Problem | None = None) -> Solution:
        """Return the solution, with its `optimality_gap`. Raises `NoSelection` if there is none."""
        problem = problem or self.problem
        assert problem.objective_kind == "utility"
        selection = SelectionProblem(problem, mu)
        # A new solver, because rounding error from a warm start could change the assets.
        relaxed = Solver(problem, self._start).solve(mu)
        if selection.is_satisfied(relaxed.weights):
            weights = np.where(find_positions(relaxed.weights), relaxed.weights, 0.0)
            return relaxed._replace(weights=weights)
        search = _Search(selection, relaxed)
        best = search.find_best()
        verified = selection.solve_verified(best.states, best)
        if verified is None or not selection.is_satisfied(verified.solution.weights):
            raise build_solver_error()
        gap = 0.0 if search.is_finished else max(verified.loss - search.bound, 0.0)
        return verified.solution._replace(optimality_gap=gap)

    def solve_batch(self, mus: FloatArray) -> FloatArray:
        return np.array([self.solve(mu).weights for mu in mus]).reshape(mus.shape)


def find_any_selection(problem: Problem, *, seeks_proof: bool) -> None:
    """Search for any feasible selection. Raise `NoSelection` or `InfeasibleProblem` on failure."""
    feasible_set = problem.feasible_set
    tracking = Problem(feasible_set, feasible_set.Sigma, 1.0)
    selection = SelectionProblem(tracking, feasible_set.Sigma.matvec(feasible_set.w0))
    relaxed = Solver(tracking).solve(selection.mu)
    if not selection.is_satisfied(relaxed.weights):
        _Search(selection, relaxed, stops_at_feasible=True).find_best(seeks_proof=seeks_proof)


class _Search:
    """The best feasible candidate so far, and a lower bound on the loss of any better one."""

    def __init__(
        self, selection: SelectionProblem, relaxed: Solution, *, stops_at_feasible: bool = False
    ) -> None:
        self._selection, self._stops_at_feasible = selection, stops_at_feasible
        self._root = Candidate(Status.FEASIBLE, selection.compute_loss(relaxed.weights), relaxed)
        self.best: Candidate | None = None
        self.bound = self._root.loss
        self._quadratic = quadratic = selection.linearize(relaxed)
        self._local_search = LocalSearch(
            quadratic, partial(evaluate_selection, quadratic), _MAX_SOLVE_COUNT
        )
        self._general_search = LocalSearch(
            selection, self._solve_general, _MAX_SOLVE_COUNT // _GENERAL_COST_RATIO
        )

    @property
    def is_finished(self) -> bool:
        """Whether `best` is proven optimal or suffices, or the problem is proven infeasible."""
        if self.best is None:
            return self.bound == math.inf
        return self._stops_at_feasible or self.bound >= self.best.loss - LOSS_TOLERANCE

    def find_best(self, *, seeks_proof: bool = True) -> Candidate:
        """Run each stage until the bound is reached. `seeks_proof` enables the slow last two."""
        selection = self._selection
        if selection.has_contradiction:
            raise NoSelection(is_proven=True)
        asset_count = int(selection.is_eligible.sum())
        if asset_count > _MAX_DIRECT_ASSET_COUNT:
            self.run_heuristics()
        node_count = next((n for size, n in _NODE_BUDGETS.items() if asset_count <= size), 0)
        if node_count and not self.is_finished:
            node_count //= _GENERAL_COST_RATIO if selection.general_terms else 1
            self.best, bound = branch_and_bound(selection, self._root, self.best, node_count)
            self.bound = max(self.bound, bound)
        for stage in (self._minimize_tracking_error, self._solve_linear_limits):
            if seeks_proof and self.best is None and not self.is_finished:
                stage()
        if self.best is None:
            raise NoSelection(is_proven=self.is_finished)
        return self.best

    def run_heuristics(self) -> None:
        """Search from the rounded dual, from the current holdings, and from random neighbors."""
        selection, relaxed = self._selection, self._root.solution
        starts = []
        for form in get_factor_forms(selection.problem.H):
            # The dual of an infeasible problem diverges, and may overflow.
            with np.errstate(all="ignore"):
                bound, selections = LagrangianDual(self._quadratic, form).maximize(relaxed)
            # The general terms are convex, so their tangents at the relaxation underestimate them.
            offset = self._root.loss - self._quadratic.compute_loss(relaxed.weights)
            self.bound = max(self.bound, bound + offset)
            starts.append(selections[::-1])
        if self.is_finished:
            return
        if selection.problem.depends_on_holdings and selection.feasible_set.holdings is not None:
            starts[0].append(self._round_weights(selection.feasible_set.holdings))
        starts[-1].append(self._round_weights(relaxed.weights))
        if selection.general_terms:
            self._search_general(starts)
            return
        for selections in starts:
            self._search_from(self._local_search.select_best(selections))
        rng = np.random.default_rng(0)
        for _ in range(_MAX_RESTART_COUNT):
            if self.best and self._is_restart_useful(self.best):
                self._search_from(self._local_search.perturb(self.best, rng))

    def _is_restart_useful(self, best: Candidate) -> bool:
        min_gap = max(_MIN_RESTART_GAP_RATIO * (best.loss - self._root.loss), _MIN_RESTART_GAP)
        is_cheap = np.count_nonzero(best.states) <= _MAX_RESTART_POSITION_COUNT
        return (
            bool(is_cheap and best.loss - self.bound > min_gap)
            and not self._local_search.is_exhausted
        )

    def _search_general(self, starts: list[list[IntArray]]) -> None:
        """Improve, with every term, the best of `starts` and the quadratic part's optimum."""
        selections = [states for group in starts for states in group]
        if start := self._local_search.select_best(selections):
            selections.append(self._local_search.improve(start).states)
        self._improve_general(self._general_search.select_best(selections))

    def _round_weights(self, weights: FloatArray) -> IntArray:
        """Return the selection of the required assets, and then of the largest of `weights`."""
        selection = self._selection
        weights = np.clip(weights, selection.feasible_set.lower, selection.feasible_set.upper)
        barriers = np.where(weights > 0, selection.long_side.barrier, selection.short_side.barrier)
        sizes = np.where(selection.is_required, np.inf, np.abs(weights) - barriers)
        indices = np.argsort(-sizes, kind="stable")[: selection.max_count]
        indices = indices[sizes[indices] > selection.min_size / 2]
        states = np.zeros(len(weights), np.intp)
        states[indices] = np.sign(weights[indices])
        return states

    def _search_from(self, start: Candidate | None) -> None:
        if start is None or self.is_finished:
            return
        candidate = self._local_search.improve(start)
        if candidate.status != Status.FEASIBLE:
            return
        if self._selection.general_terms:
            self._improve_general(self._general_search.select_best([candidate.states]))
        elif candidate.is_better_than(self.best):
            self.best = candidate

    def _improve_general(self, start: Candidate | None) -> None:
        if start and start.is_better_than(self.best):
            self.best = self._general_search.improve(start)

    def _solve_general(self, states: IntArray, near: Candidate | None) -> Candidate | None:
        """Solve a selection with every term, unless its quadratic part is already infeasible."""
        quadratic = evaluate_selection(self._quadratic, states, None)
        if quadratic and quadratic.status == Status.FEASIBLE:
            with suppress(SolverError):
                return self._selection.solve_verified(states, quadratic)
        return None

    def _minimize_tracking_error(self) -> None:
        """Start from the selection of least tracking error, or prove that it exceeds the limit."""
        feasible_set = self._quadratic.feasible_set
        if (limit := feasible_set.tracking_limit) is None:
            return
        others = feasible_set.replace_terms(t for t in feasible_set.terms if t is not limit)
        problem, mu = Problem(others, limit.covariance, 1.0), self._quadratic.benchmark_covariances
        search = _Search(SelectionProblem(problem, mu), Solver(problem).solve(mu))
        search.run_heuristics()
        min_variance = 2 * search.bound + float(mu @ limit.center)
        if min_variance > (limit.limit + FEASIBILITY_TOLERANCE) ** 2:
            self.bound = math.inf
        elif search.best:
            self._restart_from(search.best.states)

    def _solve_linear_limits(self) -> None:
        """Start from a selection that meets the linear limits, or prove that none does."""
        # Deferred: scipy.optimize is slow to import.
        from blacklitterman.solvers.cardinality.linear_feasibility import find_linear_selection

        try:
            if (states := find_linear_selection(self._selection)) is not None:
                self._restart_from(states)
        except InfeasibleProblem:
            self.bound = math.inf

    def _restart_from(self, states: IntArray) -> None:
        evaluate = partial(evaluate_selection, self._quadratic)
        self._local_search = LocalSearch(self._quadratic, evaluate, _MAX_SOLVE_COUNT)
        self._search_from(self._local_search.select_best([states]))

"""The unverified optimum of one selection, from DAQP on the selected assets alone.

Each asset has one variable for each segment between its breakpoints, so that the L1 terms are
linear. Under market impact, Newton's method continues from DAQP's solution. It supports no term
of `SelectionProblem.general_terms`.
"""

import math

import daqp
import numpy as np
from scipy.linalg import lapack

from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.linalg import compute_cholesky
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.active_set.dual_newton import DualNewtonSolver
from blacklitterman.solvers.active_set.reduced_qp import DAQP_SETTINGS, DAQP_STATUS_OPTIMAL
from blacklitterman.solvers.active_set.root_finding import Trial, find_root
from blacklitterman.solvers.cardinality.selection import Candidate, SelectionProblem, Status
from blacklitterman.solvers.cardinality.selection_impact import create_impact_solver
from blacklitterman.solvers.problem import ConvergenceFailure, InfeasibleProblem, Solution
from blacklitterman.solvers.terms import Multiplier, Term

_DAQP_STATUS_INFEASIBLE = -1
# A tracking limit that is still exceeded at this multiple of δ is infeasible.
_MAX_RISK_AVERSION_RATIO = 1e6
# The tracking limit is active within this distance, which changes the loss by under its tolerance.
_RISK_TOLERANCE = 1e-11
# The curvature of the penalty on a violated row, relative to the mean variance.
_ELASTIC_STIFFNESS_RATIO = 1e6
# Makes a singular Hessian definite, relative to the mean variance.
_RIDGE_RATIO = 1e-8


class _Dominated(Exception):
    """A lower bound on the loss reached the cutoff."""


class SelectionQP:
    """The convex problem of one selection, in which only assets with a nonzero state appear."""

    def __init__(self, selection: SelectionProblem, states: IntArray) -> None:
        self._selection, problem, feasible_set = (
            selection,
            selection.problem,
            selection.feasible_set,
        )
        self._indices = indices = np.flatnonzero(states)
        if not len(indices):
            raise ConvergenceFailure
        lower, upper = (bound[indices] for bound in selection.get_bounds(states))
        self._H = self._Sigma = problem.H.take(indices).to_dense()
        if feasible_set.tracking_limit and feasible_set.Sigma is not problem.H:
            self._Sigma = feasible_set.Sigma.take(indices).to_dense()
        costs = selection.costs.take(indices)
        edges = np.vstack([lower, np.clip(costs.sorted_centers, lower, upper), upper])
        self._base = edges[1] if len(edges) > 2 else np.clip(0.0, lower, upper)
        is_segment = edges[1:] > edges[:-1]
        # An asset with equal bounds keeps one variable, since DAQP requires at least one.
        is_segment[0] |= lower == upper
        segments, self._owners = np.nonzero(is_segment)
        starts, stops = edges[segments, self._owners], edges[segments + 1, self._owners]
        origins = np.where(segments == 0, self._base[self._owners], starts)
        self._offsets = origins - self._base[self._owners]
        signs = costs.signs[segments, :, self._owners].T
        self._cost_slopes = (signs * selection.cost_rates[:, indices[self._owners]]).sum(axis=0)
        base = self._expand_to_universe(self._base)
        activity = feasible_set.A @ base
        norms = np.abs(base - selection.costs.centers).sum(axis=1)
        max_norms = [term.max_norm for term in problem.l1_terms] - norms
        self._rows = np.vstack([feasible_set.A[:, indices[self._owners]], signs])
        self._lower = np.concatenate(
            [starts - origins, feasible_set.row_lower - activity, np.full(len(norms), -np.inf)]
        )
        self._upper = np.concatenate(
            [stops - origins, feasible_set.row_upper - activity, max_norms]
        )
        self._matrices: tuple[FloatArray, FloatArray, float] | None = None
        self._duals: FloatArray | None = None
        self._states, self._mu = states, selection.linear_returns[indices]
        self._impact_solver: DualNewtonSolver | None = None

    def solve(self, tracking_multiplier: float = 0.0, cutoff: float = math.inf) -> Candidate | None:
        """Return the optimum, or None once its loss is known to be at least `cutoff`.

        `tracking_multiplier` is an initial guess. Raises `InfeasibleProblem` if the linear rows and
        L1 limits cannot be met, and `ConvergenceFailure` if DAQP fails.
        """
        selection = self._selection
        feasible_set, delta = selection.feasible_set, selection.problem.delta
        if (limit := feasible_set.tracking_limit) is None:
            solution = self._solve_qp(0.0)
            return Candidate(Status.FEASIBLE, selection.compute_loss(solution.weights), solution)
        losses = {}

        def run_trial(s: float) -> Trial:
            lam = 0.0 if s == 1 / delta else 1 / s - delta
            solution = self._solve_qp(lam)
            x = solution.weights - limit.center
            Sigma_x = limit.covariance.matvec(x)
            variance = abs(float(x @ Sigma_x))
            excess = variance - limit.limit**2
            # The minimum of the Lagrangian is a lower bound on the loss.
            losses[s] = selection.compute_loss(solution.weights) + lam / 2 * excess
            if losses[s] >= cutoff:
                raise _Dominated
            has_converged = abs(variance**0.5 - limit.limit) <= _RISK_TOLERANCE
            return Trial(s, solution, excess, has_converged, x, Sigma_x)

        lower = 1 / (_MAX_RISK_AVERSION_RATIO * delta)
        initial = max(1 / (delta + max(tracking_multiplier, 0.0)), lower)
        try:
            trial = find_root(run_trial, initial, lower, 1 / delta)
        except _Dominated:
            return None
        is_feasible = trial.has_converged or trial.residual <= 0
        status = Status.FEASIBLE if is_feasible else Status.EXCEEDS_TRACKING_LIMIT
        return Candidate(status, losses[trial.parameter], trial.solution)

    def solve_elastic(self) -> Candidate:
        """Return the optimum with a quadratic penalty on the rows, and no tracking limit."""
        selection, row_count = self._selection, len(self._rows)
        hessian, linear_term = self._build_objective(0.0)
        stiffness = _ELASTIC_STIFFNESS_RATIO * selection.problem.H.diagonal.mean()
        size = len(hessian)
        extended = np.eye(size + row_count)
        extended[:size, :size] = hessian
        rows = np.hstack([self._rows, np.eye(row_count) / stiffness**0.5])
        x, duals = self._run_daqp(extended, np.r_[linear_term, np.zeros(row_count)], rows)
        solution = self._build_solution(self._sum_segments(x[:size]), duals, 0.0)
        penalty = selection.problem.delta / 2 * float(x[size:] @ x[size:])
        loss = selection.compute_loss(solution.weights) + penalty
        return Candidate(Status.VIOLATES_ROWS, loss, solution)

    def _expand_to_universe(self, values: FloatArray) -> FloatArray:
        weights = np.zeros(len(self._selection.mu))
        weights[self._indices] = values
        return weights

    def _build_matrices(self, G: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        """Return the Hessian on the segments, its product with the base weights, and ρ.

        Segments of one asset would make the Hessian singular. Adding ρ times the product of one
        segment's unused length and a later one's used length, which is zero at the optimum, makes
        it definite.
        """
        owners, rho = self._owners, 0.0
        G = G + np.diag(np.full(len(G), _RIDGE_RATIO * 1e-4 * G.diagonal().mean()))
        if (factor := compute_cholesky(G)) is None or (
            factor.diagonal() ** 2 < _RIDGE_RATIO * G.diagonal().mean()
        ).any():
            G += np.diag(np.full(len(G), _RIDGE_RATIO * G.diagonal().mean()))
            factor = compute_cholesky(G)
        if factor is None:
            raise ConvergenceFailure
        hessian = G[owners][:, owners]
        if len(owners) > len(G):
            rho = 0.5 / float((np.tril(lapack.dtrtri(factor, lower=1)[0]) ** 2).sum())
            hessian -= rho * ((owners[:, None] == owners) - np.eye(len(owners)))
        return np.ascontiguousarray(hessian), G @ self._base, rho

    def _build_objective(self, lam: float) -> tuple[FloatArray, FloatArray]:
        """Return the Hessian and linear term of the Lagrangian at λ, divided by δ + λ."""
        selection = self._selection
        delta, returns = selection.problem.delta, self._mu
        s = 1 / (delta + lam)
        if self._Sigma is not self._H:
            self._matrices = self._build_matrices(s * delta * self._H + s * lam * self._Sigma)
        self._matrices = self._matrices or self._build_matrices(self._H)
        hessian, gradient, rho = self._matrices
        if lam:
            returns = returns + lam * selection.benchmark_covariances[self._indices]
        slopes = (gradient - s * returns)[self._owners]
        return hessian, slopes + s * self._cost_slopes + rho * self._offsets

    def _run_daqp(
        self, hessian: FloatArray, linear_term: FloatArray, rows: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        x, _, status, info = daqp.solve(
            hessian,
            linear_term,
            np.ascontiguousarray(rows),
            self._upper,
            self._lower,
            dual_start=self._duals,
            **DAQP_SETTINGS,
        )
        if status == _DAQP_STATUS_INFEASIBLE and self._duals is None:
            raise InfeasibleProblem
        if status != DAQP_STATUS_OPTIMAL or not np.isfinite(x).all():
            raise ConvergenceFailure
        self._duals = info["lam"]
        return x, info["lam"][len(self._owners) :]

    def _solve_qp(self, lam: float) -> Solution:
        if self._impact_solver is None:
            x, duals = self._run_daqp(*self._build_objective(lam), self._rows)
            weights, cost = self._sum_segments(x), self._selection.problem.cost
            if not (cost and cost.has_impact):
                return self._build_solution(weights, duals, lam)
            # DAQP has shown that the rows are feasible, which Newton's method is slow to decide.
            self._impact_hessian = DenseCovariance(self._H)
            self._impact_solver = create_impact_solver(
                self._selection, self._states, self._impact_hessian, weights
            )
        problem = self._selection.problem
        s, G, f = 1 / (problem.delta + lam), self._impact_hessian, self._mu
        if lam:
            f = f + lam * self._selection.benchmark_covariances[self._indices]
            if self._Sigma is not self._H:
                G = DenseCovariance(s * (problem.delta * self._H + lam * self._Sigma))
        self._impact_solver.set_hessian(G, singular=G.singular)
        return self._build_solution(*self._impact_solver.solve(s * f, s), lam)

    def _sum_segments(self, x: FloatArray) -> FloatArray:
        weights: FloatArray = self._base + np.bincount(self._owners, x, len(self._base))
        return weights

    def _build_solution(self, weights: FloatArray, duals: FloatArray, lam: float) -> Solution:
        problem, feasible_set = self._selection.problem, self._selection.feasible_set
        duals, row_count = duals * (problem.delta + lam), len(feasible_set.A)
        multipliers: dict[Term, Multiplier] = {feasible_set.rows: duals[:row_count]}
        for term, dual in zip(problem.l1_terms, duals[row_count:], strict=True):
            if term.limit:
                multipliers[term.limit] = dual
        if lam and feasible_set.tracking_limit:
            multipliers[feasible_set.tracking_limit] = lam
        return Solution(self._expand_to_universe(weights), multipliers, problem.delta)


def evaluate_selection(
    selection: SelectionProblem, states: IntArray, incumbent: Candidate | None
) -> Candidate | None:
    """Return the optimum of a selection, feasible or not. This is an `Evaluator`."""
    lam, cutoff = 0.0, math.inf
    if incumbent and incumbent.status < Status.VIOLATES_ROWS:
        lam = incumbent.solution.get_scalar_multiplier(selection.feasible_set.tracking_limit)
        cutoff = incumbent.loss
    try:
        qp = SelectionQP(selection, states)
        try:
            return qp.solve(lam, cutoff)
        except InfeasibleProblem:
            return qp.solve_elastic() if cutoff == math.inf else None
    except ConvergenceFailure, InfeasibleProblem:
        return None

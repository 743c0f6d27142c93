"""The fast methods for a problem with CVaR: cutting planes for a limit, an LP for the objective."""

import math
from contextlib import suppress
from dataclasses import replace

import daqp
import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.active_set.backend import ActiveSetBackend
from blacklitterman.solvers.active_set.block_pivoting import snap_to_bounds
from blacklitterman.solvers.active_set.reduced_qp import (
    DAQP_SETTINGS,
    DAQP_STATUS_OPTIMAL,
    TOLERANCE,
)
from blacklitterman.solvers.cvar.terms import CVaRCost, CVaRLimit
from blacklitterman.solvers.problem import (
    ConvergenceFailure,
    FeasibleSet,
    NoPositiveReturn,
    Problem,
    Solution,
    UnboundedProblem,
)
from blacklitterman.solvers.terms import LinearRows

# The accepted excess over the limit, which is a tenth of the feasibility tolerance.
_CVAR_TOLERANCE = 1e-10
# Cutting planes converge slowly near the minimum CVaR. The conic backend then takes over.
_MAX_ITERATION_COUNT = 200
# Beyond this many cuts, the older half of them are dropped unless they are active.
_MAX_CUT_COUNT = 60
# Up to this size, building an active-set backend for each cut takes longer than DAQP's solve.
_MAX_DIRECT_ASSET_COUNT = 60
# The ratio of CVaR to volatility that the estimate of the minimum assumes settles in this many QPs.
_ESTIMATE_ITERATION_COUNT = 2


def has_cvar(problem: Problem) -> bool:
    """Return whether `problem` limits or minimizes CVaR."""
    return problem.objective_kind == "cvar" or get_cvar_limit(problem.feasible_set) is not None


def get_cvar_limit(feasible_set: FeasibleSet) -> CVaRLimit | None:
    """Return the set's limit on CVaR, if any."""
    return next((t for t in feasible_set.nonlinear_terms if isinstance(t, CVaRLimit)), None)


def _is_small_qp(problem: Problem) -> bool:
    """Return whether `problem`, but for its limit on CVaR, is a small and strictly convex QP."""
    return (
        problem.objective_kind == "utility"
        and problem.H.size <= _MAX_DIRECT_ASSET_COUNT
        and len(problem.feasible_set.nonlinear_terms) == 1
        and not (problem.cost or problem.penalties or problem.H.singular)
    )


class CVaRBackend:
    """Solves repeatedly on one feasible set. `weights` is the latest iterate, even after a failure.

    The mean loss vector g of any portfolio's tail gives the cut ``g'w − cash_return <= limit``,
    which every feasible portfolio satisfies. So the cuts are kept from one solve to the next.
    """

    def __init__(self, problem: Problem, start: FloatArray, *, is_warm_start: bool) -> None:
        self.weights, self._is_warm_start = start, is_warm_start
        self._limit = get_cvar_limit(problem.feasible_set)
        self._other_terms = [term for term in problem.feasible_set.terms if term is not self._limit]
        self._cuts = np.zeros((0, len(start)))
        self._tracking_multiplier: float | None = None

    def solve(self, problem: Problem, mu: FloatArray) -> list[Solution]:
        """Return unverified candidates, the preferred one first."""
        try:
            if problem.objective_kind == "cvar":
                return [self._minimize_cvar(problem, mu)]
            return self._run_cutting_planes(problem, mu)
        except UnboundedProblem, NoPositiveReturn:
            # These describe a relaxation, and need not hold under the limit itself.
            raise ConvergenceFailure from None

    def _run_cutting_planes(self, problem: Problem, mu: FloatArray) -> list[Solution]:
        assert self._limit is not None
        risk, limit = self._limit.risk, self._limit.limit
        solve_relaxation = self._solve_small_qp if _is_small_qp(problem) else self._solve_relaxation
        for _ in range(_MAX_ITERATION_COUNT):
            rows, candidates = solve_relaxation(problem, mu)
            tail = risk.select_tail(self.weights)
            if (cvar := tail.cvar) <= limit + _CVAR_TOLERANCE:
                return [self._merge_cuts(problem, rows, solution) for solution in candidates]
            if not math.isfinite(cvar):
                break
            if (count := len(self._cuts)) >= _MAX_CUT_COUNT:
                is_active = candidates[-1].multipliers[rows][-count:] != 0
                self._cuts = self._cuts[is_active | (np.arange(count) >= count // 2)]
            cut = risk.compute_gradient(tail.indices, tail.masses)
            self._cuts = np.concatenate([self._cuts, cut[None]])
        raise ConvergenceFailure

    def _solve_relaxation(
        self, problem: Problem, mu: FloatArray
    ) -> tuple[LinearRows, list[Solution]]:
        """Return the rows, which end with the cuts, and the candidates with those for the limit."""
        terms = self._other_terms
        if self._limit and (count := len(self._cuts)):
            upper = np.full(count, self._limit.limit + self._limit.risk.cash_return)
            terms = [*terms, LinearRows(self._cuts, np.full(count, -np.inf), upper)]
        relaxed = replace(problem, feasible_set=problem.feasible_set.replace_terms(terms))
        if not ActiveSetBackend.supports(relaxed):
            raise ConvergenceFailure
        backend = ActiveSetBackend(relaxed, self.weights, is_warm_start=self._is_warm_start)
        if self._tracking_multiplier is not None:
            backend.resume(self._tracking_multiplier)
        candidates = backend.solve(relaxed, mu)
        self.weights, tracking_limit = candidates[-1].weights, problem.feasible_set.tracking_limit
        self._tracking_multiplier = candidates[-1].get_scalar_multiplier(tracking_limit)
        return relaxed.feasible_set.rows, candidates

    def _solve_small_qp(
        self, problem: Problem, mu: FloatArray
    ) -> tuple[LinearRows, list[Solution]]:
        """Return what `_solve_relaxation` does, by one call of DAQP."""
        assert self._limit is not None
        feasible_set, count = problem.feasible_set, len(self._cuts)
        bound = self._limit.limit + self._limit.risk.cash_return
        w, _, status, info = daqp.solve(
            problem.delta * problem.H.to_dense(),
            -mu,
            np.concatenate([feasible_set.A, self._cuts]),
            np.concatenate([feasible_set.upper, feasible_set.row_upper, [bound] * count]),
            np.concatenate([feasible_set.lower, feasible_set.row_lower, [-np.inf] * count]),
            **DAQP_SETTINGS,
        )
        if status != DAQP_STATUS_OPTIMAL:
            raise ConvergenceFailure
        self.weights, rows = snap_to_bounds(w, feasible_set, (), TOLERANCE), feasible_set.rows
        return rows, [Solution(self.weights, {rows: info["lam"][len(w) :]}, problem.delta)]

    def _merge_cuts(self, problem: Problem, rows: LinearRows, solution: Solution) -> Solution:
        """Return `solution` with the multipliers of the cuts summed into that of the limit."""
        assert self._limit is not None
        multipliers, own_rows = dict(solution.multipliers), problem.feasible_set.rows
        stacked = multipliers.pop(rows)
        prices = np.maximum(stacked[len(own_rows.A) :], 0)
        multipliers[own_rows] = stacked[: len(own_rows.A)]
        multipliers[self._limit] = np.append(prices.sum(), prices @ self._cuts)
        return solution._replace(multipliers=multipliers)

    def _minimize_cvar(self, problem: Problem, mu: FloatArray) -> Solution:
        # Deferred: scipy.optimize is slow to import.
        from blacklitterman.solvers.cvar.linear_program import minimize_cvar

        cost, *other_penalties = problem.penalties
        assert isinstance(cost, CVaRCost)
        with suppress(ConvergenceFailure, np.linalg.LinAlgError):
            self._estimate_min_cvar_weights(problem, cost, mu)
        # The LP has none of these. If it ignores an active limit, it fails verification.
        if (
            other_penalties
            or self._tracking_multiplier
            or (problem.cost and problem.cost.has_impact)
        ):
            raise ConvergenceFailure
        return minimize_cvar(problem, cost, problem.subtract_linear_cost(mu), self.weights)

    def _estimate_min_cvar_weights(self, problem: Problem, cost: CVaRCost, mu: FloatArray) -> None:
        """Set `weights` to about the optimum of elliptical returns, where CVaR is kσ − mean."""
        risk, w = cost.risk, problem.feasible_set.w0
        mean = risk.probabilities @ risk.returns - risk.cash_return
        for _ in range(_ESTIMATE_ITERATION_COUNT):
            deviation = risk.compute_cvar(w) + risk.cash_return + float(mean @ w)
            if min(deviation, variance := problem.H.compute_variance(w)) <= _CVAR_TOLERANCE:
                return
            delta = deviation / variance
            utility = replace(problem, objective_kind="utility", delta=delta, penalties=())
            self._solve_relaxation(utility, mu + mean)
            w = self.weights

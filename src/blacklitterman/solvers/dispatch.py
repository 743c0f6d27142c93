"""The solver: the active-set backend, then the conic backend, and verification of either."""

from contextlib import suppress

import numpy as np

from blacklitterman.errors import SolverError
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.active_set.backend import ActiveSetBackend
from blacklitterman.solvers.active_set.block_pivoting import snap_to_bounds
from blacklitterman.solvers.cancellation import raise_if_cancelled
from blacklitterman.solvers.cvar.backend import CVaRBackend, has_cvar
from blacklitterman.solvers.kkt import (
    CONIC_OPTIMALITY_TOLERANCE,
    CVAR_OPTIMALITY_TOLERANCE,
    FEASIBILITY_TOLERANCE,
    satisfies_kkt,
)
from blacklitterman.solvers.problem import ConvergenceFailure, InfeasibleProblem, Problem, Solution
from blacklitterman.solvers.terms import RiskLimit

# An interior-point weight this close to a bound is treated as active when warm-starting.
_ACTIVE_BOUND_TOLERANCE = 1e-8


class Solver:
    """Solves a problem for any expected returns, warm-starting from the previous solution.

    `start` is an initial guess of the weights. `is_warm_start` is true if it solves a similar
    problem.
    """

    def __init__(
        self, problem: Problem, start: FloatArray | None = None, *, is_warm_start: bool = False
    ) -> None:
        self.problem = problem
        self._active_set: ActiveSetBackend | None = None
        self._cvar: CVaRBackend | None = None
        start = problem.feasible_set.w0 if start is None else start
        self._start, self._is_warm_start = start, is_warm_start
        if ActiveSetBackend.supports(problem):
            self._active_set = ActiveSetBackend(problem, start, is_warm_start=is_warm_start)

    def solve(self, mu: FloatArray, problem: Problem | None = None) -> Solution:
        """Return the verified optimum. `problem` must share the first's feasible set and cost.

        Raises `InfeasibleProblem`, `UnboundedProblem` or `NoPositiveReturn` if there is no
        optimum, and `SolverError` if none passes verification.
        """
        problem = problem or self.problem
        if solution := self.solve_active_set(problem, mu):
            return solution
        # Deferred: Clarabel is slow to import, and the feasibility test uses this class.
        from blacklitterman.solvers.conic import solve_conic
        from blacklitterman.solvers.conic_program import CONIC_ATTEMPTS
        from blacklitterman.solvers.feasibility import is_feasible

        feasible_set, limit = problem.feasible_set, problem.volatility_limit
        if not is_feasible(
            feasible_set.replace_terms([*feasible_set.terms, *filter(None, [limit])])
        ):
            raise InfeasibleProblem
        start = self._cvar.weights if self._cvar else None
        attempts = [(attempt, CONIC_OPTIMALITY_TOLERANCE) for attempt in CONIC_ATTEMPTS]
        has_risk_limit = limit or any(isinstance(term, RiskLimit) for term in feasible_set.terms)
        if has_cvar(problem) and has_risk_limit:
            attempts += [(attempt, CVAR_OPTIMALITY_TOLERANCE) for attempt in CONIC_ATTEMPTS]
        for attempt, tolerance in attempts:
            with suppress(ConvergenceFailure, InfeasibleProblem):
                conic = solve_conic(problem, mu, attempt, start)
                if solution := self._polish_solution(problem, mu, conic, tolerance):
                    return solution
        raise build_solver_error()

    def solve_batch(self, mus: FloatArray) -> FloatArray:
        """Return the verified weights for each row of `mus`."""
        raise_if_cancelled()
        problem, weights = self.problem, np.empty_like(mus)
        is_solved = np.zeros(len(mus), bool)
        is_quadratic = problem.objective_kind == "utility" and not problem.penalties
        if self._active_set and is_quadratic and len(mus):
            with suppress(ConvergenceFailure):
                batch = self._active_set.solve_batch(problem, mus)
                weights, is_solved = batch.weights, satisfies_kkt(problem, mus, batch)
        for i in np.flatnonzero(~is_solved):
            weights[i] = self.solve(mus[i]).weights
        return weights

    def _polish_solution(
        self, problem: Problem, mu: FloatArray, conic: Solution, tolerance: float
    ) -> Solution | None:
        """Return the most exact verified solution that follows from the conic one, if any."""
        feasible_set, l1_terms = problem.feasible_set, problem.l1_terms
        if self._active_set:
            # The conic solution identifies the active set, and pivoting then makes it exact.
            start = snap_to_bounds(conic.weights, feasible_set, l1_terms, _ACTIVE_BOUND_TOLERANCE)
            self._active_set.restart(
                start, conic.get_scalar_multiplier(feasible_set.tracking_limit)
            )
            if solution := self.solve_active_set(problem, mu):
                return solution
        snapped = snap_to_bounds(conic.weights, feasible_set, l1_terms, FEASIBILITY_TOLERANCE / 10)
        for solution in (conic._replace(weights=snapped), conic):
            if satisfies_kkt(problem, mu, solution, tolerance):
                return solution
        return None

    def _select_backend(self, problem: Problem) -> ActiveSetBackend | CVaRBackend | None:
        if not has_cvar(problem):
            return self._active_set
        if self._cvar is None:
            self._cvar = CVaRBackend(problem, self._start, is_warm_start=self._is_warm_start)
        return self._cvar

    def solve_active_set(self, problem: Problem, mu: FloatArray) -> Solution | None:
        """Return the verified optimum if the fast backends find it, and otherwise None."""
        raise_if_cancelled()
        if (backend := self._select_backend(problem)) is None:
            return None
        try:
            # A diverging iteration may overflow. Its result fails verification.
            with np.errstate(all="ignore"):
                candidates = backend.solve(problem, mu)
        except ConvergenceFailure, np.linalg.LinAlgError:
            return None
        return next((s for s in candidates if satisfies_kkt(problem, mu, s)), None)


def build_solver_error() -> SolverError:
    """Return the error for a problem that no backend solved."""
    return SolverError(
        "no solver found a portfolio that passed verification. This happens when the feasible "
        "set is nearly empty, or the inputs differ greatly in scale. Relax a tight limit "
        "slightly, or check the units of the inputs.",
        "optimize",
    )

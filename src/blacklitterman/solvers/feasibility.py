"""Whether a feasible set is empty, and the minimum risk within one."""

import math

import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.cvar.backend import get_cvar_limit
from blacklitterman.solvers.cvar.terms import CVaRCost, CVaRLimit
from blacklitterman.solvers.dispatch import Solver, build_solver_error
from blacklitterman.solvers.kkt import FEASIBILITY_TOLERANCE
from blacklitterman.solvers.problem import (
    ConvergenceFailure,
    FeasibleSet,
    InfeasibleProblem,
    Problem,
    UnboundedProblem,
)
from blacklitterman.solvers.terms import RiskLimit

# Constraints that are closer than this count as intersecting.
_INTERSECTION_TOLERANCE = FEASIBILITY_TOLERANCE / 10


def is_feasible(feasible_set: FeasibleSet) -> bool:
    """Return whether any weights satisfy every term.

    The terms other than risk limits take one conic program. Each risk limit then takes one
    minimum-risk solve, which on a dense covariance is much faster than a second-order cone.
    """
    if feasible_set.compute_max_violation(feasible_set.w0) <= FEASIBILITY_TOLERANCE:
        return True
    if (split := split_last_risk_limit(feasible_set)) is None:
        if cvar_split := split_cvar_limit(feasible_set):
            return _is_cvar_feasible(feasible_set, *cvar_split)
        return compute_conic_relaxation(None, feasible_set) <= _INTERSECTION_TOLERANCE
    others, limit = split
    if not is_feasible(others):
        return False
    return minimize_risk(others, limit)[0] <= limit.limit + _INTERSECTION_TOLERANCE


def _is_cvar_feasible(feasible_set: FeasibleSet, others: FeasibleSet, limit: CVaRLimit) -> bool:
    """Try cutting planes, which soon reach a loose limit, and then compute the minimum CVaR."""
    Sigma, w0 = feasible_set.Sigma, feasible_set.w0
    if Solver(problem := Problem(feasible_set, Sigma, 1.0)).solve_active_set(
        problem, Sigma.matvec(w0)
    ):
        return True
    max_cvar = limit.limit + _INTERSECTION_TOLERANCE
    return is_feasible(others) and compute_min_cvar(others, limit) <= max_cvar


def split_cvar_limit(feasible_set: FeasibleSet) -> tuple[FeasibleSet, CVaRLimit] | None:
    """Return the set without its limit on CVaR, and that limit; None if it has none."""
    if (limit := get_cvar_limit(feasible_set)) is None:
        return None
    return feasible_set.replace_terms(t for t in feasible_set.terms if t is not limit), limit


def split_last_risk_limit(feasible_set: FeasibleSet) -> tuple[FeasibleSet, RiskLimit] | None:
    """Return the set without its last risk limit, and that limit; None if it has none."""
    for limit in reversed(feasible_set.terms):
        if isinstance(limit, RiskLimit):
            others = (term for term in feasible_set.terms if term is not limit)
            return feasible_set.replace_terms(others), limit
    return None


def minimize_risk(feasible_set: FeasibleSet, limit: RiskLimit) -> tuple[float, FloatArray]:
    """Return the minimum, over `feasible_set`, of the risk that `limit` bounds, and its weights."""
    covariance, center = limit.covariance, limit.center
    w = Solver(Problem(feasible_set, covariance, 1.0)).solve(covariance.matvec(center)).weights
    return math.sqrt(covariance.compute_variance(w - center)), w


def compute_min_cvar(feasible_set: FeasibleSet, limit: CVaRLimit) -> float:
    """Return the minimum, over `feasible_set`, of the CVaR that `limit` bounds. It may be ±∞."""
    penalties = (CVaRCost(limit.risk),)
    problem = Problem(feasible_set, feasible_set.Sigma, 1.0, None, "cvar", penalties=penalties)
    try:
        return limit.risk.compute_cvar(Solver(problem).solve(np.zeros(problem.H.size)).weights)
    except UnboundedProblem:
        return -math.inf
    except InfeasibleProblem:
        return math.inf


def compute_conic_relaxation(hard: FeasibleSet | None, soft: FeasibleSet) -> float:
    """Return the least relaxation of `soft` that intersects `hard`, by one conic program."""
    from blacklitterman.solvers.conic import solve_min_relaxation

    try:
        return solve_min_relaxation(hard, soft)
    except ConvergenceFailure:
        raise build_solver_error() from None

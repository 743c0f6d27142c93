"""The minimum variance for a net return, as the utility optimum at the matching risk aversion."""

from dataclasses import replace

import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.active_set.backend import MAX_RISK_TOLERANCE_RATIO
from blacklitterman.solvers.active_set.root_finding import Trial, find_root
from blacklitterman.solvers.dispatch import Solver, build_solver_error
from blacklitterman.solvers.problem import ConvergenceFailure, Problem, Solution

RETURN_TOLERANCE = 1e-7
"""A return this close to the target meets it, which allows for an interior-point solution."""

_ROOT_TOLERANCE = 1e-11
# At this multiple of δ the utility optimum has the minimum variance, to five digits.
_MAX_RISK_AVERSION_RATIO = 1e6
_EMPTY = np.zeros(0)


def solve_target_return(
    solver: Solver, utility: Problem, mu: FloatArray, target: float
) -> Solution:
    """Return the minimum variance with a net return of at least `target`, or the maximum return.

    The net return of the utility optimum is nondecreasing in 1/γ, which is the searched parameter.
    """

    def run_trial(s: float) -> Trial:
        solution = solver.solve(mu, replace(utility, delta=1 / s))
        surplus = utility.compute_net_return(mu, solution.weights) - target
        return Trial(s, solution, surplus, abs(surplus) <= _ROOT_TOLERANCE, _EMPTY, _EMPTY)

    initial = 1 / utility.delta
    lower, upper = initial / _MAX_RISK_AVERSION_RATIO, initial * MAX_RISK_TOLERANCE_RATIO
    try:
        trial = find_root(run_trial, initial, lower, upper)
    except ConvergenceFailure:
        raise build_solver_error() from None
    if trial.residual <= RETURN_TOLERANCE:
        return trial.solution
    min_variance = Solver(replace(utility, cost=None), trial.solution.weights, is_warm_start=True)
    solution = min_variance.solve(np.zeros_like(mu))
    meets_target = utility.compute_net_return(mu, solution.weights) > target + RETURN_TOLERANCE
    return solution if meets_target else trial.solution

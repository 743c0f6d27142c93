"""The conic backend: slower than the active-set backend, and supports every term."""

import math
from dataclasses import replace

import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.active_set.backend import maximize_sharpe_ratio
from blacklitterman.solvers.conic_program import WEIGHTS, ConicProgram, ConicSettings
from blacklitterman.solvers.problem import FeasibleSet, InfeasibleProblem, Problem, Solution

# The relative tolerance on γ in the Sharpe-ratio search, at interior-point accuracy.
_SHARPE_TOLERANCE = 1e-6


def solve_conic(
    problem: Problem, mu: FloatArray, attempt: ConicSettings, start: FloatArray | None = None
) -> Solution:
    """Return the optimum, to interior-point accuracy. `start` is an estimate of its weights."""
    if problem.objective_kind == "sharpe":
        utility = replace(problem, objective_kind="utility")
        return maximize_sharpe_ratio(
            problem,
            mu,
            lambda gamma: solve_conic(replace(utility, delta=gamma), mu, attempt, start),
            _SHARPE_TOLERANCE,
        )
    program = ConicProgram(problem.feasible_set.w0 if start is None else start)
    readers = {term: term.add_conic_form(program) for term in problem.terms}
    program.add_linear_cost(WEIGHTS, -mu)
    read_gamma, gamma = None, 0.0
    if problem.objective_kind == "utility":
        program.add_variance_cost(problem.H, problem.delta)
        gamma = problem.delta
    elif problem.objective_kind == "return":
        assert problem.volatility_limit is not None
        read_gamma = problem.volatility_limit.add_conic_form(program)
    variables, duals = program.solve(attempt)
    multipliers = {term: read(duals) for term, read in readers.items() if read}
    return Solution(variables[: len(mu)], multipliers, read_gamma(duals) if read_gamma else gamma)


def solve_min_relaxation(hard: FeasibleSet | None, soft: FeasibleSet) -> float:
    """Return the least relaxation of `soft` that intersects `hard`; infinity if `hard` is empty."""
    program = ConicProgram(soft.w0)
    relaxation = program.add_variables(1)
    program.add_inequalities({relaxation: -np.ones((1, 1))}, 0.0)
    program.add_linear_cost(relaxation, np.ones(1))
    for term in hard.merged_terms if hard else ():
        term.add_conic_form(program)
    program.relaxation = relaxation
    for term in soft.merged_terms:
        term.add_conic_form(program)
    try:
        variables, _ = program.solve()
    except InfeasibleProblem:
        return math.inf
    return float(variables[relaxation])

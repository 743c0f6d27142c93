"""Terms that the active-set backend declines are solved, and verified, by the conic backend."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.solvers.active_set.backend import ActiveSetBackend
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.problem import FeasibleSet, InfeasibleProblem, Problem
from blacklitterman.solvers.terms import LinearRows, RiskLimit

ASSET_COUNT = 8
IDENTITY = DenseCovariance(np.eye(ASSET_COUNT))
EQUAL_WEIGHTS = np.full(ASSET_COUNT, 1 / ASSET_COUNT)


def build_norm_problem(max_norm):
    """Return a fully invested problem with Σ = I and ‖w‖ ≤ max_norm."""
    budget = LinearRows(np.ones((1, ASSET_COUNT)), np.ones(1), np.ones(1))
    norm_limit = RiskLimit(IDENTITY, np.zeros(ASSET_COUNT), max_norm)
    return Problem(FeasibleSet([budget, norm_limit], IDENTITY, EQUAL_WEIGHTS, None), IDENTITY, 0.1)


def test_norm_limit_matches_its_closed_form():
    problem = build_norm_problem(0.4)
    assert not ActiveSetBackend.supports(problem)
    returns = np.random.default_rng(0).normal(0.05, 0.1, (50, ASSET_COUNT))
    directions = returns - returns.mean(axis=1, keepdims=True)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    expected = EQUAL_WEIGHTS + directions * np.sqrt(0.4**2 - 1 / ASSET_COUNT)
    # An interior-point solution is accurate to about the square root of its duality gap.
    assert_allclose(Solver(problem).solve_batch(returns), expected, atol=1e-5)


def test_norm_limit_below_that_of_equal_weights_is_infeasible():
    with pytest.raises(InfeasibleProblem):
        Solver(build_norm_problem(0.35)).solve(np.zeros(ASSET_COUNT))

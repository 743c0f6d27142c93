"""The search for names, compared with enumeration of every selection."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.solvers.cardinality import solver as search
from blacklitterman.solvers.cardinality.selection import SelectionProblem
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.problem import InfeasibleProblem
from blacklitterman.solvers.terms import Bounds
from tests.problems import build_random_market, build_random_views

FORMS = ["dense", "factor", "dense", "factor", "singular dense", "singular factor"]


def build_case(seed, asset_count=None):
    """Return the arguments of `optimize`, with a random mix of limits."""
    rng = np.random.default_rng(seed)
    asset_count = asset_count or int(rng.integers(4, 7))
    market = build_random_market(rng, asset_count, FORMS[seed % len(FORMS)], period="year")
    posterior = bl.blend(market, build_random_views(rng, market, 3))
    holdings = rng.dirichlet(np.full(asset_count, 0.4))
    holdings[holdings < 0.03] = 0
    choices = {
        "min_position": rng.uniform(0.05, 0.24),
        "max_weight": rng.uniform(0.4, 0.7),
        "group_active": {"sector": rng.uniform(0.1, 0.4)},
        "tracking_error": rng.uniform(0.05, 0.14),
        "turnover": rng.uniform(0.2, 0.6),
        "cost": rng.uniform(0, 0.01),
        "gross": rng.uniform(1, 1.4),
        "long_only": False,
        "cash_bounds": (0, 0.1),
    }
    options = {key: value for key, value in choices.items() if rng.random() < 0.35}
    if seed % 5 == 0:
        options["impact"] = bl.MarketImpact(pd.Series(1e7, market.assets), 1e7)
    if "long_only" in options and seed % 2:
        options["borrow_cost"] = "1%"
    if rng.random() < 0.1:
        options["do_not_sell"] = [market.assets[holdings.argmax()]]
    return {
        "posterior": posterior,
        "mandate": bl.Mandate(max_names=int(rng.integers(2, 4)), **options),
        "objective": [None, bl.MinVariance(), bl.Robust(0.6)][rng.choice(3, p=[0.86, 0.1, 0.04])],
        "holdings": pd.Series(holdings / holdings.sum(), market.assets),
        "predictive": bool(rng.random() < 0.15),
    }


def compute_utility(problem, weights):
    compiled, mean = problem.compiled, problem.get_objective_returns(problem.distribution.mean)
    utility = mean @ weights - compiled.delta / 2 * weights @ compiled.H.to_dense() @ weights
    if compiled.cost:
        utility -= compiled.cost.compute_cost(weights)
    for penalty in compiled.penalties:
        tilts = weights - problem.benchmark
        utility -= penalty.kappa * math.sqrt(abs(tilts @ penalty.M.to_dense() @ tilts))
    return utility


def enumerate_best_utility(problem):
    """Return the highest utility of any selection, or −∞, by one convex solve for each."""
    mandate, compiled = problem.mandate, problem.compiled
    asset_count, size = compiled.H.size, mandate.min_position
    intervals = [(size, np.inf), (-np.inf, -size)] if size else [(-np.inf, np.inf)]
    mean, best = problem.get_objective_returns(problem.distribution.mean), -math.inf
    for count in range(1 if size else mandate.max_names, mandate.max_names + 1):
        for indices, choices in itertools.product(
            itertools.combinations(range(asset_count), count),
            itertools.product(intervals[: 1 if mandate.long_only else 2], repeat=count),
        ):
            lower, upper = np.zeros((2, asset_count))
            lower[list(indices)], upper[list(indices)] = np.transpose(choices)
            terms = [*compiled.feasible_set.terms, Bounds(lower, upper)]
            feasible_set = compiled.feasible_set.replace_terms(terms)
            if (feasible_set.lower > feasible_set.upper).any() or feasible_set.upper.sum() < 0.9:
                continue
            try:
                weights = Solver(replace(compiled, feasible_set=feasible_set)).solve(mean).weights
            except InfeasibleProblem:
                continue
            best = max(best, compute_utility(problem, weights))
    return best


def assert_limits_met(portfolio):
    sizes, mandate = portfolio.weights.abs()[lambda w: w > 0], portfolio.mandate
    assert len(sizes) <= (mandate.max_names or math.inf)
    assert sizes.min() >= (mandate.min_position or 0) - 1e-9
    for constraint in portfolio._core.problem.constraints:
        assert constraint.term.compute_violation(portfolio.weights.to_numpy()) <= 1e-9


@pytest.mark.parametrize("seed", range(100))
def test_small_problems_match_enumeration(seed):
    case = build_case(seed)
    problem = AllocationProblem.from_inputs(**case)
    expected = enumerate_best_utility(problem)
    if expected == -math.inf:
        with pytest.raises(bl.InfeasibleError):
            bl.optimize(**case)
        return
    portfolio = bl.optimize(**case)
    assert_limits_met(portfolio)
    assert portfolio.optimality_gap == 0
    assert compute_utility(problem, portfolio.weights.to_numpy()) == pytest.approx(
        expected, abs=1e-8
    )


@pytest.mark.parametrize("seed", range(20))
def test_gap_without_branching_covers_the_true_gap(seed, monkeypatch):
    case = build_case(seed, asset_count=14)
    problem = AllocationProblem.from_inputs(**case)
    try:
        optimum = bl.optimize(**case)
    except bl.InfeasibleError:
        optimum = None
    monkeypatch.setattr(search, "_NODE_BUDGETS", {})
    if optimum is None:
        with pytest.raises((bl.InfeasibleError, bl.SolverError)):
            bl.optimize(**case)
        return
    assert optimum.optimality_gap == 0
    portfolio = bl.optimize(**case)
    assert_limits_met(portfolio)
    best, actual = (compute_utility(problem, p.weights.to_numpy()) for p in (optimum, portfolio))
    assert -1e-9 <= best - actual <= portfolio._core.solution.optimality_gap + 1e-9


def test_separable_minimum_matches_a_grid_search():
    rng, market = np.random.default_rng(0), build_case(0, asset_count=30)["posterior"].market
    mandate = bl.Mandate(
        long_only=False,
        cost="20bp",
        borrow_cost="1%",
        impact=bl.MarketImpact(pd.Series(1e7, market.assets), 1e7),
    )
    holdings = pd.Series(rng.normal(1 / 30, 0.05, 30), market.assets)
    holdings /= holdings.sum()
    compiled = AllocationProblem.from_inputs(bl.blend(market, []), mandate, None, holdings).compiled
    selection = SelectionProblem(compiled, np.zeros(30))
    curvature, slope, bound = rng.uniform(0.1, 0.3, 30), rng.normal(0, 0.03, 30), np.full(30, 0.3)
    _, changes = selection.costs.minimize_quadratic(
        curvature, slope - selection.linear_returns, selection.cost_rates, -bound, bound
    )
    grid, cost = np.linspace(-0.3, 0.3, 60_001)[:, None], compiled.cost
    trades = np.abs(grid - cost.center)
    values = curvature * grid**2 / 2 + slope * grid + cost.borrow_rates * np.maximum(-grid, 0)
    values += cost.rates * trades + cost.impact_rates * trades**1.5
    # At a breakpoint, the grid's error is its step times the cost rate.
    assert changes == pytest.approx(values.min(axis=0) - values[30_000], abs=1e-7)

"""CVaR on arrays: the measure against its definition, and the fast methods against Clarabel."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.solvers import conic, relaxation
from blacklitterman.solvers.cvar.backend import CVaRBackend
from blacklitterman.solvers.cvar.terms import CVaRCost, CVaRLimit
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.kkt import satisfies_kkt
from blacklitterman.solvers.problem import (
    ConvergenceFailure,
    FeasibleSet,
    InfeasibleProblem,
    Problem,
    UnboundedProblem,
)
from blacklitterman.solvers.relaxation import compute_min_relaxation
from blacklitterman.solvers.terms import Bounds, L1Cost, L1Limit, LinearRows

ASSET_COUNT = 8
BUDGET = LinearRows(np.ones((1, ASSET_COUNT)), np.ones(1), np.ones(1))
ZEROS = np.zeros(ASSET_COUNT)


def build_risk(seed, level=0.95, count=3000):
    rng = np.random.default_rng(seed)
    shocks = rng.standard_t(4, (count, ASSET_COUNT)) + rng.standard_t(4, (count, 1))
    returns = 0.06 + shocks * rng.uniform(0.03, 0.12, ASSET_COUNT)
    probabilities = rng.lognormal(0, 1, count) * (rng.random(count) > 0.1)
    return TailRisk(returns, probabilities / probabilities.sum(), 0.02, level)


def build_problems(seed):
    """Return the utility problem under a binding limit, the minimum-CVaR problem, and the means."""
    risk, benchmark = build_risk(seed), np.full(ASSET_COUNT, 1 / ASSET_COUNT)
    covariance = DenseCovariance(np.cov(risk.returns.T))
    terms = [Bounds(0.0), BUDGET, L1Limit(benchmark, 0.3, 2.0)]
    feasible_set = FeasibleSet(terms, covariance, benchmark, benchmark)
    utility = Problem(feasible_set, covariance, 2.5, L1Cost(benchmark, ZEROS + 0.002))
    limit = CVaRLimit(risk, 0.9 * risk.compute_cvar(benchmark))
    return (
        replace(utility, feasible_set=feasible_set.replace_terms([*terms, limit])),
        replace(utility, objective_kind="cvar", penalties=(CVaRCost(risk),)),
        2.5 * covariance.matvec(benchmark),
    )


def raise_convergence_failure(*_):
    raise ConvergenceFailure


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_cvar_is_the_minimum_of_the_rockafellar_uryasev_function(level):
    risk, w = build_risk(0, level, 500), np.linspace(-0.1, 0.3, ASSET_COUNT)
    losses = -(risk.returns @ w + 0.02 * (1 - w.sum()))
    values = losses + np.maximum(losses - losses[:, None], 0) @ risk.probabilities / (1 - level)
    tail = risk.select_tail(w)
    assert tail.cvar == pytest.approx(values.min(), abs=1e-14)
    assert tail.value_at_risk == pytest.approx(losses[values.argmin()], abs=1e-14)


def test_tail_of_equal_probabilities_has_a_whole_number_of_scenarios():
    risk = TailRisk(-np.arange(400.0)[:, None], np.full(400, 1 / 400), 0.0, 0.95)
    tail = risk.select_tail(np.ones(1))
    assert tail.indices.tolist() == list(range(399, 379, -1))
    assert (tail.cvar, tail.effective_count) == pytest.approx((389.5, 20))


@pytest.mark.parametrize("seed", range(4))
def test_fast_and_conic_backends_agree(seed, monkeypatch):
    limited, min_cvar, mu = build_problems(seed)
    for problem, returns in ((limited, mu), (min_cvar, ZEROS)):
        with monkeypatch.context() as patch:
            patch.setattr(conic, "solve_conic", raise_convergence_failure)
            fast = Solver(problem).solve(returns)
        with monkeypatch.context() as patch:
            patch.setattr(CVaRBackend, "solve", raise_convergence_failure)
            assert_allclose(Solver(problem).solve(returns).weights, fast.weights, atol=1e-5)


def test_verification_rejects_a_feasible_portfolio_that_is_not_optimal():
    limited, min_cvar, mu = build_problems(0)
    best, safest = Solver(limited).solve(mu), Solver(min_cvar).solve(ZEROS)
    mixture = 0.99 * best.weights + 0.01 * safest.weights
    assert not satisfies_kkt(limited, mu, best._replace(weights=mixture))
    assert not satisfies_kkt(min_cvar, ZEROS, safest._replace(weights=mixture))


def test_min_relaxation_is_the_boundary_of_feasibility():
    limited, min_cvar, mu = build_problems(1)
    others, limit = min_cvar.feasible_set, CVaRLimit(min_cvar.penalties[0].risk, 0.0)
    amount = compute_min_relaxation(others, limit)

    def solve_at(value):
        feasible_set = others.replace_terms([*others.terms, limit.relax(value)])
        return Solver(replace(limited, feasible_set=feasible_set)).solve(mu)

    assert limit.risk.compute_cvar(solve_at(amount + 1e-7).weights) <= amount + 1.01e-7
    with pytest.raises(InfeasibleProblem):
        solve_at(amount - 1e-7)


@pytest.mark.parametrize("soft", [BUDGET, Bounds(upper=1 / ASSET_COUNT)])
def test_relaxation_search_matches_conic_program(soft, monkeypatch):
    feasible_set = build_problems(2)[0].feasible_set
    hard = feasible_set.replace_terms(term for term in feasible_set.terms if term is not soft)
    if soft is BUDGET:
        hard = hard.replace_terms([*hard.terms, Bounds(upper=1 / ASSET_COUNT)])
    expected = compute_min_relaxation(hard, soft)
    monkeypatch.setattr(relaxation, "_MAX_CONIC_CVAR_ASSET_COUNT", 0)
    assert expected > 1e-3
    assert compute_min_relaxation(hard, soft) == pytest.approx(expected, rel=1e-3)


def test_arbitrage_in_the_scenarios_is_unbounded():
    _, problem, _ = build_problems(0)
    risk = problem.penalties[0].risk
    risk.returns[:, 0] = risk.returns[:, 1] + 0.01
    feasible_set = problem.feasible_set.replace_terms([BUDGET])
    with pytest.raises(UnboundedProblem):
        Solver(replace(problem, feasible_set=feasible_set)).solve(ZEROS)

"""Verification of solutions, and the fallback between backends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from benchmarks import workloads
from blacklitterman.solvers import conic
from blacklitterman.solvers.active_set.backend import ActiveSetBackend
from blacklitterman.solvers.kkt import satisfies_kkt
from blacklitterman.solvers.problem import ConvergenceFailure


def test_solution_failing_kkt_check_is_never_returned(market, monkeypatch):
    posterior = bl.blend(market, "A returns 10%")
    expected = bl.optimize(posterior, bl.Mandate(max_weight="50%"))
    problem, solution = expected._core.problem.compiled, expected._core.solution
    assert satisfies_kkt(problem, posterior._core.update.mean, solution)
    perturbation = np.array([0, 1e-5, -1e-5])
    invalid_weights = [
        solution.weights + perturbation,
        solution.weights - perturbation[::-1] / 1000,
        solution.weights * np.nan,
    ]
    for weights in invalid_weights:
        assert not satisfies_kkt(
            problem, posterior._core.update.mean, solution._replace(weights=weights)
        )
    monkeypatch.setattr(
        ActiveSetBackend, "solve", lambda *_: [solution._replace(weights=invalid_weights[0])]
    )
    assert_allclose(
        bl.optimize(posterior, bl.Mandate(max_weight="50%")).weights, expected.weights, atol=1e-8
    )
    monkeypatch.setattr(
        conic, "solve_conic", lambda *_: solution._replace(weights=invalid_weights[2])
    )
    with pytest.raises(bl.SolverError):
        bl.optimize(posterior, bl.Mandate(max_weight="50%"))


def test_kkt_check_rejects_gross_limit_violation(market):
    posterior = bl.blend(market, "A returns 30%")
    unlimited = bl.optimize(posterior, bl.Mandate(long_only=False))
    assert unlimited.weights.abs().sum() > 1.5
    (budget_multiplier,) = unlimited._core.solution.multipliers.values()
    for gross, is_valid in (1.5, False), (10, True):
        problem = bl.optimize(
            posterior, bl.Mandate(long_only=False, gross=gross)
        )._core.problem.compiled
        without_gross_multiplier = unlimited._core.solution._replace(
            multipliers={problem.feasible_set.rows: budget_multiplier}
        )
        assert (
            satisfies_kkt(problem, posterior._core.update.mean, without_gross_multiplier)
            == is_valid
        )


@pytest.mark.parametrize(
    "settings", [{"max_active": "0.2%", "group_active": {"sector": "1%"}}, {"cost": "20bp"}]
)
def test_active_set_backend_solves_degenerate_problems(settings, monkeypatch):
    """Correlated assets with tight bounds, which make some sector constraints degenerate."""

    def raise_convergence_failure(*_):
        raise ConvergenceFailure

    monkeypatch.setattr(conic, "solve_conic", raise_convergence_failure)
    market = workloads.simulate_market(1000, specific_scale=0.2)
    portfolio = bl.optimize(
        workloads.build_posterior(market),
        bl.Mandate(**settings),
        holdings=workloads.simulate_holdings(market),
    )
    assert_allclose(bl.explain(portfolio).weights.sum(axis=1), portfolio.tilts, atol=1e-8)

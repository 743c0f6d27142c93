import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import rel_entr

import blacklitterman as bl


def build_problem(seed, spread):
    rng = np.random.default_rng(seed)
    scenario_count, equality_count = int(rng.integers(60, 200)), int(rng.integers(0, 4))
    rows = rng.standard_t(5, (equality_count + int(rng.integers(1, 6)), scenario_count))
    rows[-1] = rows[0] < -0.5
    rows *= 10.0 ** rng.integers(-2, 2, (len(rows), 1))
    prior = rng.dirichlet(np.full(scenario_count, 4.0))
    values = rows @ prior + spread * rows.std(axis=1) * rng.normal(size=len(rows))
    split = equality_count
    return prior, (rows[:split], values[:split]), (rows[split:], values[split:])


def assert_meets_views(probabilities, equalities, inequalities):
    assert probabilities.min() >= 0
    assert probabilities.sum() == pytest.approx(1, abs=1e-14)
    assert_allclose(equalities[0] @ probabilities, equalities[1], rtol=0, atol=1e-9)
    assert (inequalities[0] @ probabilities <= inequalities[1] + 1e-9).all()


@pytest.mark.peer
@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_cvxpy(seed):
    import cvxpy as cp

    prior, (A, b), (G, h) = build_problem(seed, 0.2)
    q = cp.Variable(len(prior))
    constraints = [cp.sum(q) == 1, G @ q <= h, *([A @ q == b] if len(b) else [])]
    problem = cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(q, prior))), constraints)
    problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    probabilities = bl.solve_entropy_pooling(prior, (A, b), (G, h))
    assert_meets_views(probabilities, (A, b), (G, h))
    assert rel_entr(probabilities, prior).sum() <= problem.value + 1e-8
    # The error of an interior-point solution is the square root of its duality gap.
    assert_allclose(probabilities, q.value, rtol=0, atol=1e-6)


def test_large_problem_meets_optimality_conditions():
    rng = np.random.default_rng(0)
    rows, prior = rng.standard_t(5, (40, 3000)), np.full(3000, 1 / 3000)
    values = rng.normal(0, 0.15, 40)
    equalities, inequalities = (rows[:20], values[:20]), (rows[20:], values[20:])
    probabilities = bl.solve_entropy_pooling(prior, equalities, inequalities)
    assert_meets_views(probabilities, equalities, inequalities)
    design, log_ratios = np.c_[-rows.T, np.ones(3000)], np.log(probabilities / prior)
    multipliers = np.linalg.lstsq(design, log_ratios)[0]
    assert_allclose(design @ multipliers, log_ratios, atol=1e-10)
    assert multipliers[20:40].min() > -1e-10
    assert_allclose(multipliers[:40] * (rows @ probabilities - values), 0, atol=1e-10)


def test_agrees_with_gaussian_closed_form():
    mean, covariance = np.array([0.05, 0.02]), np.array([[0.04, 0.006], [0.006, 0.01]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    returns = mean + grid @ np.linalg.cholesky(covariance).T
    prior = np.outer(weights, weights).ravel() / weights.sum() ** 2
    pick, view_mean, view_variance = np.array([1.0, -0.5]), 0.1, 0.05
    rows = np.array([returns @ pick, (returns @ pick - view_mean) ** 2])
    probabilities = bl.solve_entropy_pooling(prior, (rows, [view_mean, view_variance]))
    variance = pick @ covariance @ pick
    gain = covariance @ pick / variance
    expected_covariance = covariance + np.outer(gain, gain) * (view_variance - variance)
    assert_allclose(probabilities @ returns, mean + gain * (view_mean - pick @ mean), atol=1e-12)
    assert_allclose(
        np.cov(returns.T, aweights=probabilities, ddof=0), expected_covariance, atol=1e-12
    )


def test_solves_or_reports_as_linear_program_decides():
    outcomes = set()
    for seed in range(80):
        prior, (A, b), (G, h) = build_problem(seed, 1.2)
        program = linprog(0 * prior, G, h, np.vstack([A, np.ones(len(prior))]), [*b, 1])
        try:
            probabilities = bl.solve_entropy_pooling(prior, (A, b), (G, h))
        except bl.InputError as error:
            outcome = "infeasible" if "cannot be met" in str(error) else "degenerate"
        else:
            assert_meets_views(probabilities, (A, b), (G, h))
            outcome = "solved"
        # An infeasible problem can be reported by a subset of its rows that is only degenerate.
        assert outcome != ("infeasible" if program.success else "solved")
        outcomes.add(outcome)
    assert len(outcomes) == 3


@pytest.mark.parametrize(("multiple", "message"), [(1.1, "cannot be met"), (0.98, "would rest")])
def test_error_names_row_and_gives_solvable_value(multiple, message):
    rows = np.random.default_rng(0).normal(size=(3, 1000))
    prior, values = np.full(1000, 1e-3), np.array([0.1, multiple * rows[1].max(), 0.0])
    with pytest.raises(bl.InputError, match=f"pooling: row 1 of equalities {message}") as error:
        bl.solve_entropy_pooling(prior, (rows, values))
    value = float(re.search(r"to (\S+)\.$", str(error.value))[1])
    assert value > 2
    probabilities = bl.solve_entropy_pooling(prior, (rows[1], value))
    assert rows[1] @ probabilities == pytest.approx(value)


def test_redundant_rows_and_zero_prior_probabilities():
    prior, row = np.array([0.0, 0.25, 0.25, 0.5]), np.array([9.0, 1, 0, 0])
    equalities = [np.ones(4), row, 2 * row], [1, 0.4, 0.8]
    probabilities = bl.solve_entropy_pooling(prior, equalities, ([row, -row], [0.4, -0.4]))
    assert_allclose(probabilities, [0, 0.4, 0.2, 0.4], atol=1e-10)


def test_view_on_boundary_removes_scenarios():
    probabilities = bl.solve_entropy_pooling(np.full(4, 0.25), ([1, 0, 0, 0], 0))
    assert_allclose(probabilities, [0, 1 / 3, 1 / 3, 1 / 3], atol=1e-10)


def test_slack_or_absent_views_return_prior():
    prior = np.array([0.2, 0.3, 0.5])
    assert_allclose(bl.solve_entropy_pooling(prior), prior, rtol=1e-15)
    assert_allclose(bl.solve_entropy_pooling(prior, None, ([1, 0, 0], 0.5)), prior, rtol=1e-15)


def test_labels_are_aligned():
    prior = pd.Series({"boom": 0.5, "slump": 0.5})
    rows = pd.DataFrame({"slump": [1.0], "boom": [0.0]}, ["recession"])
    result = bl.solve_entropy_pooling(prior, (rows, pd.Series({"recession": 0.8})))
    assert result.to_dict() == pytest.approx({"boom": 0.2, "slump": 0.8})
    with pytest.raises(bl.InputError, match="row 'recession' of equalities"):
        bl.solve_entropy_pooling(prior, (rows, [1.2]))


@pytest.mark.parametrize(
    ("prior", "equalities", "message"),
    [
        ([0.5, 0.6], None, "the sum is 1.1"),
        ([], None, "the sum is 0"),
        ([1.5, -0.5], None, "the minimum is -0.5"),
        ([0.5, 0.5], ([[1, 0, 0]], [0.5]), "expected 1 views × 2 scenarios"),
        ([0.5, 0.5], ([[1, 0]], [0.5, 0.1]), "expected 1 views"),
        ([0.5, 0.5], ([[1, np.nan]], [0.5]), "finite"),
        ([0.5, 0.5], np.eye(2), "must be a pair"),
    ],
)
def test_invalid_arguments_are_rejected(prior, equalities, message):
    with pytest.raises(bl.InputError, match=message):
        bl.solve_entropy_pooling(prior, equalities)

"""Random mandates against an independent model. BL_MANDATES=500 runs the full set."""

import os
from itertools import combinations

import numpy as np
import pytest

import blacklitterman as bl
from blacklitterman.solvers.active_set.backend import ActiveSetBackend
from blacklitterman.solvers.problem import ConvergenceFailure
from tests.problems import build_random_case

pytestmark = pytest.mark.peer
MANDATE_COUNT = int(os.environ.get("BL_MANDATES", "100"))


def assert_matches_oracle(case, oracle=None):
    import cvxpy as cp

    from tests.optimization.oracle import Oracle

    oracle = oracle or Oracle(case)
    try:
        weights = case.optimize().weights.to_numpy()
    except bl.InfeasibleError as error:
        assert_conflict_is_minimal(case, oracle, error)
    except bl.InputError as error:
        assert_objective_is_undefined(oracle, error)
    else:
        assert oracle.compute_max_violation(weights) <= 1e-8
        assert oracle.build_objective(cp.Constant(weights)).value == pytest.approx(
            oracle.compute_optimum(), abs=1e-7, rel=0
        )


def assert_objective_is_undefined(oracle, error):
    assert error.place == "objective"
    assert (
        oracle.compute_optimum() <= 1e-7
        if "beat cash" in error.message
        else oracle.compute_optimum() == np.inf
    )


def assert_conflict_is_minimal(case, oracle, error):
    assert oracle.compute_min_relaxation(error.limits) > 1e-9
    for subset in combinations(error.limits, len(error.limits) - 1):
        assert oracle.compute_min_relaxation(subset) < 1e-8
    assert error.remedies
    if error.remedies_are_joint:
        # No member of a joint remedy suffices alone. test_remedies.py applies them together.
        return
    for key, value in error.remedies.items():
        if key not in case.rows:
            assert oracle.compute_min_relaxation(error.limits, {key: value}) < 1e-8, key
            continue
        # Compile the relaxed limit text in a separate mandate, to pass its bounds to the oracle.
        (constraint,) = bl.optimize(
            case.posterior, bl.Mandate(False, limits=[value], cash_bounds=(None, None))
        )._core.problem.constraints
        coefficients, lower, upper = original_row = case.rows[key]
        relaxed_bounds = [
            np.sign(row @ coefficients) * constraint.scale * np.array(bounds)
            for row, *bounds in zip(
                constraint.term.A, constraint.term.lower, constraint.term.upper, strict=True
            )
        ]
        case.rows[key] = (
            coefficients,
            max(bounds.min() for bounds in relaxed_bounds),
            min(bounds.max() for bounds in relaxed_bounds),
        )
        assert case.rows[key][1] <= lower and case.rows[key][2] >= upper  # noqa: PT018
        assert oracle.compute_min_relaxation(error.limits) < 1e-8, key
        case.rows[key] = original_row


@pytest.mark.parametrize("seed", range(MANDATE_COUNT))
def test_random_mandate_matches_oracle(seed):
    assert_matches_oracle(build_random_case(seed))


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_conic_backend_matches_oracle(seed, monkeypatch):
    def raise_convergence_failure(*_):
        raise ConvergenceFailure

    monkeypatch.setattr(ActiveSetBackend, "solve", raise_convergence_failure)
    assert_matches_oracle(build_random_case(seed, max_asset_count=60))

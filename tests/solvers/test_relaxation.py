"""The minimal relaxation of infeasible constraints."""

import pytest

import blacklitterman as bl
from tests.problems import build_random_case


@pytest.mark.parametrize("seed", range(2000, 2120))
def test_relaxation_search_matches_conic_program(seed, monkeypatch):
    def compute_remedies():
        try:
            build_random_case(seed, max_asset_count=40).optimize()
        except bl.InfeasibleError as error:
            return error.remedies
        except bl.InputError:
            return None

    conic_remedies = compute_remedies()
    monkeypatch.setattr("blacklitterman.solvers.relaxation._MAX_CONIC_ASSET_COUNT", 0)
    assert compute_remedies() == conic_remedies

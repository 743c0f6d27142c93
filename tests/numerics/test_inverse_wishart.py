"""Inverse-Wishart draws against SciPy's."""

import numpy as np
from scipy import stats

from blacklitterman.numerics.inverse_wishart import InverseWishart
from tests.samples import assert_same_moments


def test_covariance_draws_agree_with_scipy(covariance):
    S, T, rng = covariance.to_numpy(), 16, np.random.default_rng(3)
    ours = InverseWishart(np.linalg.cholesky(S), T)
    theirs = stats.invwishart(T, T * S, seed=4).rvs(20_000)
    assert_same_moments(
        [ours.draw_covariance(rng).ravel() for _ in range(10_000)], theirs.reshape(-1, 9)
    )
    b = np.array([0.08, -0.02, 0.01])
    assert_same_moments(ours.solve(rng, np.tile(b, (100_000, 1))), np.linalg.solve(theirs, b))
    assert not ours.solve(rng, np.zeros((2, 3))).any()

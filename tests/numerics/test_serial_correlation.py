"""Ranks and Geltner's correction, compared with SciPy and with the smoothing that it inverts."""

import numpy as np
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from blacklitterman.numerics.serial_correlation import (
    compute_ranks,
    estimate_smoothing_coefficients,
    unsmooth_returns,
)


@given(st.integers(1, 5), st.integers(2, 60), st.integers(0, 99))
def test_ranks_match_scipy_with_ties_and_missing_values(asset_count, period_count, seed):
    rng = np.random.default_rng(seed)
    returns = rng.normal(size=(asset_count, period_count)).round(1)
    returns[:, 1:][rng.random((asset_count, period_count - 1)) < 0.2] = np.nan
    is_observed = ~np.isnan(returns)
    ranks = scipy.stats.rankdata(returns, axis=1, nan_policy="omit")
    expected = np.nan_to_num((ranks - 0.5) / is_observed.sum(axis=1, keepdims=True) - 0.5)
    # The ranks are single precision.
    assert_allclose(compute_ranks(returns, is_observed), expected, atol=1e-6)


def test_unsmoothing_inverts_smoothing_and_preserves_gaps():
    returns = np.random.default_rng(0).normal(0.01, 0.04, (50, 1))
    smoothed = scipy.signal.lfilter([0.4], [1, -0.6], returns, axis=0)
    smoothed[20] = np.nan
    unsmoothed = unsmooth_returns(smoothed, np.array([0.6]))
    rows = np.setdiff1d(np.arange(50), [0, 20, 21])
    assert_allclose(unsmoothed[rows], returns[rows])
    assert np.flatnonzero(np.isnan(unsmoothed)).tolist() == [20]


def test_estimated_coefficient_is_nearly_unbiased_on_forty_quarters():
    returns = np.random.default_rng(0).normal(size=(60, 2000))
    smoothed = scipy.signal.lfilter([0.4], [1, -0.6], returns, axis=0)[20:]
    assert abs(estimate_smoothing_coefficients(smoothed).mean() - 0.6) < 0.02

"""Covariance estimators, compared with reference implementations and with pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components

from blacklitterman.numerics import covariance_estimators as estimators
from blacklitterman.numerics.covariance_estimators import (
    estimate_factor_covariance,
    estimate_sample_covariance,
    estimate_shrunk_covariance,
)
from tests import simulated


def build_scatter(returns, period_weights=None):
    period_count, asset_count = returns.shape
    period_weights = (
        np.full(period_count, 1 / period_count) if period_weights is None else period_weights
    )
    return estimators.Scatter.from_returns(
        returns, period_weights, np.zeros((0, asset_count)), np.zeros(asset_count)
    )


def compute_reference_shrunk_covariance(returns, benchmark):
    T, N = returns.shape
    centered = returns - returns.mean(axis=0)
    benchmark_returns = centered @ benchmark
    beta = centered.T @ benchmark_returns / (benchmark_returns @ benchmark_returns)
    normalized_residuals = centered - np.outer(benchmark_returns, beta)
    normalized_residuals /= np.linalg.norm(normalized_residuals, axis=0)
    U, singular_values, Vt = np.linalg.svd(normalized_residuals, full_matrices=False)
    component_count = min(
        (singular_values**2 > (1 + np.sqrt(N / T)) ** 2).sum(), (min(N, T) - 2) // 2
    )
    loadings = Vt[:component_count].T * singular_values[:component_count]
    residuals = normalized_residuals - U[:, :component_count] @ loadings.T
    residual_norms = np.linalg.norm(residuals, axis=0)
    standardized = residuals / residual_norms
    correlations, is_off_diagonal = standardized.T @ standardized, ~np.eye(N, dtype=bool)
    intensity = np.clip(
        ((standardized**2).T @ standardized**2 - correlations**2 / T)[is_off_diagonal].sum()
        / (correlations**2)[is_off_diagonal].sum(),
        1 / T,
        1,
    )
    residual_volatilities = np.sqrt(
        centered.var(axis=0, ddof=1) - beta**2 * benchmark_returns.var(ddof=1)
    )
    noise_bound = np.tanh((2 * np.sqrt(np.log(N)) + 1) / np.sqrt(T - component_count - 4))
    labels = connected_components(np.abs(correlations) > max(0.8, noise_bound))[1]
    intensity = np.where(labels[:, None] == labels, np.minimum(intensity, 0.001), intensity)
    shrunk_correlations = loadings @ loadings.T + np.outer(residual_norms, residual_norms) * (
        (1 - intensity) * correlations + intensity * np.eye(N)
    )
    return (
        benchmark_returns.var(ddof=1) * np.outer(beta, beta)
        + np.outer(residual_volatilities, residual_volatilities) * shrunk_correlations
    )


@pytest.mark.parametrize("shape", [(300, 2), (300, 6), (400, 80), (60, 150), (12, 20)])
def test_shrunk_covariance_matches_reference_implementation(shape):
    returns, _ = simulated.simulate_returns(*shape, sectors=3)
    benchmark = np.random.default_rng(1).dirichlet(np.ones(shape[1]))
    expected = compute_reference_shrunk_covariance(returns, benchmark)
    assert_allclose(
        estimate_shrunk_covariance(build_scatter(returns), benchmark), expected, rtol=0, atol=1e-14
    )


@given(st.integers(3, 40), st.integers(1, 60), st.integers(0, 99))
def test_shrunk_and_factor_preserve_variances_and_are_positive_definite(
    period_count, asset_count, seed
):
    returns, _ = simulated.simulate_returns(period_count, asset_count, seed)
    benchmark = np.full(asset_count, 1 / asset_count)
    shrunk = estimate_shrunk_covariance(build_scatter(returns), benchmark)
    for covariance in (
        shrunk,
        estimate_factor_covariance(build_scatter(returns), benchmark).to_dense(),
    ):
        assert_allclose(covariance.diagonal(), returns.var(axis=0, ddof=1), rtol=1e-10)
        assert np.linalg.eigvalsh(covariance)[0] > 0


def test_weighted_sample_covariance_matches_pandas_ewm():
    returns, _ = simulated.simulate_returns(200, 4)
    decay = 0.5 ** (np.arange(200)[::-1] / 30)
    expected = pd.DataFrame(returns).ewm(halflife=30).cov().iloc[-4:]
    assert_allclose(
        estimate_sample_covariance(build_scatter(returns, decay / decay.sum())),
        expected,
        rtol=1e-10,
    )


def test_bias_correction_applies_to_missing_data_variance():
    """With 4 periods, the bias correction scales a mean square of 3 to a variance of 4."""
    returns = np.array([[1.0, 0], [-1, 0], [1, 0], [-1, 0]])
    correction_rows, diagonal_correction = np.array([[0, 3**0.5]]), np.array([3.0, 6.0])
    actual = estimate_sample_covariance(
        estimators.Scatter.from_returns(
            returns, np.full(4, 0.25), correction_rows, diagonal_correction
        )
    )
    assert_allclose(actual, np.diag([4 / 3 + 4, 4 + 8]))


def test_shrinkage_lowers_true_variance_of_min_variance_portfolio():
    returns, true_covariance = simulated.simulate_returns(150, 100, sectors=4)
    shrunk = estimate_shrunk_covariance(build_scatter(returns), np.full(100, 0.01))
    true_variances = []
    for covariance in shrunk, np.cov(returns.T):
        min_variance_weights = np.linalg.solve(covariance, np.ones(100))
        true_variances.append(
            min_variance_weights
            @ true_covariance
            @ min_variance_weights
            / min_variance_weights.sum() ** 2
        )
    assert true_variances[0] < 0.7 * true_variances[1]


def test_factor_count_is_estimated_unless_specified():
    returns, _ = simulated.simulate_returns(2000, 100, sectors=5)
    benchmark = np.full(100, 0.01)
    # The benchmark spans one of the six true factors, and nearly spans the sectors' mean too.
    assert estimate_factor_covariance(build_scatter(returns), benchmark).loadings.shape[1] in (5, 6)
    assert estimate_factor_covariance(build_scatter(returns), benchmark, 9).loadings.shape[1] == 9


@pytest.mark.parametrize("benchmark", [[0.3, 0.3, 0.2, 0.2], [1, 0, 0, 0], [0, 0, 0, 1]])
def test_shrunk_covariance_handles_cash_duplicates_and_single_asset_benchmark(benchmark):
    returns, _ = simulated.simulate_returns(100, 4)
    returns[:, 3], returns[:, 2] = 0.0001, returns[:, 1]
    covariance = estimate_shrunk_covariance(
        build_scatter(returns), np.array(benchmark, dtype=float)
    )
    assert not covariance[3].any()
    assert_allclose(covariance[:3, :3], np.cov(returns[:, :3].T), rtol=0.1)

"""Imputation of missing returns does not bias volatilities, betas or correlations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from blacklitterman.estimation.estimators import ESTIMATORS, CovarianceEstimator
from blacklitterman.numerics.imputation.gaussian_em import fit_gaussian_model
from tests import simulated

ALL_ESTIMATORS = [*ESTIMATORS, pytest.param(pd.DataFrame.cov, id="function")]


def estimate_covariance(returns, estimator="sample"):
    period_count, asset_count = returns.shape
    labels = (pd.RangeIndex(period_count), pd.RangeIndex(asset_count))
    method = CovarianceEstimator.from_options(estimator, 500 if estimator == "ewma" else None)
    return method.estimate_moments(
        returns, np.full(asset_count, 1 / asset_count), 1, lambda: labels
    ).covariance.to_dense()


def estimate_gaussian_em_covariance(returns):
    """Return the covariance from the Gaussian EM fit alone, without the variance scale."""
    is_missing, period_count = np.isnan(returns), len(returns)
    fit = fit_gaussian_model(
        np.where(is_missing, 0.0, returns), is_missing, np.diag(np.nanvar(returns, axis=0))
    )
    correction_rows = fit.compute_correction_rows(np.full(period_count, 1 / (period_count - 1)))
    return np.cov(fit.imputed.T) + correction_rows.T @ correction_rows


def mask_returns(returns, pattern, rng):
    """Return `returns` with a missingness pattern, and the indices of the most affected assets."""
    period_count, asset_count = returns.shape
    incomplete_indices, returns = rng.permutation(asset_count)[: asset_count // 3], returns.copy()
    for asset in incomplete_indices:
        length = rng.integers(period_count // 4, 3 * period_count // 4)
        start_index = {"late_start": 0, "early_end": period_count - length}.get(
            pattern, rng.integers(period_count - length)
        )
        returns[start_index : start_index + length, asset] = np.nan
    if pattern == "interior":
        returns[rng.random(returns.shape) < 0.08] = np.nan
    return returns, incomplete_indices


def compute_biases(estimated, complete, incomplete_indices):
    """Return the mean errors in log volatility, beta and correlation of the incomplete assets."""
    statistics = []
    for covariance in estimated, complete:
        volatility = np.sqrt(covariance.diagonal())
        beta = covariance.mean(axis=1) / covariance.mean()
        correlation = (covariance / np.outer(volatility, volatility)).sum(axis=1) - 1
        statistics.append([np.log(volatility), beta, correlation / (len(beta) - 1)])
    return np.subtract(*statistics)[:, incomplete_indices].mean(axis=1)


@pytest.mark.parametrize("estimator", ALL_ESTIMATORS)
@pytest.mark.parametrize("pattern", ["late_start", "early_end", "interior"])
@pytest.mark.parametrize(("asset_count", "trial_count"), [(6, 30), (500, 1)])
def test_imputation_is_unbiased_on_simulated_returns(asset_count, trial_count, pattern, estimator):
    errors = []
    for seed in range(trial_count):
        returns, _ = simulated.simulate_returns(
            800, asset_count, seed, sectors=asset_count // 50 + 2
        )
        masked_returns, incomplete_indices = mask_returns(
            returns, pattern, np.random.default_rng(seed)
        )
        errors.append(
            compute_biases(
                estimate_covariance(masked_returns, estimator),
                estimate_covariance(returns, estimator),
                incomplete_indices,
            )
        )
    # About three standard errors of the means. Zero imputation has a bias of 0.15 to 0.5.
    assert (np.abs(np.mean(errors, axis=0)) < [0.015, 0.025, 0.015]).all()


@pytest.mark.parametrize("pattern", ["late_start", "early_end", "interior"])
@pytest.mark.parametrize(("asset_count", "trial_count"), [(6, 40), (500, 1)])
def test_imputation_is_unbiased_on_real_stock_returns(real_data, asset_count, trial_count, pattern):
    prices = pd.read_csv(real_data / "us1500_prices.csv.gz", index_col=0, usecols=range(600))
    returns = prices.pct_change().iloc[1:].to_numpy()
    returns = returns[:, np.abs(returns).max(axis=0) < 0.5]
    rng, errors = np.random.default_rng(0), []
    for _ in range(trial_count):
        complete = returns[:, rng.permutation(returns.shape[1])[:asset_count]]
        masked_returns, incomplete_indices = mask_returns(complete, pattern, rng)
        errors.append(
            compute_biases(
                estimate_covariance(masked_returns, "shrunk"),
                estimate_covariance(complete, "shrunk"),
                incomplete_indices,
            )
        )
    # Real betas vary over time, and the masks remove the 2020 crash from some stocks.
    assert (np.abs(np.mean(errors, axis=0)) < [0.04, 0.05, 0.03]).all()


@pytest.mark.parametrize("asset_count", [6, 45, 500])
@pytest.mark.parametrize(("fund_count", "late_fund_count"), [(2, 1), (2, 2), (5, 1), (5, 5)])
def test_short_history_bond_funds_among_stocks_keep_their_correlation(
    asset_count, fund_count, late_fund_count
):
    returns, _ = simulated.simulate_returns(2000, asset_count)
    noise = np.random.default_rng(1).standard_normal((2000, fund_count + 1))
    returns[:, :fund_count] = 0.003 * (np.sqrt(0.9) * noise[:, :1] + np.sqrt(0.1) * noise[:, 1:])
    returns[:1500, :late_fund_count] = np.nan
    estimated = estimate_covariance(returns)
    assert estimated[0, 1] / np.sqrt(estimated[0, 0] * estimated[1, 1]) == pytest.approx(
        0.9, abs=0.03
    )
    # Three standard errors of a volatility from 500 returns.
    assert np.sqrt(estimated[0, 0]) == pytest.approx(0.003, rel=0.1)


def test_monotone_pattern_matches_stambaugh_estimate():
    returns = 100 * simulated.simulate_returns(1000, 3)[0]
    returns[:600, 2] = np.nan
    design = np.column_stack([np.ones(400), returns[600:, :2]])
    coefficients, residual_sum_of_squares = np.linalg.lstsq(design, returns[600:, 2])[:2]
    long_history_covariance, betas = np.cov(returns[:, :2].T), coefficients[1:]
    expected = np.r_[
        long_history_covariance @ betas,
        betas @ long_history_covariance @ betas + residual_sum_of_squares / 400 * 1000 / 999,
    ]
    estimated = estimate_gaussian_em_covariance(returns)
    assert_allclose(estimated[:2, :2], long_history_covariance, rtol=1e-12)
    # The prior has the weight of 0.01 observations, against 400 observed returns.
    assert_allclose(estimated[2], expected, rtol=1e-4)


def test_non_monotone_pattern_matches_maximum_likelihood_estimate():
    returns = 100 * simulated.simulate_returns(400, 3)[0]
    returns[np.random.default_rng(0).random(returns.shape) < 0.2] = np.nan
    returns = returns[~np.isnan(returns).all(axis=1)]
    patterns, pattern_indices = np.unique(~np.isnan(returns), axis=0, return_inverse=True)

    def unpack_covariance(parameters):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = parameters[3:]
        return root @ root.T

    def compute_negative_log_likelihood(parameters):
        distributions = [
            multivariate_normal(
                parameters[:3][is_observed],
                unpack_covariance(parameters)[np.ix_(is_observed, is_observed)],
            )
            for is_observed in patterns
        ]
        return -sum(
            distribution.logpdf(returns[pattern_indices == k][:, patterns[k]]).sum()
            for k, distribution in enumerate(distributions)
        )

    optimum = minimize(compute_negative_log_likelihood, [0, 0, 0, 1, 0, 1, 0, 0, 1]).x
    assert_allclose(
        estimate_gaussian_em_covariance(returns) * (1 - 1 / len(returns)),
        unpack_covariance(optimum),
        rtol=1e-3,
    )


def test_short_history_volatility_includes_unobserved_high_volatility_period():
    returns, _ = simulated.simulate_returns(1000, 100)
    returns[:200] *= 3
    expected_volatilities = returns.std(axis=0)[:10]
    returns[:500, :10] = np.nan
    assert (
        np.sqrt(estimate_covariance(returns).diagonal()[:10]) / expected_volatilities
    ).mean() == pytest.approx(1, abs=0.05)


@given(
    st.integers(6, 80), st.sampled_from([1, 2, 5, 30, 60]), st.floats(0.01, 0.6), st.integers(0, 99)
)
def test_covariance_is_positive_definite_bounded_and_permutation_equivariant(
    period_count, asset_count, missing_fraction, seed
):
    returns, _ = simulated.simulate_returns(period_count, asset_count, seed)
    rng = np.random.default_rng(seed)
    is_missing = rng.random(returns.shape) < missing_fraction
    is_missing[-3:] = False
    masked_returns = np.where(is_missing, np.nan, returns)
    permutation = rng.permutation(asset_count)
    estimated = estimate_covariance(masked_returns, "shrunk")
    assert np.linalg.eigvalsh(estimated)[0] > 0
    assert estimated.diagonal().max() < 30 * returns.var(axis=0).max()
    assert_allclose(
        estimate_covariance(masked_returns[:, permutation], "shrunk"),
        estimated[np.ix_(permutation, permutation)],
        atol=1e-12,
    )

"""Wealth projections against an independent simulation."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl

PATH_COUNT = 200_000


@pytest.fixture
def portfolio(covariance):
    market = bl.Market(covariance, {"A": 0.5, "B": 0.3, "C": 0.2}, risk_free="3%")
    return bl.optimize(bl.blend(market, ["A beats B by 6%", "C returns 4%"]))


def simulate_paths(posterior, weights, year_count, spending):
    """Return year × path of wealth, and each path's compound return, from normal asset means."""
    rng = np.random.default_rng(5)
    asset_means = rng.multivariate_normal(
        posterior.total_returns, posterior.mean_covariance, PATH_COUNT
    )
    means = 1 + asset_means @ weights.to_numpy()
    log_variances = np.log(1 + weights @ posterior.covariance @ weights / means**2)
    wealth, growth = [np.ones(PATH_COUNT)], np.ones(PATH_COUNT)
    for _ in range(year_count):
        returns = rng.lognormal(np.log(means) - log_variances / 2, np.sqrt(log_variances))
        wealth.append(np.maximum(wealth[-1] * returns - spending, 0))
        growth *= returns
    return np.array(wealth), growth ** (1 / year_count) - 1


@pytest.mark.parametrize(("year_count", "spending"), [(1, 0.04), (10, 0), (10, 0.04), (20, 0.08)])
def test_projection_matches_an_independent_simulation(portfolio, year_count, spending):
    result = bl.project_wealth(portfolio, year_count, target="7%", spending=spending)
    assert result.probability.index.tolist() == ["portfolio", "benchmark"]
    for name, weights, percentiles in (
        ("portfolio", portfolio.weights, result.percentiles),
        ("benchmark", portfolio.benchmark, result.benchmark_percentiles),
    ):
        wealth, returns = simulate_paths(portfolio.posterior, weights, year_count, spending)
        # In probability, a normal mean differs from the model's lognormal one by 0.004 at the
        # median, and three standard errors of the two samples are 0.006. Omitting the uncertainty
        # in the mean gives 0.03 at the ten-year 5th percentile.
        for level in percentiles:
            values = percentiles[[level]].to_numpy()
            assert (wealth < values).mean(axis=1).max() < level / 100 + 0.01
            assert (wealth <= values).mean(axis=1).min() > level / 100 - 0.01
        assert result.probability[name] == pytest.approx((returns >= 0.07).mean(), abs=0.005)
        assert result.compound_return[name] == pytest.approx(np.median(returns), abs=0.001)
        depletion = (wealth[-1] == 0).mean()
        assert result.depletion_probability[name] == pytest.approx(depletion, abs=0.006)


def test_simulation_converges_to_the_closed_form(portfolio):
    simulated = bl.project_wealth(portfolio, 10, spending=1e-12).percentiles
    np.testing.assert_allclose(simulated, bl.project_wealth(portfolio, 10).percentiles, rtol=0.015)


def test_seed_determines_the_simulation(portfolio):
    first, second, third = (
        bl.project_wealth(portfolio, 10, spending="4%", seed=seed).percentiles for seed in (0, 0, 1)
    )
    assert first.equals(second)
    assert not first.equals(third)


def test_riskless_portfolio_is_an_annuity():
    names = ["Stocks", "Bills"]
    market = bl.Market(pd.DataFrame(np.diag([0.04, 0]), names, names), "equal", risk_free="3%")
    portfolio = bl.optimize(bl.blend(market, []), objective=bl.MinVariance())
    result = bl.project_wealth(portfolio, 15, target="3%", spending="10%")
    growth = 1.03 ** np.arange(16)
    expected = np.maximum(growth - 0.1 * (growth - 1) / 0.03, 0)
    np.testing.assert_allclose(result.percentiles, np.tile(expected[:, None], 5), atol=1e-6)
    np.testing.assert_allclose(result._compute_target_wealth(), expected, atol=1e-12)
    assert result.depletion_probability["portfolio"] == 1
    assert bl.project_wealth(portfolio, 5, target="2%").probability["portfolio"] == 1


def test_probability_is_none_without_a_target(portfolio):
    result = bl.project_wealth(portfolio, 25)
    assert result.probability is None
    assert "probability" not in str(result)
    assert "\n25 " in str(result)


@pytest.mark.parametrize(
    "argument",
    [
        {"years": 0},
        {"years": 2.5},
        {"years": 2035},
        {"target": 7},
        {"target": "-100%"},
        {"spending": "-4%"},
        {"spending": 4},
        {"seed": -1},
    ],
)
def test_invalid_argument_is_rejected(portfolio, argument):
    with pytest.raises(bl.InputError, match=rf"^projection\.{next(iter(argument))}"):
        bl.project_wealth(portfolio, **{"years": 10} | argument)


def test_projection_requires_risk_free(covariance):
    with pytest.raises(bl.InputError, match=r"^market\.risk_free"):
        bl.project_wealth(bl.optimize(bl.blend(bl.Market(covariance, "equal"), [])), 10)

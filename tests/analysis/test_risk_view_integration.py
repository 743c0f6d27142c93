"""Views on risk in optimization, explanations, draws, reports and backtests."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blacklitterman as bl
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.reporting.html.risk_views import build_risk_change_parts
from tests.problems import build_random_market
from tests.simulated import simulate_prices

VIEWS = [
    "S0 volatility is 45%",
    "correlation of S1 and S2 is -0.3",
    "S3 falls more than 20% with probability 40%",
    "G4 rises more than 30% with probability 30%",
    "S0 beats S5 by 3%",
]
MANDATES = [
    bl.Mandate.unconstrained(),
    bl.Mandate(max_weight="40%"),
    bl.Mandate(tracking_error="2%"),
]


@pytest.fixture(scope="module", params=["dense", "factor"])
def posterior(request):
    rng = np.random.default_rng(1)
    return bl.blend(build_random_market(rng, 7, request.param, scenario_count=2000), VIEWS)


def build_equivalent_posterior(posterior):
    """Return a posterior without views, on a market that has the same mean and covariance."""
    market = posterior.market
    options = {"risk_free": market.risk_free, "risk_aversion": market.risk_aversion}
    prior_returns = posterior.total_returns
    return bl.blend(
        bl.Market(posterior.covariance, market.weights, prior_returns=prior_returns, **options)
    )


@pytest.mark.parametrize("objective", [None, bl.MinVariance(), bl.TargetRisk("30%")])
@pytest.mark.parametrize("mandate", MANDATES[1:])
def test_optimum_is_that_of_posterior_moments(posterior, mandate, objective):
    portfolio = bl.optimize(posterior, mandate, objective=objective)
    expected = bl.optimize(build_equivalent_posterior(posterior), mandate, objective=objective)
    assert_allclose(portfolio.weights, expected.weights, atol=1e-7)
    assert portfolio.tracking_error == pytest.approx(expected.tracking_error)


def test_frontier_is_that_of_posterior_moments(posterior):
    actual, expected = (
        bl.frontier(item, points=4).summary()
        for item in (posterior, build_equivalent_posterior(posterior))
    )
    pd.testing.assert_frame_equal(actual, expected, atol=1e-7)


def test_client_benchmark_uses_prior_covariance_for_its_returns(posterior):
    market, benchmark = posterior.market, pd.Series(1 / 7, posterior.market.assets)
    mandate = bl.Mandate(long_only=False, cash_bounds=(None, None), benchmark=benchmark)
    prior_covariance = bl.blend(market).covariance
    returns = posterior.excess_returns + 2.5 * prior_covariance @ (benchmark - market.weights)
    portfolio = bl.optimize(posterior, mandate)
    assert_allclose(2.5 * posterior.covariance @ portfolio.weights, returns, atol=1e-12)
    assert_allclose(bl.explain(portfolio).weights.sum(axis=1), portfolio.tilts, atol=1e-10)


@pytest.mark.parametrize("mandate", MANDATES)
def test_explanations_sum_to_their_totals(posterior, mandate):
    portfolio = bl.optimize(posterior, mandate)
    explanation = bl.explain(portfolio)
    for table in (explanation.by_view, explanation.weights):
        assert_allclose(table.sum(axis=1), portfolio.tilts, atol=1e-9)
        assert (table[VIEWS].abs().max() > 1e-4).all()
    changes = posterior.excess_returns - posterior.market.equilibrium
    assert_allclose(explanation.returns.sum(axis=1), changes, atol=1e-12)
    assert not explanation.returns[VIEWS[:2]].any(axis=None)
    assert explanation.returns[VIEWS[2]]["S3"] < 0 < explanation.returns[VIEWS[3]]["S4"]
    assert explanation.risk["tracking_error"].sum() == pytest.approx(portfolio.tracking_error)
    assert explanation.views["stated"].tolist() == pytest.approx([0.45, -0.3, 0.4, 0.3, 0.03])


def test_split_by_view_is_shapley_value_of_separate_runs(posterior):
    def compute_tilts(views):
        return bl.optimize(bl.blend(posterior.market, views), MANDATES[2]).tilts

    views = VIEWS[0], VIEWS[2]
    table = bl.explain(bl.optimize(bl.blend(posterior.market, views), MANDATES[2])).by_view
    expected = (compute_tilts(views[0]) + compute_tilts(views) - compute_tilts(views[1])) / 2
    assert_allclose(table[views[0]], expected, atol=1e-7)


@pytest.mark.parametrize("index", range(3))
def test_dial_equals_separate_runs(posterior, index):
    dial = bl.confidence_dial(bl.optimize(posterior, MANDATES[2]), index, [0, 0.8])
    for confidence, tilts in dial.iterrows():
        views = [*VIEWS[:index], bl.View(VIEWS[index], confidence=confidence), *VIEWS[index + 1 :]]
        expected = bl.optimize(bl.blend(posterior.market, views), MANDATES[2]).tilts
        assert_allclose(tilts, expected, atol=1e-7)


@pytest.mark.parametrize("vary", ["returns", "views"])
def test_draws_are_centered_on_posterior(posterior, vary):
    draws = bl.sample(bl.optimize(posterior, MANDATES[0]), 4000, vary=vary, seed=0)
    standard_errors = draws.returns.std() / np.sqrt(4000)
    assert ((draws.returns.mean() - posterior.excess_returns).abs() < 4 * standard_errors).all()
    assert_allclose(2.5 * draws.weights @ posterior.covariance, draws.returns, atol=1e-12)


def test_covariance_draws_are_centered_on_posterior():
    market = build_random_market(np.random.default_rng(1), 7, observations=10**8)
    portfolio = bl.optimize(bl.blend(market, VIEWS), MANDATES[0])
    draws = bl.sample(portfolio, 20, vary="covariance", seed=0)
    assert_allclose(draws.weights.mean(), portfolio.weights, atol=1e-3)


def test_pymc_model_includes_shift_of_tail_views(posterior):
    pytest.importorskip("pymc")
    means = []
    for item in (posterior, bl.blend(posterior.market, VIEWS[4])):
        model = bl.pymc_model(item)
        point = {variable: np.zeros(variable.type.shape) for variable in model.free_RVs}
        means.append(model["mu"].eval(point, mode="FAST_COMPILE") - item.excess_returns)
    assert_allclose(*means, atol=1e-12)


def test_report_compares_prior_and_posterior_risk(posterior):
    portfolio = bl.optimize(posterior)
    chart, table = build_risk_change_parts(portfolio)
    rows = {row[0]: row[1:] for row in table.rows}
    assert rows["Portfolio"][1] == format_percent(portfolio.volatility)
    assert rows["S0"][0] == format_percent(posterior.market.volatilities["S0"])
    assert rows["S0"][1] == format_percent(posterior.covariance["S0"]["S0"] ** 0.5)
    assert chart.title == "Risk before and after the views"
    assert build_risk_change_parts(bl.optimize(bl.blend(posterior.market, VIEWS[4]))) == []


def test_backtest_records_stated_and_realized_figures():
    prices = simulate_prices(1100, 3)
    first, second, _ = prices.columns
    views = [
        f"{first} volatility is 40%",
        f"correlation of {first} and {second} is -0.5",
        f"{second} rises more than 5% with probability 70%",
    ]
    options = {"window": "1y", "rebalance": "quarterly", "risk_free": 0, "scenario_count": 1000}
    result = bl.backtest(prices, "equal", views, **options)
    dates = result.weights.index
    returns = prices[dates[0] :].pct_change()
    end_dates = dates + pd.Timedelta(days=365)
    is_complete = end_dates <= prices.index[-1]
    end_prices = prices[second].reindex(end_dates[is_complete], method="nearest")
    frequency = (end_prices.to_numpy() / prices[second][dates[is_complete]] > 1.05).mean()
    volatility = returns[first].std() * result._core.engine.periods_per_year**0.5
    assert_allclose(result.views["forecast"], [0.4, -0.5, 0.7])
    assert_allclose(result.views["outcome"], [volatility, returns.corr()[first][second], frequency])
    assert "-0.50" in repr(result)
    market = bl.Market.from_prices(
        prices, "equal", window="1y", as_of=dates[2], risk_free=0, scenario_count=1000
    )
    portfolio = bl.optimize(bl.blend(market, views))
    assert_allclose(result.weights.iloc[2], portfolio.weights, atol=1e-9)
    predicted = result.rebalances["predicted_tracking_error"].iloc[2]
    assert predicted == pytest.approx(portfolio.tracking_error)
    with ProcessPoolExecutor(2) as executor:
        parallel = bl.backtest(prices, "equal", views, executor=executor, **options)
    assert_array_equal(parallel.weights, result.weights)


def test_explanation_of_impossible_event_sums_to_totals(market):
    view = bl.View("A falls more than 20% with probability 0%", confidence=1)
    portfolio = bl.optimize(bl.blend(market, [view, "B rises more than 9% with probability 60%"]))
    explanation, changes = (
        bl.explain(portfolio),
        portfolio.posterior.excess_returns - market.equilibrium,
    )
    assert_allclose(explanation.returns.sum(axis=1), changes, atol=1e-12)
    assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts, atol=1e-10)


def test_reason_names_view_that_trades_asset(market):
    portfolio = bl.optimize(bl.blend(market, "A volatility is 40%"))
    assert bl.explain(portfolio).reasons["A"].startswith("View 1 sells it")


def test_risk_decomposition_uses_reweighted_scenarios(posterior):
    portfolio = bl.optimize(posterior)
    assert bl.decompose_risk(portfolio).cvar == pytest.approx(portfolio.cvar)


@pytest.mark.peer
def test_skfolio_prior_has_posterior_moments():
    from blacklitterman.interop.skfolio import BlackLittermanPrior

    returns = simulate_prices(400, 3).pct_change().dropna()
    views = [f"{returns.columns[0]} rises more than 5% with probability 80%"]
    prior = BlackLittermanPrior(views=views, weights="equal", risk_free=0).fit(returns)
    assert_allclose(252 * prior.return_distribution_.covariance, prior.posterior_.covariance)
    assert_allclose(252 * prior.return_distribution_.mu, prior.posterior_.total_returns)

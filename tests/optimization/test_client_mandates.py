"""A client's own benchmark, pro-rata weights for unviewed assets, and `TargetReturn`."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests import simulated
from tests.problems import build_random_case, build_random_market

MANDATE_COUNT = int(os.environ.get("BL_MANDATES", "40"))
MARKET = build_random_market(np.random.default_rng(1), 8)
POSTERIOR = bl.blend(MARKET, ["S0 beats S1 by 3%", "G2 returns 4% over cash"])
CLIENT_MIX = pd.Series([0.3, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.0], MARKET.assets)
LONG_SHORT = {"long_only": False}


@pytest.mark.peer
@pytest.mark.parametrize("seed", range(MANDATE_COUNT))
def test_random_client_mandate_matches_cvxpy(seed):
    import cvxpy as cp

    from tests.optimization.oracle import Oracle

    case, rng = build_random_case(seed, 40), np.random.default_rng([seed, 1])
    market = case.posterior.market
    if rng.random() < 0.5 and not market._core.covariance.singular:
        prior = market.equilibrium + 0.02 + rng.normal(0, 0.005, len(market.assets))
        options = {"groups": market.groups, "risk_free": "2%", "risk_aversion": 2.5}
        market = bl.Market(market.covariance, market.weights, prior_returns=prior, **options)
        case.posterior = bl.blend(market, case.posterior.views)
    mix = market.weights * rng.lognormal(0, 0.3, len(market.assets))
    case.settings["benchmark"] = mix / mix.sum()
    for text, (row, lower, upper) in case.rows.items():
        shift = row @ (case.settings["benchmark"] - market.weights) if "active" in text else 0
        case.rows[text] = row, lower + shift, upper + shift
    if rng.random() < 0.3:
        case.settings["unviewed"] = "pro_rata"
    if rng.random() < 0.4:
        case.options["objective"] = bl.TargetReturn(0.02 + market.premium * rng.uniform(0.5, 1.2))
    oracle = Oracle(case)
    try:
        portfolio = case.optimize()
    except bl.InfeasibleError:
        assert oracle.compute_min_relaxation() > 1e-9
    except bl.InputError:
        assert not 1e-7 < oracle.compute_optimum() < np.inf
    else:
        weights = portfolio.weights.to_numpy()
        assert oracle.compute_max_violation(weights) <= 1e-8
        assert oracle.build_objective(cp.Constant(weights)).value == pytest.approx(
            oracle.compute_optimum(), abs=1e-7, rel=0
        )
        explanation = bl.explain(portfolio)
        assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts, atol=1e-6)
        assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, atol=1e-8)


@pytest.mark.parametrize("objective", [None, bl.Robust(0.52)])
def test_clients_get_equal_tilts(objective):
    own, shared = (
        bl.optimize(POSTERIOR, bl.Mandate(benchmark=mix, **LONG_SHORT), objective=objective)
        for mix in (CLIENT_MIX, None)
    )
    assert np.abs(shared.tilts).max() > 0.01
    assert_allclose(own.tilts, shared.tilts, atol=1e-7)
    assert_allclose(own.benchmark, CLIENT_MIX)
    assert own.excess_return == pytest.approx(own.weights @ POSTERIOR.excess_returns)


@pytest.mark.parametrize("options", [LONG_SHORT, LONG_SHORT | {"cash_bounds": (None, None)}])
def test_clients_get_equal_draws(options):
    own, shared = (
        bl.sample(bl.optimize(POSTERIOR, bl.Mandate(benchmark=mix, **options)), 20, seed=0).tilts
        for mix in (CLIENT_MIX, None)
    )
    assert_allclose(own, shared, atol=1e-9)


def test_client_without_views_holds_own_benchmark():
    mandate = bl.Mandate(benchmark={"S0": 60, "S3": 40}, tracking_error="1%")
    weights = bl.optimize(bl.blend(MARKET), mandate).weights
    assert weights[weights != 0].to_dict() == {"S0": 0.6, "S3": 0.4}


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        ({"S0": "60%", "S1": "30%"}, "sum to 90"),
        ({"S0": "60%", "SO": "40%"}, "SO"),
        ({"S0": 1.2, "S1": -0.2}, "non-negative"),
        ("equal", "weights by asset"),
    ],
)
def test_invalid_benchmark_is_rejected(benchmark, message):
    with pytest.raises(bl.InputError, match=message):
        bl.optimize(POSTERIOR, bl.Mandate(benchmark=benchmark))


def test_backtest_rejects_own_benchmark():
    prices = simulated.simulate_prices(400, 3)
    mandate = bl.Mandate(benchmark={prices.columns[0]: 1})
    with pytest.raises(bl.InputError, match="fixed_mix=True"):
        bl.backtest(prices, "equal", [], mandate=mandate, window="1y")


def test_unviewed_assets_keep_benchmark_proportions():
    portfolio = bl.optimize(POSTERIOR, bl.Mandate(unviewed="pro_rata"))
    ratios = portfolio.weights / MARKET.weights
    unviewed = ratios[["S3", "S4", "S5", "S6"]]
    assert_allclose(unviewed, unviewed.iloc[0])
    assert (np.abs(ratios[["S0", "S1", "S2", "S7"]] - unviewed.iloc[0]) > 0.01).all()


def test_conflict_with_unviewed_offers_its_removal():
    mandate = bl.Mandate(unviewed="pro_rata", limits=["S3 = 0%", "S4 = 20%"])
    with pytest.raises(bl.InfeasibleError, match="remove unviewed") as error:
        bl.optimize(POSTERIOR, mandate)
    assert error.value.remedies["unviewed"] is None


def test_unreachable_target_return_gives_feasible_remedy():
    with pytest.raises(bl.InfeasibleError) as error:
        bl.optimize(POSTERIOR, objective=bl.TargetReturn("40%"))
    remedy = error.value.remedies["TargetReturn"]
    assert remedy == pytest.approx(0.02 + POSTERIOR.excess_returns.max(), abs=1e-3)
    portfolio = bl.optimize(POSTERIOR, objective=bl.TargetReturn(remedy))
    assert portfolio.excess_return == pytest.approx(remedy - 0.02, abs=1e-10)
    assert "no portfolio reaches the target" in " ".join(bl.sample(portfolio, 20, seed=0).notes)


def test_low_target_return_gives_minimum_variance():
    portfolio = bl.optimize(POSTERIOR, objective=bl.TargetReturn("1%"))
    expected = bl.optimize(POSTERIOR, objective=bl.MinVariance())
    assert_allclose(portfolio.weights, expected.weights, atol=1e-12)
    assert_allclose(bl.explain(portfolio).limits.price, bl.explain(expected).limits.price)
    assert "already exceeds the target of 1%" in portfolio.notes[0]


def test_explanation_of_frontier_point_sums_to_tilts():
    point = bl.frontier(POSTERIOR, bl.Mandate(limits="G0 <= 10%"), points=4)[2]
    assert_allclose(bl.explain(point).weights.sum(axis=1), point.tilts, atol=1e-9)


def test_target_return_requires_cash_rate(covariance):
    with pytest.raises(bl.InputError, match="risk_free"):
        bl.optimize(bl.blend(bl.Market(covariance, "equal")), objective=bl.TargetReturn("7%"))


def test_target_that_needs_its_view_is_explained():
    posterior = bl.blend(MARKET, "S0 returns 60%")
    portfolio = bl.optimize(posterior, objective=bl.TargetReturn("25%"))
    by_view = bl.explain(portfolio).by_view
    assert_allclose(by_view.sum(axis=1), portfolio.tilts, atol=1e-9)
    best_asset = MARKET.equilibrium.idxmax()
    assert by_view["mandate"][best_asset] == pytest.approx(1 - MARKET.weights[best_asset])


def test_backtest_attributes_target_that_needs_its_view():
    prices = simulated.simulate_prices(400, 3)
    views = [f"{prices.columns[0]} returns 60%", f"{prices.columns[1]} returns 5%"]
    options = {"objective": bl.TargetReturn("20%"), "risk_free": "2%", "window": "1y"}
    result = bl.backtest(prices, "equal", views, **options)
    assert np.isfinite(result.contributions).all(axis=None)
    assert (result.weights.iloc[:, 0] > 1 / 3).all()

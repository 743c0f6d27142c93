"""The four restriction lists, and ``beta`` in a limit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests import simulated
from tests.problems import build_random_market, get_dense_covariance

MARKET = build_random_market(np.random.default_rng(2), 10)
POSTERIOR = bl.blend(MARKET, ["S0 beats S1 by 15%"])
HOLDINGS = pd.Series(0.1, MARKET.assets)


def optimize_weights(**options):
    return bl.optimize(POSTERIOR, bl.Mandate(**options), holdings=HOLDINGS).weights


@pytest.mark.parametrize(
    ("restriction", "limits"),
    [
        ({"do_not_hold": ["G0"]}, ["S0 = 0%", "S5 = 0%"]),
        ({"do_not_buy": "G0"}, ["S0 <= 10%", "S5 <= 10%"]),
        ({"do_not_sell": ["S4", "S0"]}, ["S0 >= 10%", "S4 >= 10%"]),
        ({"do_not_trade": pd.Index(["S0", "S1"])}, ["S0 = 10%", "S1 = 10%"]),
    ],
)
def test_restriction_equals_its_linear_limits(restriction, limits):
    weights = optimize_weights(**restriction)
    assert np.abs(weights - optimize_weights()).max() > 0.01
    assert_allclose(weights, optimize_weights(limits=limits), atol=1e-10)


def test_restriction_overrides_only_conflicting_bounds():
    assert optimize_weights(do_not_hold=["S0"], min_weight="1%", max_active="30%")["S0"] == 0
    assert optimize_weights(do_not_sell=["S0"], max_weight={"S0": "5%"})["S0"] == 0.1
    assert optimize_weights(do_not_buy=["S0"], max_weight={"S0": "5%"})["S0"] == 0.05


def test_restricted_asset_is_exempt_from_pro_rata_rule():
    ratios = optimize_weights(do_not_hold=["S2"], unviewed="pro_rata") / MARKET.weights
    assert ratios["S2"] == 0
    assert_allclose(ratios["S3":], ratios["S3"])
    assert ratios["S3"] > 0.1


def test_conflicting_restrictions_are_named():
    with pytest.raises(bl.InfeasibleError, match="remove do_not_sell") as error:
        optimize_weights(do_not_hold=["S0"], do_not_sell=["G0"])
    assert set(error.value.limits) == {"do_not_hold", "do_not_sell"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"do_not_hold": ["S11"]}, "S11"),
        ({"do_not_hold": ["duration"]}, "is a column"),
        ({"do_not_hold": {"S1": False}}, "must be a list"),
        ({"do_not_buy": ["S1"]}, "Give holdings"),
    ],
)
def test_invalid_restriction_is_rejected(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.optimize(POSTERIOR, bl.Mandate(**options))


@pytest.mark.parametrize(
    "limit",
    ["Beta = 0.95", "active beta = -0.05", bl.Limit.on({"beta": 1}, lower=0.95, upper=0.95)],
)
def test_beta_is_measured_against_benchmark(limit):
    covariances = get_dense_covariance(MARKET) @ MARKET.weights
    beta = optimize_weights(limits=[limit]) @ covariances / (MARKET.weights @ covariances)
    assert beta == pytest.approx(0.95)


def test_own_beta_column_takes_precedence():
    groups = pd.DataFrame({"beta": np.linspace(0.5, 1.5, 10)}, MARKET.assets)
    market = bl.Market(MARKET.covariance, MARKET.weights, groups=groups)
    weights = bl.optimize(bl.blend(market), bl.Mandate(limits="beta = 0.7")).weights
    assert weights @ groups.beta == pytest.approx(0.7)


def test_backtest_builds_portfolio_before_turnover_applies():
    prices = simulated.simulate_prices(700, 5)
    prices.iloc[:350, 4] = np.nan
    banned = [prices.columns[0], prices.columns[4]]
    mandate = bl.Mandate(do_not_hold=banned, turnover="5%", limits="beta <= 1.5")
    result = bl.backtest(prices, "equal", [], mandate=mandate, window="1y")
    assert (result.weights[banned] == 0).all(axis=None)
    assert result.rebalances.turnover.iloc[1:].max() <= 0.05 + 1e-9

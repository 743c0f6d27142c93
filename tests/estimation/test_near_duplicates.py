"""The risk between share classes and between a fund and its inverse, in large universes."""

import numpy as np
import pytest

import blacklitterman as bl
from blacklitterman.numerics.near_duplicates import find_connected_groups
from tests import simulated


def compute_spread_ratio(market, prices, spread):
    """Return the model's volatility of the portfolio `spread`, over its sample volatility."""
    names, weights = list(spread), np.array(list(spread.values()))
    variance = weights @ market.covariance.loc[names, names] @ weights
    return np.sqrt(variance / 252 / (prices[names].pct_change() @ weights).var())


@pytest.mark.parametrize("estimator", ["shrunk", "factor"])
@pytest.mark.parametrize("asset_count", [500, 1400])
def test_real_share_classes_keep_their_spread(real_data, estimator, asset_count):
    prices = bl.read_prices(real_data / "us1500_prices.csv.gz").iloc[:, :asset_count]
    market = bl.Market.from_prices(prices, "equal", estimator=estimator, accept_jumps=True)
    assert 1 / 1.5 < compute_spread_ratio(market, prices, {"GOOG": 1, "GOOGL": -1}) < 1.5


@pytest.mark.parametrize("estimator", ["shrunk", "factor"])
@pytest.mark.parametrize("listing_row", [0, 100])
def test_three_classes_and_an_inverse_fund_keep_their_spreads(estimator, listing_row):
    returns = simulated.simulate_returns(300, 600)[0]
    noise = np.random.default_rng(1).normal(0, 0.0015, (300, 3))
    returns[:, [1, 599, 3]] = returns[:, [0, 0, 2]] * [1, 1, -1] + noise
    prices = simulated.convert_to_prices(returns)
    prices.iloc[:listing_row, 1] = np.nan
    market = bl.Market.from_prices(prices, "equal", estimator=estimator)
    for spread in {"S0": 1, "S1": -1}, {"S1": 1, "S599": -1}, {"S2": 1, "S3": 1}:
        assert 1 / 1.5 < compute_spread_ratio(market, prices, spread) < 1.5
    assert np.linalg.eigvalsh(market.covariance)[0] > 0


def test_chance_correlations_in_a_short_history_are_still_shrunk():
    prices = simulated.convert_to_prices(np.random.default_rng(0).normal(0, 0.05, (12, 400)), "ME")
    market = bl.Market.from_prices(prices, "equal")
    correlations = market.covariance / np.outer(market.volatilities, market.volatilities)
    assert np.linalg.eigvalsh(correlations)[0] > 0.05


def test_chained_pairs_form_one_group():
    groups = find_connected_groups(np.array([[0, 5, 7, 1, 1], [1, 6, 8, 6, 0]]))
    assert sorted(sorted(group.tolist()) for group in groups) == [[0, 1, 5, 6], [7, 8]]

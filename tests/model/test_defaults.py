"""The default risk aversion, unitless values, and views dated just after the last price."""

import datetime

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl


@pytest.mark.parametrize("weights", [{"A": 1, "B": 0, "C": 0}, {"A": 0.1, "B": 0.1, "C": 0.8}])
@pytest.mark.parametrize(("options", "expected"), [({}, 0.35), ({"sharpe_ratio": 0.5}, 0.5)])
def test_benchmark_earns_the_sharpe_ratio(covariance, weights, options, expected):
    market = bl.Market(covariance, weights, **options)
    volatility = np.sqrt(market.weights @ covariance @ market.weights)
    assert market.premium / volatility == pytest.approx(expected)
    assert market.notes == ()


def test_real_sectors_earn_a_usual_premium(real_data):
    prices = bl.read_prices(real_data / "sector_etf_daily_prices.csv")
    market = bl.Market.from_prices(prices, bl.read_universe(real_data / "sector_etf_universe.csv"))
    assert market.premium == pytest.approx(0.073, abs=5e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sharpe_ratio": 0.3, "premium": "5%"}, "mutually exclusive"),
        ({"sharpe_ratio": 0.3, "risk_aversion": 2}, "mutually exclusive"),
        ({"sharpe_ratio": 35}, "at most 2"),
        ({"sharpe_ratio": 0}, "sharpe_ratio"),
    ],
)
def test_invalid_sharpe_ratio_is_rejected(covariance, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.Market(covariance, "equal", **options)


@pytest.mark.parametrize(
    ("build", "value"),
    [
        (lambda market, x: bl.Mandate(max_active=x), 0.5),
        (lambda market, x: bl.Mandate(max_active=x), 1),
        (lambda market, x: bl.Mandate(max_active={"A": x}), 0.75),
        (lambda market, x: bl.Mandate(group_active={"sector": x}), 0.5),
        (lambda market, x: bl.Mandate(tracking_error=x), 0.4),
        (lambda market, x: bl.Mandate(cost=x), 0.05),
        (
            lambda market, x: bl.optimize(bl.blend(market), bl.Mandate(limits=f"active A <= {x}")),
            0.5,
        ),
        (
            lambda market, x: bl.optimize(
                bl.blend(market), bl.Mandate(limits=bl.Limit.on({"A": 1}, upper=x, active=True))
            ),
            0.5,
        ),
        (lambda market, x: bl.blend(market, f"A beats B by {x}"), 0.4),
        (lambda market, x: bl.blend(market, f"A returns at least {x}"), 0.25),
        (lambda market, x: bl.View.on({"A": 1}, x), 0.5),
        (lambda market, x: bl.View.alphas({"A": x}), 0.75),
        (lambda market, x: bl.View("A returns 5%", stdev=x), 0.5),
        (lambda market, x: bl.Market(market.covariance, "equal", premium=x), 0.4),
    ],
)
def test_unitless_value_that_is_likely_a_percentage_shows_both_spellings(market, build, value):
    with pytest.raises(bl.InputError) as caught:
        build(market, value)
    for spelling in (f"{value:g}%", f"{100 * value:g}%"):
        assert f'"{spelling}"' in caught.value.message
        build(market, spelling)


@pytest.fixture(scope="module")
def prices():
    returns = np.random.default_rng(0).normal(0, 0.01, (300, 3))
    dates = pd.bdate_range(end="2024-12-31", periods=300)
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, list("ABC"))


@pytest.mark.parametrize(
    ("lead_days", "as_of", "is_live"),
    [(2, None, True), (14, None, True), (15, None, False), (2, "2024-12-31", False)],
)
def test_view_that_starts_soon_after_the_last_price(prices, lead_days, as_of, is_live):
    start = datetime.date(2024, 12, 31) + datetime.timedelta(lead_days)
    market = bl.Market.from_prices(prices, "equal", as_of=as_of)
    assert bool(bl.blend(market, bl.View("A beats B by 3%", start=start)).views) == is_live


def test_upcoming_view_replaces_an_expiring_one_on_the_same_assets(prices):
    expiring = bl.View("A beats B by 3%", end="2024-12-31")
    unrelated = bl.View("C beats B by 3%", end="2024-12-31")
    upcoming = bl.View("B beats A by 1%", start="2025-01-01")
    posterior = bl.blend(bl.Market.from_prices(prices, "equal"), [expiring, unrelated, upcoming])
    assert posterior.views == (unrelated, upcoming)

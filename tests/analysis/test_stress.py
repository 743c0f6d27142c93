"""Shocks against the conditional normal mean, and replays against pandas."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from blacklitterman.numerics.covariance import LowRankCovariance
from tests.problems import build_random_market, build_random_views, get_dense_covariance
from tests.simulated import simulate_prices

START, END = "2015-03-02", "2015-06-30"


def build_portfolio(market):
    return bl.optimize(bl.blend(market, [f"overweight {market.assets[0]}"]))


def replay_prices(prices, start=START, end=END, **options):
    portfolio = build_portfolio(bl.Market.from_prices(prices, "equal", **options))
    return bl.stress_test(portfolio, start=start, end=end)


def compute_price_returns(prices, start=START, end=END):
    return prices.ffill().loc[:end].iloc[-1] / prices.ffill().loc[:start].iloc[-1] - 1


@pytest.mark.parametrize("form", ["dense", "factor"])
def test_shocks_give_the_most_probable_returns(form):
    market = build_random_market(np.random.default_rng(2), 12, form)
    portfolio = build_portfolio(market)
    result = bl.stress_test(portfolio, {"G1": "-30%", "S0": 0.05})
    group_weights = market.weights * (market.groups["sector"] == "G1")
    picks = np.array([group_weights / group_weights.sum(), np.eye(12)[0]])
    # Minimize r'Σ⁻¹r subject to the shocks.
    precision = np.linalg.inv(get_dense_covariance(market))
    system = np.block([[precision, picks.T], [picks, np.zeros((2, 2))]])
    expected = np.linalg.solve(system, np.r_[np.zeros(12), -0.3, 0.05])[:12]
    np.testing.assert_allclose(result.returns, expected, atol=1e-12)
    assert result.portfolio_return == pytest.approx(portfolio.weights @ expected)
    assert result.contributions.sum() == pytest.approx(result.portfolio_return)
    assert result.benchmark_return == pytest.approx(market.weights @ expected)
    assert result.name == "G1 -30% and S0 +5%"
    assert f"{np.sqrt(expected @ precision @ expected):.1f} annual standard" in str(result)


@pytest.mark.parametrize("name", ["F0", "market", "(S1, S2)", "region:R1"])
def test_shocked_name_means_what_it_does_in_a_view(name):
    market = build_random_market(np.random.default_rng(2), 12, "factor")
    pick = bl.blend(market, [f"{name} returns 5% over cash"]).picks.iloc[0]
    result = bl.stress_test(build_portfolio(market), {name: "-20%"})
    assert pick @ result.returns == pytest.approx(-0.2, abs=1e-12)


def test_redundant_shocks_must_agree(market):
    portfolio, shocks = build_portfolio(market), {"A": -0.1, "B": -0.1, "C": -0.1}
    result = bl.stress_test(portfolio, shocks | {"market": -0.1})
    assert result.returns.to_dict() == pytest.approx(shocks)
    with pytest.raises(bl.InputError, match="shocks on A, B, C and market"):
        bl.stress_test(portfolio, shocks | {"market": -0.2})


def test_loss_beyond_100_percent_gets_a_note(market):
    result = bl.stress_test(build_portfolio(market), {"market": "-90%"})
    assert result.returns["A"] < -1 < result.returns["B"]
    assert "gives A a loss of over 100%" in result.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs shocks or start"),
        ({"end": END}, "needs shocks or start"),
        ({"shocks": {}}, "is empty"),
        ({"shocks": [-0.3]}, "aligned by name"),
        ({"shocks": {"S0": -30}}, 'Write "-30%"'),
        ({"shocks": {"S0": "-130%"}}, "below -100%"),
        ({"shocks": {"Gold": -0.3}}, "named 'Gold'"),
        ({"shocks": {"duration": 0.01}}, "numeric column"),
        ({"shocks": {"S0": -0.3}, "start": START}, "cannot be combined"),
        ({"start": START}, "dated prices or returns"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    portfolio = build_portfolio(build_random_market(np.random.default_rng(2), 6))
    with pytest.raises(bl.InputError, match=message):
        bl.stress_test(portfolio, **arguments)


@pytest.mark.parametrize("options", [{}, {"window": "6m"}, {"period": "week"}, {"exclude": ["B"]}])
@pytest.mark.parametrize("start", [START, "2015-03-01", "2015-01-01"])
def test_replay_equals_the_returns_of_the_prices(options, start):
    prices = simulate_prices()
    result = replay_prices(prices, start, **options)
    expected = compute_price_returns(prices, start).drop(options.get("exclude", []))
    np.testing.assert_allclose(result.returns, expected, atol=1e-14)
    assert result.portfolio_return == pytest.approx(result.portfolio.weights @ expected, abs=1e-14)
    assert result.benchmark_return == pytest.approx(expected.mean(), abs=1e-14)
    assert result.notes == ()


@pytest.mark.parametrize("start", [START, "2015-01-01"])
def test_replay_compounds_a_table_of_returns(start):
    prices = simulate_prices()
    returns = 100 * np.log(prices).diff().iloc[1:]
    market = bl.Market.from_returns(returns, "equal", unit="percent", log=True)
    result = bl.stress_test(build_portfolio(market), start=start)
    expected = prices.iloc[-1] / prices.loc[start] - 1
    np.testing.assert_allclose(result.returns, expected, atol=1e-12)


def test_replay_uses_the_close_before_a_holiday():
    prices = simulate_prices()
    prices.loc[START, "A"] = prices.loc[END, "B"] = np.nan
    np.testing.assert_allclose(replay_prices(prices).returns, compute_price_returns(prices))


@pytest.mark.parametrize("is_returns", [False, True])
def test_asset_without_history_follows_by_regression(is_returns):
    prices = simulate_prices()
    prices.loc[:"2015-04-30", "D"] = np.nan
    table = prices.pct_change().iloc[1:] if is_returns else prices
    market = (bl.Market.from_returns if is_returns else bl.Market.from_prices)(table, "equal")
    portfolio = build_portfolio(market)
    result = bl.stress_test(portfolio, start=START, end=END)
    expected = bl.stress_test(portfolio, compute_price_returns(prices).dropna()).returns
    np.testing.assert_allclose(result.returns, expected, atol=1e-12)
    assert "for D (25.0% of the market)" in result.notes[0]


def test_split_before_the_window_gets_a_note():
    prices = simulate_prices()
    prices.loc[:"2015-04-30", "C"] *= 2
    assert replay_prices(prices, window="1y").notes[0].startswith("C moved by over 1.4×")


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("2014-12-31", END, "cannot start on 2014-12-31"),
        (START, "2016-08-01", "to 2016-06-30, so a replay cannot end on 2016-08-01"),
        (END, START, "no close after start"),
        ("2015-03-07", "2015-03-08", "no close after start"),
        ("March 2015", END, "is not a date"),
    ],
)
def test_invalid_dates_are_rejected(start, end, message):
    with pytest.raises(bl.InputError, match=message):
        replay_prices(simulate_prices(), start, end, as_of="2016-06-30")


@pytest.mark.parametrize("name", ["multi_asset_etf_daily", "industries_monthly"])
def test_replay_of_real_prices(real_data, name):
    prices = pd.read_csv(real_data / f"{name}_prices.csv", index_col=0, parse_dates=True)
    dates = "2020-01-31", "2020-03-31"
    result = replay_prices(prices, *dates, window="5y")
    np.testing.assert_allclose(result.returns, compute_price_returns(prices, *dates), atol=1e-14)


def test_factor_model_is_never_expanded(monkeypatch):
    rng = np.random.default_rng(3)
    market = build_random_market(rng, 200, "factor")
    portfolio = bl.optimize(bl.blend(market, build_random_views(rng, market, 3)))
    for method in ("to_dense", "get_block"):
        monkeypatch.setattr(LowRankCovariance, method, lambda *_: pytest.fail("Σ was expanded"))
    results = [
        bl.decompose_risk(portfolio),
        bl.project_wealth(portfolio, 10, target="7%", spending="4%"),
        bl.stress_test(portfolio, {"F0": "-20%", "G1": "-30%"}),
        bl.imply_views(market, portfolio.weights),
    ]
    assert all(map(str, results))

"""Conversion to a base currency, in markets, backtests, accounts and specs."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl

DATES = pd.date_range("2020-01-03", periods=160, freq="W-FRI")
CURRENCIES = {"US": "USD", "DE": "EUR", "UK": "GBp", "JP": "JPY"}
MIX = {"US": 40, "DE": 20, "UK": 20, "JP": 20}


def simulate_levels(initial_levels, volatility, seed):
    moves = np.random.default_rng(seed).normal(0, volatility, (len(DATES), len(initial_levels)))
    return pd.DataFrame(np.exp(moves.cumsum(axis=0)), DATES, list(initial_levels)) * initial_levels


PRICES = simulate_levels({"US": 100, "DE": 50, "UK": 800, "JP": 3000}, 0.025, 0)
FX = simulate_levels({"EURUSD": 1.3, "EURJPY": 130, "EURGBP": 0.8}, 0.01, 1)
DOLLAR_RATES = pd.DataFrame(
    {"US": 1.0, "DE": FX.EURUSD, "UK": FX.EURUSD / FX.EURGBP / 100, "JP": FX.EURUSD / FX.EURJPY}
)
OPTIONS = {"currencies": CURRENCIES, "fx": FX, "base_currency": "USD", "estimator": "sample"}


def build_market(prices=PRICES, weights=MIX, **options):
    return bl.Market.from_prices(prices, weights, **OPTIONS | options)


@pytest.mark.parametrize("base_currency", ["USD", "EUR"])
def test_covariance_equals_that_of_converted_prices(base_currency):
    converted = (PRICES * DOLLAR_RATES).div(FX.EURUSD if base_currency == "EUR" else 1, axis=0)
    market = build_market(base_currency=base_currency)
    np.testing.assert_allclose(market.covariance, 52 * converted.pct_change().cov(), rtol=1e-10)
    assert market.base_currency == base_currency


def test_inverting_a_pair_changes_nothing():
    fx = FX.assign(USDEUR=1 / FX.EURUSD).drop(columns="EURUSD")
    np.testing.assert_allclose(build_market(fx=fx).covariance, build_market().covariance, 1e-11)


def test_hedge_removes_its_share_of_the_currency_move():
    ratios = pd.Series({"US": 0, "DE": 0, "UK": 0.5, "JP": 1})
    returns = (PRICES * DOLLAR_RATES).pct_change() - ratios * DOLLAR_RATES.pct_change()
    market = build_market(hedge={"JP": 1, "UK": "50%"})
    np.testing.assert_allclose(market.covariance, 52 * returns.cov(), rtol=1e-10)
    replay = bl.stress_test(bl.optimize(bl.blend(market)), start=DATES[10], end=DATES[20])
    np.testing.assert_allclose(replay.returns, (1 + returns[11:21]).prod() - 1, rtol=1e-10)


def test_stated_caps_are_converted_at_the_last_rates():
    caps = pd.Series({"US": 400, "DE": 200, "UK": 9000, "JP": 30_000})
    universe = pd.DataFrame({"weight": caps, "currency": CURRENCIES})
    expected = caps * DOLLAR_RATES.iloc[-1]
    market = build_market(weights=universe, currencies=None)
    np.testing.assert_allclose(market.weights, expected / expected.sum())
    assert "caps state no currency" in build_market(weights=caps).notes[-1]
    with pytest.raises(bl.InputError, match=r"multiple currencies.*base_currency=.*fx"):
        bl.Market.from_prices(PRICES, universe)


def test_moving_rates_do_not_hide_a_stale_price():
    prices = PRICES.assign(JP=PRICES.JP[:100]).ffill()
    with pytest.raises(bl.InputError, match="JP: stopped moving"):
        build_market(prices)


def test_rates_are_required_only_for_the_window():
    market = build_market(fx=FX[100:], window="1y")
    assert market.covariance.equals(build_market(window="1y").covariance)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fx": FX.drop(columns="EURJPY")}, "between JPY and USD"),
        ({"fx": None}, "it is not set"),
        ({"fx": FX.assign(EURJPY=FX.EURJPY[:-5])}, "JPY cannot .* EURJPY end on 2022-12-16"),
        ({"fx": FX.assign(EURGBP=FX.EURGBP[5:])}, "EURGBP start on 2020-02-07"),
        ({"fx": FX.drop(DATES[50:55])}, "no rate in the 10 days"),
        ({"fx": FX.assign(EURJPY=FX.EURJPY.mask(DATES[9] == DATES, 1.3))}, "accept_jumps=.*JP"),
        ({"fx": FX.rename(columns={"EURJPY": "JPY"})}, "named by a pair"),
        ({"fx": -FX}, "must be positive"),
        ({"currencies": {"JP": "JPY"}}, "missing for US, DE and UK"),
        ({"currencies": CURRENCIES | {"JPN": "JPY"}}, "'JPN' is not in"),
        ({"base_currency": None}, "requires base_currency"),
        ({"base_currency": "GBp"}, "minor unit"),
        ({"hedge": "120%"}, "from 0% to 100%"),
        ({"hedge": {"JPY": 1}}, "'JPY' is not in"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(bl.InputError, match=message):
        build_market(**options)


@pytest.mark.parametrize("hedge", [0, 0.6])
def test_backtest_equals_that_of_converted_prices(hedge):
    returns = (PRICES * DOLLAR_RATES).pct_change() - hedge * DOLLAR_RATES.pct_change()
    views, schedule = "JP beats US by 2%", {"window": "1y", "fixed_mix": True}
    result = bl.backtest(PRICES, MIX, views, hedge=hedge, **schedule, **OPTIONS)
    levels = 100 * (1 + returns.fillna(0)).cumprod()
    expected = bl.backtest(levels, MIX, views, estimator="sample", **schedule)
    np.testing.assert_allclose(result.weights, expected.weights, atol=1e-10)
    np.testing.assert_allclose(result.returns, expected.returns, atol=1e-10)
    with pytest.raises(bl.InputError, match="EURUSD end on"):
        bl.backtest(PRICES, MIX, views, **schedule, **OPTIONS | {"fx": FX[:-3]})


def test_backtest_requires_rates_after_its_last_estimation_period():
    options = OPTIONS | {"fx": FX[:"2022-12-31"], "period": "quarter", "window": "2y"}
    with pytest.raises(bl.InputError, match="end on 2022-12-30"):
        bl.backtest(PRICES, "equal", **options)


def test_backtest_converts_dated_caps():
    caps = 1000 * PRICES[::13]
    groups = pd.DataFrame({"currency": CURRENCIES})
    result = bl.backtest(PRICES, caps, window="1y", groups=groups, hedge=1, **OPTIONS)
    expected = (PRICES * DOLLAR_RATES).loc[result.weights.index]
    np.testing.assert_allclose(result.weights, expected.div(expected.sum(axis=1), axis=0))


def test_orders_are_the_same_from_local_and_converted_prices():
    market, shares, closes = build_market(), {"US": 500, "JP": 900}, PRICES.iloc[-1]
    portfolio, dollar_prices = bl.optimize(bl.blend(market)), closes * DOLLAR_RATES.iloc[-1]
    expected = bl.plan_trades(pd.Series(MIX) / 100, bl.Account(shares, dollar_prices, 1e4))
    euro = FX.EURUSD.iloc[-1]
    for account in (
        bl.Account(shares, dollar_prices / euro, 1e4 / euro, currency="EUR"),
        bl.Account(shares, dollar_prices, 1e4),
        bl.Account(shares, closes, 1e4),
        bl.Account.from_local_prices(shares, closes, market, 1e4),
    ):
        trades = bl.plan_trades(portfolio, account)
        assert trades.shares.equals(expected.shares)
        assert trades.cash == pytest.approx(expected.cash)
    assert trades.to_frame().loc["JP", ["currency", "local_price"]].tolist() == ["JPY", closes.JP]


def test_accounts_of_unclear_currency_are_rejected():
    posterior, closes = bl.blend(build_market()), PRICES.iloc[-1]
    account = bl.Account({"US": 500, "JP": 900}, closes)
    with pytest.raises(bl.InputError, match="from_local_prices"):
        bl.plan_trades(bl.optimize(posterior, holdings=account.weights), account)
    prices = closes.mask(closes.index == "DE", closes * DOLLAR_RATES.iloc[-1])
    with pytest.raises(bl.InputError, match="state no currency"):
        bl.plan_trades(bl.optimize(posterior), bl.Account({"US": 500}, prices))


@pytest.mark.parametrize("layout", ["shares", "values", "unstated"])
def test_spec_converts_holdings(tmp_path, layout):
    closes, rates = PRICES.iloc[-1], DOLLAR_RATES.iloc[-1]
    holdings = pd.DataFrame({"shares": 100, "price": closes, "currency": CURRENCIES})
    cash_row = "Cash,1000,1,EUR\n"
    if layout == "values":
        holdings = pd.DataFrame({"value": 100 * closes, "currency": CURRENCIES})
        cash_row = "Cash,1000,EUR\n"
    elif layout == "unstated":
        holdings, cash_row = holdings.drop(columns="currency"), f"Cash,{1000 * rates.DE},1\n"
    (tmp_path / "holdings.csv").write_text(holdings.to_csv(index_label="asset") + cash_row)
    PRICES.to_csv(tmp_path / "prices.csv", index_label="Date")
    FX.to_csv(tmp_path / "fx.csv", index_label="Date")
    (tmp_path / "spec.toml").write_text(
        """[market]
prices = "prices.csv"
weights = "equal"
currencies = { US = "USD", DE = "EUR", UK = "GBp", JP = "JPY" }
fx = "fx.csv"
base_currency = "USD"
[account]
holdings = "holdings.csv"
"""
    )
    spec, values = bl.load(tmp_path / "spec.toml"), 100 * closes * rates
    np.testing.assert_allclose(spec.holdings(), values / (values.sum() + 1000 * rates.DE))
    trades = spec.trades(spec.run())
    np.testing.assert_allclose(trades.weights, 0.25, atol=0.01)
    assert ("JPY" in str(trades)) == (layout != "values")
    assert tmp_path / "fx.csv" in spec.files

"""An account's prices against the last closes of the market's history."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests import simulated

HISTORY = simulated.simulate_prices(400, 4, seed=1)
HISTORY = HISTORY / HISTORY.iloc[-1] * [85.66, 48.33, 232.52, 137.57]
CLOSES = HISTORY.iloc[-1]


def build_portfolio(history, **options):
    return bl.optimize(bl.blend(bl.Market.from_prices(history, "equal", **options)))


def plan_orders(prices, history=HISTORY, accept_prices=False, **options):
    account = bl.Account({}, prices, cash=1e6)
    return bl.plan_trades(build_portfolio(history, **options), account, accept_prices=accept_prices)


def find_rejected_assets(prices, history=HISTORY, **options):
    """Return the assets of the suggested setting, after checking that it allows the orders."""
    with pytest.raises(bl.InputError, match="far from the last close") as error:
        plan_orders(prices, history, **options)
    names = error.value.message.settings[0].value
    assert plan_orders(prices, history, **options | {"accept_prices": names}).shares.any()
    return names


@pytest.mark.parametrize("price", [8.57, 58.66, 856.6, 8566])
def test_mistyped_price_is_rejected(price):
    assert find_rejected_assets(CLOSES.to_dict() | {"A": price}) == ["A"]


@pytest.mark.parametrize("history", [HISTORY, HISTORY / HISTORY.iloc[0] * 100])
def test_three_of_four_prices_in_the_wrong_rows_are_rejected(history):
    prices = pd.Series(history.iloc[-1].to_numpy() * [0.5, 4, 0.5, 1], history.columns)
    assert find_rejected_assets(prices, history) == ["A", "B", "C"]


def test_swapped_similar_prices_are_rejected():
    history = HISTORY / CLOSES * [84.14, 96.81, 75.69, 137.57]
    prices = {"A": 96.81, "B": 75.69, "C": 84.14, "D": 137.57}
    assert find_rejected_assets(prices, history) == ["A", "B", "C"]


@pytest.mark.parametrize("factor", [0.5, 1.6, 100])
def test_prices_in_another_currency_are_rejected(factor):
    assert find_rejected_assets(CLOSES * factor) == list("ABCD")


def test_suggested_setting_keeps_the_accepted_assets():
    assert find_rejected_assets(CLOSES * [3, 0.1, 1, 1], accept_prices=["B"]) == ["B", "A"]


def test_index_levels_can_be_accepted():
    with pytest.raises(bl.InputError, match="index levels, set accept_prices=True"):
        plan_orders(CLOSES, HISTORY * 40)
    assert plan_orders(CLOSES, HISTORY * 40, True).shares.equals(plan_orders(CLOSES).shares)


def test_index_levels_without_their_base_row_are_recognized():
    levels = 1000 * (1 + HISTORY.pct_change().dropna()).cumprod()
    assert "index levels" in plan_orders(CLOSES, levels).notes[0]


def test_crash_of_correlated_assets_is_accepted():
    assert not plan_orders(CLOSES * [0.5, 0.65, 0.7, 0.8]).notes


def test_account_may_be_priced_at_as_of_or_at_the_end_of_the_table():
    history = HISTORY * np.exp(np.outer(np.arange(401), [0.006, 0, 0, 0]))
    for row in (200, -1):
        assert not plan_orders(history.iloc[row], history, as_of=history.index[200]).notes


def test_missing_last_close_uses_the_previous_one():
    history = HISTORY.copy()
    history.iloc[-1, 0] = np.nan
    assert find_rejected_assets(CLOSES * [0.1, 1, 1, 1], history) == ["A"]


def test_closes_follow_the_order_of_the_benchmark():
    market = bl.Market.from_prices(HISTORY, {"D": 1, "B": 2, "A": 3, "C": 1}, exclude=["B"])
    assert not bl.plan_trades(bl.optimize(bl.blend(market)), bl.Account({}, CLOSES, 1e6)).notes


@pytest.mark.parametrize(("value", "message"), [(["AA"], "AA"), (1, "boolean or a list")])
def test_invalid_accept_prices_is_rejected(value, message):
    with pytest.raises(bl.InputError, match=f"accept_prices: .*{message}"):
        plan_orders(CLOSES, accept_prices=value)


@pytest.mark.parametrize("name", ["sector_etf", "multi_asset_etf"])
@pytest.mark.parametrize("as_of", ["2020-02-20", "2020-03-23", "2020-10-28", "2022-06-08"])
def test_real_funds_raise_no_alarm_within_a_month(real_data, name, as_of):
    prices = bl.read_prices(real_data / f"{name}_daily_prices.csv")
    portfolio = build_portfolio(prices.loc[:as_of])
    for _, row in prices.loc[as_of:].head(21).iterrows():
        assert bl.plan_trades(portfolio, bl.Account({}, row, 1e6)).shares.any()

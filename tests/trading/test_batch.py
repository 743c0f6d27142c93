"""`rebalance_accounts`, `min_trade`, `band`, `unmanaged` and the restrictions on orders."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blacklitterman as bl

PRICES = {"A": 100, "B": 50, "C": 20}
TARGET = {"A": 0.5, "B": 0.3, "C": 0.2}
ASSETS = list("ABCDEFGH")
ACCOUNT_COUNT = 12


def plan_orders(shares, cash=0, target=TARGET, **options):
    return bl.plan_trades(target, bl.Account(shares, PRICES, cash), **options).shares.tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [-2, -6, 25]),
        ({"min_trade": 200}, [-2, -6, 25]),
        ({"min_trade": 201}, [0, -6, 15]),
        ({"band": "2%"}, [0, -6, 15]),
        ({"band": "3%"}, [0, 0, 0]),
        # The sale of 300 cannot pay for a purchase of 301.
        ({"min_trade": 301}, [0, 0, 0]),
    ],
)
def test_small_orders_are_omitted_and_purchases_shrink(options, expected):
    assert plan_orders({"A": 52, "B": 66, "C": 75}, **options) == expected


def test_cash_for_one_minimum_order_goes_to_the_largest_purchase():
    assert plan_orders({}, 500, {"A": 0, "B": 0.6, "C": 0.4}, min_trade=250) == [0, 6, 0]


def test_position_is_closed_below_the_minimum():
    target = {"A": 0.5, "B": 0.5, "C": 0}
    assert plan_orders({"A": 50, "B": 100, "C": 1}, 0, target, min_trade=250, band="2%") == [
        0,
        0,
        -1,
    ]


def test_overdraft_is_covered_by_the_most_overweight_asset():
    assert plan_orders({"A": 50, "B": 62, "C": 100}, -100, min_trade=250, band="2%") == [0, -2, 0]


def test_unmanaged_holding_is_not_traded_or_counted():
    account = bl.Account({"A": 100, "Z": 500}, PRICES | {"Z": 9})
    for unmanaged in (True, ["Z"], "Z"):
        trades = bl.plan_trades(TARGET, account, unmanaged=unmanaged)
        assert trades.shares.to_dict() == {"A": -50, "B": 60, "C": 100}
        assert trades.notes == ("Unmanaged, so neither traded nor counted in the weights: Z.",)
    with pytest.raises(bl.InputError, match=r'set unmanaged=\["Y", "Z"\]'):
        bl.plan_trades(TARGET, account, unmanaged=["Y"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_trade": -1}, "min_trade: must be an amount of money"),
        ({"min_trade": "2%"}, "min_trade: must be an amount of money"),
        ({"band": 2}, 'Write "2%"'),
        ({"band": "-1%"}, "band: must be from 0%"),
        ({"unmanaged": ["A"]}, "do_not_trade"),
        ({"unmanaged": 3}, "must be a boolean or a list"),
        ({"accept_prices": ["Q"]}, "'Q' is not in"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.rebalance_accounts(
            TARGET, {"x": bl.Account({}, PRICES, 1)}, skip_invalid=True, **options
        )


def test_invalid_account_is_an_error_unless_skipped():
    accounts = {"x": bl.Account({"Z": 1}, {"Z": 5}), "y": bl.Account({}, PRICES, 1000)}
    with pytest.raises(bl.InputError, match=r"(?s)1 of 2 accounts.*- x: Z is held.*skip_invalid"):
        bl.rebalance_accounts(TARGET, accounts)
    result = bl.rebalance_accounts(TARGET, accounts, skip_invalid=True)
    assert (list(result.errors), list(result.trades)) == (["x"], ["y"])
    assert str(result).startswith("Incomplete: 1 of 2")
    assert bl.rebalance_accounts(TARGET, {"x": accounts["x"]}, skip_invalid=True).to_frame().empty


@pytest.mark.parametrize(
    ("price", "currency", "is_shared"), [(20, None, True), (25, None, False), (20, "EUR", False)]
)
def test_missing_price_comes_from_accounts_that_agree(price, currency, is_shared):
    accounts = {
        "x": bl.Account({"A": 100}, {"A": 100}, currency=currency),
        "y": bl.Account({}, PRICES, 1000),
        "z": bl.Account({}, PRICES | {"C": price}, 1000),
        "by value": bl.Account({}, dict.fromkeys(PRICES, 1), 1000, lots=0),
    }
    result = bl.rebalance_accounts(TARGET, accounts, skip_invalid=True)
    assert list(result.errors) == ([] if is_shared else ["x"])
    assert not is_shared or result.trades["x"].shares.tolist() == [-50, 60, 100]


def test_overdraft_that_restrictions_prevent_covering_is_an_error(market):
    portfolio = bl.optimize(bl.blend(market), bl.Mandate(do_not_sell=["A"]), holdings=TARGET)
    with pytest.raises(bl.InputError, match=r"cash is 500\.00 short"):
        bl.plan_trades(portfolio, bl.Account({"A": 100}, PRICES, -500))


def build_restricted_portfolio(rng, has_shorts):
    """Return a portfolio with the four restrictions on A to D, optimized for other holdings."""
    covariance = pd.DataFrame(0.01 + np.diag(rng.uniform(0.01, 0.05, 8)), ASSETS, ASSETS)
    weights, holdings = (pd.Series(rng.dirichlet(np.ones(8)), ASSETS) for _ in range(2))
    posterior = bl.blend(bl.Market(covariance, weights, period="year"), "E beats F by 9%")
    mandate = bl.Mandate(
        do_not_hold=["A"],
        do_not_buy=["B"],
        do_not_sell=["C"],
        do_not_trade=["D"],
        long_only=not has_shorts,
    )
    return bl.optimize(posterior, mandate, holdings=holdings)


def build_random_account(rng, weights, prices, has_shorts):
    """Return an account that is near `weights` or far from them, and may be overdrawn."""
    value = 10 ** rng.uniform(3.5, 6.5)
    noise = rng.normal(0, rng.choice([0.003, 0.02, 0.2]), 8)
    shares = (weights + noise).clip(lower=-0.05 * has_shorts) * value / prices
    shares = shares.round(rng.choice([0, 3]))
    invested = shares @ prices
    cash = max(abs(invested) * rng.choice([0, 0.001, 0.05, -0.002, -0.05]), 100 - invested)
    return bl.Account(shares, prices, cash, lots=float(rng.choice([0, 1, 1, 10])))


@settings(max_examples=80, deadline=None)
@given(
    st.integers(0, 2**32),
    st.sampled_from([0, 250, 5000]),
    st.sampled_from([0, 0.005, 0.02]),
    st.sampled_from([0, 0.001, 0.02]),
    st.booleans(),
)
def test_random_accounts_obey_every_rule(seed, min_trade, band, cost, has_shorts):
    rng = np.random.default_rng(seed)
    portfolio = build_restricted_portfolio(rng, has_shorts)
    target, prices = portfolio.weights, pd.Series(rng.lognormal(4, 1, 8), ASSETS)
    accounts = {
        str(index): build_random_account(rng, target, prices, has_shorts)
        for index in range(ACCOUNT_COUNT)
    }
    options = {"min_trade": min_trade, "band": band, "cost": cost}
    result = bl.rebalance_accounts(portfolio, accounts, skip_invalid=True, **options)
    frame, price_values = result.to_frame(), prices.to_numpy()
    is_closing = (target.to_numpy() == 0) | (np.array(ASSETS) == "A")

    for name in result.errors:
        # Selling every whole lot that may be sold does not cover the overdraft.
        account = accounts[name]
        lot_sizes, shares = account._core.lot_sizes, account.shares.to_numpy()
        values = np.where(shares > 0, np.maximum(shares - lot_sizes, 0), shares) * price_values
        assert account.cash + np.delete(values - cost * np.abs(values), [2, 3]).sum() < 0

    for name, trades in result.trades.items():
        account, orders = accounts[name], trades.shares.to_numpy()
        shares, tolerance = account.shares.to_numpy(), 1e-9 * account.value
        values = orders * price_values
        outflows = values + cost * np.abs(values)

        # Each account pays for its own orders, which do not depend on the other accounts.
        assert account.cash - outflows.sum() == pytest.approx(trades.cash, abs=tolerance)
        assert trades.cash >= 0
        alone = bl.plan_trades(portfolio, account, **options)
        np.testing.assert_array_equal(alone.shares, orders)

        assert orders[0] == -shares[0]
        assert orders[1] <= 0 <= orders[2]
        assert orders[3] == 0
        assert (shares + orders >= np.minimum(shares, 0) - 1e-9)[target.to_numpy() >= 0].all()

        distances = np.abs(shares * price_values / account.value - target.to_numpy())
        is_small = (np.abs(values) < min_trade - tolerance) | (distances < band)
        if (is_exception := is_small & (orders != 0) & ~is_closing).any():
            assert account.cash - outflows[~is_exception].sum() < 0
            assert (orders[~is_closing] <= 0).all()

    if result.trades:
        expected = pd.concat({name: item.to_frame() for name, item in result.trades.items()})
        expected = expected[expected["shares"] != 0]
        assert frame.index.tolist() == expected.index.tolist()
        np.testing.assert_allclose(frame, expected, atol=1e-12)

"""`Account` and `plan_trades`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import blacklitterman as bl

PRICES = {"A": 100, "B": 50, "C": 20}
SHARES = {"A": 80, "B": 20, "C": 50}


def test_fees_never_overdraw_the_cash(market):
    trades = bl.plan_trades(market.weights, bl.Account(SHARES, PRICES), cost="10bp")
    assert trades.shares.tolist() == [-30, 40, 49]
    assert (trades.fees, trades.cash) == pytest.approx((5.98, 14.02))
    assert trades.distance == pytest.approx(0.2 - 1980 / 9994.02)
    assert "3 trades, with 5.98 in fees and 14.02 left" in str(trades)


def test_cost_defaults_to_mandate_cost(market):
    account = bl.Account(SHARES, PRICES)
    portfolio = bl.optimize(
        bl.blend(market), bl.Mandate(cost="10bp", holding_years=5), holdings=account.weights
    )
    trades = bl.plan_trades(portfolio, account)
    assert trades.fees == pytest.approx(0.001 * trades.values.abs().sum())
    assert bl.plan_trades(portfolio, account, cost=0).fees == 0


def test_negative_target_weight_opens_short_position():
    trades = bl.plan_trades({"A": 0.8, "B": 0.5, "C": -0.3}, bl.Account({}, PRICES, cash=10_000))
    assert trades.shares.tolist() == [80, 100, -150]
    assert trades.cash == 0


def test_zero_target_closes_position_and_other_orders_are_whole_lots():
    account = bl.Account({"A": 33.5}, PRICES, cash=10_000, lots={"A": 10, "B": 100})
    assert bl.plan_trades({"A": 0, "B": 0.7, "C": 0.3}, account).shares.tolist() == [
        -33.5,
        200,
        167,
    ]


def test_only_a_portfolio_that_borrows_overdraws(market):
    account = bl.Account({}, PRICES, cash=10_000)
    trades = bl.plan_trades(
        bl.optimize(bl.blend(market, "A returns 10%"), bl.Mandate.unconstrained()), account
    )
    assert trades.cash == pytest.approx(-2000)
    assert "borrows" in trades.notes[0]
    with pytest.raises(bl.InputError, match="120%"):
        bl.plan_trades({"A": 0.7, "B": 0.3, "C": 0.2}, account)


def test_constraint_violated_by_rounding_is_reported(market):
    portfolio = bl.optimize(bl.blend(market), bl.Mandate(min_weight={"A": "55%"}))
    trades = bl.plan_trades(portfolio, bl.Account({}, PRICES, cash=980))
    assert trades.breaches == {"min_weight": pytest.approx(0.55 - 500 / 980)}
    assert "min_weight" in str(trades)


@pytest.mark.parametrize(
    ("create_account", "message"),
    [
        (lambda: bl.Account({"A": 1, "Z": 5}, PRICES | {"Z": 9}), "Z is held, but not in"),
        (
            lambda: bl.Account({"A": 1}, {"A": 100, "B": 50}),
            "requires a price, which is missing for C",
        ),
        (lambda: bl.Account({"Z": 1}, PRICES), "'Z' is not in the account's prices"),
        (lambda: bl.Account(SHARES, PRICES | {"B": 0}), "must be positive, not 0 for B"),
        (lambda: bl.Account({}, PRICES), "total value must be positive, not 0.00"),
    ],
)
def test_invalid_account_is_rejected(market, create_account, message):
    with pytest.raises(bl.InputError, match=message):
        bl.plan_trades(market.weights, create_account())


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.sampled_from([0, 1, 100]), st.booleans())
@example(38029, 100, True)
def test_random_plan_is_self_financing_and_within_rounding_error(seed, lot_size, has_shorts):
    rng = np.random.default_rng(seed)
    asset_count = int(rng.integers(1, 30))
    prices = pd.Series(rng.lognormal(3, 1.5, asset_count))
    shares = pd.Series(
        rng.integers(0, 10 ** rng.integers(1, 7), asset_count) * (rng.random(asset_count) < 0.7)
    )
    account = bl.Account(shares, prices, cash=rng.uniform(1, 1e4), lots=lot_size)
    target = rng.random(asset_count) * (rng.random(asset_count) < 0.8) + 1e-3 * (
        np.arange(asset_count) == 0
    )
    target, tilt = target / target.sum(), rng.normal(0, 0.1, asset_count)
    target, cost = (
        pd.Series(target + has_shorts * (tilt - tilt.mean())),
        rng.choice([0, 0.001, 0.02]),
    )
    trades = bl.plan_trades(target, account, cost=cost)
    final_shares, cash_outflow = (
        shares + trades.shares,
        trades.shares @ prices + cost * (trades.shares.abs() @ prices),
    )
    assert trades.cash >= 0
    assert trades.cash == pytest.approx(account.cash - cash_outflow, abs=1e-9 * account.value)
    assert (final_shares * np.sign(target) >= 0).all()
    assert (final_shares[target == 0] == 0).all()
    assert not lot_size or (trades.shares[target != 0] % lot_size == 0).all()
    assert (
        (final_shares * prices - target * account.value).abs().sum()
    ) <= 2 * lot_size * prices.sum() + 1.01 * trades.fees + 1e-9 * account.value


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.sampled_from([1, 100]))
@example(42315109, 100)
def test_an_account_with_shorts_trades_in_whole_lots(seed, lot_size):
    rng = np.random.default_rng(seed)
    prices, shares = pd.Series(rng.lognormal(3, 1.5, 6)), pd.Series(rng.integers(-300, 500, 6))
    cash = 1.1 * (shares.clip(upper=0).abs() @ prices) + rng.uniform(1, 1e3)
    target = pd.Series(rng.dirichlet(np.full(6, 0.5)))
    trades = bl.plan_trades(target, bl.Account(shares, prices, cash, lot_size), cost="10bp")
    assert (trades.shares % lot_size == 0).all()
    assert trades.cash == pytest.approx(cash - trades.values.sum() - trades.fees)
    assert trades.cash >= 0
    assert (shares + trades.shares >= shares.clip(upper=0)).all()


def test_internal_arrays_are_read_only():
    account = bl.Account(SHARES, PRICES)
    trades = bl.plan_trades({"A": 0.5, "B": 0.3, "C": 0.2}, account)
    for core in (account._core, trades._core):
        arrays = [value for value in vars(core).values() if isinstance(value, np.ndarray)]
        assert arrays
        assert not any(array.flags.writeable for array in arrays)

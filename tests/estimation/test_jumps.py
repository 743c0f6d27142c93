"""Unadjusted splits that dominate an asset's variance, and real crashes that must pass."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests import simulated

MONTH_SCALE = 21**0.5


def apply_split(prices, asset, row, ratio):
    prices = prices.copy()
    prices.loc[prices.index[row] :, asset] *= ratio
    return prices


def build_monthly_prices(month_count=72):
    return simulated.convert_to_prices(
        MONTH_SCALE * simulated.simulate_returns(month_count, 4)[0], "ME"
    )


@pytest.mark.parametrize(
    ("rule", "ratio"), [("B", 2 / 3), ("B", 2), ("B", 4), ("W", 1 / 2), ("ME", 1 / 5), ("ME", 2)]
)
def test_split_in_sector_fund_is_rejected(real_data, rule, ratio):
    prices = bl.read_prices(real_data / "sector_etf_daily_prices.csv")
    prices = prices.resample(rule).last().dropna()
    prices = apply_split(prices, "XLP", len(prices) // 2, ratio)
    with pytest.raises(bl.InputError, match=r'accept_jumps=\["XLP"\]'):
        bl.Market.from_prices(prices, "equal")


@pytest.mark.parametrize("asset_count", [1, 2, 3, 8])
def test_only_the_split_asset_is_rejected_in_prices_and_returns(asset_count):
    prices = apply_split(simulated.simulate_prices(500, asset_count), "A", 200, 2 / 3)
    with pytest.raises(bl.InputError, match=r'of its variance(?s:.*)accept_jumps=\["A"\]'):
        bl.Market.from_prices(prices, "equal", period="month")
    with pytest.raises(bl.InputError, match=r'accept_jumps=\["A"\]'):
        bl.Market.from_returns(np.log(prices).diff(), "equal", log=True)
    assert "Accepted" in bl.Market.from_prices(prices, "equal", accept_jumps=["A"]).notes[0]


@pytest.mark.parametrize(("second_row", "second_ratio"), [(50, 0.5), (21, 2)])
def test_two_monthly_jumps_do_not_mask_each_other(second_row, second_ratio):
    prices = apply_split(build_monthly_prices(), "B", 20, 0.5)
    with pytest.raises(bl.InputError, match=r"B: .*; .*of its variance"):
        bl.Market.from_prices(apply_split(prices, "B", second_row, second_ratio), "equal")


def test_recent_split_is_measured_against_the_effective_sample_of_ewma():
    prices = apply_split(simulated.simulate_prices(6000), "B", 5990, 2 / 3)
    bl.Market.from_prices(prices, "equal")
    with pytest.raises(bl.InputError, match="of its variance"):
        bl.Market.from_prices(prices, "equal", estimator="ewma", half_life="6m")


def test_market_wide_crash_is_not_a_jump():
    prices = build_monthly_prices()
    prices.iloc[30:] *= [0.75, 0.5, 0.75, 0.75]
    bl.Market.from_prices(prices, "equal")


def test_backtest_and_sweep_report_the_jumps_of_all_windows_at_once():
    prices = apply_split(simulated.simulate_prices(6000), "B", 3000, 2 / 3)
    prices = apply_split(prices, "D", 5999, 2 / 3)
    bl.Market.from_prices(prices, "equal")
    options = {"rebalance": "yearly"}
    with pytest.raises(bl.InputError, match=r'accept_jumps=\["B", "D"\]'):
        bl.backtest(prices, "equal", window="1y", **options)
    with pytest.raises(bl.InputError, match=r'accept_jumps=\["B", "D"\]'):
        bl.sweep(prices, "equal", over={"window": ["2y", "1y"]}, **options)
    bl.backtest(prices, "equal", window="1y", accept_jumps=["B", "D"], **options)


@pytest.mark.parametrize(
    ("file_name", "rule"),
    [
        ("sector_etf_daily_prices.csv", "B"),
        ("sector_etf_daily_prices.csv", "W"),
        ("sector_etf_daily_prices.csv", "ME"),
        ("multi_asset_etf_daily_prices.csv", "B"),
        ("multi_asset_etf_daily_prices.csv", "ME"),
        ("industries_monthly_prices.csv", "ME"),
    ],
)
def test_funds_and_industries_raise_no_alarm(real_data, file_name, rule):
    prices = pd.read_csv(real_data / file_name, index_col=0, parse_dates=True)
    prices = prices.resample(rule).last().dropna()
    for as_of in prices.resample("YE").last().index[2:]:
        for window in "1y", "3y":
            market = bl.Market.from_prices(prices, "equal", window=window, as_of=as_of)
            assert not any("Used weekly" in note for note in market.notes)

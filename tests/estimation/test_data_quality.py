"""Data quality checks: wrong table type, invalid prices, jumps and stale assets."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests import simulated

WEIGHTS = {"A": 4, "B": 3, "C": 2, "D": 1}


def get_error_message(prices, weights=WEIGHTS, **options):
    with pytest.raises(bl.InputError) as exception_info:
        bl.Market.from_prices(prices, weights, **options)
    return str(exception_info.value)


def parse_suggested_setting(message, keyword="exclude"):
    """Parse the suggested `keyword` line, and assert that Python and TOML read it identically."""
    line = re.search(rf"^{keyword}=.*$", message, re.MULTILINE)[0]
    assert eval(f"dict({line})") == tomllib.loads(line)
    return tomllib.loads(line)


def build_prices_with_jump(price_ratios, freq="B"):
    """Return prices in which B changes by exactly `price_ratios`, starting at row 100."""
    values, _ = simulated.simulate_returns(200, 4)
    values[99 : 99 + len(price_ratios), 1] = np.subtract(price_ratios, 1)
    return simulated.convert_to_prices(values, freq)


@pytest.mark.parametrize("freq", ["B", "ME"])
def test_wrong_table_type_or_unit_is_identified(freq):
    prices = simulated.simulate_prices(freq=freq)
    returns = prices.pct_change().iloc[1:]
    assert "look like returns" in get_error_message(returns)
    assert "look like gross returns" in get_error_message(1 + returns)
    for table, options, expected_text in [
        (prices, {}, "look like prices"),
        (prices / 10, {"unit": "percent"}, "look like prices"),
        (100 * returns, {}, 'percentages. Set unit="percent"'),
        (100 * returns, {"log": True}, 'percentages. Set unit="percent"'),
        (returns, {"unit": "percent"}, "look like decimals"),
        (returns * [1, 100, 1, 1], {}, "returns of B .* 100 times too large"),
    ]:
        with pytest.raises(bl.InputError, match=expected_text):
            bl.Market.from_returns(table, WEIGHTS, **options)


@pytest.mark.parametrize("invalid_price", [-5, 0, np.inf])
def test_invalid_price_is_reported_with_date(invalid_price):
    prices = pd.DataFrame(
        {"A": [100, 101, invalid_price, 102]}, pd.bdate_range("2024-01-01", periods=4)
    )
    assert f"A: a price of {invalid_price} on 2024-01-03" in get_error_message(
        prices.assign(B=[5, 6, 5, 6]), "equal"
    )


@pytest.mark.parametrize(
    ("price_ratios", "freq", "expected_text"),
    [
        ([4.6], "B", "more than 4.5 times"),
        ([0.01], "B", "more than 4.5 times"),
        ([0.52], "B", "2-for-1"),
        ([0.32], "B", "3-for-1"),
        ([0.26], "B", "4-for-1"),
        ([1.9, 1 / 1.88], "B", "reversed the next day"),
        ([10.5], "ME", "more than 10 times"),
    ],
)
def test_suspect_jump_is_rejected_with_working_remedies(price_ratios, freq, expected_text):
    prices = build_prices_with_jump(price_ratios, freq)
    message = get_error_message(prices)
    assert re.search(rf"B: \S+ on {prices.index[100]:%Y-%m-%d}, [^;]*{expected_text}", message)
    assert "history_from" in message
    assert list(
        bl.Market.from_prices(prices, WEIGHTS, **parse_suggested_setting(message)).assets
    ) == list("ACD")
    for options in parse_suggested_setting(message, "accept_jumps"), {"accept_jumps": True}:
        assert "Accepted as real" in bl.Market.from_prices(prices, WEIGHTS, **options).notes[0]
    truncated_market = bl.Market.from_prices(prices, WEIGHTS, history_from={"B": prices.index[101]})
    assert truncated_market.volatilities.B < 2 * truncated_market.volatilities.A
    with pytest.raises(bl.InputError, match=expected_text):
        bl.Market.from_returns(prices.pct_change(), WEIGHTS)


def test_split_is_detected_before_resampling():
    assert "2-for-1" in get_error_message(build_prices_with_jump([0.5]), period="week")


@pytest.mark.parametrize(("price_ratio", "freq"), [(2.5, "B"), (0.42, "B"), (0.5, "ME"), (6, "ME")])
def test_large_move_is_rejected_only_if_it_dominates_the_variance(price_ratio, freq):
    assert "of its variance" in get_error_message(build_prices_with_jump([price_ratio], freq))
    values = np.random.default_rng(0).choice([-0.15, 0.15], (400, 4))
    values[99, 1] = price_ratio - 1
    assert (
        "large moves"
        in bl.Market.from_prices(simulated.convert_to_prices(values, freq), WEIGHTS).notes[0]
    )


@pytest.mark.parametrize(
    ("rows", "forward_fill", "expected_text"),
    [
        (slice(-11, None), False, "stopped on"),
        (slice(-30, None), True, "stopped moving on"),
        (slice(-20), False, "only 19 of 200"),
        (slice(None), False, "no prices"),
    ],
)
def test_stale_asset_is_rejected_or_dropped_with_equal_weights(rows, forward_fill, expected_text):
    prices = simulated.simulate_prices(200)
    prices.iloc[rows, 2] = np.nan
    prices = prices.ffill() if forward_fill else prices
    assert re.search(f"C: .*{expected_text}", get_error_message(prices))
    market = bl.Market.from_prices(prices, "equal")
    assert_allclose(
        market.covariance, bl.Market.from_prices(prices[list("ABD")], "equal").covariance
    )
    assert expected_text in market.notes[0]


@pytest.mark.parametrize(
    ("periods", "freq", "rows"),
    [
        (200, "B", slice(-10, None)),
        (60, "ME", slice(-2, None)),
        (200, "B", slice(-21)),
        (24, "ME", slice(12)),
    ],
)
def test_asset_at_coverage_threshold_is_kept(periods, freq, rows):
    prices = simulated.simulate_prices(periods, freq=freq)
    prices.iloc[rows, 2] = np.nan
    assert "C" in bl.Market.from_prices(prices, WEIGHTS).assets


@pytest.mark.parametrize("rows", [slice(200), slice(100, 140)])
def test_constant_filled_gap_is_treated_as_missing(rows):
    prices = simulated.simulate_prices(400)
    prices.iloc[rows, 0] = np.nan
    padded_market = bl.Market.from_prices(prices.ffill().bfill(), WEIGHTS)
    assert_allclose(padded_market.covariance, bl.Market.from_prices(prices, WEIGHTS).covariance)


def test_asset_delisted_before_window_is_not_treated_as_cash():
    prices = simulated.simulate_prices(600)
    prices.iloc[200:, 0] = np.nan
    assert "A: stopped moving before the window" in get_error_message(prices.ffill(), window="1y")


def test_cash_is_not_stale():
    prices = simulated.simulate_prices(400).assign(
        C=1.0, D=np.minimum(1.0001 ** np.arange(401), 1.02)
    )
    prices.iloc[:50, 0] = np.nan
    market = bl.Market.from_prices(prices, WEIGHTS)
    assert market.volatilities.C == 0
    assert market.volatilities.D < 0.001


def test_error_lists_all_issues_and_suggested_exclude_resolves_them():
    names = ['Say "hi"', "Nestlé 📈", "back\\slash", "NA", "it's", "F", "G", "H"]
    prices = simulated.simulate_prices(200, 8).set_axis(names, axis=1)
    prices.iloc[50:, 0] /= 2
    prices.iloc[-50:, 1] = prices.iloc[:-5, 2] = np.nan
    prices.iloc[7, 3] = 0
    weights = dict.fromkeys([*names, "Absent"], 1)
    message = get_error_message(prices, weights, exclude=["it's"])
    assert "5 assets" in message
    market = bl.Market.from_prices(prices, weights, **parse_suggested_setting(message))
    assert market.weights.to_dict() == pytest.approx(dict.fromkeys("FGH", 1 / 3))


def test_real_data_requires_at_most_one_suggested_exclude(real_data):
    def read_prices(name):
        return pd.read_csv(real_data / name, index_col=0, keep_default_na=False, na_values=[""])

    prices = read_prices("sp500_with_gaps_prices.csv.gz")
    options = parse_suggested_setting(get_error_message(prices, "equal"))
    assert len(options["exclude"]) == 2
    assert len(bl.Market.from_prices(prices, "equal", **options).assets) > 490
    prices = read_prices("us1500_prices.csv.gz")
    options = parse_suggested_setting(get_error_message(prices, "equal"))
    assert len(options["exclude"]) == 16
    assert len(bl.Market.from_prices(prices, "equal", **options).assets) == 1484


def test_shrinkage_preserves_prior_on_sector_funds(real_data):
    prices = pd.read_csv(real_data / "sector_etf_daily_prices.csv", index_col=0)
    caps = pd.read_csv(real_data / "sector_etf_universe.csv", index_col=0)["weight"]
    sample_market = bl.Market.from_prices(prices, caps, estimator="sample")
    assert_allclose(
        bl.Market.from_prices(prices, caps).equilibrium, sample_market.equilibrium, atol=3e-4
    )

"""Asynchronous closing times, smoothed returns and `unsmooth`, in every interface."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import blacklitterman as bl
from blacklitterman.config.checker import check_spec_file
from tests import simulated

VIEW = "A beats B by 3%"


def build_asynchronous_prices():
    """Return daily prices in which A and B receive 60% of each market move a day late."""
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.01, 1001)
    delayed = 0.4 * market[1:] + 0.6 * market[:-1]
    returns = np.column_stack([delayed, delayed, market[1:], market[1:]])
    return simulated.convert_to_prices(returns + rng.normal(0, 0.008, returns.shape))


def build_smoothed_returns(smoothed_assets="B", freq="ME", period_count=240):
    """Return the true returns, and those observed after smoothing with a coefficient of 0.6."""
    values = 3 * simulated.simulate_returns(period_count, 4)[0]
    dates = pd.date_range("2000-01-31", periods=period_count, freq=freq)
    returns = pd.DataFrame(values, dates, list("ABCD"))
    observed = returns.copy()
    for asset in smoothed_assets:
        observed[asset] = scipy.signal.lfilter([0.4], [1, -0.6], returns[asset])
    return returns, observed


def compound_returns(returns):
    return 100 * (1 + returns).cumprod()


def test_asynchronous_closes_use_weekly_returns_unless_period_is_stated():
    prices = build_asynchronous_prices()
    market = bl.Market.from_prices(prices, "equal")
    assert_frame_equal(
        market.covariance, bl.Market.from_prices(prices, "equal", period="week").covariance
    )
    assert "Used weekly returns" in market.notes[0]
    assert bl.Market.from_returns(prices.pct_change(), "equal").observations < 210
    assert bl.Market.from_prices(prices, "equal", period="day").observations == 1000


def test_real_indices_recover_their_correlation(real_data):
    prices = bl.read_prices(real_data / "world_indices_daily_prices.csv")
    market = bl.Market.from_prices(prices, "equal")
    pair = ["S&P 500", "Nikkei 225"]
    assert market.covariance.loc[*pair] / market.volatilities[pair].prod() > 0.5
    assert bl.Market.from_prices(prices[["DAX", "FTSE 100"]], "equal").observations > 4000


def test_counts_of_days_keep_their_duration_in_weekly_returns():
    prices = build_asynchronous_prices()
    options = {"estimator": "ewma", "window": 504, "half_life": 126}
    weekly_options = {"estimator": "ewma", "window": 104, "half_life": 26, "period": "week"}
    # 126 trading days are 183 calendar days, or 26.05 weeks.
    assert_allclose(
        bl.Market.from_prices(prices, "equal", **options).covariance,
        bl.Market.from_prices(prices, "equal", **weekly_options).covariance,
        rtol=1e-2,
    )
    result = bl.backtest(prices, "equal", VIEW, window=504)
    assert_frame_equal(
        result.weights, bl.backtest(prices, "equal", VIEW, window=104, period="week").weights
    )
    assert any("Used weekly returns" in note for note in result.notes)


def test_weekly_returns_do_not_hide_daily_smoothing():
    returns = build_asynchronous_prices().pct_change().iloc[1:]
    prices = compound_returns(returns.assign(E=returns.D.ewm(alpha=0.6).mean()))
    for run in bl.Market.from_prices, bl.backtest:
        with pytest.raises(bl.InputError, match=r'unsmooth=\["E"\]'):
            run(prices, "equal")


def test_stated_coefficient_with_asynchronous_closes_requires_period():
    with pytest.raises(bl.InputError, match='period="week" or period="day"'):
        bl.Market.from_prices(build_asynchronous_prices(), "equal", unsmooth={"D": 0.1})


@pytest.mark.parametrize("freq", ["B", "W", "ME", "QE"])
def test_smoothed_asset_is_rejected_with_working_remedies(freq):
    returns, observed = build_smoothed_returns(freq=freq)
    remedies = r'\nunsmooth=\["B"\]\n.*\naccept_smoothing=\["B"\]'
    with pytest.raises(bl.InputError, match=remedies):
        bl.Market.from_returns(observed, "equal")
    with pytest.raises(bl.InputError, match=remedies):
        bl.backtest(compound_returns(observed), "equal", window=40, rebalance="quarterly")

    def compute_volatility_ratio(**options):
        volatilities = bl.Market.from_returns(observed, "equal", **options).volatilities
        return volatilities.B / volatilities.A * returns.A.std() / returns.B.std()

    assert compute_volatility_ratio(unsmooth={"B": 0.6}) == pytest.approx(1, abs=0.01)
    # The estimated coefficient has a standard error of 0.05, which moves the ratio by 0.13.
    assert compute_volatility_ratio(unsmooth=["B"]) == pytest.approx(1, abs=0.2)
    for accepted in ["B"], True:
        assert compute_volatility_ratio(accept_smoothing=accepted) < 0.6


def test_suggested_unsmooth_keeps_the_stated_coefficients():
    observed = build_smoothed_returns("BC")[1]
    with pytest.raises(bl.InputError, match=r'unsmooth=\{"B": 0.6, "C": 0.\d+\}') as exception_info:
        bl.Market.from_returns(observed, "equal", unsmooth={"B": 0.6})
    (setting,) = exception_info.value.message.settings
    market = bl.Market.from_returns(observed, "equal", unsmooth=setting.value)
    assert "B (coefficient 0.60)" in market.notes[0]


@pytest.mark.parametrize(("freq", "max_rate"), [("ME", 0.005), ("YE", 0.1)])
def test_cash_is_exempt_from_the_smoothing_check(freq, max_rate):
    returns = build_smoothed_returns(freq=freq, period_count=60)[0]
    rates = max_rate * np.sin(np.arange(60) / 10) ** 2
    assert bl.Market.from_returns(returns.assign(Cash=rates), "equal").observations == 60


@pytest.mark.parametrize(
    ("freq", "step", "period"),
    [("B", "W-FRI", "week"), ("B", "BME", "month"), ("ME", "QE", "quarter")],
)
def test_forward_filled_column_is_rejected_with_its_period(freq, step, period):
    prices = simulated.convert_to_prices(2 * simulated.simulate_returns(600, 4)[0], freq)
    valuation_dates = pd.date_range(prices.index[0], prices.index[-1], freq=step)
    prices["C"] = prices.C.where(prices.index.isin(valuation_dates)).ffill()
    prices = prices.loc[valuation_dates[0] : valuation_dates[-1]]
    with pytest.raises(bl.InputError, match=f'C: changes only .*period="{period}"'):
        bl.Market.from_prices(prices, "equal")
    assert "C" in bl.Market.from_prices(prices, "equal", period=period).assets


@pytest.mark.parametrize(
    ("unsmooth", "expected_text"),
    [
        ({"B": 1}, "below 1"),
        ({"B": -0.1}, "below 1"),
        ({"B": np.nan}, "below 1"),
        ({"B": "high"}, "below 1"),
        (True, "must name"),
        (0.6, "must name"),
        (["BB"], "Did you mean 'B'"),
    ],
)
def test_invalid_unsmooth_is_rejected(unsmooth, expected_text):
    with pytest.raises(bl.InputError, match=f"market.unsmooth.*{expected_text}"):
        bl.Market.from_prices(simulated.simulate_prices(50), "equal", unsmooth=unsmooth)


def test_backtest_estimates_the_coefficient_from_each_window_alone():
    prices = compound_returns(build_smoothed_returns()[1])
    options = {"window": "5y", "unsmooth": ["B"]}
    weights = bl.backtest(prices, "equal", VIEW, rebalance="yearly", **options).weights
    for date in weights.index[[0, 5]]:
        market = bl.Market.from_prices(prices.loc[:date], "equal", **options)
        assert_allclose(weights.loc[date], bl.optimize(bl.blend(market, VIEW)).weights, atol=1e-9)


@pytest.mark.parametrize(
    "line", ['unsmooth=["B"]', "unsmooth = { B = 0.6 }", "accept_smoothing = true"]
)
def test_spec_reports_smoothing_and_accepts_each_remedy(tmp_path, line):
    build_smoothed_returns()[1].rename_axis("date").to_csv(tmp_path / "returns.csv")
    path, text = tmp_path / "spec.toml", '[market]\nreturns = "returns.csv"\nweights = "equal"\n'
    path.write_text(text)
    assert 'unsmooth=["B"]' in str(check_spec_file(path).errors[0])
    path.write_text(text + line)
    assert not check_spec_file(path).errors


@pytest.mark.peer
def test_skfolio_prior_unsmooths_the_covariance_and_the_scenarios():
    from blacklitterman.interop.skfolio import BlackLittermanPrior

    returns, observed = build_smoothed_returns()
    with pytest.raises(bl.InputError, match="unsmooth"):
        BlackLittermanPrior().fit(observed)
    prior = BlackLittermanPrior(options={"unsmooth": {"B": 0.6}}).fit(observed)
    assert_allclose(prior.return_distribution_.returns[1:], returns[1:])
    assert_allclose(prior.return_distribution_.covariance.diagonal(), returns.var(), rtol=0.02)

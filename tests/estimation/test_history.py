"""Markets from tables of prices and returns: dates, periods, windows and estimators."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import blacklitterman as bl
from blacklitterman.estimation.pipeline import estimate_from_prices, estimate_from_returns
from tests import simulated


def build_sample_market(prices, **options):
    return bl.Market.from_prices(prices, "equal", estimator="sample", **options)


def assert_sample_covariance(market, prices, periods_per_year):
    assert_allclose(market.covariance, prices.pct_change().cov() * periods_per_year, rtol=1e-10)


def has_note(market, expected_text):
    return any(expected_text in note for note in market.notes)


@pytest.mark.parametrize(
    ("freq", "periods_per_year"),
    [
        ("B", 252),
        ("D", 365),
        ("W-MON", 52),
        ("ME", 12),
        ("BME", 12),
        ("MS", 12),
        ("QE", 4),
        ("YE", 1),
    ],
)
def test_period_is_inferred_from_dates(freq, periods_per_year):
    prices = simulated.simulate_prices(60, freq=freq)
    market = build_sample_market(prices)
    assert_sample_covariance(market, prices, periods_per_year)
    assert market.observations == 60
    assert_allclose(market.historical_returns, prices.pct_change().mean() * periods_per_year)


def test_sunday_to_thursday_calendar_has_252_periods():
    prices = simulated.simulate_prices(
        100, freq=pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu")
    )
    assert_sample_covariance(build_sample_market(prices), prices, 252)


def test_weekend_returns_compound_into_monday_in_mixed_calendars():
    prices = simulated.simulate_prices(700, freq="D")
    prices.loc[prices.index.day_of_week >= 5, ["A", "B"]] = np.nan
    market = build_sample_market(prices)
    assert_sample_covariance(market, prices.dropna(), 252)
    assert has_note(market, "weekends")


@pytest.mark.parametrize(
    "transform_table",
    [
        lambda prices: prices.iloc[::-1],
        lambda prices: prices.sample(frac=1, random_state=0),
        lambda prices: pd.concat([prices, prices.iloc[5:9]]),
        lambda prices: prices.tz_localize("Asia/Tokyo"),
        lambda prices: prices.set_axis(prices.index + pd.Timedelta(hours=16)),
        lambda prices: prices.set_axis(prices.index.strftime("%Y-%m-%d")),
        lambda prices: prices.set_axis(prices.index.date),
        lambda prices: prices.to_period("D"),
        lambda prices: prices.rename_axis("Date").reset_index(),
        lambda prices: prices.asfreq("D"),
        lambda prices: prices.assign(Day=prices.index).reset_index(drop=True),
        lambda prices: prices.set_axis(prices.index.strftime("%Y%m%d").astype(int)).iloc[::-1],
        lambda prices: prices.astype("Float64"),
    ],
    ids=itertools.count(),
)
def test_estimate_is_invariant_to_date_format_and_order(transform_table):
    prices = simulated.simulate_prices(100)
    market = build_sample_market(transform_table(prices))
    assert_sample_covariance(market, prices, 252)
    assert market.as_of == prices.index[-1].date()


@pytest.mark.parametrize("date_format", ["%Y%m", "%Y-%m"])
def test_month_label_is_parsed_as_month_end(date_format):
    prices = simulated.simulate_prices(40, freq="ME")
    market = build_sample_market(prices.set_axis(prices.index.strftime(date_format)))
    assert_sample_covariance(market, prices, 12)
    assert market.as_of == prices.index[-1].date()


def test_undated_rows_require_period():
    prices = simulated.simulate_prices(100).reset_index(drop=True)
    with pytest.raises(bl.InputError, match=r"no dates.*period="):
        build_sample_market(prices)
    assert_sample_covariance(
        build_sample_market(prices, period="week", window="1y"), prices.iloc[-53:], 52
    )
    assert build_sample_market(prices, period="week").as_of is None


@pytest.mark.parametrize(
    ("period", "resample_rule", "periods_per_year"), [("week", "W", 52), ("month", "ME", 12)]
)
def test_resampling_drops_incomplete_final_period(period, resample_rule, periods_per_year):
    prices = simulated.simulate_prices(800).loc[:"2017-11-14"]
    period_end_prices = prices.resample(resample_rule).last().iloc[:-1]
    market = build_sample_market(prices, period=period)
    assert_sample_covariance(market, period_end_prices, periods_per_year)
    assert has_note(market, "Resampled")
    assert has_note(market, "2017-11-14")
    returns = (
        prices.loc[prices.index[prices.index <= period_end_prices.index[0]][-1] :]
        .pct_change()
        .iloc[1:]
    )
    assert_sample_covariance(
        bl.Market.from_returns(returns, "equal", estimator="sample", period=period),
        period_end_prices,
        periods_per_year,
    )


@pytest.mark.parametrize(("last_date", "is_used"), [("2016-06-27", True), ("2016-06-10", False)])
def test_monthly_close_requires_price_near_month_end(last_date, is_used):
    prices = simulated.simulate_prices(800).loc[:"2017-11-30"]
    prices.loc[(prices.index > last_date) & (prices.index <= "2016-06-30"), "A"] = np.nan
    period_end_prices = prices.resample("ME").last()
    if not is_used:
        period_end_prices.loc["2016-06-30", "A"] = np.nan
    assert_allclose(
        build_sample_market(prices, period="month").covariance,
        build_sample_market(period_end_prices).covariance,
    )


def test_staggered_month_end_dates_are_aligned():
    prices = simulated.simulate_prices(60, freq="ME")
    offset_prices = prices[["A", "B"]].set_axis(prices.index - pd.Timedelta(days=2))
    assert_sample_covariance(
        build_sample_market(pd.concat([offset_prices, prices[["C", "D"]]], axis=1, sort=True)),
        prices,
        12,
    )


def test_intraday_prices_resample_to_last_price():
    prices = simulated.simulate_prices(50)
    hours = pd.Timedelta(hours=5)
    assert_sample_covariance(
        build_sample_market(pd.concat([prices * 1.01, prices.set_axis(prices.index + hours)])),
        prices,
        252,
    )


@pytest.mark.parametrize(
    ("freq", "options", "first_date", "last_date"),
    [
        ("B", {"window": "1y", "as_of": "2016-06-19"}, "2015-06-17", "2016-06-17"),
        ("B", {"window": 10, "as_of": "2016-06-17"}, "2016-06-03", "2016-06-17"),
        ("B", {"window": "4 weeks", "as_of": "2016-06-17"}, "2016-05-20", "2016-06-17"),
        ("ME", {"window": "3y", "as_of": "2023-03-15"}, "2020-02-29", "2023-02-28"),
    ],
)
def test_window_and_as_of_select_the_history(freq, options, first_date, last_date):
    prices = simulated.simulate_prices(500, freq=freq)
    corrupted_prices = prices.copy()
    corrupted_prices[(prices.index < first_date) | (prices.index > last_date)] = -1.0
    market = build_sample_market(corrupted_prices, **options)
    assert_sample_covariance(market, prices.loc[first_date:last_date], 252 if freq == "B" else 12)
    assert str(market.as_of) == last_date


def test_window_or_as_of_beyond_history_adds_note():
    market = build_sample_market(simulated.simulate_prices(100), window="3y", as_of="2020-01-01")
    assert has_note(market, "less than the window")
    assert has_note(market, "days before as_of")


def test_return_spanning_missing_rows_is_dropped():
    prices = simulated.simulate_prices(200)
    market = build_sample_market(prices.drop(prices.index[50:80]))
    assert_allclose(market.covariance, prices.pct_change().drop(prices.index[50:81]).cov() * 252)
    assert has_note(market, "do not span one day")


def test_return_spanning_single_asset_gap_is_dropped():
    prices = simulated.simulate_prices(300)
    prices.iloc[100:130, 0] = np.nan
    shifted = prices.copy()
    shifted.iloc[130:, 0] *= 1.5
    assert_allclose(
        build_sample_market(shifted).covariance, build_sample_market(prices).covariance, rtol=1e-9
    )
    assert has_note(build_sample_market(prices), "A (31 of 300 returns)")


@pytest.mark.parametrize("estimator", ["shrunk", "sample", "ewma", pd.DataFrame.cov])
def test_late_listing_preserves_correlation_and_other_volatilities(estimator):
    correlations = np.array([[1, 0.9, 0.2], [0.9, 1, 0.2], [0.2, 0.2, 1]])
    values = np.random.default_rng(0).multivariate_normal([0] * 3, 1e-4 * correlations, 2000)
    prices = simulated.convert_to_prices(values)
    complete_market = bl.Market.from_prices(prices, "equal", estimator=estimator)
    prices.iloc[:1500, 1] = np.nan
    market = bl.Market.from_prices(prices, "equal", estimator=estimator)
    volatility = market.volatilities
    assert market.covariance.loc["A", "B"] / volatility.A / volatility.B == pytest.approx(
        0.9, abs=0.05
    )
    assert_allclose(volatility[["A", "C"]], complete_market.volatilities[["A", "C"]], rtol=1e-12)
    assert_allclose(market.equilibrium, complete_market.equilibrium, rtol=0.05)
    assert has_note(market, f"Late starts: B (on {prices.index[1500]:%Y-%m-%d})")


def test_estimate_is_invariant_to_return_unit():
    prices = simulated.simulate_prices()
    returns = prices.pct_change()
    for table, options in [
        (returns, {}),
        (100 * returns, {"unit": "percent"}),
        (100 * np.log1p(returns), {"unit": "percent", "log": True}),
    ]:
        assert_sample_covariance(
            bl.Market.from_returns(table, "equal", estimator="sample", **options), prices, 252
        )


def test_ewma_matches_pandas():
    returns = simulated.simulate_prices().pct_change().iloc[1:]
    for half_life, periods in (None, 252), ("6m", 126), (40, 40):
        estimate = estimate_from_returns(returns, None, estimator="ewma", half_life=half_life)
        assert_allclose(
            estimate.covariance.to_dense(), returns.ewm(halflife=periods).cov().iloc[-4:] * 252
        )


def test_fewer_periods_than_assets_requires_shrinkage():
    prices = simulated.simulate_prices(12, 20, freq="ME")
    assert np.linalg.eigvalsh(bl.Market.from_prices(prices, "equal").covariance)[0] > 0
    with pytest.raises(bl.InputError, match=r'singular with 12 returns of 20 assets.*"shrunk"'):
        build_sample_market(prices)


def test_factor_estimator_supports_assets_beyond_dense_limit():
    prices = simulated.convert_to_prices(np.random.default_rng(0).normal(0, 0.01, (40, 12_000)))
    prices.iloc[:10, :500] = np.nan
    with pytest.raises(bl.InputError, match=r'12,000 assets.*limit of 10,000.*"factor"'):
        bl.Market.from_prices(prices, "equal")
    assert estimate_from_prices(
        prices, None, estimator="factor", factors=3
    ).covariance.loadings.shape == (12_000, 3)


def test_custom_estimator_result_is_aligned_by_label():
    prices = simulated.simulate_prices()
    market = bl.Market.from_prices(
        prices, "equal", estimator=lambda returns: returns.iloc[:, ::-1].cov()
    )
    assert_sample_covariance(market, prices, 252)


def test_weights_define_universe_and_input_is_not_mutated():
    prices = simulated.simulate_prices().assign(Comment="text")
    original_prices = prices.copy()
    market = bl.Market.from_prices(prices, {"C": 3, "A": 1, "B": 0}, estimator="sample")
    assert_sample_covariance(market, prices[["C", "A", "B"]], 252)
    assert has_note(market, "Left out D and Comment")
    assert_frame_equal(prices, original_prices)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"estimator": "shrunken"}, "Did you mean 'shrunk'"),
        ({"estimator": lambda returns: returns.cov() * 252}, "252 times"),
        ({"estimator": lambda returns: returns.corr()}, "times those of the returns"),
        ({"estimator": lambda returns: returns.var()}, "4 × 4"),
        ({"estimator": lambda returns: returns.cov() * (3 * np.eye(4) - 2)}, "negative variance"),
        ({"half_life": "1y"}, 'only to estimator="ewma"'),
        ({"estimator": "factor", "factors": 4}, "at most 3"),
        ({"window": "3"}, "market.window: '3' is not a valid duration"),
        ({"window": 2.5}, "an integer"),
        ({"window": 1}, "at least 2 returns"),
        ({"as_of": "03/04/2016"}, "not a date"),
        ({"as_of": "2001-01-01"}, "before the first row of the prices"),
        ({"period": "day"}, "are weekly"),
        ({"period": "fortnight"}, "not a valid choice"),
        ({"exclude": ["AA"]}, "Did you mean 'A'"),
        ({"exclude": list("ABCD")}, "excludes every asset"),
        ({"history_from": ["A"]}, "mapping of names to dates"),
        ({"accept_jumps": "yes"}, "'yes' is not in"),
    ],
)
def test_invalid_options_are_rejected(options, expected_text):
    with pytest.raises(bl.InputError, match=expected_text):
        estimate_from_prices(simulated.simulate_prices(100, freq="W"), None, **options)


@pytest.mark.parametrize(
    ("corrupt_table", "expected_text"),
    [
        (lambda prices: prices.to_numpy(), "DataFrame"),
        (lambda prices: prices.iloc[:0], "at least 2 returns"),
        (lambda prices: prices.iloc[:2], "at least 2 returns"),
        (lambda prices: prices * np.nan, "at least 2 returns"),
        (lambda prices: prices * 0 + 1, "every asset has zero variance"),
        (lambda prices: prices.iloc[::10], r'14 to 14 days apart.*period="month"'),
        (lambda prices: prices.set_axis(list("ABCA"), axis=1), "A is duplicated"),
        (
            lambda prices: pd.concat([prices, prices.iloc[[3]] + 1]),
            "2015-01-06 has duplicate rows with conflicting values",
        ),
        (
            lambda prices: prices.set_axis(prices.index.strftime("%d/%m/%Y")),
            "'01/01/2015' is not a date",
        ),
        (lambda prices: prices.set_axis([pd.NaT, *prices.index[1:]]), "row 1 has no date"),
        (lambda prices: pd.concat({"Close": prices}, axis=1), "has 2 levels"),
    ],
    ids=itertools.count(),
)
def test_invalid_tables_are_rejected(corrupt_table, expected_text):
    with pytest.raises(bl.InputError, match=expected_text):
        bl.Market.from_prices(corrupt_table(simulated.simulate_prices(200)), "equal")

"""Backtests: absence of look-ahead bias, drift, costs, dated caps and metrics."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import blacklitterman as bl
from tests import simulated

PRICES = simulated.simulate_prices(700, 5)
CAPS = PRICES * [5, 4, 3, 2, 1]
VIEWS = [bl.View("A beats B by 4%", start="2016-03-10"), bl.View("C returns 2% over cash")]


def run_backtest(prices=PRICES, caps=CAPS, views=VIEWS, **options):
    return bl.backtest(prices, caps, views, **{"window": "1y"} | options)


def test_three_assets_match_manual_calculation():
    dates = pd.date_range("2020-01-31", periods=7, freq="ME")
    prices = np.array(
        [
            [100, 50, 20],
            [104, 49, 21],
            [99, 52, 20.5],
            [103, 53, 19.8],
            [108, 51, 20.6],
            [102, 55, 21],
            [107, 54, 22],
        ]
    )
    caps = {4: np.array([50.0, 30, 20]), 5: np.array([45.0, 35, 20])}
    result = bl.backtest(
        pd.DataFrame(prices, dates, list("ABC")),
        pd.DataFrame(list(caps.values()), dates[[4, 5]], list("ABC")),
        [bl.View("A beats B by 12%", start="2020-05-01", end="2020-06-15")],
        # With this amortization period, the cost is charged but does not affect the weights.
        mandate=bl.Mandate(cost="20bp", holding_years=1e12),
        window=4,
        estimator="sample",
        risk_aversion=2.5,
    )
    asset_returns = prices[1:] / prices[:-1] - 1
    # May: one view at 50% confidence tilts by half its innovation over (δ × its variance).
    covariance, pick, may_benchmark = (
        12 * np.cov(asset_returns[:4].T),
        np.array([1, -1, 0]),
        caps[4] / 100,
    )
    equilibrium = 2.5 * pick @ covariance @ may_benchmark
    tilt_size = 0.5 * (0.12 - equilibrium) / (2.5 * pick @ covariance @ pick)
    may_weights = may_benchmark + tilt_size * pick
    may_cost = 0.002 * 2 * abs(tilt_size)
    # June: the view has ended, so the drifted weights go back to the new benchmark.
    drifted_weights, june_weights = (
        may_weights * (1 + asset_returns[4]) / (1 + may_weights @ asset_returns[4]),
        caps[5] / 100,
    )
    june_cost = 0.002 * np.abs(june_weights - drifted_weights).sum()
    returns = (
        np.array(
            [
                (1 - may_cost) * (1 + may_weights @ asset_returns[4]),
                (1 - june_cost) * (1 + june_weights @ asset_returns[5]),
            ]
        )
        - 1
    )
    benchmark = np.array([may_benchmark @ asset_returns[4], june_weights @ asset_returns[5]])

    assert list(result.weights.index) == list(dates[[4, 5]])
    assert_allclose(result.weights, [may_weights, june_weights], atol=1e-10)
    assert_series_equal(
        result.returns, pd.Series(returns, dates[5:]), check_names=False, check_freq=False
    )
    assert_allclose(result.benchmark_returns, benchmark)
    turnover = np.array([abs(tilt_size), np.abs(june_weights - drifted_weights).sum() / 2])
    assert_allclose(result.rebalances.turnover, turnover)
    active_returns = returns - benchmark
    information_ratio = 12 * active_returns.mean() / (12**0.5 * active_returns.std(ddof=1))
    assert result.summary().loc["portfolio"].to_dict() == pytest.approx(
        {
            "return": np.prod(1 + returns) ** 6 - 1,
            "volatility": 12**0.5 * returns.std(ddof=1),
            "drawdown": returns[0],
            "active_return": 12 * active_returns.mean(),
            "predicted_tracking_error": (tilt_size**2 * pick @ covariance @ pick / 2) ** 0.5,
            "tracking_error": 12**0.5 * active_returns.std(ddof=1),
            "information_ratio": information_ratio,
            "information_ratio_error": (6 * (1 + information_ratio**2 / 24)) ** 0.5,
            "turnover": 6 * turnover.sum(),
            "costs": 6 * (may_cost + june_cost),
        }
    )
    # Without the view, the cost is that of resetting the drifted benchmark in June.
    drifted_benchmark = may_benchmark * (1 + asset_returns[4]) / (1 + benchmark[0])
    reset_cost = 0.002 * np.abs(june_weights - drifted_benchmark).sum()
    returns_without_views = (1 + benchmark) * [1, 1 - reset_cost] - 1
    assert_allclose(result.baseline_returns.no_views, returns_without_views)
    assert result.views.iloc[0].to_dict() == pytest.approx(
        {
            "rebalances": 1,
            "forecast": 0.12,
            "equilibrium": equilibrium,
            "outcome": 12 * pick @ asset_returns[4],
            "hit_rate": 0,
            "contribution": np.prod(1 + returns) ** 6 - np.prod(1 + returns_without_views) ** 6,
        }
    )


@settings(max_examples=25)
@given(
    st.integers(300, 690),
    st.integers(0, 99),
    st.sampled_from(["shrunk", "sample", "ewma", "factor"]),
    st.sampled_from([None, "week"]),
    st.booleans(),
)
def test_future_data_does_not_change_past_results(row, seed, estimator, period, cut):
    rng, cutoff_date = np.random.default_rng(seed), PRICES.index[row]
    prices = PRICES.mask(rng.random(PRICES.shape) < 0.01)
    prices.iloc[: rng.integers(500), 3] = prices.iloc[rng.integers(250, 700) :, 4] = np.nan
    rates = pd.Series(0.02, PRICES.index)
    options = {
        "mandate": bl.Mandate(cost="10bp", turnover="30%", cash_bounds=(0, "10%")),
        "estimator": estimator,
        "period": period,
    }
    expected = run_backtest(prices, risk_free=rates, **options)

    is_future = PRICES.index > cutoff_date
    changed_prices, caps, new_rates = prices.copy(), CAPS.copy(), rates.mask(is_future, 0.07)
    changed_prices[is_future] = (PRICES * rng.uniform(0.9, 1.1, PRICES.shape))[is_future]
    changed_prices.iloc[row + 1 :, rng.integers(5)] = np.nan
    caps[is_future] *= rng.uniform(0.9, 1.1, 5)
    changed_prices["New"] = caps["New"] = PRICES.A.where(is_future) ** 0.5
    views = [*VIEWS, bl.View("New beats A by 9%", start=cutoff_date + pd.Timedelta(days=1))]
    actual = run_backtest(
        changed_prices.iloc[: row + 4] if cut else changed_prices,
        caps,
        views,
        risk_free=new_rates,
        **options,
    )

    assert not actual.weights.New[:cutoff_date].any()
    tolerances = {"rtol": 0, "atol": 1e-12, "check_freq": False}
    assert_frame_equal(
        actual.weights.drop(columns="New")[:cutoff_date],
        expected.weights[:cutoff_date],
        **tolerances,
    )
    assert_frame_equal(
        actual.rebalances[:cutoff_date], expected.rebalances[:cutoff_date], **tolerances
    )
    assert_series_equal(actual.returns[:cutoff_date], expected.returns[:cutoff_date], **tolerances)
    assert_frame_equal(
        actual.baseline_returns[:cutoff_date], expected.baseline_returns[:cutoff_date], **tolerances
    )


@pytest.mark.parametrize("rebalance", ["daily", "weekly", "monthly", "quarterly", "annual"])
def test_portfolio_without_views_equals_benchmark(rebalance):
    result = run_backtest(views=(), rebalance=rebalance)
    index = CAPS.sum(axis=1).pct_change()
    assert_allclose(result.benchmark_returns, index[result.returns.index], atol=1e-14)
    assert_allclose(result.returns, result.benchmark_returns, atol=1e-14)
    assert result.rebalances.turnover.max() < 1e-14
    assert np.isnan(result.summary().information_ratio["portfolio"])
    assert "matched the benchmark" in repr(result)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "ewma", "half_life": "3m"},
        {"period": "week", "premium": "5%"},
        {"estimator": pd.DataFrame.cov},
    ],
)
def test_each_rebalance_matches_point_in_time_optimization(options):
    prices = PRICES.copy()
    prices.iloc[:100, 2] = prices.iloc[400:403, 0] = np.nan
    mandate = bl.Mandate(max_active="10%", cost="10bp", turnover="4%")
    dates = pd.date_range("2016-02-05", periods=6, freq="12W-FRI")
    views = [
        *VIEWS,
        "D trails E by 1% to 5%",
        "(A, B) beats C by 1%",
        "B beats market by 1%",
        "(D, E) returns 5% over cash",
    ]
    result = run_backtest(prices, views=views, mandate=mandate, rebalance=dates, **options)
    holdings, previous_date = None, dates[0]
    for date in dates:
        market = bl.Market.from_prices(prices, CAPS.loc[date], as_of=date, window="1y", **options)
        holdings = (
            market.weights
            if holdings is None
            else holdings * prices.loc[date] / prices.loc[previous_date]
        )
        portfolio = bl.optimize(
            bl.blend(market, views), mandate, holdings=holdings / holdings.sum()
        )
        assert_allclose(result.weights.loc[date], portfolio.weights, atol=1e-9)
        holdings, previous_date = portfolio.weights, date


@pytest.mark.parametrize(("monthly_return", "hit_rate"), [(0.02, 1), (0.001, 0)])
def test_hit_compares_outcome_with_prorated_equilibrium(monthly_return, hit_rate):
    """A premium of 6% a year is 0.5% a month."""
    values = simulated.simulate_returns(14, 2)[0]
    values[12:] = monthly_return
    prices = simulated.convert_to_prices(values, "ME")
    result = run_backtest(
        prices, "equal", ["market returns 12% over cash"], window=12, premium="6%"
    )
    assert result.views.equilibrium.item() == pytest.approx(0.06)
    assert result.views.hit_rate.item() == hit_rate


def test_baseline_returns_match_manual_calculation():
    result = run_backtest(
        mandate=bl.Mandate.unconstrained(), risk_aversion=20, risk_free="3%", estimator="sample"
    )
    first_date, second_date = result.weights.index[:2]
    window = PRICES.pct_change()[
        first_date - pd.DateOffset(years=1) + pd.Timedelta(days=1) : first_date
    ]
    mean_variance_weights = np.linalg.solve(20 * 252 * window.cov(), 252 * window.mean() - 0.03)
    asset_returns, cash_return = (
        PRICES.loc[second_date] / PRICES.loc[first_date] - 1,
        0.03 * (second_date - first_date).days / 365.25,
    )
    period_returns = (1 + result.baseline_returns[:second_date]).prod() - 1
    assert period_returns.equal_weights == pytest.approx(asset_returns.mean())
    assert period_returns.mean_variance == pytest.approx(
        mean_variance_weights @ asset_returns + (1 - mean_variance_weights.sum()) * cash_return
    )


def test_total_loss_gives_nan_for_baseline_and_error_for_portfolio():
    unconstrained_options = {"mandate": bl.Mandate.unconstrained(), "risk_aversion": 0.01}
    result = run_backtest(views=(), **unconstrained_options)
    assert result.summary().loc["mean_variance"].isna().all()
    assert "lost all of its value" in " ".join(repr(result).split())
    with pytest.raises(bl.InputError, match=r"on 20\d\d-\d\d-\d\d, .* lost all of its value"):
        run_backtest(**unconstrained_options)


def test_predicted_tracking_error_matches_realized_under_true_model():
    result = run_backtest(
        simulated.simulate_prices(3000, 5), "equal", mandate=bl.Mandate(tracking_error="1%")
    )
    row = result.summary().loc["portfolio"]
    assert row.predicted_tracking_error == pytest.approx(0.01, rel=1e-6)
    assert row.tracking_error == pytest.approx(0.01, rel=0.1)


def test_benchmark_resets_to_latest_target_weights():
    weights = CAPS.div(CAPS.sum(axis=1), axis=0).iloc[[330, 500]]
    result = run_backtest(caps=weights, views=())
    assert result.weights.index[0] == pd.Timestamp("2016-04-29")
    assert_allclose(result.benchmark_weights, weights.reindex(result.weights.index, method="ffill"))
    assert any("days old" in note and "target weights" in note for note in result.notes)


def test_market_caps_move_with_prices_between_their_dates():
    """The share counts are constant, so two rows of caps determine those of every date."""
    result = run_backtest(caps=CAPS.iloc[[330, 500]], views=())
    expected = CAPS.div(CAPS.sum(axis=1), axis=0).loc[result.weights.index]
    assert_allclose(result.benchmark_weights, expected)
    assert result.rebalances.turnover.max() < 1e-14
    assert any("days old" in note and "scaled" in note for note in result.notes)


def test_cash_weight_requires_risk_free():
    mandate = bl.Mandate(cash_bounds=("5%", "5%"))
    with pytest.raises(bl.InputError, match=r"cash weight is 5\.00% on .*risk_free=0"):
        run_backtest(mandate=mandate)
    assert_allclose(run_backtest(mandate=mandate, risk_free=0).rebalances.cash, 0.05)
    runs = bl.sweep(PRICES, CAPS, over={"mandate": [bl.Mandate(), mandate]}, window="1y")
    assert runs.error.str.contains("requires a cash rate").tolist() == [False, True]


def test_undated_caps_require_fixed_mix():
    for caps in CAPS.iloc[-1], CAPS.iloc[-1].to_dict(), CAPS.iloc[-1:]:
        with pytest.raises(bl.InputError, match="look-ahead bias"):
            run_backtest(caps=caps)
    result = run_backtest(caps={"A": 60, "B": 40}, views=(), fixed_mix=True)
    assert_allclose(result.weights, [[0.6, 0.4]] * len(result.weights))


def test_infeasible_error_names_date_and_constraints():
    caps = CAPS.copy()
    caps.loc["2016-08-15":, "A"] *= 20
    with pytest.raises(bl.InfeasibleError, match=r"on 2016-08-31, .*max_active") as error_info:
        run_backtest(caps=caps, mandate=bl.Mandate(max_active="5%", turnover="10%"))
    assert {"max_active", "turnover"} <= set(error_info.value.limits)


def test_start_end_and_expanding_window_select_dates():
    result = run_backtest(start="2016-06-01", end="2017-03-15", window=None)
    assert [str(d.date()) for d in (result.weights.index[0], result.returns.index[-1])] == [
        "2016-06-30",
        "2017-03-15",
    ]
    market = bl.Market.from_prices(PRICES, CAPS.loc["2017-02-28"], as_of="2017-02-28")
    assert_allclose(
        result.weights.iloc[-1], bl.optimize(bl.blend(market, VIEWS)).weights, atol=1e-9
    )


def test_result_is_isolated_from_mutation():
    prices, caps = PRICES.copy(), CAPS.copy()
    groups = pd.Series(list("xxyyy"), PRICES.columns)
    prices.iloc[:400, 4] = np.nan
    options = {"views": ["x beats y by 3%"], "mandate": bl.Mandate(group_active={"sector": "2%"})}
    expected = run_backtest(prices, caps, groups=groups, **options).summary()
    result = run_backtest(prices, caps, groups=groups, **options)
    prices.iloc[:], caps.iloc[:], groups.iloc[1] = 1.0, 1.0, "y"
    weights = result.weights
    weights.iloc[:] = 0.0
    assert_frame_equal(result.summary(), expected)
    engine = result._core.engine
    for array in (engine.ledger.weights, engine.benchmark_ledger.returns, engine.is_member):
        assert not array.flags.writeable


def test_price_jump_requires_accept_jumps():
    prices = PRICES.copy()
    prices.iloc[400:, 1] /= 2
    with pytest.raises(bl.InputError, match=r'(?s)2-for-1.*accept_jumps=\["B"\]'):
        run_backtest(prices)
    assert "B" in run_backtest(prices, accept_jumps=["B"]).weights


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windw": "1y"}, "Did you mean 'window'"),
        ({"window": "9y"}, "no rebalance after a window of 9y"),
        ({"window": 1}, "at least 2 are required"),
        ({"start": "2030-01-01"}, "after the last rebalance"),
        ({"rebalance": "often"}, "not a valid choice"),
        ({"prices": PRICES.iloc[::5], "rebalance": "daily"}, "prices are weekly"),
        ({"prices": PRICES.reset_index(drop=True)}, "requires dates"),
        ({"prices": PRICES.pct_change()}, "look like returns"),
        ({"caps": CAPS.assign(Z=1.0)}, "Z: is not in the prices"),
        ({"caps": CAPS.assign(B=-1.0)}, "B is -1 on 2015-01-01"),
        ({"caps": CAPS * 0}, "no asset has both a positive cap"),
        ({"fixed_mix": True}, "requires constant weights"),
        ({"views": [bl.View("AA beats B by 1%", start="2030-01-01")]}, "Did you mean 'A'"),
        ({"views": ["A returns 5%"]}, "needs the market's risk_free"),
        ({"risk_free": pd.Series(4.0, PRICES.index)}, '"4%"'),
        ({"mandate": bl.Mandate(max_weight={"Q": 0.1})}, "'Q' is not in"),
        ({"mandate": {"max_weight": 0.5}}, "expected a Mandate"),
    ],
)
def test_invalid_input_raises_input_error(options, message):
    with pytest.raises(bl.InputError, match=message):
        run_backtest(**options)


def test_industry_benchmark_matches_cap_weighted_returns(real_data):
    prices = bl.read_prices(real_data / "industries_monthly_prices.csv")
    caps = bl.read_caps(real_data / "industries_monthly_caps.csv")
    view = bl.View("HiTec beats Utils by 6%", start="1980-01-01")
    result = bl.backtest(prices, caps, [view], mandate=bl.Mandate(max_active="5%"), window="5y")
    cap_weights = caps.div(caps.sum(axis=1), axis=0).shift()
    market = (cap_weights * prices.pct_change()).sum(axis=1)["1931-08":]
    assert_allclose(result.benchmark_returns, market, atol=1e-14)
    assert_allclose(result.returns[:"1979"], market[:"1979"], atol=1e-12)
    # The US market lost over half in the year to mid-1932, and has since earned about 10% a year.
    row = result.summary().loc["benchmark"]
    assert 0.09 < row["return"] < 0.12
    assert row.drawdown < -0.5


def test_changing_index_membership_respects_mandate(real_data):
    prices = bl.read_prices(real_data / "sp500_with_gaps_prices.csv.gz")
    mandate = bl.Mandate(max_active="1%", turnover="5%", cost="10bp")
    views = ["AAPL beats XOM by 5%", "YHOO beats equilibrium by 3%"]
    result = bl.backtest(
        prices,
        "equal",
        views,
        mandate=mandate,
        window="1y",
        rebalance="quarterly",
        accept_jumps=True,
    )
    table = result.rebalances
    assert table.assets.between(450, 520).all()
    assert (table.turnover - table.forced).max() < 0.05 + 1e-9
    assert_allclose(result.weights.sum(axis=1), 1)
    has_recent_price = prices.ffill(limit=10).notna().loc[table.index]
    assert not result.weights[~has_recent_price].fillna(0).any(axis=None)


def test_risk_free_series_must_cover_backtest():
    def get_notes_text(rate_dates, **options):
        return " ".join(
            run_backtest(views=[], risk_free=pd.Series(0.03, rate_dates), **options).notes
        )

    assert "rates" not in get_notes_text(PRICES.index)
    last_date = f"{PRICES.index[299]:%Y-%m-%d}"
    with pytest.raises(bl.InputError, match=f'end="{last_date}"'):
        get_notes_text(PRICES.index[:300])
    assert "rates" not in get_notes_text(PRICES.index[:300], end=last_date)
    assert "caps and cash rates is on" in get_notes_text(
        PRICES.index[500:], start=PRICES.index[300]
    )


def test_listed_date_without_prices_moves_back_with_note():
    monthly_prices = PRICES.resample("ME").last()
    requested_dates = [monthly_prices.index[20] - pd.Timedelta(days=1), monthly_prices.index[25]]
    result = run_backtest(monthly_prices, "equal", [], rebalance=requested_dates)
    assert list(result.weights.index) == list(monthly_prices.index[[19, 25]])
    expected_suffix = (
        f"live then: {requested_dates[0]:%Y-%m-%d} to {monthly_prices.index[19]:%Y-%m-%d}."
    )
    assert any(note.endswith(expected_suffix) for note in result.notes)


@pytest.mark.parametrize(
    ("view", "expected_returns"),
    [("market returns 12%", [0.12, 0.09]), ("market returns 12% over cash", [0.12, 0.06])],
)
def test_view_performance_uses_total_or_excess_basis(view, expected_returns):
    """Cash earns 3% and the premium is 6%. The market earns 2% a month for 60 days."""
    values = simulated.simulate_returns(14, 2)[0]
    values[12:] = 0.02
    prices = simulated.convert_to_prices(values, "ME")
    result = run_backtest(prices, "equal", [view], window=12, premium="6%", risk_free="3%")
    outcome = 0.24 - ("over cash" in view) * 6 * 0.03 * 60 / 365.25
    performance = result.views[["forecast", "equilibrium", "outcome"]].iloc[0]
    assert performance.tolist() == pytest.approx([*expected_returns, outcome])

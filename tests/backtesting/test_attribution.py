"""What the views added, against separate backtests on the same dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import blacklitterman as bl
from blacklitterman.backtesting import attribution, schedule
from tests import simulated
from tests.backtesting.helpers import (
    build_subset_runner,
    compute_annual_return,
    compute_expected_contributions,
)

PRICES = simulated.simulate_prices(520, 5)
OPTIONS = {"window": "1y", "rebalance": "quarterly", "risk_free": "2%"}
VIEWS = [
    bl.View("A beats B by 6%", start="2016-05-11", end="2016-10-12"),
    bl.View("C returns 14%", confidence="70%"),
    bl.View.alphas({"B": "3%", "E": "-2%"}, start="2016-08-17"),
]
MONTHLY_PRICES = simulated.simulate_prices(37, 5, freq="ME")


def build_dated_views(view_count, month_count, dates=MONTHLY_PRICES.index[12:-1]):
    rng = np.random.default_rng(0)
    return [
        bl.View(
            "{} beats {} by {}%".format(*rng.permutation(list("ABCDE"))[:2], rng.integers(2, 9)),
            start=dates[index],
            end=dates[min(index + month_count, len(dates)) - 1],
        )
        for index in np.linspace(0, len(dates) - 1, view_count).astype(int)
    ]


def get_view_gap(result):
    returns = result.summary()["return"]
    return returns.portfolio - returns.no_views


def get_text(result):
    return " ".join(repr(result).split())


@pytest.mark.parametrize(
    "options",
    [
        {"mandate": bl.Mandate(max_weight="24%", min_weight={"D": "22%"})},
        {"mandate": bl.Mandate(cost="30bp", turnover="6%")},
        {"mandate": bl.Mandate(tracking_error="1%"), "predictive": True},
        {"objective": bl.MaxSharpe()},
        {"objective": bl.TargetRisk("25%")},
        {"objective": bl.Robust(0.52)},
        {"objective": bl.TargetReturn("4%")},
    ],
)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_contributions_equal_shapley_values_of_separate_backtests(options, has_gaps):
    prices, options = PRICES.copy(), OPTIONS | options
    if has_gaps:
        prices.loc["2016-06-20":"2016-06-30", "A"] = np.nan
        prices.loc["2016-09-01":, "E"] = np.nan
        options["mandate"] = bl.Mandate(cost="10bp", max_active="10%")
    result = bl.backtest(prices, "equal", VIEWS, **options)
    run_subset = build_subset_runner(result, prices, "equal", VIEWS, **options)
    assert_series_equal(
        result.summary().loc["no_views"],
        run_subset([]).summary().loc["portfolio"],
        check_names=False,
        atol=1e-12,
    )
    expected = compute_expected_contributions(run_subset, len(VIEWS))
    assert_allclose(result.views.contribution, expected, atol=1e-9)
    assert_allclose(result.contributions.sum(), expected, atol=1e-9)
    assert result.views.contribution.sum() == pytest.approx(get_view_gap(result), abs=1e-14)
    assert not result.contribution_errors.any()


def test_contributions_follow_log_return_gap_of_each_holding_period():
    result = bl.backtest(MONTHLY_PRICES, "equal", build_dated_views(3, 4), window=12)
    log_gaps = np.log((1 + result.returns) / (1 + result.benchmark_returns)).to_numpy()
    scale = (1 + result.summary()["return"].benchmark) / result.years
    # The scale of log returns differs between runs by their gap in annual return.
    assert_allclose(result.contributions.sum(axis=1), scale * log_gaps, rtol=0.05, atol=1e-14)
    assert_allclose(result.contributions.iloc[4:, 0], 0, atol=1e-14)
    assert_allclose(result.contributions.iloc[:11, 1], 0, atol=1e-14)


def test_run_without_views_keeps_rebalances_at_view_dates():
    result = bl.backtest(PRICES, "equal", VIEWS, **OPTIONS)
    assert pd.Timestamp("2016-05-11") in result.weights.index
    assert_allclose(result.baseline_returns.no_views, result.benchmark_returns, atol=1e-14)
    quarterly_returns = bl.backtest(PRICES, "equal", **OPTIONS).returns
    assert np.abs(result.baseline_returns.no_views - quarterly_returns).max() > 1e-6


@pytest.mark.parametrize(("max_cell_count", "pass_count"), [(10**6, 1), (0, 3)])
def test_runs_share_estimates_and_start_on_first_read(monkeypatch, max_cell_count, pass_count):
    monkeypatch.setattr(schedule, "_MAX_CACHED_CELL_COUNT", max_cell_count)
    windows = []

    def estimate_covariance(returns):
        windows.append(returns)
        return returns.cov()

    result = bl.backtest(PRICES, "equal", VIEWS, estimator=estimate_covariance, **OPTIONS)
    assert result.notes
    assert not {"attribution", "baseline_engines"} & vars(result._core).keys()
    result.summary()
    assert "attribution" not in vars(result._core)
    repr(result)
    assert len(windows) == pass_count * len(result.weights)


@pytest.fixture(scope="module")
def exact_result():
    """Seven overlapping views, on few enough dates for all 128 subsets."""
    views = build_dated_views(7, 3, MONTHLY_PRICES.index[12:20])
    arguments = MONTHLY_PRICES[:21], "equal", views
    options = {"window": 12, "mandate": bl.Mandate(max_active="10%")}
    return bl.backtest(*arguments, **options).views.contribution, arguments, options


def test_sampled_contributions_are_within_their_errors(monkeypatch, exact_result):
    expected, arguments, options = exact_result
    monkeypatch.setattr(attribution, "_MAX_RUN_COUNT", 100)
    result = bl.backtest(*arguments, **options)
    errors = result.contribution_errors
    assert errors.max() > 1e-6
    # An error from 8 pairs of orders has 7 degrees of freedom, whose 99.5% quantile is 3.5.
    assert ((result.views.contribution - expected).abs() <= 3.5 * errors + 1e-5).all()
    assert result.views.contribution.sum() == pytest.approx(expected.sum(), abs=1e-14)
    assert "Sampling error" in get_text(result)
    assert "16 sampled orders" in get_text(result)


def test_grouped_views_match_exact_values_to_second_order(monkeypatch, exact_result):
    expected, arguments, options = exact_result
    monkeypatch.setattr(attribution, "_MAX_RUN_COUNT", 32)
    result = bl.backtest(*arguments, **options)
    assert "tested in 5 groups" in get_text(result)
    # Without costs the split of log returns is exact, and only their compounding is approximate.
    assert_allclose(result.views.contribution, expected, atol=0.02 * expected.abs().max())
    assert result.views.contribution.sum() == pytest.approx(expected.sum(), abs=1e-14)


@pytest.mark.parametrize("month_count", [1, 24])
def test_run_count_is_bounded_with_hundreds_of_views(monkeypatch, month_count):
    monkeypatch.setattr(attribution, "_MAX_RUN_COUNT", 16)
    views, mandate = build_dated_views(200, month_count), bl.Mandate(max_active="5%", cost="10bp")
    result = bl.backtest(MONTHLY_PRICES, "equal", views, window=12, mandate=mandate)
    assert result.views.contribution.sum() == pytest.approx(get_view_gap(result), abs=1e-13)
    assert len(result._core.attribution.run_returns) <= 16
    assert not result.contributions.iloc[:-1, -1].abs().gt(1e-12).any()
    assert "the most" not in get_text(result)
    assert "the 30 largest contributions of 200" in get_text(result)


def test_run_without_views_takes_least_turnover_that_is_feasible():
    """The view sells A before the benchmark does, which the turnover limit alone cannot follow."""
    dates = MONTHLY_PRICES.index[[12, 16]]
    weights = pd.DataFrame([[0.4, 0.6], [0.1, 0.9]], dates, ["A", "B"])
    prices = MONTHLY_PRICES.iloc[:18, :2]
    mandate = bl.Mandate(max_active="20%", turnover="5%")
    result = bl.backtest(prices, weights, "B beats A by 60%", window=12, mandate=mandate)
    with pytest.raises(bl.InfeasibleError):
        bl.backtest(prices, weights, window=12, mandate=mandate)
    assert result._core.ledgers["no_views"].weights[-1] == pytest.approx([0.3, 0.7], abs=1e-6)
    assert result.views.contribution.item() == pytest.approx(get_view_gap(result))
    assert "nearest feasible" in get_text(result)


def test_subset_without_maximum_sharpe_ratio_takes_default_objective():
    views = ["market returns -30% over cash", bl.View("market returns 9% over cash", confidence=1)]
    result = bl.backtest(MONTHLY_PRICES, "equal", views, window=12, objective=bl.MaxSharpe())
    assert result.views.contribution.sum() == pytest.approx(get_view_gap(result), abs=1e-14)
    assert "nearest feasible" in get_text(result)


def test_run_without_views_takes_highest_return_if_target_is_infeasible():
    prices, options = MONTHLY_PRICES[:16], {"window": 12, "risk_free": "2%"}
    view = bl.View("A returns 40%", confidence=1)
    result = bl.backtest(prices, "equal", view, objective=bl.TargetReturn("30%"), **options)
    market = bl.Market.from_prices(prices[:13], "equal", **options)
    assert_allclose(
        result._core.ledgers["no_views"].weights[0],
        market.equilibrium == market.equilibrium.max(),
        atol=1e-6,
    )
    assert result.views.contribution.item() == pytest.approx(get_view_gap(result))
    assert "nearest feasible" in get_text(result)


def test_total_loss_of_subset_gives_nan_contributions():
    views = ["A beats B by 90%", "B beats A by 90%", "C beats D by 1%"]
    options = {"mandate": bl.Mandate.unconstrained(), "risk_aversion": 0.1, "window": 12}
    result = bl.backtest(MONTHLY_PRICES, "equal", views, **options)
    assert result.views.contribution.isna().all()
    assert np.isfinite(get_view_gap(result))
    assert "a run on fewer views failed: it lost all of its value" in get_text(result)
    assert bl.charts.view_contributions(result).data


@pytest.fixture
def run_sectors(real_data):
    prices = bl.read_prices(real_data / "sector_etf_daily_prices.csv")
    weights = pd.read_csv(real_data / "sector_etf_universe.csv", index_col=0).weight
    common = {"fixed_mix": True, "window": "1y", "risk_free": "4%", "premium": "5%"}
    return lambda views, **options: bl.backtest(prices, weights, views, **common, **options)


def test_view_is_not_credited_with_effect_of_weight_cap(run_sectors):
    mandate = bl.Mandate(max_weight="25%")
    result = run_sectors("XLK beats XLC by 2%", mandate=mandate)
    returns = (result.returns, run_sectors([], mandate=mandate).returns)
    expected = np.subtract(*(compute_annual_return(series, result.years) for series in returns))
    assert expected < 0
    assert result.views.contribution.item() == pytest.approx(expected)
    assert f"The view subtracted {-expected:.2%} a year" in get_text(result)


@pytest.mark.parametrize(
    ("confidence", "options"),
    [
        ("50%", {"objective": bl.MinVariance()}),
        ("0.01%", {"mandate": bl.Mandate(min_weight="5%")}),
        ("0.01%", {"mandate": bl.Mandate(cost="20bp")}),
    ],
)
def test_view_that_moves_no_weight_adds_nothing(run_sectors, confidence, options):
    result = run_sectors(bl.View("XLK beats XLP by 6%", confidence=confidence), **options)
    assert result.views.contribution.item() == pytest.approx(0, abs=5e-5)
    assert "The view added nothing" in get_text(result)


def test_verdict_follows_compound_return_not_arithmetic_mean(run_sectors):
    result = run_sectors("XLF beats XLV by 6%")
    final_gap = (1 + result.returns).prod() / (1 + result.benchmark_returns).prod() - 1
    assert final_gap < 0 < result.summary().active_return.portfolio
    assert "trailed the benchmark" in get_text(result)
    assert f"ended {-final_gap:.1%} behind" in get_text(result)

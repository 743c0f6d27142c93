"""The claims of the backtest report against separate runs, and its figures against its files."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import blacklitterman as bl
from blacklitterman.backtesting.tables import TABLE_BUILDERS
from blacklitterman.io.writers import encode_csv
from blacklitterman.reporting.html.backtest_report import render_backtest_report
from blacklitterman.reporting.plots.backtest import build_sweep_chart
from tests import simulated
from tests.backtesting.helpers import (
    average_over_orders,
    build_subset_runner,
    compute_annual_return,
    compute_expected_contributions,
)

VIEW_SETS = {
    "none": [],
    "expired": [bl.View("A beats B by 6%", end="2001-01-01")],
    "one": ["B returns 4% to 14%"],
    "mixed": [
        bl.View("A beats B by 6%", confidence="60%", name="Quality", start="2016-06-15"),
        bl.View("C returns at most 1%", stdev="3%", end="2016-12-31"),
        bl.View.alphas({"A": "0.1%", "B": "-1%", "D": "3%", "E": "-2%"}),
    ],
    "ordinal": ["D > E > A", "C beats B"],
}
STRATEGIES = {
    "default": {},
    "cap": {"mandate": bl.Mandate(max_weight={"A": "12%"}, cash_bounds=(0, "10%"))},
    "costs": {"mandate": bl.Mandate(cost="40bp", turnover="8%")},
    "prior": {
        "risk_aversion": 3,
        "prior_returns": dict(zip("ABCDE", [0.09, 0.06, 0.08, 0.05, 0.07], strict=True)),
    },
    "min_variance": {"objective": bl.MinVariance()},
    "max_sharpe": {"objective": bl.MaxSharpe(), "mandate": bl.Mandate(max_active="5%")},
    "target_risk": {"objective": bl.TargetRisk("30%")},
}
# An identifier with an underscore, a call, a class name, an exponent or a missing value.
PYTHON_NAME_PATTERN = r"\w_\w|\w\(|\b[A-Z][a-z]+[A-Z]|\de-\d|\b(nan|None|inf)\b"


def extract_text(page):
    body = page[page.index("<body") : page.index('<script type="application/json"')]
    return " ".join(html.unescape(re.sub(r"<noscript>.*</noscript>|<[^>]+>", " ", body)).split())


def assert_significance_claim(text, returns, baseline_returns):
    differences = np.log((1 + returns) / (1 + baseline_returns))
    differences = differences[differences.abs() > 1e-9]
    if len(differences) < 2:
        assert "too few returns" in text
        return
    p_value = stats.ttest_1samp(differences, 0).pvalue
    verb, frequency = re.search(r"That (.+?) luck: .*? as large (.+?)% of", text).groups()
    assert verb == ("is unlikely to be" if p_value < 0.05 else "could be")
    if p_value < 0.01:
        assert frequency == "under 1"
    else:
        assert float(frequency) == pytest.approx(100 * p_value, abs=0.5)


@pytest.mark.parametrize("view_set", VIEW_SETS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_claim_matches_separate_runs(view_set, strategy):
    views, options = VIEW_SETS[view_set], STRATEGIES[strategy] | {"window": 12, "risk_free": "2%"}
    prices = simulated.simulate_prices(27, 5, freq="ME")
    result = bl.backtest(prices, "equal", views, **options)
    text = extract_text(render_backtest_report(result))
    run_subset = build_subset_runner(result, prices, "equal", views, **options)
    returns, returns_without_views = run_subset(range(len(views))).returns, run_subset([]).returns
    benchmark_returns = prices.pct_change().mean(axis=1)[returns.index]
    portfolio, no_views, benchmark = (
        compute_annual_return(series, len(series) / 12)
        for series in (returns, returns_without_views, benchmark_returns)
    )
    assert not re.search(PYTHON_NAME_PATTERN, text)

    if abs(gap := portfolio - benchmark) < 5e-5:
        assert f"matched the benchmark, at {portfolio:.2%}" in text
    else:
        verb, side = ("beat", "ahead") if gap > 0 else ("trailed", "behind")
        pattern = (
            rf"portfolio {verb} the benchmark by {abs(gap):.2%} a year, and ended (.+?)% {side}"
        )
        final_gap = (1 + returns).prod() / (1 + benchmark_returns).prod() - 1
        assert float(re.search(pattern, text)[1]) == pytest.approx(100 * abs(final_gap), abs=0.05)

    if view_set in ("none", "expired"):
        assert not re.search("From the views|Contribution|No views", text)
        if abs(gap) >= 5e-5:
            assert_significance_claim(text, returns, benchmark_returns)
        assert ("Active weights" in text) == (strategy not in ("default", "max_sharpe"))
        return
    if abs(gap := portfolio - no_views) < 5e-5:
        assert "added nothing" in text
    else:
        assert f"{'added' if gap > 0 else 'subtracted'} {abs(gap):.2%} a year" in text
        assert_significance_claim(text, returns, returns_without_views)
    if abs(gap := no_views - benchmark) < 5e-5:
        assert "would have" not in text
    else:
        verb = "beaten" if gap > 0 else "trailed"
        causes = re.search(rf"have {verb} the benchmark by {abs(gap):.2%} a year: (.+?)\.", text)[1]
        assert ("objective" in causes) == ("objective" in options)
        assert ("limits" in causes) == ("mandate" in options)
        assert ("prior" in causes) == (strategy == "prior")
        assert ("costs" in causes) == (strategy == "costs")
    contributions = compute_expected_contributions(run_subset, len(views))
    for verb, values in (("added", contributions), ("subtracted", -contributions)):
        claim = re.search(rf"View (\d) \([^)]+\) {verb} the most, (\S+)", text)
        if len(views) > 1 and values.max() >= 5e-5:
            assert claim.groups() == (str(values.argmax() + 1), f"{values.max():.2%}")
        else:
            assert claim is None


def test_perfect_foresight_is_unlikely_to_be_luck():
    prices = simulated.simulate_prices(40, 5, freq="ME")
    views = [
        bl.View.alphas(row / 10, start=date, end=date)
        for date, row in prices.pct_change().shift(-1).iloc[12:-1].iterrows()
    ]
    result = bl.backtest(prices, "equal", views, window=12)
    text = extract_text(render_backtest_report(result))
    assert "unlikely to be luck" in text
    assert "hindsight" not in text
    assert_significance_claim(text, result.returns, result.benchmark_returns)


def test_views_are_numbered_with_words_confidence_and_dates():
    prices = simulated.simulate_prices(27, 5, freq="ME")
    result = bl.backtest(prices, "equal", VIEW_SETS["mixed"], window=12, risk_free="2%")
    text = extract_text(render_backtest_report(result))
    first, second, third = (
        f"{value:+z.2%}".replace("+0.00", "0.00") for value in result.views.contribution
    )
    assert f"1. Quality: A beats B by 6% {first} 60% from 2016-06-15" in text
    assert f"2. C returns at most 1% {second} sd 3.0% until 2016-12-31" in text
    assert f"3. alphas on 4 assets (D +3.0%, E -2.0%, B -1.0% and 1 more) {third} 50% thr" in text


def test_report_lists_every_one_of_many_views():
    prices = simulated.simulate_prices(54, 5, freq="ME")
    views = [bl.View("A beats B by 4%", start=date, end=date) for date in prices.index[12:-1]]
    text = extract_text(render_backtest_report(bl.backtest(prices, "equal", views, window=12)))
    for number, view in enumerate(views, 1):
        assert re.search(rf" {number}\. A beats B by 4% \S+ 50% {view.start} to {view.end}", text)


def test_sweep_of_sixty_runs_fits_on_page_and_shows_no_python_name():
    prices = simulated.simulate_prices(15, 5, freq="ME")
    over = {
        "mandate": [bl.Mandate(max_active=0.05), bl.Mandate(cash_bounds=(0, 0.1))],
        "objective": [None, bl.MinVariance()],
        "max_weight": [0.1, 0.3, None],
        "confidence": [0.1, 0.3, 0.5, 0.7, 0.9],
    }
    arguments, options = (prices, "equal", "A beats B by 4%"), {"window": 12, "risk_free": 0}
    runs = bl.sweep(*arguments, over=over, **options)
    text = extract_text(render_backtest_report(bl.backtest(*arguments, **options), runs))
    assert not re.search(PYTHON_NAME_PATTERN, text)
    assert "could not be completed (20 in all)" in text
    chart = build_sweep_chart(runs)
    assert chart.data[0]["x"] == list(range(1, 61))
    assert chart.height < 450  # Half of the printable height of a Letter page, in pixels.


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    prices, directory = simulated.simulate_prices(480, 5), tmp_path_factory.mktemp("backtest")
    mandate = bl.Mandate(cost="10bp", max_weight="25%", cash_bounds=(0, "20%"))
    options = {"window": "1y", "risk_free": "2%", "mandate": mandate}
    result = bl.backtest(prices, prices * [5, 4, 3, 2, 1], VIEW_SETS["mixed"], **options)
    for name, build_table in TABLE_BUILDERS.items():
        (directory / name).write_bytes(encode_csv(build_table(result)))
    return {name: pd.read_csv(directory / name, index_col=0) for name in TABLE_BUILDERS}


@pytest.mark.parametrize(
    ("strategy", "table_name", "cost_rate"),
    [
        ("portfolio", "weights", 0.001),
        ("no_views", "no_views_weights", 0.001),
        ("benchmark", "benchmark_weights", 0),
    ],
)
def test_files_give_returns_and_turnover_from_weights(tables, strategy, table_name, cost_rate):
    weights, returns = tables[table_name], tables["returns"][strategy]
    positions = weights * (1 + tables["asset_returns"])
    growth = positions.sum(axis=1) + (1 - weights.sum(axis=1)) * (
        1 + tables["rebalances"].cash_return
    )
    holdings = positions.div(growth, axis=0).shift()
    holdings.iloc[0] = tables["benchmark_weights"].iloc[0]
    traded = (weights - holdings).abs().sum(axis=1)
    period_growth = (1 + returns).groupby(weights.index.searchsorted(returns.index)).prod()
    assert_allclose(period_growth, growth * (1 - cost_rate * traded))
    summary = tables["summary"].loc[strategy]
    assert summary.turnover == pytest.approx(traded.sum() / 2 / summary.years, abs=1e-12)


@pytest.mark.parametrize(
    "strategy", ["portfolio", "no_views", "benchmark", "equal_weights", "mean_variance"]
)
def test_files_give_every_figure_of_summary(tables, strategy):
    summary, returns = tables["summary"].loc[strategy], tables["returns"][strategy]
    years, active_returns = summary.years, returns - tables["returns"].benchmark
    frequency, values = len(returns) / years, (1 + returns).cumprod()
    rebalances = (
        tables["rebalances"]
        if strategy == "portfolio"
        else tables["baseline_rebalances"].loc[strategy]
    )
    period_lengths = np.bincount(tables["weights"].index.searchsorted(returns.index) - 1)
    variance = np.average(rebalances.predicted_tracking_error**2, weights=period_lengths)
    tracking_error = active_returns.std() * frequency**0.5
    ratio = active_returns.sum() / years / (tracking_error or np.nan)
    expected = {
        "return": compute_annual_return(returns, years),
        "volatility": returns.std() * frequency**0.5,
        "drawdown": (values / values.cummax().clip(lower=1)).min() - 1,
        "active_return": active_returns.sum() / years,
        "predicted_tracking_error": 0 if strategy == "benchmark" else variance**0.5,
        "tracking_error": tracking_error,
        "information_ratio": ratio,
        "information_ratio_error": ((1 + ratio**2 / 2 / frequency) / years) ** 0.5,
        "turnover": rebalances.turnover.sum() / years,
        "costs": rebalances.cost.sum() / years,
        "years": years,
    }
    assert summary.to_dict() == pytest.approx(expected, nan_ok=True)


def test_files_give_every_figure_of_views(tables):
    views, subset_returns = tables["views"], tables["view_subsets"]["return"]
    returns = dict(zip(subset_returns.index.fillna(""), subset_returns, strict=True))
    expected = average_over_orders(
        lambda indices: returns[" ".join(str(index + 1) for index in sorted(indices))], len(views)
    )
    assert_allclose(views.contribution, expected)
    assert_allclose(tables["contributions"].sum(), expected)
    frequency = len(tables["returns"]) / tables["summary"].years.iloc[0]
    for number, periods in tables["view_periods"].groupby("number"):
        view, counts = views.set_index("number").loc[number], periods.return_count
        assert view.rebalances == len(periods)
        assert view.forecast == pytest.approx(np.average(periods.forecast, weights=counts))
        assert view.equilibrium == pytest.approx(np.average(periods.equilibrium, weights=counts))
        assert view.outcome == pytest.approx(periods.outcome.sum() / counts.sum() * frequency)
        assert view.hit_rate == pytest.approx(periods.hit.mean())

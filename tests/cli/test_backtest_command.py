"""``bl backtest``, its files and its charts."""

import json
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from blacklitterman.reporting.html.backtest_report import render_backtest_report
from tests import simulated
from tests.cli import commands

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples" / "backtest"


@pytest.fixture
def spec_path(tmp_path):
    return Path(shutil.copytree(EXAMPLE_DIRECTORY, tmp_path / "example"), "simulated.toml")


def run_backtest(*arguments):
    return commands.run_cli("backtest", *arguments)


def replace_text(spec_path, old, new):
    assert old in spec_path.read_text()
    spec_path.write_text(spec_path.read_text().replace(old, new))


def test_example_files_match_script_output():
    prices, caps = runpy.run_path(EXAMPLE_DIRECTORY / "simulate.py")["simulate_market"]()
    assert_allclose(bl.read_prices(EXAMPLE_DIRECTORY / "simulated_prices.csv"), prices)
    assert_allclose(bl.read_caps(EXAMPLE_DIRECTORY / "simulated_caps.csv"), caps)


def test_command_output_matches_python_api(spec_path, tmp_path):
    output = run_backtest(spec_path, "--out", tmp_path / "out")
    assert output.exit_code == 0
    for expected_text in "Mean-variance", "Cobalt returns 4%", "Lapsed", "6 runs":
        assert expected_text in output.stdout
    spec = bl.load(spec_path)
    result = bl.backtest(
        bl.read_prices(EXAMPLE_DIRECTORY / "simulated_prices.csv"),
        bl.read_caps(EXAMPLE_DIRECTORY / "simulated_caps.csv"),
        spec.views(),
        mandate=bl.Mandate(max_active="8%", turnover="5%", cost="10bp"),
        risk_free="2%",
        groups=spec.settings.market.groups,
    )
    saved_weights = pd.read_csv(
        tmp_path / "out" / "backtest_weights.csv", index_col=0, parse_dates=True
    )
    assert_allclose(saved_weights, result.weights, atol=1e-15)
    assert list(saved_weights.index) == list(result.weights.index)
    assert len(pd.read_csv(tmp_path / "out" / "backtest_sweep.csv")) == 6
    assert (tmp_path / "out" / "backtest.html").read_text().count('class="plot"') == 9


def test_csv_header_escapes_formulas(tmp_path):
    prices = simulated.simulate_prices(20, 2, freq="ME").set_axis(["=1+1", "B"], axis=1)
    market = 'prices = "prices.csv"\nweights = "equal"\nwindow = 12'
    run_backtest(commands.write_spec(tmp_path, market=market, prices=prices), "--out", tmp_path)
    header = (tmp_path / "backtest_weights.csv").read_text().splitlines()[0]
    assert header.endswith(""","'=1+1","B\"""")


def test_results_are_independent_of_worker_count(spec_path):
    serial, parallel = (
        json.loads(run_backtest(spec_path, "--json", *options).stdout)
        for options in ([], ["--workers", 2])
    )
    assert serial == parallel
    assert serial["summary"]["benchmark"]["information_ratio"] is None
    assert len(serial["sweep"]) == 6


def test_constant_weights_require_fixed_mix(spec_path):
    names = ["Alder", "Birch", "Cobalt", "Delta", "Ember", "Fjord", "Garnet", "Helio"]
    replace_text(spec_path, 'caps = "simulated_caps.csv"', "")
    replace_text(
        spec_path,
        "[market]",
        f"[market]\nweights = {{ {', '.join(f'{name} = 1' for name in names)} }}",
    )
    output = run_backtest(spec_path)
    assert output.exit_code == 2
    assert "fixed_mix = true" in output.stderr
    replace_text(spec_path, "[backtest]", "[backtest]\nfixed_mix = true")
    replace_text(spec_path, 'turnover = "5%"', "")
    assert run_backtest(spec_path).exit_code == 0


def test_infeasible_rebalance_exits_with_code_3_and_writes_no_files(spec_path, tmp_path):
    replace_text(spec_path, "[mandate]", '[mandate]\nmax_weight = "15%"')
    output = run_backtest(spec_path, "--out", tmp_path / "out")
    assert output.exit_code == 3
    assert "on 2015-01-02" in output.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "views", [[], [bl.View("A beats B by 3%", name="<script>alert(1)</script>")]]
)
@pytest.mark.parametrize("month_count", [13, 40])
def test_report_escapes_names_and_supports_shortest_backtest(views, month_count):
    prices = simulated.simulate_prices(month_count, freq="ME").rename(columns={"C": "<img src=x>"})
    page = render_backtest_report(bl.backtest(prices, "equal", views, window="1y"))
    assert "<script>alert" not in page
    assert "<img src=x>" not in page


@pytest.mark.parametrize("views", [[], ["A beats B by 3%"]])
def test_each_chart_is_a_valid_figure_with_a_caption(views):
    prices, options = simulated.simulate_prices(40, freq="ME"), {"window": "1y"}
    result = bl.backtest(prices, "equal", views, **options)
    names = (
        "growth lead drawdown tracking_error turnover tilt_history view_record view_contributions"
    )
    figures = {name: getattr(bl.charts, name)(result) for name in names.split()}
    figures["sweep"] = bl.charts.sweep(
        bl.sweep(prices, "equal", views, over={"tau": [0.1, 1]}, **options)
    )
    assert all("caption" in figure.layout.meta for figure in figures.values())
    portfolio = next(line for line in figures["growth"].data if line.name == "Portfolio")
    assert portfolio.y[0] == 1
    assert portfolio.y[-1] == pytest.approx((1 + result.returns).prod(), rel=1e-5)


def test_check_accepts_backtest_only_spec():
    result = commands.run_cli("check", EXAMPLE_DIRECTORY / "simulated.toml")
    assert (result.exit_code, result.stderr) == (0, "")
    assert "125 rebalances from 02 January 2015" in result.text
    assert "Cobalt returns 4%: understood." in result.text


def test_tracking_error_chart_pairs_each_return_with_preceding_forecast():
    result = bl.backtest(
        simulated.simulate_prices(40, freq="ME"), "equal", ["A beats B by 3%"], window=12
    )
    predicted, realized = bl.charts.tracking_error(result).data
    # Each month has one rebalance, at its start, and one return.
    forecasts = result.rebalances.predicted_tracking_error.to_numpy()
    active = (result.returns - result.benchmark_returns).to_numpy()
    windows = [slice(max(stop - 12, 0), stop) for stop in range(1, len(active) + 1)]
    assert (predicted.name, realized.name) == ("Predicted", "Realised")
    assert predicted.x == realized.x == tuple(result.returns.index.strftime("%Y-%m-%d"))
    assert_allclose(
        predicted.y, [(forecasts[window] ** 2).mean() ** 0.5 for window in windows], rtol=1e-5
    )
    assert realized.y[:11] == (None,) * 11
    assert_allclose(
        realized.y[11:],
        [12**0.5 * active[window].std(ddof=1) for window in windows[11:]],
        rtol=1e-5,
    )


def test_sweep_chart_error_bars_are_two_standard_errors():
    columns = {"information_ratio": [0.4, -0.1], "information_ratio_error": [0.3, 0.25]}
    figure = bl.charts.sweep(pd.DataFrame(columns, pd.Index(["1y", "2y"], name="window")))
    (markers,) = figure.data
    assert (markers.x, markers.error_x.array) == ((0.4, -0.1), (0.6, 0.5))
    assert markers.y == figure.layout.yaxis.tickvals
    assert figure.layout.yaxis.ticktext == ("1y", "2y")

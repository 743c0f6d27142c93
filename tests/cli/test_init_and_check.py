"""``bl init`` and ``bl check``."""

import inspect
import re
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.cli.commands import MARKET, format_views, run_cli, run_json, write_spec

DATES = pd.bdate_range("2023-01-02", periods=300, name="Date")


def simulate_closes(seed=0):
    return pd.Series(100 * np.cumprod(1 + np.random.default_rng(seed).normal(0, 0.01, 300)), DATES)


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_weights(path, *weights):
    header, *rows = path.read_text(encoding="utf-8").splitlines()
    weighted_rows = [
        row.removesuffix(",,") + f",{weight}," for row, weight in zip(rows, weights, strict=True)
    ]
    path.write_text("\n".join([header, *weighted_rows]), encoding="utf-8")


def test_generated_spec_runs_after_weights_are_set(tmp_path):
    names = ["Nestlé, S.A.", "=1+1"]
    pd.DataFrame({name: simulate_closes(i) for i, name in enumerate(names)}).to_csv("my prices.csv")
    assert run_cli("init", "my prices.csv", "--out", "plan").exit_code == 0
    path, universe = tmp_path / "plan/spec.toml", tmp_path / "plan/universe.csv"
    assert "\n'=1+1," in universe.read_text(encoding="utf-8")
    assert "weight is missing" in run_cli("run", path).stderr
    write_weights(universe, 60, 40)
    assert run_json(path)["weights"] == pytest.approx(dict(zip(names, (0.6, 0.4), strict=True)))
    assert bl.load(path).mandate() == bl.Mandate(max_active="10%")
    assert "target mix" in path.read_text(encoding="utf-8")


def test_generated_spec_runs_with_all_settings_uncommented(tmp_path):
    pd.DataFrame({name: simulate_closes(i) for i, name in enumerate("ABCD")}).to_csv("prices.csv")
    run_cli("init", "prices.csv")
    write_weights(tmp_path / "universe.csv", 1, 1, 1, 1)
    (tmp_path / "holdings.csv").write_text("asset,value\nA,100")
    path = tmp_path / "spec.toml"
    path.write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", path.read_text()))
    assert len(bl.load(path).views()) == 2
    assert "trades" in run_json(path)


def test_init_in_price_directory_preserves_reader_options(tmp_path):
    for i, name in enumerate("AB"):
        simulate_closes(i).to_frame("Kurswert").assign(Umsatz=7).to_csv(f"{name}.csv")
    assert run_cli("init", ".", "--price-column", "Kurswert").exit_code == 0
    write_weights(tmp_path / "universe.csv", 3, 1)
    assert run_json("spec.toml")["weights"] == pytest.approx({"A": 0.75, "B": 0.25})


def test_init_overwrites_nothing_and_writes_nothing_on_an_error(tmp_path):
    simulate_closes().to_frame("A").to_csv("prices.csv")
    assert run_cli("init", "missing.csv").exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["prices.csv"]
    (tmp_path / "universe.csv").write_text("existing")
    assert "there already" in run_cli("init", "prices.csv").text
    (tmp_path / "spec.toml").write_text("existing")
    assert run_cli("init", "prices.csv").exit_code == 2
    assert {(tmp_path / name).read_text() for name in ("spec.toml", "universe.csv")} == {"existing"}


@pytest.fixture
def yahoo(monkeypatch):
    """A mock of the yfinance module that returns `responses` and records its calls."""
    responses, calls = {}, []

    def create_ticker(name):
        series, currency = responses.get(name, (simulate_closes()[:0], None))

        def get_history(**options):
            calls.append(options)
            if isinstance(series, Exception):
                raise series
            time_zone = "Asia/Tokyo" if name == "BND" else "America/New_York"
            is_frame = isinstance(series, pd.DataFrame)
            bars = series if is_frame else pd.DataFrame({"Close": 1.0, "Adj Close": series})
            return bars.tz_localize(time_zone)

        return SimpleNamespace(
            history=get_history, get_history_metadata=lambda: {"currency": currency}
        )

    monkeypatch.setitem(sys.modules, "yfinance", SimpleNamespace(Ticker=create_ticker))
    responses["VTI"] = simulate_closes(0), "GBP"
    return SimpleNamespace(responses=responses, calls=calls)


@pytest.mark.parametrize("distribution", ["Dividends", "Capital Gains"])
@pytest.mark.parametrize("adjustment", [1, 0.99])
def test_closes_copied_as_adjusted_closes_are_not_saved(tmp_path, yahoo, distribution, adjustment):
    closes = simulate_closes(1)
    bars = pd.DataFrame({"Close": closes, "Adj Close": closes, distribution: 0.0})
    bars.loc[closes.index[100], distribution] = 1.0
    bars.loc[closes.index[:100], "Adj Close"] *= adjustment
    yahoo.responses["BND"] = bars, "GBP"
    result = run_cli("init", "--tickers", "VTI", "BND")
    assert yahoo.calls[0]["actions"]
    is_rejected = "BND lists dividends, but its closes are not adjusted" in result.stderr
    assert is_rejected == (adjustment == 1) != (tmp_path / "prices.csv").exists()


def test_tickers_are_saved_as_adjusted_closes_by_local_date(tmp_path, yahoo):
    yahoo.responses["BND"] = simulate_closes(1)[50:], "GBp"
    assert run_cli("init", "--tickers", "vti", "BND").exit_code == 0
    expected = pd.DataFrame({"VTI": simulate_closes(0), "BND": simulate_closes(1)[50:]})
    saved = bl.read_prices("prices.csv")
    assert list(saved.index) == list(DATES)
    np.testing.assert_allclose(saved, expected, rtol=1e-7)
    write_weights(tmp_path / "universe.csv", 60, 40)
    assert run_json("spec.toml")["weights"] == pytest.approx({"VTI": 0.6, "BND": 0.4})


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((simulate_closes(1), "USD"), "GBP (VTI) and USD (BND)"),
        ((simulate_closes(1)[:0], None), "BND (no adjusted closes)"),
        ((simulate_closes(1) * np.nan, "GBP"), "BND (no adjusted closes)"),
        ((simulate_closes(1)[-3:], "GBP"), "BND (only 3"),
        ((simulate_closes(1)[:200], "GBP"), "BND (no data after 2023-10-06)"),
        ((simulate_closes(1).drop(DATES[100:140]), "GBP"), "BND (no data in the"),
        ((simulate_closes(1), None), "BND (no currency)"),
        ((RuntimeError("Too Many Requests"), None), "BND failed (Too Many Requests)"),
    ],
)
def test_mixed_currency_or_incomplete_response_writes_no_files(tmp_path, yahoo, response, message):
    yahoo.responses["BND"] = response
    result = run_cli("init", "--tickers", "VTI", "BND")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_existing_prices_file_prevents_download(tmp_path, yahoo):
    (tmp_path / "prices.csv").write_text("existing")
    assert run_cli("init", "--tickers", "VTI").exit_code == 2
    assert not yahoo.calls


def test_download_call_matches_installed_yfinance_signature(request):
    yfinance = pytest.importorskip("yfinance")
    signature = inspect.signature(yfinance.scrapers.history.PriceHistory.history)
    inspect.signature(yfinance.Ticker.get_history_metadata).bind(None)
    yahoo = request.getfixturevalue("yahoo")
    run_cli("init", "--tickers", "VTI")
    signature.bind(None, **yahoo.calls[0])
    assert yfinance.utils.is_valid_period_format(yahoo.calls[0]["period"])


def test_missing_yfinance_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    assert "blacklitterman[yahoo]" in run_cli("init", "--tickers", "VTI").stderr


def test_check_restates_views_and_limits(tmp_path):
    mandate = '[mandate]\nmax_weight = "60%"\nlimits = ["active Tech <= 5%"]'
    view_tables = format_views("Tech beats C by 0.1% per week", "A returns 10%")
    result = run_cli(
        "check", write_spec(tmp_path, view_tables, mandate, market=MARKET.replace("= 0", '= "3%"'))
    )
    assert (result.exit_code, result.stderr) == (0, "")
    assert "0.625 * A + 0.375 * B - C returns 5.20% a year" in result.text
    assert "A returns 7.00% a year over cash" in result.text
    assert "A + B is at most 85.00% (the benchmark has 80.00%)" in result.text
    assert "max_weight = 60%" in result.text


def test_check_reports_all_errors_without_valid_market(tmp_path):
    path = write_spec(
        tmp_path,
        "tua = 0.05",
        format_views("AA returns 8%", "B returns 8%"),
        '[[views]]\nfile = "views.csv"',
        '[mandate]\nmax_weight = 35\nlimits = ["Enrgy <= 10%", "A <= 50%", "B <= 20"]',
        '[optimize]\nobjective = "robst"\n[account]\nholdings = "holdings.csv"',
        covariance=",A,B,C\nA,.04\nB,oops,.02\nC,0,0,.01",
        views="view,confidence\nA returns 8%,60\nA beats Tec by 1%,",
        holdings="asset,shares,price\nA,5,",
    )
    result = run_cli("check", path)
    expected_locations = [
        *("spec.toml, market.tua", "covariance.csv, row 3", "spec.toml, views[1]"),
        *("views.csv, row 2", "views.csv, row 3", "holdings.csv", "spec.toml, mandate.max_weight"),
        *("spec.toml, limit 'Enrgy", "spec.toml, limit 'B <= 20'", "spec.toml, optimize.objective"),
    ]
    error_lines = re.findall(r"(?m)^\d+\. (.*)", result.stderr)
    assert result.exit_code == 2
    assert [
        line[: len(location)]
        for line, location in zip(error_lines, expected_locations, strict=True)
    ] == expected_locations


def test_check_detects_infeasible_mandate(tmp_path):
    assert run_cli("check", write_spec(tmp_path, '[mandate]\nmax_weight = "30%"')).exit_code == 3


def test_check_restates_wordings_in_standard_form(tmp_path):
    mandate = '[mandate]\nlimits = ["Tech within ±5% of benchmark"]'
    view_tables = format_views(
        "We expect A not to outperform C", "View 2: B will return 7% CAGR with 70% confidence"
    )
    result = run_cli("check", write_spec(tmp_path, view_tables, mandate))
    assert (result.exit_code, result.stderr) == (0, "")
    assert "read as “A beats C by at most 0%”" in result.text
    assert "View 2: read as “B returns 7% compound”, at a confidence of 70%" in result.text
    assert "arithmetic or 7.0% compound" in result.text
    assert "read as “-5% <= active Tech <= 5%”" in result.text

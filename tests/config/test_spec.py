"""The spec's keys, the spec Spec, and the examples."""

import json
import os
import runpy
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from blacklitterman.datasets.sector_etfs import build_comparison, build_posterior, load_moments
from tests.cli.commands import (
    EXAMPLES,
    MARKET,
    UNCONSTRAINED,
    capture_run_error,
    format_views,
    is_close,
    run_cli,
    run_json,
    write_spec,
)

BASE_VIEW = format_views("A returns 10%")
ACCOUNT = '[account]\nholdings = "holdings.csv"\n'


def test_example_matches_he_litterman_table_5():
    weights = list(run_json(EXAMPLES / "he_litterman.toml")["weights"].values())
    assert weights == pytest.approx([0.015, 0.419, -0.034, 0.336, 0.11, -0.082, 0.188], abs=5e-4)


def test_example_matches_idzorek_table_6():
    weights = list(run_json(EXAMPLES / "idzorek.toml")["weights"].values())
    published = [0.2988, 0.1559, 0.0935, 0.1482, 0.0104, 0.0165, 0.2781, 0.0349]
    # The tolerance is half the last published digit, plus the effect of the rounded inputs.
    assert weights == pytest.approx(published, abs=2.2e-4)


def test_sector_example_matches_published_values_from_files_and_package():
    published = [17.26, 20.13, 15.63, 19.36, 18.23, 27.64, 7.42, 10.7, 13.32, 24.36]
    from_files = bl.load(EXAMPLES / "sector_etfs.toml").posterior()
    for posterior in (from_files, build_posterior()):
        assert list(100 * posterior.excess_returns.sort_index()) == pytest.approx(
            published, abs=0.03
        )
        portfolios = build_comparison(posterior)
        mean_variance = portfolios["Mean-variance"]
        assert [
            mean_variance.min(),
            mean_variance.max(),
            mean_variance.abs().sum(),
        ] == pytest.approx([-1.09, 1.88, 5.18], abs=0.01)
        assert portfolios["Black-Litterman"].abs().sum() == pytest.approx(2.19, abs=0.01)


def test_simulated_returns_match_example_moments_and_script_output():
    weekly_returns = pd.read_csv(EXAMPLES / "sector_etf_weekly.csv", index_col="Date")
    assets, covariance, week_count = load_moments()
    assert len(weekly_returns) == week_count == 310
    np.testing.assert_allclose(weekly_returns.mean(), assets["mean"], atol=1e-9)
    np.testing.assert_allclose(weekly_returns.cov(), covariance, atol=1e-9)
    script = runpy.run_path(str(EXAMPLES / "make_sector_etf_weekly.py"))
    np.testing.assert_allclose(script["simulate_returns"](), weekly_returns, atol=1e-9)


def test_demo_compares_four_portfolios():
    result = run_cli("demo")
    assert result.exit_code == 0
    assert "Benchmark Mean-variance Black-Litterman Long-only" in result.text
    assert "from -109% to 188%" in result.text


def test_cold_start_skips_slow_imports_and_supports_ascii_stdout(tmp_path):
    path = write_spec(tmp_path, '[[views]]\nview = "A returns 10%"\nname = "Nestlé \\u001b[2J"')
    command = [sys.executable, "-X", "importtime", "-m", "blacklitterman", "run", path]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    process = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert "Nestl?" in process.stdout
    assert "\x1b" not in process.stdout
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert not modules & {
        "plotly",
        "jinja2",
        "starlette",
        "pymc",
        "dask",
        "scipy.stats",
        "yfinance",
    }


def test_solver_error_exits_with_code_4(tmp_path, monkeypatch):
    def raise_solver_error(*args, **options):
        raise bl.SolverError("no answer passed verification.")

    monkeypatch.setattr("blacklitterman.config.spec.optimize", raise_solver_error)
    assert (
        capture_run_error(write_spec(tmp_path), exit_code=4)
        == "Error: spec.toml: no answer passed verification.\n"
    )


def test_reader_notes_appear_in_output(tmp_path):
    path = write_spec(
        tmp_path,
        '[[views]]\nfile = "views.csv"',
        ACCOUNT,
        universe="asset,cap\nA,5\nB,3\nC,2\nTotal,10",
        views="view,why\nA returns 10%,cheap",
        holdings="asset,value\nA,90\nCash balance,10",
    )
    assert "'Total'" in " ".join(bl.load(path).market().notes)
    for output in (run_cli("run", path).text, " ".join(run_json(path)["notes"])):
        assert all(label in output for label in ("'Total'", "'why'", "'Cash balance'"))


def test_factor_model_matches_dense_covariance(tmp_path):
    exposures = pd.DataFrame({"Market": [1.2, 1.0, 0.4], "Value": [-0.5, 0.2, 1.0]}, list("ABC"))
    factor_covariance = pd.DataFrame(
        [[0.02, 0.001], [0.001, 0.004]], exposures.columns, exposures.columns
    )
    specific_variance = pd.Series([0.01, 0.005, 0.002], exposures.index, name="specific_variance")
    dense = run_json(
        write_spec(
            tmp_path,
            BASE_VIEW,
            covariance=exposures @ factor_covariance @ exposures.T + np.diag(specific_variance),
        )
    )
    keys = 'exposures = "x.csv"\nfactor_covariance = "f.csv"\nspecific_variance = "x.csv"'
    market = MARKET.replace('covariance = "covariance.csv"', keys)
    results = run_json(
        write_spec(
            tmp_path,
            BASE_VIEW,
            market=market,
            x=exposures.join(specific_variance),
            f=factor_covariance.rename(str.lower),
        )
    )
    assert results["weights"] == pytest.approx(dense["weights"], abs=1e-9)


def test_market_accepts_inline_weights_groups_and_units(tmp_path):
    market = """
        covariance = "covariance.csv"
        unit = "percent"
        period = "quarter"
        weights = { A = 5, B = 3, C = 2 }
        groups = { region = { A = "US", B = "US", C = "EU" } }
    """
    covariance = ",A,B,C\nA,100\nB,30,56.25\nC,5,7.5,25"
    mandate = '[mandate]\ngroup_active = { region = "2%" }'
    path = write_spec(
        tmp_path,
        format_views("EU returns 9% over cash"),
        mandate,
        market=market,
        covariance=covariance,
    )
    results = run_json(path)
    assert is_close(results["volatilities"], (0.2, 0.15, 0.1))
    assert results["weights"]["C"] == pytest.approx(0.22)


@pytest.mark.parametrize(
    ("keys", "objective"),
    [
        ('objective = "max_sharpe"', bl.MaxSharpe()),
        ('objective = "MinVariance"', bl.MinVariance()),
        ('objective = "target_risk"\nvolatility = "12%"', bl.TargetRisk("12%")),
        ('objective = "robust"\np = 0.6', bl.Robust(0.6)),
    ],
)
def test_objective_and_constraints_are_passed_to_optimizer(tmp_path, market, keys, objective):
    mandate = """
        [mandate]
        long_only = false
        min_weight = "-10%"
        max_weight = { A = "55%" }
        max_active = 0.45
        limits = ["B >= 10%"]
        tracking_error = "9%"
        turnover = "60%"
        gross = 1.2
        cash_bounds = ["2%", "2%"]
        cost = "20bp"
        holding_years = 2
    """
    holdings = "asset,weight\nA,40%\nB,40%\nC,20%"
    path = write_spec(
        tmp_path, BASE_VIEW, mandate, f"[optimize]\n{keys}", ACCOUNT, holdings=holdings
    )
    expected = bl.optimize(
        bl.blend(market, "A returns 10%"),
        bl.Mandate(**tomllib.loads(mandate)["mandate"]),
        objective=objective,
        holdings={"A": 0.4, "B": 0.4, "C": 0.2},
    )
    assert run_json(path)["weights"] == pytest.approx(expected.weights.to_dict(), abs=1e-9)


@pytest.mark.parametrize(
    ("account", "holdings", "orders", "expected_text"),
    [
        (ACCOUNT + "cash = 200", "asset,value\nA,700\nB,100", (-200, 200, 200), "A sell -200.00"),
        (ACCOUNT, "asset,weight\na,70%\nb,10%", (-0.2, 0.2, 0.2), "A sell -20.00%"),
        ("[account]\ncash = 1000", "", (500, 300, 200), "C buy +200.00"),
        (ACCOUNT + "lots = 4", "asset,shares,price\nA,100,1\nB,0,1\nC,0,1", None, "Shares"),
    ],
)
def test_trades_use_unit_of_holdings(tmp_path, account, holdings, orders, expected_text):
    path = write_spec(tmp_path, account, holdings=holdings)
    trades = run_json(path)["trades"]
    assert expected_text in run_cli("run", path).text
    if orders:
        assert is_close(trades["value"], orders, 1e-9)
        assert "shares" not in trades
    else:
        assert all(shares and shares % 4 == 0 for shares in trades["shares"].values())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("tau = true", "market.tau: must be a number, without quotes, not true"),
        ('window = "3y"', "window would have no effect on covariance"),
        ('prices = "p.csv"', "one risk source is required, but prices and covariance are set"),
        ('weights = "equal"', "one of universe and weights, but both are set"),
        ('[mandate]\nexclude = ["A"]', "belongs under [market]"),
        ("[mandate]\nmax_weight = { 7203.T = 0.5 }", '"BRK.B" = '),
        ("[mandate]\nmax_weight = 35%", "line 7: cannot parse 'max_weight = 35%'"),
        ("[mandate]\nmax_weight = “35%”", "straight quotes"),
        (UNCONSTRAINED + '\nmax_weight = "50%"', "cannot be combined with max_weight"),
        ('[views]\nview = "A returns 8%"', "double brackets"),
        (
            "[[views]]\nconfidence = 0.5",
            "views[1]: exactly one view definition is required, but none",
        ),
        ("[[views]]\npicks = { A = 1 }", "picks and target require each other"),
        ('[[views]]\nfile = "v.csv"\nconfidence = 0.5', "confidence cannot be combined with file"),
        ("[optimize]\np = 0.6", 'set objective = "robust"'),
        ('[optimize]\nobjective = "robust"', "requires the key p"),
        ('[mandate]\nturnover = "10%"', "holdings"),
        (ACCOUNT + "cash = 5", "the cash row of the holdings (1.00)"),
        (ACCOUNT + "lots = 100", "the holdings have no shares"),
        (ACCOUNT, "'Z' is not in the market"),
        ("[sample]\ndraw = 5", "Did you mean 'draws'"),
        ('[backtest]\nrebalnce = "monthly"', "Did you mean 'rebalance'"),
    ],
)
def test_invalid_spec_reports_cause(tmp_path, table, message):
    assert message in capture_run_error(
        write_spec(tmp_path, table, holdings="asset,value\nA,5\nZ,5\nCash,1")
    )


def test_views_file_error_reports_row(tmp_path):
    path = write_spec(
        tmp_path, '[[views]]\nfile = "views.csv"', views="view\nA returns 8%\nAA returns 8%"
    )
    assert capture_run_error(path).startswith("Error: views.csv, row 3, view 'AA returns 8%'")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_load_accepts_windows_encodings_and_line_endings(tmp_path, encoding):
    path = write_spec(tmp_path, format_views("A returns 10%", extra='name = "Café"'))
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert bl.load(path).views()[0].name == "Café"


def test_replace_reuses_cached_files(tmp_path):
    views_table = '[[views]]\nfile = "views.csv"'
    files = {"views": "view,confidence\nA returns 10%,75%", "holdings": "asset,value\nA,1"}
    spec = bl.load(write_spec(tmp_path, views_table, ACCOUNT, **files))
    names = ["spec.toml", "covariance.csv", "universe.csv", "views.csv", "holdings.csv"]
    assert spec.files == [tmp_path / name for name in names]
    assert spec.run().posterior.excess_returns["A"] == pytest.approx(0.09)
    for path in spec.files:
        path.unlink()
    assert spec.replace(mandate={"max_weight": "40%"}).run().weights.max() == pytest.approx(0.4)
    copy = spec.replace(views=["A returns -20%"], mandate={"unconstrained": True})
    assert copy.run().cash == pytest.approx(1.3)
    with pytest.raises(bl.InputError, match="Did you mean 'max_weight'"):
        spec.replace(mandate={"max_wieght": 0.5})


def test_to_toml_round_trips(tmp_path):
    extra = 'name = "say \\"hi\\"\\n[views]\\n"\nconfidence = 0.6'
    picks = "[[views]]\npicks = { A = 1, B = -1 }\ntarget = 0.01"
    mandate = '[mandate]\nmax_weight = { A = "60%" }\nlimits = ["Tech <= 90%"]'
    spec = bl.load(write_spec(tmp_path, format_views("A returns 10%", extra=extra), picks, mandate))
    assert tomllib.loads(spec.to_toml()) == tomllib.loads(spec.files[0].read_text())
    (tmp_path / "other_directory").mkdir()
    copy_path = tmp_path / "other_directory/spec.toml"
    copy_path.write_text(spec.to_toml(copy_path.parent))
    pd.testing.assert_series_equal(bl.load(copy_path).run().weights, spec.run().weights)


def test_out_option_writes_files_and_json_output_is_one_object(tmp_path):
    path = write_spec(tmp_path, BASE_VIEW, ACCOUNT, holdings="asset,value\nA,100")
    result = run_cli("run", path, "--json", "--out", tmp_path / "out")
    names = {"report.html", "workbook.xlsx", "weights.csv", "trades.csv", "run.json", "state.npz"}
    assert {file.name for file in (tmp_path / "out").iterdir()} == names
    saved = bl.read_universe(tmp_path / "out/weights.csv")["weight"]
    assert saved.to_dict() == pytest.approx(json.loads(result.stdout)["weights"], abs=1e-6)


def test_suggested_setting_is_formatted_as_toml_only_for_a_spec(tmp_path):
    tables = UNCONSTRAINED, '[optimize]\nobjective = "max_sharpe"'
    spec = bl.load(write_spec(tmp_path, *tables))
    with pytest.raises(bl.InputError) as spec_error:
        spec.run()
    with pytest.raises(bl.InputError) as python_error:
        bl.optimize(spec.posterior(), spec.mandate(), objective=spec.objective())
    assert "cash_bounds = [0, 0]" in spec_error.value.message
    assert "cash_bounds=(0, 0)" in python_error.value.message

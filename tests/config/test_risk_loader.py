"""The risk tables of a spec, in every command and output file."""

import json

import pandas as pd
import pytest

import blacklitterman as bl
from tests.cli.commands import capture_run_error, format_views, run_cli, run_json, write_spec
from tests.simulated import simulate_prices

MARKET = 'prices = "prices.csv"\nuniverse = "universe.csv"\nrisk_free = "3%"'
ACCOUNT = '[account]\nholdings = "holdings.csv"'
RISK_TABLES = """
[risk]
level = "99%"
[projection]
years = 10
target = "7%"
spending = "4%"
[[stress_tests]]
name = "<b>Crash</b>"
shocks = { Tech = "-30%" }
[[stress_tests]]
start = 2015-03-02
end = "2015-06-30"
"""
SECTION_TITLES = ["What it risks", "Projected wealth", "Stress tests", "What the holdings imply"]


def write_risk_spec(directory, *tables):
    prices = simulate_prices(assets=3).rename_axis("date")
    holdings = "asset,weight\nA,70%\nB,20%\nC,10%\n"
    views = format_views("A beats B by 3%")
    return write_spec(directory, views, *tables, market=MARKET, prices=prices, holdings=holdings)


def test_outputs_agree_with_python(tmp_path):
    path, output_directory = write_risk_spec(tmp_path, ACCOUNT, RISK_TABLES), tmp_path / "output"
    portfolio, record = bl.load(path).run(), run_json(path)
    decomposition = bl.decompose_risk(portfolio, "99%")
    projection = bl.project_wealth(portfolio, 10, target="7%", spending="4%")
    shock = bl.stress_test(portfolio, {"Tech": "-30%"})
    replay = bl.stress_test(portfolio, start="2015-03-02", end="2015-06-30")
    alphas = bl.imply_views(portfolio.posterior.market, portfolio.holdings)
    assert record["risk_decomposition"]["assets"] == decomposition.assets.to_dict()
    assert record["risk_decomposition"]["cvar"] == decomposition.cvar
    assert record["projection"]["percentiles"]["5"] == projection.percentiles[5].tolist()
    assert record["projection"]["probability"] == projection.probability.to_dict()
    assert [(test["portfolio_return"], test["start"]) for test in record["stress_tests"]] == [
        (shock.portfolio_return, None),
        (replay.portfolio_return, "2015-03-02"),
    ]
    assert record["implied_views"] == alphas.to_dict()

    text = run_cli("run", path, "--out", output_directory).text
    for result in (decomposition, projection):
        assert " ".join(str(result).split()) in text
    assert f"<b>Crash</b> {shock.portfolio_return:.1%} {shock.benchmark_return:.1%}" in text
    results = json.loads((output_directory / "run.json").read_text())["results"]
    for key in ("risk_decomposition", "projection", "stress_tests", "implied_views"):
        assert results[key] == record[key]
    report = (output_directory / "report.html").read_text(encoding="utf-8")
    assert all(title in report for title in SECTION_TITLES)
    assert "<b>Crash" not in report
    sheets = pd.read_excel(output_directory / "workbook.xlsx", None, engine="openpyxl")
    for actual, expected in (
        (sheets["Risk contributions"]["volatility"][:3], decomposition.assets["volatility"]),
        (sheets["Risk figures"]["benchmark"][-1:], projection.probability[-1:]),
        (sheets["Projection"]["portfolio 95th"], projection.percentiles[95]),
        (sheets["Stress tests"][replay.name][2:], replay.returns),
        (sheets["Implied views"]["alpha"], alphas),
    ):
        assert actual.tolist() == pytest.approx(expected.tolist())


def test_each_named_mandate_is_analyzed_against_its_own_benchmark(tmp_path):
    mandates = '[mandates.cautious]\nbenchmark = { A = "20%", C = "80%" }\n[mandates.growth]'
    path, output_directory = write_risk_spec(tmp_path, mandates, RISK_TABLES), tmp_path / "output"
    records, text = run_json(path)["mandates"], run_cli("run", path, "--out", output_directory).text
    stored = json.loads((output_directory / "run.json").read_text())["mandates"]
    sheet = pd.read_excel(output_directory / "workbook.xlsx", "Stress tests", engine="openpyxl")
    returns = []
    for name, portfolio in bl.load(path).run_mandates().items():
        shock = bl.stress_test(portfolio, {"Tech": "-30%"})
        expected = pytest.approx(portfolio.benchmark @ shock.returns)
        assert records[name]["stress_tests"][0]["benchmark_return"] == expected
        assert stored[name]["results"]["projection"] == records[name]["projection"]
        assert (
            sheet.set_index(["mandate", "name"]).loc[(name, "benchmark"), "<b>Crash</b>"]
            == expected
        )
        returns.append(f"{shock.portfolio_return:.1%}")
    assert f"<b>Crash</b> {' '.join(returns)}" in text
    assert "What they risk" in (output_directory / "report.html").read_text(encoding="utf-8")
    assert "over 10 years" in run_cli("check", path).text


def test_run_without_risk_tables_has_no_risk_output(tmp_path):
    path = write_risk_spec(tmp_path, ACCOUNT)
    assert not {"risk_decomposition", "implied_views"} & set(run_json(path))
    assert "value at risk" not in run_cli("run", path).text


def test_check_shows_implied_views_and_settings(tmp_path):
    path = write_risk_spec(tmp_path, ACCOUNT, RISK_TABLES)
    spec, text = bl.load(path), run_cli("check", path).text
    assert f"A 70.0% 50.0% {bl.imply_views(spec.market(), spec.holdings())['A']:+.2%}" in text
    assert "over 10 years. Target: 7%. Spending: 4%" in text
    assert "from 2015-03-02 to 2015-06-30" in text


def test_check_reports_the_error_of_each_table(tmp_path):
    tables = '[projection]\n[[stress_tests]]\nshocks = { Gold = "1%" }\n[[stress_tests]]'
    errors = run_cli("check", write_risk_spec(tmp_path, tables)).stderr
    for text in ("years = 10", "stress_tests[1].shocks", "stress_tests[2].shocks"):
        assert text in errors


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[stress_tests]\nstart = 2015-03-02", "in double brackets"),
        (
            "[[stress_tests]]\nshock = 1",
            "stress_tests[1].shock: unknown key. Did you mean 'shocks'",
        ),
        ('[[stress_tests]]\nshocks = "A"', "stress_tests[1].shocks: must be a table"),
        ("[projection]\nshocks = 1", "belongs under [[stress_tests]]"),
        ("[[stress_tests]]\nstart = 2008-01-01", "spec.toml, stress_tests[1].start: "),
        ("[[stress_tests]]\nstart = 2015-03-02\n" * 2, "two stress tests are named"),
    ],
)
def test_invalid_table_is_located(tmp_path, tables, message):
    assert message in " ".join(capture_run_error(write_risk_spec(tmp_path, tables)).split())


@pytest.mark.parametrize("tables", [RISK_TABLES, "[risk]"])
def test_tables_survive_conversion_to_toml(tmp_path, tables):
    spec = bl.load(write_risk_spec(tmp_path, tables))
    (tmp_path / "copy.toml").write_text(spec.replace(views=["overweight A"]).to_toml())
    settings = bl.load(tmp_path / "copy.toml").settings
    assert settings.to_keywords("views") == spec.settings.to_keywords("views")

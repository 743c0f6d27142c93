"""``bl compare``, ``bl review`` and ``bl run --previous``."""

import json
from pathlib import Path

import pandas as pd
import pytest

import blacklitterman as bl
from tests.cli.commands import format_views, run_cli, write_spec
from tests.simulated import simulate_prices

PRICES = simulate_prices(400, 3).set_axis(list("ABC"), axis=1).rename_axis("date")
FX = pd.DataFrame({"EURUSD": 1.1 + pd.RangeIndex(len(PRICES)) / 4000}, PRICES.index)
AS_OF = PRICES.index[330].date()
MARKET = f'prices = "prices.csv"\nuniverse = "universe.csv"\nas_of = {AS_OF}\n'
MANDATES = '[mandates.low]\nmax_active = "2%"\n[mandates.high]\nmax_active = "30%"'
VERSION_1_DIRECTORY = Path(__file__).parents[1] / "runs" / "version_1"


def store_run(directory, name, view, *arguments, tables="", market=MARKET):
    """Write a run to `directory` / `name`, and return its output."""
    spec = write_spec(directory, format_views(view), tables, market=market, prices=PRICES, fx=FX)
    result = run_cli("run", spec, "--out", directory / name, *arguments)
    assert (result.exit_code, result.stderr) == (0, "")
    return result


def capture_json(*arguments):
    result = run_cli(*arguments, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def get_filled_causes(record):
    return [cause for cause, column in record["changes"].items() if any(column.values())]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs")
    store_run(path, "old", "A beats B by 1%")
    result = store_run(path, "new", "A beats B by 3%", "--previous", path / "old")
    assert "The only cause is the changed view “A beats B by 3%”." in result.text
    return path


def test_compare(directory):
    report = directory / "comparison.html"
    record = capture_json("compare", directory / "old", directory / "new", "--report", report)
    assert get_filled_causes(record) == ["A beats B by 3%"]
    assert "View changed: A beats B by 3%" in report.read_text(encoding="utf-8")
    assert json.loads((directory / "new" / "run.json").read_bytes())["comparison"] == record
    previous = capture_json("run", directory / "spec.toml", "--previous", directory / "old")
    assert previous["comparison"] == record


def test_only_a_run_with_previous_has_the_section(directory):
    for name, is_expected in ("old", False), ("new", True):
        html = (directory / name / "report.html").read_text(encoding="utf-8")
        assert ("Since the last decision" in html) == is_expected


def test_review(directory):
    arguments = "review", directory / "old", "--prices", directory / "prices.csv"
    record = capture_json(*arguments, "--report", directory / "review.html")
    assert record["start"] == str(AS_OF)
    assert sum(record["by_view"].values()) == pytest.approx(record["active_return"], abs=1e-12)
    assert "proves little" in record["evidence"]
    assert "proves little" in (directory / "review.html").read_text(encoding="utf-8")
    result = run_cli(*arguments, "--start", "2015-06-01")
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"last price, {AS_OF}" in result.stderr


def test_a_report_replaces_another_file_only_with_force(directory):
    (path := directory / "own.html").write_text("own")
    arguments = "compare", directory / "old", directory / "new", "--report", path
    assert "--force" in run_cli(*arguments).stderr
    assert path.read_text() == "own"
    assert run_cli(*arguments, "--force").exit_code == 0


def test_named_mandates(tmp_path, directory):
    store_run(tmp_path, "old", "A beats B by 1%", tables=MANDATES)
    arguments = "--previous", tmp_path / "old", "--json"
    result = store_run(tmp_path, "new", "A beats B by 3%", *arguments, tables=MANDATES)
    runs = tmp_path / "old", tmp_path / "new"
    assert "--mandate NAME" in run_cli("compare", *runs).stderr
    record = capture_json("compare", *runs, "--mandate", "high")
    assert json.loads(result.stdout)["mandates"]["high"]["comparison"] == record
    assert "Since the last decision" in (runs[1] / "report.html").read_text(encoding="utf-8")
    record = capture_json("compare", directory / "old", runs[0], "--mandate", "low")
    assert get_filled_causes(record) == ["mandate"]
    result = run_cli("run", tmp_path / "spec.toml", "--previous", directory / "old")
    assert "has none of the mandates low and high" in result.stderr


def test_a_stored_run_keeps_its_currency_and_hedge(tmp_path):
    market = f'{MARKET}base_currency = "EUR"\ncurrencies = "USD"\nfx = "fx.csv"\nhedge = "50%"'
    store_run(tmp_path, "run", "A beats B by 1%", market=market)
    arguments = "review", tmp_path / "run", "--prices", tmp_path / "prices.csv"
    assert "--fx FILE" in run_cli(*arguments).stderr
    assert "USD to EUR, 50% hedged" in run_cli(*arguments, "--fx", tmp_path / "fx.csv").text


def test_a_run_of_version_1_requires_its_inputs():
    arguments = "compare", VERSION_1_DIRECTORY, VERSION_1_DIRECTORY
    assert "--inputs DIR" in run_cli(*arguments).stderr
    assert capture_json(*arguments, "--inputs", VERSION_1_DIRECTORY)["turnover"] == 0


def test_a_first_limit_on_cvar_is_only_a_change_of_mandate(tmp_path):
    """The old run stores no history, and the new one does."""
    market = f"{MARKET}scenario_count = 1000"
    store_run(tmp_path, "old", "A beats B by 3%", market=market)
    portfolio = bl.load(tmp_path / "spec.toml").run()
    mandate = bl.Mandate(cvar=0.98 * portfolio.cvar)
    limited = bl.optimize(portfolio.posterior, mandate)
    changes = bl.compare_portfolios(bl.load_run(tmp_path / "old").portfolio, limited).changes
    assert list(changes.columns[changes.any()]) == ["mandate"]


def test_the_workbook_has_the_changes(directory):
    sheet = pd.read_excel(
        directory / "new" / "workbook.xlsx", "Changes", index_col=0, engine="openpyxl"
    )
    assert sheet["A beats B by 3%"].tolist() == pytest.approx(sheet["change"].tolist())

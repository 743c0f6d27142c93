"""``bl init`` with a broker's export or a fund's holdings beside the prices."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.commands import run_cli, run_json
from tests.io.test_vendor_layouts import CASES


@pytest.fixture(autouse=True)
def prices(tmp_path, monkeypatch):
    """A price file in the working directory, whose last closes are those of the exports."""
    monkeypatch.chdir(tmp_path)
    levels = np.exp(np.random.default_rng(0).normal(0, 0.01, (300, 3)).cumsum(axis=0))
    dates = pd.bdate_range(end="2024-07-15", periods=300, name="Date")
    frame = pd.DataFrame(levels / levels[-1] * [50, 25, 80], dates, ["AAA", "BBB", "CCC"])
    frame.to_csv("prices.csv")
    return frame


def run_init(*arguments):
    """Return the output of ``bl init``, and the result of running the spec that it wrote."""
    result = run_cli("init", *arguments, "--out", "plan")
    assert (result.exit_code, result.stderr) == (0, "")
    assert run_cli("check", "plan/spec.toml").exit_code == 0
    return result.text, run_json("plan/spec.toml")


@pytest.mark.parametrize(
    "name", ["zerodha.csv", "ibkr_statement_sections.csv", "trading212_pie.csv"]
)
def test_broker_export_becomes_the_benchmark_and_the_account(name):
    text, output = run_init(CASES / name, "prices.csv")
    assert "current mix" in text
    assert output["weights"] == pytest.approx({"AAA": 5 / 6, "BBB": 1 / 6})
    assert "trades" in output


def test_table_of_dated_lots_is_not_taken_as_prices():
    assert run_init("prices.csv", CASES / "schwab_lots.csv")[1]["weights"] == {"AAA": 1}


def test_holding_without_a_history_leaves_the_account_commented_out():
    text, output = run_init("prices.csv", CASES / "fidelity_treasury.csv")
    assert "912800AA0 is held but not in the market" in text
    assert "trades" not in output


@pytest.mark.parametrize(
    ("name", "expected_weights"),
    [
        ("invesco_cusips.csv", {"AAA": 4 / 9, "BBB": 3 / 9, "CCC": 2 / 9}),
        ("spdr_cash_row.xlsx", {"AAA": 60 / 99.5, "BBB": 39.5 / 99.5}),
        ("vanguard_fund_sections.csv", {"AAA": 0.6, "BBB": 0.39995, "CCC": 5e-05}),
    ],
)
def test_fund_holdings_become_the_benchmark(name, expected_weights):
    text, output = run_init("prices.csv", CASES / name)
    assert output["weights"] == pytest.approx(expected_weights)
    assert ("DDD is not in the prices" in text) == name.startswith("invesco")
    assert not Path("plan/universe.csv").exists()


@pytest.mark.parametrize(
    ("fund", "has_trades"), [("spdr_cash_row.xlsx", True), ("invesco_cusips.csv", False)]
)
def test_fund_and_account_can_be_combined(fund, has_trades):
    text, output = run_init("prices.csv", CASES / fund, CASES / "zerodha.csv")
    assert ("trades" in output) == has_trades == ("no current price for CCC" not in text)


@pytest.mark.parametrize("text", [None, "Papier;Bestand;Notierung\nAAA;100;50,5\nBBB;40;25"])
def test_error_suggests_the_options_that_read_the_holdings(text):
    path = CASES / "schwab_all_accounts.csv" if text is None else Path("depot.csv")
    if text:
        path.write_text(text)
    result = run_cli("init", "prices.csv", path)
    assert (result.exit_code, Path("spec.toml").exists()) == (2, False)
    options = shlex.split(re.search(r"--(account|column) .*", result.stderr)[0])
    assert "trades" in run_init("prices.csv", path, *options)[1]


def test_long_table_of_values_by_date_is_prices(prices):
    long_prices = prices.stack().rename_axis(["date", "asset"]).to_frame("value")
    long_prices[:450].to_csv("early.csv")
    long_prices[450:].to_csv("late.csv")
    assert "Give each asset a weight" in run_cli("init", "early.csv", "late.csv").text


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([CASES / "degiro_dutch.csv"], "none of its assets"),
        ([CASES / "zerodha.csv", CASES / "trading212_pie.csv"], "both look like the holdings"),
        (["--account", "IRA"], "Set --holdings"),
        (["--holdings", CASES / "zerodha.csv", "--column", "shares"], "must be ROLE=HEADING"),
    ],
)
def test_invalid_arguments_write_nothing(arguments, expected_message):
    assert expected_message in run_cli("init", "prices.csv", *arguments).stderr
    assert not Path("spec.toml").exists()

"""A spec that assigns many accounts to named mandates."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import blacklitterman as bl
from tests.cli.commands import run_cli

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples/adviser"


@pytest.fixture
def spec_path(tmp_path):
    return shutil.copytree(EXAMPLE_DIRECTORY, tmp_path / "inputs") / "models.toml"


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def append_rows(path, *rows):
    path.write_text(path.read_text() + "".join(f"{row}\n" for row in rows))


def rebalance_spec(path):
    spec = bl.load(path)
    return spec.rebalance_accounts(spec.run_mandates())


def test_run_writes_one_table_of_orders(spec_path, tmp_path):
    assert run_cli("run", spec_path, "--out", tmp_path / "out").exit_code == 0
    orders = pd.read_csv(tmp_path / "out/trades.csv")
    assert list(orders)[:4] == ["account", "asset", "mandate", "shares"]
    assert "error" not in orders
    assert orders["value"].abs().min() >= 250
    portfolios = bl.load(spec_path).run_mandates()
    for row in orders.itertuples():
        assert row.target == pytest.approx(portfolios[row.mandate].weights[row.asset])
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["is_complete"]
    assert {"accounts.csv", "clients.csv"} <= set(record["inputs"])
    for name, account in bl.read_accounts(spec_path.with_name("accounts.csv")).items():
        expected_cash = account.cash - orders["value"][orders["account"] == name].sum()
        assert record["accounts"][name]["trades"]["cash"] == pytest.approx(expected_cash)


def test_every_output_lists_the_accounts_that_cannot_be_traded(spec_path, tmp_path):
    append_rows(
        spec_path.with_name("accounts.csv"),
        "Unknown,XYZ,1,5,5",
        "Overdrawn,Cash,,,-5",
        "Unassigned,Cash,,,500",
        "Misspelled,Cash,,,500",
    )
    assignments = "Unknown,Growth", "Overdrawn,Growth", "Misspelled,Grwoth", "007,Growth"
    append_rows(spec_path.with_name("clients.csv"), *assignments)
    reasons = {
        "Unknown": 'set unmanaged = ["ACME", "XYZ"]',
        "Overdrawn": "must be positive",
        "Unassigned": "has no mandate",
        "Misspelled": "Did you mean 'Growth'",
        "007": "no position or cash",
    }
    result = run_cli("run", spec_path, "--json", "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "5 of 10 accounts cannot be traded" in result.stderr
    orders = pd.read_csv(tmp_path / "out/trades.csv", index_col="account")
    workbook = pd.read_excel(
        tmp_path / "out/workbook.xlsx", None, index_col=0, dtype=str, engine="openpyxl"
    )
    assert (orders["asset"][:5] == "NOT TRADED").all()
    assert orders["shares"][5:].notna().all()
    assert "Incomplete: 5 of 10" in (tmp_path / "out/report.html").read_text()
    check_result = run_cli("check", spec_path)
    assert check_result.exit_code == 2
    for record in json.loads(result.stdout), json.loads((tmp_path / "out/run.json").read_text()):
        assert not record["is_complete"]
        assert {name for name, item in record["accounts"].items() if "error" in item} == {*reasons}
    run = bl.load_run(tmp_path / "out")
    assert run.verify().is_intact
    assert "for 5 of 10 accounts" in str(run)
    assert "007 was not traded" in str(run)
    with pytest.raises(bl.InputError, match="many accounts"):
        _ = run.trades
    for name, reason in reasons.items():
        assert reason in run.accounts[name]["error"]
        assert reason in orders["error"][name]
        assert reason in workbook["Accounts"]["notes"][name]
        assert reason in result.stderr
        assert reason in check_result.stderr


def test_no_tradable_account_still_writes_the_reasons(spec_path, tmp_path):
    replace_text(spec_path, '"clients.csv"', "{}")
    assert run_cli("run", spec_path, "--out", tmp_path / "out").exit_code == 2
    assert pd.read_csv(tmp_path / "out/trades.csv")["asset"].tolist() == 5 * ["NOT TRADED"]


def test_mandate_that_depends_on_holdings_is_optimized_for_each_account(spec_path):
    replace_text(spec_path, "[mandate]", '[mandate]\ndo_not_sell = ["Gold"]\nturnover = "30%"')
    result = rebalance_spec(spec_path)
    # An account of cash alone cannot be invested within the limit on turnover.
    assert list(result.errors) == ["Eze Brokerage"]
    assert "turnover" in result.errors["Eze Brokerage"].message
    assert all(trades.shares["Gold"] >= 0 for trades in result.trades.values())
    replace_text(spec_path, 'mandates = "clients.csv"', 'name = "Brandt Joint"')
    spec = bl.load(spec_path).select_mandate("Balanced")
    expected = spec.trades(spec.run())
    pd.testing.assert_frame_equal(result.trades["Brandt Joint"].to_frame(), expected.to_frame())


def test_lot_sizes_apply_to_accounts_that_do_not_hold_the_asset(spec_path):
    replace_text(spec_path, "[account]", "[account]\nlots = { Emerging = 25 }")
    result = rebalance_spec(spec_path)
    assert not result.errors
    assert result.trades["Chen Roth"].shares["Emerging"] > 0
    assert all(trades.shares["Emerging"] % 25 == 0 for trades in result.trades.values())


def test_selected_mandate_says_that_it_has_no_orders(spec_path):
    assert "has no orders" in bl.load(spec_path).select_mandate("Growth").notes()[-1]


@pytest.mark.parametrize("line", ["cash = 5", 'name = "Chen Roth"'])
def test_key_of_one_account_is_rejected(spec_path, line):
    replace_text(spec_path, "[account]", f"[account]\n{line}")
    with pytest.raises(bl.InputError, match="applies to one account"):
        rebalance_spec(spec_path)


def test_account_with_two_mandates_is_rejected(spec_path):
    append_rows(spec_path.with_name("clients.csv"), "Chen Roth,Growth")
    with pytest.raises(bl.InputError, match="row 7: 'Chen Roth' is assigned to both"):
        rebalance_spec(spec_path)


def test_cash_account_takes_no_prices_in_another_currency(tmp_path):
    rows = ["account,symbol,shares,price,currency", "X,A,1,9,USD", "Y,A,1,8,EUR", "Z,Cash,50,1,EUR"]
    (tmp_path / "accounts.csv").write_text("\n".join(rows))
    assert bl.read_accounts(tmp_path / "accounts.csv")["Z"].prices.to_dict() == {"A": 8}

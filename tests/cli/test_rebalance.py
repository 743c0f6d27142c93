"""End-to-end tests of a rebalance, from unedited input files to orders."""

import json

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from blacklitterman.web.forms import FormError
from blacklitterman.web.workspace import Workspace
from tests import simulated
from tests.cli.commands import format_views, run_cli, write_spec

ACCOUNT = '[account]\nholdings = "holdings.csv"'
PRICES_MARKET = 'prices = "prices.csv"\nuniverse = "universe.csv"\nrisk_free = 0'


def write_priced_spec(directory, scale, account=ACCOUNT):
    prices = simulated.simulate_prices(300, 3)
    holdings = pd.DataFrame({"shares": 100, "price": prices.iloc[-1] * scale}).rename_axis("asset")
    return write_spec(directory, account, market=PRICES_MARKET, prices=prices, holdings=holdings)


@pytest.mark.parametrize("command", ["run", "check", "sample"])
def test_suspect_price_stops_every_command(tmp_path, command):
    options = ["--out", tmp_path / "out"] if command == "run" else []
    result = run_cli(command, write_priced_spec(tmp_path, [1, 0.1, 1.05]), *options)
    assert result.exit_code == 2
    assert result.stderr.count("last close of the history: B (") == 1
    assert 'accept_prices = ["B"]' in result.stderr
    assert not (tmp_path / "out").exists()


def test_suspect_price_stops_the_live_page_result(tmp_path):
    workspace = Workspace(bl.load(write_priced_spec(tmp_path, [1, 0.1, 1.05])))
    with pytest.raises(FormError, match=r"last close of the history: B \("):
        workspace.export_form(workspace.open_file().initial_form)


@pytest.mark.parametrize("value", ['["B"]', "true"])
def test_accept_prices_key_allows_the_orders(tmp_path, value):
    path = write_priced_spec(tmp_path, [1, 0.1, 1.05], f"{ACCOUNT}\naccept_prices = {value}")
    assert "Weight after" in run_cli("run", path).text


def test_rebased_index_levels_are_not_compared(tmp_path):
    assert "index levels" in run_cli("run", write_priced_spec(tmp_path, [7, 0.1, 3])).text


def test_holdings_by_value_have_no_prices_to_compare(tmp_path):
    prices, holdings = simulated.simulate_prices(300, 3).iloc[1:], "asset,value\nA,1000\nB,500\n"
    spec = bl.load(
        write_spec(tmp_path, ACCOUNT, market=PRICES_MARKET, prices=prices, holdings=holdings)
    )
    assert not bl.plan_trades(spec.run(), spec.account()).notes


@pytest.mark.parametrize(
    "holdings",
    [
        "Symbol,Quantity,Last Price,Current Value\nSPAXX**,,,$1200.00\nA,10,$100.00,$1000.00\n"
        "B,0,$50,$0\nC,0,$20,$0\nPending Activity,,,-$200.00\n",
        "Symbol,Position,MarkPrice,PositionValue\nA,10,100,1000\nB,0,50,0\nC,0,20,0\nCash,,,1000\n",
    ],
)
def test_broker_exports_load_with_cash_rows(tmp_path, holdings):
    account = bl.load(write_spec(tmp_path, ACCOUNT, holdings=holdings)).account()
    assert (account.cash, account.value) == (1000, 2000)


def test_a_footnoted_holding_is_not_cash(tmp_path):
    path = write_spec(tmp_path, ACCOUNT, holdings="asset,value\nA**,1000\nB,500\n")
    assert "'A**' is not in the market" in run_cli("run", path).stderr


@pytest.mark.parametrize(
    ("first_weight", "expects_note"), [("40%", True), ("50%", False), ("950", False)]
)
def test_percent_weights_that_miss_100_produce_note(tmp_path, first_weight, expects_note):
    universe = f"asset,weight\nA,{first_weight}\nB,30%\nC,20%\n"
    universe = universe if "%" in first_weight else universe.replace("%", "")
    assert (
        "add up to 90.0%" in run_cli("run", write_spec(tmp_path, universe=universe)).text
    ) == expects_note


def test_exposure_breach_is_reported_in_exposure_units(tmp_path):
    universe = "asset,weight,duration\nA,.5,0\nB,.3,0\nC,.2,20\n"
    holdings = "asset,shares,price\nA,50,10\nB,50,10\nC,0,100\n"
    mandate = '[mandate]\nlimits = ["duration >= 4.5"]'
    path = write_spec(tmp_path, mandate, ACCOUNT, universe=universe, holdings=holdings)
    # Two shares of C are 20% of the account.
    assert "'duration >= 4.5' is broken by 0.5." in run_cli("run", path).text


def test_check_restates_lower_bound_and_keeps_largest_terms(tmp_path):
    names = [*"ABCDEFGHIJKL"]
    covariance = pd.DataFrame(np.eye(12) / 25, names, names)
    market = 'covariance = "covariance.csv"\nweights = "equal"'
    tables = format_views("L trails the market by 2%"), '[mandate]\nlimits = ["30% <= A + B"]'
    text = run_cli(
        "check", write_spec(tmp_path, *tables, market=market, covariance=covariance)
    ).text
    assert "A + B is at least 30.00%" in text
    assert "- 0.917 * L and 4 more" in text


def test_offsetting_constraint_contributions_are_netted(tmp_path):
    covariance = ",A,B,C\nA,.04,.012,0\nB,.012,.0225,0\nC,0,0,.000004\n"
    tables = format_views("A returns 20%"), '[mandate]\nmax_active = "40%"'
    path = write_spec(tmp_path, *tables, covariance=covariance)
    portfolio = bl.load(path).run()
    explanation = bl.explain(portfolio)
    assert explanation.weights.loc["C"].abs().max() > 100
    assert explanation.netted.loc["C"].abs().max() == pytest.approx(0.2)
    assert explanation.netted.sum(axis=1).to_numpy() == pytest.approx(portfolio.tilts.to_numpy())
    assert explanation.netted.iloc[:2, :-1].equals(explanation.weights.iloc[:2])
    report_path = bl.write_report(portfolio, tmp_path / "report.html", draws=2)
    assert "Limits are netted" in report_path.read_text()
    bars = json.loads(bl.charts.tilts(explanation).to_json())["data"]
    assert max(abs(value) for bar in bars for value in bar["x"]) <= 0.4 + 1e-9


@pytest.mark.parametrize(
    ("holdings", "expected_rows"),
    [
        (
            "asset,value\nA,400\nB,1000\nC,600\n",
            ["A buy +600.00 50.00%", "B sell -400.00 30.00%", "C sell -200.00 20.00%"],
        ),
        (
            "asset,weight\nA,20%\nB,50%\nC,30%\n",
            ["A buy +30.00% 50.00%", "B sell -20.00% 30.00%", "C sell -10.00% 20.00%"],
        ),
    ],
)
def test_holdings_without_shares_trade_in_value_or_weight(tmp_path, holdings, expected_rows):
    assert (
        " ".join(expected_rows)
        in run_cli("run", write_spec(tmp_path, ACCOUNT, holdings=holdings)).text
    )

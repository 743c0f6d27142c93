"""Reopening and verification of a run's directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import blacklitterman as bl
from tests import simulated
from tests.cli import commands

VERSION_1_DIRECTORY = Path(__file__).parent / "version_1"
STATE_1_DIRECTORY = Path(__file__).parent / "state_1"
HISTORY = '[market]\nprices = "prices.csv"\nuniverse = "universe.csv"\nrisk_free = "2%"\n'
VIEWS = 'views = ["A beats B by 3%", "overweight C", {picks = {D = 1}, target = "6%"}]\n'
SPEC_TEXTS = {
    "account": VIEWS
    + HISTORY
    + """[mandate]
        turnover = "9%"
        cost = "10bp"
        do_not_sell = ["B"]
        limits = ["Low <= 55%", "beta <= 1"]
        [account]
        holdings = "holdings.csv"
        cash = 100""",
    "own prior": 'views = [{alphas = {A = "1%", B = "-1%"}}, {view = "A > B", end = 2001-01-01}]\n'
    + HISTORY
    + """prior_returns = {A = "8%", B = "7%", C = "9%", D = "8%"}
        estimator = "factor"
        [mandate]
        benchmark = {A = "50%", C = "50%"}
        cash_bounds = [-inf, "10%"]
        [optimize]
        objective = "robust"
        p = 0.52""",
    "tail risk": 'views = ["A volatility is 30%", "B falls more than 10% with probability 30%"]\n'
    + HISTORY
    + """scenario_count = 2000
        [optimize]
        objective = "min_cvar" """,
    "names and impact": VIEWS
    + HISTORY
    + """[mandate]
        max_names = 3
        impact = {volumes = {A = 1e6, B = 2e6, C = 1e6, D = 5e5}, portfolio_value = 1e6}
        [account]
        holdings = "holdings.csv" """,
    "currencies": VIEWS
    + HISTORY
    + """base_currency = "USD"
        fx = "fx.csv"
        currencies = {A = "EUR", B = "USD", C = "USD", D = "USD"}""",
    "factor model": """views = ["F returns 3% over cash", {scores = {A = 1, B = 2, C = 4}}]
        [market]
        exposures = "exposures.csv"
        factor_covariance = "factors.csv"
        specific_variance = {A = 0.02, B = 0.03, C = 0.02, D = 0.04}
        weights = "equal" """,
}
NAMED_MANDATES = '[mandates.low]\nmax_active = "1%"\n[mandates.high]\nmax_active = "4%"'


def write_run(directory, text):
    """Return the spec's path, after running it into ``directory / "out"``."""
    (inputs := directory / "inputs").mkdir()
    prices = simulated.simulate_prices(400, 5).set_axis([*"ABCD", "EURUSD"], axis=1)
    prices[[*"ABCD"]].to_csv(inputs / "prices.csv")
    (prices[["EURUSD"]] / prices.EURUSD.iloc[0]).to_csv(inputs / "fx.csv")
    holdings = pd.DataFrame({"shares": 1000, "price": prices.iloc[-1, :4]}).rename_axis("asset")
    holdings.to_csv(inputs / "holdings.csv")
    (inputs / "universe.csv").write_text(
        "asset,weight,tier\nA,4,Low\nB,3,High\nC,2,Low\nD,1,High\n"
    )
    (inputs / "exposures.csv").write_text("asset,F\nA,1\nB,0.5\nC,1.2\nD,0.9\n")
    (inputs / "factors.csv").write_text(",F\nF,0.03\n")
    (path := inputs / "spec.toml").write_text(text + "\n[sample]\ndraws = 4")
    result = commands.run_cli("run", path, "--out", directory / "out")
    assert result.exit_code == 0, result.stderr
    return path


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("run"), SPEC_TEXTS["account"]).parents[1]


@pytest.fixture
def run_directory(source_directory, tmp_path):
    return shutil.copytree(source_directory, tmp_path / "copy") / "out"


@pytest.mark.parametrize("name", SPEC_TEXTS)
def test_moved_run_reopens_without_its_inputs(tmp_path, name):
    spec = bl.load(write_run(tmp_path, SPEC_TEXTS[name]))
    expected = spec.run()
    expected_trades = spec.trades(expected)
    shutil.rmtree(tmp_path / "inputs")
    run = bl.load_run((tmp_path / "out").rename(tmp_path / "moved"))
    assert_series_equal(run.portfolio.weights, expected.weights, check_exact=True)
    assert_frame_equal(bl.explain(run.portfolio).by_view, bl.explain(expected).by_view, atol=1e-9)
    assert str(run.portfolio) == str(expected)
    assert str(run.trades) == str(expected_trades)
    assert run.portfolio.posterior.market.base_currency == expected.posterior.market.base_currency
    assert f"{expected.weights['A']:.1%}" in str(run)
    shapes = [array.shape for array in np.load(tmp_path / "moved" / "state.npz").values()]
    assert any(shape[0] > 100 for shape in shapes) == (name == "tail risk")


def test_named_mandates_are_selected(tmp_path):
    spec = bl.load(write_run(tmp_path, VIEWS + HISTORY + NAMED_MANDATES))
    run = bl.load_run(tmp_path / "out")
    assert run.mandate_names == ("low", "high")
    assert run.verify().is_intact
    with pytest.raises(bl.InputError, match="Select one"):
        _ = run.portfolio
    actual = bl.load_run(tmp_path / "out", mandate="high").portfolio
    assert_series_equal(actual.weights, spec.run_mandates()["high"].weights)


def test_verification_lists_changed_files(run_directory):
    assert commands.run_cli("verify", run_directory).exit_code == 0
    (run_directory / "report.html").unlink()
    (run_directory / "weights.csv").write_text("edited")
    (run_directory.parent / "inputs" / "prices.csv").write_text("edited")
    result = commands.run_cli("verify", run_directory, "--json")
    record = json.loads(result.stdout)
    statuses = record["inputs"] | record["outputs"]
    assert {name: status for name, status in statuses.items() if status != "unchanged"} == {
        "prices.csv": "changed",
        "report.html": "missing",
        "weights.csv": "changed",
    }
    assert (result.exit_code, record["is_reproduced"]) == (1, True)


@pytest.mark.parametrize(
    ("name", "edit_content", "message"),
    [
        ("run.json", lambda content: content[:500], "not JSON"),
        ("run.json", lambda content: b"[]", "lacks keys"),
        ("run.json", lambda content: content.replace(b'"tau": 0.05', b'"tau": 0.5'), "checksum"),
        ("run.json", lambda content: content.replace(b'_version": 1', b'_version": 2'), "Upgrade"),
        ("run.json", lambda content: content.replace(b'"version": 1', b'"version": 2'), "Upgrade"),
        ("state.npz", lambda content: content[:-1], "checksum"),
    ],
)
def test_damage_error_names_the_file(run_directory, name, edit_content, message):
    (run_directory / name).write_bytes(edit_content((run_directory / name).read_bytes()))
    with pytest.raises(bl.InputError, match=f"{name}.*{message}"):
        bl.load_run(run_directory)


def test_run_without_state_needs_its_inputs_to_be_solved(tmp_path):
    stored = json.loads((VERSION_1_DIRECTORY / "run.json").read_text())["results"]
    run = bl.load_run(VERSION_1_DIRECTORY)
    assert run.weights.to_dict() == stored["weights"]
    assert "-23,050" in str(run)
    with pytest.raises(bl.InputError, match="inputs="):
        _ = run.portfolio
    run = bl.load_run(VERSION_1_DIRECTORY, inputs=VERSION_1_DIRECTORY)
    assert run.portfolio.weights.to_dict() == stored["weights"]
    assert run.trades.shares.to_dict() == stored["trades"]["shares"]
    inputs = shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "inputs")
    (inputs / "universe.csv").write_text("edited")
    with pytest.raises(bl.InputError, match=r"universe\.csv is changed"):
        _ = bl.load_run(VERSION_1_DIRECTORY, inputs=inputs).portfolio


def test_weights_that_are_not_reproduced_are_still_shown(tmp_path):
    directory = shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "run")
    manifest = json.loads((directory / "run.json").read_text())
    manifest["results"]["weights"]["A"] = 0.123
    (directory / "run.json").write_text(json.dumps(manifest))
    run = bl.load_run(directory, inputs=directory)
    assert "12.3%" in str(run)
    assert "the stored weight is 12.3" in run.verify().notes[0]


def test_sample_of_state_version_1_reopens():
    run = bl.load_run(STATE_1_DIRECTORY)
    by_view = pd.DataFrame(run.results["by_view"])
    np.testing.assert_allclose(bl.explain(run.portfolio).by_view, by_view, atol=1e-8)
    assert run.trades.shares.to_dict() == run.results["trades"]["shares"]

"""Only unmodified output is replaced without ``--force``."""

import json
import shutil
from pathlib import Path

import pytest

import blacklitterman as bl
from tests import simulated
from tests.cli.commands import run_cli, write_spec
from tests.fixtures.run_output import read_files, run_to_directory


@pytest.fixture
def spec_path(tmp_path):
    market = 'prices = "prices.csv"\nweights = "equal"\nwindow = 12'
    prices = simulated.simulate_prices(20, 2, freq="ME")
    return write_spec(tmp_path, "[sample]\ndraws = 20", market=market, prices=prices)


def assert_requires_force(command, spec_path, directory, name):
    files_before = read_files(directory)
    result = run_cli(command, spec_path, "--out", directory)
    assert (result.exit_code, read_files(directory)) == (2, files_before)
    assert f": {name} would be overwritten" in result.stderr
    assert "--force" in result.stderr
    assert run_cli(command, spec_path, "--out", directory, "--force").exit_code == 0
    assert read_files(directory)[name] != files_before[name]


@pytest.mark.parametrize(
    ("command", "name"),
    [("run", "trades.csv"), ("run", "run.json"), ("backtest", "backtest_weights.csv")],
)
def test_user_file_requires_force(tmp_path, spec_path, command, name):
    (tmp_path / name).write_text('{"outputs": 1}')
    assert_requires_force(command, spec_path, tmp_path, name)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("workbook.xlsx", b"PK", b"pk"),
        ("report.html", b"<body>", b"<body>Approved"),
        ("run.json", b'"seed"', b'"approved": true, "seed"'),
    ],
)
def test_edited_output_requires_force(spec_path, previous_output, name, old, new):
    path = previous_output / name
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    assert_requires_force("run", spec_path, previous_output, name)


def test_allocation_and_backtest_share_a_directory(spec_path, previous_output):
    for command in ("backtest", "run", "backtest"):
        assert run_cli(command, spec_path, "--out", previous_output).exit_code == 0
    (previous_output / "backtest_views.csv").write_text("edited")
    assert_requires_force("backtest", spec_path, previous_output, "backtest_views.csv")


def test_manifest_without_its_own_checksum_is_replaced(spec_path, previous_output):
    manifest = json.loads((previous_output / "run.json").read_text())
    del manifest["checksum"]
    (previous_output / "run.json").write_text(json.dumps(manifest))
    run_to_directory(spec_path, previous_output)


def test_write_killed_between_renames_is_replaced(tmp_path, spec_path, previous_output):
    run_to_directory(spec_path, tmp_path / "killed")
    staging_directory = Path(shutil.move(tmp_path / "killed", previous_output / ".writing-1/new"))
    (staging_directory / "weights.csv").replace(previous_output / "weights.csv")
    run_to_directory(spec_path, previous_output)
    assert not list(previous_output.glob(".writing-*"))


def test_force_does_not_overwrite_an_input(tmp_path, spec_path):
    (tmp_path / "prices.csv").rename(tmp_path / "trades.csv")
    spec_path.write_text(spec_path.read_text().replace("prices.csv", "trades.csv"))
    assert "input of the run" in run_cli("run", spec_path, "--out", tmp_path, "--force").stderr


def test_write_report_replaces_only_an_unmodified_report(tmp_path, market):
    portfolio, path = bl.optimize(bl.blend(market)), tmp_path / "index.html"
    path.write_text("<html>Home</html>")
    with pytest.raises(bl.InputError, match="force=True"):
        bl.write_report(portfolio, path, draws=20)
    assert path.read_text() == "<html>Home</html>"
    bl.write_report(portfolio, path, draws=20, force=True)
    bl.write_report(portfolio, path, draws=20, title="Second version")
    assert "Second version" in path.read_text(encoding="utf-8")

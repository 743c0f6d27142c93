"""The contents of ``run.json``, and its compatibility with format version 1."""

import hashlib
import json

import pandas as pd
import pytest
import tomli_w

import blacklitterman as bl
from blacklitterman.runs.deserialization import (
    deserialize_optimize_options,
)
from tests.cli import commands
from tests.fixtures.run_output import OUTPUT_FILE_NAMES, run_to_directory
from tests.reporting.helpers import VERSION_1_DIRECTORY, write_standard_spec


def test_manifest_has_the_hash_of_every_input_and_output(completed_run):
    spec, output_directory = completed_run
    manifest = json.loads((output_directory / "run.json").read_text())
    assert set(manifest["inputs"]) == {
        "spec.toml",
        "covariance.csv",
        "universe.csv",
        "holdings.csv",
    }
    assert set(manifest["outputs"]) == OUTPUT_FILE_NAMES - {"run.json"}
    for directory, key in ((spec.files[0].parent, "inputs"), (output_directory, "outputs")):
        for name, digest in manifest[key].items():
            assert hashlib.sha256((directory / name).read_bytes()).hexdigest() == digest
    assert (manifest["seed"], manifest["draws"], manifest["versions"]["pandas"]) == (
        7,
        200,
        pd.__version__,
    )


def collect_key_paths(value, path=()):
    """Return the path of every key in a JSON value."""
    if isinstance(value, list):
        return {key for item in value for key in collect_key_paths(item, path)}
    if isinstance(value, dict):
        return {
            path,
            *(key for k, item in value.items() for key in collect_key_paths(item, (*path, k))),
        }
    return {path}


def test_version_1_keeps_its_keys_and_their_meaning(completed_run):
    reference, actual = (
        json.loads((p / "run.json").read_text()) for p in (VERSION_1_DIRECTORY, completed_run[1])
    )
    assert reference["format_version"] == actual["format_version"] == 1
    assert collect_key_paths(reference) <= collect_key_paths(actual)
    assert actual["inputs"] == reference["inputs"]


def test_version_1_spec_reproduces_its_results_at_the_stored_risk_aversion(tmp_path):
    reference, path = (
        json.loads((VERSION_1_DIRECTORY / "run.json").read_text()),
        write_standard_spec(tmp_path),
    )
    reference["spec"]["market"]["risk_aversion"] = reference["resolved"]["market"]["risk_aversion"]
    path.write_text(tomli_w.dumps(reference["spec"]))
    commands.run_cli("run", path, "--out", tmp_path / "out")
    actual = json.loads((tmp_path / "out" / "run.json").read_text())
    for key in ("excess_returns", "tracking_error", "turnover"):
        assert actual["results"][key] == pytest.approx(reference["results"][key], abs=1e-7)
    assert commands.run_json(path)["weights"] == pytest.approx(
        reference["results"]["weights"], abs=1e-7
    )


def test_manifest_and_json_report_orders_in_currency(tmp_path):
    """Of 1,005 in cash, whole shares worth 500, 300 and 200 and a fee of 10 bp leave 4."""
    account = '[account]\nholdings = "holdings.csv"\ncash = 1005\ncost = "10bp"'
    holdings = "asset,shares,price\nA,0,100\nB,0,50\nC,0,20\n"
    spec = commands.write_spec(tmp_path, account, holdings=holdings)
    run_to_directory(spec, tmp_path / "out")
    manifest_results = json.loads((tmp_path / "out" / "run.json").read_text())["results"]
    for results in manifest_results, commands.run_json(spec):
        trades = results["trades"]
        assert commands.is_close(trades["shares"], [5, 6, 10])
        assert commands.is_close(trades["value"], [500, 300, 200])
        assert [trades["fees"], trades["cash"], results["cash"]] == pytest.approx([1, 4, 0])


def test_version_1_resolved_settings_reproduce_its_weights():
    reference = json.loads((VERSION_1_DIRECTORY / "run.json").read_text())
    spec, resolved = bl.load(VERSION_1_DIRECTORY / "spec.toml"), reference["resolved"]
    # A stored rate has no unit, and this one would be rejected as a likely percentage.
    resolved["mandate"]["max_active"] = resolved["mandate"]["max_active"] or 0.9
    inputs = spec.market()
    market = bl.Market(
        inputs.covariance,
        inputs.weights,
        groups=inputs.groups,
        **{key: resolved["market"][key] for key in ("risk_aversion", "risk_free", "tau")},
    )
    portfolio = bl.optimize(
        bl.blend(market, spec.views()),
        holdings=spec.holdings(),
        **deserialize_optimize_options(resolved),
    )
    assert portfolio.weights.to_dict() == pytest.approx(reference["results"]["weights"], abs=1e-9)

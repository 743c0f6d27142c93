"""Specs with several [mandates.NAME] tables."""

import json

import pandas as pd
import pytest

import blacklitterman as bl
from tests.cli import commands

SPEC_TEXT = """
views = ["A beats B by 4%"]
[market]
covariance = "covariance.csv"
weights = { A = 0.5, B = 0.3, C = 0.2 }
[mandate]
max_active = "3%"
[mandates.cautious]
benchmark = { A = "20%", B = "20%", C = "60%" }
[mandates."<b>growth"]
max_active = "1%"
"""


def write_spec(directory, text=SPEC_TEXT):
    (directory / "covariance.csv").write_text(",A,B,C\nA,.04,.01,0\nB,.01,.03,0\nC,0,0,.01\n")
    (directory / "spec.toml").write_text(text)
    return directory / "spec.toml"


def test_named_mandates_override_shared_keys(tmp_path):
    spec = bl.load(write_spec(tmp_path))
    cautious, growth = spec.run_mandates().values()
    assert cautious.posterior is growth.posterior
    assert (cautious.weights["A"], growth.weights["A"]) == pytest.approx((0.23, 0.51))
    with pytest.raises(bl.InputError, match="--mandate NAME"):
        spec.run()
    assert bl.load(write_spec(tmp_path, spec.to_toml())).settings == spec.settings


def test_run_sets_mandates_side_by_side(tmp_path):
    path, output_directory = write_spec(tmp_path), tmp_path / "out"
    result = commands.run_cli("run", path, "--out", output_directory)
    assert "A 23.0% (+3.0) 51.0% (+1.0)" in result.text
    weights = pd.read_csv(output_directory / "weights.csv", index_col=["mandate", "asset"])
    assert weights.loc["cautious", "A"].benchmark == 0.2
    assert "<b>growth" not in (output_directory / "report.html").read_text()
    stored = json.loads((output_directory / "run.json").read_text())["mandates"]["cautious"]
    single = json.loads(commands.run_cli("run", path, "--mandate", "cautious", "--json").stdout)
    assert stored["results"]["weights"] == single["weights"]


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        ('max_activ = "1%"', "max_active"),
        ("max_active = true", "must be a rate"),
        ('max_weight = "10%"', "growth]"),
        ('limits = ["D <= 1%"]', "growth]"),
    ],
)
@pytest.mark.parametrize("command", ["run", "check"])
def test_error_names_its_mandate(tmp_path, command, replacement, message):
    path = write_spec(tmp_path, SPEC_TEXT.replace('max_active = "1%"', replacement))
    result = commands.run_cli(command, path)
    assert result.exit_code in (2, 3)
    assert message in result.stderr
    assert "growth" in result.stderr


def test_unknown_mandate_name_gets_suggestion(tmp_path):
    result = commands.run_cli("run", write_spec(tmp_path), "--mandate", "cautous")
    assert "'cautious'" in result.stderr

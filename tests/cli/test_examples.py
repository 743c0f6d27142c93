"""The strategic examples run from the command line."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.cli import commands

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples"


def test_pension_review_meets_its_policy(tmp_path):
    result = commands.run_cli("run", EXAMPLE_DIRECTORY / "pension/review.toml", "--out", tmp_path)
    assert "no effect" not in result.text
    weights = pd.read_csv(tmp_path / "weights.csv", index_col="asset")
    assert weights.weight.min() > 0
    assert weights.tilt.abs().max() <= 0.05 + 1e-9
    results = json.loads((tmp_path / "run.json").read_text())["results"]
    assert len(results["stress_tests"]) == 2


def test_adviser_models_rise_in_risk():
    result = commands.run_cli("run", EXAMPLE_DIRECTORY / "adviser/models.toml", "--json")
    models = json.loads(result.stdout)["mandates"]
    volatilities = [model["volatility"] for model in models.values()]
    assert (len(volatilities), volatilities) == (5, sorted(volatilities))
    assert models["Balanced"]["tilts"] == pytest.approx(models["Growth"]["tilts"], abs=1e-9)

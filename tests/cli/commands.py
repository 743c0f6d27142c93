"""Helpers that write a spec to a temporary directory and run ``bl`` in this process."""

import contextlib
import io
import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from blacklitterman.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
COVARIANCE = ",A,B,C\nA,.04,.012,.002\nB,.012,.0225,.003\nC,.002,.003,.01\n"
UNIVERSE = "asset,weight,sector\nA,.5,Tech\nB,.3,Tech\nC,.2,Energy\n"
MARKET = (
    'covariance = "covariance.csv"\nuniverse = "universe.csv"\nrisk_aversion = 2.5\nrisk_free = 0'
)
UNCONSTRAINED = "[mandate]\nunconstrained = true"


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def text(self):
        """`stdout`, with each run of whitespace collapsed to one space."""
        return " ".join(self.stdout.split())


def run_cli(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        pytest.raises(SystemExit) as exit_info,
    ):
        main([str(argument) for argument in arguments])
    return CommandResult(exit_info.value.code, stdout.getvalue(), stderr.getvalue())


def run_json(path):
    """Return the parsed output of ``bl run --json``, which must succeed."""
    result = run_cli("run", path, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def capture_run_error(path, exit_code=2):
    """Return the stderr of ``bl run``, which must fail with `exit_code`."""
    result = run_cli("run", path)
    assert (result.exit_code, result.stdout) == (exit_code, "")
    return result.stderr


def format_views(*texts, extra=""):
    """Return one [[views]] table for each text, each followed by the TOML lines in `extra`."""
    return "".join(f'[[views]]\nview = "{text}"\n{extra}\n' for text in texts)


def write_spec(directory, *tables, market=MARKET, **files):
    """Write a spec and its CSV files. By default, equilibrium is 6%, 3.3375% and 0.975%."""
    for name, content in ({"covariance": COVARIANCE, "universe": UNIVERSE} | files).items():
        text = content if isinstance(content, str) else content.to_csv()
        (directory / f"{name}.csv").write_text(text, encoding="utf-8")
    path = directory / "spec.toml"
    sections = ["[market]", *map(textwrap.dedent, (market, *tables))]
    path.write_text("\n".join(sections), encoding="utf-8")
    return path


def is_close(actual, expected, tolerance=1e-6):
    """Return whether the mapping `actual` has the `expected` values for assets A, B and C."""
    return actual == pytest.approx(dict(zip("ABC", expected, strict=True)), abs=tolerance)

"""Output that cannot be written, and names that contain special characters."""

import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import blacklitterman as bl
from blacklitterman.io.writers import encode_csv
from tests.cli.commands import COVARIANCE, UNIVERSE, format_views, run_cli, write_spec


def run_process(stdout, *arguments):
    command = [sys.executable, "-m", "blacklitterman", *arguments]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)


def write_named_spec(directory, name):
    return write_spec(
        directory,
        "[account]\ncash = 1000\n[sample]\ndraws = 20",
        covariance=COVARIANCE.replace("A", name),
        universe=UNIVERSE.replace("A", name),
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
@pytest.mark.parametrize("argument", ["demo", "--version", "--help"])
def test_full_standard_output_is_a_one_line_error(argument):
    with Path("/dev/full").open("w") as stdout:
        result = run_process(stdout, argument)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "No space left" in result.stderr


def test_closed_pipe_ends_silently():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as stdout:
        result = run_process(stdout, "--version")
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.parametrize(
    ("character", "escape"), [("\x1b", r"\x1b"), ("\x9b", r"\x9b"), ("\u202e", r"\u202e")]
)
def test_control_character_is_shown_as_text(tmp_path, covariance, character, escape):
    name, directory = f"A{character}x", tmp_path / "out"
    views = format_views("A returns 10%", extra=f"name = {json.dumps(name)}")
    path = write_spec(tmp_path, views, "[sample]\ndraws = 20")
    stdout = run_cli("run", path, "--out", directory).stdout
    market = bl.Market(covariance.rename(index={"A": name}, columns={"A": name}), "equal")
    portfolio = bl.optimize(bl.blend(market))
    report_path = bl.write_report(portfolio, tmp_path / "report.html", title=name, draws=20)
    sheet = openpyxl.load_workbook(directory / "workbook.xlsx")["Views"]
    texts = [
        stdout,
        " ".join(str(cell) for row in sheet.values for cell in row),
        encode_csv(portfolio.weights.to_frame()).decode(),
        portfolio._repr_html_(),
        report_path.read_text("utf-8"),
        (directory / "report.html").read_text("utf-8"),
    ]
    assert all(f"A{escape}x" in text and name not in text for text in texts)
    assert character not in (directory / "run.json").read_text("utf-8")
    assert character not in run_cli("run", path, "--json").stdout


@pytest.mark.parametrize("name", ["Nestlé", "トヨタ"])
def test_non_ascii_csv_has_a_byte_order_mark(tmp_path, name):
    run_cli("run", write_named_spec(tmp_path, name), "--out", tmp_path)
    for path in (tmp_path / "weights.csv", tmp_path / "trades.csv"):
        assert path.read_bytes().startswith(b"\xef\xbb\xbf")
        assert name in pd.read_csv(path, index_col="asset").index

"""The CSV files and the workbook that ``bl run --out`` writes."""

import csv
import json

import openpyxl
import pandas as pd
import pytest

from tests.cli import commands
from tests.fixtures.run_output import OUTPUT_FILE_NAMES, run_to_directory
from tests.reporting.helpers import (
    INJECTION_NAMES,
    write_injection_spec,
)


def test_csv_files_have_full_precision(completed_run):
    spec, output_directory = completed_run
    assert {path.name for path in output_directory.iterdir()} == OUTPUT_FILE_NAMES
    portfolio = spec.run()
    weights = pd.read_csv(output_directory / "weights.csv", index_col="asset")
    assert weights["weight"].to_dict() == portfolio.weights.to_dict()
    trades = pd.read_csv(output_directory / "trades.csv", index_col="asset")
    assert trades["shares"].to_dict() == spec.trades(portfolio).shares.to_dict()


def test_weight_columns_match_their_headings(tmp_path):
    run_to_directory(
        commands.write_spec(
            tmp_path, commands.format_views("A returns 10%"), commands.UNCONSTRAINED
        ),
        tmp_path,
    )
    expected = {
        "weight": [0.7, 0.3, 0.2],
        "benchmark": [0.5, 0.3, 0.2],
        "tilt": [0.2, 0, 0],
        "equilibrium": [0.06, 0.033375, 0.00975],
        "excess_return": [0.08, 0.039375, 0.01075],
        "volatility": [0.2, 0.15, 0.1],
    }
    sheet = pd.read_excel(tmp_path / "workbook.xlsx", "Weights", engine="openpyxl")
    for table in pd.read_csv(tmp_path / "weights.csv"), sheet:
        for heading, values in expected.items():
            assert table[heading].tolist() == pytest.approx(values, abs=1e-9)


def test_workbook_cells_are_formatted_numbers(completed_run):
    spec, output_directory = completed_run
    cell = openpyxl.load_workbook(output_directory / "workbook.xlsx")["Weights"]["B2"]
    assert (cell.data_type, cell.number_format) == ("n", "0.00%")
    sheets = pd.read_excel(output_directory / "workbook.xlsx", None, index_col=0, engine="openpyxl")
    assert {"Summary", "Trades", "Views", "Risk", "Limits", "Uncertainty", "Notes"} <= set(sheets)
    tilts = spec.run().tilts.to_dict()
    assert sheets["Tilts by cause"].sum(axis=1).to_dict() == pytest.approx(tilts, abs=1e-8)


def test_unbounded_cash_and_no_account(tmp_path, previous_output):
    run_to_directory(commands.write_spec(tmp_path, commands.UNCONSTRAINED), previous_output)
    manifest = json.loads((previous_output / "run.json").read_text())
    assert manifest["resolved"]["mandate"]["cash_bounds"] == [None, None]
    assert pd.read_csv(previous_output / "trades.csv").empty
    assert (previous_output / "minutes.txt").read_text() == "earlier minutes.txt"


def test_names_are_not_interpreted_as_formulas(tmp_path, covariance):
    stdout = run_to_directory(write_injection_spec(tmp_path, covariance), tmp_path / "out").stdout
    assert all(name in stdout for name in INJECTION_NAMES)
    for name in ("weights.csv", "trades.csv"):
        rows = list(csv.reader((tmp_path / "out" / name).read_text().splitlines()))
        assert [row[0] for row in rows[1:]] == ["'=1+1", *INJECTION_NAMES[1:]]
    workbook = openpyxl.load_workbook(tmp_path / "out" / "workbook.xlsx")
    cells = [cell for sheet in workbook for row in sheet.iter_rows() for cell in row]
    assert {*INJECTION_NAMES, "@SUM(A1)", "=1+1 returns 10%"} <= {cell.value for cell in cells}
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]

"""Seeded mutations of valid files. A reader either succeeds or raises `InputError`."""

import contextlib
import csv
import io
import random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blacklitterman as bl
from blacklitterman.io.classification import classify_file
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.matrices import read_exposures, read_matrix
from blacklitterman.io.views import read_views
from tests.io.test_assumptions import LAYOUTS as ASSUMPTION_LAYOUTS
from tests.io.test_vendor_layouts import ACCOUNT_VARIATIONS, CASES, PRICE_VARIATIONS

MUTATION_COUNT = 3
READERS = [
    *(bl.read_prices, bl.read_returns, bl.read_caps, bl.read_universe, bl.read_accounts),
    *(bl.read_assumptions, bl.read_cash_rates, bl.read_exchange_rates),
    *(read_matrix, read_exposures, read_views, classify_file),
]
CELLS = [
    *("", "", "0", "-1", "1", "1e308", "1e-320", "1e999", "1,234", "5%", "$5", "€5", "-99.99", "²"),
    *("Date", "asset", "weight", "shares", "price", "value", "Lot", "Currency", "Account", "view"),
    *("Total", "Cash", "USD", "Return", "Volatility", "Close", "Adj Close", "Dividends", "-"),
    *("2024-01-31", "01/02/2024", "31 maj 2022", "#REF!", "#N/A", '"', "{0}", "\x00", "a\nb"),
]


def read_rows(path):
    grid = read_grid(path)
    return [grid.get_row(row) for row in grid.row_range][:45]


SAMPLES = {path.name: read_rows(path) for path in sorted(CASES.glob("[a-z]*.*"))} | {
    name: list(csv.reader(text.format("2022-08-31", "2022-10-31").split("\n")))
    for name, text in (PRICE_VARIATIONS | ACCOUNT_VARIATIONS | ASSUMPTION_LAYOUTS).items()
}


def mutate_rows(rows, rng):
    rows = [list(row) for row in rows]
    for _ in range(rng.randint(1, 3)):
        index, other_index = (rng.randrange(min(len(rows), rng.choice([8, 99]))) for _ in range(2))
        row, column = rows[index], rng.randrange(len(rows[index]) + 1)
        match rng.randrange(9):
            case 0:
                rows.insert(other_index, rng.choice([[], list(row)]))
            case 1:
                rows = rng.choice([rows[: index + 1], rows[index:]])
            case 2:
                rows[index] = row[:column]
            case 3:
                rows = [cells[:column] + cells[column + 1 :] for cells in rows]
            case 4:
                cell = rng.choice(CELLS)
                for cells in rows[index:]:
                    cells[column : column + 1] = [cell] * (len(cells) > column)
            case _:
                row[column : column + 1] = [rng.choice(CELLS)]
    return rows


def call_readers(path, readers):
    for reader in readers:
        with contextlib.suppress(bl.InputError):
            reader(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_mutated_cells_raise_only_input_error(tmp_path, name):
    rng, path = random.Random(name), tmp_path / "table.csv"
    for _ in range(MUTATION_COUNT):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(mutate_rows(SAMPLES[name], rng))
        call_readers(path, READERS)


@pytest.mark.parametrize("name", ["msci_footer.xls", "bloomberg_blocks.xlsx", "prices.parquet"])
def test_corrupted_bytes_raise_only_input_error(tmp_path, name):
    rng, path = random.Random(name), tmp_path / name
    if name.endswith(".parquet"):
        original = pd.DataFrame({"A": [1.5, 2]}, pd.period_range("2024", periods=2)).to_parquet()
    else:
        original = (CASES / name).read_bytes()
    for _ in range(20 * MUTATION_COUNT):
        data = bytearray(original[: rng.choice([None, None, rng.randrange(1, len(original))])])
        data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        call_readers(path, [bl.read_prices])


@settings(max_examples=300)
@given(st.text('a1,"\n é', min_size=1, max_size=14))
def test_cells_match_the_csv_module(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_text(f"sep=,\nx\n{text}", encoding="utf-8")
    with contextlib.suppress(bl.InputError):
        actual = [row for row in read_rows(path)[2:] if any(row)]
        rows = csv.reader(io.StringIO(text), skipinitialspace=True)
        expected = [[" ".join(cell.split()) for cell in row] for row in rows]
        assert actual == [row for row in expected if any(row)]

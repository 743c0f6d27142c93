"""Round-trip tests of the readers over randomly generated CSV dialects."""

import csv
import datetime
import gzip
import io
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blacklitterman.errors import InputError
from blacklitterman.io.holdings import read_holdings
from blacklitterman.io.matrices import read_exposures, read_matrix
from blacklitterman.io.time_series import read_prices, read_returns
from blacklitterman.io.universe import read_universe
from blacklitterman.io.views import read_views

ASSET_NAMES = [
    "NA",
    "NAN",
    "TRUE",
    "0700",
    "BRK-B",
    "7203.T",
    "Nestlé",
    "US Large Growth",
    "A, Inc",
    "LOW",
]
DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d.%m.%y"),
    *("%d %b %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y", "%Y-%m-%dT16:00:00-05:00", "%d%b%Y"),
]


@dataclass
class Dialect:
    delimiter: str
    number_separators: tuple[str, str]
    currency_format: str
    quoting: int
    padding: str
    line_terminator: str
    encoding: str
    convert_case: object
    title_rows: list
    footer_rows: list
    has_trailing_delimiter: bool
    has_sep_directive: bool
    is_compressed: bool

    def format_number(self, value):
        grouping, decimal = self.number_separators
        text = f"{value:,.2f}".translate({ord(","): grouping, ord("."): decimal})
        return self.currency_format.format(text)

    def write_table(self, directory, header, rows):
        text = io.StringIO()
        if self.has_sep_directive:
            text.write(f"sep={self.delimiter}{self.line_terminator}")
        writer = csv.writer(
            text,
            delimiter=self.delimiter,
            quoting=self.quoting,
            lineterminator=self.line_terminator,
        )
        table = [[self.padding + cell + self.padding for cell in row] for row in [header, *rows]]
        table.insert(2, [])
        writer.writerows(
            [
                *self.title_rows,
                *(row + [""] * self.has_trailing_delimiter for row in table),
                *self.footer_rows,
            ]
        )
        data = text.getvalue().encode(self.encoding)
        path = directory / ("table.csv.gz" if self.is_compressed else "table.csv")
        path.write_bytes(gzip.compress(data) if self.is_compressed else data)
        return path


dialects = st.builds(
    Dialect,
    delimiter=st.sampled_from(",;\t|"),
    number_separators=st.sampled_from(
        [("", "."), (",", "."), ("", ","), (".", ","), ("\u00a0", ","), ("'", ".")]
    ),
    currency_format=st.sampled_from(["{}", "${}", "{} €", "CHF {}"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    padding=st.sampled_from(["", " "]),
    line_terminator=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    convert_case=st.sampled_from([str.lower, str.upper, str.title]),
    title_rows=st.sampled_from(
        [[], [["Quarterly report, final"], []], [["As of", "2024-06-30"], ["Rows", "7"]]]
    ),
    footer_rows=st.sampled_from(
        [[], [[], ["For professional investors only."]], [["Source: a bank", "2024"]]]
    ),
    has_trailing_delimiter=st.booleans(),
    has_sep_directive=st.booleans(),
    is_compressed=st.booleans(),
)
asset_lists = st.lists(st.sampled_from(ASSET_NAMES), min_size=1, max_size=5, unique=True)
seeds = st.integers(0, 2**16)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("dialects")


def generate_amounts(seed, *shape):
    return np.random.default_rng(seed).integers(1, 10**7, shape) / 100


@settings(max_examples=200)
@given(dialects, asset_lists, seeds, st.sampled_from(DATE_FORMATS), st.booleans(), st.booleans())
def test_prices_round_trip(
    directory, dialect, assets, seed, date_format, is_long_layout, is_reversed
):
    dates = [datetime.date(2023, 12, 8) + datetime.timedelta(7 * i) for i in range(6)]
    prices = generate_amounts(seed, 6, len(assets))
    prices[seed % 6, 0] = np.nan
    cells = [
        ["" if np.isnan(price) else dialect.format_number(price) for price in row] for row in prices
    ]
    rows = [[day.strftime(date_format), *row] for day, row in zip(dates, cells, strict=True)]
    header = [dialect.convert_case("date"), *assets]
    if is_long_layout:
        header = [dialect.convert_case(heading) for heading in ("ticker", "date", "adj close")]
        rows = [[asset, row[0], row[j + 1]] for j, asset in enumerate(assets) for row in rows]
    actual = read_prices(dialect.write_table(directory, header, rows[:: -1 if is_reversed else 1]))
    assert list(actual.index.date) == dates
    assert sorted(actual.columns) == sorted(assets)
    np.testing.assert_array_equal(actual[assets], prices)


@settings(max_examples=150)
@given(dialects, asset_lists, seeds, st.booleans())
def test_universe_round_trips(directory, dialect, assets, seed, has_total):
    caps = generate_amounts(seed, len(assets))
    rows = [[a, "Énergie", dialect.format_number(cap)] for a, cap in zip(assets, caps, strict=True)]
    rows += [["Total", "", dialect.format_number(caps.sum())]] * has_total
    header = [dialect.convert_case(heading) for heading in ("ticker", "sector", "market cap")]
    actual = read_universe(dialect.write_table(directory, header, rows))
    assert list(actual.index) == assets
    assert set(actual["sector"]) == {"Énergie"}
    np.testing.assert_allclose(actual["weight"], caps / caps.sum(), rtol=1e-15)


def test_decimal_mark_detection_ignores_tickers(directory):
    path = directory / "tokyo.csv"
    path.write_text("ticker;cap\n7203.T;1,5\n6758.T;1\n9984.T;2,5\n")
    assert read_universe(path)["weight"].tolist() == [0.3, 0.2, 0.5]


@settings(max_examples=100)
@given(dialects, asset_lists, seeds, st.booleans())
def test_matrix_round_trips(directory, dialect, assets, seed, is_triangular):
    matrix = generate_amounts(seed, len(assets), len(assets))
    matrix = np.tril(matrix) + np.tril(matrix, -1).T
    rows = [
        [asset, *map(dialect.format_number, matrix[i, : i + 1 if is_triangular else None])]
        for i, asset in enumerate(assets)
    ]
    actual = read_matrix(dialect.write_table(directory, ["", *assets], rows))
    assert list(actual.index) == assets
    np.testing.assert_array_equal(actual, matrix)


@settings(max_examples=100)
@given(dialects, asset_lists, seeds)
def test_holdings_round_trip(directory, dialect, assets, seed):
    table = generate_amounts(seed, len(assets), 2)
    rows = [[a, *map(dialect.format_number, row)] for a, row in zip(assets, table, strict=True)]
    header = [dialect.convert_case(heading) for heading in ("symbol", "quantity", "price")]
    actual = read_holdings(dialect.write_table(directory, header, rows), assets).table
    assert list(actual.index) == assets
    np.testing.assert_array_equal(actual, table)


FUZZ_CELLS = [
    *(
        "",
        "",
        "Date",
        "asset",
        "weight",
        "view",
        "shares",
        "price",
        "Close",
        "Total",
        "A",
        "B",
        "Cash",
    ),
    *(
        "1",
        "0",
        "2.5",
        "1,234",
        "5%",
        "-1",
        "1e999",
        "2024-01-31",
        "01/02/2024",
        "99/99/99",
        '"',
        "²",
    ),
]
READERS = [
    *(read_prices, read_returns, read_universe, read_matrix, read_exposures, read_views),
    lambda path: read_holdings(path, "AB"),
]


@settings(max_examples=300)
@given(
    st.lists(st.lists(st.sampled_from(FUZZ_CELLS), max_size=4), max_size=5), st.sampled_from(",;")
)
def test_readers_raise_only_located_input_errors(directory, rows, delimiter):
    path = directory / "any.csv"
    path.write_text("\n".join(map(delimiter.join, rows)), encoding="utf-8")
    error_files = set()
    for reader in READERS:
        try:
            reader(path)
        except InputError as error:
            error_files.add(error.location.file)
    assert error_files <= {"any.csv"}

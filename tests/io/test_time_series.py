"""Tests of the price, return and cap readers. Inline data is synthetic."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from blacklitterman.errors import InputError, Location
from blacklitterman.io.time_series import read_caps, read_prices, read_returns

DATES = pd.to_datetime(["2024-01-12", "2024-01-15", "2024-01-16"])
EXPECTED_PRICES = pd.DataFrame({"A": [10.5, 11.25, 12.0], "B": [1200.5, 1190.0, 1210.75]}, DATES)
WIDE_CSV = "Date,A,B\n2024-01-12,10.5,1200.5\n2024-01-15,11.25,1190\n2024-01-16,12,1210.75\n"


def assert_frames_equal(actual, expected=EXPECTED_PRICES):
    assert list(actual.columns) == list(expected.columns)
    assert list(actual.index) == list(expected.index)
    np.testing.assert_array_equal(actual, expected)


def join_notes(frame):
    return " ".join(frame.attrs["notes"])


LAYOUTS = {
    "wide": WIDE_CSV,
    "newest first": "Date,A,B\n1/16/2024,12,1210.75\n1/15/2024,11.25,1190\n1/12/2024,10.5,1200.5",
    "empty date heading": WIDE_CSV.replace("Date", ""),
    "dates last": "A,B,Day\n10.5,1200.5,20240112\n11.25,1190,20240115\n12,1210.75,20240116",
    "row number column": ",Date,A,B\n0,45303,10.5,1200.5\n1,45306,11.25,1190\n2,45307,12,1210.75",
    "German": """
        sep=;
        Kurse, Stand Januar;;

        Datum;A;B
        12.01.2024;10,50 €;1.200,50 €
        15.01.2024;11,25 €;1.190,00 €
        16.01.2024;12,00 €;1.210,75 €
        Summe;33,75 €;3.601,25 €
        Quelle: eine Bank, ohne Gewähr""",
    "export metadata": "Date,2024-02-01\nRows,3\n" + WIDE_CSV + "\nEnd of report\n",
    "a repeated header": WIDE_CSV.replace("2024-01-16", "Date,A,B\n2024-01-16"),
    "a repeated row": WIDE_CSV + "2024-01-16,12,1210.75\n",
    "long": """
        Ticker,Date,Close,Adj Close,Volume
        A,Jan 12 2024,1,10.5,7
        A,Jan 15 2024,1,11.25,7
        A,Jan 16 2024,1,12,7
        B,Jan 16 2024,1,1210.75,7
        B,Jan 12 2024,1,1200.5,7
        B,Jan 15 2024,1,1190,7""",
    "long, in two time zones": """
        when,what,level
        2024-01-12 00:00:00+09:00,A,10.5
        2024-01-12 23:00:00-05:00,B,1200.5
        2024-01-15 00:00:00+09:00,A,11.25
        2024-01-15 23:00:00-05:00,B,1190
        2024-01-16 00:00:00+09:00,A,12
        2024-01-16 23:00:00-05:00,B,1210.75""",
    "three header rows": """
        Price,Adj Close,Adj Close,Close,Close,Volume,Volume
        Ticker,A,B,A,B,A,B
        Date,,,,,,
        2024-01-12,10.5,1200.5,1,1,7,7
        2024-01-15,11.25,1190,1,1,7,7
        2024-01-16,12,1210.75,1,1,7,7""",
    "tickers in merged cells": """
        ,A,,B,
        Dates,Open,PX_LAST,Open,PX_LAST
        12-Jan-24,1,10.5,1,1200.5
        15-Jan-24,1,11.25,1,1190
        16-Jan-24,1,12,1,1210.75""",
    "field suffixes": """
        Index,A.Close,A.Adjusted,B.Close,B.Adjusted
        2024-01-12,1,10.5,1,1200.5
        2024-01-15,1,11.25,1,1190
        2024-01-16,1,12,1,1210.75""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_yields_the_same_prices(write_table, layout):
    assert_frames_equal(read_prices(write_table(LAYOUTS[layout])))


def test_notes_record_only_dropped_rows_and_selected_columns(write_table):
    assert read_prices(write_table(WIDE_CSV)).attrs["notes"] == ()
    assert "row 8 ('Summe')" in join_notes(read_prices(write_table(LAYOUTS["German"])))
    assert read_prices(write_table(LAYOUTS["long"])).attrs["notes"] == ()
    unadjusted_path = write_table(LAYOUTS["tickers in merged cells"])
    assert "'PX_LAST', which may not be adjusted" in join_notes(read_prices(unadjusted_path))


def format_ohlcv_csv(closes, header="Date,Open,High,Low,Close,Adj Close,Volume"):
    rows = [f"{day:%Y-%m-%d},1,1,1,1,{close},7" for day, close in closes.items()]
    return "\n".join([header, *rows])


def test_ohlcv_files_load_from_directory_list_and_mapping(write_table, tmp_path):
    files = [
        write_table(format_ohlcv_csv(EXPECTED_PRICES[name]), f"prices/{name}.csv") for name in "AB"
    ]
    write_table("not a table", "prices/README.md")
    assert_frames_equal(read_prices(tmp_path / "prices"))
    assert_frames_equal(read_prices(files))
    assert read_prices(files).attrs["notes"] == ()
    assert list(read_prices({"7203.T": files[0]})) == ["7203.T"]
    assert (read_prices(files, price_column="close") == 1).all(axis=None)


def test_overlapping_files_must_have_equal_values(write_table):
    early_file, late_file = (
        write_table(EXPECTED_PRICES[:2].to_csv(), "1.csv"),
        write_table(EXPECTED_PRICES[1:].to_csv(), "2.csv"),
    )
    assert_frames_equal(read_prices([late_file, early_file]))
    with pytest.raises(InputError, match=r"3\.csv: A is 22\.5 on 2024-01-15"):
        read_prices([early_file, write_table((2 * EXPECTED_PRICES[1:]).to_csv(), "3.csv")])


def test_ohlc_columns_with_unknown_headings_require_price_column(write_table):
    rng = np.random.default_rng(0)
    close = 100 * np.cumprod(1 + rng.normal(0, 0.01, 60))
    opening = close * (1 + rng.normal(0, 0.01, 60))
    columns = [opening, np.maximum(opening, close) + 0.2, np.minimum(opening, close), close]
    frame = pd.DataFrame(np.transpose(columns), pd.bdate_range("2024-01-01", periods=60))
    path = write_table(
        frame.set_axis(["始値", "高値", "安値", "終値"], axis=1).to_csv(), "7203.T.csv"
    )
    with pytest.raises(InputError, match="price_column"):
        read_prices(path)
    np.testing.assert_array_equal(read_prices(path, price_column="終値")["7203.T"], close)


@pytest.mark.parametrize(
    "names",
    [
        ["NA", "NAN", "ON", "TRUE", "0700", "BRK-B"],
        ["LOW", "OPEN", "NAV", "LAST", "DAY", "FUND"],
        ["7203", "6758"],
        ["LOW", "OPEN"],
        ["LOW"],
    ],
)
def test_keyword_like_tickers_are_preserved(write_table, names):
    expected = pd.DataFrame(np.arange(3 * len(names)).reshape(3, -1) + 10.5, DATES, names)
    assert_frames_equal(read_prices(write_table(expected.rename_axis("Date").to_csv())), expected)
    long_series = expected.stack().rename_axis(["date", "symbol"]).rename("price")
    assert_frames_equal(read_prices(write_table(long_series.to_csv())), expected)


def test_missing_markers_parse_as_nan(write_table):
    actual = read_prices(write_table("Date,A,B,C\n2024-01-12,,#N/A,null\n2024-01-15,-,2,NaN"))
    np.testing.assert_array_equal(actual, [[np.nan] * 3, [np.nan, 2, np.nan]])


def test_ambiguous_dates_require_date_order(write_table):
    path = write_table("Date,A\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3")
    with pytest.raises(InputError, match=r"row 2: .*01 February 2024 or 02 January.*date_order"):
        read_prices(path)
    assert list(read_prices(path, date_order="day-first").index.month) == [2, 3, 4]
    assert list(read_prices(path, date_order="month-first").index.day) == [2, 3, 4]


def test_ambiguous_numbers_require_decimal(write_table):
    path = write_table("Date;A\n2024-01-12;1.234\n2024-01-15;987")
    with pytest.raises(InputError, match=r"row 2: .*'1\.234'.*decimal ="):
        read_prices(path)
    assert list(read_prices(path, decimal=",")["A"]) == [1234, 987]
    assert list(read_prices(path, decimal=".")["A"]) == [1.234, 987]


def test_utc_timestamps_of_eastern_time_zones_keep_local_date(write_table):
    dates = pd.bdate_range("2024-01-08", periods=10)
    frame = pd.DataFrame({"A": np.arange(10) + 1.0}, dates)
    assert_frames_equal(
        read_prices(write_table(frame.tz_localize("Asia/Tokyo").tz_convert("UTC").to_csv())), frame
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (WIDE_CSV.replace("11.25", "about 11"), "row 3: 'about 11' in column 'A' is not a number"),
        (WIDE_CSV.replace("11.25", "#DIV/0!"), "row 3: '#DIV/0!'"),
        (WIDE_CSV.replace("11.25", "inf"), "row 3: 'inf'"),
        (WIDE_CSV.replace("11.25", '"11,25"'), "row 3: .*decimal mark"),
        (WIDE_CSV.replace("1190", "1,190"), "row 3: the row has 4 cells, but the header has 3"),
        (WIDE_CSV.replace(",1210.75", ""), "row 4: the row has 2 cells, but the header has 3"),
        (WIDE_CSV.replace("11.25", '"11.25'), "row 3: a quote"),
        (WIDE_CSV.replace("01-15", "01-35"), "row 3: '2024-01-35' is not a date"),
        (WIDE_CSV.replace("2024-01-16", ""), "row 4: the date is missing"),
        (WIDE_CSV.replace("01-16", "01-15"), "rows 3 and 4 have conflicting values on 2024-01-15"),
        (WIDE_CSV.replace("2024-01-16", "Date,B,A\n2024-01-16"), "row 4: 'Date' is not a date"),
        (WIDE_CSV.replace(",B", ",A"), "columns 2 and 3 have the same heading 'A'"),
        (
            WIDE_CSV.replace("10.5", "$10.5").replace("11.25", "€11.25"),
            "A are in multiple currencies",
        ),
        (WIDE_CSV.replace("Date,A,B\n", ""), "no header"),
        ("Date,A\n13/01/2024,1\n01/14/2024,2", "is not a .*-first date"),
        ("Date,A\n2024-11-01,1\n2024-12-01,1\n13/01/2024,2", "swaps day and month"),
        ("Date,A\n" + "".join(f"31-Jan-{y:02},1\n" for y in range(100)), "Use four-digit years"),
        ("Date,Open,High,Low,Volume\n2024-01-12,1,2,1,7", "cannot determine .* price_column"),
        ("A,Date,B,Date\n1,2024-01-12,2,2024-01-15", "second date column"),
        ("symbol,date,price\nA,2024-01-12,1\nA,2024-01-12,2", "rows 2 and 3 .* for A"),
        ("A,B\n1,2\n3,4", "no column contains dates"),
        (EXPECTED_PRICES.T.to_csv(), "Transpose"),
        ("Date,A,B\n", "no data rows"),
        ("\n \n", "empty"),
    ],
)
def test_invalid_price_file_raises_input_error(write_table, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_prices(write_table(text))


def test_missing_or_corrupt_file_raises_input_error(write_table, tmp_path):
    write_table(WIDE_CSV, "prices.csv")
    with pytest.raises(InputError, match=r"does not exist\. Did you mean 'prices\.csv'"):
        read_prices(tmp_path / "price.csv")
    signatures = {
        "a.csv.gz": b"\x1f\x8b",
        "a.xlsx": b"PK\x03\x04",
        "a.xls": b"\xd0\xcf\x11\xe0",
        "a.parquet": b"PAR1",
    }
    for name, signature in signatures.items():
        (tmp_path / name).write_bytes(signature + WIDE_CSV.encode())
        with pytest.raises(InputError, match=f"{name}: the file cannot be read"):
            read_prices(tmp_path / name)
    (tmp_path / "truncated.csv.gz").write_bytes(gzip.compress(WIDE_CSV.encode())[:-12])
    with pytest.raises(InputError, match="cannot be read"):
        read_prices(tmp_path / "truncated.csv.gz")


@pytest.mark.parametrize(
    ("text", "expected_position"),
    [
        (WIDE_CSV.replace("11.25", "about 11"), "row 3"),
        (WIDE_CSV.replace("11.25", '"11.25'), "row 3"),
        ("Date,A\n01/02/2024,1\n01/03/2024,2", "row 2"),
        (EXPECTED_PRICES.T.to_csv(), "row 1"),
        ("Date,A,B\n", ""),
        ("", ""),
    ],
)
def test_content_error_has_file_and_position(write_table, text, expected_position):
    with pytest.raises(InputError) as error_info:
        read_prices(write_table(text))
    assert error_info.value.location == Location(file="table.csv", position=expected_position)


@pytest.mark.parametrize("relative_path", ["missing.csv", "."])
def test_path_error_has_full_path_as_file(tmp_path, relative_path):
    with pytest.raises(InputError) as error_info:
        read_prices(tmp_path / relative_path)
    assert error_info.value.location == Location(file=str(tmp_path / relative_path))


@pytest.mark.parametrize("parameter", ["decimal", "date_order"])
def test_parameter_error_has_no_file(write_table, parameter):
    with pytest.raises(InputError) as error_info:
        read_prices(write_table(WIDE_CSV), **{parameter: "invalid"})
    assert error_info.value.location == Location(parameter=parameter)


def test_gzip_parquet_and_excel_yield_the_same_prices(tmp_path):
    EXPECTED_PRICES.to_csv(tmp_path / "p.tsv.gz", sep="\t")
    EXPECTED_PRICES.to_parquet(tmp_path / "p.parquet")
    EXPECTED_PRICES.tz_localize("Asia/Tokyo").to_parquet(tmp_path / "zoned.parquet")
    pd.concat({"Open": EXPECTED_PRICES + 1, "Close": EXPECTED_PRICES}, axis=1).to_parquet(
        tmp_path / "levels.parquet"
    )
    EXPECTED_PRICES.stack().rename_axis(["date", "ticker"]).to_frame("close").to_parquet(
        tmp_path / "l.pq"
    )
    EXPECTED_PRICES.to_excel(tmp_path / "p.xlsx", startrow=3, startcol=1)
    pd.concat({"Open": EXPECTED_PRICES + 1, "Close": EXPECTED_PRICES}, axis=1).to_excel(
        tmp_path / "levels.xlsx"
    )
    for path in tmp_path.iterdir():
        assert_frames_equal(read_prices(path))


def test_workbook_with_multiple_sheets_requires_sheet_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        (EXPECTED_PRICES * 0 + 1.234).to_excel(workbook, sheet_name="Old")
        EXPECTED_PRICES.to_excel(workbook, sheet_name="Prices #2")
    with pytest.raises(
        InputError, match=r'Old and Prices #2\. Specify one, such as "book\.xlsx#Old"'
    ):
        read_prices(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="Did you mean 'Old'"):
        read_prices(tmp_path / "book.xlsx#Olde")
    assert_frames_equal(read_prices(tmp_path / "book.xlsx#prices #2"))
    assert_frames_equal(read_prices(tmp_path / "book.xlsx#Old"), EXPECTED_PRICES * 0 + 1.234)


def test_workbook_error_cell_raises_input_error(tmp_path):
    EXPECTED_PRICES.astype(object).replace(11.25, "#DIV/0!").to_excel(
        tmp_path / "p.xlsx", engine="openpyxl"
    )
    with pytest.raises(InputError, match="row 3: '#DIV/0!'"):
        read_prices(tmp_path / "p.xlsx")


def test_percent_signs_in_returns_are_never_scaled_twice(write_table):
    path = write_table("Month,A\n2024-01,1.5%\n2024-02,(2.0%)\n2024-03,0")
    np.testing.assert_allclose(read_returns(path)["A"], [0.015, -0.02, 0])
    np.testing.assert_allclose(read_returns(path, unit="percent")["A"], [1.5, -2, 0])
    assert list(read_returns(path).index.day) == [31, 29, 31]
    with pytest.raises(InputError, match="row 3: 2 has no % sign"):
        read_returns(write_table("Month,A\n2024-01,1.5%\n2024-02,2"))


def test_undated_returns_keep_row_order(write_table):
    actual = read_returns(write_table(",A,B\n0,0.02,0.01\n1,-0.01,0.03"))
    assert actual.to_dict("list") == {"A": [0.02, -0.01], "B": [0.01, 0.03]}


def test_read_returns_rejects_ohlcv_file(write_table):
    with pytest.raises(InputError, match="pass it as prices"):
        read_returns(write_table(format_ohlcv_csv(EXPECTED_PRICES["A"])))


def test_read_caps_selects_market_cap_column(write_table):
    actual = read_caps(
        write_table("date,ticker,price,market cap\n2024-01-31,A,3,1.5B\n2024-01-31,B,4,250M")
    )
    assert actual.iloc[0].to_dict() == {"A": 1.5e9, "B": 2.5e8}


def test_real_downloads_match_expected_values(real_data):
    directory = real_data / "downloads"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        if "reader" not in expected:
            prices = read_prices(directory / name)
            assert list(prices.shape) == expected["shape"], name
            assert prices.index[0] == pd.Timestamp(expected["first_date"]), name
            first = prices[expected.get("asset", prices.columns[0])].iloc[0]
            assert first == pytest.approx(expected["first_price"], abs=1e-6), name


@pytest.mark.parametrize("name", ["us1500_prices.csv.gz", "sp500_with_gaps_prices.csv.gz"])
def test_large_real_files_match_pandas_read_csv(real_data, name):
    expected = pd.read_csv(real_data / name, index_col=0, parse_dates=True)
    assert_frames_equal(read_prices(real_data / name), expected)


@pytest.mark.parametrize("ticker_cell", ["", "A,"])
def test_adjusted_close_that_ignores_dividends_is_an_error(write_table, ticker_cell):
    header = "ticker," * bool(ticker_cell) + "Date,Close,Adj Close,Dividends"
    text = f"{header}\n{ticker_cell}2024-01-12,10,{{}},0\n{ticker_cell}2024-01-15,9,9,1"
    assert read_prices(write_table(text.format(9), "A.csv"))["A"].tolist() == [9, 9]
    path = write_table(text.format(10), "A.csv")
    with pytest.raises(InputError, match="'Adj Close' equals 'Close' for A"):
        read_prices(path)
    assert read_prices(path, columns={"price": "Close"})["A"].tolist() == [10, 9]


def test_series_without_a_heading_is_an_error(write_table):
    with pytest.raises(InputError, match="column 2 contains numbers but has no heading"):
        read_prices(write_table(WIDE_CSV.replace(",A,", ",,")))


def test_returns_with_unrecognized_dates_are_not_taken_as_undated(write_table):
    with pytest.raises(InputError, match="row 2: 'week 2/24' is not a date"):
        read_returns(write_table("Date,A\nweek 2/24,0.01\nweek 1/24,0.02"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_axes_have_the_same_names_in_each_layout(write_table, layout):
    prices = read_prices(write_table(LAYOUTS[layout]))
    assert (prices.index.name, prices.columns.name) == ("date", "asset")


@pytest.mark.parametrize("heading", ["Date", "when"])
def test_invalid_date_near_the_top_does_not_hide_the_rows_above_it(write_table, heading):
    text = f"{heading},A\n2024-01-10,1\n2024-01-32,2\n2024-01-12,3\n2024-01-15,4\n2024-01-16,5"
    with pytest.raises(InputError, match="row 3: '2024-01-32' is not a date"):
        read_prices(write_table(text))

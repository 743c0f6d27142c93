"""Tests of the universe, holdings, matrix and views readers. Inline data is synthetic."""

import datetime
import json

import numpy as np
import pytest

from blacklitterman.errors import InputError, Location
from blacklitterman.io.holdings import read_holdings
from blacklitterman.io.matrices import read_column, read_exposures, read_matrix
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.universe import read_universe
from blacklitterman.io.views import read_views

FUND_HOLDINGS_CSV = """
    Example World ETF
    Fund Holdings as of,"Dec 06, 2024"
    Shares Outstanding,"1,000.00"
    \u00a0
    Ticker,Name,Sector,Asset Class,Market Value,Weight (%),Quantity,Price
    "A","A INC","Energy","Equity","5,000,000.00","50.00","1,000.00","5,000.00"
    "B","B, LTD","Tech","Equity","4,999,600.00","50.00","1,000.00","4,999.60"
    "USD","USD CASH","Cash and/or Derivatives","Cash","300.00","0.00","300.00","100.00"
    "C","C PLC","Tech","Equity","100.00","0.00","1.00","100.00"
    \u00a0
    "The content is owned by its owner, and is subject to change.
    Nothing here is advice."
"""


@pytest.mark.parametrize(
    "text",
    [
        "asset,weight\nA,50\nB,30\nC,20",
        "Weight (%) ; Ticker\n50,0 %; A\n30,0 %; B\n20,0 %; C\n100,0 %; Total",
        ",Market Cap\nA,$1.5T\nB,$900B\nC,$600B\n,$3T",
        "Policy mix\n\nSleeve,Target weight\nA,0.5\nB,0.3\nC,0.2\n\nApproved by the board",
        "asset,cap\nA,5\nB,3\nEquity total,8\nC,2\nBond total,2\nGrand Total,10\nSource: a bank",
        "symbol\tcap\nA\t5 000\nB\t3 000\nC\t2 000",
    ],
)
def test_universe_formats_yield_the_same_weights(write_table, text):
    weights = read_universe(write_table(text))["weight"]
    assert weights.to_dict() == pytest.approx({"A": 0.5, "B": 0.3, "C": 0.2})


def test_fund_holdings_drop_cash_and_use_unrounded_weights(write_table):
    universe = read_universe(write_table(FUND_HOLDINGS_CSV))
    assert list(universe.columns) == ["weight", "sector", "asset class"]
    np.testing.assert_allclose(universe["weight"] * 9_999_700, [5e6, 4_999_600, 100])
    assert any("USD" in note for note in universe.attrs["notes"])
    assert (
        read_universe(write_table(FUND_HOLDINGS_CSV), weight_column="weight (%)")["weight"]["C"]
        == 0
    )


def test_real_fund_holdings_match_expected_values(real_data):
    name = "ishares_IVV_holdings.csv"
    expected = json.loads((real_data / "downloads/expected.json").read_text())[name]
    universe = read_universe(real_data / "downloads" / name)
    assert len(universe) == expected["equities"]
    assert universe["weight"].idxmax() == expected["largest"]
    assert universe["sector"][expected["largest"]] == expected["sector"]
    assert any("cash and futures" in note for note in universe.attrs["notes"])


@pytest.mark.parametrize(
    "names",
    [
        ["NA", "NAN", "ON", "TRUE", "0700", "BRK-B"],
        ["A", "B", "C", "SUM", "TOTAL"],
        ["Total Stock Market", "Total Bond Market"],
        ["Total Stock", "Cash"],
        ["0700", "0005"],
    ],
)
def test_keyword_like_asset_names_are_preserved(write_table, names):
    text = "\n".join(["asset,weight", *(f"{name},10" for name in names)])
    assert list(read_universe(write_table(text)).index) == names


@pytest.mark.parametrize("last_asset", ["Total Bond Market", "TotalEnergies", "SUM"])
def test_asset_equal_to_sum_of_others_is_not_dropped_as_total(write_table, last_asset):
    assert len(read_universe(write_table(f"asset,weight\nA,30\nB,20\n{last_asset},50"))) == 3


def test_extra_columns_parse_as_groups_or_numbers(write_table):
    text = "asset,cap,Region,Sector,Duration\nA,1,NA,45,0\nB,1,EU,10,6.5\nC,1,-,10,"
    universe = read_universe(write_table(text))
    assert list(universe["region"].fillna("?")) == ["NA", "EU", "?"]
    assert list(universe["sector"]) == ["45", "10", "10"]
    np.testing.assert_array_equal(universe["duration"], [0, 6.5, np.nan])


def test_group_spelling_variants_are_unified(write_table):
    text = "asset,cap,sector,rating\nA,1,ENERGY,A+\nB,1,Energy,A-\nC,1,Energy,A\nD,1,Energy.,A"
    universe = read_universe(write_table(text))
    assert set(universe["sector"]) == {"Energy"}
    assert set(universe["rating"]) == {"A+", "A-", "A"}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("asset,cap\nA,5\nB,\nC,NaN", r"cap is missing for B \(row 3\) and C \(row 4\)"),
        ("asset,cap\nA,5\nUS Large Growth,", "cap is missing for US Large Growth"),
        ("asset,cap\nA,5\n\nUS Large Growth,", "cap is missing for US Large Growth"),
        ("asset,cap\nA,5\n\nB", "cap is missing for B"),
        ("asset,cap\nA,5\nB,-3", "cap is negative for B"),
        ("asset,cap\nA,5\nB,3\nA,1", "A is duplicated in rows 2 and 4"),
        ("asset,cap\nA,5\n,3\nC,1", "row 3: the asset name is missing"),
        ("asset,cap\nA,5\nB,1,234", "row 3: the row has 3 cells"),
        ("asset,weight\nA,60%\nB,40", "row 3: 40 has no % sign"),
        ("asset,cap,cap\nA,1,2", "have the same heading 'cap'"),
        ("asset,size\nA,5", "no column has the heading 'weight' or 'cap'.*'asset' and 'size'"),
        ("asset,cap,duration\nA,1,2\nB,1,3\nC,1,4y", "row 4: '4y' in column 'duration'"),
    ],
)
def test_invalid_universe_raises_input_error(write_table, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_universe(write_table(text))


@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,1,.5,.2\nB,.5,1,-.1\nC,.2,-.1,1",
        "Correlations\n\n,A,B,C\nA,1\nB,.5,1\nC,.2,-.1,1\nSource: a model",
        "x;a;b;c\nA;;0,5;0,2\nB;;;-0,1\nC;;;",
        "C,B,A,asset\n20%,50%,100%,A\n(10%),1,50%,B\n100%,-10%,20%,C",
    ],
)
def test_full_and_triangular_matrices_parse_equally(write_table, text):
    matrix = read_matrix(write_table(text), correlations=True)
    assert list(matrix.index) == list(matrix.columns) == ["A", "B", "C"]
    np.testing.assert_allclose(matrix, [[1, 0.5, 0.2], [0.5, 1, -0.1], [0.2, -0.1, 1]])


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            ",Aa,Bb,Cc\nAa,1\nBb,0,1\nCd,0,0,1",
            "row 4: Cd has a row but no column. Did you mean 'Cc'",
        ),
        (",A,B,C\nA,1\nB,0,1", "a column but no row for C"),
        (",A,B\nA,1\nB,,1", "entry for A and B is missing"),
        ("A,B\nA,1,0\nB,0,1", "no cell for the row label column"),
        ("1,0.5\n0.5,1", "same names in its header"),
    ],
)
def test_invalid_matrix_raises_input_error(write_table, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_matrix(write_table(text))


def test_exposures_and_specific_variances_can_share_a_file(write_table):
    path = write_table(
        "A model\nasset,Market,Value,Specific variance\n0700,1,-0.5,0.02\nB,0.9,0,0.01"
    )
    assert read_exposures(path).to_dict("index") == {
        "0700": {"Market": 1, "Value": -0.5},
        "B": {"Market": 0.9, "Value": 0},
    }
    variances = read_column(
        path, column_aliases.SPECIFIC_VARIANCE, "specific_variance", in_percent=False
    )
    assert variances.to_dict() == {"0700": 0.02, "B": 0.01}


@pytest.mark.parametrize("in_percent", [False, True])
@pytest.mark.parametrize("text", ["asset,Vol (%)\nA,16", "asset,volatility\nA,16%"])
def test_percent_volatility_converts_to_requested_unit(write_table, text, in_percent):
    actual = read_column(
        write_table(text), column_aliases.VOLATILITY, "volatility", in_percent=in_percent
    )
    assert actual["A"] == pytest.approx(16 if in_percent else 0.16)


def test_broker_statement_yields_shares_prices_and_cash(write_table):
    text = """
        "Positions for account ...123 as of 09:00 AM ET, 01/15/2024"

        "Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)","% of Account"
        "A","A INC","1,200","$10.50","$12,600.00","96.9%"
        "B","B INC","-20","$5.00","($100.00)","-0.8%"
        "Cash & Cash Investments","--","--","--","$500.00","3.8%"
        "Account Total","--","--","--","$13,000.00","--"
    """
    holdings = read_holdings(write_table(text), "AB")
    assert (holdings.unit, holdings.cash) == ("shares", 500)
    assert holdings.table.to_dict("list") == {"amount": [1200, -20], "price": [10.5, 5]}


@pytest.mark.parametrize(
    ("text", "expected_unit", "expected_amounts", "expected_cash"),
    [
        ("asset,value\nA,600\nB,300\nCash,100", "money", [600, 300], 100),
        ("asset,weight\nA,60\nB,40", "weight", [0.6, 0.4], None),
        ("asset,weight\nA,0.6\nB,0.3", "weight", [0.6, 0.3], None),
        ("asset,weight (%)\nA,10\nB,0.5", "weight", [0.1, 0.005], None),
        ("asset,weight (%)\nA,0.6\nB,0.4", "weight", [0.6, 0.4], None),
        ("asset,shares,value\nA,6,600\nB,3,30", "shares", [6, 3], None),
    ],
)
def test_holdings_unit_is_detected_from_headings(
    write_table, text, expected_unit, expected_amounts, expected_cash
):
    holdings = read_holdings(write_table(text), "AB")
    assert (holdings.unit, holdings.cash) == (expected_unit, expected_cash)
    np.testing.assert_allclose(holdings.table["amount"], expected_amounts)


@pytest.mark.parametrize(
    ("text", "expected_amount"),
    [("2k", 2e3), ("2M", 2e6), ("2mn", 2e6), ("$2B", 2e9), ("2 bn", 2e9), ("2T", 2e12)],
)
def test_magnitude_suffix_scales_the_value(write_table, text, expected_amount):
    holdings = read_holdings(write_table(f"asset,value\nA,{text}\nB,500"), "AB")
    assert holdings.table["amount"].tolist() == [expected_amount, 500]


def test_cash_row_is_an_asset_if_in_universe(write_table):
    holdings = read_holdings(write_table("asset,value\nA,600\nCash,100"), ["A", "Cash"])
    assert (list(holdings.table.index), holdings.cash) == (["A", "Cash"], None)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("asset,shares\nA,5", "share counts require current prices"),
        ("asset,shares,price\nA,5,\nB,1,0", r"price is missing.* for A \(row 2\) and B"),
        ("asset,shares,price\nA,,10", "number of shares is missing for A"),
        (
            "asset,shares,price,value\nA,10,2.5,2500",
            "value does not equal shares × price for A",
        ),
        ("asset,value,currency\nA,5,USD\nB,5,EUR", r"EUR \(B\) and USD \(A\)"),
        ("asset,amount,price\nA,10,5", "shares or money"),
        (
            "asset,side,shares,price\nA,Long,10,5\nB,Short,10,5",
            "short but the amount is positive for B",
        ),
        ("asset,weight\nA,600\nB,300", "sum to 900"),
    ],
)
def test_invalid_holdings_raise_input_error(write_table, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_holdings(write_table(text), "AB")


def test_views_file_yields_settings_by_row_location(write_table):
    text = """
        Committee views
        View;Confidence;Stdev;Start date;Rationale
        A beats B by 2,5%;62,5%;;31.01.2024;cheap
        B returns 4%;;0,02;;
    """
    views, notes = read_views(write_table(text))
    assert views == {
        Location("table.csv", "row 3"): {
            "view": "A beats B by 2,5%",
            "confidence": "62.5%",
            "start": datetime.date(2024, 1, 31),
        },
        Location("table.csv", "row 4"): {"view": "B returns 4%", "stdev": 0.02},
    }
    assert notes == []


def test_single_column_views_file_preserves_commas(write_table):
    texts = ["A beats (B, C) by 2%", "A beats (7203,6758) by 2%", "A returns 2,5%"]
    views, _ = read_views(write_table("\n".join(["view", *texts])))
    assert [entry["view"] for entry in views.values()] == texts


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("view,confidance\nA > B,high", "unknown column 'confidance'. Did you mean 'confidence'"),
        ("view,how sure\nA > B,60%", "unknown column 'how sure'"),
        ("view,confidence\nA > B,high", "row 2: 'high' in column 'confidence'"),
        ("view,confidence\nA > B,60%\n,70%", "row 3: the view is missing"),
        ("view,confidence\nA > B,#N/A", "row 2: the confidence is '#N/A'"),
        ("view,confidence (%)\nA > B,0.6", "decimals or percentages"),
        ("view,start\nA > B,Jan 2024", "'Jan 2024' is not a complete date"),
    ],
)
def test_invalid_views_file_raises_input_error(write_table, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_views(write_table(text))

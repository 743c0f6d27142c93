"""Synthetic files in the layouts of data vendors, funds and brokers, and a variation of each."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl

CASES = Path(__file__).parent / "cases"
NORTH, SOUTH = (900.03, 866.86), (1504.74, 1164.55)
FIRST_AND_LAST_PRICES = {
    "datastream_one_series.xlsx": {"NORTH EQUITY - TOT RETURN IND": NORTH},
    "datastream_two_currencies.xlsx": {
        "NORTH EQUITY - TOT RETURN IND": NORTH,
        "SOUTH EQUITY - TOT RETURN IND": SOUTH,
    },
    "bloomberg_blocks.xlsx": {"AAA Index": NORTH, "BBB Index": SOUTH},
    "bloomberg_one_block.xlsx": {"AAA Index": NORTH},
    "msci_footer.xls": {
        "NORTH Standard (Large+Mid Cap)": NORTH,
        "SOUTH Standard (Large+Mid Cap)": SOUTH,
    },
    "xls_directory_order.xls": {"NORTH": NORTH},
    "danish_months.csv": {"NORTH Standard": (301.41, 244.94)},
    "nav_funds": {"alpha": (1.05, 1.05), "beta": (1.3991, 1.4048)},
    "year_dot_month.xlsx": {"P": NORTH},
}


@pytest.mark.parametrize("name", FIRST_AND_LAST_PRICES)
def test_price_export_yields_named_monthly_series(name):
    prices = bl.read_prices(CASES / name)
    assert {
        asset: tuple(column.iloc[[0, -1]]) for asset, column in prices.items()
    } == FIRST_AND_LAST_PRICES[name]
    assert list(prices.index.month) == list(range(1, 13))
    last_day = 31 if name == "year_dot_month.xlsx" else 30
    assert list(prices.index[[0, -1]]) == [
        pd.Timestamp(2022, 1, 31),
        pd.Timestamp(2022, 12, last_day),
    ]


PRICE_VARIATIONS = {
    "labeled header rows": (
        "Name,First,Second\nCode,A,B\nCurrency,USD,USD\nFrequency,M,M\n{0},1,3\n{1},2,4"
    ),
    "unlabeled currency row": ",A,B\n,EUR,EUR\n{0},1,3\n{1},2,4",
    "currencies beside the date heading": ",A,B\nDate,EUR,EUR\n{0},1,3\n{1},2,4",
    "blocks without a gap": "Date,A,Date.1,B\n{0},1,{1},4\n{1},2,{0},3",
    "blocks below names": "A,,,B,\nDate,PX_LAST,,Date,PX_LAST\n{0},1,,{0},3\n{1},2,,{1},4",
    "blocks headed by names": "A,Close,,B,Close\n{0},1,,{0},3\n{1},2,,{1},4",
    "blocks of unequal length": "Date,A,,Date,B\n{0},1,,{0},3\n{1},2,,{1},4\n,,,{1},4",
    "three levels": (
        ",A,,B\n,Last Price,Yield,Last Price\nDates,PX_LAST,YLD,PX_LAST\n{0},1,9,3\n{1},2,9,4"
    ),
    "a table per asset": "A\nDate,Close\n{0},1\n{1},2\n\nB\nDate,Close\n{0},3\n{1},4",
    "a table per period": "Early\nDate,A,B\n{0},1,3\n\nLate\nDate,A,B\n{1},2,4",
    "footer without a gap": (
        "Date,A,B\n{0},1,3\n{1},2,4\nCopyright 2024 Sample Inc.,,\nAll Rights Reserved,,"
    ),
    "French months": "Date;A;B\n31 août 2022;1;3\n31 oct. 2022;2;4",
    "Spanish months": "Fecha;A;B\n31 de agosto de 2022;1;3\n31 de octubre de 2022;2;4",
    "Polish months": "Data;A;B\n31 sierpnia 2022;1;3\n31-paź-2022;2;4",
    "Japanese dates": "日付,A,B\n2022年8月31日,1,3\n2022年10月31日,2,4",
    "year and month with a comma": "Date;A;B\n2022,08;1;3\n2022,1;2;4",
}


@pytest.mark.parametrize("name", PRICE_VARIATIONS)
def test_price_layout_variation_yields_the_same_prices(write_table, name):
    prices = bl.read_prices(write_table(PRICE_VARIATIONS[name].format("2022-08-31", "2022-10-31")))
    assert prices.to_dict("list") == {"A": [1, 2], "B": [3, 4]}
    assert list(prices.index.strftime("%F")) == ["2022-08-31", "2022-10-31"]


def test_title_does_not_replace_the_file_name(write_table):
    path = write_table(",Price history\nDate,Close\n2024-01-12,1\n2024-01-15,2", "fund.csv")
    assert list(bl.read_prices(path)) == ["fund"]


def test_tickers_that_are_currency_codes_stay_names(write_table):
    path = write_table("Price,Close,Close\nTicker,COP,PEN\nDate,,\n2024-01-12,1,2\n2024-01-15,3,4")
    prices = bl.read_prices(path)
    assert (list(prices), prices.attrs.get("currencies")) == (["COP", "PEN"], None)


def test_files_with_one_unknown_heading_suggest_columns(write_table, tmp_path):
    for name, price in (("a", 1), ("b", 2)):
        write_table(f"Date,Rücknahmepreis\n2024-01-12,{price}", f"funds/{name}.csv")
    with pytest.raises(bl.InputError) as error_info:
        bl.read_prices(tmp_path / "funds")
    (setting,) = error_info.value.message.settings
    assert bl.read_prices(tmp_path / "funds", columns=setting.value).iloc[0].to_dict() == {
        "a": 1,
        "b": 2,
    }


def test_research_returns_have_letter_codes_for_missing_values(write_table):
    returns = bl.read_returns(CASES / "crsp_returns.csv")
    assert (returns.shape, list(returns)) == ((30, 3), ["AAA", "BBB", "CCC"])
    assert np.isnan(returns.loc["2020-01-31", "AAA"])
    assert returns.loc["2021-04-30", "BBB"] == 0.03527
    path = write_table("date,X,Y\n202201,B,-66\n202202,0.01,-0.02")
    np.testing.assert_array_equal(bl.read_returns(path), [[np.nan, np.nan], [0.01, -0.02]])
    assert bl.read_returns(path, unit="percent")["Y"].iloc[0] == -66


def test_first_of_several_tables_of_the_same_assets_is_read(write_table):
    returns = bl.read_returns(CASES / "french_several_tables.csv", unit="percent")
    assert (returns.shape, list(returns)) == ((12, 3), ["Farm", "Fizz", "Mill"])
    np.testing.assert_array_equal(
        returns.iloc[[0, -1]], [[-3.93, np.nan, -1.32], [0.59, 4.19, -3.56]]
    )
    assert "Value Weighted" in returns.attrs["notes"][-1]
    text = (
        "Monthly\n,A,B\n202211,1.5,-999\n202212,2.5,3\n202301,1,2\n\nAnnual\n,A,B\n2022,14.5,9\n\n"
        "Firms\n,A,B\n202211,40,50"
    )
    np.testing.assert_array_equal(
        bl.read_returns(write_table(text), unit="percent"), [[1.5, np.nan], [2.5, 3], [1, 2]]
    )


@pytest.mark.parametrize("years", ["1927,29\n1928,35", "1927,29", "1927-12-31,29\n1928-12-31,35"])
def test_annual_table_is_never_appended_to_a_monthly_one(write_table, years):
    text = f"Monthly\n,A\n192607,3\n192608,2\n192609,1\n\nAnnual\n,A\n{years}"
    assert bl.read_returns(write_table(text), unit="percent")["A"].tolist() == [3, 2, 1]


def test_month_labels_are_aligned_with_month_ends():
    prices = bl.read_prices(CASES / "monthly_mixed_labels")
    market = bl.Market.from_prices(prices, "equal", period="month")
    assert (list(market.assets), market.observations) == (["AAA", "BBB"], 29)
    assert any("AAA are dated the 1st" in note for note in market.notes)


@pytest.mark.parametrize("frequency", ["MS", "BMS"])
def test_only_calendar_month_starts_are_aligned_in_one_file(write_table, frequency):
    dates = {"A": frequency, "B": "BME"}
    frame = pd.DataFrame(
        {
            name: pd.Series(range(1, 13), pd.date_range("2022", periods=12, freq=step))
            for name, step in dates.items()
        }
    )
    path = write_table(frame.to_csv())
    if frequency == "MS":
        assert bl.read_prices(path).eval("A == B").tolist() == [True] * 12
    else:
        with pytest.raises(bl.InputError, match="A is dated at the start of each month"):
            bl.read_prices(path)


@pytest.mark.parametrize("is_wide", [False, True])
def test_unadjusted_reverse_split_is_an_error(write_table, is_wide):
    prices = bl.read_prices(CASES / "reverse_split_long.csv")
    prices = bl.read_prices(write_table(prices.to_csv())) if is_wide else prices
    with pytest.raises(bl.InputError, match=r"(?s)BBB.*2024-02-26"):
        bl.Market.from_prices(prices, "equal")


@pytest.mark.parametrize(
    ("name", "expected_weights"),
    [
        ("invesco_cusips.csv", {"AAA": 0.4, "BBB": 0.3, "CCC": 0.2, "DDD": 0.1}),
        ("spdr_cash_row.xlsx", {"AAA": 60 / 99.5, "BBB": 39.5 / 99.5}),
        ("vanguard_fund_sections.csv", {"AAA": 0.6, "BBB": 0.39995, "CCC": 5e-05}),
    ],
)
def test_fund_holdings_yield_the_weights_of_securities(name, expected_weights):
    assert bl.read_universe(CASES / name)["weight"].to_dict() == pytest.approx(expected_weights)


@pytest.mark.parametrize(
    "text",
    [
        "Ticker,Local code,Weight\nA,011111100,60\nB,33333M102,30\nC,444444100,10",
        "Ticker,Name,Weight\nA,Aa,57\nB,Bb,28.5\n,Cash & Other,5\nC,Cc,9.5",
        "Ticker,Name,Weight\nA,Aa,57\nB,Bb,28.5\nC,Cc,9.5\nCASH_USD,Dollars,5",
        "Ticker,ISIN,Weight\nA,X1,60\nB,X2,30\n--,C,10",
        "Stocks\nTicker,Sector,Weight\nA,Tech,60\nB,Tech,30\n\nBonds\nWeight,Ticker\n10,C",
        "Ticker,Weight\nA,60\nB,30\nC,10\n\nSector,Weight\nTech,100",
        "Ticker,Name,Shares,Weight\nA,Aa,5,50\nB,Bb,3,30\nA,Aa,1,10\nC,Cc,1,10",
        "Name,Ticker,Qty,Weight\nAa,A,1,57\nBb,B,1,28.5\nCc,C,1,9.5\nFUT,-,1,0\nYEN,JPY,1,5",
        "Ticker,Weight,Market value\nA,60%,600\nB,30%,300\nC,<10.01%,100",
    ],
)
def test_fund_holdings_variation_yields_the_same_weights(write_table, text):
    weights = bl.read_universe(write_table(text))["weight"]
    assert weights.to_dict() == pytest.approx({"A": 0.6, "B": 0.3, "C": 0.1})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Ticker,Name,Shares,Weight\nSAN,Sanofi,5,60\nSAN,Santander,3,40", "SAN is duplicated"),
        ("Cautious\nasset,weight\nA,60\nB,40\n\nBold\nasset,weight\nC,70\nD,30", "one benchmark"),
        ("asset,weight,sector\nA,60,X\nB,,X\nasset,weight,sector\nC,40,X", "missing for B"),
    ],
)
def test_ambiguous_fund_holdings_raise_input_error(write_table, text, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.read_universe(write_table(text))


def summarize_accounts(accounts):
    """Return each account as ({asset: (shares, price)}, cash)."""
    return {
        name: (
            {asset: (shares, account.prices[asset]) for asset, shares in account.shares.items()},
            account.cash,
        )
        for name, account in accounts.items()
    }


AAA, BBB = {"AAA": (100, 50)}, {"BBB": (40, 25)}
ACCOUNTS = {
    "vanguard_two_accounts.csv": {
        "11111111": ({"AAA": (60, 50)} | BBB, 0),
        "22222222": ({"AAA": (40, 50)}, 0),
    },
    "schwab_all_accounts.csv": {"Brokerage XXXX-1111": (AAA, 200), "Roth XXXX-2222": (BBB, 50)},
    "schwab_lots.csv": {"default": (AAA, 0)},
    "zerodha.csv": {"default": (AAA | BBB, 0)},
    "degiro_dutch.csv": {"default": ({"NL0000000001": (100, 50), "US0000000002": (40, 22.5)}, 245)},
    "fidelity_treasury.csv": {"Z1": (AAA | {"912800AA0": (5000, 0.995)}, 200)},
    "ibkr_statement_sections.csv": {"default": (AAA | BBB, 250)},
    "trading212_pie.csv": {"default": (AAA | BBB, 0)},
}


@pytest.mark.parametrize("name", ACCOUNTS)
def test_broker_export_yields_its_accounts(name):
    assert summarize_accounts(bl.read_accounts(CASES / name)) == ACCOUNTS[name]


@pytest.mark.parametrize("name", ACCOUNTS)
def test_broker_export_reads_the_same_after_saving_as_a_workbook(tmp_path, name):
    rows = list(csv.reader((CASES / name).read_text(encoding="utf-8").splitlines()))
    pd.DataFrame(rows).to_excel(
        tmp_path / "export.xlsx", header=False, index=False, engine="xlsxwriter"
    )
    assert summarize_accounts(bl.read_accounts(tmp_path / "export.xlsx")) == ACCOUNTS[name]


ACCOUNT_VARIATIONS = {
    "share counts headed Amount": (
        "Product,Symbol/ISIN,Amount,Closing,Local value,Value in EUR\nCASH (USD),,,,USD 275,250\n"
        "Aa,AAA,100,55,USD 5500,5000\nBb,BBB,40,25,EUR 1000,1000"
    ),
    "currencies under a value heading": (
        "Produkt;Anzahl;Schlußkurs;Wert;;Wert in EUR\nCASH & CASH FUND;;;EUR;250;250\n"
        "AAA;100;55;USD;5500;5000\nBBB;40;25;EUR;1000;1000"
    ),
    "a table per asset type": (
        "Stocks\nSymbol,Qty,Price\nAAA,100,50\n\nETFs\nPrice,Symbol,Qty\n25,BBB,40\n\nCash\n"
        "Symbol,Value\nCash,250"
    ),
    "group titles and totals": (
        "Symbol,Name,Qty,Price,Value\nEquities,,,,\nAAA,Aa,100,50,5000\nBBB,Bb,40,25,1000\n"
        "Total Equities,,,,6000\nUSD Cash,,,,250"
    ),
    "transactions first": (
        "Symbol,Transaction Type,Shares,Price\nAAA,Buy,7,49\n\nSymbol,Shares,Price\nAAA,100,50\n"
        "BBB,40,25\nCash,250,"
    ),
    "dated lots below their sum": (
        "Symbol,Acquired,Qty,Price\nAAA,,100,50\nAAA,2020-01-31,70,50\nAAA,2021-01-31,30,50\n"
        "BBB,2020-01-31,40,25\nCash,,250,1"
    ),
    "marked lots": (
        "Level,Symbol,Qty,Price\nSummary,AAA,100,50\nLot,AAA,100,50\nSummary,BBB,40,25\n"
        "Lot,BBB,10,25\nLot,BBB,30,25\nSummary,Cash,250,1"
    ),
    "a table of lots per asset": (
        "Lots of AAA\nOpened,Qty,Price\n2020-01-31,50,50\n2021-01-31,50,50\n\nLots of BBB\n"
        "Opened,Qty,Price\n2020-01-31,40,25\n\nAsset Class,Value\nCash,250"
    ),
    "converted values": (
        "Symbol;Qty;Price;Currency;Value;Value (CHF)\nAAA;100;55;USD;5500;5000\n"
        "BBB;40;25;CHF;1000;1000\nCash;;;EUR;260;250"
    ),
    "prices in pence": (
        "Symbol,Qty,Price,Currency,Value\nAAA,100,5000,GBX,5000\nBBB,40,25,GBP,1000\nCash,,,GBP,250"
    ),
    "a page break": (
        "Symbol,Qty,Price\nAAA,60,50\nSymbol,Qty,Price\nAAA,40,50\nBBB,40,25\nCash,250,1"
    ),
}


@pytest.mark.parametrize("name", ACCOUNT_VARIATIONS)
def test_account_variation_yields_the_same_account(write_table, name):
    accounts = bl.read_accounts(write_table(ACCOUNT_VARIATIONS[name]))
    assert summarize_accounts(accounts) == {"default": (AAA | BBB, 250)}


def test_cash_rates_are_annual_decimals(write_table):
    rates = bl.read_cash_rates(CASES / "tbill_yields.csv")
    assert (rates.index[-1], rates.iloc[-1]) == (pd.Timestamp("2024-01-24"), 0.0411)
    assert list(rates.index[rates.isna()]) == [pd.Timestamp("2024-01-15")]
    path = write_table("DATE;Zins (%)\n15.01.2021;.\n14.01.2021;-0,55")
    np.testing.assert_array_equal(bl.read_cash_rates(path), [-0.0055, np.nan])


def test_reference_rates_are_units_per_euro(write_table):
    rates = bl.read_exchange_rates(CASES / "ecb_rates.csv")
    assert (list(rates), len(rates)) == (["EURUSD"], 12)
    assert rates["EURUSD"][["2024-01-15", "2024-01-30"]].tolist() == [1.1, 1.0949]
    rates = bl.read_exchange_rates(write_table("Date, USD, JPY, \n14 June 2024, 1.0686, 167.8, "))
    assert rates.iloc[0].to_dict() == {"EURUSD": 1.0686, "EURJPY": 167.8}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cma_one_sheet.xlsx", {}),
        (
            "cma_group_first.csv",
            {"correlations": CASES / "cma_correlations.csv", "unit": "percent"},
        ),
        ("cma_group_first.csv", {"correlations": CASES / "cma_correlations.csv"}),
        ("cma_exp_volatility.xlsx", {"correlations": CASES / "cma_correlations.csv"}),
    ],
)
def test_assumptions_yield_returns_volatilities_and_correlations(name, options):
    assumptions = bl.read_assumptions(CASES / name, **options)
    assert list(assumptions.volatilities.index) == [
        "Big Stocks",
        "Small Stocks",
        "Core Bonds",
        "Cash Fund",
    ]
    np.testing.assert_allclose(assumptions.expected_returns, [0.07, 0.08, 0.04, 0.03])
    np.testing.assert_allclose(assumptions.volatilities, [0.16, 0.21, 0.05, 0.01])
    expected_correlations = pd.read_csv(CASES / "cma_correlations.csv", index_col=0)
    np.testing.assert_array_equal(assumptions.correlations, expected_correlations)


@pytest.mark.parametrize("is_csv", [False, True])
def test_published_assumptions_match_expected_values(real_data, tmp_path, is_csv):
    path = real_data / "downloads/jpm_assumptions_usd_2020.xlsx"
    expected = json.loads((path.parent / "expected.json").read_text())[path.name]
    if is_csv:
        pd.read_excel(path, header=None, engine="calamine").to_csv(
            path := tmp_path / "a.csv", header=False, index=False
        )
    assumptions, asset = bl.read_assumptions(path), expected["asset"]
    other_asset, correlation = expected["correlation_with"]
    assert assumptions.correlations.shape == (expected["assets"],) * 2
    assert assumptions.expected_returns[asset] == pytest.approx(expected["expected_return"])
    assert assumptions.compound_returns[asset] == pytest.approx(expected["compound_return"])
    assert assumptions.volatilities[asset] == pytest.approx(expected["volatility"], abs=1e-6)
    assert assumptions.correlations[asset][other_asset] == pytest.approx(correlation, abs=1e-6)
    converted = bl.read_assumptions(path, columns={"compound_return": "Compound Return 2020 (%)"})
    # The published arithmetic returns are rounded to 0.01 percentage points.
    np.testing.assert_allclose(converted.expected_returns, assumptions.expected_returns, atol=1e-4)


@pytest.mark.parametrize("name", ["BBB.B", "BBB/B", "BBB B"])
def test_share_class_marks_match_in_a_spec_and_in_python(write_table, name):
    universe_path = write_table((CASES / "class_share_dot.csv").read_text().replace("BBB.B", name))
    prices_path = CASES / "class_share_dash_prices.csv"
    spec = f"[market]\nuniverse = 'table.csv'\nprices = '{prices_path}'"
    for market in (
        bl.load(write_table(spec, "spec.toml")).market(),
        bl.Market.from_prices(bl.read_prices(prices_path), bl.read_universe(universe_path)),
    ):
        assert list(market.assets) == ["AAA", name]
        assert f"Took BBB-B as {name}." in market.notes


def test_ambiguous_share_class_marks_do_not_match():
    prices = bl.read_prices(CASES / "class_share_dash_prices.csv")
    prices["BBB/B"] = prices["AAA"] * prices["BBB-B"]
    with pytest.raises(bl.InputError, match=r"BBB\.B"):
        bl.Market.from_prices(prices, {"AAA": 1, "BBB.B": 1})

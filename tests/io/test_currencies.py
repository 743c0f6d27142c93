"""The readers record stated currencies, and no market, backtest or account mixes them."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.cli.commands import capture_run_error, run_cli, write_spec
from tests.io.test_vendor_layouts import CASES

DATES = pd.date_range("2015-01-31", periods=90, freq="ME", name="Date")
RETURNS = np.random.default_rng(0).normal(0, 0.05, (len(DATES), 3))
PRICES = pd.DataFrame(100 * np.exp(RETURNS.cumsum(axis=0)), DATES, ["A", "B", "C"]).round(2)


def write_currency_row(write_table, codes):
    header, body = PRICES.to_csv().split("\n", 1)
    return write_table(f"{header}\n,{','.join(codes)}\n{body}", "prices.csv")


def write_currency_column(write_table, codes):
    table = PRICES.stack().rename_axis(["date", "ticker"]).reset_index(name="adj close")
    table["ccy"] = table["ticker"].map(dict(zip(PRICES, codes, strict=True)))
    return write_table(table.to_csv(index=False), "prices.csv")


def write_cell_prefixes(write_table, codes):
    return write_table(
        (pd.Series(codes, PRICES.columns) + PRICES.astype(str)).to_csv(), "prices.csv"
    )


def write_file_per_asset(write_table, codes):
    for asset, code in zip(PRICES, codes, strict=True):
        sign = {"USD": "$", "JPY": "¥"}.get(code, code)
        path = write_table(
            (sign + PRICES[asset].astype(str)).rename("Close").to_csv(), f"p/{asset}.csv"
        )
    return path.parent


def write_field_headings(write_table, codes):
    for asset, code in zip(PRICES, codes, strict=True):
        path = write_table(PRICES[asset].rename(f"NAV ({code})").to_csv(), f"p/{asset}.csv")
    return path.parent


def write_title_rows(write_table, codes):
    for asset, code in zip(PRICES, codes, strict=True):
        path = write_table(f"Currency:,{code}\n\n{PRICES[asset].to_csv()}", f"p/{asset}.csv")
    return path.parent


WRITERS = [
    *(write_currency_row, write_currency_column, write_cell_prefixes),
    *(write_file_per_asset, write_field_headings, write_title_rows),
]


@pytest.mark.parametrize("writer", WRITERS)
def test_mixed_price_currencies_are_an_error_in_every_constructor(write_table, writer):
    prices = bl.read_prices(writer(write_table, ["USD", "USD", "JPY"]))
    assert prices.to_dict() == PRICES.to_dict()
    expected_message = r"multiple currencies: .*(JPY|¥) \(C\)"
    for build in (
        lambda: bl.Market.from_prices(prices, "equal"),
        lambda: bl.Market.from_returns(prices.pct_change().iloc[1:], "equal"),
        lambda: bl.backtest(prices, "equal", [], window="3y"),
        lambda: bl.Account({"A": 1}, prices.iloc[-1]),
    ):
        with pytest.raises(bl.InputError, match=expected_message):
            build()
    assert list(bl.Market.from_prices(prices, "equal", exclude=["C"]).assets) == ["A", "B"]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("codes", [["USD"] * 3, ["GBP", "GBp", "GBX"], ["$", "CAD", "CAD"]])
def test_one_currency_in_several_spellings_is_accepted(write_table, writer, codes):
    prices = bl.read_prices(writer(write_table, codes))
    assert len(prices.attrs["currencies"]) == 3
    assert len(bl.Market.from_prices(prices, "equal").assets) == 3


def test_error_shows_the_currencies_as_the_file_spells_them():
    prices = bl.read_prices(CASES / "datastream_two_currencies.xlsx")
    assert list(prices.attrs["currencies"].values()) == ["EUR", "USD"]
    with pytest.raises(bl.InputError, match=r"EUR, written E \(NORTH.*USD, written U\$ \(SOUTH"):
        bl.Market.from_prices(prices, "equal")


@pytest.mark.parametrize(
    "text",
    [
        "asset,cap,currency\nA,400,USD\nB,300,USD\nC,30000,JPY",
        "asset,weight,ccy\nA,400,USD\nB,300,USD\nC,30000,jpy",
        "asset,market cap,local currency\nA,400,USD\nB,300,USD\nC,30000,JPY",
        "asset,cap\nA,USD 400\nB,USD 300\nC,30000 JPY",
    ],
)
def test_mixed_cap_currencies_are_an_error_in_every_interface(tmp_path, covariance, text):
    path = write_spec(tmp_path, universe=text)
    assert "JPY" in capture_run_error(path)
    assert run_cli("check", path).exit_code == 2
    universe = bl.read_universe(tmp_path / "universe.csv")
    for build in (
        lambda: bl.Market(covariance, universe["weight"]),
        lambda: bl.Market.from_prices(PRICES, universe),
        lambda: bl.backtest(PRICES, universe["weight"], [], window="3y", fixed_mix=True),
    ):
        with pytest.raises(bl.InputError, match=r"caps are in multiple currencies: JPY.*USD"):
            build()


def test_currency_column_of_a_frame_applies_to_its_caps(covariance):
    table = pd.DataFrame(
        {"weight": [400, 300, 30000], "Currency": ["USD", "USD", "JPY"]}, list("ABC")
    )
    with pytest.raises(bl.InputError, match="caps are in multiple currencies"):
        bl.Market(covariance, table["weight"], groups=table[["Currency"]])


def test_dated_caps_in_mixed_currencies_are_an_error(write_table):
    path = write_currency_column(write_table, ["USD", "USD", "JPY"])
    caps = bl.read_caps(path, columns={"cap": "adj close"})
    with pytest.raises(bl.InputError, match=r"backtest\.caps: .*JPY \(C\) and USD \(A and B\)"):
        bl.backtest(PRICES, caps, [], window="3y")


@pytest.mark.parametrize("heading", ["weight", "Market cap (USD)"])
def test_currency_column_beside_comparable_amounts_describes_the_prices(
    write_table, covariance, heading
):
    text = f"asset,{heading},currency\nA,50,USD\nB,30,USD\nC,20,JPY"
    universe = bl.read_universe(write_table(text))
    assert bl.Market(covariance, universe, groups=universe["currency"]).weights["C"] == 0.2
    with pytest.raises(bl.InputError, match=r"prices or returns are in .*'currency exposure'"):
        bl.Market.from_prices(PRICES, universe["weight"])
    bl.Market.from_prices(bl.read_prices(write_currency_row(write_table, ["USD"] * 3)), universe)
    renamed = bl.read_universe(write_table(text.replace("currency", "currency exposure")))
    bl.Market.from_prices(PRICES, renamed, groups=renamed["currency exposure"])


@pytest.mark.parametrize(
    "text",
    [
        "asset,shares,price,currency\nA,1,400,USD\nC,1,30000,JPY",
        "asset,shares,price\nA,1,USD400\nC,1,JPY30000",
        "asset,value\nA,USD400\nCash,JPY30000",
        "asset,shares,price,currency,Value (USD)\nA,1,400,USD,400\nC,1,30000,JPY,30000",
        "Stocks\nasset,Value (USD)\nA,400\n\nBonds\nasset,Value (JPY)\nC,30000",
        "Info,Header,Field Name,Field Value\nInfo,Data,Base Currency,JPY\n"
        "NAV,Header,Asset Class,Current Total\nNAV,Data,Cash,30000\n"
        "Positions,Header,Currency,Symbol,Quantity,Price\nPositions,Data,USD,A,1,400",
    ],
)
def test_account_in_mixed_currencies_is_an_error(write_table, text):
    with pytest.raises(bl.InputError, match=r"JPY \(.*USD \(A"):
        bl.read_accounts(write_table(text))


def test_each_account_can_have_its_own_currency(write_table):
    accounts = bl.read_accounts(write_table("account,asset,value,currency\n1,A,5,USD\n2,A,5,EUR"))
    assert [account.currency for account in accounts.values()] == ["USD", "EUR"]
    assert bl.read_accounts(CASES / "degiro_dutch.csv")["default"].currency == "EUR"


def test_one_asset_in_two_currencies_is_an_error(write_table):
    paths = [
        write_table(f"Date,A\n2024-01-1{k},{sign}1", f"{k}.csv") for k, sign in enumerate("$€")
    ]
    with pytest.raises(bl.InputError, match=r"A is in €, but in \$ in an earlier file"):
        bl.read_prices(paths)


def test_currencies_are_recorded_throughout_a_large_file(write_table):
    dates = pd.bdate_range("1900-01-01", periods=60_000).strftime("%F")
    cells = ["€1,", "1,1", ",$1"]
    rows = (f"{day},{cells[3 * k // len(dates)]}" for k, day in enumerate(dates))
    prices = bl.read_prices(write_table("\n".join(["Date,A,B", *rows])))
    assert prices.attrs["currencies"] == {"A": "EUR", "B": "$"}
    assert prices.sum().tolist() == [40_000, 40_000]

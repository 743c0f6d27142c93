"""The `columns` setting of each reader, and the line that an unrecognized heading suggests."""

import re

import pytest

import blacklitterman as bl
from blacklitterman.io.matrices import read_column
from blacklitterman.io.views import read_views
from tests.cli.commands import MARKET, capture_run_error, run_cli, run_json, write_spec
from tests.io.test_currencies import PRICES


def get_first_row(reader):
    return lambda path, **options: reader(path, **options).iloc[0].to_dict()


def read_account_prices(path, **options):
    account = bl.read_accounts(path, **options)["default"]
    return account.shares.to_dict(), account.prices.to_dict()


@pytest.mark.parametrize(
    ("reader", "text", "expected"),
    [
        (
            read_account_prices,
            "Papier;Einstand;Notierung;Bestand;Betrag\nA;9,5;10,5;20;210\nB;3,5;4,25;8;34",
            ({"A": 20, "B": 8}, {"A": 10.5, "B": 4.25}),
        ),
        (
            read_account_prices,
            "Symbol,Qty,Mark,Account\nA,20,10.5,\nB,8,4.25,",
            ({"A": 20, "B": 8}, {"A": 10.5, "B": 4.25}),
        ),
        (
            lambda path, **options: bl.read_universe(path, **options)["weight"].to_dict(),
            "Fondsbericht\nBranche;Titel;Rang;Anteil\nX;A;1;75\nX;B;2;25",
            {"A": 0.75, "B": 0.25},
        ),
        (get_first_row(bl.read_prices), "date,ticker,venue,settle\n2024-01-12,A,X,3", {"A": 3}),
        (get_first_row(bl.read_returns), "date,ticker,price,perf\n2024-01-12,A,9,0.5", {"A": 0.5}),
        (get_first_row(bl.read_caps), "date,ticker,price,size\n2024-01-12,A,9,70", {"A": 70}),
        (get_first_row(bl.read_prices), "Tag,A\n45303,3\n45306,4", {"A": 3}),
        (get_first_row(bl.read_exchange_rates), "Date,DEXUSEU\n2024-01-12,1.1", {"EURUSD": 1.1}),
        (
            lambda path, **options: bl.read_cash_rates(path, **options).tolist(),
            "Date,1 Mo,3 Mo\n2024-01-12,5.5,5.25",
            [0.055],
        ),
        (
            lambda path, **options: read_column(path, ("vol",), "volatility", **options).to_dict(),
            "Titel,Schwankung\nA,0.2",
            {"A": 0.2},
        ),
        (
            lambda path, **options: list(read_views(path, **options)[0].values()),
            "Meinung,confidence\nA beats B,60%",
            [{"view": "A beats B", "confidence": "60%"}],
        ),
        (
            lambda path, **options: bl.read_assumptions(path, **options).volatilities.to_dict(),
            "Klasse,Ertrag,Schwankung,A,B\nA,7%,16%,1,0\nB,4%,5%,0,1",
            {"A": 0.16, "B": 0.05},
        ),
    ],
)
def test_suggested_columns_read_the_file(write_table, reader, text, expected):
    path = write_table(text)
    with pytest.raises(bl.InputError) as error_info:
        reader(path)
    (setting,) = error_info.value.message.settings
    assert setting.name == "columns"
    assert reader(path, columns=setting.value) == expected


def test_columns_override_known_headings(write_table):
    path = write_table("Symbol,ISIN,Qty,Price,Value\nA,X1,2,9,10")
    columns = {"asset": "isin", "price": "Value"}
    assert read_account_prices(path, columns=columns) == ({"X1": 2}, {"X1": 10})


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (
            {"columns": {"wieght": "cap"}},
            "'wieght' is not a column of this file. Did you mean 'weight'",
        ),
        ({"columns": {"weight": "capp"}}, "'capp' matches no heading. Did you mean 'cap'"),
        ({"columns": ["cap"]}, "must map each role to a heading"),
        ({"columns": {"weight": 1}}, "must map each role to a heading"),
        ({"columns": {"weight": "cap", "asset": "CAP"}}, "two roles have the same heading"),
        ({"columns": {"weight": "cap"}, "weight_column": "cap"}, "both select the weight column"),
    ],
)
def test_invalid_columns_raise_input_error(write_table, options, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.read_universe(write_table("asset,cap\nA,1"), **options)


UNIVERSE = "Titel,Anteil\nA,50\nB,30\nC,20"
PRICE_MARKET = 'prices = "prices.csv"\nuniverse = "universe.csv"\n'


def test_suggested_line_can_be_pasted_into_a_spec(tmp_path):
    message = capture_run_error(
        write_spec(tmp_path, market=PRICE_MARKET, universe=UNIVERSE, prices=PRICES)
    )
    assert "'Titel' and 'Anteil'" in message
    line = re.search(r"columns = .*", message)[0]
    path = write_spec(tmp_path, market=PRICE_MARKET + line, universe=UNIVERSE)
    assert run_json(path)["weights"] == pytest.approx({"A": 0.5, "B": 0.3, "C": 0.2})
    assert run_cli("check", path).exit_code == 0
    path.write_text(bl.load(path).to_toml())
    assert run_cli("run", path, "--out", tmp_path / "out").exit_code == 0


def test_each_table_of_a_spec_has_its_own_columns(tmp_path):
    prices = PRICES.stack().rename_axis(["Tag", "Papier"]).to_frame("Stand").assign(Umsatz=7)
    path = write_spec(
        tmp_path,
        'columns.universe = { weight = "Anteil" }\ncolumns.prices = { price = "Stand" }',
        '[[views]]\nfile = "views.csv"\ncolumns = { view = "Meinung", confidence = "Sicher" }',
        '[[views]]\nalphas = "alphas.csv"\ncolumns = { alpha = "Extra" }',
        '[account]\nholdings = "holdings.csv"\ncolumns = { value = "Betrag" }',
        '[backtest]\ncaps = "prices.csv"\ncolumns = { cap = "Stand" }\nwindow = "3y"',
        market=PRICE_MARKET,
        universe=UNIVERSE,
        prices=prices,
        views="Meinung,Sicher\nA beats B by 2%,60%",
        alphas="Titel,Extra\nC,1%",
        holdings="Titel,Betrag\nA,100",
    )
    assert "trades" in run_json(path)
    assert run_cli("backtest", path).exit_code == 0


@pytest.mark.parametrize(
    ("lines", "expected_message"),
    [
        ('columns = { asset = "Titel" }', "no file of [market] has the asset column"),
        ('columns = { shares = "weight" }', "move it to the table that names its file"),
        ('columns.prices = { price = "Close" }', "'prices' is not a file of [market]"),
        ('[[views]]\nview = "A beats B by 1%"\ncolumns = { view = "X" }', "only to a file"),
        ('[account]\ncash = 5\ncolumns = { asset = "X" }', "applies to a holdings file"),
    ],
)
def test_unused_columns_in_a_spec_are_an_error(tmp_path, lines, expected_message):
    assert expected_message in capture_run_error(write_spec(tmp_path, market=f"{MARKET}\n{lines}"))

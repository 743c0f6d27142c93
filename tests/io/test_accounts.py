"""Tests of `read_accounts`, and of lot columns in every interface."""

import pytest

import blacklitterman as bl
from tests.cli.commands import capture_run_error, write_spec

ACCOUNT_TABLE = '[account]\nholdings = "holdings.csv"\n'
TWO_ACCOUNTS = "account,asset,shares,price\nIRA,A,10,50\nIRA,B,0,20\nJoint,A,4,50\nJoint,Cash,30,"


def format_lot_table(lots, share_counts=(700, 400, 300), heading="Lot"):
    rows = [f"{a},{n},10,{lot}" for a, n, lot in zip("ABC", share_counts, lots, strict=True)]
    return "\n".join([f"asset,shares,price,{heading}", *rows])


def get_lot_sizes(path, **options):
    return bl.read_accounts(path, **options)["default"]._core.lot_sizes.tolist()


@pytest.mark.parametrize(
    "lots",
    [
        (1001, 1002, 1003),
        (1, 2, 3),
        (1000, 2000, 3000),
        (7, 4, 3),
        (58211, 90417, 13),
        ("L1", "L2", "L3"),
    ],
)
def test_lot_numbers_are_never_lot_sizes(tmp_path, lots):
    text = format_lot_table(lots)
    message = capture_run_error(write_spec(tmp_path, ACCOUNT_TABLE, holdings=text))
    assert "column 'Lot'" in message
    line = 'columns = { tax_lot = "Lot" }'
    assert line in message
    spec = bl.load(write_spec(tmp_path, ACCOUNT_TABLE + line, holdings=text))
    assert spec.trades(spec.run()).to_frame()["shares"].abs().sum() > 0


@pytest.mark.parametrize(
    ("lots", "share_counts", "heading"),
    [
        ((100, 100, 100), (700, 450, 0), "Lot"),
        ((100, 500, 1), (700, 1000, 13), "Lots"),
        ((0, 1, 0.001), (7.5, 4, 3), "Lot"),
        ((75, 35, 15), (150, 70, 90), "Lot"),
        ((1001, 1002, 1003), (700, 400, 300), "Lot size"),
    ],
)
def test_plausible_or_declared_lot_sizes_are_read(write_table, lots, share_counts, heading):
    assert get_lot_sizes(write_table(format_lot_table(lots, share_counts, heading))) == list(lots)


def test_several_lots_of_one_asset_are_summed(write_table):
    path = write_table("asset,shares,price,lot\nA,100,10,100\nA,200,10,200\nB,5,4,300")
    assert bl.read_accounts(path)["default"].shares.to_dict() == {"A": 300, "B": 5}
    assert get_lot_sizes(path) == [1, 1]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("asset,shares,price\nA,5,10\nA,5,14", "price differs between the rows"),
        ("asset,action,shares,price\nA,Buy,5,10\nA,Sell,5,10", "lists transactions"),
        (
            "asset,settle date,shares,price\nA,2024-01-12,5,10\nB,2024-01-12,5,10",
            "lists transactions",
        ),
        ("date,asset,value\n2024-01-31,A,5\n2024-02-29,A,6", "snapshots"),
        ("asset,value\nA,5\n\nasset,value\nA,5", "two tables list A"),
        ("account,asset,value\n1,A,5\n,B,6", "row 3: the account is missing"),
        ("asset,weight\nA,60%\nB,50%", "add up to 110.00%.*'Cash' with the weight -10.00%"),
        ("asset,weight\nA,60%\nB,20%\nCash,5%", "add up to 85.00%, including cash"),
        ("asset,shares,price\nA,-5,10", "account 'default': the total value must be positive"),
        ("Opened,Qty,Price\n2020-01-31,5,10", "no column contains asset names"),
    ],
)
def test_ambiguous_holdings_raise_input_error(write_table, text, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.read_accounts(write_table(text))


def test_weights_are_scaled_within_each_account(write_table):
    path = write_table("account,asset,weight\n1,A,60\n1,B,40\n2,A,110\n2,Cash,-10")
    first, second = bl.read_accounts(path).values()
    assert first.weights.to_dict() == pytest.approx({"A": 0.6, "B": 0.4})
    assert (second.weights["A"], second.cash) == pytest.approx((1.1, -0.1))


def test_account_with_only_cash_has_the_prices_of_the_file(write_table):
    account = bl.read_accounts(write_table(TWO_ACCOUNTS + "\nNew,Cash,70,"))["New"]
    assert (account.value, account.prices.to_dict()) == (70, {"A": 50, "B": 20})


def test_stock_with_the_ticker_cash_is_not_cash(write_table):
    account = bl.read_accounts(write_table("asset,shares,price\nCASH,10,70"))["default"]
    assert (account.shares.to_dict(), account.cash) == ({"CASH": 10}, 0)


def test_fund_with_cash_in_its_name_is_not_cash(write_table):
    path = write_table("symbol,name,shares,price\nA,Aa,1,5\n,Free Cash Flow Fund,10,70")
    assert bl.read_accounts(path)["default"].shares.to_dict() == {"A": 1, "Free Cash Flow Fund": 10}


def test_empty_account_is_left_out(write_table):
    text = "Joint\nasset,value\nA,5\n\nClosed\nasset,value\nCash,0\nAccount Total,0"
    assert list(bl.read_accounts(write_table(text))) == ["Joint"]


def test_assets_determine_the_spelling_and_what_can_be_bought(write_table):
    path = write_table("asset,value\nBRK/B,70\nvti,30")
    account = bl.read_accounts(path, assets=["BRK-B", "VTI", "BND"])["default"]
    assert account.shares.to_dict() == {"BRK-B": 70, "VTI": 30, "BND": 0}
    assert account.notes == ("Took BRK/B as BRK-B and vti as VTI.",)


def test_spec_requires_a_name_for_one_of_several_accounts(tmp_path):
    message = capture_run_error(write_spec(tmp_path, ACCOUNT_TABLE, holdings=TWO_ACCOUNTS))
    assert 'name = "IRA"' in message
    account = bl.load(write_spec(tmp_path, ACCOUNT_TABLE + 'name = "Joint"')).account()
    assert (account.shares.to_dict(), account.cash) == ({"A": 4}, 30)
    assert "Did you mean 'Joint'" in capture_run_error(
        write_spec(tmp_path, ACCOUNT_TABLE + 'name = "Jiont"')
    )

"""Tests of the readers of cash rates and exchange rates. Inline data is synthetic."""

import pandas as pd
import pytest

import blacklitterman as bl


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Date,Bills\n2024-01-12,4.5", {}),
        ("Date,Bills\n2024-01-12,4.5%", {"unit": "decimal"}),
        ("Date,Bills\n2024-01-12,0.045", {"unit": "decimal"}),
        ("Date,Open,High,Low,Close,Volume\n2024-01-12,4.4,4.6,4.3,4.5,0", {}),
        ("Date,Rate Type,Rate (%),Volume\n2024-01-12,SOFR,4.5,1900", {}),
        ("Date,1 Mo,3 Mo\n2024-01-12,4.1,4.5", {"columns": {"rate": "3 mo"}}),
    ],
)
def test_each_cash_rate_format_yields_the_same_rate(write_table, text, options):
    rates = bl.read_cash_rates(write_table(text), **options)
    assert rates.to_dict() == {pd.Timestamp("2024-01-12"): pytest.approx(0.045)}


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("Date,Bills\n2021-01-12,0.05", {}, r"can mean 5% or 0\.05%\. Set unit="),
        ("Date,Bills\n2024-01-12,4.5", {"unit": "decimal"}, "450% a year"),
        ("Date,Adj Close\n2024-01-12,91.5", {}, "yields, not of prices"),
        ("Date,Bills\n2024-01-12,.", {}, "every rate is missing"),
    ],
)
def test_invalid_cash_rates_raise_input_error(write_table, text, options, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.read_cash_rates(write_table(text), **options)


def test_files_of_cash_rates_in_different_units_are_an_error(write_table):
    paths = [
        write_table("Date,R\n2023-01-12,4.5%", "1.csv"),
        write_table("Date,R\n2024-01-12,0.045", "2.csv"),
    ]
    with pytest.raises(bl.InputError, match="% sign"):
        bl.read_cash_rates(paths)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Date,GBPUSD,GBP/JPY\n2024-01-12,1.27,185", {}),
        ("Date,GBPUSD=X,gbpjpy Curncy\n2024-01-12,1.27,185", {}),
        ("Date,USD,JPY\n2024-01-12,1.27,185", {"base_currency": "gbp"}),
        ("Date,GBP,USD,JPY\n2024-01-12,1,1.27,185\n2024-01-15,1,1.28,186", {}),
        ("date,pair,rate\n2024-01-12,GBP-USD,1.27\n2024-01-12,GBP-JPY,185", {}),
        ("date,currency,rate\n2024-01-12,USD,1.27\n2024-01-12,JPY,185", {"base_currency": "GBP"}),
        ("Date,Cable,Gold,GBPJPY\n2024-01-12,1.27,9,185", {"columns": {"GBPUSD": "Cable"}}),
    ],
)
def test_each_exchange_rate_format_yields_the_same_pairs(write_table, text, options):
    rates = bl.read_exchange_rates(write_table(text), **options)
    assert rates.iloc[0].to_dict() == {"GBPUSD": 1.27, "GBPJPY": 185}


def test_file_name_names_the_pair_of_a_download(write_table):
    path = write_table("Date,Open,Close,Adj Close\n2024-01-12,1.2,1.27,1.27", "GBPUSD=X.csv")
    assert bl.read_exchange_rates(path).iloc[0].to_dict() == {"GBPUSD": 1.27}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Date,EUR,JPY\n2024-01-12,0.91,145", 'base_currency="USD"'),
        ("Date,USD,JPY\n2024-01-12,0.67,97", "do not state the other currency"),
        ("Date,EURUSD\n2024-01-12,0", "must be positive"),
        ("Date,EURUSD,EUR/USD\n2024-01-12,1,1", "two series are the pair EURUSD"),
    ],
)
def test_invalid_exchange_rates_raise_input_error(write_table, text, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        bl.read_exchange_rates(write_table(text))


def test_real_exchange_rates_match_pandas_read_csv(real_data):
    path = real_data / "ecb_daily_exchange_rates.csv"
    expected = pd.read_csv(path, index_col=0, parse_dates=True)
    assert bl.read_exchange_rates(path).to_dict() == expected.to_dict()

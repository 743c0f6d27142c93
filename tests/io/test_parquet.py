"""A Parquet file gives the same result as the frame that was saved."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from blacklitterman.io.matrices import read_matrix


def simulate_prices(index):
    returns = np.random.default_rng(0).normal(0, 0.03, (len(index), 3))
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), index, ["A", "B", "C"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.parquet"


@pytest.mark.parametrize("frequency", ["M", "Q", "W-FRI"])
@pytest.mark.parametrize("is_long", [False, True])
def test_period_index_gives_the_market_of_the_frame(path, frequency, is_long):
    prices = simulate_prices(pd.period_range("2005-01", periods=60, freq=frequency))
    long_prices = prices.stack().rename_axis(["period", "ticker"]).reset_index(name="price")
    (long_prices if is_long else prices).to_parquet(path)
    actual, expected = (bl.Market.from_prices(p, "equal") for p in (bl.read_prices(path), prices))
    assert actual.as_of == expected.as_of
    np.testing.assert_allclose(actual.covariance, expected.covariance, rtol=1e-12)


@pytest.mark.parametrize("tickers", [["A", "B", "C"], ["A"]])
@pytest.mark.parametrize("is_grouped_by_ticker", [False, True])
def test_download_with_two_column_levels_yields_adjusted_closes(
    path, tickers, is_grouped_by_ticker
):
    prices = simulate_prices(pd.bdate_range("2024-01-01", periods=5, name="Date"))[tickers]
    fields = {"Adj Close": prices, "Close": prices + 1, "Volume": prices.astype(int)}
    frame = pd.concat(fields, axis=1, names=["Price", "Ticker"])
    (frame.swaplevel(axis=1) if is_grouped_by_ticker else frame).to_parquet(path)
    assert bl.read_prices(path).to_dict() == prices.to_dict()


@pytest.mark.parametrize("dtype", ["float32", "Float64", "float64[pyarrow]", "Int64"])
def test_numbers_keep_their_stored_values(path, dtype):
    prices = simulate_prices(pd.bdate_range("2024-01-01", periods=5)).round(
        0 if "Int" in dtype else 3
    )
    prices.iloc[1, 1] = np.nan
    prices.astype(dtype).to_parquet(path)
    expected = prices.astype(dtype).to_numpy(dtype=float, na_value=np.nan)
    np.testing.assert_array_equal(bl.read_prices(path), expected)


def test_integer_dates_identifiers_and_decimals_are_read(path):
    columns = {"date": [20240112] * 2, "id": [7203, 6758], "price": [Decimal("1.234"), None]}
    pd.DataFrame(columns).to_parquet(path)
    prices = bl.read_prices(path)
    assert (list(prices), list(prices.index)) == (["7203", "6758"], [pd.Timestamp("2024-01-12")])
    np.testing.assert_array_equal(prices, [[1.234, np.nan]])


def test_asset_tables_are_read(path, covariance):
    sectors = pd.Categorical(["Tech", None])
    pd.DataFrame({"cap": [3e12, 1e12], "sector": sectors}, ["A", "B"]).to_parquet(path)
    assert bl.read_universe(path).fillna("?").to_dict("list") == {
        "weight": [0.75, 0.25],
        "sector": ["Tech", "?"],
    }
    covariance.to_parquet(path)
    assert read_matrix(path).to_dict() == covariance.to_dict()


def test_infinite_price_is_an_error(path):
    pd.DataFrame({"A": [1, np.inf]}, pd.bdate_range("2024-01-01", periods=2)).to_parquet(path)
    with pytest.raises(bl.InputError, match="row 3: 'inf' in column 'A'"):
        bl.read_prices(path)

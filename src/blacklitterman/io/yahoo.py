"""Download of adjusted closes from Yahoo Finance, using yfinance."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.dividends import lacks_dividend_adjustment
from blacklitterman.validation.currencies import MAJOR_UNITS, require_single_currency

# Scheduled market closures, including the Lunar New Year, are shorter than this.
_MAX_GAP_DURATION = pd.Timedelta(days=14)
# A response with less than about one month of trading days is treated as incomplete.
_MIN_CLOSE_COUNT = 21


def download_prices(tickers: Sequence[str], years: int) -> pd.DataFrame:
    """Return daily adjusted closes as date × ticker. An incomplete response raises an error."""
    try:
        import yfinance
    except ImportError:
        raise InputError(
            'downloading requires yfinance. Install it with: pip install "blacklitterman[yahoo]"',
            "--tickers",
        ) from None
    symbols = dict.fromkeys(
        symbol.upper() for text in tickers for symbol in text.replace(",", " ").split()
    )
    responses = {symbol: _download_ticker(yfinance, symbol, years) for symbol in symbols}
    latest_date = max(
        (closes.index[-1] for closes, _ in responses.values() if len(closes)), default=None
    )
    problems = [
        f"{symbol} ({problem})"
        for symbol, response in responses.items()
        if (problem := _describe_missing_data(*response, latest_date))
    ]
    if problems or not responses:
        raise InputError(
            f"the Yahoo response is incomplete for {format_list(problems, 20) or 'an empty list'}. "
            "Check each ticker and the connection, and try again. Nothing was saved.",
            "--tickers",
        )
    require_single_currency(
        {symbol: currency for symbol, (_, currency) in responses.items()},
        "prices",
        "Combining them would omit currency risk. Choose listings in one currency. Nothing "
        "was saved.",
        "--tickers",
    )
    closes = {symbol: series for symbol, (series, _) in responses.items()}
    return pd.concat(closes, axis=1, sort=True).rename_axis("Date")


def _download_ticker(yfinance: Any, symbol: str, years: int) -> tuple[pd.Series, str]:
    """Return the adjusted closes of `symbol` by local trading date, and their currency."""
    try:
        ticker = yfinance.Ticker(symbol)
        # With auto_adjust=True, yfinance only logs an adjustment failure and returns raw closes.
        bars = ticker.history(period=f"{years}y", interval="1d", auto_adjust=False, actions=True)
        currency = "" if bars.empty else ticker.get_history_metadata().get("currency") or ""
    except Exception as error:  # yfinance also propagates its HTTP client's exception types.
        message = f"the download of {symbol} failed ({error}). Try again later. Nothing was saved."
        raise InputError(message, "--tickers") from error
    if bars.empty or "Adj Close" not in bars:
        return pd.Series(dtype=float), currency
    # If the response has no adjusted series, yfinance copies the close into that column.
    distributions = bars.filter(["Dividends", "Capital Gains"]).sum(axis=1)
    if lacks_dividend_adjustment(bars["Adj Close"], bars["Close"], distributions):
        raise InputError(
            f"the Yahoo response for {symbol} lists dividends, but its closes are not adjusted for "
            "them. Try again later, or choose another listing. Nothing was saved.",
            "--tickers",
        )
    # Exclude today: while the market is open, its bar contains the latest trade, not a close.
    closes = bars["Adj Close"][bars.index < pd.Timestamp.now(bars.index.tz).normalize()].dropna()
    closes.index = closes.index.tz_localize(None).normalize()
    return closes[~closes.index.duplicated(keep="last")], MAJOR_UNITS.get(currency, currency)


def _describe_missing_data(
    closes: pd.Series, currency: str, latest_date: pd.Timestamp | None
) -> str:
    """Return why a response is incomplete, or an empty string if it is complete."""
    if len(closes) < _MIN_CLOSE_COUNT:
        return f"only {len(closes)} adjusted closes" if len(closes) else "no adjusted closes"
    if latest_date - closes.index[-1] > _MAX_GAP_DURATION:
        return f"no data after {closes.index[-1]:%Y-%m-%d}"
    gaps = closes.index.to_series().diff()
    if gaps.max() > _MAX_GAP_DURATION:
        return f"no data in the {gaps.max().days} days before {gaps.idxmax():%Y-%m-%d}"
    return "" if currency else "no currency"

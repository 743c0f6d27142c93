"""The accepted headings of each kind of column, in order of preference."""

import functools
import re
import unicodedata
from collections.abc import Sequence

type Aliases = tuple[str, ...]
"""Normalized headings, in order of preference."""

# Text in parentheses or brackets, such as a unit, and every non-alphanumeric character.
_IGNORED_PATTERN = re.compile(r"\(.*?\)|\[.*?\]|[\W_]")


# Cached because every role is looked up in the same header.
@functools.lru_cache(maxsize=2**14)
def normalize_heading(heading: str) -> str:
    """Remove case, accents, punctuation and units: ``Weight (%)`` becomes ``weight``."""
    return _IGNORED_PATTERN.sub("", unicodedata.normalize("NFKD", heading[:200].casefold()))


def find_columns(header: Sequence[str], aliases: Aliases) -> list[int]:
    """Return the indices of the headings that match `aliases`, in order of preference."""
    normalized = [normalize_heading(heading) for heading in header]
    return sorted(
        (column for column, heading in enumerate(normalized) if heading in aliases),
        key=lambda column: aliases.index(normalized[column]),
    )


def _parse_aliases(text: str) -> Aliases:
    return tuple(normalize_heading(heading) for heading in text.split(","))


DATE = _parse_aliases(
    "date, dates, datetime, timestamp, trade date, trading date, price date, as of date, as of,"
    "observation date, datum, fecha, data, week ending, month end, period, day, week, month,"
    "quarter, year, time, dealing date, nav date, valuation date, effective date, dato, caldt"
)
# "Volume" alone is not listed, because it usually means a count of shares.
TRADED_VALUE = _parse_aliases("traded value, daily traded value, value traded, dollar volume, adtv")
TICKER = _parse_aliases(
    "asset, assets, ticker, tickers, symbol, symbols, ticker symbol, holding ticker, stock ticker,"
    "code, ric, instrument, slice, symbol/isin, symbool/isin, ticker/isin, symbol/cusip"
)
IDENTIFIER = _parse_aliases(
    "id, asset id, identifier, isin, cusip, sedol, wkn, permno, security identifier, security id"
)
DESCRIPTION = _parse_aliases(
    "name, security, stock, fund, holding, company, asset name, security name, fund name,"
    "company name, investment name, description, security description"
)
# The additional headings do not select the asset column, because they can be classifications.
ANY_DESCRIPTION = DESCRIPTION + _parse_aliases("product, produkt, produit, holdings, holding name")
ASSET = TICKER + DESCRIPTION + IDENTIFIER

ADJUSTED_CLOSE = _parse_aliases(
    "adj close, adjusted close, close adj, close adjusted, adjusted, adj price, adjusted price,"
    "total return index, tot return index gross dvds, tot return index net dvds"
)
CLOSE = _parse_aliases(
    "close, closing price, close price, close/last, last price, px last, price, prices, last, nav,"
    "schlusskurs, schluss, zuletzt, kurs, clôture, dernier, cierre, último, chiusura, slotkoers,"
    "nav price, nav per share, net asset value, unit price, prc"
)
OTHER_OHLCV = _parse_aliases(
    "open, high, low, volume, vol, change, dividends, stock splits, erster, eröffnung, hoch, tief,"
    "volumen, ouverture, plus haut, plus bas, apertura, máximo, mínimo"
)
PRICE = ADJUSTED_CLOSE + CLOSE
RETURN = _parse_aliases(
    "return, returns, total return, log return, ret, daily return, monthly return"
)

WEIGHT = _parse_aliases(
    "weight, weights, benchmark weight, benchmark, target weight, target, policy weight,"
    "index weight, market weight, cap weight, portfolio weight, weighting, weight pct, allocation,"
    "gewicht, gewichtung, poids, peso, % of net assets, % of fund, % of portfolio, % of account,"
    "percent of account"
)
VALUE = _parse_aliases(
    "value, market value, mkt val, current value, position value, total value, amount, marktwert,"
    "wert, cur val, waarde, valeur, valor, valore, kurswert, marktwaarde, value in base"
)
# A fund rounds these and can state them as "<0.01%", so a market value is preferred.
ROUNDED_WEIGHT = _parse_aliases("% of funds, % of market value, % of assets, % tna")
CAP = _parse_aliases(
    "cap, caps, market cap, market caps, mkt cap, mcap, market capitalization,"
    "market capitalisation, capitalization, capitalisation, cur mkt cap"
)
SHARES = _parse_aliases(
    "shares, quantity, qty, units, position, shares held, anzahl, stück, stücke, owned quantity,"
    "number of shares, units held, shares/par value, aantal, antal, quantité, cantidad, quantità"
)
QUOTE = (
    _parse_aliases(
        "price, last price, current price, market price, mark price, share price, close price"
    )
    + CLOSE
    + _parse_aliases("ltp, last traded price, closing, koers, cours, precio, prezzo")
)
LOT_SIZE = _parse_aliases("lot size, board lot, round lot")
# These can number the tax lots instead of stating the lot size.
AMBIGUOUS_LOT = _parse_aliases("lot, lots")
ACCOUNT = _parse_aliases(
    "account number, account no, account id, account, acct, account name, account name/number,"
    "client account id, depot, konto"
)
# A table with one of these lists transactions, not positions.
TRANSACTION = _parse_aliases(
    "transaction type, trans code, buy/sell, settlement date, settle date, proceeds,"
    "net amount, activity date"
)
SIDE = _parse_aliases("side, direction, long/short, l/s, position type")
CURRENCY = _parse_aliases(
    "currency, ccy, currency primary, währung, currency code, crncy, devise, valuta, moneda,"
    "divisa, price currency, quote currency"
)
# The currency of the listing. A fund states its own currency's market values beside it.
LOCAL_CURRENCY = _parse_aliases("local currency, trading currency, market currency")
LOCAL_VALUE = _parse_aliases("local value, lokale waarde, valeur locale, valor local")
DIVIDEND = _parse_aliases("dividends, dividend, dividend amount, div cash")
VOLATILITY = _parse_aliases(
    "volatility, volatilities, vol, vols, stdev, standard deviation, sigma, risk"
)
SPECIFIC_VARIANCE = _parse_aliases(
    "specific variance, specific var, idiosyncratic variance, residual variance, variance"
)

CLASSIFICATION = _parse_aliases(
    "sector, industry, region, country, group, class, asset class, rating"
)
COMMENT = _parse_aliases("note, notes, comment, comments, remark, remarks, rationale, reason")
METADATA = _parse_aliases("notional value, fx rate, accrual date, par value, rank, no, fund ticker")
TOTAL = _parse_aliases(
    "total, totals, sum, grand total, account total, portfolio total, total portfolio, portfolio,"
    "total value, summe, gesamt, gesamtsumme, totaal, totale"
)
SUMMARY = TOTAL + _parse_aliases("average, mean, median, min, max, minimum, maximum, count, stdev")

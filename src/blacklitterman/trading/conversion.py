"""Conversion of an account to a market's base currency."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.estimation.currency_conversion import MarketCurrency
from blacklitterman.estimation.exchange_rates import format_day
from blacklitterman.estimation.stages import prefix_market_errors
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.currencies import SHARED_SIGNS

if TYPE_CHECKING:
    from blacklitterman.model.market import MarketCore
    from blacklitterman.trading.account import AccountCore

# Prices without a stated currency are local, or converted, if they are this many times nearer to
# the last closes in that form than in the other.
_MIN_DISTANCE_RATIO = 4
# Rates this close to 1 make the two forms the same.
_PARITY_TOLERANCE = 1e-3


class Quote(NamedTuple):
    """A price in the currency in which the asset trades."""

    currency: str
    price: float


def resolve_currency(code: str, asset: str, currency: MarketCurrency) -> str:
    """Return `code`, or for a shared sign such as ``$``, the currency that it stands for."""
    if code not in SHARED_SIGNS:
        return code
    if (asset_currency := currency.price_currencies.get(asset)) in SHARED_SIGNS[code]:
        return str(asset_currency)
    candidates = {currency.base_currency, *currency.price_currencies.values()}
    if len(matches := candidates.intersection(SHARED_SIGNS[code])) != 1:
        raise InputError(
            f"{asset} is in {code}, which does not identify one of the market's currencies. State "
            f"a code such as {SHARED_SIGNS[code][0]}.",
            "account",
        )
    return matches.pop()


def get_conversion_rates(codes: Sequence[str], currency: MarketCurrency) -> FloatArray:
    """Return the base-currency value of one unit of each of `codes`, on the market's date."""
    with prefix_market_errors():
        return currency.get_rates(codes)


def describe_conversion(codes: Sequence[str], currency: MarketCurrency) -> list[str]:
    """Return a note with the rates that convert `codes`, unless all are the base currency."""
    if not (foreign_codes := sorted(set(codes) - {currency.base_currency})):
        return []
    pairs = zip(foreign_codes, get_conversion_rates(foreign_codes, currency), strict=True)
    rates = format_list(f"{code} at {rate:.5g}" for code, rate in pairs)
    return [
        f"Converted the account to {currency.base_currency} at the rates of "
        f"{format_day(currency.day)}: {rates}."
    ]


def convert_core(
    account: AccountCore, codes: Sequence[str], cash_code: str, currency: MarketCurrency
) -> AccountCore:
    """Return `account` in the base currency, from prices in `codes` and cash in `cash_code`."""
    rates = get_conversion_rates([*codes, cash_code], currency)
    account, rates = replace(account, cash=account.cash * float(rates[-1])), rates[:-1]
    if account.is_by_value:
        return replace(account, share_counts=make_read_only(account.share_counts * rates))
    quotes = map(Quote, codes, account.prices.tolist(), strict=True)
    return replace(
        account,
        prices=make_read_only(account.prices * rates),
        quotes=dict(zip(account.universe.names, quotes, strict=True)),
    )


def infer_price_currencies(account: AccountCore, market: MarketCore) -> list[str]:
    """Return the currencies of prices that state none: all local, or all the base currency."""
    currency, names = market.currency, account.universe.names
    assert currency is not None
    assert market.last_closes is not None
    base_codes = [currency.base_currency] * len(names)
    if account.is_by_value:
        return base_codes
    # An asset outside the market is not traded, or is rejected later.
    local_codes = [
        currency.price_currencies[name] if name in market.universe.positions else base_code
        for name, base_code in zip(names, base_codes, strict=True)
    ]
    log_rates = np.log(get_conversion_rates(local_codes, currency))
    if not (is_foreign := np.abs(log_rates) > _PARITY_TOLERANCE).any():
        return local_codes
    indices = [market.universe.positions[names[i]] for i in np.flatnonzero(is_foreign)]
    for closes in market.last_closes.at_table_end, market.last_closes.at_as_of:
        moves = np.log(account.prices[is_foreign] / closes[indices])
        base_distance, local_distance = np.abs(moves), np.abs(moves + log_rates[is_foreign])
        if (_MIN_DISTANCE_RATIO * local_distance < base_distance).all():
            return local_codes
        if (_MIN_DISTANCE_RATIO * base_distance < local_distance).all():
            return base_codes
    raise InputError(
        t"the prices state no currency, and the last closes do not show whether they are local or "
        t"in {currency.base_currency}. Add a currency column to the holdings file. In Python, use "
        t"Account.from_local_prices, or set the account's currency.",
        "account.prices",
    )

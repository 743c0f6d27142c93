"""Conversion of the rows of a holdings file to a market's base currency."""

import pandas as pd

from blacklitterman.errors import InputError, Location
from blacklitterman.estimation.currency_conversion import MarketCurrency
from blacklitterman.formatting.phrases import format_list
from blacklitterman.trading.conversion import (
    describe_conversion,
    get_conversion_rates,
    resolve_currency,
)


def convert_positions(
    positions: pd.DataFrame,
    unit: str,
    currency: MarketCurrency,
    location: Location,
    notes: list[str],
) -> pd.DataFrame:
    """Return `positions` in the base currency, with the column ``quote_currency`` added.

    A file of weights, or one that states no currency, is not converted.
    """
    is_cash, is_unstated = positions["is_cash"].to_numpy(), (positions["currency"] == "").to_numpy()
    if unit == "weight" or is_unstated.all():
        return positions.assign(currency="")
    if len(names := positions["asset"][is_unstated & ~is_cash]):
        raise InputError(
            f"other rows state a currency, but none is stated for {format_list(names.unique())}. "
            "Add it to the currency column.",
            location,
        )
    if is_unstated.any():
        notes.append(f"{location.file}: took cash without a currency as {currency.base_currency}.")
    codes = [
        resolve_currency(code, asset, currency) if code else currency.base_currency
        for asset, code in zip(positions["asset"], positions["currency"], strict=True)
    ]
    rates = get_conversion_rates(codes, currency)
    notes += describe_conversion(codes, currency)
    converted = positions.assign(currency=currency.base_currency, quote_currency=codes)
    if unit != "shares":
        return converted.assign(amount=positions["amount"] * rates)
    return converted.assign(
        amount=positions["amount"].where(~is_cash, positions["amount"] * rates),
        price=positions["price"] * rates,
        value=positions["value"] * rates,
        quote_price=positions["price"],
    )

"""Currency codes, and the currencies that the inputs of a market or an account state."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import pandas as pd

from blacklitterman.errors import InputError, LocationLike, Message, Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.validation.labels import parse_labels, split_items

# A minor unit changes an amount, but not a return.
MAJOR_UNITS = {"GBp": "GBP", "GBX": "GBP", "ZAc": "ZAR", "ILA": "ILS"}
# The signs that several currencies share. Each is compatible with any one of its currencies.
SHARED_SIGNS = {
    "$": ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN"),
    "¥": ("JPY", "CNY"),
    "kr": ("SEK", "NOK", "DKK", "ISK"),
}
# Weights that sum to more than this are amounts of money, not percentages.
MAX_PERCENT_SUM = 150
# An error lists this many assets per currency.
_MAX_LISTED_ASSET_COUNT = 3


def find_distinct_currencies(currencies: Iterable[str]) -> list[str]:
    """Return the distinct `currencies`, without a shared sign that stands for one of the others."""
    distinct = set(currencies) - {""}
    return sorted(code for code in distinct if distinct.isdisjoint(SHARED_SIGNS.get(code, ())))


def require_single_currency(
    currencies: Mapping[str, str],
    subject: str,
    remedy: str | Message,
    location: LocationLike,
    spellings: Mapping[str, str] | None = None,
) -> None:
    """Raise InputError if `currencies`, by asset, differ. `spellings` are the file's own codes."""
    if len(codes := find_distinct_currencies(currencies.values())) < 2:
        return
    assets_by_code = defaultdict(list)
    for asset, code in currencies.items():
        assets_by_code[code].append(asset)
    descriptions = [
        (f"{code}, written {spellings[code]}" if spellings and code in spellings else code)
        + f" ({format_list(assets_by_code[code], _MAX_LISTED_ASSET_COUNT)})"
        for code in codes
    ]
    raise InputError(
        Message(f"the {subject} are in multiple currencies: {format_list(descriptions)}. ", remedy),
        location,
    )


class StatedCurrencies(NamedTuple):
    """The currencies that a market's inputs state, by asset."""

    of_universe: dict[str, str]
    of_history: dict[str, str]
    has_monetary_caps: bool
    spellings: dict[str, str]

    @classmethod
    def from_inputs(cls, weights: object, groups: object, history: object) -> Self:
        """Collect the readers' records, and any ``currency`` column of `weights` or `groups`."""
        weight_attrs, history_attrs = _get_attrs(weights), _get_attrs(history)
        listed = _get_currency_column(groups) | _get_currency_column(weights)
        return cls(
            listed | weight_attrs.get("currencies", {}),
            history_attrs.get("currencies", {}),
            weight_attrs["is_monetary"] if "is_monetary" in weight_attrs else _has_amounts(weights),
            weight_attrs.get("currency_spellings", {})
            | history_attrs.get("currency_spellings", {}),
        )

    @property
    def of_listings(self) -> dict[str, str]:
        """`of_universe`, unless it has one currency, which can be that of its amounts alone."""
        is_mixed = len(find_distinct_currencies(self.of_universe.values())) > 1
        return self.of_universe if is_mixed else {}


def get_major_unit(code: str) -> str:
    """Return the currency of which `code` is a minor unit, or else `code`."""
    return MAJOR_UNITS.get(code, code)


def parse_currency_code(value: object, location: str) -> str:
    """Return a three-letter code in upper case. A minor unit such as ``GBp`` keeps its spelling."""
    if not isinstance(value, str) or not re.fullmatch("[A-Za-z]{3}", code := value.strip()):
        raise InputError(f'must be a currency code such as "USD"; received {value!r}.', location)
    return code if code in MAJOR_UNITS else code.upper()


def parse_currency_table(value: object, assets: Iterable[str], location: str) -> dict[str, str]:
    """Return codes by asset, from None, one code for all `assets`, or a mapping."""
    if value is None:
        return {}
    if isinstance(value, str):
        return dict.fromkeys(assets, parse_currency_code(value, location))
    labels, codes = split_items(value, location)
    pairs = zip(parse_labels(labels, location), codes, strict=True)
    return {name: parse_currency_code(code, f"{location}[{name}]") for name, code in pairs}


def validate_market_currencies(
    assets: Iterable[str],
    weights: object,
    groups: object,
    history: object,
    locations: tuple[str, str],
) -> None:
    """Raise InputError if the caps or the history of `assets` are in multiple currencies.

    `history` is None for a market that is built from moments. `locations` are the parameters of
    `weights` and of `history`. A ``currency`` column of the universe applies to each asset whose
    history states no currency.
    """
    inputs = weights, groups, history
    if not any(_get_attrs(table).get("currencies") for table in inputs) and not (
        _get_currency_column(weights) or _get_currency_column(groups)
    ):
        return
    stated, assets = StatedCurrencies.from_inputs(*inputs), list(assets)
    codes = stated.of_listings | stated.of_history
    example = min(map(get_major_unit, (stated.of_universe | codes).values()), default="USD")
    example = SHARED_SIGNS.get(example, [example])[0]
    conversion = Message(
        "Set "
        if locations[1].endswith("prices")
        else "Convert them to one currency, or build the market from prices, with ",
        t"{Setting('base_currency', example)} and fx, the exchange rates by date",
    )
    if stated.has_monetary_caps:
        require_single_currency(
            {asset: stated.of_universe[asset] for asset in assets if asset in stated.of_universe},
            "market caps",
            Message(conversion, ". If they are already converted, state that currency instead."),
            locations[0],
            stated.spellings,
        )
    if history is None:
        return
    remedy = Message(
        "Combining them would omit currency risk. ", conversion, ", and optionally hedge."
    )
    if stated.of_listings and any(asset not in stated.of_history for asset in assets):
        remedy = Message(
            remedy,
            " If they are already converted, rename the universe's 'currency' column to "
            "'currency exposure'.",
        )
    require_single_currency(
        {asset: get_major_unit(codes[asset]) for asset in assets if asset in codes},
        "prices or returns",
        remedy,
        locations[1],
        stated.spellings,
    )


def validate_account_currencies(prices: object, assets: Iterable[str]) -> str | None:
    """Return the one currency that a reader has recorded for `prices`, or None."""
    attrs = _get_attrs(prices)
    recorded = attrs.get("currencies", {})
    currencies = (
        {asset: recorded[asset] for asset in assets if asset in recorded} if recorded else {}
    )
    remedy = "Convert them to one currency, or use Account.from_local_prices."
    spellings = attrs.get("currency_spellings")
    require_single_currency(currencies, "prices", remedy, "account.prices", spellings)
    return next(iter(find_distinct_currencies(currencies.values())), None)


def _get_attrs(table: object) -> dict[Any, Any]:
    return table.attrs if isinstance(table, pd.Series | pd.DataFrame) else {}


def _get_currency_column(table: object) -> dict[str, str]:
    """Return the codes in the column ``currency`` of a DataFrame, or in a Series of that name."""
    if isinstance(table, pd.DataFrame):
        table = next(
            (table[name] for name in table.columns.tolist() if _is_currency_heading(name)), None
        )
    if not isinstance(table, pd.Series) or not _is_currency_heading(table.name):
        return {}
    return {
        str(asset).strip(): code if code in MAJOR_UNITS else code.upper()
        for asset, code in table.items()
        if isinstance(code, str) and len(code) == 3
    }


def _is_currency_heading(heading: object) -> bool:
    return isinstance(heading, str) and heading.strip().lower() == "currency"


def _has_amounts(weights: object) -> bool:
    """Return whether `weights` sum to much more than 100, so that they are not percentages."""
    if isinstance(weights, pd.DataFrame):
        weights = weights["weight"] if "weight" in weights.columns else weights.squeeze(axis=1)
    if isinstance(weights, pd.DataFrame):
        return bool(weights.select_dtypes("number").sum(axis=1).max() > MAX_PERCENT_SUM)
    if not isinstance(weights, pd.Series | Mapping):
        return False
    return bool(pd.to_numeric(pd.Series(weights), errors="coerce").sum() > MAX_PERCENT_SUM)

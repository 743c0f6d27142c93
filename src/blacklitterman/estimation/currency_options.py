"""Parsing of `currencies`, `fx`, `base_currency` and `hedge`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.exchange_rates import ExchangeRates
from blacklitterman.estimation.options import CurrencyOptions
from blacklitterman.estimation.stages import prefix_market_errors
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.currencies import (
    MAJOR_UNITS,
    SHARED_SIGNS,
    StatedCurrencies,
    find_distinct_currencies,
    get_major_unit,
    parse_currency_code,
    parse_currency_table,
)
from blacklitterman.validation.labels import LabelIndex, parse_labels, split_items
from blacklitterman.validation.options import get_declarations
from blacklitterman.validation.scalars import parse_rate


@dataclass(frozen=True, eq=False)
class CurrencySettings:
    """The options of a conversion, and the currencies that the inputs state."""

    exchange_rates: ExchangeRates
    stated: StatedCurrencies
    options: CurrencyOptions

    @classmethod
    @prefix_market_errors()
    def from_options(
        cls, options: CurrencyOptions, weights: object, groups: object, prices: object
    ) -> Self | None:
        """Return the settings, or None if no option asks for a conversion.

        `weights`, `groups` and `prices` are the unparsed inputs, which can state currencies.
        """
        if options["base_currency"] is None:
            if keys := [
                key for key in get_declarations(CurrencyOptions) if options.get(key) is not None
            ]:
                raise InputError(
                    t"requires base_currency, the currency in which returns are measured. Set it, "
                    t"as in {Setting('base_currency', 'USD')}.",
                    keys[0],
                )
            return None
        base_currency = parse_currency_code(options["base_currency"], "base_currency")
        if base_currency in MAJOR_UNITS:
            message = f"must be {MAJOR_UNITS[base_currency]}, not its minor unit {base_currency}."
            raise InputError(message, "base_currency")
        stated = StatedCurrencies.from_inputs(weights, groups, prices)
        return cls(ExchangeRates.from_frame(options["fx"], base_currency), stated, options)

    def resolve_price_currencies(self, names: Sequence[str], known_labels: LabelIndex) -> list[str]:
        """Return each asset's currency: from `currencies`, its prices, or else the universe."""
        codes = parse_currency_table(self.options["currencies"], names, "currencies")
        known_labels.get_positions(list(codes), "currencies")
        for name in names:
            pair = codes.get(name, ""), self.stated.of_history.get(name, "")
            if len(find_distinct_currencies(map(get_major_unit, pair))) > 1:
                raise InputError(
                    f"{name} is in {pair[0]}, but its prices state {pair[1]}. Correct one of them.",
                    "currencies",
                )
        sources = codes, self.stated.of_history, self.stated.of_listings
        currencies = [_select_code([source.get(name) for source in sources]) for name in names]
        if missing_names := [
            name for name, code in zip(names, currencies, strict=True) if not code
        ]:
            example = dict.fromkeys(missing_names[:3], self.exchange_rates.base_currency)
            raise InputError(
                t"every asset requires the currency of its prices, which is missing for "
                t"{format_list(missing_names)}. Add each, as in {Setting('currencies', example)}.",
                "currencies",
            )
        return currencies

    def resolve_cap_currencies(
        self, names: Sequence[str], price_currencies: Sequence[str]
    ) -> list[str] | None:
        """Return the currency of each cap, or None unless they are amounts in several."""
        stated = [self.stated.of_universe.get(name, "") for name in names]
        codes = [
            get_major_unit(price_code) if price_code in SHARED_SIGNS.get(code, ()) else code
            for code, price_code in zip(stated, price_currencies, strict=True)
        ]
        if not self.stated.has_monetary_caps or len(set(codes) - {""}) < 2:
            return None
        pairs = zip(names, codes, strict=True)
        if missing_names := [name for name, code in pairs if not _select_code([code])]:
            raise InputError(
                "the caps are in multiple currencies, but no currency code is stated for "
                f"{format_list(missing_names)}. Add it to the currency column.",
                "weights",
            )
        return codes

    def resolve_hedge_ratios(self, names: Sequence[str], known_labels: LabelIndex) -> FloatArray:
        """Return the share of each asset's currency exposure that is hedged."""
        hedge = self.options["hedge"]
        if not isinstance(hedge, Mapping | pd.Series):
            return np.full(len(names), 0.0 if hedge is None else _parse_ratio(hedge, "hedge"))
        labels, values = split_items(hedge, "hedge")
        ratios = {
            name: _parse_ratio(value, f"hedge[{name}]")
            for name, value in zip(parse_labels(labels, "hedge"), values, strict=True)
        }
        known_labels.get_positions(list(ratios), "hedge")
        return np.array([ratios.get(name, 0.0) for name in names])


def _select_code(candidates: Sequence[str | None]) -> str:
    """Return the first candidate that identifies one currency, or "" if there is none."""
    return next((code for code in candidates if code and code not in SHARED_SIGNS), "")


def _parse_ratio(value: object, location: str) -> float:
    if not 0 <= (ratio := parse_rate(value, location)) <= 1:
        raise InputError(f"must be from 0% to 100%; received {value!r}.", location)
    return ratio

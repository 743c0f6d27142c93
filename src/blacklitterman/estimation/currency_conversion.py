"""Conversion of a price table's returns, prices and caps to the base currency.

The data quality checks and unsmoothing run on local prices, because a moving exchange rate would
hide a stale or an appraised price. Conversion follows them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.asset_selection import AssetSelection
from blacklitterman.estimation.currency_options import CurrencySettings
from blacklitterman.estimation.exchange_rates import ExchangeRates, format_day
from blacklitterman.estimation.frequency import PeriodReturns, forward_fill, to_day_numbers
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.validation.currencies import get_major_unit

# A currency rarely moves by this factor within a month, except in a devaluation.
_MAX_RATE_MOVE_RATIO = 1.4
# Real moves reach that factor over a quarter or a year, so those periods are not checked.
_MIN_CHECKED_PERIODS_PER_YEAR = 12


class MarketCurrency(NamedTuple):
    """A market's currencies, and the day whose rates convert its accounts."""

    exchange_rates: ExchangeRates
    day: float
    price_currencies: dict[str, str]
    hedge_ratios: dict[str, float]

    @property
    def base_currency(self) -> str:
        return self.exchange_rates.base_currency

    def get_rates(self, currencies: Sequence[str]) -> FloatArray:
        """Return the base-currency value of one unit of each of `currencies`."""
        days = np.array([self.day])
        rates = {
            code: self.exchange_rates.require_rates(code, days)[0]
            for code in dict.fromkeys(currencies)
        }
        return np.array([rates[code] for code in currencies])


@dataclass(frozen=True, eq=False)
class CurrencyConversion:
    """The conversion of one table. Lists and arrays are in the order of its columns and rows."""

    exchange_rates: ExchangeRates
    names: list[str]
    days: FloatArray
    price_currencies: list[str]
    cap_currencies: list[str] | None
    """None if the caps require no conversion."""
    has_unstated_caps: bool
    """Whether the caps are amounts of money whose currency no input states."""
    hedge_ratios: FloatArray

    @classmethod
    def from_table(
        cls,
        settings: CurrencySettings,
        selection: AssetSelection,
        table: TimeSeriesTable,
        is_member: BoolArray,
    ) -> Self:
        """Return the conversion of the columns of `table` that `is_member` selects."""
        days = to_day_numbers(table.require_dates("base_currency"))
        names = list(compress(table.names, is_member))
        currencies = settings.resolve_price_currencies(names, selection.known_labels)
        return cls(
            settings.exchange_rates,
            names,
            days,
            currencies,
            settings.resolve_cap_currencies(names, currencies),
            settings.stated.has_monetary_caps and not settings.stated.of_universe,
            settings.resolve_hedge_ratios(names, selection.known_labels),
        )

    @cached_property
    def rates(self) -> FloatArray:
        """The base-currency value of each price's unit, row × asset, with NaN where unknown."""
        return self._compute_rates(self.price_currencies, self.days)

    def compute_cap_rates(self, days: FloatArray) -> FloatArray:
        """Return the base-currency value of each cap's unit, day × asset."""
        if self.cap_currencies is None:
            return np.ones((len(days), len(self.names)))
        return self._compute_rates(self.cap_currencies, days)

    def validate_rates(
        self, window: PeriodReturns, is_used: BoolArray, accepted_jump_names: Sequence[str]
    ) -> None:
        """Raise InputError unless the rates cover the returns in `is_used` (period × asset)."""
        currencies = np.array(self.price_currencies)
        for currency in dict.fromkeys(self.price_currencies):
            is_required = is_used[:, currencies == currency].any(axis=1)
            start_days = self.days[window.start_rows[is_required]]
            end_days = self.days[window.end_rows[is_required]]
            self.exchange_rates.require_rates(currency, np.union1d(start_days, end_days))
            self.exchange_rates.validate_frequency(currency, start_days, end_days)
        if window.frequency.periods_per_year >= _MIN_CHECKED_PERIODS_PER_YEAR:
            is_checked = is_used & ~np.isin(self.names, accepted_jump_names)
            self._validate_moves(window, is_checked, accepted_jump_names)

    def validate_price_rates(self, prices: FloatArray, first_row: int) -> None:
        """Raise InputError unless every price (row × asset) from `first_row` on has a rate."""
        is_uncovered = (np.isnan(self.rates) & ~np.isnan(prices))[first_row:]
        for column in np.flatnonzero(is_uncovered.any(axis=0)).tolist():
            days = self.days[first_row:][is_uncovered[:, column]]
            self.exchange_rates.require_rates(self.price_currencies[column], days)

    def validate_cap_rates(self, days: FloatArray) -> None:
        """Raise InputError unless every cap can be converted on each of `days`."""
        for currency in dict.fromkeys(self.cap_currencies or ()):
            self.exchange_rates.require_rates(currency, days)

    def convert_returns(self, returns: FloatArray, window: PeriodReturns) -> FloatArray:
        """Return r + x + rx − hx, for local returns r (period × asset) and currency moves x."""
        moves = self._compute_moves(window)
        return returns + moves * (1 + returns - self.hedge_ratios)

    def convert_weights(self, weights: FloatArray) -> FloatArray:
        """Return the weights of caps that are converted at the last row's rates."""
        if self.cap_currencies is None:
            return weights
        self.validate_cap_rates(self.days[-1:])
        caps: FloatArray = weights * self.compute_cap_rates(self.days[-1:])[0]
        return caps / caps.sum()

    def convert_prices(self, prices: FloatArray, *, is_hedged: bool = True) -> FloatArray:
        """Return base-currency prices. A hedged one is an index, whose hedge resets each row."""
        converted = prices * self.rates
        if not (is_hedged and self.hedge_ratios.any()):
            return converted
        values = forward_fill(np.where(converted > 0, converted, np.nan), self.days)[0]
        rates = forward_fill(np.where(converted > 0, self.rates, np.nan), self.days)[0]
        with np.errstate(all="ignore"):
            hedge_losses = self.hedge_ratios * (rates[1:] / rates[:-1] - 1)
            relative_losses = np.nan_to_num(hedge_losses * values[:-1] / values[1:])
        converted[1:] *= np.cumprod(1 - relative_losses, axis=0)
        return converted

    def build_market_currency(self) -> MarketCurrency:
        """Return what a market keeps of this conversion."""
        currencies = dict(zip(self.names, self.price_currencies, strict=True))
        hedge_ratios = dict(zip(self.names, self.hedge_ratios.tolist(), strict=True))
        return MarketCurrency(self.exchange_rates, float(self.days[-1]), currencies, hedge_ratios)

    def build_notes(self) -> list[str]:
        """Return the notes on what was converted and hedged."""
        base_currency = self.exchange_rates.base_currency
        is_foreign = np.array([get_major_unit(c) != base_currency for c in self.price_currencies])
        notes = []
        if is_foreign.any():
            codes = format_list(dict.fromkeys(np.array(self.price_currencies)[is_foreign].tolist()))
            hedging = _describe_hedges(self.hedge_ratios[is_foreign])
            notes.append(f"Converted the prices in {codes} to {base_currency}, {hedging}.")
        if self.cap_currencies is not None:
            codes = format_list(
                code for code in dict.fromkeys(self.cap_currencies) if code != base_currency
            )
            pence_clause = " Caps in GBp were taken as pence." * ("GBp" in self.cap_currencies)
            notes.append(f"Converted the caps in {codes} to {base_currency}.{pence_clause}")
        elif self.has_unstated_caps and len(set(self.price_currencies)) > 1:
            notes.append(
                "The caps state no currency, and were taken to be in one. If they are in local "
                "currencies, add a currency column beside them."
            )
        return notes

    def _compute_rates(self, currencies: list[str], days: FloatArray) -> FloatArray:
        codes, indices = np.unique(currencies, return_inverse=True)
        columns = [self.exchange_rates.compute_rates(code, days) for code in codes.tolist()]
        return np.column_stack(columns).take(indices, axis=1)

    def _compute_moves(self, window: PeriodReturns) -> FloatArray:
        return self.rates[window.end_rows] / self.rates[window.start_rows] - 1

    def _validate_moves(
        self, window: PeriodReturns, is_checked: BoolArray, accepted_names: Sequence[str]
    ) -> None:
        moves = self._compute_moves(window)
        is_suspect = is_checked & (np.abs(np.log1p(moves)) > np.log(_MAX_RATE_MOVE_RATIO))
        if is_suspect.any():
            period, column = np.argwhere(is_suspect)[0]
            names = [self.names[i] for i in np.flatnonzero(is_suspect.any(axis=0))]
            raise InputError(
                t"{self.price_currencies[column]} moves {moves[period, column]:+.0%} against "
                t"{self.exchange_rates.base_currency} in the {window.frequency.period} to "
                t"{format_day(window.days[period])}, which is usually an error in the rates. "
                t"Correct them. If the move is real, set "
                t"{Setting('accept_jumps', [*accepted_names, *names])}.",
                "fx",
            )


def _describe_hedges(ratios: FloatArray) -> str:
    if not ratios.any():
        return "unhedged"
    extent = " to ".join(dict.fromkeys(map(format_setting, (ratios.min(), ratios.max()))))
    return f"{extent} hedged. Hedged returns omit the forward premium"

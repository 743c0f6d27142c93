"""Exchange rates by date, and the cross rates that follow from them."""

import re
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.frequency import to_day_numbers
from blacklitterman.estimation.step_series import StepSeries
from blacklitterman.estimation.time_series import TimeSeriesTable, index_by_date
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.currencies import MAJOR_UNITS

# The longest closure of a currency market, at the Lunar New Year. An older rate is not used.
_MAX_RATE_AGE_DAYS = 10
# Every minor unit in MAJOR_UNITS is a hundredth of its currency.
_MINOR_UNIT_VALUE = 0.01
# "EURUSD", "EUR/USD" or "EURUSD=X".
_PAIR_PATTERN = re.compile(r"([A-Z]{3})[-/_. ]?([A-Z]{3})(?:=X)?")


class _Leg(NamedTuple):
    """A quoted pair in a chain of conversions. `exponent` is −1 if the chain inverts it."""

    pair: str
    quotes: StepSeries
    exponent: int

    def look_up_rates(self, days: FloatArray) -> FloatArray:
        """Return the last rate on or before each of `days`, or NaN if there is no recent one."""
        rows = self.quotes.find_rows(days)
        is_recent = (rows >= 0) & (days - self.quotes.days[rows] <= _MAX_RATE_AGE_DAYS)
        return np.where(is_recent, self.quotes.values[rows] ** self.exponent, np.nan)


@dataclass(frozen=True, eq=False)
class ExchangeRates:
    """For each currency that the pairs connect to `base_currency`, the shortest chain to it."""

    base_currency: str
    pairs: tuple[str, ...]
    chains: dict[str, tuple[_Leg, ...]]

    @classmethod
    def from_frame(cls, fx: object, base_currency: str) -> Self:
        """Parse a date × pair table, one named Series, or None for no pairs."""
        quotes_by_pair = {} if fx is None else _parse_quotes(fx)
        chains: dict[str, tuple[_Leg, ...]] = {base_currency: ()}
        queue = deque([base_currency])
        while queue:
            currency = queue.popleft()
            for pair, quotes in quotes_by_pair.items():
                for source, target, exponent in (pair[:3], pair[3:], 1), (pair[3:], pair[:3], -1):
                    if target == currency and source not in chains:
                        chains[source] = (_Leg(pair, quotes, exponent), *chains[currency])
                        queue.append(source)
        return cls(base_currency, tuple(quotes_by_pair), chains)

    def compute_rates(self, currency: str, days: FloatArray) -> FloatArray:
        """Return the base-currency value of one unit of `currency`, with NaN for uncovered days."""
        rates = np.full(len(days), _MINOR_UNIT_VALUE if currency in MAJOR_UNITS else 1.0)
        for leg in self._get_chain(currency):
            rates *= leg.look_up_rates(days)
        return rates

    def require_rates(self, currency: str, days: FloatArray) -> FloatArray:
        """Return `compute_rates`, or raise InputError if any of `days` is not covered."""
        for leg in self._get_chain(currency):
            if len(uncovered_days := days[np.isnan(leg.look_up_rates(days))]):
                raise InputError(
                    f"{currency} cannot be converted to {self.base_currency}: "
                    f"{_describe_coverage(leg, uncovered_days)}",
                    "fx",
                )
        return self.compute_rates(currency, days)

    def validate_frequency(
        self, currency: str, start_days: FloatArray, end_days: FloatArray
    ) -> None:
        """Raise InputError if most periods have no new rate, which would omit currency risk."""
        for leg in self._get_chain(currency):
            is_repeated = leg.quotes.find_rows(start_days) == leg.quotes.find_rows(end_days)
            if 2 * is_repeated.sum() > len(is_repeated):
                raise InputError(
                    f"{currency} cannot be converted to {self.base_currency}: {leg.pair} has no "
                    f"new rate in {is_repeated.mean():.0%} of the periods. Provide rates as "
                    "frequent as the prices, or set a longer period.",
                    "fx",
                )

    def _get_chain(self, currency: str) -> tuple[_Leg, ...]:
        currency = MAJOR_UNITS.get(currency, currency)
        if currency not in self.chains:
            state = f"it has only {format_list(self.pairs)}" if self.pairs else "it is not set"
            raise InputError(
                f"requires a rate between {currency} and {self.base_currency}, directly or through "
                f"other currencies, but {state}. Add the pair {self.base_currency}{currency}.",
                "fx",
            )
        return self.chains[currency]


def format_day(day: float) -> str:
    """Return a day number as an ISO date."""
    return str(np.datetime64(int(day), "D"))


def _parse_quotes(fx: object) -> dict[str, StepSeries]:
    frame = index_by_date(fx.to_frame() if isinstance(fx, pd.Series) else fx, "fx")
    table = TimeSeriesTable.from_frame(frame, "fx", [])
    days, quotes_by_pair = to_day_numbers(table.require_dates("fx")), {}
    for name, values in zip(table.names, table.values.T, strict=True):
        if not (match := _PAIR_PATTERN.fullmatch(name.upper())):
            raise InputError(
                f"each column must be named by a pair, such as EURUSD for dollars per euro; got "
                f"{name!r}. Rename it, or read the file with read_exchange_rates.",
                "fx",
            )
        if len(rows := np.flatnonzero((values <= 0) | np.isinf(values))):
            raise InputError(
                f"{name} is {values[rows[0]]:g} {table.describe_row(rows[0])}, but a rate must be "
                "positive and finite. Correct it, or leave it blank.",
                "fx",
            )
        if (pair := match[1] + match[2]) in quotes_by_pair:
            raise InputError(f"two columns are the pair {pair}. Remove one.", "fx")
        if (is_quoted := ~np.isnan(values)).any():
            quotes_by_pair[pair] = StepSeries(days[is_quoted], values[is_quoted])
    return quotes_by_pair


def _describe_coverage(leg: _Leg, uncovered_days: FloatArray) -> str:
    first_day, last_day = leg.quotes.days[[0, -1]]
    if uncovered_days[-1] > last_day:
        return (
            f"the rates of {leg.pair} end on {format_day(last_day)}, but are required until "
            f"{format_day(uncovered_days[-1])}. Add the later rates, or set as_of (in a backtest, "
            "end) to an earlier date."
        )
    if uncovered_days[0] < first_day:
        return (
            f"the rates of {leg.pair} start on {format_day(first_day)}, but are required from "
            f"{format_day(uncovered_days[0])}. Add the earlier rates, or set a shorter window (in "
            "a backtest, a later start)."
        )
    return (
        f"{leg.pair} has no rate in the {_MAX_RATE_AGE_DAYS} days up to "
        f"{format_day(uncovered_days[0])}. Add the missing rates."
    )

"""The prices of a review's period, in the market's order and currency."""

import datetime
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.currency_conversion import CurrencyConversion
from blacklitterman.estimation.exchange_rates import ExchangeRates
from blacklitterman.estimation.frequency import forward_fill, to_day_numbers
from blacklitterman.estimation.input_checks import validate_prices
from blacklitterman.estimation.time_series import TimeSeriesTable, index_by_date
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.validation.currencies import (
    SHARED_SIGNS,
    StatedCurrencies,
    get_major_unit,
    parse_currency_table,
)
from blacklitterman.validation.dates import DAYS_PER_YEAR, parse_date
from blacklitterman.validation.label_matching import match_labels

# A close this many days from a date still stands for that date, as over a long holiday.
_MAX_GAP_DAYS = 7
# The factor by which a price must move in one period to resemble an unadjusted split.
_MIN_JUMP_RATIO = 1.4


@dataclass(frozen=True, eq=False)
class ReviewPrices:
    """`growth` is date × asset, and starts at 1. An asset without a first close has NaN."""

    dates: pd.DatetimeIndex
    growth: FloatArray
    notes: tuple[str, ...]

    @property
    def elapsed_years(self) -> FloatArray:
        days = to_day_numbers(self.dates)
        return np.asarray((days - days[0]) / DAYS_PER_YEAR)


def select_review_prices(
    market: Market,
    prices: pd.DataFrame,
    is_required: BoolArray,
    period: tuple[object, object],
    fx: pd.DataFrame | None,
    currencies: object,
) -> ReviewPrices:
    """Return the growth from the start to the end of `period`. `is_required` is by asset."""
    names, notes = market._core.universe.names, list[str]()
    frame = match_labels(index_by_date(prices, "prices"), names, "columns", ignore_case=False)
    table = TimeSeriesTable.from_frame(frame, "prices", notes)
    table.require_dates("prices")
    values = pd.DataFrame(table.values, columns=table.names).reindex(columns=names).to_numpy(float)
    table = replace(table, values=values, names=names).drop_empty_rows()
    if not len(table.values):
        message = f"has no price for any asset of the market. Add {format_list(names)}."
        raise InputError(message, "prices")
    validate_prices(table)
    dates = table.require_dates("prices").normalize()
    start_row, end_row = _find_rows(dates, market.as_of, *period, notes)
    rows, days = slice(start_row, end_row + 1), to_day_numbers(dates)
    closes, close_days = (array[rows] for array in forward_fill(table.values, days))
    is_priced = (closes[0] > 0) & (days[start_row] - close_days[0] <= _MAX_GAP_DAYS)
    has_later_close = close_days[-1] > days[start_row]
    is_priced &= has_later_close & (closes >= 0).all(axis=0)

    def format_names(mask: BoolArray) -> str:
        return format_list(market.assets[mask & is_required])

    if missing_names := format_names(~is_priced):
        raise InputError(
            f"each asset of the portfolio and its benchmark requires a positive price on "
            f"{dates[start_row]:%Y-%m-%d}, a later one, and none below zero. That fails for "
            f"{missing_names}. Add those prices; for a delisted asset, add its final value.",
            "prices",
        )
    if stale_names := format_names(days[end_row] - close_days[-1] > _MAX_GAP_DAYS):
        notes.append(
            f"The prices of {stale_names} stop before the end, and the last one is used. If that "
            "is not what a holder received, add the final value."
        )
    closes = np.where(is_priced, closes, np.nan)
    with np.errstate(all="ignore"):
        has_jump = (np.abs(np.diff(np.log(closes), axis=0)) > np.log(_MIN_JUMP_RATIO)).any(axis=0)
    if jump_names := format_names(has_jump):
        notes.append(
            f"{jump_names} moved by over {_MIN_JUMP_RATIO}× between two closes. Check for an "
            "unadjusted split."
        )
    if conversion := _build_conversion(market, prices, days[rows], fx, currencies):
        conversion.validate_price_rates(closes, 0)
        closes = conversion.convert_prices(closes)
        notes += conversion.build_notes()
    return ReviewPrices(dates[rows], closes / closes[0], tuple(notes))


def _find_rows(
    dates: pd.DatetimeIndex,
    as_of: datetime.date | None,
    start: object,
    end: object,
    notes: list[str],
) -> tuple[int, int]:
    """Return the rows of the last closes on or before `start` and `end`, but not before `as_of`."""
    if start is None and as_of is None:
        raise InputError(
            "is required, because the portfolio's market has no date. Set it to the date of the "
            "decision.",
            "start",
        )
    start_date = parse_date(as_of if start is None else start, "start")
    end_date = dates[-1] if end is None else parse_date(end, "end")
    start_row, end_row = (int(dates.searchsorted(x, "right")) - 1 for x in (start_date, end_date))
    if as_of is None:
        notes.append(
            "The market has no date, so nothing confirms that the period follows its data."
        )
    elif start_date.date() < as_of:
        raise InputError(
            f"a review must start on or after the portfolio's last price, {as_of}, but start is "
            f"{start_date:%Y-%m-%d}. Earlier returns were known at the decision. Start later.",
            "start",
        )
    coverage = f"the prices run from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}"
    start_row = max(start_row, int(dates.searchsorted(pd.Timestamp(as_of))) if as_of else 0)
    if end_row <= start_row:
        raise InputError(
            f"a review requires 2 closes from {start_date:%Y-%m-%d} to "
            f"{'the last date' if end is None else f'{end_date:%Y-%m-%d}'}, but {coverage}. Use "
            "later prices, or other dates.",
            "prices",
        )
    if (dates[start_row] - start_date).days > _MAX_GAP_DAYS:
        raise InputError(
            f"the first close from {start_date:%Y-%m-%d} on is that of "
            f"{dates[start_row]:%Y-%m-%d}. Add the earlier prices, or set start to that date.",
            "start",
        )
    if (end_date - dates[-1]).days > _MAX_GAP_DAYS:
        message = f"{coverage}, so end cannot be {end_date:%Y-%m-%d}. Use an earlier end."
        raise InputError(message, "end")
    return start_row, end_row


def _build_conversion(
    market: Market,
    prices: pd.DataFrame,
    days: FloatArray,
    fx: pd.DataFrame | None,
    currencies: object,
) -> CurrencyConversion | None:
    """Return the conversion to the market's base currency, with the market's hedges."""
    universe, currency = market._core.universe, market._core.currency
    if currency is None:
        if fx is None and currencies is None:
            return None
        raise InputError(
            "applies to a market with a base_currency, but this one has none. Omit it.",
            "currencies" if fx is None else "fx",
        )
    stated = StatedCurrencies.from_inputs(None, None, prices).of_history
    overrides = parse_currency_table(currencies, universe.names, "currencies")
    universe.get_positions(list(overrides), "currencies")
    codes = currency.price_currencies | {k: v for k, v in stated.items() if v not in SHARED_SIGNS}
    price_currencies, base = (
        [(codes | overrides)[n] for n in universe.names],
        currency.base_currency,
    )
    if fx is None and (foreign := sorted(set(map(get_major_unit, price_currencies)) - {base})):
        raise InputError(
            t"the portfolio is in {base}, and some prices are in {format_list(foreign)}. Give the "
            t"period's exchange rates as fx (--fx FILE). If the prices are already converted, set "
            t"{Setting('currencies', base)} (--currency {base}).",
            "fx",
        )
    hedge_ratios = np.array([currency.hedge_ratios.get(name, 0.0) for name in universe.names])
    rates = ExchangeRates.from_frame(fx, base)
    return CurrencyConversion(
        rates, universe.names, days, price_currencies, None, False, hedge_ratios
    )

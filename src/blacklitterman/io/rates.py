"""Readers of cash rates and exchange rates by date."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.currencies import ISO_CODES
from blacklitterman.io.parsing.quantity import Quantity, SeriesValues
from blacklitterman.io.series_files import Files, SeriesReader, expand_paths
from blacklitterman.validation.scalars import UNIT_SCALES, parse_choice

_RATE_ALIASES = ("rate", "yield", "cashrate", "exchangerate", "obsvalue", *column_aliases.PRICE)
# A series whose median is above this annual rate is a price index, or has the wrong unit.
_MAX_MEDIAN_CASH_RATE = 0.6
# "EURUSD", "EUR/USD", "EURUSD=X" or "EURUSD Curncy".
_PAIR_PATTERN = re.compile(r"([A-Z]{3})[-/_. ]?([A-Z]{3})(?:=X?| CURNCY)?")
# Every rate since 1999 lies in this range of dollars for one euro.
_EURUSD_RANGE = (0.8, 1.65)


def read_cash_rates(
    path: Files,
    *,
    unit: str | None = None,
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> pd.Series:
    """Read annual cash rates by date, such as Treasury bill yields.

    Parameters
    ----------
    path : path-like or sequence of path-like
        One or more files, in the formats and layouts of `read_prices`.
    unit : {"decimal", "percent"}, optional
        The unit of the numbers that have no % sign. It is required if none of them exceeds 1 and
        the heading has no % sign, because 0.05 can be 5% or 0.05%.
    columns : mapping of str to str, optional
        The heading of the ``"date"`` or the ``"rate"`` column. ``"rate"`` is required if the file
        has several series.
    date_order : {"day-first", "month-first", "year-first"}, optional
        The order of dates such as ``01/02/2024``, used if the file does not determine it.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    pandas.Series
        Annual decimal rates by date, oldest first, with NaN for a date that has no rate.

    Raises
    ------
    InputError
        If a file is missing or malformed, or if its series or its unit is ambiguous.

    Examples
    --------
    >>> rates = read_cash_rates("yield_curve.csv", columns={"rate": "3 Mo"})
    """
    unit = unit and parse_choice(unit, UNIT_SCALES, "unit")
    values = _read_rates(path, columns, date_order, decimal, in_percent=True)
    frame, location = values.frame.dropna(axis=1, how="all"), _locate_files(path)
    if frame.shape[1] > 1:
        raise InputError(
            t"the file has {frame.shape[1]} series: {format_list(map(repr, frame.columns))}. "
            t"Select one, for example with {Setting('columns', {'rate': frame.columns[0]})}",
            location,
        )
    rates = frame.iloc[:, 0]
    largest_rate = rates.abs().max()
    if values.is_percent or (unit is None and (largest_rate > 1 or largest_rate == 0)):
        unit = "percent"
    if unit is None:
        raise InputError(
            t"no rate exceeds 1, so {largest_rate:g} can mean {100 * largest_rate:g}% or "
            t"{largest_rate:g}%. Set {Setting('unit', 'decimal')} or {Setting('unit', 'percent')}.",
            location,
        )
    rates = rates / 100 if unit == "percent" else rates
    if abs(median := rates.median()) > _MAX_MEDIAN_CASH_RATE:
        raise InputError(
            f"the median rate is {format_percent(median, 0)} a year, which is implausible for "
            "cash. Check unit, and use a file of yields, not of prices.",
            location,
        )
    # Remove the error of the division, so that 4.11 gives exactly 0.0411.
    rates = rates.mask(rates.abs() < 1, rates.clip(-1, 1).round(15))
    rates.attrs |= {"notes": tuple(values.notes), "unit": "decimal"}
    return rates.rename("risk_free")


def read_exchange_rates(
    path: Files,
    *,
    base_currency: str | None = None,
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read exchange rates by date.

    Parameters
    ----------
    path : path-like, sequence of path-like, or mapping of str to path-like
        One or more files, in the formats and layouts of `read_prices`. A series is named by a pair,
        such as ``EURUSD``, ``EUR/USD`` or ``EURUSD=X``, or by one currency.
    base_currency : str, optional
        For series that are named by one currency: the currency of which they price one unit. The
        default is EUR if there is a series USD and no series EUR, as in euro reference rates.
    columns : mapping of str to str, optional
        The heading of the ``"date"`` column, of the ``"pair"`` and ``"rate"`` columns of a long
        table, or of a pair, as in ``{"EURUSD": "DEXUSEU"}``. If a pair is listed, other series
        whose names are not recognized are left out.
    date_order : {"day-first", "month-first", "year-first"}, optional
        The order of dates such as ``01/02/2024``, used if the file does not determine it.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    pandas.DataFrame
        Rates as date × pair, oldest first, with NaN for missing values. ``EURUSD`` is the number
        of dollars for one euro. A series that has no values is left out.

    Raises
    ------
    InputError
        If a file is missing or malformed, a rate is not positive, or a series names no pair.

    Examples
    --------
    >>> rates = read_exchange_rates("eurofxref-hist.csv")
    """
    pairs_by_heading = {}
    if isinstance(columns, Mapping):
        pairs_by_heading = {
            str(heading).strip().casefold(): pair
            for key, heading in columns.items()
            if (pair := _parse_pair(str(key)))
        }
        columns = {key: heading for key, heading in columns.items() if not _parse_pair(str(key))}
    values = _read_rates(path, columns, date_order, decimal, in_percent=False)
    frame, location = values.frame.dropna(axis=1, how="all"), _locate_files(path)
    names = list(frame.columns)
    if absent_headings := pairs_by_heading.keys() - {name.casefold() for name in names}:
        heading = min(absent_headings)
        message = f"{heading!r} in columns matches no series. {format_suggestion(heading, names)}"
        raise InputError(message, location)
    pairs = {name: pairs_by_heading.get(name.casefold()) or _parse_pair(name) for name in names}
    codes = [name for name in names if not pairs[name] and re.fullmatch("[A-Za-z]{3}", name)]
    if codes and (base_currency or not pairs_by_heading):
        base_code = _resolve_base_currency(base_currency, frame[codes], values.notes, location)
        pairs |= {code: base_code + code.upper() for code in codes}
    if not pairs_by_heading and (unknown_names := [name for name in names if not pairs[name]]):
        raise InputError(
            t"no currency pair is recognized in {format_list(map(repr, unknown_names))}. Name each "
            t"pair, where EURUSD is dollars for one euro, for example with "
            t"{Setting('columns', {'EURUSD': unknown_names[0]})}",
            location,
        )
    selected_pairs = {name: pair for name, pair in pairs.items() if pair and pair[:3] != pair[3:]}
    frame = frame[list(selected_pairs)].rename(columns=selected_pairs).rename_axis(columns="pair")
    _validate_exchange_rates(frame, location)
    frame.attrs["notes"] = tuple(values.notes)
    return frame


def _read_rates(
    path: Files,
    columns: Columns | None,
    date_order: str | None,
    decimal: str | None,
    *,
    in_percent: bool,
) -> SeriesValues:
    pair_aliases = ("pair", "currencypair", *column_aliases.CURRENCY, *column_aliases.ASSET)
    name_role = {} if in_percent else {"pair": pair_aliases}
    aliases = {"date": column_aliases.DATE, "rate": _RATE_ALIASES, **name_role}
    quantity = Quantity("rate", _RATE_ALIASES, in_percent, name_role="pair")
    selector = ColumnSelector.from_columns(columns, aliases)
    values = SeriesReader(quantity, selector, date_order, decimal).read_files(path)
    if values.frame.isna().all(axis=None):
        raise InputError("every rate is missing. Download the file again.", _locate_files(path))
    return values


def _locate_files(path: Files) -> Location:
    return Location(file=format_list((Path(file).name for _, file in expand_paths(path)), 3))


def _parse_pair(name: str) -> str | None:
    match = _PAIR_PATTERN.fullmatch(name.upper())
    return match[1] + match[2] if match and set(match.groups()) & set(ISO_CODES) else None


def _resolve_base_currency(
    base_currency: str | None, frame: pd.DataFrame, notes: list[str], location: Location
) -> str:
    """Return the currency that the series in `frame`, each named by one code, are quoted per."""
    if base_currency is not None:
        if not isinstance(base_currency, str) or not re.fullmatch("[A-Za-z]{3}", base_currency):
            message = f'must be a code such as "USD"; received {base_currency!r}.'
            raise InputError(message, "base_currency")
        return base_currency.upper()
    rates = {str(name).upper(): column.dropna() for name, column in frame.items()}
    for code, column in rates.items():
        if len(rates) > 1 and len(column) > 1 and (column == 1).all():
            return code
    if "USD" in rates and "EUR" not in rates and rates["USD"].between(*_EURUSD_RANGE).all():
        notes.append(
            f"{location.file}: took each rate as units for one euro. For another currency, set "
            "base_currency."
        )
        return "EUR"
    first_code = next(iter(rates))
    base_code = next((code for code in ("EUR", "USD", "GBP") if code not in rates), "CHF")
    raise InputError(
        t"the headings {format_list(rates)} do not state the other currency of each pair. If each "
        t"rate is the price of one {base_code}, set {Setting('base_currency', base_code)}. "
        t"Otherwise name each pair, as in "
        t"{Setting('columns', {first_code + base_code: first_code})}",
        location,
    )


def _validate_exchange_rates(frame: pd.DataFrame, location: Location) -> None:
    if not frame.shape[1]:
        raise InputError("no series is a rate between two currencies. Add one.", location)
    if frame.columns.has_duplicates:
        pair = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"two series are the pair {pair}. Remove one.", location)
    for i, j in np.argwhere(frame.to_numpy() <= 0)[:1]:
        raise InputError(
            f"{frame.columns[j]} is {frame.to_numpy()[i, j]:g} on {frame.index[i]:%Y-%m-%d}, but "
            "an exchange rate must be positive. Correct it, or leave the cell empty.",
            location,
        )

"""Readers of price, return and market cap time series, from one or more files."""

from pathlib import Path

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list, format_subject
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.matrices import read_column
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.currencies import build_currency_attrs
from blacklitterman.io.parsing.quantity import Quantity
from blacklitterman.io.parsing.series_tables import find_date_indexed_tables
from blacklitterman.io.series_files import Files, SeriesReader
from blacklitterman.validation.scalars import UNIT_SCALES, parse_choice

# The first trading day of a month is at most this day, and the last is at least that day.
_MAX_MONTH_START_DAY, _MIN_MONTH_END_DAY = 5, 24
# With fewer months, daily prices that have gaps can resemble monthly prices.
_MIN_MONTH_COUNT = 6


def read_prices(
    path: Files,
    *,
    price_column: str | None = None,
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a price history from CSV, TSV, gzip, Excel or Parquet files.

    The layout is detected: one column per asset, one row per date and asset, a two-row header, or
    the open, high, low and close columns of one asset. A sheet can contain several tables.

    Parameters
    ----------
    path : path-like, sequence of path-like, or mapping of str to path-like
        A file, a directory, a list of either, or a mapping from asset name to file.
        ``"book.xlsx#Prices"`` selects a sheet. Multiple files are joined by date.
    price_column : str, optional
        Short for ``columns={"price": ...}``. By default, the adjusted close is preferred to the
        close.
    columns : mapping of str to str, optional
        The heading of the ``"date"``, ``"asset"``, ``"price"`` or ``"currency"`` column, for a file
        whose headings are not recognized.
    date_order : {"day-first", "month-first", "year-first"}, optional
        The order of dates such as ``01/02/2024``, used if the file does not determine it.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    pandas.DataFrame
        Prices as date × asset, oldest first, with NaN for missing values. ``attrs["notes"]``
        records any dropped data, and ``attrs["currencies"]`` each asset's currency if the files
        state it.

    Raises
    ------
    InputError
        If a file is missing, malformed or ambiguous, or if two files have conflicting values.

    Examples
    --------
    >>> prices = read_prices("book.xlsx#Prices")
    >>> prices = read_prices({"VTI": "vti.csv", "BND": "bnd.csv"}, price_column="Close")
    """
    quantity = Quantity("price", column_aliases.PRICE)
    selector = _build_selector(columns, quantity).add_heading("price", price_column, "price_column")
    return _read_time_series(path, SeriesReader(quantity, selector, date_order, decimal))


def read_returns(
    path: Files,
    *,
    unit: str = "decimal",
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a return history, in the formats and layouts of `read_prices`.

    Parameters
    ----------
    path : path-like, sequence of path-like, or mapping of str to path-like
        A file, a directory, a list of either, or a mapping from asset name to file.
    unit : {"decimal", "percent"}, default "decimal"
        The unit of the result: ``1.5%`` becomes 0.015 or 1.5. A number without a % sign is assumed
        to be in this unit, and is not rescaled.
    columns : mapping of str to str, optional
        The heading of the ``"date"``, ``"asset"``, ``"return"`` or ``"currency"`` column, for a
        file whose headings are not recognized.
    date_order : {"day-first", "month-first", "year-first"}, optional
        The order of dates such as ``01/02/2024``, used if the file does not determine it.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    pandas.DataFrame
        Returns per period as date × asset, oldest first, with NaN for missing values. A file
        without dates keeps its row order and has an integer index. ``attrs`` is as for
        `read_prices`.

    Raises
    ------
    InputError
        If a file is missing, malformed or ambiguous, or if two files have conflicting values.

    Examples
    --------
    >>> returns = read_returns("examples/sector_etf_weekly.csv")
    """
    in_percent = parse_choice(unit, UNIT_SCALES, "unit") == "percent"
    quantity = Quantity("return", column_aliases.RETURN, in_percent)
    selector = _build_selector(columns, quantity)
    return _read_time_series(path, SeriesReader(quantity, selector, date_order, decimal))


def read_caps(
    path: Files,
    *,
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read market caps or benchmark weights by date, in the formats and layouts of `read_prices`.

    Parameters
    ----------
    path : path-like, sequence of path-like, or mapping of str to path-like
        A file, a directory, a list of either, or a mapping from asset name to file.
    columns : mapping of str to str, optional
        The heading of the ``"date"``, ``"asset"``, ``"cap"`` or ``"currency"`` column, for a file
        whose headings are not recognized.
    date_order : {"day-first", "month-first", "year-first"}, optional
        The order of dates such as ``01/02/2024``, used if the file does not determine it.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    pandas.DataFrame
        Values as date × asset, oldest first and not normalized, with NaN for missing values.
        Suffixes are expanded: ``1.5B`` becomes 1.5e9. ``attrs`` is as for `read_prices`.

    Raises
    ------
    InputError
        If a file is missing, malformed or ambiguous, or if two files have conflicting values.

    Examples
    --------
    >>> caps = read_caps("caps.csv")
    """
    quantity = Quantity("cap", column_aliases.CAP + column_aliases.WEIGHT + column_aliases.VALUE)
    selector = _build_selector(columns, quantity)
    caps = _read_time_series(path, SeriesReader(quantity, selector, date_order, decimal))
    if "currencies" in caps.attrs:
        row_sums = caps.sum(axis=1)
        caps.attrs["is_monetary"] = not (
            row_sums.between(0.9, 1.1) | row_sums.between(90, 110)
        ).all()
    return caps


def read_scores(
    path: Path,
    *,
    columns: Columns | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
) -> pd.Series[float] | pd.DataFrame:
    """Read signal scores: date × asset if the file has a column of dates, or else by asset."""
    quantity, grid = Quantity("score", ("score", "scores", "signal")), read_grid(path)
    selector = _build_selector(columns, quantity)
    bound_selector = selector.bind_to_grid(grid, grid.leading_rows)
    if find_date_indexed_tables(grid, bound_selector, date_order, decimal):
        return _read_time_series(path, SeriesReader(quantity, selector, date_order, decimal))
    return read_column(path, quantity.aliases, "score", columns=columns, decimal=decimal)


def _build_selector(columns: Columns | None, quantity: Quantity) -> ColumnSelector:
    aliases = {
        "date": column_aliases.DATE,
        "asset": column_aliases.ASSET,
        quantity.role: quantity.aliases,
        "currency": column_aliases.CURRENCY,
    }
    return ColumnSelector.from_columns(columns, aliases)


def _read_time_series(path: Files, reader: SeriesReader) -> pd.DataFrame:
    values = reader.read_files(path)
    frame, notes = values.frame, values.notes
    if reader.quantity.role != "cap" and isinstance(frame.index, pd.DatetimeIndex):
        frame = _align_month_labels(frame, notes, reader.quantity.name)
    frame = frame.rename_axis(columns="asset")
    frame.attrs = {"notes": tuple(notes), **build_currency_attrs(values.currencies)}
    return frame


def _align_month_labels(frame: pd.DataFrame, notes: list[str], parameter: str) -> pd.DataFrame:
    """Move monthly series that are dated the 1st to the month's last date among the other series.

    The 1st of every month, including weekends, is not a trading day but a label for the month.
    """
    dates = pd.DatetimeIndex(frame.index)
    days = dates.day.to_numpy()
    late_rows = np.flatnonzero(days > _MAX_MONTH_START_DAY)
    if not len(late_rows) or days.max() < _MIN_MONTH_END_DAY:
        return frame
    values = frame.to_numpy()
    # One row excludes nearly all columns, which avoids a scan of the whole table.
    columns = np.flatnonzero(np.isnan(values[late_rows[-1]]))
    is_observed = ~np.isnan(values[:, columns])
    is_early = ~is_observed[late_rows].any(axis=0) & (is_observed.sum(axis=0) >= _MIN_MONTH_COUNT)
    if not is_early.any():
        return frame
    early_columns, other_columns = (
        frame.columns[columns[is_early]],
        frame.columns.delete(columns[is_early]),
    )
    early_frame = frame[early_columns].dropna(how="all")
    other_frame = frame[other_columns].dropna(how="all")
    early_dates, other_dates = (
        pd.DatetimeIndex(early_frame.index),
        pd.DatetimeIndex(other_frame.index),
    )
    if (early_dates.day != 1).any():
        if len(early_dates.intersection(other_dates)):
            return frame
        raise InputError(
            f"{format_subject(list(early_columns))} dated at the start of each month, but "
            f"{format_subject(list(other_columns))} dated later in it, so their returns cover "
            "different periods. Use month-end values for every asset.",
            parameter,
        )
    last_dates = other_dates.to_series().groupby(other_dates.to_period("M")).max()
    month_ends = pd.Series(early_dates + pd.offsets.MonthEnd(0), early_dates.to_period("M"))
    aligned_dates = last_dates.reindex(month_ends.index).fillna(month_ends)
    notes.append(
        f"The monthly {parameter} of {format_list(early_columns)} are dated the 1st, and were "
        "taken as the values at the end of that month, to match the other assets."
    )
    early_frame = early_frame.set_axis(pd.DatetimeIndex(aligned_dates, name="date"))
    return pd.concat([early_frame, other_frame], axis=1, sort=True)[frame.columns]

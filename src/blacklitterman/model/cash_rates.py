"""Parsing of `risk_free`: one annual rate, or a Series of annual rates by date."""

import datetime

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.frequency import to_day_numbers
from blacklitterman.estimation.step_series import StepSeries
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.validation.scalars import parse_rate

_LOCATION = "market.risk_free"
# A unitless 0.25 usually means 0.25%, and risk-free rates have rarely reached 25%.
_MAX_UNITLESS_RATE = 0.2499
# Rates are published at least monthly, so one that is two months old is stale.
_MAX_RATE_AGE_DAYS = 62


def parse_cash_rates(risk_free: object) -> StepSeries | None:
    """Return the annual decimal rate by day number, or None if `risk_free` is not set."""
    if risk_free is None:
        return None
    if not isinstance(risk_free, pd.Series):
        return StepSeries.from_constant(np.array(_parse_cash_rate(risk_free)))
    table = TimeSeriesTable.from_frame(risk_free.dropna().to_frame("rate"), "rates", [])
    rates = table.values[:, 0]
    if not len(rates):
        raise InputError("the Series contains no rate. Provide rates by date.", _LOCATION)
    # The reader has resolved the unit, so its rates may be as high as some countries' are.
    if risk_free.attrs.get("unit") != "decimal" or not np.abs(rates).max() <= 1:
        _parse_cash_rate(np.abs(rates).max())
    return StepSeries(to_day_numbers(table.require_dates(_LOCATION)), rates)


def get_max_rate_age_days(rates: StepSeries) -> float:
    """Return the age beyond which the last rate is stale. A sparse series allows a greater one."""
    return float(np.diff(rates.days).max(initial=_MAX_RATE_AGE_DAYS))


def resolve_risk_free(
    risk_free: object, as_of: datetime.date | None, notes: list[str]
) -> float | None:
    """Return the rate in effect on `as_of`, or the last one if it is None. Appends to `notes`."""
    if not isinstance(risk_free, pd.Series):
        return None if risk_free is None else _parse_cash_rate(risk_free)
    rates = parse_cash_rates(risk_free)
    assert rates is not None
    days = rates.days[-1:] if as_of is None else to_day_numbers(pd.DatetimeIndex([as_of]))
    row = int(rates.find_rows(days)[0])
    date = pd.Timestamp(rates.days[max(row, 0)], unit="D").date()
    if row < 0:
        raise InputError(
            f"the first rate is dated {date}, after the market's date, {as_of}. Provide earlier "
            "rates, or set one rate.",
            _LOCATION,
        )
    rate, age_days = float(rates.values[row]), days[0] - rates.days[row]
    if age_days > get_max_rate_age_days(rates):
        raise InputError(
            t"the rates end on {date}, {age_days:,.0f} days before the market's date, {as_of}. Add "
            t"the later rates, or set one rate, such as "
            t"{Setting('risk_free', format_percent(rate, 2))}.",
            _LOCATION,
        )
    notes.append(f"The cash rate, {format_percent(rate, 2)}, is that of {date}.")
    return rate


def _parse_cash_rate(rate: object) -> float:
    return parse_rate(rate, _LOCATION, max_unitless_value=_MAX_UNITLESS_RATE)

"""The keywords that control how a covariance is estimated from a history."""

import datetime
from collections.abc import Iterable
from typing import Annotated, Literal, TypedDict

import pandas as pd

from blacklitterman.estimation.estimators import Estimator
from blacklitterman.validation.dates import Date
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.options import (
    BOOLEAN,
    DATE,
    DURATION,
    FILES,
    INTEGER,
    NAMES,
    NAMES_OR_BOOLEAN,
    RATE_OR_TABLE,
    TEXT,
    Option,
    SpecType,
)
from blacklitterman.validation.scalars import Rate

_DATE_TABLE = SpecType(
    dict[str, datetime.date | str], 'a table such as { A = "2021-03-01", "BRK.B" = "2020-01-02" }'
)
_CURRENCIES = SpecType(str | dict[str, str], 'a code, or a table such as { A = "JPY", B = "GBp" }')
_NAMES_OR_COEFFICIENTS = SpecType(
    list[str] | dict[str, float], 'a list such as ["A", "B"], or a table such as { A = 0.6 }'
)


class EstimatorOptions(TypedDict, total=False):
    """The covariance estimator and its parameters."""

    estimator: Annotated[Estimator, Option("shrunk", TEXT)]
    half_life: Annotated[str | int | None, Option(None, DURATION)]
    factors: Annotated[int | None, Option(None, INTEGER)]


class EstimationOptions(EstimatorOptions, total=False):
    """The options that a market and a backtest share."""

    period: Annotated[str | None, Option(None, TEXT)]
    exclude: Annotated[Iterable[object], Option((), NAMES)]
    history_from: Annotated[ByName | None, Option(None, _DATE_TABLE)]
    accept_jumps: Annotated[Iterable[object] | bool, Option(False, NAMES_OR_BOOLEAN)]
    accept_smoothing: Annotated[Iterable[object] | bool, Option(False, NAMES_OR_BOOLEAN)]
    unsmooth: Annotated[ByName | Iterable[object] | None, Option(None, _NAMES_OR_COEFFICIENTS)]


class CurrencyOptions(TypedDict, total=False):
    """The options that convert prices and caps to one currency."""

    base_currency: Annotated[str | None, Option(None, TEXT)]
    currencies: Annotated[str | ByName | None, Option(None, _CURRENCIES)]
    fx: Annotated[pd.DataFrame | None, Option(None, FILES)]
    hedge: Annotated[Rate | ByName | None, Option(None, RATE_OR_TABLE)]


class WindowOptions(EstimationOptions, total=False):
    """The options of an estimate from a single window."""

    window: Annotated[str | int | None, Option(None, DURATION)]
    as_of: Annotated[Date | None, Option(None, DATE)]


class UnitOptions(TypedDict, total=False):
    """The unit of returns, or of moments of returns."""

    unit: Annotated[Literal["decimal", "percent"], Option("decimal", TEXT)]


class ReturnOptions(WindowOptions, UnitOptions, total=False):
    """The options of an estimate from a table of returns."""

    log: Annotated[bool, Option(False, BOOLEAN)]

"""The keywords of `backtest` and `sweep`."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.options import CurrencyOptions, EstimationOptions
from blacklitterman.model.options import CashRates, EquilibriumOptions, GroupOptions
from blacklitterman.optimization.mandate import DEFAULT_MANDATE, Mandate
from blacklitterman.optimization.objectives import Objective
from blacklitterman.validation.dates import Date
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.options import (
    BOOLEAN,
    DATE,
    DURATION,
    Option,
    SpecType,
    resolve_options,
)
from blacklitterman.validation.scalars import validate_type

type Caps = pd.DataFrame | ByName | str
"""Caps or weights by date and asset, or ``"equal"``, or one fixed mix."""

_REBALANCE = SpecType(
    str | list[datetime.date | str], 'a frequency such as "monthly", or a list of dates'
)


class ScheduleOptions(TypedDict, total=False):
    """The options that are keys of a spec's ``[backtest]``."""

    fixed_mix: Annotated[bool, Option(False, BOOLEAN)]
    rebalance: Annotated[str | Sequence[Date], Option("monthly", _REBALANCE)]
    window: Annotated[str | int | None, Option("3y", DURATION)]
    start: Annotated[Date | None, Option(None, DATE)]
    end: Annotated[Date | None, Option(None, DATE)]


class StrategyOptions(EquilibriumOptions, total=False):
    """The options that change the weights but not the estimated covariances."""

    mandate: Annotated[Mandate, Option(DEFAULT_MANDATE, None)]
    objective: Annotated[Objective | None, Option(None, None)]
    predictive: Annotated[bool, Option(False, None)]


class BacktestOptions(
    ScheduleOptions, StrategyOptions, EstimationOptions, CurrencyOptions, GroupOptions, total=False
):
    """Every keyword of a backtest. The step that uses a value validates it."""

    risk_free: Annotated[CashRates | None, Option(None, None)]


def resolve_backtest_options(keywords: Mapping[str, Any]) -> BacktestOptions:
    """Return `keywords` with their defaults. An unknown keyword is an error."""
    if "as_of" in keywords:
        raise InputError("unknown option 'as_of'. Use end to set the last date.", "backtest")
    options = resolve_options(BacktestOptions, keywords, "backtest")
    validate_type(options["mandate"], Mandate, "mandate")
    return options

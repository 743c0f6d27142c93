"""The keywords of the `Market` constructors."""

from typing import Annotated, Any, TypedDict

import pandas as pd
from numpy.typing import ArrayLike

from blacklitterman.estimation.options import (
    CurrencyOptions,
    ReturnOptions,
    UnitOptions,
    WindowOptions,
)
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.options import (
    BOOLEAN,
    FILE_OR_TABLE,
    INTEGER,
    NUMBER,
    RATE,
    TEXT,
    Option,
    SpecType,
)
from blacklitterman.validation.scalars import Rate

type CashRates = Rate | pd.Series[Any]
"""One annual rate, or a Series of annual rates by date."""

DEFAULT_TAU = 0.05
_CASH_RATES = SpecType(float | str, 'a rate, such as 0.04 or "4%", or a file name')
_RISK_AVERSION = SpecType(float | str, 'a number, or "historical"')
_GROUPS = SpecType(
    dict[str, str] | dict[str, dict[str, str | float]],
    'a table such as { A = "Energy" }, or one for each classification',
)


class RiskAversionOptions(TypedDict, total=False):
    """The mutually exclusive ways to set the risk aversion."""

    risk_aversion: Annotated[float | str | None, Option(None, _RISK_AVERSION)]
    premium: Annotated[Rate | None, Option(None, RATE)]
    sharpe_ratio: Annotated[float | None, Option(None, NUMBER)]


class ScenarioOptions(TypedDict, total=False):
    """The parameters of generated scenarios."""

    scenario_count: Annotated[int, Option(20_000, INTEGER)]
    scenario_seed: Annotated[int, Option(0, INTEGER)]


class EquilibriumOptions(RiskAversionOptions, ScenarioOptions, total=False):
    """The parameters of the prior N(m, τΣ), where m is Π by default, and of its scenarios."""

    tau: Annotated[float, Option(DEFAULT_TAU, NUMBER)]
    prior_returns: Annotated[ByName | None, Option(None, FILE_OR_TABLE)]
    assumed_returns: Annotated[ByName | None, Option(None, FILE_OR_TABLE)]
    assumption_confidence: Annotated[Rate | None, Option(None, RATE)]
    compound: Annotated[bool, Option(False, BOOLEAN)]


class GroupOptions(TypedDict, total=False):
    """The classifications and numeric characteristics of the assets."""

    groups: Annotated[ByName | pd.DataFrame | None, Option(None, _GROUPS)]


class PriorOptions(EquilibriumOptions, GroupOptions, total=False):
    """The options of every `Market` constructor."""

    risk_free: Annotated[CashRates | None, Option(None, _CASH_RATES)]


class MomentOptions(PriorOptions, UnitOptions, total=False):
    """The options of `Market` and `Market.from_correlations`."""

    period: Annotated[str | None, Option(None, TEXT)]
    observations: Annotated[int | None, Option(None, INTEGER)]
    mean: Annotated[ByName | None, Option(None, FILE_OR_TABLE)]
    repair: Annotated[bool, Option(False, BOOLEAN)]


class OwnScenarioOptions(PriorOptions, UnitOptions, total=False):
    """The options of `Market.from_scenarios`."""

    period: Annotated[str | None, Option(None, TEXT)]
    probabilities: Annotated[ByName | ArrayLike | None, Option(None, TEXT)]


class PriceHistoryOptions(PriorOptions, WindowOptions, CurrencyOptions, total=False):
    """The options of `Market.from_prices`."""


class ReturnHistoryOptions(PriorOptions, ReturnOptions, total=False):
    """The options of `Market.from_returns`."""

"""`MarketImpact`: the square-root model of the cost of large trades."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_count, format_list
from blacklitterman.model.market import MarketCore
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import MandateOption
from blacklitterman.validation.labels import (
    ByName,
    LabelIndex,
    parse_labels,
    parse_numbers,
    split_items,
)
from blacklitterman.validation.options import SpecType
from blacklitterman.validation.scalars import parse_positive

_VOLUMES_LOCATION = "mandate.impact.volumes"


@dataclass(frozen=True, init=False, repr=False)
class MarketImpact:
    """A trading cost that grows with the 3/2 power of a trade, for ``Mandate(impact=...)``.

    Trading the weight x of an asset costs k|x|^1.5 of the portfolio, where k is `coefficient` ×
    the asset's daily volatility × √(`portfolio_value` / its daily traded value).

    Parameters
    ----------
    volumes : dict or Series
        The mean daily traded value by asset: shares × price, in the currency of
        `portfolio_value`. Every asset of the market needs one, and others are ignored.
    portfolio_value : float
        The portfolio's value.
    coefficient : float, default 1
        The price move, in daily volatilities, that a trade of one day's volume pays.

    Attributes
    ----------
    volumes, portfolio_value, coefficient
        The parsed arguments, with `volumes` as a dict.

    Raises
    ------
    InputError
        If a value is missing, or is not above zero.

    Examples
    --------
    >>> bl.MarketImpact({"A": 40e6, "B": 5e6}, portfolio_value=200e6)
    MarketImpact(<2 volumes>, portfolio_value=2e+08, coefficient=1)
    """

    volumes: dict[str, float]
    portfolio_value: float
    coefficient: float

    def __init__(self, volumes: ByName, portfolio_value: float, coefficient: float = 1) -> None:
        vars(self).update(
            volumes=_parse_volumes(volumes),
            portfolio_value=parse_positive(portfolio_value, "mandate.impact.portfolio_value"),
            coefficient=parse_positive(coefficient, "mandate.impact.coefficient"),
        )

    def __hash__(self) -> int:
        return hash((self.portfolio_value, self.coefficient))

    def __repr__(self) -> str:
        return (
            f"MarketImpact(<{format_count(len(self.volumes), 'volume')}>, "
            f"portfolio_value={self.portfolio_value:g}, coefficient={self.coefficient:g})"
        )


class ImpactOption(MandateOption):
    """A `MarketImpact`, or a table of its arguments."""

    parameter, title, requires_holdings = "impact", "Market impact", True
    spec_type = SpecType(
        dict[str, float | str | dict[str, float | str]],
        'a table such as { volumes = "volumes.csv", portfolio_value = 5e8 }',
    )

    @classmethod
    def parse(cls, value: Any) -> MarketImpact | None:
        if value is None or isinstance(value, MarketImpact):
            return value
        is_table = isinstance(value, Mapping)
        if is_table and value.keys() - {"coefficient"} == {"volumes", "portfolio_value"}:
            return MarketImpact(**value)
        received = f"the keys {format_list(map(str, value))}" if is_table else type(value).__name__
        raise InputError(
            f"must have volumes, portfolio_value and optionally coefficient; got {received}. Use "
            "a MarketImpact, or a table with those keys.",
            "mandate.impact",
        )


def compute_participations(impact: MarketImpact, universe: LabelIndex) -> FloatArray:
    """Return the multiple of each asset's daily volume that trading a weight of 1 takes."""
    volumes = impact.volumes
    if not volumes.keys() >= universe.positions.keys():
        universe.get_indexer(volumes, _VOLUMES_LOCATION, allow_extra=True)
    return impact.portfolio_value / np.fromiter(map(volumes.get, universe.names), np.float64)


def compute_impact_rates(impact: MarketImpact, market: MarketCore) -> FloatArray:
    """Return each asset's k. It uses the market's volatilities, so views do not change it."""
    daily_variances = market.covariance.diagonal / market.days_per_year
    participations = compute_participations(impact, market.universe)
    rates: FloatArray = impact.coefficient * np.sqrt(daily_variances * participations)
    return rates


def describe_impact(impact: MarketImpact) -> str:
    """Return the portfolio's value, and the coefficient unless it is the default."""
    coefficient = f" at a coefficient of {impact.coefficient:g}" * (impact.coefficient != 1)
    return f"a portfolio of {impact.portfolio_value:,.0f}{coefficient}"


def _parse_volumes(volumes: ByName) -> dict[str, float]:
    if isinstance(volumes, pd.DataFrame) and volumes.shape[1] > 1:
        raise InputError(
            f"must have one value for each asset; got a table of {volumes.shape[1]:,} columns. "
            "Average it over the dates, as in (shares * prices).mean().",
            _VOLUMES_LOCATION,
        )
    labels, raw_values = split_items(volumes, _VOLUMES_LOCATION)
    names = parse_labels(labels, _VOLUMES_LOCATION)
    values = parse_numbers(raw_values, names, _VOLUMES_LOCATION)
    if (is_invalid := values <= 0).any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"must be above 0; got {values[index]:g} for {names[index]}. For an asset that cannot "
            "be traded, set any positive volume and list it in do_not_trade.",
            _VOLUMES_LOCATION,
        )
    return dict(zip(names, values.tolist(), strict=True))

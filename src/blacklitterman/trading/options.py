"""The options that `plan_trades` and `rebalance_accounts` share."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.optimization.constraints.base import MAX_UNITLESS_ACTIVE_WEIGHT, RateOrTable
from blacklitterman.optimization.costs import TradingCost
from blacklitterman.validation.labels import ByName, normalize_label
from blacklitterman.validation.scalars import Rate, parse_rate

type AssetSelection = tuple[str, ...] | bool
"""Assets by name, or True for all."""


@dataclass(frozen=True)
class TradeOptions:
    """The parsed keywords of `plan_trades`."""

    cost: RateOrTable | None
    accept_prices: AssetSelection
    min_trade: float
    band: float
    unmanaged: AssetSelection

    @classmethod
    def from_keywords(
        cls,
        cost: Rate | ByName | None = None,
        accept_prices: Iterable[object] | bool = False,
        min_trade: float = 0,
        band: Rate = 0,
        unmanaged: Iterable[object] | bool = False,
    ) -> Self:
        """Validate the keywords."""
        is_number = isinstance(min_trade, Real) and not isinstance(min_trade, bool)
        if not is_number or not 0 <= min_trade < math.inf:
            message = f"must be an amount of money, zero or more, such as 250, not {min_trade!r}."
            raise InputError(message, "account.min_trade")
        rate = parse_rate(band, "account.band", max_unitless_value=MAX_UNITLESS_ACTIVE_WEIGHT)
        if not 0 <= rate < 1:
            message = f'must be from 0% to below 100%, such as "2%", not {format_setting(rate)}.'
            raise InputError(message, "account.band")
        return cls(
            None if cost is None else TradingCost.parse_rate_or_table(cost, "cost"),
            parse_asset_selection(accept_prices, "accept_prices"),
            float(min_trade),
            rate,
            parse_asset_selection(unmanaged, "unmanaged"),
        )


def parse_asset_selection(value: Iterable[object] | bool, parameter: str) -> AssetSelection:
    """Return a boolean unchanged, or else one label or several as names."""
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    if not isinstance(value, Iterable):
        raise InputError(
            t"must be a boolean or a list of assets, not {value!r}. Use a value such as "
            t"{Setting(parameter, ['A'])}.",
            f"account.{parameter}",
        )
    return tuple(map(normalize_label, [value] if isinstance(value, str) else value))

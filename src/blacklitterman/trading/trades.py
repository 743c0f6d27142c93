"""The orders that rebalance an account to a target portfolio."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.trading.conversion import Quote
from blacklitterman.trading.summary import build_trades_blocks
from blacklitterman.validation.labels import LabelIndex

type TradeUnit = Literal["shares", "money", "weight"]


@dataclass(frozen=True, eq=False)
class TradesCore:
    """The internals of `Trades`. Arrays are read-only, in the order of `universe`."""

    universe: LabelIndex
    orders: FloatArray
    """The signed share count of each order."""
    final_share_counts: FloatArray
    prices: FloatArray
    """0 for an asset that has no price in the account."""
    target_weights: FloatArray
    fees: float
    cash: float
    unit: TradeUnit = "shares"
    """The unit of `orders`. In money or weight, every price is 1."""
    breaches: tuple[tuple[str, float], ...] = ()
    notes: tuple[str, ...] = ()
    quotes: Mapping[str, Quote] = field(default_factory=dict)
    """The local prices of an account that was converted to the base currency."""

    @property
    def order_values(self) -> FloatArray:
        """The signed value of each order, before fees."""
        return self.orders * self.prices

    @property
    def final_weights(self) -> FloatArray:
        """The weights after trading and fees."""
        position_values = self.final_share_counts * self.prices
        weights: FloatArray = position_values / (position_values.sum() + self.cash)
        return weights


@dataclass(frozen=True, eq=False, repr=False)
class Trades(Printable):
    """The result of `plan_trades`.

    Amounts are in the market's `base_currency`, or else the account's currency. They are weights if
    a spec's holdings are weights. Each read of a Series returns a copy.
    """

    _core: TradesCore

    @property
    def shares(self) -> pd.Series[float]:
        """The share count of each order, by asset: positive to buy, negative to sell."""
        return self._core.universe.to_series(self._core.orders, "shares")

    @property
    def values(self) -> pd.Series[float]:
        """The signed value of each order before fees, by asset."""
        return self._core.universe.to_series(self._core.order_values, "value")

    @property
    def fees(self) -> float:
        """The total transaction cost."""
        return self._core.fees

    @property
    def cash(self) -> float:
        """The cash balance after trading and fees."""
        return self._core.cash

    @property
    def weights(self) -> pd.Series[float]:
        """The weights after trading and fees, by asset."""
        return self._core.universe.to_series(self._core.final_weights, "weight")

    @property
    def distance(self) -> float:
        """The one-way turnover from `weights` to the target, cash included."""
        differences = self._core.final_weights - self._core.target_weights
        return float(np.abs(differences).sum() + abs(differences.sum())) / 2

    @property
    def breaches(self) -> dict[str, float]:
        """The size of each constraint violation that rounding or fees cause, by label."""
        return dict(self._core.breaches)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on unchecked prices, borrowing and violated constraints."""
        return self._core.notes

    def to_frame(self) -> pd.DataFrame:
        """Return the orders as a table.

        Returns
        -------
        DataFrame
            One row per asset, with the columns ``shares``, ``price``, ``value``, ``weight`` (after
            trading) and ``target``. Holdings by value or by weight have no ``shares`` or ``price``.
            A converted account adds ``currency``, ``local_price`` and ``local_value``.
        """
        core = self._core
        columns = [
            self.values,
            self.weights,
            core.universe.to_series(core.target_weights, "target"),
        ]
        if core.unit == "shares":
            prices = core.universe.to_series(core.prices, "price")
            columns = [self.shares, prices.where(prices > 0), *columns]
        frame = pd.concat(columns, axis=1)
        if core.unit == "shares" and core.quotes:
            quotes = [core.quotes.get(name, ("", np.nan)) for name in core.universe.names]
            frame[["currency", "local_price"]] = pd.DataFrame(quotes, frame.index)
            frame["local_value"] = frame["shares"] * frame["local_price"]
        return frame

    def _build_blocks(self) -> list[Block]:
        return build_trades_blocks(self)

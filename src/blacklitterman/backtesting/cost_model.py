"""The costs that a backtest's ledgers pay."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.optimization.costs import align_cost_rates
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.market_impact import MarketImpact, compute_impact_rates
from blacklitterman.validation.labels import LabelIndex


@dataclass(frozen=True, eq=False)
class CostModel:
    """A mandate's rates for all assets. The runs on one schedule's markets can share it.

    `impact_rates` is step × asset, or empty without `impact`. `record_market` fills it.
    """

    trade_rates: FloatArray
    borrow_rates: FloatArray | None
    impact: MarketImpact | None
    impact_rates: FloatArray

    @classmethod
    def from_mandate(cls, mandate: Mandate, universe: LabelIndex, step_count: int) -> Self:
        borrow_rates = align_cost_rates(mandate.borrow_cost, universe, "mandate.borrow_cost")
        return cls(
            align_cost_rates(mandate.cost, universe, "mandate.cost"),
            borrow_rates if borrow_rates.any() else None,
            mandate.impact,
            np.zeros((step_count if mandate.impact else 0, len(universe))),
        )

    def record_market(self, step: int, member_indices: IntArray, market: Market) -> None:
        """Set the step's impact rates. An asset that left the universe keeps its last rate."""
        if self.impact:
            self.impact_rates[step] = self.impact_rates[max(step - 1, 0)]
            self.impact_rates[step, member_indices] = compute_impact_rates(
                self.impact, market._core
            )

    def compute_trading_cost(self, step: int, trade_sizes: FloatArray) -> float:
        """Return the cost of trades with those absolute weights, as a fraction of the portfolio."""
        impact = self.impact_rates[step] @ trade_sizes**1.5 if self.impact else 0.0
        return float(self.trade_rates @ trade_sizes + impact)

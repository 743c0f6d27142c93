"""The target of a rebalance, as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.constraints.restrictions import DoNotHold, Restriction
from blacklitterman.optimization.costs import align_cost_rates
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.solvers.kkt import FEASIBILITY_TOLERANCE
from blacklitterman.trading.options import TradeOptions
from blacklitterman.validation.labels import ByName, LabelIndex, split_items

WEIGHT_SUM_TOLERANCE = 1e-6
"""Rounding may push the sum of the target weights this far above 1. More counts as borrowing."""


@dataclass(frozen=True, eq=False)
class Target:
    """The weights, fees and restrictions that accounts trade under, in the order of `universe`."""

    universe: LabelIndex
    weights: FloatArray
    cost_rates: FloatArray
    can_buy: BoolArray
    can_sell: BoolArray
    portfolio: Portfolio | None
    """None for weights by asset."""

    @classmethod
    def from_portfolio(cls, portfolio: Portfolio | ByName, options: TradeOptions) -> Self:
        """Validate `portfolio`, and the cost in `options` against its assets."""
        universe, weights = _parse_weights(portfolio)
        optimized = portfolio if isinstance(portfolio, Portfolio) else None
        default_cost = 0.0 if optimized is None else optimized.mandate.cost
        cost = default_cost if options.cost is None else options.cost
        weights, (can_buy, can_sell) = weights.copy(), np.ones((2, len(universe)), bool)
        for constraint in optimized._core.problem.constraints if optimized else ():
            if not isinstance(constraint, Restriction):
                continue
            indices = constraint.resolve_indices(constraint.value, constraint.context.symbols)
            if isinstance(constraint, DoNotHold):
                # The only order toward a target of exactly 0 closes the position.
                weights[indices] = 0
            else:
                can_buy[indices] &= not constraint.forbids_purchase
                can_sell[indices] &= not constraint.forbids_sale
        cost_rates = align_cost_rates(cost, universe, "cost")
        return cls(universe, make_read_only(weights), cost_rates, can_buy, can_sell, optimized)

    @property
    def reserve_weight(self) -> float:
        """The cash weight that purchases must leave. It is negative if the target borrows."""
        cash_weight = 1 - float(self.weights.sum())
        if cash_weight < -WEIGHT_SUM_TOLERANCE:
            return cash_weight
        min_cash_weight = 0.0 if self.portfolio is None else self.portfolio.mandate.cash_bounds[0]
        return max(min(cash_weight, min_cash_weight), 0.0)

    def find_breaches(
        self, initial_weights: FloatArray, final_weights: FloatArray
    ) -> Iterator[tuple[Constraint, float]]:
        """Yield each constraint that `final_weights` violates, and the violation in its unit."""
        for constraint in self.portfolio._core.problem.constraints if self.portfolio else ():
            if constraint.requires_holdings:
                # These hold in shares. Fees raise the weight of a position that is not traded.
                if isinstance(constraint, Restriction):
                    continue
                context = replace(constraint.context, holdings=initial_weights)
                constraint = type(constraint)(constraint.value, context, constraint.label)
            if (breach := constraint.compute_breach(final_weights)) > 10 * FEASIBILITY_TOLERANCE:
                yield constraint, breach * constraint.scale


def _parse_weights(portfolio: Portfolio | ByName) -> tuple[LabelIndex, FloatArray]:
    """Return the assets and weights of the target."""
    if isinstance(portfolio, Portfolio):
        return portfolio.posterior.market._core.universe, portfolio._core.weights
    universe = LabelIndex.from_labels(split_items(portfolio, "target")[0], "target", "the target")
    weights = universe.align_values(portfolio, "target")
    if weights.sum() > 1 + WEIGHT_SUM_TOLERANCE:
        raise InputError(
            f"the weights must sum to at most 100%, not {100 * weights.sum():,.6g}%, which would "
            'overdraw the cash. Write each weight like 0.15 or "15%".',
            "target",
        )
    return universe, weights

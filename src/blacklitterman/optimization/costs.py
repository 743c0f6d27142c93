"""Current holdings, and the costs of trading away from them and of short positions."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_subject
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    ConstraintContext,
    MandateOption,
    RateOrTable,
    Slider,
)
from blacklitterman.optimization.market_impact import compute_impact_rates, describe_impact
from blacklitterman.solvers.composite_cost import CompositeCost
from blacklitterman.solvers.terms import L1Cost
from blacklitterman.validation.labels import ByName, LabelIndex, normalize_label, split_items
from blacklitterman.validation.options import NUMBER, RATE_OR_TABLE
from blacklitterman.validation.scalars import parse_positive

if TYPE_CHECKING:
    from blacklitterman.optimization.mandate import Mandate

# No account is levered this much, and weights in percent sum to about 100.
_MAX_HOLDING_WEIGHT = 10.0


class TradingCost(MandateOption):
    """The proportional cost of each unit traded."""

    parameter, title, spec_type = "cost", "Trading cost", RATE_OR_TABLE
    max_unitless_value, requires_holdings = 0.0299, True

    @classmethod
    def parse(cls, value: Any) -> RateOrTable:
        return cls.parse_rate_or_table(value, "mandate.cost")

    @classmethod
    def parse_rate(cls, value: Any, location: str) -> float:
        if isinstance(value, (int, float)) and 1 <= value < math.inf:
            message = f'a bare {value} has no unit. Write "{value}bp" or "{value}%".'
            raise InputError(message, location)
        return super().parse_rate(value, location)

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return [Slider(cls.parameter, "Cost of trading", 1, is_floor=True)]


class BorrowCost(MandateOption):
    """The annual fee on each unit of a short position."""

    parameter, title, spec_type = "borrow_cost", "Cost of borrowing", RATE_OR_TABLE
    # A unitless 0.25 or more usually means that many percent.
    max_unitless_value = 0.2499

    @classmethod
    def parse(cls, value: Any) -> RateOrTable:
        return cls.parse_rate_or_table(value, "mandate.borrow_cost")


class HoldingYears(MandateOption):
    """The number of years over which a trading cost is amortized."""

    parameter, title, spec_type = "holding_years", "Holding period", NUMBER

    @classmethod
    def parse(cls, value: Any) -> float:
        return parse_positive(value, "mandate.holding_years")


def align_holdings(holdings: ByName | None, universe: LabelIndex) -> FloatArray | None:
    """Return current weights in the universe's order, with 0 for an asset that is not listed."""
    if holdings is None:
        return None
    try:
        weights = universe.align_values(holdings, "holdings", fill=0.0)
    except InputError:
        _validate_holdings_in_universe(holdings, universe)
        raise
    if abs(weights.sum()) > _MAX_HOLDING_WEIGHT or np.abs(weights).max() > _MAX_HOLDING_WEIGHT:
        raise InputError(
            f"holdings are weights, and these add up to {weights.sum():,.6g}. Write them like "
            '0.15 or "15%", or use Account(shares, prices).weights.',
            "holdings",
        )
    return weights


def align_cost_rates(cost: RateOrTable, universe: LabelIndex, location: str) -> FloatArray:
    """Return each asset's cost rate. A table must list every asset, or one would trade free."""
    if isinstance(cost, dict):
        return np.array(list(cost.values()), float)[universe.get_indexer(cost, location)]
    return np.full(len(universe), float(cost))


def build_cost(mandate: Mandate, market: Market, holdings: FloatArray | None) -> L1Cost | None:
    """Return the annual cost of trading from `holdings` and of borrowing, or None if it is zero."""
    if not (mandate.cost or mandate.impact or mandate.borrow_cost):
        return None
    universe, years = market._core.universe, mandate.holding_years
    rates = align_cost_rates(mandate.cost, universe, "mandate.cost") / years
    borrow_rates = align_cost_rates(mandate.borrow_cost, universe, "mandate.borrow_cost")
    zeros = np.zeros(len(universe))
    if holdings is None and (rates.any() or mandate.impact):
        message = "a cost is paid on trades from the current holdings. Give holdings."
        raise InputError(message, "mandate.cost" if rates.any() else "mandate.impact")
    center = zeros if holdings is None else holdings
    # Under long_only, a short position can only be a restricted holding.
    if mandate.long_only and center.min() >= 0:
        borrow_rates = zeros
    if not (mandate.impact or borrow_rates.any()):
        return L1Cost(center, rates) if rates.any() else None
    impact_rates = compute_impact_rates(mandate.impact, market._core) if mandate.impact else zeros
    return CompositeCost(center, rates, impact_rates / years, borrow_rates)


def describe_extra_costs(mandate: Mandate) -> list[str]:
    """Return a phrase for each of `impact` and `borrow_cost` that the mandate sets."""
    phrases = [f"market impact for {describe_impact(mandate.impact)}"] if mandate.impact else []
    if rate := mandate.borrow_cost:
        amount = "by asset" if isinstance(rate, dict) else f"of {format_setting(rate)} a year"
        phrases.append(f"a borrowing cost {amount}")
    return phrases


def describe_cost_cause(cost: L1Cost) -> str:
    """Return the name of `cost` in an explanation's sentences."""
    if not isinstance(cost, CompositeCost) or not cost.borrow_rates.any():
        return "the cost of trading"
    has_trading_cost = cost.has_impact or cost.rates.any()
    return f"the cost of {'trading and ' * bool(has_trading_cost)}borrowing"


def _validate_holdings_in_universe(holdings: ByName, universe: LabelIndex) -> None:
    names = map(normalize_label, split_items(holdings, "holdings")[0])
    if unknown := [name for name in names if name not in universe.positions]:
        raise InputError(
            f"{format_subject(list(map(repr, unknown)))} not in {universe.source}. "
            f"{universe.suggest_name(unknown[0], universe.names)} To keep or sell such a holding, "
            "add it to the market with a weight of 0. To leave it alone, take it out of the "
            "holdings. If it is cash or a sweep fund, give it as cash.",
            "holdings",
        ) from None

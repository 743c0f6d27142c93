"""`Mandate`, and the registry of its keywords."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from blacklitterman.model.market import Market
from blacklitterman.model.views.base import CompiledView
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.client_benchmark import ClientBenchmark, align_benchmark
from blacklitterman.optimization.constraints.base import (
    AssetSubset,
    Constraint,
    ConstraintContext,
    MandateOption,
    RateOrTable,
)
from blacklitterman.optimization.constraints.bounds import LongOnly, MaxActive, MaxWeight, MinWeight
from blacklitterman.optimization.constraints.cash import CashBounds
from blacklitterman.optimization.constraints.cvar import CVaRLevel, MaxCVaR
from blacklitterman.optimization.constraints.groups import GroupActive
from blacklitterman.optimization.constraints.limits import LinearLimit
from blacklitterman.optimization.constraints.linear import Limit
from blacklitterman.optimization.constraints.positions import MaxNames, MinPosition
from blacklitterman.optimization.constraints.restrictions import (
    RESTRICTION_TYPES,
    intersect_restrictions,
)
from blacklitterman.optimization.constraints.risk import TrackingError
from blacklitterman.optimization.constraints.turnover import Gross, Turnover
from blacklitterman.optimization.constraints.unviewed import Unviewed, find_unviewed_indices
from blacklitterman.optimization.costs import BorrowCost, HoldingYears, TradingCost
from blacklitterman.optimization.market_impact import ImpactOption, MarketImpact
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import Rate

CONSTRAINT_TYPES: tuple[type[Constraint], ...] = (
    CashBounds,
    *RESTRICTION_TYPES,
    LongOnly,
    MinWeight,
    MaxWeight,
    MaxActive,
    GroupActive,
    LinearLimit,
    TrackingError,
    MaxCVaR,
    Turnover,
    Gross,
    Unviewed,
    MaxNames,
    MinPosition,
)
"""In the order in which results list them. Of two equal bounds, the first gets the multiplier."""

_OPTIONS: tuple[type[MandateOption], ...] = (
    *CONSTRAINT_TYPES,
    TradingCost,
    HoldingYears,
    ClientBenchmark,
    CVaRLevel,
    ImpactOption,
    BorrowCost,
)
MANDATE_OPTIONS = {option.parameter: option for option in _OPTIONS}
"""The source of the spec's schema, the sweep's axes, the live page's fields and ``run.json``."""


@dataclass(frozen=True, init=False, repr=False)
class Mandate:
    """The constraints and costs under which a portfolio is chosen.

    A rate is a decimal, or text with a unit: ``0.05``, ``"5%"`` or ``"500bp"``. Each keyword is
    also an attribute, in decimals.

    Parameters
    ----------
    long_only : bool, default True
        Whether short positions are forbidden.
    min_weight, max_weight : rate or mapping of asset to rate, optional
        Bounds on each weight.
    max_active : rate or mapping of asset to rate, optional
        The bound on each absolute difference from the benchmark's weight.
    group_active : mapping, optional
        For each classification, the bound on each group's absolute active weight: one rate, or
        rates by group.
    limits : sequence of str or Limit, default ()
        Linear constraints, such as ``"Energy <= 10%"``.
    tracking_error : rate, optional
        The maximum annual tracking error.
    turnover : rate, optional
        The maximum one-way turnover. It requires holdings.
    gross : rate, optional
        The maximum sum of absolute weights.
    cash_bounds : pair of rate or None, default (0, 0)
        The lower and upper bound on cash. None is no bound. The default is fully invested.
    cost : rate or mapping of asset to rate, default 0
        The cost of each unit traded. It requires holdings.
    holding_years : float, default 1
        The years over which `cost` and `impact` are amortized.
    impact : MarketImpact, optional
        A cost that grows with the 3/2 power of each trade. It requires holdings.
    borrow_cost : rate or mapping of asset to rate, default 0
        The annual fee on short positions.
    benchmark : mapping of asset to rate, optional
        A client's own mix, which must sum to 100%. Tilts, active limits and tracking error are
        measured from it. The default is the market's weights.
    unviewed : "pro_rata", optional
        Assets that no view names, alone or in a group, keep their benchmark proportions among
        themselves. Restricted assets are exempt.
    cvar : rate, optional
        The maximum CVaR: the mean loss in the worst 1 − `cvar_level` of the posterior's scenarios,
        over their period and before costs. A loss is positive.
    cvar_level : rate, default "95%"
        The confidence level of `cvar`, from 50% to below 100%.
    do_not_hold, do_not_buy, do_not_sell, do_not_trade : sequence of str, default ()
        Restricted assets or groups. Where a restriction conflicts with an asset's `min_weight`,
        `max_weight` or `max_active`, it overrides that. The last three require holdings.
    max_names : int, optional
        The maximum number of assets that are held, long or short.
    min_position : rate, optional
        The minimum absolute weight of an asset that is held. With either of these two, see
        `Portfolio.optimality_gap`.

    Examples
    --------
    >>> Mandate(max_weight="35%", tracking_error="3%", limits=["Energy <= 10%"])
    Mandate(max_weight=0.35, limits=('Energy <= 10%',), tracking_error=0.03)
    """

    long_only: bool
    min_weight: RateOrTable | None
    max_weight: RateOrTable | None
    max_active: RateOrTable | None
    group_active: dict[str, RateOrTable] | None
    limits: tuple[str | Limit, ...]
    tracking_error: float | None
    turnover: float | None
    gross: float | None
    cash_bounds: tuple[float, float]
    cost: RateOrTable
    holding_years: float
    impact: MarketImpact | None
    borrow_cost: RateOrTable
    benchmark: dict[str, float] | None
    unviewed: str | None
    cvar: float | None
    cvar_level: float
    do_not_hold: tuple[str, ...]
    do_not_buy: tuple[str, ...]
    do_not_sell: tuple[str, ...]
    do_not_trade: tuple[str, ...]
    max_names: int | None
    min_position: float | None

    def __init__(
        self,
        long_only: bool = True,
        min_weight: Rate | ByName | None = None,
        max_weight: Rate | ByName | None = None,
        max_active: Rate | ByName | None = None,
        group_active: Mapping[str, Rate | ByName] | None = None,
        limits: Sequence[str | Limit] | str | Limit = (),
        tracking_error: Rate | None = None,
        turnover: Rate | None = None,
        gross: Rate | None = None,
        cash_bounds: Sequence[Rate | None] = (0, 0),
        cost: Rate | ByName = 0,
        holding_years: float = 1,
        *,
        impact: MarketImpact | None = None,
        borrow_cost: Rate | ByName = 0,
        benchmark: ByName | None = None,
        unviewed: str | None = None,
        cvar: Rate | None = None,
        cvar_level: Rate = "95%",
        do_not_hold: Iterable[str] = (),
        do_not_buy: Iterable[str] = (),
        do_not_sell: Iterable[str] = (),
        do_not_trade: Iterable[str] = (),
        max_names: int | None = None,
        min_position: Rate | None = None,
    ) -> None:
        arguments = locals()
        for parameter, option in MANDATE_OPTIONS.items():
            object.__setattr__(self, parameter, option.parse(arguments[parameter]))

    @classmethod
    def unconstrained(cls) -> Self:
        """Return the mandate that gives the textbook weights.

        The weights are not rescaled: the remainder is cash, lent or borrowed.
        """
        return cls(long_only=False, cash_bounds=(None, None))

    def __repr__(self) -> str:
        if self == self.unconstrained():
            return "Mandate.unconstrained()"
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        changed = (f"{k}={v!r}" for k, v in values.items() if v != getattr(DEFAULT_MANDATE, k))
        return f"Mandate({', '.join(changed)})"


DEFAULT_MANDATE = Mandate()


def build_context(
    mandate: Mandate,
    market: Market,
    holdings: FloatArray | None,
    views: Sequence[CompiledView] = (),
) -> ConstraintContext:
    """Return what the mandate's constraints are compiled against."""
    core, benchmark = market._core, align_benchmark(mandate.benchmark, market)
    context = ConstraintContext(core.symbols, core.covariance, benchmark, holdings, [])
    if kinds := [kind for kind in RESTRICTION_TYPES if getattr(mandate, kind.parameter)]:
        restrictions = (kind(getattr(mandate, kind.parameter), context) for kind in kinds)
        context = replace(context, restriction_bounds=intersect_restrictions(restrictions))
    if mandate.unviewed:
        context = replace(context, unviewed_indices=find_unviewed_indices(context, views))
    return context


def build_constraints(mandate: Mandate, context: ConstraintContext) -> list[Constraint]:
    """Return every constraint that the mandate sets, each with a distinct label."""
    constraints: dict[str, Constraint] = {}
    if mandate.cvar is not None:
        context = replace(context, cvar_level=mandate.cvar_level)
    for constraint_type in CONSTRAINT_TYPES:
        value = getattr(mandate, constraint_type.parameter)
        for constraint in constraint_type.from_mandate_value(value, context):
            while constraint.label in constraints:
                constraint.label += "'"
            constraints[constraint.label] = constraint
    return list(constraints.values())


def restrict_mandate(mandate: Mandate, subset: AssetSubset) -> Mandate:
    """Return the mandate for a subset of the assets. Absent assets have a weight of zero."""
    options = MANDATE_OPTIONS.items()
    return replace(
        mandate, **{k: option.restrict(getattr(mandate, k), subset) for k, option in options}
    )


def requires_holdings(mandate: Mandate) -> bool:
    """Return whether the mandate sets a keyword that is measured from the holdings."""
    return any(
        option.requires_holdings and getattr(mandate, name) != getattr(DEFAULT_MANDATE, name)
        for name, option in MANDATE_OPTIONS.items()
    )


def excludes_benchmark(mandate: Mandate) -> bool:
    """Return whether the mandate limits which assets are held, so the benchmark is no start."""
    return bool(mandate.do_not_hold) or limits_positions(mandate)


def limits_positions(mandate: Mandate) -> bool:
    """Return whether the mandate limits the number or the minimum size of positions."""
    return bool(mandate.max_names or mandate.min_position)

"""The base classes of the mandate's keywords. See "Adding a limit" in the architecture page."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.optimization.tail_risk import DEFAULT_CVAR_LEVEL
from blacklitterman.solvers.problem import FeasibleSet
from blacklitterman.solvers.relaxation import compute_min_relaxation
from blacklitterman.solvers.terms import Bounds, ConstraintTerm
from blacklitterman.validation.labels import parse_labels, split_items
from blacklitterman.validation.options import RATE, SpecType
from blacklitterman.validation.scalars import ParsedRate, parse_rate

if TYPE_CHECKING:
    from blacklitterman.optimization.mandate import Mandate

MAX_UNITLESS_ACTIVE_WEIGHT = 0.4999
"""A unitless bound on an active weight of 0.5 or more usually means that many percent."""

type RateOrTable = float | dict[str, float]
"""One rate for every name, or rates by name."""


@dataclass(frozen=True, eq=False)
class ConstraintContext:
    """What constraints are compiled against. Arrays are in the order of the universe."""

    symbols: SymbolTable
    covariance: Covariance
    benchmark: FloatArray
    holdings: FloatArray | None
    unviewed_indices: list[int]
    """The assets that ``unviewed`` applies to. It is empty if the mandate does not set that."""
    distribution: ReturnDistribution | None = field(default=None, kw_only=True)
    """The source of scenarios. It is None where a mandate is only validated."""
    cvar_level: float = field(default=DEFAULT_CVAR_LEVEL, kw_only=True)
    restriction_bounds: Bounds | None = None
    """The intersection of the restrictions, to which each asset's other bounds yield."""


class AssetSubset(NamedTuple):
    """The assets of one rebalance date, within all the assets of a backtest.

    `proceeds` is the net weight that the sale of delisted holdings releases.
    """

    full_symbols: SymbolTable
    symbols: SymbolTable
    indices: IntArray
    covariance: Covariance
    benchmark: FloatArray
    proceeds: float


class Slider(NamedTuple):
    """A field of the live page. `maximum` is in percent. `is_floor` means that 0 is no limit."""

    key: str
    label: str
    maximum: float
    is_floor: bool = False


class MandateOption:
    """One keyword of `Mandate`. By default its value is one non-negative rate, or None."""

    parameter: ClassVar[str]
    """The keyword, which is also its key in a spec and in ``run.json``."""
    title: ClassVar[str]
    """Its name in reports."""
    cause_heading: ClassVar[str] = ""
    """Its column heading in a printed explanation, if that is not the keyword."""
    cause_phrase: ClassVar[str] = ""
    """Its name in an explanation's sentences, if that is not "the limit <keyword>"."""
    spec_type: ClassVar[SpecType] = RATE
    max_unitless_value: ClassVar[float] = 1.0
    """The largest number that is accepted without a unit."""
    allows_negative: ClassVar[bool] = False
    requires_holdings: ClassVar[bool] = False

    @classmethod
    def parse(cls, value: Any) -> Any:
        """Validate the keyword's value, and return it in the form that `Mandate` stores."""
        return None if value is None else cls.parse_rate(value, f"mandate.{cls.parameter}")

    @classmethod
    def parse_rate(cls, value: Any, location: str) -> float:
        """Return one rate of this keyword."""
        rate = parse_rate(value, location, max_unitless_value=cls.max_unitless_value)
        if rate < 0 and not cls.allows_negative:
            raise InputError(f"must be zero or more, not {format_setting(rate)}.", location)
        return ParsedRate(rate)

    @classmethod
    def parse_rate_or_table(cls, value: Any, location: str) -> RateOrTable:
        """Return one rate, or rates by name."""
        if not isinstance(value, (Mapping, pd.Series)):
            return cls.parse_rate(value, location)
        labels, rates = split_items(value, location)
        pairs = zip(parse_labels(labels, location), rates, strict=True)
        return {name: cls.parse_rate(rate, f"{location}[{name}]") for name, rate in pairs}

    @classmethod
    def restrict(cls, value: Any, subset: AssetSubset) -> Any:
        """Return the value for a subset of the assets, in which the others have zero weight."""
        return select_names(value, subset.symbols.universe.positions)

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        """Return the keyword's fields on the live page, scaled for the portfolio `weights`."""
        return []


class Constraint(MandateOption, ABC):
    """One constraint in the user's terms, and its solver `term`.

    `label` identifies it in explanations and errors. A keyword may yield several constraints.
    """

    is_linear: ClassVar[bool] = True
    """False if it needs a search over several QPs, so that reports use fewer draws."""
    has_shadow_price: ClassVar[bool] = True
    """False if the objective has no derivative in the constraint's value."""
    depends_on_views: ClassVar[bool] = False
    """Whether its term changes with the views, so that a subset of them can make it infeasible."""
    reports_slack: ClassVar[bool] = False
    """Whether `evaluate` returns the distance to the limit, rather than the limited quantity."""
    value_suffix: ClassVar[str] = ""
    """Follows the result of `evaluate` in reports."""

    scale = 1.0
    """The user's units in one unit of `term`."""
    is_rate = True
    """Whether the limited quantity is shown in percent, rather than as an exposure."""
    row_labels: Sequence[str] = ()

    def __init__(self, value: Any, context: ConstraintContext, label: str = "") -> None:
        self.value, self.context, self.label = value, context, label or self.parameter
        if self.requires_holdings and context.holdings is None:
            raise InputError(
                f"{self.parameter} is measured from the current holdings. Give holdings.",
                f"mandate.{self.parameter}",
            )
        self.term = self.compile()

    @classmethod
    def from_mandate_value(cls, value: Any, context: ConstraintContext) -> list[Self]:
        """Return the constraints that the keyword's value sets."""
        return [] if value is None else [cls(value, context)]

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return [Slider(cls.parameter, cls.title, 100)]

    @abstractmethod
    def compile(self) -> ConstraintTerm:
        """Return the solver term. An unknown name is an error."""

    @abstractmethod
    def evaluate(self, weights: FloatArray) -> float:
        """Return the quantity that the constraint limits, at `weights`."""

    def relax(self, amount: float) -> list[Any]:
        """Return alternative values that are looser by at least `amount`, the preferred first."""
        return [shift_outward(self.value, amount)]

    def replace_distribution(self, distribution: ReturnDistribution) -> Self:
        """Return the constraint compiled against other views. See `depends_on_views`."""
        return type(self)(self.value, replace(self.context, distribution=distribution), self.label)

    def relax_to_feasible(self, others: FeasibleSet) -> Constraint:
        """Return the constraint at the nearest value that intersects `others`, possibly its own.

        `explain` calls it if `depends_on_views` is set and a subset of the views has no solution.
        """
        amount = compute_min_relaxation(others, self.term) * self.scale
        if not 0 < amount < math.inf or not (values := self.relax(amount)):
            return self
        return type(self)(values[-1], self.context, self.label)

    def destabilizes_attribution(self, weights: FloatArray) -> bool:
        """Return whether a small change near `weights` swaps assets, as a limit on names does.

        Reports then say so, and lead with the split by group.
        """
        return False

    def describe(self, value: Any) -> str:
        """Return the constraint at `value`, as the user would write it."""
        if isinstance(value, dict):
            rates = (f"{name} {format_setting(rate)}" for name, rate in value.items())
            return f"{self.label} ({format_list(rates, 4)})"
        return f"{self.label} = {format_setting(value)}"

    def describe_briefly(self) -> str:
        """Return the constraint as it is listed in a portfolio's mandate."""
        return self.describe(self.value)

    def describe_for_report(self) -> str:
        """Return the constraint for a reader who does not know the keywords."""
        if isinstance(self.value, dict):
            return f"{self.title}, name by name"
        return f"{self.title} of {format_setting(self.value)}"

    def describe_as_cause(self) -> str:
        """Return the constraint within a sentence that gives it as the cause of a tilt."""
        text = self.describe_for_report()
        return f"the {text[:1].lower()}{text[1:]}" if text[1:2].islower() else f"the {text}"

    def describe_for_check(self, *, has_benchmark: bool) -> str:
        """Return the line that ``bl check`` prints. Without `has_benchmark` it is a placeholder."""
        return self.describe(self.value)

    def describe_conflict(self, others: Sequence[Constraint]) -> str:
        """Return a sentence if this constraint alone explains its conflict with `others`."""
        return ""

    def build_notes(self, mandate: Mandate) -> Iterator[str]:
        """Yield notes on how the rest of `mandate` overrides this constraint."""
        yield from ()

    def compute_breach(self, weights: FloatArray) -> float:
        """Return the violation, in units of `term`, that an account with `weights` reports."""
        return float(self.term.compute_violation(weights))

    @property
    def relaxable_term(self) -> ConstraintTerm:
        """The term whose relaxation is in the unit of `value`."""
        return self.term

    @property
    def frees_cash(self) -> bool:
        """Whether it lets cash vary, which leaves the Sharpe ratio without a unique optimum."""
        return False

    @property
    def cause(self) -> str:
        """The column of an explanation that the constraint's effect is added to."""
        return self.parameter


def select_names(value: Any, names: Container[str]) -> Any:
    """Return a table by name with only `names`, or any other value unchanged."""
    if not isinstance(value, dict):
        return value
    return {name: item for name, item in value.items() if name in names}


def shift_outward(value: RateOrTable, amount: float) -> RateOrTable:
    """Return one rate, or each of a table, moved by `amount` and rounded in that direction."""
    if isinstance(value, dict):
        shift = round_outward(0.0, amount)
        return {name: ParsedRate(rate + shift) for name, rate in value.items()}
    return round_outward(value, amount)


def round_outward(value: float, amount: float) -> float:
    """Return ``value + amount`` to three significant digits, rounded away from `value`."""
    exact, direction = value + amount, math.copysign(1, amount)
    step = 10.0 ** (math.floor(math.log10(max(abs(exact), abs(amount)))) - 2)
    # The offset keeps a round number from moving a whole step because of solver error.
    step_count = math.ceil(direction * exact / step - 1e-11 / step)
    return ParsedRate(round(direction * step_count * step, 14) + 0.0)


def round_slider_maximum(value: float) -> float:
    """Return a round number of percent that is at least 30% above the decimal `value`."""
    minimum = 130 * value
    unit = 10.0 ** math.floor(math.log10(minimum))
    return next(step * unit for step in (1, 2, 3, 5, 10) if step * unit >= minimum)

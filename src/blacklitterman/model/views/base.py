"""The base class of the kinds of view. See "Adding a kind of view" in the architecture page."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_linear_combination, format_list
from blacklitterman.model.symbols import ParseError, Symbol, SymbolTable
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.typing import FloatArray, RowMatrix

if TYPE_CHECKING:
    from blacklitterman.model.views.builder import RowBuilder
    from blacklitterman.model.views.risk import CompiledRisk
    from blacklitterman.model.views.view import View

DEFAULT_CONFIDENCE = 0.5
DEFAULT_PROBABILITY = 0.8
_MAX_DESCRIBED_ROW_COUNT = 5
# Picks that sum to less than this are a spread, whose return does not depend on cash.
_NET_WEIGHT_TOLERANCE = 1e-9


class CompiledView(NamedTuple):
    """One view, as the rows from `start_row` up to `stop_row` of P and Q.

    In the view's own terms, a value x of its rows is ``sign * x + offset``: "at most" negates the
    row, and a total return includes the risk-free rate.
    """

    view: View
    kind: ViewKind
    start_row: int
    stop_row: int
    stdev: float | None
    subject: str = ""
    """The first name in the view. It gains as the view's value rises, unless `trails` is set."""
    inequality: bool = False
    """Whether the rows state Pμ ≥ Q rather than Pμ = Q."""
    sign: int = 1
    offset: float = 0.0
    trails: bool = False
    is_total_return: bool = False
    notes: tuple[str, ...] = ()
    compound_return: float = math.nan
    """The stated value on the compound basis: NaN unless the view is absolute or compound."""
    risk: CompiledRisk | None = None
    """What a view on risk states. Such a view has no rows."""

    @property
    def rows(self) -> slice:
        return slice(self.start_row, self.stop_row)

    @property
    def confidence(self) -> float | None:
        """The confidence in effect, or None if the view has a `stdev` instead."""
        stated = self.view.confidence
        return DEFAULT_CONFIDENCE if stated is None and self.stdev is None else stated


class ViewKind(ABC):
    """What a view states, without its confidence, name and dates."""

    name: ClassVar[str]
    """The stance that is shown for a view without a subject."""
    has_value: ClassVar[bool] = True
    """Whether the sum of the rows is one return to show beside the equilibrium's."""
    is_worded: ClassVar[bool] = True
    """Whether the wording suggests a direction, so that the opposite stance deserves a note."""

    @classmethod
    def parse(
        cls, text: str, symbols: SymbolTable, days_per_year: int
    ) -> Iterator[ViewKind | ParseError]:
        """Yield each way to read `text` as this kind, or the reason why that way fails."""
        yield from ()

    @abstractmethod
    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        """Add the view's rows to `builder`."""

    @abstractmethod
    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        """Return the assets and groups that the view names."""

    def restrict(self, is_present: Sequence[bool]) -> ViewKind | None:
        """Return what remains if some of `get_symbols` are absent, or None if the view lapses."""
        return None

    def select_day(self, day: float) -> ViewKind | None:
        """Return what the view states on the day number `day`, or None if it states nothing."""
        return self

    def is_static(self, symbols: SymbolTable) -> bool:
        """Return whether the rows depend on nothing but the order of the assets."""
        return False

    def to_static(
        self, compiled: CompiledView, picks: RowMatrix, targets: FloatArray
    ) -> ViewKind | None:
        """Return an equivalent static kind, if one exists, which a backtest compiles only once."""
        return None

    def restate(self, symbols: SymbolTable) -> str | None:
        """Return the view in the standard form of the view language, if it has one."""
        return None

    def format_value(self, value: float) -> str:
        """Return the text of one of the view's figures."""
        return format_percent(value)

    def label_row(self, label: str, index: int) -> str:
        """Return the label of the view's row `index`."""
        return label

    def get_outcome_weights(self, compiled: CompiledView, innovations: FloatArray) -> FloatArray:
        """Return the weights that combine the rows into the view's one figure."""
        return np.full(len(innovations), float(compiled.sign))

    def describe(
        self, compiled: CompiledView, picks: RowMatrix, targets: FloatArray, names: Sequence[str]
    ) -> str:
        """Return the line that ``bl check`` prints, given the view's rows of P and Q."""
        verb = "returns at least" if compiled.inequality else "returns"
        claims = [
            f"{format_linear_combination(row, names)} {verb} {format_percent(target, 2)} a year"
            + " over cash" * bool(abs(row.sum()) > _NET_WEIGHT_TOLERANCE)
            for row, target in zip(
                to_dense(picks[:_MAX_DESCRIBED_ROW_COUNT]), targets, strict=False
            )
        ]
        return f"{format_list(claims + ['so on'] * (len(targets) > _MAX_DESCRIBED_ROW_COUNT))}."


def describe_subject(subject: Sequence[Symbol]) -> str:
    """Return a view's subject as it is named in a stance."""
    if subject[0].kind == "market":
        return "the market"
    if subject[0].kind in ("cash", "equilibrium"):
        return subject[0].kind
    return (
        subject[0].name
        if len(subject) == 1
        else f"({', '.join(symbol.name for symbol in subject)})"
    )


def select_holdings(symbols: Sequence[Symbol]) -> list[Symbol]:
    """Return the symbols that are assets or groups."""
    return [symbol for symbol in symbols if symbol.kind in ("asset", "group")]


def resolve_stdev(view: View, half_width: float | None) -> float | None:
    """Return the view's standard deviation: as stated, or implied by a range's `half_width`."""
    if half_width is None:
        if view.probability is not None:
            raise InputError(
                f"probability={view.probability:g} applies only to a range such as '5% to 11%'. "
                "Use confidence instead."
            )
        return view.stdev
    if view.confidence is not None or view.stdev is not None:
        raise InputError(
            "a range already determines the uncertainty, so confidence and stdev do not apply. "
            "Set probability for the range, or state one number with confidence or stdev."
        )
    tail_probability = (1 - (view.probability or DEFAULT_PROBABILITY)) / 2
    quantile = -NormalDist().inv_cdf(tail_probability)
    return half_width / quantile if quantile else math.inf

"""The kinds of view, and the registry of those that are parsed from text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.symbols import ParseError, Symbol, SymbolTable
from blacklitterman.model.views import compound
from blacklitterman.model.views.annotations import extract_statement, split_confidence
from blacklitterman.model.views.base import (
    CompiledView,
    ViewKind,
    describe_subject,
    resolve_stdev,
    select_holdings,
)
from blacklitterman.model.views.builder import Leg, RowBuilder
from blacklitterman.model.views.ordinal import PreferenceView, RankingView
from blacklitterman.model.views.parser import (
    KEYWORDS,
    ParsedView,
    parse_statements,
    select_unique_parse,
)
from blacklitterman.model.views.risk import RiskView
from blacklitterman.model.views.risk_parser import MissingProbabilityError
from blacklitterman.model.views.targets import format_target
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.typing import FloatArray, RowMatrix

if TYPE_CHECKING:
    from blacklitterman.model.views.view import View

type NamedValues = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class PicksView(ViewKind):
    """The excess return of a portfolio of assets, groups or factors: `View.on`."""

    picks: NamedValues
    target: float

    name, is_worded = "picks", False

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        symbols, row = builder.market._core.symbols, builder.row_count
        legs = [
            (builder.build_leg([symbols.resolve_name(name, "")]), coefficient)
            for name, coefficient in self.picks
        ]
        builder.add_row(legs, self.target)
        return CompiledView(view, self, row, row + 1, view.stdev, "these picks")

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return [symbols.resolve_name(name, "") for name, _ in self.picks]

    def is_static(self, symbols: SymbolTable) -> bool:
        return all(name in symbols.universe.positions for name, _ in self.picks)


@dataclass(frozen=True)
class AlphasView(ViewKind):
    """Returns over the prior, with one row for each asset: `View.alphas`."""

    alphas: NamedValues
    prior_name: str = field(default="equilibrium", compare=False, kw_only=True)
    """What `describe` calls the prior. `compile` sets it."""

    name, has_value = "alphas", False

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        market, start = builder.market._core, builder.row_count
        indices = market.universe.get_positions([name for name, _ in self.alphas], "")
        targets = market.prior[indices] + [alpha for _, alpha in self.alphas]
        builder.add_asset_rows(indices.tolist(), targets.tolist())
        kind = replace(self, prior_name=market.prior_name)
        return CompiledView(view, kind, start, builder.row_count, view.stdev)

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return [symbols.resolve_name(name, "") for name, _ in self.alphas]

    def restrict(self, is_present: Sequence[bool]) -> AlphasView | None:
        # Each alpha is an independent statement.
        return AlphasView(tuple(compress(self.alphas, is_present))) if any(is_present) else None

    def label_row(self, label: str, index: int) -> str:
        return f"{label}: {self.alphas[index][0]}"

    def get_outcome_weights(self, compiled: CompiledView, innovations: FloatArray) -> FloatArray:
        # The mean alpha, each taken in the direction of its forecast.
        signs = np.sign(innovations)
        return signs / max(int(np.count_nonzero(signs)), 1)

    def describe(
        self, compiled: CompiledView, picks: RowMatrix, targets: FloatArray, names: Sequence[str]
    ) -> str:
        alphas = (f"{name} {format_percent(alpha, 2)}" for name, alpha in self.alphas)
        return f"a year over {self.prior_name}, {format_list(alphas, 5)}."


@dataclass(frozen=True, eq=False)
class ReturnView(ViewKind):
    """One return or spread, as a point, a range or a bound: ``A beats B by 2%``."""

    statement: ParsedView

    name = "return"

    @classmethod
    def parse(
        cls, text: str, symbols: SymbolTable, days_per_year: int
    ) -> Iterator[ViewKind | ParseError]:
        for result in parse_statements(text, symbols, days_per_year):
            if isinstance(result, ParseError):
                yield result
            elif result.reference and result.target is None:
                yield RankingView([result.subject, result.reference], result.direction)
            else:
                yield cls(result)

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        subject_symbols, reference_symbols, direction, target = self.statement
        assert target is not None
        subject, reference_kind = (
            describe_subject(subject_symbols),
            reference_symbols[0].kind if reference_symbols else None,
        )
        trails = direction < 0 and reference_kind not in ("equilibrium", "cash")
        if reference_symbols and trails:
            subject_symbols, reference_symbols, direction = reference_symbols, subject_symbols, 1
        value, sign = target.value * (direction or 1), target.bound * (direction or 1) or 1
        half_width, compound_return = target.half_width, math.nan
        leg, offset, row = builder.build_leg(subject_symbols), 0.0, builder.row_count
        legs: list[tuple[Leg, float]] = [(leg, sign)]
        is_total = not (
            reference_symbols or target.over_cash or subject_symbols[0].kind == "factor"
        )
        if reference_kind == "equilibrium":
            offset = -builder.compute_prior_return(leg)
        elif reference_symbols and reference_kind != "cash":
            legs.append((builder.build_leg(reference_symbols), -sign))
        elif is_total:
            offset = _require_risk_free(builder)
        if target.is_compound:
            ends = value + np.array([-1, 1]) * (half_width or 0.0)
            if reference_kind == "equilibrium":
                ends = compound.convert_alpha(ends, leg, builder)
            elif len(legs) > 1:
                ends = compound.convert_spread(ends, leg, legs[1][0], builder)
            else:
                ends = compound.convert_level(ends, leg, builder, is_total=is_total)
            compound_return, value = value, float(ends.mean())
            half_width = half_width and float(ends[1] - ends[0]) / 2
        elif reference_kind in (None, "cash") and subject_symbols[0].kind != "factor":
            compound_return = compound.compute_compound_level(
                value, leg, builder, is_total=is_total
            )
        builder.add_row(legs, sign * (value - offset))
        return CompiledView(
            view,
            self,
            row,
            row + 1,
            resolve_stdev(view, half_width),
            subject,
            target.bound != 0,
            sign,
            offset,
            trails,
            is_total,
            compound_return=compound_return,
        )

    def restate(self, symbols: SymbolTable) -> str:
        subject, reference, direction, target = self.statement
        assert target is not None
        name = symbols.format_subject(subject, KEYWORDS)
        if reference is None:
            return f"{name} returns {format_target(target)}"
        verb, other = (
            "beats" if direction > 0 else "trails",
            symbols.format_subject(reference, KEYWORDS),
        )
        return f"{name} {verb} {other} by {format_target(target)}"

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return select_holdings([*self.statement.subject, *(self.statement.reference or ())])

    def to_static(
        self, compiled: CompiledView, picks: RowMatrix, targets: FloatArray
    ) -> PicksView | None:
        subject_symbols, reference_symbols = self.statement.subject, self.statement.reference or []
        named_symbols = [
            symbol for symbol in (*subject_symbols, *reference_symbols) if symbol.kind != "cash"
        ]
        # A basket's weights, the cash rate and the equilibrium all change with the date.
        is_basket = len(subject_symbols) > 1 or len(reference_symbols) > 1
        if compiled.inequality or compiled.is_total_return or is_basket:
            return None
        # So does the volatility that converts a compound return.
        if self.statement.target and self.statement.target.is_compound:
            return None
        if any(symbol.kind != "asset" for symbol in named_symbols):
            return None
        row = to_dense(picks)[0]
        return PicksView(
            tuple((symbol.name, float(row[symbol.position])) for symbol in named_symbols),
            float(targets[0]),
        )


TEXT_KINDS: tuple[type[ViewKind], ...] = (ReturnView, RankingView, PreferenceView, RiskView)
"""Every kind is tried on a view's text, which must have exactly one valid parse."""


def parse_view_text(text: str, symbols: SymbolTable, days_per_year: int) -> ViewKind:
    """Return the unique parse of `text`, or raise InputError."""

    def parse_kinds(statement: str) -> list[ViewKind | ParseError]:
        return [x for kind in TEXT_KINDS for x in kind.parse(statement, symbols, days_per_year)]

    text = split_confidence(text)[0]
    results = parse_kinds(text)
    # The text is tried whole first, because a name can look like a label or end in a period.
    is_unrecognized = all(isinstance(x, ParseError) and not x.is_definitive for x in results)
    if is_unrecognized and (statement := extract_statement(text)) != text:
        text, results = statement, parse_kinds(statement)
    overrides = [result for result in results if isinstance(result, MissingProbabilityError)]
    return select_unique_parse(text, [*overrides] or results)


def _require_risk_free(builder: RowBuilder) -> float:
    if builder.market.risk_free is None:
        raise InputError(
            "a total return needs the market's risk_free, because assuming zero can turn a "
            "bearish view bullish. Set risk_free, or add 'over cash' for an excess return."
        )
    return builder.market.risk_free

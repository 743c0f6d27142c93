"""Views that state no number: preferences and rankings.

A preference for the pick p, with variance v, is the bound pμ ≥ pΠ + margin, where the margin is
min(0.05 √v, 0.1 δv / max|p|). Alone and at 50% confidence, it then costs a tracking error of at
most 0.025/δ, and moves no weight by more than 5 points.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.numbers import format_percent
from blacklitterman.model.symbols import ParseError, Symbol, SymbolTable
from blacklitterman.model.views.base import (
    CompiledView,
    ViewKind,
    describe_subject,
    resolve_stdev,
    select_holdings,
)
from blacklitterman.model.views.builder import Leg, RowBuilder
from blacklitterman.model.views.parser import (
    KEYWORDS,
    ParsedPreference,
    parse_preferences,
    parse_rankings,
)
from blacklitterman.numerics.typing import FloatArray

if TYPE_CHECKING:
    from blacklitterman.model.views.view import View

# The margin as an information ratio, and as the largest active weight at 100% confidence.
_MARGIN_INFORMATION_RATIO, _MARGIN_MAX_TILT = 0.05, 0.1
# These keywords stand for no holding: an excess return of zero, or the other side's prior.
_KEYWORD_KINDS = ("cash", "equilibrium")


@dataclass(frozen=True, eq=False)
class PreferenceView(ViewKind):
    """A modest tilt from the prior: ``overweight A``, ``slightly prefer A to B``."""

    statement: ParsedPreference

    name = "preference"

    @classmethod
    def parse(
        cls, text: str, symbols: SymbolTable, days_per_year: int
    ) -> Iterator[ViewKind | ParseError]:
        for result in parse_preferences(text, symbols):
            yield result if isinstance(result, ParseError) else cls(result)

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        subject, reference, direction, strength = self.statement
        legs = [(builder.build_leg(subject), float(direction))]
        # A factor's portfolio is a tilt already, so the market does not fund it.
        if not (subject[0].kind == "factor" and reference[0].kind == "market"):
            legs.append((_build_leg(reference, builder), -direction))
        pick, row = builder.combine_legs(legs), builder.row_count
        target = builder.compute_prior_return(pick) + strength * _compute_margin(pick, builder)
        builder.add_row([(pick, 1.0)], target)
        stdev, name = resolve_stdev(view, None), describe_subject(subject)
        return CompiledView(view, self, row, row + 1, stdev, name, True, trails=direction < 0)

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return select_holdings([*self.statement.subject, *self.statement.reference])

    def restate(self, symbols: SymbolTable) -> str:
        subject, reference, direction, strength = self.statement
        adverb = "slightly " if strength < 1 else "strongly " if strength > 1 else ""
        names = [symbols.format_subject(side, KEYWORDS) for side in (subject, reference)]
        if reference[0].kind == "market":
            return f"{adverb}{'overweight' if direction > 0 else 'underweight'} {names[0]}"
        return f"{adverb}prefer {' to '.join(names[::direction])}"


@dataclass(frozen=True, eq=False)
class RankingView(ViewKind):
    """An order of returns: ``A beats B``, ``A > B > C``.

    It has a bound at zero between each pair of neighbors, and a preference for the higher subjects
    over the lower. For two subjects those are one row.
    """

    subjects: list[list[Symbol]]
    direction: int
    """+1 if the highest comes first, and −1 if it comes last."""

    name = "ranking"

    @classmethod
    def parse(
        cls, text: str, symbols: SymbolTable, days_per_year: int
    ) -> Iterator[ViewKind | ParseError]:
        for result in parse_rankings(text, symbols):
            yield result if isinstance(result, ParseError) else cls(*result)

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        subjects, start = self.subjects[:: self.direction], builder.row_count
        legs, is_pair = [_build_leg(subject, builder) for subject in subjects], len(subjects) == 2
        reversals, offset = [], 0.0
        for (higher, high_leg), (lower, low_leg) in pairwise(zip(subjects, legs, strict=True)):
            pick = builder.combine_legs([(high_leg, 1.0), (low_leg, -1.0)])
            prior = builder.compute_prior_return(pick)
            floor = prior if "equilibrium" in (higher[0].kind, lower[0].kind) else 0.0
            preferred = prior + _compute_margin(pick, builder) if is_pair else prior
            builder.add_row([(pick, 1.0)], max(floor, preferred) if is_pair else floor)
            offset -= floor
            if preferred < floor:
                reversals.append((prior, describe_subject(higher), describe_subject(lower)))
        if not is_pair:
            pick = builder.combine_legs(
                list(zip(legs, _compute_rank_scores(len(legs)), strict=True))
            )
            target = builder.compute_prior_return(pick) + _compute_margin(pick, builder)
            builder.add_row([(pick, 1.0)], target)
        return CompiledView(
            view,
            self,
            start,
            builder.row_count,
            resolve_stdev(view, None),
            describe_subject(self.subjects[0]) if is_pair else "",
            inequality=True,
            offset=offset,
            trails=self.direction < 0,
            notes=(_describe_reversal(view, builder.market._core.prior_name, *min(reversals)),)
            if reversals
            else (),
        )

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return select_holdings([symbol for subject in self.subjects for symbol in subject])

    def restate(self, symbols: SymbolTable) -> str:
        separators = (" beats ", " trails ") if len(self.subjects) == 2 else (" > ", " < ")
        names = (symbols.format_subject(subject, KEYWORDS) for subject in self.subjects)
        return separators[self.direction < 0].join(names)

    def label_row(self, label: str, index: int) -> str:
        if len(self.subjects) == 2:
            return label
        return f"{label}: {f'step {index + 1}' if index < len(self.subjects) - 1 else 'preference'}"

    def get_outcome_weights(self, compiled: CompiledView, innovations: FloatArray) -> FloatArray:
        # The steps sum to the spread between the highest subject and the lowest.
        return (np.arange(len(innovations)) < len(self.subjects) - 1).astype(float)


def _build_leg(subject: Sequence[Symbol], builder: RowBuilder) -> Leg:
    return Leg([], []) if subject[0].kind in _KEYWORD_KINDS else builder.build_leg(subject)


def _compute_margin(pick: Leg, builder: RowBuilder) -> float:
    """Return the annual return over the prior that a preference for `pick` states."""
    market, weights = builder.market, np.array(pick.weights)
    variance = builder.compute_variance(pick)
    max_tilt_margin = _MARGIN_MAX_TILT * market.risk_aversion * variance / np.abs(weights).max()
    return float(min(_MARGIN_INFORMATION_RATIO * variance**0.5, max_tilt_margin))


def _compute_rank_scores(count: int) -> list[float]:
    """Return the normal quantiles of the ranks, from the highest to the lowest."""
    return [NormalDist().inv_cdf((count - rank + 0.5) / count) for rank in range(1, count + 1)]


def _describe_reversal(
    view: View, prior_name: str, prior_spread: float, higher: str, lower: str
) -> str:
    return (
        f"{view.label!r} contradicts {prior_name}, where {higher} trails {lower} by "
        f"{format_percent(-prior_spread)}. It acts like a stated spread of 0%, which can tilt far. "
        f"For a modest tilt, write 'prefer {higher} to {lower}'."
    )

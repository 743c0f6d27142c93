"""Views compiled to the matrices P and Q of one market."""

from collections.abc import Sequence
from dataclasses import dataclass

from blacklitterman.errors import InputError, Location
from blacklitterman.model.market import Market
from blacklitterman.model.views.base import CompiledView, ViewKind
from blacklitterman.model.views.builder import RowBuilder
from blacklitterman.model.views.kinds import parse_view_text
from blacklitterman.model.views.view import View
from blacklitterman.numerics.typing import FloatArray, RowMatrix


@dataclass(frozen=True, eq=False)
class ViewMatrix:
    """The rows of every live view, including those with zero confidence."""

    views: list[CompiledView]
    picks: RowMatrix
    targets: FloatArray


def compile_views(market: Market, views: Sequence[View]) -> ViewMatrix:
    """Match the views' names against the market, and stack their rows."""
    builder, compiled = RowBuilder(market), []
    for view in views:
        try:
            compiled.append(_resolve_kind(view, market).compile(view, builder))
        except InputError as error:
            error.location = Location(view=view.label)
            raise
    return ViewMatrix(compiled, *builder.build_matrices())


def _resolve_kind(view: View, market: Market) -> ViewKind:
    core = market._core
    return view._kind or parse_view_text(view.text, core.symbols, core.days_per_year)

"""The risk results of one portfolio, which the terminal, the report and the workbook display."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from blacklitterman.analysis.implied_views import ImpliedViews
from blacklitterman.analysis.projection import WealthProjection
from blacklitterman.analysis.risk_decomposition import (
    RiskDecomposition,
    build_default_decomposition,
)
from blacklitterman.analysis.risk_summary import build_stress_table, format_stress_prefix
from blacklitterman.analysis.stress import StressTest
from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block, NotesBlock
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_count
from blacklitterman.formatting.renderers import Printable
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation.scalars import validate_type

type RiskResult = RiskDecomposition | WealthProjection | StressTest


@dataclass(frozen=True, eq=False, repr=False)
class RiskAnalysis(Printable):
    """`implied_views` is None if the portfolio was optimized without holdings."""

    decomposition: RiskDecomposition
    projection: WealthProjection | None
    stress_tests: Sequence[StressTest]
    implied_views: ImpliedViews | None

    @classmethod
    def from_results(cls, portfolio: Portfolio, results: Sequence[RiskResult]) -> Self:
        """Sort `results` by type. A missing decomposition is computed at the default level."""
        for result in validate_type(results, (list, tuple), "risk"):
            validate_type(result, (RiskDecomposition, WealthProjection, StressTest), "risk")
            if result.portfolio is not portfolio:
                raise InputError(
                    f"a {type(result).__name__} in risk was computed for another portfolio. "
                    "Compute it for the portfolio of this report.",
                    "risk",
                )
        decompositions = [item for item in results if isinstance(item, RiskDecomposition)]
        projections = [item for item in results if isinstance(item, WealthProjection)]
        for items in (decompositions, projections):
            if len(items) > 1:
                kind = type(items[0]).__name__
                raise InputError(f"risk takes one {kind}, not {len(items)}. Keep one.", "risk")
        stress_tests = [item for item in results if isinstance(item, StressTest)]
        names = [test.name for test in stress_tests]
        if duplicates := [name for name in names if names.count(name) > 1]:
            message = f"two stress tests are named {duplicates[0]!r}. Give each a distinct name."
            raise InputError(message, "stress_tests")
        return cls(
            decompositions[0] if decompositions else build_default_decomposition(portfolio),
            projections[0] if projections else None,
            stress_tests,
            ImpliedViews.from_portfolio(portfolio),
        )

    def describe_settings(self) -> list[str]:
        """Return how each result's settings were interpreted."""
        lines = [f"Value at risk and CVaR at {format_setting(self.decomposition.level)}."]
        if projection := self.projection:
            target = "none" if projection.target is None else format_setting(projection.target)
            lines.append(
                f"A projection over {format_count(projection.years, 'year')}. Target: {target}. "
                f"Spending: {format_setting(projection.spending)} of the initial wealth a year."
            )
        return lines + [
            " ".join([format_stress_prefix(test) + test._core.description, *test.notes])
            for test in self.stress_tests
        ]

    def _build_blocks(self) -> list[Block]:
        blocks = self.decomposition._build_blocks()
        if self.projection:
            blocks += self.projection._build_blocks()
        if tests := self.stress_tests:
            notes = [f"{test.name}: {note}" for test in tests for note in test.notes]
            blocks += [build_stress_table(tests), NotesBlock(notes)]
        return blocks

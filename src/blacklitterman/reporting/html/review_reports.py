"""The reports of a comparison between two portfolios, and of a performance review."""

from collections.abc import Mapping

from blacklitterman.analysis import comparison_summary, review_summary
from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.review import PerformanceReview
from blacklitterman.formatting.numbers import format_percent, format_points
from blacklitterman.formatting.phrases import format_count
from blacklitterman.reporting.html.document import (
    Heading,
    Lead,
    Part,
    Section,
    Tiles,
    render_document,
)
from blacklitterman.reporting.plots.review import plot_active_return, plot_changes

COMPARISON_SECTION_TITLE = "Since the last decision"
_COMPARISON_METHOD = (
    "A cause's part is what exchanging that input for its new value changes, averaged over the "
    "orders in which the inputs could be exchanged (its Shapley value)."
)


def build_comparison_parts(comparison: Comparison | None) -> list[Part]:
    """Return the section of an allocation report on what changed since the previous run."""
    if comparison is None:
        return []
    return [
        *_build_change_parts(comparison),
        *comparison_summary.build_input_blocks(comparison, for_report=True),
    ]


def build_mandate_comparison_parts(comparisons: Mapping[str, Comparison]) -> list[Part]:
    """Return `build_comparison_parts` for each mandate, under its name."""
    return [
        part
        for name, comparison in comparisons.items()
        for part in (Heading(name), *build_comparison_parts(comparison))
    ]


def render_comparison_report(comparison: Comparison, title: str | None) -> str:
    """Return the report as HTML."""
    inputs = comparison_summary.build_input_blocks(comparison, for_report=True)
    sections = [
        Section("What changed, and why", _build_change_parts(comparison)),
        Section("The inputs", inputs),
    ]
    subtitle = format_count(len(comparison._core.names), "asset")
    dates = [item.posterior.market.as_of for item in (comparison.old, comparison.new)]
    if all(dates):
        subtitle += f" · data to {dates[0]}, and to {dates[1]}"
    return render_document(title or "Change of allocation", subtitle, sections, kind="Comparison")


def render_review_report(review: PerformanceReview, title: str | None) -> str:
    """Return the report as HTML."""
    expectation = f"expected {format_points(review.expected_active_return, 2)}"
    tiles = [
        ("Portfolio", format_percent(review.portfolio_return, 2), "before costs"),
        ("Benchmark", format_percent(review.benchmark_return, 2), "without rebalancing"),
        ("Active return, in points", format_points(review.active_return, 2), expectation),
    ]
    outcome: list[Part] = [
        Lead(review_summary.describe_outcome(review)),
        Tiles(tiles),
        review_summary.describe_evidence(review),
        plot_active_return(review),
        review_summary.build_review_notes(review),
    ]
    sections = [
        Section("The outcome", outcome),
        Section("The views", review_summary.build_view_tables(review)),
        Section("The positions", review_summary.build_position_tables(review)),
    ]
    subtitle = f"{review.start} to {review.end}"
    return render_document(title or "Performance review", subtitle, sections, kind="Review")


def _build_change_parts(comparison: Comparison) -> list[Part]:
    lead, chart = Lead(comparison_summary.describe_change(comparison)), plot_changes(comparison)
    if chart.is_blank:
        return [lead]
    return [lead, chart, *comparison_summary.build_change_tables(comparison), _COMPARISON_METHOD]

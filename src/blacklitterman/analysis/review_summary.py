"""The text and tables of a `PerformanceReview`."""

import math
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import MIN_DISPLAYED_VALUE, format_percent, format_points
from blacklitterman.formatting.phrases import capitalize_first, format_count

if TYPE_CHECKING:
    from blacklitterman.analysis.review import PerformanceReview

# A mean this many standard errors from zero is conventionally significant.
_SIGNIFICANT_Z_SCORE = 2
# A longer track record is reported as "over" this.
_MAX_REPORTED_YEARS = 100


def build_review_blocks(review: PerformanceReview) -> list[Block]:
    """Return the review as it is printed."""
    return [
        describe_outcome(review),
        describe_evidence(review),
        *build_view_tables(review),
        *build_position_tables(review),
        build_review_notes(review),
    ]


def describe_outcome(review: PerformanceReview) -> str:
    """Return the returns of the portfolio and the benchmark."""
    return (
        f"From {review.start} to {review.end} the portfolio returned "
        f"{format_percent(review.portfolio_return, 2)} and the benchmark "
        f"{format_percent(review.benchmark_return, 2)}: an active return of "
        f"{format_points(review.active_return, 2)} points."
    )


def describe_evidence(review: PerformanceReview) -> str:
    """Return how little a period of this length proves."""
    expected, stdev = review.expected_active_return, review.active_stdev
    period = format_count((review.end - review.start).days, "day")
    if review.portfolio.tracking_error < MIN_DISPLAYED_VALUE:
        return f"The portfolio had no tracking error, so these {period} prove nothing about a view."
    z_score = abs(review.active_return - expected) / stdev
    text = (
        f"One period of {period} proves little. The expected active return was "
        f"{format_points(expected, 2)} points, with a standard deviation of {100 * stdev:,.2f}, "
        f"and the outcome is {z_score:,.1f} standard deviations from that."
    )
    if z_score > _SIGNIFICANT_Z_SCORE:
        text += " That is unusual: check the prices, and whether the risk model understates risk."
    if expected <= 0:
        return text
    years = review._core.years * (_SIGNIFICANT_Z_SCORE * stdev / expected) ** 2
    duration = format_count(min(math.ceil(years), _MAX_REPORTED_YEARS), "year")
    return (
        f"{text} Even if the expected returns are right, the portfolio trails the benchmark in "
        f"{format_percent(NormalDist().cdf(-expected / stdev), 0)} of such periods, and it takes "
        f"{'over' if years > _MAX_REPORTED_YEARS else 'about'} {duration} to distinguish its "
        "expected gain from chance."
    )


def _select_causes(review: PerformanceReview) -> pd.Series[float]:
    """Return `by_view` with titles as labels, without other causes that have no effect."""
    kinds, values = review._core.attribution.view_columns.kinds, review.by_view
    is_view = np.array([kind == "view" for kind in kinds.values()])
    titles = [label if kind == "view" else capitalize_first(label) for label, kind in kinds.items()]
    is_displayed = is_view | (np.abs(values.to_numpy()) >= MIN_DISPLAYED_VALUE)
    displayed: pd.Series[float] = values.set_axis(titles).loc[is_displayed]
    return displayed


def build_view_tables(review: PerformanceReview) -> list[Block]:
    """Return the contribution of each view, and its forecast beside its outcome."""
    views, outcomes = review.portfolio.posterior._core.matrix.views, review.views
    contributions = _select_causes(review).to_frame()
    tables: list[Block] = [_build_contribution_table("Cause", contributions)]
    if not views:
        return tables if len(contributions) else []
    values, rows = outcomes.to_numpy(), []
    indices, footer = select_largest_rows(np.nan_to_num(values[:, 0] - values[:, 1]), "forecasts")
    for index in indices:
        *figures, hit = values[index]
        cells = ("" if math.isnan(x) else views[index].kind.format_value(x) for x in figures)
        rows.append([outcomes.index[index], *cells, {1: "right", 0: "wrong"}.get(hit, "")])
    footer = (
        "Returns are for this period, and figures of risk are annual. The direction is right if "
        f"the outcome is on the forecast's side of the prior, or meets its bound. {footer}"
    )
    header = ["View", "Forecast", "Prior", "Outcome", "Direction"]
    return [*tables, TableBlock(header, rows, (0, 4), footer.strip())]


def build_position_tables(review: PerformanceReview) -> list[Block]:
    """Return the contributions by asset, by the groups of each classification, and by factor."""
    tables: list[Block] = [_build_contribution_table("Asset", review.by_asset)]
    for name, frame in review.by_group.groupby(level=0, sort=False):
        if 1 < len(frame) < len(review.portfolio._core.weights):
            title = capitalize_first(str(name))
            tables.append(_build_contribution_table(title, frame.droplevel(0)))
    return [*tables, _build_contribution_table("Factor", review.by_factor)]


def build_review_notes(review: PerformanceReview) -> NotesBlock:
    """Return the basis of the figures, and the review's notes."""
    basis = (
        "The weights are bought at the first close and held, before costs. Tilts and contributions "
        "are in percentage points."
    )
    return NotesBlock([basis, *review.notes])


def _build_contribution_table(title: str, frame: pd.DataFrame) -> TableBlock:
    def format_cell(column: str, value: float) -> str:
        if math.isnan(value):
            return ""
        if column == "exposure":
            return f"{value:+z.3f}"
        return format_percent(value, 2) if column == "return" else format_points(value, 2)

    contributions, values = frame["contribution"].to_numpy(), frame.to_numpy()
    indices, footer = select_largest_rows(contributions, "contributions")
    rows = [
        [str(frame.index[i]), *map(format_cell, frame.columns, values[i], strict=True)]
        for i in indices
    ]
    blanks = [""] * (frame.shape[1] - 1)
    if footer:
        rows.append(["Others", *blanks, format_points(np.delete(contributions, indices).sum(), 2)])
    rows.append(["Total", *blanks, format_points(contributions.sum(), 2)])
    return TableBlock([title, *map(capitalize_first, frame.columns)], rows, footer=footer)

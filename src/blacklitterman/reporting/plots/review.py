"""Charts of a comparison between two portfolios, and of a performance review."""

from dataclasses import replace

import numpy as np

from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.comparison_summary import format_cause, rank_causes
from blacklitterman.analysis.review import PerformanceReview
from blacklitterman.formatting.blocks import select_largest_rows
from blacklitterman.reporting.plots.asset_axis import AssetAxis
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    CONSTRAINT_SERIES,
    INK,
    PORTFOLIO,
    SERIES,
    Json,
    apply_opacity,
    build_percent_axis,
)

# The band around the expected active return, in standard deviations.
_BAND_Z_SCORE = 2


def plot_changes(comparison: Comparison) -> Chart:
    """Plot each change in weight as a stack of its causes."""
    core, traces = comparison._core, []
    changes = core.new_weights - core.old_weights
    indices, note = select_largest_rows(changes, "changes")
    indices = indices[np.argsort(-changes[indices].round(10), kind="stable")]
    membership = np.equal.outer(indices, np.arange(len(changes))).astype(float)
    names = [core.names[index] for index in indices]
    axis = AssetAxis(names, list(range(len(names))), {}, membership, core.new_weights, note)
    values, other_columns = core.values[indices], []
    colors = {True: iter(SERIES), False: iter(CONSTRAINT_SERIES)}
    for column in rank_causes(comparison):
        if color := next(colors[bool(core.causes[column].pair_indices)], None):
            title = format_cause(comparison, column)
            traces.append(axis.build_bars(title, values[:, column], color))
        else:
            other_columns.append(column)
    if other_columns:
        traces.append(axis.build_bars("Others", values[:, other_columns].sum(axis=1), BENCHMARK))
    traces.append(axis.build_markers("Net change", changes[indices], INK, "diamond"))
    caption = "Each bar is what one changed input moves. In each row they add up to the diamond."
    layout = {"xaxis": build_percent_axis("Change in weight", signed=True), "barmode": "relative"}
    chart = axis.build_chart("Changes by cause", traces, layout, caption, 26)
    return replace(chart, height=chart.height + 8 * len(traces), is_blank=len(traces) == 1)


def plot_active_return(review: PerformanceReview) -> Chart:
    """Plot the cumulative active return, within the range that the tracking error predicts."""
    active_returns, years = review.returns["active"], review._core.prices.elapsed_years
    dates = review._core.prices.dates.strftime("%Y-%m-%d").tolist()
    expected = review.portfolio.active_return * years
    margin = _BAND_Z_SCORE * review.portfolio.tracking_error * np.sqrt(years)

    def build_line(name: str, values: object, **attributes: object) -> Json:
        y = np.asarray(values).round(8).tolist()
        return {"type": "scatter", "mode": "lines", "name": name, "x": dates, "y": y, **attributes}

    band = {"line": {"width": 0}, "hoverinfo": "skip"}
    fill = {"fill": "tonexty", "fillcolor": apply_opacity(BENCHMARK, 0.25)}
    traces = [
        build_line("", expected - margin, showlegend=False, **band),
        build_line("Range of chance", expected + margin, **fill, **band),
        build_line("Expected", expected, line={"color": INK, "dash": "dot", "width": 1}),
        build_line("Realized", active_returns, line={"color": PORTFOLIO, "width": 2.5}),
    ]
    layout = {
        "xaxis": {"type": "date"},
        "yaxis": build_percent_axis("Return over the benchmark", signed=True),
        "hovermode": "x unified",
    }
    caption = f"The band is {_BAND_Z_SCORE} standard deviations either side of the expected return."
    return Chart("Active return against its expectation", traces, layout, caption)

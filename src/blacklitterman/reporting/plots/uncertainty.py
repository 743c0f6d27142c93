"""Charts of the uncertainty in the tilts."""

from dataclasses import replace

import numpy as np

from blacklitterman.analysis.robustness import RobustnessAnalysis
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_significant,
    get_min_displayed_weight,
)
from blacklitterman.formatting.phrases import format_count
from blacklitterman.model.views.view import View
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.reporting.plots.asset_axis import AssetAxis, compute_axis_range
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    HISTORY,
    LOSS,
    MUTED,
    PORTFOLIO,
    SERIES,
    Json,
    apply_opacity,
    build_percent_axis,
    escape_label,
    shorten_labels,
)
from blacklitterman.sampling.draws import Draws
from blacklitterman.sampling.summary import format_draws_headline

DIAL_TITLE = "The confidence dial"
DISTRIBUTION_TITLE = "The distribution of each tilt"
VIEW_ERRORS_TITLE = "The tilts if the views' numbers are off"
SPREAD_TITLE = "Spread with and without covariance uncertainty"

_LINE_COLORS = (*SERIES[:5], HISTORY, LOSS, SERIES[5])
# A tilt counts as stable if at least this fraction of the draws has its sign.
_MIN_STABLE_FRACTION = 0.9


def plot_dial(analysis: RobustnessAnalysis, view: View | str | int | None = None) -> Chart:
    """Plot the tilts that vary most with the confidence in `view`, or in all views."""
    dial = analysis.compute_dial(view)
    confidences, tilts = dial.index.tolist(), dial.to_numpy()
    ranges = np.ptp(tilts, axis=0)
    varying = np.flatnonzero(ranges >= get_min_displayed_weight(len(ranges)))
    plotted = varying[np.argsort(-ranges[varying], kind="stable")[: len(_LINE_COLORS)]]
    plotted = plotted[np.argsort(-tilts[-1, plotted], kind="stable")]
    hover = "<b>%{fullData.name}</b><br>%{y} at %{x:.0%} confidence<extra></extra>"
    labels = shorten_labels(dial.columns[plotted].tolist(), 30)
    traces: list[Json] = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": escape_label(label),
            "x": confidences,
            "y": tilts[:, i].round(10).tolist(),
            "line": {"color": color, "width": 2.2},
            "hovertemplate": hover,
        }
        for i, label, color in zip(plotted.tolist(), labels, _LINE_COLORS, strict=False)
    ]
    varied_views = [
        summary
        for index, summary in enumerate(analysis.portfolio.posterior._core.summaries)
        if view in (None, index, summary.label, summary.compiled.view, summary.compiled.view.text)
    ]
    layout = {
        "xaxis": build_percent_axis("Confidence", range=[0, 1.02], zeroline=False),
        "yaxis": build_percent_axis("Tilt", signed=True),
        "showlegend": True,
        **_build_confidence_line({summary.compiled.confidence for summary in varied_views}),
    }
    subject = repr(varied_views[0].label) if len(varied_views) == 1 else "every view"
    caption = (
        f"As the confidence in {subject} runs from {format_percent(confidences[0], 0)} to "
        f"{format_percent(confidences[-1], 0)}, the share of the portfolio that is away from the "
        f"benchmark goes from {format_percent(compute_one_way_turnover(tilts[0]))} to "
        f"{format_percent(compute_one_way_turnover(tilts[-1]))}."
    )
    if len(plotted) < len(varying):
        caption += f" The lines are the {len(plotted)} tilts that move most, of {len(varying):,}."
    caption = " ".join([caption, *dial.attrs["notes"]])
    return Chart(DIAL_TITLE, traces, layout, caption, 360, is_blank=not traces)


def plot_distribution(draws: Draws) -> Chart:
    """Plot the central 50% and 90% intervals of each tilt."""
    axis, tilts = AssetAxis.from_tilts(draws.portfolio), draws.portfolio._core.tilts
    sampled_tilts = draws.tilts.to_numpy()
    row_draws, row_tilts = axis.sum_by_row(sampled_tilts.T), axis.sum_by_row(tilts)
    p05, p25, median, p75, p95 = np.quantile(row_draws, [0.05, 0.25, 0.5, 0.75, 0.95], axis=1)
    median_markers = axis.build_markers("Median", median, PORTFOLIO, "line-ns-open", yaxis="y2")
    median_markers["marker"] |= {"size": 13, "line": {"width": 2}}
    traces = [
        axis.build_intervals("90% of draws", p05, p95, apply_opacity(PORTFOLIO, 0.2)),
        axis.build_intervals("50% of draws", p25, p75, apply_opacity(PORTFOLIO, 0.45)),
        median_markers,
        axis.build_markers("The portfolio's tilt", row_tilts, HISTORY, "diamond", yaxis="y2"),
    ]
    overweight_shares = (row_draws >= get_min_displayed_weight(len(tilts))).mean(axis=1)
    share_axis = axis.build_axis([format_percent(share, 0) for share in overweight_shares]) | {
        "overlaying": "y",
        "side": "right",
        "tickmode": "array",
        "title": {"text": "Share of draws overweight"},
    }
    x_range = compute_axis_range([*p05, *p95, *row_tilts, 0])
    layout = {
        "xaxis": build_percent_axis("Tilt", signed=True, range=x_range),
        "yaxis2": share_axis,
        "barmode": "overlay",
    }
    stability = _describe_sign_stability(tilts, sampled_tilts)
    caption = " ".join([format_draws_headline(draws), stability, *draws.notes])
    title = VIEW_ERRORS_TITLE if draws.varied == ("views",) else DISTRIBUTION_TITLE
    chart = axis.build_chart(title, traces, layout, caption)
    return replace(chart, is_blank=bool((p95 - p05).max() < get_min_displayed_weight(len(tilts))))


def plot_spread(analysis: RobustnessAnalysis) -> Chart:
    """Plot each tilt's standard deviation, with the covariance fixed and with it sampled."""
    joint_weights = analysis.sample_returns_and_covariance().weights.to_numpy()
    samples = analysis.return_draws.weights.to_numpy(), joint_weights
    axis = AssetAxis.from_tilts(analysis.portfolio)
    fixed_stdevs, joint_stdevs = (axis.sum_by_row(weights.T).std(axis=1) for weights in samples)
    traces = [
        axis.build_bars("Returns uncertain", fixed_stdevs, PORTFOLIO),
        axis.build_bars("Returns and covariance uncertain", joint_stdevs, SERIES[3]),
    ]
    layout = {"xaxis": build_percent_axis("Standard deviation of the tilt", rangemode="tozero")}
    fixed_text, joint_text = (
        format_significant(100 * weights.std(axis=0).mean(), 3) for weights in samples
    )
    caption = (
        f"The average tilt has a standard deviation of {fixed_text} points with the "
        f"covariance taken as known, and of {joint_text} points when it is drawn too, "
        f"from {analysis.portfolio.posterior.market.observations:,} observations. Each figure "
        f"rests on {len(joint_weights):,} draws."
    )
    chart = axis.build_chart(SPREAD_TITLE, traces, layout, caption)
    return replace(chart, is_blank=bool(joint_stdevs.max() < MIN_DISPLAYED_VALUE))


def _build_confidence_line(confidences: set[float | None]) -> Json:
    """Return the layout of a vertical line at the stated confidence, if the views share one."""
    if len(confidences) != 1 or (x := confidences.pop()) is None:
        return {}
    line = {"color": MUTED, "width": 1, "dash": "dot"}
    text = {"text": "as stated", "showarrow": False, "font": {"color": MUTED, "size": 11}}
    anchors = {"xanchor": "right" if x > 0.5 else "left", "yanchor": "top"}
    endpoints = {"x0": x, "x1": x, "y0": 0, "y1": 1}
    return {
        "shapes": [{"type": "line", "yref": "paper", "line": line, **endpoints}],
        "annotations": [{"x": x, "y": 1, "yref": "paper", **text, **anchors}],
    }


def _describe_sign_stability(tilts: FloatArray, sampled_tilts: FloatArray) -> str:
    threshold = get_min_displayed_weight(len(tilts))
    is_tilted = np.abs(tilts) >= threshold
    if not is_tilted.any():
        return "The portfolio itself has no tilt."
    fractions = (sampled_tilts[:, is_tilted] * np.sign(tilts[is_tilted]) >= threshold).mean(axis=0)
    stable_count = int(np.count_nonzero(fractions >= _MIN_STABLE_FRACTION))
    return (
        f"Of the portfolio's {format_count(len(fractions), 'tilt')}, "
        f"{f'{stable_count:,}' if stable_count else 'none'} "
        f"{'keep their' if stable_count > 1 else 'keeps its'} sign in "
        f"{_MIN_STABLE_FRACTION:.0%} of the draws or more."
    )

"""Charts of a portfolio's weights, their attribution, and alternative portfolios."""

from dataclasses import replace

import numpy as np

from blacklitterman.analysis.attribution import Attribution
from blacklitterman.analysis.baselines import optimize_on_historical_means
from blacklitterman.analysis.findings import format_cause_label
from blacklitterman.analysis.robustness import RobustnessAnalysis
from blacklitterman.errors import Error
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_points,
    get_decimal_places,
    get_min_displayed_weight,
)
from blacklitterman.formatting.phrases import format_count
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.plots.asset_axis import AssetAxis, compute_axis_range
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    CONSTRAINT_SERIES,
    GAIN,
    HISTORY,
    INK,
    LOSS,
    PORTFOLIO,
    SERIES,
    Json,
    build_percent_axis,
)

COMPARISON_TITLE = "Against historical means"
FRONTIER_TITLE = "The efficient frontier"

_OTHER_VIEWS_COLOR, _OTHER_CONSTRAINTS_COLOR = "#b9c8d8", "#d9d4cc"


def plot_allocation(portfolio: Portfolio, axis: AssetAxis | None = None) -> Chart:
    """Plot the portfolio and benchmark weights, and the tilts."""
    axis, core = axis or AssetAxis.from_tilts(portfolio), portfolio._core
    tilts, asset_count = axis.sum_by_row(core.tilts), len(core.weights)
    colors = [GAIN if is_overweight else LOSS for is_overweight in (tilts > 0).tolist()]
    decimals = get_decimal_places(asset_count)
    labels = [
        format_points(tilt, decimals) if abs(tilt) >= MIN_DISPLAYED_VALUE else ""
        for tilt in tilts.tolist()
    ]
    style = {"text": labels, "textposition": "outside", "cliponaxis": False, "width": 0.62}
    traces = [
        axis.build_bars("Benchmark", axis.sum_by_row(core.benchmark), BENCHMARK),
        axis.build_bars("Portfolio", axis.sum_by_row(core.weights), PORTFOLIO),
        axis.build_bars("Tilt", tilts, colors, xaxis="x2", showlegend=False, **style),
    ]
    # The padding is for the labels outside the bars.
    tilt_range = compute_axis_range([*tilts, 0], 0.36)
    layout = {
        "xaxis": build_percent_axis("Weight", domain=[0, 0.46]),
        "xaxis2": build_percent_axis("Tilt", signed=True, domain=[0.5, 1], range=tilt_range),
    }
    position_count = np.count_nonzero(np.abs(core.weights) >= get_min_displayed_weight(asset_count))
    caption = f"The portfolio holds {position_count:,} of {format_count(asset_count, 'asset')}"
    if abs(portfolio.cash) >= MIN_DISPLAYED_VALUE:
        verb = "keeps" if portfolio.cash > 0 else "borrows"
        caption += f", and {verb} {format_percent(abs(portfolio.cash))} in cash"
    return axis.build_chart("Weights against the benchmark", traces, layout, f"{caption}.", 26)


def plot_comparison(portfolio: Portfolio) -> Chart:
    """Plot the benchmark, the portfolio, and the optimum on historical means if there is one."""
    axis, core = AssetAxis.from_tilts(portfolio), portfolio._core
    traces = [
        axis.build_bars("Benchmark", axis.sum_by_row(core.benchmark), BENCHMARK),
        axis.build_bars("Black-Litterman", axis.sum_by_row(core.weights), PORTFOLIO),
    ]
    difference = 0.0
    try:
        baseline = optimize_on_historical_means(portfolio)
    except Error as error:
        caption = f"The portfolio on historical means is not shown: {error.message}"
    else:
        weights = baseline._core.weights
        traces.append(axis.build_bars("Historical means", axis.sum_by_row(weights), HISTORY))
        difference = compute_one_way_turnover(weights - core.weights)
        caption = (
            "Under the same mandate and objective, historical means give "
            f"{_describe_concentration(baseline)}. "
            f"Black-Litterman gives {_describe_concentration(portfolio)}. They differ on "
            f"{format_percent(difference)} of the portfolio."
        )
        if difference < MIN_DISPLAYED_VALUE:
            caption = "Under the same mandate and objective, historical means change nothing."
    layout = {"xaxis": build_percent_axis("Weight"), "bargap": 0.25}
    chart = axis.build_chart(COMPARISON_TITLE, traces, layout, caption, 28)
    return replace(chart, is_blank=difference < MIN_DISPLAYED_VALUE)


def plot_causes(attribution: Attribution, axis: AssetAxis | None = None) -> Chart:
    """Plot each tilt as a stack of the contributions of the views and of the mandate's parts."""
    portfolio, causes = attribution.portfolio, attribution.by_view.causes
    axis, contributions = axis or AssetAxis.from_tilts(portfolio), attribution.by_view.values
    row_values, kinds = axis.sum_by_row(contributions), np.array([cause.kind for cause in causes])
    magnitudes, traces = np.abs(row_values).max(axis=0, initial=0), []
    threshold = get_min_displayed_weight(len(contributions))
    is_view = np.isin(kinds, ["view", "other views"])
    for mask, colors, remainder_title, remainder_color in (
        (is_view, SERIES, "Other views", _OTHER_VIEWS_COLOR),
        (~is_view, CONSTRAINT_SERIES, "Other limits", _OTHER_CONSTRAINTS_COLOR),
    ):
        columns = np.flatnonzero(mask & (kinds != "other views"))
        largest = np.sort(columns[np.argsort(-magnitudes[columns], kind="stable")[: len(colors)]])
        # A cause with no effect is still assigned a color, so that the other colors are stable.
        series = [
            (format_cause_label(portfolio, causes[j]), row_values[:, j], color)
            for j, color in zip(largest, colors, strict=False)
        ]
        remainder = row_values[:, np.setdiff1d(np.flatnonzero(mask), largest)].sum(axis=1)
        series.append((remainder_title, remainder, remainder_color))
        traces += [
            axis.build_bars(title, values, color)
            for title, values, color in series
            if np.abs(values).max() >= threshold
        ]
    traces.append(axis.build_markers("Net tilt", row_values.sum(axis=1), INK, "diamond"))
    caption = "Each bar is what a view or a limit changes. In each row they add up to the diamond."
    layout = {"xaxis": build_percent_axis("Tilt", signed=True), "barmode": "relative"}
    chart = axis.build_chart("Tilts by view", traces, layout, caption, 26)
    return replace(chart, height=chart.height + 8 * len(traces))


def plot_frontier(analysis: RobustnessAnalysis) -> Chart:
    """Plot the efficient frontier, the portfolio, the benchmark and the holdings."""
    portfolio, curve = analysis.portfolio, analysis.compute_frontier().summary()
    core, problem = portfolio._core, portfolio._core.problem
    x, y = curve["volatility"].tolist(), curve["net_return"].tolist()

    def build_point(name: str, weights: FloatArray, color: str, symbol: str) -> Json:
        volatility = problem.distribution.covariance.compute_variance(weights) ** 0.5
        net_return = problem.compute_net_return(weights)
        marker = {"color": color, "symbol": symbol, "size": 14, "line": {"color": "white"}}
        return _build_scatter(name, [volatility], [net_return], mode="markers", marker=marker)

    traces = [
        _build_scatter("Frontier within the mandate", x, y, mode="lines", line={"color": GAIN}),
        build_point("Benchmark", core.benchmark, BENCHMARK, "circle"),
    ]
    if problem.holdings is not None:
        traces.append(build_point("Held today", problem.holdings, HISTORY, "square"))
    traces.append(build_point("Portfolio", core.weights, PORTFOLIO, "diamond"))
    cost_suffix = "" if problem.cost is None else ", after costs"
    layout = {
        "xaxis": build_percent_axis("Annual volatility", zeroline=False),
        "yaxis": build_percent_axis(f"Return over cash{cost_suffix}"),
    }
    caption = (
        f"On the posterior's returns, the curve runs from {format_percent(y[0])} at "
        f"{format_percent(x[0])} volatility to {format_percent(y[-1])} at {format_percent(x[-1])}. "
        f"The portfolio earns {format_percent(problem.compute_net_return(core.weights))} at "
        f"{format_percent(portfolio.volatility)}."
    )
    return Chart(
        FRONTIER_TITLE, traces, layout, caption, 360, is_blank=x[-1] - x[0] < MIN_DISPLAYED_VALUE
    )


def _describe_concentration(portfolio: Portfolio) -> str:
    weights = portfolio._core.weights
    return (
        f"{format_percent(portfolio.tracking_error)} tracking error, with weights from "
        f"{format_percent(weights.min())} to {format_percent(weights.max())}"
    )


def _build_scatter(name: str, x: list[float], y: list[float], **attributes: object) -> Json:
    hover = "<b>%{fullData.name}</b><br>%{y} return, %{x} volatility<extra></extra>"
    return {"type": "scatter", "name": name, "x": x, "y": y, "hovertemplate": hover, **attributes}

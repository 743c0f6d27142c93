"""The charts of a backtest and of a sweep."""

from typing import Any

import numpy as np
import pandas as pd

from blacklitterman.backtesting.method import get_option_title
from blacklitterman.backtesting.metrics import compute_engine_metrics
from blacklitterman.backtesting.result import Backtest
from blacklitterman.backtesting.summary import (
    STRATEGY_TITLES,
    format_metric,
    list_displayed_strategies,
)
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.risk_measures import compute_drawdowns
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    GAIN,
    HISTORY,
    LOSS,
    PORTFOLIO,
    SERIES,
    Json,
    apply_opacity,
    build_percent_axis,
    escape_label,
)

_STRATEGY_COLORS = {
    "portfolio": PORTFOLIO,
    "no_views": SERIES[3],
    "benchmark": BENCHMARK,
    "equal_weights": SERIES[1],
    "mean_variance": HISTORY,
}
# A chart with more rows than these takes over half of a printed page.
_MAX_VIEW_COUNT = 12
_MAX_ASSET_COUNT = 15
_MAX_LABELED_RUN_COUNT = 15
# More error bars than this would overlap.
_MAX_RUN_COUNT = 200
# More lines than this cannot be told apart.
_MAX_VIEW_LINE_COUNT = 5
# Further decimals of a return or weight are solver error, which would set an axis's scale.
_DECIMAL_COUNT = 8
# Fits one tick label.
_ROW_HEIGHT_PIXELS = 21


def build_growth_chart(result: Backtest) -> Chart:
    """Plot the cumulative growth of the portfolio and of each baseline."""
    returns = pd.concat([result.returns, result.baseline_returns], axis=1)
    values = (1 + returns[list_displayed_strategies(result)]).cumprod()
    values.loc[result.rebalances.index[0]] = 1.0
    values = values.sort_index()
    lines = [
        _build_line_trace(values[key], STRATEGY_TITLES[key], _STRATEGY_COLORS[key])
        for key in values.columns[::-1]
    ]
    use_log_scale = values.to_numpy().max() > 10 * values.to_numpy().min()
    axis = {
        "title": {"text": "Value of 1"},
        "type": "log" if use_log_scale else "linear",
        "hoverformat": ",.3f",
    }
    final_values = values.iloc[-1]
    caption = (
        f"1 became {final_values['portfolio']:,.2f} in the portfolio, after costs, and "
        f"{final_values['benchmark']:,.2f} in the benchmark."
    )
    layout = _build_time_layout(axis) | {"legend": {"traceorder": "reversed"}}
    return Chart("Growth", lines, layout, caption, 250)


def build_relative_return_chart(result: Backtest) -> Chart:
    """Plot the cumulative return relative to the benchmark, with and without the views."""
    returns = pd.concat([result.returns, result.baseline_returns], axis=1)
    growth = (1 + returns).cumprod()
    leads = growth.div(growth["benchmark"], axis=0).sub(1).round(_DECIMAL_COUNT)
    lines = [
        _build_line_trace(leads["portfolio"], "Portfolio", PORTFOLIO)
        | {"fill": "tozeroy", "fillcolor": apply_opacity(PORTFOLIO, 0.12)}
    ]
    final_text, min_text, max_text = (
        format_percent(lead, signed=True)
        for lead in (leads["portfolio"].iloc[-1], *leads["portfolio"].agg(["min", "max"]))
    )
    caption = f"The cumulative gap ranged from {min_text} to {max_text}, and ended at {final_text}."
    if "no_views" in list_displayed_strategies(result) and leads["no_views"].any():
        lines.append(_build_line_trace(leads["no_views"], "No views", _STRATEGY_COLORS["no_views"]))
        final_text = format_percent(leads["no_views"].iloc[-1], signed=True)
        caption += f" Without views it ended at {final_text}."
    layout = _build_time_layout(build_percent_axis(signed=True))
    return Chart("Against the benchmark", lines, layout, caption, 175)


def build_drawdown_chart(result: Backtest) -> Chart:
    """Plot the drawdowns of the portfolio and of the benchmark."""
    drawdowns = {
        key: pd.Series(compute_drawdowns(np.asarray(returns, dtype=float)), returns.index)
        for key, returns in (("benchmark", result.benchmark_returns), ("portfolio", result.returns))
    }
    lines = [
        _build_line_trace(series, STRATEGY_TITLES[key], _STRATEGY_COLORS[key])
        for key, series in drawdowns.items()
    ]
    caption = (
        f"The portfolio's maximum drawdown was {format_percent(-drawdowns['portfolio'].min())}, "
        f"and the benchmark's {format_percent(-drawdowns['benchmark'].min())}."
    )
    return Chart("Drawdown", lines, _build_time_layout(build_percent_axis()), caption, 190)


def build_tracking_error_chart(result: Backtest) -> Chart:
    """Plot the predicted and realized tracking error, over a rolling window."""
    active_returns = result.returns - result.benchmark_returns
    periods_per_year = result._core.engine.periods_per_year
    window_length = max(round(periods_per_year), 12)
    realized = active_returns.rolling(window_length).std() * periods_per_year**0.5
    forecasts = result.rebalances["predicted_tracking_error"]
    forecast_by_date = forecasts.to_numpy()[forecasts.index.searchsorted(active_returns.index) - 1]
    predicted = (
        pd.Series(forecast_by_date**2, active_returns.index)
        .rolling(window_length, min_periods=1)
        .mean()
        ** 0.5
    )
    metrics = compute_engine_metrics(result._core.engine)
    caption = (
        f"Both are over the last {window_length} returns. For the whole test, "
        f"{format_metric('', metrics['predicted_tracking_error'])} was predicted and "
        f"{format_metric('', metrics['tracking_error']) or 'none'} realised."
    )
    lines = [
        _build_line_trace(predicted, "Predicted", BENCHMARK),
        _build_line_trace(realized, "Realised", PORTFOLIO),
    ]
    return Chart(
        "Tracking error",
        lines,
        _build_time_layout(build_percent_axis(rangemode="tozero")),
        caption,
        190,
    )


def build_turnover_chart(result: Backtest) -> Chart:
    """Plot the one-way turnover of each rebalance."""
    rebalances = result.rebalances
    components = {
        "Discretionary": (rebalances.turnover - rebalances.forced, PORTFOLIO),
        "Forced by removals": (rebalances.forced, HISTORY),
    }
    bars = [
        {
            "type": "bar",
            "name": name,
            "x": _format_dates(component),
            "y": _to_json_numbers(component),
            "marker": {"color": color},
        }
        for name, (component, color) in components.items()
        if component.any()
    ]
    turnover = rebalances.turnover.sum() / result.years
    caption = f"One-way turnover was {format_percent(turnover, 0)} a year."
    if rebalances.cost.any():
        caption += f" It cost {format_percent(rebalances.cost.sum() / result.years, 2)} a year."
    return Chart(
        "Turnover",
        bars,
        _build_time_layout(build_percent_axis()) | {"barmode": "stack"},
        caption,
        200,
    )


def build_tilt_history_chart(result: Backtest) -> Chart:
    """Plot the active weights, by asset and date."""
    tilts = (result.weights - result.benchmark_weights).round(_DECIMAL_COUNT)
    plotted_assets = (
        tilts.abs().mean().sort_values(ascending=False, kind="stable").index[:_MAX_ASSET_COUNT]
    )
    max_abs_tilt = max(float(np.abs(tilts.to_numpy()).max()), 1e-4)
    heatmap = {
        "type": "heatmap",
        # One more date than columns makes them the edges of the holding periods.
        "x": [*_format_dates(tilts), *_format_dates(result.returns[-1:])],
        "y": list(range(len(plotted_assets))),
        "z": [_to_json_numbers(tilts[asset]) for asset in plotted_assets],
        "zmin": -max_abs_tilt,
        "zmax": max_abs_tilt,
        "colorscale": [[0, LOSS], [0.5, "white"], [1, GAIN]],
        "colorbar": {"tickformat": "+.3~%", "thickness": 10, "outlinewidth": 0},
        "hovertemplate": "%{x|%Y-%m-%d}: %{z:+.2%}<extra></extra>",
    }
    is_truncated = len(plotted_assets) < tilts.shape[1]
    caption = (
        f"These are the {len(plotted_assets)} largest on average, of {tilts.shape[1]:,} assets."
        * is_truncated
    )
    return Chart(
        "Active weights",
        [heatmap],
        {"yaxis": _build_category_axis(plotted_assets)},
        caption,
        70 + _ROW_HEIGHT_PIXELS * len(plotted_assets),
    )


def build_view_performance_chart(result: Backtest) -> Chart:
    """Plot each view's forecast, outcome and equilibrium return."""
    top_views, risk_views = _select_top_views(result, _MAX_VIEW_COUNT), result._core.risk_views
    # A view on risk has no return to plot.
    view_labels = {index: label for index, label in top_views.items() if index not in risk_views}
    views = result.views.iloc[list(view_labels)]
    marker_styles = {
        "equilibrium": ("Equilibrium", BENCHMARK, "square"),
        "forecast": ("Forecast", PORTFOLIO, "circle-open"),
        "outcome": ("Outcome", HISTORY, "circle"),
    }
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": _to_json_numbers(views[key]),
            "y": list(range(len(views))),
            "marker": {
                "color": color,
                "symbol": symbol,
                "size": 11,
                "line": {"width": 2, "color": color},
            },
            "hovertemplate": f"{name}: %{{x:+.1%}}<extra></extra>",
        }
        for key, (name, color, symbol) in marker_styles.items()
    ]
    active_count = int(result.views["rebalances"].gt(0).sum()) - len(risk_views)
    caption = f"These are the {len(views)} largest contributions of {active_count:,}." * (
        len(views) < active_count
    )
    layout = {
        "xaxis": build_percent_axis("Annual return while in force", signed=True),
        "yaxis": _build_category_axis(list(view_labels.values())),
    }
    return Chart(
        "Forecast and outcome", traces, layout, caption, 110 + _ROW_HEIGHT_PIXELS * len(views)
    )


def build_view_contributions_chart(result: Backtest) -> Chart:
    """Plot each view's contribution to the annual return, as it accumulated."""
    contributions = result.contributions
    # A contribution is known only at the end of its holding period.
    dates = contributions.index.append(result.returns.index[-1:])
    totals = contributions.reindex(dates).shift(fill_value=0.0).cumsum().round(_DECIMAL_COUNT)
    view_labels = _select_top_views(result, _MAX_VIEW_LINE_COUNT)
    lines = [
        _build_line_trace(totals.iloc[:, view_index], escape_label(label), color)
        for (view_index, label), color in zip(view_labels.items(), SERIES, strict=False)
    ]
    other_totals = totals.drop(columns=totals.columns[list(view_labels)]).sum(axis=1)
    if other_totals.any():
        lines.append(_build_line_trace(other_totals, "The other views", BENCHMARK))
    total_text = format_metric("contribution", contributions.to_numpy().sum()) or "an unknown"
    caption = f"Each line ends at its contribution. The total is {total_text} a year."
    layout = _build_time_layout(build_percent_axis(signed=True)) | {"showlegend": True}
    return Chart("When the views gained and lost", lines, layout, caption, 250)


def describe_runs(runs: pd.DataFrame) -> list[list[str]]:
    """Return the swept values of each run, in the terms of a report."""
    descriptions = runs.attrs.get("descriptions", {})
    return [
        [
            descriptions.get(name, {}).get(str(label), str(label))
            for name, label in zip(runs.index.names, labels, strict=True)
        ]
        for labels in runs.index.to_frame().itertuples(index=False)
    ]


def build_sweep_chart(runs: pd.DataFrame) -> Chart:
    """Plot each run's information ratio, with error bars of two standard errors.

    A few runs get a labeled row each. More are columns, numbered as in the table.
    """
    run_indices = np.unique(np.linspace(0, len(runs) - 1, _MAX_RUN_COUNT).round().astype(int))
    plotted_runs = runs.iloc[run_indices]
    ratios = _to_json_numbers(plotted_runs.information_ratio)
    error_bars = {
        "array": _to_json_numbers(2 * plotted_runs.information_ratio_error),
        "color": BENCHMARK,
        "width": 0,
    }
    trace: Json = {"type": "scatter", "mode": "markers", "marker": {"color": PORTFOLIO, "size": 7}}
    ratio_axis = {"title": {"text": "Information ratio"}, "hoverformat": ".2f"}
    names = [", ".join(values) for values in describe_runs(plotted_runs)]
    title, caption = "Information ratio of each run", "The bars span two standard errors each way."
    labels = [escape_label(name) for name in names]
    if len(runs) <= _MAX_LABELED_RUN_COUNT and len(set(labels)) == len(labels):
        trace |= {"x": ratios, "y": list(range(len(runs))), "error_x": error_bars}
        trace["hovertemplate"] = "%{x:.2f}<extra></extra>"
        layout = {"xaxis": ratio_axis, "yaxis": _build_category_axis(names)}
        options = format_list(get_option_title(str(name)).lower() for name in runs.index.names)
        caption = f"By {options}. {caption}"
        return Chart(title, [trace], layout, caption, 80 + _ROW_HEIGHT_PIXELS * len(runs))
    trace |= {"x": (run_indices + 1).tolist(), "y": ratios, "error_y": error_bars}
    trace |= {"text": labels, "hovertemplate": "Run %{x} (%{text}): %{y:.2f}<extra></extra>"}
    caption += f" These are {len(plotted_runs)} evenly spaced runs." * (len(runs) > _MAX_RUN_COUNT)
    run_axis = {"title": {"text": "Run"}, "showgrid": False, "zeroline": False}
    return Chart(title, [trace], {"xaxis": run_axis, "yaxis": ratio_axis}, caption, 260)


def _select_top_views(result: Backtest, max_count: int) -> dict[int, str]:
    """Return the numbered labels of the active views that contributed most, by view index."""
    views, view_schedule = result.views, result._core.engine.view_schedule
    assert view_schedule is not None
    order = np.argsort(-views["contribution"].abs().to_numpy(), kind="stable")
    view_indices = order[views["rebalances"].to_numpy()[order] > 0][:max_count].tolist()
    return {index: view_schedule.format_numbered_label(index) for index in sorted(view_indices)}


def _format_dates(values: Any) -> list[str]:
    return list(values.index.strftime("%Y-%m-%d"))


def _to_json_numbers(values: pd.Series[Any]) -> list[float | None]:
    return [None if np.isnan(value) else float(f"{value:.6g}") for value in values.tolist()]


def _build_line_trace(values: pd.Series[Any], name: str, color: str) -> Json:
    style = {"color": color, "width": 2 if color == PORTFOLIO else 1.4}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": _format_dates(values),
        "y": _to_json_numbers(values),
        "line": style,
    }


def _build_time_layout(axis: Json) -> Json:
    return {"xaxis": {"type": "date", "showgrid": False}, "yaxis": axis, "hovermode": "x unified"}


def _build_category_axis(names: Any) -> Json:
    """Return an axis with positional ticks, so that numeric or duplicate names stay distinct."""
    ticks = {
        "tickvals": list(range(len(names))),
        "ticktext": [escape_label(name) for name in names],
    }
    return ticks | {"range": [len(names) - 0.5, -0.5], "zeroline": False}

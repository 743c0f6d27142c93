"""Charts of expected returns."""

import numpy as np

from blacklitterman.formatting.numbers import MIN_DISPLAYED_VALUE, format_percent, format_points
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior
from blacklitterman.reporting.plots.asset_axis import AssetAxis, clip_outlier, compute_axis_range
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    GAIN,
    HISTORY,
    LOSS,
    PORTFOLIO,
    build_percent_axis,
)


def plot_equilibrium(market: Market) -> Chart:
    """Plot the market's weights and its equilibrium returns."""
    weights, returns = market._core.weights, market._core.equilibrium
    axis, names = AssetAxis.from_values(market, weights, "weights"), market._core.universe.names
    traces = [
        axis.build_bars("Benchmark weight", axis.sum_by_row(weights), BENCHMARK),
        axis.build_bars(
            "Equilibrium return over cash", axis.average_by_row(returns), PORTFOLIO, xaxis="x2"
        ),
    ]
    layout = {
        "xaxis": build_percent_axis("Weight", domain=[0, 0.46]),
        "xaxis2": build_percent_axis("Annual return", domain=[0.54, 1]),
    }
    caption = (
        "These returns make the benchmark the best portfolio. They run from "
        f"{format_percent(returns.min())} for {names[returns.argmin()]} to "
        f"{format_percent(returns.max())} for {names[returns.argmax()]}, in proportion "
        "to each asset's beta to the benchmark."
    )
    return axis.build_chart("What the benchmark implies", traces, layout, caption)


def plot_prior(market: Market) -> Chart:
    """Plot a prior that is not the equilibrium, beside that and any assumed returns."""
    core = market._core
    differences = (core.prior if core.assumed is None else core.assumed) - core.equilibrium
    axis = AssetAxis.from_values(market, differences, "differences")
    series = [
        ("Equilibrium", core.equilibrium, BENCHMARK, "square"),
        ("Assumed", core.assumed, HISTORY, "diamond"),
        ("Prior", core.prior, PORTFOLIO, "circle"),
    ]
    traces = [
        axis.build_markers(name, axis.average_by_row(returns), color, symbol)
        for name, returns, color, symbol in series
        if returns is not None
    ]
    index = int(np.abs(differences).argmax())
    caption = (
        f"The {'prior' if core.assumed is None else 'assumed'} return of "
        f"{core.universe.names[index]} is the furthest from equilibrium, at "
        f"{format_points(differences[index])} points."
    )
    layout = {"xaxis": build_percent_axis("Annual return over cash")}
    return axis.build_chart("The prior beside equilibrium", traces, layout, caption)


def plot_returns(posterior: Posterior) -> Chart:
    """Plot the prior and posterior returns."""
    market, mean = posterior.market, posterior._core.distribution.mean
    axis = AssetAxis.from_values(market, mean - market._core.prior, "changes")
    before, after = axis.average_by_row(market._core.prior), axis.average_by_row(mean)
    prior_label = "Prior" if market._core.has_own_prior else "Prior (equilibrium)"
    colors = [GAIN if is_increase else LOSS for is_increase in (after > before).tolist()]
    traces = [
        axis.build_intervals("Change", before, after, colors, width=0.14, showlegend=False),
        axis.build_markers(prior_label, before, BENCHMARK, "circle"),
        axis.build_markers("Posterior", after, PORTFOLIO, "circle"),
    ]
    visible, outlier_note = clip_outlier(np.column_stack([before, after]), axis.names)
    x_range = compute_axis_range(visible.ravel().tolist())
    layout = {"xaxis": build_percent_axis("Annual return over cash", range=x_range)}
    caption = _describe_return_changes(posterior) + outlier_note
    return axis.build_chart("Returns before and after the views", traces, layout, caption)


def _describe_return_changes(posterior: Posterior) -> str:
    update = posterior._core.update
    changes = posterior._core.distribution.mean - update.Pi
    is_changed = np.abs(changes) >= MIN_DISPLAYED_VALUE
    if not is_changed.any():
        return f"No return moves from {posterior.market._core.prior_name}."
    index, names = int(np.abs(changes).argmax()), posterior.market._core.universe.names
    text = f"{names[index]} moves most, by {format_points(changes[index])} points."
    is_in_view = np.ones(len(update.Omega)) @ update.P**2 > 0
    for view in posterior._core.matrix.views:
        if view.risk:
            is_in_view |= view.risk.picks.any(axis=0)
    if indirect_count := int(np.count_nonzero(is_changed & ~is_in_view)):
        text += (
            f" Of the assets in no view, {indirect_count:,} move{'s' * (indirect_count == 1)} too, "
            "through correlation with those that are."
        )
    return text

"""The part of a report that compares the risk before and after the views."""

import numpy as np

from blacklitterman.formatting.numbers import format_percent
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.risk_summary import build_risk_change_blocks
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.html.document import Part
from blacklitterman.reporting.plots.asset_axis import AssetAxis, compute_axis_range
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    GAIN,
    LOSS,
    PORTFOLIO,
    build_percent_axis,
)


def build_risk_change_parts(portfolio: Portfolio) -> list[Part]:
    """Return a chart and a table of prior against posterior risk, if a view changes the risk."""
    core, posterior = portfolio._core, portfolio.posterior
    if posterior._core.risk_update is None:
        return []
    portfolios = [("Benchmark", core.problem.benchmark), ("Portfolio", core.weights)]
    prior_tracking_error = posterior.market._core.covariance.compute_variance(core.tilts) ** 0.5
    caption = (
        f"The portfolio's tracking error is {format_percent(portfolio.tracking_error, 2)} under "
        f"the views, and {format_percent(prior_tracking_error, 2)} without them."
    )
    return [plot_volatilities(posterior, caption), *build_risk_change_blocks(posterior, portfolios)]


def plot_volatilities(posterior: Posterior, caption: str) -> Chart:
    """Plot the prior and posterior volatilities."""
    covariances = posterior.market._core.covariance, posterior._core.distribution.covariance
    changes = np.sqrt(covariances[1].diagonal) - np.sqrt(covariances[0].diagonal)
    axis = AssetAxis.from_values(posterior.market, changes, "changes")
    row_weights = axis.compute_row_weights()
    before, after = (np.sqrt(item.compute_variances(row_weights).clip(0)) for item in covariances)
    colors = [LOSS if is_increase else GAIN for is_increase in (after > before).tolist()]
    traces = [
        axis.build_intervals("Change", before, after, colors, width=0.14, showlegend=False),
        axis.build_markers("Prior", before, BENCHMARK, "circle"),
        axis.build_markers("Posterior", after, PORTFOLIO, "circle"),
    ]
    x_range = compute_axis_range([*before, *after])
    layout = {"xaxis": build_percent_axis("Annual volatility", range=x_range)}
    return axis.build_chart("Risk before and after the views", traces, layout, caption)

"""The chart of several portfolios on one posterior."""

from itertools import cycle

import numpy as np

from blacklitterman.analysis.model_portfolios import Portfolios, get_shared_posterior
from blacklitterman.reporting.plots.asset_axis import AssetAxis
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import SERIES, build_percent_axis

_BAR_HEIGHT_PIXELS = 8


def plot_model_portfolios(portfolios: Portfolios) -> Chart:
    """Plot the weights of each portfolio, grouped by asset."""
    weights = np.array([portfolio._core.weights for portfolio in portfolios.values()])
    market, mean_weights = get_shared_posterior(portfolios).market, weights.mean(axis=0)
    axis = AssetAxis.from_values(market, mean_weights, "weights", None)
    traces = [
        axis.build_bars(name, axis.sum_by_row(row), color)
        for name, row, color in zip(portfolios, weights, cycle(SERIES), strict=False)
    ]
    return axis.build_chart(
        "The weights of each portfolio",
        traces,
        {"xaxis": build_percent_axis("Weight")},
        "All portfolios share the market and the views, and differ in their mandates.",
        row_height=_BAR_HEIGHT_PIXELS * (len(portfolios) + 2),
    )

"""Charts of the losses in the scenarios."""

import numpy as np

from blacklitterman.formatting.numbers import format_percent
from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.tail_risk import describe_tail
from blacklitterman.reporting.plots.asset_axis import AssetAxis
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    MUTED,
    PORTFOLIO,
    Json,
    apply_opacity,
    build_percent_axis,
)

LOSSES_TITLE = "The distribution of losses"
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 10, 70
# The axis omits this probability at each end, where a few scenarios would take most of its width.
_OMITTED_PROBABILITY = 0.002


def plot_losses(portfolio: Portfolio) -> Chart:
    """Plot the loss distributions of the portfolio and the benchmark, and mark each CVaR."""
    core, risk = portfolio._core, portfolio._core.tail_risk
    period = portfolio.posterior.scenario_period
    losses = [risk.compute_losses(weights) for weights in (core.benchmark, core.weights)]
    tails = [risk.select_tail(weights) for weights in (core.benchmark, core.weights)]
    edges = _compute_bin_edges(risk, losses, [tail.cvar for tail in tails])
    shares = [np.histogram(values, edges, weights=risk.probabilities)[0] for values in losses]
    height = 1.05 * float(np.max(shares))
    traces = [
        _build_histogram("Benchmark", edges, shares[0], BENCHMARK),
        _build_histogram("Portfolio", edges, shares[1], PORTFOLIO),
        _build_vertical_line("Benchmark's CVaR", tails[0].cvar, height, MUTED, "dot"),
        _build_vertical_line("Portfolio's CVaR", tails[1].cvar, height, PORTFOLIO, "dash"),
    ]
    layout = {
        "xaxis": build_percent_axis(f"Loss in one {period} (a gain is negative)"),
        "yaxis": build_percent_axis("Probability", rangemode="tozero"),
    }
    benchmark_chance, chance = (float(risk.probabilities @ (values > 0)) for values in losses)
    caption = (
        f"In {describe_tail(risk.level, period)} the portfolio loses at least "
        f"{format_percent(tails[1].value_at_risk)} (value at risk), and "
        f"{format_percent(tails[1].cvar)} on average (CVaR). The benchmark's figures are "
        f"{format_percent(tails[0].value_at_risk)} and {format_percent(tails[0].cvar)}. The "
        f"probability of any loss in a {period} is {format_percent(chance, 0)}, against "
        f"{format_percent(benchmark_chance, 0)}."
    )
    return Chart(LOSSES_TITLE, traces, layout, caption)


def plot_cvar_contributions(portfolio: Portfolio) -> Chart:
    """Plot each asset's mean loss in the tail, for the portfolio and for the benchmark."""
    core, risk, market = portfolio._core, portfolio._core.tail_risk, portfolio.posterior.market
    benchmark, contributions = map(risk.compute_contributions, (core.benchmark, core.weights))
    axis = AssetAxis.from_values(market, contributions, "contributions")
    traces = [
        axis.build_bars("Benchmark", axis.sum_by_row(benchmark), BENCHMARK),
        axis.build_bars("Portfolio", axis.sum_by_row(contributions), PORTFOLIO),
    ]
    tail = describe_tail(risk.level, portfolio.posterior.scenario_period)
    layout = {"xaxis": build_percent_axis(f"Contribution to the mean loss in {tail}")}
    index = int(contributions.argmax())
    caption = (
        f"{market._core.universe.names[index]} contributes most: "
        f"{format_percent(contributions[index])} to a CVaR of {format_percent(portfolio.cvar)}, "
        f"with {format_percent(core.weights[index])} of the capital."
    )
    if format_percent(cash_part := -risk.cash_return * portfolio.cash) != format_percent(0):
        caption += f" Cash contributes {format_percent(cash_part)}."
    if (axis.sum_by_row(contributions) < 0).any():
        caption += " A negative contribution is a gain in those scenarios."
    return axis.build_chart("Contributions to CVaR", traces, layout, caption, row_height=30)


def _compute_bin_edges(risk: TailRisk, losses: list[FloatArray], cvars: list[float]) -> FloatArray:
    levels = [_OMITTED_PROBABILITY, 1 - _OMITTED_PROBABILITY]
    quantiles = np.quantile(losses, levels, 1, method="inverted_cdf", weights=risk.probabilities)
    bin_count = int(np.clip(len(risk.returns) ** 0.5 / 2, _MIN_BIN_COUNT, _MAX_BIN_COUNT))
    return np.histogram_bin_edges([*quantiles.ravel(), *cvars], bin_count)


def _build_histogram(name: str, edges: FloatArray, shares: FloatArray, color: str) -> Json:
    return {
        "type": "scatter",
        "name": name,
        "x": ((edges[:-1] + edges[1:]) / 2).round(8).tolist(),
        "y": shares.round(8).tolist(),
        "mode": "lines",
        "line": {"color": color, "shape": "hvh", "width": 1.5},
        "fill": "tozeroy",
        "fillcolor": apply_opacity(color, 0.25),
    }


def _build_vertical_line(name: str, x: float, height: float, color: str, dash: str) -> Json:
    return {
        "type": "scatter",
        "name": name,
        "x": [x, x],
        "y": [0, height],
        "mode": "lines",
        "line": {"color": color, "dash": dash, "width": 1.5},
        "hovertemplate": "%{fullData.name}: %{x}<extra></extra>",
    }

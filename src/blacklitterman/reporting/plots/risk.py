"""Charts of risk contributions, projected wealth, stress tests and implied views."""

from blacklitterman.analysis.implied_views import ImpliedViews
from blacklitterman.analysis.projection import WealthProjection
from blacklitterman.analysis.risk_decomposition import RiskDecomposition
from blacklitterman.analysis.risk_summary import describe_stress_test
from blacklitterman.analysis.stress import StressTest
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.reporting.plots.asset_axis import AssetAxis
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.theme import (
    BENCHMARK,
    GAIN,
    LOSS,
    MUTED,
    PORTFOLIO,
    SERIES,
    Json,
    apply_opacity,
    build_percent_axis,
)

_LEFT_DOMAIN, _RIGHT_DOMAIN = [0, 0.46], [0.54, 1]
# The height of a row with two bars.
_PAIRED_ROW_PIXELS = 30
# The lower and upper percentile of each band, and its opacity.
_BANDS = ((5, 95, 0.12), (25, 75, 0.25))


def plot_risk_contributions(result: RiskDecomposition) -> Chart:
    """Plot each weight beside its share of volatility, and the contributions to tracking error."""
    portfolio, (volatility, tracking_error) = result.portfolio, result._core.contributions.T
    axis = AssetAxis.from_values(portfolio.posterior.market, volatility, "contributions")
    shares = axis.sum_by_row(result._core.volatility_shares)
    traces = [
        axis.build_bars("Weight", axis.sum_by_row(portfolio._core.weights), BENCHMARK),
        axis.build_bars("Share of volatility", shares, PORTFOLIO),
    ]
    layout = {"xaxis": build_percent_axis("Share of the total")}
    caption = "A share of volatility above the weight marks a concentration of risk."
    if tracking_error.any():
        name = "Contribution to tracking error"
        traces.append(axis.build_bars(name, axis.sum_by_row(tracking_error), SERIES[1], xaxis="x2"))
        layout["xaxis"]["domain"] = _LEFT_DOMAIN
        layout["xaxis2"] = build_percent_axis("Tracking error", domain=_RIGHT_DOMAIN)
    return axis.build_chart("Contributions to risk", traces, layout, caption, _PAIRED_ROW_PIXELS)


def plot_projection(result: WealthProjection) -> Chart:
    """Plot the portfolio's percentiles of wealth, the benchmark's median and any target."""
    percentiles, years = result.percentiles, range(result.years + 1)

    def build_line(name: str, values: FloatArray, line: Json, **attributes: object) -> Json:
        trace = {"type": "scatter", "mode": "lines", "name": name, "line": line}
        return trace | {"x": list(years), "y": values.round(10).tolist(), **attributes}

    traces = []
    for lower, upper, opacity in _BANDS:
        band = {"legendgroup": str(lower), "line": {"width": 0, "color": PORTFOLIO}}
        for level in (lower, upper):
            hover = f"{level}th percentile: %{{y}}<extra></extra>"
            name, values = f"{lower}th to {upper}th percentile", percentiles[level].to_numpy()
            traces.append(
                build_line(name, values, {}, hovertemplate=hover, showlegend=level == upper) | band
            )
        traces[-1] |= {"fill": "tonexty", "fillcolor": apply_opacity(PORTFOLIO, opacity)}
    benchmark_median = result.benchmark_percentiles[50].to_numpy()
    traces += [
        build_line("Median", percentiles[50].to_numpy(), {"color": PORTFOLIO, "width": 2.5}),
        build_line("Benchmark median", benchmark_median, {"color": MUTED, "dash": "dash"}),
    ]
    if (target_wealth := result._compute_target_wealth()) is not None:
        traces.append(
            build_line("At the target return", target_wealth, {"color": LOSS, "dash": "dot"})
        )
    layout = {
        "xaxis": {"title": {"text": "Year"}, "dtick": max(result.years // 10, 1)},
        "yaxis": {"title": {"text": "Wealth"}, "hoverformat": ",.2f", "rangemode": "tozero"},
        "hovermode": "x unified",
    }
    final = percentiles.iloc[-1]
    caption = (
        f"With a probability of 90%, wealth of 1 ends between {final[5]:,.2f} and "
        f"{final[95]:,.2f}{', after spending' * bool(result.spending)}. The median is "
        f"{final[50]:,.2f}."
    )
    return Chart("Projected wealth", traces, layout, caption, 380)


def plot_stress_test(result: StressTest) -> Chart:
    """Plot the returns, and their contributions to the portfolio's and the benchmark's."""
    core, returns = result.portfolio._core, result._core.returns
    contributions, market = core.weights * returns, result.portfolio.posterior.market
    axis = AssetAxis.from_values(market, contributions, "contributions", -contributions)
    benchmark_contributions = axis.sum_by_row(core.benchmark * returns)
    traces = [
        _build_signed_bars(axis, "Return", axis.average_by_row(returns)),
        axis.build_bars("Portfolio", axis.sum_by_row(contributions), PORTFOLIO, xaxis="x2"),
        axis.build_bars("Benchmark", benchmark_contributions, BENCHMARK, xaxis="x2"),
    ]
    layout = {
        "xaxis": build_percent_axis("Return", signed=True, domain=_LEFT_DOMAIN),
        "xaxis2": build_percent_axis("Contribution", signed=True, domain=_RIGHT_DOMAIN),
    }
    caption = describe_stress_test(result)
    return axis.build_chart(result.name, traces, layout, caption, _PAIRED_ROW_PIXELS)


def plot_implied_views(result: ImpliedViews) -> Chart:
    """Plot the holdings' active weights, and the alphas that they imply."""
    alphas = result.alpha_values
    axis = AssetAxis.from_values(result.market, alphas, "alphas")
    active_weights = axis.sum_by_row(result.holdings - result.benchmark)
    traces = [
        axis.build_bars("Active weight", active_weights, BENCHMARK, showlegend=False),
        _build_signed_bars(axis, "Implied alpha", axis.average_by_row(alphas)) | {"xaxis": "x2"},
    ]
    layout = {
        "xaxis": build_percent_axis("Active weight", signed=True, domain=_LEFT_DOMAIN),
        "xaxis2": build_percent_axis("Implied annual alpha", signed=True, domain=_RIGHT_DOMAIN),
    }
    caption = (
        "An alpha depends on all the active weights through the correlations, so its sign can "
        "differ from that of the asset's own."
    )
    return axis.build_chart("Implied alphas", traces, layout, caption)


def _build_signed_bars(axis: AssetAxis, name: str, values: FloatArray) -> Json:
    colors = [LOSS if value < 0 else GAIN for value in values.tolist()]
    return axis.build_bars(name, values, colors, showlegend=False)

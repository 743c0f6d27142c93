"""One function for each chart, which returns a Plotly figure: ``bl.charts.tilts(portfolio)``.

``figure.layout.meta["caption"]`` contains the caption that the report prints above the chart. With
more than 30 assets, a chart displays groups and the assets with the largest values.
"""

# Postponed annotations let inspect.signature work with types that are imported only for mypy.
from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from blacklitterman.analysis.explanation import Explanation, explain
from blacklitterman.analysis.implied_views import ImpliedViews
from blacklitterman.analysis.projection import WealthProjection
from blacklitterman.analysis.risk_decomposition import RiskDecomposition, decompose_risk
from blacklitterman.analysis.robustness import DEFAULT_SEED, RobustnessAnalysis
from blacklitterman.analysis.stress import StressTest
from blacklitterman.backtesting.result import Backtest
from blacklitterman.errors import InputError
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.view import View
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.plots import backtest, risk
from blacklitterman.reporting.plots.returns import plot_equilibrium, plot_returns
from blacklitterman.reporting.plots.tail import plot_cvar_contributions, plot_losses
from blacklitterman.reporting.plots.uncertainty import plot_dial, plot_distribution, plot_spread
from blacklitterman.reporting.plots.weights import (
    plot_allocation,
    plot_causes,
    plot_comparison,
    plot_frontier,
)
from blacklitterman.sampling.draws import Draws
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import validate_type

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def equilibrium(source: Market | Posterior | Portfolio) -> Figure:
    """Plot the benchmark weights and the equilibrium returns.

    Parameters
    ----------
    source : Market, Posterior or Portfolio
        The market, or a result that was computed from it.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(source, (Market, Posterior, Portfolio), "charts.equilibrium")
    posterior = source.posterior if isinstance(source, Portfolio) else source
    market = posterior.market if isinstance(posterior, Posterior) else posterior
    return plot_equilibrium(market).to_figure()


def returns(source: Posterior | Portfolio) -> Figure:
    """Plot the prior and posterior returns.

    Parameters
    ----------
    source : Posterior or Portfolio
        The result of `blend` or `optimize`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(source, (Posterior, Portfolio), "charts.returns")
    posterior = source.posterior if isinstance(source, Portfolio) else source
    return plot_returns(posterior).to_figure()


def weights(portfolio: Portfolio) -> Figure:
    """Plot the portfolio and benchmark weights, and the tilts.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(portfolio, Portfolio, "charts.weights")
    return plot_allocation(portfolio).to_figure()


def comparison(portfolio: Portfolio) -> Figure:
    """Plot the benchmark, the portfolio, and the optimum on historical means.

    That optimum has the same mandate. If it cannot be computed, the caption gives the reason.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(portfolio, Portfolio, "charts.comparison")
    return plot_comparison(portfolio).to_figure()


def tilts(source: Portfolio | Explanation) -> Figure:
    """Plot the contributions of the views and the mandate to each tilt.

    Parameters
    ----------
    source : Portfolio or Explanation
        The result of `optimize` or `explain`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(source, (Portfolio, Explanation), "charts.tilts")
    explanation = explain(source) if isinstance(source, Portfolio) else source
    return plot_causes(explanation._core).to_figure()


def losses(portfolio: Portfolio) -> Figure:
    """Plot the loss distributions of the portfolio and the benchmark, with the CVaR of each.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(portfolio, Portfolio, "charts.losses")
    return plot_losses(portfolio).to_figure()


def cvar_contributions(portfolio: Portfolio) -> Figure:
    """Plot each asset's contribution to the CVaR of the portfolio and of the benchmark.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(portfolio, Portfolio, "charts.cvar_contributions")
    return plot_cvar_contributions(portfolio).to_figure()


def dial(portfolio: Portfolio, view: View | str | int | None = None) -> Figure:
    """Plot the tilts as the confidence increases from 0 to 100%.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.
    view : View, str or int, optional
        The view to vary, or its name, text or zero-based index. The default is all views.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If there are no views, or `view` does not identify exactly one.
    """
    validate_type(portfolio, Portfolio, "charts.dial")
    return plot_dial(RobustnessAnalysis(portfolio), view).to_figure()


def distribution(
    source: Portfolio | Draws, draws: int | None = None, *, seed: int | None = None
) -> Figure:
    """Plot the central 50% and 90% intervals of each tilt.

    Parameters
    ----------
    source : Portfolio or Draws
        The result of `sample`, or a portfolio whose expected returns are to be sampled.
    draws : int, optional
        The number of draws, at least 2. The default decreases as the number of assets increases.
    seed : int, optional
        The seed of the draws. The default is 0.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If `draws` or `seed` is passed with a `Draws`.
    """
    validate_type(source, (Portfolio, Draws), "charts.distribution")
    if isinstance(source, Portfolio):
        source = RobustnessAnalysis(
            source, draws, DEFAULT_SEED if seed is None else seed
        ).return_draws
    elif draws is not None or seed is not None:
        raise InputError(
            "draws and seed apply to a Portfolio, but source is already sampled. "
            "Pass them to sample instead.",
            "charts.distribution",
        )
    return plot_distribution(source).to_figure()


def spread(portfolio: Portfolio, draws: int | None = None, *, seed: int = DEFAULT_SEED) -> Figure:
    """Plot each tilt's standard deviation, with and without uncertainty in the covariance.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.
    draws : int, optional
        The number of draws, at least 2. The default decreases as the number of assets increases.
    seed : int, default 0
        The seed of the draws.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If the market's number of `observations` is unknown.
    """
    validate_type(portfolio, Portfolio, "charts.spread")
    return plot_spread(RobustnessAnalysis(portfolio, draws, seed)).to_figure()


def frontier(portfolio: Portfolio) -> Figure:
    """Plot the portfolio, the benchmark and the efficient frontier within the mandate.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(portfolio, Portfolio, "charts.frontier")
    return plot_frontier(RobustnessAnalysis(portfolio)).to_figure()


def growth(result: Backtest) -> Figure:
    """Plot the value of 1 invested in the portfolio and in each baseline.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.growth")
    return backtest.build_growth_chart(result).to_figure()


def lead(result: Backtest) -> Figure:
    """Plot the portfolio's value relative to the benchmark's.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.lead")
    return backtest.build_relative_return_chart(result).to_figure()


def drawdown(result: Backtest) -> Figure:
    """Plot the drawdowns of the portfolio and the benchmark.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.drawdown")
    return backtest.build_drawdown_chart(result).to_figure()


def tracking_error(result: Backtest) -> Figure:
    """Plot the predicted and the realized tracking error.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.tracking_error")
    return backtest.build_tracking_error_chart(result).to_figure()


def turnover(result: Backtest) -> Figure:
    """Plot the one-way turnover at each rebalance.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.turnover")
    return backtest.build_turnover_chart(result).to_figure()


def tilt_history(result: Backtest) -> Figure:
    """Plot the tilts by asset and date.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.tilt_history")
    return backtest.build_tilt_history_chart(result).to_figure()


def view_record(result: Backtest) -> Figure:
    """Plot each view's forecast, outcome and equilibrium value.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.view_record")
    return backtest.build_view_performance_chart(result).to_figure()


def view_contributions(result: Backtest) -> Figure:
    """Plot each view's cumulative contribution to the return.

    Parameters
    ----------
    result : Backtest
        The result of `backtest`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, Backtest, "charts.view_contributions")
    return backtest.build_view_contributions_chart(result).to_figure()


def sweep(runs: pd.DataFrame) -> Figure:
    """Plot the information ratio of each run of a sweep, with its standard error.

    Parameters
    ----------
    runs : DataFrame
        The result of `bl.sweep`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(runs, pd.DataFrame, "charts.sweep")
    return backtest.build_sweep_chart(runs).to_figure()


def risk_contributions(source: Portfolio | RiskDecomposition) -> Figure:
    """Plot the contributions to volatility and to tracking error.

    Parameters
    ----------
    source : Portfolio or RiskDecomposition
        The result of `optimize` or `decompose_risk`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(source, (Portfolio, RiskDecomposition), "charts.risk_contributions")
    result = decompose_risk(source) if isinstance(source, Portfolio) else source
    return risk.plot_risk_contributions(result).to_figure()


def projection(result: WealthProjection) -> Figure:
    """Plot the percentiles of wealth by year.

    Parameters
    ----------
    result : WealthProjection
        The result of `project_wealth`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, WealthProjection, "charts.projection")
    return risk.plot_projection(result).to_figure()


def stress(result: StressTest) -> Figure:
    """Plot the returns in a stress test, and their contributions.

    Parameters
    ----------
    result : StressTest
        The result of `stress_test`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    validate_type(result, StressTest, "charts.stress")
    return risk.plot_stress_test(result).to_figure()


def implied_views(market: Market, holdings: ByName, *, benchmark: ByName | None = None) -> Figure:
    """Plot the active weights of the holdings, and the alphas that they imply.

    Parameters
    ----------
    market, holdings, benchmark
        As for `imply_views`.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    result = ImpliedViews.from_inputs(market, holdings, benchmark)
    return risk.plot_implied_views(result).to_figure()

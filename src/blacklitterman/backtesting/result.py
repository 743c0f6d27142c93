"""`Backtest`, the result of `backtest`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blacklitterman.backtesting.attribution import ViewAttribution
from blacklitterman.backtesting.baselines import run_baseline_engines, run_equal_weights
from blacklitterman.backtesting.diagnostics import build_backtest_notes
from blacklitterman.backtesting.engine import BacktestEngine, build_full_problem
from blacklitterman.backtesting.ledger import Ledger
from blacklitterman.backtesting.metrics import METRIC_NAMES, compute_engine_metrics, compute_metrics
from blacklitterman.backtesting.risk_view_performance import pool_risk_outcomes
from blacklitterman.backtesting.score_performance import (
    compute_realized_coefficients,
    summarize_coefficients,
)
from blacklitterman.backtesting.summary import STRATEGY_TITLES, build_backtest_blocks
from blacklitterman.backtesting.view_performance import aggregate_by_view, build_view_log
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.views.base import CompiledView
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.problem import AllocationProblem


@dataclass(frozen=True, eq=False)
class BacktestCore:
    """A finished engine and its baselines, for the other packages."""

    engine: BacktestEngine

    @property
    def rebalance_dates(self) -> pd.DatetimeIndex:
        return self.engine.schedule.dates.rename("date")

    @cached_property
    def return_dates(self) -> pd.DatetimeIndex:
        schedule = self.engine.schedule
        return schedule.data.dates[schedule.rebalance_rows[0] + 1 :].rename("date")

    @property
    def view_labels(self) -> list[str]:
        return self.engine.view_schedule.labels if self.engine.view_schedule else []

    @cached_property
    def full_problem(self) -> AllocationProblem:
        return build_full_problem(self.engine.schedule.data, self.engine.options)

    @cached_property
    def view_log(self) -> pd.DataFrame:
        return build_view_log(self.engine.view_snapshots, self.engine.periods_per_year)

    @cached_property
    def risk_views(self) -> dict[int, CompiledView]:
        """The views on risk that were ever active, by view index."""
        return {
            view_index: view
            for snapshot in self.engine.view_snapshots
            for view_index, view in zip(snapshot.view_indices, snapshot.views, strict=True)
            if view.risk
        }

    @cached_property
    def equal_weights_ledger(self) -> Ledger:
        return run_equal_weights(self.engine)

    @cached_property
    def baseline_engines(self) -> dict[str, BacktestEngine]:
        """``no_views`` and ``mean_variance``, each of which takes as long as the backtest."""
        return run_baseline_engines(self.engine)

    @cached_property
    def attribution(self) -> ViewAttribution:
        return ViewAttribution.from_engines(self.engine, self.baseline_engines["no_views"])

    @property
    def engines(self) -> dict[str, BacktestEngine]:
        """The optimized strategies that ran to the end."""
        engines = {"portfolio": self.engine} | self.baseline_engines
        return {name: engine for name, engine in engines.items() if engine.error is None}

    @property
    def ledgers(self) -> dict[str, Ledger]:
        """All strategies that ran to the end."""
        return {name: engine.ledger for name, engine in self.engines.items()} | {
            "benchmark": self.engine.benchmark_ledger,
            "equal_weights": self.equal_weights_ledger,
        }

    def build_weights_frame(self, weights: FloatArray) -> pd.DataFrame:
        """Return a copy of `weights`, labeled by rebalance date and asset."""
        assets = self.engine.schedule.data.symbols.universe.index.view()
        return pd.DataFrame(weights, self.rebalance_dates, assets, copy=True)

    def build_return_series(self, ledger: Ledger, name: str) -> pd.Series[float]:
        """Return a copy of the returns of `ledger`, labeled by date."""
        return pd.Series(ledger.returns, self.return_dates, name=name, copy=True)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Printable):
    """The result of `backtest`.

    Returns are simple total returns after costs, in decimals. Each read of a Series or DataFrame
    returns a copy.

    Attributes
    ----------
    weights, benchmark_weights : pandas.DataFrame
        The weights after each rebalance.
    returns, benchmark_returns : pandas.Series
        The return on each date.
    baseline_returns : pandas.DataFrame
        The return of each baseline on each date.
    rebalances : pandas.DataFrame
        The turnover, cost and predicted tracking error of each rebalance.
    views, contributions : pandas.DataFrame
        The performance of each view, overall and by rebalance.
    contribution_errors : pandas.Series
        The sampling error of each view's contribution.
    information_coefficients : pandas.DataFrame
        The realized coefficient of each view of scores, by rebalance.
    mandate : Mandate
        The constraints and costs.
    years : float
        The duration of the backtest.
    notes : tuple of str
        Notes on the views, the universe and the data.
    """

    _core: BacktestCore

    @property
    def mandate(self) -> Mandate:
        """The constraints and costs."""
        return self._core.engine.options["mandate"]

    @property
    def weights(self) -> pd.DataFrame:
        """The post-trade weights, rebalance date × asset. An asset outside the universe has 0."""
        return self._core.build_weights_frame(self._core.engine.ledger.weights)

    @property
    def benchmark_weights(self) -> pd.DataFrame:
        """The benchmark's weights, rebalance date × asset."""
        return self._core.build_weights_frame(self._core.engine.benchmark_ledger.weights)

    @property
    def returns(self) -> pd.Series[float]:
        """The portfolio's return on each price date after the first rebalance."""
        return self._core.build_return_series(self._core.engine.ledger, "portfolio")

    @property
    def benchmark_returns(self) -> pd.Series[float]:
        """The benchmark's return on the dates of `returns`. The benchmark has no costs."""
        return self._core.build_return_series(self._core.engine.benchmark_ledger, "benchmark")

    @property
    def baseline_returns(self) -> pd.DataFrame:
        """The returns of each baseline of `summary`, by date. One that failed is NaN."""
        ledgers = self._core.ledgers
        columns = {
            name: ledgers[name].returns if name in ledgers else np.nan
            for name in STRATEGY_TITLES
            if name != "portfolio"
        }
        return pd.DataFrame(columns, self._core.return_dates, copy=True)

    @property
    def rebalances(self) -> pd.DataFrame:
        """The statistics of each rebalance, by date.

        The columns are the number of ``assets``, the ``cash`` weight, one-way ``turnover``, the
        part of it ``forced`` by assets that left the universe, the ``cost`` as a fraction of the
        portfolio's value, and the annual ``predicted_tracking_error``.
        """
        engine, ledger = self._core.engine, self._core.engine.ledger
        columns = {
            "assets": engine.is_member.sum(axis=1),
            "cash": (1 - ledger.weights.sum(axis=1)).round(12) + 0.0,
            "turnover": ledger.turnover,
            "forced": ledger.forced_turnover,
            "cost": ledger.costs,
            "predicted_tracking_error": engine.predicted_tracking_error,
        }
        return pd.DataFrame(columns, self._core.rebalance_dates, copy=True)

    @property
    def views(self) -> pd.DataFrame:
        """Each view's performance over the number of ``rebalances`` on which it was active.

        ``forecast``, ``equilibrium`` and ``outcome`` are annual returns, on the basis that the view
        states (total, excess or relative). ``hit_rate`` is the fraction of holding periods whose
        outcome was on the view's side of the prior, which ``equilibrium`` holds.
        ``contribution`` is the view's Shapley value
        over whole backtests. It sums to the ``return`` of ``portfolio`` less that of ``no_views``
        in `summary`. Those backtests run on first read. For a view on risk the three figures are
        volatilities, correlations or probabilities: stated, prior and realized.

        A `View.scores` adds its stated ``information_coefficient``, the ``realized_coefficient`` on
        the same annual basis, its standard error ``realized_coefficient_error``, and
        ``period_coefficient``, the mean of `information_coefficients`.
        """
        core = self._core
        table = aggregate_by_view(core.view_log, core.view_labels, core.engine.periods_per_year)
        steps = (snapshot.risk_observations for snapshot in core.engine.view_snapshots)
        for index, outcome in pool_risk_outcomes(steps, core.engine.periods_per_year).items():
            table.loc[table.index[index], "outcome"] = outcome
        table = table.assign(contribution=core.attribution.contributions.sum(axis=0))
        return table.assign(**dict(summarize_coefficients(core)))

    @property
    def information_coefficients(self) -> pd.DataFrame:
        """The correlation of each `View.scores` with the next holding period's residual returns.

        The table is rebalance date × view, with NaN where the view was inactive.
        """
        return compute_realized_coefficients(self._core)

    @property
    def contributions(self) -> pd.DataFrame:
        """Each view's ``contribution``, spread over the holding periods: rebalance date × view."""
        core = self._core
        return pd.DataFrame(
            core.attribution.contributions, core.rebalance_dates, core.view_labels, copy=True
        )

    @property
    def contribution_errors(self) -> pd.Series[float]:
        """The standard error of each ``contribution`` from sampling orders, or 0 if none were."""
        core = self._core
        labels = pd.Index(core.view_labels, name="view", dtype=str)
        return pd.Series(
            core.attribution.standard_errors, labels, name="contribution_error", copy=True
        )

    @property
    def years(self) -> float:
        """The duration of the backtest, in years."""
        return self._core.engine.years

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on the views, the universe and the data."""
        return build_backtest_notes(self._core.engine)

    def summary(self) -> pd.DataFrame:
        """Compute the annual performance metrics of the portfolio and of each baseline.

        Returns
        -------
        pandas.DataFrame
            The rows are ``portfolio``, ``no_views`` (the same mandate, objective, costs and dates),
            ``benchmark``, ``equal_weights`` and ``mean_variance`` (on historical means). The
            columns are ``return`` (compound), ``volatility``, ``drawdown`` (the maximum, as a
            negative number), ``active_return`` (an arithmetic mean), ``predicted_tracking_error``,
            ``tracking_error``, ``information_ratio``, ``information_ratio_error`` (its standard
            error), ``turnover`` (one-way) and ``costs``. An undefined metric is NaN.
        """
        core = self._core
        benchmark, periods_per_year = core.engine.benchmark_ledger, core.engine.periods_per_year
        metrics = {
            name: compute_metrics(ledger, benchmark, periods_per_year, tracking_error)
            for name, ledger, tracking_error in (
                ("benchmark", benchmark, 0.0),
                ("equal_weights", core.equal_weights_ledger, np.nan),
            )
        } | {name: compute_engine_metrics(engine) for name, engine in core.engines.items()}
        rows = [metrics.get(name, {}) for name in STRATEGY_TITLES]
        return pd.DataFrame(rows, list(STRATEGY_TITLES), METRIC_NAMES)

    def _build_blocks(self) -> list[Block]:
        return build_backtest_blocks(self)

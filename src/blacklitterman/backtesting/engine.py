"""The backtest loop, which runs a strategy through the rebalances in date order."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing

import numpy as np

from blacklitterman.backtesting.cost_model import CostModel
from blacklitterman.backtesting.data import BacktestData
from blacklitterman.backtesting.ledger import HoldingPeriod, Ledger
from blacklitterman.backtesting.options import BacktestOptions
from blacklitterman.backtesting.rebalancer import Rebalancer
from blacklitterman.backtesting.schedule import Schedule, WindowEstimate
from blacklitterman.backtesting.view_performance import ViewSnapshot
from blacklitterman.backtesting.view_schedule import ViewSchedule
from blacklitterman.errors import Error, InputError, Setting
from blacklitterman.estimation.frequency import infer_periods_per_year
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.model.inference import blend, condition_on_views
from blacklitterman.model.market import Market
from blacklitterman.model.moments import get_days_per_year
from blacklitterman.model.prior_mean import UNSTATED_RETURNS, parse_stated_returns
from blacklitterman.model.views.view import View
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.covariance import LowRankCovariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.optimization.mandate import DEFAULT_MANDATE
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.validation.scalars import parse_bool

# A cash weight below 1 bp is solver rounding error.
_CASH_TOLERANCE = 1e-4


def build_full_problem(data: BacktestData, options: BacktestOptions) -> AllocationProblem:
    """Return the problem on all assets with placeholder risk, which validates `options`."""
    asset_count = len(data.symbols.universe)
    risk_free = None if data.risk_free is None else 0.0
    # Stated returns are validated here, but have no meaning at the placeholder risk.
    parse_stated_returns(options, data.symbols.universe, risk_free)
    market = Market._from_arrays(
        data.symbols,
        LowRankCovariance.from_loadings(np.zeros((asset_count, 1)), np.ones(asset_count)),
        np.full(asset_count, 1 / asset_count),
        options | UNSTATED_RETURNS,
        risk_free=risk_free,
        mean=np.ones(asset_count),
        days_per_year=get_days_per_year(data.history.frequency.periods_per_year),
    )
    predictive = parse_bool(options["predictive"], "predictive")
    problem = AllocationProblem.from_inputs(
        blend(market), options["mandate"], options["objective"], market.weights, predictive
    )
    if problem.mandate.benchmark is not None:
        raise InputError(
            t"a backtest's benchmark is its caps, so the mandate cannot have its own. Pass that "
            t"mix as the caps, with {Setting('fixed_mix', True)}.",
            "mandate.benchmark",
        )
    return problem


def build_full_market(data: BacktestData, options: BacktestOptions) -> Market:
    """Return the market of `build_full_problem`."""
    return build_full_problem(data, options).posterior.market


class BacktestEngine:
    """The state of one strategy: its ledger, the benchmark's ledger and an event log.

    If `view_schedule` is None, the expected returns are the window's means, not a posterior's.
    `allow_relaxation` is as in `Rebalancer.compute_target`.

    Attributes
    ----------
    is_member
        Whether each asset is in the universe, step × asset.
    view_snapshots
        The active views of each step that has any.
    lapsed_steps
        By view index, the steps at which an asset that the view requires was absent.
    imputed_window_count
        The number of windows with missing returns.
    skipped_trades, stale_trades
        The (step, asset index) pairs with no recent price, which kept their active weight or
        were traded at a stale price, respectively.
    relaxed_steps
        The steps that had no solution without a relaxation.
    error
        The error that stopped the engine, if any.
    """

    def __init__(
        self,
        schedule: Schedule,
        options: BacktestOptions,
        view_schedule: ViewSchedule | None,
        *,
        allow_relaxation: bool = False,
    ) -> None:
        self.schedule, self.options, self.view_schedule = schedule, options, view_schedule
        data, step_count = schedule.data, len(schedule.rebalance_rows)
        universe = data.symbols.universe
        self.ledger, self.benchmark_ledger = (
            Ledger(schedule, CostModel.from_mandate(mandate, universe, step_count))
            for mandate in (options["mandate"], DEFAULT_MANDATE)
        )
        self.periods_per_year = infer_periods_per_year(data.days[schedule.rebalance_rows[0] :])
        self.is_member = np.zeros((step_count, len(universe)), dtype=bool)
        self.predicted_tracking_error = np.zeros(step_count)
        self.view_snapshots: list[ViewSnapshot] = []
        self.lapsed_steps: dict[int, list[int]] = defaultdict(list)
        self.imputed_window_count = 0
        self.riskless_indices: set[int] = set()
        self.skipped_trades: list[tuple[int, int]] = []
        self.stale_trades: list[tuple[int, int]] = []
        self.relaxed_steps: list[int] = []
        self.error: Error | None = None
        self._allow_relaxation = allow_relaxation
        self._rebalancer = Rebalancer(schedule, options)

    @property
    def years(self) -> float:
        return len(self.ledger.returns) / self.periods_per_year

    def run_step(self, estimate: WindowEstimate, period: HoldingPeriod) -> None:
        """Rebalance, and hold until the end of `period`."""
        step, member_indices = period.step, estimate.member_indices
        self.is_member[step][member_indices] = True
        self.imputed_window_count += estimate.has_gaps
        self.riskless_indices.update(
            member_indices[estimate.moments.covariance.diagonal == 0].tolist()
        )
        if step == 0:
            self.ledger.set_holdings(member_indices, estimate.benchmark_weights)
            self.benchmark_ledger.set_holdings(member_indices, estimate.benchmark_weights)
        rebalancer = self._rebalancer
        rebalance = rebalancer.prepare_rebalance(estimate, period, self.benchmark_ledger.holdings)
        market = rebalance.market
        self.ledger.cost_model.record_market(step, member_indices, market)
        views: dict[int, View] = {}
        if self.view_schedule is None:
            mean = estimate.moments.mean - (market.risk_free or 0.0)
        else:
            mean = None
            views, lapsed_indices = self.view_schedule.select_active_views(
                period.day, self.is_member[step]
            )
            for view_index in lapsed_indices:
                self.lapsed_steps[view_index].append(step)
        matrix = rebalancer.compile_views(market, list(views.values()))
        posterior = condition_on_views(market, matrix, ())
        target = rebalancer.compute_target(
            rebalance,
            posterior,
            self.ledger,
            mean=mean,
            allow_relaxation=self._allow_relaxation,
        )
        events = self.stale_trades if target.uses_stale_prices else self.skipped_trades
        events += [(step, index) for index in member_indices[rebalance.is_halted].tolist()]
        self.relaxed_steps += [step] * target.is_relaxed
        self.ledger.record_rebalance(period, member_indices, target.weights)
        self.benchmark_ledger.record_rebalance(period, member_indices, estimate.benchmark_weights)
        tilts = target.weights - estimate.benchmark_weights
        covariance = posterior._core.distribution.covariance
        self.predicted_tracking_error[step] = covariance.compute_variance(tilts) ** 0.5
        if views:
            snapshot = ViewSnapshot.from_rebalance(rebalance, list(views), posterior, self.schedule)
            self.view_snapshots.append(snapshot)

    def validate_cash_rate(self) -> None:
        """Raise InputError if the finished portfolio lends or borrows cash that has no rate."""
        cash_weights = 1 - self.ledger.weights.sum(axis=1)
        step = int(np.abs(cash_weights).argmax())
        if self.schedule.data.risk_free is None and abs(cash_weights[step]) > _CASH_TOLERANCE:
            raise InputError(
                t"the portfolio's cash weight is {format_percent(cash_weights[step], 2)} on "
                t"{f'{self.schedule.dates[step]:%Y-%m-%d}'}, so its return requires a cash rate. "
                t"Set risk_free to that rate, such as {Setting('risk_free', '3%')}, or "
                t"{Setting('risk_free', 0)} for interest-free cash.",
                "market.risk_free",
            )

    def freeze_arrays(self) -> None:
        """Make the results read-only."""
        self.ledger.freeze_arrays()
        self.benchmark_ledger.freeze_arrays()
        make_read_only(self.is_member)
        make_read_only(self.predicted_tracking_error)


@single_threaded_numpy_blas
def run_engines(
    schedule: Schedule, engines: Sequence[BacktestEngine], executor: Executor | None = None
) -> None:
    """Run `engines` in lockstep, so that each window is estimated once for all of them."""
    with closing(schedule.iterate_estimates(executor)) as estimates:
        for step, estimate in enumerate(estimates):
            period = HoldingPeriod(schedule, step)
            for engine in engines:
                if engine.error is None:
                    try:
                        with schedule.prefix_step_errors(step):
                            engine.run_step(estimate, period)
                    except Error as error:
                        engine.error = error
            if all(engine.error for engine in engines):
                break
    for engine in engines:
        engine.freeze_arrays()

"""The rebalance dates of a backtest, and the point-in-time estimate for each."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from blacklitterman.backtesting.data import BacktestData
from blacklitterman.backtesting.options import BacktestOptions
from blacklitterman.errors import Error, InputError, Message
from blacklitterman.estimation.data_quality import compute_coverage
from blacklitterman.estimation.estimators import CovarianceEstimator, Moments
from blacklitterman.estimation.frequency import PERIOD_ADJECTIVES, find_last_rows, parse_period
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.estimation.stages import estimate_window, parse_estimator, prefix_market_errors
from blacklitterman.formatting.phrases import format_count
from blacklitterman.model.benchmark import solve_risk_parity
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.parallel.executors import map_shared
from blacklitterman.validation.dates import Duration, parse_date

# With window=None the window expands, starting at one year or this many periods if that is longer.
_MIN_EXPANDING_WINDOW_PERIODS = 36
# A batch holds about this many covariance cells. With the limit on pending batches, this bounds
# memory use.
_BATCH_CELL_COUNT = 1_000_000
_MAX_PENDING_BATCH_COUNT = 16
# Estimates are kept for the runs on fewer views if they have at most this many cells (40 MB).
_MAX_CACHED_CELL_COUNT = 5_000_000


class WindowEstimate(NamedTuple):
    """The inputs of one rebalance.

    `member_indices` are universe indices, and `benchmark_weights` and `moments` cover those assets.
    `has_gaps` is true if the window has missing returns.
    """

    member_indices: IntArray
    benchmark_weights: FloatArray
    moments: Moments
    has_gaps: bool


@dataclass(frozen=True, eq=False)
class Schedule:
    """The rebalance steps.

    Step s trades on ``data.dates[rebalance_rows[s]]``, and estimates from the periods
    ``start_periods[s]:stop_periods[s]`` of ``data.history``.
    """

    data: BacktestData
    estimator: CovarianceEstimator
    rebalance_rows: IntArray
    start_periods: IntArray
    stop_periods: IntArray
    estimate_cache: list[WindowEstimate] | None = None
    """None if estimates are not kept. Otherwise empty until one pass has covered every step."""

    @classmethod
    def from_data(
        cls, data: BacktestData, options: BacktestOptions, view_change_rows: IntArray
    ) -> Self:
        """Schedule every rebalance that has a full window, caps and a subsequent return."""
        options = data.adapt_options(options)
        with prefix_market_errors():
            estimator = parse_estimator(options)
        history, rows = (
            data.history,
            _find_rebalance_rows(data, options["rebalance"], view_change_rows),
        )
        stop_periods = np.searchsorted(history.end_rows, data.valuation_rows[rows], side="right")
        rows, stop_periods = rows[stop_periods > 1], stop_periods[stop_periods > 1]
        if options["window"] is None:
            min_period_count = max(
                history.frequency.periods_per_year, _MIN_EXPANDING_WINDOW_PERIODS
            )
            start_periods = np.where(stop_periods >= min_period_count, 0, -1)
            requirement = f"{min_period_count} returns"
        else:
            window = Duration.from_setting(options["window"], "backtest.window")
            start_periods = (
                history.find_window_starts(window, data.table.dates, stop_periods)
                if len(rows)
                else stop_periods
            )
            requirement = f"a window of {window.text}"
        schedule = cls(data, estimator, rows, start_periods, stop_periods)._filter_steps(
            start_periods >= 0,
            f"the prices, from {data.dates[0]:%Y-%m-%d} to {data.dates[-1]:%Y-%m-%d}, leave no "
            f"rebalance after {requirement}. Use a shorter window or a longer history.",
            "backtest.window",
        )
        for series, series_name, location in (
            (data.caps, "caps", "backtest.caps"),
            (data.risk_free, "rates", "market.risk_free"),
        ):
            if series is not None:
                schedule = schedule._filter_steps(
                    series.find_rows(data.days[schedule.rebalance_rows]) >= 0,
                    f"the {series_name} begin after the last rebalance, "
                    f"on {schedule.dates[-1]:%Y-%m-%d}, "
                    "and using them earlier would introduce look-ahead bias. "
                    f"Provide earlier {series_name}.",
                    location,
                )
        data.validate_cash_rate_age(schedule.rebalance_rows)
        return (
            schedule
            if options["start"] is None
            else schedule.select_from_date(parse_date(options["start"], "backtest.start"))
        )

    def select_from_date(self, start: pd.Timestamp) -> Self:
        """Return the schedule of the steps on or after `start`."""
        return self._filter_steps(
            np.asarray(self.dates >= start),
            f"{start:%Y-%m-%d} is after the last rebalance, on {self.dates[-1]:%Y-%m-%d}. "
            "Use an earlier start.",
            "backtest.start",
        )

    def enable_estimate_cache(self) -> Self:
        """Return a schedule that estimates each window once, if all the estimates fit in memory."""
        cell_count = len(self.rebalance_rows) * len(self.data.symbols.universe) ** 2
        return replace(self, estimate_cache=[]) if cell_count <= _MAX_CACHED_CELL_COUNT else self

    def _filter_steps(self, keep_mask: np.ndarray, error_message: str, location: str) -> Self:
        """Return the steps in `keep_mask`, or raise `error_message` if there are none."""
        if not keep_mask.any():
            raise InputError(error_message, location)
        return replace(
            self,
            rebalance_rows=self.rebalance_rows[keep_mask],
            start_periods=self.start_periods[keep_mask],
            stop_periods=self.stop_periods[keep_mask],
        )

    @property
    def dates(self) -> pd.DatetimeIndex:
        return self.data.dates[self.rebalance_rows]

    @property
    def period_offsets(self) -> IntArray:
        """The index in `Ledger.returns` of the first return of each holding period."""
        offsets: IntArray = self.rebalance_rows - self.rebalance_rows[0]
        return offsets

    @contextmanager
    def prefix_step_errors(self, step: int) -> Iterator[None]:
        """Prefix the message of any Error with the date of `step`."""
        try:
            yield
        except Error as error:
            error.message = Message(f"on {self.dates[step]:%Y-%m-%d}, ", error.message)
            raise

    def get_history(self, step: int, member_indices: IntArray) -> ReturnHistory:
        """Return the members' returns in the window of `step`."""
        periods = slice(self.start_periods[step], self.stop_periods[step])
        history = self.data.history.select_periods(periods)
        returns = self.data.convert_returns(history.returns, history)
        if len(member_indices) < returns.shape[1]:
            returns = returns[:, member_indices]
        return ReturnHistory(returns, history.frequency.periods_per_year)

    def estimate_step(self, step: int) -> WindowEstimate:
        """Return the members, benchmark and moments of `step`, using no data after its date."""
        data = self.data
        window = data.history.select_periods(
            slice(self.start_periods[step], self.stop_periods[step])
        )
        caps = data.compute_caps(self.rebalance_rows[step])
        if len(window.days) < 2:
            raise InputError(
                f"the window contains {format_count(len(window.days), 'return')}; at least 2 are "
                "required. Use a longer window.",
                "backtest.window",
            )
        returns, is_excluded, is_complete = window.returns, np.isnan(caps), data.is_complete
        if not is_complete:
            coverage = compute_coverage(window, data.history.returns[: self.start_periods[step]])
            returns, is_complete = coverage.returns, coverage.is_complete
            is_excluded |= coverage.is_stale | coverage.is_too_short
        member_indices = (~is_excluded).nonzero()[0]
        if not caps[member_indices].any():
            raise InputError(
                "no asset has both a positive cap and enough prices. Set start or end, or "
                "provide more data.",
                "backtest",
            )
        weights = caps[member_indices] / caps[member_indices].sum()
        returns, _ = data.selection.unsmoothing.correct_returns(returns, data.table.names)
        returns = data.convert_returns(returns, window)
        returns = returns if len(member_indices) == len(caps) else returns[:, member_indices]
        moments, has_gaps = estimate_window(
            self.estimator,
            data.table,
            window,
            returns,
            weights,
            lambda: data.symbols.universe.index[member_indices],
            is_complete=is_complete,
        )
        if data.is_risk_parity:
            names = [data.symbols.universe.names[index] for index in member_indices]
            weights = solve_risk_parity(moments.covariance, names)
        return WindowEstimate(member_indices, weights, moments, has_gaps)

    def iterate_estimates(self, executor: Executor | None) -> Generator[WindowEstimate]:
        """Yield each step's estimate in order, from the cache if it is complete."""
        if self.estimate_cache:
            yield from self.estimate_cache
            return
        estimates = []
        with closing(self._compute_estimates(executor)) as results:
            for estimate in results:
                estimates += [estimate] * (self.estimate_cache is not None)
                yield estimate
        if self.estimate_cache is not None:
            self.estimate_cache[:] = estimates

    def _compute_estimates(self, executor: Executor | None) -> Generator[WindowEstimate]:
        """Yield each step's estimate in order. Workers prefetch a bounded number of batches."""
        step_count, asset_count = len(self.rebalance_rows), len(self.data.symbols.universe)
        batch_size = (
            max(min(_BATCH_CELL_COUNT // asset_count**2, step_count // _MAX_PENDING_BATCH_COUNT), 1)
            if executor
            else 1
        )
        batches = [
            range(first_step, min(first_step + batch_size, step_count))
            for first_step in range(0, step_count, batch_size)
        ]
        with closing(
            map_shared(
                _estimate_batch, self, batches, executor, max_pending_count=_MAX_PENDING_BATCH_COUNT
            )
        ) as results:
            for batch in results:
                yield from batch


def _estimate_batch(schedule: Schedule, steps: range) -> list[WindowEstimate]:
    estimates = []
    for step in steps:
        with schedule.prefix_step_errors(step):
            estimates.append(schedule.estimate_step(step))
    return estimates


def find_listed_rows(
    data: BacktestData, listed_dates: Iterable[Any]
) -> tuple[pd.DatetimeIndex, IntArray]:
    """Return the sorted `listed_dates`, and the last row on or before each, or −1."""
    dates = pd.DatetimeIndex(
        sorted(parse_date(date, "backtest.rebalance") for date in listed_dates)
    )
    return dates, data.dates.searchsorted(dates, side="right") - 1


def _find_rebalance_rows(
    data: BacktestData, rebalance: object, view_change_rows: IntArray
) -> IntArray:
    """Return the last row on or before each listed date, or else the last row of each period.

    With a period, `view_change_rows` are added.
    """
    location = "backtest.rebalance"
    if isinstance(rebalance, (Sequence, pd.Index, np.ndarray)) and not isinstance(rebalance, str):
        rows = np.unique(find_listed_rows(data, rebalance)[1])
    else:
        period = parse_period(rebalance, location)
        native_period = data.history.frequency.native_period
        if list(PERIOD_ADJECTIVES).index(period) < list(PERIOD_ADJECTIVES).index(native_period):
            adjective = PERIOD_ADJECTIVES[native_period]
            raise InputError(
                f"the prices are {adjective}, so rebalance={rebalance!r} is too frequent. Set "
                f'rebalance="{adjective}".',
                location,
            )
        rows = (
            np.arange(len(data.dates))
            if period == native_period
            else find_last_rows(data.dates, period)
        )
        rows = np.union1d(rows, view_change_rows)
    # The last date has no subsequent return, so it cannot be a rebalance date.
    rows = rows[(rows >= 0) & (rows < len(data.dates) - 1)]
    if not len(rows):
        raise InputError(
            "no rebalance date is within the date range of the prices. Rebalance more frequently.",
            location,
        )
    return rows

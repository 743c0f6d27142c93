"""`backtest`, the entry point of a walk-forward backtest."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Unpack

import pandas as pd

from blacklitterman.backtesting.data import BacktestData
from blacklitterman.backtesting.engine import BacktestEngine, build_full_market, run_engines
from blacklitterman.backtesting.options import BacktestOptions, Caps, resolve_backtest_options
from blacklitterman.backtesting.result import Backtest, BacktestCore
from blacklitterman.backtesting.schedule import Schedule
from blacklitterman.backtesting.view_schedule import ViewSchedule
from blacklitterman.model.inference import Views


def backtest(
    prices: pd.DataFrame,
    caps: Caps,
    views: Views = (),
    *,
    executor: Executor | None = None,
    **options: Unpack[BacktestOptions],
) -> Backtest:
    """Run a walk-forward backtest of dated views.

    Each rebalance uses only the `window` of prices up to its date, and the latest caps known then.

    Parameters
    ----------
    prices : pandas.DataFrame
        Total-return prices, date × asset.
    caps : pandas.DataFrame, mapping, "equal" or "risk_parity"
        Market caps or benchmark weights, date × asset. Undated weights require `fixed_mix`.
    views : str, View or a sequence of them, default ()
        Each view is active from its ``start`` to its ``end``.
    executor : concurrent.futures.Executor, optional
        Estimates the covariances in parallel. It does not change the result.
    mandate : Mandate, default Mandate()
        The constraints and trading costs of every rebalance.
    objective : Objective, optional
        As in `optimize`.
    predictive : bool, default False
        As in `optimize`.
    rebalance : str or sequence of dates, default "monthly"
        "daily", "weekly", "monthly", "quarterly" or "yearly", for the last date of each period.
        A listed date without prices moves back to the last date with prices.
    window : str, int or None, default "3y"
        The estimation window, as a duration or a count of returns. None is an expanding window.
    start, end : date or str, optional
        The date range. The first rebalance is the first from `start` with a full window and caps.
    fixed_mix : bool, default False
        Whether undated `caps` are a policy mix that applied throughout.
    risk_free : float, str or pandas.Series, optional
        The annual cash rate, constant or by date. Required if the portfolio holds cash.
    **options
        ``sharpe_ratio``, ``prior_returns``, ``estimator``, ``base_currency`` and the other keywords
        of `Market.from_prices`, except ``as_of``.

    Returns
    -------
    Backtest
        The weights, the returns and the performance of each view.

    Raises
    ------
    InputError
        If an input is invalid, or the portfolio loses all of its value.
    InfeasibleError
        If no portfolio satisfies `mandate` on a rebalance date. The message names the date.

    Examples
    --------
    >>> view = bl.View("A beats B by 3%", start="2020-01-01")
    >>> bl.backtest(prices, caps, [view], window="2y").summary()
    """
    resolved_options = resolve_backtest_options(options)
    data = BacktestData.from_inputs(prices, caps, resolved_options)
    view_schedule = ViewSchedule.from_views(views, build_full_market(data, resolved_options))
    schedule = Schedule.from_data(data, resolved_options, view_schedule.find_change_rows(data))
    schedule = replace(schedule, data=data.validate_data_quality([schedule]))
    schedule = schedule.enable_estimate_cache()
    engine = BacktestEngine(schedule, resolved_options, view_schedule)
    run_engines(schedule, [engine], executor)
    if engine.error is not None:
        raise engine.error
    engine.validate_cash_rate()
    return Backtest(BacktestCore(engine))

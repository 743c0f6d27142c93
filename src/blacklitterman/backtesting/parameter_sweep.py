"""`sweep`, which runs a backtest for each combination of parameter values."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import pandas as pd

from blacklitterman.backtesting.data import BacktestData
from blacklitterman.backtesting.engine import (
    BacktestEngine,
    build_full_market,
    build_full_problem,
    run_engines,
)
from blacklitterman.backtesting.method import describe_swept_value
from blacklitterman.backtesting.metrics import METRIC_NAMES, compute_engine_metrics
from blacklitterman.backtesting.options import (
    BacktestOptions,
    Caps,
    StrategyOptions,
    resolve_backtest_options,
)
from blacklitterman.backtesting.schedule import Schedule
from blacklitterman.backtesting.view_schedule import ViewSchedule
from blacklitterman.errors import Error, InputError
from blacklitterman.estimation.estimators import ESTIMATOR_BY_OPTION
from blacklitterman.estimation.options import EstimatorOptions
from blacklitterman.formatting.phrases import format_suggestion
from blacklitterman.model.inference import Views
from blacklitterman.model.options import RiskAversionOptions
from blacklitterman.optimization.mandate import MANDATE_OPTIONS
from blacklitterman.parallel.executors import map_shared
from blacklitterman.validation.options import get_declarations
from blacklitterman.validation.size_limits import validate_size

# Runs with equal values of these options have equal covariances, which are estimated once.
_ESTIMATION_KEYS = ("rebalance", "window", *get_declarations(EstimatorOptions))
_BACKTEST_KEYS = (*_ESTIMATION_KEYS, *get_declarations(StrategyOptions))
_SWEEP_KEYS = ("confidence", *_BACKTEST_KEYS, *MANDATE_OPTIONS)
# The options of every run are built in advance, so the grid size must be bounded.
_MAX_RUN_COUNT = 10_000
# Enough batches to keep all the workers of a cluster in use.
_TARGET_BATCH_COUNT = 16
# Bounds a worker's memory, because the engines of a batch run in lockstep.
_MAX_BATCH_RUN_COUNT = 32


class _RunParameters(NamedTuple):
    run_options: BacktestOptions
    confidence: Any


class _SweepInputs(NamedTuple):
    data: BacktestData
    view_schedule: ViewSchedule
    runs: list[_RunParameters]
    start: pd.Timestamp


def sweep(
    prices: pd.DataFrame,
    caps: Caps,
    views: Views = (),
    *,
    over: Mapping[str, Iterable[Any]],
    executor: Executor | None = None,
    **options: Unpack[BacktestOptions],
) -> pd.DataFrame:
    """Run a backtest for each combination of the values in `over`.

    All runs start on the same date, so that their metrics are comparable.

    Parameters
    ----------
    prices, caps, views
        As in `backtest`.
    over : mapping of str to iterable
        The values of each swept option, with at most 10,000 combinations. A key is ``confidence``,
        ``rebalance``, ``window``, ``estimator``, ``half_life``, ``factors``, ``risk_aversion``,
        ``premium``, ``sharpe_ratio``, ``tau``,
        ``mandate``, ``objective``, ``predictive`` or a keyword of `Mandate`.
    executor : concurrent.futures.Executor, optional
        Runs the backtests in parallel. It does not change the result.
    **options
        The keywords of `backtest`, common to all runs.

    Returns
    -------
    pandas.DataFrame
        A row for each run, indexed by its swept values, with the columns of `Backtest.summary` and
        ``error``. A failed run has NaN metrics and its message in ``error``. ``attrs`` holds
        ``start``, ``end``, ``notes`` and the ``descriptions`` of the values for reports.

    Raises
    ------
    InputError
        If an input or a swept value is invalid. This is checked before any run starts.

    Examples
    --------
    >>> bl.sweep(prices, caps, views, over={"confidence": ["25%", "75%"], "window": ["2y", "5y"]})
    """
    base_options, axes = resolve_backtest_options(options), _parse_axes(over)
    data = BacktestData.from_inputs(prices, caps, base_options)
    view_schedule = ViewSchedule.from_views(views, build_full_market(data, base_options))
    for confidence in axes.get("confidence", ()):
        view_schedule.replace_confidence(confidence)
    grid = list(itertools.product(*(range(len(values)) for values in axes.values())))
    runs, runs_by_estimation = [], defaultdict(list)
    descriptions: dict[str, dict[str, str]] = {key: {} for key in axes}
    for run_index, value_indices in enumerate(grid):
        index_by_key = dict(zip(axes, value_indices, strict=True))
        swept_values = {key: axes[key][index] for key, index in index_by_key.items()}
        run_options = _apply_swept_values(base_options, swept_values)
        # This validates the options, so that an invalid value raises before any run starts.
        problem = build_full_problem(data, run_options)
        for key, value in swept_values.items():
            descriptions[key].setdefault(
                str(_to_index_label(value)), describe_swept_value(key, value, run_options, problem)
            )
        runs.append(_RunParameters(run_options, swept_values.get("confidence")))
        runs_by_estimation[tuple(map(index_by_key.get, _ESTIMATION_KEYS))].append(run_index)
    schedules = [
        Schedule.from_data(
            data, runs[run_indices[0]].run_options, view_schedule.find_change_rows(data)
        )
        for run_indices in runs_by_estimation.values()
    ]
    start = _find_common_start(schedules)
    data = data.validate_data_quality([schedule.select_from_date(start) for schedule in schedules])

    batch_size = min(
        math.ceil(len(runs) / _TARGET_BATCH_COUNT) if executor else len(runs), _MAX_BATCH_RUN_COUNT
    )
    batches = [
        batch
        for group in runs_by_estimation.values()
        for batch in itertools.batched(group, batch_size, strict=False)
    ]
    results = map_shared(
        _run_batch, _SweepInputs(data, view_schedule, runs, start), batches, executor
    )
    rows = {run_index: row for result in results for run_index, row in result.items()}
    table = pd.DataFrame(
        [rows[run_index] for run_index in range(len(runs))], columns=[*METRIC_NAMES, "error"]
    )
    labels = [
        [_to_index_label(axes[key][value_indices[axis_index]]) for value_indices in grid]
        for axis_index, key in enumerate(axes)
    ]
    index = pd.MultiIndex.from_arrays(labels, names=list(axes))
    table.index = index if len(axes) > 1 else index.get_level_values(0)
    table.attrs = {
        "start": start,
        "end": data.dates[-1],
        "notes": data.notes,
        "descriptions": descriptions,
    }
    return table


def _parse_axes(over: object) -> dict[str, list[Any]]:
    if not isinstance(over, Mapping) or not over:
        raise InputError(
            f"over must be a non-empty mapping of options to their values, not {over!r}. "
            'For example, use over={"window": ["2y", "5y"]}.',
            "sweep",
        )
    axes = {}
    for key, values in over.items():
        if key not in _SWEEP_KEYS:
            raise InputError(
                f"{key!r} cannot be swept. {format_suggestion(str(key), _SWEEP_KEYS)}", "sweep"
            )
        is_collection = isinstance(values, Iterable) and not isinstance(values, (str, Mapping))
        axes[key] = list(itertools.islice(values, _MAX_RUN_COUNT + 1)) if is_collection else []
        if not axes[key]:
            raise InputError(f"must be a non-empty list of values, not {values!r}.", f"sweep.{key}")
    run_count = math.prod(map(len, axes.values()))
    validate_size(run_count, _MAX_RUN_COUNT, "runs", "Use fewer values in over.", "sweep")
    return axes


def _apply_swept_values(
    base_options: BacktestOptions, swept_values: dict[str, Any]
) -> BacktestOptions:
    """Return `base_options` with the `swept_values` of one run."""
    changes = {key: value for key, value in swept_values.items() if key in _BACKTEST_KEYS}
    # The ways to set the risk aversion are mutually exclusive, so a swept one replaces the base's.
    if swept_values.keys() & (exclusive_options := get_declarations(RiskAversionOptions)):
        changes = dict.fromkeys(exclusive_options) | changes
    if "estimator" in swept_values:
        changes |= {
            key: None
            for key, estimator in ESTIMATOR_BY_OPTION.items()
            if swept_values["estimator"] != estimator
        }
    run_options = resolve_backtest_options({**base_options, **changes})
    mandate_changes = {key: value for key, value in swept_values.items() if key in MANDATE_OPTIONS}
    run_options["mandate"] = replace(run_options["mandate"], **mandate_changes)
    return run_options


def _find_common_start(schedules: list[Schedule]) -> pd.Timestamp:
    """Return the first rebalance date that all `schedules` share."""
    common_dates = schedules[0].dates
    for schedule in schedules[1:]:
        common_dates = common_dates.intersection(schedule.dates)
    if not len(common_dates):
        raise InputError(
            "the runs must share a rebalance date, and they share none. Sweep fewer schedules.",
            "sweep.rebalance",
        )
    return common_dates[0]


def _run_batch(inputs: _SweepInputs, run_indices: tuple[int, ...]) -> dict[int, dict[str, Any]]:
    runs = [inputs.runs[run_index] for run_index in run_indices]
    schedule = Schedule.from_data(
        inputs.data, runs[0].run_options, inputs.view_schedule.find_change_rows(inputs.data)
    ).select_from_date(inputs.start)
    view_schedule = inputs.view_schedule
    engines = [
        BacktestEngine(
            schedule,
            run_options,
            view_schedule if confidence is None else view_schedule.replace_confidence(confidence),
        )
        for run_options, confidence in runs
    ]
    try:
        run_engines(schedule, engines)
    except Error as error:
        return {run_index: {"error": str(error)} for run_index in run_indices}
    return dict(zip(run_indices, map(_build_run_row, engines), strict=True))


def _build_run_row(engine: BacktestEngine) -> dict[str, Any]:
    if engine.error:
        return {"error": str(engine.error)}
    try:
        engine.validate_cash_rate()
    except InputError as error:
        return {"error": str(error)}
    return compute_engine_metrics(engine) | {"error": ""}


def _to_index_label(value: Any) -> Any:
    """Return `value` as an index label."""
    return (
        value if isinstance(value, (str, int, float)) else getattr(value, "__name__", repr(value))
    )

"""The pipeline from a labeled table to annual moments, with a note for each change to the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Message
from blacklitterman.estimation import diagnostics
from blacklitterman.estimation.asset_selection import AssetSelection
from blacklitterman.estimation.currency_conversion import CurrencyConversion, MarketCurrency
from blacklitterman.estimation.currency_options import CurrencySettings
from blacklitterman.estimation.data_quality import (
    compute_coverage,
    find_stale_assets,
)
from blacklitterman.estimation.dated_history import DatedHistory
from blacklitterman.estimation.frequency import Frequency, PeriodReturns
from blacklitterman.estimation.input_checks import validate_prices, validate_returns
from blacklitterman.estimation.last_closes import LastCloses
from blacklitterman.estimation.options import WindowOptions
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.estimation.serial_dependence import (
    SerialDependence,
    build_closing_time_note,
    build_weekly_options,
)
from blacklitterman.estimation.stages import (
    estimate_window,
    find_window_rows,
    parse_estimator,
    prefix_market_errors,
    select_table,
    validate_data_quality,
)
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.dates import Duration
from blacklitterman.validation.options import resolve_options
from blacklitterman.validation.scalars import (
    PERIODS_PER_YEAR,
    UNIT_SCALES,
    parse_bool,
    parse_choice,
)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Annual arithmetic moments of `assets`, with notes on how the data was processed.

    `weights` sum to 1 over `assets`. `mean` is a total return. `start` and `end` are the first and
    last dates used, or None for an undated table. `left_out` holds the input names that are not in
    `assets`.
    """

    assets: pd.Index[Any]
    weights: FloatArray
    covariance: Covariance
    mean: FloatArray
    observations: int
    period: str
    periods_per_year: int
    start: pd.Timestamp | None
    end: pd.Timestamp | None
    notes: tuple[str, ...]
    excluded_names: frozenset[str]
    last_closes: LastCloses | None
    history: ReturnHistory
    currency: MarketCurrency | None


@prefix_market_errors()
def estimate_from_prices(
    prices: pd.DataFrame,
    benchmark: pd.Series[float] | None,
    currency_settings: CurrencySettings | None = None,
    **options: Any,
) -> Estimate:
    """Estimate moments from adjusted prices, date × asset.

    The index of `benchmark` is the universe. None selects all columns, with equal weights.
    """
    return _estimate_from_table(
        prices,
        benchmark,
        resolve_options(WindowOptions, options, ""),
        None,
        False,
        currency_settings,
    )


@prefix_market_errors()
def estimate_from_returns(
    returns: pd.DataFrame,
    benchmark: pd.Series[float] | None,
    *,
    unit: str = "decimal",
    log: bool = False,
    **options: Any,
) -> Estimate:
    """Estimate moments from total returns, date × asset. `log` applies ``exp(r) − 1`` first."""
    unit, log = parse_choice(unit, UNIT_SCALES, "unit"), parse_bool(log, "log")
    return _estimate_from_table(
        returns, benchmark, resolve_options(WindowOptions, options, ""), unit, log
    )


def _estimate_from_table(
    data: object,
    benchmark: pd.Series[float] | None,
    options: WindowOptions,
    unit: str | None,
    log: bool,
    currency_settings: CurrencySettings | None = None,
) -> Estimate:
    """Estimate from returns in `unit`, or from prices if `unit` is None."""
    is_returns, estimator = unit is not None, parse_estimator(options)
    universe = None if benchmark is None else benchmark.index
    notes: list[str] = []
    selection, table = select_table(
        data, universe, options, notes, is_returns=is_returns, estimator=estimator
    )
    full_table = table
    table, history, earlier_returns = _select_window(table, options, unit, log, notes)
    window_table = table.select_rows(slice(history.start_rows[0], None))

    with np.errstate(all="ignore"):
        coverage = compute_coverage(history, earlier_returns)
    stale_issues = find_stale_assets(table, history, coverage)
    is_member = ~(coverage.is_stale | coverage.is_too_short)
    # With equal weights, stale assets are dropped. With explicit weights, they are an error.
    drop_stale = benchmark is None and is_member.any()
    dropped_names = {issue.asset for issue in stale_issues if drop_stale}
    dependence = SerialDependence.from_returns(
        coverage.returns if is_member.all() else np.where(is_member, coverage.returns, np.nan),
        table.names,
        history.frequency,
        selection.known_smoothed_names,
        check_closing_times=options["period"] is None,
    )
    windows = find_window_rows(estimator, history, np.array([0]), np.array([len(history.days)]))
    validate_data_quality(
        selection,
        window_table,
        history.frequency,
        windows - history.start_rows[0],
        notes,
        is_returns=is_returns,
        other_issues=[*stale_issues, *dependence.issues],
        dropped_names=dropped_names,
    )
    if dependence.asynchronous_names:
        note = build_closing_time_note(dependence.asynchronous_names)
        weekly_options = build_weekly_options(options, history.frequency, selection.unsmoothing)
        try:
            estimate = _estimate_from_table(
                data, benchmark, weekly_options, unit, log, currency_settings
            )
        except InputError as error:
            error.message = Message(error.message, "\n", note)
            raise
        return replace(estimate, notes=(note, *estimate.notes))
    if dropped_names:
        notes.append(diagnostics.build_dropped_assets_note(stale_issues))

    member_indices = selection.get_member_indices()[is_member]
    assets = selection.universe.index[member_indices]
    weights = _normalize_weights(benchmark, member_indices, selection)
    # Row-major order makes BLAS rounding independent of the memory layout of the input.
    returns = np.ascontiguousarray(
        coverage.returns if is_member.all() else coverage.returns[:, is_member]
    )
    is_used_period: BoolArray = ~np.isnan(returns).all(axis=1)
    notes += diagnostics.build_window_notes(table, history, coverage, is_member, is_used_period)
    member_names = [selection.universe.names[i] for i in member_indices]
    returns, coefficients = selection.unsmoothing.correct_returns(returns, member_names)
    notes += [*selection.unsmoothing.build_notes(coefficients), *dependence.notes]
    last_closes = None if is_returns else LastCloses.from_tables(full_table, table, is_member)
    currency, dated_history = (
        None,
        DatedHistory.from_table(table, is_member, history, is_returns=is_returns),
    )
    if currency_settings is not None:
        conversion = CurrencyConversion.from_table(currency_settings, selection, table, is_member)
        conversion.validate_rates(history, ~np.isnan(returns), selection.accepted_jump_names)
        returns, weights = (
            conversion.convert_returns(returns, history),
            conversion.convert_weights(weights),
        )
        assert last_closes is not None
        assert dated_history is not None
        prices = make_read_only(conversion.convert_prices(dated_history.values))
        dated_history = replace(dated_history, values=prices)
        currency = conversion.build_market_currency()
        last_closes = last_closes.scale_closes(currency.get_rates(conversion.price_currencies))
        notes += conversion.build_notes()
    moments, _ = estimate_window(
        estimator,
        table,
        history,
        returns,
        weights,
        lambda: assets,
        is_complete=coverage.is_complete,
    )
    if not moments.covariance.diagonal.any():
        raise InputError("every asset has zero variance. Check the input values.", table.location)
    start, end = (
        (None, None)
        if (dates := window_table.dates) is None
        else (dates[0].normalize(), dates[-1].normalize())
    )
    return Estimate(
        assets,
        weights,
        moments.covariance,
        moments.mean,
        moments.observations,
        history.frequency.period,
        history.frequency.periods_per_year,
        start,
        end,
        tuple(notes),
        frozenset(selection.universe.names + selection.columns.names) - set(member_names),
        last_closes,
        ReturnHistory(
            returns,
            history.frequency.periods_per_year,
            dated_history,
        ),
        currency,
    )


def _select_window(
    table: TimeSeriesTable, options: WindowOptions, unit: str | None, log: bool, notes: list[str]
) -> tuple[TimeSeriesTable, PeriodReturns, FloatArray]:
    """Return the table up to `as_of` in decimals, the window's returns, and all earlier returns."""
    window = (
        None if options["window"] is None else Duration.from_setting(options["window"], "window")
    )
    if options["as_of"] is not None:
        table = table.truncate_after(options["as_of"])
    table = table.drop_empty_rows()
    _validate_return_count(len(table.values) - (unit is None), table)
    recent_table = table
    if window is not None and window.days is not None and table.dates is not None:
        window_start_row = table.dates.searchsorted(
            window.subtract_from(table.dates[-1:])[0], side="right"
        )
        recent_table = table.select_rows(
            slice(max(min(int(window_start_row), len(table.values) - 2) - 1, 0), None)
        )
    frequency = Frequency.from_table(recent_table, options["period"])
    if unit is None:
        input_table, history = table, PeriodReturns.from_prices(table, frequency)
    else:
        table = input_table = replace(table, values=table.values * UNIT_SCALES[unit])
        with np.errstate(over="ignore"):
            table = replace(table, values=np.expm1(table.values)) if log else table
        history = PeriodReturns.from_returns(table, frequency)
    earlier_returns = history.returns[:0]
    if window is not None and len(history.days):
        first_period = int(
            history.find_window_starts(window, table.dates, np.array([len(history.days)]))[0]
        )
        if first_period < 0:
            notes.append(f"The {table.location} cover less than the window of {window.text}.")
        first_period = max(first_period, 0)
        earlier_returns = history.returns[:first_period]
        history = history.select_periods(slice(first_period, None))
    _validate_return_count(int((~np.isnan(history.returns).all(axis=1)).sum()), table)
    input_table = input_table.select_rows(slice(history.start_rows[0], None))
    if unit is None:
        validate_prices(input_table)
    else:
        validate_returns(input_table, PERIODS_PER_YEAR[frequency.native_period], unit)
    if options["as_of"] is not None:
        notes += diagnostics.build_early_end_notes(table, history.frequency, options["as_of"])
    return table, history, earlier_returns


def _validate_return_count(return_count: int, table: TimeSeriesTable) -> None:
    if return_count < 2:
        raise InputError(
            f"a covariance requires at least 2 returns, not {max(return_count, 0)}. Use a longer "
            "history or window, or a shorter period.",
            table.location,
        )


def _normalize_weights(
    benchmark: pd.Series[float] | None, member_indices: IntArray, selection: AssetSelection
) -> FloatArray:
    weights = (
        np.ones(len(member_indices))
        if benchmark is None
        else benchmark.to_numpy(float)[member_indices]
    )
    if not weights.any():
        raise InputError(
            f"every weight is zero after excluding {format_list(selection.excluded_names)}. Keep "
            "at least one asset with a nonzero weight.",
            "exclude",
        )
    return weights / weights.sum()

"""The inputs of a backtest: prices, caps and cash rates, validated and aligned to one calendar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from blacklitterman.backtesting.options import BacktestOptions, Caps
from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.asset_selection import AssetSelection
from blacklitterman.estimation.currency_conversion import CurrencyConversion
from blacklitterman.estimation.currency_options import CurrencySettings
from blacklitterman.estimation.data_quality import DataIssue, compute_coverage
from blacklitterman.estimation.frequency import (
    Frequency,
    PeriodReturns,
    find_period_ends,
    forward_fill,
)
from blacklitterman.estimation.input_checks import validate_prices
from blacklitterman.estimation.serial_dependence import (
    SerialDependence,
    build_closing_time_note,
    build_weekly_options,
)
from blacklitterman.estimation.stages import (
    find_window_rows,
    prefix_market_errors,
    select_table,
    validate_data_quality,
)
from blacklitterman.estimation.step_series import (
    MAX_HOLIDAY_DAYS,
    StepSeries,
    find_first_dated_day,
    parse_dated_caps,
)
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.model.benchmark import is_risk_parity, parse_benchmark
from blacklitterman.model.cash_rates import get_max_rate_age_days, parse_cash_rates
from blacklitterman.model.groups import Groups
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.currencies import validate_market_currencies
from blacklitterman.validation.label_matching import match_share_classes
from blacklitterman.validation.labels import LabelIndex, collect_notes
from blacklitterman.validation.scalars import parse_bool

if TYPE_CHECKING:
    from blacklitterman.backtesting.schedule import Schedule

# Three dates give the two returns of one estimate, and a fourth gives one holding period.
_MIN_DATE_COUNT = 4
# Published weights are rounded, so their total is within this fraction of 1 or 100.
_WEIGHT_TOTAL_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class BacktestData:
    """The data of every asset that is in the universe at any date of the backtest.

    The portfolio is valued on `dates`, which are the rows `valuation_rows` of `table`, at the
    forward-filled `prices` (date × asset). Covariances are estimated from `history`, whose period
    may be longer. A NaN cap means that the asset is not in the universe on that date. `price_ages`
    holds the days since each price was observed.
    """

    symbols: SymbolTable
    table: TimeSeriesTable
    selection: AssetSelection
    history: PeriodReturns
    valuation_rows: IntArray
    dates: pd.DatetimeIndex
    days: FloatArray
    prices: FloatArray
    unhedged_prices: FloatArray
    """`prices` without currency hedges, which is what caps move with."""
    price_ages: FloatArray
    caps: StepSeries
    risk_free: StepSeries | None
    notes: tuple[str, ...]
    replaced_frequency: Frequency | None
    """The daily frequency, if asynchronous closing times replaced it with a weekly one."""
    daily_issues: Sequence[DataIssue]
    """The smoothing found in the replaced daily returns, which weekly returns would hide."""
    caps_are_market_values: bool
    """Whether `caps` move with prices between their dates. Weights are targets, and do not."""
    first_dated_cap_day: float
    """The day number before which `caps` appear to be backfilled, or −inf."""
    is_risk_parity: bool
    """Whether each window's covariance determines the benchmark. `caps` are then equal."""
    conversion: CurrencyConversion | None
    """`prices` are already converted. `table`, `history` and `caps` are in local currencies."""

    @cached_property
    def is_halted(self) -> BoolArray:
        """Whether each price is too stale to trade at."""
        return self.price_ages > MAX_HOLIDAY_DAYS

    @classmethod
    def from_inputs(cls, prices: pd.DataFrame, caps: Caps, settings: BacktestOptions) -> Self:
        """Parse and align the inputs. Data quality is checked later, in `validate_data_quality`."""
        prices = match_share_classes(prices, caps)
        notes = collect_notes(
            prices, caps, settings["groups"], settings["risk_free"], settings["fx"]
        )
        cap_series, cap_labels, first_dated_cap_day = _parse_caps(
            caps, parse_bool(settings["fixed_mix"], "backtest.fixed_mix"), notes
        )
        with prefix_market_errors():
            selection, table = select_table(prices, cap_labels, settings, notes, is_returns=False)
        table.require_dates("backtest")
        table = (
            table
            if settings["end"] is None
            else table.truncate_after(settings["end"], "backtest.end")
        ).drop_empty_rows()
        if len(table.values) < _MIN_DATE_COUNT:
            raise InputError(
                f"prices contains {len(table.values)} dates; at least {_MIN_DATE_COUNT} are "
                "required. Use a longer history.",
                "backtest",
            )
        with prefix_market_errors():
            validate_prices(table)
            frequency = Frequency.from_table(table, settings["period"])
        history, replaced_frequency = PeriodReturns.from_prices(table, frequency), None
        daily_issues: Sequence[DataIssue] = ()
        if settings["period"] is None and frequency.period == "day" and len(history.days):
            dependence = _check_serial_dependence(
                history, table, selection, check_closing_times=True
            )
            if dependence.asynchronous_names:
                daily_issues = dependence.issues
                notes.append(build_closing_time_note(dependence.asynchronous_names))
                replaced_frequency, frequency = frequency, Frequency.from_table(table, "week")
                history = PeriodReturns.from_prices(table, frequency)
        use_native_period = frequency.is_regular and frequency.native_period != frequency.period
        days, valuation_rows = find_period_ends(
            table,
            Frequency.from_table(table, frequency.native_period)
            if use_native_period
            else frequency,
        )
        member_indices = selection.get_member_indices()
        universe = LabelIndex.from_labels(
            selection.universe.index[member_indices], "caps", "the backtest"
        )
        groups = Groups.from_input(settings["groups"], universe)
        symbols = SymbolTable(universe, groups, None)
        valuation_prices, source_days = _fill_prices(table.values, days)
        unhedged_prices = hedged_prices = valuation_prices[valuation_rows]
        conversion = None
        if currency := CurrencySettings.from_options(settings, caps, settings["groups"], prices):
            with prefix_market_errors():
                is_member = np.ones(len(universe), bool)
                conversion = CurrencyConversion.from_table(currency, selection, table, is_member)
                hedged_prices, unhedged_prices = (
                    _convert_prices(conversion, valuation_prices, table, is_hedged)[valuation_rows]
                    for is_hedged in (True, False)
                )
            notes += conversion.build_notes()
        else:
            locations = ("backtest.caps", "backtest.prices")
            validate_market_currencies(universe.names, caps, settings["groups"], prices, locations)
        return cls(
            symbols,
            table,
            selection,
            # Row-major order makes each window a contiguous block of memory.
            replace(history, returns=np.ascontiguousarray(history.returns)),
            valuation_rows,
            table.require_dates("backtest")[valuation_rows].normalize(),
            days[valuation_rows],
            hedged_prices,
            unhedged_prices,
            (days[:, None] - source_days)[valuation_rows],
            StepSeries.from_constant(np.ones(len(member_indices)))
            if cap_series is None
            else replace(cap_series, values=cap_series.values[:, member_indices]),
            parse_cash_rates(settings["risk_free"]),
            (*notes, *groups.notes),
            replaced_frequency,
            daily_issues,
            cap_series is not None and not settings["fixed_mix"] and _is_market_value(cap_series),
            first_dated_cap_day,
            is_risk_parity(caps),
            conversion,
        )

    @cached_property
    def first_price_rows(self) -> IntArray:
        """The first row of `prices` at which each asset has had a price."""
        first_rows = ((self.table.values > 0) & (self.table.values < np.inf)).argmax(axis=0)
        return np.searchsorted(self.valuation_rows, first_rows)

    @cached_property
    def is_complete(self) -> bool:
        """Whether `history`, and thus every window, has no missing return and no padding."""
        with np.errstate(all="ignore"):
            return compute_coverage(self.history, self.history.returns[:0]).is_complete

    def compute_caps(self, row: int) -> FloatArray:
        """Return the latest caps at `row`. Market values are scaled by the returns since."""
        cap_row = self.caps.find_rows(self.days[row])
        caps: FloatArray = self.caps.values[cap_row]
        if self.conversion is not None and self.conversion.cap_currencies is not None:
            # Caps that grow with base-currency prices are converted on their own date.
            days = self.caps.days[[cap_row]] if self.caps_are_market_values else self.days[[row]]
            with prefix_market_errors():
                self.conversion.validate_cap_rates(days)
            caps = caps * self.conversion.compute_cap_rates(days)[0]
        if not self.caps_are_market_values or self.caps.days[cap_row] == self.days[row]:
            return caps
        source_row = np.searchsorted(self.days, self.caps.days[cap_row], side="right") - 1
        source_rows = np.minimum(np.maximum(source_row, self.first_price_rows), row)
        prices = self.unhedged_prices
        growth: FloatArray = prices[row] / prices[source_rows, np.arange(len(caps))]
        return caps * growth

    def convert_returns(self, returns: FloatArray, window: PeriodReturns) -> FloatArray:
        """Return the local `returns` of `window`, period × asset, in the base currency."""
        return (
            returns if self.conversion is None else self.conversion.convert_returns(returns, window)
        )

    def validate_cash_rate_age(self, rebalance_rows: IntArray) -> None:
        """Raise InputError if a series of cash rates ends long before the last rebalance."""
        if self.risk_free is None or not np.isfinite(last_day := self.risk_free.days[-1]):
            return
        age_days = self.days[rebalance_rows[-1]] - last_day
        if age_days > get_max_rate_age_days(self.risk_free):
            last_date = f"{pd.Timestamp(last_day, unit='D'):%Y-%m-%d}"
            raise InputError(
                t"the rates must cover the backtest, but they end on {last_date}, "
                t"{f'{age_days:,.0f}'} days before the last rebalance. Add the later rates, or "
                t"set {Setting('end', last_date)} for the backtest.",
                "market.risk_free",
            )

    def adapt_options(self, settings: BacktestOptions) -> BacktestOptions:
        """Return `settings` for the period of `history`, if that replaced daily returns."""
        if self.replaced_frequency is None:
            return settings
        with prefix_market_errors():
            return build_weekly_options(
                settings, self.replaced_frequency, self.selection.unsmoothing
            )

    def validate_data_quality(self, schedules: Sequence[Schedule]) -> Self:
        """Check the data that `schedules` use, and return a copy with the added notes."""
        _validate_cap_dates(
            self.first_dated_cap_day, min(schedule.dates[0] for schedule in schedules)
        )
        period_count = len(self.history.days)
        first_period = min(schedule.start_periods[0] for schedule in schedules)
        first_row = self.history.start_rows[first_period]
        windows = []
        for schedule in schedules:
            # The last holding period is in no estimate, so one more window is moved to cover it.
            starts, stops = schedule.start_periods, schedule.stop_periods
            final_start = min(starts[-1] + period_count - stops[-1], stops[-1] - 1)
            starts, stops = np.append(starts, final_start), np.append(stops, period_count)
            windows.append(
                find_window_rows(
                    schedule.estimator, self.history, np.minimum(starts, stops - 1), stops
                )
            )
        dependence = _check_serial_dependence(
            self.history.select_periods(slice(first_period, None)),
            self.table,
            self.selection,
            check_closing_times=False,
        )
        notes, unsmoothing = list(self.notes), self.selection.unsmoothing
        with prefix_market_errors():
            validate_data_quality(
                self.selection,
                self.table.select_rows(slice(first_row, None)),
                self.history.frequency,
                np.hstack(windows) - first_row,
                notes,
                is_returns=False,
                other_issues=[*self.daily_issues, *dependence.issues],
            )
            if self.conversion is not None:
                self.conversion.validate_price_rates(self.table.values, first_row)
                window = self.history.select_periods(slice(first_period, None))
                self.conversion.validate_rates(
                    window, ~np.isnan(window.returns), self.selection.accepted_jump_names
                )
        coefficients = {
            name: value
            for name, value in unsmoothing.coefficients.items()
            if name in self.table.names
        }
        return replace(
            self, notes=(*notes, *unsmoothing.build_notes(coefficients), *dependence.notes)
        )


def _check_serial_dependence(
    history: PeriodReturns,
    table: TimeSeriesTable,
    selection: AssetSelection,
    *,
    check_closing_times: bool,
) -> SerialDependence:
    """Test all of `history` once: closing times and appraisal are known in advance of any date."""
    with np.errstate(all="ignore"):
        returns = compute_coverage(history, history.returns[:0]).returns
    return SerialDependence.from_returns(
        returns,
        table.names,
        history.frequency,
        selection.known_smoothed_names,
        check_closing_times=check_closing_times,
    )


def _validate_cap_dates(first_dated_day: float, first_rebalance: pd.Timestamp) -> None:
    """Raise InputError if a rebalance uses caps that appear to be copied from a later date."""
    if np.isfinite(first_dated_day) and first_rebalance < (
        date := pd.Timestamp(first_dated_day, unit="D")
    ):
        raise InputError(
            t"the weights do not change until {date:%Y-%m-%d} and change regularly afterwards, so "
            t"the earlier caps appear to be backfilled, which would introduce look-ahead bias. Set "
            t"{Setting('start', f'{date:%Y-%m-%d}')} for the backtest. If these weights were the "
            t"policy mix until then, set {Setting('fixed_mix', True)}.",
            "backtest.caps",
        )


def _is_market_value(caps: StepSeries) -> bool:
    """Return whether `caps` are neither weights that total 1 or 100 nor flags of membership."""
    totals = np.nansum(caps.values, axis=1)
    is_weights = any(
        np.allclose(totals, total, rtol=_WEIGHT_TOTAL_TOLERANCE) for total in (1.0, 100.0)
    )
    positive_caps = np.where(caps.values > 0, caps.values, np.nan)
    is_unequal = np.fmax.reduce(positive_caps, axis=1) > np.fmin.reduce(positive_caps, axis=1)
    return not is_weights and bool(is_unequal.any())


def _fill_prices(prices: FloatArray, days: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return forward-filled prices, and the day number of each one's source row.

    Rows before an asset's first price get the placeholder 1, because the asset is not held then.
    """
    is_valid = (prices > 0) & (prices < np.inf)
    if is_valid.all():
        return prices, np.broadcast_to(days[:, None], prices.shape)
    filled_prices, source_days = forward_fill(np.where(is_valid, prices, np.nan), days)
    return np.nan_to_num(filled_prices, nan=1.0), source_days


def _convert_prices(
    conversion: CurrencyConversion,
    filled_prices: FloatArray,
    table: TimeSeriesTable,
    is_hedged: bool,
) -> FloatArray:
    """Return filled base-currency prices. Rows that no rate covers are validated as unused."""
    is_listed = np.logical_or.accumulate(table.values > 0)
    prices = conversion.convert_prices(
        np.where(is_listed, filled_prices, np.nan), is_hedged=is_hedged
    )
    return _fill_prices(prices, conversion.days)[0]


def _parse_caps(
    caps: Caps, fixed_mix: bool, notes: list[str]
) -> tuple[StepSeries | None, pd.Index | None, float]:
    """Return the caps and their labels (None for equal weights), and the first day to use them."""
    if isinstance(caps, pd.DataFrame) and "weight" not in caps.columns:
        series, labels = parse_dated_caps(caps, notes)
        first_dated_day = find_first_dated_day(series)
        if fixed_mix and first_dated_day == -np.inf:
            raise InputError(
                t"{Setting('fixed_mix', True)} requires constant weights, but caps is a table by "
                t"date. Remove fixed_mix.",
                "backtest.fixed_mix",
            )
        reason = "The table has the same weights on every date, so it is undated. "
    elif (weights := parse_benchmark(caps)) is None:  # type: ignore[arg-type]
        return None, None, -np.inf
    else:
        series, labels = StepSeries.from_constant(np.asarray(weights, dtype=float)), weights.index
        first_dated_day, reason = np.inf, ""
    if first_dated_day == np.inf and not fixed_mix:
        raise InputError(
            t"undated caps would introduce look-ahead bias, because the largest assets today are "
            t'those that performed best. {reason}Provide the caps of each date, or "equal". If '
            t"these weights are a policy mix that applied throughout, set "
            t"{Setting('fixed_mix', True)} for the backtest.",
            "backtest.caps",
        )
    return series, labels, -np.inf if fixed_mix else first_dated_day

"""The notes of a backtest."""

from collections.abc import Iterator

import numpy as np

from blacklitterman.backtesting.engine import BacktestEngine
from blacklitterman.backtesting.schedule import find_listed_rows
from blacklitterman.estimation.data_quality import MAX_STALE_DAYS
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.prior_mean import has_stated_returns
from blacklitterman.model.views.scores import ScoresView
from blacklitterman.validation.dates import parse_date

# A listed rebalance date may move back over a long weekend without a note.
_MAX_SILENT_SHIFT_DAYS = 4


def build_backtest_notes(engine: BacktestEngine) -> tuple[str, ...]:
    """Return the notes on the views, the universe and the data, in that order."""
    return (
        *_build_view_notes(engine),
        *_build_universe_notes(engine),
        *_build_data_notes(engine),
        *engine.schedule.data.notes,
    )


def _build_view_notes(engine: BacktestEngine) -> Iterator[str]:
    if engine.view_schedule is None:
        return
    labels, dates = engine.view_schedule.labels, engine.schedule.dates
    views = engine.view_schedule.views
    if undated_labels := [
        repr(labels[view_index])
        for view_index in np.flatnonzero(np.isinf(engine.view_schedule.start_days))
        if not (isinstance(kind := views[view_index]._kind, ScoresView) and kind.is_dated)
    ]:
        yield (
            "Views with no start date apply from the first rebalance, and may reflect hindsight. "
            f"Date each from the day it was adopted: {format_list(undated_labels, 3)}."
        )
    lapse_descriptions = [
        f"{labels[view_index]!r} (from {dates[steps[0]]:%Y-%m-%d}, "
        f"on {len(steps):,} of the rebalances)"
        for view_index, steps in engine.lapsed_steps.items()
    ]
    if lapse_descriptions:
        yield (
            "Lapsed while an asset that it names was out of the universe: "
            f"{format_list(lapse_descriptions, 5)}."
        )
    used_indices = set(engine.lapsed_steps).union(*(s.view_indices for s in engine.view_snapshots))
    if unused_labels := [
        repr(label) for view_index, label in enumerate(labels) if view_index not in used_indices
    ]:
        yield f"Not live on any rebalance date, and so never used: {format_list(unused_labels, 3)}."


def _build_universe_notes(engine: BacktestEngine) -> Iterator[str]:
    is_member, dates = engine.is_member, engine.schedule.dates.date
    names = engine.schedule.data.symbols.universe.names

    # An event is a (step, asset index) pair. A change of membership is dated by its later step.
    removals = np.argwhere(is_member[:-1] & ~is_member[1:]) + np.array([1, 0])
    additions = np.argwhere(~is_member[:-1] & is_member[1:]) + np.array([1, 0])
    for events, description in (
        (removals.tolist(), "Left the universe, and any holding was sold at its last price"),
        (additions.tolist(), "Entered the universe, once there was a cap and enough history"),
        (engine.skipped_trades, "Had no recent price on a rebalance date, and so kept its tilt"),
        (engine.stale_trades, "Traded at a stale price, as the mandate could not be met otherwise"),
    ):
        if events:
            event_labels = (f"{names[asset_index]} ({dates[step]})" for step, asset_index in events)
            yield f"{description}: {format_list(event_labels, 5)}."
    if riskless_names := [names[asset_index] for asset_index in sorted(engine.riskless_indices)]:
        yield f"Treated as riskless while the price never moved: {format_list(riskless_names, 5)}."
    if excluded_names := [
        names[asset_index] for asset_index in np.flatnonzero(~is_member.any(axis=0))
    ]:
        yield (
            "Never had both a cap and enough live prices at a rebalance: "
            f"{format_list(excluded_names, 5)}."
        )


def _build_data_notes(engine: BacktestEngine) -> Iterator[str]:
    schedule, data, start = engine.schedule, engine.schedule.data, engine.options["start"]
    first_date, days = schedule.dates[0], data.days[schedule.rebalance_rows]
    max_period_days = max(np.diff(days, append=data.days[-1]).max(), MAX_STALE_DAYS)
    cash_rates = data.risk_free
    requirements = (
        ", caps and cash rates" if cash_rates and np.isfinite(cash_rates.days[0]) else " and caps"
    )
    if (
        start is not None
        and (first_date - parse_date(start, "backtest.start")).days > max_period_days
    ):
        yield f"The first rebalance with a whole window{requirements} is on {first_date:%Y-%m-%d}."
    yield from _build_date_notes(engine)
    if has_stated_returns(engine.options):
        yield (
            "The stated returns define the prior at every rebalance, and the views' equilibrium "
            f"figures are that prior's. Unless the returns were known on {first_date:%Y-%m-%d}, "
            "the result has look-ahead bias."
        )
    cap_age_days = days - data.caps.days[data.caps.find_rows(days)]
    if max_period_days < cap_age_days.max() < np.inf and not engine.options["fixed_mix"]:
        treatment = (
            "They were scaled by the returns since, which omits later changes of membership."
            if data.caps_are_market_values
            else "They are target weights, so the benchmark was reset to them."
        )
        yield (
            f"The benchmark's data were up to {cap_age_days.max():,.0f} days old on a rebalance "
            f"date. {treatment}"
        )
    if engine.imputed_window_count:
        yield (
            f"In {engine.imputed_window_count:,} of {len(days):,} windows, some assets' missing "
            "returns were inferred from the others'. A holding with a blank price is "
            "valued at its last one."
        )


def _build_date_notes(engine: BacktestEngine) -> Iterator[str]:
    """Yield a note on the listed rebalance dates that moved back for lack of prices."""
    rebalance, dates = engine.options["rebalance"], engine.schedule.data.dates
    if isinstance(rebalance, str):
        return
    requested_dates, rows = find_listed_rows(engine.schedule.data, rebalance)
    shift_descriptions = [
        f"{date:%Y-%m-%d} to {dates[row]:%Y-%m-%d}"
        for date, row in zip(requested_dates, rows.tolist(), strict=True)
        if row in engine.schedule.rebalance_rows
        and (date - dates[row]).days > _MAX_SILENT_SHIFT_DAYS
    ]
    if shift_descriptions:
        yield (
            f"Rebalances moved back to the last date with prices, and use the views that were "
            f"live then: {format_list(shift_descriptions, 3)}."
        )

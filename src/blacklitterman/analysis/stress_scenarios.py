"""The assets' returns in a stress test: a regression on shocks, or a replay of the history."""

import datetime
from dataclasses import dataclass

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.dated_history import DatedHistory
from blacklitterman.formatting.numbers import format_percent, format_setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.market import Market
from blacklitterman.model.symbols import ParseError, Symbol
from blacklitterman.model.views.builder import Leg, RowBuilder
from blacklitterman.model.views.parser import KEYWORDS
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.covariance import Covariance, DenseCovariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.dates import parse_date
from blacklitterman.validation.labels import ByName, parse_labels, split_items
from blacklitterman.validation.scalars import parse_rate

_KEYWORDS = {name: symbol for name, symbol in KEYWORDS.items() if symbol.kind == "market"}
# A shock that the regression misses by more than this contradicts the others.
_SHOCK_TOLERANCE = 1e-8
# The factor by which a price must move in one period to resemble an unadjusted split.
_MIN_JUMP_RATIO = 1.4


@dataclass(frozen=True, eq=False)
class StressScenario:
    """The return of each asset. Either `shocks` or the dates of the two closes are set."""

    returns: FloatArray
    label: str
    description: str
    notes: tuple[str, ...]
    shocks: dict[str, float] | None = None
    start: datetime.date | None = None
    end: datetime.date | None = None


@single_threaded_numpy_blas
def apply_shocks(market: Market, covariance: Covariance, shocks: ByName) -> StressScenario:
    """Return the expected returns ΣP'(PΣP')⁻¹s, conditional on the shocks Pr = s."""
    labels, values = split_items(shocks, "shocks")
    if not len(values):
        message = (
            t"shocks is empty. Set at least one, as in {Setting('shocks', {'market': '-30%'})}."
        )
        raise InputError(message, "shocks")
    names, builder = parse_labels(labels, "shocks"), RowBuilder(market)
    for name, value in zip(names, values, strict=True):
        if (shock := parse_rate(value, f"shocks.{name}")) < -1:
            raise InputError(
                f"a return cannot be below -100%, but this is {format_setting(shock)}. Use a "
                "smaller loss.",
                f"shocks.{name}",
            )
        builder.add_row([(_build_shocked_leg(builder, name), 1.0)], shock)
    picks, targets = builder.build_matrices()
    pick_covariance = np.ascontiguousarray(covariance.cross_covariance(picks, picks))
    multipliers = DenseCovariance(pick_covariance).solve(targets)
    returns = covariance.matvec(multipliers @ picks)
    if len(missed_rows := np.flatnonzero(np.abs(picks @ returns - targets) > _SHOCK_TOLERANCE)):
        raise InputError(
            f"no returns satisfy the shocks on {format_list(names[i] for i in missed_rows)}: one "
            "is determined by the others, or has no variance. Remove one of them.",
            "shocks",
        )
    shock_by_name = dict(zip(names, targets.tolist(), strict=True))
    label = format_list(
        (
            f"{name} {'+' * (shock > 0)}{format_setting(shock)}"
            for name, shock in shock_by_name.items()
        ),
        4,
    )
    distance = max(float(multipliers @ targets), 0.0) ** 0.5
    description = (
        f"{label}, a move of {distance:,.1f} annual standard deviations. The other returns "
        "follow by regression."
    )
    notes = []
    if impossible := market.assets[returns < -1 - _SHOCK_TOLERANCE].tolist():
        notes.append(
            f"The regression is linear, and gives {format_list(impossible)} a loss of over 100%."
        )
    return StressScenario(make_read_only(returns), label, description, tuple(notes), shock_by_name)


def _build_shocked_leg(builder: RowBuilder, name: str) -> Leg:
    """Return the portfolio that a view on `name` would pick."""
    core = builder.market._core
    try:
        if name in core.universe.positions:
            return builder.build_leg([core.symbols.resolve_name(name, "shocks")])
        subject: list[Symbol] = core.symbols.parse_subject(name, 0, len(name), _KEYWORDS)
        return builder.build_leg(subject)
    except ParseError as error:
        raise InputError(error.format_message(), "shocks") from None
    except InputError:
        raise InputError(
            f"no portfolio represents {name!r}: it is a numeric column, a group without market "
            "weight, a basket with a factor, or a factor that the others determine. Shock assets "
            "instead.",
            "shocks",
        ) from None


@single_threaded_numpy_blas
def replay_history(
    market: Market, covariance: Covariance, start: object, end: object
) -> StressScenario:
    """Return the total returns between two dates. An asset without data follows by regression."""
    return_history = market._core.scenario_source.history
    if return_history is None or (history := return_history.dated) is None:
        raise InputError(
            "a replay needs a market that was estimated from dated prices or returns, and this "
            "one was not. Use shocks in place of start and end.",
            "start",
        )
    start_date = parse_date(start, "start")
    end_date = history.dates[-1].normalize() if end is None else parse_date(end, "end")
    start_row, end_row = _find_rows(history, start_date, end_date)
    # Row -1 is the close before the first return, whose date the table does not have.
    start_date = history.dates[start_row].normalize() if start_row >= 0 else start_date
    end_date = history.dates[end_row].normalize()
    label = f"{start_date:%Y-%m-%d} to {end_date:%Y-%m-%d}"
    returns, notes = history.compute_total_returns(start_row, end_row), []
    if (is_missing := np.isnan(returns)).all():
        raise InputError(f"no asset has data from {label}. Use other dates.", "start")
    if is_missing.any():
        observed, multipliers = np.flatnonzero(~is_missing), np.zeros(len(returns))
        multipliers[observed] = covariance.take(observed).solve(returns[observed])
        returns = np.where(is_missing, np.maximum(covariance.matvec(multipliers), -1), returns)
        notes.append(
            f"The history does not cover these dates for {format_list(market.assets[is_missing])} "
            f"({format_percent(market._core.weights[is_missing].sum())} of the market). Those "
            "returns are estimated by regression on the other assets'."
        )
    if start_row < history.first_validated_row:
        growth = history.compute_unvalidated_growth(start_row, end_row)
        has_jump = ((growth > _MIN_JUMP_RATIO) | (growth < 1 / _MIN_JUMP_RATIO)).any(axis=0)
        if has_jump.any():
            notes.append(
                f"{format_list(market.assets[has_jump])} moved by over {_MIN_JUMP_RATIO}× in one "
                "period before the estimation window, where the data quality checks do not "
                "apply. Check for an unadjusted split."
            )
    description = f"The history from {label} is replayed, without rebalancing."
    return StressScenario(
        make_read_only(returns),
        label,
        description,
        tuple(notes),
        None,
        start_date.date(),
        end_date.date(),
    )


def _find_rows(history: DatedHistory, start: pd.Timestamp, end: pd.Timestamp) -> tuple[int, int]:
    """Return the rows of the last closes on or before `start` and `end`."""
    first_date, last_date = history.dates[0].normalize(), history.dates[-1].normalize()
    max_period_days = history.max_period_days
    is_start_covered = (first_date - start).days <= (max_period_days if history.is_returns else 0)
    for parameter, date, is_covered in (
        ("start", start, is_start_covered and start < last_date),
        ("end", end, (end - last_date).days < max_period_days),
    ):
        if not is_covered:
            raise InputError(
                f"the market's history runs from {first_date:%Y-%m-%d} to {last_date:%Y-%m-%d}, "
                f"so a replay cannot {parameter} on {date:%Y-%m-%d}. Use dates in that range, or a "
                "longer history.",
                parameter,
            )
    start_row, end_row = history.find_row(start), history.find_row(end)
    if end_row <= start_row:
        raise InputError(
            f"the history has no close after start ({start:%Y-%m-%d}) and on or before end "
            f"({end:%Y-%m-%d}). Use a later end.",
            "end",
        )
    return start_row, end_row

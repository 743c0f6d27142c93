"""The sentences that interpret a `Backtest`. Each follows the compound returns."""

import math
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.backtesting.metrics import (
    ReturnGap,
    compute_compound_return,
    compute_return_gap,
)
from blacklitterman.formatting.numbers import MIN_DISPLAYED_VALUE, format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.prior_mean import has_stated_returns
from blacklitterman.optimization.mandate import DEFAULT_MANDATE

if TYPE_CHECKING:
    from blacklitterman.backtesting.result import Backtest

# The conventional level of a two-sided test.
_SIGNIFICANCE_LEVEL = 0.05
# A sampled contribution is ranked only if it is this many standard errors from the next.
_MIN_RANK_Z_SCORE = 2


def describe_benchmark_gap(result: Backtest) -> str:
    """Return the compound return against the benchmark's, with its test if there is no view."""
    engine = result._core.engine
    ledger, benchmark = engine.ledger, engine.benchmark_ledger
    gap = compute_return_gap(ledger, benchmark, engine.years)
    return_text = format_percent(compute_compound_return(ledger.returns, engine.years), 2)
    if abs(gap.value) < MIN_DISPLAYED_VALUE:
        return f"The portfolio matched the benchmark, at {return_text} a year."
    final_gap = np.prod((1 + ledger.returns) / (1 + benchmark.returns)) - 1
    verb, side = ("beat", "ahead") if gap.value > 0 else ("trailed", "behind")
    text = (
        f"The portfolio {verb} the benchmark by {format_percent(abs(gap.value), 2)} a year, and "
        f"ended {format_percent(abs(final_gap), 1 if abs(final_gap) >= 0.01 else 2)} {side}."
    )
    if engine.view_snapshots:
        return text
    return (
        f"{text} No view was in force, so that is the effect of {_list_other_causes(result)}. "
        + (_describe_significance(gap))
    )


def describe_view_effect(result: Backtest) -> str:
    """Return what the views added and whether that could be luck, or "" if none was active."""
    engine, no_views = result._core.engine, result._core.baseline_engines["no_views"]
    if not engine.view_snapshots:
        return ""
    if no_views.error:
        return "What the views added cannot be measured, because the process fails without them."
    subject, pronoun = (
        ("The view", "it") if len(result._core.view_labels) == 1 else ("The views", "them")
    )
    gap = compute_return_gap(engine.ledger, no_views.ledger, engine.years)
    baseline = f"the same process without {pronoun}"
    if abs(gap.value) < MIN_DISPLAYED_VALUE:
        return f"{subject} added nothing: {baseline} had the same return."
    verb, preposition = ("added", "to") if gap.value > 0 else ("subtracted", "from")
    return (
        f"{subject} {verb} {format_percent(abs(gap.value), 2)} a year {preposition} the return of "
        f"{baseline}. {_describe_significance(gap)}"
    )


def describe_causes(result: Backtest) -> str:
    """Return the gap that remains without views, the best and worst view, and any hindsight."""
    engine, no_views = result._core.engine, result._core.baseline_engines["no_views"]
    if not engine.view_snapshots or engine.view_schedule is None or no_views.error:
        return ""
    sentences = []
    gap = compute_return_gap(no_views.ledger, engine.benchmark_ledger, engine.years).value
    if abs(gap) >= MIN_DISPLAYED_VALUE:
        sentences.append(
            f"Without views, the portfolio would have {'beaten' if gap > 0 else 'trailed'} the "
            f"benchmark by {format_percent(abs(gap), 2)} a year: the net effect of "
            f"{_list_other_causes(result)}."
        )
    sentences += [_describe_extreme_view(result, sign) for sign in (1, -1)]
    contributions = result._core.attribution.contributions.sum(axis=0)
    if (np.isinf(engine.view_schedule.start_days) & (contributions >= MIN_DISPLAYED_VALUE)).any():
        sentences.append("The gain of a view with no start date may reflect hindsight.")
    return " ".join(filter(None, sentences))


def _describe_significance(gap: ReturnGap) -> str:
    if math.isnan(gap.p_value):
        return "There are too few returns to distinguish that from luck."
    assessment = "is unlikely to be" if gap.p_value < _SIGNIFICANCE_LEVEL else "could be"
    frequency = (
        "under 1%" if gap.p_value < 0.01 else format_percent(gap.p_value, int(gap.p_value < 0.1))
    )
    return (
        f"That {assessment} luck: chance alone gives a gap as large {frequency} of the time "
        f"(standard error {format_percent(gap.standard_error, 2)})."
    )


def _describe_extreme_view(result: Backtest, sign: int) -> str:
    """Name the view with the largest contribution of that `sign`, if its rank is established."""
    attribution, view_schedule = result._core.attribution, result._core.engine.view_schedule
    if view_schedule is None or len(view_schedule.views) < 2 or attribution.error:
        return ""
    # The standard errors exclude the error of splitting a group.
    if attribution.group_count:
        return ""
    values = sign * attribution.contributions.sum(axis=0)
    first, second = np.argsort(-values, kind="stable")[:2]
    margin = _MIN_RANK_Z_SCORE * math.hypot(*attribution.standard_errors[[first, second]])
    if values[first] - max(values[second], 0.0) < max(margin, MIN_DISPLAYED_VALUE):
        return ""
    return (
        f"View {first + 1} ({view_schedule.views[first].label}) "
        f"{'added' if sign > 0 else 'subtracted'} the most, {format_percent(values[first], 2)} "
        "a year."
    )


def _list_other_causes(result: Backtest) -> str:
    """Return the settings that can move a portfolio without views from the benchmark."""
    problem, options = result._core.full_problem, result._core.engine.options
    causes = {
        "its stated prior returns": has_stated_returns(options),
        "its objective": not problem.objective._is_default or problem.predictive,
        "its limits": any(
            getattr(problem.mandate, item.parameter) != getattr(DEFAULT_MANDATE, item.parameter)
            for item in problem.constraints
        ),
        "trading costs": problem.cost is not None,
    }
    return format_list([cause for cause, applies in causes.items() if applies] or ["its mandate"])

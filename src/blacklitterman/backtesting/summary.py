"""The text and tables of a `Backtest`, for the terminal, notebooks and the report."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.backtesting.attribution import ViewAttribution
from blacklitterman.backtesting.ledger import TotalLossError
from blacklitterman.backtesting.score_performance import build_coefficient_tables
from blacklitterman.backtesting.verdict import (
    describe_benchmark_gap,
    describe_causes,
    describe_view_effect,
)
from blacklitterman.errors import Error, InfeasibleError
from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_count

if TYPE_CHECKING:
    from blacklitterman.backtesting.result import Backtest

STRATEGY_TITLES = {
    "portfolio": "Portfolio",
    "no_views": "No views",
    "benchmark": "Benchmark",
    "equal_weights": "Equal weights",
    "mean_variance": "Mean-variance",
}
_METRIC_TITLES = {
    "return": "Compound return",
    "volatility": "Volatility",
    "drawdown": "Maximum drawdown",
    "active_return": "Active return",
    "predicted_tracking_error": "Tracking error, predicted",
    "tracking_error": "Tracking error, realised",
    "information_ratio": "Information ratio",
    "information_ratio_error": "Its standard error",
    "turnover": "Turnover, one-way",
    "costs": "Costs",
}
_OUTCOME_TITLES = {
    "forecast": "Forecast",
    "equilibrium": "Equilibrium",
    "outcome": "Outcome",
    "hit_rate": "Hit rate",
}
# Any other percentage has one decimal place.
_DECIMAL_PLACES = {
    "return": 2,
    "active_return": 2,
    "costs": 2,
    "contribution": 2,
    "turnover": 0,
    "hit_rate": 0,
}


def format_metric(name: str, value: float) -> str:
    """Format `value` as the metric `name`. NaN gives an empty string."""
    if math.isnan(value):
        return ""
    if name.startswith("information_ratio"):
        return f"{round(value, 2) + 0.0:.2f}"
    is_signed = name in ("active_return", "contribution")
    return format_percent(value, _DECIMAL_PLACES.get(name, 1), signed=is_signed)


def format_backtest_headline(result: Backtest) -> str:
    """Return a sentence with the rebalance count, the asset count and the date range."""
    engine = result._core.engine
    dates, asset_counts = engine.schedule.dates, engine.is_member.sum(axis=1)
    min_count, max_count = asset_counts.min(), asset_counts.max()
    count_range = f"{min_count:,} to {max_count:,}" if min_count < max_count else f"{max_count:,}"
    return (
        f"{format_count(len(dates), 'rebalance')} of {count_range} assets, held from "
        f"{dates[0]:%Y-%m-%d} to {result._core.return_dates[-1]:%Y-%m-%d} "
        f"({result.years:.1f} years)."
    )


def build_metrics_table(result: Backtest) -> TableBlock:
    """Return a table with a row for each metric and a column for each strategy."""
    core, summary = result._core, result.summary()
    names = list_displayed_strategies(result)
    rows = [
        [title, *cells]
        for metric, title in _METRIC_TITLES.items()
        if any(cells := [format_metric(metric, value) for value in summary[metric][names]])
        and (metric != "costs" or summary["costs"].any())
    ]
    footer = [
        (
            "Annual, except the drawdown, and after costs; the benchmark pays none. Active return "
            "is an arithmetic mean."
        )
    ]
    if "no_views" in names:
        footer.append("The run with no views has the same mandate, objective, costs and dates.")
    if "mean_variance" in names:
        footer.append("Mean-variance uses historical means, in the same mandate.")
    footer += [
        f"{STRATEGY_TITLES[name]} is omitted, because {describe_failure(engine.error)}."
        for name, engine in core.baseline_engines.items()
        if engine.error
    ]
    return TableBlock(["", *map(STRATEGY_TITLES.__getitem__, names)], rows, footer=" ".join(footer))


def list_displayed_strategies(result: Backtest) -> list[str]:
    """Return the strategies that ran to the end, without ``no_views`` if it is the portfolio."""
    core = result._core
    names = core.ledgers.keys() - (set() if core.engine.view_snapshots else {"no_views"})
    return [name for name in STRATEGY_TITLES if name in names]


def describe_failure(error: Error) -> str:
    """Return why a run other than the user's own failed, as a clause with no remedy."""
    if isinstance(error, TotalLossError):
        return "it lost all of its value"
    if isinstance(error, InfeasibleError):
        return "it could not meet the mandate on some date"
    return "it had no optimal portfolio on some date"


def build_contribution_table(result: Backtest, view_indices: Sequence[int]) -> TableBlock:
    """Return the number, words, confidence, dates and contribution of those views."""
    view_schedule, attribution = result._core.engine.view_schedule, result._core.attribution
    assert view_schedule is not None
    contributions, errors = attribution.contributions.sum(axis=0), attribution.standard_errors
    is_sampled = attribution.permutation_count > 0
    rows = [
        [
            view_schedule.describe_view(index),
            format_metric("contribution", contributions[index]),
            *[f"± {format_percent(errors[index], 2)}"] * is_sampled,
            view_schedule.describe_confidence(index),
            view_schedule.describe_dates(index),
        ]
        for index in view_indices
    ]
    header = ["View", "Contribution", *["Sampling error"] * is_sampled, "Confidence", "In force"]
    footer = _describe_attribution(attribution)
    if len(rows) < len(contributions):
        footer += f" These are the {len(rows)} largest contributions of {len(contributions):,}."
    return TableBlock(header, rows, (0, len(header) - 1), footer)


def _describe_attribution(attribution: ViewAttribution) -> str:
    if attribution.error:
        return (
            "The contributions cannot be measured, because a run on fewer views failed: "
            f"{describe_failure(attribution.error)}."
        )
    sentences = ["A contribution is the annual compound return that a view added, after costs."]
    if attribution.contributions.shape[1] > 1:
        orders = attribution.permutation_count
        sentences.append(
            f"It is averaged over {f'{orders} sampled orders' if orders else 'every order'} of "
            "adding the views (Shapley values), so that they sum to "
            f"{format_metric('contribution', attribution.contributions.sum())}."
        )
    if attribution.group_count:
        sentences.append(
            f"The views were tested in {attribution.group_count} groups and separated by date, so "
            "the total is exact and each view's part is an estimate."
        )
    if attribution.is_relaxed:
        sentences.append(
            "Where a run on fewer views had no solution, it used the nearest feasible limit, "
            "target or objective."
        )
    return " ".join(sentences)


def build_outcome_table(result: Backtest, view_indices: Sequence[int]) -> TableBlock:
    """Return the forecast and the outcome of those views that were ever active."""
    views, view_schedule = result.views, result._core.engine.view_schedule
    assert view_schedule is not None
    risk_views = result._core.risk_views

    def format_cell(index: int, name: str, value: float) -> str:
        is_risk_figure = index in risk_views and name != "hit_rate" and not np.isnan(value)
        return (
            risk_views[index].kind.format_value(value)
            if is_risk_figure
            else format_metric(name, value)
        )

    rows = [
        [
            view_schedule.format_numbered_label(index),
            f"{row['rebalances']:,.0f}",
            *(format_cell(index, name, row[name]) for name in _OUTCOME_TITLES),
        ]
        for index in view_indices
        if (row := views.iloc[index])["rebalances"]
    ]
    footer = (
        "Returns are annual means while the view was in force. The hit rate is the share of "
        "holding periods that fell on the view's side of equilibrium, or met its bound."
    )
    if risk_views:
        footer += (
            " A view on risk shows its own measure. A tail view's outcome is the share of its "
            "rebalances that the event followed within a year; those years overlap."
        )
    return TableBlock(["View", "Rebalances", *_OUTCOME_TITLES.values()], rows, footer=footer)


def select_displayed_views(result: Backtest) -> list[int]:
    """Return all view indices if they fit in a table, or else those that contributed most."""
    contributions = result._core.attribution.contributions.sum(axis=0)
    return list(select_largest_rows(contributions, "contributions")[0].tolist())


def build_backtest_blocks(result: Backtest) -> list[Block]:
    """Return the blocks that a `Backtest` prints."""
    blocks: list[Block] = [
        format_backtest_headline(result),
        f"{describe_benchmark_gap(result)} {describe_view_effect(result)}".strip(),
        describe_causes(result),
        build_metrics_table(result),
    ]
    if result._core.engine.view_snapshots:
        indices = select_displayed_views(result)
        blocks += [build_contribution_table(result, indices), build_outcome_table(result, indices)]
    return [*blocks, *build_coefficient_tables(result._core), NotesBlock(result.notes)]

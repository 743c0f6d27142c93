"""The HTML report of a backtest."""

from typing import Any

import pandas as pd

from blacklitterman.backtesting.method import describe_method, get_option_title
from blacklitterman.backtesting.result import Backtest
from blacklitterman.backtesting.score_performance import build_coefficient_tables
from blacklitterman.backtesting.summary import (
    build_contribution_table,
    build_metrics_table,
    build_outcome_table,
    format_backtest_headline,
    format_metric,
    list_displayed_strategies,
    select_displayed_views,
)
from blacklitterman.backtesting.verdict import (
    describe_benchmark_gap,
    describe_causes,
    describe_view_effect,
)
from blacklitterman.formatting.blocks import NotesBlock, TableBlock
from blacklitterman.formatting.numbers import MIN_DISPLAYED_VALUE
from blacklitterman.reporting.html.document import Lead, Part, Section, Tiles, render_document
from blacklitterman.reporting.plots.backtest import (
    build_drawdown_chart,
    build_growth_chart,
    build_relative_return_chart,
    build_sweep_chart,
    build_tilt_history_chart,
    build_tracking_error_chart,
    build_turnover_chart,
    build_view_contributions_chart,
    build_view_performance_chart,
    describe_runs,
)

_SWEEP_COLUMNS = {
    "return": "Return",
    "active_return": "Active return",
    "tracking_error": "Tracking error",
    "information_ratio": "Information ratio",
    "turnover": "Turnover",
    "costs": "Costs",
}
# Keeps the footer of the sweep table short.
_MAX_LISTED_FAILURE_COUNT = 3
# A swept value up to this length stays on one line, so that each run is one printed row.
_MAX_UNWRAPPED_CHARS = 25


def render_backtest_report(
    result: Backtest, runs: pd.DataFrame | None = None, title: str = "Backtest"
) -> str:
    """Return the report as one HTML document, with a section for the sweep's `runs` if given."""
    has_tilts = _is_displayable(result.weights - result.benchmark_weights)
    has_turnover = _is_displayable(result.rebalances[["turnover"]])
    has_active_returns = has_tilts or result.rebalances["cost"].any()
    parts_by_title: dict[str, list[Part]] = {
        "Result": [
            Lead(f"{describe_benchmark_gap(result)} {describe_view_effect(result)}".strip()),
            describe_causes(result),
            _build_metric_tiles(result),
            build_metrics_table(result),
            *([build_relative_return_chart(result)] if has_active_returns else []),
            build_growth_chart(result),
        ],
        "The views": _build_view_parts(result),
        "Risk": [
            build_drawdown_chart(result),
            *([build_tracking_error_chart(result)] if has_tilts else []),
        ],
        "Positions and trading": [
            *([build_tilt_history_chart(result)] if has_tilts else []),
            *([build_turnover_chart(result)] if has_turnover else []),
        ],
        "Other settings": [] if runs is None else _build_sweep_parts(runs),
        "Method and notes": [*describe_method(result), NotesBlock(result.notes)],
    }
    if len(select_displayed_views(result)) < (view_count := len(result.views)):
        parts_by_title["All views"] = [build_contribution_table(result, range(view_count))]
    sections = [Section(name, parts) for name, parts in parts_by_title.items() if parts]
    return render_document(
        title, format_backtest_headline(result), sections, kind="Backtest report"
    )


def _is_displayable(table: pd.DataFrame) -> bool:
    return bool((table.abs() >= MIN_DISPLAYED_VALUE).any(axis=None))


def _build_view_parts(result: Backtest) -> list[Part]:
    if not result._core.engine.view_snapshots:
        return []
    view_indices, contributions = select_displayed_views(result), result.contributions
    parts: list[Part] = [build_contribution_table(result, view_indices)]
    if _is_displayable(contributions.cumsum()):
        parts.append(build_view_contributions_chart(result))
    parts.append(build_outcome_table(result, view_indices))
    parts += build_coefficient_tables(result._core)
    # For one view, the chart would repeat the table's one row.
    return_view_count = contributions.shape[1] - len(result._core.risk_views)
    return parts + [build_view_performance_chart(result)] * (return_view_count > 1)


def _build_sweep_parts(runs: pd.DataFrame) -> list[Part]:
    charts = [build_sweep_chart(runs)] if runs["information_ratio"].notna().any() else []
    return [*charts, build_sweep_table(runs, for_report=True)]


def build_sweep_table(runs: pd.DataFrame, *, for_report: bool = False) -> TableBlock:
    """Return a table of all runs. Its footer has their errors, which name keywords, or a count."""
    columns = {
        name: title
        for name, title in _SWEEP_COLUMNS.items()
        if name != "costs" or runs[name].gt(0).any()
    }
    rows = [
        [
            f"{number:,}",
            *(map(_prevent_wrapping, values) if for_report else values),
            *(format_metric(name, run[name]) for name in columns),
        ]
        for number, (values, run) in enumerate(
            zip(describe_runs(runs), runs.to_dict("records"), strict=True), 1
        )
    ]
    errors = {number: error for number, error in enumerate(runs["error"], 1) if error}
    failures = [f"Run {number:,} failed: {error}" for number, error in errors.items()]
    if for_report and errors:
        failures = [f"A blank row is a run that could not be completed ({len(errors):,} in all)."]
    elif (omitted_count := len(failures) - _MAX_LISTED_FAILURE_COUNT) > 0:
        failures[_MAX_LISTED_FAILURE_COUNT:] = [f"{omitted_count:,} more failed."]
    header = ["Run", *(get_option_title(str(name)) for name in runs.index.names), *columns.values()]
    footer = " ".join([_describe_sweep_range(runs), *failures])
    return TableBlock(header, rows, range(runs.index.nlevels + 1), footer)


def _prevent_wrapping(text: str) -> str:
    return text.replace(" ", "\N{NO-BREAK SPACE}") if len(text) <= _MAX_UNWRAPPED_CHARS else text


def _describe_sweep_range(runs: pd.DataFrame) -> str:
    """Compare the range of the information ratios with their median standard error."""
    ratios = runs.information_ratio.dropna()
    text = f"{len(runs):,} runs, from {runs.attrs['start']:%Y-%m-%d}."
    if len(ratios) < 2:
        return text
    return (
        f"{text} Their information ratios range from {ratios.min():.2f} to {ratios.max():.2f}, and "
        f"each has a standard error of about {runs.information_ratio_error.median():.2f}. The best "
        "of several runs overstates what its settings will do."
    )


def _build_metric_tiles(result: Backtest) -> Tiles:
    summary: dict[Any, Any] = result.summary().to_dict("index")
    portfolio = {name: format_metric(name, value) for name, value in summary["portfolio"].items()}

    def build_gap_tile(title: str, baseline: str, description: str) -> tuple[str, str, str]:
        baseline_return = summary[baseline]["return"]
        gap = format_metric("contribution", summary["portfolio"]["return"] - baseline_return)
        return title, gap, f"{description} {format_metric('return', baseline_return)}"

    tiles = [
        ("Compound return", portfolio["return"], "a year, after costs"),
        build_gap_tile("Over the benchmark", "benchmark", "its return"),
    ]
    if "no_views" in list_displayed_strategies(result):
        tiles.append(build_gap_tile("From the views", "no_views", "without them"))
    if portfolio["information_ratio"]:
        predicted_text = f"predicted {portfolio['predicted_tracking_error']}"
        tiles.append(("Tracking error", portfolio["tracking_error"], predicted_text))
    return Tiles([*tiles, ("Turnover", portfolio["turnover"], "a year, one way")])

"""The text and tables of a `Comparison`."""

from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.analysis.change_attribution import OTHER_VIEWS, VIEW
from blacklitterman.formatting.blocks import (
    MAX_ROW_COUNT,
    Block,
    NotesBlock,
    TableBlock,
    select_largest_rows,
)
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_points,
    get_decimal_places,
)
from blacklitterman.formatting.phrases import capitalize_first, format_list
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.optimization.summary import describe_mandate

if TYPE_CHECKING:
    from blacklitterman.analysis.comparison import Comparison

# With more causes, the table by asset is wider than a terminal.
_MAX_CAUSE_COLUMN_COUNT = 6


def build_comparison_blocks(comparison: Comparison) -> list[Block]:
    """Return the comparison as it is printed."""
    return [
        describe_change(comparison),
        *build_change_tables(comparison),
        *build_input_blocks(comparison),
    ]


def rank_causes(comparison: Comparison) -> dict[int, float]:
    """Return the one-way turnover of each column that has any, in descending order."""
    turnovers = dict(enumerate(map(compute_one_way_turnover, comparison._core.values.T)))
    ranked = sorted(turnovers.items(), key=lambda item: -item[1])
    return {column: value for column, value in ranked if value >= MIN_DISPLAYED_VALUE}


def format_cause(comparison: Comparison, column: int) -> str:
    """Return the title of a column of `changes`, such as "View added: A beats B"."""
    cause = comparison._core.causes[column]
    if cause.kind != VIEW:
        count = f" ({len(cause.pair_indices):,})" if cause.kind == OTHER_VIEWS else ""
        return capitalize_first(cause.kind) + count
    pair = comparison._core.view_pairs[cause.pair_indices[0]]
    return f"View {pair.status}: {pair.label}"


def describe_change(comparison: Comparison) -> str:
    """Return the size of the change, its largest move and its largest cause."""
    core, ranked = comparison._core, rank_causes(comparison)
    if comparison.turnover < MIN_DISPLAYED_VALUE or not ranked:
        return "The weights are unchanged."
    changes, decimals = core.new_weights - core.old_weights, get_decimal_places(len(core.names))
    index = int(np.abs(changes).round(10).argmax())
    cause = core.causes[next(iter(ranked))]
    title = f"the change in the {cause.kind}"
    if cause.kind == VIEW:
        pair = core.view_pairs[cause.pair_indices[0]]
        title = f"the {pair.status} view “{pair.label}”"
    return (
        f"{format_percent(comparison.turnover, 1 + (comparison.turnover < 0.01))} of the portfolio "
        f"moves. The largest move is {core.names[index]}, from "
        f"{format_percent(core.old_weights[index], decimals)} to "
        f"{format_percent(core.new_weights[index], decimals)}. "
        f"The {'only' if len(ranked) == 1 else 'largest'} cause is {title}."
    )


def build_change_tables(comparison: Comparison) -> list[Block]:
    """Return the table of the causes, and that of asset × cause."""
    core, ranked = comparison._core, rank_causes(comparison)
    if not ranked:
        return []
    decimals, cause_rows = get_decimal_places(len(core.names)), []
    for number, (column, turnover) in enumerate(ranked.items(), 1):
        index = int(np.abs(core.values[:, column]).round(10).argmax())
        move = f"{core.names[index]} {format_points(core.values[index, column], decimals)}"
        title = format_cause(comparison, column)
        cause_rows.append([str(number), title, format_percent(turnover, 2), move])
    footer = "Causes can offset each other, so the weight that they move can exceed the total."
    header = ["#", "Cause", "Weight moved", "Largest move"]
    cause_table = TableBlock(header, cause_rows, (1, 3), footer if len(ranked) > 1 else "")

    columns = list(ranked)[:_MAX_CAUSE_COLUMN_COUNT]
    changes, parts = core.new_weights - core.old_weights, core.values[:, columns]
    header = ["Asset", "Old", "New", "Change", *(f"Cause {i + 1}" for i in range(len(columns)))]
    if len(ranked) > len(columns):
        header, parts = [*header, "Others"], np.column_stack([parts, changes - parts.sum(axis=1)])
    indices, footer = select_largest_rows(changes, "changes")
    rows = [
        [
            core.names[i],
            *(format_percent(item[i], decimals) for item in (core.old_weights, core.new_weights)),
            *(format_points(value, decimals) for value in (changes[i], *parts[i])),
        ]
        for i in indices
    ]
    footer = f"Changes are in percentage points, and each is the sum of its causes. {footer}"
    return [cause_table, TableBlock(header, rows, footer=footer.strip())]


def build_input_blocks(comparison: Comparison, *, for_report: bool = False) -> list[Block]:
    """Return the views that differ, the figures of both portfolios, and the other differences."""
    portfolios, blocks = (comparison.old, comparison.new), list[Block]()
    rows = [
        [capitalize_first(pair.status), *(item.description if item else "" for item in pair)]
        for pair in comparison._core.view_pairs
        if pair.status != "unchanged"
    ]
    if rows:
        footer = f"These are the first {MAX_ROW_COUNT} of {len(rows):,}."
        footer *= len(rows) > MAX_ROW_COUNT
        blocks.append(TableBlock(["View", "Old", "New"], rows[:MAX_ROW_COUNT], (0, 1, 2), footer))
    markets = [item.posterior.market for item in portfolios]
    figures = [
        ["Expected return over cash", *(format_percent(p.excess_return, 2) for p in portfolios)],
        ["Volatility", *(format_percent(item.volatility, 2) for item in portfolios)],
        ["Tracking error", *(format_percent(item.tracking_error, 2) for item in portfolios)],
        ["Risk aversion", *(f"{market.risk_aversion:.2f}" for market in markets)],
    ]
    if all(market.as_of for market in markets):
        figures.append(["Data to", *(str(market.as_of) for market in markets)])
    notes = [
        f"{verb} the universe: {format_list(names)}."
        for verb, names in (("Entered", comparison.entered), ("Left", comparison.left))
        if names
    ]
    old_mandate, new_mandate = (describe_mandate(p, for_report=for_report) for p in portfolios)
    if old_mandate != new_mandate:
        notes += [f"Old: {old_mandate}", f"New: {new_mandate}"]
    old_date, new_date = (market.as_of for market in markets)
    if old_date and new_date and new_date < old_date:
        notes.append("The old portfolio has the later data. Check the order of the two.")
    figure_table = TableBlock(["Figure", "Old", "New"], figures)
    return [*blocks, figure_table, NotesBlock([*notes, *comparison.notes])]

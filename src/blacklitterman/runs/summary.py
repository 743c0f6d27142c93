"""The text of a stored run. It uses only stored figures, and solves nothing."""

import datetime
from collections.abc import Mapping

import numpy as np

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import format_percent, get_decimal_places
from blacklitterman.formatting.phrases import format_count
from blacklitterman.runs.serialization import Record

_WEIGHT_HEADINGS = {"benchmark": "Benchmark", "holdings": "Held", "weights": "Weight"}
# More columns than this do not fit in a terminal.
_MAX_VIEW_COLUMN_COUNT = 6


def build_run_blocks(
    created: datetime.datetime, version: str, decisions: Mapping[str, Record]
) -> list[Block]:
    """Return what a `Run` prints."""
    blocks: list[Block] = [
        f"Decided on {created:%Y-%m-%d} at {created:%H:%M} UTC, with blacklitterman {version}.",
        _build_view_table(next(iter(decisions.values()))["results"]["views"]),
    ]
    for name, decision in decisions.items():
        results = decision["results"]
        blocks += [
            f"Mandate {name}" if name else "",
            _build_weights_table(results),
            f"Expected return {format_percent(results['excess_return'])} over cash, with "
            f"{format_percent(results['volatility'])} volatility and "
            f"{format_percent(results['tracking_error'])} tracking error.",
            _build_order_table(results.get("trades")),
            NotesBlock(decision["notes"]),
        ]
    return blocks


def build_stored_account_blocks(accounts: Mapping[str, Record]) -> list[Block]:
    """Return the order count of a run with many accounts, and the accounts that it omitted."""
    if not accounts:
        return []
    trades = [item["trades"] for item in accounts.values() if "trades" in item]
    order_count = sum(value != 0 for item in trades for value in item["value"].values())
    errors = [
        f"{name} was not traded: {item['error']}"
        for name, item in accounts.items()
        if "error" in item
    ]
    return [
        f"trades.csv has {format_count(order_count, 'order')}, for {len(trades):,} of "
        f"{format_count(len(accounts), 'account')}.",
        NotesBlock(errors),
    ]


def _build_view_table(views: list[Record]) -> Block:
    rows = [
        [
            str(number),
            view["view"],
            "" if view["confidence"] is None else format_percent(view["confidence"], 0),
            view["stance"] or "",
        ]
        for number, view in enumerate(views, 1)
    ]
    return (
        TableBlock(["No.", "View", "Confidence", "Stance"], rows, (1, 3)) if rows else "No views."
    )


def _build_weights_table(results: Record) -> TableBlock:
    """Return the weights, and the tilt by view if the run stored it."""
    names, decimals = list(results["tilts"]), get_decimal_places(len(results["tilts"]))
    indices, footer = select_largest_rows(np.array(list(results["tilts"].values())), "tilts")
    weights = {title: results[key] for key, title in _WEIGHT_HEADINGS.items() if key in results}
    tilts = {"Tilt": results["tilts"]}
    if len(causes := results.get("by_view", {})) <= _MAX_VIEW_COLUMN_COUNT:
        numbers = {view["view"]: f"View {k}" for k, view in enumerate(results["views"], 1)}
        tilts |= {numbers.get(key, key.capitalize()): column for key, column in causes.items()}
    rows = [
        [
            name,
            *(format_percent(column[name], decimals) for column in weights.values()),
            *(format_percent(column[name], decimals, signed=True) for column in tilts.values()),
        ]
        for name in (names[index] for index in indices)
    ]
    return TableBlock(["Asset", *weights, *tilts], rows, footer=footer)


def _build_order_table(trades: Record | None) -> Block:
    orders = [item for item in trades["value"].items() if item[1]] if trades else []
    if not orders:
        return ""
    indices, footer = select_largest_rows(np.array([value for _, value in orders]), "orders")
    # An account by weight has orders by weight, which need more decimals than money does.
    decimals = 2 if max(abs(value) for _, value in orders) > 1 else 4
    rows = [[orders[index][0], f"{orders[index][1]:+,.{decimals}f}"] for index in indices]
    return TableBlock(["Asset", "Order value"], rows, footer=footer)

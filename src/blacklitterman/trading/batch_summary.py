"""The text of `AccountTrades`."""

from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.blocks import (
    MAX_ROW_COUNT,
    Block,
    NotesBlock,
    TableBlock,
    select_largest_rows,
)
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_count
from blacklitterman.trading.summary import format_amount

if TYPE_CHECKING:
    from blacklitterman.trading.batch import AccountTradesCore


def format_accounts_headline(core: AccountTradesCore) -> str:
    """Return the order count and the account count, after a warning if any account is missing."""
    order_count = sum(int(np.count_nonzero(item._core.orders)) for item in core.trades.values())
    counts = f"{format_count(order_count, 'order')} for {format_count(len(core.trades), 'account')}"
    if not core.errors:
        return f"{counts}."
    return f"Incomplete: {_format_error_count(core)}. The result has {counts}."


def describe_errors(core: AccountTradesCore) -> str:
    """Return the number of accounts that cannot be traded, and then one line for each."""
    lines = [f"- {name}: {error.message}" for name, error in core.errors.items()]
    return "\n".join([f"{_format_error_count(core)}.", *lines])


def collect_account_notes(core: AccountTradesCore) -> list[str]:
    """Return the notes of every account, each after the account's name."""
    return [f"{name}: {note}" for name, item in core.trades.items() for note in item.notes]


def build_account_blocks(core: AccountTradesCore) -> list[Block]:
    """Return the headline, the errors, a table of the accounts that trade most, and the notes."""
    names = list(core.trades)
    traded_values = np.array([np.abs(core.trades[name]._core.order_values).sum() for name in names])
    indices, footer = select_largest_rows(traded_values, "rebalances")
    rows = [_format_account(core, names[index]) for index in indices]
    label_headings = ["Account", "Mandate"] if core.mandate_names else ["Account"]
    header = [*label_headings, "Orders", "Bought", "Sold", "Fees", "Cash after", "From target"]
    notes = collect_account_notes(core)
    if (omitted_count := len(notes) - MAX_ROW_COUNT) > 0:
        notes[MAX_ROW_COUNT:] = [f"and {omitted_count:,} more."]
    return [
        format_accounts_headline(core),
        NotesBlock([f"{name} is not traded: {item.message}" for name, item in core.errors.items()]),
        TableBlock(header, rows, range(len(label_headings)), footer) if rows else "",
        NotesBlock(notes),
    ]


def _format_error_count(core: AccountTradesCore) -> str:
    total = format_count(len(core.trades) + len(core.errors), "account")
    return f"{len(core.errors):,} of {total} cannot be traded"


def _format_account(core: AccountTradesCore, name: str) -> list[str]:
    trades = core.trades[name]
    values = trades._core.order_values
    amounts = values[values > 0].sum(), abs(values[values < 0].sum()), trades.fees, trades.cash
    return [
        name,
        *([core.mandate_names[name]] if core.mandate_names else []),
        f"{np.count_nonzero(values):,}",
        *(format_amount(amount, core.unit) for amount in amounts),
        format_percent(trades.distance, 2),
    ]

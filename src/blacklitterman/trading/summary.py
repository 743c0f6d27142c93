"""The text of `Trades`."""

from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.optimization.constraints.base import Constraint

if TYPE_CHECKING:
    from blacklitterman.trading.trades import Trades, TradesCore, TradeUnit

_COLUMNS_BY_UNIT = {
    "shares": ("Asset", "Order", "Shares", "Price", "Value", "Weight after", "Target"),
    "money": ("Asset", "Order", "Value", "Weight after"),
    "weight": ("Asset", "Order", "Weight", "Weight after"),
}


def format_trades_headline(trades: Trades) -> str:
    """Return the order count, the fees, the cash and, for shares, the distance to the target."""
    unit, order_count = trades._core.unit, int(np.count_nonzero(trades._core.orders))
    headline = (
        f"{order_count:,} trade{'s' * (order_count != 1)}, with "
        f"{format_amount(trades.fees, unit)} in fees and "
        f"{format_amount(trades.cash, unit)} left in cash."
    )
    if unit != "shares":
        return headline
    return f"{headline} The account ends {format_percent(trades.distance, 2)} from its target."


def build_trades_blocks(trades: Trades) -> list[Block]:
    """Return the table of the largest orders, the headline and the notes."""
    core, weights = trades._core, trades.weights.to_numpy()
    order_indices = np.flatnonzero(core.orders)
    row_indices, footer = select_largest_rows(core.order_values[order_indices], "trades")
    rows = [_format_order(core, index, weights[index]) for index in order_indices[row_indices]]
    table = TableBlock(list(_COLUMNS_BY_UNIT[core.unit]), rows, (0, 1), footer) if rows else ""
    return [table, format_trades_headline(trades), NotesBlock(trades.notes)]


def format_breach_note(constraint: Constraint, breach: float, *, has_omissions: bool) -> str:
    """Return the note that the traded portfolio violates `constraint` by `breach`."""
    amount = f"{100 * breach:.2g} points" if constraint.is_rate else f"{breach:.2g}"
    causes = "rounding, fees and omitted orders" if has_omissions else "rounding and fees"
    return f"After {causes}, {constraint.describe(constraint.value)} is broken by {amount}."


def _format_order(core: TradesCore, index: int, final_weight: float) -> list[str]:
    """Return the table row of the asset at `index`."""
    amount = format_amount(core.orders[index] * core.prices[index], core.unit, signed=True)
    # An order is entered in the currency in which the asset trades.
    quote = core.quotes.get(core.universe.names[index])
    price = f"{quote.price:,.2f} {quote.currency}" if quote else f"{core.prices[index]:,.2f}"
    cells = {
        "Asset": core.universe.names[index],
        "Order": "buy" if core.orders[index] > 0 else "sell",
        "Shares": f"{abs(core.orders[index]):,.4f}".rstrip("0").rstrip("."),
        "Price": price,
        "Value": amount,
        "Weight": amount,
        "Weight after": format_percent(final_weight, 2),
        "Target": format_percent(core.target_weights[index], 2),
    }
    return [cells[column] for column in _COLUMNS_BY_UNIT[core.unit]]


def format_amount(amount: float, unit: TradeUnit, *, signed: bool = False) -> str:
    if unit == "weight":
        return format_percent(amount, 2, signed=signed)
    return f"{amount:{'+' * signed},.2f}"

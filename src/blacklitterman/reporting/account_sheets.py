"""The workbook's sheets for the orders of many accounts."""

import pandas as pd

from blacklitterman.io.writers import GENERAL, MONEY, SIGNED, Sheet
from blacklitterman.runs.account_serialization import build_orders_frame
from blacklitterman.trading.batch import AccountTrades


def build_account_sheets(result: AccountTrades | None) -> list[Sheet]:
    """Return the status of each account, failures first, and then the orders."""
    if result is None:
        return []
    core = result._core
    rows: dict[str, dict[str, object]] = {
        name: {"status": "NOT TRADED", "notes": str(error.message)}
        for name, error in core.errors.items()
    }
    for name, trades in core.trades.items():
        figures = {"fees": trades.fees, "cash": trades.cash, "distance": trades.distance}
        rows[name] = {"status": "planned", "notes": " ".join(trades.notes), **figures}
    accounts = pd.DataFrame(
        [{"mandate": core.mandate_names.get(name), **row} for name, row in rows.items()],
        pd.Index(list(rows), name="account"),
        ["mandate", "status", "fees", "cash", "distance", "notes"],
    )
    styles = dict.fromkeys(("value", "fees", "cash"), SIGNED if core.unit == "weight" else MONEY)
    styles |= {"shares": GENERAL} | dict.fromkeys(("price", "local_price", "local_value"), MONEY)
    sheets = [
        Sheet("Accounts", accounts, styles=styles),
        Sheet("Trades", build_orders_frame(result), styles=styles),
    ]
    return [sheet for sheet in sheets if len(sheet.frame)]

"""The keys and columns of the orders of many accounts."""

import pandas as pd

from blacklitterman.runs.serialization import Record, round_order_values, serialize_trades
from blacklitterman.trading.batch import AccountTrades

# No broker accepts this as a symbol, so an upload of an incomplete table reports an error.
_ERROR_ROW_ASSET = "NOT TRADED"


def build_orders_frame(result: AccountTrades) -> pd.DataFrame:
    """Return (account, asset) × order, after one row for each account that cannot be traded."""
    core = result._core
    frame = round_order_values(result.to_frame(), core.unit)
    if core.errors:
        index = pd.MultiIndex.from_product(
            [list(core.errors), [_ERROR_ROW_ASSET]], names=frame.index.names
        )
        errors = pd.DataFrame(
            {"error": [str(item.message) for item in core.errors.values()]}, index
        )
        frame = pd.concat([errors, frame])[[*frame.columns, "error"]]
    account_names = frame.index.get_level_values("account")
    frame.insert(0, "mandate", [core.mandate_names.get(name) for name in account_names])
    return frame


def serialize_accounts(result: AccountTrades | None) -> Record:
    """Return the keys that many accounts add to ``--json`` and ``run.json``."""
    if result is None:
        return {}
    core = result._core
    records: dict[str, Record] = {
        name: {"error": str(error.message)} for name, error in core.errors.items()
    }
    for name, trades in core.trades.items():
        records[name] = {"trades": serialize_trades(trades), "notes": trades.notes}
    return {
        "is_complete": not core.errors,
        "accounts": {
            name: {"mandate": core.mandate_names.get(name), **record}
            for name, record in records.items()
        },
    }

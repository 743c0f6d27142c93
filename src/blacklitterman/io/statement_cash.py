"""The cash balance that a broker's statement gives in a summary table, apart from its positions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns
from blacklitterman.io.parsing.currencies import parse_currency
from blacklitterman.io.parsing.sections import Section
from blacklitterman.io.parsing.table import RawTable

# The headings of the cash balance in a statement's summary table.
_BALANCE_ALIASES = ("currenttotal", "balance", "endingbalance", *column_aliases.VALUE, "total")


def append_statement_cash(
    positions: pd.DataFrame, sections: Sequence[Section], notes: list[str]
) -> pd.DataFrame:
    """Add the row labeled "Cash" in a statement's summary table, if there is one."""
    tables = [section.table for section in sections if not section.has_positions]
    for table in tables if positions["unit"].iloc[0] != "weight" else ():
        columns = find_columns(table.header, _BALANCE_ALIASES)
        if not columns or find_columns(
            table.header, column_aliases.TRANSACTION + column_aliases.DATE
        ):
            continue
        is_cash = table.grid.match_cells(table.rows, range(columns[0]), "(?i)^cash$").any(axis=1)
        if is_cash.sum() != 1:
            continue
        cash_table = replace(table, rows=table.rows[is_cash])
        amount, row = cash_table.read_numbers(columns[:1])[0, 0], int(cash_table.rows[0])
        if not np.isnan(amount):
            currency = cash_table.read_currency_signs(columns[0])[0] or _find_base_currency(tables)
            notes.append(
                f"{table.grid.file_name}: took the cash, {amount:,.2f}, from row {row + 1}."
            )
            cash_row = (
                positions.iloc[:1]
                .set_axis([row])
                .assign(
                    asset="Cash", is_cash=True, amount=amount, currency=parse_currency(currency)
                )
            )
            return pd.concat([positions, cash_row])
    return positions


def _find_base_currency(tables: Sequence[RawTable]) -> str:
    """Return the cell after a label "Base Currency", in which a statement's summary is stated."""
    for table in tables:
        columns = range(len(table.header))
        for index, column in np.argwhere(
            table.grid.match_cells(table.rows, columns, "(?i)^base currency:?$")
        ):
            return table.grid.get_column(table.rows[index : index + 1], int(column) + 1)[0]
    return ""

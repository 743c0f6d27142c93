"""The reader of account holdings, stated as shares and prices, as values, or as weights."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list, format_suggestion
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import normalize_heading
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.sections import Section, find_sections, note_skipped_tables
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.io.paths import File
from blacklitterman.io.position_currencies import convert_positions
from blacklitterman.io.positions import (
    ASSET_TYPE_PATTERN,
    POSITION_VALUE_RTOL,
    find_title_asset,
    read_positions,
)
from blacklitterman.io.statement_cash import append_statement_cash
from blacklitterman.model.market import Market
from blacklitterman.trading.account import (
    Account,
    attach_quotes,
    convert_account,
    require_market_currency,
)
from blacklitterman.trading.conversion import Quote
from blacklitterman.validation.currencies import find_distinct_currencies, require_single_currency
from blacklitterman.validation.label_matching import match_labels

DEFAULT_ACCOUNT_NAME = "default"

_ALIASES = {
    "asset": column_aliases.ASSET,
    "shares": column_aliases.SHARES,
    "price": column_aliases.QUOTE,
    "value": column_aliases.VALUE,
    "weight": column_aliases.WEIGHT,
    "account": column_aliases.ACCOUNT,
    "currency": column_aliases.CURRENCY,
    "lot_size": column_aliases.LOT_SIZE,
    "tax_lot": (),
}
_SHARE_COLUMNS = ["price", "lots", "quote_currency", "quote_price"]
_ACCOUNT_NUMBER_PATTERN = re.compile(
    r"(?i)^(?!.*\bas of\b)(?!#).*(?:[x*.#…]-?|account |\d{3})\d{3,}\)?$"
)
# The sum of weights rounded to whole percentages can differ from 100 by about this much.
_WEIGHT_SUM_TOLERANCE_PERCENT = 2.0


@dataclass(frozen=True, eq=False)
class Holdings:
    """The positions and cash of an account."""

    unit: Literal["shares", "money", "weight"]
    table: pd.DataFrame
    """Indexed by asset: ``amount`` and, if `unit` is "shares", ``price`` and optional ``lots``.

    Shares that were converted to a base currency also have ``quote_currency`` and ``quote_price``.
    """
    cash: float | None
    """The sum of the file's cash rows, or None if it has none."""
    notes: tuple[str, ...]
    currency: str | None = None

    @property
    def cash_balance(self) -> float:
        """The cash, which for weights is the part of 100% that is not invested."""
        return 1 - float(self.table["amount"].sum()) if self.unit == "weight" else self.cash or 0.0

    def build_account(
        self,
        assets: Collection[str],
        cash: float,
        lots: float | Mapping[str, float] | None = None,
    ) -> Account:
        """Return the account. Without shares, its assets and `assets` have the price 1."""
        amounts = self.table["amount"]
        if self.unit == "shares":
            prices = self.table["price"]
            lot_sizes = self.table["lots"].dropna() if "lots" in self.table else lots
        else:
            prices = pd.Series(1.0, list(dict.fromkeys([*assets, *self.table.index])))
            lot_sizes = 0
        account = Account(
            amounts,
            prices,
            cash,
            1 if lot_sizes is None else lot_sizes,
            currency=self.currency,
            notes=self.notes,
        )
        if "quote_price" not in self.table:
            return account
        rows = self.table[["quote_currency", "quote_price"]].itertuples()
        return attach_quotes(account, {str(asset): Quote(*quote) for asset, *quote in rows})


def read_accounts(
    path: File,
    *,
    assets: Collection[str] = (),
    market: Market | None = None,
    columns: Columns | None = None,
    decimal: str | None = None,
) -> dict[str, Account]:
    """Read the accounts in a file of holdings, such as a broker's export of positions.

    An account's rows for one asset, such as tax lots, are summed, and its cash rows are its cash.

    Parameters
    ----------
    path : path-like
        A CSV, TSV, gzip, Excel or Parquet file that has shares and prices, values, or weights.
        Accounts are named by a column, or by the title above each table.
    assets : collection of str, default ()
        The market's assets. A name in the file that differs from one only in letter case or in its
        share class mark takes that spelling, and a row named ``Cash`` is an asset if it is one.
    market : Market, optional
        A market with a `base_currency`, to which prices, values and cash are converted.
    columns : mapping of str to str, optional
        The heading of the ``"asset"``, ``"shares"``, ``"price"``, ``"value"``, ``"weight"``,
        ``"account"``, ``"currency"``, ``"lot_size"`` or ``"tax_lot"`` column, for a file whose
        headings are not recognized.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    dict of str to Account
        The accounts that are not empty, by name: ``"default"`` if the file names none. If the file
        has no share counts, every price is 1 and fractions can be traded.

    Raises
    ------
    InputError
        If the file is missing, malformed or ambiguous, or if an account has several currencies
        and `market` is not set.

    Examples
    --------
    >>> accounts = read_accounts("positions.csv", columns={"asset": "Produkt", "shares": "Aantal"})
    >>> plan_trades(portfolio, accounts["default"])
    """
    holdings_by_name = read_holdings_by_account(
        path, list(assets), market=market, columns=columns, decimal=decimal
    )
    accounts = {}
    for name, holdings in holdings_by_name.items():
        try:
            accounts[name] = holdings.build_account(list(assets), holdings.cash_balance)
        except InputError as error:
            location = Location(Path(path).name, f"account {name!r}")
            raise InputError(error.message, location) from error
    if market is None:
        return accounts
    return {name: convert_account(account, market) for name, account in accounts.items()}


def read_holdings_by_account(
    path: File,
    assets: Collection[str],
    *,
    market: Market | None = None,
    columns: Columns | None = None,
    decimal: str | None = None,
) -> dict[str, Holdings]:
    """Read the holdings of each account that is not empty, as `read_accounts` does."""
    holdings_by_name = _read_all_holdings(path, assets, columns, decimal, market)

    @cache
    def collect_prices(currency: str | None) -> pd.DataFrame:
        tables = [
            holdings.table
            for holdings in holdings_by_name.values()
            if currency is None or holdings.currency in (currency, None)
        ]
        table = pd.concat(tables).groupby(level=0, sort=False).first().assign(amount=0.0)
        return table.dropna(axis=1, how="all") if len(table) else table

    # An account requires at least one price, so one with only cash takes those of the file.
    return {
        name: replace(holdings, table=collect_prices(holdings.currency))
        if holdings.table.empty
        else holdings
        for name, holdings in holdings_by_name.items()
        if len(holdings.table) or holdings.cash or len(holdings_by_name) == 1
    }


def read_holdings(
    path: File,
    assets: Collection[str],
    *,
    name: str | None = None,
    market: Market | None = None,
    columns: Columns | None = None,
    decimal: str | None = None,
) -> Holdings:
    """Read the account `name`, or the only account, as `read_accounts` does."""
    holdings_by_name = _read_all_holdings(path, assets, columns, decimal, market)
    names, location = list(holdings_by_name), Location(file=Path(path).name)
    if name is None and len(names) > 1:
        raise InputError(
            t"the file has {len(names)} accounts: {format_list(map(repr, names))}. Select one, "
            t"for example with {Setting('name', names[0])}",
            location,
        )
    if name is not None and name not in holdings_by_name:
        message = f"the file has no account {name!r}. {format_suggestion(name, names)}"
        raise InputError(message, location)
    return holdings_by_name[names[0] if name is None else name]


def _read_all_holdings(
    path: File,
    assets: Collection[str],
    columns: Columns | None,
    decimal: str | None,
    market: Market | None,
) -> dict[str, Holdings]:
    selector = ColumnSelector.from_columns(columns, _ALIASES)
    grid = read_grid(path)
    roles = ("shares", "value", "weight")
    all_sections = find_sections(grid, selector, roles, ("asset", "shares", "price"), decimal)
    sections = [section for section in all_sections if section.has_positions]
    sections = [section for section in sections if len(section.table.rows)] or sections[:1]
    frames, account_name = [], DEFAULT_ACCOUNT_NAME
    for index, section in enumerate(sections):
        if len(sections) > 1:
            account_name = _find_account_title(section) or account_name
        frame = read_positions(section, assets).assign(section=index)
        frames.append(frame.assign(account=frame["account"].replace("", account_name)))
    positions = pd.concat(frames)
    notes = [note for section in sections for note in section.table.notes]
    if not positions["is_cash"].any() and positions["account"].nunique() == 1:
        positions = append_statement_cash(positions, all_sections, notes)
    note_skipped_tables(all_sections, notes)
    return _split_accounts(positions, sections[0].table, assets, notes, market)


def _find_account_title(section: Section) -> str:
    """Return the title that names the account of `section`, or "" if it continues an account."""
    if find_title_asset(section):
        return ""
    # Above the nearest title can be those of the whole file, which have no account number.
    titles = [*filter(_ACCOUNT_NUMBER_PATTERN.search, section.titles), section.title]
    return "" if ASSET_TYPE_PATTERN.fullmatch(titles[0]) else titles[0]


def _split_accounts(
    positions: pd.DataFrame,
    table: RawTable,
    assets: Collection[str],
    notes: list[str],
    market: Market | None,
) -> dict[str, Holdings]:
    """Validate `positions`, and sum them by account and asset."""
    is_cash = positions["is_cash"].to_numpy()
    cash_names = positions["asset"][is_cash].unique()
    if unusual_names := [name for name in cash_names if normalize_heading(name) != "cash"]:
        notes.append(
            f"{table.grid.file_name}: counted {format_list(map(repr, unusual_names))} as cash."
        )
    # A table of cash balances can have values, beside a table of positions that has shares.
    units = set(positions["unit"][~is_cash | (positions["unit"] == "weight")]) or set(
        positions["unit"]
    )
    if len(units) > 1:
        raise table.build_error(
            f"the tables state their positions in different units: {format_list(sorted(units))}. "
            "Give every table the same columns."
        )
    unit = units.pop()
    if market is not None:
        currency = require_market_currency(market)
        positions = convert_positions(positions, unit, currency, table.grid.location, notes)
    for _, group in positions.groupby("account") if positions["currency"].nunique() > 1 else ():
        require_single_currency(
            {
                f"{asset} in {code}" if has_cash else asset: code
                for asset, code, has_cash in group[["asset", "currency", "is_cash"]].itertuples(
                    index=False
                )
            },
            "holdings",
            "Set the market's base_currency and fx (and pass that market to read_accounts), or "
            "add a column of converted values with a heading such as 'Value (USD)'.",
            table.grid.location,
        )
    securities = _sum_rows(positions[~is_cash], table, notes)
    indices_by_account = securities.groupby("account", sort=False).indices
    securities = securities.set_index("asset").filter(
        ["amount", *_SHARE_COLUMNS] if unit == "shares" else ["amount"]
    )
    cash_by_account = positions[is_cash].groupby("account")["amount"].sum().to_dict()
    holdings_by_name = {}
    for name, codes in positions.groupby("account", sort=False)["currency"].unique().items():
        account_table = securities.iloc[indices_by_account.get(name, [])].dropna(axis=1, how="all")
        account_table = account_table if len(account_table) else securities.iloc[:0]
        account_table = match_labels(account_table, assets, "index")
        holdings = Holdings(
            unit,
            account_table,
            cash_by_account.get(name),
            (*notes, *account_table.attrs.get("notes", ())),
            next(iter(find_distinct_currencies(codes)), None),
        )
        if unit == "weight":
            holdings = _scale_weights(holdings, table)
        holdings_by_name[str(name)] = holdings
    return holdings_by_name


def _sum_rows(positions: pd.DataFrame, table: RawTable, notes: list[str]) -> pd.DataFrame:
    """Return one row per account and asset."""
    with np.errstate(over="ignore", invalid="ignore"):
        differences = (positions["amount"] * positions["price"] - positions["value"]).abs()
    _reject_positions(
        positions[differences > POSITION_VALUE_RTOL * positions["value"].abs() + 1],
        table,
        "the value does not equal shares × price for {}. Enter the price per share in the "
        "account's currency, or remove the price column.",
    )
    keys = ["account", "asset"]
    if not (is_repeated := positions.duplicated(keys, keep=False)).any():
        return positions
    groups = positions.groupby(keys, sort=False)
    _reject_positions(
        positions[groups["section"].transform("nunique") > 1],
        table,
        "two tables list {}. Keep one table per account, or name each account in a title "
        "above its table.",
    )
    _reject_positions(
        positions[
            groups["price"].transform("max")
            > (1 + POSITION_VALUE_RTOL) * groups["price"].transform("min")
        ],
        table,
        "the price differs between the rows of one asset: {}. Enter the current price in each row, "
        "not the purchase price.",
    )
    _reject_positions(
        positions[groups["lots"].transform("nunique") > 1],
        table,
        "the lot size differs between the rows of one asset: {}. Enter the same size in each row.",
    )
    repeated_names = format_list(positions["asset"][is_repeated].unique())
    notes.append(f"{table.grid.file_name}: summed the rows of {repeated_names}.")
    return groups.agg(
        {"amount": "sum"} | dict.fromkeys(positions.columns.intersection(_SHARE_COLUMNS), "first")
    ).reset_index()


def _reject_positions(positions: pd.DataFrame, table: RawTable, message_format: str) -> None:
    if len(positions):
        descriptions = (
            f"{asset[:60]} (row {row + 1})"
            for row, asset in zip(positions.index, positions["asset"], strict=True)
        )
        raise table.build_error(message_format.format(format_list(descriptions)))


def _scale_weights(holdings: Holdings, table: RawTable) -> Holdings:
    """Return `holdings` with decimal weights. They are not normalized: the remainder is cash."""
    column = table.find_role("weight")
    assert column is not None
    weights = np.append(holdings.table["amount"], holdings.cash or 0)
    has_percent_signs = table.parse_cells([column]).is_percent.any()
    sums_to_one = abs(100 * weights.sum() - 100) <= _WEIGHT_SUM_TOLERANCE_PERCENT
    sums_to_hundred = (
        not has_percent_signs and abs(weights.sum() - 100) <= _WEIGHT_SUM_TOLERANCE_PERCENT
    )
    if sums_to_hundred or (not sums_to_one and table.is_percent_column(column)):
        weights = weights / 100
    elif not has_percent_signs and np.abs(weights).max() > 1 and weights.sum() > 2:
        raise table.build_error(
            t"the weights sum to {weights.sum():g}; expected 1 or 100. Append % to each weight or, "
            t"if they are amounts of money, set "
            t"{Setting('columns', {'value': table.header[column]})}"
        )
    notes, excess = holdings.notes, weights.sum() - 1
    description = f"the weights add up to {format_percent(weights.sum(), 2)}"
    if 100 * abs(excess) > _WEIGHT_SUM_TOLERANCE_PERCENT and holdings.cash is not None:
        raise table.build_error(
            f"{description}, including cash; expected 100%. Correct a weight, or add the "
            "missing row."
        )
    if 100 * excess > _WEIGHT_SUM_TOLERANCE_PERCENT:
        raise table.build_error(
            f"{description}; expected at most 100%. Correct a weight or, if the account borrows, "
            f"add a row 'Cash' with the weight {format_percent(-excess, 2)}."
        )
    if abs(excess) > 1e-9:
        notes = (*notes, f"{table.grid.file_name}: {description}. The rest counts as cash.")
    cash = None if holdings.cash is None else float(weights[-1])
    return replace(
        holdings, table=holdings.table.assign(amount=weights[:-1]), cash=cash, notes=notes
    )

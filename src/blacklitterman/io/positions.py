"""Parsing of the rows of one table of holdings into positions."""

import functools
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from blacklitterman.errors import Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.lot_sizes import read_lot_sizes
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.asset_table import reject_invalid_rows
from blacklitterman.io.parsing.column_aliases import find_columns, normalize_heading
from blacklitterman.io.parsing.column_suggestions import build_heading_error
from blacklitterman.io.parsing.currencies import is_currency, parse_currency, split_heading_currency
from blacklitterman.io.parsing.dates import is_date
from blacklitterman.io.parsing.sections import Section
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.validation.currencies import MAJOR_UNITS, find_distinct_currencies

POSITION_VALUE_RTOL = 0.02
"""A statement's prices and values can be sampled minutes apart. A larger difference indicates a
unit mismatch, such as an option on 100 shares or a foreign currency."""

_CASH_NAMES = (
    *("cash", "cashcashinvestments", "cashbalance", "cashandcashequivalents", "cashequivalents"),
    *("pendingactivity", "cashcashequivalents", "cashandcashinvestments", "cashandmoneymarket"),
    *("uninvestedcash", "barmittel", "liquiditat", "liquidites", "efectivo"),
)
# Two asterisks mark the position that settles trades. Money-market tickers end in XX.
_CORE_POSITION_PATTERN = re.compile(r"([A-Z]{3}XX|CORE|FCASH)\*\*", re.IGNORECASE)
ASSET_TYPE_PATTERN = re.compile(
    r"(?i)((u\.?s\.? |international |mutual |closed.end )?(equit(y|ies)|stocks?|shares|bonds?|"
    r"fixed income|funds?|etfs?|options|cash|money market|other|positions|holdings)"
    r"( & | and |, )?){1,4}"
)
"""The title of a group of positions, as opposed to the name of an account."""
_GROUP_TOTAL_PATTERN = r"^((Sub-?)?[Tt]otal|(SUB)?TOTAL) "
# An uppercase word that is not part of an account number or a time.
_TITLE_TICKER_PATTERN = re.compile(
    r"(?<![\w-])(?!(?:AM|PM|[ECMP][SD]?T|UTC|GMT|IRA|LOTS?|X{3,})\b)[A-Z]{1,5}(?:[./-][A-Z])?(?![\w-])"
)
# The text columns of a table of lots that do not name the asset.
_LOT_DETAIL_ALIASES = (
    "holdingperiod",
    "term",
    "type",
    *column_aliases.ACCOUNT,
    *column_aliases.CURRENCY,
)


def find_title_asset(section: Section) -> str:
    """Return the ticker in a title such as "AAA Lot Details", if no column has an asset heading."""
    titles = [title for title in section.titles if re.search(r"(?i)\blots?\b", title)]
    if not titles or section.table.find_role("asset") is not None:
        return ""
    tickers = set(_TITLE_TICKER_PATTERN.findall(titles[0]))
    return tickers.pop() if len(tickers) == 1 else ""


def read_positions(section: Section, assets: Collection[str]) -> pd.DataFrame:
    """Return one row per position or lot, indexed by its row in the file.

    The columns are ``account``, ``asset``, ``is_cash``, ``currency``, ``unit``, ``amount``,
    ``price``, ``value`` and ``lots``. For shares, ``value`` is the stated value or NaN.
    """
    table = section.table
    shares_column, value_column = _find_amount_columns(table)
    price_column, weight_column = table.find_role("price"), table.find_role("weight")
    _validate_columns(table, shares_column, price_column, value_column)
    numeric_columns = [
        j for j in (value_column, weight_column, shares_column, price_column) if j is not None
    ]
    if columns := find_columns(table.header, column_aliases.TRANSACTION):
        raise table.build_error(
            f"the table has a column {table.header[columns[0]]!r}, so it lists transactions, not "
            "positions. Export the current positions, or remove that column."
        )
    title_asset = find_title_asset(section)
    asset_column = 0 if title_asset else _find_asset_column(table, numeric_columns)
    _drop_non_position_rows(table, asset_column, numeric_columns, shares_column)
    if title_asset:
        names, is_cash = pd.Index([title_asset] * len(table.rows)), np.zeros(len(table.rows), bool)
    else:
        names, is_cash = asset_table.read_position_names(table, asset_column)
    asset_keys = {asset.casefold() for asset in assets}
    is_cash |= [_is_cash_name(name) and name.casefold() not in asset_keys for name in names]
    positions = pd.DataFrame(
        {"account": _read_account_names(table), "asset": names, "is_cash": is_cash}, table.rows
    )
    positions[["price", "value", "lots"]] = np.nan
    if shares_column is not None:
        table.reject_merged_amounts([shares_column])
        positions["unit"] = "shares"
        _add_share_columns(positions, table, shares_column, price_column, value_column)
    else:
        amount_column = numeric_columns[0]
        table.reject_merged_amounts([amount_column])
        positions["unit"] = "weight" if value_column is None else "money"
        positions["amount"] = amounts = table.read_numbers([amount_column])[:, 0]
        problem = f"{table.header[amount_column]} is missing"
        reject_invalid_rows(table, names, np.isnan(amounts), problem, "Enter 0 for no position.")
        positions["currency"] = (
            "" if value_column is None else _read_currencies(table, None, value_column)[1]
        )
    _require_negative_shorts(table, names, positions["amount"].to_numpy())
    return _drop_lot_subtotals(table, positions) if names.has_duplicates else positions


def _is_cash_name(name: str) -> bool:
    words = [word for word in name.replace("_", " ").split() if not is_currency(word)]
    return normalize_heading("".join(words)) in _CASH_NAMES or bool(
        _CORE_POSITION_PATTERN.fullmatch(name)
    )


def _find_amount_columns(table: RawTable) -> tuple[int | None, int | None]:
    """Return the columns of the share counts and of the values in the account's currency."""
    shares_column = table.find_role("shares")
    columns = table.selector.find_columns(table.header, "value")
    amount_columns = [j for j in columns if normalize_heading(table.header[j]) == "amount"]
    has_price = table.find_role("price") is not None
    if shares_column is None and has_price and len(amount_columns) == 1 < len(columns):
        # Beside a price and a value, which confirm it, "Amount" is the share count.
        shares_column = amount_columns[0]
        columns.remove(shares_column)
    converted_columns = [j for j in columns if split_heading_currency(table.header[j])[1]]
    if (
        len(converted_columns) == 1
        and _find_currency_column(table, converted_columns[0]) is not None
    ):
        return shares_column, converted_columns[0]
    return shares_column, columns[0] if shares_column in amount_columns else table.find_role(
        "value"
    )


def _find_currency_column(table: RawTable, value_column: int | None) -> int | None:
    """Return the column that states each row's currency, alone or before a local value."""
    column = table.find_role("currency")
    if (
        column is not None
        or value_column is None
        or not split_heading_currency(table.header[value_column])[1]
    ):
        return column
    aliases = column_aliases.LOCAL_CURRENCY + column_aliases.LOCAL_VALUE + column_aliases.VALUE
    for column in find_columns(table.header, aliases):
        if (
            column != value_column
            and table.grid.match_cells(table.rows, [column], r"^[A-Z]{2}[A-Zp]\b").any()
        ):
            return column
    return None


def _validate_columns(
    table: RawTable, shares_column: int | None, price_column: int | None, value_column: int | None
) -> None:
    if shares_column is not None and price_column is None and value_column is None:
        problem = (
            "share counts require current prices: the adjusted closes of a price history cannot "
            "be used to size orders"
        )
        if len(list(filter(None, table.header))) > 2:
            raise build_heading_error(table, problem, ("asset", "shares", "price"))
        raise table.build_error(f"{problem}. Add a 'price' column.")
    if (
        shares_column is None
        and price_column is not None
        and "value" not in table.selector.headings
        and (column := table.find_column(("amount",))) is not None
    ):
        shares_setting, value_setting = (
            Setting("columns", {role: table.header[column]}) for role in ("shares", "value")
        )
        raise table.build_error(
            t"column 'amount' is ambiguous: it can be shares or money. "
            t"Set {shares_setting} or {value_setting}"
        )


def _find_asset_column(table: RawTable, numeric_columns: list[int]) -> int:
    if (column := table.find_role("asset")) is not None:
        return column
    date_columns = [
        j
        for j in range(len(table.header))
        if any(
            is_date(text, allow_numeric=False) for text in table.grid.get_column(table.rows[:1], j)
        )
    ]
    detail_columns = find_columns(table.header, _LOT_DETAIL_ALIASES)
    return asset_table.find_asset_column(
        table, exclude=[*numeric_columns, *date_columns, *detail_columns]
    )


def _drop_non_position_rows(
    table: RawTable, asset_column: int, numeric_columns: list[int], shares_column: int | None
) -> None:
    """Drop footers, group titles, totals, and the lots that a summary row already includes."""
    if len(table.header) > 3:
        is_title = table.grid.nonempty_counts[table.rows] == 1
        is_title[is_title] = [
            bool(ASSET_TYPE_PATTERN.fullmatch("".join(table.grid.get_row(int(row)))))
            for row in table.rows[is_title]
        ]
        table.rows = table.rows[~is_title]
    for column in set(range(len(table.header))) - {asset_column, *numeric_columns}:
        is_lot = table.grid.match_cells(table.rows, [column], r"(?i)^(tax )?lot$")[:, 0]
        if (
            is_lot.any()
            and table.grid.match_cells(table.rows, [column], "(?i)^(summary|position)$").any()
        ):
            table.rows = table.rows[~is_lot]
    if shares_column is not None and (price_column := table.find_role("price")) is not None:
        # A fund named "Total Bond Market" has a share count or a price.
        is_total = table.grid.match_cells(table.rows, [asset_column], _GROUP_TOTAL_PATTERN)[:, 0]
        is_total &= asset_table.find_rows_without_numbers(table, [shares_column, price_column])
        table.drop_rows(is_total, "a total")
    asset_table.drop_footers_and_totals(table, asset_column, numeric_columns)


def _read_account_names(table: RawTable) -> list[str] | str:
    if (column := table.find_role("account")) is None:
        return ""
    names = table.read_labels(column)
    if "" in names and any(names):
        raise table.build_error("the account is missing. Enter it in every row.", names.index(""))
    return names


def _require_negative_shorts(table: RawTable, names: pd.Index, amounts: FloatArray) -> None:
    if (side_column := table.find_column(column_aliases.SIDE)) is not None:
        sides = [text.lower() for text in table.get_texts(side_column)]
        is_invalid = np.isin(sides, ["short", "s", "sell"]) & (amounts > 0)
        problem = "side is short but the amount is positive"
        reject_invalid_rows(table, names, is_invalid, problem, "Enter a negative amount.")


def _read_currencies(
    table: RawTable, price_column: int | None, value_column: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the currency of each row's price and of its value, or "" where none is stated."""
    listed = [""] * len(table.rows)
    if (column := _find_currency_column(table, value_column)) is not None:
        # A local value can be written as "USD 1000.00".
        listed = [re.sub(r"[-\d.,\s]*\d[\d.,\s]*", "", text) for text in table.read_labels(column)]
    price_signs, value_signs = (
        [""] * len(listed) if j is None else table.read_currency_signs(j)
        for j in (price_column, value_column)
    )
    price_codes = [_refine_currency(*pair) for pair in zip(price_signs, listed, strict=True)]
    value_codes = [_refine_currency(*pair) for pair in zip(value_signs, price_codes, strict=True)]
    return np.array(price_codes, dtype=object), np.array(value_codes, dtype=object)


@functools.lru_cache(maxsize=1024)
def _refine_currency(sign: str, row_currency: str) -> str:
    """Return the currency of a cell with `sign`, in a row that states `row_currency`."""
    codes = parse_currency(sign), parse_currency(row_currency)
    distinct_codes = find_distinct_currencies(codes)
    return distinct_codes[0] if len(distinct_codes) == 1 else codes[0]


def _add_share_columns(
    positions: pd.DataFrame,
    table: RawTable,
    shares_column: int,
    price_column: int | None,
    value_column: int | None,
) -> None:
    names, is_cash = pd.Index(positions["asset"]), positions["is_cash"].to_numpy(copy=True)
    share_counts, prices, values = (
        np.full(len(names), np.nan) if column is None else table.read_numbers([column])[:, 0]
        for column in (shares_column, price_column, value_column)
    )
    is_cash |= names.str.match(r"(?i)cash \S") & np.isnan(share_counts) & np.isnan(prices)
    # CASH is also the ticker of a stock, and a fund's name can contain the word.
    is_priced = (prices > 0) & (prices != 1) & (share_counts != 1)
    for index in np.flatnonzero(is_cash & is_priced):
        name = names[index]
        is_cash[index] = name != "CASH" and (_is_cash_name(name) or is_currency(name))
    price_codes, value_codes = _read_currencies(table, price_column, value_column)
    with np.errstate(all="ignore"):
        unit_values = np.where(share_counts != 0, values / share_counts, np.nan)
        ratios = unit_values / prices
        cash_values = np.where(
            np.isnan(values), share_counts * np.nan_to_num(prices, nan=1), values
        )
    # A value that equals shares × price has not been converted, whatever its heading says.
    is_foreign = (price_codes != value_codes) & (price_codes != "")
    is_converted = is_foreign & (ratios > 0) & ~np.isclose(ratios, 1, rtol=1e-5)
    is_per_hundred = (
        ~is_cash & ~is_foreign & np.isclose(ratios, 0.01, rtol=POSITION_VALUE_RTOL, atol=0)
    )
    uses_value = (is_cash & ~np.isnan(values)) | is_converted | (price_column is None)
    codes = np.where(uses_value | (price_codes == ""), value_codes, price_codes)
    codes[is_per_hundred] = [MAJOR_UNITS.get(code, code) for code in codes[is_per_hundred]]
    prices = np.where(uses_value, unit_values, np.where(is_per_hundred, prices / 100, prices))
    _note_price_changes(table, names, is_converted & ~is_cash, is_per_hundred)
    reject_invalid_rows(
        table,
        names,
        np.isnan(np.where(is_cash, cash_values, share_counts)),
        "number of shares is missing",
        "Enter the number of shares, or 0 for no position. For cash, name the row 'Cash'.",
    )
    problem = "price is missing or not positive"
    reject_invalid_rows(table, names, ~is_cash & ~(prices > 0), problem, "Enter a price above 0.")
    positions["is_cash"], positions["currency"] = is_cash, codes
    positions["amount"] = np.where(is_cash, cash_values, share_counts)
    positions["price"], positions["value"] = prices, values
    positions["lots"] = read_lot_sizes(table, positions)


def _note_price_changes(
    table: RawTable, names: pd.Index, is_converted: BoolArray, is_per_hundred: BoolArray
) -> None:
    if is_converted.any():
        table.add_note(
            f"the price of {format_list(names[is_converted].unique())} is value ÷ shares, in the "
            "currency of the values."
        )
    if is_per_hundred.any():
        table.add_note(
            f"the price of {format_list(names[is_per_hundred].unique())} is quoted per 100, and "
            "was divided by 100 to agree with the value."
        )


def _drop_lot_subtotals(table: RawTable, positions: pd.DataFrame) -> pd.DataFrame:
    """Drop an asset's undated row that is the sum of its dated lots. Reject a history."""
    keys = ["account", "asset"]
    is_repeated = (positions.duplicated(keys, keep=False) & ~positions["is_cash"]).to_numpy()
    if not is_repeated.any():
        return positions
    _reject_history(table, positions[is_repeated])
    amounts = positions.groupby(keys)["amount"]
    is_subtotal = np.isclose(2 * positions["amount"], amounts.transform("sum"), rtol=1e-9, atol=0)
    for column in range(len(table.header)) if is_subtotal.any() else ():
        is_dated = pd.Series(
            [is_date(text, allow_numeric=False) for text in table.get_texts(column)],
            positions.index,
        )
        dated_counts = is_dated.groupby([positions[key] for key in keys]).transform("sum")
        is_only_undated = ~is_dated & (dated_counts == amounts.transform("size") - 1)
        if (mask := is_subtotal & is_repeated & is_only_undated.to_numpy()).any():
            table.drop_rows(mask, "a total")
            return positions[~mask]
    return positions


def _reject_history(table: RawTable, repeated_positions: pd.DataFrame) -> None:
    """Raise an error if the rows of an asset are transactions or snapshots, which do not add up."""
    rows = repeated_positions.index.to_numpy()
    asset = repeated_positions["asset"].iloc[0]
    columns = [j for j in range(len(table.header)) if j != table.find_role("asset")]
    has_actions = table.grid.match_cells(
        rows, columns, r"(?i)^(you )?(buy|sell|bought|sold)\b"
    ).any()
    if has_actions:
        raise table.build_error(
            f"{asset} has several rows, and the table lists transactions, not positions. Export "
            "the current positions."
        )
    for column in find_columns(table.header, ("date", "asof", "asofdate", "reportdate", "datum")):
        dates = pd.Series(table.grid.get_column(rows, column), rows)
        is_tax_lot_column = column == table.find_role("tax_lot")
        groups = dates.groupby([repeated_positions["account"], repeated_positions["asset"]])
        if not is_tax_lot_column and groups.nunique().max() > 1:
            setting = Setting(
                "columns", {**table.selector.headings, "tax_lot": table.header[column]}
            )
            raise table.build_error(
                t"{asset} has rows for several dates in column {table.header[column]!r}. If they "
                t"are snapshots, keep only the latest. If they are tax lots, set {setting}"
            )

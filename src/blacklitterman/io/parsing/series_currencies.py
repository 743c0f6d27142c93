"""The currency that a time series table states for each asset.

It is stated by a currency column, a sign in the cells, a heading such as
``Nikkei (JPY)``, or a row of currencies in the header.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns
from blacklitterman.io.parsing.currencies import parse_currency, split_heading_currency
from blacklitterman.io.parsing.numbers import ParsedNumbers
from blacklitterman.io.parsing.series_tables import DateIndexedTable
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.numerics.typing import IntArray
from blacklitterman.validation.currencies import SHARED_SIGNS, find_distinct_currencies


def find_column_currencies(
    source: DateIndexedTable, columns: Sequence[int], parsed: ParsedNumbers, field: str
) -> dict[str, str]:
    """Return the currency of each asset that has one of `columns`, whose cells are `parsed`."""
    table = source.table
    column_texts: list[str] = []
    if (currency_column := table.find_role("currency")) not in (None, *columns):
        assert currency_column is not None
        column_texts = table.grid.factorize_column(table.rows, currency_column)[0]
    is_stated = column_texts or parsed.currency_indices is not None or source.header.currencies
    # A currency in a heading follows a bracket or a space.
    if not is_stated and not re.search(r"[(\[ ]", "".join([field, *table.header])):
        return {}
    currencies = {}
    for k, column in enumerate(columns):
        asset, texts = table.header[column], column_texts
        if parsed.currency_indices is not None:
            sign_indices = np.unique(parsed.currency_indices[k :: len(columns)])
            texts = [*texts, *(parsed.currency_signs[index] for index in sign_indices)]
        header_text = _find_header_currency(source, column, field, asset)
        if text := _select_currency(table, asset, texts, header_text):
            currencies[asset] = text
    return currencies


def find_row_currencies(
    source: DateIndexedTable,
    value_column: int,
    parsed: ParsedNumbers,
    assets: pd.Index,
    asset_codes: IntArray,
) -> dict[str, str]:
    """Return the currency of each asset of a long table, whose rows belong to `asset_codes`."""
    table = source.table
    labelings = []
    if (currency_column := table.find_role("currency")) is not None:
        labelings.append(table.grid.factorize_column(table.rows, currency_column))
    if parsed.currency_indices is not None:
        labelings.append((list(parsed.currency_signs), parsed.currency_indices))
    texts_by_asset: list[list[str]] = [[] for _ in assets]
    for texts, codes in labelings:
        for pair in np.unique(asset_codes * len(texts) + codes).tolist():
            texts_by_asset[pair // len(texts)].append(texts[pair % len(texts)])
    field = table.header[value_column]
    # A heading such as "Market cap (USD)" overrides a column that states the listing's currency.
    if field_text := split_heading_currency(field)[1]:
        return dict.fromkeys(assets, field_text)
    header_text = _find_header_currency(source, value_column)
    return {
        asset: text
        for asset, texts in zip(assets, texts_by_asset, strict=True)
        if (text := _select_currency(table, asset, texts, header_text))
    }


def _find_header_currency(source: DateIndexedTable, column: int, *headings: str) -> str:
    for heading in headings:
        if text := split_heading_currency(heading)[1]:
            return text
    cells = source.header.currencies
    # A title row such as "Currency:, USD" applies to every column.
    texts = [cell for cell in cells if cell]
    if len(texts) == 2 and (labels := find_columns(texts, column_aliases.CURRENCY)):
        return texts[1 - labels[0]]
    return "".join(cells[column : column + 1])


def _select_currency(table: RawTable, asset: str, texts: Sequence[str], header_text: str) -> str:
    """Return the one currency in `texts`, or `header_text` if that is more specific."""
    if not texts:
        return header_text
    texts_by_code = {parse_currency(text): text for text in texts}
    codes = find_distinct_currencies(texts_by_code)
    if len(codes) > 1:
        raise table.build_error(
            f"the values of {asset} are in multiple currencies: {format_list(codes)}. "
            "Convert them to one currency."
        )
    if not codes or parse_currency(header_text) in SHARED_SIGNS.get(codes[0], ()):
        return header_text
    return texts_by_code[codes[0]]

"""The reader of a universe: assets with their benchmark weights and classifications."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import asset_table, column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns, normalize_heading
from blacklitterman.io.parsing.column_selector import Columns, ColumnSelector
from blacklitterman.io.parsing.currencies import ISO_CODES, build_currency_attrs, parse_currency
from blacklitterman.io.parsing.numbers import MISSING_MARKERS
from blacklitterman.io.parsing.sections import (
    Section,
    concatenate_tables,
    find_sections,
    note_skipped_tables,
)
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.io.paths import File
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.currencies import (
    MAX_PERCENT_SUM,
    SHARED_SIGNS,
    find_distinct_currencies,
)

_WEIGHT_ALIASES = (
    column_aliases.WEIGHT
    + column_aliases.CAP
    + column_aliases.VALUE
    + column_aliases.ROUNDED_WEIGHT
)
_ALIASES = {
    "asset": column_aliases.ASSET,
    "weight": _WEIGHT_ALIASES,
    "currency": column_aliases.CURRENCY,
}
_NON_CLASSIFICATION_ALIASES = (
    *(*_WEIGHT_ALIASES, *column_aliases.ASSET, *column_aliases.SHARES, *column_aliases.QUOTE),
    *(*column_aliases.COMMENT, *column_aliases.METADATA, "date", "asof"),
)
# The labels of a fund's cash and derivative rows. "Cash" is excluded: it can be an asset class.
_FUND_CASH_LABELS = (
    "cash and/or derivatives",
    "cash collateral and margins",
    "barmittel & derivate",
)
# The title of a fund's table of cash or derivatives.
_CASH_TITLE_PATTERN = re.compile(r"(?i)\b(cash|reserves|derivatives|futures|forwards|collateral)\b")
_NON_SECURITY_PATTERN = (
    r"(?i)\b(cash|money market|fut|futures?|e-?mini|forward|collateral)\b"
    r"|\b(dollar|euro|sterling|pound|yen|franc|kron[ae]|peso|rand|won|yuan|renminbi|rupee)$"
)
# A code can consist of digits in some rows, so it must not be parsed as a number.
_IDENTIFIER_HEADING_PATTERN = re.compile(
    r"(?i)\b(id|identifier|code|cusip|sedol|isin|figi|ticker)\b"
)
# From this row count on, a column of unique texts is a description instead of a classification.
_MIN_DESCRIPTION_ROW_COUNT = 100
# Funds publish weights rounded to 0.01 percentage points.
_PUBLISHED_WEIGHT_ATOL = 1e-4
# Rounding and a fund's cash explain a sum of weights that deviates from 1 by up to this much.
_MAX_ROUNDING_DEVIATION = 0.009
# A sum that deviates from 1 by at least this much indicates weights on an arbitrary scale.
_MIN_SCALE_DEVIATION = 0.5


def read_universe(
    path: File,
    *,
    weight_column: str | None = None,
    columns: Columns | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a list of assets with their benchmark weights and classifications.

    Parameters
    ----------
    path : path-like
        A CSV, TSV, gzip, Excel or Parquet file with a column of asset names and a column of market
        caps or weights, on any scale. A fund's published holdings file is accepted.
    weight_column : str, optional
        Short for ``columns={"weight": ...}``.
    columns : mapping of str to str, optional
        The heading of the ``"asset"``, ``"weight"`` or ``"currency"`` column, for a file whose
        headings are not recognized. The ``"weight"`` column can contain market caps.
    decimal : {".", ","}, optional
        The decimal mark of numbers such as ``1,234``, used if the file does not determine it.

    Returns
    -------
    pandas.DataFrame
        Indexed by asset. The column ``weight`` sums to 1, and is followed by the classification
        and numeric columns under lowercase headings. ``attrs["notes"]`` records the selected
        column and any dropped rows. If the file states currencies, ``attrs["currencies"]`` has each
        asset's, and ``attrs["is_monetary"]`` whether the weights come from amounts in them.

    Raises
    ------
    InputError
        If the file is missing or malformed, an asset is duplicated, or a weight is missing or
        negative.

    Examples
    --------
    >>> universe = read_universe("universe.csv")
    >>> Market.from_prices(prices, universe["weight"], groups=universe["sector"])
    """
    selector = ColumnSelector.from_columns(columns, _ALIASES)
    selector = selector.add_heading("weight", weight_column, "weight_column")
    sections = find_sections(read_grid(path), selector, ["weight"], ["asset", "weight"], decimal)
    table = _combine_sections(sections)
    column, asset_column = _find_columns(table)
    stated_sum = float(np.nansum(table.parse_cells([column]).values))
    assets = _drop_fund_cash_rows(table, asset_column)
    weights = _read_weights(table, assets, column)
    _check_weight_sum(table, column, stated_sum)
    if "weight" not in table.selector.headings:
        weights = _select_unrounded_weights(table, column, weights)
    attrs = _read_currency_attrs(table, assets, column, stated_sum)
    is_summed = _lists_one_security_repeatedly(table, assets)
    if not is_summed:
        asset_table.require_unique_assets(table, assets)
    classifications = _read_classifications(table, asset_column, column)
    universe = pd.DataFrame({"weight": weights / weights.sum(), **classifications}, index=assets)
    if is_summed:
        table.add_note(f"summed the rows of {format_list(assets[assets.duplicated()].unique())}.")
        groups = universe.groupby(level=0, sort=False)
        universe = groups.first().assign(weight=groups["weight"].sum())
    universe.attrs = attrs
    return table.attach_notes(universe)


def _find_columns(table: RawTable) -> tuple[int, int]:
    """Return the columns of the weights and of the asset names."""
    column = table.find_role("weight")
    assert column is not None
    # A fund writes its smallest weights as "<0.01%".
    if (
        "weight" not in table.selector.headings
        and table.grid.match_cells(table.rows, [column], "^<").any()
    ):
        column = next(iter(find_columns(table.header, column_aliases.VALUE)), column)
    return column, asset_table.find_asset_column(table, exclude=[column])


def _combine_sections(sections: Sequence[Section]) -> RawTable:
    """Return the rows of the tables of assets, without their footers and totals."""
    first_section, *other_sections = [section for section in sections if section.has_positions]
    tables = [first_section.table]
    for section in other_sections:
        if not len(section.table.rows):
            continue
        if _CASH_TITLE_PATTERN.search(section.title):
            tables[0].add_note(
                f"left out {section.title!r}: a fund's cash and futures are not assets."
            )
        else:
            tables.append(section.table)
    tables = [table for table in tables if len(table.rows)] or tables
    weight_sums = []
    for table in tables:
        column, asset_column = _find_columns(table)
        asset_table.drop_footers_and_totals(table, asset_column, [column])
        table.reject_merged_amounts([column])
        weight_sums.append(np.nansum(table.parse_cells([column]).values))
    if (
        len(tables) > 1
        and np.isclose(np.array(weight_sums)[:, None], [1, 100], rtol=0.01).any(axis=1).all()
    ):
        raise tables[1].build_error(
            "this is a second table whose weights add up to 100%. Keep one benchmark per file.", 0
        )
    table = concatenate_tables(tables)
    note_skipped_tables(sections, table.notes)
    return table


def _drop_fund_cash_rows(table: RawTable, asset_column: int) -> pd.Index:
    """Drop the rows of cash and derivatives, and return the names of the other rows."""
    is_labeled_cash = np.zeros(len(table.rows), dtype=bool)
    for column in find_columns(table.header, (*column_aliases.CLASSIFICATION, "sektor")):
        labels = [text.lower() for text in table.get_texts(column)]
        is_labeled_cash |= np.isin(labels, _FUND_CASH_LABELS)
    dropped_names = np.array(table.get_texts(asset_column))[is_labeled_cash].tolist()
    table.rows = table.rows[~is_labeled_cash]
    names, is_cash = asset_table.read_position_names(table, asset_column)
    is_cash |= names.str.fullmatch(r"-CASH-|CASH_[A-Z]{3}|[A-Z]{3}_CASH")
    if find_columns(table.header, column_aliases.SHARES):
        # A fund lists its cash and futures without a ticker, or as in "USD, US Dollar".
        is_candidate = names.isin(ISO_CODES) | asset_table.find_rows_without_names(
            table, asset_column
        )
        columns = find_columns(table.header, column_aliases.ANY_DESCRIPTION)
        columns = [j for j in columns if j != asset_column]
        is_cash |= is_candidate & table.grid.match_cells(
            table.rows, columns, _NON_SECURITY_PATTERN
        ).any(axis=1)
    table.rows = table.rows[~is_cash]
    if dropped_names := [*dropped_names, *names[is_cash]]:
        table.add_note(
            f"left out {format_list(dropped_names)}: a fund's cash and futures are not assets."
        )
    table.validate_rows()
    return names[~is_cash]


def _lists_one_security_repeatedly(table: RawTable, assets: pd.Index) -> bool:
    """Return whether the rows of each duplicated ticker are positions of a fund in one security.

    Two companies on different exchanges can have the same ticker, so their names must agree.
    """
    if not assets.has_duplicates or not find_columns(table.header, column_aliases.SHARES):
        return False
    aliases = column_aliases.ANY_DESCRIPTION + column_aliases.IDENTIFIER
    columns = find_columns(table.header, aliases)
    rows = pd.DataFrame({j: table.get_texts(j) for j in range(len(table.header))})
    security_count = len(rows[columns].assign(asset=assets).drop_duplicates())
    return bool(columns) and security_count == assets.nunique() and not rows.duplicated().any()


def _read_currency_attrs(
    table: RawTable, assets: pd.Index, column: int, weight_sum: float
) -> dict[Hashable, object]:
    key = normalize_heading(table.header[column])
    is_monetary = (
        weight_sum > MAX_PERCENT_SUM
        or key not in column_aliases.WEIGHT + column_aliases.ROUNDED_WEIGHT
    )
    currency_column = table.find_role("currency")
    if currency_column is None and key in column_aliases.CAP:
        currency_column = table.find_column(column_aliases.LOCAL_CURRENCY)
    spellings = table.read_currency_signs(column)
    if currency_column is not None:
        sign_codes = find_distinct_currencies(map(parse_currency, set(spellings)))
        listed = table.read_labels(currency_column)
        if len(sign_codes) == 1:
            # Amounts in one currency are converted, unless all the currencies share its sign.
            listed_codes = set(map(parse_currency, set(listed))) - {""}
            is_monetary &= not all(spellings) or listed_codes <= set(
                SHARED_SIGNS.get(sign_codes[0], ())
            )
        if len(sign_codes) < 2:
            spellings = [text or sign for text, sign in zip(listed, spellings, strict=True)]
    attrs = build_currency_attrs(dict(zip(assets, spellings, strict=True)))
    return {**attrs, "is_monetary": is_monetary} if attrs else {}


def _read_weights(table: RawTable, assets: pd.Index, column: int) -> FloatArray:
    weights, heading = table.read_numbers([column])[:, 0], table.header[column]
    remedy = "Enter a value; 0 keeps an asset that is not in the benchmark."
    asset_table.reject_invalid_rows(
        table, assets, np.isnan(weights), f"{heading} is missing", remedy
    )
    remedy = "A benchmark cannot have short positions. Enter a value of at least 0."
    asset_table.reject_invalid_rows(table, assets, weights < 0, f"{heading} is negative", remedy)
    if weights.max() > np.finfo(float).max / len(weights):
        raise table.build_error(f"the sum of {heading} overflows. Use a smaller scale.")
    if not weights.any():
        raise table.build_error(f"every {heading} is 0. Enter at least one positive value.")
    return weights


def _check_weight_sum(table: RawTable, column: int, weight_sum: float) -> None:
    """Add a note if the sum is near 100% but not equal to it, as with a typo or a missing row."""
    decimal_sum = weight_sum / 100 if weight_sum > 2 else weight_sum
    has_weight_heading = normalize_heading(table.header[column]) in column_aliases.WEIGHT
    if has_weight_heading and _MAX_ROUNDING_DEVIATION < abs(decimal_sum - 1) < _MIN_SCALE_DEVIATION:
        table.add_note(
            f"the weights add up to {format_percent(decimal_sum)}, and were scaled to 100%."
        )


def _select_unrounded_weights(table: RawTable, column: int, weights: FloatArray) -> FloatArray:
    """Return the market values that `weights` were rounded from if present, or else `weights`."""
    aliases = column_aliases.WEIGHT + column_aliases.CAP + column_aliases.VALUE
    other_columns = [j for j in find_columns(table.header, aliases) if j != column]
    if not other_columns:
        return weights
    for other_column in other_columns:
        amounts, heading = table.parse_cells([other_column]).values, table.header[other_column]
        has_value_heading = normalize_heading(heading) in column_aliases.VALUE
        if has_value_heading and amounts.min() >= 0 < amounts.sum():
            differences = np.abs(amounts / amounts.sum() * weights.sum() - weights)
            scale = 100 if weights.sum() > 2 else 1
            if differences.max() <= _PUBLISHED_WEIGHT_ATOL * scale:
                return amounts
    table.add_note(
        f"weights come from {table.header[column]!r}. To use {table.header[other_columns[0]]!r}, "
        "name it as weight_column."
    )
    return weights


def _read_classifications(
    table: RawTable, asset_column: int, weight_column: int
) -> dict[str, object]:
    """Return the remaining columns by lowercase heading, as numbers or as group labels."""
    columns = table.select_named_columns(exclude=[asset_column, weight_column])
    table.header = [heading.lower() for heading in table.header]
    table.require_unique_headings(columns)
    classifications: dict[str, object] = {}
    for column in columns:
        heading = table.header[column]
        key = normalize_heading(heading)
        if key in _NON_CLASSIFICATION_ALIASES or not any(table.get_texts(column)):
            continue
        parsed = None if key in column_aliases.CLASSIFICATION else table.parse_cells([column])
        if parsed and parsed.is_invalid.any() and _IDENTIFIER_HEADING_PATTERN.search(heading):
            parsed = None
        if parsed and parsed.is_invalid.sum() < np.isfinite(parsed.values).sum():
            classifications[heading] = table.read_numbers([column])[:, 0]
            continue
        groups = _read_group_labels(table, column)
        if len(set(groups)) < max(len(groups), _MIN_DESCRIPTION_ROW_COUNT):
            classifications[heading] = pd.array(groups, dtype="str")
    return classifications


def _read_group_labels(table: RawTable, column: int) -> list[str | None]:
    """Return each row's group, or None if it is missing. "NA" is kept, because it is a region."""
    labels, codes = table.factorize_labels(column)
    groups = [
        label if label.isalpha() or label.lower() not in MISSING_MARKERS else None
        for label in labels
    ]
    return [groups[code] for code in codes]

"""The lot sizes in a table of holdings, as opposed to the numbers of its tax lots."""

import numpy as np
import pandas as pd

from blacklitterman.errors import Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.numerics.typing import FloatArray

# Exchanges set board lots to one of these times a power of ten.
_ROUND_MANTISSAS = (1, 2, 2.5, 3, 4, 5, 6, 8)


def read_lot_sizes(table: RawTable, positions: pd.DataFrame) -> FloatArray:
    """Return the lot size of each row of `positions`, or NaN where the table states none."""
    if (column := table.find_role("lot_size")) is not None:
        return table.read_numbers([column])[:, 0]
    no_sizes = np.full(len(positions), np.nan)
    column = table.find_column(column_aliases.AMBIGUOUS_LOT)
    if column is None or column == table.find_role("tax_lot"):
        return no_sizes
    heading, texts = table.header[column], pd.Series(table.get_texts(column), positions.index)
    if texts.groupby([positions["account"], positions["asset"]]).nunique().max() > 1:
        table.add_note(f"took the column {heading!r} as tax lots, not as lot sizes.")
        return no_sizes
    parsed = table.parse_cells([column])
    is_stated = np.isfinite(parsed.values) & ~positions["is_cash"].to_numpy()
    share_counts = positions["amount"].abs().to_numpy()
    if parsed.is_invalid.any() or not _can_be_sizes(
        parsed.values[is_stated], share_counts[is_stated]
    ):
        tax_lot_setting, size_setting = (
            Setting("columns", {**table.selector.headings, role: heading})
            for role in ("tax_lot", "lot_size")
        )
        raise table.build_error(
            t"column {heading!r} has {format_list(dict.fromkeys(filter(None, texts)), 3)}, which "
            t"do not look like lot sizes, the shares that trade together. If it numbers or counts "
            t"lots, set {tax_lot_setting}. If it has lot sizes, set {size_setting}"
        )
    return parsed.values


def _can_be_sizes(sizes: FloatArray, share_counts: FloatArray) -> bool:
    """Return whether `sizes` are round or divide the holdings, and do not number or count lots."""
    is_above_one = sizes > 1
    if not is_above_one.any():
        return True
    distinct_sizes = np.unique(sizes[sizes >= 1])
    if len(distinct_sizes) > 1 and (np.diff(distinct_sizes) == 1).all():
        return False
    held_counts = share_counts[sizes >= 1] / sizes[sizes >= 1]
    if len(distinct_sizes) > 1 and len(set(held_counts)) == 1 and held_counts[0] >= 100:
        return False
    sizes, share_counts = sizes[is_above_one], share_counts[is_above_one]
    is_held = share_counts > 0
    if (
        is_held.any()
        and 2 * (share_counts < sizes)[is_held].sum() > is_held.sum()
        and len(distinct_sizes) > 1
    ):
        return False
    is_round = np.isin(sizes / 10 ** np.floor(np.log10(sizes)), _ROUND_MANTISSAS)
    return bool((is_round | (is_held & (share_counts % sizes == 0))).all())

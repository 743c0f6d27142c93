"""Matching of asset names that two inputs spell differently."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

import pandas as pd

from blacklitterman.formatting.phrases import format_list

# The mark between a ticker and its share class, as in BRK.B, BRK-B, BRK/B and BRK B.
_SHARE_CLASS_PATTERN = re.compile(r"([A-Z0-9]{1,6})[-./_ ]([A-Z])")


def match_labels[T: (pd.DataFrame, pd.Series)](
    table: T,
    known_names: Iterable[object],
    *axes: Literal["index", "columns"],
    ignore_case: bool = True,
) -> T:
    """Return `table` with its labels on `axes` spelled as in `known_names`, and a note on that.

    A label can differ in its share class mark and, if `ignore_case` is true, in letter case. It is
    renamed only if it matches one name, and no other label matches that name.
    """
    names = dict.fromkeys(known_names)
    changes: dict[object, object] = {}
    for axis in axes:
        labels = getattr(table, axis).tolist()
        if renames := _find_renames(labels, names, ignore_case):
            table = table.set_axis([renames.get(label, label) for label in labels], axis=axis)
            changes |= renames
    if changes:
        pairs = format_list((f"{old} as {new}" for old, new in changes.items()), 3)
        table.attrs["notes"] = (*table.attrs.get("notes", ()), f"Took {pairs}.")
        if currencies := table.attrs.get("currencies"):
            table.attrs["currencies"] = {changes.get(k, k): code for k, code in currencies.items()}
    return table


def _find_renames(
    labels: list[object], names: dict[object, None], ignore_case: bool
) -> dict[object, object]:
    unknown_labels = [label for label in labels if label not in names]
    if not unknown_labels or not (absent_names := names.keys() - set(labels)):
        return {}
    name_keys = {name: _build_key(name, ignore_case) for name in names}
    label_keys = {label: _build_key(label, ignore_case) for label in unknown_labels}
    name_counts, label_counts = Counter(name_keys.values()), Counter(label_keys.values())
    names_by_key = {name_keys[name]: name for name in absent_names}
    return {
        label: names_by_key[key]
        for label, key in label_keys.items()
        if key in names_by_key and name_counts[key] == label_counts[key] == 1
    }


def _build_key(label: object, ignore_case: bool) -> object:
    if not isinstance(label, str):
        return label
    text = label.upper() if ignore_case else label
    match = _SHARE_CLASS_PATTERN.fullmatch(text)
    return f"{match[1]}.{match[2]}" if match else text


def match_share_classes(history: pd.DataFrame, weights: object) -> pd.DataFrame:
    """Return `history` with each share class mark as the benchmark `weights` spells it."""
    if not isinstance(history, pd.DataFrame):
        return history
    if isinstance(weights, pd.DataFrame):
        is_undated = "weight" in weights.columns or not isinstance(weights.index, pd.DatetimeIndex)
        names = (weights.index if is_undated else weights.columns).tolist()
    elif isinstance(weights, pd.Series):
        names = weights.index.tolist()
    else:
        names = list(weights) if isinstance(weights, Mapping) else []
    return match_labels(history, names, "columns", ignore_case=False)

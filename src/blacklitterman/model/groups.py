"""Classifications and numeric characteristics of the assets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.validation.labels import ByName, LabelIndex, normalize_label, parse_labels

UNCLASSIFIED = "Unclassified"
# An integer column with more distinct values than this holds quantities, not group codes.
_MAX_GROUP_CODE_COUNT = 200


@dataclass(frozen=True, eq=False)
class Classification:
    """A partition of the universe: asset i is in group ``labels[codes[i]]``."""

    labels: list[str]
    codes: IntArray

    def sum_by_group(self, values: FloatArray) -> FloatArray:
        """Return the sum of `values` in each group."""
        return np.bincount(self.codes, values, len(self.labels)).astype(float, copy=False)

    def build_indicator_matrix(self) -> FloatArray:
        """Return the group × asset matrix with 1 for each member and 0 elsewhere."""
        return np.equal.outer(np.arange(len(self.labels)), self.codes).astype(float)


@dataclass(frozen=True, eq=False)
class Groups:
    """The parsed `groups` of a market. An integer column is in both dictionaries."""

    classifications: dict[str, Classification] = field(default_factory=dict)
    characteristics: dict[str, FloatArray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def from_input(cls, groups: ByName | pd.DataFrame | None, universe: LabelIndex) -> Self:
        """Align `groups` with `universe`, and split its columns into categorical and numeric."""
        if groups is None:
            return cls()
        location = "market.groups"
        frame = _convert_to_frame(groups)
        frame = frame.iloc[
            universe.get_indexer(frame.index, location, allow_extra=True)
        ].infer_objects()
        classifications, characteristics, notes = {}, {}, []
        for name, (_, column) in zip(
            parse_labels(frame.columns, location), frame.items(), strict=True
        ):
            if column.dtype.kind in "fiub":
                characteristics[name] = values = column.to_numpy(float, True, np.nan)
                if not (values % 1 == 0).all() or len(np.unique(values)) > _MAX_GROUP_CODE_COUNT:
                    continue
                column = column.astype(int)
            labels = ["" if pd.isna(label) else normalize_label(label) for label in column.tolist()]
            if unclassified := [
                n for n, label in zip(universe.names, labels, strict=True) if not label
            ]:
                notes.append(
                    f"{format_list(unclassified)} has no {name}, and counts as {UNCLASSIFIED}."
                )
            classifications[name] = _build_classification(
                [label or UNCLASSIFIED for label in labels]
            )
        return cls(classifications, characteristics, tuple(notes))

    def to_frame(self, universe: LabelIndex) -> pd.DataFrame:
        """Return the classifications and characteristics as an asset × column table."""
        label_columns = {n: np.array(c.labels)[c.codes] for n, c in self.classifications.items()}
        return pd.DataFrame(label_columns | self.characteristics, index=universe.index.view())


def _convert_to_frame(groups: object) -> pd.DataFrame:
    if isinstance(groups, Mapping):
        groups = pd.Series(groups)
    if isinstance(groups, pd.Series):
        return groups.to_frame("sector" if groups.name is None else groups.name)
    if isinstance(groups, pd.DataFrame):
        return groups
    raise InputError(
        f"groups must be labeled by asset name; got a {type(groups).__name__}. "
        "Use a pandas Series, a DataFrame or a dict.",
        "market.groups",
    )


def _build_classification(labels: list[str]) -> Classification:
    # Merge labels that differ in case or spacing, so that a group limit covers every member.
    first_spellings: dict[str, str] = {}
    canonical_labels = [
        first_spellings.setdefault(" ".join(label.casefold().split()), label) for label in labels
    ]
    unique_labels, codes = np.unique(canonical_labels, return_inverse=True)
    return Classification(unique_labels.tolist(), codes)

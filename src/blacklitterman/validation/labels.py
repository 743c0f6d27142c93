"""Parsing of labeled inputs, which are aligned by label and never by position."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import (
    find_closest_match,
    format_list,
    format_subject,
    format_suggestion,
)
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.validation.scalars import parse_rate

type ByName = pd.Series[Any] | Mapping[Any, Any]
"""A Series or mapping with one value per label."""


def normalize_label(label: object) -> str:
    """Return the string used to match `label`, so that 7203 and "7203 " are equal."""
    return str(label).strip()


def parse_labels(labels: Iterable[object], location: str) -> list[str]:
    """Return the normalized labels. Raise InputError for a blank or duplicate label."""
    raw_labels = labels.tolist() if isinstance(labels, pd.Index) else list(labels)
    names = [normalize_label(label) for label in raw_labels]
    unique_names = set(names)
    if "" in unique_names or any(
        not isinstance(label, str) and pd.isna(label) is True for label in raw_labels
    ):
        raise InputError(
            "a name is blank. Label every entry; pandas parses the ticker NA as a missing value "
            "unless keep_default_na=False is passed.",
            location,
        )
    if len(unique_names) < len(names):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"{format_subject(duplicates)} duplicated. Keep one entry per name.", location
        )
    return names


def split_items(values: object, location: str) -> tuple[Iterable[object], Any]:
    """Return the labels and values of a Series, a one-column DataFrame or a mapping."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return values.index, values.to_numpy()
    if isinstance(values, Mapping):
        return list(values), list(values.values())
    raise InputError(
        f"values are aligned by name, but a {type(values).__name__} does not map each name to "
        "one value. Use a pandas Series or a dict.",
        location,
    )


def parse_numbers(
    values: Any,
    names: list[str],
    location: str,
    max_unitless_value: float = np.inf,
    missing_value_remedy: str = "Give a number for each.",
) -> FloatArray:
    """Return `values` as finite floats, parsed by `parse_rate`.

    An error identifies the invalid entry by its name in `names`. `missing_value_remedy` is the
    remedy that is
    reported for a missing value.
    """
    array = np.asarray(values) if not isinstance(values, list) else np.array(values, dtype=object)
    if array.dtype.kind in "fiu":
        result = array.astype(float)
        if np.isfinite(result).all() and (np.abs(result) <= max_unitless_value).all():
            return result
    raw_values = array.tolist()
    if missing_names := [
        name for name, value in zip(names, raw_values, strict=True) if pd.isna(value) is True
    ]:
        verb = "has" if len(missing_names) == 1 else "have"
        raise InputError(
            f"{format_list(missing_names)} {verb} no value. {missing_value_remedy}", location
        )
    pairs = zip(names, raw_values, strict=True)
    return np.array(
        [
            parse_rate(value, f"{location}[{name}]", max_unitless_value=max_unitless_value)
            for name, value in pairs
        ]
    )


def parse_cells(frame: pd.DataFrame, location: str) -> FloatArray:
    """Return a float copy of the cells of `frame`, with NaN for missing values."""
    try:
        return frame.to_numpy(dtype=float, copy=True, na_value=np.nan)
    except TypeError, ValueError:
        pass
    result = np.full(frame.shape, np.nan)
    for (row, column), value in np.ndenumerate(frame.to_numpy(dtype=object)):
        if pd.isna(value) is not True:
            cell_location = f"{location}[{frame.index[row]}, {frame.columns[column]}]"
            result[row, column] = parse_rate(value, cell_location, max_unitless_value=np.inf)
    return result


def validate_frame(frame: object, location: str) -> pd.DataFrame:
    """Return `frame`, or raise InputError if it is not a DataFrame."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"values are aligned by name, but a {type(frame).__name__} has no row and column "
            "labels. Use a pandas DataFrame.",
            location,
        )
    return frame


def collect_notes(*inputs: object) -> list[str]:
    """Return the unique notes that the file readers stored in the `attrs` of `inputs`."""
    tables = [table for table in inputs if isinstance(table, (pd.Series, pd.DataFrame))]
    return list(dict.fromkeys(note for table in tables for note in table.attrs.get("notes", ())))


@dataclass(frozen=True, eq=False)
class LabelIndex:
    """An ordered set of unique names, which aligns labeled values to its order."""

    index: pd.Index[Any]
    names: list[str]
    source: str
    """The origin of the names, as error messages refer to it."""
    excluded_names: frozenset[str] = frozenset()
    """Names in the weights or the history that were excluded from this index."""

    @classmethod
    def from_labels(
        cls, labels: Iterable[object], location: str, source: str = "the market"
    ) -> Self:
        index = labels.copy() if isinstance(labels, pd.Index) else pd.Index(list(labels))
        if not len(index):
            raise InputError("contains no names; at least 1 is required.", location)
        return cls(
            index.rename(None) if index.nlevels == 1 else index,
            parse_labels(index, location),
            source,
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    def get_positions(self, names: list[str], location: str) -> IntArray:
        """Return the position of each of `names`. Raise InputError for an unknown name."""
        try:
            return np.array([self.positions[name] for name in names], dtype=np.intp)
        except KeyError:
            unknown_names = [name for name in names if name not in self.positions]
        hint = self.suggest_name(unknown_names[0], self.names)
        raise InputError(
            f"{format_subject(list(map(repr, unknown_names)))} not in {self.source}. {hint}",
            location,
        )

    def suggest_name(self, unknown: str, known: Iterable[str]) -> str:
        """Return the reason that `unknown` was excluded, or else its closest match in `known`."""
        if unknown in self.excluded_names:
            return (
                f"{unknown} was dropped from the universe: it has no weight or too few prices, "
                "or is listed in exclude."
            )
        return format_suggestion(unknown, known)

    def get_indexer(
        self, labels: Iterable[object], location: str, *, allow_extra: bool = False
    ) -> IntArray:
        """Return the position in `labels` of each name. Extra labels require `allow_extra`."""
        if isinstance(labels, pd.Index) and labels.equals(self.index):
            return np.arange(len(self))
        label_positions = {name: i for i, name in enumerate(parse_labels(labels, location))}
        extra_names = [name for name in label_positions if name not in self.positions]
        if missing_names := [name for name in self.names if name not in label_positions]:
            match = find_closest_match(missing_names[0], extra_names)
            hint = (
                f"Is {match!r} a misspelling of {missing_names[0]!r}?"
                if match
                else "Add an entry for each."
            )
            raise InputError(
                f"{format_subject(missing_names)} in {self.source}, but missing from this input. "
                f"{hint}",
                location,
            )
        if extra_names and not allow_extra:
            raise InputError(
                f"{format_subject(extra_names)} in this input, but not in {self.source}. Add "
                f"each to {self.source} (a weight of 0 is allowed), or remove it from this input.",
                location,
            )
        return np.array([label_positions[name] for name in self.names], dtype=np.intp)

    def align_values(
        self,
        values: object,
        location: str,
        *,
        fill: float | None = None,
        max_unitless_value: float = np.inf,
    ) -> FloatArray:
        """Return `values` as floats in index order. An omitted name requires a `fill` value."""
        labels, raw_values = split_items(values, location)
        if isinstance(labels, pd.Index) and labels.equals(self.index):
            return parse_numbers(raw_values, self.names, location, max_unitless_value)
        names = parse_labels(labels, location)
        numbers = parse_numbers(raw_values, names, location, max_unitless_value)
        if fill is None:
            return numbers[self.get_indexer(names, location)]
        result = np.full(len(self), fill)
        result[self.get_positions(names, location)] = numbers
        return result

    def to_series(self, values: FloatArray, name: str) -> pd.Series[float]:
        """Return a labeled copy of the vector `values`."""
        return pd.Series(values.copy(), index=self.index.view(), name=name, copy=False)

    def to_square_frame(self, values: FloatArray) -> pd.DataFrame:
        """Return a copy of the square matrix `values`, labeled on both axes."""
        return pd.DataFrame(values, index=self.index.view(), columns=self.index.view(), copy=True)


def parse_names(value: Any, known_labels: LabelIndex, location: str) -> list[str]:
    """Return one label or an iterable of labels as names, which must be in `known_labels`."""
    if value is None:
        return []
    labels = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    names = [normalize_label(label) for label in labels]
    known_labels.get_positions(names, location)
    return names

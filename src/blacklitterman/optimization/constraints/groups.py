"""Constraints on the active weight of each group of a classification."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.phrases import format_suggestion
from blacklitterman.model.groups import Classification
from blacklitterman.model.symbols import SymbolTable, normalize_name
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import (
    MAX_UNITLESS_ACTIVE_WEIGHT,
    AssetSubset,
    Constraint,
    ConstraintContext,
    RateOrTable,
    Slider,
    select_names,
)
from blacklitterman.solvers.terms import LinearRows
from blacklitterman.validation.labels import LabelIndex, parse_labels
from blacklitterman.validation.options import SpecType

_SLIDER_MAXIMUM_PERCENT = 20


class GroupActive(Constraint):
    """One classification's band. The keyword maps each classification to its band."""

    parameter, title = "group_active", "Group limit"
    max_unitless_value = MAX_UNITLESS_ACTIVE_WEIGHT
    spec_type = SpecType(
        dict[str, float | str | dict[str, float | str]], 'a table such as { sector = "5%" }'
    )
    term: LinearRows

    @classmethod
    def parse(cls, value: Any) -> dict[str, RateOrTable] | None:
        location = "mandate.group_active"
        if value is None:
            return None
        if not isinstance(value, Mapping):
            example = Setting(cls.parameter, {"sector": value})
            raise InputError(t"name the classification, as in {example}.", location)
        pairs = zip(parse_labels(value, location), value.values(), strict=True)
        return {name: cls.parse_rate_or_table(band, f"{location}.{name}") for name, band in pairs}

    @classmethod
    def from_mandate_value(cls, value: Any, context: ConstraintContext) -> list[Self]:
        bands = (value or {}).items()
        return [cls(band, context, f"{cls.parameter}.{name}") for name, band in bands]

    @classmethod
    def restrict(cls, value: Any, subset: AssetSubset) -> Any:
        if not value:
            return value
        bands = {
            name: select_names(band, _get_classification(name, subset.symbols).labels)
            for name, band in value.items()
        }
        return {name: band for name, band in bands.items() if band != {}}

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        names = list(value or ())
        names += [
            name
            for name, classification in context.symbols.groups.classifications.items()
            if 1 < len(classification.labels) < len(weights)
            and name.casefold() not in map(str.casefold, value or ())
        ]
        return [
            Slider(f"{cls.parameter}.{name}", f"Largest tilt by {name}", _SLIDER_MAXIMUM_PERCENT)
            for name in names
        ]

    @property
    def classification_name(self) -> str:
        return self.label.removeprefix(f"{self.parameter}.")

    def compile(self) -> LinearRows:
        name = self.classification_name
        classification = _get_classification(name, self.context.symbols)
        self.row_labels, band = classification.labels, self.value
        membership = classification.build_indicator_matrix()
        if isinstance(band, dict):
            groups = LabelIndex.from_labels(
                self.row_labels, self.label, f"the classification {name!r}"
            )
            self.row_labels = list(band)
            membership = membership[groups.get_positions(list(band), f"mandate.{self.label}")]
            band = np.array(list(band.values()), float)
        benchmark = membership @ self.context.benchmark
        return LinearRows(membership, benchmark - band, benchmark + band)

    def evaluate(self, weights: FloatArray) -> float:
        return float(np.abs(self.term.A @ (weights - self.context.benchmark)).max(initial=0))

    def describe_for_report(self) -> str:
        return f"{super().describe_for_report()} by {self.classification_name}"


def _get_classification(name: str, symbols: SymbolTable) -> Classification:
    classifications = symbols.groups.classifications
    if name in classifications:
        return classifications[name]
    for known_name, classification in classifications.items():
        if normalize_name(known_name) == normalize_name(name):
            return classification
    hint = (
        format_suggestion(name, classifications)
        if classifications
        else "Give the market its groups."
    )
    raise InputError(f"the market has no classification {name!r}. {hint}", "mandate.group_active")

"""The constraint on assets that no view names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blacklitterman.model.views.base import CompiledView
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint, ConstraintContext, Slider
from blacklitterman.solvers.terms import LinearRows
from blacklitterman.validation.options import TEXT
from blacklitterman.validation.scalars import parse_choice
from blacklitterman.validation.size_limits import validate_size

# Each asset is one equality row, and the time of a solve grows with the cube of their count.
_MAX_ASSET_COUNT = 500


class Unviewed(Constraint):
    """Assets that no view names keep their benchmark proportions among themselves."""

    parameter, title, spec_type = "unviewed", "Pro-rata rule", TEXT

    @classmethod
    def parse(cls, value: Any) -> str | None:
        return None if value is None else parse_choice(value, ["pro_rata"], "mandate.unviewed")

    @classmethod
    def build_sliders(
        cls, value: Any, context: ConstraintContext, weights: FloatArray
    ) -> list[Slider]:
        return []

    def compile(self) -> LinearRows:
        benchmark = self.context.benchmark
        indices = self.context.unviewed_indices if self.value else []
        remedy = "Remove unviewed, and bound the tilts with max_active."
        validate_size(len(indices), _MAX_ASSET_COUNT, "unviewed assets", remedy, "mandate.unviewed")
        rows = np.zeros((len(indices), len(benchmark)))
        rows[np.arange(len(indices)), indices] = 1.0
        if benchmark[indices].any():
            # Each weight is a fixed multiple of the largest, which needs no row of its own.
            largest = int(benchmark[indices].argmax())
            rows[:, indices[largest]] -= benchmark[indices] / benchmark[indices[largest]]
            rows = np.delete(rows, largest, axis=0)
        return LinearRows(rows, np.zeros(len(rows)), np.zeros(len(rows)))

    def evaluate(self, weights: FloatArray) -> float:
        return max(float(self.term.compute_violation(weights)), 0.0)

    def relax(self, amount: float) -> list[Any]:
        return [None]

    def describe(self, value: Any) -> str:
        return f'unviewed = "{value}"' if value else "remove unviewed"

    def describe_for_report(self) -> str:
        return "Pro-rata rule for assets without a view"


def find_unviewed_indices(context: ConstraintContext, views: Sequence[CompiledView]) -> list[int]:
    """Return the assets that are neither named by a view nor restricted."""
    symbols, is_unviewed = context.symbols, np.ones(len(context.benchmark), bool)
    for view in views:
        for symbol in view.kind.get_symbols(symbols):
            if symbol.kind in ("asset", "group"):
                is_unviewed[symbols.get_member_indices(symbol)] = False
    if (bounds := context.restriction_bounds) is not None:
        is_unviewed &= np.isinf(bounds.lower) & np.isinf(bounds.upper)
    return np.flatnonzero(is_unviewed).tolist()

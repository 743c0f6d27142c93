"""The two non-convex terms.

Each is a `Bounds` without a finite bound, which is its convex relaxation. A `FeasibleSet` and the
convex backends therefore ignore it, and `CardinalitySolver` enforces it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.solvers.terms import Bounds, Term

ZERO_WEIGHT_TOLERANCE = 1e-10
"""A smaller absolute weight is rounding error, and is not a position."""


def find_positions(w: FloatArray) -> BoolArray:
    """Return whether each weight is nonzero."""
    return np.abs(w) > ZERO_WEIGHT_TOLERANCE


@dataclass(frozen=True, eq=False)
class CountLimit(Bounds):
    """At most `max_count` weights are nonzero."""

    max_count: int = field(kw_only=True)

    def compute_violation(self, w: FloatArray) -> FloatArray:
        """Return the sum of the absolute weights outside the `max_count` largest."""
        violation: FloatArray = np.sort(np.abs(w))[..., : -self.max_count].sum(axis=-1)
        return violation

    def get_local_bounds(self, w: FloatArray) -> Bounds:
        is_held = find_positions(w)
        radius = np.where(is_held | (is_held.sum() < self.max_count), np.inf, 0.0)
        return Bounds(-radius, radius)


@dataclass(frozen=True, eq=False)
class SizeLimit(Bounds):
    """Each weight is zero, or at least `min_size` in absolute value."""

    min_size: float = field(kw_only=True)

    def compute_violation(self, w: FloatArray) -> FloatArray:
        violation: FloatArray = np.minimum(np.abs(w), self.min_size - np.abs(w)).max(axis=-1)
        return violation

    def get_local_bounds(self, w: FloatArray) -> Bounds:
        is_held = find_positions(w)
        lower = np.where(is_held, np.where(w > 0, self.min_size, -np.inf), 0.0)
        return Bounds(lower, np.where(is_held, np.where(w > 0, np.inf, -self.min_size), 0.0))


def has_cardinality(terms: Iterable[Term]) -> bool:
    """Return whether any of `terms` is non-convex."""
    return any(isinstance(term, (CountLimit, SizeLimit)) for term in terms)

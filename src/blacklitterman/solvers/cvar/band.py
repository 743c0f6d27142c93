"""A relaxation of CVaR in which only the scenarios near the value at risk have variables.

CVaR is the minimum over t of ``t + Σ max_mass × (loss − t)₊``. Outside the band, a scenario's
(loss − t)₊ is replaced by loss − t if it is presumed in the tail, and by 0 if not. Both are lower
bounds, so a solution at which every presumption holds is the optimum of the whole problem.
"""

import math

import numpy as np

from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.numerics.typing import FloatArray, IntArray

# The first band extends this multiple of √(tail scenarios × assets) to each side of the value at
# risk, which is the order of the sampling error in the ranks.
_HALF_WIDTH_RATIO = 1.0
_MIN_HALF_WIDTH = 20
# A loss this close to the threshold is on either side of it.
_LOSS_TOLERANCE = 1e-11


class ScenarioBand:
    """The scenarios at `indices`, around the value at risk of `start`, and the others' sides."""

    def __init__(self, risk: TailRisk, start: FloatArray) -> None:
        self.risk, tail = risk, risk.select_tail(start)
        self.is_presumed_tail = np.zeros(len(risk.returns), bool)
        self.is_presumed_tail[tail.indices] = True
        self._is_member = np.zeros(len(risk.returns), bool)
        self._start_distances = np.abs(risk.compute_losses(start) - tail.value_at_risk)
        half_width = _HALF_WIDTH_RATIO * math.sqrt(len(tail.indices) * len(start))
        self._is_member[tail.indices[-1]] = True
        self._add_nearest(2 * max(int(half_width), _MIN_HALF_WIDTH))

    @property
    def indices(self) -> IntArray:
        return np.flatnonzero(self._is_member)

    @property
    def collapsed_indices(self) -> IntArray:
        """The scenarios outside the band that are presumed in the tail."""
        return np.flatnonzero(self.is_presumed_tail & ~self._is_member)

    def add_misclassified(self, w: FloatArray, threshold: float) -> IntArray:
        """Add and return the scenarios on the wrong side of `threshold`, at most doubling."""
        errors = self.risk.compute_losses(w) - threshold
        errors[self.is_presumed_tail] *= -1
        errors[self._is_member] = -np.inf
        count, size = np.count_nonzero(errors > _LOSS_TOLERANCE), np.count_nonzero(self._is_member)
        # The scenarios that are nearly misclassified often would be in the next round.
        return self._add_lowest(-errors, int(min(2 * count + 10, size)) if count else 0)

    def double_width(self) -> IntArray:
        """Add and return as many scenarios as the band has. None remain once it is complete."""
        return self._add_nearest(int(np.count_nonzero(self._is_member)))

    def compute_subgradient(self, indices: IntArray, masses: FloatArray) -> FloatArray:
        """Return the gradient for a solver's tail weights on the band, made exactly feasible."""
        risk, collapsed = self.risk, self.collapsed_indices
        max_masses, collapsed_masses = risk.max_masses[indices], risk.max_masses[collapsed]
        masses, total = np.clip(masses, 0, max_masses), 1 - collapsed_masses.sum()
        shortfall = total - masses.sum()
        slack = max_masses - masses if shortfall > 0 else masses
        if slack.any():
            masses += shortfall * slack / slack.sum()
        gradient = risk.compute_gradient(collapsed, collapsed_masses)
        return gradient + risk.compute_gradient(indices, masses)

    def _add_nearest(self, count: int) -> IntArray:
        return self._add_lowest(np.where(self._is_member, np.inf, self._start_distances), count)

    def _add_lowest(self, scores: FloatArray, count: int) -> IntArray:
        count = min(count, int(np.count_nonzero(~self._is_member)))
        indices = scores.argpartition(count - 1)[:count] if count else np.zeros(0, np.intp)
        self._is_member[indices] = True
        return indices

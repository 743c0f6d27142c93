"""Value at risk and CVaR over weighted scenarios.

CVaR is the maximum of θ'loss over the tail weights θ: those that sum to 1 and lie between 0 and
probability / (1 − level). So any such θ gives a linear lower bound on it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from blacklitterman.numerics.typing import FloatArray, IntArray

# A cumulative tail weight this close to 1 is complete: 20 × (1/400) / (1 − 0.95) rounds below it.
_MASS_TOLERANCE = 1e-12


class Tail(NamedTuple):
    """The worst scenarios of one portfolio, by descending loss. `masses` sums to 1."""

    indices: IntArray
    masses: FloatArray
    losses: FloatArray

    @property
    def cvar(self) -> float:
        return float(self.masses @ self.losses)

    @property
    def value_at_risk(self) -> float:
        return float(self.losses[-1])

    @property
    def effective_count(self) -> float:
        """1/Σθ², which is the number of scenarios if they are equally likely."""
        return 1 / float(self.masses @ self.masses)


@dataclass(frozen=True, eq=False)
class TailRisk:
    """The loss of a portfolio in its worst 1 − `level` of probability.

    `returns` is scenario × asset, in total returns. The weight 1 − Σw earns `cash_return`.
    """

    returns: FloatArray
    probabilities: FloatArray
    cash_return: float
    level: float

    @cached_property
    def max_masses(self) -> FloatArray:
        """The upper bound on each scenario's tail weight."""
        return self.probabilities / (1 - self.level)

    def compute_losses(self, w: FloatArray) -> FloatArray:
        """Return the portfolio's loss in each scenario."""
        losses = self.returns @ -w
        losses -= self.cash_return * (1 - w.sum())
        return losses

    def select_tail(self, w: FloatArray) -> Tail:
        """Return the tail of the portfolio `w`, without sorting the other scenarios."""
        losses = self.compute_losses(w)
        count = math.ceil((1 - self.level) * len(losses)) + 1
        while True:
            first = max(len(losses) - count, 0)
            indices = losses.argpartition(first)[first:]
            indices = indices[losses[indices].argsort()[::-1]]
            masses = self.max_masses[indices]
            cumulative = masses.cumsum()
            if cumulative[-1] >= 1 - _MASS_TOLERANCE or not first:
                break
            count *= 2
        last = min(int(cumulative.searchsorted(1 - _MASS_TOLERANCE)), len(indices) - 1)
        masses[last] += 1 - cumulative[last]
        indices = indices[: last + 1]
        return Tail(indices, masses[: last + 1], losses[indices])

    def compute_cvar(self, w: FloatArray) -> float:
        """Return the mean loss in the tail of `w`."""
        return self.select_tail(w).cvar

    def compute_contributions(self, w: FloatArray) -> FloatArray:
        """Return each asset's mean loss in the tail of `w`. With cash's, they sum to its CVaR."""
        tail = self.select_tail(w)
        contributions: FloatArray = 0.0 - w * (tail.masses @ self.returns[tail.indices])
        return contributions

    def compute_gradient(self, indices: IntArray, masses: FloatArray) -> FloatArray:
        """Return the gradient in w of the sum of those scenarios' losses, weighted by `masses`."""
        gradient: FloatArray = self.cash_return * masses.sum() - masses @ self.returns[indices]
        return gradient

    def compute_loss_rows(self, indices: IntArray) -> FloatArray:
        """Return L, for which ``Lw − cash_return`` is the loss in each of those scenarios."""
        return self.cash_return - self.returns[indices]

"""A proportional cost together with market impact and the cost of borrowing."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.terms import L1Cost, MultiplierReader

if TYPE_CHECKING:
    from blacklitterman.solvers.conic_program import ConicProgram


@dataclass(frozen=True, eq=False)
class CompositeCost(L1Cost):
    """The cost ``rates·|x| + impact_rates·|x|^1.5 + borrow_rates·max(−w, 0)``, x = w − center.

    The last part is ``(b/2)·|w| − (b/2)·w``: an L1 part and a linear one. The multiplier is the
    marginal impact of each asset.
    """

    impact_rates: FloatArray
    borrow_rates: FloatArray

    @cached_property
    def has_impact(self) -> bool:
        return bool(self.impact_rates.any())

    @cached_property
    def l1_parts(self) -> list[L1Cost]:
        borrowing = L1Cost(np.zeros(len(self.center)), self.borrow_rates / 2)
        return [part for part in (L1Cost(self.center, self.rates), borrowing) if part.rates.any()]

    @cached_property
    def linear_rates(self) -> FloatArray:
        return -self.borrow_rates / 2

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        # Deferred: Clarabel is slow to import.
        from blacklitterman.solvers.conic_program import WEIGHTS

        for part in self.l1_parts:
            part.add_conic_form(program)
        program.add_linear_cost(WEIGHTS, self.linear_rates)
        return program.add_three_halves_cost(self.center, self.impact_rates)

    def compute_cost(self, w: FloatArray) -> float:
        return super().compute_cost(w) + self.compute_impact(w) + self.compute_borrow_cost(w)

    def compute_impact(self, w: FloatArray) -> float:
        """Return the cost of market impact at `w`."""
        return float(self.impact_rates @ np.abs(w - self.center) ** 1.5)

    def compute_borrow_cost(self, w: FloatArray) -> float:
        """Return the cost of the short positions of `w`."""
        return float(self.borrow_rates @ np.maximum(-w, 0))

    def compute_multiplier(self, w: FloatArray) -> FloatArray:
        x = w - self.center
        marginal_impact: FloatArray = 1.5 * self.impact_rates * np.sign(x) * np.sqrt(np.abs(x))
        return marginal_impact

    def project_multiplier(self, multiplier: FloatArray) -> FloatArray:
        return np.where(self.impact_rates > 0, multiplier, 0.0)

    def compute_gradient(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        return multiplier + self.linear_rates

    def compute_gap(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        """Return the Fenchel gap. The gradient alone is too sensitive to errors in small trades."""
        x, k = w - self.center, self.impact_rates
        conjugate = 4 / 27 * np.abs(multiplier) ** 3 / np.where(k > 0, k, 1.0) ** 2
        gap: FloatArray = (k * np.abs(x) ** 1.5 + conjugate - multiplier * x).sum(axis=-1)
        return gap

    def scale(self, factor: float) -> Self:
        return replace(
            super().scale(factor),
            impact_rates=factor * self.impact_rates,
            borrow_rates=factor * self.borrow_rates,
        )

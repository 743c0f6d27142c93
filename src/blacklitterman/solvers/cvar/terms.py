"""CVaR as a constraint term and as a cost term."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.terms import ConstraintTerm, MultiplierReader, Term

if TYPE_CHECKING:
    from blacklitterman.solvers.conic_program import ConicProgram


@dataclass(frozen=True, eq=False)
class CVaRLimit(ConstraintTerm):
    """``CVaR(w) <= limit``.

    The multiplier is the price λ followed by λg, where ``g'w − cash_return`` is the mean loss under
    some tail weights.
    """

    risk: TailRisk
    limit: float

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        # Deferred: Clarabel is slow to import.
        from blacklitterman.solvers.cvar.conic_form import ConicCVaR

        return ConicCVaR(program, self.risk, self.limit, program.relaxation).read_multiplier

    def compute_violation(self, w: FloatArray) -> FloatArray | float:
        if w.ndim == 1:
            return self.risk.compute_cvar(w) - self.limit
        return np.array([self.compute_violation(row) for row in w])

    def compute_gradient(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        return multiplier[1:]

    def compute_gap(self, w: FloatArray, multiplier: FloatArray) -> float:
        return float(abs(multiplier[0] * (self.limit + self.risk.cash_return) - multiplier[1:] @ w))

    def compute_shadow_price(self, w: FloatArray, multiplier: FloatArray | float) -> float:
        return float(np.ravel(multiplier)[0])

    def relax(self, amount: float) -> Self:
        return replace(self, limit=self.limit + amount)


@dataclass(frozen=True, eq=False)
class CVaRCost(Term):
    """The cost CVaR(w). The multiplier is its gradient under some tail weights.

    `annual_mean` is the expected returns that the scenarios include.
    """

    risk: TailRisk
    annual_mean: FloatArray | float = 0.0
    periods_per_year: int = 1

    def compute_shift(self, annual_mean: FloatArray) -> FloatArray:
        """Return the linear term that moves the scenarios to another mean."""
        return (annual_mean - self.annual_mean) / self.periods_per_year

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        from blacklitterman.solvers.cvar.conic_form import ConicCVaR

        epigraph = program.add_variables(1)
        program.add_linear_cost(epigraph, np.ones(1))
        return ConicCVaR(program, self.risk, 0.0, epigraph).read_subgradient

    def compute_gradient(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        return multiplier

    def compute_gap(self, w: FloatArray, multiplier: FloatArray) -> float:
        return float(abs(self.risk.compute_cvar(w) + self.risk.cash_return - multiplier @ w))

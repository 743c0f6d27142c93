"""The typed terms of an allocation problem.

Each term gives its violation, its conic form, and its part of the optimality conditions. Methods
that take `w` accept one weight vector, or a batch with one vector in each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray

if TYPE_CHECKING:
    from blacklitterman.solvers.conic_program import ConicProgram

type Multiplier = Any
"""A float or an array. Each term's docstring defines its meaning."""

type MultiplierReader = Callable[[FloatArray], Multiplier]
"""Extracts a term's multiplier from the dual vector of a conic program."""


class Term(ABC):
    """A constraint, or a convex cost that is subtracted from the objective."""

    @abstractmethod
    def add_conic_form(self, program: ConicProgram) -> MultiplierReader | None:
        """Add the term to `program`. Return None if the term has no multiplier."""

    def compute_violation(self, w: FloatArray) -> FloatArray | float:
        """Return the amount by which `w` violates the term; zero or less if it is satisfied."""
        return 0.0

    def compute_cost(self, w: FloatArray) -> float:
        """Return the value at `w` of a cost or a penalty."""
        raise NotImplementedError

    def project_multiplier(self, multiplier: Multiplier) -> Multiplier:
        """Return the nearest dual-feasible multiplier, which is what verification uses."""
        return multiplier

    def compute_gradient(self, w: FloatArray, multiplier: Multiplier) -> FloatArray | float:
        """Return the term's smooth part of the gradient of the Lagrangian."""
        return 0.0

    def compute_gap(self, w: FloatArray, multiplier: Multiplier) -> FloatArray | float:
        """Return the term's complementarity gap, in units of the objective."""
        return 0.0


class ConstraintTerm(Term):
    """A term that restricts the weights."""

    @abstractmethod
    def relax(self, amount: float) -> Self:
        """Return the term with every bound moved outward by `amount`."""

    def compute_shadow_price(self, w: FloatArray, multiplier: Multiplier) -> float:
        """Return the objective's gain for each unit of relaxation."""
        return float(np.abs(multiplier).sum())


@dataclass(frozen=True, eq=False)
class Bounds(ConstraintTerm):
    """``lower <= w <= upper``, as scalars or by asset.

    It has no stored multiplier: that is the residual of the gradient at an active bound.
    """

    lower: FloatArray | float = -np.inf
    upper: FloatArray | float = np.inf

    def add_conic_form(self, program: ConicProgram) -> None:
        program.add_linear_rows(None, self.lower, self.upper)

    def compute_violation(self, w: FloatArray) -> FloatArray:
        violation: FloatArray = np.maximum(self.lower - w, w - self.upper).max(axis=-1)
        return violation

    def relax(self, amount: float) -> Self:
        return replace(self, lower=self.lower - amount, upper=self.upper + amount)

    def get_local_bounds(self, w: FloatArray) -> Bounds:
        """Return the bounds that describe the term near `w`. A non-convex subclass overrides it."""
        return self


@dataclass(frozen=True, eq=False)
class LinearRows(ConstraintTerm):
    """``lower <= Aw <= upper``, with A scaled to a largest entry of 1.

    The multiplier has an entry for each row, positive at an upper bound.
    """

    A: FloatArray
    lower: FloatArray
    upper: FloatArray

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        return program.add_linear_rows(self.A, self.lower, self.upper)

    def compute_violation(self, w: FloatArray) -> FloatArray:
        values = w @ self.A.T
        violations = np.maximum(self.lower - values, values - self.upper)
        violation: FloatArray = violations.max(axis=-1, initial=-np.inf)
        return violation

    def compute_gradient(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        return multiplier @ self.A

    def compute_gap(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        slack = np.where(multiplier > 0, self.upper, self.lower) - w @ self.A.T
        # The cap keeps an infinite bound from giving 0 × inf.
        gap: FloatArray = np.vecdot(np.abs(multiplier), np.minimum(np.abs(slack), 1.0))
        return gap

    def relax(self, amount: float) -> Self:
        return replace(self, lower=self.lower - amount, upper=self.upper + amount)


@dataclass(frozen=True, eq=False)
class L1Limit(ConstraintTerm):
    """``‖w − center‖₁ <= scale × limit``. `scale` is 2 for one-way turnover.

    The multiplier is the price of a unit of the norm.
    """

    center: FloatArray
    limit: float
    scale: float = 1.0

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        return program.add_l1_limit(self.center, self.limit, self.scale)

    def compute_violation(self, w: FloatArray) -> FloatArray:
        norm: FloatArray = np.abs(w - self.center).sum(axis=-1)
        return norm / self.scale - self.limit

    def compute_gap(self, w: FloatArray, multiplier: Multiplier) -> FloatArray:
        slack = self.scale * np.abs(self.compute_violation(w))
        gap: FloatArray = np.maximum(multiplier, 0) * np.minimum(slack, 1.0)
        return gap

    def compute_shadow_price(self, w: FloatArray, multiplier: float) -> float:
        return float(multiplier * self.scale)

    def relax(self, amount: float) -> Self:
        return replace(self, limit=self.limit + amount)


@dataclass(frozen=True, eq=False)
class RiskLimit(ConstraintTerm):
    """``√(x'Cx) <= limit`` for x = w − center. The multiplier λ is that of ``x'Cx / 2``."""

    covariance: Covariance
    center: FloatArray
    limit: float

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        rows = program.add_norm_limit(self.covariance, self.center, self.limit)
        return lambda duals: float(duals[rows][0] / self.limit)

    def compute_risk(self, w: FloatArray) -> FloatArray:
        """Return √(x'Cx)."""
        x = w - self.center
        risk: FloatArray = np.sqrt(np.abs(np.vecdot(x, self.covariance.matvec(x.T).T)))
        return risk

    def compute_violation(self, w: FloatArray) -> FloatArray:
        return self.compute_risk(w) - self.limit

    def project_multiplier(self, multiplier: float) -> float:
        return max(multiplier, 0.0)

    def compute_gradient(self, w: FloatArray, multiplier: float) -> FloatArray:
        return multiplier * self.covariance.matvec(w - self.center)

    def compute_gap(self, w: FloatArray, multiplier: float) -> float:
        return float(abs(multiplier * (self.limit**2 - self.compute_risk(w) ** 2))) / 2

    def compute_shadow_price(self, w: FloatArray, multiplier: float) -> float:
        return float(multiplier * self.compute_risk(w))

    def relax(self, amount: float) -> Self:
        return replace(self, limit=self.limit + amount)


@dataclass(frozen=True, eq=False)
class L1Cost(Term):
    """The cost ``rates·|w − center|``."""

    center: FloatArray
    rates: FloatArray

    @property
    def has_impact(self) -> bool:
        """Whether the cost has a part that is not piecewise linear."""
        return False

    @property
    def l1_parts(self) -> list[L1Cost]:
        """The absolute values in the cost, one for each center."""
        return [self]

    @property
    def linear_rates(self) -> FloatArray | float:
        """The coefficients of the part that is linear in w."""
        return 0.0

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader | None:
        program.add_linear_cost(program.add_absolute_deviation(self.center), self.rates)
        return None

    def compute_multiplier(self, w: FloatArray) -> FloatArray | float:
        """Return the multiplier that is exact at `w`."""
        return 0.0

    def scale(self, factor: float) -> Self:
        """Return the cost multiplied by `factor`."""
        return replace(self, rates=factor * self.rates)

    def compute_cost(self, w: FloatArray) -> float:
        """Return the cost at `w`."""
        return float(self.rates @ np.abs(w - self.center))


@dataclass(frozen=True, eq=False)
class RobustPenalty(Term):
    """The cost ``κ √(x'Mx)`` for x = w − center.

    The multiplier is a vector u with u'Mu ≤ 1, for which κMu is a subgradient.
    """

    M: Covariance
    center: FloatArray
    kappa: float

    def add_conic_form(self, program: ConicProgram) -> MultiplierReader:
        read_subgradient = program.add_norm_cost(self.M, self.center, self.kappa)
        return lambda duals: self.M.solve(read_subgradient(duals)) / self.kappa

    def compute_cost(self, w: FloatArray) -> float:
        return float(self.kappa * self.M.compute_variance(w - self.center) ** 0.5)

    def compute_gradient(self, w: FloatArray, multiplier: FloatArray) -> FloatArray:
        return self.kappa * self.M.matvec(multiplier)

    def project_multiplier(self, multiplier: FloatArray) -> FloatArray:
        return multiplier / max(1.0, float(self.M.compute_variance(multiplier) ** 0.5))

    def compute_gap(self, w: FloatArray, multiplier: FloatArray) -> float:
        x = w - self.center
        return float(abs(self.compute_cost(w) - self.compute_gradient(w, multiplier) @ x))

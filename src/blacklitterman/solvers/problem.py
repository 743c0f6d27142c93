"""The allocation problem and its solution, as arrays."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.terms import (
    Bounds,
    ConstraintTerm,
    L1Cost,
    L1Limit,
    LinearRows,
    Multiplier,
    RiskLimit,
    Term,
)


class ConvergenceFailure(Exception):
    """One backend did not converge. Another may still succeed."""


class InfeasibleProblem(Exception):
    """No weights satisfy the constraints."""


class UnboundedProblem(Exception):
    """The objective has no finite optimum."""


class NoPositiveReturn(Exception):
    """No feasible portfolio has a positive net return, so the Sharpe ratio has no maximum."""


class L1Term(NamedTuple):
    """The cost and the limit that share a center: ``cost·|x|`` under ``‖x‖₁ <= budget``."""

    center: FloatArray
    cost_rates: FloatArray
    max_norm: float
    limit: L1Limit | None


class FeasibleSet:
    """The intersection of constraint terms, with all bounds merged and all linear rows stacked.

    `merged_terms` describes the same set as `terms`, and keys the multipliers of a `Solution`.
    `Sigma` and `w0` are the market's covariance and the benchmark. `tracking_limit` is the risk
    limit on those two, if any; `tracking_error` is its value, or infinity.
    """

    def __init__(
        self,
        terms: Iterable[ConstraintTerm],
        Sigma: Covariance,
        w0: FloatArray,
        holdings: FloatArray | None,
    ) -> None:
        self.terms, self.Sigma, self.w0, self.holdings = tuple(terms), Sigma, w0, holdings
        self.lower, self.upper = np.full(len(w0), -np.inf), np.full(len(w0), np.inf)
        self._row_terms: list[LinearRows] = []
        self.nonlinear_terms: list[ConstraintTerm] = []
        self.tracking_limit: RiskLimit | None = None
        for term in self.terms:
            if isinstance(term, Bounds):
                np.maximum(self.lower, term.lower, out=self.lower)
                np.minimum(self.upper, term.upper, out=self.upper)
            elif isinstance(term, LinearRows):
                self._row_terms.append(term)
            else:
                self.nonlinear_terms.append(term)
                if isinstance(term, RiskLimit) and term.covariance is Sigma and term.center is w0:
                    self.tracking_limit = term
        self.rows = rows = _stack_rows(self._row_terms, len(w0))
        self.A, self.row_lower, self.row_upper = rows.A, rows.lower, rows.upper
        self.max_tracking_error = self.tracking_limit.limit if self.tracking_limit else math.inf
        self.merged_terms = (Bounds(self.lower, self.upper), rows, *self.nonlinear_terms)

    def replace_terms(self, terms: Iterable[ConstraintTerm]) -> FeasibleSet:
        """Return the set that `terms` define on the same assets."""
        return FeasibleSet(terms, self.Sigma, self.w0, self.holdings)

    def compute_max_violation(self, w: FloatArray) -> FloatArray:
        """Return the largest violation of any term by `w`, or by each row of `w`."""
        violation = np.full(w.shape[:-1], -np.inf)
        for term in self.merged_terms:
            violation = np.maximum(violation, term.compute_violation(w))
        return violation

    def split_multipliers(self, solution: Solution) -> dict[Term, Multiplier]:
        """Return the solution's multipliers keyed by `terms` instead of by `merged_terms`."""
        multipliers = dict(solution.multipliers)
        # The solution may come from another set of the same terms, which stacked its own rows.
        rows = next((term for term in multipliers if isinstance(term, LinearRows)), self.rows)
        stacked = multipliers.pop(rows, np.zeros(len(self.A)))
        stops = np.cumsum([len(term.A) for term in self._row_terms], dtype=int)
        return multipliers | dict(zip(self._row_terms, np.split(stacked, stops), strict=False))


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything but the expected returns μ. With net = μ'w − cost, `objective_kind` maximizes

    - ``utility``: net − (δ/2) w'Hw − penalties
    - ``return``: net, subject to √(w'Hw) ≤ max_volatility
    - ``sharpe``: net / √(w'Hw)
    - ``cvar``: net − penalties, of which the first is a `CVaRCost`
    """

    feasible_set: FeasibleSet
    H: Covariance
    delta: float
    cost: L1Cost | None = None
    objective_kind: Literal["utility", "return", "sharpe", "cvar"] = "utility"
    max_volatility: float = math.inf
    penalties: tuple[Term, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        """The constraints, the cost and the penalties."""
        costs = (self.cost,) if self.cost else ()
        return (*self.feasible_set.merged_terms, *costs, *self.penalties)

    @cached_property
    def volatility_limit(self) -> RiskLimit | None:
        """`max_volatility` as a term, if it is finite."""
        if self.max_volatility == math.inf:
            return None
        return RiskLimit(self.H, np.zeros(self.H.size), self.max_volatility)

    @cached_property
    def l1_terms(self) -> list[L1Term]:
        """One entry for each center of an absolute value."""
        parts, terms = list(self.cost.l1_parts) if self.cost else [], []
        for limit in self.feasible_set.nonlinear_terms:
            if isinstance(limit, L1Limit):
                rates = np.zeros(self.H.size)
                if part := next((p for p in parts if _has_center(p, limit.center)), None):
                    rates = part.rates
                    parts.remove(part)
                terms.append(L1Term(limit.center, rates, limit.scale * limit.limit, limit))
        return [*(L1Term(part.center, part.rates, math.inf, None) for part in parts), *terms]

    @property
    def depends_on_holdings(self) -> bool:
        """Whether a cost or a limit is measured from the holdings."""
        centers = [term.center for term in self.l1_terms] + (
            [self.cost.center] if self.cost else []
        )
        return any(center is self.feasible_set.holdings for center in centers)

    def subtract_linear_cost(self, mu: FloatArray) -> FloatArray:
        """Return the linear term that goes with `l1_terms`."""
        return mu - self.cost.linear_rates if self.cost else mu

    def compute_net_return(self, mu: FloatArray, w: FloatArray) -> float:
        """Return the expected return after costs."""
        return float(mu @ w) - (self.cost.compute_cost(w) if self.cost else 0.0)


class Solution(NamedTuple):
    """Optimal weights, and the multipliers that certify them.

    The vector ``μ − γHw − Σ term.compute_gradient(w, multiplier)``, less a subgradient of each
    absolute value, is zero except at active bounds. `gamma` is δ for the objective ``utility``. A
    term that `multipliers` omits has a multiplier of zero. `weights`, and the multipliers of
    linear rows and L1 limits, may hold a batch of solutions, one in each row.
    """

    weights: FloatArray
    multipliers: Mapping[Term, Multiplier]
    gamma: float
    optimality_gap: float = 0.0
    """A bound on the gain from holding other assets, if the problem limits its positions."""

    def get_scalar_multiplier(self, term: Term | None) -> Multiplier:
        """Return the multiplier of a term that has one number, or 0 if there is none."""
        return 0.0 if term is None else self.multipliers.get(term, 0.0)


def _has_center(cost: L1Cost, center: FloatArray) -> bool:
    return cost.center is center or not (cost.center.any() or center.any())


def _stack_rows(terms: list[LinearRows], asset_count: int) -> LinearRows:
    if len(terms) == 1:
        return terms[0]
    return LinearRows(
        np.concatenate([np.zeros((0, asset_count)), *(term.A for term in terms)]),
        np.concatenate([[], *(term.lower for term in terms)]),
        np.concatenate([[], *(term.upper for term in terms)]),
    )

"""The problem of selecting assets, and the convex subproblem of one selection.

A selection is an array with one state for each asset: `EXCLUDED`, `LONG`, `SHORT` or `UNDECIDED`.
The search minimizes the loss, which is the negative of the objective.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.cardinality.separable_costs import SeparableCosts
from blacklitterman.solvers.cardinality.terms import CountLimit, SizeLimit, find_positions
from blacklitterman.solvers.composite_cost import CompositeCost
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.kkt import FEASIBILITY_TOLERANCE
from blacklitterman.solvers.problem import InfeasibleProblem, Problem, Solution
from blacklitterman.solvers.terms import Bounds, L1Cost, L1Limit, LinearRows, Term

SHORT, EXCLUDED, LONG, UNDECIDED = -1, 0, 1, 2

LOSS_TOLERANCE = 1e-11
"""A smaller difference between two losses is solver error."""


class Status(IntEnum):
    """How far a selection is from feasible. The search prefers a lower value."""

    FEASIBLE = 0
    EXCEEDS_TRACKING_LIMIT = 1
    VIOLATES_ROWS = 2


class Candidate(NamedTuple):
    """The optimum of one selection. If that is infeasible, `loss` includes a penalty."""

    status: Status
    loss: float
    solution: Solution

    @property
    def states(self) -> IntArray:
        weights = self.solution.weights
        return np.where(find_positions(weights), np.sign(weights), EXCLUDED).astype(np.intp)

    def is_better_than(self, other: Candidate | None) -> bool:
        """Return whether the status is lower than that of `other`, or else the loss."""
        if other is None:
            return True
        tolerance = LOSS_TOLERANCE * max(1.0, abs(other.loss))
        return (self.status, self.loss + tolerance) < (other.status, other.loss)


type Evaluator = Callable[[IntArray, Candidate | None], Candidate | None]
"""Solves a selection. It may return None if the result is no better than the second argument."""


class Side(NamedTuple):
    """The bounds on each asset if it is held with one sign. `barrier` is ∞ if it cannot be."""

    state: int
    lower: FloatArray
    upper: FloatArray
    barrier: FloatArray


class SelectionProblem:
    """A utility problem with expected returns `mu`, and its limits on positions."""

    def __init__(self, problem: Problem, mu: FloatArray) -> None:
        self.problem, self.mu, self.feasible_set = problem, mu, problem.feasible_set
        terms, lower, upper = (getattr(self.feasible_set, k) for k in ("terms", "lower", "upper"))
        self.max_count = min([len(mu), *(t.max_count for t in terms if isinstance(t, CountLimit))])
        self.min_size = max([0.0, *(t.min_size for t in terms if isinstance(t, SizeLimit))])
        self.is_required = find_positions(np.clip(0.0, lower, upper))
        sides = (
            _build_side(LONG, np.maximum(lower, self.min_size), upper),
            _build_side(SHORT, lower, np.minimum(upper, -self.min_size)),
        )
        self.long_side, self.short_side = sides
        self.sides = [side for side in sides if not side.barrier.all()] or [self.long_side]
        self.is_eligible = (self.long_side.barrier == 0) | (self.short_side.barrier == 0)
        self.costs = SeparableCosts.from_problem(problem)
        self.linear_returns = problem.subtract_linear_cost(mu)
        self.cost_rates = np.array([term.cost_rates for term in problem.l1_terms]).reshape(
            self.costs.centers.shape
        )

    @cached_property
    def general_terms(self) -> list[Term]:
        """The terms that only `Solver` supports."""
        return [
            term
            for term in self.problem.terms
            if type(term) not in (Bounds, LinearRows, L1Limit, L1Cost, CompositeCost)
            and term is not self.feasible_set.tracking_limit
        ]

    @cached_property
    def benchmark_covariances(self) -> FloatArray:
        """Σw0."""
        return self.feasible_set.Sigma.matvec(self.feasible_set.w0)

    @property
    def has_contradiction(self) -> bool:
        """Whether the assets that the bounds require cannot all be held."""
        is_required = self.is_required
        return bool(is_required.sum() > self.max_count or (is_required & ~self.is_eligible).any())

    @property
    def max_gross(self) -> float:
        """An upper bound on the sum of the absolute weights of any selection. It may be ∞."""
        feasible_set = self.feasible_set
        sizes = np.sort(np.maximum(np.abs(feasible_set.lower), np.abs(feasible_set.upper)))
        bounds = [sizes[-self.max_count :].sum()]
        bounds += [np.abs(term.center).sum() + term.max_norm for term in self.problem.l1_terms]
        if (feasible_set.lower >= 0).all():
            rows = zip(feasible_set.A.min(axis=1), feasible_set.row_upper, strict=True)
            bounds += [upper / smallest for smallest, upper in rows if smallest > 0]
        return float(min(bounds))

    def is_satisfied(self, w: FloatArray) -> bool:
        """Return whether `w` meets the limits on positions."""
        sizes = np.abs(w[find_positions(w)])
        is_large = sizes >= self.min_size - FEASIBILITY_TOLERANCE / 10
        return len(sizes) <= self.max_count and bool(is_large.all())

    def get_bounds(self, states: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the bounds of a selection."""
        # Index −1, which is `SHORT`, wraps to the last choice.
        choices = (self.long_side, self.feasible_set, self.short_side)
        lower = np.choose(states, [0.0, *(choice.lower for choice in choices)], mode="wrap")
        return lower, np.choose(states, [0.0, *(choice.upper for choice in choices)], mode="wrap")

    def compute_loss(self, w: FloatArray) -> float:
        """Return the negative of the objective."""
        problem = self.problem
        loss = problem.delta / 2 * problem.H.compute_variance(w)
        loss += sum(penalty.compute_cost(w) for penalty in problem.penalties)
        return loss - problem.compute_net_return(self.mu, w)

    def get_l1_rates(self, solution: Solution) -> FloatArray:
        """Return term × asset: the cost rate plus the multiplier of the term's limit."""
        prices = [solution.get_scalar_multiplier(term.limit) for term in self.problem.l1_terms]
        rates: FloatArray = self.cost_rates + np.maximum(prices, 0.0)[:, None]
        return rates

    def linearize(self, solution: Solution) -> SelectionProblem:
        """Return the problem with `general_terms` replaced by their gradients at `solution`."""
        if not self.general_terms:
            return self
        terms = (term for term in self.feasible_set.terms if term not in self.general_terms)
        problem = self.problem
        quadratic = Problem(
            self.feasible_set.replace_terms(terms), problem.H, problem.delta, problem.cost
        )
        return SelectionProblem(quadratic, self.mu - sum_gradients(self.general_terms, solution))

    def solve_verified(self, states: IntArray, near: Candidate | None) -> Candidate | None:
        """Return the optimum of a selection from `Solver`, or None if it is infeasible."""
        lower, upper = self.get_bounds(states)
        feasible_set = self.feasible_set.replace_terms(
            [*self.feasible_set.terms, Bounds(lower, upper)]
        )
        start = np.clip(near.solution.weights if near else feasible_set.w0, lower, upper)
        solver = Solver(
            replace(self.problem, feasible_set=feasible_set), start, is_warm_start=bool(near)
        )
        try:
            solution = solver.solve(self.mu)
        except InfeasibleProblem:
            return None
        weights = np.clip(solution.weights, lower, upper) + 0.0
        solution = solution._replace(weights=weights)
        return Candidate(Status.FEASIBLE, self.compute_loss(weights), solution)


def get_row_multipliers(solution: Solution, row_count: int) -> FloatArray:
    """Return the multipliers of the stacked linear rows, whichever feasible set stacked them."""
    items = solution.multipliers.items()
    return next((v for term, v in items if isinstance(term, LinearRows)), np.zeros(row_count))


def sum_gradients(terms: Sequence[Term], solution: Solution) -> FloatArray:
    """Return the part of the Lagrangian's gradient that comes from `terms`."""
    gradient = np.zeros(len(solution.weights))
    for term in terms:
        if (multiplier := solution.multipliers.get(term)) is not None:
            gradient += term.compute_gradient(solution.weights, multiplier)
    return gradient


def _build_side(state: int, lower: FloatArray, upper: FloatArray) -> Side:
    is_open = (lower <= upper) & (find_positions(lower) | find_positions(upper))
    lower, upper = np.where(is_open, lower, 0.0), np.where(is_open, upper, 0.0)
    return Side(state, lower, upper, np.where(is_open, 0.0, math.inf))

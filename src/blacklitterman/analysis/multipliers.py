"""The optimality conditions, decomposed into one gradient for each constraint and cost.

At the optimum δΣ(w − w0) = τΣP'z − Σⱼ gⱼ, so each gradient gⱼ removes (δΣ)⁻¹gⱼ from the tilt.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blacklitterman.errors import Error
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.objectives import PriceUnit
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.solvers.problem import Problem, Solution
from blacklitterman.solvers.terms import Bounds

# A weight this close to a bound or a kink is on it, which allows for an interior-point solution.
_ACTIVE_TOLERANCE = 1e-7
# A smaller multiplier is rounding error: relaxing by 100 points would gain 0.00001 bp.
_MIN_MULTIPLIER = 1e-9


class ConstraintMultiplier(NamedTuple):
    """A constraint at the optimum: its gradient, its shadow price, and where it is active."""

    constraint: Constraint
    gradient: FloatArray
    price: float
    active_labels: list[str]

    @property
    def is_binding(self) -> bool:
        return self.price > _MIN_MULTIPLIER


class GradientDecomposition(NamedTuple):
    """The gradients that separate a portfolio from the unconstrained utility optimum."""

    constraints: list[ConstraintMultiplier]
    cost: FloatArray | None
    objective: FloatArray | None


def decompose_gradient(portfolio: Portfolio) -> GradientDecomposition:
    """Assign the solution's multipliers to the user's constraints."""
    problem, solution = portfolio._core.resolved_problem, portfolio._core.solution
    compiled, mean, weights = problem.compiled, problem.distribution.mean, solution.weights
    residual = problem.get_objective_returns(mean) - solution.gamma * compiled.H.matvec(weights)
    for penalty in compiled.penalties:
        residual = residual - penalty.compute_gradient(weights, solution.multipliers[penalty])
    objective = None
    if problem.predictive or not problem.objective._is_default:
        marginal_risk = problem.distribution.covariance.matvec(weights)
        objective = (
            problem.shift_to_benchmark(mean) - problem.risk_aversion * marginal_risk - residual
        )

    multipliers, zeros = compiled.feasible_set.split_multipliers(solution), np.zeros(len(weights))
    gradients = {
        term: zeros + term.compute_gradient(weights, multipliers[term])
        for term in compiled.feasible_set.terms
        if term in multipliers
    }
    residual = residual - sum(gradients.values())
    cost = zeros
    if cost_term := compiled.cost:
        marginal_impact = solution.multipliers.get(cost_term, cost_term.compute_multiplier(weights))
        cost = zeros + cost_term.compute_gradient(weights, marginal_impact)
        residual = residual - cost
    slopes = _compute_l1_slopes(compiled, solution, residual)
    for l1_term, slope in zip(compiled.l1_terms, slopes, strict=True):
        price = solution.get_scalar_multiplier(l1_term.limit)
        residual = residual - (l1_term.cost_rates + price) * slope
        if l1_term.limit:
            gradients[l1_term.limit] = price * slope
        cost = cost + l1_term.cost_rates * slope

    # Where every weight is at a kink of the objective, the multipliers are not unique.
    kinks = [problem.benchmark] * bool(compiled.penalties)
    kinks += [compiled.cost.center] if compiled.cost else []
    is_at_kink = any(np.abs(weights - kink).max() <= _ACTIVE_TOLERANCE for kink in kinks)
    results, names = [], problem.context.symbols.universe.names
    for constraint in problem.constraints:
        term = constraint.term
        if isinstance(term, Bounds):
            # Bounds absorb the residual. Of two equal bounds, the first takes it.
            gradient = _select_active_residual(term.get_local_bounds(weights), weights, residual)
            residual, sizes = residual - gradient, np.abs(gradient)
            active = np.argsort(-sizes)[: np.count_nonzero(sizes > _MIN_MULTIPLIER)]
            price, labels = float(sizes.sum()), [names[i] for i in active]
        else:
            gradient, multiplier = gradients.get(term, zeros), multipliers.get(term, 0.0)
            price = term.compute_shadow_price(weights, multiplier) / constraint.scale
            rows = zip(constraint.row_labels, np.ravel(multiplier), strict=False)
            labels = [label for label, value in rows if abs(value) > _MIN_MULTIPLIER]
        if price > _MIN_MULTIPLIER and is_at_kink and _is_redundant(portfolio, constraint):
            price, labels = 0.0, []
        results.append(ConstraintMultiplier(constraint, gradient, price, labels))
    return GradientDecomposition(results, cost if problem.cost else None, objective)


def get_price_unit(portfolio: Portfolio) -> PriceUnit:
    """Return the unit in which the portfolio's objective measures shadow prices."""
    problem = portfolio._core.resolved_problem
    volatility = problem.compiled.H.compute_variance(portfolio._core.weights) ** 0.5
    return problem.objective._get_price_unit(
        portfolio._core.solution.gamma, max(volatility, _ACTIVE_TOLERANCE)
    )


def _is_redundant(portfolio: Portfolio, constraint: Constraint) -> bool:
    """Return whether the optimum is the same without `constraint`."""
    problem = portfolio._core.problem
    others = [other for other in problem.constraints if other is not constraint]
    try:
        weights = replace(problem, constraints=others).solve().weights
    except Error:
        return False
    return bool(np.abs(weights - portfolio._core.weights).max() <= _ACTIVE_TOLERANCE)


def _compute_l1_slopes(
    problem: Problem, solution: Solution, residual: FloatArray
) -> list[FloatArray]:
    """Return a subgradient of each |w − center|. At a kink it absorbs what it can of `residual`."""
    slopes, rates = [], []
    for term in problem.l1_terms:
        offset = solution.weights - term.center
        slopes.append(np.where(np.abs(offset) <= _ACTIVE_TOLERANCE, 0.0, np.sign(offset)))
        rates.append(term.cost_rates + solution.get_scalar_multiplier(term.limit))
        residual = residual - rates[-1] * slopes[-1]
    for slope, rate in zip(slopes, rates, strict=True):
        at_kink = (slope == 0) & (rate > 0)
        slope[at_kink] = np.clip(residual[at_kink] / rate[at_kink], -1, 1)
        residual = residual - np.where(at_kink, rate * slope, 0)
    return slopes


def _select_active_residual(
    bounds: Bounds, weights: FloatArray, residual: FloatArray
) -> FloatArray:
    at_lower = (residual < 0) & (weights <= bounds.lower + _ACTIVE_TOLERANCE)
    at_upper = (residual > 0) & (weights >= bounds.upper - _ACTIVE_TOLERANCE)
    return np.where(at_lower | at_upper, residual, 0.0)

"""Verification of any backend's solution against the optimality conditions of the whole problem."""

import numpy as np

from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.solvers.problem import Problem, Solution

# The largest accepted constraint violation, as a share of the portfolio.
FEASIBILITY_TOLERANCE = 1e-9
# The largest accepted duality gap, relative to the largest expected return.
OPTIMALITY_TOLERANCE = 1e-7
# The same for an unpolished interior-point solution. The gap is linear in the error of the
# multipliers, while the true suboptimality is quadratic in it.
CONIC_OPTIMALITY_TOLERANCE = 1e-5
# The last resort for CVaR beside a risk limit, where no active-set solve can polish the solution.
# An error of 1e-10 in the objective leaves one of 1e-5 in the direction of that limit's gradient.
CVAR_OPTIMALITY_TOLERANCE = 1e-3
# The relative error in γ. The loss of Sharpe ratio is about its square.
_SHARPE_GAMMA_TOLERANCE = 1e-5


def satisfies_kkt(
    problem: Problem, mu: FloatArray, solution: Solution, tolerance: float = OPTIMALITY_TOLERANCE
) -> BoolArray:
    """Return whether a solution, or each of a batch, is feasible and optimal. NaN fails.

    The multipliers bound the gain from any local move, and the problem is convex.
    """
    w, multipliers, gamma, _ = solution
    Hw = problem.H.matvec(w.T).T
    gradient = mu - gamma * Hw
    is_feasible = problem.feasible_set.compute_max_violation(w) <= FEASIBILITY_TOLERANCE
    gap = np.zeros(w.shape[:-1])
    if (cost := problem.cost) and cost not in multipliers:
        multipliers = {**multipliers, cost: cost.compute_multiplier(w)}
    for term in problem.terms:
        if (multiplier := multipliers.get(term)) is not None:
            multiplier = term.project_multiplier(multiplier)
            gradient = gradient - term.compute_gradient(w, multiplier)
            gap = gap + term.compute_gap(w, multiplier)
    if problem.objective_kind == "utility":
        is_feasible &= gamma == problem.delta
    elif problem.objective_kind == "return":
        variance = abs(w @ Hw)
        is_feasible &= variance**0.5 <= problem.max_volatility + FEASIBILITY_TOLERANCE
        gap += abs(gamma * (problem.max_volatility**2 - variance)) / 2 if gamma else 0.0
    elif problem.objective_kind == "cvar":
        is_feasible &= gamma == 0
    else:
        net = problem.compute_net_return(mu, w)
        is_feasible &= net > 0 and abs(gamma * (w @ Hw) - net) <= _SHARPE_GAMMA_TOLERANCE * net
    gap += _compute_separable_gap(problem, solution, gradient)
    min_scale = 1e-3 * problem.delta * problem.H.diagonal.max()
    if problem.objective_kind == "cvar":
        # γ is zero, μ may be, and a marginal CVaR has the order of a volatility.
        min_scale = 0.1 * problem.H.diagonal.max() ** 0.5
    scale = np.maximum(np.abs(mu) + np.abs(gamma * Hw), min_scale).max(axis=-1)
    is_optimal: BoolArray = is_feasible & (gap <= tolerance * scale) & (gamma >= 0)
    return is_optimal


def _compute_separable_gap(
    problem: Problem, solution: Solution, gradient: FloatArray
) -> FloatArray:
    """Return the total gain from moving each asset alone, given its bounds and absolute values.

    The gain is piecewise linear, so its maximum lies at a bound or at the center of an L1 term.
    """
    w, feasible_set = solution.weights, problem.feasible_set
    max_step = min(1.0, 100 / w.shape[-1])
    down = np.maximum(feasible_set.lower - w, -max_step)
    up = np.minimum(feasible_set.upper - w, max_step)
    offsets = [w - term.center for term in problem.l1_terms]
    steps = np.array([down, up, *(np.minimum(np.maximum(-d, down), up) for d in offsets)])
    gains = gradient * steps
    for term, offset in zip(problem.l1_terms, offsets, strict=True):
        price = np.maximum(solution.get_scalar_multiplier(term.limit), 0)
        gains -= (term.cost_rates + price[..., None]) * (np.abs(offset + steps) - np.abs(offset))
    gap: FloatArray = np.maximum(gains.max(axis=0), 0).sum(axis=-1)
    return gap

"""Notes on a portfolio."""

import math
from collections.abc import Iterator

from blacklitterman.formatting.numbers import format_percent
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.optimization.mandate import limits_positions
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.solvers.problem import Solution

# Without an active limit, an active share above this gets a note.
_LARGE_ACTIVE_SHARE = 0.2
# An active limit this wide constrains nothing.
_LOOSE_ACTIVE_LIMIT = 0.5


def build_portfolio_notes(problem: AllocationProblem, solution: Solution) -> Iterator[str]:
    """Yield the notes on the size of the tilts, then the constraints, then the objective."""
    yield from _build_active_share_notes(problem, solution)
    for constraint in problem.constraints:
        yield from constraint.build_notes(problem.mandate)
    if problem.has_cvar and problem.posterior.market.risk_free is None:
        yield (
            "The market has no risk_free, so CVaR assumes that cash earns nothing. To include "
            "that return in the scenarios, set risk_free."
        )
    yield from problem.objective._build_notes(problem, solution)
    if limits_positions(problem.mandate):
        yield _describe_optimality(get_optimality_gap(problem, solution))


def get_optimality_gap(problem: AllocationProblem, solution: Solution) -> float | None:
    """Return the solution's gap, or None if it exceeds both the utility and its risk penalty."""
    if not (gap := solution.optimality_gap):
        return 0.0
    weights = solution.weights
    risk_penalty = problem.risk_aversion / 2 * problem.compiled.H.compute_variance(weights)
    utility = problem.get_objective_returns(problem.distribution.mean) @ weights - risk_penalty
    return gap if gap <= max(abs(float(utility)), risk_penalty) else None


def _describe_optimality(gap: float | None) -> str:
    if gap == 0:
        return "The choice of names is proven to be the best."
    if gap is None:
        return "The names are the best that the search found. No useful bound is known."
    return (
        "The names are the best that the search found. No other choice adds more than "
        f"{math.ceil(1e6 * gap) / 100:,.2f} bp a year of risk-adjusted return."
    )


def _build_active_share_notes(problem: AllocationProblem, solution: Solution) -> Iterator[str]:
    mandate = problem.mandate
    limits = [x for x in (mandate.max_active, mandate.tracking_error) if x is not None]
    has_tight_limit = any(isinstance(x, dict) or x < _LOOSE_ACTIVE_LIMIT for x in limits)
    if has_tight_limit or mandate.group_active or not problem.objective._is_default:
        return
    active_share, unconstrained_share = (
        compute_one_way_turnover(weights - problem.benchmark)
        for weights in (solution.weights, problem.unconstrained_weights)
    )
    if min(active_share, unconstrained_share) > _LARGE_ACTIVE_SHARE:
        qualifier = f"under {format_percent(_LOOSE_ACTIVE_LIMIT, 0)} " * bool(limits)
        subject = "prior and the views" if problem.posterior.market._core.has_own_prior else "views"
        yield (
            f"The {subject} move {format_percent(active_share)} of the portfolio away from the "
            f"benchmark, and no active limit {qualifier}is set. To reduce that, limit the "
            "active weights or the tracking error, or lower the confidences."
        )

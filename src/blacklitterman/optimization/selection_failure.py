"""The error for a mandate under which the search finds no set of assets to hold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from blacklitterman.errors import Error, InfeasibleError, SolverError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.constraints.positions import MaxNames, MinPosition, PositionLimit
from blacklitterman.optimization.constraints.risk import TrackingError
from blacklitterman.optimization.constraints.turnover import Turnover
from blacklitterman.solvers.cardinality.solver import NoSelection, find_any_selection
from blacklitterman.solvers.problem import InfeasibleProblem, Problem

# Each step of the search for a remedy is one search for a portfolio.
_MAX_BISECTION_COUNT = 4
# The time of a search grows with the cube of the number of names.
_MAX_ADDED_NAME_COUNT = 100
# The first step of a rate whose value is zero.
_MIN_RATE_STEP = 1e-3


def diagnose_selection_failure(
    constraints: Sequence[Constraint], problem: Problem, *, is_proven: bool
) -> Error:
    """Return an `InfeasibleError` if no portfolio exists, and otherwise a `SolverError`."""
    conflict = list(constraints)
    for constraint in reversed(constraints) if is_proven else ():
        others = [other for other in conflict if other is not constraint]
        if _decide_feasibility(others, problem, seeks_proof=True) is False:
            conflict = others
    remedies = {
        limit: value
        for limit in conflict
        if isinstance(limit, (PositionLimit, TrackingError, Turnover))
        and (value := _find_remedy(limit, constraints, problem)) is not None
    }
    descriptions = format_list((item.describe(item.value) for item in conflict), 20)
    descriptions += " together" * (len(conflict) > 1)
    advice = "Any one of these gives a portfolio:" if remedies else "Relax or remove one of them."
    advice += "".join(f"\n  - {limit.describe(value)}" for limit, value in remedies.items())
    if not is_proven:
        return SolverError(
            f"the search found no portfolio that meets {descriptions}. It is not proven that none "
            f"exists. {advice}",
            "mandate",
        )
    return InfeasibleError(
        f"no portfolio can meet {descriptions}. That is proven for every choice of names. {advice}",
        "mandate",
        [item.label for item in conflict],
        {limit.label: value for limit, value in remedies.items()},
    )


def _decide_feasibility(
    constraints: Sequence[Constraint], problem: Problem, *, seeks_proof: bool
) -> bool | None:
    """Return whether a portfolio meets `constraints`, or None if that is undecided."""
    feasible_set = problem.feasible_set.replace_terms(item.term for item in constraints)
    try:
        find_any_selection(replace(problem, feasible_set=feasible_set), seeks_proof=seeks_proof)
    except NoSelection as failure:
        return False if failure.is_proven else None
    except InfeasibleProblem:
        return False
    except SolverError:
        return None
    return True


def _find_remedy(limit: Constraint, constraints: Sequence[Constraint], problem: Problem) -> Any:
    """Return a nearby value of `limit` at which the search finds a portfolio, or None."""
    others = [other for other in constraints if other is not limit]

    def is_sufficient(amount: float) -> bool:
        relaxed = type(limit)(limit.relax(amount)[0], limit.context)
        return bool(_decide_feasibility([*others, relaxed], problem, seeks_proof=False))

    is_count = isinstance(limit, MaxNames)
    max_amount = limit.value if isinstance(limit, MinPosition) else 1.0
    if is_count:
        max_amount = min(problem.H.size - limit.value, _MAX_ADDED_NAME_COUNT)
    if max_amount <= 0 or not is_sufficient(max_amount):
        return None
    low, high = (
        0.0,
        min(limit.value if is_count else max(limit.value / 2, _MIN_RATE_STEP), max_amount),
    )
    while high < max_amount and not is_sufficient(high):
        low, high = high, min(2 * high, max_amount)
    for _ in range(_MAX_BISECTION_COUNT):
        middle = float(np.ceil((low + high) / 2)) if is_count else (low + high) / 2
        if middle < high:
            low, high = (low, middle) if is_sufficient(middle) else (middle, high)
    return limit.relax(high)[0]

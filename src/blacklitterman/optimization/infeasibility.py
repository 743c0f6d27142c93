"""Diagnosis of an infeasible mandate: a minimal infeasible subset, and the nearest remedies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

from blacklitterman.errors import InfeasibleError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.optimization.constraints.base import Constraint, ConstraintContext
from blacklitterman.optimization.constraints.risk import VolatilityTarget
from blacklitterman.solvers.feasibility import is_feasible
from blacklitterman.solvers.problem import FeasibleSet, Problem
from blacklitterman.solvers.relaxation import compute_min_relaxation

# After this many subsets the search stops at an irreducible one, which may not be the smallest.
_MAX_SUBSET_COUNT = 300
# Constraints that conflict only within the solver's tolerance still get a remedy that differs.
_MIN_RELAXATION = 1e-9


def diagnose_infeasibility(
    constraints: Sequence[Constraint], context: ConstraintContext, problem: Problem
) -> InfeasibleError:
    """Return the error for constraints that no weights satisfy."""
    constraints = list(constraints)
    if problem.volatility_limit:
        risk_context = replace(context, covariance=problem.H)
        constraints.append(VolatilityTarget(problem.max_volatility, risk_context))

    conflict = find_minimal_infeasible_subset(
        constraints, lambda subset: is_feasible(_intersect_constraints(subset, problem))
    )
    # A constraint outside the conflict cannot resolve it, so only its members are tried.
    remedies = {}
    for constraint in conflict:
        others = [other for other in constraints if other is not constraint]
        # Without a member of the conflict, the rest may still have a conflict of its own.
        is_only_conflict = len(conflict) == len(constraints) or is_feasible(
            _intersect_constraints(others, problem)
        )
        if is_only_conflict and (relaxed := _relax_constraint(constraint, others, problem)):
            remedies[constraint] = relaxed.value
    if remedies:
        return _build_error(conflict, remedies, is_joint=False)
    return _build_error(conflict, _relax_in_order(constraints, problem), is_joint=True)


def find_minimal_infeasible_subset(
    constraints: list[Constraint], is_subset_feasible: Callable[[Sequence[Constraint]], bool]
) -> list[Constraint]:
    """Apply a deletion filter, then search for an infeasible subset with one member fewer."""
    feasible_subsets: list[set[Constraint]] = []

    def is_infeasible(subset: Sequence[Constraint]) -> bool:
        if any(known.issuperset(subset) for known in feasible_subsets):
            return False
        if is_subset_feasible(subset):
            feasible_subsets.append(set(subset))
            return False
        return True

    conflict: Sequence[Constraint] = constraints
    while True:
        for constraint in reversed(conflict):
            if is_infeasible(others := [other for other in conflict if other is not constraint]):
                conflict = others
        candidates = islice(combinations(constraints, max(len(conflict) - 1, 0)), _MAX_SUBSET_COUNT)
        if (smaller := next(filter(is_infeasible, candidates), None)) is None:
            return list(conflict)
        conflict = smaller


def _intersect_constraints(constraints: Sequence[Constraint], problem: Problem) -> FeasibleSet:
    return problem.feasible_set.replace_terms(constraint.term for constraint in constraints)


def _relax_constraint(
    constraint: Constraint, others: Sequence[Constraint], problem: Problem
) -> Constraint | None:
    """Return the constraint at the nearest value that is feasible with `others`, if any is."""
    hard = _intersect_constraints(others, problem)
    amount = compute_min_relaxation(hard, constraint.relaxable_term) * constraint.scale
    if amount == math.inf:
        return None
    for value in constraint.relax(max(amount, _MIN_RELAXATION)):
        relaxed = type(constraint)(value, constraint.context, constraint.label)
        if problem.objective_kind == "sharpe" and relaxed.frees_cash:
            continue
        if is_feasible(_intersect_constraints([relaxed, *others], problem)):
            return relaxed
    return None


def _relax_in_order(constraints: Sequence[Constraint], problem: Problem) -> dict[Constraint, Any]:
    """Return values that are feasible together: each constraint yields to those before it."""
    accepted: list[Constraint] = []
    remedies = {}
    for constraint in constraints:
        if is_feasible(_intersect_constraints([*accepted, constraint], problem)):
            accepted.append(constraint)
        elif relaxed := _relax_constraint(constraint, accepted, problem):
            accepted.append(relaxed)
            remedies[constraint] = relaxed.value
        else:
            return {}
    return remedies


def _build_error(
    conflict: list[Constraint], remedies: dict[Constraint, Any], *, is_joint: bool
) -> InfeasibleError:
    descriptions = format_list((c.describe(c.value) for c in conflict), 20)
    message = f"no portfolio can meet {descriptions}{' together' * (len(conflict) > 1)}."
    location = "mandate"
    for constraint in conflict:
        if reason := constraint.describe_conflict([c for c in conflict if c is not constraint]):
            message, location = f"{message} {reason}", f"mandate.{constraint.parameter}"
    is_joint &= len(remedies) > 1
    if not remedies:
        message += " Remove one of them."
    elif is_joint:
        message += " Other limits conflict too. These changes together make the mandate feasible:"
    else:
        message += " Any one of these makes the mandate feasible:"
    message += "".join(f"\n  - {c.describe(value)}" for c, value in remedies.items())
    values = {constraint.label: value for constraint, value in remedies.items()}
    return InfeasibleError(message, location, [c.label for c in conflict], values, is_joint)

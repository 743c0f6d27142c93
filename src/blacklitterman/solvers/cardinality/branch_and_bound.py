"""Depth-first branch and bound, which proves optimality or infeasibility on small problems."""

import math
from contextlib import suppress

import numpy as np

from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.cardinality.factor_form import get_factor_forms
from blacklitterman.solvers.cardinality.selection import (
    EXCLUDED,
    LOSS_TOLERANCE,
    UNDECIDED,
    Candidate,
    SelectionProblem,
    Status,
)
from blacklitterman.solvers.cardinality.selection_qp import SelectionQP
from blacklitterman.solvers.cardinality.terms import find_positions
from blacklitterman.solvers.problem import ConvergenceFailure, InfeasibleProblem


def branch_and_bound(
    selection: SelectionProblem, root: Candidate, incumbent: Candidate | None, max_node_count: int
) -> tuple[Candidate | None, float]:
    """Return the best feasible candidate, and a lower bound on the loss of any better one.

    `root` solves the convex relaxation. The bound is ∞ if the search was complete.
    """
    forms = [form for form in get_factor_forms(selection.problem.H) if form.is_exact]
    curvatures = selection.problem.delta * (forms[0].d if forms else np.zeros(len(selection.mu)))
    states = np.where(selection.is_eligible, UNDECIDED, EXCLUDED)
    stack, node_count = [(root.loss, states, root)], 0
    while stack and node_count < max_node_count:
        bound, states, parent = stack.pop()
        cutoff = incumbent.loss - LOSS_TOLERANCE if incumbent else math.inf
        if bound >= cutoff:
            continue
        is_counted = (np.abs(states) == 1) | selection.is_required
        if (remaining_count := selection.max_count - int(is_counted.sum())) == 0:
            states = np.where(is_counted, states, EXCLUDED)
        lower, upper = selection.get_bounds(states)
        node: Candidate | None = parent
        if ((parent.solution.weights < lower) | (parent.solution.weights > upper)).any():
            node, node_count = _solve_node(selection, states, parent, cutoff), node_count + 1
        if node is None or node.status != Status.FEASIBLE or node.loss >= cutoff:
            continue
        w = node.solution.weights
        is_open = (states == UNDECIDED) & find_positions(w)
        if selection.is_satisfied(w) or not is_open.any():
            incumbent = node
            continue
        sizes, is_optional = np.abs(w), is_open & ~is_counted
        increase = _bound_increase(sizes[is_optional], curvatures[is_optional], remaining_count)
        is_branchable = (
            is_optional
            if is_optional.sum() > remaining_count
            else is_open & (sizes < selection.min_size)
        )
        index = int(np.argmax(np.where(is_branchable, sizes, -1.0)))
        for state in _order_branches(selection, index, w[index]):
            child = states.copy()
            child[index] = state
            stack.append((max(bound, node.loss + increase), child, node))
    cutoff = incumbent.loss - LOSS_TOLERANCE if incumbent else math.inf
    return incumbent, min((bound for bound, *_ in stack if bound < cutoff), default=math.inf)


def _solve_node(
    selection: SelectionProblem, states: IntArray, parent: Candidate, cutoff: float
) -> Candidate | None:
    if not selection.general_terms and not selection.problem.H.singular:
        lam = parent.solution.get_scalar_multiplier(selection.feasible_set.tracking_limit)
        try:
            with suppress(ConvergenceFailure):
                return SelectionQP(selection, states).solve(lam, cutoff)
        except InfeasibleProblem:
            return None
    return selection.solve_verified(states, parent)


def _bound_increase(sizes: FloatArray, curvatures: FloatArray, remaining_count: int) -> float:
    """Return the least increase in loss, by strong convexity, from dropping the surplus assets."""
    increases = np.sort(curvatures * sizes**2 / 2)
    return float(increases[: max(len(sizes) - remaining_count, 0)].sum())


def _order_branches(selection: SelectionProblem, index: int, weight: float) -> list[int]:
    """Return the states that an asset may take, with the one nearest to `weight` last."""
    distances = {} if selection.is_required[index] else {EXCLUDED: abs(weight)}
    for side in selection.sides:
        if side.barrier[index] == 0:
            distances[side.state] = max(side.lower[index] - weight, weight - side.upper[index], 0)
    return sorted(distances, key=distances.__getitem__, reverse=True)

"""Whether any selection meets the bounds, rows and L1 limits, by a mixed-integer linear program."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import Bounds, LinearConstraint, milp

from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.cardinality.selection import SelectionProblem
from blacklitterman.solvers.problem import InfeasibleProblem

# A limit on nodes, unlike one on time, gives the same result on every machine.
_MAX_NODE_COUNT = 200
# On a thousand assets the root node alone can take minutes.
_TIMEOUT_SECONDS = 10.0
_STATUS_INFEASIBLE = 2


def find_linear_selection(selection: SelectionProblem) -> IntArray | None:
    """Return a selection that may meet the linear limits, or None if the search is inconclusive.

    Raises `InfeasibleProblem` if none exists. The variables are the weights, the indicators of long
    and of short positions, and the absolute values of each L1 limit.
    """
    feasible_set, asset_count = selection.feasible_set, len(selection.mu)
    limits = [term for term in selection.problem.l1_terms if term.limit]
    lower, upper = _compute_implied_bounds(selection)
    identity, ones = sp.eye_array(asset_count, format="csr"), np.ones((1, asset_count))
    block_count, constraints = 3 + len(limits), []

    def add_rows(blocks: dict[int, Any], low: Any, high: Any) -> None:
        zeros = sp.csr_array(sp.csr_array(next(iter(blocks.values()))).shape)
        matrix = sp.hstack([sp.csr_array(blocks.get(k, zeros)) for k in range(block_count)])
        constraints.append(LinearConstraint(matrix, low, high))

    add_rows({0: feasible_set.A}, feasible_set.row_lower, feasible_set.row_upper)
    add_rows({1: ones, 2: ones}, 0, selection.max_count)
    add_rows({1: identity, 2: identity}, 0, 1)
    # An infinite bound has no linear link to its indicator. Omitting the row is a relaxation.
    size = selection.min_size * identity
    for sign, bound, own, other in ((1, upper, 1, 2), (-1, -lower, 2, 1)):
        link = sp.diags_array(np.where(bound < np.inf, np.maximum(bound, 0.0), 0.0))
        blocks = {0: sign * identity, own: -link, other: size}
        add_rows(blocks, -np.inf, np.where(bound < np.inf, 0.0, np.inf))
    for block, term in enumerate(limits, 3):
        add_rows({0: identity, block: -identity}, -np.inf, term.center)
        add_rows({0: identity, block: identity}, term.center, np.inf)
        # An asset that is not held is at its full distance from the center.
        distance = sp.diags_array(np.abs(term.center))
        add_rows({1: distance, 2: distance, block: identity}, np.abs(term.center), np.inf)
        add_rows({block: ones}, 0, term.max_norm)
    is_open = [side.barrier == 0 for side in (selection.long_side, selection.short_side)]
    result = milp(
        np.zeros(block_count * asset_count),
        integrality=np.repeat([0, 1, 1] + [0] * len(limits), asset_count),
        bounds=Bounds(
            np.r_[feasible_set.lower, np.zeros((block_count - 1) * asset_count)],
            np.r_[feasible_set.upper, *is_open, np.full(len(limits) * asset_count, np.inf)],
        ),
        constraints=constraints,
        options={"node_limit": _MAX_NODE_COUNT, "time_limit": _TIMEOUT_SECONDS},
    )
    if result.status == _STATUS_INFEASIBLE:
        raise InfeasibleProblem
    if result.x is None:
        return None
    indicators = result.x.reshape(block_count, asset_count).round().astype(np.intp)
    states: IntArray = indicators[1] - indicators[2]
    return states


def _compute_implied_bounds(selection: SelectionProblem) -> tuple[FloatArray, FloatArray]:
    """Return the bounds, tightened by the L1 limits and by each row with positive coefficients."""
    feasible_set = selection.feasible_set
    lower, upper = feasible_set.lower, feasible_set.upper
    for term in selection.problem.l1_terms:
        lower = np.maximum(lower, term.center - term.max_norm)
        upper = np.minimum(upper, term.center + term.max_norm)
    rows = zip(feasible_set.A, feasible_set.row_lower, feasible_set.row_upper, strict=True)
    for row, low, high in rows:
        if (row > 0).all() and np.isfinite(lower).all():
            upper = np.minimum(upper, lower + (high - row @ lower) / row)
        if (row > 0).all() and np.isfinite(upper).all():
            lower = np.maximum(lower, upper + (low - row @ upper) / row)
    return lower, upper

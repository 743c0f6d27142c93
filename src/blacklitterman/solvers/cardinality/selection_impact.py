"""The QP of one selection with market impact, solved on the selected assets alone."""

from dataclasses import replace

import numpy as np

from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.active_set.dual_newton import DualNewtonSolver
from blacklitterman.solvers.cardinality.selection import SelectionProblem
from blacklitterman.solvers.composite_cost import CompositeCost
from blacklitterman.solvers.problem import FeasibleSet, L1Term
from blacklitterman.solvers.terms import Bounds


def create_impact_solver(
    selection: SelectionProblem,
    states: IntArray,
    hessian: DenseCovariance,
    initial_weights: FloatArray,
) -> DualNewtonSolver:
    """Return a solver whose variables, like `initial_weights`, are the selected assets."""
    cost, indices = selection.problem.cost, np.flatnonzero(states)
    assert isinstance(cost, CompositeCost)
    rows = selection.feasible_set.rows
    bounds = Bounds(*(bound[indices] for bound in selection.get_bounds(states)))
    terms = [bounds, replace(rows, A=rows.A[:, indices])]
    # Each excluded asset has a weight of zero, which uses a fixed part of an L1 budget.
    l1_terms = [
        L1Term(center[indices], rates[indices], norm - np.abs(center[states == 0]).sum(), None)
        for center, rates, norm, _ in selection.problem.l1_terms
    ]
    arrays = (cost.center, cost.rates, cost.impact_rates, cost.borrow_rates)
    return DualNewtonSolver(
        FeasibleSet(terms, hessian, initial_weights, None),
        l1_terms,
        CompositeCost(*(array[indices] for array in arrays)),
        initial_weights,
    )

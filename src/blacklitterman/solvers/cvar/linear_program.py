"""The minimum CVaR, from the dual of its linear program on a band of scenarios.

The dual has one equation for each asset, and each scenario is only a bounded variable, so the
simplex method works on a basis of the size of the universe. The weights are its multipliers.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.active_set.block_pivoting import snap_to_bounds
from blacklitterman.solvers.active_set.reduced_qp import TOLERANCE
from blacklitterman.solvers.cvar.band import ScenarioBand
from blacklitterman.solvers.cvar.terms import CVaRCost
from blacklitterman.solvers.problem import ConvergenceFailure, Problem, Solution
from blacklitterman.solvers.terms import Multiplier, Term

# Presolve removes nothing from a dense matrix. The default tolerances of 1e-7 fail verification.
_HIGHS_OPTIONS: Any = {
    "presolve": False,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}
_STATUS_OPTIMAL, _STATUS_INFEASIBLE = 0, 2


class _Columns(NamedTuple):
    """Variables of the dual: their entries in the assets' equations, costs and bounds."""

    matrix: Any
    costs: FloatArray
    lower: FloatArray
    upper: FloatArray


def minimize_cvar(problem: Problem, cost: CVaRCost, mu: FloatArray, start: FloatArray) -> Solution:
    """Return the unverified optimum under the bounds, rows and L1 terms, ignoring other limits."""
    band, program = ScenarioBand(cost.risk, start), _DualProgram(problem, cost)
    while True:
        if result := program.solve(band, mu):
            solution, threshold = result
            if not len(band.add_misclassified(solution.weights, threshold)):
                return solution
        elif not len(band.double_width()):
            raise ConvergenceFailure


class _DualProgram:
    """The variables are the multipliers of the rows, bounds, L1 terms, L1 limits and scenarios."""

    def __init__(self, problem: Problem, cost: CVaRCost) -> None:
        self._problem, self._cost, feasible_set = problem, cost, problem.feasible_set
        asset_count = len(feasible_set.w0)
        identity, ones = sp.eye_array(asset_count, format="csc"), np.ones(asset_count)
        blocks = [
            _build_side(feasible_set.A.T, feasible_set.row_upper),
            _build_side(-feasible_set.A.T, -feasible_set.row_lower),
            _build_side(identity, feasible_set.upper),
            _build_side(-identity, -feasible_set.lower),
        ]
        # By limit, the index of its price, and that of the slopes that the price bounds.
        self._l1_indices: dict[Term, tuple[int, int]] = {}
        for term in problem.l1_terms:
            blocks.append(_Columns(identity, term.center, -term.cost_rates, term.cost_rates))
            if term.limit:
                first = sum(len(block.costs) for block in blocks)
                self._l1_indices[term.limit] = first + asset_count, first
                blocks.append(_Columns(identity, term.center, -np.inf * ones, np.inf * ones))
                blocks.append(_build_side(np.zeros((asset_count, 1)), np.array([term.max_norm])))
        matrix = sp.hstack([sp.csc_array(block.matrix) for block in blocks], "csc")
        # The last equation is the sum of the tail weights, in which these variables have no entry.
        shape = asset_count + 1, matrix.shape[1]
        self._matrix = sp.csc_array((matrix.data, matrix.indices, matrix.indptr), shape=shape)
        self._costs = np.concatenate([block.costs for block in blocks])
        self._bounds = np.concatenate([np.column_stack(block[2:]) for block in blocks])

    def solve(self, band: ScenarioBand, mu: FloatArray) -> tuple[Solution, float] | None:
        """Return the optimum on `band` and its value at risk, or None if that is unbounded."""
        risk, first = self._cost.risk, len(self._costs)
        indices, collapsed = band.indices, band.collapsed_indices
        collapsed_masses = risk.max_masses[collapsed]
        scenario_columns = np.vstack([risk.compute_loss_rows(indices).T, np.ones(len(indices))])
        inequalities = self._build_l1_inequalities(first + len(indices))
        zeros = np.zeros(len(indices))
        result: Any = linprog(  # type: ignore[call-overload]
            np.append(self._costs, zeros),
            inequalities,
            None if inequalities is None else np.zeros(inequalities.shape[0]),
            sp.hstack([self._matrix, sp.csc_array(scenario_columns)], "csc"),
            np.append(
                mu - risk.compute_gradient(collapsed, collapsed_masses),
                1 - collapsed_masses.sum(),
            ),
            np.vstack([self._bounds, np.column_stack([zeros, risk.max_masses[indices]])]),
            method="highs-ds",
            options=_HIGHS_OPTIONS,
        )
        if result.status == _STATUS_INFEASIBLE:
            return None
        if result.status != _STATUS_OPTIMAL:
            raise ConvergenceFailure
        problem, marginals = self._problem, result.eqlin.marginals
        multipliers = self._read_multipliers(result.x)
        multipliers[self._cost] = band.compute_subgradient(indices, result.x[first:])
        w = snap_to_bounds(marginals[:-1], problem.feasible_set, problem.l1_terms, TOLERANCE)
        return Solution(w, multipliers, 0.0), -marginals[-1] - risk.cash_return

    def _build_l1_inequalities(self, column_count: int) -> Any:
        """Return the rows ±slope − price ≤ 0 of each L1 limit, or None without one."""
        count, rows = len(self._problem.feasible_set.w0), []
        for price_index, slope_index in self._l1_indices.values():
            slopes = sp.eye_array(count, column_count, k=slope_index)
            positions = np.arange(count), np.full(count, price_index)
            prices = sp.coo_array((np.ones(count), positions), shape=slopes.shape)
            rows += [slopes - prices, -slopes - prices]
        return sp.vstack(rows) if rows else None

    def _read_multipliers(self, x: FloatArray) -> dict[Term, Multiplier]:
        rows = self._problem.feasible_set.rows
        has_upper, has_lower = np.isfinite(rows.upper), np.isfinite(rows.lower)
        upper, lower, _ = np.split(x, np.cumsum([has_upper.sum(), has_lower.sum()]))
        row_multipliers = np.zeros(len(rows.A))
        row_multipliers[has_upper] += upper
        row_multipliers[has_lower] -= lower
        prices = {limit: float(x[index]) for limit, (index, _) in self._l1_indices.items()}
        return {rows: row_multipliers, **prices}


def _build_side(columns: Any, upper: FloatArray) -> _Columns:
    """Return the non-negative multipliers of the finite rows of ``columns'w <= upper``."""
    indices = np.flatnonzero(np.isfinite(upper))
    zeros = np.zeros(len(indices))
    return _Columns(columns[:, indices], upper[indices], zeros, zeros + np.inf)

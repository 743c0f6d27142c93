"""A builder of conic programs in Clarabel's standard form."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import clarabel
import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

from blacklitterman.numerics.covariance import Covariance, DenseCovariance, LowRankCovariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.problem import ConvergenceFailure, InfeasibleProblem, UnboundedProblem

type Expression = Mapping[int, Any]
"""A linear expression: a matrix for each block of variables, keyed by the block's first index."""

WEIGHTS = 0
"""The index of the first block of variables, which holds the weights."""


class ConicSettings(NamedTuple):
    """Clarabel's convergence tolerance, and its step as a share of the way to a cone's boundary."""

    tolerance: float
    step_fraction: float


CONIC_ATTEMPTS = (ConicSettings(1e-12, 0.99), ConicSettings(1e-10, 0.8), ConicSettings(1e-9, 0.5))
"""Clarabel's default tolerance of 1e-8 is too loose to pass verification, but at 1e-12 it can lose
accuracy in its last iterations. The retries stop earlier, and take shorter steps, which keep the
iterates centered and so give more accurate multipliers."""

# Clarabel reports "AlmostSolved" if it stalls within this tolerance. Its default is 1e-4.
_REDUCED_TOLERANCE = 1e-7
_SOLVED_STATUSES = ("Solved", "AlmostSolved")


class _Root(NamedTuple):
    """R with R'R = C, as an expression in the variables and as an operator on weights."""

    expression: Expression
    operator: Any


class ConicProgram:
    """Minimize ½v'Pv + q'v subject to ``b − Av`` lying in a product of cones.

    While `relaxation` holds the index of a variable, each limit that is added is relaxed by it.

    Each of `refiners` receives a solution, or None if the program is unbounded, and returns whether
    it added lazy constraints. `start` is an estimate of the weights, which selects the first ones.
    """

    def __init__(self, start: FloatArray) -> None:
        self.start = start
        self.asset_count = self._variable_count = len(start)
        self.refiners: list[Callable[[FloatArray | None], bool]] = []
        self.relaxation: int | None = None
        self._row_count = 0
        self._blocks: list[tuple[int, int, Any]] = []
        self._right_sides: list[FloatArray] = []
        self._cones: list[Any] = []
        self._quadratic_costs: dict[int, Any] = {}
        self._linear_costs: list[tuple[int, FloatArray]] = []
        self._deviations: list[tuple[FloatArray, int]] = []

    def add_variables(self, count: int) -> int:
        """Add a block of variables, and return its first index."""
        self._variable_count += count
        return self._variable_count - count

    def add_linear_cost(self, index: int, coefficients: FloatArray) -> None:
        """Add a linear cost on the block of variables that starts at `index`."""
        self._linear_costs.append((index, coefficients))

    def add_variance_cost(self, covariance: Covariance, scale: float) -> None:
        """Add ``(scale/2) w'Cw`` to the objective."""
        if isinstance(covariance, DenseCovariance):
            self._quadratic_costs[WEIGHTS] = scale * covariance.matrix
            return
        expression, operator = self._build_root(covariance)
        index = self._add_equal_variables(expression)
        self._quadratic_costs[index] = scale * sp.eye_array(operator.shape[0])

    def add_norm_cost(
        self, covariance: Covariance, center: FloatArray, scale: float
    ) -> Callable[[FloatArray], FloatArray]:
        """Add ``scale × √(x'Cx)`` for x = w − center. Return a reader of its subgradient."""
        root, norm = self._build_root(covariance), self.add_variables(1)
        rows = self._add_second_order_cone(root, center, 0.0, norm)
        self.add_linear_cost(norm, np.array([scale]))
        return lambda duals: -(root.operator.T @ duals[rows][1:])

    def add_three_halves_cost(
        self, center: FloatArray, rates: FloatArray
    ) -> Callable[[FloatArray], FloatArray]:
        """Add ``rates·|w − center|^1.5``. Return a reader of its gradient.

        With a ≥ |w − center| and a constant c, q² ≤ ca and a² ≤ tq give √c·t ≥ a^1.5. Clarabel
        solves these second-order cones more accurately than power cones.
        """
        if not (count := len(indices := rates.nonzero()[0])):
            return lambda _: np.zeros(self.asset_count)
        selection = sp.eye_array(self.asset_count, format="csr")[indices]
        identity, typical_trade = sp.eye_array(count), 0.3 / self.asset_count
        a, q, t = (self.add_variables(count) for _ in range(3))
        buys = self.add_inequalities({WEIGHTS: selection, a: -identity}, center[indices])
        sales = self.add_inequalities({WEIGHTS: -selection, a: -identity}, -center[indices])
        self.add_linear_cost(t, rates[indices] * typical_trade**0.5)
        # x² ≤ yz is ‖(y − z, 2x)‖ ≤ y + z.
        x, y, z = (
            -sp.kron(identity, np.c_[entries])
            for entries in ([0, 0, 2.0], [1.0, 1, 0], [1.0, -1, 0])
        )
        constants = np.tile([typical_trade, -typical_trade, 0], count)
        self._add_cone(clarabel.SecondOrderConeT, {q: x, a: y}, constants, count)
        self._add_cone(clarabel.SecondOrderConeT, {a: x, t: y, q: z}, np.zeros(3 * count), count)
        return lambda duals: selection.T @ (duals[buys] - duals[sales])

    def add_inequalities(self, expression: Expression, upper: Any) -> slice:
        """Add ``expression <= upper``, which is never relaxed. Return the rows of its duals."""
        return self._add_cone(clarabel.NonnegativeConeT, expression, upper)

    def extend_rows(self, rows: slice, expression: Expression) -> None:
        """Add `expression` to the left side of existing rows."""
        self._blocks += [(rows.start, i, matrix) for i, matrix in expression.items()]

    def add_linear_rows(
        self, A: FloatArray | None, lower: FloatArray | float, upper: FloatArray | float
    ) -> Callable[[FloatArray], FloatArray]:
        """Add ``lower <= Aw <= upper``, where None is the identity. Return a multiplier reader."""
        matrix: Any = sp.eye_array(self.asset_count, format="csr") if A is None else A
        lower, upper = (np.broadcast_to(bound, matrix.shape[0]) for bound in (lower, upper))
        is_equality = (lower == upper) & (self.relaxation is None)
        has_upper, has_lower = (upper < np.inf) & ~is_equality, (lower > -np.inf) & ~is_equality
        equal_rows = self._add_cone(
            clarabel.ZeroConeT, {WEIGHTS: matrix[is_equality]}, upper[is_equality]
        )
        upper_rows = self._add_relaxable({WEIGHTS: matrix[has_upper]}, upper[has_upper])
        lower_rows = self._add_relaxable({WEIGHTS: -matrix[has_lower]}, -lower[has_lower])

        def read_multipliers(duals: FloatArray) -> FloatArray:
            multipliers = np.zeros(len(is_equality))
            multipliers[is_equality] += duals[equal_rows]
            multipliers[has_upper] += duals[upper_rows]
            multipliers[has_lower] -= duals[lower_rows]
            return multipliers

        return read_multipliers

    def add_absolute_deviation(self, center: FloatArray) -> int:
        """Return the index of variables t ≥ |w − center|, which terms with one center share."""
        for known_center, index in self._deviations:
            if known_center is center:
                return index
        index, identity = self.add_variables(self.asset_count), sp.eye_array(self.asset_count)
        self.add_inequalities({WEIGHTS: identity, index: -identity}, center)
        self.add_inequalities({WEIGHTS: -identity, index: -identity}, -center)
        self._deviations.append((center, index))
        return index

    def add_l1_limit(
        self, center: FloatArray, limit: float, scale: float
    ) -> Callable[[FloatArray], float]:
        """Add ``‖w − center‖₁ <= scale × limit``. Return a reader of its multiplier."""
        total = {self.add_absolute_deviation(center): np.ones((1, self.asset_count))}
        rows = self._add_relaxable(total, scale * limit, scale)
        return lambda duals: float(duals[rows][0])

    def add_norm_limit(self, covariance: Covariance, center: FloatArray, limit: float) -> slice:
        """Add ``√(x'Cx) <= limit`` for x = w − center. Return the rows of its duals."""
        root = self._build_root(covariance)
        return self._add_second_order_cone(root, center, limit, self.relaxation)

    def solve(self, attempt: ConicSettings = CONIC_ATTEMPTS[0]) -> tuple[FloatArray, FloatArray]:
        """Return the primal and dual vectors, or raise the exception for Clarabel's status."""
        while True:
            try:
                variables, duals = self._run_clarabel(attempt)
            except UnboundedProblem:
                if not sum(refine(None) for refine in self.refiners):
                    raise
            else:
                if not sum(refine(variables) for refine in self.refiners):
                    return variables, duals

    def _run_clarabel(self, attempt: ConicSettings) -> tuple[FloatArray, FloatArray]:
        size = self._variable_count
        q = np.zeros(size)
        for index, coefficients in self._linear_costs:
            q[index : index + len(coefficients)] += coefficients
        triangles = [(i, i, sp.triu(sp.coo_array(m))) for i, m in self._quadratic_costs.items()]
        P = _assemble_blocks(triangles, (size, size))
        A = _assemble_blocks(self._blocks, (self._row_count, size))
        b = np.concatenate([[], *self._right_sides])
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.reduced_tol_gap_abs = settings.reduced_tol_gap_rel = _REDUCED_TOLERANCE
        settings.reduced_tol_feas = _REDUCED_TOLERANCE
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = attempt.tolerance
        settings.max_step_fraction = attempt.step_fraction
        result = clarabel.DefaultSolver(P, q, A, b, self._cones, settings).solve()
        status = str(result.status)
        if status in _SOLVED_STATUSES:
            return np.array(result.x), np.array(result.z)
        if "Infeasible" in status:
            raise InfeasibleProblem if "Primal" in status else UnboundedProblem
        raise ConvergenceFailure

    def _add_cone(self, cone_type: Any, expression: Expression, b: Any, count: int = 1) -> slice:
        b = np.atleast_1d(np.asarray(b, float))
        if len(b):
            self._blocks += [(self._row_count, i, matrix) for i, matrix in expression.items()]
            self._right_sides.append(b)
            self._cones += [cone_type(len(b) // count)] * count
            self._row_count += len(b)
        return slice(self._row_count - len(b), self._row_count)

    def _add_relaxable(self, expression: Expression, upper: Any, scale: float = 1.0) -> slice:
        if self.relaxation is not None:
            expression = {**expression, self.relaxation: np.full((np.size(upper), 1), -scale)}
        return self.add_inequalities(expression, upper)

    def _add_equal_variables(self, expression: Expression) -> int:
        count = next(iter(expression.values())).shape[0]
        index = self.add_variables(count)
        equation = {**expression, index: -sp.eye_array(count)}
        self._add_cone(clarabel.ZeroConeT, equation, np.zeros(count))
        return index

    def _add_second_order_cone(
        self, root: _Root, center: FloatArray, limit: float, variable: int | None
    ) -> slice:
        """Add ``‖R(w − center)‖ <= limit + variable``."""
        expression = {
            index: sp.vstack([sp.coo_array((1, matrix.shape[1])), -matrix])
            for index, matrix in root.expression.items()
        }
        if variable is not None:
            expression[variable] = -sp.eye_array(root.operator.shape[0] + 1, 1)
        b = np.append(limit, -(root.operator @ center))
        return self._add_cone(clarabel.SecondOrderConeT, expression, b)

    def _build_root(self, C: Covariance) -> _Root:
        """Return a square root of C, which is sparse for a factor model."""
        if isinstance(C, DenseCovariance):
            return _Root({WEIGHTS: sp.coo_array(C.root.T)}, aslinearoperator(C.root.T))
        assert isinstance(C, LowRankCovariance)
        positive = LowRankCovariance.from_loadings(C.loadings[:, C.signs > 0], C.specific)
        R = sp.vstack(
            [sp.coo_array(positive.loadings.T), sp.diags_array(np.sqrt(C.specific))], "csr"
        )
        if not (C.signs < 0).any():
            return _Root({WEIGHTS: R}, aslinearoperator(R))
        # C = R'(I − WW')R, so its root is R scaled by √(1 − s²) along W's singular vectors.
        W = R @ positive.solve(C.loadings[:, C.signs < 0])
        vectors, singular_values, _ = np.linalg.svd(W, full_matrices=False)
        shrinkage = vectors * (1 - np.sqrt(np.maximum(1 - singular_values**2, 0)))
        projection = vectors.T @ R
        index = self._add_equal_variables({WEIGHTS: projection})
        operator = aslinearoperator(R) - aslinearoperator(shrinkage) @ aslinearoperator(projection)
        return _Root({WEIGHTS: R, index: sp.coo_array(-shrinkage)}, operator)


def _assemble_blocks(blocks: list[tuple[int, int, Any]], shape: tuple[int, int]) -> Any:
    """Return a sparse matrix from (first row, first column, block) triples."""
    parts = [(i, j, sp.coo_array(matrix)) for i, j, matrix in blocks]
    rows = np.concatenate([np.zeros(0, int), *(i + part.row for i, _, part in parts)])
    columns = np.concatenate([np.zeros(0, int), *(j + part.col for _, j, part in parts)])
    values = np.concatenate([[], *(part.data for _, _, part in parts)])
    return sp.csc_matrix((values, (rows, columns)), shape=shape)

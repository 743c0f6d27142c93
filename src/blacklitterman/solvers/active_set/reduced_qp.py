"""The exact solution of the QP for one candidate active set.

The QP is min ½w'Gw − f'w + s·Σₖ costₖ·|w − centerₖ| subject to the linear constraints. An active
set partitions the assets into three groups:

- fixed: held at a bound or at the center (breakpoint) of an L1 term;
- free: on a known side of every breakpoint, with the bounds ignored. These are eliminated by a
  Schur complement, so there can be many;
- explicit: with bounds and L1 terms enforced. DAQP solves for these and for the multipliers of the
  constraint rows.
"""

from collections.abc import Sequence

import daqp
import numpy as np
from scipy.linalg import lapack

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.linalg import compute_cholesky
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.active_set.elimination import eliminate_block
from blacklitterman.solvers.problem import ConvergenceFailure, FeasibleSet, L1Term

# The primal feasibility tolerance, 100 times tighter than the KKT check. DAQP's default of 1e-6
# would allow constraint violations of that size.
TOLERANCE = 1e-11
DAQP_SETTINGS = {"primal_tol": TOLERANCE, "eq_reduction": -1, "eps_prox": 0.0}
DAQP_STATUS_OPTIMAL = 1
# In elastic mode, a row's violation per unit of multiplier, relative to a typical asset's step.
_ELASTIC_COMPLIANCE_RATIO = 1e-3
# A row is linearly dependent on the others, over the free assets, if its pivot is below this.
_PIVOT_TOLERANCE = 1e-12


class ReducedQP:
    """The factorized QP of one active set, solved for the step from `base_weights` for any f, s.

    `signs` holds the sign of w − center for each L1 term and asset. In elastic mode the rows may be
    violated at a quadratic penalty, so that the multipliers of an infeasible active set identify
    the assets to release.
    """

    def __init__(
        self,
        G: Covariance,
        feasible_set: FeasibleSet,
        l1_terms: Sequence[L1Term],
        base_weights: FloatArray,
        free_indices: IntArray,
        explicit_indices: IntArray,
        signs: FloatArray,
    ) -> None:
        self.base_weights = base_weights
        self.free_indices = free_indices
        self.explicit_indices = explicit_indices
        self._G, self._l1_terms, self._feasible_set = G, l1_terms, feasible_set
        self._gradient = G.matvec(base_weights)
        self._offsets = [
            base_weights[explicit_indices] - term.center[explicit_indices] for term in l1_terms
        ]
        rows, base_activity = feasible_set.A, feasible_set.A @ base_weights
        self._row_lower = feasible_set.row_lower - base_activity
        self._row_upper = feasible_set.row_upper - base_activity
        if l1_terms:
            signs = signs.copy()
            signs[:, explicit_indices] = 0
            used_budgets = np.vecdot(
                signs, base_weights - np.array([term.center for term in l1_terms])
            )
            rows = np.concatenate([rows, signs])
            self._row_lower = np.concatenate([self._row_lower, [-np.inf] * len(l1_terms)])
            self._row_upper = np.concatenate(
                [self._row_upper, [term.max_norm for term in l1_terms] - used_budgets]
            )
            self._free_cost = sum(
                term.cost_rates[free_indices] * signs[k, free_indices]
                for k, term in enumerate(l1_terms)
            )
        self._rows = rows
        all_explicit = len(explicit_indices) == len(base_weights)
        self._hessian = (
            G.to_dense() if all_explicit else G.get_block(explicit_indices, explicit_indices)
        )
        self._explicit_rows = rows if all_explicit else rows[:, explicit_indices]
        self._row_schur_root = np.zeros((len(rows), 0))
        if len(free_indices):
            self._eliminate_free_assets()
        self._auxiliary_curvature = (
            self._compute_auxiliary_curvature() if l1_terms and len(explicit_indices) else 0.0
        )
        self._matrices: tuple[FloatArray, FloatArray] | None = None
        self._model: daqp.Model | None = None
        self.is_elastic = False

    def _eliminate_free_assets(self) -> None:
        """Eliminate the free assets by forming the Schur complement of their Hessian block."""
        row_count = len(self._rows)
        coupling = np.concatenate(
            [
                self._rows[:, self.free_indices],
                self._G.get_block(self.explicit_indices, self.free_indices),
            ]
        )
        self._elimination = eliminate_block(self._G, self.free_indices, coupling)
        schur = self._elimination.left @ self._elimination.right
        self._hessian = self._hessian - schur[row_count:, row_count:]
        self._explicit_rows = self._explicit_rows - schur[:row_count, row_count:]
        # In the constraint rows, the free assets reduce to `rank` variables with identity Hessian.
        if row_count:
            scale = np.sqrt(np.abs(schur.diagonal()[:row_count]))
            safe_scale = np.where(scale > 0, scale, 1.0)
            factor, pivots, rank, _ = lapack.dpstrf(
                schur[:row_count, :row_count] / safe_scale / safe_scale[:, None],
                tol=_PIVOT_TOLERANCE,
                lower=1,
            )
            self._row_schur_root = np.empty((row_count, rank))
            self._row_schur_root[pivots - 1] = np.tril(factor[:, :rank])
            self._row_schur_root *= scale[:, None]

    def _compute_auxiliary_curvature(self) -> float:
        """Return a ρ such that the Hessian stays definite if each L1 term subtracts ρI.

        DAQP requires positive curvature in the auxiliary variables t = |w − center|. Adding
        ρ(t² − (w − center)²) provides it, and the term is zero at the optimum.
        """
        factor = compute_cholesky(self._hessian)
        if factor is None:
            raise ConvergenceFailure
        inverse_factor = lapack.dtrtri(factor, lower=1)[0].ravel("K")
        return 0.5 / len(self._l1_terms) / float(inverse_factor @ inverse_factor)

    def _build_daqp_matrices(self) -> tuple[FloatArray, FloatArray]:
        """Return DAQP's Hessian and constraint matrix, and allocate its bounds and linear term.

        The variables are the steps of the explicit assets, their t for each L1 term, and the
        reduced variables of the free assets.
        """
        explicit_count = len(self.explicit_indices)
        row_count = len(self._rows)
        term_count = len(self._l1_terms)
        root = self._row_schur_root
        if self.is_elastic:
            typical_steps = (self._rows**2).max(axis=1) / self._G.diagonal.mean()
            root = np.hstack(
                [
                    root,
                    np.diag(np.sqrt(_ELASTIC_COMPLIANCE_RATIO * np.maximum(typical_steps, 1e-9))),
                ]
            )
        # DAQP requires at least one variable, even if every asset is fixed.
        variable_count = max(explicit_count * (1 + term_count) + root.shape[1], 1)
        H = np.eye(variable_count)
        A = np.zeros((2 * explicit_count * term_count + row_count, variable_count))
        H[:explicit_count, :explicit_count] = self._hessian
        first_row = len(A) - row_count
        A[first_row:, :explicit_count] = self._explicit_rows
        A[first_row:, variable_count - root.shape[1] :] = root
        base_weights, feasible_set = self.base_weights[self.explicit_indices], self._feasible_set
        lower = [feasible_set.lower[self.explicit_indices] - base_weights]
        upper = [feasible_set.upper[self.explicit_indices] - base_weights]
        step_indices, infinite_bounds = np.arange(explicit_count), np.full(explicit_count, np.inf)
        for k, offset in enumerate(self._offsets):
            auxiliary_indices = step_indices + explicit_count * (k + 1)
            row_indices = step_indices + 2 * explicit_count * k
            H[step_indices, step_indices] -= self._auxiliary_curvature
            H[auxiliary_indices, auxiliary_indices] = self._auxiliary_curvature
            # t − step ≥ offset.
            A[row_indices, auxiliary_indices] = 1
            A[row_indices, step_indices] = -1
            # t + step ≥ −offset.
            A[row_indices + explicit_count, auxiliary_indices] = 1
            A[row_indices + explicit_count, step_indices] = 1
            # The sum of t counts toward the term's budget.
            A[len(A) - term_count + k, auxiliary_indices] = 1
            lower += [offset, -offset]
            upper += [infinite_bounds, infinite_bounds]
        self._daqp_lower = np.concatenate([*lower, self._row_lower])
        self._daqp_upper = np.concatenate([*upper, self._row_upper])
        if not len(self._daqp_lower):
            # DAQP requires at least one bound.
            self._daqp_lower, self._daqp_upper = np.array([-np.inf]), np.array([np.inf])
        self._linear_term = np.zeros(variable_count)
        return H, A

    def _build_daqp_model(self, H: FloatArray, A: FloatArray) -> daqp.Model:
        """Return a DAQP workspace for repeated solves. A single solve is faster without one."""
        sense = np.zeros(len(self._daqp_lower), np.intc)
        model = daqp.Model()
        model.settings = DAQP_SETTINGS
        # Each solve sets the bounds. Infinite bounds here skip the feasibility check in setup.
        infinite_bounds = np.full(len(sense), np.inf)
        if model.setup(H, self._linear_term, A, infinite_bounds, -infinite_bounds, sense)[0] < 0:
            raise ConvergenceFailure
        return model

    def solve(self, f: FloatArray, s: float) -> tuple[FloatArray, FloatArray] | None:
        """Return the weights and the multipliers of the rows and L1 budgets, or None on failure."""
        if self._matrices is None:
            self._matrices = self._build_daqp_matrices()
        elif self._model is None:
            self._model = self._build_daqp_model(*self._matrices)
        explicit_count, row_count = len(self.explicit_indices), len(self._rows)
        negative_gradient = f - self._gradient
        lower, upper, linear_term = self._daqp_lower, self._daqp_upper, self._linear_term
        linear_term[:explicit_count] = -negative_gradient[self.explicit_indices]
        if len(self.free_indices):
            free_rhs = (
                negative_gradient[self.free_indices] - s * self._free_cost
                if self._l1_terms
                else negative_gradient[self.free_indices]
            )
            forward_solution = self._elimination.solve_forward(free_rhs)
            coupling_shift = self._elimination.left @ forward_solution
            linear_term[:explicit_count] += coupling_shift[row_count:]
            lower[len(lower) - row_count :] = self._row_lower - coupling_shift[:row_count]
            upper[len(upper) - row_count :] = self._row_upper - coupling_shift[:row_count]
        for k, (term, offset) in enumerate(zip(self._l1_terms, self._offsets, strict=True)):
            linear_term[:explicit_count] -= self._auxiliary_curvature * offset
            linear_term[explicit_count * (k + 1) : explicit_count * (k + 2)] = (
                s * term.cost_rates[self.explicit_indices]
            )
        if self._model is None:
            H, A = self._matrices
            x, _, status, info = daqp.solve(H, linear_term, A, upper, lower, **DAQP_SETTINGS)
        elif self._model.update(f=linear_term, bupper=upper, blower=lower) < 0:
            return None
        else:
            x, _, status, info = self._model.solve()
        if status != DAQP_STATUS_OPTIMAL:
            return None
        multipliers = info["lam"][len(lower) - row_count :].copy()
        w = self.base_weights.copy()
        w[self.explicit_indices] += x[:explicit_count]
        if len(self.free_indices):
            coupled_variables = np.concatenate([multipliers, x[:explicit_count]])
            w[self.free_indices] += self._elimination.solve_backward(
                forward_solution - self._elimination.right @ coupled_variables
            )
        return w, multipliers

    def enable_elastic_mode(self) -> None:
        """Allow the rows to be violated at a quadratic penalty."""
        self.is_elastic, self._matrices, self._model = True, None, None

    def solve_batch(self, f_batch: FloatArray, s: float) -> tuple[FloatArray, FloatArray]:
        """Solve for each row of `f_batch`, with NaN on failure. Every asset must be explicit."""
        explicit_count, row_count = len(self.explicit_indices), len(self._rows)
        self._matrices = self._matrices or self._build_daqp_matrices()
        if self.solve(f_batch[0], s) is None or self._model is None:
            raise ConvergenceFailure
        linear_term = np.tile(self._linear_term, (len(f_batch), 1))
        linear_term[:, :explicit_count] += f_batch[0] - f_batch
        steps = np.full(linear_term.shape, np.nan)
        multipliers = np.zeros((len(f_batch), len(self._daqp_lower)))
        update, solve = self._model.update, self._model.solve
        for i, row in enumerate(linear_term):
            update(None, row)
            x, _, status, info = solve()
            if status == DAQP_STATUS_OPTIMAL:
                steps[i], multipliers[i] = x, info["lam"]
        row_multipliers = multipliers[:, multipliers.shape[1] - row_count :]
        return self.base_weights + steps[:, :explicit_count], row_multipliers

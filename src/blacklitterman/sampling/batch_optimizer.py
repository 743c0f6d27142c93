"""Optimization of sampled returns under the portfolio's mandate and objective."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.inverse_wishart import InverseWishart
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.solvers.problem import Problem

# A chunk takes a fraction of a second. A closed-form chunk also fits in the CPU cache.
_CLOSED_FORM_CELL_COUNT, _SOLVER_CELL_COUNT = 2**16, 2**14
# The minimums amortize a chunk's overhead, and the maximum keeps progress reports frequent.
_MIN_CLOSED_FORM_DRAW_COUNT, _MIN_SOLVER_DRAW_COUNT, _MAX_SOLVER_DRAW_COUNT = 256, 8, 1000


class Chunk(NamedTuple):
    """Consecutive draws of the returns, and the seed of their covariance draws."""

    returns: FloatArray
    seed: np.random.SeedSequence


@dataclass(frozen=True, eq=False)
class BatchOptimizer:
    """The picklable state that a worker requires to optimize chunks.

    `initial_weights` are the portfolio's weights. `has_only_view_shifts` is true if the returns
    differ from the prior only through the views.
    """

    problem: AllocationProblem
    initial_weights: FloatArray
    inverse_wishart: InverseWishart | None
    has_only_view_shifts: bool

    @property
    def has_closed_form(self) -> bool:
        """Whether the optimal weights have a closed form."""
        problem = self.problem
        is_unconstrained = (
            not problem.constraints and problem.cost is None and problem.objective._is_default
        )
        return is_unconstrained and not (problem.predictive and self.inverse_wishart)

    @property
    def chunk_size(self) -> int:
        """The draws per chunk. It is independent of the executor, to keep seeds reproducible."""
        if self.has_closed_form:
            return max(
                _CLOSED_FORM_CELL_COUNT // len(self.initial_weights), _MIN_CLOSED_FORM_DRAW_COUNT
            )
        draw_count = min(_SOLVER_CELL_COUNT // len(self.initial_weights), _MAX_SOLVER_DRAW_COUNT)
        is_default_problem = self.problem.objective._is_default and self.inverse_wishart is None
        return max(draw_count if is_default_problem else draw_count // 4, _MIN_SOLVER_DRAW_COUNT)

    @single_threaded_numpy_blas
    def optimize_chunk(self, chunk: Chunk) -> tuple[FloatArray, BoolArray]:
        """Return each draw's weights, and whether they substitute for a missing optimum."""
        problem, rng = self.problem, np.random.default_rng(chunk.seed)
        used_fallback = np.zeros(len(chunk.returns), bool)
        if self.has_closed_form:
            return self._solve_closed_form(
                problem.shift_to_benchmark(chunk.returns), rng
            ), used_fallback
        solver = problem.create_solver(self.initial_weights)
        is_quadratic = problem.compiled.objective_kind == "utility"
        if (
            self.inverse_wishart is None
            and is_quadratic
            and not problem.objective._may_lack_optimum
        ):
            return solver.solve_batch(problem.get_objective_returns(chunk.returns)), used_fallback
        weights = np.empty_like(chunk.returns)
        for draw_index, expected_returns in enumerate(chunk.returns):
            solution, used_fallback[draw_index] = problem.objective._solve_draw(
                problem, solver, expected_returns, self._draw_problem(rng)
            )
            weights[draw_index] = solution.weights
        return weights, used_fallback

    def _draw_problem(self, rng: np.random.Generator) -> Problem:
        if self.inverse_wishart is None:
            return self.problem.compiled
        risk_matrix = self.inverse_wishart.draw_covariance(rng)
        if self.problem.predictive:
            risk_matrix += self.problem.posterior._core.update.M.to_dense()
        return replace(self.problem.compiled, H=DenseCovariance(risk_matrix))

    def _solve_closed_form(self, returns: FloatArray, rng: np.random.Generator) -> FloatArray:
        market, risk_matrix = self.problem.posterior.market, self.problem.compiled.H
        if self.inverse_wishart is not None:
            return self.inverse_wishart.solve(rng, returns / market.risk_aversion)
        scaled_alphas = returns / market.risk_aversion
        scaled_alphas -= risk_matrix.matvec(self.problem.benchmark)
        tilts = (
            risk_matrix.solve(scaled_alphas.T).T
            if self._inverse_risk_matrix is None
            else scaled_alphas @ self._inverse_risk_matrix
        )
        has_equilibrium_prior = self.problem.distribution.prior_alpha is None
        if (
            self.has_only_view_shifts
            and has_equilibrium_prior
            and self.problem.posterior._core.risk_update is None
            and not (self.problem.predictive or risk_matrix.singular)
        ):
            # Remove rounding error from the tilts of assets that are in no view, which are zero.
            picks = self.problem.posterior._core.update.P
            tilts[:, np.ones(picks.shape[0]) @ picks**2 == 0] = 0.0
        tilts += self.problem.benchmark
        return tilts

    @cached_property
    def _inverse_risk_matrix(self) -> FloatArray | None:
        """The inverse risk matrix, if no larger than a chunk. A product is faster than a solve."""
        risk_matrix = self.problem.compiled.H
        return (
            risk_matrix.solve(np.eye(risk_matrix.size))
            if risk_matrix.size <= _MIN_CLOSED_FORM_DRAW_COUNT
            else None
        )

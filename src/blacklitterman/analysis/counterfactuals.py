"""The portfolio that an allocation problem would give with only some of its views."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from blacklitterman.errors import Error, InfeasibleError
from blacklitterman.model.inference import condition_on_views, replace_confidence
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.blas_threads import limit_solver_threads
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.solvers.active_set.admm import can_predict_weights, predict_weights
from blacklitterman.solvers.dispatch import Solver

# Above this size, a batch in one DAQP workspace is no faster than warm-started solves.
_MAX_DIRECT_BATCH_ASSET_COUNT = 50
# If at most this many active bounds change, the previous solver can often reuse its factorization.
_MAX_REUSE_CHANGE_COUNT = 8
_UNSOLVED_NOTE = (
    "Some subsets of the views have no solution. Each counts as the last subset that had one, so "
    "the split among the views is approximate."
)


class CounterfactualSolver:
    """Solves variations of a portfolio's problem, each warm-started from the previous one.

    It raises no `Error`. `notes` records, without duplicates, each problem that it had to change.
    """

    def __init__(self, portfolio: Portfolio) -> None:
        self.notes: dict[str, None] = {}
        self._problem, self._weights = portfolio._core.problem, portfolio._core.weights
        self._solver: Solver | None = None
        posterior = portfolio.posterior
        # A view is removed by zero confidence, which keeps the indices of the views and rows.
        self._prior = replace_confidence(posterior, range(len(posterior._core.matrix.views)), 0.0)

    def build_problem(self, view_indices: Collection[int]) -> AllocationProblem:
        """Return the problem with only the views at `view_indices`, blended again."""
        return self._problem.replace_posterior(self._blend_subset(view_indices))

    def solve_subset(self, view_indices: Collection[int]) -> FloatArray:
        """Return the weights with only the views at `view_indices`."""
        try:
            problem = self.build_problem(view_indices)
        except Error:
            self.notes[_UNSOLVED_NOTE] = None
            return self._weights
        return self.solve_problem(problem)

    def solve_batch(self, subsets: Sequence[Collection[int]]) -> FloatArray | None:
        """Return the weights for each subset from one batch of QPs, or None if that does not apply.

        It applies if the subsets differ only in their expected returns. It is two to three times
        faster than separate solves.
        """
        problem = self._problem
        covariance = problem.distribution.covariance
        is_small = covariance.size <= _MAX_DIRECT_BATCH_ASSET_COUNT
        if (
            not problem.constraints
            or not problem.objective._is_default
            or problem.predictive
            or not (is_small or can_predict_weights(problem.compiled, len(subsets)))
            or covariance.singular
            or any(item.depends_on_views or not item.is_linear for item in problem.constraints)
        ):
            return None
        with suppress(Error):
            means = []
            for subset in subsets:
                distribution = self._blend_subset(subset)._core.distribution
                if distribution.covariance is not covariance:
                    return None
                means.append(distribution.mean)
            returns = problem.get_objective_returns(np.array(means))
            if is_small:
                return problem.create_solver(self._weights, is_warm_start=True).solve_batch(returns)
            with limit_solver_threads(covariance.size):
                return self._solve_from_predictions(returns)
        return None

    def solve_problem(
        self, problem: AllocationProblem, mean: FloatArray | None = None
    ) -> FloatArray:
        """Return the weights for `problem`, or else for the nearest problem that has a solution."""
        try:
            self._weights = problem.solve(self._prepare_solver(problem), mean).weights
        except Error:
            self._solver = None
            try:
                self._weights = solve_with_relaxation(problem, mean, self._record_relaxation)
            except Error:
                self.notes[_UNSOLVED_NOTE] = None
        return self._weights

    def _solve_from_predictions(self, returns: FloatArray) -> FloatArray:
        """Return the weights for each row of `returns`, starting from its predicted active set."""
        problem, solver = self._problem.compiled, None
        bounds = np.array([problem.feasible_set.lower, problem.feasible_set.upper])
        weights = predict_weights(problem, returns, self._weights)
        for index, start in enumerate(weights):
            change_count = np.count_nonzero((start == bounds) != (weights[index - 1] == bounds))
            if solver is None or change_count > _MAX_REUSE_CHANGE_COUNT:
                solver = self._problem.create_solver(start, is_warm_start=True)
            weights[index] = solver.solve(returns[index]).weights
        return weights

    def _blend_subset(self, view_indices: Collection[int]) -> Posterior:
        if not view_indices:
            return self._prior
        posterior = self._problem.posterior
        matrix = posterior._core.matrix
        pairs = zip(self._prior._core.matrix.views, matrix.views, strict=True)
        views = [pair[index in view_indices] for index, pair in enumerate(pairs)]
        return condition_on_views(
            posterior.market, replace(matrix, views=views), posterior._core.inactive_views
        )

    def _prepare_solver(self, problem: AllocationProblem) -> Solver | None:
        """Return a solver for `problem`: the last one, if the constraints and cost are its own."""
        if not problem.constraints:
            return None
        compiled, solver = problem.compiled, self._solver
        if (
            solver
            and not compiled.penalties
            and compiled.feasible_set.terms == solver.problem.feasible_set.terms
            and compiled.cost is solver.problem.cost
        ):
            solver.problem = replace(compiled, feasible_set=solver.problem.feasible_set)
        else:
            self._solver = problem.create_solver(self._weights, is_warm_start=True)
        return self._solver

    def _record_relaxation(self, change: str) -> None:
        self.notes[f"Where a subset of the views has no solution, {change}."] = None


def solve_with_relaxation(
    problem: AllocationProblem, mean: FloatArray | None, record_change: Callable[[str], None]
) -> FloatArray:
    """Solve from a cold start. If that fails, relax the limits and then the objective."""
    try:
        return problem.solve(mean=mean).weights
    except InfeasibleError:
        problem = relax_constraints(problem, record_change, lambda item: item.depends_on_views)
    except Error:
        pass
    with suppress(Error):
        return problem.solve(mean=mean).weights
    solution, change = problem.objective._solve_relaxed(problem, mean)
    record_change(change)
    return solution.weights


def relax_constraints(
    problem: AllocationProblem,
    record_change: Callable[[str], None],
    is_relaxable: Callable[[Constraint], bool],
) -> AllocationProblem:
    """Relax, in turn, each constraint that `is_relaxable` until it meets the others."""
    feasible_set = problem.compiled.feasible_set
    constraints = [item for item in problem.constraints if not is_relaxable(item)]
    for constraint in problem.constraints:
        if is_relaxable(constraint):
            others = feasible_set.replace_terms(item.term for item in constraints)
            constraints.append(relaxed := constraint.relax_to_feasible(others))
            if relaxed is not constraint:
                record_change(
                    f"the limit “{constraint.describe_for_report()}” is relaxed to its "
                    "nearest feasible value"
                )
    return replace(problem, constraints=constraints)

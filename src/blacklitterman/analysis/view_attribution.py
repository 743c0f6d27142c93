"""The split of each tilt by view, as Shapley values over re-solves under the same mandate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from blacklitterman.analysis.counterfactuals import CounterfactualSolver
from blacklitterman.analysis.shapley import compute_shapley_values
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint
from blacklitterman.optimization.costs import describe_cost_cause
from blacklitterman.optimization.objectives import DEFAULT_OBJECTIVE
from blacklitterman.optimization.portfolio import Portfolio, PortfolioCore
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.solvers.kkt import FEASIBILITY_TOLERANCE

type CauseKind = Literal["view", "other views", "prior", "limit", "objective", "cost"]

MANDATE_KINDS = ("limit", "objective", "cost")
# A smaller contribution is the difference between two solves of one problem.
_ROUNDING_TOLERANCE = 1e-13
# A mandate rarely has over 5 causes, for which this is exact.
_MAX_MANDATE_SOLVE_COUNT = 32


class SolveBudget(NamedTuple):
    solve_count: int
    player_count: int
    """Beyond this many views, the smallest are one player."""


# By maximum asset count. A time limit would make the result depend on the machine.
_SOLVE_BUDGETS = {
    30: SolveBudget(1024, 64),
    100: SolveBudget(512, 32),
    500: SolveBudget(256, 16),
}
_MIN_SOLVE_BUDGET = SolveBudget(64, 11)


class Cause(NamedTuple):
    """One source of tilts. `title` names it within a sentence, such as "view 2"."""

    kind: CauseKind
    title: str
    view_indices: tuple[int, ...] = ()
    constraint: Constraint | None = None


@dataclass(frozen=True, eq=False)
class ViewAttribution:
    """Asset × cause. The views come first, then the parts of the mandate, then any own prior."""

    causes: list[Cause]
    values: FloatArray
    standard_errors: FloatArray
    permutation_count: int
    """The number of sampled orders of the views, or 0 if `values` is exact."""
    weights_without_views: FloatArray
    weights_without_view: dict[int, FloatArray]
    """By view index, the weights if that view alone is removed, where that subset was solved."""
    notes: tuple[str, ...]


# The terminal, report, workbook and manifest of one run share one computation.
_ATTRIBUTIONS: WeakKeyDictionary[PortfolioCore, ViewAttribution] = WeakKeyDictionary()


def get_view_attribution(portfolio: Portfolio) -> ViewAttribution:
    """Return the portfolio's attribution, which is computed on the first call."""
    if (attribution := _ATTRIBUTIONS.get(portfolio._core)) is None:
        attribution = _ATTRIBUTIONS[portfolio._core] = compute_view_attribution(portfolio)
    return attribution


def get_solve_budget(portfolio: Portfolio) -> SolveBudget:
    """Return the numbers of solves and of players that a split of `portfolio` may use."""
    core = portfolio._core
    if core.problem.has_cvar or portfolio.posterior._core.mean_shift is not None:
        # Each subset then builds its own scenarios.
        return _MIN_SOLVE_BUDGET
    budgets = (budget for limit, budget in _SOLVE_BUDGETS.items() if len(core.weights) <= limit)
    return next(budgets, _MIN_SOLVE_BUDGET)


@single_threaded_numpy_blas
def compute_view_attribution(portfolio: Portfolio) -> ViewAttribution:
    """Solve for subsets of the views, and split the tilts among the views, mandate and prior."""
    core, solver = portfolio._core, CounterfactualSolver(portfolio)
    budget = get_solve_budget(portfolio)
    causes = _build_view_causes(portfolio.posterior, budget.player_count)
    views = portfolio.posterior._core.matrix.views
    # A view with zero confidence changes no subset, so it needs no solve.
    players = [
        column
        for column, cause in enumerate(causes)
        if cause.kind != "view" or views[cause.view_indices[0]].confidence != 0
    ]
    all_players = frozenset(range(len(players)))
    solved = {all_players: core.weights}

    def get_view_indices(subset: frozenset[int]) -> set[int]:
        return {index for player in subset for index in causes[players[player]].view_indices}

    def solve_players(subset: frozenset[int]) -> FloatArray:
        if subset not in solved:
            solved[subset] = solver.solve_subset(get_view_indices(subset))
        return solved[subset]

    if 2 < 2 ** len(players) <= budget.solve_count:
        subsets = [
            frozenset(subset)
            for size in range(len(players))
            for subset in combinations(all_players, size)
        ]
        if (batch := solver.solve_batch([*map(get_view_indices, subsets)])) is not None:
            solved |= zip(subsets, batch, strict=True)
    shapley = compute_shapley_values(solve_players, len(players), budget.solve_count)
    other_columns = _split_baseline(solver, shapley.baseline)
    values = np.zeros((len(core.weights), len(causes) + len(other_columns)))
    standard_errors = np.zeros_like(values)
    values[:, players], standard_errors[:, players] = shapley.values.T, shapley.standard_errors.T
    for column, (_, tilts) in enumerate(other_columns, len(causes)):
        values[:, column] = tilts
    values[np.abs(values) < _ROUNDING_TOLERANCE] = 0.0
    return ViewAttribution(
        [*causes, *(cause for cause, _ in other_columns)],
        make_read_only(values),
        make_read_only(standard_errors),
        shapley.permutation_count,
        shapley.baseline,
        {
            causes[column].view_indices[0]: solved[all_players - {player}]
            for player, column in enumerate(players)
            if causes[column].kind == "view" and all_players - {player} in solved
        },
        tuple(solver.notes),
    )


def _build_view_causes(posterior: Posterior, max_player_count: int) -> list[Cause]:
    """Return one cause for each view, or for the largest views and one for all the others."""
    core, view_count = posterior._core, len(posterior._core.matrix.views)
    retained, grouped = list(range(view_count)), []
    if view_count > max_player_count:
        # The size of a view is the norm of its tilts without constraints.
        row_sizes = np.abs(core.update.z) * np.sqrt(core.update.P**2 @ np.ones(len(core.update.Pi)))
        sizes = np.bincount(core.row_view_indices, row_sizes, view_count).astype(float)
        # A view that has no row of returns has no such size, and is retained.
        sizes[[view.start_row == view.stop_row for view in core.matrix.views]] = np.inf
        ranked = np.argsort(-sizes, kind="stable").tolist()
        retained, grouped = ranked[: max_player_count - 1], ranked[max_player_count - 1 :]
    causes = [Cause("view", f"view {index + 1}", (index,)) for index in sorted(retained)]
    if grouped:
        title = f"the {len(grouped):,} smallest views"
        causes.append(Cause("other views", title, tuple(sorted(grouped))))
    return causes


def _split_baseline(
    solver: CounterfactualSolver, weights: FloatArray
) -> list[tuple[Cause, FloatArray]]:
    """Split the tilts of `weights`, the optimum without views, into the mandate's and prior's."""
    problem = solver.build_problem(())
    if (prior_alpha := problem.distribution.prior_alpha) is None:
        return _split_mandate(problem, weights, solver.solve_problem)
    mean = problem.distribution.mean - prior_alpha
    equilibrium_weights = solver.solve_problem(problem, mean)
    columns = _split_mandate(
        problem, equilibrium_weights, lambda variant: solver.solve_problem(variant, mean)
    )
    return [*columns, (Cause("prior", "the prior"), weights - equilibrium_weights)]


def _split_mandate(
    problem: AllocationProblem,
    weights: FloatArray,
    solve_variant: Callable[[AllocationProblem], FloatArray],
) -> list[tuple[Cause, FloatArray]]:
    """Split the tilts of `weights`, the optimum on the equilibrium, among the mandate's parts.

    The benchmark is optimal but for the limits that it violates, another objective, and the cost
    of trading to it. Those are the players, and the other limits always apply.
    """
    tilts = weights - problem.benchmark
    causes = [
        Cause("limit", constraint.describe_as_cause(), constraint=constraint)
        for constraint in problem.find_breached_constraints()
    ]
    if not problem.objective._is_default:
        causes.append(Cause("objective", problem.objective._cause_title))
    elif problem.predictive:
        causes.append(Cause("objective", "the allowance for uncertain returns"))
    if problem.cost:
        causes.append(Cause("cost", describe_cost_cause(problem.cost)))
    if len(causes) < 2 or np.abs(tilts).max() <= FEASIBILITY_TOLERANCE:
        return [(causes[0] if causes else Cause("limit", "the mandate"), tilts)]

    def solve_players(subset: frozenset[int]) -> FloatArray:
        if len(subset) in (0, len(causes)):
            return weights if subset else problem.benchmark
        removed = [cause for index, cause in enumerate(causes) if index not in subset]
        return solve_variant(_remove_causes(problem, removed))

    shapley = compute_shapley_values(solve_players, len(causes), _MAX_MANDATE_SOLVE_COUNT)
    return list(zip(causes, shapley.values, strict=True))


def _remove_causes(problem: AllocationProblem, causes: list[Cause]) -> AllocationProblem:
    kinds, removed = {cause.kind for cause in causes}, {cause.constraint for cause in causes}
    return replace(
        problem,
        constraints=[item for item in problem.constraints if item not in removed],
        objective=DEFAULT_OBJECTIVE if "objective" in kinds else problem.objective,
        predictive=problem.predictive and "objective" not in kinds,
        cost=None if "cost" in kinds else problem.cost,
    )

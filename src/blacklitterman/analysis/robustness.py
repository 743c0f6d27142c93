"""The analyses that re-optimize a portfolio many times, with sizes that depend on its universe."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from blacklitterman.analysis.counterfactuals import CounterfactualSolver
from blacklitterman.analysis.sensitivity import MAX_UNCERTAIN_CONFIDENCE, confidence_dial
from blacklitterman.analysis.view_attribution import get_view_attribution
from blacklitterman.errors import InputError
from blacklitterman.model.inference import replace_confidence
from blacklitterman.model.views.base import CompiledView
from blacklitterman.model.views.summary import ViewSummary
from blacklitterman.model.views.view import View
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.efficient_frontier import Frontier, frontier
from blacklitterman.optimization.mandate import limits_positions
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.sampling.api import sample
from blacklitterman.sampling.draws import Draws
from blacklitterman.validation.scalars import parse_integer
from blacklitterman.validation.size_limits import validate_draw_count

# Fixed, so that the same inputs produce the same report.
DEFAULT_SEED = 0


class _SolveBudget(NamedTuple):
    draw_count: int
    nonlinear_draw_count: int
    """For a mandate or objective that needs several QP solves per draw."""
    point_count: int
    view_count: int
    """The rows of the sensitivity table."""


# By maximum asset count. A time limit would make the report depend on the machine.
_SOLVE_BUDGETS = {
    30: _SolveBudget(2000, 500, 41, 30),
    100: _SolveBudget(500, 150, 21, 20),
    500: _SolveBudget(100, 50, 11, 12),
    2000: _SolveBudget(40, 30, 9, 10),
}
_MIN_SOLVE_BUDGET = _SolveBudget(20, 20, 6, 8)
# Above this size, one solve under a risk or turnover limit takes tens of milliseconds.
_MAX_UNABRIDGED_ASSET_COUNT = 500
_ABRIDGED_POINT_COUNT = 5
# A draw with CVaR passes over every scenario several times.
_CVAR_DRAW_COST_RATIO = 4
# A draw under a limit on positions is a search over tens to hundreds of QPs.
_SEARCH_DRAW_COST_RATIO = 10
# With this many points or fewer, evenly spaced confidences miss where constraints start to bind.
_MAX_QUADRATIC_POINT_COUNT = 11


class ViewSensitivity(NamedTuple):
    """The change in weights if a view is removed, and if its confidence (if any) is halved."""

    number: int
    view: ViewSummary
    change_if_removed: FloatArray
    change_if_halved: FloatArray | None


@dataclass(frozen=True, eq=False)
class RobustnessAnalysis:
    """The sensitivity of a portfolio to its inputs. `draws` overrides the default draw count.

    An `InputError` means that an analysis does not apply, and reports then omit it.
    """

    portfolio: Portfolio
    draws: int | None = None
    seed: int = DEFAULT_SEED

    def __post_init__(self) -> None:
        parse_integer(self.seed, "seed", 0)
        if self.draws is not None:
            draw_count = parse_integer(self.draws, "draws", 2)
            validate_draw_count(draw_count, len(self.portfolio._core.weights))

    @property
    def draw_count(self) -> int:
        budget = self._budget
        count = budget.draw_count if self._is_single_qp else budget.nonlinear_draw_count
        if self.portfolio._core.problem.has_cvar:
            count = max(count // _CVAR_DRAW_COST_RATIO, _MIN_SOLVE_BUDGET.draw_count)
        if limits_positions(self.portfolio.mandate):
            count = max(count // _SEARCH_DRAW_COST_RATIO, _MIN_SOLVE_BUDGET.draw_count)
        return self.draws or count

    @property
    def is_abridged(self) -> bool:
        """Whether solves are so slow that a report draws only the returns, and has fewer points."""
        is_large = len(self.portfolio._core.weights) > _MAX_UNABRIDGED_ASSET_COUNT
        is_slow = (is_large and not self._is_single_qp) or limits_positions(self.portfolio.mandate)
        return is_slow and self.draws is None

    @cached_property
    def return_draws(self) -> Draws:
        """The optimal weights for each draw of the expected returns."""
        return self._sample_weights("returns")

    def sample_view_errors(self) -> Draws:
        """Return the optimal weights for each draw of the views' errors."""
        if not self.portfolio.posterior._core.update.Omega.any():
            raise InputError("no view has an error: there are none, or all are certain.")
        return self._sample_weights("views")

    def sample_returns_and_covariance(self) -> Draws:
        """Return the optimal weights for each joint draw of the returns and the covariance."""
        return self._sample_weights(("returns", "covariance"))

    def compute_dial(self, view: View | str | int | None = None) -> pd.DataFrame:
        """Return `confidence_dial` at as many confidences as the budget allows."""
        if not self.portfolio.posterior.views:
            raise InputError("there are no views, and so no confidence to turn.", "dial")
        point_count, confidences = self._point_count, None
        if point_count <= _MAX_QUADRATIC_POINT_COUNT:
            confidences = (MAX_UNCERTAIN_CONFIDENCE * np.linspace(0, 1, point_count) ** 2).tolist()
        return confidence_dial(self.portfolio, view, confidences)

    def compute_frontier(self) -> Frontier:
        """Return the efficient frontier under the portfolio's mandate."""
        portfolio, point_count = self.portfolio, self._point_count
        return frontier(
            portfolio.posterior, portfolio.mandate, points=point_count, holdings=portfolio.holdings
        )

    def compute_view_sensitivities(self) -> list[ViewSensitivity]:
        """Return the sensitivity to the views whose removal moves the most weight, largest first.

        Views that the split by view groups as the smallest are not candidates.
        """
        portfolio, weights = self.portfolio, self.portfolio._core.weights
        attribution, views = get_view_attribution(portfolio), portfolio.posterior._core.summaries
        solver, changes = CounterfactualSolver(portfolio), {}
        for index in (c.view_indices[0] for c in attribution.causes if c.kind == "view"):
            if (remaining := attribution.weights_without_view.get(index)) is None:
                remaining = solver.solve_subset(set(range(len(views))) - {index})
            changes[index] = remaining - weights
        ranked = sorted(changes, key=lambda i: -round(compute_one_way_turnover(changes[i]), 10))
        sensitivities = []
        for index in ranked[: self._budget.view_count]:
            change_if_halved = None
            if (
                confidence := self._compute_equivalent_confidence(views[index].compiled)
            ) is not None:
                posterior = replace_confidence(portfolio.posterior, [index], confidence / 2)
                problem = portfolio._core.problem.replace_posterior(posterior)
                change_if_halved = solver.solve_problem(problem) - weights
            sensitivities.append(
                ViewSensitivity(index + 1, views[index], changes[index], change_if_halved)
            )
        return sensitivities

    @property
    def _is_single_qp(self) -> bool:
        problem = self.portfolio._core.problem
        is_linear = all(constraint.is_linear for constraint in problem.constraints)
        return is_linear and problem.objective._is_default and not problem.cost

    @property
    def _point_count(self) -> int:
        return _ABRIDGED_POINT_COUNT if self.is_abridged else self._budget.point_count

    @property
    def _budget(self) -> _SolveBudget:
        asset_count = len(self.portfolio._core.weights)
        budgets = (budget for limit, budget in _SOLVE_BUDGETS.items() if asset_count <= limit)
        return next(budgets, _MIN_SOLVE_BUDGET)

    def _sample_weights(self, vary: str | tuple[str, ...]) -> Draws:
        return sample(self.portfolio, self.draw_count, vary=vary, seed=self.seed, progress=False)

    def _compute_equivalent_confidence(self, view: CompiledView) -> float | None:
        """Return the view's confidence, derived from its `stdev` if it has one and a single row."""
        if view.stdev is None or view.stop_row - view.start_row > 1:
            return view.confidence
        posterior, market = self.portfolio.posterior, self.portfolio.posterior.market
        picks = to_dense(posterior._core.matrix.picks[view.start_row : view.stop_row])[0]
        prior_variance = market.tau * market._core.covariance.compute_variance(picks)
        return prior_variance / (prior_variance + view.stdev**2) if prior_variance else None

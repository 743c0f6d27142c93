"""The objective `Robust`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.optimization.objectives.base import (
    TILT_TOLERANCE,
    Objective,
    ObjectiveParameter,
)
from blacklitterman.solvers.problem import Problem, Solution
from blacklitterman.solvers.terms import RobustPenalty
from blacklitterman.validation.scalars import Rate, parse_rate

if TYPE_CHECKING:
    from blacklitterman.optimization.problem import AllocationProblem


@dataclass(frozen=True, init=False)
class Robust(Objective):
    """Maximize the utility at the worst-case returns in an ellipsoid of the posterior.

    Parameters
    ----------
    p : rate
        The tilts are judged by the gain that they exceed with this probability, from 0.5 up to
        but excluding 1. At 0.5 the result is the default optimum, and a higher `p` moves it toward
        the benchmark.
    """

    p: float

    _spec_name, _stored_name, _title = "robust", "Robust", "Robust: utility that is this sure"
    _parameter = ObjectiveParameter("p", 50, 99, 0.5, 55)
    _is_benchmark_relative = _supports_position_limits = True
    _cause_title, _uses_mean_covariance = "the robust objective", True

    def __init__(self, p: Rate) -> None:
        location = Location(parameter="objective", detail="Robust p")
        value = parse_rate(p, location)
        if not 0.5 <= value < 1:
            raise InputError(f"must be at least 0.5 and below 1, not {p!r}.", location)
        object.__setattr__(self, "p", value)

    def __str__(self) -> str:
        return f"the most utility that is {format_setting(self.p)} sure"

    def _compile(self, utility: Problem, distribution: ReturnDistribution) -> Problem:
        if self.p == 0.5:
            return utility
        quantile, benchmark = NormalDist().inv_cdf(self.p), utility.feasible_set.w0
        penalty = RobustPenalty(distribution.mean_covariance, benchmark, quantile)
        return replace(utility, penalties=(penalty,))

    def _build_notes(self, problem: AllocationProblem, solution: Solution) -> Iterator[str]:
        if not problem.posterior.views or _has_tilt(problem, solution):
            return
        max_p = self._find_max_tilting_probability(problem)
        yield (
            f"At p = {self.p:g} no tilt is sure enough to pay, so the portfolio is the benchmark. "
            + (
                f"The largest p that still tilts is {max_p:g}."
                if max_p > 0.5
                else "No p above 0.5 tilts."
            )
        )

    def _find_max_tilting_probability(self, problem: AllocationProblem) -> float:
        """Return the largest p, to a thousandth, at which the optimum is not the benchmark."""
        solver = problem.create_solver()
        low, high = 500, int(np.ceil(1000 * self.p))
        while high - low > 1:
            middle = (low + high) // 2
            compiled = Robust(middle / 1000)._compile(problem.compiled, problem.distribution)
            if _has_tilt(problem, problem.solve(solver, compiled=compiled)):
                low = middle
            else:
                high = middle
        return low / 1000


def _has_tilt(problem: AllocationProblem, solution: Solution) -> bool:
    return bool(np.abs(solution.weights - problem.benchmark).max() >= TILT_TOLERANCE)

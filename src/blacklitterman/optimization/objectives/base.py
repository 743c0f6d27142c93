"""The base class of the objectives, and the default one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.problem import Problem, Solution

if TYPE_CHECKING:
    from blacklitterman.optimization.problem import AllocationProblem


# A tilt below a thousandth of a basis point is solver error.
TILT_TOLERANCE = 1e-7


class ObjectiveParameter(NamedTuple):
    """An objective's one rate: its keyword, and its slider on the live page, in percent."""

    name: str
    minimum: float
    maximum: float
    step: float
    initial: float
    is_required: bool = True


class PriceUnit(NamedTuple):
    """What shadow prices are gains of. `scale` converts from the solver's objective."""

    name: str
    scale: float = 1.0
    is_annual_rate: bool = True
    is_rate: bool = True
    """Whether it is shown in basis points."""


class Objective:
    """Base class of the objectives. The defaults are those of mean-variance utility.

    Members start with an underscore because they are for the package, not for users.
    """

    _spec_name: ClassVar[str]
    """The value of ``objective`` in a spec."""
    _stored_name: ClassVar[str]
    """The name in ``run.json``, which must never change."""
    _title: ClassVar[str]
    """The entry in the live page's menu."""
    _cause_title: ClassVar[str] = "the objective"
    """Its name in a sentence that gives it as the cause of a tilt."""
    _parameter: ClassVar[ObjectiveParameter | None] = None
    _is_default: ClassVar[bool] = False
    _uses_mean_covariance: ClassVar[bool] = False
    _uses_sampled_covariance: ClassVar[bool] = True
    _uses_expected_returns: ClassVar[bool] = True
    _depends_on_cash_rate: ClassVar[bool] = False
    """Whether shifting all returns changes the weights even with cash fixed."""
    _may_lack_optimum: ClassVar[bool] = False
    """Whether a draw can have no optimum, so that `_solve_draw` substitutes one."""
    _fallback_note: ClassVar[str] = ""
    """Completes the sentence "In N draws ..." about those draws."""
    _supports_position_limits: ClassVar[bool] = False
    """Whether it is one solve of the kind ``utility``, which `CardinalitySolver` requires."""
    _is_benchmark_relative: ClassVar[bool] = False
    """Whether it centers on a client's benchmark. The others read the posterior as it is."""

    @property
    def _cvar_level(self) -> float | None:
        """The level of the CVaR that it minimizes, if it does."""
        return None

    def _validate(self, mandate: Mandate, market: Market) -> None:
        """Raise `InputError` if the objective has no meaning under `mandate`."""

    def _compile(self, utility: Problem, distribution: ReturnDistribution) -> Problem:
        """Return the solver's problem, given the one that maximizes utility."""
        return utility

    def _get_returns(self, mean: FloatArray, problem: Problem) -> FloatArray:
        """Return the linear term of the objective, for one mean or for a row of each."""
        return mean

    def _solve(
        self,
        problem: AllocationProblem,
        solver: Solver,
        returns: FloatArray,
        compiled: Problem | None,
    ) -> Solution:
        """Return the optimum. `compiled`, if it is given, replaces the solver's problem."""
        return solver.solve(returns, compiled)

    def _solve_draw(
        self, problem: AllocationProblem, solver: Solver, mean: FloatArray, compiled: Problem
    ) -> tuple[Solution, bool]:
        """Return the solution for one draw, and whether it substitutes for a missing optimum."""
        return problem.solve(solver, mean, compiled), False

    def _resolve_for_solution(self, problem: AllocationProblem, solution: Solution) -> Objective:
        """Return the objective whose optimality conditions `solution` satisfies."""
        return self

    def _solve_relaxed(
        self, problem: AllocationProblem, mean: FloatArray | None
    ) -> tuple[Solution, str]:
        """Solve under the nearest objective that has an optimum, and state the change in a clause.

        `explain` calls it if `problem`, which has only some of the views, has no solution.
        """
        solution = replace(problem, objective=DEFAULT_OBJECTIVE).solve(mean=mean)
        return solution, "the highest risk-adjusted return replaces the objective"

    def _get_price_unit(self, risk_aversion: float, volatility: float) -> PriceUnit:
        """Return the unit of shadow prices, for an optimum with that volatility."""
        return PriceUnit("risk-adjusted return")

    def _build_notes(self, problem: AllocationProblem, solution: Solution) -> Iterator[str]:
        """Yield notes on the optimum."""
        yield from ()

    def _build_draw_notes(self, varied: tuple[str, ...]) -> Iterator[str]:
        """Yield notes on draws that vary those inputs."""
        yield from ()


@dataclass(frozen=True)
class Utility(Objective):
    """Maximize w'μ − (δ/2) w'Σw, net of cost. ``objective=None`` selects it."""

    _spec_name, _stored_name, _title = "utility", "Utility", "The most utility (default)"
    _is_default = _is_benchmark_relative = _supports_position_limits = True


DEFAULT_OBJECTIVE = Utility()

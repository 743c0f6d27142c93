"""The objective `TargetReturn`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from blacklitterman.errors import InfeasibleError, InputError, Location
from blacklitterman.formatting.numbers import format_percent, format_setting
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import round_outward
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives.base import Objective, ObjectiveParameter, PriceUnit
from blacklitterman.optimization.objectives.variance import MinVariance
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.problem import Problem, Solution
from blacklitterman.solvers.target_return import RETURN_TOLERANCE, solve_target_return
from blacklitterman.validation.scalars import ParsedRate, Rate, parse_rate

if TYPE_CHECKING:
    from blacklitterman.optimization.problem import AllocationProblem


@dataclass(frozen=True, init=False)
class TargetReturn(Objective):
    """Minimize the volatility, for an expected return of at least a target.

    The market needs `risk_free`.

    Parameters
    ----------
    total_return : rate
        The arithmetic annual return, including cash and net of cost, such as ``"7%"``.
    """

    total_return: float

    _spec_name, _stored_name = "target_return", "TargetReturn"
    _title = "The least volatility at this total return"
    _cause_title = "the return target"
    _parameter = ObjectiveParameter("total_return", 0, 20, 0.1, 7)
    _depends_on_cash_rate = _may_lack_optimum = True
    _fallback_note = (
        "no portfolio reaches the target return. They are kept, with the weights that have the "
        "highest return."
    )

    def __init__(self, total_return: Rate) -> None:
        location = Location(parameter="objective", detail="TargetReturn total_return")
        value = parse_rate(total_return, location, max_unitless_value=0.4999)
        object.__setattr__(self, "total_return", ParsedRate(value))

    def __str__(self) -> str:
        return f"the least volatility at a total return of {format_setting(self.total_return)}"

    def _validate(self, mandate: Mandate, market: Market) -> None:
        if market.risk_free is None:
            message = "TargetReturn is a total return, which depends on cash. Set risk_free."
            raise InputError(message, "objective")

    def _solve(
        self,
        problem: AllocationProblem,
        solver: Solver,
        returns: FloatArray,
        compiled: Problem | None,
    ) -> Solution:
        solution, shortfall = self._solve_nearest(problem, solver, returns, compiled)
        if shortfall <= RETURN_TOLERANCE:
            return solution
        highest = round_outward(self.total_return, -shortfall)
        raise InfeasibleError(
            f"no portfolio within the mandate is expected to return "
            f"{format_setting(self.total_return)}. Set a total_return of {format_setting(highest)} "
            "or less, or relax the limits.",
            "objective",
            ["TargetReturn"],
            {"TargetReturn": highest},
        )

    def _solve_draw(
        self, problem: AllocationProblem, solver: Solver, mean: FloatArray, compiled: Problem
    ) -> tuple[Solution, bool]:
        solution, shortfall = self._solve_nearest(problem, solver, mean, compiled)
        return solution, shortfall > RETURN_TOLERANCE

    def _solve_relaxed(
        self, problem: AllocationProblem, mean: FloatArray | None
    ) -> tuple[Solution, str]:
        returns = problem.distribution.mean if mean is None else mean
        solution, _ = self._solve_draw(problem, problem.create_solver(), returns, problem.compiled)
        return solution, "the return target is lowered to the highest feasible return"

    def _solve_nearest(
        self,
        problem: AllocationProblem,
        solver: Solver,
        returns: FloatArray,
        compiled: Problem | None,
    ) -> tuple[Solution, float]:
        """Return the optimum or the portfolio of highest return, and its shortfall."""
        compiled, target = compiled or solver.problem, self._get_excess_target(problem)
        solution = solve_target_return(solver, compiled, returns, target)
        return solution, target - compiled.compute_net_return(returns, solution.weights)

    def _relax(self, problem: AllocationProblem) -> tuple[Objective, str]:
        objective = _NearestReturn(self.total_return)
        return objective, "the target return is lowered to the highest feasible return"

    def _get_excess_target(self, problem: AllocationProblem) -> float:
        return self.total_return - (problem.posterior.market.risk_free or 0.0)

    def _resolve_for_solution(self, problem: AllocationProblem, solution: Solution) -> Objective:
        surplus = problem.compute_net_return(solution.weights) - self._get_excess_target(problem)
        return MinVariance() if surplus > RETURN_TOLERANCE else self

    def _get_price_unit(self, risk_aversion: float, volatility: float) -> PriceUnit:
        return PriceUnit("less volatility", 1 / (risk_aversion * volatility))

    def _build_notes(self, problem: AllocationProblem, solution: Solution) -> Iterator[str]:
        if self._resolve_for_solution(problem, solution) is not self:
            cash_rate = problem.posterior.market.risk_free or 0.0
            yield (
                "The least volatile portfolio is expected to return "
                f"{format_percent(cash_rate + problem.compute_net_return(solution.weights))}, "
                f"which already exceeds the target of {format_setting(self.total_return)}."
            )


class _NearestReturn(TargetReturn):
    """`TargetReturn`, which gives the portfolio of highest return if the target is out of reach."""

    def _solve(
        self,
        problem: AllocationProblem,
        solver: Solver,
        returns: FloatArray,
        compiled: Problem | None,
    ) -> Solution:
        return self._solve_nearest(problem, solver, returns, compiled)[0]

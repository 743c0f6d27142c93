"""A posterior, a mandate and an objective, compiled for the solver."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from blacklitterman.errors import InputError
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.blas_threads import limit_solver_threads
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import Constraint, ConstraintContext
from blacklitterman.optimization.costs import align_holdings, build_cost
from blacklitterman.optimization.infeasibility import diagnose_infeasibility
from blacklitterman.optimization.mandate import (
    Mandate,
    build_constraints,
    build_context,
    limits_positions,
)
from blacklitterman.optimization.objectives import Objective, has_cvar, parse_objective
from blacklitterman.optimization.selection_failure import diagnose_selection_failure
from blacklitterman.solvers.cardinality.solver import CardinalitySolver, NoSelection
from blacklitterman.solvers.dispatch import Solver
from blacklitterman.solvers.kkt import FEASIBILITY_TOLERANCE
from blacklitterman.solvers.problem import (
    FeasibleSet,
    InfeasibleProblem,
    NoPositiveReturn,
    Problem,
    Solution,
    UnboundedProblem,
)
from blacklitterman.solvers.terms import L1Cost
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import validate_type

# The unconstrained optimum is accepted if it violates no constraint by more than rounding error.
_ROUNDING_TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False)
class AllocationProblem:
    """Everything that determines a portfolio. Arrays are in the order of the universe."""

    posterior: Posterior
    mandate: Mandate
    objective: Objective
    predictive: bool
    context: ConstraintContext
    constraints: list[Constraint]
    cost: L1Cost | None
    """The annual cost of trading from the holdings and of borrowing, or None if both are free."""

    def __post_init__(self) -> None:
        """Compile the constraints again if views on risk have changed the covariance."""
        covariance = self.distribution.covariance
        if self.context.covariance is not covariance:
            vars(self).update(
                context=replace(self.context, covariance=covariance),
                constraints=[
                    type(item)(item.value, replace(item.context, covariance=covariance), item.label)
                    for item in self.constraints
                ],
            )

    @classmethod
    def from_inputs(
        cls,
        posterior: Posterior,
        mandate: Mandate,
        objective: Objective | None = None,
        holdings: ByName | None = None,
        predictive: bool = False,
    ) -> Self:
        """Validate the arguments of `optimize`, and match the mandate's names to the market."""
        if not isinstance(posterior, Posterior):
            kind = type(posterior).__name__
            raise InputError(f"expected a Posterior, not a {kind}. Call blend first.", "posterior")
        validate_type(mandate, Mandate, "mandate")
        market, objective = posterior.market, parse_objective(objective)
        current_weights = align_holdings(holdings, market._core.universe)
        context = build_context(mandate, market, current_weights, posterior._core.matrix.views)
        objective._validate(mandate, market)
        if limits_positions(mandate) and not objective._supports_position_limits:
            raise InputError(
                f"objective={objective!r} does not support max_names or min_position. Use the "
                "default objective, MinVariance or Robust, or remove those limits.",
                "objective",
            )
        if mandate.cvar is not None:
            context = replace(context, distribution=posterior._core.distribution)
        if predictive or objective._uses_mean_covariance:
            posterior._core.validate_dense_rows("predictive" if predictive else "objective")
        cost = build_cost(mandate, market, current_weights)
        constraints = build_constraints(mandate, context)
        return cls(posterior, mandate, objective, predictive, context, constraints, cost)

    @property
    def distribution(self) -> ReturnDistribution:
        return self.posterior._core.distribution

    @property
    def benchmark(self) -> FloatArray:
        return self.context.benchmark

    @property
    def holdings(self) -> FloatArray | None:
        return self.context.holdings

    @property
    def risk_aversion(self) -> float:
        return self.posterior.market.risk_aversion

    @property
    def has_cvar(self) -> bool:
        return has_cvar(self.mandate, self.objective)

    @property
    def uses_scenarios(self) -> bool:
        """Whether tail figures come from the scenarios, and not from the mean and covariance."""
        core = self.posterior._core
        has_own_scenarios = core.scenario_source.own_scenarios is not None
        return self.has_cvar or has_own_scenarios or core.mean_shift is not None

    @property
    def cvar_level(self) -> float:
        """The level of the limit on CVaR, or else that of the objective, or else the mandate's."""
        if self.mandate.cvar is None and (level := self.objective._cvar_level) is not None:
            return level
        return self.mandate.cvar_level

    @cached_property
    def compiled(self) -> Problem:
        """The problem as solver terms."""
        distribution, context = self.distribution, self.context
        terms = [constraint.term for constraint in self.constraints]
        feasible_set = FeasibleSet(terms, context.covariance, context.benchmark, context.holdings)
        risk = distribution.predictive_covariance if self.predictive else distribution.covariance
        utility = Problem(feasible_set, risk, self.risk_aversion, self.cost)
        return self.objective._compile(utility, distribution)

    @cached_property
    def unconstrained_weights(self) -> FloatArray:
        """The utility optimum on Σ without constraints or costs."""
        return self.benchmark + self.distribution.compute_optimal_tilts(
            self.risk_aversion, self.benchmark
        )

    def replace_posterior(self, posterior: Posterior) -> Self:
        """Return the problem for other views on the same market.

        Anything that depends on the views, and is not read from `posterior`, is rebuilt here.
        """
        constraints = [
            item.replace_distribution(posterior._core.distribution)
            if item.depends_on_views
            else item
            for item in self.constraints
        ]
        return replace(self, posterior=posterior, constraints=constraints)

    def shift_to_benchmark(self, mean: FloatArray) -> FloatArray:
        """Return `mean` plus δΣ(b − w0), at which a client's benchmark b replaces the market's."""
        if self.mandate.benchmark is None:
            return mean
        market = self.posterior.market._core
        return mean + self.risk_aversion * market.covariance.matvec(self.benchmark - market.weights)

    def get_objective_returns(
        self, mean: FloatArray, compiled: Problem | None = None
    ) -> FloatArray:
        """Return the linear term of the objective for the expected returns `mean`."""
        compiled = compiled or self.compiled
        if compiled.objective_kind == "utility" and self.objective._is_benchmark_relative:
            mean = self.shift_to_benchmark(mean)
        return self.objective._get_returns(mean, compiled)

    def compute_net_return(self, weights: FloatArray) -> float:
        """Return the expected excess return after trading costs."""
        cost = self.cost.compute_cost(weights) if self.cost else 0.0
        return float(self.distribution.mean @ weights) - cost

    def find_breached_constraints(self) -> list[Constraint]:
        """Return the constraints that the benchmark violates."""
        return [
            constraint
            for constraint in self.constraints
            if constraint.term.compute_violation(self.benchmark) > FEASIBILITY_TOLERANCE
        ]

    def create_solver(
        self, start: FloatArray | None = None, *, is_warm_start: bool = False
    ) -> Solver:
        """Return a solver that warm-starts each solve from its previous solution."""
        has_search = limits_positions(self.mandate)
        # The search ignores `start`, so that the same inputs give the same assets.
        if start is None or has_search:
            from_holdings = self.compiled.depends_on_holdings
            start = self.holdings if from_holdings else self.unconstrained_weights
        return (CardinalitySolver if has_search else Solver)(
            self.compiled, start, is_warm_start=is_warm_start
        )

    def solve(
        self,
        solver: Solver | None = None,
        mean: FloatArray | None = None,
        compiled: Problem | None = None,
    ) -> Solution:
        """Return the verified optimum. `mean` and `compiled` replace the problem's own."""
        with limit_solver_threads(len(self.distribution.mean)):
            return self._find_optimum(solver, mean, compiled)

    def _find_optimum(
        self, solver: Solver | None, mean: FloatArray | None, compiled: Problem | None
    ) -> Solution:
        if mean is None and compiled is None and self._is_unconstrained_optimum_valid():
            return Solution(self.unconstrained_weights, {}, self.risk_aversion)
        returns = self.get_objective_returns(
            self.distribution.mean if mean is None else mean, compiled
        )
        try:
            return self.objective._solve(self, solver or self.create_solver(), returns, compiled)
        except InfeasibleProblem:
            compiled = compiled or self.compiled
            raise diagnose_infeasibility(self.constraints, self.context, compiled) from None
        except NoSelection as failure:
            raise diagnose_selection_failure(
                self.constraints, compiled or self.compiled, is_proven=failure.is_proven
            ) from None
        except NoPositiveReturn:
            raise InputError(
                "no portfolio within the mandate is expected to beat cash after costs, so a "
                "higher Sharpe ratio would only mean more risk. Use the default objective, or "
                "MinVariance.",
                "objective",
            ) from None
        except UnboundedProblem:
            raise InputError(
                f"objective={self.objective!r} is unbounded. Set mandate.gross, or min_weight and "
                "max_weight, or use the default objective.",
                "objective",
            ) from None

    def _is_unconstrained_optimum_valid(self) -> bool:
        """Return whether `unconstrained_weights` is optimal, so that no solver is needed."""
        if not self.objective._is_default or self.predictive or not self.distribution.has_optimum:
            return False
        weights = self.unconstrained_weights
        if self.cost and self.cost.compute_cost(weights) > 0:
            return False
        if limits_positions(self.mandate):
            return False
        return not self.constraints or bool(
            self.compiled.feasible_set.compute_max_violation(weights) <= _ROUNDING_TOLERANCE
        )

"""The active-set backend: each objective and risk limit as a root search over warm-started QPs.

A tracking-error limit adds risk aversion on the active weights, a volatility limit adds it on the
weights, and the robust penalty adds a multiple of M to the Hessian.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.active_set import working_set
from blacklitterman.solvers.active_set.block_pivoting import BlockPivotingSolver, snap_to_bounds
from blacklitterman.solvers.active_set.dual_newton import DualNewtonSolver
from blacklitterman.solvers.active_set.interior_point import Quadratic, predict_active_sets
from blacklitterman.solvers.active_set.reduced_qp import TOLERANCE
from blacklitterman.solvers.active_set.root_finding import Trial, find_root, interpolate_root
from blacklitterman.solvers.composite_cost import CompositeCost
from blacklitterman.solvers.problem import (
    ConvergenceFailure,
    NoPositiveReturn,
    Problem,
    Solution,
    UnboundedProblem,
)
from blacklitterman.solvers.terms import L1Limit, Multiplier, RobustPenalty, Term

# A risk limit is active within this distance, which is 1% of the feasibility tolerance.
_RISK_TOLERANCE = 1e-11
# Searched risk aversions range from δ / MAX_RISK_TOLERANCE_RATIO to δ × MAX_RISK_AVERSION_RATIO.
MAX_RISK_TOLERANCE_RATIO, MAX_RISK_AVERSION_RATIO = 1e4, 1e9
# The robust penalty is smoothed below this norm. That costs under κ/4 times the radius, and
# bounds the condition number of the Hessian.
ROBUST_SMOOTHING_RADIUS = 4e-9
# Active weights below this may be an artifact of that smoothing.
_MAX_SMOOTHED_TILT = 1e-5
_MAX_PROXIMAL_ITERATIONS = 40
# Pivoting from a cold start takes few iterations if the start violates its bounds by less than
# this in total, or if the median bound interval is this many average weights wide.
_MAX_START_VIOLATION, _MIN_BOUND_WIDTH_RATIO = 0.1, 5.0
# Above this many dense assets, the first factorizations dominate a cold start.
_MAX_COLD_DENSE_ASSET_COUNT = 800
# From this many assets, a batch is first solved on a working set for each row.
_MIN_WORKING_SET_ASSET_COUNT = 60
_EMPTY = np.zeros(0)


class ActiveSetBackend:
    """Solves repeatedly on one feasible set, warm-starting from the previous solution."""

    def __init__(self, problem: Problem, start: FloatArray, *, is_warm_start: bool = False) -> None:
        self._problem, feasible_set = problem, problem.feasible_set
        self._qp = _create_qp_solver(problem, start, is_warm_start=is_warm_start)
        self._Sigma_w0 = None
        if feasible_set.tracking_limit:
            self._Sigma_w0 = feasible_set.Sigma.matvec(feasible_set.w0)
        self._tracking_multiplier = 0.0
        self._volatility_trials: list[Trial] = []
        self._has_good_start = self._qp.is_direct or _is_good_cold_start(problem, start)

    @staticmethod
    def supports(problem: Problem) -> bool:
        """Return whether this backend handles every term of `problem`."""
        feasible_set = problem.feasible_set
        return all(
            isinstance(term, L1Limit) or term is feasible_set.tracking_limit
            for term in feasible_set.nonlinear_terms
        ) and (not problem.penalties or _get_robust_penalty(problem) is not None)

    def restart(
        self, w: FloatArray, tracking_multiplier: float, undecided_indices: IntArray | None = None
    ) -> None:
        """Warm-start from another method's weights and tracking-error multiplier."""
        self._qp = _create_qp_solver(self._problem, w, undecided_indices)
        self.resume(tracking_multiplier)

    def resume(self, tracking_multiplier: float) -> None:
        """Treat the start as the solution of a similar problem, with that multiplier."""
        self._tracking_multiplier, self._has_good_start = tracking_multiplier, True

    def solve(self, problem: Problem, mu: FloatArray) -> list[Solution]:
        """Return unverified candidates, the preferred one first.

        `problem` may differ from the first in anything but its feasible set and cost.
        """
        self._problem = problem
        if problem.objective_kind == "sharpe":
            return [maximize_sharpe_ratio(problem, mu, partial(self._maximize_utility, mu))]
        if problem.objective_kind == "return":
            return [self._maximize_return(mu)]
        if penalty := _get_robust_penalty(problem):
            return self._maximize_robust_utility(mu, penalty)
        return [self._maximize_utility(mu, problem.delta)]

    def solve_batch(self, problem: Problem, mus: FloatArray) -> Solution:
        """Return the unverified utility optimum for each row, ignoring the tracking limit."""
        self._problem, feasible_set, delta = problem, problem.feasible_set, problem.delta
        mus, has_costs = problem.subtract_linear_cost(mus), problem.cost or problem.l1_terms
        is_plain = not (has_costs or feasible_set.tracking_limit or problem.H.singular)
        if mus.shape[1] >= _MIN_WORKING_SET_ASSET_COUNT and is_plain:
            with suppress(ConvergenceFailure):
                weights, duals = working_set.solve_batch(problem.H, feasible_set, mus / delta)
                weights = snap_to_bounds(weights, feasible_set, (), TOLERANCE)
                return self._build_solution(weights, duals * delta, delta)
        self._qp.set_hessian(problem.H, singular=problem.H.singular)
        weights, duals = self._qp.solve_batch(mus / delta, 1 / delta)
        return self._build_solution(weights, duals * delta, delta)

    def _build_solution(
        self, weights: FloatArray, duals: FloatArray, gamma: float, lam: float = 0.0
    ) -> Solution:
        """Key the QP's duals, which list the linear rows and then the L1 terms, by term."""
        feasible_set = self._problem.feasible_set
        row_count = len(feasible_set.A)
        multipliers: dict[Term, Multiplier] = {feasible_set.rows: duals[..., :row_count]}
        for index, term in enumerate(self._problem.l1_terms, row_count):
            if term.limit:
                multipliers[term.limit] = duals[..., index]
        if lam and feasible_set.tracking_limit:
            multipliers[feasible_set.tracking_limit] = lam
        if isinstance(cost := self._problem.cost, CompositeCost):
            multipliers[cost] = cost.compute_multiplier(weights)
        return Solution(weights, multipliers, gamma)

    def _build_quadratic(self, mu: FloatArray, gamma: float, rho: float, lam: float) -> Quadratic:
        """Return (γ/2) w'Hw + (λ/2) x'Σx + (ρ/2) x'Mx − μ'w for x = w − w0, divided by γ + λ."""
        problem, feasible_set = self._problem, self._problem.feasible_set
        s, G, f = 1 / (gamma + lam), problem.H, problem.subtract_linear_cost(mu)
        if lam and self._Sigma_w0 is not None:
            f = f + lam * self._Sigma_w0
            if G is not feasible_set.Sigma:
                G = G.add_scaled(s * gamma, feasible_set.Sigma, s * lam)
        if rho and (penalty := _get_robust_penalty(problem)):
            f = f + rho * penalty.M.matvec(penalty.center)
            G = G.add_scaled(1.0, penalty.M, s * rho)
        return Quadratic(G, s * f, s)

    def _maximize_utility(self, mu: FloatArray, gamma: float, rho: float = 0.0) -> Solution:
        """Solve at γ and ρ from the current active set, or else from a predicted one."""
        build_quadratic = partial(self._build_quadratic, mu, gamma, rho)
        if self._qp.is_direct:
            return self._solve_by_pivoting(build_quadratic, gamma)
        if self._has_good_start:
            with suppress(ConvergenceFailure):
                return self._solve_by_pivoting(build_quadratic, gamma)
        problem = self._problem
        for prediction in predict_active_sets(
            problem.feasible_set, problem.l1_terms, build_quadratic
        ):
            self.restart(*prediction)
            with suppress(ConvergenceFailure):
                return self._solve_by_pivoting(build_quadratic, gamma)
        raise ConvergenceFailure

    def _solve_by_pivoting(
        self, build_quadratic: Callable[[float], Quadratic], gamma: float
    ) -> Solution:
        """Find the λ that satisfies the tracking limit, by a root search over 1/(γ + λ)."""
        problem, feasible_set = self._problem, self._problem.feasible_set

        def solve_qp(lam: float) -> Solution:
            G, f, s = build_quadratic(lam)
            self._qp.set_hessian(G, singular=problem.H.singular)
            w, duals = self._qp.solve(f, s)
            return self._build_solution(w, duals / s, gamma, lam)

        if (limit := feasible_set.max_tracking_error) == math.inf:
            return solve_qp(0.0)

        def run_trial(s: float) -> Trial:
            solution = solve_qp(0.0 if s == 1 / gamma else 1 / s - gamma)
            x = solution.weights - feasible_set.w0
            return _build_risk_trial(s, solution, x, feasible_set.Sigma.matvec(x), limit)

        zeros = np.zeros(len(feasible_set.w0))
        origin = Trial(0.0, Solution(zeros, {}, gamma), -(limit**2), False, zeros, zeros)
        lower = min(1 / (MAX_RISK_AVERSION_RATIO * problem.delta), 1 / gamma)
        trial = find_root(
            run_trial, 1 / (gamma + self._tracking_multiplier), lower, 1 / gamma, origin
        )
        if trial.residual > 0 and not trial.has_converged:
            raise ConvergenceFailure
        self._tracking_multiplier = trial.solution.get_scalar_multiplier(
            feasible_set.tracking_limit
        )
        return trial.solution

    def _maximize_return(self, mu: FloatArray) -> Solution:
        """Find the γ that satisfies the volatility limit, by a root search over 1/γ."""
        problem = self._problem
        limit = problem.max_volatility
        lower = 1 / (MAX_RISK_AVERSION_RATIO * problem.delta)
        upper = MAX_RISK_TOLERANCE_RATIO / problem.delta

        def run_trial(s: float) -> Trial:
            solution = self._maximize_utility(mu, 1 / s)
            w = solution.weights
            trial = _build_risk_trial(s, solution, w, problem.H.matvec(w), limit)
            self._volatility_trials = [*self._volatility_trials[-1:], trial]
            return trial

        # Along a frontier, the last two trials extrapolate to the next point.
        previous = [
            _build_risk_trial(t.parameter, t.solution, t.left_factor, t.right_factor, limit)
            for t in self._volatility_trials
        ]
        estimate = interpolate_root(*previous) if len(previous) == 2 else math.nan
        initial = (
            estimate if estimate > 0 else previous[-1].parameter if previous else 1 / problem.delta
        )
        trial = find_root(run_trial, initial, lower, upper, previous[-1] if previous else None)
        if trial.has_converged or trial.parameter < upper:
            return trial.solution
        return self._solve_linear_program(mu, self._maximize_utility(mu, 100 / upper))

    def _solve_linear_program(self, mu: FloatArray, solution: Solution) -> Solution:
        """Maximize the return with no volatility limit, by the proximal-point method."""
        for _ in range(_MAX_PROXIMAL_ITERATIONS):
            gamma, center = solution.gamma, solution.weights
            solution = self._maximize_utility(mu + gamma * self._problem.H.matvec(center), gamma)
            if np.abs(solution.weights - center).max() < 1e-9:
                break
        # Nearly equal returns converge slowly in the weights, yet may already pass verification.
        return solution._replace(gamma=0.0)

    def _maximize_robust_utility(self, mu: FloatArray, penalty: RobustPenalty) -> list[Solution]:
        """Search over t, using κ‖x‖ = min over t of κ(‖x‖²/t + t)/2, attained at t = ‖x‖."""
        problem, M, center = self._problem, penalty.M, penalty.center

        def run_trial(t: float) -> Trial:
            solution = self._maximize_utility(mu, problem.delta, penalty.kappa / t)
            x = solution.weights - center
            excess = t / max(M.compute_variance(x) ** 0.5, 1e-3 * t) - 1
            solution = solution._replace(multipliers={**solution.multipliers, penalty: x / t})
            return Trial(t, solution, excess, abs(excess) < 1e-8, _EMPTY, _EMPTY)

        unpenalized = self._maximize_utility(mu, problem.delta).weights
        initial = M.compute_variance(unpenalized - center) ** 0.5
        solution = find_root(run_trial, initial, ROBUST_SMOOTHING_RADIUS, math.inf).solution
        x = solution.weights - center
        if not np.abs(x).max() < _MAX_SMOOTHED_TILT:
            return [solution]
        # The exact optimum is probably the center, where the subgradient absorbs δHx.
        shift = M.solve(problem.H.matvec(x)) * problem.delta / penalty.kappa
        multipliers = {**solution.multipliers, penalty: solution.multipliers[penalty] + shift}
        return [Solution(center, multipliers, solution.gamma), solution]


def maximize_sharpe_ratio(
    problem: Problem,
    mu: FloatArray,
    maximize_utility: Callable[[float], Solution],
    tolerance: float = 1e-9,
) -> Solution:
    """Return the utility optimum whose γ equals its net return over its variance."""

    def run_trial(s: float) -> Trial:
        solution = maximize_utility(1 / s)
        w = solution.weights
        Hw, net = problem.H.matvec(w), problem.compute_net_return(mu, w)
        excess = s * net - float(w @ Hw)
        has_converged = net > 1e-12 and abs(excess) <= tolerance * s * net
        if not net > 1e-12:
            excess = -max(abs(excess), 1e-30)
        return Trial(s, solution, excess, has_converged, np.append(w, s), np.append(-Hw, net))

    lower = 1 / (MAX_RISK_AVERSION_RATIO * problem.delta)
    upper = 100 * MAX_RISK_TOLERANCE_RATIO / problem.delta
    trial = find_root(run_trial, 1 / problem.delta, lower, upper)
    if trial.has_converged or trial.parameter < upper:
        return trial.solution
    has_gain = problem.compute_net_return(mu, trial.solution.weights) > 1e-12
    raise UnboundedProblem if has_gain else NoPositiveReturn


def _create_qp_solver(
    problem: Problem,
    start: FloatArray,
    undecided_indices: IntArray | None = None,
    *,
    is_warm_start: bool = False,
) -> BlockPivotingSolver | DualNewtonSolver:
    feasible_set, l1_terms = problem.feasible_set, problem.l1_terms
    if isinstance(problem.cost, CompositeCost) and problem.cost.has_impact:
        return DualNewtonSolver(feasible_set, l1_terms, problem.cost, start)
    return BlockPivotingSolver(
        feasible_set, l1_terms, start, undecided_indices, is_warm_start=is_warm_start
    )


def _get_robust_penalty(problem: Problem) -> RobustPenalty | None:
    """Return the problem's penalty if it has exactly one, of that type."""
    match problem.penalties:
        case (RobustPenalty() as penalty,):
            return penalty
    return None


def _is_good_cold_start(problem: Problem, start: FloatArray) -> bool:
    """Return whether pivoting from `start` is likely to beat an interior-point prediction."""
    feasible_set, asset_count = problem.feasible_set, len(start)
    lower, upper, min_width = (
        feasible_set.lower,
        feasible_set.upper,
        _MIN_BOUND_WIDTH_RATIO / asset_count,
    )
    if problem.depends_on_holdings:
        return False
    if feasible_set.tracking_limit:
        slack = np.minimum(feasible_set.w0 - lower, upper - feasible_set.w0)
        return not problem.l1_terms and bool(np.median(slack) > min_width)
    if np.abs(start - np.clip(start, lower, upper)).sum() < _MAX_START_VIOLATION:
        return True
    is_cheap = asset_count < _MAX_COLD_DENSE_ASSET_COUNT or not isinstance(
        problem.H, DenseCovariance
    )
    return is_cheap and bool(np.median(upper - lower) > min_width)


def _build_risk_trial(
    argument: float, solution: Solution, x: FloatArray, Cx: FloatArray, limit: float
) -> Trial:
    variance = abs(float(x @ Cx))
    has_converged = abs(math.sqrt(variance) - limit) <= _RISK_TOLERANCE
    return Trial(argument, solution, variance - limit**2, has_converged, x, Cx)

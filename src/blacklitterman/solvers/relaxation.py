"""The minimum relaxation of one constraint that makes it compatible with others."""

import math
from collections.abc import Callable

from blacklitterman.errors import SolverError
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.solvers.cvar.terms import CVaRLimit
from blacklitterman.solvers.feasibility import (
    compute_conic_relaxation,
    compute_min_cvar,
    is_feasible,
    minimize_risk,
    split_cvar_limit,
    split_last_risk_limit,
)
from blacklitterman.solvers.problem import FeasibleSet, InfeasibleProblem
from blacklitterman.solvers.terms import ConstraintTerm, RiskLimit

# Above this many dense assets, a dozen QPs are faster than one second-order cone program.
_MAX_CONIC_ASSET_COUNT = 400
# The same for a dozen LPs under a limit on CVaR, whose scenarios are dense rows.
_MAX_CONIC_CVAR_ASSET_COUNT = 30
# A remedy is reported to three significant digits.
_RELATIVE_TOLERANCE = 1e-5


def compute_min_relaxation(hard: FeasibleSet, soft: ConstraintTerm) -> float:
    """Return the least amount for which ``soft.relax(amount)`` intersects `hard`."""
    if isinstance(soft, CVaRLimit):
        return compute_min_cvar(hard, soft) - soft.limit
    # The active-set backend supports no risk limit other than the tracking limit.
    has_other_risk_limit = any(
        isinstance(term, RiskLimit) and term is not hard.tracking_limit for term in hard.terms
    )
    if isinstance(soft, RiskLimit) and not has_other_risk_limit:
        return minimize_risk(hard, soft)[0] - soft.limit
    if len(hard.w0) > _MAX_CONIC_CVAR_ASSET_COUNT and (cvar_split := split_cvar_limit(hard)):
        return _search_cvar_relaxation(*cvar_split, soft)
    is_large = isinstance(hard.Sigma, DenseCovariance) and len(hard.w0) > _MAX_CONIC_ASSET_COUNT
    if is_large and (split := split_last_risk_limit(hard)):
        return _search_relaxation(*split, soft)
    return compute_conic_relaxation(hard, hard.replace_terms([soft]))


def _search_relaxation(hard: FeasibleSet, limit: RiskLimit, soft: ConstraintTerm) -> float:
    """Return the relaxation of `soft` at which the minimum risk within `hard` equals `limit`."""
    low = max(compute_min_relaxation(hard, soft), 0.0)
    if low == math.inf:
        return low
    min_risk, min_risk_weights = minimize_risk(hard, limit)
    if min_risk > limit.limit:
        return math.inf

    def compute_excess(amount: float) -> float:
        relaxed = hard.replace_terms([*hard.terms, soft.relax(amount)])
        try:
            return minimize_risk(relaxed, limit)[0] - limit.limit
        except InfeasibleProblem:
            return limit.limit

    high = float(soft.compute_violation(min_risk_weights))
    return _find_least_amount(compute_excess, (low, limit.limit), (high, min_risk - limit.limit))


def _search_cvar_relaxation(hard: FeasibleSet, limit: CVaRLimit, soft: ConstraintTerm) -> float:
    """Return the relaxation of `soft` at which the minimum CVaR within `hard` equals `limit`."""
    low = max(compute_min_relaxation(hard, soft), 0.0)
    limited = hard.replace_terms([*hard.terms, limit])
    if low == math.inf or not is_feasible(limited):
        return math.inf

    def compute_excess(amount: float) -> float:
        try:
            min_cvar = compute_min_cvar(
                hard.replace_terms([*hard.terms, soft.relax(amount)]), limit
            )
        except SolverError:
            # Near `low` the set has almost no interior. This keeps the result on the feasible side.
            return 1.0
        return min(max(min_cvar - limit.limit, -1.0), 1.0)

    _, nearest_weights = minimize_risk(limited, RiskLimit(hard.Sigma, hard.w0, 0.0))
    high = max(float(soft.compute_violation(nearest_weights)), low)
    high_excess = min(compute_excess(high), 0.0)
    return _find_least_amount(compute_excess, (low, -high_excess), (high, high_excess))


def _find_least_amount(
    compute_excess: Callable[[float], float], start: tuple[float, float], stop: tuple[float, float]
) -> float:
    """Return the least amount with no excess. `start` and `stop` are (amount, assumed excess)."""
    from scipy.optimize import brentq

    (low, low_excess), (high, high_excess) = start, stop
    feasible_amounts = [high]

    def run_trial(amount: float) -> float:
        # The endpoints need no solve, and the feasible set has no interior at the lower one.
        if amount >= high or amount <= low:
            return high_excess if amount >= high else low_excess
        if (excess := compute_excess(amount)) <= 0:
            feasible_amounts.append(amount)
        return excess

    if low < high:
        brentq(run_trial, low, high, xtol=_RELATIVE_TOLERANCE * high, disp=False)
    return max(min(feasible_amounts), low)

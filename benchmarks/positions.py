"""A limit on names, compared with SCIP called directly on the factor form.

SCIP runs once for each row, and is stopped after `SCIP_TIME_LIMIT_SECONDS` of CPU time. The ratio
of a row in which it was stopped is a lower bound. Both times are CPU times.
"""

import statistics
import time

import numpy as np
import pyscipopt

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import BenchmarkResult

SCIP_TIME_LIMIT_SECONDS = 15
RUN_COUNT = 7
# Stronger views would concentrate the portfolio, so that the limit on names would not bind.
VIEW_COUNT, VIEW_DEVIATION = 10, 0.02
MAX_WEIGHT, MIN_POSITION = 0.1, 0.005
# SCIP's absolute tolerances are 1e-6, so it works in percent.
PERCENT = 100
# SCIP may exceed a constraint by its tolerance, which is worth up to this much utility.
UTILITY_TOLERANCE = 1e-7


def build_case(asset_count: int, max_names: int, *, has_limits: bool):
    """Return the posterior, the mandate and the holdings."""
    market = workloads.simulate_market(asset_count, dense=False)
    posterior = workloads.build_posterior(market, VIEW_COUNT, VIEW_DEVIATION)
    options = {"max_names": max_names, "min_position": MIN_POSITION, "max_weight": MAX_WEIGHT}
    if not has_limits:
        return posterior, bl.Mandate(**options), None
    options["group_active"] = {"sector": 0.02}
    earlier_posterior = workloads.build_posterior(market, VIEW_COUNT, VIEW_DEVIATION, seed=1)
    holdings = bl.optimize(earlier_posterior, bl.Mandate(**options)).weights
    return posterior, bl.Mandate(**options, turnover=0.2, tracking_error=0.025), holdings


def solve_with_scip(posterior, mandate, holdings):
    """Return SCIP's weights or None, its CPU time, and whether it proved optimality."""
    market, model, total = posterior.market, pyscipopt.Model(), pyscipopt.quicksum
    covariance, benchmark = market._core.covariance, PERCENT * market.weights.to_numpy()
    model.hideOutput()
    model.setParams({"timing/clocktype": 1, "limits/time": SCIP_TIME_LIMIT_SECONDS})
    weights = [model.addVar(ub=PERCENT * MAX_WEIGHT) for _ in benchmark]
    indicators = [model.addVar(vtype="B") for _ in benchmark]
    for weight, indicator in zip(weights, indicators, strict=True):
        model.addCons(weight <= PERCENT * MAX_WEIGHT * indicator)
        model.addCons(weight >= PERCENT * MIN_POSITION * indicator)
    model.addCons(total(weights) == PERCENT)
    model.addCons(total(indicators) <= mandate.max_names)

    def build_dot_product(coefficients):
        return total(c * weight for c, weight in zip(coefficients, weights, strict=True) if c)

    exposures = [model.addVar(lb=None) for _ in covariance.signs]
    for exposure, column in zip(exposures, covariance.loadings.T, strict=True):
        model.addCons(exposure == build_dot_product(column) - column @ benchmark)
    max_variance = (PERCENT * mandate.tracking_error) ** 2 if mandate.tracking_error else None
    active_variance = model.addVar(ub=max_variance)
    specific = zip(covariance.specific, weights, benchmark, strict=True)
    model.addCons(
        total(x * x for x in exposures) + total(d * (w - b) ** 2 for d, w, b in specific)
        <= active_variance
    )
    if mandate.group_active:
        sectors, band = market.groups["sector"], PERCENT * mandate.group_active["sector"]
        for sector in sectors.unique():
            row = (sectors == sector).to_numpy(float)
            model.addCons(-band <= (build_dot_product(row) - row @ benchmark <= band))
    if mandate.turnover:
        purchases = [model.addVar() for _ in benchmark]
        for purchase, weight, holding in zip(purchases, weights, holdings, strict=True):
            model.addCons(purchase >= weight - PERCENT * holding)
        model.addCons(total(purchases) <= PERCENT * mandate.turnover)
    alphas = PERCENT * (posterior.excess_returns - market.equilibrium).to_numpy()
    model.setObjective(market.risk_aversion / 2 * active_variance - build_dot_product(alphas))
    start = time.process_time()
    model.optimize()
    seconds = time.process_time() - start
    values = np.array([model.getVal(w) for w in weights]) / PERCENT if model.getNSols() else None
    return values, seconds, model.getStatus() == "optimal"


def compute_utility(posterior, weights) -> float:
    market = posterior.market
    variance = market._core.covariance.compute_variance(weights)
    return float(
        posterior.excess_returns.to_numpy() @ weights - market.risk_aversion / 2 * variance
    )


def measure_case(asset_count: int, max_names: int, *, has_limits: bool) -> BenchmarkResult:
    posterior, mandate, holdings = build_case(asset_count, max_names, has_limits=has_limits)
    times = []
    for _ in range(RUN_COUNT):
        start = time.process_time()
        portfolio = bl.optimize(posterior, mandate, holdings=holdings)
        weights = portfolio.weights.to_numpy()
        times.append(time.process_time() - start)
    peer_weights, peer_seconds, is_optimal = solve_with_scip(posterior, mandate, holdings)
    utility = compute_utility(posterior, weights)
    lead = np.inf if peer_weights is None else utility - compute_utility(posterior, peer_weights)
    notes = [
        "SCIP finished" if is_optimal else "SCIP was stopped, so the ratio is a lower bound",
        "it found no portfolio" if peer_weights is None else f"ours is {1e4 * lead:+.2f} bp",
        f"gap {portfolio.optimality_gap / abs(utility):.2%} of the utility",
    ]
    return BenchmarkResult(
        f"{max_names} names" + ", sector bands, turnover and tracking error" * has_limits,
        asset_count,
        statistics.median(times),
        "SCIP",
        peer_seconds,
        30 if has_limits else 200,
        is_correct=lead >= -UTILITY_TOLERANCE,
        note="; ".join(notes),
    )


def generate_rows():
    for asset_count, max_names in ((100, 30), (500, 60), (1484, 60)):
        yield measure_case(asset_count, max_names, has_limits=False)
    yield measure_case(500, 60, has_limits=True)

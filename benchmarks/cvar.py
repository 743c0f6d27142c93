"""CVaR as a limit and as the objective, compared with cvxpy, skfolio and fortitudo.tech.

A peer can take minutes, so each runs in its own process, which is stopped at a limit of CPU time.
"""

import multiprocessing
import signal
import time
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import BenchmarkResult

# By (scenario count, asset count): the target speedups of the limit and of the objective.
TARGETS = {
    (1300, 10): (30, 1),
    (10_000, 50): (300, 10),
    (100_000, 25): (300, 15),
    (1300, 500): (8, 10),
}
LEVEL = 0.95
# The limit is this share of the CVaR of the optimum without it.
LIMIT_RATIO = 0.9
# A peer that is stopped at this CPU time gives a lower bound on the ratio.
PEER_TIMEOUT_SECONDS = 15
# A fast function is repeated for this long, and its median time is reported.
MIN_SECONDS = 0.5
# The accuracy of the peers' default settings, in CVaR and in annual utility.
TOLERANCE = 1e-6


def build_posterior(scenario_count, asset_count):
    """Return a posterior on daily returns or, if those are too few, on resampled weeks."""
    market, rng = workloads.build_market(asset_count), np.random.default_rng(0)
    if history := market._core.scenario_source.history:
        days = history.returns
    else:
        days = rng.multivariate_normal(np.zeros(asset_count), market.covariance / 252, 1300)
    if scenario_count <= len(days):
        returns, period = days[-scenario_count:], "day"
    else:
        draws = (days[rng.integers(len(days), size=scenario_count)] for _ in range(5))
        returns, period = np.expm1(sum(map(np.log1p, draws))), "week"
    frame = pd.DataFrame(returns, columns=market.assets)
    return workloads.build_posterior(
        bl.Market.from_scenarios(frame, market.weights, period=period, risk_free="4%")
    )


def run_cvxpy(returns, mean, scaled_covariance, limit):
    import cvxpy as cp

    weights, threshold = cp.Variable(len(mean), nonneg=True), cp.Variable()
    cvar = threshold + cp.mean(cp.pos(-returns @ weights - threshold)) / (1 - LEVEL)
    utility = mean @ weights - cp.quad_form(weights, cp.psd_wrap(scaled_covariance)) / 2
    cp.Problem(cp.Maximize(utility), [cp.sum(weights) == 1, cvar <= limit]).solve("CLARABEL")
    return weights.value


def run_skfolio(returns):
    from skfolio import RiskMeasure
    from skfolio.optimization import MeanRisk

    return MeanRisk(risk_measure=RiskMeasure.CVAR, cvar_beta=LEVEL).fit(returns).weights_


def run_fortitudo(returns):
    from fortitudo.tech import MeanCVaR

    count = returns.shape[1]
    model = MeanCVaR(
        returns, -np.eye(count), np.zeros(count), alpha=LEVEL, options={"demean": False}
    )
    return model.efficient_portfolio().ravel()


def measure_cpu_time(function):
    """Return the median CPU time in seconds on one thread, and the output."""
    times = []
    with threadpool_limits(1):
        while sum(times) < MIN_SECONDS:
            start = time.process_time()
            output = function()
            times.append(time.process_time() - start)
    return float(np.median(times)), output


def _measure_in_child(function, connection):
    # Imports are not timed.
    import cvxpy  # noqa: F401
    import fortitudo.tech  # noqa: F401
    import skfolio.optimization  # noqa: F401

    signal.setitimer(signal.ITIMER_PROF, PEER_TIMEOUT_SECONDS)
    connection.send(measure_cpu_time(function))


def measure_peer(function):
    """Return the CPU time and the weights, or the timeout and None if the peer was stopped."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_measure_in_child, args=(function, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode != -signal.SIGPROF:
            raise
        return PEER_TIMEOUT_SECONDS, None
    finally:
        process.join()


def compare_with_peers(label, run_ours, peers, target, compute_loss):
    """Return the row. `compute_loss` is the quantity that the weights minimize."""
    portfolio = run_ours()
    our_seconds, _ = measure_cpu_time(run_ours)
    weights = portfolio.weights.to_numpy()
    results = {name: measure_peer(function) for name, function in peers.items()}
    is_correct = all(
        compute_loss(weights) <= compute_loss(output) + TOLERANCE
        for _, output in results.values()
        if output is not None
    )
    name = min(results, key=lambda name: results[name][0])
    seconds, output = results[name]
    note = "the peer was stopped, so the ratio is a lower bound" * (output is None)
    return BenchmarkResult(
        label, len(weights), our_seconds, name, seconds, target, is_correct, note
    )


def generate_size_rows(scenario_count, asset_count, limit_target, objective_target):
    posterior = build_posterior(scenario_count, asset_count)
    market, returns = posterior.market, posterior.scenarios.to_numpy()
    mean = posterior.excess_returns.to_numpy()
    scaled_covariance = market.risk_aversion * market.covariance.to_numpy()
    limit, tail_count = LIMIT_RATIO * bl.optimize(posterior).cvar, round((1 - LEVEL) * len(returns))
    yield compare_with_peers(
        f"Utility under a CVaR limit, {scenario_count:,} scenarios",
        lambda: bl.optimize(posterior, bl.Mandate(cvar=limit)),
        {"cvxpy": partial(run_cvxpy, returns, mean, scaled_covariance, limit)},
        limit_target,
        lambda weights: weights @ scaled_covariance @ weights / 2 - mean @ weights,
    )
    yield compare_with_peers(
        f"`MinCVaR`, {scenario_count:,} scenarios",
        lambda: bl.optimize(posterior, objective=bl.MinCVaR(LEVEL)),
        {
            "fortitudo.tech": partial(run_fortitudo, returns),
            "skfolio": partial(run_skfolio, returns),
        },
        objective_target,
        lambda weights: -np.sort(returns @ weights)[:tail_count].mean(),
    )


def generate_rows():
    for size, targets in TARGETS.items():
        yield from generate_size_rows(*size, *targets)

"""Sampling, compared with a plain PyMC model, a SciPy loop and a parametrized cvxpy problem."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark, BenchmarkResult, time_function

DRAW_COUNT = 8000
# Two correct samplers differ by more than this in fewer than 1 of 1,000 runs.
MAX_STANDARD_ERRORS = 5.0


def generate_rows() -> Iterator[Benchmark | BenchmarkResult]:
    for asset_count, target_speedup in ((10, 10), (100, 50), (500, 100)):
        yield build_covariance_benchmark(asset_count, target_speedup)
    for asset_count, target_speedup in ((10, 100), (100, 10)):
        yield build_long_only_benchmark(asset_count, target_speedup)
    for asset_count, target_speedup in ((10, 1000), (100, 500)):
        yield from measure_effective_draws(asset_count, target_speedup)


def build_covariance_benchmark(asset_count: int, target_speedup: float) -> Benchmark:
    from scipy import linalg, stats

    posterior = workloads.build_posterior(workloads.build_market(asset_count))
    peer_draw_count = 20_000 // asset_count
    portfolio, market = bl.optimize(posterior, bl.Mandate.unconstrained()), posterior.market
    T, mean, M = market.observations, posterior.excess_returns, posterior.mean_covariance
    wishart = stats.invwishart(T, T * market.covariance.to_numpy(), seed=1)
    return_draws = (
        np.random.default_rng(1).multivariate_normal(mean, M, peer_draw_count)
        / market.risk_aversion
    )
    solve = np.linalg.solve if asset_count < 50 else lambda a, b: linalg.solve(a, b, assume_a="pos")

    def check_outputs(our_weights: pd.DataFrame, peer_weights: np.ndarray) -> bool:
        standard_deviations = our_weights.std().to_numpy()
        z_scores = (
            (peer_weights.mean(axis=0) - our_weights.mean().to_numpy())
            / standard_deviations
            / (1 / peer_draw_count + 1 / DRAW_COUNT) ** 0.5
        )
        deviation_ratio = np.sqrt(
            (peer_weights.var(axis=0, ddof=1) / standard_deviations**2).mean()
        )
        return (
            np.abs(z_scores).max() < MAX_STANDARD_ERRORS
            and abs(deviation_ratio - 1) < MAX_STANDARD_ERRORS / (2 * peer_draw_count) ** 0.5
        )

    return Benchmark(
        "A draw with covariance uncertainty",
        asset_count,
        lambda: bl.sample(portfolio, DRAW_COUNT, vary=("returns", "covariance"), seed=1).weights,
        {
            "SciPy invwishart loop": lambda: np.array(
                [solve(wishart.rvs(), mu) for mu in return_draws]
            )
        },
        target_speedup,
        check_outputs,
        {"ours": DRAW_COUNT, "SciPy invwishart loop": peer_draw_count},
    )


def build_long_only_benchmark(asset_count: int, target_speedup: float) -> Benchmark:
    import cvxpy as cp

    portfolio = bl.optimize(workloads.build_posterior(workloads.build_market(asset_count)))
    peer_draw_count = 100
    market = portfolio.posterior.market
    Sigma, delta = market.covariance.to_numpy(), market.risk_aversion
    return_draws = bl.sample(portfolio, DRAW_COUNT, seed=1, progress=False).returns.to_numpy()[
        :peer_draw_count
    ]
    w, mu = cp.Variable(asset_count), cp.Parameter(asset_count)
    utility = mu @ w - delta / 2 * cp.quad_form(w, cp.psd_wrap(Sigma))
    problem = cp.Problem(cp.Maximize(utility), [w >= 0, cp.sum(w) == 1])

    def build_peer_runner(solver: str) -> Callable[[], np.ndarray]:
        def solve_draw(returns: np.ndarray) -> np.ndarray:
            mu.value = returns
            problem.solve(solver=solver, warm_start=True)
            return w.value

        return lambda: np.array([solve_draw(returns) for returns in return_draws])

    def compute_utilities(weights: np.ndarray) -> np.ndarray:
        """Return utilities of the renormalized weights: a peer can be slightly infeasible."""
        weights = weights.clip(0) / weights.clip(0).sum(axis=1, keepdims=True)
        return np.vecdot(weights, return_draws - delta / 2 * weights @ Sigma)

    peers = {
        f"cvxpy with {solver}": build_peer_runner(solver.upper()) for solver in ("OSQP", "Clarabel")
    }
    return Benchmark(
        "A draw through a long-only mandate",
        asset_count,
        lambda: bl.sample(portfolio, DRAW_COUNT, seed=1, progress=False).weights,
        peers,
        target_speedup,
        lambda our_weights, peer_weights: (
            compute_utilities(our_weights.to_numpy()[:peer_draw_count])
            > compute_utilities(peer_weights) - 1e-9
        ).all(),
        {"ours": DRAW_COUNT} | dict.fromkeys(peers, peer_draw_count),
    )


def measure_effective_draws(asset_count: int, target_speedup: float) -> Iterator[BenchmarkResult]:
    """Yield the time per effective draw: the warm-cache time divided by the minimum ESS."""
    import arviz

    posterior = workloads.build_posterior(workloads.build_market(asset_count))
    portfolio = bl.optimize(posterior, bl.Mandate.unconstrained())
    seconds, trace = time_second_call(lambda seed: sample_plain_pymc(posterior, seed))
    peer_seconds = seconds / float(arviz.ess(trace)["mu"].min())
    peer_name = "plain PyMC model with nutpie"
    seconds, draws = time_function(lambda: bl.sample(portfolio, DRAW_COUNT, seed=1))
    label, is_correct = "An effective posterior draw", draws.compare().agrees
    yield BenchmarkResult(
        label,
        asset_count,
        seconds / DRAW_COUNT,
        peer_name,
        peer_seconds,
        target_speedup,
        is_correct,
    )
    options = {"engine": "pymc", "progress": False}
    seconds, draws = time_second_call(
        lambda seed: bl.sample(portfolio, DRAW_COUNT, seed=seed, **options)
    )
    our_seconds, is_correct = seconds / draws.diagnostics.ess, draws.compare().agrees
    yield BenchmarkResult(
        f"{label}, by our PyMC engine",
        asset_count,
        our_seconds,
        peer_name,
        peer_seconds,
        5,
        is_correct,
    )


def sample_plain_pymc(posterior: bl.Posterior, seed: int) -> Any:
    import pymc

    market = posterior.market
    prior = market.equilibrium.to_numpy(), market.tau * market.covariance.to_numpy()
    view_deviations = np.sqrt(np.diag(posterior.view_covariance))
    with pymc.Model():
        mu = pymc.MvNormal("mu", prior[0], chol=np.linalg.cholesky(prior[1]))
        view_returns = pymc.math.dot(posterior.picks.to_numpy(), mu)
        pymc.Normal("views", view_returns, view_deviations, observed=posterior.targets.to_numpy())
        return pymc.sample(
            DRAW_COUNT // 4, chains=4, nuts_sampler="nutpie", random_seed=seed, quiet=True
        )


def time_second_call(function: Callable[[int], Any]) -> tuple[float, Any]:
    """Return the time in seconds and the output of a second call. The first call compiles."""
    function(0)
    start = time.perf_counter()
    output = function(1)
    return time.perf_counter() - start, output

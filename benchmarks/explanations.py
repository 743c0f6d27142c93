"""The explanation by view and the whole report, each compared with one solve by a peer."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cvxpy as cp
import numpy as np

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark
from benchmarks.peers import AllocationWorkload

# Target speedups by asset count.
BY_VIEW_TARGETS = {10: 0.5, 500: 1}
VIEW_COUNT = 5
# The mandate and sizes of "130/30, tracking error" in the module `untuned`.
REPORT_ASSET_COUNT, REPORT_VIEW_COUNT = 800, 20
MAX_GROSS, MAX_TRACKING_ERROR, MAX_ACTIVE = 1.6, 0.04, 0.02
# The peer's solver returns weights within about this distance of the optimum.
PEER_WEIGHT_TOLERANCE = 1e-3


def copy_portfolio(portfolio: bl.Portfolio) -> bl.Portfolio:
    """Return an equal portfolio, whose explanation is not cached."""
    return replace(portfolio, _core=replace(portfolio._core))


def build_by_view_benchmark(asset_count: int, target_speedup: float) -> Benchmark:
    market = workloads.build_market(asset_count)
    workload = AllocationWorkload(
        workloads.build_posterior(market, VIEW_COUNT), workloads.build_long_only_options(market)
    )
    portfolio = bl.optimize(workload.posterior, bl.Mandate(**workload.mandate_options))
    return Benchmark(
        f"`by_view` with {VIEW_COUNT} views, against one solve",
        asset_count,
        lambda: bl.explain(copy_portfolio(portfolio)).by_view,
        workload.get_general_peers(),
        target_speedup,
        lambda by_view, _: np.allclose(by_view.sum(axis=1), portfolio.tilts, rtol=0, atol=1e-10),
    )


def build_report_benchmark(output_directory: Path) -> Benchmark:
    market = workloads.build_market(REPORT_ASSET_COUNT)
    posterior = workloads.build_posterior(market, REPORT_VIEW_COUNT)
    mandate = bl.Mandate(
        long_only=False, gross=MAX_GROSS, tracking_error=MAX_TRACKING_ERROR, max_active=MAX_ACTIVE
    )
    portfolio = bl.optimize(posterior, mandate)
    mean, benchmark = posterior.excess_returns.to_numpy(), market.weights.to_numpy()
    covariance = market.covariance.to_numpy()
    root = np.linalg.cholesky(covariance).T

    def run_cvxpy():
        weights = cp.Variable(len(mean), bounds=[benchmark - MAX_ACTIVE, benchmark + MAX_ACTIVE])
        variance = cp.quad_form(weights, covariance, assume_PSD=True)
        constraints = [
            cp.sum(weights) == 1,
            cp.norm1(weights) <= MAX_GROSS,
            cp.norm(root @ (weights - benchmark)) <= MAX_TRACKING_ERROR,
        ]
        utility = mean @ weights - market.risk_aversion / 2 * variance
        cp.Problem(cp.Maximize(utility), constraints).solve(cp.CLARABEL)
        return weights.value

    return Benchmark(
        "The whole report under 130/30 with tracking error, against one solve",
        REPORT_ASSET_COUNT,
        lambda: bl.write_report(copy_portfolio(portfolio), output_directory / "report.html"),
        {"cvxpy, Clarabel": run_cvxpy},
        1,
        lambda _, weights: np.abs(weights - portfolio.weights).max() < PEER_WEIGHT_TOLERANCE,
    )


def generate_rows() -> Iterator[Benchmark]:
    for asset_count, target_speedup in BY_VIEW_TARGETS.items():
        yield build_by_view_benchmark(asset_count, target_speedup)
    with tempfile.TemporaryDirectory() as directory:
        yield build_report_benchmark(Path(directory))

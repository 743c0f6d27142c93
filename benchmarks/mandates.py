"""Constrained allocation, compared with general-purpose libraries."""

import numpy as np
from skfolio.optimization import ObjectiveFunction

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark
from benchmarks.peers import AllocationWorkload

# Target speedups by asset count.
LONG_ONLY_TARGETS = {10: 10, 100: 10, 500: 20, 1484: 50}
MOSTLY_HELD_TARGETS = {500: 8, 2000: 8}
FULL_MANDATE_TARGETS = {10: 10, 100: 5, 500: 20, 1484: 50}


def build_long_only_workload(market: bl.Market) -> AllocationWorkload:
    return AllocationWorkload(
        workloads.build_posterior(market), workloads.build_long_only_options(market)
    )


def build_mostly_held_workload(market: bl.Market) -> AllocationWorkload:
    return AllocationWorkload(
        workloads.build_posterior(market, 5, view_deviation=0.005),
        workloads.build_long_only_options(market),
    )


def build_full_mandate_workload(
    market: bl.Market, view_count: int | None = None
) -> AllocationWorkload:
    posterior = workloads.build_posterior(market, view_count)
    return AllocationWorkload(
        posterior, workloads.build_full_mandate_options(market), workloads.simulate_holdings(market)
    )


WORKLOADS = {
    "Long-only, name caps, sector limits": (build_long_only_workload, LONG_ONLY_TARGETS),
    "The same, most names held": (build_mostly_held_workload, MOSTLY_HELD_TARGETS),
    "Full mandate": (build_full_mandate_workload, FULL_MANDATE_TARGETS),
}


def build_frontier_benchmark() -> Benchmark:
    workload = build_long_only_workload(workloads.build_market(100))

    def run_ours():
        return bl.frontier(
            workload.posterior, bl.Mandate(**workload.mandate_options)
        ).weights.to_numpy()

    def run_skfolio():
        return workload.run_skfolio(
            objective_function=ObjectiveFunction.MINIMIZE_RISK, efficient_frontier_size=50
        )

    def check_outputs(our_weights, peer_weights):
        """Return whether no peer point dominates ours. The frontiers use different grids."""
        (our_risk, our_return), (peer_risk, peer_return) = (
            (np.sqrt(np.vecdot(w, w @ workload.Sigma)), w @ workload.mu)
            for w in (our_weights, peer_weights)
        )
        is_dominated = (peer_risk[:, None] <= our_risk) & (peer_return[:, None] > our_return + 1e-6)
        return len(our_weights) == len(peer_weights) and not is_dominated.any()

    return Benchmark(
        "Frontier of 50 points", 100, run_ours, {"skfolio": run_skfolio}, 10, check_outputs
    )


def build_explain_benchmark(asset_count: int) -> Benchmark:
    workload = build_long_only_workload(workloads.build_market(asset_count))
    portfolio = bl.optimize(workload.posterior, bl.Mandate(**workload.mandate_options))

    def run_ours():
        explanation = bl.explain(portfolio)
        return (
            explanation.weights,
            explanation.views,
            explanation.returns,
            explanation.risk,
            explanation.exposures,
            explanation.limits,
            explanation.consistency,
        )

    def check_attribution_sum(tables, _):
        return np.allclose(tables[0].sum(axis=1), portfolio.tilts, rtol=0, atol=1e-8)

    return Benchmark(
        "All of `explain`, against one solve",
        asset_count,
        run_ours,
        workload.get_general_peers(),
        1,
        check_attribution_sum,
    )


def generate_rows():
    for label, (build_workload, targets) in WORKLOADS.items():
        for asset_count, target_speedup in targets.items():
            workload = build_workload(workloads.build_market(asset_count))
            yield Benchmark(
                label,
                asset_count,
                workload.run_ours,
                workload.get_general_peers(),
                target_speedup,
                workload.check_outputs,
            )
    workload = build_full_mandate_workload(workloads.simulate_market(10_000, 50, dense=False))
    peers = {"Clarabel, factor form": workload.run_clarabel}
    yield Benchmark(
        "Full mandate, 50 factors",
        workload.asset_count,
        workload.run_ours,
        peers,
        4,
        workload.check_outputs,
    )
    yield build_frontier_benchmark()
    yield from map(build_explain_benchmark, (10, 100, 500))

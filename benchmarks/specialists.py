"""Allocation, compared with the fastest specialized solvers that support the same problem."""

import cvxcla
import daqp
import ledge
import numpy as np
import piqp
import scipy.sparse as sp

import blacklitterman as bl
from benchmarks import mandates, workloads
from benchmarks.harness import Benchmark
from benchmarks.peers import AllocationWorkload

# From 500 assets, the target is twice the speed of the fastest specialized solver.
TARGET_SPEEDUP = 2


def run_daqp(workload: AllocationWorkload):
    A = np.vstack([np.ones(workload.asset_count), workload.sectors])
    upper = np.r_[np.full(workload.asset_count, workload.max_weight), 1, workload.sector_upper]
    lower = np.r_[np.zeros(workload.asset_count), 1, workload.sector_lower]
    sense = np.zeros(len(upper), np.intc)
    sense[workload.asset_count] = 5
    return daqp.solve(workload.delta * workload.Sigma, -workload.mu, A, upper, lower, sense)[0]


def run_piqp(workload: AllocationWorkload):
    asset_count = workload.asset_count
    factor_count = 0 if workload.factor_model is None else workload.loadings.shape[1]
    A = np.ones((1, asset_count))
    G = np.hstack([workload.sectors, np.zeros((len(workload.sectors), factor_count))])
    if factor_count:
        solver = piqp.SparseSolver()
        P = sp.diags(
            workload.delta * np.r_[workload.specific_variances, np.ones(factor_count)],
            format="csc",
        )
        A = sp.csc_matrix(
            np.block(
                [[A, np.zeros((1, factor_count))], [workload.loadings.T, -np.eye(factor_count)]]
            )
        )
        G = sp.csc_matrix(G)
    else:
        solver = piqp.DenseSolver()
        P = np.asfortranarray(workload.delta * workload.Sigma)
        G = np.asfortranarray(G)
    infinite_bounds = np.full(factor_count, np.inf)
    bounds = (
        np.r_[np.zeros(asset_count), -infinite_bounds],
        np.r_[np.full(asset_count, workload.max_weight), infinite_bounds],
    )
    solver.setup(
        P,
        np.r_[-workload.mu, np.zeros(factor_count)],
        A,
        np.r_[1.0, np.zeros(factor_count)],
        G,
        workload.sector_lower,
        workload.sector_upper,
        *bounds,
    )
    solver.solve()
    return solver.result.x[:asset_count]


def run_ledge(workload: AllocationWorkload):
    costs = {
        "previous_weights": workload.current_weights,
        "l1_turnover_costs": np.full(workload.asset_count, workload.cost),
    }
    return ledge.solve_mean_variance_factor(
        workload.loadings,
        np.eye(workload.loadings.shape[1]),
        workload.specific_variances,
        workload.mu.copy(),
        risk_aversion=workload.delta,
        lower_bounds=np.zeros(workload.asset_count),
        upper_bounds=np.full(workload.asset_count, workload.max_weight),
        inequality_matrix=workload.G,
        inequality_rhs=workload.h,
        raise_on_failure=False,
        **(costs if workload.cost else {}),
    ).weights


def build_frontier_benchmark(asset_count: int) -> Benchmark:
    workload = mandates.build_long_only_workload(workloads.build_market(asset_count))

    def run_ours():
        return bl.frontier(
            workload.posterior, bl.Mandate(**workload.mandate_options)
        ).weights.to_numpy()

    def run_critical_line():
        bounds = np.zeros(asset_count), np.full(asset_count, workload.max_weight)
        path = cvxcla.CLA(
            workload.mu,
            workload.Sigma,
            *bounds,
            np.ones((1, asset_count)),
            np.ones(1),
            workload.G,
            workload.h,
        )
        return np.array([point.weights for point in path.turning_points])

    def check_endpoints(our_weights, peer_weights):
        return np.allclose(our_weights[[0, -1]], peer_weights[[-1, 0]], atol=1e-5)

    return Benchmark(
        "Frontier (specialists)",
        asset_count,
        run_ours,
        {"cvxcla": run_critical_line},
        TARGET_SPEEDUP,
        check_endpoints,
    )


def _build_benchmark(label: str, workload: AllocationWorkload, **peers) -> Benchmark:
    runners = {
        peer: lambda run_peer=run_peer: run_peer(workload) for peer, run_peer in peers.items()
    }
    return Benchmark(
        f"{label} (specialists)",
        workload.asset_count,
        workload.run_ours,
        runners,
        TARGET_SPEEDUP,
        workload.check_outputs,
    )


def generate_rows():
    for asset_count in (500, 1484):
        market = workloads.build_market(asset_count)
        dense_peers = {
            "DAQP": run_daqp,
            "PIQP": run_piqp,
            "Clarabel": AllocationWorkload.run_clarabel,
        }
        yield _build_benchmark(
            "Long-only", mandates.build_long_only_workload(market), **dense_peers
        )
        yield _build_benchmark(
            "Most names held", mandates.build_mostly_held_workload(market), **dense_peers
        )
        yield _build_benchmark(
            "Full mandate",
            mandates.build_full_mandate_workload(market),
            Clarabel=AllocationWorkload.run_clarabel,
        )
    for asset_count in (500, 2000, 10_000):
        market = workloads.simulate_market(asset_count, 50, dense=False)
        workload = mandates.build_long_only_workload(market)
        factor_peers = {"ledge": run_ledge, "Clarabel": AllocationWorkload.run_clarabel}
        yield _build_benchmark("Long-only, 50 factors", workload, PIQP=run_piqp, **factor_peers)
        workload = AllocationWorkload(
            workload.posterior,
            workload.mandate_options | {"cost": 0.001},
            workloads.simulate_holdings(market),
        )
        yield _build_benchmark("With costs, 50 factors", workload, **factor_peers)
    yield build_frontier_benchmark(500)

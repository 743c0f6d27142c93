"""The posterior and the unconstrained weights, for views that refer to assets by name."""

import numpy as np
import pandas as pd
from pypfopt import BlackLittermanModel
from skfolio.prior import BlackLitterman

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark
from benchmarks.peers import FixedMomentsPrior

TARGET_SPEEDUPS = {10: 1, 100: 2, 500: 5, 2000: 10}


def build_benchmark(asset_count: int, target_speedup: float) -> Benchmark:
    market, unconstrained = workloads.build_market(asset_count), bl.Mandate.unconstrained()
    covariance, Pi, delta = market.covariance, market.equilibrium, market.risk_aversion
    # PyPortfolioOpt accepts asset names only in absolute views.
    rng = np.random.default_rng(0)
    prior_returns = Pi.sample(max(2, asset_count // 10), random_state=0)
    views = (prior_returns + rng.normal(0, 0.04, len(prior_returns))).round(4).to_dict()
    view_texts = [workloads.format_view({name: 1}, value) for name, value in views.items()]

    def run_ours():
        posterior = bl.blend(market, view_texts)
        return posterior.excess_returns, bl.optimize(posterior, unconstrained).weights

    def run_pypfopt():
        model = BlackLittermanModel(covariance, pi=Pi, absolute_views=views)
        return model.bl_weights(delta), model.posterior_rets

    # skfolio parses a hyphen as a minus sign, so the assets are renamed.
    aliases = {name: f"a{i}" for i, name in enumerate(Pi.index)}
    equations = [f"{aliases[name]} == {value}" for name, value in views.items()]
    X = pd.DataFrame(np.zeros((2, asset_count)), columns=aliases.values())
    prior = FixedMomentsPrior(Pi, covariance)

    def run_skfolio():
        mu = BlackLitterman(equations, prior_estimator=prior).fit(X).return_distribution_.mu
        return dict(enumerate(np.linalg.solve(delta * prior.covariance, mu))), mu

    def check_outputs(our_output, peer_output):
        (returns, weights), peer_weights = our_output, np.array(list(peer_output[0].values()))
        weights_match = np.allclose(
            weights / weights.sum(), peer_weights / peer_weights.sum(), atol=1e-7
        )
        return weights_match and np.allclose(returns, peer_output[1], rtol=0, atol=1e-10)

    peers = {"PyPortfolioOpt": run_pypfopt, "skfolio": run_skfolio}
    return Benchmark(
        "Posterior and unconstrained weights",
        asset_count,
        run_ours,
        peers,
        target_speedup,
        check_outputs,
    )


def generate_rows():
    return (
        build_benchmark(asset_count, target_speedup)
        for asset_count, target_speedup in TARGET_SPEEDUPS.items()
    )

"""Each risk function, with its results read, compared with one solve by the fastest peer."""

import numpy as np
import pandas as pd

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import BenchmarkResult, time_interleaved
from benchmarks.mandates import build_long_only_workload

# Five years of daily returns.
PERIOD_COUNT = 1260


def build_markets():
    """Yield a label and a market: dense ones from a history, and then a factor model."""
    rng, dates = np.random.default_rng(0), pd.bdate_range("2020-01-01", periods=PERIOD_COUNT)
    for asset_count in (10, 1500):
        model = workloads.simulate_market(asset_count, dense=False)
        returns = model._core.covariance.draw_normals(rng, PERIOD_COUNT) / np.sqrt(252)
        prices = pd.DataFrame(np.exp(returns.cumsum(axis=0)), dates, model.assets)
        yield "", bl.Market.from_prices(prices, model.weights, groups=model.groups, risk_free="3%")
    yield (
        ", factor model",
        bl.Market(model.factors, model.weights, groups=model.groups, risk_free="3%"),
    )


def build_jobs(portfolio: bl.Portfolio) -> dict:
    market, weights = portfolio.posterior.market, portfolio.weights
    shocks = {market.groups["sector"].iloc[0]: "-30%", market.assets[1]: "-10%"}

    def run_decomposition():
        result = bl.decompose_risk(portfolio)
        return result.assets, result.groups, result.cvar

    def run_projection(spending):
        result = bl.project_wealth(portfolio, 10, target="7%", spending=spending)
        return result.percentiles, result.probability

    def run_stress_test(**arguments):
        result = bl.stress_test(portfolio, **arguments)
        return result.returns, result.portfolio_return, result.benchmark_return

    jobs = {
        "`decompose_risk`": run_decomposition,
        "`project_wealth`": lambda: run_projection(0),
        "`project_wealth` with spending": lambda: run_projection("4%"),
        "`stress_test`, shocks": lambda: run_stress_test(shocks=shocks),
        "`imply_views`": lambda: bl.imply_views(market, weights),
    }
    if market.as_of:
        jobs["`stress_test`, replay"] = lambda: run_stress_test(
            start="2021-01-04", end="2022-01-04"
        )
    return jobs


def generate_rows():
    for suffix, market in build_markets():
        workload = build_long_only_workload(market)
        jobs = build_jobs(bl.optimize(workload.posterior, bl.Mandate(**workload.mandate_options)))
        # The other peers need a dense covariance.
        peers = (
            {"Clarabel": workload.run_clarabel} if market.factors else workload.get_general_peers()
        )
        seconds = {name: item[0] for name, item in time_interleaved(jobs | peers).items()}
        peer = min(peers, key=seconds.__getitem__)
        for name in jobs:
            yield BenchmarkResult(
                name + suffix, len(market.assets), seconds[name], peer, seconds[peer], 1
            )

"""The orders of 1,000 accounts, compared with PyPortfolioOpt's greedy allocation of each."""

import numpy as np
import pandas as pd
from pypfopt import DiscreteAllocation

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark

ACCOUNT_COUNT = 1000
ASSET_COUNT = 20


def build_accounts(weights: pd.Series, prices: pd.Series) -> dict[str, bl.Account]:
    """Return accounts worth about 20,000 to 2,000,000 that have drifted from `weights`."""
    rng, accounts = np.random.default_rng(0), {}
    for index in range(ACCOUNT_COUNT):
        value = 2 * 10 ** rng.uniform(4, 6)
        shares = (value * weights * rng.lognormal(0, 0.3, len(prices)) / prices).round()
        accounts[f"account {index}"] = bl.Account(shares, prices, value * rng.uniform(0, 0.05))
    return accounts


def generate_rows():
    market = workloads.simulate_market(ASSET_COUNT)
    portfolio = bl.optimize(bl.blend(market), bl.Mandate(max_weight="25%"))
    weights = portfolio.weights
    prices = pd.Series(np.random.default_rng(1).lognormal(4, 0.7, ASSET_COUNT), market.assets)
    accounts = build_accounts(weights, prices)
    values, weights_by_asset = [account.value for account in accounts.values()], weights.to_dict()

    def run_ours():
        result = bl.rebalance_accounts(portfolio, accounts)
        return result, result.to_frame()

    def run_peer():
        return [
            DiscreteAllocation(weights_by_asset, prices, value).greedy_portfolio()[0]
            for value in values
        ]

    def check_outputs(ours, allocations):
        our_weights = pd.DataFrame([trades.weights for trades in ours[0].trades.values()])
        peer_values = pd.DataFrame(allocations, columns=market.assets).fillna(0) * prices
        our_error, peer_error = (
            ((frame - weights) ** 2).to_numpy().sum()
            for frame in (our_weights, peer_values.div(values, axis=0))
        )
        return our_error <= peer_error

    peers = {"PyPortfolioOpt": run_peer}
    yield Benchmark("Orders for 1,000 accounts", ASSET_COUNT, run_ours, peers, 2, check_outputs)

"""Market impact on a factor model, compared with models that are compiled once and re-solved."""

from importlib.util import find_spec

import cvxpy as cp
import numpy as np
import pandas as pd

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark

ASSET_COUNT = 500
PORTFOLIO_VALUE = 1e9
# The peers stop at about this error in utility.
UTILITY_TOLERANCE = 1e-8


def build_cvxpy_solve(market, mean, holdings, impact_rates):
    covariance, weights = market._core.covariance, cp.Variable(ASSET_COUNT)
    mean_parameter, holdings_parameter = cp.Parameter(ASSET_COUNT), cp.Parameter(ASSET_COUNT)
    variance = cp.sum_squares(covariance.loadings.T @ weights) + covariance.specific @ weights**2
    impact = impact_rates @ cp.abs(weights - holdings_parameter) ** 1.5
    utility = mean_parameter @ weights - market.risk_aversion / 2 * variance - impact
    problem = cp.Problem(cp.Maximize(utility), [cp.sum(weights) == 1, weights >= 0])

    def solve_problem():
        mean_parameter.value, holdings_parameter.value = mean.to_numpy(), holdings.to_numpy()
        problem.solve("CLARABEL")
        return weights.value

    return solve_problem


def build_cvxportfolio_solve(market, mean, holdings, volumes):
    import cvxportfolio as cvx

    covariance, assets, date = market._core.covariance, market.assets, pd.Timestamp("2024-01-02")
    risk = cvx.FactorModelCovariance(
        pd.DataFrame(covariance.loadings.T, columns=assets), pd.Series(covariance.specific, assets)
    )
    cost = cvx.TransactionCost(
        a=0.0, b=1.0, sigma=market.volatilities / np.sqrt(252), volume_hat=volumes
    )
    policy = cvx.SinglePeriodOptimization(
        cvx.ReturnsForecast(mean) - market.risk_aversion / 2 * risk - cost,
        [cvx.LongOnly(), cvx.NoCash()],
        include_cash_return=False,
        solver="CLARABEL",
    )
    current_weights = pd.concat([holdings, pd.Series({"cash": 0.0})])
    policy.initialize_estimator_recursive(
        universe=current_weights.index, trading_calendar=pd.DatetimeIndex([date])
    )
    history = dict.fromkeys(["past_returns", "past_volumes", "current_prices"])
    return lambda: policy.values_in_time_recursive(
        t=date, current_weights=current_weights, current_portfolio_value=PORTFOLIO_VALUE, **history
    ).to_numpy()[:-1]


def generate_rows():
    market, rng = workloads.simulate_market(ASSET_COUNT, dense=False), np.random.default_rng(0)
    scores = pd.Series(rng.normal(size=ASSET_COUNT), market.assets)
    posterior = bl.blend(market, bl.View.scores(scores))
    holdings = market.weights * rng.lognormal(0, 0.3, ASSET_COUNT)
    holdings /= holdings.sum()
    volumes = 2e11 * market.weights
    mean = posterior.excess_returns
    impact_rates = (market.volatilities * np.sqrt(PORTFOLIO_VALUE / volumes / 252)).to_numpy()

    def run_ours():
        mandate = bl.Mandate(impact=bl.MarketImpact(volumes, PORTFOLIO_VALUE))
        return bl.optimize(posterior, mandate, holdings=holdings).weights.to_numpy()

    def compute_utility(weights):
        risk = market.risk_aversion / 2 * market._core.covariance.compute_variance(weights)
        return mean @ weights - risk - impact_rates @ np.abs(weights - holdings.to_numpy()) ** 1.5

    def check_outputs(our_weights, peer_weights):
        gain = compute_utility(our_weights) - compute_utility(peer_weights)
        return gain >= -UTILITY_TOLERANCE and np.abs(our_weights - peer_weights).max() < 1e-4

    peers = {"cvxpy": build_cvxpy_solve(market, mean, holdings, impact_rates)}
    if find_spec("cvxportfolio"):
        peers["cvxportfolio"] = build_cvxportfolio_solve(market, mean, holdings, volumes)
    for name, solve in peers.items():
        solve()
        label = "Market impact, 20 factors"
        yield Benchmark(label, ASSET_COUNT, run_ours, {name: solve}, 10, check_outputs)

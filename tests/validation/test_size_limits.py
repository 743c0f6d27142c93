"""Oversized inputs are rejected before they consume significant memory or CPU time."""

from tests.capped import collect_error_messages, linux_only

SETUP_SCRIPT = """
import numpy as np, pandas as pd
import blacklitterman as bl

def build_prices(asset_count):
    log_returns = np.random.default_rng(0).normal(0, 0.01, (30, asset_count))
    dates = pd.bdate_range("2024-01-01", periods=30)
    return pd.DataFrame(100 * np.exp(log_returns.cumsum(0)), dates)

def build_matrix(asset_count):
    return pd.DataFrame(np.broadcast_to(0.01, (asset_count, asset_count)), copy=False)

def build_factors(asset_count):
    exposures = pd.DataFrame({"F": np.ones(asset_count)})
    return bl.FactorCovariance(exposures, pd.DataFrame({"F": {"F": 0.02}}), exposures["F"] / 20)

market = bl.Market.from_prices(build_prices(3).set_axis([*"ABC"], axis=1), "equal")
portfolio = bl.optimize(bl.blend(market, "A beats B by 1%"))
bl.sample(portfolio, 10)
"""
LIMIT_BY_EXPRESSION = {
    'bl.Market(build_matrix(10_001), "equal")': 10_000,
    "bl.Market.from_correlations(build_matrix(10_001), "
    'pd.Series(0.1, range(10_001)), "equal")': 10_000,
    'bl.Market.from_prices(build_prices(10_001), "equal")': 10_000,
    'bl.Market.from_prices(build_prices(100_001), "equal", estimator="factor")': 100_000,
    'bl.Market(build_factors(100_001), "equal")': 100_000,
    'bl.blend(bl.Market(build_factors(50_000), "equal")).mean_covariance': 10_000,
    'bl.blend(market, ["A beats B by 1%"] * 5_001)': 5_000,
    'bl.blend(market, "A > " * 2_500 + "B")': 10_000,
    'bl.optimize(bl.blend(market), bl.Mandate(limits="A + " * 2_500 + "B <= 1"))': 10_000,
    "bl.sample(portfolio, 10**8)": 200_000_000,
}


@linux_only
def test_oversized_input_is_rejected_within_resource_limits():
    for limit, message in zip(
        LIMIT_BY_EXPRESSION.values(),
        collect_error_messages(SETUP_SCRIPT, LIMIT_BY_EXPRESSION),
        strict=True,
    ):
        assert f"exceed the limit of {limit:,}." in message

"""Markets, views and mandates for the benchmarks."""

from functools import cache

import numpy as np
import pandas as pd

import blacklitterman as bl
from benchmarks.harness import get_real_data_directory


@cache
def _load_real_data():
    """Return real prices, and the stocks with no daily return above 100%, largest first."""
    prices = bl.read_prices(get_real_data_directory() / "us1500_prices.csv.gz")
    universe = bl.read_universe(get_real_data_directory() / "us1500_universe.csv")
    valid_assets = prices.columns[prices.pct_change().abs().max() <= 1]
    return prices, universe[universe.index.isin(valid_assets)]


def simulate_market(
    asset_count: int, factor_count: int = 20, *, dense: bool = True, specific_scale: float = 1.0
) -> bl.Market:
    """Return a market of stocks with a market factor, 11 sector factors and style factors.

    `specific_scale` multiplies the specific volatilities, so a small value raises correlations.
    """
    rng = np.random.default_rng(asset_count)
    assets = [f"S{i}" for i in range(asset_count)]
    sectors = rng.integers(0, min(11, asset_count // 3 + 1), asset_count)
    exposures = rng.normal(size=(asset_count, factor_count))
    exposures[:, 0], exposures[:, 1:12] = rng.normal(1, 0.3, asset_count), np.eye(11)[sectors]
    factor_names = [f"F{j}" for j in range(factor_count)]
    volatilities = np.r_[0.16, np.full(11, 0.08), rng.uniform(0.01, 0.04, factor_count - 12)]
    model = bl.FactorCovariance(
        pd.DataFrame(exposures, assets, factor_names),
        pd.DataFrame(np.diag(volatilities**2), factor_names, factor_names),
        pd.Series((specific_scale * rng.uniform(0.15, 0.4, asset_count)) ** 2, assets),
    )
    market_caps = pd.Series(rng.lognormal(0, 1.2, asset_count), assets)
    groups = pd.Series([f"Sector {j}" for j in sectors], assets)
    return bl.Market(
        model.to_frame() if dense else model, market_caps, groups=groups, risk_free="4%"
    )


def build_market(asset_count: int) -> bl.Market:
    """Return the largest real stocks, or simulated ones if too few real ones are available."""
    if get_real_data_directory() is None or asset_count > len(_load_real_data()[1]):
        return simulate_market(asset_count)
    prices, universe = _load_real_data()
    largest = universe.iloc[:asset_count]
    return bl.Market.from_prices(
        prices[largest.index],
        largest["weight"],
        groups=largest["sector"],
        risk_free="4%",
        accept_jumps=True,
    )


def generate_views(market: bl.Market, view_count: int, view_deviation: float = 0.04, seed: int = 0):
    """Return (coefficients, annual excess return) pairs, half of them relative views.

    Each target differs from equilibrium by a normal error with deviation `view_deviation`.
    """
    rng, Pi = np.random.default_rng(seed), market.equilibrium
    views = []
    for k in range(view_count):
        long_index, short_index = rng.choice(len(Pi), 2, replace=False)
        coefficients = (
            {Pi.index[long_index]: 1.0, Pi.index[short_index]: -1.0}
            if k % 2
            else {Pi.index[long_index]: 1.0}
        )
        equilibrium_return = sum(
            Pi[name] * coefficient for name, coefficient in coefficients.items()
        )
        views.append((coefficients, round(equilibrium_return + rng.normal(0, view_deviation), 4)))
    return views


def format_view(coefficients, target: float) -> str:
    long_asset, *short_assets = coefficients
    amount = f"{100 * target:.2f}%"
    return (
        f"{long_asset} beats {short_assets[0]} by {amount}"
        if short_assets
        else f"{long_asset} returns {amount} over cash"
    )


def build_posterior(
    market: bl.Market, view_count: int | None = None, view_deviation: float = 0.04, seed: int = 0
):
    """Return a posterior. `view_count` defaults to a tenth of the asset count, and at least 2."""
    view_count = max(2, len(market.assets) // 10) if view_count is None else view_count
    return bl.blend(
        market,
        [bl.View.on(*view) for view in generate_views(market, view_count, view_deviation, seed)],
    )


def build_long_only_options(market: bl.Market) -> dict:
    """Return `Mandate` options with a maximum asset weight and active sector limits."""
    return {"max_weight": max(0.05, 2.5 / len(market.assets)), "group_active": {"sector": 0.03}}


def build_full_mandate_options(market: bl.Market) -> dict:
    """Return the long-only options plus tracking error, turnover and transaction costs."""
    return build_long_only_options(market) | {
        "tracking_error": 0.02,
        "turnover": 0.2,
        "cost": 0.001,
    }


def simulate_holdings(market: bl.Market, seed: int = 0) -> pd.Series:
    """Return the benchmark weights with random drift."""
    drifted = market.weights * np.random.default_rng(seed).lognormal(0, 0.2, len(market.assets))
    return drifted / drifted.sum()

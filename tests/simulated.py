"""Simulated returns and prices, whose true moments are known."""

import numpy as np
import pandas as pd


def simulate_returns(periods, assets, seed=0, *, sectors=0):
    """Daily returns from a market, any sectors and fat-tailed noise, and their true covariance."""
    rng = np.random.default_rng(seed)
    loadings = np.zeros((assets, 1 + sectors))
    loadings[:, 0] = 0.01 * rng.uniform(0.5, 1.5, assets)
    if sectors:
        loadings[np.arange(assets), 1 + np.arange(assets) % sectors] = 0.007
    noise = 0.01 * rng.uniform(0.5, 1.5, assets)
    shocks = rng.standard_t(8, (periods, assets)) * np.sqrt(6 / 8)
    values = 0.0003 + rng.standard_normal((periods, 1 + sectors)) @ loadings.T + shocks * noise
    return values, loadings @ loadings.T + np.diag(noise**2)


def convert_to_prices(values, freq="B", start="2015-01-01"):
    """Prices from 100 with these returns. The assets are A, B, C and so on, or S0, S1."""
    periods, assets = values.shape
    names = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:assets])
    columns = names if assets <= 26 else [f"S{i}" for i in range(assets)]
    levels = 100 * np.vstack([np.ones(assets), np.cumprod(1 + values, axis=0)])
    return pd.DataFrame(levels, pd.date_range(start, periods=periods + 1, freq=freq), columns)


def simulate_prices(periods=500, assets=4, seed=0, freq="B"):
    return convert_to_prices(simulate_returns(periods, assets, seed)[0], freq)

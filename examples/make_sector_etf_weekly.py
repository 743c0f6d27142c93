"""Write sector_etf_weekly.csv: SIMULATED weekly log-returns in percent, not market data.

The draws are shifted and rotated to have exactly the mean and covariance of the sector example,
so every result that depends only on those two moments equals that of the real returns.

    python examples/make_sector_etf_weekly.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

from blacklitterman.datasets.sector_etfs import load_moments


def simulate_returns(seed: int = 2019) -> pd.DataFrame:
    """Return weekly log-returns in percent, with one column per ticker."""
    assets, covariance, week_count = load_moments()
    noise = np.random.default_rng(seed).standard_normal((week_count, len(assets)))
    noise -= noise.mean(axis=0)
    whitened_noise = np.linalg.solve(np.linalg.cholesky(np.cov(noise.T)), noise.T).T
    returns = whitened_noise @ np.linalg.cholesky(covariance).T + assets["mean"].to_numpy()
    dates = pd.date_range(end="2024-12-30", periods=week_count, freq="7D", name="Date")
    return pd.DataFrame(returns, dates, assets.index)


if __name__ == "__main__":
    path = Path(__file__).with_name("sector_etf_weekly.csv")
    simulate_returns().to_csv(path, float_format="%.10f", lineterminator="\n")

"""Write simulated_prices.csv and simulated_caps.csv. All values are synthetic.

The returns of eight fictional companies have market, sector and specific components. Helio lists
in 2018, and Garnet is delisted in 2021. Returns are independent over time, so no view has skill.
"""

from pathlib import Path

import numpy as np
import pandas as pd

# Sector, beta, annual specific volatility, and initial cap in billions.
COMPANIES = {
    "Alder": ("Technology", 1.2, 0.20, 300),
    "Birch": ("Technology", 1.3, 0.24, 150),
    "Cobalt": ("Energy", 1.0, 0.18, 180),
    "Delta": ("Energy", 1.1, 0.22, 90),
    "Ember": ("Staples", 0.6, 0.12, 200),
    "Fjord": ("Staples", 0.7, 0.14, 120),
    "Garnet": ("Staples", 0.8, 0.18, 60),
    "Helio": ("Technology", 1.4, 0.30, 40),
}


def simulate_market() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return weekly prices, and the caps on the last price date of each month."""
    rng = np.random.default_rng(2012)
    dates = pd.date_range("2012-01-06", "2024-12-27", freq="W-FRI", name="date")
    sectors, betas, specific_volatilities, initial_caps = map(
        np.array, zip(*COMPANIES.values(), strict=True)
    )
    _, sector_indices = np.unique(sectors, return_inverse=True)
    shocks = (
        0.15 * rng.standard_normal((len(dates), 1)) * betas
        + 0.10 * rng.standard_normal((len(dates), 3))[:, sector_indices]
        + specific_volatilities * rng.standard_normal((len(dates), len(betas)))
    )
    returns = (0.02 + 0.06 * betas) / 52 + shocks / np.sqrt(52)
    prices = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, list(COMPANIES))
    prices.loc[:"2018-05-31", "Helio"] = prices.loc["2021-09-15":, "Garnet"] = np.nan
    caps = prices / prices.bfill().iloc[0] * initial_caps
    return prices.round(2), caps.groupby(dates.to_period("M")).tail(1).round(1)


if __name__ == "__main__":
    for name, table in zip(("prices", "caps"), simulate_market(), strict=True):
        table.to_csv(Path(__file__).with_name(f"simulated_{name}.csv"))

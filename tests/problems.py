"""Seeded random markets, views and mandates."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import blacklitterman as bl


def build_random_market(rng, n, form="dense", **options):
    """`form` is "dense" or "factor", with "singular " before it for twins and a cash line."""
    assets = [f"S{i}" for i in range(n)]
    k = int(rng.integers(1, min(n, 6) + 1))
    X = rng.normal(0, 0.5, (n, k))
    X[:, 0] = rng.uniform(0.4, 1.5, n)
    root = np.diag(rng.uniform(0.05, 0.16, k)) + np.tril(rng.normal(0, 0.02, (k, k)), -1)
    F, d = root @ root.T, rng.uniform(0.08, 0.35, n) ** 2
    if form.startswith("singular") and n > 2:
        X[1], d[:2] = X[0], 0
        if n > 3 and rng.random() < 0.5:
            X[2], d[2] = 0, 0
    factors = [f"F{j}" for j in range(k)]
    covariance = pd.DataFrame(X @ F @ X.T + np.diag(d), assets, assets)
    if form.endswith("factor"):
        frames = pd.DataFrame(X, assets, factors), pd.DataFrame(F, factors, factors)
        covariance = bl.FactorCovariance(*frames, pd.Series(d, assets))
    groups = pd.DataFrame(
        {
            "sector": [f"G{i % min(n, 5)}" for i in range(n)],
            "region": [f"R{j}" for j in rng.integers(0, 3, n)],
            "duration": rng.uniform(0, 10, n),
        },
        assets,
    )
    caps = pd.Series(rng.lognormal(0, 1, n), assets)
    options = {"risk_aversion": 2.5} | options
    return bl.Market(covariance, caps, groups=groups, risk_free="2%", **options)


def build_random_views(rng, market, count, spread=0.04):
    """Views on risky assets, a few points from equilibrium."""
    Pi = market.equilibrium
    risky = [name for name in Pi.index[market.volatilities > 0] if name != "S1"]
    views = []
    for _ in range(count):
        a, b = rng.choice(risky, 2, replace=len(risky) < 2)
        picks = {a: 1} if a == b or rng.random() < 0.4 else {a: 1, b: -1}
        target = sum(Pi[name] * x for name, x in picks.items()) + rng.normal(0, spread)
        views.append(bl.View.on(picks, target, confidence=rng.uniform(0.1, 0.9)))
    return views


def get_dense_covariance(market):
    """Σ as an array."""
    covariance = market.covariance
    return (
        covariance if isinstance(covariance, pd.DataFrame) else covariance.to_frame()
    ).to_numpy()


@dataclass
class OptimizationCase:
    """A job for `optimize`. `rows` restates each limit in words as (a, lower, upper)."""

    posterior: bl.Posterior
    settings: dict
    options: dict
    rows: dict = field(default_factory=dict)

    def optimize(self):
        return bl.optimize(self.posterior, bl.Mandate(**self.settings), **self.options)


def _format_percent(value):
    return f"{100 * value:.4f}%"


def _build_text_limits(rng, market):
    w0, groups = market.weights.to_numpy(), market.groups
    unit, g0, g1 = np.eye(len(w0)), *((groups.sector == g).to_numpy(float) for g in ("G0", "G1"))
    duration = groups.duration.to_numpy()
    cap = round(g0 @ w0 * rng.uniform(0.5, 1.3), 4)
    floor = round((unit[0] + g1) @ w0 * rng.uniform(0.5, 1.4), 4)
    band = round(rng.uniform(0.05, 1), 2)
    ratio = round(g0 @ w0 / (g1 @ w0) * rng.uniform(0.6, 1.2), 2)
    limits = {
        f"G0 <= {_format_percent(cap)}": (g0, -np.inf, cap),
        f"S0 + G1 >= {_format_percent(floor)}": (unit[0] + g1, floor, np.inf),
        f"G0 <= {ratio} * G1": (g0 - ratio * g1, -np.inf, 0),
        f"-{band} <= active duration <= {band}": (
            duration,
            duration @ w0 - band,
            duration @ w0 + band,
        ),
    }
    if market.factors is not None:
        beta = market.factors.exposures.F0.to_numpy()
        limits["active F0 <= 0.02"] = (beta, -np.inf, beta @ w0 + 0.02)
    return {text: row for text, row in limits.items() if rng.random() < 0.4}


def build_random_case(seed, max_asset_count=300):
    """Any mix of limits and objectives. About a fifth are impossible."""
    rng = np.random.default_rng(seed)
    n = int(np.exp(rng.uniform(np.log(2), np.log(max_asset_count + 1))))
    form = rng.choice(
        ["dense", "factor", "singular dense", "singular factor"], p=[0.4, 0.4, 0.1, 0.1]
    )
    market = build_random_market(rng, n, form)
    posterior = bl.blend(market, build_random_views(rng, market, int(rng.integers(1, 3 + n // 4))))
    w0, assets = market.weights.to_numpy(), market.assets
    held = w0 * rng.lognormal(0, 0.4, n) * (rng.random(n) > 0.1) + 1e-3 * (np.arange(n) == 0)
    some = assets[rng.random(n) < 0.5]
    choices = {
        "long_only": (0.3, False),
        "min_weight": (0.2, _format_percent(rng.uniform(-2, 0.6) / n)),
        "max_weight": (
            0.4,
            _format_percent(rng.uniform(0.9, 6) / n)
            if rng.random() < 0.7
            else dict.fromkeys(some, 1 / n),
        ),
        "max_active": (0.3, _format_percent(rng.uniform(0.3, 3) / n)),
        "group_active": (
            0.35,
            {c: rng.uniform(0, 0.08) for c in ["sector", "region"][: rng.integers(1, 3)]},
        ),
        "tracking_error": (0.35, rng.uniform(0.003, 0.05)),
        "turnover": (0.3, rng.uniform(0.02, 0.4)),
        "gross": (0.25, rng.uniform(0.98, 1.8)),
        "cash_bounds": (0.3, [(0, 0.1), (-0.2, 0.2), (0.02, 0.02), (None, None)][rng.integers(4)]),
        "cost": (
            0.35,
            rng.uniform(0, 0.005)
            if rng.random() < 0.5
            else pd.Series(rng.uniform(0, 0.01, n), assets),
        ),
        "holding_years": (0.2, rng.uniform(0.25, 3)),
    }
    settings = {key: value for key, (chance, value) in choices.items() if rng.random() < chance}
    rows = _build_text_limits(rng, market) if rng.random() < 0.5 else {}
    volatility = np.sqrt(w0 @ get_dense_covariance(market) @ w0) * rng.uniform(0.75, 1.6)
    objectives = [
        None,
        bl.MaxSharpe(),
        bl.MinVariance(),
        bl.TargetRisk(volatility),
        bl.Robust(rng.uniform(0.5, 0.8)),
    ]
    objective = objectives[rng.choice(5, p=[0.4, 0.15, 0.1, 0.2, 0.15])]
    if isinstance(objective, bl.MaxSharpe) and settings.get("cash_bounds") != (0.02, 0.02):
        settings.pop("cash_bounds", None)
    options = {
        "objective": objective,
        "holdings": pd.Series(held / held.sum(), assets),
        "predictive": rng.random() < 0.15,
    }
    return OptimizationCase(posterior, settings | {"limits": list(rows)}, options, rows)

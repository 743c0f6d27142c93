"""Random mandates with CVaR against the full linear program. BL_MANDATES=200 runs the full set."""

import os

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.problems import (
    OptimizationCase,
    build_random_case,
    build_random_market,
    build_random_views,
    get_dense_covariance,
)

pytestmark = pytest.mark.peer
MANDATE_COUNT = int(os.environ.get("BL_MANDATES", "30"))


def build_cvar_case(seed):
    """Return a random case on skewed scenarios with unequal probabilities, and with CVaR."""
    case, rng = build_random_case(seed, 25), np.random.default_rng([seed, 1])
    market, count = case.posterior.market, int(rng.integers(700, 1000))
    period, scale = [("year", 0.4), ("month", 12**-0.5)][rng.integers(2)]
    covariance = get_dense_covariance(market) + 1e-3 * np.eye(len(market.assets))
    shocks = rng.multivariate_normal(np.zeros(len(covariance)), covariance, count)
    shocks = shocks * rng.uniform(0.5, 1.5, (count, 1)) - 0.15 * (rng.random((count, 1)) < 0.05)
    probabilities = rng.uniform(0.2, 1.8, count)
    market = bl.Market.from_scenarios(
        pd.DataFrame(scale * shocks, columns=market.assets),
        market.weights,
        probabilities=probabilities / probabilities.sum(),
        period=period,
        groups=market.groups,
        risk_free="2%",
        risk_aversion=2.5,
    )
    case.posterior = bl.blend(market, build_random_views(rng, market, 2))
    case.rows.pop("active F0 <= 0.02", None)
    case.settings |= {"limits": list(case.rows), "cvar_level": rng.choice([0.8, 0.9, 0.95])}
    if isinstance(case.options["objective"], bl.TargetRisk):
        volatility = bl.optimize(bl.blend(market)).volatility
        case.options["objective"] = bl.TargetRisk(volatility * rng.uniform(0.9, 1.5))
    if rng.random() < 0.35:
        case.options["objective"] = bl.MinCVaR(case.settings["cvar_level"])
        if rng.random() < 0.8:
            return case
        case.options["objective"] = bl.MinCVaR(0.75)
    try:
        cvar = case.optimize().cvar
    except bl.Error:
        cvar = 0.2
    case.settings["cvar"] = min(abs(cvar) * rng.uniform(0.85, 1.02), 0.9)
    return case


def build_cvar_oracle(case):
    import cvxpy as cp

    from tests.optimization.oracle import Oracle

    returns = case.posterior.scenarios.to_numpy()
    probabilities = case.posterior.probabilities.to_numpy()
    years = {"year": 1, "month": 1 / 12}[case.posterior.scenario_period]

    def build_cvar(weights, level, scale=1):
        """Return the Rockafellar-Uryasev function, minimized by enumeration for fixed weights."""
        losses = -returns @ weights - 0.02 * years * (scale - cp.sum(weights))
        if not weights.is_constant():
            threshold = cp.Variable()
            return threshold + probabilities @ cp.pos(losses - threshold) / (1 - level)
        losses = losses.value
        excesses = np.maximum(losses - losses[:, None], 0)
        return cp.Constant(np.min(losses + excesses @ probabilities / (1 - level)))

    class CVaROracle(Oracle):
        def build_constraints(self, weights, scale=1, overrides=None):
            constraints = super().build_constraints(weights, scale, overrides)
            if "cvar" in (settings := case.settings | (overrides or {})):
                cvar = build_cvar(weights, settings["cvar_level"], scale)
                constraints["cvar"] = [cvar - scale * settings["cvar"]]
            return constraints

        def build_objective(self, weights):
            if not isinstance(self.objective, bl.MinCVaR):
                return super().build_objective(weights)
            cost = cp.sum(cp.multiply(self.cost, cp.abs(weights - self.holdings)))
            return -build_cvar(weights, self.objective.level) - years * cost

    return CVaROracle(case)


@pytest.mark.parametrize("seed", range(MANDATE_COUNT))
def test_random_mandate_with_cvar_matches_oracle(seed):
    from tests.optimization.test_against_cvxpy import assert_matches_oracle

    case = build_cvar_case(seed)
    assert_matches_oracle(case, build_cvar_oracle(case))


# At these seeds Clarabel's multipliers pass verification only at CVAR_OPTIMALITY_TOLERANCE.
@pytest.mark.parametrize("seed", [46, 53, 73, 95, 101, 103, 139, 143])
def test_min_cvar_under_tracking_error_matches_oracle(seed):
    from tests.optimization.test_against_cvxpy import assert_matches_oracle

    rng = np.random.default_rng(seed)
    asset_count, form = int(rng.integers(3, 25)), rng.choice(["dense", "factor", "singular dense"])
    market = build_random_market(rng, asset_count, form, scenario_count=1500)
    posterior = bl.blend(market, build_random_views(rng, market, 2))
    settings = {
        "tracking_error": rng.uniform(0.002, 0.05),
        "long_only": bool(rng.random() < 0.7),
        "cash_bounds": (0, rng.choice([0, 0.2, 1])),
    }
    options = {"objective": bl.MinCVaR(), "holdings": market.weights, "predictive": False}
    case = OptimizationCase(posterior, settings, options)
    assert_matches_oracle(case, build_cvar_oracle(case))

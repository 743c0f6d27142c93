"""`max_names` and `min_position`, through the public interface."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blacklitterman as bl
from blacklitterman.solvers.cardinality import solver as search
from tests import simulated
from tests.problems import build_random_market, build_random_views

MARKET = build_random_market(np.random.default_rng(2), 10)
POSTERIOR = bl.blend(MARKET, ["S0 beats S1 by 5%", "S2 beats S3 by 3%"])
MANDATE = bl.Mandate(max_names=4, min_position="10%")


def build_large_posterior(form="factor", asset_count=200, seed=0):
    rng = np.random.default_rng(seed)
    market = build_random_market(rng, asset_count, form)
    return bl.blend(market, build_random_views(rng, market, 5, spread=0.01))


def compute_utility(posterior, weights):
    variance = posterior.market._core.covariance.compute_variance(weights.to_numpy())
    return posterior.excess_returns @ weights - posterior.market.risk_aversion / 2 * variance


def assert_positions(weights, max_names, min_position):
    sizes = np.abs(np.asarray(weights))
    assert (sizes > 0).sum(axis=-1).max() <= max_names
    assert sizes[sizes > 0].min() >= min_position - 1e-9


@pytest.mark.parametrize(
    "options", [{"max_names": 0}, {"max_names": 2.5}, {"max_names": True}, {"min_position": 0.5}]
)
def test_invalid_value_names_the_keyword(options):
    with pytest.raises(bl.InputError, match=f"mandate.{next(iter(options))}"):
        bl.Mandate(**options)


def test_loose_limits_give_the_benchmark():
    portfolio = bl.optimize(bl.blend(MARKET, []), bl.Mandate(max_names=10, min_position="1bp"))
    assert_allclose(portfolio.weights, MARKET.weights, atol=1e-12)
    assert portfolio.optimality_gap == bl.optimize(POSTERIOR).optimality_gap == 0


@pytest.mark.parametrize("objective", [bl.MaxSharpe(), bl.TargetReturn("5%"), bl.MinCVaR()])
def test_unsupported_objective_is_an_error(objective):
    with pytest.raises(bl.InputError, match="does not support max_names"):
        bl.optimize(POSTERIOR, MANDATE, objective=objective)


def test_frontier_is_an_error():
    with pytest.raises(bl.InputError, match="max_names and min_position are not convex"):
        bl.frontier(POSTERIOR, MANDATE)


@pytest.mark.parametrize("seed", range(5))
def test_gap_on_a_factor_model_is_within_two_percent(seed):
    posterior = build_large_posterior(seed=seed)
    portfolio, repeated = (
        bl.optimize(posterior, bl.Mandate(max_names=25, min_position="1%")) for _ in range(2)
    )
    assert_positions(portfolio.weights, 25, 0.01)
    assert_array_equal(portfolio.weights, repeated.weights)
    assert portfolio.optimality_gap <= 0.02 * compute_utility(posterior, portfolio.weights)


@pytest.mark.parametrize("form", ["factor", "dense", "singular factor"])
def test_every_limit_holds_together(form):
    posterior = build_large_posterior(form)
    holdings = bl.optimize(build_large_posterior(form), bl.Mandate(max_names=45)).weights
    mandate = bl.Mandate(
        long_only=False,
        gross="120%",
        max_names=30,
        min_position="1%",
        group_active={"sector": "1%"},
        tracking_error="3.5%",
        turnover="30%",
        cost="10bp",
    )
    portfolio = bl.optimize(posterior, mandate, holdings=holdings)
    assert_positions(portfolio.weights, 30, 0.01)
    assert portfolio.tilts.groupby(posterior.market.groups.sector).sum().abs().max() <= 0.01 + 1e-9
    assert portfolio.tracking_error <= 0.035 + 1e-9
    assert portfolio.turnover <= 0.3 + 1e-9
    assert portfolio.gross <= 1.2 + 1e-9


def test_cvar_limit_holds():
    posterior = build_large_posterior(asset_count=14)
    limit = 0.95 * bl.optimize(posterior, bl.Mandate(max_names=3)).cvar
    portfolio = bl.optimize(posterior, bl.Mandate(max_names=3, cvar=limit))
    assert_positions(portfolio.weights, 3, 0)
    assert portfolio.cvar <= limit + 1e-9


@pytest.mark.parametrize(
    ("options", "expected_limits"),
    [
        ({"max_weight": "4%"}, {"max_weight", "max_names"}),
        ({"tracking_error": "1.5%"}, {"tracking_error", "max_names"}),
        ({"turnover": "10%"}, {"turnover", "max_names"}),
    ],
)
def test_proven_infeasibility_has_a_remedy_that_works(options, expected_limits):
    posterior = build_large_posterior(asset_count=80)
    holdings = posterior.market.weights
    with pytest.raises(bl.InfeasibleError, match="proven") as raised:
        bl.optimize(posterior, bl.Mandate(max_names=20, **options), holdings=holdings)
    assert set(raised.value.limits) - {"cash_bounds", "long_only"} == expected_limits
    assert set(raised.value.remedies) == expected_limits - {"max_weight"}
    for keyword, value in raised.value.remedies.items():
        mandate = bl.Mandate(**{"max_names": 20, **options, keyword: value})
        portfolio = bl.optimize(posterior, mandate, holdings=holdings)
        assert_positions(portfolio.weights, mandate.max_names, 0)


def test_unproven_failure_is_not_reported_as_infeasible(monkeypatch):
    # Above 150 dense assets the bound is the convex relaxation, which is feasible here.
    posterior = build_large_posterior("dense", 160)
    monkeypatch.setattr(search, "_MAX_SOLVE_COUNT", 20)
    with pytest.raises(bl.SolverError, match="not proven that none exists"):
        bl.optimize(posterior, bl.Mandate(max_names=5, tracking_error="2%"))


def test_explanation_sums_to_the_tilts():
    portfolio = bl.optimize(POSTERIOR, MANDATE)
    explanation = bl.explain(portfolio)
    assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, atol=1e-9)
    assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts, atol=1e-7)
    limit = explanation.limits.loc["max_names"]
    assert (limit["value"], limit["binds"]) == (4, True)
    assert np.isnan(limit["price"])


def test_draws_and_dial_meet_the_limits():
    portfolio = bl.optimize(POSTERIOR, MANDATE)
    assert_positions(bl.sample(portfolio, 10, seed=0).weights, 4, 0.1)
    dial = bl.confidence_dial(portfolio, None, [0, 0.5, 0.9])
    assert_positions((dial + MARKET.weights).round(12), 4, 0.1)


def test_names_are_kept_if_a_change_gains_less_than_it_costs():
    posterior = build_large_posterior()
    holdings = bl.optimize(bl.blend(posterior.market, []), bl.Mandate(max_names=25)).weights
    free = bl.optimize(posterior, bl.Mandate(max_names=25), holdings=holdings)
    costly = bl.optimize(posterior, bl.Mandate(max_names=25, cost="1%"), holdings=holdings)
    assert ((free.weights > 0) != (holdings > 0)).any()
    assert_array_equal(costly.weights > 0, holdings > 0)


def test_first_rebalance_is_exempt_from_turnover():
    prices = simulated.simulate_prices(400, 8)
    mandate = bl.Mandate(max_names=3, min_position="10%", turnover="5%", cost="10bp")
    result = bl.backtest(prices, "equal", mandate=mandate, window="1y")
    assert_positions(result.weights, 3, 0.1)
    turnover = pd.Series(result.rebalances["turnover"])
    assert turnover.iloc[0] > 0.5
    assert turnover.iloc[1:].max() <= 0.05 + 1e-9

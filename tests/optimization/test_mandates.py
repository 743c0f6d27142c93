"""Constraints, objectives and the frontier, on cases with known solutions."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from benchmarks import workloads
from tests.problems import build_random_market, build_random_views, get_dense_covariance

HOLDINGS = {"A": 0.8, "B": 0.1, "C": 0.1}


@pytest.fixture
def posterior(covariance):
    groups = pd.DataFrame(
        {"class": ["Equity", "Equity", "Bonds"], "duration": [0, 0.5, 7]}, list("ABC")
    )
    return bl.blend(
        bl.Market(
            covariance, {"A": 5, "B": 3, "C": 2}, groups=groups, risk_free=0, risk_aversion=2.5
        ),
        "A returns 10%",
    )


def optimize_portfolio(posterior, objective=None, holdings=None, **settings):
    return bl.optimize(posterior, bl.Mandate(**settings), objective=objective, holdings=holdings)


@pytest.mark.parametrize(
    "limit",
    [
        "A <= 2 * B",
        "2*B >= A",
        "A - 2 * B <= 0",
        "-A + 200% * B ≥ 0",
        "A = 2 × B",
        bl.Limit.on({"A": 1, "B": -2}, upper=0),
    ],
)
def test_equivalent_ratio_limits_give_equal_weights(posterior, limit):
    assert_allclose(
        optimize_portfolio(posterior, limits=[limit]).weights,
        [0.645242, 0.322621, 0.032136],
        rtol=0,
        atol=5e-7,
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"limits": ["Bonds >= 15%"]},
        {"limits": ["15% <= Bonds <= 0.5"]},
        {"limits": ["(A, B) <= 85%"]},
        {"limits": ["active A + B <= 5%"]},
        {"limits": ["active class:Bonds >= -500bp"]},
        {"limits": [bl.Limit.on({"Equity": 1}, upper="5%", active=True)]},
        {"group_active": {"class": "5%"}},
        {"group_active": {"class": {"Bonds": "5%"}}},
        {"max_active": {"C": "5%"}},
        {"min_weight": pd.Series({"C": 0.15})},
    ],
)
def test_equivalent_constraints_give_equal_weights(posterior, settings):
    # With C at 15%, utility is quadratic in the weight of A.
    expected_weight = (0.08 - 0.039375 + 2.5 * (0.85 * 0.0105 + 0.15 * 0.001)) / (2.5 * 0.0385)
    assert_allclose(
        optimize_portfolio(posterior, **settings).weights,
        [expected_weight, 0.85 - expected_weight, 0.15],
        atol=1e-12,
    )


def test_limit_on_numeric_column(posterior):
    assert optimize_portfolio(posterior, limits=["duration >= 2"]).weights @ [
        0,
        0.5,
        7,
    ] == pytest.approx(2)


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"limits": ["Equty <= 10%"]}, "Did you mean 'Equity'"),
        ({"limits": ["A <= 2 * Bond"]}, "Did you mean 'Bonds'"),
        ({"limits": [bl.Limit.on({"Bond": 1}, upper=0)]}, "Did you mean 'Bonds'"),
        ({"limits": [bl.Limit.on({"Bonds": 1}, upper=10)]}, '"10%"'),
        ({"limits": ["A 10%"]}, "needs <="),
        ({"limits": ["5% <= A >= 1%"]}, "same direction"),
        ({"limits": ["A <= A"]}, "no weight"),
        ({"group_active": {"clas": "5%"}}, "Did you mean 'class'"),
        ({"group_active": {"class": {"Bond": "5%"}}}, "Did you mean 'Bonds'"),
        ({"group_active": "5%"}, "name the classification"),
        ({"max_weight": {"AA": "5%"}}, "Did you mean 'A'"),
        ({"turnover": "5%"}, "Give holdings"),
        ({"cost": "5bp"}, "Give holdings"),
        ({"cost": {"A": "5bp"}, "holdings": HOLDINGS}, "B and C are in the market"),
        ({"holdings": {"A": 80, "B": 20}}, "add up to 100"),
        ({"holdings": {"A": 0.8, "Z": 0.2}}, "'Z' is not in the market"),
        ({"tracking_error": "-1%"}, "zero or more"),
        ({"cash_bounds": ("5%", 0)}, "lower bound must come first"),
        ({"long_only": "false"}, "true or false"),
        ({"objective": "max_sharpe"}, "not an objective"),
        ({"objective": bl.MaxSharpe(), "cash_bounds": (0, 0.1)}, "needs cash fixed"),
    ],
)
def test_invalid_setting_is_rejected(posterior, settings, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        optimize_portfolio(posterior, **settings)


def test_max_weights_below_budget_are_infeasible(posterior):
    with pytest.raises(bl.InfeasibleError, match=r"total 90%(.|\n)*max_weight = 33.4%") as exc_info:
        optimize_portfolio(posterior, max_weight="30%", tracking_error="50%")
    assert set(exc_info.value.limits) == {"cash_bounds", "max_weight"}
    for key, value in exc_info.value.remedies.items():
        assert (
            optimize_portfolio(posterior, **{"max_weight": "30%", key: value}).weights.max()
            <= 0.334
        )


def test_minimal_infeasible_subset_is_reported(posterior):
    limits = ["A >= 40%", "B >= 40%", "C >= 40%", "Bonds <= 30%"]
    for ordered_limits in (limits, limits[::-1]):
        with pytest.raises(bl.InfeasibleError) as exc_info:
            optimize_portfolio(posterior, limits=ordered_limits)
        assert set(exc_info.value.limits) == {"C >= 40%", "Bonds <= 30%"}
        assert exc_info.value.remedies == {"C >= 40%": "C >= 20%"}


def test_initial_holdings_may_violate_constraint(posterior):
    assert optimize_portfolio(
        posterior, None, HOLDINGS, max_weight="60%", turnover="20%"
    ).turnover == pytest.approx(0.2)
    with pytest.raises(bl.InfeasibleError, match="turnover = 20%"):
        optimize_portfolio(posterior, None, HOLDINGS, max_weight="60%", turnover="15%")


def test_single_point_feasible_set(posterior):
    assert_allclose(optimize_portfolio(posterior, max_weight=1 / 3).weights, 1 / 3)
    assert_allclose(
        optimize_portfolio(posterior, None, HOLDINGS, turnover=0).weights, list(HOLDINGS.values())
    )
    for key in ("tracking_error", "max_active"):
        assert not optimize_portfolio(posterior, **{key: 0}).tilts.any()


def test_cost_is_amortized_over_holding_period(posterior):
    """When every asset is bought, a cost equals a reduction of the expected return."""
    settings = {"long_only": False, "cash_bounds": (None, None), "cost": "40bp", "holding_years": 2}
    weights = optimize_portfolio(posterior, None, {}, **settings).weights
    assert_allclose(
        weights,
        np.linalg.solve(
            2.5 * get_dense_covariance(posterior.market), posterior.excess_returns - 0.002
        ),
    )


def test_summary_prints_cost_in_basis_points(posterior):
    assert "cost = 25bp" in str(optimize_portfolio(posterior, None, HOLDINGS, cost=0.0025)).replace(
        "\n", " "
    )


def test_mandate_round_trips_through_replace_and_repr():
    mandate = bl.Mandate(long_only=False, max_weight="150%", cash_bounds=(None, "5%"))
    assert replace(mandate, gross=2).max_weight == 1.5
    assert eval(
        repr(bl.Mandate(max_weight="35%")), vars(bl) | {"Mandate": bl.Mandate}
    ) == bl.Mandate(max_weight=0.35)


def test_objectives_match_closed_forms(posterior):
    covariance, mean = get_dense_covariance(posterior.market), posterior.excess_returns.to_numpy()
    tangency, min_variance = (
        np.linalg.solve(covariance, mean),
        np.linalg.solve(covariance, np.ones(3)),
    )
    assert_allclose(
        optimize_portfolio(posterior, bl.MaxSharpe()).weights, tangency / tangency.sum(), atol=1e-9
    )
    assert_allclose(
        optimize_portfolio(posterior, bl.MinVariance()).weights, min_variance / min_variance.sum()
    )
    levered = bl.optimize(posterior, bl.Mandate.unconstrained(), objective=bl.TargetRisk("30%"))
    assert_allclose(levered.weights, 0.3 * tangency / np.sqrt(tangency @ mean), atol=1e-9)


def test_unattainable_target_risk(posterior):
    below_target = optimize_portfolio(posterior, bl.TargetRisk("50%"))
    assert_allclose(below_target.weights, [1, 0, 0], rtol=1e-13)
    assert "below the target" in below_target.notes[0]
    with pytest.raises(bl.InfeasibleError) as exc_info:
        optimize_portfolio(posterior, bl.TargetRisk("5%"))
    min_volatility = np.linalg.inv(get_dense_covariance(posterior.market)).sum() ** -0.5
    assert min_volatility <= exc_info.value.remedies["TargetRisk"] < min_volatility + 1e-4
    assert exc_info.value.remedies["cash_bounds"] == (
        0,
        pytest.approx(1 - 0.05 / min_volatility, abs=1e-3),
    )


def test_undefined_max_sharpe_is_rejected(market):
    negative_posterior = bl.blend(
        market, [bl.View(f"{name} returns -5%", confidence=1) for name in "ABC"]
    )
    with pytest.raises(bl.InputError, match="beat cash"):
        optimize_portfolio(negative_posterior, bl.MaxSharpe())
    mixed_posterior = bl.blend(market, [bl.View("C returns -5%", confidence=1)])
    with pytest.raises(bl.InputError, match="is unbounded"):
        optimize_portfolio(mixed_posterior, bl.MaxSharpe(), long_only=False)


def test_robust_converges_to_benchmark(posterior):
    tracking_errors = [
        optimize_portfolio(posterior, bl.Robust(p)).tracking_error for p in (0.5, 0.55, 0.6, 0.9)
    ]
    assert tracking_errors[0] == pytest.approx(optimize_portfolio(posterior).tracking_error)
    assert tracking_errors[0] > tracking_errors[1] > tracking_errors[2] > tracking_errors[3] == 0
    assert (
        not optimize_portfolio(bl.blend(posterior.market), bl.Robust(0.6))
        .tilts.abs()
        .gt(1e-12)
        .any()
    )
    # Unconstrained, the tilt is zero once κ reaches the mean shift over its stdev, 2% / √0.001.
    untilted = bl.optimize(posterior, bl.Mandate.unconstrained(), objective=bl.Robust(0.9))
    assert "The largest p that still tilts is 0.736." in untilted.notes[0]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_weight": "20%", "tracking_error": "4%"},
        {"long_only": False},
        {"cost": "50bp", "turnover": "30%"},
    ],
)
def test_frontier_points_are_efficient(settings):
    rng = np.random.default_rng(1)
    market = build_random_market(rng, 12)
    posterior, mandate = (
        bl.blend(market, build_random_views(rng, market, 4)),
        bl.Mandate(**settings),
    )
    frontier = bl.frontier(posterior, mandate, points=9, holdings=market.weights)
    summary = frontier.summary()
    assert frontier.weights.shape == (9, 12)
    assert summary.volatility[0] == pytest.approx(
        optimize_portfolio(posterior, bl.MinVariance(), market.weights, **settings).volatility
    )
    assert_allclose(np.diff(summary.volatility, 2), 0, atol=1e-9)
    assert (np.diff(summary.net_return, 2) < 0).all()
    for point in frontier[1:]:
        expected = optimize_portfolio(posterior, point.objective, market.weights, **settings)
        assert point.excess_return == pytest.approx(expected.excess_return, abs=1e-8)


def test_large_factor_model_is_not_densified():
    tracemalloc.start()
    market = workloads.simulate_market(100_000, 50, dense=False)
    alphas = pd.Series(np.random.default_rng(0).normal(0, 1e-3, 100_000), market.assets)
    portfolio = optimize_portfolio(
        bl.blend(market, [bl.View.alphas(alphas), "F20 returns 1%"]), max_weight="1%"
    )
    tilts = bl.explain(portfolio).weights.sum(axis=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(tilts, portfolio.tilts, atol=1e-8)
    assert portfolio.weights.min() == 0
    assert peak_bytes < 2**30

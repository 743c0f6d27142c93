"""Bounds, preferences and rankings: the posterior mode, the default margin, and their limits."""

from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests.problems import build_random_market, build_random_views, get_dense_covariance

FUND_WEIGHTS = {
    "SPY": 42,
    "QQQ": 9,
    "IWM": 9,
    "IEF": 18.7,
    "TIP": 10.2,
    "TLT": 5.1,
    "GLD": 4,
    "DBC": 2,
}
ORDINAL_VIEWS = [
    "S0 returns at least 60% over cash",
    "S0 returns at most -20%",
    "S0 beats S1",
    "S1 beats S0",
    "S0 > S1 > S2 > S3",
    "overweight S2",
    "strongly underweight G1",
    "slightly prefer S3 to (S0, S1)",
]
SEEDS = st.integers(0, 2**32)
FORMS = st.sampled_from(["dense", "factor"])


def compute_tilts(market, views):
    return bl.optimize(bl.blend(market, views), bl.Mandate.unconstrained()).tilts


def solve_mode_by_enumeration(market, picks, targets, confidences, equality_count):
    """Return the posterior mean for the active set that satisfies the optimality conditions."""
    covariance, prior = get_dense_covariance(market), market.equilibrium.to_numpy()
    variances = picks @ covariance @ picks.T
    innovation_covariance = variances + np.diag(variances.diagonal() * (1 / confidences - 1))
    innovation, bounds = targets - picks @ prior, range(equality_count, len(targets))
    for count in range(len(bounds) + 1):
        for binding in combinations(bounds, count):
            rows, z = [*range(equality_count), *binding], np.zeros(len(targets))
            z[rows] = np.linalg.solve(innovation_covariance[np.ix_(rows, rows)], innovation[rows])
            slack = (innovation_covariance @ z - innovation)[equality_count:]
            if (z[equality_count:] >= 0).all() and (slack >= -1e-12).all():
                return prior + covariance @ picks.T @ z
    raise AssertionError("no active set is optimal")


@pytest.fixture(scope="module")
def funds(real_data):
    prices = bl.read_prices(real_data / "multi_asset_etf_daily_prices.csv").loc[:"2024"]
    return bl.Market.from_prices(prices, FUND_WEIGHTS, risk_free="4%")


@given(SEEDS, FORMS)
def test_posterior_mode_matches_enumeration_of_active_sets(seed, form):
    rng = np.random.default_rng(seed)
    market = build_random_market(rng, 7, form)
    pairs = [rng.choice(7, 2, replace=False) for _ in range(7)]
    picks = np.array([np.eye(7)[a] - np.eye(7)[b] for a, b in pairs])
    targets, confidences = rng.normal(0, 0.04, 7).round(6), rng.uniform(0.1, 0.95, 7)
    views = [
        bl.View(f"S{a} beats S{b} by {'at least ' * (k >= 2)}{100 * target:.4f}%", confidence=c)
        for k, ((a, b), target, c) in enumerate(zip(pairs, targets, confidences, strict=True))
    ]
    expected = solve_mode_by_enumeration(market, picks, targets, confidences, equality_count=2)
    assert_allclose(bl.blend(market, views).excess_returns, expected, atol=1e-10)
    assert_allclose(bl.blend(market, views[::-1]).excess_returns, expected, atol=1e-10)


@given(SEEDS, FORMS, st.sampled_from(ORDINAL_VIEWS))
def test_tilt_vanishes_with_confidence(seed, form, text):
    market = build_random_market(np.random.default_rng(seed), 6, form)
    sizes = [
        compute_tilts(market, bl.View(text, confidence=c)).abs().max() for c in (1e-3, 1e-6, 0)
    ]
    assert sizes[1] == pytest.approx(sizes[0] / 1000, rel=0.02)
    assert sizes[2] == 0


@given(SEEDS, st.sampled_from(ORDINAL_VIEWS))
def test_tilt_does_not_depend_on_tau(seed, text):
    tilts = [
        compute_tilts(build_random_market(np.random.default_rng(seed), 6, tau=tau), text)
        for tau in (0.01, 2.0)
    ]
    assert_allclose(*tilts, atol=1e-10)


@given(SEEDS, FORMS, st.sampled_from([0.3, 1.0]))
def test_slack_bound_changes_nothing(seed, form, confidence):
    rng = np.random.default_rng(seed)
    market = build_random_market(rng, 6, form)
    views = build_random_views(rng, market, 2)
    expected = bl.blend(market, views)
    floor = 100 * expected.excess_returns["S0"] - 0.1
    bound = bl.View(f"S0 returns at least {floor:.4f}% over cash", confidence=confidence)
    actual = bl.blend(market, [*views, bound])
    assert_allclose(actual.excess_returns, expected.excess_returns, atol=1e-14)
    assert_allclose(actual.mean_covariance, expected.mean_covariance, atol=1e-14)
    assert any("has no effect" in note for note in actual.notes)


@given(SEEDS, FORMS, st.sampled_from(["overweight S0", "underweight G1", "prefer S2 to S4"]))
def test_preference_is_modest_and_scales_with_its_adverb(seed, form, text):
    market = build_random_market(np.random.default_rng(seed), 8, form)
    tilts = compute_tilts(market, text)
    tracking_error = (tilts @ get_dense_covariance(market) @ tilts) ** 0.5
    usage = max(tilts.abs().max() / 0.05, tracking_error * market.risk_aversion / 0.025)
    assert usage == pytest.approx(1)
    assert_allclose(compute_tilts(market, f"slightly {text}"), tilts / 2, atol=1e-12)
    assert_allclose(compute_tilts(market, f"Strongly {text}"), tilts * 2, atol=1e-12)


def test_overweight_is_funded_pro_rata(market):
    tilts = compute_tilts(market, "overweight A")
    assert_allclose(tilts, [0.05, -0.03, -0.02], atol=1e-12)
    assert_allclose(compute_tilts(market, "underweight A"), -tilts, atol=1e-12)


@pytest.mark.parametrize(
    ("bound", "point"),
    [
        ("A returns at least 12%", "A returns 12%"),
        ("A returns at most 2%", "A returns 2%"),
        ("C beats A", "C beats A by 0%"),
        ("A trails cash", "A returns 0% over cash"),
    ],
)
def test_binding_bound_acts_as_the_view_at_its_bound(market, bound, point):
    actual, expected = bl.blend(market, bound), bl.blend(market, point)
    assert_allclose(actual.excess_returns, expected.excess_returns, atol=1e-15)
    assert_allclose(actual.mean_covariance, expected.mean_covariance, atol=1e-15)
    portfolios = [bl.optimize(posterior) for posterior in (actual, expected)]
    assert_allclose(*(bl.confidence_dial(portfolio) for portfolio in portfolios), atol=1e-9)
    means = [bl.sample(portfolio, 20_000, seed=0).returns.mean() for portfolio in portfolios]
    # Four standard errors of the difference of two means.
    assert_allclose(*means, atol=4 * (2 * expected.mean_covariance.max().max() / 20_000) ** 0.5)


def test_ranking_that_equilibrium_meets_is_a_preference_on_normal_scores(market):
    scores = pd.Series([NormalDist().inv_cdf(p) for p in (5 / 6, 1 / 2, 1 / 6)], list("ABC"))
    tilts = compute_tilts(market, "A > B > C")
    assert_allclose(tilts / tilts["A"], scores / scores["A"], atol=1e-12)
    assert_allclose(tilts, compute_tilts(market, "prefer A to C"), atol=1e-12)
    assert_allclose(tilts, compute_tilts(market, "C < B < A"), atol=1e-12)


def test_certain_ranking_holds(market):
    returns = bl.blend(market, bl.View("C > A > B", confidence=1)).excess_returns
    assert returns["C"] >= returns["A"] - 1e-12 >= returns["B"] - 2e-12


@pytest.mark.parametrize("text", ["C beats A", "C > A > B"])
def test_order_against_equilibrium_shows_both_spreads_and_offers_a_preference(market, text):
    (note,) = bl.blend(market, text).notes
    spread = market.equilibrium["A"] - market.equilibrium["C"]
    assert f"C trails A by {spread:.1%}" in note
    assert "spread of 0%" in note
    assert "'prefer C to A'" in note


@pytest.mark.parametrize(
    "texts",
    [
        ["A returns at least 9%", "A returns at most 8%"],
        ["A returns 5%", "A returns at least 6%"],
        ["A > B > C", "C beats A by at least 1%"],
    ],
)
def test_contradictory_certain_bounds_are_named(market, texts):
    views = [bl.View(text, confidence=1) for text in texts]
    with pytest.raises(bl.InputError, match="cannot all hold") as caught:
        bl.blend(market, [*views, "B returns 4%"])
    assert all(repr(text) in caught.value.message for text in texts)
    assert "B returns 4%" not in caught.value.message


def test_certain_bounds_may_touch(market):
    views = [bl.View(f"A returns at {side} 9%", confidence=1) for side in ("least", "most")]
    assert bl.blend(market, views).excess_returns["A"] == pytest.approx(0.09)


@pytest.mark.parametrize("text", ["A beats B by 9%", "B returns at least 9%", "prefer B to A"])
def test_view_that_certain_views_override_is_reported_as_without_effect(market, text):
    certain = [bl.View(f"{name} returns 5%", confidence=1) for name in "AB"]
    if text.startswith("prefer"):
        certain[0] = bl.View("A returns 15%", confidence=1)
    posterior = bl.blend(market, [*certain, text])
    explanation = bl.explain(bl.optimize(posterior))
    assert explanation.views.loc[text, "stance"] == "no effect"
    assert not explanation.weights[text].any()
    assert posterior.notes[0].startswith(f"{text!r} has no effect: views at 100% confidence")


@pytest.mark.parametrize("text", ["overweight market", "prefer A to A", "A > B > A", "cash > cash"])
def test_view_whose_sides_cancel_is_rejected(market, text):
    with pytest.raises(bl.InputError, match="cancel"):
        bl.blend(market, text)


@pytest.mark.parametrize("fund", ["IWM", "QQQ"])
def test_real_funds_tilt_five_points(funds, fund):
    for confidence, expected in (("50%", 0.05), ("1%", 0.001)):
        view = bl.View(f"{fund} beats SPY", confidence=confidence)
        tilts = bl.optimize(bl.blend(funds, view)).tilts
        assert_allclose(tilts[[fund, "SPY"]], [expected, -expected], atol=1e-9)


def test_real_floor_below_equilibrium_gives_the_benchmark(funds):
    portfolio = bl.optimize(bl.blend(funds, "SPY returns at least 5%"))
    assert not portfolio.tilts.any()
    assert "has no effect: equilibrium already meets it" in portfolio.notes[0]

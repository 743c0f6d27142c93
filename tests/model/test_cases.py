"""Expected results and errors for inputs that are commonly misinterpreted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl

WEIGHTS = {"A": 0.5, "B": 0.3, "C": 0.2}
EQUILIBRIUM_RETURNS, POSTERIOR_RETURNS = [0.06, 0.033375, 0.00975], [0.08, 0.039375, 0.01075]
UNCONSTRAINED = bl.Mandate.unconstrained()


def compute_returns(market, *views):
    return bl.blend(market, views).excess_returns[["A", "B", "C"]]


def compute_weights(market, *views, mandate=UNCONSTRAINED, **options):
    return bl.optimize(bl.blend(market, views), mandate, **options).weights[["A", "B", "C"]]


def test_absolute_view_matches_hand_calculation(market):
    assert_allclose(market.equilibrium, EQUILIBRIUM_RETURNS)
    assert_allclose(compute_returns(market, "A returns 10%"), POSTERIOR_RETURNS)
    assert_allclose(compute_weights(market, "A returns 10%"), [0.7, 0.3, 0.2])


def test_returns_are_invariant_to_label_order(covariance):
    shuffled = covariance.loc[["C", "A", "B"], ["B", "C", "A"]]
    market = bl.Market(
        shuffled, pd.Series(WEIGHTS)[["B", "A", "C"]], risk_free=0, risk_aversion=2.5
    )
    assert_allclose(compute_returns(market, "A returns 10%"), POSTERIOR_RETURNS)


@pytest.mark.parametrize("caps", [(500, 300, 200), (50, 30, 20), ("50%", "30%", "20%")])
def test_returns_are_invariant_to_cap_scale(covariance, caps):
    market = bl.Market(
        covariance, dict(zip("ABC", caps, strict=True)), risk_free=0, risk_aversion=2.5
    )
    assert_allclose(compute_returns(market, "A returns 10%"), POSTERIOR_RETURNS)


@pytest.mark.parametrize(
    "caps",
    [
        {"A": 5, "B": 3},
        {"A": 5, "B": 3, "C": np.nan},
        {"A": 5, "B": 3, "C": None},
        {"A": 5, "B": 3, "C": -1},
        {"A": 5, "B": 3, "C": np.inf},
        {"A": "50%", "B": "30%", "C": 20},
        pd.Series([5, 3, 1, 1], list("ABCC")),
    ],
)
def test_invalid_cap_error_names_asset(covariance, caps):
    with pytest.raises(bl.InputError, match=r"\bC\b"):
        bl.Market(covariance, caps)


def test_unlabeled_inputs_are_rejected(covariance):
    with pytest.raises(bl.InputError, match="by name"):
        bl.Market(covariance, [0.5, 0.3, 0.2])
    with pytest.raises(bl.InputError, match="by name"):
        bl.Market(covariance.to_numpy(), WEIGHTS)


def test_total_return_view_subtracts_risk_free_rate(covariance):
    market = bl.Market(covariance, WEIGHTS, risk_free="3%", risk_aversion=2.5)
    assert_allclose(bl.blend(market, "A returns 10%").total_returns, [0.095, 0.064875, 0.04])
    assert_allclose(compute_weights(market, "A returns 10%"), [0.55, 0.3, 0.2])


def test_total_return_requires_risk_free_rate(covariance):
    market = bl.Market(covariance, WEIGHTS, risk_aversion=2.5)
    with pytest.raises(bl.InputError, match=r"risk_free.*over cash"):
        bl.blend(market, "A returns 10%")
    with pytest.raises(bl.InputError, match="risk_free"):
        bl.blend(market).total_returns  # noqa: B018
    assert_allclose(compute_returns(market, "A returns 10% over cash"), POSTERIOR_RETURNS)


@pytest.mark.parametrize("risk_free", [None, 0, "5%", -0.005])
@pytest.mark.parametrize("mandate", [UNCONSTRAINED, bl.Mandate()])
def test_no_views_returns_benchmark(covariance, risk_free, mandate):
    market = bl.Market(covariance, WEIGHTS, risk_free=risk_free, risk_aversion=2.5)
    assert_allclose(compute_returns(market), EQUILIBRIUM_RETURNS, rtol=1e-14)
    assert compute_weights(market, mandate=mandate).tolist() == [0.5, 0.3, 0.2]


@pytest.mark.parametrize(
    ("equivalent_values", "expected"),
    [
        ((1, 1.0, "100%", "1"), 0.10),
        ((0.75, "75%", "0.75", "7500bp"), 0.09),
        ((0, 0.0, "0%"), 0.06),
    ],
)
def test_confidence_interpolates_between_prior_and_view(market, equivalent_values, expected):
    for confidence in equivalent_values:
        view = bl.View("A returns 10%", confidence=confidence)
        assert compute_returns(market, view)["A"] == pytest.approx(expected, abs=1e-15)


def test_full_confidence_views_must_be_consistent(market):
    def build_certain_views(last_margin):
        texts = ["A beats B by 2%", "B beats C by 2%", f"A beats C by {last_margin}"]
        return ["C returns 1%", *(bl.View(text, confidence=1) for text in texts)]

    expected_message = (
        "^views: 'A beats B by 2%', 'B beats C by 2%' and 'A beats C by 1%' are certain"
    )
    with pytest.raises(bl.InputError, match=expected_message):
        bl.blend(market, build_certain_views("1%"))
    assert_allclose(np.diff(compute_returns(market, *build_certain_views("4%"))), [-0.02, -0.02])


def test_unconstrained_weights_are_never_rescaled(market):
    portfolio = bl.optimize(bl.blend(market, "A returns -20%"), UNCONSTRAINED)
    assert_allclose(portfolio.weights, [-0.8, 0.3, 0.2])
    assert portfolio.cash == pytest.approx(1.3)
    assert "no active limit" in portfolio.notes[0]


def test_default_mandate_is_long_only(market):
    actual = compute_weights(market, "A returns -10%", mandate=bl.Mandate())
    assert_allclose(actual, [0, 0.318868, 0.681132], rtol=0, atol=5e-7)
    assert actual["A"] == 0


def test_views_on_correlated_assets_interact(market):
    assert compute_returns(market, "A returns 20%", "B returns 4%")["B"] == pytest.approx(
        0.047487, abs=5e-7
    )


def test_weights_with_predictive_covariance(market):
    actual = compute_weights(market, "A returns 10%", predictive=True)
    assert_allclose(actual, [0.685250, 0.285714, 0.190476], rtol=0, atol=5e-7)


@pytest.mark.parametrize(
    ("call", "suggested_value"),
    [
        (lambda *_: bl.Mandate(max_weight=15), "15%"),
        (lambda *_: bl.Mandate(max_weight={"A": 15}), "15%"),
        (lambda *_: bl.Mandate(tracking_error=3), "3%"),
        (lambda *_: bl.Mandate(cost=0.1), "0.1%"),
        (lambda *_: bl.Mandate(cash_bounds=(0, 5)), "5%"),
        (lambda *_: bl.TargetRisk(12), "12%"),
        (lambda *_: bl.View("A returns 10%", confidence=60), "60%"),
        (lambda *_: bl.View("A returns 10%", stdev=2), "2%"),
        (lambda *_: bl.View.on({"A": 1}, 8.5), "8.5%"),
        (lambda *_: bl.View.alphas({"A": 1}), "1%"),
        (lambda market, _: bl.blend(market, "A returns 8.5"), "8.5%"),
        (lambda market, _: bl.blend(market, "A beats B by 0.6 per week"), "0.6%"),
        (lambda market, _: bl.optimize(bl.blend(market), bl.Mandate(limits=["A <= 40"])), "40%"),
        (lambda _, covariance: bl.Market(covariance, WEIGHTS, risk_free=4), "4%"),
        (lambda _, covariance: bl.Market(covariance, WEIGHTS, premium=5), "5%"),
    ],
)
def test_unitless_percentage_is_rejected(market, covariance, call, suggested_value):
    with pytest.raises(bl.InputError, match=f'Write "{suggested_value}"'):
        call(market, covariance)


def test_covariance_unit_and_period_are_converted(covariance):
    weekly = bl.Market(
        covariance * 1e4 / 52, WEIGHTS, unit="percent", period="week", risk_aversion=2.5
    )
    assert_allclose(weekly.equilibrium, EQUILIBRIUM_RETURNS)
    with pytest.raises(bl.InputError, match='unit="percent"'):
        bl.Market(covariance * 1e4, WEIGHTS)
    with pytest.raises(bl.InputError, match='period="week"'):
        bl.Market(covariance / 52, WEIGHTS)


def test_premium_determines_risk_aversion(covariance):
    market = bl.Market(covariance, WEIGHTS, premium="5%")
    assert market.equilibrium @ market.weights == pytest.approx(0.05)
    with pytest.raises(bl.InputError, match="Keep one"):
        bl.Market(covariance, WEIGHTS, premium="5%", risk_aversion=3)


def test_historical_risk_aversion(covariance):
    def compute_risk_aversion(mean, **options):
        mean = dict.fromkeys("ABC", mean)
        return bl.Market(
            covariance, WEIGHTS, risk_aversion="historical", mean=mean, **options
        ).risk_aversion

    assert compute_risk_aversion(0.08, risk_free="3%") == pytest.approx(0.05 / 0.016785)
    with pytest.raises(bl.InputError, match="invert the prior"):
        compute_risk_aversion(0.02, risk_free="3%")
    with pytest.raises(bl.InputError, match="needs risk_free"):
        compute_risk_aversion(0.08)


def test_results_are_isolated_from_mutation(covariance):
    caps, picks, bounds = pd.Series(WEIGHTS), pd.Series({"A": 1.0}), {"A": 0.6}
    original = covariance.copy()
    market, view, mandate = (
        bl.Market(covariance, caps, risk_aversion=2.5),
        bl.View.on(picks, 0.1),
        bl.Mandate(max_weight=bounds),
    )
    pd.testing.assert_frame_equal(covariance, original)
    covariance.iloc[:], caps[:], picks[:], bounds["A"] = 0.0, 1.0, -1.0, 0.1
    posterior = bl.blend(market, view)
    portfolio = bl.optimize(posterior, mandate)
    for result in (
        market.covariance,
        market.weights,
        posterior.excess_returns,
        posterior.picks,
        portfolio.weights,
    ):
        result.iloc[:] = 9.0
        result.index.name = "changed"
    assert_allclose(posterior.excess_returns, POSTERIOR_RETURNS)
    assert_allclose(compute_returns(market, view), POSTERIOR_RETURNS)
    assert portfolio.weights["A"] == 0.6
    assert portfolio.weights.index.name is None
    for instance in (market, view, mandate, posterior, portfolio):
        with pytest.raises(AttributeError):
            instance.tau = 1
    assert_allclose(pickle.loads(pickle.dumps(portfolio)).weights, portfolio.weights)


def test_positive_view_below_equilibrium_is_noted_as_bearish(market):
    portfolio = bl.optimize(bl.blend(market, "A beats C by 2%"), UNCONSTRAINED)
    assert_allclose(portfolio.weights, [0.368478, 0.3, 0.331522], rtol=0, atol=5e-7)
    assert "is bearish on A, as equilibrium already implies 5.0%" in str(portfolio)
    assert not bl.blend(market, "A beats C by 6%").notes


def test_alphas_are_relative_to_equilibrium(market):
    actual = compute_returns(market, bl.View.alphas(pd.Series({"C": -0.01, "A": 0.02, "B": 0})))
    assert_allclose(actual, [0.069258, 0.034204, 0.004963], rtol=0, atol=5e-7)


def test_indefinite_correlations_are_rejected_or_repaired():
    lower_triangle = pd.DataFrame(
        [[1, None, None], [0.9, 1, None], [0.9, 0.2, 1]], list("ABC"), list("ABC")
    )
    volatilities = {"A": "20%", "B": 0.15, "C": 0.1}
    with pytest.raises(bl.InputError, match=r"not positive semidefinite.*repair=True"):
        bl.Market.from_correlations(lower_triangle, volatilities, WEIGHTS)
    market = bl.Market.from_correlations(lower_triangle, volatilities, WEIGHTS, repair=True)
    assert "largest change is A with" in market.notes[0]
    assert_allclose(market.volatilities, [0.2, 0.15, 0.1])
    assert np.linalg.eigvalsh(market.covariance).min() > -1e-15


def test_repair_matches_higham_nearest_correlation():
    """The example of Higham (2002), Computing the nearest correlation matrix."""
    correlations = pd.DataFrame([[1, 1, 0], [1, 1, 1], [0, 1, 1]], list("ABC"), list("ABC"))
    market = bl.Market.from_correlations(
        correlations, dict.fromkeys("ABC", 1.0), "equal", repair=True
    )
    assert_allclose(market.covariance.loc["A"], [1, 0.7607, 0.1573], rtol=0, atol=5e-5)


@pytest.mark.parametrize(
    ("cell", "value", "expected_message"),
    [
        ((0, 1), 0.02, "but B with A"),
        ((1, 1), -1.0, "must be non-negative"),
        ((2, 2), np.nan, "C with C"),
    ],
)
def test_invalid_covariance_entry_error_names_assets(covariance, cell, value, expected_message):
    covariance.iloc[cell] = value
    with pytest.raises(bl.InputError, match=expected_message):
        bl.Market(covariance, WEIGHTS)


def test_swapped_correlation_and_covariance_are_rejected(covariance):
    volatilities = np.sqrt(np.diag(covariance))
    with pytest.raises(bl.InputError, match="is a correlation matrix"):
        bl.Market((covariance / np.outer(volatilities, volatilities)).round(6), WEIGHTS)
    with pytest.raises(bl.InputError, match="If this is a covariance"):
        bl.Market.from_correlations(covariance, dict.fromkeys("ABC", 0.1), WEIGHTS)


@pytest.fixture
def singular_market(covariance):
    """A market with two identical assets, A and A2, and a zero-variance asset, Cash."""
    names = ["A", "A2", "B", "C", "Cash"]
    matrix = np.zeros((5, 5))
    matrix[:4, :4] = covariance.loc[list("AABC"), list("AABC")]
    caps = dict(zip(names, [20, 25, 30, 20, 5], strict=True))
    return bl.Market(pd.DataFrame(matrix, names, names), caps, risk_free=0)


@pytest.mark.parametrize(
    "mandate", [UNCONSTRAINED, bl.Mandate(), bl.Mandate(max_weight="40%", tracking_error="1%")]
)
def test_singular_market_without_views_returns_benchmark(singular_market, mandate):
    assert_allclose(
        bl.optimize(bl.blend(singular_market), mandate).weights,
        [0.2, 0.25, 0.3, 0.2, 0.05],
        atol=1e-15,
    )


@pytest.mark.parametrize(
    "mandate", [UNCONSTRAINED, bl.Mandate(), bl.Mandate(max_weight={"B": "25%"})]
)
def test_identical_assets_have_equal_tilts(singular_market, mandate):
    tilts = bl.optimize(bl.blend(singular_market, "A returns 8%"), mandate).tilts
    assert tilts["A"] > 0.01
    assert tilts["A"] == pytest.approx(tilts["A2"], abs=1e-8)


@pytest.mark.parametrize("view", ["Cash returns 3%", "A beats A2 by 1%"])
def test_view_on_riskless_portfolio_is_rejected(singular_market, view):
    with pytest.raises(bl.InputError, match="no risk"):
        bl.blend(singular_market, view)


def test_inputs_above_size_limits_are_rejected(market):
    with pytest.raises(bl.InputError, match="5,001 views exceed the limit of 5,000"):
        bl.blend(market, ["A returns 5%"] * 5001)
    with pytest.raises(bl.InputError, match="limit of 10,000"):
        bl.View("A" * 10_001)
    # A broadcast array uses no memory, so a copy made before the size check would exhaust it.
    names = [f"S{i}" for i in range(100_001)]
    with pytest.raises(bl.InputError, match="limit of 10,000"):
        bl.Market(
            pd.DataFrame(np.broadcast_to(0.0, (len(names),) * 2), names, names, copy=False), "equal"
        )
    with pytest.raises(bl.InputError, match="limit of 100,000"):
        bl.FactorCovariance(pd.DataFrame({"F": 1.0}, names), pd.DataFrame(), {})

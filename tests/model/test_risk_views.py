import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blacklitterman as bl
from blacklitterman.model.scenarios import ScenarioSource
from blacklitterman.numerics.covariance import LowRankCovariance
from tests.problems import build_random_market, get_dense_covariance

CRASH = "A falls more than 20% with probability 30%"


def build_certain_views(*texts):
    return [bl.View(text, confidence=1) for text in texts]


def set_pick_covariance(covariance, picks, target):
    """Apply the closed form for one block of picks."""
    variance = picks @ covariance @ picks.T
    gain = covariance @ picks.T @ np.linalg.inv(variance)
    return covariance + gain @ (target - variance) @ gain.T


def get_correlation(posterior, first, second):
    matrix = posterior.covariance
    return matrix[first][second] / np.sqrt(matrix[first][first] * matrix[second][second])


def get_figures(posterior):
    return [(view.equilibrium, view.posterior) for view in posterior._core.summaries]


@pytest.mark.parametrize("form", ["dense", "factor", "singular dense", "singular factor"])
def test_overlapping_views_agree_with_cyclic_projection(form):
    market = build_random_market(np.random.default_rng(3), 12, form)
    views = build_certain_views(
        "S4 volatility is 40%",
        "G4 volatility is 33%",
        "market volatility is 20%",
        "correlation of S4 and S5 is 0.5",
        "correlation of S5 and S6 is -0.2",
    )
    weights, units = market.weights.to_numpy(), np.eye(12)
    group = weights * (market.groups["sector"] == "G4").to_numpy()
    blocks = [
        (pick[None], np.array([[volatility**2]]))
        for pick, volatility in ((units[4], 0.4), (group / group.sum(), 0.33), (weights, 0.2))
    ]
    expected = get_dense_covariance(market)
    for _ in range(2500):
        for block in blocks:
            expected = set_pick_covariance(expected, *block)
    for indices, correlation in (([4, 5], 0.5), ([5, 6], -0.2)):
        scales = np.sqrt(expected.diagonal()[indices])
        target = np.array([[1, correlation], [correlation, 1]]) * np.outer(scales, scales)
        blocks.append((units[indices], target))
    for _ in range(2500):
        for block in blocks:
            expected = set_pick_covariance(expected, *block)
    posterior = bl.blend(market, views)
    assert_allclose(posterior.covariance, expected, atol=1e-11)
    assert_array_equal(posterior.excess_returns, market.equilibrium)
    assert_allclose(
        posterior.predictive_covariance, expected + posterior.mean_covariance, atol=1e-11
    )
    is_low_rank = isinstance(posterior._core.distribution.covariance, LowRankCovariance)
    assert is_low_rank == form.endswith("factor")
    optimum = bl.optimize(posterior, bl.Mandate.unconstrained()).weights
    assert_allclose(market.risk_aversion * expected @ optimum, market.equilibrium, atol=1e-10)


def test_confidence_is_share_of_distance_from_prior(market):
    views = ["A volatility is 30%", bl.View("correlation of A and B is -0.4", confidence="25%")]
    posterior = bl.blend(market, views)
    assert_allclose(get_figures(posterior), [(0.2, 0.25), (0.4, 0.2)])
    assert posterior.covariance["A"]["A"] == pytest.approx(0.25**2)
    assert get_correlation(posterior, "A", "B") == pytest.approx(0.2)


def test_correlation_view_keeps_volatilities(market):
    posterior = bl.blend(market, build_certain_views("correlation of A and C is -0.6"))
    assert_allclose(np.diag(posterior.covariance)[[0, 2]], [0.04, 0.01])


def test_closed_form_views_make_no_scenario(market, monkeypatch):
    monkeypatch.delattr(ScenarioSource, "build_scenarios")
    posterior = bl.blend(market, ["A volatility is 30%", "correlation of A and B is 0"])
    assert "higher volatility" in repr(posterior)
    assert repr(bl.explain(bl.optimize(posterior)))


@pytest.mark.parametrize(
    "text",
    [
        "A volatility is at least 15%",
        "A volatility is at most 25%",
        "correlation of A and B is at least 0.1",
        "A falls more than 20% with probability at least 1%",
        "A falls more than 99% with probability at most 1%",
    ],
)
def test_met_bound_has_no_effect(market, text):
    posterior = bl.blend(market, [text, "B returns 8%"])
    assert "has no effect: the prior already meets it" in posterior.notes[0]
    expected = bl.optimize(bl.blend(market, "B returns 8%")).weights
    assert_array_equal(bl.optimize(posterior).weights, expected)


@pytest.mark.parametrize(
    "template",
    [
        "A volatility is {at_least}30%",
        "A volatility is {at_most}10%",
        "correlation of A and B is {at_most}0",
        "A rises more than 20% with probability {at_least}40%",
        "A rises more than 20% with probability {at_most}5%",
    ],
)
def test_violated_bound_acts_as_view_at_its_bound(market, template):
    bound = bl.blend(market, template.format(at_least="at least ", at_most="at most "))
    point = bl.blend(market, template.format(at_least="", at_most=""))
    assert_allclose(bound.covariance, point.covariance, atol=1e-12)
    assert_allclose(bound.excess_returns, point.excess_returns, atol=1e-12)


def test_bounds_account_for_other_views(market):
    views = build_certain_views("A volatility is 60%", "B volatility is at least 16%")
    assert "the other views already move it" in bl.blend(market, views).notes[0]
    views = build_certain_views("A volatility is 60%", "B volatility is at most 16%")
    assert bl.blend(market, views).covariance["B"]["B"] == pytest.approx(0.16**2)
    views = build_certain_views("A volatility is at least 60%", "B volatility is at least 16%")
    assert_allclose(bl.blend(market, views).covariance, bl.blend(market, views[0]).covariance)


def test_tail_view_rescales_event_and_moves_other_assets_by_regression(market):
    other_views = ["B returns 6%", "A volatility is 25%"]
    before, after = bl.blend(market, other_views), bl.blend(market, [*other_views, CRASH])
    assert_array_equal(after.scenarios, before.scenarios)
    returns = before.scenarios["A"].to_numpy()
    is_event = returns < -0.2
    prior = is_event.mean()
    target = (prior + 0.3) / 2
    expected = np.where(is_event, target / prior, (1 - target) / (1 - prior)) / len(returns)
    assert_allclose(after.probabilities, expected, rtol=1e-10)
    assert after.effective_scenario_count == pytest.approx(1 / (expected @ expected))
    assert_allclose(get_figures(after)[2], (prior, target))
    covariance, change = before.covariance.to_numpy(), expected @ returns - returns.mean()
    betas = covariance[0] / covariance[0, 0]
    assert_allclose(after.excess_returns - before.excess_returns, betas * change)
    variance = covariance[0, 0] + np.cov(returns, aweights=expected, ddof=0) - returns.var()
    assert_allclose(after.covariance, set_pick_covariance(covariance, np.eye(3)[:1], variance))
    assert f"from {prior:.1%} to {target:.1%}" in after.notes[0]
    assert f"by {100 * change:.1f} points" in after.notes[0]
    assert get_figures(after)[0][1] == pytest.approx(after.total_returns["B"])


def test_tail_view_on_own_monthly_scenarios():
    returns = np.random.default_rng(0).normal(0, [0.05, 0.02], (200, 2))
    table = pd.DataFrame(returns, columns=["A", "B"])
    market = bl.Market.from_scenarios(table, "equal", period="month", risk_free="3%")
    text = "A falls more than 8% within a month with probability 10%"
    posterior = bl.blend(market, build_certain_views(text))
    returns, probabilities = posterior.scenarios["A"], posterior.probabilities
    assert probabilities[returns < -0.08].sum() == pytest.approx(0.1)
    assert 12 * probabilities @ returns == pytest.approx(posterior.total_returns["A"])
    variance = np.cov(returns, aweights=probabilities, ddof=0)
    assert 12 * variance == pytest.approx(posterior.covariance["A"]["A"])
    assert "within a month" in repr(posterior)


def test_pickled_posterior_keeps_reweighted_scenarios(covariance):
    first, second = (
        bl.blend(bl.Market(covariance, "equal", scenario_seed=seed), CRASH) for seed in (5, 5)
    )
    scenarios = pickle.loads(pickle.dumps(first))._core.distribution.scenarios
    assert_array_equal(scenarios.returns, second.scenarios)
    assert_array_equal(scenarios.probabilities, second.probabilities)
    assert "cash earns 0%" in first.notes[-1]


@pytest.mark.parametrize(
    ("texts", "named_count", "message"),
    [
        (["A volatility is 25%", "A volatility is 30%", "C volatility is 9%"], 2, "cannot all"),
        (["A volatility is at least 25%", "A volatility is at most 22%"], 2, "cannot all"),
        (["(A, B) volatility is 50%", "A volatility is 20%", "B volatility is 15%"], 3, "cannot"),
        (
            [f"correlation of {pair} is -0.8" for pair in ("A and B", "B and C", "A and C")],
            3,
            "all",
        ),
        (["correlation of A and B is 1"], 1, "cannot be reached|no risk"),
        (["A volatility is 0%"], 1, "cannot be reached"),
        ([CRASH, "A falls more than 30% with probability 40%"], 2, "cannot all"),
        (
            [CRASH.replace("30%", "90%"), "C rises more than 15% with probability 90%"],
            2,
            "would rest on .* effective scenarios",
        ),
    ],
)
def test_conflict_names_views_and_gives_solvable_value(covariance, texts, named_count, message):
    market = bl.Market(covariance, "equal", risk_free=0, scenario_count=2000)
    with pytest.raises(bl.InputError, match=message) as error:
        bl.blend(market, build_certain_views(*texts))
    assert [repr(text) in str(error.value) for text in texts].count(True) == named_count
    label, value = re.search(r"in '(.+)' to (\S+), or remove", str(error.value)).groups()
    texts = [f"{text.rsplit(' ', 1)[0]} {value}" if text == label else text for text in texts]
    bl.blend(market, build_certain_views(*texts))


def test_rare_event_error_gives_count_threshold_and_scenario_count(covariance):
    market, text = bl.Market(covariance, "equal"), "A falls more than {} with probability 5%"
    count = (bl.blend(market).scenarios["A"] < -0.8).sum()
    with pytest.raises(bl.InputError, match=f"occurs in {count} of the 20,000") as error:
        bl.blend(market, text.format("80%"))
    threshold = re.search(r"80% to (\S+) or less", str(error.value))[1]
    bl.blend(market, text.format(threshold))
    scenario_count = error.value.message.settings[0].value
    bl.blend(bl.Market(covariance, "equal", scenario_count=scenario_count), text.format("80%"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a's vol will be 0.25 a year.", "A volatility is 25%"),
        ("The volatility of A is above 25%", "A volatility is at least 25%"),
        ("correlation between A and B is -10%", "correlation of B and A is -0.1"),
        ("A will drop by over 20% within a year, with a 30% chance", CRASH),
        (f"Over the next year, we expect that {CRASH} (50% confidence)", CRASH),
        ("A loses more than 2000bp with a probability of 0.3", CRASH),
    ],
)
def test_equivalent_wordings(market, text, expected):
    assert_allclose(bl.blend(market, text).covariance, bl.blend(market, expected).covariance)


def test_names_may_contain_keywords(covariance):
    names = ["Low Volatility", "Oil and Gas", "Correlation Fund"]
    market = bl.Market(pd.DataFrame(covariance.to_numpy(), names, names), "equal")
    views = [
        "Low Volatility volatility is 20%",
        "correlation of Oil and Gas and Correlation Fund is 0.2",
        "Low Volatility beats Correlation Fund by 1%",
    ]
    assert_allclose(get_figures(bl.blend(market, views))[:2], [(0.2, 0.2), (0.2, 0.2)])


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("S4 volatility is 25", 'Write "25%"'),
        ("S4 volatility is -5%", "from 0% to 300%"),
        ("S4 volatility is 20% to 30%", "expected one volatility"),
        ("S4 volatility 25%", "expected the form"),
        ("S44 volatility is 25%", "named 'S44'"),
        ("correlation of S4 and S5 is 40", "from -1 to 1"),
        ("correlation of S4 and S4 is 0.5", "two different portfolios"),
        ("S4 falls more than 20%", "requires a probability"),
        ("S4 falls more than -20% with probability 5%", "without a sign"),
        ("S4 falls more than 20% with probability 130%", "from 0% to 100%"),
        ("S4 falls more than 5% in a month with probability 5%", "each scenario covers a year"),
        ("F0 falls more than 20% with probability 30%", "the factor F0 has none"),
        (bl.View("S4 volatility is 25%", stdev="2%"), "only to a view on returns"),
    ],
)
def test_invalid_views_are_rejected(view, message):
    with pytest.raises(bl.InputError, match=message):
        bl.blend(build_random_market(np.random.default_rng(0), 8, "factor"), view)


def test_view_on_riskless_asset_is_rejected(covariance):
    covariance["C"] = covariance.loc["C"] = 0.0
    with pytest.raises(bl.InputError, match="C has no risk"):
        bl.blend(bl.Market(covariance, "equal"), "C volatility is 5%")

"""CVaR through the public interface: limits, remedies, explanations, draws and backtests."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import blacklitterman as bl
from blacklitterman.model.scenarios import ScenarioSource
from blacklitterman.optimization.seed_spread import compute_seed_spread
from tests.simulated import simulate_prices

WEIGHTS = {"A": 0.5, "B": 0.3, "C": 0.2}
VIEWS = ["A returns 12%", "B beats C by 3%"]


def build_market(covariance, **options):
    defaults = {"risk_free": "2%", "risk_aversion": 2.5, "scenario_count": 2000}
    return bl.Market(covariance, WEIGHTS, **defaults | options)


def build_monthly_market(count, probabilities=None):
    returns = np.random.default_rng(0).standard_t(5, (count, 3)) * [0.05, 0.03, 0.02]
    frame = pd.DataFrame(returns, columns=list("ABC"))
    return bl.Market.from_scenarios(
        frame, WEIGHTS, probabilities=probabilities, period="month", risk_free="2.4%"
    )


def compute_sorted_cvar(posterior, weights, tail_count, cash_return=0.02):
    returns = posterior.scenarios.to_numpy() @ weights + cash_return * (1 - np.sum(weights))
    return -np.sort(returns)[:tail_count].mean()


@pytest.fixture
def posterior(covariance):
    return bl.blend(build_market(covariance), VIEWS)


def test_cvar_is_the_mean_of_the_worst_total_returns_with_cash(posterior):
    portfolio = bl.optimize(posterior, bl.Mandate(cvar="10%", cash_bounds=(0, 1)))
    assert portfolio.cash > 0.1
    assert compute_sorted_cvar(posterior, portfolio.weights, 100) == pytest.approx(0.1, abs=1e-9)
    assert portfolio.cvar == pytest.approx(0.1, abs=1e-9)
    assert "the mean loss in the worst 5% of years, is 10.0%" in " ".join(str(portfolio).split())


def test_slack_limit_changes_no_weight(posterior):
    limited = bl.optimize(posterior, bl.Mandate(cvar="90%"))
    assert_allclose(limited.weights, bl.optimize(posterior).weights, atol=1e-12)


def test_run_without_cvar_makes_no_scenario(posterior, monkeypatch, tmp_path):
    monkeypatch.delattr(ScenarioSource, "build_scenarios")
    portfolio = bl.optimize(posterior, bl.Mandate(max_weight="60%", cvar_level="99%"))
    assert "CVaR" not in str(portfolio)
    bl.write_report(portfolio, tmp_path / "report.html", draws=5)


def test_each_remedy_is_feasible_and_nearest(posterior):
    settings = {
        "min_weight": "30%",
        "cvar": bl.optimize(posterior, objective=bl.MinCVaR()).cvar + 0.005,
    }
    with pytest.raises(bl.InfeasibleError, match="the worst 5% of years") as caught:
        bl.optimize(posterior, bl.Mandate(**settings))
    remedies = caught.value.remedies
    assert {"cvar", "min_weight"} <= set(caught.value.limits) & set(remedies)
    for key, value in remedies.items():
        bl.optimize(posterior, bl.Mandate(**settings | {key: value}))
    min_cvar = bl.optimize(posterior, bl.Mandate(min_weight="30%"), objective=bl.MinCVaR()).cvar
    assert min_cvar <= remedies["cvar"] < min_cvar + 1e-3


def test_shadow_price_is_the_slope_of_utility(posterior):
    def compute_utility(limit):
        portfolio = bl.optimize(posterior, bl.Mandate(cvar=limit))
        return portfolio.excess_return - 1.25 * portfolio.volatility**2

    explanation = bl.explain(bl.optimize(posterior, bl.Mandate(cvar=0.2)))
    slope = (compute_utility(0.2 + 1e-7) - compute_utility(0.2 - 1e-7)) / 2e-7
    assert explanation.limits.loc["cvar", "price"] == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(
    ("mandate", "objective"),
    [(bl.Mandate(cvar="20%"), None), (bl.Mandate(max_weight="70%"), bl.MinCVaR())],
)
def test_explanation_and_dial_rebuild_the_scenarios(posterior, mandate, objective):
    def compute_tilts(views):
        return bl.optimize(bl.blend(posterior.market, views), mandate, objective=objective).tilts

    portfolio = bl.optimize(posterior, mandate, objective=objective)
    explanation = bl.explain(portfolio)
    for table in (explanation.weights, explanation.by_view):
        assert_allclose(table.sum(axis=1), portfolio.tilts, atol=1e-9)
    none, first, second = map(compute_tilts, ([], VIEWS[:1], VIEWS[1:]))
    expected = (first - none + portfolio.tilts - second) / 2
    assert_allclose(explanation.by_view.iloc[:, 0], expected, atol=1e-5)
    assert_allclose(bl.confidence_dial(portfolio, VIEWS[0], [0]).iloc[0], second, atol=1e-5)


def test_explanation_relaxes_a_limit_that_only_the_views_make_feasible(covariance):
    posterior = bl.blend(build_market(covariance), "C returns 15%")
    limit = bl.optimize(posterior, objective=bl.MinCVaR()).cvar + 0.005
    portfolio = bl.optimize(posterior, bl.Mandate(cvar=limit))
    explanation = bl.explain(portfolio)
    assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, atol=1e-9)
    assert "relaxed to its nearest feasible value" in " ".join(str(explanation).split())


def test_frontier_and_target_return_stay_within_the_limit(posterior):
    mandate = bl.Mandate(cvar="20%")
    points = bl.frontier(posterior, mandate, points=5)
    assert max(point.cvar for point in points) == pytest.approx(0.2, abs=1e-9)
    target = bl.TargetReturn(points[3].excess_return + 0.02)
    assert_allclose(
        bl.optimize(posterior, mandate, objective=target).weights, points[3].weights, atol=1e-5
    )


@pytest.mark.parametrize("objective", [None, bl.MinCVaR("90%")])
def test_draws_meet_the_limit_on_any_number_of_workers(posterior, objective):
    portfolio = bl.optimize(posterior, bl.Mandate(cvar="20%"), objective=objective)
    weights = bl.sample(portfolio, 12, seed=1).weights.to_numpy()
    assert weights.std(axis=0).max() > 1e-3
    assert max(compute_sorted_cvar(posterior, row, 100) for row in weights) <= 0.2 + 1e-9
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(bl.sample(portfolio, 12, seed=1, executor=executor).weights, weights)


def test_backtest_applies_the_limit_at_each_date():
    prices = simulate_prices(800, 3)

    def run_backtest(limit):
        mandate = bl.Mandate(cvar=limit, cash_bounds=(0, 1))
        options = {"window": "2y", "risk_free": 0, "scenario_count": 1000}
        return bl.backtest(prices, "equal", mandate=mandate, **options).weights.to_numpy()

    # With cash at 0%, CVaR is homogeneous in the weights, and both limits bind.
    assert_allclose(run_backtest("2%").sum(axis=1) / run_backtest("1%").sum(axis=1), 2, rtol=0.05)


def test_decomposition_uses_the_scenarios_only_if_the_run_does(posterior):
    portfolio = bl.optimize(posterior, objective=bl.MinCVaR("90%"))
    risk = bl.decompose_risk(portfolio, "90%")
    assert (portfolio.cvar_level, risk.cvar) == (0.9, portfolio.cvar)
    returns = np.sort(posterior.scenarios.to_numpy() @ portfolio.weights.to_numpy())
    assert risk.value_at_risk == pytest.approx(-returns[199])
    assert "one year, from 2,000 scenarios" in " ".join(str(risk).split())
    assert "lognormal" in str(bl.decompose_risk(bl.optimize(posterior)))


def test_tail_view_reweights_the_cvar(posterior):
    views = [*VIEWS, "A falls more than 15% with probability 25%"]
    reweighted = bl.blend(posterior.market, views)
    free = bl.optimize(reweighted)
    assert bl.decompose_risk(free).cvar == free.cvar
    portfolio = bl.optimize(reweighted, bl.Mandate(cvar=0.95 * free.cvar))
    losses = -(reweighted.scenarios @ portfolio.weights).to_numpy()
    excesses = np.maximum(losses - losses[:, None], 0) @ reweighted.probabilities.to_numpy()
    assert np.min(losses + excesses / 0.05) == pytest.approx(0.95 * free.cvar, abs=1e-9)


def test_seed_spread_equals_separate_runs(covariance, posterior):
    portfolio = bl.optimize(posterior, objective=bl.MinCVaR())
    spread = compute_seed_spread(portfolio, 3)
    other = bl.blend(build_market(covariance, scenario_seed=2), VIEWS)
    assert_allclose(
        spread.weights[2], bl.optimize(other, objective=bl.MinCVaR()).weights, atol=1e-9
    )
    assert spread.cvars[2] == pytest.approx(compute_sorted_cvar(other, portfolio.weights, 100))


@pytest.mark.parametrize(
    "options", [{"mandate": bl.Mandate(cvar="9%")}, {"objective": bl.MinCVaR()}]
)
def test_tail_needs_20_scenarios(options):
    bl.optimize(bl.blend(build_monthly_market(400)), **options)
    with pytest.raises(bl.InputError, match=r"19 of the 380 scenarios.*a level of 90%"):
        bl.optimize(bl.blend(build_monthly_market(380)), **options)


def test_tail_that_a_few_likely_scenarios_fill_is_an_error():
    losses = bl.blend(build_monthly_market(1000)).scenarios @ pd.Series(WEIGHTS)
    probabilities = np.where(losses.rank() <= 5, 20.0, 1.0)
    posterior = bl.blend(build_monthly_market(1000, probabilities / probabilities.sum()))
    with pytest.raises(bl.InputError, match="2 of the 1,000 scenarios"):
        _ = bl.optimize(posterior).cvar


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cvar": "-15%"}, "zero or more"),
        ({"cvar": 15}, "15%"),
        ({"cvar_level": "5%"}, "from 50% to below 100%"),
        ({"cvar_level": "99%"}, "the objective's own level is 95%"),
    ],
)
def test_invalid_setting_is_an_error(posterior, settings, message):
    with pytest.raises(bl.InputError, match=message):
        bl.optimize(posterior, bl.Mandate(**settings), objective=bl.MinCVaR())


def test_solves_do_not_copy_the_scenarios():
    returns = np.random.default_rng(0).normal(0, np.linspace(0.1, 0.2, 25), (20_000, 25))
    frame = pd.DataFrame(returns).add_prefix("S")
    posterior = bl.blend(bl.Market.from_scenarios(frame, pd.Series(1.0, frame.columns)))
    min_cvar = bl.optimize(posterior, objective=bl.MinCVaR()).cvar
    tracemalloc.start()
    bl.optimize(posterior, objective=bl.MinCVaR())
    bl.optimize(posterior, bl.Mandate(cvar=min_cvar + 0.001))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < returns.nbytes

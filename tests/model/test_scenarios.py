import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import blacklitterman as bl
from blacklitterman.model import scenarios as scenario_module
from blacklitterman.runs.serialization import serialize_results
from tests.problems import build_random_market, get_dense_covariance
from tests.simulated import simulate_prices


def compute_moments(posterior):
    returns, probabilities = posterior.scenarios.to_numpy(), posterior.probabilities.to_numpy()
    return probabilities @ returns, np.cov(returns.T, aweights=probabilities, ddof=0)


def build_table(row_count=400, seed=0):
    returns = np.random.default_rng(seed).standard_t(6, (row_count, 3)) * [0.12, 0.08, 0.03]
    return pd.DataFrame(returns + 0.3 * returns[:, :1] + 0.05, columns=list("ABC"))


@pytest.mark.parametrize(("period_count", "asset_count"), [(700, 4), (260, 4), (30, 40)])
def test_bootstrap_has_posterior_moments(period_count, asset_count):
    prices = simulate_prices(period_count, asset_count, freq="B" if period_count > 99 else "ME")
    market = bl.Market.from_prices(prices, "equal", risk_free="3%", scenario_count=4000)
    posterior = bl.blend(market, f"{prices.columns[0]} returns 12%")
    mean, covariance = compute_moments(posterior)
    assert market._core.scenario_source.is_bootstrapped
    assert posterior.scenarios.shape == (4000, asset_count)
    assert_allclose(mean, posterior.total_returns, atol=1e-12)
    assert_allclose(covariance, market.covariance, atol=1e-5)
    assert posterior.effective_scenario_count == pytest.approx(4000)


def test_bootstrap_accepts_missing_returns():
    prices = simulate_prices(800, 4)
    prices.iloc[:300, 1] = np.nan
    market = bl.Market.from_prices(prices, "equal", scenario_count=3000)
    assert_allclose(compute_moments(bl.blend(market))[1], market.covariance, atol=1e-5)


def test_bootstrap_retains_skewness_of_history():
    returns = np.random.default_rng(0).normal(0, 0.01, (120, 2))
    returns[::40, 0] = -0.2
    table = pd.DataFrame(returns, pd.date_range("2010", periods=120, freq="ME"), ["A", "B"])
    market = bl.Market.from_returns(table, "equal", accept_jumps=True)
    assert stats.skew(bl.blend(market).scenarios["A"]) < -1


def test_scenarios_without_history_are_student_t():
    covariance = pd.DataFrame([[0.01, 0.0], [0.0, 0.0]], ["A", "Cash"], ["A", "Cash"])
    posterior = bl.blend(bl.Market(covariance, "equal", period="year", risk_free="2%"))
    distribution = stats.t(5, posterior.total_returns["A"], 0.1 * np.sqrt(3 / 5))
    assert stats.kstest(posterior.scenarios["A"], distribution.cdf).statistic < 0.012
    assert_allclose(posterior.scenarios["Cash"], 0.02, atol=1e-14)


def test_floor_retains_mean():
    covariance = pd.DataFrame([[0.36, 0.03], [0.03, 0.04]], ["A", "B"], ["A", "B"])
    posterior = bl.blend(bl.Market(covariance, "equal", risk_free=0), "A returns 2%")
    mean, sample_covariance = compute_moments(posterior)
    assert posterior.scenarios.min().min() == -1
    assert_allclose(mean, posterior.total_returns, atol=1e-12)
    assert_allclose(sample_covariance, covariance, rtol=0.03)


def test_scenarios_depend_on_seed_and_survive_pickling():
    prices = simulate_prices()
    first, second = (
        bl.blend(bl.Market.from_prices(prices, "equal", scenario_count=500, scenario_seed=seed))
        for seed in (0, 7)
    )
    scenarios = pickle.loads(pickle.dumps(first._core.distribution.scenarios))
    assert scenarios.is_generated
    assert scenarios.returns.flags.c_contiguous
    assert_array_equal(scenarios.returns, first.scenarios)
    assert not np.allclose(scenarios.returns, second.scenarios)


def test_scenarios_are_not_made_unless_read(market, monkeypatch):
    monkeypatch.delattr(scenario_module.ScenarioSource, "build_scenarios")
    posterior = bl.blend(market, f"{market.assets[0]} returns 5% over cash")
    assert repr(posterior)
    assert repr(bl.explain(bl.optimize(posterior)))


def test_writing_to_scenarios_does_not_change_posterior(market):
    posterior = bl.blend(market)
    table = posterior.scenarios
    table.iloc[0, 0] = 9.0
    assert posterior.scenarios.iloc[0, 0] != 9.0


def test_memory_is_within_three_scenario_matrices():
    market = build_random_market(np.random.default_rng(0), 40)
    posterior = bl.blend(market)
    tracemalloc.start()
    returns = posterior.scenarios
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 3 * 8 * returns.size
    assert_allclose(returns.std() ** 2, get_dense_covariance(market).diagonal(), rtol=0.02)


@pytest.mark.parametrize(
    ("count", "message"), [(10**12, "exceed the limit of 50,000,000"), (3, "scenario_count=")]
)
def test_invalid_scenario_count_is_rejected(covariance, count, message):
    posterior = bl.blend(bl.Market(covariance, "equal", scenario_count=count))
    with pytest.raises(bl.InputError, match=message):
        _ = posterior.scenarios


def test_own_scenarios_keep_probabilities_and_shape():
    table = build_table() / 4
    probabilities = pd.Series(np.random.default_rng(1).dirichlet(np.full(400, 5.0)))
    market = bl.Market.from_scenarios(
        table,
        {"C": 1, "A": 2},
        probabilities=probabilities[::-1],
        period="month",
        risk_free="2.4%",
    )
    posterior = bl.blend(market, "A returns 9%")
    expected = 12 * np.cov(table[["C", "A"]].T, aweights=probabilities, ddof=0)
    assert_allclose(market.covariance, expected)
    assert_allclose(posterior.probabilities, probabilities)
    assert_allclose(12 * compute_moments(posterior)[0], posterior.total_returns)
    assert_allclose((posterior.scenarios - table[["C", "A"]]).std(), 0, atol=1e-14)
    scenarios = posterior._core.distribution.scenarios
    assert (scenarios.period, scenarios.is_generated) == ("month", False)
    assert scenarios.cash_return == pytest.approx(0.002)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (build_table() * 100, {}, "unit="),
        (build_table() / 20, {}, "period"),
        (build_table().shift(), {}, "A in row 0 is nan"),
        (build_table()[:1], {}, "at least 2 scenarios"),
        (build_table(), {"probabilities": np.ones(400)}, "the sum is 400"),
        (build_table(), {"probabilities": [0.5, 0.5]}, "expected 400 scenarios"),
        (build_table(), {"probabilities": {"x": 1.0}}, "row labels"),
        (build_table(), {"scenario_seed": 1}, "only to generated"),
    ],
)
def test_invalid_own_scenarios_are_rejected(table, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.Market.from_scenarios(table, "equal", **options)


@pytest.mark.parametrize(
    ("heading", "settings"), [("Probability", ""), ("Odds", 'probabilities = "Odds"')]
)
def test_spec_reads_scenarios_and_probabilities(tmp_path, heading, settings):
    table, probabilities = build_table(), np.random.default_rng(1).dirichlet(np.full(400, 5.0))
    table.assign(**{heading: probabilities}).rename_axis("Scenario").to_csv(tmp_path / "s.csv")
    view = "A falls more than 10% with probability 30%"
    (tmp_path / "spec.toml").write_text(
        f'[market]\nscenarios = "s.csv"\nweights = "equal"\nrisk_free = "2%"\n{settings}\n'
        f'[[views]]\nview = "{view}"\n'
    )
    market = bl.Market.from_scenarios(table, "equal", probabilities=probabilities, risk_free="2%")
    expected = bl.optimize(bl.blend(market, view))
    portfolio = bl.load(tmp_path / "spec.toml").run()
    assert_allclose(portfolio.weights, expected.weights, atol=1e-10)
    record = serialize_results(bl.explain(portfolio), None)
    assert record["effective_scenario_count"] == portfolio.posterior.effective_scenario_count
    assert (record["scenario_count"], record["scenario_seed"]) == (400, None)
    variance = portfolio.posterior.covariance["A"]["A"]
    assert record["posterior_volatilities"]["A"] == pytest.approx(variance**0.5)

"""NUTS draws, compared with the closed form and with quadrature."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import blacklitterman as bl
from tests.problems import build_random_market

UNCONSTRAINED = bl.Mandate.unconstrained()
SECTOR_SPEC_PATH = Path(__file__).parents[2] / "examples" / "sector_etfs.toml"


@pytest.fixture
def pymc():
    return pytest.importorskip("pymc")


def assert_mean_matches(draws, name, expected):
    """Assert that the mean return of `name` is within four Monte Carlo standard errors."""
    import arviz

    error = float(arviz.mcse(draws.to_arviz(), var_names="mu")["mu"].sel(asset=name))
    assert draws.returns[name].mean() == pytest.approx(expected, abs=4 * error)


def assert_stdev_matches(draws, posterior):
    """Assert the standard deviations, allowing for an effective sample size of len(draws) / 4."""
    tolerance = 4 / (2 * len(draws) / 4) ** 0.5
    expected = np.sqrt(np.abs(np.diag(posterior.mean_covariance)))
    np.testing.assert_allclose(draws.returns.std(), expected, rtol=tolerance, atol=1e-8)


def test_nuts_agrees_with_the_closed_form_on_the_sector_example(pymc):
    import arviz

    portfolio = bl.load(SECTOR_SPEC_PATH).run()
    draws = bl.sample(portfolio, engine="pymc", seed=1)
    assert draws.compare().table["z"].abs().max() < 4
    assert_stdev_matches(draws, portfolio.posterior)
    assert draws.weights.min().min() >= 0
    assert all(
        fragment in " ".join(str(draws).split()) for fragment in ("R-hat", "within sampling")
    )
    tree = draws.to_arviz()
    assert list(tree.posterior["asset"]) == list(portfolio.weights.index)
    assert dict(tree.posterior["tilts"].sizes) == {"chain": 4, "draw": 2000, "asset": 10}
    assert float(arviz.rhat(tree)["mu"].max()) == pytest.approx(draws.diagnostics.r_hat)
    assert float(arviz.ess(tree)["mu"].min()) == pytest.approx(draws.diagnostics.ess)
    assert int(tree.sample_stats["diverging"].sum()) == draws.diagnostics.divergences == 0


def test_certain_views_hold_in_every_draw(pymc):
    market = build_random_market(np.random.default_rng(3), 7, "singular factor")
    certain_views = ["S3 beats S4 by 2%", "S4 beats S3 by -2%", "S5 > S6 > S3", "S5 > S3"]
    views = [*(bl.View(text, confidence=1) for text in certain_views), "S0 > S5", "S6 returns 9%"]
    posterior = bl.blend(market, views)
    draws = bl.sample(bl.optimize(posterior, UNCONSTRAINED), 4001, engine="pymc", seed=1)
    returns = draws.returns
    assert len(returns) == 4001
    np.testing.assert_allclose(returns["S3"] - returns["S4"], 0.02, atol=1e-12)
    assert (np.diff(returns[["S5", "S6", "S3"]].mean()) < 1e-3).all()
    assert draws.compare().agrees
    assert_stdev_matches(draws, posterior)


def test_student_t_errors_downweight_outlier_view(pymc, market):
    posterior = bl.blend(market, "A returns 60%")
    draws = bl.sample(
        bl.optimize(posterior, UNCONSTRAINED), model=bl.pymc_model(posterior, 3), seed=1
    )
    grid, stdev = np.linspace(-0.5, 1, 20_001), np.sqrt(0.05 * 0.04)
    density = stats.norm.pdf(grid, 0.06, stdev) * stats.t.pdf(0.6, 3, grid, stdev)
    assert_mean_matches(draws, "A", grid @ density / density.sum())
    assert draws.returns["A"].mean() < 0.12 < 0.3 < posterior.excess_returns["A"]
    assert "closed form" not in str(draws)
    with pytest.raises(bl.InputError, match="only the standard model"):
        draws.compare()


def test_extended_model_is_aligned_by_asset_name(pymc, market, covariance):
    reversed_market = bl.Market(covariance, market.weights[::-1], risk_free=0, risk_aversion=2.5)
    with bl.pymc_model(bl.blend(reversed_market, "A returns 10%")) as model:
        pymc.Normal("survey", model["mu"][model.coords["asset"].index("C")], 0.01, observed=0.05)
    draws = bl.sample(bl.optimize(bl.blend(market, "A returns 10%")), model=model, seed=1)
    expected_posterior = bl.blend(market, ["A returns 10%", bl.View("C returns 5%", stdev=0.01)])
    for name, expected in expected_posterior.excess_returns.items():
        assert_mean_matches(draws, name, expected)
    assert "your model" in draws.notes[0]
    assert "viewed" in draws.to_arviz().posterior


def test_divergent_run_raises_solver_error(pymc, market):
    posterior = bl.blend(market)
    with bl.pymc_model(posterior) as model:
        pymc.Potential("wall", pymc.math.switch(abs(model["unviewed"][0]) < 1.2, 0, -np.inf))
    with pytest.raises(bl.SolverError, match=r"NUTS failed.*\d+ diverged"):
        bl.sample(bl.optimize(posterior), 100, model=model, seed=1)


def test_only_unmodified_model_is_standard(pymc, market):
    from blacklitterman.sampling.pymc_builder import is_standard_model

    posterior = bl.blend(market, "A returns 10%")
    with bl.pymc_model(posterior) as model:
        pymc.Deterministic("gap", model["mu"][0] - model["mu"][1])
        assert is_standard_model(model, posterior)
        assert not is_standard_model(model, bl.blend(market))
        pymc.Potential("more", model["mu"][0])
    assert not is_standard_model(model, posterior)


def test_invalid_models_raise_input_error(pymc, market):
    portfolio = bl.optimize(bl.blend(market))
    with pymc.Model() as unlabeled_model:
        pymc.Normal("mu", shape=3)
    with pymc.Model(coords={"asset": ["A", "B", "D"]}) as mismatched_model:
        pymc.Normal("mu", dims="asset")
    for model, message in [
        (unlabeled_model, "dims="),
        (mismatched_model, "C is in"),
        ("mine", "pymc.Model"),
    ]:
        with pytest.raises(bl.InputError, match=message):
            bl.sample(portfolio, model=model)
    with pymc.Model(coords={"asset": [*"ABC"]}) as percent_model:
        pymc.Normal("mu", 6, 1, dims="asset")
    with pytest.raises(bl.InputError, match="in decimals"):
        bl.sample(portfolio, 2000, model=percent_model, seed=1)
    with pytest.raises(bl.InputError, match="above zero"):
        bl.pymc_model(portfolio.posterior, view_dof=0)


def test_exact_draws_convert_to_arviz(market):
    arviz = pytest.importorskip("arviz")
    draws = bl.sample(bl.optimize(bl.blend(market, "A returns 10%")), 200, seed=1)
    tree = draws.to_arviz()
    tilts = tree.posterior["tilts"].sel(chain=0).to_pandas()
    pd.testing.assert_frame_equal(tilts, draws.tilts, check_names=False, check_index_type=False)
    assert "mu[A]" in arviz.summary(tree, var_names="mu", kind="stats").index


def test_missing_extra_error_includes_install_command(monkeypatch, market):
    portfolio = bl.optimize(bl.blend(market))
    draws = bl.sample(portfolio, 10)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    calls = [
        lambda: bl.sample(portfolio, engine="pymc"),
        lambda: bl.pymc_model(portfolio.posterior),
    ]
    for call in [*calls, draws.to_arviz]:
        with pytest.raises(bl.InputError, match=r'pip install "blacklitterman\[pymc\]"'):
            call()


def test_discrete_variable_uses_pymc_in_one_process(pymc, market, monkeypatch):
    monkeypatch.setattr("pymc.sampling.mcmc._cpu_count", lambda: 4)
    monkeypatch.setattr("pymc.sampling.mcmc._mp_sample", None)
    posterior = bl.blend(market, "A returns 10%")
    with bl.pymc_model(posterior) as model:
        pymc.Bernoulli("regime", 0.5)
    draws = bl.sample(bl.optimize(posterior), 4000, model=model, seed=1)
    assert draws.diagnostics.sampler == "PyMC"

"""The exact engine, compared with posterior moments, SciPy and per-draw optimization."""

import itertools
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import blacklitterman as bl
from blacklitterman.parallel import progress
from blacklitterman.sampling.closed_form_check import compare_with_closed_form
from tests.problems import build_random_market, build_random_views, get_dense_covariance
from tests.reference import assert_matches_published, load_reference
from tests.samples import MAX_STANDARD_ERRORS, assert_moments, assert_same_moments

UNCONSTRAINED = bl.Mandate.unconstrained()
RETURNS_AND_COVARIANCE = ("returns", "covariance")
SECTOR_SPEC_PATH = Path(__file__).parents[2] / "examples" / "sector_etfs.toml"


def build_posterior(asset_count=6, form="dense", **options):
    rng = np.random.default_rng(asset_count)
    market = build_random_market(rng, asset_count, form, **options)
    return bl.blend(
        market, [*build_random_views(rng, market, 2), bl.View("S4 returns 7%", confidence=1)]
    )


def build_posterior_with_mean(market, returns):
    """Return a posterior whose mean is exactly `returns`."""
    return bl.blend(market, bl.View.alphas(returns - market.equilibrium, confidence=1))


@pytest.mark.parametrize("form", ["dense", "factor", "singular dense", "singular factor"])
def test_draws_match_posterior_mean_and_covariance(form):
    posterior = build_posterior(form=form)
    portfolio = bl.optimize(posterior, UNCONSTRAINED)
    draws, mean_covariance = (
        bl.sample(portfolio, 100_000, seed=1),
        posterior.mean_covariance.to_numpy(),
    )
    assert_moments(draws.returns, posterior.excess_returns, mean_covariance)
    inverse = np.linalg.pinv(2.5 * get_dense_covariance(posterior.market), rtol=1e-10)
    assert_moments(draws.weights, portfolio.weights, inverse @ mean_covariance @ inverse)
    assert draws.compare().agrees


def test_alpha_draws_match_moments_with_factor_covariance():
    rng = np.random.default_rng(0)
    market = build_random_market(rng, 600, "factor")
    posterior = bl.blend(market, bl.View.alphas(pd.Series(rng.normal(0, 0.01, 600), market.assets)))
    draws, asset_subset = (
        bl.sample(bl.optimize(posterior, UNCONSTRAINED), 4000, seed=1),
        market.assets[:8],
    )
    mean_covariance = posterior.mean_covariance.loc[asset_subset, asset_subset]
    assert_moments(
        draws.returns[asset_subset], posterior.excess_returns[asset_subset], mean_covariance
    )


def test_asset_without_view_keeps_prior_stdev(market, covariance):
    draws = bl.sample(bl.optimize(bl.blend(market, "A returns 10%"), UNCONSTRAINED), 50_000, seed=1)
    expected = np.sqrt(0.05 * np.linalg.inv(covariance)[2, 2]) / 2.5
    assert draws.summary().loc["C", "sd"] == pytest.approx(
        expected, rel=MAX_STANDARD_ERRORS / 100_000**0.5
    )


@pytest.mark.parametrize("inequalities", [[], ["B > A"], ["B > A", "B returns at least 9%"]])
def test_varying_views_matches_reblending(market, inequalities):
    texts, rng = ["A returns 10%", *inequalities], np.random.default_rng(1)
    posterior = bl.blend(market, texts)
    errors = np.sqrt(np.diag(posterior.view_covariance))
    templates = ["A returns {:%}", "B beats A by {:%}", "B returns {:%}"]
    reblended_returns = [
        bl.blend(
            market,
            [template.format(target) for template, target in zip(templates, targets, strict=False)],
        ).excess_returns
        for targets in rng.normal(posterior.targets, errors, (400, len(texts)))
    ]
    draws = bl.sample(bl.optimize(posterior, UNCONSTRAINED), vary="views", seed=2)
    assert_same_moments(draws.returns, reblended_returns)
    assert not draws.tilts["C"].any()


@pytest.mark.parametrize("vary", [RETURNS_AND_COVARIANCE, ("covariance",)])
@pytest.mark.parametrize(
    "mandate", [UNCONSTRAINED, bl.Mandate(long_only=False)], ids=["free", "budget"]
)
def test_covariance_draws_match_a_scipy_loop(mandate, vary):
    posterior, rng = build_posterior(5, observations=20), np.random.default_rng(2)
    mean_covariance = posterior.mean_covariance * ("returns" in vary)
    sampled_returns = rng.multivariate_normal(
        posterior.excess_returns, mean_covariance, 20_000, method="eigh"
    )
    sampled_covariances = stats.invwishart(
        20, 20 * get_dense_covariance(posterior.market), seed=3
    ).rvs(20_000)
    weights = np.linalg.solve(2.5 * sampled_covariances, sampled_returns[..., None])[..., 0]
    if mandate is not UNCONSTRAINED:
        min_variance_direction = np.linalg.solve(sampled_covariances, np.ones(5))
        weights += (
            min_variance_direction
            * ((1 - weights.sum(axis=1)) / min_variance_direction.sum(axis=1))[:, None]
        )
    draw_count = 100_000 if mandate is UNCONSTRAINED else 2000
    assert_same_moments(
        bl.sample(bl.optimize(posterior, mandate), draw_count, vary=vary, seed=4).weights, weights
    )


def compute_stdev_ratio(posterior):
    portfolio = bl.optimize(posterior, UNCONSTRAINED)
    stdevs = (
        bl.sample(portfolio, 200_000, vary=vary, seed=1).tilts.std()
        for vary in (RETURNS_AND_COVARIANCE, "returns")
    )
    return next(stdevs).mean() / next(stdevs).mean()


def test_covariance_uncertainty_matches_published_sector_ratio():
    name, printed = (
        "mean_tilt_sd_with_over_without_covariance_uncertainty",
        load_reference("sector_example"),
    )
    stdev_ratio = compute_stdev_ratio(bl.load(SECTOR_SPEC_PATH).posterior())
    assert_matches_published({name: printed["printed"][name]}, {name: stdev_ratio})


def test_covariance_uncertainty_increases_stdev_with_few_observations():
    spec = bl.load(SECTOR_SPEC_PATH)
    full_market, views = spec.market(), spec.views()
    options = {"risk_aversion": full_market.risk_aversion, "risk_free": 0, "tau": full_market.tau}
    short_history_market = bl.Market(
        full_market.covariance, full_market.weights, observations=14, **options
    )
    assert compute_stdev_ratio(bl.blend(short_history_market, views)) > 1.3


@pytest.mark.parametrize("objective", [None, bl.MaxSharpe(), bl.MinVariance(), bl.TargetRisk(0.25)])
@pytest.mark.parametrize("form", ["dense", "factor"])
def test_each_draw_is_optimized_under_mandate_and_objective(form, objective):
    posterior = build_posterior(8, form, tau=0.005)
    market = posterior.market
    mandate = bl.Mandate(max_weight="40%", tracking_error="3%", turnover="30%", cost="20bp")
    options = {"objective": objective, "holdings": market.weights}
    draws = bl.sample(bl.optimize(posterior, mandate, **options), 12, seed=1)
    for draw_index, returns in draws.returns.iterrows():
        expected = bl.optimize(build_posterior_with_mean(market, returns), mandate, **options)
        np.testing.assert_allclose(draws.weights.loc[draw_index], expected.weights, atol=1e-6)


def test_predictive_draws_use_predictive_covariance():
    posterior = build_posterior(observations=10**9)
    portfolio = bl.optimize(posterior, UNCONSTRAINED, predictive=True)
    for vary in ("returns", RETURNS_AND_COVARIANCE):
        draws = bl.sample(portfolio, 20, vary=vary, seed=1)
        expected = np.linalg.solve(2.5 * posterior.predictive_covariance, draws.returns.T).T
        np.testing.assert_allclose(
            draws.weights, expected, atol=1e-12 if vary != RETURNS_AND_COVARIANCE else 2e-3
        )


@pytest.mark.parametrize("objective", [None, bl.TargetRisk(0.2), bl.Robust(0.55), bl.MinVariance()])
def test_risk_limits_use_market_covariance(objective):
    posterior = build_posterior(observations=10)
    portfolio = bl.optimize(posterior, bl.Mandate(tracking_error="2%"), objective=objective)
    draws, market_covariance = (
        bl.sample(portfolio, 40, vary=RETURNS_AND_COVARIANCE, seed=1),
        get_dense_covariance(posterior.market),
    )
    tilts = draws.tilts.to_numpy()
    assert np.sqrt(np.vecdot(tilts, tilts @ market_covariance)).max() == pytest.approx(
        0.02, abs=1e-8
    )
    if isinstance(objective, bl.TargetRisk):
        assert (
            np.sqrt(np.vecdot(draws._core.weights, draws._core.weights @ market_covariance)).max()
            <= 0.2 + 1e-8
        )
        assert "stays on the market's covariance" in draws.notes[0]


def test_draw_without_max_sharpe_optimum_uses_fallback(covariance):
    posterior = bl.blend(bl.Market(covariance, {"A": 5, "B": 3, "C": 2}, tau=1))
    draws = bl.sample(bl.optimize(posterior, objective=bl.MaxSharpe()), 100, seed=1)
    has_no_positive_return = (draws.returns.max(axis=1) <= 0).to_numpy()
    assert has_no_positive_return.any()
    np.testing.assert_array_equal(draws._core.used_fallback, has_no_positive_return)
    default_draws = bl.sample(bl.optimize(posterior), 100, seed=1)
    np.testing.assert_allclose(
        draws.weights[has_no_positive_return],
        default_draws.weights[has_no_positive_return],
        atol=1e-9,
    )
    assert f"In {has_no_positive_return.sum()} draws" in str(draws)


def test_summary_matches_pandas_statistics():
    portfolio = bl.optimize(build_posterior())
    draws = bl.sample(portfolio, 501, vary=["views"], seed=1)
    summary, tilts = draws.summary("80%"), draws.tilts
    expected = {"tilt": portfolio.tilts, "mean": tilts.mean(), "sd": tilts.std()}
    expected |= {"lower": tilts.quantile(0.1), "median": tilts.median()}
    expected |= {"upper": tilts.quantile(0.9), "overweight": (tilts > 1e-7).mean()}
    expected |= {"underweight": (tilts < -1e-7).mean()}
    pd.testing.assert_frame_equal(summary, pd.DataFrame(expected), check_names=False)
    assert "varying views" in str(summary)
    assert "varying the views' numbers" in str(draws)
    assert "<table>" in draws._repr_html_()


def test_printed_columns_match_their_headers(market):
    portfolio = bl.optimize(bl.blend(market, "A returns 20%"))
    draws = bl.sample(portfolio, 501, seed=1)
    tilts, table = draws.tilts, draws._build_blocks()[1]
    printed = pd.DataFrame(table.rows, columns=table.header).set_index("Asset")
    expected = {"Tilt": portfolio.tilts, "Low": tilts.quantile(0.05)}
    expected |= {"Median": tilts.median(), "High": tilts.quantile(0.95)}
    for heading, values in expected.items():
        points = printed[heading].str.rstrip("%").astype(float)
        assert points.to_dict() == pytest.approx((100 * values).to_dict(), abs=0.051)


def test_comparison_detects_biased_mean():
    posterior = build_posterior()
    returns = bl.sample(bl.optimize(posterior, UNCONSTRAINED), seed=1)._core.returns.copy()
    assert "within sampling error" in str(compare_with_closed_form(posterior, returns, None))
    returns[:, 2] += 9 * returns[:, 2].std() / len(returns) ** 0.5
    comparison = compare_with_closed_form(posterior, returns, None)
    assert not comparison.agrees
    assert "DISAGREES" in comparison.verdict
    assert "(S2)" in comparison.verdict


def test_draws_are_reproducible_and_immutable():
    portfolio = bl.optimize(build_posterior())
    first = bl.sample(portfolio, 50)
    weights = first.weights
    weights.iloc[0, 0] = 99
    for array in (first._core.returns, first._core.weights, first._core.used_fallback):
        assert not array.flags.writeable
    assert bl.sample(portfolio, 50, seed=first.seed).weights.equals(first.weights)
    assert not bl.sample(portfolio, 50, seed=first.seed + 1).weights.equals(first.weights)


@pytest.mark.parametrize(("mandate", "draw_count"), [(UNCONSTRAINED, 30_000), (bl.Mandate(), 600)])
def test_seed_gives_same_draws_on_any_executor(executor, mandate, draw_count):
    market = build_random_market(np.random.default_rng(1), 6, observations=50)
    portfolio = bl.optimize(bl.blend(market, ["S0 > S1 > S2", "S3 returns 9%"]), mandate)
    serial, parallel = (
        bl.sample(portfolio, draw_count, vary=RETURNS_AND_COVARIANCE, seed=7, executor=candidate)
        for candidate in (None, executor)
    )
    np.testing.assert_array_equal(parallel.weights, serial.weights)
    np.testing.assert_array_equal(parallel.returns, serial.returns)


@pytest.mark.parametrize(
    ("asset_count", "form", "mandate", "draw_count"),
    [
        (150, "dense", UNCONSTRAINED, 4000),
        (60, "dense", bl.Mandate(), 150),
        (5000, "factor", UNCONSTRAINED, 100),
    ],
)
def test_peak_memory_is_proportional_to_result_size(asset_count, form, mandate, draw_count):
    portfolio = bl.optimize(build_posterior(asset_count, form, observations=1000), mandate)
    vary = RETURNS_AND_COVARIANCE if form == "dense" else "returns"
    bl.sample(portfolio, 2, vary=vary).summary()
    tracemalloc.start()
    bl.sample(portfolio, draw_count, vary=vary, seed=1).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * 8 * draw_count * asset_count


@pytest.mark.parametrize(
    ("tick_seconds", "show_progress", "expect_output"),
    [(9, True, True), (9, False, False), (0, True, False)],
)
def test_only_long_run_reports_progress(
    monkeypatch, capsys, tick_seconds, show_progress, expect_output
):
    clock = type("Clock", (), {"monotonic": itertools.count(0, tick_seconds).__next__})
    monkeypatch.setattr(progress, "time", clock)
    bl.sample(bl.optimize(build_posterior()), 2500, progress=show_progress)
    out, err = capsys.readouterr()
    assert not out
    assert ("Allocating draws: 1,000 of 2,500" in err) is expect_output


@pytest.mark.parametrize(
    ("market_options", "options", "message"),
    [
        ({}, {"draws": 1}, "at least 2"),
        ({}, {"draws": 10**8}, "exceed the limit of 200,000,000"),
        ({}, {"vary": "return"}, "Did you mean 'returns'"),
        ({}, {"vary": []}, "at least one input"),
        ({}, {"vary": ["returns", "views"]}, "counted twice"),
        ({}, {"vary": RETURNS_AND_COVARIANCE}, "observations"),
        (
            {"observations": 7},
            {"vary": RETURNS_AND_COVARIANCE},
            "more than 7 observations of 6 assets",
        ),
        (
            {"observations": 99, "form": "factor"},
            {"vary": RETURNS_AND_COVARIANCE},
            "dense covariance",
        ),
        (
            {"observations": 99, "form": "singular dense"},
            {"vary": RETURNS_AND_COVARIANCE},
            "duplicate asset",
        ),
        ({}, {"engine": "nuts"}, "exact"),
        ({}, {"engine": "pymc", "vary": "views"}, 'must include "returns"'),
        ({}, {"engine": "exact", "model": object()}, "cannot draw from a model"),
        ({}, {"seed": -1}, "at least 0"),
        ({}, {"executor": 4}, "open_executor"),
    ],
)
def test_invalid_arguments_raise_input_error(market_options, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.sample(bl.optimize(build_posterior(**market_options)), **options)


@pytest.mark.parametrize("form", ["dense", "factor"])
@pytest.mark.parametrize("draw_count", [3, 40])
@pytest.mark.parametrize(
    "mandate_options",
    [{}, {"min_weight": "0.1%", "max_weight": "6%", "group_active": {"sector": "2%"}}],
)
def test_working_set_solutions_match_full_problem(form, draw_count, mandate_options, monkeypatch):
    market = build_random_market(np.random.default_rng(3), 120, form)
    portfolio = bl.optimize(bl.blend(market), bl.Mandate(**mandate_options))
    with monkeypatch.context() as patch:
        patch.setattr("blacklitterman.solvers.dispatch.Solver.solve", None)
        working_set_weights = bl.sample(portfolio, draw_count, seed=1).weights
    monkeypatch.setattr(
        "blacklitterman.solvers.active_set.backend._MIN_WORKING_SET_ASSET_COUNT", 1000
    )
    full_problem_weights = bl.sample(portfolio, draw_count, seed=1).weights
    assert np.abs(working_set_weights - full_problem_weights).to_numpy().max() < 1e-8

"""The posterior compared with independent methods, and invariants of the optimal portfolio."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.linalg import inv
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests.problems import build_random_market, build_random_views, get_dense_covariance

UNCONSTRAINED = bl.Mandate.unconstrained()
SEEDS, COVARIANCE_FORMS = st.integers(0, 2**32), st.sampled_from(["dense", "factor"])


def build_random_problem(seed, form="dense", asset_count_limit=25):
    rng = np.random.default_rng(seed)
    market = build_random_market(
        rng, int(rng.integers(3, asset_count_limit)), form, tau=rng.uniform(0.01, 1)
    )
    return rng, market, build_random_views(rng, market, int(rng.integers(1, 8)))


def extract_arrays(posterior):
    tables = (
        posterior.market.equilibrium,
        posterior.picks,
        posterior.targets,
        posterior.view_covariance,
    )
    return get_dense_covariance(posterior.market), *(table.to_numpy() for table in tables)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-10)


@given(SEEDS, COVARIANCE_FORMS)
def test_posterior_matches_master_formula(seed, form):
    _, market, views = build_random_problem(seed, form)
    posterior = bl.blend(market, views)
    Sigma, Pi, P, Q, Omega = extract_arrays(posterior)
    M = inv(inv(market.tau * Sigma) + P.T @ inv(Omega) @ P)
    assert_close(
        posterior.excess_returns, M @ (inv(market.tau * Sigma) @ Pi + P.T @ inv(Omega) @ Q)
    )
    assert_close(posterior.mean_covariance, M)
    assert_close(posterior.predictive_covariance, Sigma + M)
    for predictive, risk_covariance in ((False, Sigma), (True, Sigma + M)):
        weights = bl.optimize(posterior, UNCONSTRAINED, predictive=predictive).weights
        assert_close(weights, np.linalg.solve(2.5 * risk_covariance, posterior.excess_returns))


@given(SEEDS)
def test_textbook_accepts_correlated_view_errors(seed):
    rng, market, views = build_random_problem(seed)
    Sigma, Pi, P, Q, _ = extract_arrays(bl.blend(market, views))
    error_root = rng.normal(0, 0.03, (len(Q), len(Q) + 2))
    result, Omega = (
        bl.black_litterman(Pi, Sigma, 0.05, P, Q, error_root @ error_root.T),
        error_root @ error_root.T,
    )
    M = inv(inv(0.05 * Sigma) + P.T @ inv(Omega) @ P)
    assert_close(result["mu_bl"], M @ (inv(0.05 * Sigma) @ Pi + P.T @ inv(Omega) @ Q))
    assert_close(result["M"], M)
    assert all(type(value) is np.ndarray and value.flags.writeable for value in result.values())


@pytest.mark.peer
@pytest.mark.parametrize("seed", range(10))
def test_posterior_matches_pypfopt_and_skfolio(seed):
    from pypfopt import BlackLittermanModel
    from skfolio.prior import BlackLitterman

    from benchmarks.peers import FixedMomentsPrior

    _, market, views = build_random_problem(seed)
    posterior = bl.blend(market, views)
    Sigma, Pi, P, Q, Omega = extract_arrays(posterior)
    model = BlackLittermanModel(Sigma, pi=Pi, P=P, Q=Q, omega=Omega, tau=market.tau)
    assert_close(posterior.excess_returns, model.bl_returns())
    assert_close(posterior.predictive_covariance, model.bl_cov())
    equations = [
        " - ".join(name for name, _ in view._kind.picks) + f" == {view._kind.target:.15f}"
        for view in views
    ]
    confidences = [view.confidence for view in views]
    model = BlackLitterman(equations, None, FixedMomentsPrior(Pi, Sigma), market.tau, confidences)
    fitted = model.fit(pd.DataFrame(0.0, range(2), market.assets)).return_distribution_
    assert_close(posterior.excess_returns, fitted.mu)
    assert_close(posterior.predictive_covariance, fitted.covariance)


@pytest.mark.parametrize(
    ("asset_count", "form"), [(8, "factor"), (30, "singular factor"), (600, "factor")]
)
def test_dense_and_factor_covariances_give_equal_results(asset_count, form):
    """At 600 assets, the update for the alphas uses the low-rank representation."""
    rng = np.random.default_rng(asset_count)
    factor_market = build_random_market(rng, asset_count, form)
    dense_market = bl.Market(
        factor_market.covariance.to_frame(),
        factor_market.weights,
        groups=factor_market.groups,
        risk_free="2%",
        risk_aversion=factor_market.risk_aversion,
    )
    alphas = pd.Series(rng.normal(0, 0.02, asset_count), factor_market.assets)[3:]
    views = [
        *build_random_views(rng, factor_market, 4),
        bl.View.alphas(alphas),
        "G0 beats G1 by 1%",
    ]
    factor_posterior, dense_posterior = (
        bl.blend(factor_market, views),
        bl.blend(dense_market, views),
    )
    assert_close(factor_posterior.excess_returns, dense_posterior.excess_returns)
    assert_close(factor_posterior.mean_covariance, dense_posterior.mean_covariance)
    for mandate in (UNCONSTRAINED, bl.Mandate(max_active=3 / asset_count, tracking_error="2%")):
        assert_allclose(
            bl.optimize(factor_posterior, mandate).weights,
            bl.optimize(dense_posterior, mandate).weights,
            atol=1e-7,
        )


def test_single_asset_views_accept_any_coefficient():
    rng = np.random.default_rng(0)
    market = build_random_market(rng, 600, "factor")
    picks, Q = rng.choice([-1, 0.5, 2], 600), rng.normal(0, 0.05, 600)
    views = [
        bl.View.on({name: pick}, target, stdev=0.03)
        for name, pick, target in zip(market.assets, picks, Q, strict=True)
    ]
    precision, Pi = inv(market.tau * get_dense_covariance(market)), market.equilibrium.to_numpy()
    expected = np.linalg.solve(
        precision + np.diag(picks**2) / 0.03**2, precision @ Pi + picks * Q / 0.03**2
    )
    assert_allclose(bl.blend(market, views).excess_returns, expected, atol=1e-10)


@given(SEEDS, st.sampled_from(["dense", "factor", "singular dense", "singular factor"]))
@example(26134, "singular dense")
def test_no_views_returns_benchmark(seed, form):
    _, market, _ = build_random_problem(seed, form)
    for mandate in (UNCONSTRAINED, bl.Mandate(), bl.Mandate(max_active="1%", tracking_error="1%")):
        assert not bl.optimize(bl.blend(market), mandate).tilts.any()
    portfolio_with_costs = bl.optimize(
        bl.blend(market), bl.Mandate(cost="10bp"), holdings=market.weights
    )
    assert not portfolio_with_costs.tilts.any()


@given(SEEDS)
def test_weights_are_invariant_to_asset_and_view_order(seed):
    rng, market, views = build_random_problem(seed)
    rows, columns, caps = (rng.permutation(market.assets) for _ in range(3))
    shuffled = bl.Market(
        market.covariance.loc[rows, columns],
        market.weights[caps],
        tau=market.tau,
        risk_aversion=market.risk_aversion,
    )
    mandate = bl.Mandate(max_weight="60%")
    weights = bl.optimize(bl.blend(shuffled, views[::-1]), mandate).weights
    assert_close(weights[market.assets], bl.optimize(bl.blend(market, views), mandate).weights)


@given(SEEDS, COVARIANCE_FORMS)
def test_full_confidence_view_holds_exactly(seed, form):
    _, market, views = build_random_problem(seed, form)
    returns = bl.blend(market, [*views, bl.View("S0 beats S2 by 3%", confidence=1)]).excess_returns
    assert returns["S0"] - returns["S2"] == pytest.approx(0.03, abs=1e-13)


@given(SEEDS, COVARIANCE_FORMS)
def test_asset_without_view_has_zero_tilt(seed, form):
    _, market, views = build_random_problem(seed, form)
    assets_in_views = {name for view in views for name, _ in view._kind.picks}
    assert not bl.optimize(bl.blend(market, views), UNCONSTRAINED).tilts.drop(assets_in_views).any()


@given(SEEDS, st.sampled_from([1, 100, 1e4]), st.sampled_from([1, 12, 252]))
def test_textbook_weights_are_invariant_to_unit(seed, unit, periods):
    _, market, views = build_random_problem(seed)
    posterior = bl.blend(
        market, [bl.View.on(dict(view._kind.picks), view._kind.target) for view in views]
    )
    Sigma, _, P, Q, _ = extract_arrays(posterior)
    Sigma, Q, benchmark_weights = (
        Sigma * unit**2 / periods,
        Q * unit / periods,
        market.weights.to_numpy(),
    )
    delta = bl.risk_aversion(
        market.premium * unit / periods, benchmark_weights @ Sigma @ benchmark_weights
    )
    Pi, Omega = (
        bl.implied_returns(delta, Sigma, benchmark_weights),
        bl.omega_proportional(P, 0.05, Sigma),
    )
    mu = bl.black_litterman(Pi, Sigma, 0.05, P, Q, Omega)["mu_bl"]
    assert_close(bl.mv_weights(mu, Sigma, delta), bl.optimize(posterior, UNCONSTRAINED).weights)


def test_textbook_aligns_labels_and_rejects_ambiguous_order(covariance):
    weights = pd.Series({"C": 0.2, "A": 0.5, "B": 0.3})
    Pi = bl.implied_returns(2.5, covariance, weights)
    assert_close(Pi[["A", "B", "C"]], [0.06, 0.033375, 0.00975])
    P = pd.DataFrame([[0, 0, 1], [1, 0, 0]], ["on A", "on C"], ["C", "B", "A"])
    Q, Omega = pd.Series({"on C": 0.5, "on A": 0.1}), pd.Series({"on C": 1e12, "on A": 0.002})
    mu = bl.black_litterman(Pi[::-1], covariance, 0.05, P, Q, Omega)["mu_bl"]
    assert_close(bl.mv_weights(mu, covariance, 2.5)[["A", "B", "C"]], [0.7, 0.3, 0.2])
    with pytest.raises(bl.InputError, match="unlabeled P is ambiguous"):
        bl.black_litterman(Pi[::-1], covariance, 0.05, [1, 0, 0], 0.1, 0.002)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: bl.implied_returns(2.5, np.eye(2), [1, 2, 3]), "expected 2 assets"),
        (lambda: bl.implied_returns(2.5, np.eye(2), [1, np.nan]), "Use a finite number"),
        (lambda: bl.implied_returns(2.5, [[1, 2], [2, 1]], [1, 1]), "negative variance"),
        (lambda: bl.risk_aversion(-0.01, 0.04), "above zero"),
        (lambda: bl.mv_weights([1, 2], np.ones((2, 2)), 1), "singular"),
        (lambda: bl.view_matrix(["XLK"], [{"assets": ["XLKK"], "weights": [1], "q": 1}]), "'XLK'"),
        (
            lambda: bl.view_matrix(["A"], [{"assets": ["A"], "weights": [1, -1], "q": 1}]),
            "1 assets",
        ),
        (lambda: bl.black_litterman([0], [[1]], 1, [[1], [1]], [1, 2], [0, 0]), "rows 0 and 1"),
    ],
)
def test_textbook_rejects_invalid_arrays(call, expected_message):
    with pytest.raises(bl.InputError, match=expected_message):
        call()


def test_textbook_accepts_empty_views():
    P, Q = bl.view_matrix(["A", "B"], [])
    result = bl.black_litterman(
        [1, 2], np.eye(2), 0.5, P, Q, bl.omega_proportional(P, 0.5, np.eye(2))
    )
    assert_close(result["mu_bl"], [1, 2])
    assert_close(result["Sigma_bl"], 1.5 * np.eye(2))

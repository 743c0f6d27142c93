"""A prior that is not the equilibrium, risk parity, and cash rates by date."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl

ASSETS = list("ABCDEF")
MIX = pd.Series([0.3, 0.2, 0.15, 0.15, 0.1, 0.1], ASSETS)
RETURNS = pd.Series([0.07, 0.04, 0.09, 0.05, 0.11, 0.035], ASSETS)


def build_covariance(seed=0):
    loadings = np.random.default_rng(seed).normal(0.06, 0.06, (6, 3))
    return pd.DataFrame(loadings @ loadings.T + 0.01 * np.eye(6), ASSETS, ASSETS)


def build_market(weights=MIX, seed=0, **options):
    return bl.Market(build_covariance(seed), weights, **{"risk_free": 0.02} | options)


def build_prices():
    returns = np.random.default_rng(1).multivariate_normal(
        np.zeros(6), build_covariance() / 52, 200
    )
    dates = pd.date_range("2020-01-03", periods=200, freq="W-FRI")
    return pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, ASSETS)


def build_assumptions(correlations):
    names = ASSETS[: len(correlations)]
    frame = pd.DataFrame(correlations, names, names)
    return bl.Assumptions(RETURNS[names], RETURNS[names], pd.Series(0.1, names), frame)


def solve_with_cvxpy(market, returns, lower=0.0, upper=1.0):
    cp = pytest.importorskip("cvxpy")
    weights = cp.Variable(len(returns))
    risk = cp.quad_form(weights, market.covariance.to_numpy())
    cp.Problem(
        cp.Maximize(returns.to_numpy() @ weights - market.risk_aversion / 2 * risk),
        [weights >= lower, weights <= upper, cp.sum(weights) == 1],
    ).solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return weights.value


def test_prior_is_the_equilibrium_by_default():
    market = build_market()
    assert market.prior.tolist() == market.equilibrium.tolist()
    assert market.assumed_returns is None
    assert market.assumption_confidence is None


def test_prior_returns_set_the_prior_and_the_premium():
    market = build_market(prior_returns=RETURNS[::-1])
    np.testing.assert_allclose(market.prior, RETURNS - 0.02)
    assert market.premium == pytest.approx(RETURNS @ MIX - 0.02)
    assert build_market(prior_returns=RETURNS, risk_aversion=3).risk_aversion == 3


@pytest.mark.peer
def test_posterior_equals_pyportfolioopt():
    pypfopt = pytest.importorskip("pypfopt")
    views = [bl.View("A beats B by 1%", confidence="70%"), "C returns 6%"]
    posterior = bl.blend(build_market(prior_returns=RETURNS), views)
    expected = pypfopt.BlackLittermanModel(
        build_covariance(),
        pi=RETURNS,
        P=posterior.picks.to_numpy(),
        Q=np.array([0.01, 0.06]),
        omega="idzorek",
        view_confidences=[0.7, 0.5],
    )
    np.testing.assert_allclose(posterior.total_returns, expected.bl_returns(), rtol=0, atol=1e-10)


@pytest.mark.parametrize("parameter", ["prior_returns", "assumed_returns"])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.peer
def test_optimum_equals_cvxpy_and_its_explanation_sums_to_the_tilt(parameter, seed):
    market = build_market(seed=seed, **{parameter: RETURNS})
    posterior = bl.blend(market, ["A beats B by 1%", "overweight F"])
    portfolio = bl.optimize(posterior, bl.Mandate(max_weight=0.35))
    expected = solve_with_cvxpy(market, posterior.excess_returns, upper=0.35)
    np.testing.assert_allclose(portfolio.weights, expected, atol=1e-7)
    causes = bl.explain(portfolio).weights
    np.testing.assert_allclose(causes.sum(axis=1), portfolio.tilts, atol=1e-10)
    assert causes["prior"].abs().max() > 0.01


@pytest.mark.parametrize("confidence", [None, 0, 0.6, 1])
@pytest.mark.peer
def test_assumed_returns_move_the_stated_share_of_the_way(confidence):
    market = build_market(assumed_returns=RETURNS, assumption_confidence=confidence)
    share = 0.25 if confidence is None else confidence
    expected = MIX + share * (solve_with_cvxpy(market, RETURNS) - MIX)
    np.testing.assert_allclose(bl.optimize(bl.blend(market)).weights, expected, atol=1e-7)
    np.testing.assert_allclose(market.assumed_returns, RETURNS)


def test_alphas_and_stances_are_measured_from_the_prior():
    market = build_market(prior_returns=RETURNS)
    posterior = bl.blend(market, bl.View.alphas({"E": "1%"}, confidence=1))
    assert posterior.total_returns["E"] == pytest.approx(0.12)
    assert market.equilibrium["E"] + 0.02 < 0.1
    posterior = bl.blend(market, "E returns 10%")
    assert "bearish on E, as the prior already implies 11.0%" in posterior.notes[0]
    assert bl.blend(market, "overweight E").total_returns["E"] > 0.11


def test_explanation_separates_the_prior_from_the_equilibrium():
    market = build_market(assumed_returns=RETURNS)
    portfolio = bl.optimize(bl.blend(market, "E returns 5% over cash"))
    explanation = bl.explain(portfolio)
    view = explanation.views.iloc[0]
    assert view["equilibrium"] == pytest.approx(market.equilibrium["E"])
    assert view["prior"] == pytest.approx(market.prior["E"])
    assert view["surprise"] == pytest.approx(0.05 - market.prior["E"])
    prior_tilts = bl.optimize(bl.blend(market)).tilts
    np.testing.assert_allclose(explanation.by_view["prior"], prior_tilts, atol=1e-10)
    np.testing.assert_allclose(explanation.by_view.sum(axis=1), portfolio.tilts, atol=1e-10)
    assumed_return = portfolio.weights @ RETURNS - 0.02
    assert f"earns {assumed_return:.2%} over cash" in " ".join(str(portfolio).split())


def test_draws_and_dial_are_centered_on_the_prior():
    market = build_market(prior_returns=RETURNS)
    mandate = bl.Mandate.unconstrained()
    portfolio = bl.optimize(bl.blend(market, "A beats B by 1%"), mandate)
    weights = bl.sample(portfolio, draws=4000).weights
    assert ((weights.mean() - portfolio.weights).abs() < 4 * weights.sem()).all()
    prior_tilts = bl.optimize(bl.blend(market), mandate).tilts
    np.testing.assert_allclose(bl.confidence_dial(portfolio).iloc[0], prior_tilts, atol=1e-10)


def test_compound_returns_are_converted():
    covariance = pd.DataFrame(np.diag([0.17**2, 0.3**2]), ["A", "B"], ["A", "B"])
    market = bl.Market(
        covariance, "equal", prior_returns={"A": "7%", "B": "8%"}, compound=True, risk_free=0
    )
    np.testing.assert_allclose(market.prior, [0.083100, 0.118194], atol=5e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_returns": RETURNS, "assumed_returns": RETURNS}, "mutually exclusive"),
        ({"prior_returns": RETURNS, "risk_free": None}, "require risk_free"),
        ({"prior_returns": RETURNS, "risk_free": 0.06}, "Sharpe ratio of 0.0"),
        ({"prior_returns": 100 * RETURNS}, "7%"),
        ({"prior_returns": RETURNS[:-1]}, "F is in the market, but missing"),
        ({"prior_returns": RETURNS, "assumption_confidence": 0.5}, "applies to assumed_returns"),
        ({"assumed_returns": RETURNS, "assumption_confidence": "120%"}, "from 0% to 100%"),
        ({"compound": True}, "neither is set"),
    ],
)
def test_invalid_prior_options(options, message):
    with pytest.raises(bl.InputError, match=message):
        build_market(**options)


def test_assumptions_are_selected_before_eigenvalues_are_clipped():
    assumptions = build_assumptions([[1, 0.9, 0.9], [0.9, 1, 0.61], [0.9, 0.61, 1]])
    market = bl.Market.from_assumptions(assumptions, {"B": 1, "A": 1}, risk_free=0.02)
    assert market.covariance.loc["A", "B"] == pytest.approx(0.009)
    assert market.notes == ("Left out 1 asset in the assumptions, but not in the weights: C.",)
    market = bl.Market.from_assumptions(assumptions, "equal", risk_free=0.02)
    assert np.linalg.eigvalsh(market.covariance).min() > 0
    np.testing.assert_allclose(100 * market.covariance, assumptions.correlations, atol=0.005)
    assert "Clipped" in market.notes[0]


def test_invalid_assumptions():
    assumptions = build_assumptions([[1, 0.9, 0.9], [0.9, 1, 0.3], [0.9, 0.3, 1]])
    with pytest.raises(bl.InputError, match="rounding does not explain"):
        bl.Market.from_assumptions(assumptions, "equal", risk_free=0)
    with pytest.raises(bl.InputError, match="'Z' is not in the assumptions"):
        bl.Market.from_assumptions(assumptions, {"A": 1, "Z": 1}, risk_free=0)
    with pytest.raises(bl.InputError, match="already arithmetic"):
        bl.Market.from_assumptions(assumptions, {"A": 1, "B": 1}, risk_free=0, compound=True)


@pytest.mark.parametrize("estimator", ["sample", "factor"])
def test_risk_parity_equalizes_the_contributions(estimator):
    market = bl.Market.from_prices(build_prices(), "risk_parity", estimator=estimator)
    contributions = market.weights * market.equilibrium
    np.testing.assert_allclose(contributions, contributions.mean(), rtol=1e-10)


@pytest.mark.parametrize("matrix", [[[0.04, 0], [0, 0]], [[0.04, -0.04], [-0.04, 0.04]]])
def test_risk_parity_rejects_a_riskless_portfolio(matrix):
    with pytest.raises(bl.InputError, match="has none"):
        bl.Market(pd.DataFrame(matrix, ["A", "B"], ["A", "B"]), "risk_parity", period="year")


def test_dated_cash_rate_is_the_last_up_to_as_of():
    rates = pd.Series(
        [0.05, 0.01, 0.03], pd.to_datetime(["2023-01-01", "2021-01-01", "2022-01-01"])
    )
    with pytest.raises(bl.InputError, match="rates end on 2021-01-01, 728 days before"):
        bl.Market.from_prices(build_prices(), MIX, risk_free=rates.iloc[1:2], as_of="2022-12-30")
    market = bl.Market.from_prices(build_prices(), MIX, risk_free=rates, as_of="2022-12-30")
    assert market.risk_free == 0.03
    assert "is that of 2022-01-01" in market.notes[-1]
    assert build_market(risk_free=rates).risk_free == 0.05
    with pytest.raises(bl.InputError, match="first rate is dated 2021-01-01"):
        bl.Market.from_prices(build_prices(), MIX, risk_free=rates, as_of="2020-12-31")


@pytest.mark.parametrize("parameter", ["prior_returns", "assumed_returns"])
def test_backtest_matches_the_market_of_each_date(parameter):
    prices = build_prices()
    rates = pd.Series(np.linspace(0, 0.03, len(prices)), prices.index)
    options = {parameter: RETURNS, "compound": True, "risk_free": rates, "window": "2y"}
    result = bl.backtest(prices, "risk_parity", "A returns 6%", rebalance="quarterly", **options)
    for date, weights in result.weights.iterrows():
        market = bl.Market.from_prices(prices, "risk_parity", as_of=date, **options)
        expected = bl.optimize(bl.blend(market, "A returns 6%")).weights
        np.testing.assert_allclose(weights, expected, atol=1e-8)
    assert any("look-ahead" in note for note in result.notes)


def test_sweep_over_assumption_confidence():
    over = {"assumption_confidence": [0, 0.5]}
    options = {"window": "2y", "assumed_returns": RETURNS, "risk_free": 0.02}
    runs = bl.sweep(build_prices(), "equal", over=over, **options)
    assert runs["tracking_error"].iloc[0] < 1e-9 < 0.001 < runs["tracking_error"].iloc[1]

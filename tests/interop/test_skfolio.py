"""`BlackLittermanPrior` as a skfolio prior estimator."""

import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests import simulated

pytestmark = pytest.mark.peer

PRICES = simulated.simulate_prices(700, 4)
X = PRICES.pct_change().iloc[1:]
CAPS = {"D": 1, "A": 4, "B": 3, "C": 2}


def build_prior(*views, **options):
    from blacklitterman.interop.skfolio import BlackLittermanPrior

    return BlackLittermanPrior(list(views), **{"risk_aversion": 2.5} | options)


def build_optimizer(estimator):
    from skfolio.optimization import MeanRisk, ObjectiveFunction

    # skfolio's utility has no factor of 1/2 on the variance.
    utility = ObjectiveFunction.MAXIMIZE_UTILITY
    return MeanRisk(objective_function=utility, risk_aversion=2.5 / 2, prior_estimator=estimator)


def test_moments_match_skfolio_black_litterman():
    from skfolio.moments import EquilibriumMu
    from skfolio.prior import BlackLitterman, EmpiricalPrior

    equilibrium = EquilibriumMu(risk_aversion=2.5, weights=np.array([0.4, 0.3, 0.2, 0.1]))
    skfolio_prior = BlackLitterman(
        [f"A - B == {0.05 / 252:.18f}"],
        prior_estimator=EmpiricalPrior(mu_estimator=equilibrium),
        risk_free_rate=0.03 / 252,
    ).fit(X)
    adapter = build_prior(
        "A beats B by 5%", weights=CAPS, risk_free="3%", estimator="sample", predictive=True
    )
    actual, expected = adapter.fit(X).return_distribution_, skfolio_prior.return_distribution_
    assert_allclose(actual.mu, expected.mu, rtol=1e-9)
    assert_allclose(actual.covariance, expected.covariance, rtol=1e-9)


def test_walk_forward_folds_match_optimize():
    from skfolio.model_selection import WalkForward, cross_val_predict

    caps = PRICES * [4, 3, 2, 1]
    views = [bl.View("A beats B by 5%", start="2016-06-01"), "C returns 3%"]
    model = build_optimizer(build_prior(*views, weights=caps, risk_free="2%"))
    folds = cross_val_predict(model, X, cv=WalkForward(train_size=250, test_size=150))
    assert len(folds) == 3
    for fold_index, fold in enumerate(folds):
        training_returns = X.iloc[150 * fold_index : 150 * fold_index + 250]
        market = bl.Market.from_returns(
            training_returns,
            caps.loc[training_returns.index[-1]],
            risk_free="2%",
            risk_aversion=2.5,
        )
        # The accuracy of skfolio's solver on a daily scale.
        assert_allclose(fold.weights, bl.optimize(bl.blend(market, views)).weights, atol=1e-3)


def test_parameters_support_grid_search():
    from skfolio.model_selection import WalkForward
    from sklearn.model_selection import GridSearchCV

    grid = {"prior_estimator__estimator": ["shrunk", "ewma"]}
    cv = WalkForward(train_size=250, test_size=200)
    search = GridSearchCV(
        build_optimizer(build_prior("A beats B by 5%")), grid, cv=cv, error_score="raise"
    ).fit(X)
    assert len(set(search.cv_results_["mean_test_score"])) == 2


def test_moments_are_per_row_for_any_estimation_period():
    daily = build_prior().fit(X).return_distribution_
    weekly = build_prior(options={"period": "week"}).fit(X).return_distribution_
    undated = (
        build_prior(options={"period": "day"}).fit(X.reset_index(drop=True)).return_distribution_
    )
    assert_allclose(weekly.covariance.diagonal(), daily.covariance.diagonal(), rtol=0.3)
    assert_allclose(undated.mu, daily.mu)


def test_delisted_asset_is_excluded_and_new_asset_is_investable():
    incomplete_returns = X.copy()
    incomplete_returns.iloc[-100:, 0] = incomplete_returns.iloc[:300, 1] = np.nan
    assert_allclose(
        build_optimizer(build_prior()).fit(incomplete_returns).weights_,
        [0, 1 / 3, 1 / 3, 1 / 3],
        atol=1e-3,
    )


def test_dated_caps_respect_as_of_and_fill_holidays():
    def fit_market(caps, **options):
        return build_prior(weights=caps, options=options).fit(X).posterior_.market

    def compute_cap_weights(day):
        return PRICES.loc[day] / PRICES.loc[day].sum()

    day = PRICES.index[400]
    assert_allclose(fit_market(PRICES, as_of=day).weights, compute_cap_weights(day))
    caps_with_gap = PRICES.copy()
    caps_with_gap.iloc[-1, 1] = np.nan
    assert list(fit_market(caps_with_gap).assets) == list("ABCD")
    assert "days older than the last return" in fit_market(PRICES[:400]).notes[0]


def test_fold_does_not_see_a_view_that_starts_after_its_last_date():
    view = bl.View("A beats B by 5%", start=X.index[-1].date() + datetime.timedelta(2))
    assert build_prior(view).fit(X).posterior_.views == ()

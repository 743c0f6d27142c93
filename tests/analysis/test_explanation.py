"""`explain`, against closed forms, sum identities and finite differences."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.problems import build_random_case, build_random_market, get_dense_covariance


def test_return_is_attributed_to_views(market):
    portfolio = bl.optimize(bl.blend(market, ["A returns 20%", "B returns 4%"]))
    np.testing.assert_allclose(
        bl.explain(portfolio).returns.loc["B"], [0.021599, -0.007487], atol=5e-7
    )
    assert "tilts the other way" in " ".join(portfolio.notes)


def test_unconstrained_tilt_is_attributed_only_to_views(market):
    explanation = bl.explain(
        bl.optimize(bl.blend(market, "A returns 10%"), bl.Mandate.unconstrained())
    )
    assert list(explanation.weights) == ["A returns 10%"]
    np.testing.assert_allclose(explanation.weights.iloc[:, 0], [0.2, 0, 0], atol=1e-14)
    assert explanation.views.iloc[0].tolist() == pytest.approx(
        [0.1, 0.06, 0.08, 0.04, 0.5, np.nan, "bullish on A"], nan_ok=True
    )
    assert explanation.risk.tracking_error.sum() == pytest.approx(0.04)
    assert explanation.limits.empty
    assert explanation.exposures.empty
    # The innovation is 4%, with a variance of 2τ·0.04.
    assert explanation.consistency.tolist() == pytest.approx([0.4, 1, 0.527089], abs=1e-6)
    assert "overweight is A, at +20.00 points" in explanation.sentences()[0]


def test_contributions_are_zero_without_views(market):
    explanation = bl.explain(bl.optimize(bl.blend(market)))
    assert explanation.sentences() == ["The portfolio is the benchmark."]
    assert not explanation.weights.to_numpy().any()
    assert not explanation.risk.to_numpy().any()
    assert explanation.views.empty


def test_a_view_may_share_its_name_with_a_limit(market):
    views = [bl.View("A returns 10%", name="long_only"), "B returns 5%", "B returns 5%"]
    explanation = bl.explain(bl.optimize(bl.blend(market, views)))
    assert explanation.weights.columns.is_unique
    assert explanation.causes.value_counts().to_dict() == {"view": 3, "limit": 2}


def test_every_kind_of_view_has_one_column(market):
    views = [
        bl.View.alphas({"A": 0.02, "C": -0.01}),
        "B > A > C",
        "C returns at most 0%",
        bl.View("A returns 9%", confidence=0),
        "B returns 2% to 8%",
    ]
    posterior = bl.blend(market, views)
    portfolio = bl.optimize(posterior)
    explanation = bl.explain(portfolio)
    assert explanation.returns.shape == (3, 5)
    np.testing.assert_allclose(
        explanation.returns.sum(axis=1), posterior.excess_returns - market.equilibrium
    )
    np.testing.assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts)
    assert explanation.views.stance.tolist() == [
        "alphas",
        "ranking",
        "bearish on C",
        "ignored",
        "bullish on B",
    ]
    assert explanation.consistency.degrees == 3


def test_theil_test_is_calibrated():
    rng = np.random.default_rng(0)
    market, trial_count = build_random_market(rng, 6), 1500
    prior_covariance, rejection_count = 0.05 * get_dense_covariance(market), 0
    for true_mean in rng.multivariate_normal(market.equilibrium, prior_covariance, trial_count):
        observed = true_mean + rng.normal(0, np.sqrt(prior_covariance.diagonal()))
        posterior = bl.blend(market, [bl.View.on({f"S{i}": 1}, observed[i]) for i in range(3)])
        explanation = bl.explain(bl.optimize(posterior, bl.Mandate.unconstrained()))
        rejection_count += explanation.consistency.p_value < 0.05
    assert abs(rejection_count / trial_count - 0.05) < 3 * np.sqrt(0.05 * 0.95 / trial_count)


def find_feasible_case(seed):
    """Return the first solvable random case derived from `seed`, and its portfolio."""
    for attempt in range(100):
        case = build_random_case(seed + 10_000 * attempt, max_asset_count=200)
        try:
            return case, case.optimize()
        except bl.InfeasibleError, bl.InputError:
            continue
    raise AssertionError


@pytest.mark.parametrize("seed", range(150))
def test_contributions_sum_to_the_totals(seed):
    case, portfolio = find_feasible_case(seed)
    explanation, posterior = bl.explain(portfolio), case.posterior
    return_changes = posterior.excess_returns - posterior.market.equilibrium
    np.testing.assert_allclose(explanation.weights.sum(axis=1), portfolio.tilts, rtol=0, atol=1e-8)
    np.testing.assert_allclose(explanation.returns.sum(axis=1), return_changes, rtol=0, atol=1e-12)
    assert explanation.risk.tracking_error.sum() == pytest.approx(
        portfolio.tracking_error, abs=1e-8
    )
    sectors = portfolio.tilts.groupby(posterior.market.groups.sector).sum()
    np.testing.assert_allclose(explanation.exposures.active["sector"], sectors, atol=1e-12)
    assert str(explanation)


def evaluate_objective(portfolio):
    """Return the objective value, in the unit of the shadow prices."""
    posterior, mandate, weights = portfolio.posterior, portfolio.mandate, portfolio.weights
    covariance = (
        posterior.predictive_covariance
        if portfolio._core.problem.predictive
        else get_dense_covariance(posterior.market)
    )
    cost = (pd.Series(mandate.cost, weights.index) * (weights - portfolio.holdings).abs()).sum()
    net, variance = (
        portfolio.excess_return - cost / mandate.holding_years,
        weights @ covariance @ weights,
    )
    match portfolio.objective:
        case bl.MaxSharpe():
            return net / variance**0.5
        case bl.MinVariance():
            return -(max(variance, 0) ** 0.5)
        case bl.TargetRisk():
            return net
    error = max(portfolio.tilts @ posterior.mean_covariance @ portfolio.tilts, 0) ** 0.5
    return (
        net
        - 1.25 * variance
        - sum(penalty.kappa for penalty in portfolio._core.problem.compiled.penalties) * error
    )


def relax_settings(case, key, relaxation):
    """Return the case's mandate settings, with the limit `key` relaxed by `relaxation`."""
    mandate, settings = bl.Mandate(**case.settings), dict(case.settings)
    if key in case.rows:
        coefficients, lower, upper = case.rows[key]
        bounds = [
            f"{100 * b:.14f}%" if np.isfinite(b) else None
            for b in (lower - relaxation, upper + relaxation)
        ]
        limit = bl.Limit.on(
            pd.Series(coefficients, case.posterior.market.assets), lower=bounds[0], upper=bounds[1]
        )
        settings["limits"] = [limit if text == key else text for text in settings["limits"]]
    elif key == "long_only":
        settings |= {"long_only": False}
        settings["limits"] = [
            *settings["limits"],
            *(bl.Limit.on({asset: 1}, lower=-relaxation) for asset in case.posterior.market.assets),
        ]
    elif key == "cash_bounds":
        settings[key] = (mandate.cash_bounds[0] - relaxation, mandate.cash_bounds[1] + relaxation)
    elif key.startswith("group_active."):
        name = key.partition(".")[2]
        settings["group_active"] = mandate.group_active | {
            name: mandate.group_active[name] + relaxation
        }
    else:
        value, relaxation = (
            getattr(mandate, key),
            -relaxation if key == "min_weight" else relaxation,
        )
        settings[key] = (
            {asset: rate + relaxation for asset, rate in value.items()}
            if isinstance(value, dict)
            else f"{100 * (value + relaxation):.14f}%"
        )
    return settings


@pytest.mark.parametrize("seed", range(200, 260))
def test_shadow_price_lies_between_the_finite_differences(seed):
    case, portfolio = find_feasible_case(seed)
    step, optimal_value = 1e-5, evaluate_objective(portfolio)
    if portfolio.volatility < 1e-6:
        # Volatility is not differentiable at zero.
        assert isinstance(portfolio.objective, bl.MinVariance)
        return
    for key, price in bl.explain(portfolio).limits.price.items():
        slopes = []
        for relaxation in (step, -step):
            try:
                perturbed = bl.optimize(
                    case.posterior,
                    bl.Mandate(**relax_settings(case, key, relaxation)),
                    **case.options,
                )
            except bl.InfeasibleError, bl.InputError:
                slopes.append(np.inf if relaxation < 0 else 0)
            else:
                slopes.append((evaluate_objective(perturbed) - optimal_value) / relaxation)
        # An objective error of 1e-10 is a slope error of 1e-5. The Sharpe ratio is not concave,
        # so its curvature needs a further relative tolerance.
        tolerance = 1e-5 + 1e-3 * price * isinstance(portfolio.objective, bl.MaxSharpe)
        assert slopes[0] - tolerance <= price <= slopes[1] + tolerance, key


@pytest.mark.parametrize(
    ("objective", "expected_text"),
    [(bl.MinVariance(), "10 bp of less volatility a year"), (bl.MaxSharpe(), "0.002 of Sharpe")],
)
def test_shadow_price_is_described_in_the_objective_unit(objective, expected_text):
    """With w in B, the variance is 0.04(1 - w)² + 0.01w² and both assets earn 2%.

    At w = 0.6 the volatility is 0.1, and it falls by 0.1 for each unit of w.
    """
    covariance = pd.DataFrame(np.diag([0.04, 0.01]), list("AB"), list("AB"))
    market = bl.Market(covariance, {"A": 0.2, "B": 0.8}, risk_free=0, risk_aversion=2.5)
    portfolio = bl.optimize(bl.blend(market), bl.Mandate(max_weight="60%"), objective=objective)
    assert f"one point more room is worth {expected_text}" in " ".join(
        bl.explain(portfolio).sentences()
    )

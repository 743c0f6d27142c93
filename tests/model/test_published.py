"""He and Litterman (1999), Idzorek (2005) and the sector example."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.reference import assert_matches_published, load_reference

HE_LITTERMAN, IDZOREK, SECTORS = map(
    load_reference, ["he_litterman_1999", "idzorek_2005", "sector_example"]
)
HE_LITTERMAN_VIEWS = {
    "table4": [("Germany beats (France, UK) by 5%", "50%")],
    "table5": [("Germany beats (France, UK) by 5%", "50%"), ("Canada beats USA by 3%", "50%")],
    "table6": [("Germany beats (France, UK) by 5%", "50%"), ("USA trails Canada by 4%", "50%")],
    "table7": [("Germany beats (France, UK) by 5%", 1 / 3), ("Canada beats USA by 400bp", 0.5)],
    "table8": [
        ("Germany outperforms (France, UK) by 5%", 1 / 3),
        ("Canada beats USA by 4%", 0.5),
        ("Canada beats Japan by 4.12%", 0.5),
    ],
}


def build_he_litterman_prior():
    inputs = HE_LITTERMAN["inputs"]
    Sigma = np.outer(inputs["vols"], inputs["vols"]) * inputs["correlations"]
    benchmark_weights = np.array(inputs["market_weights"])
    return Sigma, benchmark_weights, bl.implied_returns(inputs["delta"], Sigma, benchmark_weights)


def compute_he_litterman_values(mean, weights, P, Omega):
    tilt = weights - np.array(HE_LITTERMAN["inputs"]["market_weights"]) / 1.05
    view_weights = np.linalg.lstsq(P.T, tilt)[0]
    implied_returns = bl.implied_returns(2.5, build_he_litterman_prior()[0], weights)
    return {
        "posterior_mean": mean,
        "weights": weights,
        "weights_minus_scaled_market": tilt,
        "omega_over_tau": np.diag(Omega) / 0.05,
        "lambda": 1.05 * view_weights,
        "lambda_over_1_plus_tau": view_weights,
        "implied_canada_minus_japan": implied_returns[1] - implied_returns[4],
    }


def test_he_litterman_equilibrium():
    assert_matches_published(
        HE_LITTERMAN["tables"]["table2"]["printed"], {"pi": build_he_litterman_prior()[2]}
    )


@pytest.mark.parametrize("name", HE_LITTERMAN_VIEWS)
def test_he_litterman_with_textbook_functions(name):
    table, (Sigma, _, Pi) = HE_LITTERMAN["tables"][name], build_he_litterman_prior()
    P, Q, multiplier = (np.array(table["inputs"][key]) for key in ("P", "Q", "omega_multiplier"))
    Omega = bl.omega_proportional(P, 0.05, Sigma) * multiplier
    result = bl.black_litterman(Pi, Sigma, 0.05, P, Q, Omega)
    weights = bl.mv_weights(result["mu_bl"], result["Sigma_bl"], 2.5)
    assert_matches_published(
        table["printed"], compute_he_litterman_values(result["mu_bl"], weights, P, Omega)
    )


@pytest.mark.parametrize("name", HE_LITTERMAN_VIEWS)
def test_he_litterman_with_text_views(name):
    inputs = HE_LITTERMAN["inputs"]
    assets = inputs["assets"]
    market = bl.Market.from_correlations(
        pd.DataFrame(inputs["correlations"], assets, assets),
        pd.Series(inputs["vols"], assets),
        pd.Series(inputs["market_weights"], assets),
        risk_aversion=2.5,
    )
    posterior = bl.blend(
        market,
        [bl.View(text, confidence=confidence) for text, confidence in HE_LITTERMAN_VIEWS[name]],
    )
    weights = bl.optimize(posterior, bl.Mandate.unconstrained(), predictive=True).weights
    results = (posterior.excess_returns, weights, posterior.picks, posterior.view_covariance)
    assert_matches_published(
        HE_LITTERMAN["tables"][name]["printed"],
        compute_he_litterman_values(*(result.to_numpy() for result in results)),
    )


def compute_idzorek_values(delta, Pi, mean, weights, full_confidence_weights, Omega):
    benchmark_weights, P = (
        np.array(IDZOREK["inputs"]["market_weights"]),
        np.array(IDZOREK["inputs"]["P"]),
    )
    view_weights = [
        np.linalg.lstsq(P.T, w - benchmark_weights)[0] for w in (weights, full_confidence_weights)
    ]
    return {
        "pi": Pi,
        "delta": delta,
        "view_variance": np.diag(Omega) / 0.025,
        "omega": np.diag(Omega),
        "posterior_mean": mean,
        "mean_minus_pi": mean - Pi,
        "weights": weights,
        "weights_minus_market": weights - benchmark_weights,
        "weights_sum": weights.sum(),
        "weights_100": full_confidence_weights,
        "implied_confidence": view_weights[0] / view_weights[1],
    }


@pytest.mark.parametrize("name", ["table1", "table4_formula8", "table6", "table7"])
def test_idzorek_with_textbook_functions(name):
    keys = ("covariance", "market_weights", "P", "Q")
    Sigma, benchmark_weights, P, Q = (np.array(IDZOREK["inputs"][key]) for key in keys)
    delta = bl.risk_aversion(0.03, benchmark_weights @ Sigma @ benchmark_weights)
    Pi, Omega = (
        bl.implied_returns(delta, Sigma, benchmark_weights),
        bl.omega_proportional(P, 0.025, Sigma),
    )
    mean, full_confidence_mean = (
        bl.black_litterman(Pi, Sigma, 0.025, P, Q, view_covariance)["mu_bl"]
        for view_covariance in (Omega, 0 * Omega)
    )
    weights, full_confidence_weights = (
        bl.mv_weights(mu, Sigma, delta) for mu in (mean, full_confidence_mean)
    )
    actual = compute_idzorek_values(delta, Pi, mean, weights, full_confidence_weights, Omega)
    assert_matches_published(IDZOREK["tables"][name]["printed"], actual)


@pytest.mark.parametrize("name", ["table1", "table6", "table7"])
def test_idzorek_with_text_views(name):
    inputs = IDZOREK["inputs"]
    assets = inputs["assets"]
    covariance = pd.DataFrame(inputs["covariance"], assets, assets)
    market = bl.Market(
        covariance, pd.Series(inputs["market_weights"], assets), premium="3%", tau=0.025
    )
    view_texts = [
        "Intl Dev Equity returns 5.25% over cash",
        "Intl Bonds beats US Bonds by 25bp",
        "(US Large Growth, US Small Growth) beats (US Large Value, US Small Value) by 2%",
    ]
    default_posterior, full_confidence_posterior = (
        bl.blend(market, [bl.View(text, confidence=confidence) for text in view_texts])
        for confidence in (0.5, 1)
    )
    weights, full_confidence_weights = (
        bl.optimize(posterior, bl.Mandate.unconstrained()).weights
        for posterior in (default_posterior, full_confidence_posterior)
    )
    results = (
        market.equilibrium,
        default_posterior.excess_returns,
        weights,
        full_confidence_weights,
        default_posterior.view_covariance,
    )
    actual = compute_idzorek_values(
        market.risk_aversion, *(result.to_numpy() for result in results)
    )
    assert_matches_published(IDZOREK["tables"][name]["printed"], actual)


def compute_sector_values():
    assets, observation_count = SECTORS["assets"], SECTORS["observations"]
    Sigma, mean = np.array(SECTORS["covariance"]), np.array(SECTORS["mean"])
    benchmark_weights = pd.Series(SECTORS["cap_weights"])[assets].to_numpy()
    benchmark_weights = benchmark_weights / benchmark_weights.sum()
    variance = (
        benchmark_weights @ Sigma @ benchmark_weights * (observation_count - 1) / observation_count
    )
    delta = bl.risk_aversion(mean @ benchmark_weights, variance)
    Pi, (P, Q) = (
        bl.implied_returns(delta, Sigma, benchmark_weights),
        bl.view_matrix(assets, SECTORS["views"]),
    )
    mu = bl.black_litterman(Pi, Sigma, 0.05, P, Q, bl.omega_proportional(P, 0.05, Sigma))["mu_bl"]
    sample_mean_weights = bl.mv_weights(mean, Sigma, delta)
    return {
        "market_mean": mean @ benchmark_weights,
        "market_vol": variance**0.5,
        "delta": delta,
        "equilibrium_XLK_minus_XLP": P[0] @ Pi,
        "equilibrium_XLE": P[1] @ Pi,
        "naive_min_weight": sample_mean_weights.min(),
        "naive_max_weight": sample_mean_weights.max(),
        "naive_gross": np.abs(sample_mean_weights).sum(),
        "black_litterman_gross": np.abs(bl.mv_weights(mu, Sigma, delta)).sum(),
        "posterior_times_52": 52 * mu,
    }


def test_sector_example_with_textbook_functions():
    printed = {name: pair for name, pair in SECTORS["printed"].items() if "tilt_sd" not in name}
    assert_matches_published(printed, compute_sector_values())


def test_sector_example_with_text_views():
    assets = SECTORS["assets"]
    market = bl.Market(
        pd.DataFrame(SECTORS["covariance"], assets, assets),
        SECTORS["cap_weights"],
        unit="percent",
        period="week",
        risk_aversion=100 * compute_sector_values()["delta"],
        risk_free=0,
        tau=2.6,
    )
    posterior = bl.blend(market, ["XLK beats XLP by 0.6% per week", "XLE returns 0.2%/week"])
    actual = {
        "posterior_times_52": 100 * posterior.total_returns[assets],
        "black_litterman_gross": bl.optimize(posterior, bl.Mandate.unconstrained()).gross,
    }
    assert_matches_published({name: SECTORS["printed"][name] for name in actual}, actual)

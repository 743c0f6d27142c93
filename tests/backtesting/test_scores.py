"""`View.scores`: its alphas, its dates, its realized coefficient and its spec keys."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import blacklitterman as bl
from tests import simulated

PRICES = simulated.simulate_prices(520, 12)
WEIGHTS = pd.Series(np.arange(1, 13) / 78, PRICES.columns)
MOMENTUM = PRICES.pct_change(60).iloc[::10]
MARKET = bl.Market.from_prices(PRICES, WEIGHTS)


def compute_alphas(scores, market=MARKET, **options):
    posterior = bl.blend(market, bl.View.scores(scores, confidence=1, **options))
    return posterior._core.distribution.mean - market._core.prior


def run_backtest(scores, caps=WEIGHTS):
    return bl.backtest(
        PRICES, caps, [bl.View.scores(scores)], window="1y", fixed_mix=caps is WEIGHTS
    )


def test_alphas_follow_grinold_and_kahn():
    scores, covariance = MOMENTUM.iloc[-1], MARKET.covariance
    variance = WEIGHTS @ covariance @ WEIGHTS
    betas = covariance @ WEIGHTS / variance
    residual_volatilities = np.sqrt(np.diag(covariance) - betas**2 * variance)
    expected = 0.1 * residual_volatilities * (scores - scores.mean()) / scores.std(ddof=0)
    expected -= betas * (WEIGHTS @ expected)
    assert_allclose(compute_alphas(scores, information_coefficient=0.1), expected, atol=1e-12)


def test_alphas_are_invariant_to_scale_and_order():
    scores = MOMENTUM.iloc[-1]
    assert_allclose(compute_alphas(1e6 * scores[::-1] + 7), compute_alphas(scores), atol=1e-12)


def test_scored_subset_is_neutral_to_benchmark():
    alphas = compute_alphas({"A": 3, "B": 1, "C": 2, "D": None})
    assert alphas[:3] @ WEIGHTS[:3] == pytest.approx(0, abs=1e-14)
    assert alphas[0] > 0 > alphas[1]


def test_market_uses_last_row_on_or_before_its_date():
    market = bl.Market.from_prices(PRICES.iloc[:406], WEIGHTS)
    expected = compute_alphas(MOMENTUM.loc[PRICES.index[400]], market)
    assert_allclose(compute_alphas(MOMENTUM[::-1], market), expected)


@pytest.mark.parametrize(
    ("scores", "coefficient", "message"),
    [
        ({"A": 1, "B": 1}, 0.05, "different scores"),
        ({}, 0.05, "different scores"),
        ({"A": 1, "B": np.inf}, 0.05, "inf"),
        ({"A": 1, "Z": 2}, 0.05, "'Z' is not in"),
        ({"A": 1, "B": 2}, -0.05, "negate"),
        (MOMENTUM.T, 0.05, "a date for each row"),
        (pd.concat([MOMENTUM, MOMENTUM]), 0.05, "several rows"),
        (MOMENTUM.iloc[:20], 0.05, "none apply"),
    ],
)
def test_invalid_scores_raise(scores, coefficient, message):
    with pytest.raises(bl.InputError, match=message):
        compute_alphas(scores, information_coefficient=coefficient)


def test_later_scores_do_not_change_earlier_weights():
    weights = run_backtest(MOMENTUM).weights
    date, changed = weights.index[4], MOMENTUM.copy()
    changed[changed.index > date] *= -1
    changed_weights = run_backtest(changed).weights
    assert_frame_equal(changed_weights.loc[:date], weights.loc[:date])
    assert not np.allclose(changed_weights.iloc[5], weights.iloc[5])


def test_realized_coefficient_matches_manual_calculation():
    result = run_backtest(MOMENTUM)
    start, end = result.weights.index[2:4]
    covariance = bl.Market.from_prices(PRICES.loc[:start], WEIGHTS, window="1y").covariance
    betas = covariance @ WEIGHTS / (WEIGHTS @ covariance @ WEIGHTS)
    volatilities = np.sqrt(np.diag(covariance) - betas * (covariance @ WEIGHTS))
    returns = PRICES.loc[end] / PRICES.loc[start] - 1
    outcomes = (returns - betas * (WEIGHTS @ returns)) / volatilities
    expected = MOMENTUM.loc[:start].iloc[-1].corr(outcomes)
    assert result.information_coefficients.loc[start].item() == pytest.approx(expected)
    view = result.views.iloc[0]
    assert view.realized_coefficient == pytest.approx(view.period_coefficient * 12**0.5, rel=0.05)
    assert "Information coefficient" in str(result)
    assert not any("hindsight" in note for note in result.notes if "scores on" in note)


def test_view_is_inactive_outside_table_and_survives_delisting():
    caps = PRICES * WEIGHTS
    caps.iloc[380:, 0] = np.nan
    result = run_backtest(MOMENTUM.iloc[33:45], caps)
    is_active = result.information_coefficients.iloc[:, 0].notna()
    assert (
        is_active.tolist()
        == is_active.index.to_series().between(*PRICES.index[[330, 453]]).tolist()
    )


@pytest.mark.parametrize("layout", ["column", "wide", "long"])
def test_spec_reads_scores(tmp_path, layout):
    table = MOMENTUM.rename_axis(index="date", columns="asset")
    layouts = {"column": table.iloc[-1], "long": table.stack().dropna()}
    (layouts[layout].rename("score") if layout in layouts else table).to_csv(tmp_path / "s.csv")
    PRICES.rename_axis("date").to_csv(tmp_path / "prices.csv")
    (tmp_path / "spec.toml").write_text(
        '[market]\nprices = "prices.csv"\nweights = "equal"\n'
        '[[views]]\nscores = "s.csv"\ninformation_coefficient = 0.1\n'
    )
    spec = bl.load(tmp_path / "spec.toml")
    expected = bl.optimize(bl.blend(spec.market(), bl.View.scores(table.iloc[-1], 0.1)))
    assert_allclose(spec.run().weights, expected.weights, atol=1e-10)

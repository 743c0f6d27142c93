"""Plausibility checks: input that is probably a mistake produces a note or an error."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from tests import simulated


@pytest.mark.parametrize(
    ("period", "count"), [("day", 252), ("week", 52), ("month", 12), ("quarter", 4)]
)
def test_short_period_moments_require_period_in_every_constructor(covariance, period, count):
    scaled = covariance / count
    volatilities = pd.Series(np.sqrt(np.diag(scaled)), scaled.index)
    factors = bl.FactorCovariance(
        pd.DataFrame({"F": volatilities}), pd.DataFrame({"F": [0.5]}, ["F"]), volatilities**2 / 2
    )
    for build_market in (
        partial(bl.Market, scaled),
        partial(bl.Market, factors),
        partial(
            bl.Market.from_correlations, scaled / np.outer(volatilities, volatilities), volatilities
        ),
    ):
        with pytest.raises(bl.InputError, match=f'\nperiod="{period}"  # .* 15.0%'):
            build_market("equal")
        assert_allclose(build_market("equal", period=period).volatilities, [0.2, 0.15, 0.1])
        assert_allclose(build_market("equal", period="year").volatilities, volatilities)


def test_monthly_sector_covariance_requires_period(real_data):
    prices = bl.read_prices(real_data / "sector_etf_daily_prices.csv")
    covariance = prices.resample("ME").last().pct_change().cov()
    with pytest.raises(bl.InputError, match='period="month"'):
        bl.Market(covariance, "equal")
    assert not bl.Market(12 * covariance, "equal", premium="5%").notes


def test_decimal_covariance_declared_as_percent_is_rejected(covariance):
    with pytest.raises(bl.InputError, match='unit="decimal"'):
        bl.Market(covariance, "equal", unit="percent", period="year")


def test_one_volatile_asset_does_not_hide_a_daily_covariance():
    covariance = pd.DataFrame(np.diag([0.01, 0.02, 0.15]) ** 2, list("ABC"), list("ABC"))
    with pytest.raises(bl.InputError, match='period="day"'):
        bl.Market(covariance, "equal")


def test_view_with_wrong_period_adds_note(market):
    posterior = bl.blend(market, ["A beats B by 5% per day", "C returns 3%"])
    assert posterior.notes[0].startswith("'A beats B by 5% per day' is very far from equilibrium")
    assert posterior.notes[0] in bl.optimize(posterior).notes
    assert not bl.blend(market, ["A beats B by 15%", "C returns 3%"]).notes


def test_misscaled_alphas_add_note_and_invalid_alphas_are_rejected():
    market = bl.Market.from_prices(simulated.simulate_prices(500, 20), "equal")
    alphas = pd.Series(np.random.default_rng(0).normal(0, 0.02, 20), market.assets)
    assert not bl.blend(market, bl.View.alphas(alphas)).notes
    assert "very far" in bl.blend(market, bl.View.alphas(0.45 * np.sign(alphas))).notes[0]
    with pytest.raises(bl.InputError, match="alphas"):
        bl.blend(market, bl.View.alphas(100 * alphas))
    with pytest.raises(bl.InputError, match="dropna"):
        bl.View.alphas(alphas.where(alphas > 0))
    with pytest.raises(bl.InputError, match="one rate, not a Series"):
        bl.View.alphas(alphas, confidence=alphas.abs())


def test_accepted_jump_with_extreme_volatility_adds_note():
    prices = simulated.simulate_prices(500, 4)
    prices.iloc[100:, 1] *= 50
    prices.iloc[200:, 0] /= 2
    notes = bl.Market.from_prices(prices, "equal", accept_jumps=True, premium="5%").notes
    assert notes[0].startswith("Accepted as real moves, on request: B (")
    assert "So high a volatility" in notes[1]
    assert "A (" not in notes[1]


def test_view_on_excluded_asset_reports_exclusion():
    market = bl.Market.from_prices(simulated.simulate_prices(300, 4), "equal", exclude=["B"])
    for view in ("A beats B by 1%", bl.View.alphas({"B": 0.01})):
        with pytest.raises(bl.InputError, match="B was dropped from the universe"):
            bl.blend(market, view)


@pytest.mark.parametrize(
    ("dates", "period", "expected_remedy"),
    [
        ("W-FRI", None, 'period="week"'),
        ("BME", None, 'period="month"'),
        ("BMS", "month", "its close"),
    ],
)
def test_low_frequency_column_in_daily_table_is_rejected(dates, period, expected_remedy):
    prices = simulated.simulate_prices(900, 3)
    observed_dates = pd.date_range(prices.index[0], prices.index[-1], freq=dates)
    prices["C"] = prices["C"].where(prices.index.isin(observed_dates))
    with pytest.raises(bl.InputError, match=rf"C: .*{expected_remedy}"):
        bl.Market.from_prices(prices, dict.fromkeys("ABC", 1), period=period)


def test_ineffective_limits_are_reported(market):
    posterior = bl.blend(market, "A returns 30%")
    with pytest.raises(bl.InputError, match=r'"0\.5%"'):
        bl.Mandate(tracking_error=0.5)
    assert (
        "no active limit under 50%" in bl.optimize(posterior, bl.Mandate(max_active="50%")).notes[0]
    )
    assert "gross has no effect" in bl.optimize(bl.blend(market), bl.Mandate(gross="160%")).notes[0]


@pytest.mark.parametrize(
    ("settings", "expected_remedy"),
    [
        ({"limits": "Cash >= 2%"}, "cash_bounds"),
        ({"limits": "tracking error <= 2%"}, "mandate's tracking_error"),
        ({"limits": "volatility <= 10%"}, "TargetRisk"),
        ({"max_weight": {"Tech": "55%"}}, "'Tech <= 55%' to limits"),
        ({"max_active": {"Tech": "5%"}}, "'-5% <= active Tech <= 5%' to limits"),
    ],
)
def test_limit_in_wrong_parameter_suggests_correct_parameter(covariance, settings, expected_remedy):
    market = bl.Market(covariance, "equal", groups={"A": "Tech", "B": "Tech", "C": "Energy"})
    with pytest.raises(bl.InputError, match=expected_remedy):
        bl.optimize(bl.blend(market), bl.Mandate(**settings))


def test_unitless_cost_suggests_basis_points():
    with pytest.raises(bl.InputError, match='"10bp"'):
        bl.Mandate(cost=10)


def test_textbook_functions_align_permuted_default_indexes(covariance):
    Sigma, weights = pd.DataFrame(covariance.to_numpy()), pd.Series([0.5, 0.3, 0.2])
    Pi = bl.implied_returns(2.5, Sigma, weights.sort_values())
    assert Pi.to_dict() == pytest.approx({0: 0.06, 1: 0.033375, 2: 0.00975})
    assert bl.mv_weights(Pi.sort_values(), Sigma, 2.5).to_dict() == pytest.approx(weights.to_dict())
    P, Q = pd.DataFrame(np.eye(3)[:2]), pd.Series([0.2, 0.04])
    mu = bl.black_litterman(Pi, Sigma, 0.05, P, Q.sort_values(), pd.Series([0.0, 0.0]))["mu_bl"]
    assert mu[:2].tolist() == pytest.approx([0.2, 0.04])


def test_view_matrix_aligns_labeled_weights():
    view = {"assets": ["A", "B"], "weights": pd.Series({"B": -1, "A": 1}), "q": 0.05}
    assert bl.view_matrix([*"ABC"], [view])[0].tolist() == [[1, -1, 0]]
    with pytest.raises(bl.InputError, match="B is in its assets"):
        bl.view_matrix([*"ABC"], [view | {"weights": pd.Series({"C": -1, "A": 1})}])


def test_view_index_is_rejected_if_any_view_has_expired():
    market = bl.Market.from_prices(simulated.simulate_prices(300, 3), "equal")
    views = [bl.View("A beats B by 2%", end="2001-01-01"), "B beats C by 2%"]
    with pytest.raises(bl.InputError, match="some views are inactive"):
        bl.confidence_dial(bl.optimize(bl.blend(market, views)), 0)

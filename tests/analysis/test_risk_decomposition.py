"""Risk contributions against numerical derivatives, and tail losses against SciPy."""

import numpy as np
import pytest
import scipy.stats

import blacklitterman as bl
from tests.problems import build_random_market, build_random_views, get_dense_covariance


@pytest.mark.parametrize("form", ["dense", "factor", "singular dense"])
def test_contributions_are_weights_times_derivatives(form):
    rng = np.random.default_rng(1)
    market = build_random_market(rng, 12, form)
    portfolio = bl.optimize(bl.blend(market, build_random_views(rng, market, 3)))
    result, covariance = bl.decompose_risk(portfolio), get_dense_covariance(market)
    for column, weights in (("volatility", portfolio.weights), ("tracking_error", portfolio.tilts)):
        # A complex step gives the derivative to machine precision.
        scaled = weights.to_numpy() * (1 + 1e-20j * np.eye(12))
        expected = np.sqrt(((scaled @ covariance) * scaled).sum(axis=1)).imag / 1e-20
        np.testing.assert_allclose(result.assets[column], expected, atol=1e-14)
        total = getattr(portfolio, column)
        assert result.assets[column].sum() == pytest.approx(total, abs=1e-14)
        sums = result.groups[column].groupby("classification").sum()
        assert sums.to_dict() == pytest.approx({"region": total, "sector": total}, abs=1e-14)
    by_sector = result.assets.groupby(market.groups["sector"]).sum()
    np.testing.assert_allclose(result.groups.loc["sector"], by_sector, atol=1e-15)
    assert f"{result.assets['volatility'].idxmax()} contributes most" in " ".join(
        str(result).split()
    )


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("risk_free", [0.03, None])
def test_tail_losses_are_those_of_a_lognormal_return(covariance, level, risk_free):
    portfolio = bl.optimize(bl.blend(bl.Market(covariance, "equal", risk_free=risk_free), []))
    mean = 1 + (risk_free or 0) + portfolio.excess_return
    shape = np.sqrt(np.log(1 + (portfolio.volatility / mean) ** 2))
    growth = scipy.stats.lognorm(shape, scale=mean * np.exp(-(shape**2) / 2))
    assert (growth.mean(), growth.std()) == pytest.approx((mean, portfolio.volatility))
    result, quantile = bl.decompose_risk(portfolio, level), growth.ppf(1 - level)
    assert result.value_at_risk == pytest.approx(1 - quantile, abs=1e-12)
    assert result.cvar == pytest.approx(1 - growth.expect(ub=quantile, conditional=True), abs=1e-7)
    text = " ".join(str(result).split())
    assert "one year, lognormal" in text
    assert ("cash at 0%" in text) == (risk_free is None)


def test_benchmark_without_groups_has_no_tracking_error_and_no_group_rows(market):
    result = bl.decompose_risk(bl.optimize(bl.blend(market, [])))
    assert result.assets["tracking_error"].tolist() == [0, 0, 0]
    assert result.groups.shape == (0, 2)


@pytest.mark.parametrize("level", ["5%", 1, 95, "high"])
def test_invalid_level_is_rejected(market, level):
    with pytest.raises(bl.InputError, match=r"^risk\.level"):
        bl.decompose_risk(bl.optimize(bl.blend(market, [])), level)

"""The values and captions of `bl.charts`."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.problems import build_random_market, build_random_views

UNCONSTRAINED = bl.Mandate.unconstrained()


def get_trace_values(figure, name):
    """Return one trace's values, keyed by row name."""
    (trace,) = figure.select_traces({"name": name})
    return dict(zip(trace.hovertext, trace.x, strict=True))


def approx_by_asset(*values):
    return pytest.approx(dict(zip("ABC", values, strict=True)), abs=1e-8)


def get_caption(figure):
    return figure.layout.meta["caption"]


@pytest.fixture
def portfolio(market):
    return bl.optimize(bl.blend(market, "A returns 10%"), UNCONSTRAINED)


@pytest.fixture(scope="module")
def large_portfolio():
    rng = np.random.default_rng(1)
    market = build_random_market(rng, 200, "factor")
    posterior = bl.blend(market, build_random_views(rng, market, 12))
    return bl.optimize(posterior, bl.Mandate(max_active="2%", tracking_error="2%"))


def test_equilibrium_and_posterior_values_are_plotted(portfolio):
    assert get_trace_values(
        bl.charts.equilibrium(portfolio), "Benchmark weight"
    ) == approx_by_asset(0.5, 0.3, 0.2)
    figure = bl.charts.returns(portfolio.posterior)
    assert get_trace_values(figure, "Prior (equilibrium)") == approx_by_asset(
        0.06, 0.033375, 0.00975
    )
    assert get_trace_values(figure, "Posterior") == approx_by_asset(0.08, 0.039375, 0.01075)
    assert "A moves most, by +2.0 points. Of the assets in no view, 2 move" in get_caption(figure)


def test_weights_caption_reports_borrowing(portfolio):
    figure = bl.charts.weights(portfolio)
    assert get_trace_values(figure, "Portfolio") == approx_by_asset(0.7, 0.3, 0.2)
    assert get_trace_values(figure, "Tilt") == approx_by_asset(0.2, 0, 0)
    assert "borrows 20.0%" in get_caption(figure)


def test_historical_means_are_converted_to_excess_returns(covariance):
    mean = pd.Series([0.09, 0.05, 0.04], list("ABC"))
    market = bl.Market(covariance, "equal", mean=mean, risk_free="3%", risk_aversion=2.5)
    figure = bl.charts.comparison(bl.optimize(bl.blend(market), UNCONSTRAINED))
    expected = np.linalg.solve(2.5 * covariance, mean - 0.03)
    assert get_trace_values(figure, "Historical means") == approx_by_asset(*expected)


def test_comparison_caption_names_the_missing_input(covariance, portfolio):
    assert "no history" in get_caption(bl.charts.comparison(portfolio))
    market = bl.Market(covariance, "equal", mean=dict.fromkeys("ABC", 0.05))
    figure = bl.charts.comparison(bl.optimize(bl.blend(market), UNCONSTRAINED))
    assert "risk_free" in get_caption(figure)
    assert len(figure.data) == 2


def test_bars_sum_to_the_tilt_when_causes_are_merged(large_portfolio):
    figure = bl.charts.tilts(large_portfolio)
    bars = [trace for trace in figure.data if trace.type == "bar"]
    assert "Other views" in [trace.name for trace in bars]
    net = get_trace_values(figure, "Net tilt")
    assert np.sum([trace.x for trace in bars], axis=0) == pytest.approx([*net.values()], abs=1e-5)


def test_a_large_universe_shows_groups_and_the_largest_tilts(large_portfolio):
    by_sector = large_portfolio.tilts.groupby(
        large_portfolio.posterior.market.groups["sector"]
    ).sum()
    plotted = get_trace_values(bl.charts.weights(large_portfolio), "Tilt")
    assets = large_portfolio.tilts[[name for name in plotted if name in large_portfolio.tilts]]
    assert plotted == pytest.approx({**by_sector, **assets}, abs=1e-9)
    assert assets.abs().min() >= large_portfolio.tilts.drop(assets.index).abs().max() - 1e-9


def test_group_return_is_benchmark_weighted(large_portfolio):
    market = large_portfolio.posterior.market
    weights = market.weights[market.groups["sector"] == "G0"]
    expected = np.average(market.equilibrium[weights.index], weights=weights)
    assert get_trace_values(bl.charts.returns(large_portfolio), "Prior (equilibrium)")[
        "G0"
    ] == pytest.approx(expected)


def test_single_view_tilt_is_linear_in_confidence(portfolio):
    (line,) = bl.charts.dial(portfolio, "A returns 10%").data
    assert line.name == "A"
    assert line.y == pytest.approx(0.4 * np.array(line.x), abs=1e-9)


def test_bands_are_quantiles_of_the_draws(portfolio):
    draws = bl.sample(portfolio, 500, vary="views", seed=1)
    figure = bl.charts.distribution(draws)
    (band,) = figure.select_traces({"name": "90% of draws"})
    quantiles = draws.tilts[list(band.hovertext)].quantile([0.05, 0.95]).to_numpy()
    assert np.array([band.base, np.add(band.base, band.x)]) == pytest.approx(quantiles, abs=1e-9)
    assert "views' numbers" in get_caption(figure)
    with pytest.raises(bl.InputError, match="already sampled"):
        bl.charts.distribution(draws, seed=2)


def test_spread_without_views_matches_the_prior(covariance):
    portfolio = bl.optimize(
        bl.blend(bl.Market(covariance, "equal", observations=20, risk_aversion=2.5)), UNCONSTRAINED
    )
    figure = bl.charts.spread(portfolio, 20_000)
    fixed_stdevs = get_trace_values(figure, "Returns uncertain")
    expected = np.sqrt(0.05 * np.diag(np.linalg.inv(covariance))) / 2.5
    # Four standard errors of a standard deviation from 20,000 draws.
    assert [fixed_stdevs[name] for name in "ABC"] == pytest.approx(expected, rel=0.02)
    joint_stdevs = get_trace_values(figure, "Returns and covariance uncertain")
    assert all(joint_stdevs[name] > fixed_stdevs[name] for name in "ABC")


def test_the_portfolio_lies_on_its_frontier(market):
    portfolio = bl.optimize(bl.blend(market, "A returns 10%"))
    curve, _, point = bl.charts.frontier(portfolio).data
    assert point.y[0] == pytest.approx(np.interp(point.x[0], curve.x, curve.y), abs=1e-5)


def test_invalid_argument_type_is_rejected(market):
    with pytest.raises(bl.InputError, match="expected a Portfolio, not a Market"):
        bl.charts.frontier(market)


def test_frontier_markers_are_at_volatility_and_net_return(market, covariance):
    holdings, mean = np.array([0.2, 0.3, 0.5]), np.array([0.08, 0.039375, 0.01075])
    portfolio = bl.optimize(
        bl.blend(market, "A returns 10%"),
        bl.Mandate(cost="50bp", holding_years=2),
        holdings=dict(zip("ABC", holdings, strict=True)),
    )
    points = {trace.name: [*trace.x, *trace.y] for trace in bl.charts.frontier(portfolio).data}
    for name, weights in (
        ("Benchmark", np.array([0.5, 0.3, 0.2])),
        ("Held today", holdings),
        ("Portfolio", portfolio.weights.to_numpy()),
    ):
        net = mean @ weights - 0.005 * np.abs(weights - holdings).sum() / 2
        assert points[name] == pytest.approx([(weights @ covariance @ weights) ** 0.5, net])


def test_long_names_with_a_common_start_stay_distinct(covariance):
    names = [f"Institutional Select Sector Index Fund {name} Shares" for name in "ABC"]
    market = bl.Market(covariance.set_axis(names).set_axis(names, axis=1), "equal")
    assert len(set(bl.charts.equilibrium(market).layout.yaxis.ticktext)) == 3


def test_outlier_is_left_off_the_scale():
    market = build_random_market(np.random.default_rng(0), 20)
    covariance = market.covariance
    covariance.loc["S0", "S0"] = 4.0
    market = bl.Market(covariance, "equal", period="year")
    figure = bl.charts.returns(bl.blend(market, bl.View.on({"S0": 1}, "90%", confidence=1)))
    assert figure.layout.xaxis.range[1] < 0.5
    assert "S0, at" in get_caption(figure)

"""Implied alphas, checked by optimizing on them."""

import numpy as np
import pandas as pd
import pytest

import blacklitterman as bl
from tests.problems import build_random_market


@pytest.mark.parametrize("form", ["dense", "factor"])
@pytest.mark.parametrize("prior_returns", [None, {f"S{i}": 0.05 + i / 200 for i in range(8)}])
def test_certain_alphas_reproduce_the_holdings(form, prior_returns):
    rng = np.random.default_rng(4)
    market = build_random_market(rng, 8, form, prior_returns=prior_returns)
    holdings = pd.Series(rng.dirichlet(np.ones(7)) * 0.9, market.assets[:0:-1])
    view = bl.View.alphas(bl.imply_views(market, holdings), confidence="100%")
    weights = bl.optimize(bl.blend(market, [view]), bl.Mandate.unconstrained()).weights
    np.testing.assert_allclose(weights, holdings.reindex(market.assets, fill_value=0), atol=1e-10)


def test_benchmark_implies_no_alpha(market):
    np.testing.assert_allclose(bl.imply_views(market, market.weights), 0, atol=1e-16)
    alphas = bl.imply_views(market, {"A": "60%", "C": "40%"}, benchmark={"C": 40, "A": 60})
    np.testing.assert_allclose(alphas, 0, atol=1e-16)


def test_alphas_reproduce_the_holdings_under_a_client_benchmark(market):
    holdings, benchmark = {"A": 0.3, "B": 0.3, "C": 0.4}, {"A": 0.2, "C": 0.8}
    view = bl.View.alphas(bl.imply_views(market, holdings, benchmark=benchmark), confidence="100%")
    portfolio = bl.optimize(bl.blend(market, [view]), bl.Mandate(benchmark=benchmark))
    assert portfolio.weights.to_dict() == pytest.approx(holdings, abs=1e-10)


@pytest.mark.parametrize(
    ("holdings", "benchmark", "message"),
    [
        ({"D": 1}, None, "'D' is not in"),
        ({"A": 60, "B": 40}, None, "add up to 100"),
        (None, None, "holdings is None"),
        ({"A": 1}, {"A": -1}, "benchmark"),
    ],
)
def test_invalid_weights_are_rejected(market, holdings, benchmark, message):
    with pytest.raises(bl.InputError, match=message):
        bl.imply_views(market, holdings, benchmark=benchmark)

"""The registries agree with the public classes, and optimization assumes nothing of the prior."""

import inspect
from dataclasses import fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import blacklitterman as bl
from blacklitterman.optimization.mandate import MANDATE_OPTIONS
from blacklitterman.optimization.objectives import OBJECTIVE_TYPES


def test_every_mandate_keyword_is_registered():
    keywords = set(inspect.signature(bl.Mandate).parameters)
    assert keywords == set(MANDATE_OPTIONS) == {field.name for field in fields(bl.Mandate)}


def test_every_objective_but_the_default_is_public():
    for objective_type in OBJECTIVE_TYPES.values():
        assert (objective_type.__name__ in bl.__all__) != objective_type._is_default


@pytest.mark.parametrize("is_invested", [False, True])
def test_flat_prior_gives_the_textbook_optimum(market, covariance, is_invested):
    posterior, prior_mean = bl.blend(market), np.full(3, 0.04)
    update = replace(posterior._core.update, Pi=prior_mean)
    posterior = replace(posterior, _core=replace(posterior._core, update=update))
    mandate = bl.Mandate(long_only=False) if is_invested else bl.Mandate.unconstrained()
    portfolio = bl.optimize(posterior, mandate)

    expected = np.linalg.solve(market.risk_aversion * covariance, prior_mean)
    if is_invested:
        direction = np.linalg.solve(covariance, np.ones(3))
        expected += (1 - expected.sum()) * direction / direction.sum()
    assert_allclose(portfolio.weights, expected, atol=1e-12)
    assert_allclose(bl.explain(portfolio).weights.sum(axis=1), portfolio.tilts, atol=1e-12)

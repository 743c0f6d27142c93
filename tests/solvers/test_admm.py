"""The predicted weights of a batch, against verified solves."""

import numpy as np

import blacklitterman as bl
from blacklitterman.solvers.active_set.admm import predict_weights
from tests.problems import build_random_market


def test_prediction_identifies_most_changes_of_the_active_set():
    rng = np.random.default_rng(0)
    market = build_random_market(rng, 120)
    mandate = bl.Mandate(max_weight=0.05, group_active={"sector": 0.03})
    portfolio = bl.optimize(bl.blend(market), mandate)
    problem, start = portfolio._core.problem, portfolio._core.weights
    returns = problem.distribution.mean + rng.normal(0, 0.005, (8, 120))
    expected = problem.create_solver().solve_batch(returns)

    predicted = predict_weights(problem.compiled, returns, start)

    change_count = np.count_nonzero((start == 0) != (expected == 0))
    assert np.count_nonzero((predicted == 0) != (expected == 0)) < change_count / 10
    assert predicted.min() == 0
    assert predicted.max() <= 0.05

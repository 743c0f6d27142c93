"""Shapley values against their definition, a published game and their axioms."""

from itertools import permutations

import numpy as np
import pytest

from blacklitterman.analysis.shapley import compute_shapley_values


def build_game(player_count):
    loadings = np.random.default_rng(player_count).normal(size=(player_count, 3))
    return lambda players: np.tanh(0.3 + loadings[sorted(players)].sum(axis=0))


def test_glove_game_has_its_published_values():
    result = compute_shapley_values(lambda players: 2 in players and len(players) > 1, 3, 8)
    assert result.values == pytest.approx([1 / 6, 1 / 6, 2 / 3])


@pytest.mark.parametrize("player_count", range(6))
def test_exact_values_are_the_mean_over_all_orders(player_count):
    evaluate, orders = build_game(player_count), list(permutations(range(player_count)))
    expected = np.zeros((player_count, 3))
    for order in orders:
        for index, player in enumerate(order):
            expected[player] += evaluate(order[: index + 1]) - evaluate(order[:index])
    result = compute_shapley_values(evaluate, player_count, 2**player_count)
    assert result.is_exact
    assert not result.standard_errors.any()
    np.testing.assert_allclose(result.values, expected / len(orders), atol=1e-14)


def test_sampled_values_sum_to_the_total_and_have_calibrated_errors():
    evaluate, calls = build_game(10), []
    exact = compute_shapley_values(evaluate, 10, 1024)
    sampled = compute_shapley_values(lambda s: calls.append(s) or evaluate(s), 10, 500)
    assert not sampled.is_exact
    assert len(set(calls)) == len(calls) <= 500
    np.testing.assert_allclose(sampled.baseline + sampled.values.sum(axis=0), evaluate(range(10)))
    scores = (sampled.values - exact.values) / sampled.standard_errors
    assert 0.5 < scores.std() < 1.5
    assert np.array_equal(sampled.values, compute_shapley_values(evaluate, 10, 500).values)
    assert not np.array_equal(sampled.values, compute_shapley_values(evaluate, 10, 500, 1).values)

"""Shapley values of an array-valued function of a set of players."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from blacklitterman.numerics.typing import FloatArray

# A standard error needs two independent samples, and a permutation with its reverse is one.
MIN_PAIR_COUNT = 2

type Evaluator = Callable[[frozenset[int]], ArrayLike]


class ShapleyValues(NamedTuple):
    """The split of `evaluate(all players) - baseline`, with the player on the first axis.

    `baseline` is the value of the empty set. If `values` is exact, `standard_errors` and
    `permutation_count` are zero. Sampled values also sum to the total exactly.
    """

    values: FloatArray
    standard_errors: FloatArray
    baseline: FloatArray
    permutation_count: int

    @property
    def is_exact(self) -> bool:
        return self.permutation_count == 0


def compute_shapley_values(
    evaluate: Evaluator, player_count: int, max_evaluation_count: int, seed: int = 0
) -> ShapleyValues:
    """Return each player's marginal contribution, averaged over the orders of the players.

    The result is exact if all 2^K subsets fit in `max_evaluation_count`. Otherwise it averages
    seeded permutations, each with its reverse. At least `MIN_PAIR_COUNT` pairs are sampled, so a
    smaller budget than 4K - 2 evaluations is exceeded: group the players to prevent that.

    `evaluate` is called at most once for each subset, and returns arrays of one shape. Successive
    subsets mostly differ in one player, which suits a warm-started solver.
    """

    @cache
    def evaluate_once(players: frozenset[int]) -> FloatArray:
        return np.array(evaluate(players), dtype=float)

    evaluations_per_pair = 2 * max(player_count - 1, 1)
    pair_count = max((max_evaluation_count - 2) // evaluations_per_pair, MIN_PAIR_COUNT)
    if 2**player_count <= max(max_evaluation_count, 2 + pair_count * evaluations_per_pair):
        return _enumerate_subsets(evaluate_once, player_count)
    return _sample_permutations(evaluate_once, player_count, pair_count, seed)


def _enumerate_subsets(
    evaluate: Callable[[frozenset[int]], FloatArray], player_count: int
) -> ShapleyValues:
    masks = np.arange(2**player_count)
    baseline = evaluate(frozenset())
    table = np.empty((len(masks), *baseline.shape))
    for mask in (masks ^ (masks >> 1)).tolist():  # Gray code order.
        table[mask] = evaluate(frozenset(i for i in range(player_count) if mask >> i & 1))
    weights_by_size = np.array(
        [1 / (player_count * math.comb(player_count - 1, size)) for size in range(player_count)]
    )
    values = np.empty((player_count, *baseline.shape))
    for player in range(player_count):
        without = masks[masks >> player & 1 == 0]
        differences = table[without | 1 << player] - table[without]
        values[player] = np.tensordot(weights_by_size[np.bitwise_count(without)], differences, 1)
    return ShapleyValues(values, np.zeros_like(values), baseline, 0)


def _sample_permutations(
    evaluate: Callable[[frozenset[int]], FloatArray], player_count: int, pair_count: int, seed: int
) -> ShapleyValues:
    generator, baseline = np.random.default_rng(seed), evaluate(frozenset())
    samples = np.zeros((pair_count, player_count, *baseline.shape))
    for sample in samples:
        permutation = generator.permutation(player_count).tolist()
        for order in (permutation, permutation[::-1]):
            path = [evaluate(frozenset(order[:size])) for size in range(player_count + 1)]
            sample[order] += np.diff(path, axis=0) / 2
    standard_errors = samples.std(axis=0, ddof=1) / math.sqrt(pair_count)
    return ShapleyValues(samples.mean(axis=0), standard_errors, baseline, 2 * pair_count)

"""Shapley values from their definition, over plain calls of `blend` and `optimize`."""

from functools import cache
from itertools import permutations

import numpy as np

import blacklitterman as bl


def build_subset_solver(market, views, mandate, **options):
    """Return a function from a frozenset of view indices to the weights with only those views."""

    @cache
    def solve_subset(indices):
        posterior = bl.blend(market, [views[index] for index in sorted(indices)])
        return bl.optimize(posterior, mandate, **options).weights.to_numpy()

    return solve_subset


def average_over_orders(solve_subset, view_count):
    """Return asset × view: the change from adding each view, averaged over every order."""
    orders = list(permutations(range(view_count)))
    totals = np.zeros((len(solve_subset(frozenset())), view_count))
    for order in orders:
        for size, view_index in enumerate(order):
            before, after = frozenset(order[:size]), frozenset(order[: size + 1])
            totals[:, view_index] += solve_subset(after) - solve_subset(before)
    return totals / len(orders)

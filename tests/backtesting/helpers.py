"""Oracles for what views add: separate backtests on fixed dates, and the Shapley definition."""

import itertools
from functools import cache

import numpy as np

import blacklitterman as bl


def compute_annual_return(returns, years):
    return (1 + returns).prod() ** (1 / years) - 1


def build_subset_runner(result, prices, caps, views, **options):
    """Return a function from view indices to their own backtest, on the dates of `result`."""
    options |= {"rebalance": list(result.weights.index)}

    @cache
    def run_subset(view_indices):
        return bl.backtest(prices, caps, [views[i] for i in sorted(view_indices)], **options)

    return lambda view_indices: run_subset(frozenset(view_indices))


def average_over_orders(get_value, view_count):
    """Return each view's mean marginal value over all permutations."""
    orders, totals = list(itertools.permutations(range(view_count))), np.zeros(view_count)
    get_cached_value = cache(get_value)
    for order in orders:
        values = [get_cached_value(frozenset(order[:size])) for size in range(view_count + 1)]
        totals[list(order)] += np.diff(values)
    return totals / len(orders)


def compute_expected_contributions(run_subset, view_count):
    def get_return(view_indices):
        run = run_subset(view_indices)
        return compute_annual_return(run.returns, run.years)

    return average_over_orders(get_return, view_count)

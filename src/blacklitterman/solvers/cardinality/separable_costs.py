"""The part of the loss that is a sum over assets, and its closed-form minimum with a quadratic."""

from typing import NamedTuple

import numpy as np

from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.cardinality.terms import ZERO_WEIGHT_TOLERANCE
from blacklitterman.solvers.composite_cost import CompositeCost
from blacklitterman.solvers.problem import Problem


class SeparableCosts(NamedTuple):
    """The L1 terms and the market impact of some assets. The last axis of each array is the asset.

    `centers` has a row for each L1 term, and `sorted_centers` is the same in ascending order.
    `signs` is segment × term × asset, and holds the slope of each absolute value. `impact` has
    the rows k and h of the cost ``k·|w − h|^1.5``, or no rows.
    """

    centers: FloatArray
    sorted_centers: FloatArray
    signs: FloatArray
    impact: FloatArray

    @classmethod
    def from_problem(cls, problem: Problem) -> SeparableCosts:
        """Return the costs of all assets."""
        terms, cost, asset_count = problem.l1_terms, problem.cost, problem.H.size
        centers = np.array([term.center for term in terms]).reshape(len(terms), asset_count)
        ranks = centers.argsort(axis=0).argsort(axis=0)
        signs = np.where(ranks < np.arange(len(terms) + 1)[:, None, None], 1.0, -1.0)
        impact = np.zeros((0, asset_count))
        if isinstance(cost, CompositeCost) and cost.has_impact:
            impact = np.array([cost.impact_rates, cost.center])
        return cls(centers, np.sort(centers, axis=0), signs, impact)

    def take(self, indices: IntArray) -> SeparableCosts:
        """Return the costs of the assets at `indices`."""
        return SeparableCosts(*(array[..., indices] for array in self))

    def compute_costs(self, w: FloatArray | float, rates: FloatArray) -> FloatArray | float:
        """Return each asset's cost, with `rates` as the L1 terms' coefficients."""
        pairs = zip(self.centers, rates, strict=True)
        costs: FloatArray | float = sum(rate * np.abs(w - center) for center, rate in pairs)
        if len(self.impact):
            costs = costs + self.impact[0] * np.abs(w - self.impact[1]) ** 1.5
        return costs

    def compute_impact_curvatures(self, w: FloatArray) -> FloatArray | float:
        """Return the second derivative of the impact, which is capped near a trade of zero."""
        if not len(self.impact):
            return 0.0
        trades = np.maximum(np.abs(w - self.impact[1]), ZERO_WEIGHT_TOLERANCE)
        curvatures: FloatArray = 0.75 * self.impact[0] / np.sqrt(trades)
        return curvatures

    def minimize_quadratic(
        self,
        curvature: FloatArray,
        slope: FloatArray,
        rates: FloatArray,
        lower: FloatArray,
        upper: FloatArray,
    ) -> tuple[FloatArray, FloatArray]:
        """Minimize ``curvature·w²/2 + slope·w`` plus the costs within bounds, by asset.

        Return each minimizer, and each minimum less the value at zero.
        """
        segment_slopes = (self.signs * rates).sum(axis=1)
        w = self._minimize_smooth(curvature, slope + segment_slopes[0])
        for center, segment_slope in zip(self.sorted_centers, segment_slopes[1:], strict=True):
            next_w = self._minimize_smooth(curvature, slope + segment_slope)
            w = np.maximum(np.minimum(w, center), next_w)
        w = np.minimum(np.maximum(w, lower), upper)
        cost_change = self.compute_costs(w, rates) - self.compute_costs(0.0, rates)
        return w, (0.5 * curvature * w + slope) * w + cost_change

    def _minimize_smooth(self, curvature: FloatArray, slope: FloatArray) -> FloatArray:
        """Return the minimizer without L1 terms. With impact, √|w − h| solves a quadratic."""
        if not len(self.impact):
            return -slope / curvature
        k, h = self.impact
        gradient = slope + curvature * h
        root = (np.sqrt(2.25 * k**2 + 4 * curvature * np.abs(gradient)) - 1.5 * k) / (2 * curvature)
        w: FloatArray = h - np.sign(gradient) * root**2
        return w

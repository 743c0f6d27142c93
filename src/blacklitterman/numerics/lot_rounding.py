"""Rounding of orders to whole lots, subject to a cash budget, for many accounts at once."""

from dataclasses import dataclass

import numpy as np

from blacklitterman.numerics.typing import BoolArray, FloatArray

# An order below this fraction of the gross value is solver rounding error, and is dropped.
_MIN_ORDER_FRACTION = 1e-10
# A cash shortfall below this fraction of the gross value is summation rounding error.
_SHORTFALL_TOLERANCE = 1e-13
# An order or a distance that equals its threshold must not cross it by floating-point error.
_THRESHOLD_RTOL = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundingProblem:
    """The inputs of `round_orders`. Matrices are account × asset, and rows are independent."""

    current_shares: FloatArray
    target_shares: FloatArray
    prices: FloatArray
    lot_sizes: FloatArray
    """0 allows fractional shares."""
    fee_rates: FloatArray
    """By asset, as a fraction of the traded value."""
    can_buy: BoolArray
    """By asset, as is `can_sell`."""
    can_sell: BoolArray
    budgets: FloatArray
    """By account, the net cost that leaves the cash reserve."""
    max_budgets: FloatArray
    """By account, the net cost above which `min_order_value` and `band_values` are waived."""
    min_order_value: float
    band_values: FloatArray
    """By account, the distance from its target within which an asset is not traded."""


def round_orders(problem: RoundingProblem) -> FloatArray:
    """Return the signed share counts, account × asset, that move each account toward its target.

    Fees reduce the purchases. A position with a target of 0 is closed in full, and rounding never
    changes the sign of a position. The net cost exceeds `max_budgets` only if no sale can cover it.
    """
    return _OrderRounder(problem).compute_orders()


class _OrderRounder:
    """The state of `round_orders`, whose steps update `unrounded` and then `orders` in place."""

    def __init__(self, problem: RoundingProblem) -> None:
        self.problem, self.prices = problem, problem.prices
        current, target = problem.current_shares, problem.target_shares
        gross_values = ((np.abs(current) + np.abs(target)) * self.prices).sum(axis=1)
        self.tolerances = _SHORTFALL_TOLERANCE * gross_values
        self.min_value = problem.min_order_value * (1 - _THRESHOLD_RTOL)

        self.differences = target - current
        distances = np.abs(self.differences) * self.prices
        is_allowed = np.where(self.differences > 0, problem.can_buy, problem.can_sell)
        self.has_zero_target = target == 0
        is_nonzero = distances > _MIN_ORDER_FRACTION * gross_values[:, None]
        self.unrounded = np.where(
            is_allowed & (is_nonzero | self.has_zero_target), self.differences, 0.0
        )
        bands = problem.band_values[:, None] * (1 + _THRESHOLD_RTOL)
        self.is_in_band = (distances <= bands) & (bands > 0) & ~self.has_zero_target
        self.is_skipped = self.is_in_band | ((distances < self.min_value) & ~self.has_zero_target)
        self.has_omissions = (self.is_skipped | (is_nonzero & ~is_allowed)).any(axis=1)
        self.is_rounded = (problem.lot_sizes > 0) & ~self.has_zero_target
        self.increments = np.where(self.is_rounded, problem.lot_sizes, 1.0)
        self.orders = np.zeros_like(target)

    def compute_orders(self) -> FloatArray:
        """Run every step, and return the orders."""
        problem = self.problem
        is_waived = self._skip_small_orders()
        self._scale_purchases()
        # The cash reserve is not refilled by selling other assets below their targets.
        attainable_budgets = np.clip(
            self._compute_net_costs(self.unrounded), problem.budgets, problem.max_budgets
        )
        budgets = np.where(self.has_omissions, attainable_budgets, problem.budgets)
        min_orders = self._round_to_lots(is_waived)

        # A new sale would be below the minimum or within the band.
        is_sale_excluded = self.is_skipped | (self.min_value > 0)
        is_sale_excluded &= (self.orders >= 0) & ~is_waived
        # Buy-to-cover orders are reduced only in the second pass.
        for bounds in (min_orders, np.minimum(min_orders, 0)):
            bounds = np.where(is_sale_excluded, np.maximum(bounds, 0), bounds)
            self._reduce_orders(bounds, budgets, self.unrounded)
        if self.min_value > 0 or self.is_skipped.any():
            self._reduce_orders(np.minimum(min_orders, 0), problem.max_budgets, self.differences)
            without_exceptions = np.where(self._find_exceptions(), 0.0, self.orders)
            is_funded = self._compute_net_costs(without_exceptions) <= problem.max_budgets
            self.orders[is_funded] = without_exceptions[is_funded]
        self._restore_lots(budgets)
        return self.orders + 0.0

    def _compute_net_costs(self, orders: FloatArray) -> FloatArray:
        costs = (orders + self.problem.fee_rates * np.abs(orders)) * self.prices
        net_costs: FloatArray = costs.sum(axis=1)
        return net_costs

    def _find_purchases(self) -> BoolArray:
        """Return which unrounded orders are purchases that do not close a position."""
        is_purchase: BoolArray = (self.unrounded > 0) & ~self.has_zero_target
        return is_purchase

    def _find_exceptions(self) -> BoolArray:
        """Return which orders are below the minimum or within the band, and close no position."""
        is_small = np.abs(self.orders) * self.prices < self.min_value
        is_exception: BoolArray = (is_small | self.is_in_band) & ~self.has_zero_target
        is_exception &= self.orders != 0
        return is_exception

    def _skip_small_orders(self) -> BoolArray:
        """Drop the skipped orders, and return the sales among them that an overdraft requires."""
        if not self.is_skipped.any():
            return np.zeros(self.orders.shape, bool)
        sales = np.where(self.is_skipped, np.minimum(self.unrounded, 0), 0.0)
        self.unrounded[self.is_skipped] = 0
        is_purchase = self._find_purchases()
        net_costs = self._compute_net_costs(np.where(is_purchase, 0.0, self.unrounded))
        overdrafts = (net_costs - self.problem.max_budgets - self.tolerances)[:, None]
        # The largest sales come first, which gives the fewest exceptions.
        proceeds = -sales * self.prices * (1 - self.problem.fee_rates)
        order = np.argsort(-proceeds, axis=1, kind="stable")
        sorted_proceeds = np.take_along_axis(proceeds, order, axis=1)
        is_required = sorted_proceeds.cumsum(axis=1) - sorted_proceeds < overdrafts
        is_waived = np.zeros_like(is_purchase)
        np.put_along_axis(is_waived, order, is_required & (sorted_proceeds > 0), axis=1)
        self.unrounded[is_waived] = sales[is_waived]
        self.unrounded[is_purchase & (overdrafts > 0)] = 0
        return is_waived

    def _scale_purchases(self) -> None:
        """Scale the purchases to the budget. Drop the smallest while it is below the minimum."""
        purchases = np.where(self._find_purchases(), self.unrounded, 0.0)
        other_orders = self.unrounded - purchases
        available_cash = np.maximum(self.problem.budgets - self._compute_net_costs(other_orders), 0)
        while True:
            costs = self._compute_net_costs(purchases)
            scales = np.minimum(available_cash, costs) / np.where(costs > 0, costs, 1.0)
            values = np.where(purchases > 0, purchases * self.prices, np.inf)
            rows = np.flatnonzero(scales > 0)
            rows = rows[values[rows].min(axis=1) * scales[rows] < self.min_value]
            if not len(rows):
                break
            purchases[rows, values[rows].argmin(axis=1)] = 0
        self.unrounded = other_orders + purchases * scales[:, None]

    def _round_to_lots(self, is_waived: BoolArray) -> FloatArray:
        """Round each order to the nearest lot, and return the lower bound on each order."""
        current, target = self.problem.current_shares, self.problem.target_shares
        unrounded, increments, is_rounded = self.unrounded, self.increments, self.is_rounded
        # A sale must not turn a long target into a short position.
        sellable = np.where(is_rounded, np.floor(current / increments + 1e-9) * increments, current)
        min_orders = np.where(target > 0, -sellable, -np.inf)
        # Cap the lower bound of a buy-to-cover order at the unrounded order.
        rounded_down = np.where(
            is_rounded, np.floor(unrounded / increments) * increments, unrounded
        )
        min_orders = np.minimum(min_orders, np.maximum(rounded_down, 0))
        min_orders = np.where(self.problem.can_sell, min_orders, np.maximum(min_orders, 0))

        nearest = np.where(is_rounded, np.round(unrounded / increments) * increments, unrounded)
        orders = np.maximum(nearest, min_orders)
        is_still_long = is_rounded & (target < 0) & (current + orders > 0) & (unrounded != 0)
        self.orders = np.where(is_still_long, orders - increments, orders)
        self.orders[self._find_exceptions() & ~is_waived] = 0
        return np.where(self.has_zero_target, np.inf, min_orders)

    def _reduce_orders(
        self, lower_bounds: FloatArray, budgets: FloatArray, ideal_orders: FloatArray
    ) -> None:
        """Remove lots greedily, by the lowest increase in squared error per unit of cash raised."""
        shortfalls = self._compute_net_costs(self.orders) - budgets
        rows = np.arange(len(budgets))
        while len(rows := rows[shortfalls[rows] > self.tolerances[rows]]):
            orders, prices, increments = self.orders[rows], self.prices[rows], self.increments[rows]
            is_candidate = (orders > lower_bounds[rows]) & ~self.has_zero_target[rows]
            # Starting a new order, or dropping one at the minimum, is the last resort.
            is_preferred = is_candidate & (ideal_orders[rows] != 0)
            if self.min_value > 0:
                is_preferred &= (orders < 0) | ((orders - increments) * prices >= self.min_value)
                is_preferred |= is_candidate & (orders == 0) & (ideal_orders[rows] < 0)
            is_selectable = np.where(is_preferred.any(axis=1)[:, None], is_preferred, is_candidate)
            errors = (increments - 2 * (orders - ideal_orders[rows])) * prices
            columns = np.where(is_selectable, errors, np.inf).argmin(axis=1)
            counts = is_candidate.sum(axis=1)
            rows, columns, counts = rows[counts > 0], columns[counts > 0], counts[counts > 0]

            cells, fee_rates = (rows, columns), self.problem.fee_rates[columns]
            old, prices, increments = self.orders[cells], self.prices[cells], self.increments[cells]
            decrements = shortfalls[rows] / prices / (1 - fee_rates)
            # Remove several lots at a time, so that the run time does not grow with the shortfall.
            lot_counts = np.maximum(1.0, decrements / increments // (2 * counts))
            decrements = np.where(self.is_rounded[cells], lot_counts * increments, decrements)
            new = np.maximum(old - decrements, lower_bounds[cells])
            new[(new > 0) & (new * prices < self.min_value)] = 0
            shortfalls[rows] += (new - old + fee_rates * (np.abs(new) - np.abs(old))) * prices
            self.orders[cells] = new
            # A fee rate of 100% or more, or a shortfall below the precision, makes no progress.
            rows = rows[new < old]

    def _restore_lots(self, budgets: FloatArray) -> None:
        """Spend the cash that the removal of a large lot left on restoring smaller lots."""
        spare_cash = budgets - self._compute_net_costs(self.orders)
        missing_lots = np.round((self.unrounded - self.orders) / self.increments)
        is_restorable = self.is_rounded & (self.problem.target_shares > 0) & (missing_lots > 0)
        is_restorable &= self.unrounded - self.orders > self.increments / 2
        is_restorable &= ~self.is_skipped & ~self._find_exceptions().any(axis=1)[:, None]
        for column in np.flatnonzero(is_restorable.any(axis=0)):
            rows = np.flatnonzero(is_restorable[:, column])
            prices, increments = self.prices[rows, column], self.increments[rows, column]
            lot_costs = increments * prices * (1 + self.problem.fee_rates[column])
            affordable_lots = np.maximum(spare_cash[rows], 0) // lot_costs
            lot_counts = np.minimum(missing_lots[rows, column], affordable_lots)
            new = self.orders[rows, column] + lot_counts * increments
            lot_counts[(new != 0) & (np.abs(new) * prices < self.min_value)] = 0
            self.orders[rows, column] += lot_counts * increments
            spare_cash[rows] -= lot_counts * lot_costs

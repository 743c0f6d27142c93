"""Portfolio accounting: trades, costs, and the drift of weights with prices."""

import numpy as np

from blacklitterman.backtesting.cost_model import CostModel
from blacklitterman.backtesting.schedule import Schedule
from blacklitterman.errors import InputError
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.validation.dates import DAYS_PER_YEAR


class TotalLossError(InputError):
    """A strategy's value fell to zero or below."""


class HoldingPeriod:
    """The interval from one rebalance to the next.

    `asset_growth` (date × asset) and `cash_growth` are cumulative growth factors since the
    rebalance. `return_rows` selects the interval in `Ledger.returns`.
    """

    def __init__(self, schedule: Schedule, step: int) -> None:
        data, rebalance_rows = schedule.data, schedule.rebalance_rows
        first_row, last_row = (
            rebalance_rows[step],
            rebalance_rows[step + 1] if step + 1 < len(rebalance_rows) else len(data.days) - 1,
        )
        self.step = step
        self.return_rows = slice(first_row - rebalance_rows[0], last_row - rebalance_rows[0])
        self.day = float(data.days[first_row])
        cash_rates = data.risk_free
        self.risk_free = (
            None
            if cash_rates is None
            else float(cash_rates.values[cash_rates.find_rows(data.days[first_row])])
        )
        self.asset_growth: FloatArray = (
            data.prices[first_row + 1 : last_row + 1] / data.prices[first_row]
        )
        elapsed_years = (data.days[first_row + 1 : last_row + 1] - self.day) / DAYS_PER_YEAR
        self.elapsed_years: FloatArray = elapsed_years
        self.cash_growth: FloatArray = 1 + (self.risk_free or 0.0) * elapsed_years

    def compute_excess_returns(self, member_indices: IntArray) -> FloatArray:
        """Return the members' returns less that of cash, over the whole interval."""
        excess_returns: FloatArray = self.asset_growth[-1][member_indices] - self.cash_growth[-1]
        return excess_returns


class Ledger:
    """The weights, turnover, costs and returns of one strategy.

    Weights cover the full universe, and are fractions of the pre-trade value. `turnover` is
    one-way. `forced_turnover` is the part that sells assets removed from the universe and
    reinvests the proceeds.
    """

    def __init__(self, schedule: Schedule, cost_model: CostModel) -> None:
        step_count, data = len(schedule.rebalance_rows), schedule.data
        self.schedule, self.cost_model = schedule, cost_model
        asset_count = len(data.symbols.universe)
        self.holdings = self._initial_holdings = np.zeros(asset_count)
        self.weights = np.zeros((step_count, asset_count))
        self.turnover, self.forced_turnover, self.costs = np.zeros((3, step_count))
        self.returns = np.zeros(len(data.days) - 1 - schedule.rebalance_rows[0])

    def set_holdings(self, member_indices: IntArray, weights: FloatArray) -> None:
        """Set the initial holdings, at no cost."""
        self.holdings[member_indices] = weights

    def copy_initial_state(self) -> Ledger:
        """Return a ledger with these costs and initial holdings, before its first rebalance."""
        ledger = Ledger(self.schedule, self.cost_model)
        ledger.holdings[:] = self._initial_holdings
        return ledger

    def get_removed_holdings(self, member_indices: IntArray) -> FloatArray:
        """Return the holdings of the assets that are not in `member_indices`."""
        return (
            np.delete(self.holdings, member_indices)
            if len(member_indices) < len(self.holdings)
            else np.zeros(0)
        )

    def record_rebalance(
        self, period: HoldingPeriod, member_indices: IntArray, target_weights: FloatArray
    ) -> None:
        """Trade to `target_weights` and hold for `period`. The first return includes the cost."""
        step, removed_holdings = period.step, self.get_removed_holdings(member_indices)
        weights = self.weights[step]
        weights[member_indices] = target_weights
        trade_sizes = np.abs(weights - self.holdings)
        self.turnover[step] = turnover = trade_sizes.sum() / 2
        if len(removed_holdings):
            self.forced_turnover[step] = min(
                (np.abs(removed_holdings).sum() + abs(removed_holdings.sum())) / 2, turnover
            )
        self.costs[step] = cost = self.cost_model.compute_trading_cost(step, trade_sizes)
        portfolio_values = period.asset_growth @ weights + (1 - weights.sum()) * period.cash_growth
        if cost >= 1 or portfolio_values.min() <= 0:
            raise TotalLossError(
                "the portfolio took on positions that lost all of its value before the next "
                "rebalance. Limit gross or tracking_error, or lower the confidences.",
                "mandate",
            )
        returns = self.returns[period.return_rows]
        returns[0] = portfolio_values[0] * (1 - cost) - 1
        returns[1:] = portfolio_values[1:] / portfolio_values[:-1] - 1
        if (borrow_rates := self.cost_model.borrow_rates) is not None:
            # Each return pays the fee on the short weights at its start.
            fee_rates = borrow_rates * np.maximum(-weights, 0)
            annual_fees = period.asset_growth[:-1] @ fee_rates / portfolio_values[:-1]
            fees = np.r_[fee_rates.sum(), annual_fees] * np.diff(period.elapsed_years, prepend=0)
            returns -= fees * (1 + returns)
            self.costs[step] += fees.sum()
        self.holdings = weights * period.asset_growth[-1] / portfolio_values[-1]

    def freeze_arrays(self) -> None:
        """Make the results read-only."""
        for array in (self.weights, self.turnover, self.forced_turnover, self.costs, self.returns):
            make_read_only(array)

"""The returns from which a market was estimated."""

from typing import NamedTuple

from blacklitterman.estimation.dated_history import DatedHistory
from blacklitterman.numerics.typing import FloatArray


class ReturnHistory(NamedTuple):
    """Simple total returns, period × asset in the market's order, with NaN for missing values."""

    returns: FloatArray
    periods_per_year: int
    dated: DatedHistory | None = None
    """The input table, for a replay. None if it has no dates, and in a backtest."""

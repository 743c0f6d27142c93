"""Risk and trading measures of return series and weight vectors."""

import numpy as np

from blacklitterman.numerics.typing import FloatArray


def compute_drawdowns(returns: FloatArray) -> FloatArray:
    """Return each period's drawdown (≤ 0) from the running peak, initial value included."""
    value = np.cumprod(1 + returns)
    return value / np.maximum(np.maximum.accumulate(value), 1.0) - 1


def compute_one_way_turnover(weight_changes: FloatArray) -> float:
    """Return the one-way turnover of a change in weights, with cash counted as an asset."""
    return float(np.abs(weight_changes).sum() + abs(weight_changes.sum())) / 2

"""Heuristic checks for prices passed as returns, returns passed as prices, and a wrong unit."""

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.validation.scale_checks import MAX_ANNUAL_VOLATILITY, MIN_ANNUAL_VOLATILITY

# The heuristics are unreliable with fewer values than this.
_MIN_SAMPLE_SIZE = 20


def validate_prices(table: TimeSeriesTable) -> None:
    """Raise InputError if `table` appears to contain net or gross returns instead of prices."""
    values = table.values
    value_counts = np.count_nonzero(~np.isnan(values), axis=0)
    negative_counts = np.count_nonzero(values < 0, axis=0)
    remedy = "Use Market.from_returns, or the key returns in a spec."
    if ((negative_counts > 1) & (negative_counts > 0.15 * value_counts)).mean() >= 0.5:
        raise InputError(
            f"{negative_counts.sum() / value_counts.sum():.0%} of the values are negative, "
            f"so they look like returns, not prices. {remedy}",
            table.location,
        )
    if len(values) >= 3 * _MIN_SAMPLE_SIZE and np.nanmax(values) < 2:
        # Prices are autocorrelated, whereas gross returns vary independently around 1.
        squared_changes = np.nansum(np.diff(values, axis=0) ** 2, 0)
        squared_distances_from_one = np.nansum((values - 1) ** 2, 0)
        if (squared_changes > squared_distances_from_one).mean() > 0.5:
            raise InputError(
                "the values vary around 1 with no autocorrelation, so they look like gross "
                f"returns, not prices. Subtract 1. {remedy}",
                table.location,
            )


def validate_returns(table: TimeSeriesTable, periods_per_year: int, unit: str) -> None:
    """Raise InputError if `table` appears to contain prices, or `unit` appears to be wrong.

    The values must already be converted from `unit` to decimals.
    """
    values = table.values
    value_counts = np.count_nonzero(np.isfinite(values), axis=0)
    has_data = value_counts > 1
    if not has_data.any():
        return
    values = np.where(np.isfinite(values), values, np.nan)[:, has_data]
    value_counts = value_counts[has_data]
    names = np.array(table.names)[has_data]
    median_magnitudes = _compute_column_medians(np.abs(values), value_counts)
    is_price_like = (np.nanmin(values, axis=0) > 0) & (
        (median_magnitudes > 0.5)
        | ((value_counts >= _MIN_SAMPLE_SIZE) & (median_magnitudes * periods_per_year > 1))
    )
    if is_price_like.any():
        raise InputError(
            f"the values of {format_list(names[is_price_like], 3)} are all positive and large, "
            "so they look like prices, not returns. Use Market.from_prices, or the key prices "
            "in a spec. If they are gross returns, subtract 1.",
            table.location,
        )
    # The median magnitude of a normal variable is about 2/3 of its standard deviation, and is
    # robust to outliers.
    robust_volatilities = 1.5 * median_magnitudes * np.sqrt(periods_per_year)
    excess_loss_counts = np.count_nonzero(values < -1, axis=0)
    is_too_volatile: BoolArray = (robust_volatilities > MAX_ANNUAL_VOLATILITY) | (
        (excess_loss_counts > 1) & (excess_loss_counts > 0.02 * value_counts)
    )
    if is_too_volatile.any():
        has_mixed_units = is_too_volatile.mean() < 0.5 or unit == "percent"
        raise InputError(
            f'with unit="{unit}", the returns of {format_list(names[is_too_volatile], 3)} have an '
            f"annual volatility of about {np.median(robust_volatilities[is_too_volatile]):,.0%}, "
            "so they look "
            + (
                "100 times too large. Use one unit for all columns, decimal or percent."
                if has_mixed_units
                else 'like percentages. Set unit="percent".'
            ),
            table.location,
        )
    max_volatility = np.nanstd(values, axis=0).max() * np.sqrt(periods_per_year)
    if unit == "percent" and 0 < max_volatility < MIN_ANNUAL_VOLATILITY:
        raise InputError(
            f'with unit="percent", the highest annual volatility is {max_volatility:.2%}, so the '
            'returns look like decimals. Set unit="decimal" (and divide by 100 if they are '
            "percentages).",
            table.location,
        )


def _compute_column_medians(values: FloatArray, value_counts: FloatArray) -> FloatArray:
    """Return the upper median of the `value_counts` non-NaN values in each column.

    Sorting puts NaN last, and is ten times faster than `np.nanmedian`.
    """
    medians: FloatArray = np.sort(values, axis=0)[
        (value_counts // 2).astype(np.intp), np.arange(len(value_counts))
    ]
    return medians

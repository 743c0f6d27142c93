"""Conversion between compound and arithmetic annual returns, for lognormal returns."""

import numpy as np

from blacklitterman.numerics.typing import FloatArray


def convert_to_arithmetic(compound_returns: FloatArray, volatilities: FloatArray) -> FloatArray:
    """Return the mean of a lognormal return that has the given growth rate and volatility."""
    growth = 1 + compound_returns
    return np.sqrt((growth**2 + growth * np.sqrt(growth**2 + 4 * volatilities**2)) / 2) - 1


def convert_to_compound(expected_returns: FloatArray, volatilities: FloatArray) -> FloatArray:
    """Return the growth rate of a lognormal return that has the given mean and volatility."""
    gross_returns = 1 + expected_returns
    return np.asarray(gross_returns**2 / np.hypot(gross_returns, volatilities) - 1)

"""Plausibility checks on the scale of a covariance, which detect a wrong unit or period."""

from collections.abc import Iterator

import numpy as np

from blacklitterman.errors import InputError, Message, Setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import LabelIndex
from blacklitterman.validation.scalars import PERIODS_PER_YEAR

# The most volatile markets have a median volatility near 150% a year. Percentages parsed as
# decimals give 400% or more, even for bonds.
MAX_ANNUAL_VOLATILITY = 3.0
# Even short-term bonds reach this annual volatility.
MIN_ANNUAL_VOLATILITY = 0.008
# Annual figures are below these only if most assets are bonds. Monthly figures for equity funds
# are below the first, and daily or weekly figures for single stocks are below the second.
_MIN_HIGHEST_VOLATILITY = 0.12
_MIN_MEDIAN_VOLATILITY = 0.04


def validate_volatility_scale(covariance: Covariance, location: str) -> None:
    """Raise InputError if all variances are zero or the median volatility is implausibly high."""
    if not covariance.diagonal.any():
        raise InputError("every asset has zero variance. Check the input values.", location)
    if (volatility := _compute_median_volatility(covariance)) > MAX_ANNUAL_VOLATILITY:
        raise InputError(
            f"the median annual volatility is {format_percent(volatility, 0)}, which is "
            'implausibly high. If the values are percentages, set unit="percent"; otherwise '
            "check period.",
            location,
        )


def validate_not_correlations(matrix: FloatArray) -> None:
    """Raise InputError if a covariance `matrix` is in fact a correlation matrix."""
    if (matrix.diagonal() == 1).all() and np.count_nonzero(matrix) > len(matrix):
        raise InputError(
            "every variance is exactly 1, so this is a correlation matrix. Pass it as "
            "correlations, with volatilities.",
            "market.covariance",
        )


def validate_percent_scale(covariance: Covariance, location: str) -> None:
    """Raise InputError if a covariance with ``unit="percent"`` appears to be decimal."""
    if (max_volatility := float(np.sqrt(covariance.diagonal.max()))) < MIN_ANNUAL_VOLATILITY:
        raise InputError(
            f'with unit="percent", the highest annual volatility is {max_volatility:.2%}, so the '
            'values look like decimals. Set unit="decimal" (and convert them if they are '
            "percentages), or check period.",
            location,
        )


def validate_annual_scale(covariance: Covariance) -> None:
    """Raise InputError if a covariance with no `period` has the scale of a shorter period."""
    max_volatility = float(np.sqrt(covariance.diagonal.max()))
    median_volatility = _compute_median_volatility(covariance)
    if max_volatility >= _MIN_HIGHEST_VOLATILITY and median_volatility >= _MIN_MEDIAN_VOLATILITY:
        return
    lines = [
        t"\n{Setting('period', period)}  # a median annual volatility of "
        t"{format_percent(median_volatility * count**0.5)}"
        for period, count in reversed(PERIODS_PER_YEAR.items())
        if median_volatility * count**0.5 <= MAX_ANNUAL_VOLATILITY
    ]
    introduction = (
        f"is required, because the volatilities are low for annual figures: the median is "
        f"{format_percent(median_volatility)} and the highest is {format_percent(max_volatility)}. "
        "A wrong period understates all risk. Add the line that applies to the call or to [market]:"
    )
    raise InputError(Message(introduction, *lines), "market.period")


def build_outlier_notes(covariance: Covariance, universe: LabelIndex) -> Iterator[str]:
    """Yield a note on the assets whose volatility is high enough to indicate a price error."""
    outlier_indices = np.flatnonzero(covariance.diagonal > MAX_ANNUAL_VOLATILITY**2)
    if len(outlier_indices):
        descriptions = (
            f"{universe.names[i]} ({format_percent(covariance.diagonal[i] ** 0.5, 0)})"
            for i in outlier_indices
        )
        yield (
            f"So high a volatility distorts the returns of every group that holds it: "
            f"{format_list(descriptions, 5)}. If a jump caused it, exclude it or cut its history."
        )


def _compute_median_volatility(covariance: Covariance) -> float:
    return float(np.sqrt(np.median(covariance.diagonal[covariance.diagonal > 0])))

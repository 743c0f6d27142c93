"""Conversion of a view's target between the compound and the arithmetic basis.

The conversion is of total returns. A market without `risk_free` uses zero, which changes a
converted spread or excess return by a few basis points.
"""

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.model.views.builder import Leg, RowBuilder
from blacklitterman.numerics.compounding import convert_to_arithmetic, convert_to_compound
from blacklitterman.numerics.typing import FloatArray


def convert_level(
    compound_returns: FloatArray, leg: Leg, builder: RowBuilder, *, is_total: bool
) -> FloatArray:
    """Return the arithmetic equivalents of the leg's total or excess `compound_returns`."""
    cash_return = 0.0 if is_total else builder.market.risk_free or 0.0
    return _convert_total(compound_returns + cash_return, leg, builder) - cash_return


def convert_alpha(compound_alphas: FloatArray, leg: Leg, builder: RowBuilder) -> FloatArray:
    """Return the arithmetic equivalents of compound returns over the leg's equilibrium."""
    prior = _compute_compound_prior(leg, builder)
    return _convert_total(prior + compound_alphas, leg, builder) - _convert_total(
        prior, leg, builder
    )


def convert_spread(
    compound_spreads: FloatArray, long_leg: Leg, short_leg: Leg, builder: RowBuilder
) -> FloatArray:
    """Return the arithmetic equivalents of differences between two legs' compound returns.

    The two returns are centered on the mean of their priors, so that the order of the legs does
    not matter, and the prior's own spread stays neutral.
    """
    center = sum(_compute_compound_prior(leg, builder) for leg in (long_leg, short_leg)) / 2
    long_returns = _convert_total(center + compound_spreads / 2, long_leg, builder)
    return long_returns - _convert_total(center - compound_spreads / 2, short_leg, builder)


def compute_compound_level(value: float, leg: Leg, builder: RowBuilder, *, is_total: bool) -> float:
    """Return the compound equivalent of the leg's total or excess arithmetic return `value`."""
    cash_return = 0.0 if is_total else builder.market.risk_free or 0.0
    if value + cash_return <= -1:
        return np.nan
    total_return, volatility = np.array(value + cash_return), _compute_volatility(leg, builder)
    return float(convert_to_compound(total_return, volatility)) - cash_return


def _compute_volatility(leg: Leg, builder: RowBuilder) -> FloatArray:
    return np.array(max(builder.compute_variance(leg), 0.0) ** 0.5)


def _compute_compound_prior(leg: Leg, builder: RowBuilder) -> FloatArray:
    total_return = builder.compute_prior_return(leg) + (builder.market.risk_free or 0.0)
    return convert_to_compound(np.array(total_return), _compute_volatility(leg, builder))


def _convert_total(compound_returns: FloatArray, leg: Leg, builder: RowBuilder) -> FloatArray:
    if np.min(compound_returns) <= -1:
        raise InputError(
            f"a compound return must be above -100%; this view implies "
            f"{np.min(compound_returns):.0%}. Check the number and its unit."
        )
    return convert_to_arithmetic(compound_returns, _compute_volatility(leg, builder))

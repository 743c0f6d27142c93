"""Parsing of the benchmark weights."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.risk_parity import compute_risk_parity_weights
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import ByName, LabelIndex, parse_numbers, split_items
from blacklitterman.validation.scalars import parse_choice

type Weights = ByName | pd.DataFrame | Literal["equal", "risk_parity"]

WEIGHTING_RULES = ("equal", "risk_parity")


def is_risk_parity(weights: object) -> bool:
    """Return whether `weights` is the rule "risk_parity", which requires the covariance."""
    return isinstance(weights, str) and _parse_rule(weights) == "risk_parity"


def solve_risk_parity(covariance: Covariance, names: Sequence[str]) -> FloatArray:
    """Return the weights at which all assets contribute equal risk."""
    if (weights := compute_risk_parity_weights(covariance)) is None:
        riskless_names = [names[i] for i in np.flatnonzero(covariance.diagonal == 0).tolist()]
        raise InputError(
            '"risk_parity" requires every long-only portfolio to have risk, but '
            f"{format_list(riskless_names) or 'a combination of the assets'} has none. Remove "
            "the riskless or offsetting assets, or state the weights.",
            "market.weights",
        )
    return weights


def _parse_rule(rule: str) -> str:
    return parse_choice(rule, WEIGHTING_RULES, "market.weights")


def parse_benchmark(weights: Weights, location: str = "market.weights") -> pd.Series[float] | None:
    """Return the validated market caps or weights, not normalized, or None for a weighting rule."""
    if isinstance(weights, str):
        _parse_rule(weights)
        return None
    if isinstance(weights, pd.DataFrame) and "weight" in weights.columns:
        weights = weights["weight"]
    labels, values = split_items(weights, location)
    universe = LabelIndex.from_labels(labels, location)
    caps = parse_numbers(values, universe.names, location)
    if caps.max() > 1:
        has_percent_sign = np.array([isinstance(value, str) and "%" in value for value in values])
        if has_percent_sign.any() and (is_unitless := ~has_percent_sign & (caps > 1)).any():
            raise InputError(
                f"{format_list(universe.index[is_unitless])} has no % sign, but other weights do. "
                "Use the same unit for all weights.",
                location,
            )
    if (caps < 0).any():
        negatives = [f"{universe.names[i]} ({caps[i]:g})" for i in (caps < 0).nonzero()[0]]
        raise InputError(
            f"weights must be non-negative; got {format_list(negatives)}. Use a market cap or "
            "weight of 0 or more.",
            location,
        )
    if not caps.any():
        raise InputError("every weight is zero. Set at least one positive weight.", location)
    return pd.Series(caps, universe.index)

"""The prior's mean: the equilibrium, the user's own returns, or a step toward assumed returns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.model.options import EquilibriumOptions
from blacklitterman.model.priors import StatedPremium, resolve_risk_aversion
from blacklitterman.numerics.blas_threads import limit_solver_threads
from blacklitterman.numerics.compounding import convert_to_arithmetic
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.gaussian_update import compute_implied_returns
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import LabelIndex, parse_numbers, split_items
from blacklitterman.validation.scalars import parse_bool, parse_rate

# On published assumptions and a pension's mix, this share moves about 15% of the portfolio.
DEFAULT_ASSUMPTION_CONFIDENCE = 0.25
# In a Series with a lower median magnitude, an entry above 1 is an outlier, not a percentage.
_MAX_DECIMAL_MEDIAN = 0.5

UNSTATED_RETURNS: EquilibriumOptions = {
    "prior_returns": None,
    "assumed_returns": None,
    "assumption_confidence": None,
    "compound": False,
}
"""The options at which the prior's mean is the equilibrium."""


class StatedReturns(NamedTuple):
    """Annual total returns as the user stated them, in the universe's order."""

    parameter: str
    values: FloatArray
    is_compound: bool
    confidence: float | None
    """`assumption_confidence`, or None for `prior_returns`."""


class PriorMean(NamedTuple):
    """δ and annual excess returns. By default, `mean` is the same object as `equilibrium`."""

    risk_aversion: float
    equilibrium: FloatArray
    mean: FloatArray
    assumed: FloatArray | None = None
    assumption_confidence: float | None = None
    notes: tuple[str, ...] = ()


def has_stated_returns(options: EquilibriumOptions) -> bool:
    """Return whether `options` replace the equilibrium as the prior's mean."""
    return options["prior_returns"] is not None or options["assumed_returns"] is not None


def parse_stated_returns(
    options: EquilibriumOptions, universe: LabelIndex, risk_free: float | None
) -> StatedReturns | None:
    """Return `prior_returns` or `assumed_returns`, or None. Extra names are ignored."""
    own_returns, assumed_returns = options["prior_returns"], options["assumed_returns"]
    is_compound = parse_bool(options["compound"], "market.compound")
    confidence = _parse_confidence(options)
    if not has_stated_returns(options):
        if is_compound:
            raise InputError(
                "applies to prior_returns or assumed_returns, but neither is set. Remove it.",
                "market.compound",
            )
        return None
    if own_returns is not None and assumed_returns is not None:
        raise InputError(
            "prior_returns and assumed_returns are mutually exclusive, because each determines "
            "the prior. Keep one.",
            "market",
        )
    parameter = "assumed_returns" if own_returns is None else "prior_returns"
    location = f"market.{parameter}"
    if risk_free is None:
        raise InputError(
            t"these are total returns, so they require risk_free. Set the cash rate that they "
            t"assume, such as {Setting('risk_free', '3%')}, or 0 if they are excess returns.",
            location,
        )
    values = _align_returns(options.get(parameter), universe, location)
    return StatedReturns(parameter, values, is_compound, confidence)


def resolve_prior_mean(
    options: EquilibriumOptions,
    universe: LabelIndex,
    covariance: Covariance,
    weights: FloatArray,
    historical_mean: FloatArray | None,
    risk_free: float | None,
) -> PriorMean:
    """Return the risk aversion, the equilibrium and the prior's mean that `options` specify."""
    stated = parse_stated_returns(options, universe, risk_free)
    excess_returns, premium, notes = None, None, []
    if stated is not None:
        total_returns = stated.values
        if stated.is_compound:
            total_returns = convert_to_arithmetic(total_returns, np.sqrt(covariance.diagonal))
            notes.append(
                f"Converted {stated.parameter} from compound to arithmetic returns, using each "
                "asset's volatility."
            )
        excess_returns = make_read_only(total_returns - (risk_free or 0.0))
        premium = StatedPremium(stated.parameter, float(excess_returns @ weights))
    risk_aversion = resolve_risk_aversion(
        options,
        covariance.compute_variance(weights),
        None if historical_mean is None else float(historical_mean @ weights),
        risk_free,
        premium,
    )
    equilibrium = make_read_only(compute_implied_returns(risk_aversion, covariance, weights))
    if stated is None or excess_returns is None:
        return PriorMean(risk_aversion, equilibrium, equilibrium)
    if stated.confidence is None:
        return PriorMean(risk_aversion, equilibrium, excess_returns, notes=tuple(notes))
    optimum = _solve_long_only(excess_returns, covariance, weights, risk_aversion)
    target = weights + stated.confidence * (optimum - weights)
    mean = make_read_only(compute_implied_returns(risk_aversion, covariance, target))
    return PriorMean(
        risk_aversion, equilibrium, mean, excess_returns, stated.confidence, tuple(notes)
    )


def _parse_confidence(options: EquilibriumOptions) -> float | None:
    location, setting = "market.assumption_confidence", options["assumption_confidence"]
    if options["assumed_returns"] is None:
        if setting is not None:
            raise InputError(
                "applies to assumed_returns, which is not set. Set it, or remove "
                "assumption_confidence.",
                location,
            )
        return None
    if setting is None:
        return DEFAULT_ASSUMPTION_CONFIDENCE
    if not 0 <= (confidence := parse_rate(setting, location)) <= 1:
        raise InputError(f"must be from 0% to 100%; received {setting!r}.", location)
    return confidence


def _align_returns(returns: object, universe: LabelIndex, location: str) -> FloatArray:
    labels, values = split_items(returns, location)
    indices = universe.get_indexer(labels, location, allow_extra=True)
    is_numeric = isinstance(returns, pd.Series) and returns.dtype.kind == "f"
    selected = values[indices] if is_numeric else [values[index] for index in indices]
    is_decimal = is_numeric and np.median(np.abs(selected)) < _MAX_DECIMAL_MEDIAN
    rates = parse_numbers(selected, universe.names, location, np.inf if is_decimal else 1.0)
    if rates.min() <= -1:
        raise InputError(
            f"{universe.names[rates.argmin()]} is {format_percent(rates.min())} a year, but a "
            "total return must exceed -100%. Correct the value.",
            location,
        )
    return rates


def _solve_long_only(
    excess_returns: FloatArray, covariance: Covariance, weights: FloatArray, risk_aversion: float
) -> FloatArray:
    """Return the long-only, fully invested utility optimum on `excess_returns`."""
    # Deferred: most markets require no solver.
    from blacklitterman.solvers.dispatch import Solver
    from blacklitterman.solvers.problem import FeasibleSet, Problem
    from blacklitterman.solvers.terms import Bounds, LinearRows

    budget = LinearRows(np.ones((1, len(weights))), np.ones(1), np.ones(1))
    feasible_set = FeasibleSet([Bounds(0.0), budget], covariance, weights, None)
    with limit_solver_threads(len(weights)):
        solver = Solver(Problem(feasible_set, covariance, risk_aversion))
        return solver.solve(excess_returns).weights

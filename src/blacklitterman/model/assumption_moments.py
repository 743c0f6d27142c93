"""The moments of the assets that a benchmark selects from capital market assumptions."""

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_count, format_list
from blacklitterman.model.assumptions import Assumptions
from blacklitterman.model.benchmark import Weights
from blacklitterman.model.moments import MarketMoments, build_universe
from blacklitterman.model.options import PriorOptions
from blacklitterman.model.prior_mean import has_stated_returns
from blacklitterman.numerics.correlation import clip_eigenvalues, find_negative_eigenpair
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import LabelIndex
from blacklitterman.validation.matrices import parse_correlation_matrix
from blacklitterman.validation.scalars import parse_bool, validate_type
from blacklitterman.validation.scale_checks import validate_volatility_scale

_LOCATION = "market.assumptions"
# Rounding to two decimals explains a correction of this size. A larger one is a wrong entry.
_MAX_CORRELATION_CHANGE = 0.02
# Eigenvalues are clipped to this instead of to zero, so that the optimum stays unique.
_MIN_EIGENVALUE = 1e-6


def parse_assumption_moments(assumptions: Assumptions, weights: Weights) -> MarketMoments:
    """Return the moments of the assets in `weights`, with valid correlations."""
    validate_type(assumptions, Assumptions, _LOCATION)
    published = LabelIndex.from_labels(assumptions.volatilities.index, _LOCATION, "the assumptions")
    universe, benchmark = build_universe(weights, published.index)
    labels = published.index[published.get_positions(universe.names, "market.weights")]
    volatilities = universe.align_values(assumptions.volatilities.loc[labels], _LOCATION)
    if volatilities.min() < 0:
        name = universe.names[volatilities.argmin()]
        raise InputError(f"the volatility of {name} is negative. Use 0 or more.", _LOCATION)
    notes = list(assumptions.notes)
    if omitted_names := [name for name in published.names if name not in universe.positions]:
        notes.append(
            f"Left out {format_count(len(omitted_names), 'asset')} in the assumptions, but not in "
            f"the weights: {format_list(omitted_names, 3)}."
        )
    frame = assumptions.correlations.reindex(index=labels, columns=labels)
    correlations = _correct_rounding(parse_correlation_matrix(frame, universe), universe, notes)
    covariance = DenseCovariance(
        make_read_only(correlations * np.outer(volatilities, volatilities))
    )
    validate_volatility_scale(covariance, _LOCATION)
    return MarketMoments(universe, benchmark, covariance, notes)


def add_assumed_returns(options: PriorOptions, assumptions: Assumptions) -> PriorOptions:
    """Return `options` with the published returns, unless it has returns of its own."""
    if has_stated_returns(options):
        return options
    if parse_bool(options["compound"], "market.compound"):
        raise InputError(
            "the expected returns of the assumptions are already arithmetic. Remove compound. To "
            "read a column as compound returns, name it as compound_return in columns.",
            "market.compound",
        )
    return {**options, "assumed_returns": assumptions.expected_returns}


def _correct_rounding(
    correlations: FloatArray, universe: LabelIndex, notes: list[str]
) -> FloatArray:
    """Return `correlations` without negative eigenvalues, and append any change to `notes`."""
    if find_negative_eigenpair(correlations) is None:
        return correlations
    clipped = clip_eigenvalues(correlations, _MIN_EIGENVALUE)
    changes = np.abs(clipped - correlations)
    i, j = np.unravel_index(changes.argmax(), changes.shape)
    change = (
        f"{universe.names[i]} with {universe.names[j]}, from {correlations[i, j]:.4g} to "
        f"{clipped[i, j]:.4g}"
    )
    if changes[i, j] > _MAX_CORRELATION_CHANGE:
        raise InputError(
            "the correlations are not positive semidefinite, and rounding does not explain it: "
            f"the correction would change {change}, which is more than {_MAX_CORRELATION_CHANGE}. "
            "Check the correlations of those assets, or remove one from the weights.",
            _LOCATION,
        )
    notes.append(
        "Clipped the negative eigenvalues that rounding left in the correlations. The largest "
        f"change is {change}."
    )
    return clipped

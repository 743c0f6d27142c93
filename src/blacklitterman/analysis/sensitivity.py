"""The sensitivity of the tilts to the confidence in the views."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from blacklitterman.analysis.explanation import validate_portfolio
from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_suggestion
from blacklitterman.model.inference import replace_confidence
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.view import View
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation import size_limits
from blacklitterman.validation.scalars import Rate, parse_integer, parse_rate
from blacklitterman.validation.size_limits import validate_size

# Views that are inconsistent at 100% confidence still have a posterior at this level.
MAX_UNCERTAIN_CONFIDENCE = 0.99
# Steps of 5%.
_DEFAULT_STEP_COUNT = 20


@single_threaded_numpy_blas
def confidence_dial(
    portfolio: Portfolio,
    view: View | str | int | None = None,
    confidences: Iterable[Rate] | None = None,
) -> pd.DataFrame:
    """Re-optimize a portfolio at each of several confidences, under its mandate and objective.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.
    view : View, str or int, optional
        The view to vary, or its name, text or zero-based index. The other views are unchanged.
        By default all views are varied together.
    confidences : iterable of rate, optional
        Values from 0 to 100%. The default is 0 to 100% in steps of 5%. It ends at 99% if the
        views are inconsistent at 100%, and ``attrs["notes"]`` then gives the reason.

    Returns
    -------
    DataFrame
        Tilts as decimals, confidence × asset.

    Raises
    ------
    InputError
        If there are no views, `view` does not identify exactly one, or a confidence is invalid.

    Examples
    --------
    >>> tilts = bl.confidence_dial(portfolio, "XLE returns 8%", ["25%", "50%", "75%"])
    """
    validate_portfolio(portfolio, "portfolio")
    posterior, core = portfolio.posterior, portfolio._core
    view_indices = _find_view_indices(posterior, view)
    levels, notes = (
        _build_default_confidences(posterior, view_indices)
        if confidences is None
        else (_parse_confidences(confidences), [])
    )
    validate_size(
        len(levels) * len(core.weights),
        size_limits.MAX_CELL_COUNT,
        "confidences × assets",
        "Pass fewer confidences.",
        "confidences",
    )
    weights, warm_start = np.empty((len(levels), len(core.weights))), core.weights
    for row, level in enumerate(levels):
        try:
            problem = core.problem.replace_posterior(
                replace_confidence(posterior, view_indices, level)
            )
            solver = problem.create_solver(warm_start) if problem.constraints else None
            weights[row] = warm_start = problem.solve(solver).weights
        except InputError as error:
            detail = f"at a confidence of {format_setting(level)}"
            error.location = replace(error.location, detail=detail)
            raise
    index = pd.Index(levels, name="confidence")
    tilts = pd.DataFrame(weights - core.benchmark, index, posterior.market.assets, copy=False)
    tilts.attrs["notes"] = tuple(notes)
    return tilts


def _find_view_indices(posterior: Posterior, view: View | str | int | None) -> range:
    """Return the indices in ``posterior.views`` that the argument `view` selects."""
    labels, views = posterior._core.labels, posterior.views
    if not views:
        message = "the portfolio has no views; at least 1 is required. Pass views to blend."
        raise InputError(message, "confidence_dial")
    if view is None:
        return range(len(views))
    if isinstance(view, View):
        matches = [i for i, candidate in enumerate(views) if candidate == view][:1]
    elif isinstance(view, str):
        matches = [i for i, label in enumerate(labels) if label == view.strip()]
        matches = matches or [i for i, other in enumerate(views) if other.text == view.strip()]
    else:
        matches = [_parse_view_index(posterior, view)]
    if not matches:
        suggestion = format_suggestion(view.label if isinstance(view, View) else str(view), labels)
        raise InputError(f"{view!r} matches no active view. {suggestion}", "view")
    if len(matches) > 1:
        message = f"{view!r} matches {len(matches)} views; it must match 1. Pass the view's name."
        raise InputError(message, "view")
    return range(matches[0], matches[0] + 1)


def _parse_view_index(posterior: Posterior, view: int) -> int:
    index, view_count = parse_integer(view, "view", 0), len(posterior.views)
    if posterior._core.inactive_views:
        raise InputError(
            f"index {index} is ambiguous, because some views are inactive on the market's date. "
            "Pass the view's name or text.",
            "view",
        )
    if index >= view_count:
        raise InputError(f"the index must be from 0 to {view_count - 1}, not {view}.", "view")
    return index


def _build_default_confidences(
    posterior: Posterior, view_indices: range
) -> tuple[list[float], Sequence[str]]:
    """Return the default confidences, and a note if they end below 100%."""
    levels = [step / _DEFAULT_STEP_COUNT for step in range(_DEFAULT_STEP_COUNT)]
    try:
        replace_confidence(posterior, view_indices, 1.0)
    except InputError as error:
        last_level = format_setting(MAX_UNCERTAIN_CONFIDENCE)
        note = f"The dial stops at {last_level}. At 100%, {error.message}"
        return [*levels, MAX_UNCERTAIN_CONFIDENCE], [note]
    return [*levels, 1.0], []


def _parse_confidences(confidences: Iterable[Rate]) -> list[float]:
    if isinstance(confidences, str) or not isinstance(confidences, Iterable):
        message = f'must be a list of rates such as ["25%", "75%"], not {confidences!r}.'
        raise InputError(message, "confidences")
    values = list(itertools.islice(confidences, size_limits.MAX_SOLVE_COUNT + 1))
    remedy = "Pass fewer confidences."
    validate_size(len(values), size_limits.MAX_SOLVE_COUNT, "or more values", remedy, "confidences")
    levels = [parse_rate(value, "confidences") for value in values]
    if not levels:
        message = "the list is empty. Pass at least 1 value, or omit confidences."
        raise InputError(message, "confidences")
    for level in levels:
        if not 0 <= level <= 1:
            raise InputError(f"must be from 0 to 100%, not {format_setting(level)}.", "confidences")
    return levels

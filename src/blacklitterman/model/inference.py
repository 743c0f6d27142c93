"""`blend`: the Bayesian update of a market's prior with views."""

import datetime
from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Location
from blacklitterman.model.market import Market
from blacklitterman.model.posterior import Posterior, PosteriorCore
from blacklitterman.model.risk_update import apply_risk_views
from blacklitterman.model.views.compiler import ViewMatrix, compile_views
from blacklitterman.model.views.view import View, is_live, replace_view
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.covariance import RANK_TOLERANCE
from blacklitterman.numerics.gaussian_update import GaussianUpdate
from blacklitterman.numerics.inequalities import find_binding_rows, find_determined_rows
from blacklitterman.numerics.innovation import build_innovation_covariance, find_single_asset_rows
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation import size_limits
from blacklitterman.validation.size_limits import validate_size

type Views = Iterable[View | str] | View | str


def blend(market: Market, views: Views = ()) -> Posterior:
    """Combine the market's prior returns with views, by Bayes' rule.

    Parameters
    ----------
    market : Market
        The covariance, benchmark and expected returns that define the prior.
    views : str, View or iterable of these, default ()
        A string is read as ``View(string)``, and can also state a volatility, a correlation or
        the probability of a tail event. A view whose `start` and `end` exclude
        ``market.as_of`` is omitted, with a note. Unless the market was built with `as_of`, a view
        that starts up to 14 days after the last price is live.

    Returns
    -------
    Posterior
        The distribution of annual expected returns. Without views it equals the prior.

    Raises
    ------
    InputError
        If a view cannot be parsed, has an unknown name or changes a riskless return, or if views
        with 100% confidence contradict each other.

    Examples
    --------
    >>> views = ["XLK beats XLP by 9%", bl.View("XLE returns 8%", confidence="60%")]
    >>> posterior = bl.blend(market, views)
    """
    if not isinstance(market, Market):
        raise InputError(
            f"market must be a Market; got {type(market).__name__}. Pass it as the first argument.",
            "blend",
        )
    active_views, inactive_views = _partition_by_date(normalize_views(views), market)
    return condition_on_views(market, compile_views(market, active_views), inactive_views)


def replace_confidence(
    posterior: Posterior, view_indices: Container[int], confidence: float
) -> Posterior:
    """Return the posterior with the uncertainty of `view_indices` replaced by `confidence`."""
    compiled_views = list(posterior._core.matrix.views)
    for i, compiled in enumerate(compiled_views):
        if i in view_indices:
            view = replace_view(compiled.view, confidence=confidence, stdev=None, probability=None)
            compiled_views[i] = compiled._replace(view=view, stdev=None)
    return condition_on_views(
        posterior.market,
        replace(posterior._core.matrix, views=compiled_views),
        posterior._core.inactive_views,
    )


@single_threaded_numpy_blas
def condition_on_views(
    market: Market, matrix: ViewMatrix, inactive_views: tuple[View, ...]
) -> Posterior:
    """Return the posterior of `market` for the compiled views in `matrix`."""
    posterior = _condition_on_returns(market, matrix, inactive_views)
    if not (core := posterior._core).has_risk_views:
        return posterior
    update = apply_risk_views(matrix.views, core.labels, core.update.mean, core.scenario_source)
    return Posterior(market, replace(core, risk_update=update))


def _condition_on_returns(
    market: Market, matrix: ViewMatrix, inactive_views: tuple[View, ...]
) -> Posterior:
    """Return the posterior for the views on returns in `matrix`.

    Rows without an effect are dropped, so that the rest of the package sees only equalities.
    """
    covariance = market._core.covariance
    odds, stated_variances = _compute_row_uncertainty(matrix)

    def condition_on_rows(rows: IntArray) -> Posterior:
        is_whole = len(rows) == len(odds)
        picks = matrix.picks if is_whole else matrix.picks[rows]
        innovation_covariance, _, error_variances = build_innovation_covariance(
            covariance, market.tau, picks, odds[rows], stated_variances[rows]
        )
        prior_mean = market._core.prior
        innovation = matrix.targets[rows] - picks @ prior_mean
        update = GaussianUpdate(
            covariance,
            prior_mean,
            market.tau,
            picks,
            error_variances,
            innovation_covariance,
            innovation,
        )
        return Posterior(
            market,
            PosteriorCore(
                matrix,
                rows,
                update,
                inactive_views,
                market._core.equilibrium,
                market._core.scenario_source,
            ),
        )

    rows = (odds + stated_variances < np.inf).nonzero()[0]
    _validate_row_count(market, matrix, rows)
    posterior = condition_on_rows(rows)
    if any(compiled.inequality for compiled in matrix.views):
        is_effective = _find_equalities_and_binding_rows(posterior)
        posterior = (
            posterior if is_effective.all() else condition_on_rows(rows := rows[is_effective])
        )
    update = posterior._core.update
    if covariance.singular:
        _validate_riskless_views(posterior)
    if len(contradictory_rows := update.find_contradictory_rows()):
        raise _build_contradiction_error(posterior, contradictory_rows)
    has_mixed_certainty = 0 < np.count_nonzero(update.Omega) < len(rows)
    if has_mixed_certainty and len(
        determined := find_determined_rows(covariance, update.P, update.Omega)
    ):
        return condition_on_rows(np.delete(rows, determined))
    return posterior


def _validate_row_count(market: Market, matrix: ViewMatrix, rows: IntArray) -> None:
    if len(rows) > size_limits.MAX_VIEW_COUNT:
        # A View.alphas may have one row per asset, so those rows do not count toward the limit.
        exempt_count = len(find_single_asset_rows(market._core.covariance, matrix.picks[rows]))
        row_count = len(rows) - (exempt_count or min(len(market._core.weights), len(rows)))
        remedy = "Merge the sets of alphas, or pass fewer views."
        validate_size(row_count, size_limits.MAX_VIEW_COUNT, "rows of views", remedy, "views")


def _find_equalities_and_binding_rows(posterior: Posterior) -> BoolArray:
    """Return a mask of the rows that have an effect, given a posterior that has every row."""
    core, update = posterior._core, posterior._core.update
    is_inequality = np.array([view.inequality for view in core.matrix.views])[core.row_view_indices]
    is_effective: BoolArray = ~is_inequality
    if inequality_count := int(is_inequality.sum()):
        remedy = "Rank groups, or give returns by asset as one View.alphas."
        validate_size(inequality_count, size_limits.MAX_VIEW_COUNT, "inequalities", remedy, "views")
        binding_rows = find_binding_rows(
            update.Sigma, update.tau, update.P, update.Omega, update.innovation, is_inequality
        )
        is_effective[binding_rows] = True
    return is_effective


def _build_contradiction_error(posterior: Posterior, rows: IntArray) -> InputError:
    """Return the error for zero-variance view `rows` that are mutually inconsistent."""
    has_multiple_views = len(np.unique(posterior._core.row_view_indices[rows])) > 1
    problem = (
        "are certain, and cannot all hold"
        if has_multiple_views
        else "is certain, and contradicts itself"
    )
    return InputError(
        f"{posterior._core.format_row_labels(rows)} {problem}. "
        "Change a view, or lower a confidence.",
        "views",
    )


def normalize_views(views: Views) -> list[View]:
    """Return `views` as a list of `View`, converting strings and wrapping a single view."""
    if isinstance(views, (str, View)):
        views = [views]
    if not isinstance(views, Iterable) or isinstance(views, (dict, pd.Series, pd.DataFrame)):
        raise InputError(
            f"views must be a list of strings or Views; got a {type(views).__name__}. Write "
            "['A returns 8%'], or use View.on or View.alphas for per-asset values.",
            "views",
        )
    items = list(views)
    remedy = "Pass per-asset returns as one View.alphas."
    validate_size(len(items), size_limits.MAX_VIEW_COUNT, "views", remedy, "views")
    return [view if isinstance(view, View) else View(view) for view in items]


def _partition_by_date(views: list[View], market: Market) -> tuple[list[View], tuple[View, ...]]:
    """Return the views that are active on ``market.as_of``, and those that are not."""
    dated_views = [view for view in views if view.start or view.end]
    if not dated_views:
        return views, ()
    if (as_of := market.as_of) is None:
        raise InputError(
            "start and end require a market with an as_of date, but this market has none. "
            "Remove start and end, or build the market from dated prices.",
            Location(view=dated_views[0].label),
        )
    last_start = as_of + datetime.timedelta(days=market._core.max_view_lead_days)
    upcoming = {view for view in dated_views if view.start and as_of < view.start <= last_start}
    inactive_views = tuple(
        view
        for view in dated_views
        if view not in upcoming
        and (not is_live(view, as_of) or _is_superseded(view, upcoming, market))
    )
    inactive_ids = set(map(id, inactive_views))
    return [view for view in views if id(view) not in inactive_ids], inactive_views


def _is_superseded(view: View, upcoming: set[View], market: Market) -> bool:
    """Return whether `view` ends before an upcoming view on the same subjects starts."""
    successors = [
        other for other in upcoming if view.end and other.start and view.end < other.start
    ]
    if not successors:
        return False
    subjects, *others = (
        set(compiled.kind.get_symbols(market._core.symbols))
        for compiled in compile_views(market, [view, *successors]).views
    )
    return subjects in others


def _compute_row_uncertainty(matrix: ViewMatrix) -> tuple[FloatArray, FloatArray]:
    """Return Idzorek's odds (1 − c)/c and the stated variance by row. One is zero."""
    odds: list[float] = []
    stated_variances: list[float] = []
    for compiled in matrix.views:
        row_count, confidence = compiled.stop_row - compiled.start_row, compiled.confidence
        odds += [
            0.0 if confidence is None else (1 - confidence) / confidence if confidence else np.inf
        ] * row_count
        stated_variances += [(compiled.stdev or 0.0) * (compiled.stdev or 0.0)] * row_count
    return np.array(odds), np.array(stated_variances)


def _validate_riskless_views(posterior: Posterior) -> None:
    """Raise InputError if a view changes the expected return of a zero-variance portfolio."""
    update = posterior._core.update
    variances = update.Sigma.compute_variances(update.P)
    is_riskless = variances <= RANK_TOLERANCE * (update.P**2 @ update.Sigma.diagonal)
    if len(rows := np.flatnonzero(is_riskless & (np.abs(update.innovation) > RANK_TOLERANCE))):
        raise InputError(
            f"{posterior._core.format_row_labels(rows)} refers to a portfolio with no risk in "
            "this market, such as cash or the spread between identical funds, so its expected "
            "return cannot change. Remove that view.",
            "views",
        )

"""The findings on a report's first screen: what drives the portfolio, and what it risks."""

from statistics import NormalDist

import numpy as np

from blacklitterman.analysis.attribution import Attribution
from blacklitterman.analysis.view_attribution import Cause
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_points,
    format_significant,
    get_decimal_places,
    get_min_displayed_weight,
)
from blacklitterman.formatting.phrases import capitalize_first, format_list
from blacklitterman.model.views.annotations import split_label
from blacklitterman.model.views.view import View
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio

# More causes than this do not fit on the first screen.
_MAX_DRIVER_COUNT = 3
# The loss that is quoted is exceeded once in this many years.
_RETURN_PERIOD_YEARS = 20


def format_cause_label(portfolio: Portfolio, cause: Cause) -> str:
    """Return a cause's name in a table or legend, such as "View 2: XLE returns 8%"."""
    if cause.kind == "view":
        label = portfolio.posterior._core.labels[cause.view_indices[0]]
        return f"{capitalize_first(cause.title)}: {label}"
    return capitalize_first(cause.title.removeprefix("the "))


def describe_wording(view: View) -> str:
    """Return a view's own words, after its name if it has one."""
    if view.name and view.name not in (view.text, split_label(view.text)[0]):
        return f"{view.name}: {view.text}"
    return view.text


def rank_causes(attribution: Attribution) -> list[tuple[int, float]]:
    """Return (column, share of the portfolio moved) for each effective cause, largest first."""
    shares = map(compute_one_way_turnover, attribution.by_view.values.T)
    ranked = sorted(enumerate(shares), key=lambda item: -item[1])
    return [(column, share) for column, share in ranked if share >= MIN_DISPLAYED_VALUE]


def describe_drivers(attribution: Attribution) -> list[str]:
    """Describe the views or limits that move the most weight, and what the views add."""
    portfolio, by_view, sentences = attribution.portfolio, attribution.by_view, []
    for column, share in rank_causes(attribution)[:_MAX_DRIVER_COUNT]:
        cause = by_view.causes[column]
        subject, verb = capitalize_first(cause.title), "moves"
        if cause.kind == "view":
            view = portfolio.posterior.views[cause.view_indices[0]]
            subject += f", “{describe_wording(view)}”,"
        elif cause.kind == "other views":
            verb = "together move"
        sentences.append(
            f"{subject} {verb} {format_share(share)} of the portfolio, led by "
            f"{_describe_extremes(portfolio, by_view.values[:, column])}."
        )
    return [*sentences, *filter(None, [_describe_gain_from_views(attribution)])]


def describe_risks(portfolio: Portfolio) -> list[str]:
    """Describe the chance and size of trailing the benchmark, and the largest source of risk."""
    tracking_error, tilts = portfolio.tracking_error, portfolio._core.tilts
    if tracking_error < MIN_DISPLAYED_VALUE:
        return []
    outcomes = NormalDist(portfolio.active_return, tracking_error)
    quantile = outcomes.inv_cdf(1 / _RETURN_PERIOD_YEARS)
    text = f"The chance of trailing the benchmark over a year is {outcomes.cdf(0):.0%}"
    if quantile <= -MIN_DISPLAYED_VALUE:
        text += (
            f", and one year in {_RETURN_PERIOD_YEARS} it trails by over {format_share(-quantile)}"
        )
    sentences = [f"{text}, if returns are normal and the forecasts hold."]
    prior_return = float(portfolio.posterior._core.update.Pi @ tilts)
    if abs(prior_return - portfolio.active_return) >= MIN_DISPLAYED_VALUE:
        amount = f"by {format_percent(abs(prior_return), 2)} a year"
        outcome = f"{'beat' if prior_return > 0 else 'trail'} the benchmark {amount}"
        if abs(prior_return) < MIN_DISPLAYED_VALUE:
            outcome = "match the benchmark"
        elif portfolio._core.problem.distribution.prior_alpha is None:
            # Equilibrium returns are proportional to beta.
            outcome += f", as it carries {'more' if prior_return > 0 else 'less'} market risk"
        sentences.append(f"If the views have no merit, it is expected to {outcome}.")
    shares = (
        tilts * portfolio._core.problem.distribution.covariance.matvec(tilts) / tracking_error**2
    )
    index = int(shares.argmax())
    offset_clause = ", which the other tilts partly offset" * bool(shares[index] >= 1.005)
    sentences.append(
        f"The largest source of tracking error is the {'over' if tilts[index] > 0 else 'under'}"
        f"weight in {portfolio.posterior.market._core.universe.names[index]}, with "
        f"{format_percent(shares[index], 0)} of it{offset_clause}."
    )
    return sentences


def describe_caveats(attribution: Attribution) -> list[str]:
    """Describe any sampling error, grouping, relaxation or instability in the split by view."""
    by_view, notes = attribution.by_view, []
    if by_view.permutation_count:
        error = float(by_view.standard_errors.max())
        size = "none" if error < 1e-7 else f"{format_significant(100 * error, 2)} points"
        notes.append(
            f"The split among the views averages {by_view.permutation_count:,} sampled orders of "
            f"them. The largest standard error in it is {size}; each asset's total is exact."
        )
    notes += [
        f"{capitalize_first(cause.title)} count as one cause."
        for cause in by_view.causes
        if cause.kind == "other views"
    ]
    if limits := [item.describe_as_cause() for item in attribution.destabilizing_constraints]:
        notes.append(
            f"Under {format_list(limits)}, a small change swaps one asset for another, so the "
            "split by asset is unstable. The split by group is more reliable."
        )
    return [*notes, *by_view.notes]


def format_share(value: float) -> str:
    """Return a share of the portfolio, with a second decimal if it would otherwise be 0.0%."""
    return format_percent(value, 1 if abs(value) >= 5e-4 else 2)


def _describe_extremes(portfolio: Portfolio, contributions: FloatArray) -> str:
    """Return the largest purchase and the largest sale, the larger first."""
    names, size = portfolio.posterior.market._core.universe.names, len(contributions)
    indices = sorted(
        dict.fromkeys([int(contributions.argmax()), int(contributions.argmin())]),
        key=lambda index: -round(abs(float(contributions[index])), 10),
    )
    return format_list(
        f"{names[index]} ({format_points(contributions[index], get_decimal_places(size))})"
        for index in indices
        if index == indices[0] or abs(contributions[index]) >= get_min_displayed_weight(size)
    )


def _describe_gain_from_views(attribution: Attribution) -> str:
    """Compare the portfolio with that of the same mandate without views."""
    portfolio, baseline = attribution.portfolio, attribution.by_view.weights_without_views
    problem, weights = portfolio._core.problem, portfolio._core.weights
    if not portfolio.posterior.views:
        return ""
    if compute_one_way_turnover(weights - baseline) < MIN_DISPLAYED_VALUE:
        return "The views change nothing: without them the portfolio would be the same."
    gain = problem.compute_net_return(weights) - problem.compute_net_return(baseline)
    volatility = np.sqrt(problem.distribution.covariance.compute_variance(baseline))
    after, before = format_percent(portfolio.volatility), format_percent(volatility)
    risk = "the same volatility" if after == before else f"a volatility of {after} against {before}"
    return (
        f"Against the same mandate without views, the views {'raise' if gain >= 0 else 'lower'} "
        f"the expected return by {format_percent(abs(gain), 2)} a year"
        f"{' after costs' * bool(problem.cost)}, at {risk}."
    )

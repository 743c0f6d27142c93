"""The figures, notes and tables of a posterior's views on risk."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.blocks import MAX_ROW_COUNT, Block, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import format_correlation, format_percent, format_points
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray

if TYPE_CHECKING:
    from blacklitterman.model.posterior import Posterior, PosteriorCore
    from blacklitterman.model.views.risk import CompiledRisk
    from blacklitterman.model.views.summary import ViewSummary

# A smaller change does not show in a figure with one decimal.
_MIN_REPORTED_CHANGE = 5e-4
# Further notes of one kind are omitted; the table of views has the same figures.
_MAX_NOTE_COUNT = 5


def add_risk_figures(core: PosteriorCore, summaries: list[ViewSummary]) -> list[ViewSummary]:
    """Return `summaries` with the figures of the views on risk, and the tail views' returns."""
    update, mean_shift = core.risk_update, core.mean_shift
    row_shifts = None if mean_shift is None else core.matrix.picks @ mean_shift
    innovations = core.matrix.targets - core.matrix.picks @ core.update.Pi
    results = []
    for index, summary in enumerate(summaries):
        compiled = summary.compiled
        if (risk := compiled.risk) is not None:
            prior, posterior = compute_risk_figures(core, risk)
            summary = summary._replace(
                stated=risk.statement.value,
                prior=prior,
                prior_alpha=None if summary.prior_alpha is None else 0.0,
                posterior=posterior,
                is_active=update is not None and index in update.active_view_indices,
            )
        elif row_shifts is not None:
            weights = compiled.kind.get_outcome_weights(compiled, innovations[compiled.rows])
            shift = float(row_shifts[compiled.rows] @ weights)
            summary = summary._replace(posterior=summary.posterior + shift)
        results.append(summary)
    return results


def compute_risk_figures(core: PosteriorCore, risk: CompiledRisk) -> tuple[float, float]:
    """Return a view's prior and posterior figure. A tail's prior is before all tail views."""
    distribution, update = core.distribution, core.risk_update
    if not risk.is_tail:
        return risk.compute_figure(core.update.Sigma), risk.compute_figure(distribution.covariance)
    scenarios = distribution.scenarios
    events = risk.find_events(scenarios.returns @ risk.picks[0])
    prior = None if update is None else update.prior_probabilities
    posterior = float(scenarios.probabilities @ events)
    return posterior if prior is None else float(prior @ events), posterior


def build_risk_notes(posterior: Posterior) -> list[str]:
    """Return notes on the views on risk that have no effect, and on what the tail views do."""
    core = posterior._core
    if not core.has_risk_views:
        return []
    notes = [
        _describe_met_bound(view)
        for view in core.summaries
        if view.compiled.risk and view.compiled.confidence and not view.is_active
    ]
    return [*notes[:_MAX_NOTE_COUNT], *_iterate_tail_notes(posterior)]


def _describe_met_bound(view: ViewSummary) -> str:
    format_value = view.compiled.kind.format_value
    if view.compiled.sign * (view.prior - view.stated) >= 0:
        reason = f"the prior already meets it, at {format_value(view.prior)}"
    else:
        reason = f"the other views already move it to {format_value(view.posterior)}"
    return f"{view.label!r} has no effect: {reason}."


def _iterate_tail_notes(posterior: Posterior) -> Iterator[str]:
    core = posterior._core
    update, mean_shift = core.risk_update, core.mean_shift
    if update is None or (scenarios := update.scenarios) is None or mean_shift is None:
        return
    for index in list(update.mean_shifts)[:_MAX_NOTE_COUNT]:
        view = core.summaries[index]
        risk = view.compiled.risk
        assert risk is not None
        change = risk.picks[0] @ update.mean_shifts[index]
        yield (
            f"{view.label!r} moves that probability within a {scenarios.period} from "
            f"{format_percent(view.prior)} to {format_percent(view.posterior)}, and the "
            f"annual expected return of {risk.subject_names} by {format_points(change)} points."
        )
    yield from list(_iterate_displacement_notes(core))[:_MAX_NOTE_COUNT]
    origin = "the market's own"
    if scenarios.is_generated:
        is_bootstrapped = core.scenario_source.is_bootstrapped
        method = "resampled from the history" if is_bootstrapped else "drawn from a Student-t"
        origin = f"{method}, seed {scenarios.seed}"
    cash_clause = " Their total returns assume that cash earns 0%, as risk_free is not set."
    yield (
        f"The tail views reweight {len(scenarios.returns):,} scenarios ({origin}), which then "
        f"count as {scenarios.effective_count:,.0f} equally likely ones."
        + cash_clause
        * (posterior.market.risk_free is None)
    )


def _iterate_displacement_notes(core: PosteriorCore) -> Iterator[str]:
    """Yield a note for each other view whose figure the tail views move."""
    assert core.risk_update is not None
    covariance = core.update.Sigma
    for step in core.risk_update.steps[:-1]:
        covariance = step.update_covariance(covariance)
    for view, return_view in zip(core.summaries, core.return_summaries, strict=True):
        risk, format_value = view.compiled.risk, view.compiled.kind.format_value
        if not view.compiled.confidence or (risk and risk.is_tail):
            continue
        figure = risk.compute_figure(covariance) if risk else return_view.posterior
        change = abs(view.posterior - figure)
        if change >= _MIN_REPORTED_CHANGE and format_value(figure) != format_value(view.posterior):
            yield (
                f"The tail views apply last, and move the figure of {view.label!r} from "
                f"{format_value(figure)} to {format_value(view.posterior)}."
            )


def build_risk_change_blocks(
    posterior: Posterior,
    portfolios: Sequence[tuple[str, FloatArray]] = (),
    max_row_count: int = MAX_ROW_COUNT,
) -> list[Block]:
    """Return a table of prior against posterior risk, or nothing if no view changes the risk.

    `portfolios` are named weights that precede the assets. The first is the benchmark, and the
    default is the market's.
    """
    core, market = posterior._core, posterior.market._core
    if core.risk_update is None:
        return []
    portfolios = portfolios or [("Benchmark", market.weights)]
    weights = np.array([row for _, row in portfolios])
    (prior_volatilities, prior_correlations), (volatilities, correlations) = (
        _compute_risk_columns(covariance, weights)
        for covariance in (market.covariance, core.distribution.covariance)
    )
    changes, names = volatilities - prior_volatilities, [name for name, _ in portfolios]
    asset_indices, footer = select_largest_rows(changes[len(names) :], "changes", max_row_count)
    indices = [*range(len(names)), *(asset_indices + len(names))]
    names += market.universe.names
    rows = [
        [
            names[index],
            format_percent(prior_volatilities[index]),
            format_percent(volatilities[index]),
            format_percent(changes[index], signed=True),
            *(_format_correlation(column[index]) for column in (prior_correlations, correlations)),
        ]
        for index in indices
    ]
    header = ["Asset", "Prior volatility", "Posterior", "Change", "Prior correlation", "Posterior"]
    footer = f"Volatilities are annual, and correlations are with the benchmark. {footer}"
    return [TableBlock(header, rows, footer=footer.strip())]


def _compute_risk_columns(
    covariance: Covariance, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the volatilities, and correlations with ``weights[0]``, of `weights` then assets."""
    variances = np.r_[covariance.compute_variances(weights), covariance.diagonal]
    volatilities, covariances = np.sqrt(variances.clip(0)), covariance.matvec(weights[0])
    scales = volatilities * volatilities[0]
    return volatilities, np.r_[weights @ covariances, covariances] / np.where(
        scales, scales, np.nan
    )


def _format_correlation(value: float) -> str:
    return "" if np.isnan(value) else format_correlation(value)

"""Comparison of each view with the prior and the posterior."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_count
from blacklitterman.model.priors import get_prior_name
from blacklitterman.model.views.base import CompiledView
from blacklitterman.model.views.compiler import ViewMatrix
from blacklitterman.numerics.gaussian_update import GaussianUpdate
from blacklitterman.numerics.typing import FloatArray, IntArray

# A view within half a basis point of the prior is reported as neutral.
_NEUTRAL_TOLERANCE = 5e-5
# Further notes are replaced by a count, to keep the output short.
_MAX_NOTE_COUNT = 5


class ViewSummary(NamedTuple):
    """A view's annual returns: total for a total-return view, and NaN for `View.alphas`.

    For a ranking they are the spread between its first and last subjects.
    """

    label: str
    compiled: CompiledView
    stated: float
    prior: float
    posterior: float
    multiplier: float
    """Positive if the view raises its portfolio's return, conditional on the other views."""
    is_active: bool
    """False if it has zero confidence, is a slack bound, or is fixed by certain views."""
    prior_alpha: float | None = None
    """The prior's value less the equilibrium's, or None if the prior is the equilibrium."""

    @property
    def equilibrium(self) -> float:
        return self.prior - (self.prior_alpha or 0.0)

    @property
    def prior_name(self) -> str:
        """The prior's mean in a sentence."""
        return get_prior_name(self.prior_alpha is not None)

    @property
    def stance(self) -> str:
        """The view's direction relative to the prior, such as "bearish on XLE"."""
        compiled = self.compiled
        if compiled.confidence == 0:
            return "ignored"
        if not self.is_active:
            return "no effect"
        if not compiled.subject:
            return compiled.kind.name
        deviation = compiled.sign if compiled.inequality else self.stated - self.prior
        if abs(deviation) < _NEUTRAL_TOLERANCE:
            return "neutral"
        if compiled.risk:
            return compiled.risk.describe_stance(deviation)
        is_bullish = (deviation > 0) != compiled.trails
        return f"{'bullish' if is_bullish else 'bearish'} on {compiled.subject}"

    @property
    def confidence_label(self) -> str:
        """The confidence, or else the annual standard deviation, as text."""
        confidence, stdev = self.compiled.confidence, self.compiled.stdev or 0.0
        return f"sd {format_percent(stdev)}" if confidence is None else f"{100 * confidence:.3g}%"


def summarize_views(
    matrix: ViewMatrix,
    labels: list[str],
    active_rows: IntArray,
    update: GaussianUpdate,
    equilibrium: FloatArray,
) -> list[ViewSummary]:
    """Return a `ViewSummary` for each view in `matrix`."""
    multipliers = np.zeros(len(matrix.targets))
    is_active = np.zeros(len(matrix.targets), bool)
    multipliers[active_rows], is_active[active_rows] = update.z, True
    columns = np.array(
        [matrix.targets, matrix.picks @ update.Pi, matrix.picks @ update.mean, multipliers]
    )
    prior_alphas = None if update.Pi is equilibrium else matrix.picks @ (update.Pi - equilibrium)
    summaries = []
    for label, compiled in zip(labels, matrix.views, strict=True):
        rows = columns[:, compiled.rows]
        weights = compiled.kind.get_outcome_weights(compiled, rows[0] - rows[1])
        values = rows @ weights
        alpha = None if prior_alphas is None else float(prior_alphas[compiled.rows] @ weights)
        values[:3] += compiled.offset if compiled.kind.has_value else np.nan
        stated, prior, posterior, multiplier = values.tolist()
        has_effect = bool(is_active[compiled.rows].any())
        summaries.append(
            ViewSummary(label, compiled, stated, prior, posterior, multiplier, has_effect, alpha)
        )
    return summaries


def describe_bases(compiled: CompiledView, stated: float) -> str:
    """Return the `stated` value beside its compound equivalent, or "" if the view has none."""
    if np.isnan(compiled.compound_return):
        return ""
    arithmetic, compound = (format_percent(x) for x in (stated, compiled.compound_return))
    return f"{arithmetic} arithmetic or {compound} compound"


def build_view_notes(views: list[ViewSummary]) -> list[str]:
    """Return notes on views with no effect, or with one that their wording does not suggest."""
    # Views without an effect come first, so that the overflow count never hides them.
    views = sorted(views, key=lambda view: view.is_active)
    notes = [note for view in views for note in _iter_stance_notes(view)]
    if len(notes) > _MAX_NOTE_COUNT:
        overflow_note = f"Omitted {format_count(len(notes) - _MAX_NOTE_COUNT, 'similar note')}."
        return [*notes[:_MAX_NOTE_COUNT], overflow_note]
    return notes


def _iter_stance_notes(view: ViewSummary) -> Iterator[str]:
    compiled, deviation = view.compiled, view.stated - view.prior
    if compiled.confidence == 0 or compiled.risk:
        return
    if not view.is_active:
        yield f"{view.label!r} has no effect: {_describe_inactivity(view)}."
        return
    yield from compiled.notes
    if compiled.inequality or not abs(deviation) >= _NEUTRAL_TOLERANCE:
        return
    # "A beats B by 2%" and "A returns 8%" read as bullish on A, even below the prior.
    if deviation * view.stated < 0 and compiled.kind.is_worded:
        yield (
            f"{view.label!r} is {view.stance}, as {view.prior_name} already implies "
            f"{format_percent(view.prior)}."
        )
    if deviation * view.multiplier < 0 and abs(view.posterior - view.stated) >= _NEUTRAL_TOLERANCE:
        yield (
            f"{view.label!r} is {view.stance} alone, but the other views carry it past its own "
            f"number, to {format_percent(view.posterior)}. So it tilts the other way."
        )


def _describe_inactivity(view: ViewSummary) -> str:
    compiled = view.compiled
    value = "" if np.isnan(view.posterior) else f", at {format_percent(view.posterior)}"
    if (
        not compiled.inequality
        or compiled.sign * (view.stated - view.posterior) > _NEUTRAL_TOLERANCE
    ):
        return f"views at 100% confidence already fix its return{value}"
    if compiled.subject and compiled.sign * (view.prior - view.stated) >= 0:
        return f"{view.prior_name} already meets it, at {format_percent(view.prior)}"
    return f"the other views already meet it{value}"

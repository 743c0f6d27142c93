"""Notes on a posterior's views."""

from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.phrases import format_subject
from blacklitterman.model.risk_summary import build_risk_notes
from blacklitterman.model.views.summary import build_view_notes

if TYPE_CHECKING:
    from blacklitterman.model.posterior import Posterior, PosteriorCore


# Threshold on (χ² − k) / √k for a view of k rows. For k = 1 it is five standard deviations.
_OUTLIER_THRESHOLD = 24.0


def build_posterior_notes(posterior: Posterior) -> tuple[str, ...]:
    """Return the notes on inactive views, outliers and stances."""
    core = posterior._core
    inactive_notes = [
        f"{view.label!r} is not live on {posterior.market.as_of}, and was left out."
        for view in core.inactive_views
    ]
    stance_notes = build_view_notes(core.return_summaries)
    return (
        *inactive_notes,
        *_build_outlier_notes(core),
        *stance_notes,
        *build_risk_notes(posterior),
    )


def _build_outlier_notes(core: PosteriorCore) -> list[str]:
    """Return a note on views whose innovation is too large for its variance, τPΣP' + Ω."""
    update, view_count = core.update, len(core.labels)
    if not len(core.active_rows):
        return []
    variances = update.tau * update.Sigma.compute_variances(update.P) + update.Omega
    squared_z_scores = update.innovation**2 / np.where(variances > 0, variances, np.inf)
    row_counts = np.bincount(core.row_view_indices, minlength=view_count)
    excess_chi_squared = (
        np.bincount(core.row_view_indices, squared_z_scores, view_count) - row_counts
    )
    outliers = [
        repr(core.labels[i])
        for i in np.flatnonzero(excess_chi_squared > _OUTLIER_THRESHOLD * np.sqrt(row_counts))
    ]
    if not outliers:
        return []
    prior_name = core.summaries[0].prior_name
    return [
        f"{format_subject(outliers)} very far from {prior_name}. Check the unit and the period."
    ]

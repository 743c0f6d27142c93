"""The keys of a comparison and of a performance review, in ``--json`` and ``run.json``."""

# Annotations are not evaluated, so `bl run --json` does not import the analyses.
from __future__ import annotations

from typing import TYPE_CHECKING

from blacklitterman.analysis.review_summary import describe_evidence

if TYPE_CHECKING:
    from blacklitterman.analysis.comparison import Comparison
    from blacklitterman.analysis.review import PerformanceReview
    from blacklitterman.runs.serialization import Record


def serialize_comparison(comparison: Comparison) -> Record:
    """Return the record of ``bl compare --json``. `changes` is by cause, and then by asset."""
    weights = comparison.weights
    return {
        "old_weights": weights["old"].to_dict(),
        "new_weights": weights["new"].to_dict(),
        "turnover": comparison.turnover,
        "changes": comparison.changes.to_dict(),
        "views": comparison.views.reset_index().to_dict("records"),
        "entered": comparison.entered,
        "left": comparison.left,
        "notes": comparison.notes,
    }


def serialize_previous_run(comparison: Comparison | None) -> Record:
    """Return the key that ``bl run --previous`` adds to a decision, or no key without it."""
    return {} if comparison is None else {"comparison": serialize_comparison(comparison)}


def serialize_review(review: PerformanceReview) -> Record:
    """Return the record of ``bl review --json``."""
    tables = {
        "by_asset": review.by_asset,
        "by_group": review.by_group,
        "by_factor": review.by_factor,
        "views": review.views,
    }
    return {
        "start": review.start,
        "end": review.end,
        "portfolio_return": review.portfolio_return,
        "benchmark_return": review.benchmark_return,
        "active_return": review.active_return,
        "expected_active_return": review.expected_active_return,
        "active_stdev": review.active_stdev,
        "by_view": review.by_view.to_dict(),
        **{key: table.reset_index().to_dict("records") for key, table in tables.items()},
        "evidence": describe_evidence(review),
        "notes": review.notes,
    }

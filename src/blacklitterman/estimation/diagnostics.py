"""Notes on how the history was processed for an estimate."""

import numpy as np

from blacklitterman.estimation.data_quality import (
    MIN_RETURN_COUNT,
    Coverage,
    DataIssue,
    get_max_stale_days,
)
from blacklitterman.estimation.frequency import (
    CALENDAR_DAYS_PER_YEAR,
    PERIOD_ADJECTIVES,
    Frequency,
    PeriodReturns,
)
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import BoolArray
from blacklitterman.validation.dates import Date, parse_date

# Liquid equities have a zero return on only a few percent of days.
_ILLIQUID_ZERO_RETURN_FRACTION = 0.25


def build_dropped_assets_note(issues: list[DataIssue]) -> str:
    """Return the note that lists the assets dropped for stale or short histories."""
    assets = [f"{issue.asset} ({issue.description})" for issue in issues]
    return f"Left out, since stale or short histories look riskless: {format_list(assets, 5)}."


def build_early_end_notes(table: TimeSeriesTable, frequency: Frequency, as_of: Date) -> list[str]:
    """Return a note if the last row of `table` is stale at `as_of`."""
    age_days = (parse_date(as_of, "as_of") - table.require_dates("as_of")[-1]).days
    if age_days <= get_max_stale_days(frequency):
        return []
    return [f"The {table.location} end {table.describe_row(-1)}, {age_days:,} days before as_of."]


def build_window_notes(
    table: TimeSeriesTable,
    history: PeriodReturns,
    coverage: Coverage,
    is_member: BoolArray,
    is_used_period: BoolArray,
) -> list[str]:
    """Return notes on the frequency and gaps of the assets and periods in use."""
    notes = _build_frequency_notes(table, history, is_used_period) + _build_gap_notes(
        table, history, coverage, is_member, is_used_period
    )
    return_count, adjective = int(is_used_period.sum()), PERIOD_ADJECTIVES[history.frequency.period]
    if return_count < MIN_RETURN_COUNT:
        notes.append(
            f"The covariance rests on only {return_count} {adjective} returns, so each "
            f"volatility has a relative standard error of {(2 * (return_count - 1)) ** -0.5:.0%}. "
            "Use a longer history."
        )
    return notes


def _build_frequency_notes(
    table: TimeSeriesTable, history: PeriodReturns, is_used_period: BoolArray
) -> list[str]:
    frequency, notes = history.frequency, []
    if frequency.skip_weekends:
        notes.append("Some assets do not trade at weekends, so the others' moves count on Monday.")
    elif frequency.resample:
        notes.append(f"Resampled the {table.location} to the end of each {frequency.period}.")
    if frequency.periods_per_year == CALENDAR_DAYS_PER_YEAR:
        notes.append(
            f"The {table.location} cover every day of the week, so a year has 365 periods."
        )
    if (is_skipped := ~is_used_period & np.logical_or.accumulate(is_used_period)).any():
        end_labels = [
            table.describe_row(row).removeprefix("on ") for row in history.end_rows[is_skipped]
        ]
        preposition = "" if table.dates is None else "on "
        notes.append(
            f"Left out the returns that end {preposition}{format_list(end_labels, 3)}, "
            f"which do not span one {frequency.period}."
        )
    return notes


def _build_gap_notes(
    table: TimeSeriesTable,
    history: PeriodReturns,
    coverage: Coverage,
    is_member: BoolArray,
    is_used_period: BoolArray,
) -> list[str]:
    returns, names = coverage.returns[is_used_period], np.array(table.names)
    has_return = ~np.isnan(returns)
    return_counts = has_return.sum(axis=0)
    leading_gap_counts = has_return.argmax(axis=0)
    trailing_gap_counts = has_return[::-1].argmax(axis=0)
    interior_gap_counts = len(has_return) - return_counts - leading_gap_counts - trailing_gap_counts
    zero_counts = np.count_nonzero(returns == 0, axis=0)
    start_rows, end_rows = history.start_rows[is_used_period], history.end_rows[is_used_period]

    def rank_assets(counts: np.ndarray) -> np.ndarray:
        """Return the indices of the members with positive `counts`, in descending order."""
        order = np.argsort(-counts, kind="stable")
        return order[(is_member & (counts > 0))[order]]

    imputation_text = "The missing returns were inferred from the other assets"
    assets_by_template = {
        "Long runs of unchanged prices count as blanks: {}.": names[
            is_member & coverage.is_padded
        ].tolist(),
        f"Late starts: {{}}. {imputation_text}, which keep their whole history.": [
            f"{names[i]} ({table.describe_row(start_rows[leading_gap_counts[i]])})"
            for i in rank_assets(leading_gap_counts)
        ],
        f"Early ends: {{}}. {imputation_text}.": [
            f"{names[i]} ({table.describe_row(end_rows[-1 - trailing_gap_counts[i]])})"
            for i in rank_assets(trailing_gap_counts)
        ],
        f"Holidays or holes: {{}}. {imputation_text}; none that spans a hole is used.": [
            f"{names[i]} ({interior_gap_counts[i]:,} of {len(has_return):,} returns)"
            for i in rank_assets(interior_gap_counts)
        ],
        "Treated as riskless, since the price never moves: {}.": (
            names[is_member & (zero_counts == return_counts)].tolist()
        ),
        "Often unchanged, which understates correlations (set a longer period): {}.": [
            f"{names[i]} ({zero_counts[i] / return_counts[i]:.0%} of returns are zero)"
            for i in rank_assets(
                zero_counts
                * (zero_counts > _get_illiquidity_threshold(history) * return_counts)
                * (zero_counts < return_counts)
            )
        ],
    }
    return [
        template.replace("{}", format_list(assets, 5))
        for template, assets in assets_by_template.items()
        if assets
    ]


def _get_illiquidity_threshold(history: PeriodReturns) -> float:
    """Return the zero-return fraction that indicates illiquidity, allowing for filled weekends."""
    return _ILLIQUID_ZERO_RETURN_FRACTION + 2 / 7 * (
        history.frequency.periods_per_year == CALENDAR_DAYS_PER_YEAR
    )

"""Detection of price moves that may be unadjusted splits or data errors."""

from collections.abc import Collection

import numpy as np

from blacklitterman.estimation.data_quality import MAX_MARKET_CLOSURE_DAYS, DataIssue
from blacklitterman.estimation.frequency import (
    PERIOD_DAY_RANGES,
    Frequency,
    forward_fill,
    to_day_numbers,
)
from blacklitterman.estimation.time_series import TimeSeriesTable
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.typing import FloatArray, IntArray

# Thresholds on the ratio of consecutive prices. A large move gets a note. Beyond the maximums, data
# errors are more frequent than real moves.
_LARGE_MOVE_RATIO = 1.8
_MAX_DAILY_MOVE_RATIO = 4.5
_MAX_PERIOD_MOVE_RATIO = 10.0
# A daily price drop within the tolerance of one of these ratios suggests an unadjusted split.
_SPLIT_RATIOS = (2, 3, 4)
_SPLIT_RELATIVE_TOLERANCE = 0.05
# A move counts as reversed if less than this fraction of its log return remains the next day.
_MAX_REVERSAL_RESIDUAL = 0.2
# A move is an outlier beyond this ratio, net of the other assets' median. A 3-for-2 split is 1.5.
_OUTLIER_NET_RATIO = 1.4
# The asset's own price must move by this ratio, or a crash in the others would make it an outlier.
_OUTLIER_OWN_RATIO = 1.2
# When the median asset moves by more than this, a sector fund may move this many times as far.
_MARKET_WIDE_LOG_RETURN = 0.1
_MAX_BETA = 2.0
# Any crash dominates a year of monthly returns, so a shorter window is scaled to this many rows.
_MIN_VARIANCE_ROW_COUNT = 36
# The share of an asset's variance above which one outlier is suspect, by the table's period. Real
# crashes dominate the variance of quarterly and yearly returns, so those are not tested.
_MAX_VARIANCE_SHARES = {"day": 1 / 3, "week": 1 / 3, "month": 1 / 2}


def find_suspect_jumps(
    table: TimeSeriesTable,
    frequency: Frequency,
    accepted_jump_names: Collection[str],
    windows: IntArray,
    notes: list[str],
    *,
    is_returns: bool,
) -> list[DataIssue]:
    """Return an issue for each move that may be a data error and is not accepted.

    `windows` (2 × window) holds the start and stop row of the moves behind each estimate. Accepted
    jumps and other large moves are appended to `notes`.
    """
    ratios, days, previous_days = _compute_price_ratios(table, is_returns=is_returns)
    issues: list[DataIssue] = []
    accepted_moves: dict[str, float] = {}
    large_moves: dict[str, float] = {}
    with np.errstate(all="ignore"):
        is_candidate = (ratios > _OUTLIER_OWN_RATIO) | (ratios < 1 / _OUTLIER_OWN_RATIO)
        rows, columns = np.divmod(np.flatnonzero(is_candidate), ratios.shape[1])
        shares = {}
        if max_share := _MAX_VARIANCE_SHARES.get(frequency.native_period):
            # A move across a longer gap is not part of any return.
            max_days = min(PERIOD_DAY_RANGES[frequency.period][1], PERIOD_DAY_RANGES["month"][1])
            is_used = days[rows] - previous_days[rows, columns] <= max_days
            shares = _find_dominant_moves(
                ratios, rows[is_used], columns[is_used], windows, max_share
            )
        is_large = np.abs(np.log(ratios[rows, columns])) > np.log(_LARGE_MOVE_RATIO)
        cells = {*zip(rows[is_large].tolist(), columns[is_large].tolist(), strict=True), *shares}
        for row, column in sorted(cells, key=lambda cell: cell[::-1]):
            name, ratio = table.names[column], ratios[row, column]
            next_ratio = ratios[row + 1, column] if row + 1 < len(ratios) else 1.0
            is_daily = (
                frequency.native_period == "day"
                and days[row] - previous_days[row, column] <= MAX_MARKET_CLOSURE_DAYS
            )
            reason = _describe_suspect_move(ratio, next_ratio, is_daily=is_daily)
            if not reason and (share := shares.get((row, column))):
                reason = f"which alone supplies {share:.0%} of its variance"
            move = f"{ratio - 1:+,.0%} {table.describe_row(row)}"
            if reason and name not in accepted_jump_names:
                issues.append(DataIssue(name, "jump", f"{move}, {reason}"))
            elif reason or is_daily or frequency.native_period != "day":
                moves = accepted_moves if reason else large_moves
                moves[f"{name} ({move})"] = -abs(np.log(ratio))
    for moves, max_count, heading in (
        (accepted_moves, 12, "Accepted as real moves, on request"),
        (large_moves, 5, "Kept these large moves; check that none is an unadjusted split"),
    ):
        if moves:
            notes.append(
                f"{heading}: {format_list(sorted(moves, key=moves.__getitem__), max_count)}."
            )
    return issues


def _compute_price_ratios(
    table: TimeSeriesTable, *, is_returns: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return price ratios, the day number of each row, and that of each ratio's denominator."""
    values = table.values
    days = (
        np.arange(len(values), dtype=float) if table.dates is None else to_day_numbers(table.dates)
    )
    if is_returns:
        return (
            np.where(np.isinf(values), np.nan, 1 + values),
            days,
            np.broadcast_to(days[:, None], values.shape),
        )
    if not (is_valid := (values > 0) & (values < np.inf)).all():
        values = np.where(is_valid, values, np.nan)
    previous_prices, previous_days = forward_fill(
        np.vstack([values[:1], values[:-1]]), np.append(days[:1], days[:-1])
    )
    with np.errstate(over="ignore"):
        return values / previous_prices, days, previous_days


def _describe_suspect_move(ratio: float, next_ratio: float, *, is_daily: bool) -> str:
    """Return the reason that a large move may be a data error, or an empty string."""
    max_ratio = _MAX_DAILY_MOVE_RATIO if is_daily else _MAX_PERIOD_MOVE_RATIO
    if is_daily and abs(np.log(ratio * next_ratio)) < _MAX_REVERSAL_RESIDUAL * abs(np.log(ratio)):
        return "which is reversed the next day"
    for split_ratio in _SPLIT_RATIOS:
        if is_daily and abs(ratio * split_ratio - 1) <= _SPLIT_RELATIVE_TOLERANCE:
            return f"consistent with an unadjusted {split_ratio}-for-1 split"
    if not 1 / max_ratio <= ratio <= max_ratio:
        return f"a move of more than {max_ratio:g} times"
    return ""


def _find_dominant_moves(
    ratios: FloatArray,
    rows: IntArray,
    columns: IntArray,
    windows: IntArray,
    max_variance_share: float,
) -> dict[tuple[int, int], float]:
    """Return the variance share of each outlier among `rows` and `columns` that exceeds the limit.

    The share is the largest in any of `windows`. It omits the asset's other outliers, so that two
    splits, or a bad price and its reversal, do not mask each other.
    """
    if not len(rows):
        return {}
    moves = np.log(ratios[rows, columns])
    medians = _compute_other_medians(ratios, rows, columns)
    is_market_wide = (np.abs(medians) > _MARKET_WIDE_LOG_RETURN) & (medians * moves > 0)
    net_moves = np.where(
        is_market_wide, np.maximum(np.abs(moves) - _MAX_BETA * np.abs(medians), 0), moves - medians
    )
    is_outlier = np.isfinite(moves) & (np.abs(net_moves) > np.log(_OUTLIER_NET_RATIO))
    shares = {}
    for column in np.unique(columns[is_outlier]).tolist():
        outlier_rows = rows[is_outlier & (columns == column)]
        log_returns = np.log(ratios[:, column])
        is_ordinary = np.isfinite(log_returns)
        is_ordinary[outlier_rows] = False
        cumulative_squares = np.append(0, np.cumsum(np.where(is_ordinary, log_returns**2, 0)))
        window_squares = cumulative_squares[windows[1]] - cumulative_squares[windows[0]]
        window_squares *= np.maximum(_MIN_VARIANCE_ROW_COUNT / (windows[1] - windows[0]), 1)
        for row in outlier_rows.tolist():
            contains_row = (windows[0] <= row) & (row < windows[1])
            square = log_returns[row] ** 2
            share = square / (square + window_squares[contains_row].min(initial=np.inf))
            if share > max_variance_share:
                shares[row, column] = share
    return shares


def _compute_other_medians(ratios: FloatArray, rows: IntArray, columns: IntArray) -> FloatArray:
    """Return the median log return in each of `rows` without its entry in `columns`, or 0."""
    unique_rows, indices = np.unique(rows, return_inverse=True)
    sorted_ratios = ratios[unique_rows].astype(np.float32)
    sorted_ratios.sort(axis=1)
    own_ratios = ratios[rows, columns].astype(np.float32)
    other_counts = np.count_nonzero(~np.isnan(sorted_ratios), axis=1)[indices] - 1
    medians = np.zeros(len(rows))
    for positions in (other_counts - 1) // 2, other_counts // 2:
        ratio = sorted_ratios[indices, positions]
        next_ratio = sorted_ratios[indices, np.minimum(positions + 1, other_counts)]
        medians += np.log(np.where(ratio < own_ratios, ratio, next_ratio)) / 2
    return np.where(other_counts > 0, medians, 0.0)

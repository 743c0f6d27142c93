"""The tables of an explanation in the report and on the live page."""

import datetime
import math
from typing import NamedTuple

import numpy as np

from blacklitterman.analysis.attribution import NETTED_LABEL, Attribution
from blacklitterman.analysis.findings import (
    describe_wording,
    format_cause_label,
    format_share,
    rank_causes,
)
from blacklitterman.analysis.multipliers import ConstraintMultiplier, get_price_unit
from blacklitterman.formatting.blocks import MAX_ROW_COUNT, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_points,
    format_significant,
    get_decimal_places,
    get_min_displayed_weight,
)
from blacklitterman.formatting.phrases import capitalize_first, format_list
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.summary import build_view_table
from blacklitterman.model.views.base import CompiledView
from blacklitterman.model.views.view import View
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.optimization.mandate import MANDATE_OPTIONS
from blacklitterman.optimization.summary import build_weights_table

# More columns of figures do not fit across a printed page.
_MAX_COLUMN_COUNT = 6
# A view's own words are one table cell.
_LISTED_ALPHA_COUNT = 5
_MULTIPLIER_TITLES = {name: option.title for name, option in MANDATE_OPTIONS.items()} | {
    "objective": "Objective",
    "prior": "Prior",
    "riskless": "Riskless swap",
}


class ConstraintDescription(NamedTuple):
    """A constraint at the optimum, as text. `shadow_price` is empty if it is not binding."""

    title: str
    status: str
    value: str
    shadow_price: str


def build_numbered_view_table(posterior: Posterior) -> TableBlock:
    """Tabulate every live view with its number, name, own words, confidence and dates."""
    summaries = posterior._core.summaries
    table = build_view_table(summaries, len(summaries))
    if not isinstance(table, TableBlock):
        return TableBlock([], [])
    periods = [_describe_period(summary.compiled.view) for summary in summaries]
    has_dates = any(periods)
    rows = [
        [
            str(number),
            _describe_view(posterior, summary.compiled),
            *cells[1:],
            *[period] * has_dates,
        ]
        for number, (summary, cells, period) in enumerate(
            zip(summaries, table.rows, periods, strict=True), 1
        )
    ]
    header = ["No.", *table.header, *["Dates"] * has_dates]
    text_columns = (0, *(column + 1 for column in table.text_columns), len(table.header) + 1)
    return TableBlock(header, rows, text_columns, table.footer)


def build_asset_table(attribution: Attribution) -> TableBlock:
    """Tabulate every asset's weights, returns and reason."""
    return build_weights_table(attribution.portfolio, attribution.reasons.describe_asset)


def build_reasons_table(attribution: Attribution, max_row_count: int) -> TableBlock:
    """Tabulate the largest tilts, each with its reason."""
    tilts = attribution.portfolio._core.tilts
    names = attribution.portfolio.posterior.market._core.universe.names
    indices, footer = _select_tilts(tilts, max_row_count)
    decimals = get_decimal_places(len(tilts))
    rows = [
        [names[i], format_points(tilts[i], decimals), attribution.reasons.describe_asset(i)]
        for i in indices.tolist()
    ]
    return TableBlock(["Asset", "Tilt", "Reason"], rows, (0, 2), f"Figures are points. {footer}")


def build_cause_table(attribution: Attribution) -> TableBlock:
    """Tabulate the weight that each cause moves, and its part of the return and the risk."""
    portfolio, by_view = attribution.portfolio, attribution.by_view
    returns = portfolio._core.problem.distribution.mean @ by_view.values
    risks, ranked = attribution.compute_risk_contributions(by_view.values), rank_causes(attribution)
    rows = [
        [
            format_cause_label(portfolio, by_view.causes[column]),
            format_share(share),
            format_percent(returns[column], 2, signed=True),
            format_percent(risks[column], 2, signed=True),
        ]
        for column, share in ranked[:MAX_ROW_COUNT]
    ]
    footer = "Causes can offset each other, so the weights that they move need not add up."
    if any(returns[column] <= -MIN_DISPLAYED_VALUE for column, _ in ranked):
        footer += " A cause can give up return to lower the risk, or to meet a limit."
    if len(ranked) > len(rows):
        footer += f" These are the {len(rows)} largest causes of {len(ranked):,}."
    if len(rows) > 1:
        totals = [format_percent(returns.sum(), 2, signed=True), format_percent(risks.sum(), 2)]
        rows.append(["Total", "", *totals])
    header = ["Cause", "Weight moved", "Part of the active return", "Part of the tracking error"]
    return TableBlock(header, rows, footer=footer if len(rows) > 1 else "")


def build_group_table(attribution: Attribution) -> TableBlock:
    """Tabulate the tilt of each group by cause, if the assets have a classification."""
    market, by_view = attribution.portfolio.posterior.market._core, attribution.by_view
    candidates = [
        (name, classification)
        for name, classification in market.symbols.groups.classifications.items()
        if 1 < len(classification.labels) < len(market.universe)
    ]
    if not candidates or not (ranked := rank_causes(attribution)):
        return TableBlock([], [])
    name, classification = candidates[0]
    values = np.column_stack([classification.sum_by_group(column) for column in by_view.values.T])
    columns = sorted(column for column, _ in ranked[:_MAX_COLUMN_COUNT])
    titles = [capitalize_first(by_view.causes[j].title.removeprefix("the ")) for j in columns]
    indices, footer = select_largest_rows(values.sum(axis=1), "groups")
    indices = indices[np.argsort(-values.sum(axis=1)[indices], kind="stable")]
    labels = [classification.labels[i] for i in indices]
    header = [capitalize_first(name), *titles]
    return _build_split_table(header, labels, values[indices], columns, 1, footer)


def build_multiplier_table(attribution: Attribution) -> TableBlock:
    """Tabulate the largest tilts by the optimality conditions: the views, and each limit."""
    kinds, contributions = attribution.netted_contributions
    portfolio, view_count = attribution.portfolio, len(attribution.portfolio.posterior.views)
    titles = ["Views", *(_MULTIPLIER_TITLES.get(label, label) for label in [*kinds][view_count:])]
    values = np.column_stack(
        [contributions[:, :view_count].sum(axis=1), contributions[:, view_count:]]
    )
    indices, footer = _select_tilts(portfolio._core.tilts, MAX_ROW_COUNT // 2)
    sizes = np.abs(values[indices]).max(axis=0, initial=0)
    largest = np.argsort(-sizes, kind="stable")[:_MAX_COLUMN_COUNT].tolist()
    columns = sorted(j for j in largest if sizes[j] >= MIN_DISPLAYED_VALUE)
    header = ["Asset", *(titles[j] for j in columns)]
    if NETTED_LABEL in header:
        footer = f"Limits are netted where they cancel by over 50 points. {footer}"
    names, decimals = (
        portfolio.posterior.market._core.universe.names,
        get_decimal_places(len(values)),
    )
    labels = [names[i] for i in indices]
    return _build_split_table(header, labels, values[indices], columns, decimals, footer)


def describe_constraint(
    attribution: Attribution, multiplier: ConstraintMultiplier
) -> ConstraintDescription:
    """Describe one constraint for a reader who does not know the keywords."""
    constraint, portfolio = multiplier.constraint, attribution.portfolio
    value, value_text = constraint.evaluate(portfolio._core.weights), ""
    if not math.isnan(value):
        value_text = (
            format_percent(value, 2) if constraint.is_rate else format_significant(value, 3)
        )
    status, price_text = "does not bind", ""
    if multiplier.is_binding:
        unit, labels = get_price_unit(portfolio), format_active_labels(multiplier)
        price = unit.scale * multiplier.price
        status = f"binds on {labels}" if labels else "binds"
        if constraint.has_shadow_price:
            price_text = (
                f"{100 * price:,.2f} bp" if unit.is_rate else format_significant(price / 100, 2)
            )
    return ConstraintDescription(
        constraint.describe_for_report(), status, value_text + constraint.value_suffix, price_text
    )


def format_active_labels(multiplier: ConstraintMultiplier) -> str:
    """List the assets or groups on which a constraint is active."""
    return format_list(multiplier.active_labels, 5)


def build_limits_table(attribution: Attribution) -> TableBlock:
    """Tabulate each constraint's status, value and shadow price."""
    unit, multipliers = get_price_unit(attribution.portfolio), attribution.gradients.constraints
    rows = [describe_constraint(attribution, multiplier) for multiplier in multipliers]
    footer = (
        "The last column is the shadow price: what one point more room, wherever the limit binds, "
        f"is worth at the margin in {unit.name}{' a year' * unit.is_annual_rate}."
    )
    return TableBlock(["Limit", "Status", "Portfolio", "Worth"], rows, (0, 1), footer)


def build_exposures_table(attribution: Attribution) -> TableBlock:
    """Tabulate the largest active exposures, omitting classifications with one asset per group."""
    market, (labels, values) = attribution.portfolio.posterior.market._core, attribution.exposures
    classifications = market.symbols.groups.classifications
    omitted = {
        name
        for name, classification in classifications.items()
        if len(classification.labels) == len(market.universe)
    }
    candidates = np.flatnonzero([kind not in omitted for kind, _ in labels])
    indices, footer = select_largest_rows(values[candidates, 2], "active exposures")
    rows = []
    for i in sorted(candidates[indices].tolist()):
        (kind, name), (benchmark, portfolio, active) = labels[i], values[i].tolist()
        if kind in classifications:
            cells = [
                *map(format_percent, (benchmark, portfolio)),
                format_percent(active, signed=True),
            ]
        else:
            cells = [f"{benchmark:,.3f}", f"{portfolio:,.3f}", f"{active:+z,.3f}"]
        rows.append([kind, name, *cells])
    return TableBlock(["Kind", "Name", "Benchmark", "Portfolio", "Active"], rows, (0, 1), footer)


def _select_tilts(tilts: FloatArray, max_count: int) -> tuple[IntArray, str]:
    """Return the indices of the largest nonzero tilts in descending order, and a footer."""
    tilted = np.flatnonzero(np.abs(tilts) >= get_min_displayed_weight(len(tilts)))
    positions, footer = select_largest_rows(tilts[tilted], "tilts", max_count)
    indices = tilted[positions]
    return indices[np.argsort(-tilts[indices].round(10), kind="stable")], footer


def _build_split_table(
    header: list[str],
    labels: list[str],
    values: FloatArray,
    columns: list[int],
    decimals: int,
    footer: str,
) -> TableBlock:
    """Tabulate `columns` of `values` in points, then the sum of any others, then the total."""
    totals, cells = values.sum(axis=1), values[:, columns]
    if np.abs(remainder := totals - cells.sum(axis=1)).max(initial=0) >= MIN_DISPLAYED_VALUE:
        header, cells = [*header, "Others"], np.column_stack([cells, remainder])
    rows = [
        [label, *(f"{100 * value:+z,.{decimals}f}" for value in (*row, total))]
        for label, row, total in zip(labels, cells, totals, strict=True)
    ]
    zero = f"{0:+.{decimals}f}"
    rows = [[label, *(zero[1:] if cell == zero else cell for cell in row)] for label, *row in rows]
    return TableBlock([*header, "Tilt"], rows, footer=f"Figures are points. {footer}")


def _describe_view(posterior: Posterior, compiled: CompiledView) -> str:
    """Return the view's name and its own words. A set of alphas also lists its largest."""
    view, matrix = compiled.view, posterior._core.matrix
    text = describe_wording(view)
    if compiled.kind.has_value or compiled.start_row == compiled.stop_row:
        return text
    picks = matrix.picks[compiled.rows]
    alphas = matrix.targets[compiled.rows] - picks @ posterior._core.update.Pi
    rows = np.argsort(-np.abs(alphas).round(12), kind="stable")[:_LISTED_ALPHA_COUNT]
    names = posterior.market._core.universe.names
    largest = format_list(
        f"{names[asset]} {format_percent(alpha, 2, signed=True)}"
        for asset, alpha in zip(to_dense(picks[rows]).argmax(axis=1), alphas[rows], strict=True)
    )
    return f"{text} ({'the largest are ' * (len(rows) < len(alphas))}{largest})"


def _describe_period(view: View) -> str:
    def format_date(prefix: str, date: datetime.date | None) -> list[str]:
        return [f"{prefix} {date.day}\N{NBSP}{date:%b}\N{NBSP}{date.year}"] if date else []

    return " ".join([*format_date("from", view.start), *format_date("to", view.end)])

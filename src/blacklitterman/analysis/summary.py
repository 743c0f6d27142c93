"""The text of an explanation, for the terminal and notebooks."""

from collections.abc import Iterator

import numpy as np

from blacklitterman.analysis.attribution import Attribution
from blacklitterman.analysis.findings import describe_caveats
from blacklitterman.analysis.multipliers import ConstraintMultiplier, get_price_unit
from blacklitterman.formatting.blocks import (
    MAX_ROW_COUNT,
    Block,
    NotesBlock,
    TableBlock,
    select_largest_rows,
)
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_significant,
)
from blacklitterman.formatting.phrases import capitalize_first, format_list
from blacklitterman.model.summary import build_view_table

# The conventional level, below which Theil's test is reported as a rejection.
_SIGNIFICANCE_LEVEL = 0.05
# More columns do not fit on a terminal line.
_MAX_CAUSE_COUNT = 6
# The short form follows the portfolio's own table, which lists more assets.
_BRIEF_ROW_COUNT = 10


def build_explanation_blocks(attribution: Attribution) -> list[Block]:
    """Return what an explanation prints."""
    return [
        build_view_table(attribution.portfolio.posterior._core.summaries),
        _build_contribution_table(attribution, MAX_ROW_COUNT),
        NotesBlock(describe_findings(attribution)),
    ]


def build_brief_blocks(attribution: Attribution) -> list[Block]:
    """Return the short form of an explanation."""
    table = _build_contribution_table(attribution, _BRIEF_ROW_COUNT)
    describe = describe_findings if table else _describe_constraints_and_consistency
    return [table, NotesBlock(list(describe(attribution)))]


def describe_findings(attribution: Attribution) -> list[str]:
    """Describe the largest tilts, those that oppose a view, the binding limits and Theil's test."""
    return [
        *(list(_describe_largest_tilts(attribution)) or ["The portfolio is the benchmark."]),
        *attribution.reasons.describe_opposed_tilts(),
        *describe_caveats(attribution),
        *_describe_constraints_and_consistency(attribution),
    ]


def describe_consistency(attribution: Attribution) -> str:
    """Describe Theil's test, or return "" if there is no view to test."""
    _, degrees_of_freedom, p_value = attribution.theil_test
    if not degrees_of_freedom:
        return ""
    if p_value < _SIGNIFICANCE_LEVEL:
        prior_name = attribution.portfolio.posterior.market._core.prior_name
        p_text = "p < 0.001" if p_value < 0.001 else f"p = {format_significant(p_value, 2)}"
        return (
            f"The views are further from {prior_name} than their confidences and tau allow "
            f"(Theil's test, {p_text}). Check their units, lower the confidences "
            "or raise tau."
        )
    subject = "prior" if attribution.portfolio.posterior.market._core.has_own_prior else "market"
    return f"The views are compatible with the {subject} (Theil's test, p = {p_value:.2f})."


def _build_contribution_table(attribution: Attribution, max_row_count: int) -> Block:
    """Tabulate the largest tilts by view, with the mandate's part in one column."""
    portfolio, (kinds, contributions) = attribution.portfolio, attribution.view_columns
    tilts, magnitudes = portfolio._core.tilts, np.abs(contributions).max(axis=0)
    is_displayable = magnitudes >= MIN_DISPLAYED_VALUE
    columns = sorted(j for j in np.argsort(-magnitudes)[:_MAX_CAUSE_COUNT] if is_displayable[j])
    if not columns:
        return ""
    header, legend = [], []
    for j in columns:
        label, kind = list(kinds.items())[j]
        if kind == "view":
            header.append(capitalize_first(attribution.by_view.causes[j].title))
            legend.append(f"{header[-1]} is {label!r}.")
        else:
            header.append(capitalize_first(kind))
        if kind == "mandate":
            legend.append("Mandate is the tilt that it gives with no views.")
    risks = attribution.compute_risk_contributions(contributions)
    values = np.vstack(
        [np.column_stack([contributions[:, columns], tilts]), [*risks[columns], risks.sum()]]
    )
    if np.count_nonzero(is_displayable) > len(columns):
        values = np.insert(values, -1, values[:, -1] - values[:, :-1].sum(axis=1), axis=1)
        header.append("Rest")
    indices, footer = select_largest_rows(tilts, "tilts", max_row_count)
    names = portfolio.posterior.market._core.universe.names
    decimals = 1 if len(tilts) <= 100 else 2
    rows = [
        [name, *(format_percent(value, decimals, signed=True) for value in values[i])]
        for name, i in [*((names[i], i) for i in indices), ("Tracking error", -1)]
    ]
    return TableBlock(["Tilt by view", *header, "Total"], rows, footer=" ".join([*legend, footer]))


def _describe_largest_tilts(attribution: Attribution) -> Iterator[str]:
    """Describe the largest overweight and the largest underweight, each with its reason."""
    portfolio = attribution.portfolio
    tilts, names = portfolio._core.tilts, portfolio.posterior.market._core.universe.names
    for sign, direction in ((1, "overweight"), (-1, "underweight")):
        index = int((sign * tilts).round(10).argmax())
        if sign * tilts[index] >= MIN_DISPLAYED_VALUE:
            yield (
                f"The largest {direction} is {names[index]}, at {100 * tilts[index]:+.2f} points. "
                f"{attribution.reasons.describe_asset(index)}"
            )


def _describe_constraints_and_consistency(attribution: Attribution) -> Iterator[str]:
    """Describe the binding constraints by descending shadow price, and then Theil's test."""
    binding = [item for item in attribution.gradients.constraints if item.is_binding]
    for multiplier in sorted(binding, key=lambda item: -item.price)[:_MAX_CAUSE_COUNT]:
        yield _describe_shadow_price(attribution, multiplier)
    if consistency := describe_consistency(attribution):
        yield consistency


def _describe_shadow_price(attribution: Attribution, multiplier: ConstraintMultiplier) -> str:
    constraint, labels = multiplier.constraint, multiplier.active_labels
    if not constraint.has_shadow_price:
        return f"The limit {constraint.describe(constraint.value)} binds."
    unit = get_price_unit(attribution.portfolio)
    gain = multiplier.price * unit.scale / 100
    gain_text = (
        f"{_format_basis_points(gain)} bp of {unit.name}{' a year' * unit.is_annual_rate}"
        if unit.is_rate
        else f"{format_significant(gain, 2)} of {unit.name}"
    )
    step = "one point" if constraint.is_rate else "0.01"
    scope = f" on {format_list(labels, 4)}" if labels else ""
    return (
        f"The limit {constraint.describe(constraint.value)} binds{scope}. At the margin, {step} "
        f"more room{' for each' * (len(labels) > 1)} is worth {gain_text}."
    )


def _format_basis_points(value: float) -> str:
    return f"{1e4 * value:,.0f}" if value >= 1e-3 else format_significant(1e4 * value, 2)

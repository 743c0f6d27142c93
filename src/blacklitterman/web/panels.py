"""The panels of the live page, built from the report's own text, tables and charts."""

import math
from collections.abc import Sequence

from blacklitterman.analysis.attribution import Attribution
from blacklitterman.analysis.findings import describe_caveats
from blacklitterman.analysis.multipliers import ConstraintMultiplier
from blacklitterman.analysis.summary import describe_consistency
from blacklitterman.analysis.tables import (
    build_asset_table,
    build_cause_table,
    build_reasons_table,
    describe_constraint,
)
from blacklitterman.config.risk_loader import run_risk_analysis
from blacklitterman.config.spec import Spec
from blacklitterman.errors import Setting, format_toml_setting
from blacklitterman.formatting.blocks import NotesBlock, TableBlock
from blacklitterman.formatting.numbers import format_percent, format_points, format_setting
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.views.annotations import split_confidence
from blacklitterman.model.views.base import DEFAULT_PROBABILITY
from blacklitterman.model.views.summary import ViewSummary
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.summary import get_portfolio_notes
from blacklitterman.reporting.html import risk_sections, sections
from blacklitterman.reporting.html.allocation_report import (
    create_robustness_analysis,
    format_subtitle,
)
from blacklitterman.reporting.html.document import AssetTable, Part, render_parts, serialize_charts
from blacklitterman.reporting.plots.asset_axis import AssetAxis
from blacklitterman.reporting.plots.theme import Json
from blacklitterman.reporting.plots.weights import plot_allocation, plot_causes

# Fewer than in the report, because the table shares the screen with two charts.
_MAX_REASON_COUNT = 12
# A smaller change from the pinned weight prints as zero.
_MIN_WEIGHT_CHANGE = 5e-5
# Up to these sizes the split by view takes a few milliseconds, and comes with the weights.
_MAX_INLINE_VIEW_COUNT, _MAX_INLINE_ASSET_COUNT = 4, 30


def build_live_update(spec: Spec, portfolio: Portfolio) -> Json:
    """Return the panels that update on every input, and the status of each view and limit.

    If the split by view would delay the weights, the page requests it afterward.
    """
    attribution = Attribution(portfolio)
    panels: dict[str, list[Part]] = {
        "decision": sections.build_decision_summary(portfolio),
        "allocation": [plot_allocation(portfolio, _build_stable_axis(portfolio))],
    }
    is_explained = (
        len(portfolio.posterior.views) <= _MAX_INLINE_VIEW_COUNT
        and len(portfolio._core.weights) <= _MAX_INLINE_ASSET_COUNT
    )
    serialized = {name: serialize_panel(parts) for name, parts in panels.items()}
    return {
        "panels": serialized | (build_explanation_panels(portfolio) if is_explained else {}),
        "isExplained": is_explained,
        "subtitle": format_subtitle(portfolio),
        "views": _build_view_statuses(spec, portfolio.posterior),
        "limits": {
            multiplier.constraint.label: _build_limit_status(attribution, multiplier)
            for multiplier in attribution.gradients.constraints
        },
    }


def build_explanation_panels(portfolio: Portfolio) -> Json:
    """Return the panels that need the split by view."""
    attribution = Attribution(portfolio)
    notes = [
        *attribution.reasons.describe_opposed_tilts(),
        *describe_caveats(attribution),
        *filter(None, [describe_consistency(attribution)]),
        *get_portfolio_notes(portfolio),
    ]
    panels: dict[str, list[Part]] = {
        "causes": [plot_causes(attribution, _build_stable_axis(portfolio))],
        "reasons": [
            sections.build_findings(attribution),
            build_reasons_table(attribution, _MAX_REASON_COUNT),
            NotesBlock(notes),
        ],
    }
    return {name: serialize_panel(parts) for name, parts in panels.items()}


def serialize_panel(parts: Sequence[Part]) -> Json:
    """Return a panel's HTML, and the JSON of each chart in it."""
    return {"html": render_parts(parts), "drawings": serialize_charts(parts)}


def _build_limit_status(attribution: Attribution, multiplier: ConstraintMultiplier) -> Json:
    description = describe_constraint(attribution, multiplier)
    text = (
        f"{description.status}; a point more is worth {description.shadow_price}"
        if multiplier.is_binding
        else f"{description.status}: {description.value}"
    )
    return {"text": text[0].upper() + text[1:], "binds": bool(multiplier.is_binding)}


def _build_view_statuses(spec: Spec, posterior: Posterior) -> list[Json]:
    """Return a status for each of the spec's views, including the inactive ones."""
    statuses = [_build_view_status(view) for view in posterior._core.summaries]
    for index, view in enumerate(spec.views() if posterior._core.inactive_views else ()):
        if view in posterior._core.inactive_views:
            statuses.insert(index, {"text": "Not live on the last date of the data"})
    for status, entry in zip(statuses, spec._core.view_entries, strict=True):
        status["isLevelInText"] = split_confidence(entry.settings.view or "")[1] is not None
    return statuses


def _build_view_status(view: ViewSummary) -> Json:
    """Return the view's stance, and the level that applies if the spec sets none."""
    text, confidence = view.stance[0].upper() + view.stance[1:], view.compiled.confidence
    if not math.isnan(view.stated):
        text += (
            f": {view.prior_name} {view.compiled.kind.format_value(view.prior)}, "
            f"posterior {view.compiled.kind.format_value(view.posterior)}"
        )
    if confidence is None:
        return {
            "text": text,
            "measure": "probability",
            "level": format_setting(DEFAULT_PROBABILITY),
        }
    return {"text": text, "measure": "confidence", "level": format_setting(confidence)}


def _build_stable_axis(portfolio: Portfolio) -> AssetAxis:
    """Return rows sorted by benchmark weight, which keep their order while a slider moves."""
    return AssetAxis.from_tilts(portfolio, sort_key=portfolio._core.benchmark)


# The page requests one of these only while it is expanded, after the inputs stop changing.
COLLAPSIBLE_PANELS: dict[str, sections.SectionBuilder] = {
    "weights": lambda context: [AssetTable(build_asset_table(context.attribution))],
    "views": lambda context: sections.build_views_section(context) or ["There are no views."],
    "risk": lambda context: [
        *sections.add_heading("By cause", build_cause_table(context.attribution)),
        *sections.build_limits_section(context),
    ],
    "tail": sections.SECTION_BUILDERS["Tail risk"],
    "decomposition": lambda context: (
        risk_sections.build_decomposition_parts(context.risk) or ["The spec has no [risk] table."]
    ),
    "projection": lambda context: (
        risk_sections.build_projection_parts(context.risk)
        or ["The spec has no [projection] table."]
    ),
    "stress": lambda context: (
        risk_sections.build_stress_parts(context.risk) or ["The spec has no [[stress_tests]]."]
    ),
    "uncertainty": sections.build_uncertainty_section,
    "alternatives": sections.build_alternatives_section,
    "trades": lambda context: (
        sections.build_trades_section(context)
        or ["The spec has no [account], so there are no trades."]
    ),
    "market": lambda context: [
        *sections.add_heading("Notes on the data", NotesBlock(context.data_notes)),
        *sections.build_method_section(context),
    ],
}


def build_collapsible_panel(name: str, spec: Spec, portfolio: Portfolio) -> Json:
    """Return the panel `name` of `COLLAPSIBLE_PANELS`."""
    # An account that cannot be traded is an error of its own panel only.
    trades = spec.trades(portfolio) if name == "trades" else None
    analysis = create_robustness_analysis(spec, portfolio)
    is_risk_panel = name in ("decomposition", "projection", "stress")
    risk = run_risk_analysis(spec, portfolio) if is_risk_panel else None
    parts = COLLAPSIBLE_PANELS[name](sections.ReportContext(analysis, trades, spec.notes(), risk))
    return serialize_panel(parts or ["There is nothing to show for this portfolio."])


def build_pin_panel(pinned: tuple[Spec, Portfolio], current: tuple[Spec, Portfolio]) -> Json:
    """Return the inputs and the weights that differ between two specs and their portfolios."""
    old_inputs, new_inputs = _list_inputs(pinned[0]), _list_inputs(current[0])
    notes = [f"Pinned: {line}" for line in old_inputs if line not in new_inputs]
    notes += [f"Now: {line}" for line in new_inputs if line not in old_inputs]
    old, new = pinned[1].weights.align(current[1].weights, fill_value=0.0)
    changes = (new - old).sort_values(key=abs, ascending=False, kind="stable")
    rows = [
        [str(name), format_percent(old[name]), format_percent(new[name]), format_points(change)]
        for name, change in zip(changes.index, changes, strict=True)
        if abs(change) >= _MIN_WEIGHT_CHANGE
    ]
    table = TableBlock(["Asset", "Pinned", "Now", "Change, points"], rows)
    return serialize_panel(
        [
            *sections.add_heading("Changed inputs", NotesBlock(notes)),
            *(sections.add_heading("Changed weights", table) or ["No weight has changed."]),
        ]
    )


def _list_inputs(spec: Spec) -> list[str]:
    """Return one line of TOML for each view, and for each key of the other tables."""
    tables = spec.settings.to_keywords()
    settings = [
        Setting(*item)
        for name in ("market", "mandate", "optimize")
        for item in tables[name].items()
    ]
    settings += [Setting("view", entry.settings.to_keywords()) for entry in spec._core.view_entries]
    return [format_toml_setting(setting) for setting in settings]

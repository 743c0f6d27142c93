"""The sections of the allocation report, most of which the live page also displays.

A section is one function from `ReportContext` to parts, listed in `SECTION_BUILDERS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blacklitterman.analysis import tables
from blacklitterman.analysis.attribution import Attribution
from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.findings import (
    describe_caveats,
    describe_drivers,
    describe_risks,
    format_share,
    rank_causes,
)
from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.analysis.robustness import RobustnessAnalysis
from blacklitterman.analysis.summary import describe_consistency
from blacklitterman.analysis.view_attribution import get_view_attribution
from blacklitterman.errors import Error, SolverError
from blacklitterman.formatting.blocks import MAX_ROW_COUNT, NotesBlock, TableBlock
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_points,
    format_significant,
    get_decimal_places,
)
from blacklitterman.model.market import Market
from blacklitterman.model.summary import describe_market
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.summary import (
    describe_decision,
    describe_mandate,
    describe_shortfall,
    format_key_figures,
    get_portfolio_notes,
)
from blacklitterman.reporting.html import risk_sections
from blacklitterman.reporting.html.document import (
    AssetTable,
    Findings,
    Heading,
    Lead,
    Part,
    Placeholder,
    Tiles,
)
from blacklitterman.reporting.html.review_reports import (
    COMPARISON_SECTION_TITLE,
    build_comparison_parts,
)
from blacklitterman.reporting.html.risk_views import build_risk_change_parts
from blacklitterman.reporting.html.tail_section import build_tail_parts
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.returns import plot_equilibrium, plot_prior, plot_returns
from blacklitterman.reporting.plots.uncertainty import (
    DIAL_TITLE,
    DISTRIBUTION_TITLE,
    SPREAD_TITLE,
    VIEW_ERRORS_TITLE,
    plot_dial,
    plot_distribution,
    plot_spread,
)
from blacklitterman.reporting.plots.weights import (
    COMPARISON_TITLE,
    FRONTIER_TITLE,
    plot_allocation,
    plot_causes,
    plot_comparison,
    plot_frontier,
)
from blacklitterman.trading.trades import Trades

# In a large universe this many tilts are explained in the body, and all in the last section.
_MAX_REASON_COUNT = 15
_GLOSSARY = (
    "A tilt, or active weight, is a weight less the benchmark's, in percentage points.",
    "The weight moved is the sum of the purchases, or equally of the sales, with cash counted. "
    "Measured from the benchmark, it is the active share.",
    "Equilibrium returns are those at which the benchmark is the best portfolio. Posterior returns "
    "blend {prior} with the views. Both are annual, and are expectations, not promises.",
    "Confidence is the share of the way that a view, alone, moves its own expected return.",
    "A view's part of a tilt is what adding that view changes under the same mandate, averaged "
    "over the orders in which the views could be added (its Shapley value).",
    "Tracking error is the annual standard deviation of the return against the benchmark.",
    "Risk-adjusted return, or utility, is the expected return less costs and a charge for risk.",
)


@dataclass(frozen=True, eq=False)
class ReportContext:
    """What the sections are built from. `input_notes` are the notes from reading the files."""

    analysis: RobustnessAnalysis
    trades: Trades | None = None
    input_notes: Sequence[str] = ()
    risk: RiskAnalysis | None = None
    comparison: Comparison | None = None

    @property
    def portfolio(self) -> Portfolio:
        return self.analysis.portfolio

    @cached_property
    def attribution(self) -> Attribution:
        return Attribution(self.portfolio)

    @property
    def data_notes(self) -> list[str]:
        return [*self.portfolio.posterior.market.notes, *self.input_notes]

    @property
    def is_large(self) -> bool:
        """Whether the table of every asset is too long for the body of the report."""
        return len(self.portfolio._core.weights) > MAX_ROW_COUNT


type SectionBuilder = Callable[[ReportContext], Sequence[Part]]


def build_decision_summary(portfolio: Portfolio) -> list[Part]:
    """Return the lead paragraph and the key figures."""
    lead = Lead(describe_decision(portfolio))
    return [lead, describe_shortfall(portfolio), Tiles(format_key_figures(portfolio))]


def build_findings(attribution: Attribution) -> Findings:
    """Return what drives the portfolio, and what it risks."""
    risks = describe_risks(attribution.portfolio)
    return Findings({"Why": describe_drivers(attribution), "Risks": risks})


def build_decision_section(context: ReportContext) -> list[Part]:
    """Return what is proposed, why and at what risk, and then every note that qualifies it."""
    portfolio = context.portfolio
    notes = [
        *context.attribution.reasons.describe_opposed_tilts(),
        *get_portfolio_notes(portfolio),
    ]
    return [
        *build_decision_summary(portfolio),
        build_findings(context.attribution),
        describe_mandate(portfolio, for_report=True),
        *add_heading("Points to note", NotesBlock(notes)),
        *add_heading("Notes on the data", NotesBlock(context.data_notes)),
        plot_allocation(portfolio),
    ]


def build_views_section(context: ReportContext) -> list[Part]:
    """Return the numbered views, Theil's test and the change in the expected returns."""
    posterior = context.portfolio.posterior
    if not posterior.views:
        return []
    changes = context.portfolio._core.problem.distribution.mean - posterior.market._core.prior
    return [
        tables.build_numbered_view_table(posterior),
        describe_consistency(context.attribution),
        plot_returns(posterior) if np.abs(changes).max() >= MIN_DISPLAYED_VALUE else "",
        *build_risk_change_parts(context.portfolio),
    ]


def build_attribution_section(context: ReportContext) -> list[Part]:
    """Return the split of the tilts by view, and the reason for each weight."""
    attribution = context.attribution
    if context.is_large:
        table = tables.build_reasons_table(attribution, _MAX_REASON_COUNT)
        by_asset = add_heading("The largest tilts", table)
    else:
        by_asset = [AssetTable(tables.build_asset_table(attribution))]
    if not rank_causes(attribution):
        return by_asset
    by_group = add_heading("By group", tables.build_group_table(attribution))
    by_asset.append(plot_causes(attribution))
    return [
        NotesBlock(describe_caveats(attribution)),
        *(by_group + by_asset if attribution.destabilizing_constraints else by_asset + by_group),
        *add_heading("By cause", tables.build_cause_table(attribution)),
    ]


def build_limits_section(context: ReportContext) -> list[Part]:
    """Return the tables of limits and exposures."""
    return [
        *add_heading("The limits", tables.build_limits_table(context.attribution)),
        *add_heading("Exposures", tables.build_exposures_table(context.attribution)),
    ]


def build_uncertainty_section(context: ReportContext) -> list[Part]:
    """Return the sensitivity of the tilts to the confidences and to errors in the inputs."""
    analysis, parts = context.analysis, list[Part]()
    objective = context.portfolio._core.problem.objective
    if context.portfolio.posterior.views and objective._uses_expected_returns:
        parts += add_heading("If a view is held less surely", _build_sensitivity_table(analysis))
        parts += build_if_applicable(DIAL_TITLE, lambda: plot_dial(analysis))
        if not analysis.is_abridged:
            parts += build_if_applicable(
                VIEW_ERRORS_TITLE, lambda: plot_distribution(analysis.sample_view_errors())
            )
    if objective._uses_expected_returns:
        parts += build_if_applicable(
            DISTRIBUTION_TITLE, lambda: plot_distribution(analysis.return_draws)
        )
    if objective._uses_sampled_covariance and not analysis.is_abridged:
        parts += build_if_applicable(SPREAD_TITLE, lambda: plot_spread(analysis))
    return parts


def build_alternatives_section(context: ReportContext) -> list[Part]:
    """Return the charts of other portfolios that satisfy the mandate."""
    return [
        *build_if_applicable(COMPARISON_TITLE, lambda: plot_comparison(context.portfolio)),
        *build_if_applicable(FRONTIER_TITLE, lambda: plot_frontier(context.analysis)),
    ]


def build_trades_section(context: ReportContext) -> Sequence[Part]:
    """Return the orders, if there is an account."""
    return context.trades._build_blocks() if context.trades else []


def build_method_section(context: ReportContext) -> list[Part]:
    """Return the prior and the glossary."""
    market = context.portfolio.posterior.market
    return [
        f"{describe_market(market)} With tau at {format_significant(market.tau, 3)}, "
        f"{market._core.prior_name} counts for as much as {format_significant(1 / market.tau, 3)} "
        "years of data.",
        plot_equilibrium(market),
        plot_prior(market) if market._core.has_own_prior else "",
        *add_heading("Terms", NotesBlock(_build_glossary(market))),
    ]


def _build_glossary(market: Market) -> list[str]:
    prior = "the prior returns" if market._core.has_own_prior else "them"
    return [definition.replace("{prior}", prior) for definition in _GLOSSARY]


def build_multiplier_section(context: ReportContext) -> list[Part]:
    """Return the split by multipliers, if a limit binds and the split can be computed."""
    attribution = context.attribution
    if not any(multiplier.is_binding for multiplier in attribution.gradients.constraints):
        return []
    try:
        table = tables.build_multiplier_table(attribution)
    except Error:
        return []
    introduction = (
        "This technical split starts from the tilts that the views would give with no limits, and "
        "shows the correction that each binding limit makes at its shadow price. A limit's column "
        "is its response to the views, and not a reason for the tilt. The budget is the rule "
        "that the weights and cash add up to 100%."
    )
    return [introduction, table] if table.rows else []


def build_assets_section(context: ReportContext) -> list[Part]:
    """Return the table of every asset, if it is too long for the body of the report."""
    return [AssetTable(tables.build_asset_table(context.attribution))] if context.is_large else []


SECTION_BUILDERS: dict[str, SectionBuilder] = {
    "The decision": build_decision_section,
    COMPARISON_SECTION_TITLE: lambda context: build_comparison_parts(context.comparison),
    "The views": build_views_section,
    "Why each weight": build_attribution_section,
    "Limits and exposures": build_limits_section,
    "Tail risk": lambda context: build_tail_parts(context.portfolio),
    "How sure it is": build_uncertainty_section,
    "What it risks": lambda context: risk_sections.build_decomposition_parts(context.risk),
    "The projection": lambda context: risk_sections.build_projection_parts(context.risk),
    "Stress tests": lambda context: risk_sections.build_stress_parts(context.risk),
    "What the holdings imply": lambda context: risk_sections.build_implied_view_parts(context.risk),
    "The alternatives": build_alternatives_section,
    "The trades": build_trades_section,
    "Market and method": build_method_section,
    "Appendix: the split by shadow prices": build_multiplier_section,
    "Appendix: every asset": build_assets_section,
}
"""By title, in the order of the report. A section without parts is omitted."""


def add_heading(heading: str, block: TableBlock | NotesBlock) -> list[Part]:
    """Return `block` under `heading`, or nothing if it is empty."""
    is_empty = not (block.rows if isinstance(block, TableBlock) else block.items)
    return [] if is_empty else [Heading(heading), block]


def build_if_applicable(title: str, build_chart: Callable[[], Chart]) -> list[Part]:
    """Return the chart, unless it is blank or does not apply. A solver's failure is reported."""
    try:
        chart = build_chart()
    except SolverError:
        return [Placeholder(title, "the optimizer could not verify every portfolio that it needs.")]
    except Error:
        return []
    return [] if chart.is_blank else [chart]


def _build_sensitivity_table(analysis: RobustnessAnalysis) -> TableBlock:
    posterior = analysis.portfolio.posterior
    names, sensitivities = (
        posterior.market._core.universe.names,
        analysis.compute_view_sensitivities(),
    )
    rows = [
        [
            f"View {number}: {view.label}",
            view.confidence_label,
            "" if change_if_halved is None else _describe_change(change_if_halved, names),
            _describe_change(change_if_removed, names),
        ]
        for number, view, change_if_removed, change_if_halved in sensitivities
    ]
    footer = (
        "Each cell gives the share of the portfolio that would move, and the largest move. The "
        "other views stay, so this differs from the view's part of the tilts."
    )
    if len(rows) < (view_count := len(posterior._core.summaries)):
        candidate_count = sum(
            c.kind == "view" for c in get_view_attribution(analysis.portfolio).causes
        )
        footer += f" Of the {view_count:,} views, these {len(rows)} move most when removed"
        footer += f", among the {candidate_count} largest." if candidate_count < view_count else "."
    header = ["View", "Confidence", "At half the confidence", "Without it"]
    return TableBlock(header, rows, (0, 2, 3), footer)


def _describe_change(change: FloatArray, names: Sequence[str]) -> str:
    """Return the turnover of a change in weights, and its largest component."""
    turnover, index = compute_one_way_turnover(change), int(np.abs(change).round(10).argmax())
    if turnover < MIN_DISPLAYED_VALUE:
        return "nothing moves"
    points = format_points(change[index], get_decimal_places(len(change)))
    return f"{format_share(turnover)} ({names[index]} {points})"

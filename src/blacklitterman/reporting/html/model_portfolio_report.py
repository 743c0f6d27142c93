"""The report that sets several mandates side by side."""

from collections.abc import Mapping, Sequence

from blacklitterman.analysis.attribution import Attribution
from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.model_portfolios import (
    Portfolios,
    build_figure_comparison,
    build_weight_comparison,
    collect_notes,
    get_shared_posterior,
)
from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.analysis.risk_comparison import build_risk_comparison
from blacklitterman.analysis.robustness import RobustnessAnalysis
from blacklitterman.formatting.blocks import NotesBlock
from blacklitterman.model.summary import describe_market
from blacklitterman.optimization.summary import (
    describe_decision,
    describe_mandate,
    describe_shortfall,
)
from blacklitterman.reporting.html.allocation_report import format_subtitle
from blacklitterman.reporting.html.document import Heading, Part, Section, render_document
from blacklitterman.reporting.html.review_reports import (
    COMPARISON_SECTION_TITLE,
    build_mandate_comparison_parts,
)
from blacklitterman.reporting.html.sections import (
    ReportContext,
    build_findings,
    build_views_section,
)
from blacklitterman.reporting.plots.model_portfolios import plot_model_portfolios
from blacklitterman.trading.batch import AccountTrades


def render_model_portfolio_report(
    portfolios: Portfolios,
    title: str,
    input_notes: Sequence[str],
    risks: Mapping[str, RiskAnalysis],
    accounts: AccountTrades | None = None,
    comparisons: Mapping[str, Comparison] | None = None,
) -> str:
    """Return the report as HTML."""
    first, market = next(iter(portfolios.values())), get_shared_posterior(portfolios).market
    overview: list[Part] = [
        build_figure_comparison(portfolios),
        build_weight_comparison(portfolios),
        plot_model_portfolios(portfolios),
        NotesBlock(collect_notes(portfolios)),
    ]
    details: list[Part] = []
    for name, portfolio in portfolios.items():
        details += [Heading(name), describe_decision(portfolio), describe_shortfall(portfolio)]
        details.append(build_findings(Attribution(portfolio)))
        details.append(describe_mandate(portfolio, for_report=True))
    sections = [
        Section("The portfolios", overview),
        Section(COMPARISON_SECTION_TITLE, build_mandate_comparison_parts(comparisons or {})),
        Section("The views", build_views_section(ReportContext(RobustnessAnalysis(first)))),
        *([Section("What they risk", build_risk_comparison(risks))] if risks else []),
        Section("Each decision", details),
        Section("The market", [describe_market(market), NotesBlock([*market.notes, *input_notes])]),
    ]
    if accounts is not None:
        # An incomplete set of orders is the first thing that the reader sees.
        index = 0 if accounts.errors else 1
        sections.insert(index, Section("The orders", accounts._build_blocks()))
    return render_document(title, format_subtitle(first), sections, kind="Model portfolios")

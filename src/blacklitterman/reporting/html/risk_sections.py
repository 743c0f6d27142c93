"""The report's sections on risk contributions, the projection, stress tests and implied views."""

from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.analysis.risk_summary import build_stress_table
from blacklitterman.formatting.blocks import Block, NotesBlock
from blacklitterman.reporting.html.document import Part
from blacklitterman.reporting.plots.base import Chart
from blacklitterman.reporting.plots.risk import (
    plot_implied_views,
    plot_projection,
    plot_risk_contributions,
    plot_stress_test,
)


def build_decomposition_parts(risk: RiskAnalysis | None) -> list[Part]:
    """Return the contributions to risk."""
    if risk is None:
        return []
    chart = plot_risk_contributions(risk.decomposition)
    return _insert_chart(risk.decomposition._build_blocks(), chart)


def build_projection_parts(risk: RiskAnalysis | None) -> list[Part]:
    """Return the projection of wealth, if there is one."""
    if not (projection := risk and risk.projection):
        return []
    return _insert_chart(projection._build_blocks(), plot_projection(projection))


def build_stress_parts(risk: RiskAnalysis | None) -> list[Part]:
    """Return the stress tests, if there are any."""
    if risk is None or not risk.stress_tests:
        return []
    parts: list[Part] = [build_stress_table(risk.stress_tests)]
    for test in risk.stress_tests:
        parts += [plot_stress_test(test), NotesBlock(test.notes)]
    return parts


def build_implied_view_parts(risk: RiskAnalysis | None) -> list[Part]:
    """Return the views that the holdings imply, if there are holdings."""
    if not (implied_views := risk and risk.implied_views):
        return []
    return _insert_chart(implied_views._build_blocks(), plot_implied_views(implied_views))


def _insert_chart(blocks: list[Block], chart: Chart) -> list[Part]:
    """Return the headline, the chart and the tables. A headline without a table has no chart."""
    headline, *tables = blocks
    return [headline, chart, *tables] if tables else [headline]

"""The risk results of several mandates, side by side."""

from collections.abc import Mapping

import numpy as np

from blacklitterman.analysis.risk_analysis import RiskAnalysis
from blacklitterman.analysis.risk_summary import build_labeled_table, format_probability
from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock
from blacklitterman.formatting.numbers import format_percent, format_setting, get_decimal_places


def build_risk_comparison(analyses: Mapping[str, RiskAnalysis]) -> list[Block]:
    """Return figure × mandate and asset × mandate. All `analyses` have the same settings."""
    if not analyses:
        return []
    first, columns = next(iter(analyses.values())), list(map(_format_figures, analyses.values()))
    rows = [[cells[0][0], *(text for _, text in cells)] for cells in zip(*columns, strict=True)]
    bases = {name: item.decomposition._core.tail.basis for name, item in analyses.items()}
    footer = "; ".join(f"{name}: {basis}" for name, basis in bases.items())
    if len(set(bases.values())) == 1:
        footer = first.decomposition._core.tail.basis
    footer = f"Value at risk and CVaR are losses of total return ({footer})."

    names = first.decomposition.portfolio.posterior.market._core.universe.names
    shares = {name: item.decomposition._core.volatility_shares for name, item in analyses.items()}
    decimals = get_decimal_places(len(names))
    share_table = build_labeled_table(
        "Share of volatility",
        names,
        {name: (values, decimals, False) for name, values in shares.items()},
        np.abs(list(shares.values())).max(axis=0),
        "shares",
    )
    figure_table = TableBlock(["Risk", *analyses], rows, footer=footer)
    return [figure_table, share_table, NotesBlock(first.describe_settings())]


def _format_figures(risk: RiskAnalysis) -> list[tuple[str, str]]:
    """Return the title and the text of each figure."""
    decomposition, level = risk.decomposition, format_setting(risk.decomposition.level)
    figures = [
        (f"Value at risk at {level}", format_percent(decomposition.value_at_risk)),
        (f"CVaR at {level}", format_percent(decomposition.cvar)),
    ]
    if projection := risk.projection:
        final_wealth, year = projection.percentiles.iloc[-1], projection.years
        figures += [
            ("Median compound return", format_percent(projection.compound_return["portfolio"])),
            (f"Wealth in year {year}, 5th percentile", f"{final_wealth[5]:,.2f}"),
            (f"Wealth in year {year}, median", f"{final_wealth[50]:,.2f}"),
            (f"Wealth in year {year}, 95th percentile", f"{final_wealth[95]:,.2f}"),
        ]
        if (probability := projection.probability) is not None:
            text = format_probability(probability["portfolio"])
            figures.append(("Probability of reaching the target", text))
        if projection.spending:
            text = format_probability(projection.depletion_probability["portfolio"])
            figures.append(("Probability that no wealth is left", text))
    return figures + [
        (test.name, format_percent(test.portfolio_return, signed=True))
        for test in risk.stress_tests
    ]

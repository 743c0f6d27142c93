"""The text of a risk decomposition, a projection, a stress test and implied views."""

# Annotations are not evaluated, because the modules of these results import this one.
from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_setting,
    get_decimal_places,
)
from blacklitterman.formatting.phrases import format_count
from blacklitterman.numerics.typing import FloatArray

if TYPE_CHECKING:
    from blacklitterman.analysis.implied_views import ImpliedViews
    from blacklitterman.analysis.projection import WealthProjection
    from blacklitterman.analysis.risk_decomposition import RiskDecomposition
    from blacklitterman.analysis.stress import StressTest

# A longer projection prints every n-th year.
_MAX_YEAR_ROW_COUNT = 10
# Contributions and alphas are small, so they get one more decimal than weights.
_CONTRIBUTION_DECIMALS = 2

type Columns = Mapping[str, tuple[FloatArray, int, bool]]
"""By heading: the values, their number of decimals, and whether a plus sign is printed."""


def build_decomposition_blocks(result: RiskDecomposition) -> list[Block]:
    """Return the headline, the contributions by asset and by each classification, and the tail."""
    portfolio, core = result.portfolio, result.portfolio.posterior.market._core
    names, (volatility, tracking_error) = core.universe.names, result._core.contributions.T
    decimals, total = get_decimal_places(len(names)), float(volatility.sum())
    columns = {
        "Weight": (portfolio._core.weights, decimals, False),
        "Share of risk": (result._core.volatility_shares, decimals, False),
        "Volatility contribution": (volatility, _CONTRIBUTION_DECIMALS, False),
        "Tracking error contribution": (tracking_error, _CONTRIBUTION_DECIMALS, False),
    }
    headline = (
        f"Volatility is {format_percent(total)} a year, and tracking error "
        f"{format_percent(tracking_error.sum())}."
    )
    if total:
        index = int(volatility.argmax())
        headline += (
            f" {names[index]} contributes most to volatility: "
            f"{format_percent(volatility[index] / total)} of it, with "
            f"{format_percent(portfolio._core.weights[index])} of the capital."
        )
    blocks: list[Block] = [
        f"{headline} {_describe_tail(result)}",
        build_labeled_table("Asset", names, columns, volatility, "contributions"),
    ]
    for name, classification in core.symbols.groups.classifications.items():
        if 1 < len(classification.labels) < len(names):
            sums = {
                heading: (classification.sum_by_group(values), decimal_count, signed)
                for heading, (values, decimal_count, signed) in columns.items()
            }
            sort_key, heading = classification.sum_by_group(volatility), name[:1].upper() + name[1:]
            blocks.append(
                build_labeled_table(heading, classification.labels, sums, sort_key, "contributions")
            )
    return blocks


def _describe_tail(result: RiskDecomposition) -> str:
    tail = result._core.tail
    return (
        f"At {format_setting(result.level)}, value at risk is {format_percent(tail.value_at_risk)} "
        f"and CVaR is {format_percent(tail.cvar)}, as losses of total return ({tail.basis})."
    )


def build_projection_blocks(result: WealthProjection) -> list[Block]:
    """Return the headline, and the percentiles of at most ten years including the last."""
    percentiles, growth = result.percentiles, result.compound_return
    sentences = [
        f"Over {format_count(result.years, 'year')}, the median compound return is "
        f"{format_percent(growth['portfolio'])} a year, against "
        f"{format_percent(growth['benchmark'])} for the benchmark."
    ]
    if result.target is not None and (probability := result.probability) is not None:
        sentences.append(
            f"The probability of reaching {format_setting(result.target)} a year"
            f"{' before spending' * bool(result.spending)} is "
            f"{format_probability(probability['portfolio'])}, against "
            f"{format_probability(probability['benchmark'])}."
        )
    if result.spending:
        depletion = result.depletion_probability
        sentences.append(
            f"With {format_setting(result.spending)} of the initial wealth spent at the end of "
            f"each year, the probability that none is left is "
            f"{format_probability(depletion['portfolio'])}, against "
            f"{format_probability(depletion['benchmark'])}."
        )
    years = range(result.years, 0, -math.ceil(result.years / _MAX_YEAR_ROW_COUNT))[::-1]
    values = np.column_stack([percentiles, result.benchmark_percentiles[50]])
    header = [f"{level}th".replace("50th", "Median") for level in percentiles.columns]
    table = TableBlock(
        ["Year", *header, "Benchmark median"],
        [[str(year), *(f"{value:,.2f}" for value in values[year])] for year in years],
        footer="Percentiles of wealth that starts at 1, at constant weights and before costs and "
        "inflation. They count market risk and the uncertainty in the expected return.",
    )
    return [" ".join(sentences), table]


def format_probability(probability: float) -> str:
    """Return whole percent, without rounding to a certainty."""
    if 0.01 <= probability <= 0.99:
        return format_percent(probability, 0)
    return "under 1%" if probability < 0.01 else "over 99%"


def build_stress_blocks(result: StressTest) -> list[Block]:
    """Return the headline, each asset's return and contribution, and the notes."""
    core, returns = result.portfolio._core, result._core.returns
    names = result.portfolio.posterior.market._core.universe.names
    columns = {
        "Weight": (core.weights, get_decimal_places(len(names)), False),
        "Return": (returns, 1, True),
        "Contribution": (core.weights * returns, _CONTRIBUTION_DECIMALS, True),
        "Against benchmark": (core.tilts * returns, _CONTRIBUTION_DECIMALS, True),
    }
    table = build_labeled_table("Asset", names, columns, core.weights * returns, "contributions")
    headline = format_stress_prefix(result) + describe_stress_test(result)
    return [headline, table, NotesBlock(result.notes)]


def format_stress_prefix(result: StressTest) -> str:
    """Return the test's name and a colon, or "" for the default name, which repeats the event."""
    return "" if result.name == result._core.label else f"{result.name}: "


def describe_stress_test(result: StressTest) -> str:
    """Return the event, and the returns of the portfolio and the benchmark."""
    return (
        f"{result._core.description} The portfolio returns "
        f"{format_percent(result.portfolio_return, signed=True)}, and the benchmark "
        f"{format_percent(result.benchmark_return, signed=True)}."
    )


def build_stress_table(results: Sequence[StressTest]) -> TableBlock:
    """Return one row for each stress test."""
    rows = []
    for result in results:
        portfolio, benchmark = result.portfolio_return, result.benchmark_return
        values = (portfolio, benchmark, portfolio - benchmark)
        rows.append([result.name, *(format_percent(value, signed=True) for value in values)])
    return TableBlock(["Stress test", "Portfolio", "Benchmark", "Difference"], rows)


def build_implied_view_blocks(result: ImpliedViews) -> list[Block]:
    """Return the headline and, unless every alpha is zero, the alphas by asset."""
    alphas, names = result.alpha_values, result.market._core.universe.names
    if np.abs(alphas).max() < MIN_DISPLAYED_VALUE:
        return ["The current holdings are optimal with no views."]
    decimals = get_decimal_places(len(names))
    columns = {
        "Holding": (result.holdings, decimals, False),
        "Benchmark": (result.benchmark, decimals, False),
        "Implied alpha": (alphas, _CONTRIBUTION_DECIMALS, True),
    }
    index = int(np.abs(alphas).argmax())
    headline = (
        "The current holdings are optimal if annual returns differ from the prior's by these "
        f"alphas. The largest is {format_percent(alphas[index], 2, signed=True)}, for "
        f"{names[index]}. Where a limit binds, an alpha is only a bound."
    )
    return [headline, build_labeled_table("Asset", names, columns, alphas, "alphas")]


def build_labeled_table(
    heading: str, names: Sequence[str], columns: Columns, sort_key: FloatArray, noun: str
) -> TableBlock:
    """Return a row for each of `names`, or only for the largest values of `sort_key`."""
    indices, footer = select_largest_rows(sort_key, noun)
    rows = [
        [
            names[index],
            *(
                format_percent(values[index], decimals, signed=signed)
                for values, decimals, signed in columns.values()
            ),
        ]
        for index in indices
    ]
    return TableBlock([heading, *columns], rows, footer=footer)

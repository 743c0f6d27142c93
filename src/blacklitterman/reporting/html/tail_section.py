"""The report's section on tail risk, for a run that uses scenarios."""

import numpy as np

from blacklitterman.errors import Error
from blacklitterman.formatting.blocks import TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    get_decimal_places,
)
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.seed_spread import SEED_COUNT, SeedSpread, compute_seed_spread
from blacklitterman.reporting.html.document import Heading, Part, Placeholder
from blacklitterman.reporting.plots.tail import LOSSES_TITLE, plot_cvar_contributions, plot_losses

# The table lists only the weights that depend most on the seed.
_MAX_ASSET_COUNT = 12


def build_tail_parts(portfolio: Portfolio) -> list[Part]:
    """Return the section, or nothing for a run that uses no scenarios."""
    if not portfolio._core.problem.uses_scenarios:
        return []
    try:
        parts: list[Part] = [plot_losses(portfolio), plot_cvar_contributions(portfolio)]
    except Error as error:
        return [Placeholder(LOSSES_TITLE, error.message)]
    parts += [Heading("How much the scenarios matter"), _describe_scenarios(portfolio)]
    if portfolio._core.problem.distribution.scenarios.is_generated:
        spread = compute_seed_spread(portfolio)
        parts += [_describe_spread(portfolio, spread), _build_spread_table(portfolio, spread)]
    return parts


def _describe_scenarios(portfolio: Portfolio) -> str:
    core = portfolio._core
    scenarios = core.problem.distribution.scenarios
    if not scenarios.is_generated:
        origin = "supplied with the market"
    elif portfolio.posterior.market._core.scenario_source.is_bootstrapped:
        origin = f"resampled from the history with the seed {scenarios.seed}"
    else:
        origin = f"drawn from a Student-t distribution with the seed {scenarios.seed}"
    tail_count = core.tail_risk.select_tail(core.weights).effective_count
    return (
        f"These figures are before costs. They rest on {len(scenarios.returns):,} scenarios of one "
        f"{scenarios.period}, {origin} and adjusted to the posterior. The portfolio's tail holds "
        f"the equivalent of {tail_count:,.0f} equally likely ones."
    )


def _describe_spread(portfolio: Portfolio, spread: SeedSpread) -> str:
    text = (
        f"Over {len(spread.cvars)} seeds, the CVaR of this portfolio ranges from "
        f"{format_percent(spread.cvars.min())} to {format_percent(spread.cvars.max())}."
    )
    if len(spread.weights) > 1:
        turnover = max(map(compute_one_way_turnover, spread.weights - portfolio._core.weights))
        text += (
            f" Optimizing under another seed moves up to {format_percent(turnover)} of the capital."
            if turnover >= MIN_DISPLAYED_VALUE
            else " Optimizing under another seed gives the same weights."
        )
    if failure_count := SEED_COUNT - len(spread.weights):
        text += f" Under {failure_count} of {SEED_COUNT} seeds there is no solution."
    return f"{text} More scenarios narrow this spread, but do not correct an error in the model."


def _build_spread_table(portfolio: Portfolio, spread: SeedSpread) -> TableBlock:
    weights, names = portfolio._core.weights, portfolio.posterior.market._core.universe.names
    columns = np.array([weights, spread.weights.min(axis=0), spread.weights.max(axis=0)])
    ranges, decimals = columns[2] - columns[1], get_decimal_places(len(names))
    indices, footer = select_largest_rows(ranges, "ranges", _MAX_ASSET_COUNT)
    rows = [
        [names[i], *(format_percent(value, decimals) for value in columns[:, i])]
        for i in sorted(indices.tolist(), key=lambda i: -ranges[i])
        if ranges[i] >= MIN_DISPLAYED_VALUE
    ]
    return TableBlock(["Asset", "Weight", "Lowest over seeds", "Highest"], rows, footer=footer)

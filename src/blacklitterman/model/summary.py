"""The text and tables of a market and a posterior."""

from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.blocks import (
    MAX_ROW_COUNT,
    Block,
    NotesBlock,
    TableBlock,
    select_largest_rows,
)
from blacklitterman.formatting.numbers import format_percent, format_setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.risk_summary import build_risk_change_blocks
from blacklitterman.numerics.typing import FloatArray

if TYPE_CHECKING:
    from blacklitterman.model.market import Market
    from blacklitterman.model.posterior import Posterior
    from blacklitterman.model.views.summary import ViewSummary


def describe_market(market: Market) -> str:
    """Return the market's size, risk and premium in two sentences."""
    date_clause = f" to {market.as_of}" if market.as_of else ""
    history_clause = (
        f", from {market.observations:,} observations{date_clause}" if market.observations else ""
    )
    cash_clause = (
        "" if market.risk_free is None else f", and cash earns {format_percent(market.risk_free)}"
    )
    currency_clause = f" in {market.base_currency}" if market.base_currency else ""
    volatility = format_percent((market.premium / market.risk_aversion) ** 0.5)
    return (
        f"{len(market._core.universe):,} assets{currency_clause}{history_clause}. The benchmark "
        f"has {volatility} volatility and a premium of {format_percent(market.premium)} a year "
        f"(risk aversion {market.risk_aversion:.3g}){cash_clause}.{_describe_prior(market)}"
    )


def _describe_prior(market: Market) -> str:
    """Return a sentence, with a leading space, on a prior that is not the equilibrium."""
    if market.assumption_confidence is not None:
        return (
            f" The prior moves the portfolio {format_setting(market.assumption_confidence)} of the "
            "way from the benchmark to the long-only optimum on the assumed returns."
        )
    return " The prior is the stated returns, not equilibrium." * market._core.has_own_prior


def get_prior_columns(market: Market) -> dict[str, FloatArray]:
    """Return, by heading, the excess returns that tables show before the posterior's."""
    core = market._core
    assumed_column = {} if core.assumed is None else {"Assumed": core.assumed}
    return assumed_column | {core.prior_heading: core.prior}


def build_market_blocks(market: Market) -> list[Block]:
    """Return the blocks of a market's printed summary."""
    core = market._core
    indices, footer = select_largest_rows(core.weights, "weights")
    returns = {"Equilibrium": core.equilibrium} | get_prior_columns(market)
    columns = (core.weights, np.sqrt(core.covariance.diagonal), *returns.values())
    rows = [
        [core.universe.names[i], *(format_percent(column[i]) for column in columns)]
        for i in indices
    ]
    header = ["Asset", "Benchmark", "Volatility", *(f"{name} over cash" for name in returns)]
    return [
        describe_market(market),
        TableBlock(header, rows, footer=footer),
        NotesBlock(market.notes),
    ]


def build_posterior_blocks(posterior: Posterior) -> list[Block]:
    """Return the blocks of a posterior's printed summary."""
    market, mean = posterior.market, posterior._core.distribution.mean
    prior, names = market._core.prior, market._core.universe.names
    indices, footer = select_largest_rows(mean - prior, "changes")
    rows = [
        [
            names[i],
            format_percent(prior[i]),
            format_percent(mean[i]),
            format_percent(mean[i] - prior[i], signed=True),
        ]
        for i in indices
    ]
    header = ["Asset", market._core.prior_heading, "Posterior", "Change"]
    return [
        describe_market(market),
        build_view_table(posterior._core.summaries),
        TableBlock(header, rows, footer=f"Returns are annual, over cash. {footer}"),
        *build_risk_change_blocks(posterior),
        NotesBlock([*posterior.notes, *market.notes]),
    ]


def build_view_table(views: list[ViewSummary], max_row_count: int = MAX_ROW_COUNT) -> Block:
    """Return a table of each view's stated, equilibrium and posterior return."""
    if not views:
        return "There are no views."
    changes = np.nan_to_num([view.posterior - view.prior for view in views], nan=1.0)
    indices, footer = select_largest_rows(changes, "moves among the views,", max_row_count)
    rows = []
    for view in (views[i] for i in indices):
        numbers = (view.stated, view.prior, view.posterior)
        format_value = view.compiled.kind.format_value
        cells = ["" if np.isnan(number) else format_value(number) for number in numbers]
        if view.compiled.inequality:
            cells[0] = f"{'>' if view.compiled.sign > 0 else '<'} {cells[0]}"
        rows.append([view.label, view.confidence_label, *cells, view.stance])
    prior_heading = "Equilibrium" if views[0].prior_alpha is None else "Prior"
    header = ["View", "Confidence", "Stated", prior_heading, "Posterior", "Stance"]
    footer = f"{_describe_compound_returns([views[i] for i in indices])} {footer}".strip()
    return TableBlock(header, rows, (0, 5), footer)


def _describe_compound_returns(views: list[ViewSummary]) -> str:
    """Return the stated returns on the compound basis, for the views that have one."""
    clauses = [
        f"{view.label!r} is {format_percent(view.compiled.compound_return)}"
        for view in views
        if not np.isnan(view.compiled.compound_return)
    ]
    return f"Returns are arithmetic. As a compound return, {format_list(clauses)}." * bool(clauses)

"""Several portfolios on one posterior, side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_points,
    get_decimal_places,
)
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.posterior import Posterior
from blacklitterman.model.summary import build_view_table, describe_market
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.summary import describe_mandate, format_key_figures

type Portfolios = Mapping[str, Portfolio]
"""By the name of the mandate. All share one posterior."""


def get_shared_posterior(portfolios: Portfolios) -> Posterior:
    """Return the posterior of the portfolios."""
    return next(iter(portfolios.values())).posterior


def build_model_portfolio_blocks(portfolios: Portfolios, input_notes: Sequence[str]) -> list[Block]:
    """Return what ``bl run`` prints for several mandates."""
    posterior = get_shared_posterior(portfolios)
    names_by_mandate = defaultdict(list)
    for name, portfolio in portfolios.items():
        names_by_mandate[describe_mandate(portfolio)].append(name)
    mandates = [f"{format_list(names)}. {text}" for text, names in names_by_mandate.items()]
    return [
        describe_market(posterior.market),
        build_view_table(posterior._core.summaries),
        build_weight_comparison(portfolios),
        build_figure_comparison(portfolios),
        NotesBlock([*mandates, *collect_notes(portfolios), *posterior.market.notes, *input_notes]),
    ]


def build_weight_comparison(portfolios: Portfolios) -> TableBlock:
    """Return asset × mandate, with each weight and its tilt."""
    names = get_shared_posterior(portfolios).market._core.universe.names
    cores, decimals = [item._core for item in portfolios.values()], get_decimal_places(len(names))
    max_weights = np.abs([core.weights for core in cores]).max(axis=0)
    indices, footer = select_largest_rows(max_weights, "weights")

    def format_cell(weight: float, tilt: float) -> str:
        return f"{format_percent(weight, decimals)} ({format_points(tilt, decimals)})"

    rows = [
        [names[index], *(format_cell(core.weights[index], core.tilts[index]) for core in cores)]
        for index in indices.tolist()
    ]
    cash_weights = [item.cash for item in portfolios.values()]
    if max(map(abs, cash_weights)) >= MIN_DISPLAYED_VALUE:
        rows.append(["(cash)", *(format_cell(cash, cash) for cash in cash_weights)])
    footer = f"In brackets is the tilt from the portfolio's benchmark, in points. {footer}"
    return TableBlock(["Asset", *portfolios], rows, footer=footer)


def build_figure_comparison(portfolios: Portfolios) -> TableBlock:
    """Return figure × mandate."""
    columns = list(map(_format_figures, portfolios.values()))
    titles = dict.fromkeys(title for column in columns for title in column)
    rows = [[title, *(column.get(title, "") for column in columns)] for title in titles]
    footer = "Returns are annual expectations, before costs."
    return TableBlock(["Figure", *portfolios], rows, footer=footer)


def collect_notes(portfolios: Portfolios) -> list[str]:
    """Return the notes on each portfolio, and then those on the views."""
    notes = [f"{name}: {note}" for name, item in portfolios.items() for note in item._core.notes]
    return [*notes, *get_shared_posterior(portfolios).notes]


def _format_figures(portfolio: Portfolio) -> dict[str, str]:
    differences = {
        "Return, less the benchmark's": portfolio.active_return,
        "Volatility, less the benchmark's": portfolio.volatility
        - portfolio._core.benchmark_volatility,
    }
    figures = {title: value for title, value, _ in format_key_figures(portfolio)}
    return figures | {k: format_percent(v, 2, signed=True) for k, v in differences.items()}

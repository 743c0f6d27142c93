"""The text and tables of a portfolio."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import (
    MIN_DISPLAYED_VALUE,
    format_percent,
    format_points,
    format_setting,
    get_decimal_places,
    get_min_displayed_weight,
)
from blacklitterman.formatting.phrases import capitalize_first, format_count, format_list
from blacklitterman.model.risk_summary import build_risk_change_blocks
from blacklitterman.model.summary import build_view_table, describe_market, get_prior_columns
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import IntArray
from blacklitterman.optimization.costs import describe_extra_costs
from blacklitterman.optimization.objectives import TILT_TOLERANCE
from blacklitterman.optimization.tail_risk import describe_tail

if TYPE_CHECKING:
    from blacklitterman.optimization.portfolio import Portfolio
    from blacklitterman.optimization.problem import AllocationProblem

# The decision names this many overweights and underweights, so that it fits in two lines.
_LISTED_ASSET_COUNT = 3


def describe_performance(portfolio: Portfolio) -> str:
    """Return the expected return and the risk in one sentence."""
    parts = [
        f"{format_percent(portfolio.volatility)} volatility",
        f"{format_percent(portfolio.tracking_error)} tracking error",
    ]
    if portfolio.turnover is not None:
        parts.append(f"{format_percent(portfolio.turnover)} turnover")
    if portfolio._core.weights.min() < -TILT_TOLERANCE:
        parts.append(f"{format_percent(portfolio.gross, 0)} gross exposure")
    return (
        f"Expected return {format_percent(portfolio.excess_return)} over cash "
        f"({format_percent(portfolio.active_return, signed=True)} on the benchmark), with "
        f"{format_list(parts)}.{_describe_cvar(portfolio)}{_describe_assumed_return(portfolio)}"
    )


def describe_mandate(portfolio: Portfolio, *, for_report: bool = False) -> str:
    """Return the constraints, costs and objective. `for_report` avoids keywords."""
    return describe_problem(portfolio._core.problem, for_report=for_report)


def describe_problem(problem: AllocationProblem, *, for_report: bool) -> str:
    """Return the text of `describe_mandate` for a problem that may be unsolved."""
    cost = problem.mandate.cost
    items = [
        constraint.describe_for_report() if for_report else constraint.describe_briefly()
        for constraint in problem.constraints
    ]
    if problem.cost and isinstance(cost, dict):
        items.append("Costs by asset" if for_report else "costs by asset")
    elif problem.cost and cost and not isinstance(cost, dict):
        items.append(f"Costs of {1e4 * cost:g} bp" if for_report else f"cost = {1e4 * cost:g}bp")
    items += [x.capitalize() if for_report else x for x in describe_extra_costs(problem.mandate)]
    if problem.mandate.benchmark is not None:
        items.insert(0, "Own benchmark" if for_report else "own benchmark")
    item_list = " · ".join(items) if for_report else format_list(items, 12)
    text = f"Mandate: {item_list or 'unconstrained'}."
    if not problem.objective._is_default:
        text += f" Objective: {problem.objective}."
    return text + " Its risk includes the uncertainty in the returns." * problem.predictive


def build_portfolio_blocks(portfolio: Portfolio) -> list[Block]:
    """Return what a portfolio prints."""
    posterior, core = portfolio.posterior, portfolio._core
    return [
        f"{describe_market(posterior.market)} {describe_mandate(portfolio)}",
        build_view_table(posterior._core.summaries),
        _build_asset_table(portfolio),
        *build_risk_change_blocks(
            posterior, [("Benchmark", core.benchmark), ("Portfolio", core.weights)]
        ),
        describe_performance(portfolio),
        NotesBlock(portfolio.notes),
    ]


def describe_decision(portfolio: Portfolio) -> str:
    """Return the report's opening: the main overweights and underweights, and their effect."""
    core = portfolio._core
    clauses = [
        _describe_tilts(portfolio, "Overweight", 1),
        _describe_tilts(portfolio, "Underweight", -1),
    ]
    if abs(portfolio.cash) >= MIN_DISPLAYED_VALUE:
        verb = "Keep" if portfolio.cash > 0 else "Borrow"
        clauses.append(f"{verb} {format_percent(abs(portfolio.cash))} in cash")
    if not any(clauses):
        unconstrained_tilts = core.problem.unconstrained_weights - core.benchmark
        if compute_one_way_turnover(unconstrained_tilts) >= MIN_DISPLAYED_VALUE:
            return "Hold the benchmark."
        reason = "no view moves it" if portfolio.posterior.views else "there are no views"
        return f"Hold the benchmark: {reason}."
    active_return = portfolio.active_return
    return (
        f"{' '.join(f'{clause}.' for clause in clauses if clause)} That is expected to "
        f"{'beat' if active_return >= 0 else 'trail'} the benchmark by "
        f"{format_percent(abs(active_return), 2)} a year before costs, with "
        f"{format_percent(portfolio.tracking_error, 2)} tracking error."
        f"{_describe_assumed_return(portfolio)}"
    )


def compute_assumed_returns(portfolio: Portfolio) -> tuple[float, float] | None:
    """Return the portfolio's and the benchmark's excess returns under any `assumed_returns`."""
    if (assumed := portfolio.posterior.market._core.assumed) is None:
        return None
    return float(assumed @ portfolio._core.weights), float(assumed @ portfolio._core.benchmark)


def _describe_assumed_return(portfolio: Portfolio) -> str:
    """Return a sentence, with a leading space, on the return under any `assumed_returns`."""
    if (returns := compute_assumed_returns(portfolio)) is None:
        return ""
    return (
        f" On the assumed returns as stated, it earns {format_percent(returns[0], 2)} over cash, "
        f"against the benchmark's {format_percent(returns[1], 2)}."
    )


def format_key_figures(portfolio: Portfolio) -> list[tuple[str, str, str]]:
    """Return (title, value, comparison) for each figure at the top of the report."""
    core, mandate = portfolio._core, portfolio.mandate
    benchmark_return = portfolio.excess_return - portfolio.active_return
    figures = [
        (
            "Return over cash",
            portfolio.excess_return,
            f"benchmark {format_percent(benchmark_return)}",
        ),
        (
            "Volatility",
            portfolio.volatility,
            f"benchmark {format_percent(core.benchmark_volatility)}",
        ),
        ("Tracking error", portfolio.tracking_error, _describe_limit(mandate.tracking_error)),
        ("Active share", compute_one_way_turnover(core.tilts), "of the weight differs"),
    ]
    if assumed_returns := compute_assumed_returns(portfolio):
        comparison = f"benchmark {format_percent(assumed_returns[1])}"
        figures.insert(1, ("On assumed returns", assumed_returns[0], comparison))
    if core.problem.has_cvar:
        level, period = format_setting(portfolio.cvar_level), portfolio.posterior.scenario_period
        title = f"CVaR ({level}, one {period})"
        benchmark_cvar = core.tail_risk.compute_cvar(core.benchmark)
        figures.append((title, portfolio.cvar, f"benchmark {format_percent(benchmark_cvar)}"))
    if portfolio.turnover is not None:
        figures.append(("Turnover", portfolio.turnover, _describe_limit(mandate.turnover)))
    items = [(title, format_percent(value), comparison) for title, value, comparison in figures]
    if core.weights.min() <= -MIN_DISPLAYED_VALUE:
        gross = format_percent(portfolio.gross, 0)
        items.append(("Gross exposure", gross, _describe_limit(mandate.gross)))
    return items


def build_weights_table(portfolio: Portfolio, describe_asset: Callable[[int], str]) -> TableBlock:
    """Return the report's table of every asset: by descending tilt, with the first classification.

    `describe_asset` returns the reason for the weight of the asset at an index.
    """
    core, market = portfolio._core, portfolio.posterior.market._core
    indices = np.argsort(-core.tilts.round(10), kind="stable")
    columns = {"Asset": [market.universe.names[i] for i in indices.tolist()]}
    for name, classification in list(market.symbols.groups.classifications.items())[:1]:
        # The trailing space keeps a classification named "weight" distinct from that column.
        heading = f"{capitalize_first(name)} "
        columns[heading] = [classification.labels[code] for code in classification.codes[indices]]
    text_columns, decimals = range(len(columns)), get_decimal_places(len(core.weights))
    columns |= _format_weight_columns(portfolio, indices, decimals)
    columns |= _format_return_columns(portfolio, indices, 1)
    columns["Reason"] = [describe_asset(index) for index in indices.tolist()]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if abs(portfolio.cash) >= MIN_DISPLAYED_VALUE:
        rows.append(_format_cash_row(portfolio, columns, decimals))
    footer = (
        f"{_describe_return_columns(portfolio)} The figures in a reason are points of the tilt."
    )
    return TableBlock(list(columns), rows, (*text_columns, len(columns) - 1), footer)


def describe_shortfall(portfolio: Portfolio) -> str:
    """Return why a portfolio that is expected to trail the benchmark is proposed, or else ""."""
    if portfolio.active_return > -MIN_DISPLAYED_VALUE:
        return ""
    problem, reasons = portfolio._core.problem, []
    if breached := problem.find_breached_constraints():
        limits = format_list(constraint.describe_as_cause() for constraint in breached)
        reasons.append(f"holding the benchmark would breach {limits}")
    benchmark_volatility = (
        problem.distribution.covariance.compute_variance(problem.benchmark) ** 0.5
    )
    if (reduction := benchmark_volatility - portfolio.volatility) > TILT_TOLERANCE:
        decimals = 1 if reduction >= 1e-3 else 2
        reasons.append(
            "it takes less risk, with a volatility of "
            f"{format_percent(portfolio.volatility, decimals)}"
            f" against the benchmark's {format_percent(benchmark_volatility, decimals)}"
        )
    if problem.compute_net_return(portfolio._core.weights) > problem.compute_net_return(
        problem.benchmark
    ):
        reasons.append("trading to the benchmark would cost more than it gains")
    if not reasons and problem.cost:
        reasons.append("it costs less to trade to than the benchmark")
    reason = ", and ".join(reasons) or f"{problem.objective._cause_title} ranks it higher"
    return f"The lower return is accepted because {reason}."


def get_portfolio_notes(portfolio: Portfolio) -> list[str]:
    """Return the notes on the portfolio and its views, without those on the data."""
    return [*portfolio._core.notes, *portfolio.posterior.notes]


def _build_asset_table(portfolio: Portfolio) -> TableBlock:
    """Return the terminal's table of assets."""
    names = portfolio.posterior.market._core.universe.names
    core, decimals = portfolio._core, 1 if len(names) <= 100 else 2
    # Assets with equal tilts are ranked by weight.
    indices, footer = select_largest_rows(core.tilts + 1e-9 * core.weights, "tilts")
    columns = {"Asset": [names[i] for i in indices]}
    columns |= _format_return_columns(portfolio, indices, decimals)
    columns |= _format_weight_columns(portfolio, indices, decimals)
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if abs(portfolio.cash) > TILT_TOLERANCE:
        rows.append(_format_cash_row(portfolio, columns, decimals))
    return TableBlock(list(columns), rows, footer=f"{_describe_return_columns(portfolio)} {footer}")


def _describe_return_columns(portfolio: Portfolio) -> str:
    subject = format_list([*get_prior_columns(portfolio.posterior.market), "Posterior"])
    return f"{subject.capitalize()} returns are annual, over cash."


def _format_return_columns(
    portfolio: Portfolio, indices: IntArray, decimals: int
) -> dict[str, list[str]]:
    columns = {
        **get_prior_columns(portfolio.posterior.market),
        "Posterior": portfolio._core.problem.distribution.mean,
    }
    return {
        heading: [format_percent(value, decimals) for value in values[indices]]
        for heading, values in columns.items()
    }


def _format_weight_columns(
    portfolio: Portfolio, indices: IntArray, decimals: int
) -> dict[str, list[str]]:
    core = portfolio._core
    columns = {"Benchmark": core.benchmark, "Held": core.problem.holdings, "Weight": core.weights}
    return {
        heading: [format_percent(value, decimals) for value in values[indices]]
        for heading, values in columns.items()
        if values is not None
    } | {"Tilt": [format_percent(tilt, decimals, signed=True) for tilt in core.tilts[indices]]}


def _format_cash_row(portfolio: Portfolio, headings: Iterable[str], decimals: int) -> list[str]:
    cells = {
        "Asset": "(cash)",
        "Weight": format_percent(portfolio.cash, decimals),
        "Tilt": format_percent(portfolio.cash, decimals, signed=True),
    }
    return [cells.get(heading, "") for heading in headings]


def _describe_tilts(portfolio: Portfolio, verb: str, sign: int) -> str:
    """Return `verb` and the largest tilts that have `sign`, or "" if there are none."""
    tilts, names = portfolio._core.tilts, portfolio.posterior.market._core.universe.names
    indices = np.flatnonzero(sign * tilts >= get_min_displayed_weight(len(tilts)))
    ranked = indices[np.argsort(-sign * tilts[indices], kind="stable")].tolist()
    # One more name is as short as "1 other".
    listed = ranked[: _LISTED_ASSET_COUNT + (len(ranked) == _LISTED_ASSET_COUNT + 1)]
    decimals = get_decimal_places(len(tilts))
    items = [
        f"{names[i]} ({format_points(tilts[i], decimals)}{' points' * (i == ranked[0])})"
        for i in listed
    ]
    if len(ranked) > len(listed):
        items.append(format_count(len(ranked) - len(listed), "other"))
    return f"{verb} {format_list(items)}" if items else ""


def _describe_cvar(portfolio: Portfolio) -> str:
    if not (core := portfolio._core).problem.has_cvar:
        return ""
    tail = describe_tail(portfolio.cvar_level, portfolio.posterior.scenario_period)
    return (
        f" CVaR, the mean loss in {tail}, is {format_percent(portfolio.cvar)}, against "
        f"{format_percent(core.tail_risk.compute_cvar(core.benchmark))} for the benchmark."
    )


def _describe_limit(limit: float | None) -> str:
    return "no limit set" if limit is None else f"limit {format_percent(limit)}"

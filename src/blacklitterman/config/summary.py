"""The text that ``bl check`` prints for a `CheckResult`."""

import pandas as pd

from blacklitterman.config.checker import CheckedMandate, CheckResult
from blacklitterman.formatting.blocks import MAX_ROW_COUNT, Block, NotesBlock
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.market import Market
from blacklitterman.model.summary import build_view_table
from blacklitterman.model.views.annotations import split_confidence
from blacklitterman.model.views.compiler import ViewMatrix
from blacklitterman.model.views.summary import describe_bases
from blacklitterman.optimization.costs import describe_extra_costs
from blacklitterman.trading.batch_summary import format_accounts_headline


def build_check_blocks(result: CheckResult) -> list[Block]:
    """Return one section for each valid part of the spec."""
    return [
        *_build_data_section(result),
        *_build_views_section(result),
        *_build_account_section(result),
        *(["Implied views", *views._build_blocks()] if (views := result.implied_views) else []),
        *(block for item in result.mandates for block in _build_mandate_section(result, item)),
        *([f"Objective: {result.objective}."] if result.objective else []),
        *_build_risk_section(result),
        *_build_backtest_section(result),
    ]


def _build_data_section(result: CheckResult) -> list[Block]:
    lines = [f"{key}: {_describe_table(table)}" for key, table in result.tables.items()]
    if (market := result.market) is not None:
        groups = market._core.symbols.groups
        for name, classification in groups.classifications.items():
            lines.append(f"{name}: {format_list(classification.labels, 12)}.")
        lines += [f"{name}: a number for each asset." for name in groups.characteristics]
    if not lines:
        return []
    return ["Data", NotesBlock(lines), *(market._build_blocks() if market else ())]


def _describe_table(table: pd.DataFrame | pd.Series) -> str:
    """Return the dimensions of `table` and, for a time series, its date range and empty cells."""
    if isinstance(table, pd.Series) and isinstance(table.index, pd.DatetimeIndex):
        return f"{len(table):,} dates {_format_date_range(table.index)}."
    if isinstance(table, pd.Series):
        return f"{len(table):,} assets."
    columns = f"{table.shape[1]:,} columns ({format_list(table.columns, 5)})"
    if not isinstance(table.index, pd.DatetimeIndex):
        return f"{len(table):,} rows and {columns}."
    missing_count = int(table.isna().to_numpy().sum())
    missing_clause = f", with {missing_count:,} empty cells" if missing_count else ""
    return f"{len(table):,} dates {_format_date_range(table.index)}, and {columns}{missing_clause}."


def _format_date_range(dates: pd.Index) -> str:
    first_date, last_date = pd.DatetimeIndex(dates)[[0, -1]].strftime("%d %B %Y")
    return f"from {first_date} to {last_date}"


def _build_views_section(result: CheckResult) -> list[Block]:
    lines = [
        f"{label}: {_describe_view(label, matrix, result.market)}"
        for label, matrix in result.views[:MAX_ROW_COUNT]
    ]
    if (omitted_count := len(result.views) - MAX_ROW_COUNT) > 0:
        lines.append(f"and {omitted_count:,} more.")
    blocks: list[Block] = ["Views", NotesBlock(lines)] if lines else []
    if posterior := result.posterior:
        blocks += [build_view_table(posterior._core.summaries), NotesBlock(posterior.notes)]
    return blocks


def _describe_view(label: str, matrix: ViewMatrix, market: Market | None) -> str:
    """Return the only view of `matrix` in the standard form, and as a portfolio's return."""
    if market is None:
        # The equilibrium, risk-free rate and weights of a placeholder market are arbitrary.
        return "understood."
    view = matrix.views[0]
    line = view.kind.describe(view, matrix.picks, matrix.targets, market._core.universe.names)
    if not view.risk and (
        bases := describe_bases(view, view.sign * float(matrix.targets[0]) + view.offset)
    ):
        line += f" That is {bases}."
    standard_form = view.kind.restate(market._core.symbols)
    if standard_form in (None, label):
        return line
    confidence = split_confidence(view.view.text)[1]
    confidence_clause = f", at a confidence of {confidence}" if confidence else ""
    return f"read as “{standard_form}”{confidence_clause}. {line}"


def _build_account_section(result: CheckResult) -> list[Block]:
    if result.account_trades is not None:
        return ["Accounts", NotesBlock([format_accounts_headline(result.account_trades._core)])]
    if result.account is None:
        return []
    account, unit = result.account.account, result.account.unit
    value_clause = "" if unit == "weight" else f", worth {account.value:,.2f} in all"
    headline = (
        f"{account._core.holding_count:,} holdings and "
        f"{format_percent(account.cash / account.value)} in cash{value_clause}. "
        f"Trades are in {unit}."
    )
    return ["Account", NotesBlock([headline, *result.account.notes])]


def _build_mandate_section(result: CheckResult, checked: CheckedMandate) -> list[Block]:
    name, mandate, constraints = checked
    lines = [
        constraint.describe_for_check(has_benchmark=result.market is not None)
        for constraint in constraints
    ]
    if mandate.cost:
        cost = "by asset" if isinstance(mandate.cost, dict) else f"of {1e4 * mandate.cost:g}bp"
        lines.append(f"a cost {cost} on each trade, spread over {mandate.holding_years:g} year(s)")
    lines += describe_extra_costs(mandate)
    if mandate.benchmark:
        weights = (f"{asset} {format_percent(value)}" for asset, value in mandate.benchmark.items())
        lines.insert(0, f"own benchmark: {format_list(weights, 12)}")
    return [f"Mandate {name}" if name else "Mandate", NotesBlock(lines or ["unconstrained"])]


def _build_risk_section(result: CheckResult) -> list[Block]:
    return [] if result.risk is None else ["Risk", NotesBlock(result.risk.describe_settings())]


def _build_backtest_section(result: CheckResult) -> list[Block]:
    if result.backtest is None:
        return []
    dates = result.backtest.weights.index
    lines = [
        f"{len(dates):,} rebalances {_format_date_range(dates)}.",
        "This spec is for bl backtest alone: it has no benchmark or no holdings for today.",
    ]
    return ["Backtest", NotesBlock([*lines, *result.backtest.notes])]

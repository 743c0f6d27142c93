"""The files that ``bl run --out`` and ``bl backtest --out`` write."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from blacklitterman.analysis.comparison import Comparison
from blacklitterman.analysis.model_portfolios import Portfolios, get_shared_posterior
from blacklitterman.backtesting.result import Backtest
from blacklitterman.backtesting.tables import TABLE_BUILDERS
from blacklitterman.config.risk_loader import run_risk_analyses, run_risk_analysis
from blacklitterman.config.spec import Spec
from blacklitterman.io.atomic import write_files
from blacklitterman.io.checksums import add_html_checksums, validate_replaceable
from blacklitterman.io.paths import format_relative_path
from blacklitterman.io.writers import encode_csv, encode_workbook
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.account_sheets import build_account_sheets
from blacklitterman.reporting.html.allocation_report import (
    create_robustness_analysis,
    format_title,
    render_allocation_report,
)
from blacklitterman.reporting.html.backtest_report import render_backtest_report
from blacklitterman.reporting.html.model_portfolio_report import render_model_portfolio_report
from blacklitterman.reporting.plots.theme import PORTFOLIO
from blacklitterman.reporting.workbook import build_mandate_sheets, build_sheets
from blacklitterman.runs.account_serialization import build_orders_frame, serialize_accounts
from blacklitterman.runs.arrays import extract_arrays
from blacklitterman.runs.loading import STATE_FILE_NAME
from blacklitterman.runs.manifest import build_manifest, serialize_decision
from blacklitterman.runs.review_serialization import serialize_previous_run
from blacklitterman.runs.serialization import (
    Record,
    build_mandate_weights_frame,
    build_trades_frame,
    build_weights_frame,
)
from blacklitterman.runs.state import serialize_state
from blacklitterman.trading.batch import AccountTrades
from blacklitterman.trading.trades import Trades

# These names differ from those of ``bl run --out``, so one directory can hold both.
_BACKTEST_REPORT_NAME = "backtest.html"
_BACKTEST_TABLE_NAMES = [f"backtest_{name}.csv" for name in (*TABLE_BUILDERS, "sweep")]


def write_run(
    spec: Spec,
    portfolio: Portfolio,
    trades: Trades | None,
    output_directory: Path,
    *,
    comparison: Comparison | None = None,
    force: bool = False,
) -> None:
    """Write six files atomically. All are always written, so that no stale file remains."""
    analysis, notes = create_robustness_analysis(spec, portfolio), spec.notes()
    risk = run_risk_analysis(spec, portfolio)
    files = {
        "report.html": add_html_checksums(
            render_allocation_report(analysis, format_title(spec), trades, notes, risk, comparison)
        ),
        "workbook.xlsx": encode_workbook(
            build_sheets(analysis, trades, notes, risk, comparison), PORTFOLIO
        ),
        "weights.csv": encode_csv(build_weights_frame(portfolio)),
        "trades.csv": encode_csv(build_trades_frame(trades)),
    }
    record: Record = {"seed": analysis.seed, "draws": analysis.draw_count}
    record |= serialize_decision(spec, portfolio, trades, risk)
    record |= serialize_previous_run(comparison)
    record["state"] = serialize_state(portfolio.posterior, trades)
    _write_run_files(spec, record, files, output_directory, force=force)


def write_mandate_runs(
    spec: Spec,
    portfolios: Portfolios,
    output_directory: Path,
    *,
    accounts: AccountTrades | None = None,
    comparisons: Mapping[str, Comparison] | None = None,
    force: bool = False,
) -> None:
    """Write the files of `write_run` for several mandates."""
    risks = run_risk_analyses(spec, portfolios)
    html = render_model_portfolio_report(
        portfolios, format_title(spec), spec.notes(), risks, accounts, comparisons
    )
    files = {
        "report.html": add_html_checksums(html),
        "workbook.xlsx": encode_workbook(
            [
                *build_account_sheets(accounts),
                *build_mandate_sheets(portfolios, spec.notes(), risks),
            ],
            PORTFOLIO,
        ),
        "weights.csv": encode_csv(build_mandate_weights_frame(portfolios)),
        "trades.csv": encode_csv(
            build_orders_frame(accounts) if accounts else build_trades_frame(None)
        ),
    }
    decisions = {
        name: serialize_decision(spec, item, None, risks.get(name))
        for name, item in portfolios.items()
    }
    for name, comparison in (comparisons or {}).items():
        decisions[name] |= serialize_previous_run(comparison)
    state = serialize_state(get_shared_posterior(portfolios), None)
    record = {"mandates": decisions, "state": state} | serialize_accounts(accounts)
    _write_run_files(spec, record, files, output_directory, force=force)


def _write_run_files(
    spec: Spec, record: Record, files: dict[str, bytes], output_directory: Path, *, force: bool
) -> None:
    record["state"], files[STATE_FILE_NAME] = extract_arrays(record["state"])
    record["input_directory"] = format_relative_path(spec._core.path.parent, Path(output_directory))
    files["run.json"] = build_manifest(spec, record, files)
    if not force:
        validate_replaceable(Path(output_directory), files, "run.json", "--force", spec.files)
    write_files(Path(output_directory), files, inputs=spec.files)


def write_backtest(
    spec: Spec,
    result: Backtest,
    runs: pd.DataFrame | None,
    output_directory: Path,
    *,
    force: bool = False,
) -> None:
    """Write the output of ``bl backtest --out`` atomically. `runs` is the result of a sweep."""
    tables = [
        *(build_table(result) for build_table in TABLE_BUILDERS.values()),
        # Always written, so that the file of an earlier sweep cannot be mistaken for this one's.
        pd.DataFrame() if runs is None else runs,
    ]
    files = dict(zip(_BACKTEST_TABLE_NAMES, map(encode_csv, tables), strict=True))
    html = render_backtest_report(result, runs, spec._core.path.name)
    files[_BACKTEST_REPORT_NAME] = add_html_checksums(html, files)
    if not force:
        validate_backtest_directory(spec, output_directory)
    write_files(output_directory, files, inputs=spec.files)


def validate_backtest_directory(spec: Spec, output_directory: Path) -> None:
    """Raise InputError if `write_backtest` would overwrite anything but unmodified output."""
    names = [*_BACKTEST_TABLE_NAMES, _BACKTEST_REPORT_NAME]
    validate_replaceable(output_directory, names, _BACKTEST_REPORT_NAME, "--force", spec.files)

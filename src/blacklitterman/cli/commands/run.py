"""The ``bl run`` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blacklitterman.cli.commands.review import PreviousOption, PreviousRun
from blacklitterman.cli.commands.stored_run import InputsOption
from blacklitterman.cli.console import (
    ForceOption,
    JsonOption,
    MandateOption,
    SpecPath,
    load_spec,
    print_output,
)
from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import NotesBlock
from blacklitterman.formatting.renderers import render_text

if TYPE_CHECKING:
    from blacklitterman.config.spec import Spec


def run_spec(
    path: SpecPath,
    mandate_name: MandateOption = None,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="DIR", help="Also write the report, the workbook and the CSV files."
        ),
    ] = None,
    force: ForceOption = False,
    previous_directory: PreviousOption = None,
    input_directory: InputsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a spec's portfolio, and any trades."""
    from blacklitterman.config.risk_loader import run_risk_analysis

    spec = load_spec(path, mandate_name)
    previous = None
    if previous_directory is not None:
        previous = PreviousRun(previous_directory, input_directory or path.parent)
    if spec.mandate_names:
        _run_mandates(spec, output_directory, previous, force=force, as_json=as_json)
        return
    portfolio = spec.run()
    trades, risk = spec.trades(portfolio), run_risk_analysis(spec, portfolio)
    comparison = previous.compare_portfolio(portfolio, mandate_name) if previous else None
    if output_directory is not None:
        from blacklitterman.reporting.export import write_run

        write_run(spec, portfolio, trades, output_directory, comparison=comparison, force=force)
    if as_json:
        from blacklitterman.runs.review_serialization import serialize_previous_run
        from blacklitterman.runs.risk_serialization import serialize_risk
        from blacklitterman.runs.serialization import encode_json, serialize_run

        record = serialize_run(portfolio, trades, spec.notes()) | serialize_risk(risk)
        print_output(encode_json(record | serialize_previous_run(comparison)))
        return
    from blacklitterman.analysis.explanation import explain

    print_output(
        portfolio,
        render_text([NotesBlock(spec.notes())]),
        explain(portfolio).brief(),
        f"Since the previous run:\n{comparison}" if comparison else "",
        risk or "",
        trades or "",
        _format_confirmation(output_directory),
    )


def _run_mandates(
    spec: Spec,
    output_directory: Path | None,
    previous: PreviousRun | None,
    *,
    force: bool,
    as_json: bool,
) -> None:
    from blacklitterman.analysis.model_portfolios import build_model_portfolio_blocks
    from blacklitterman.analysis.risk_comparison import build_risk_comparison
    from blacklitterman.config.risk_loader import run_risk_analyses
    from blacklitterman.runs.account_serialization import serialize_accounts
    from blacklitterman.runs.review_serialization import serialize_previous_run
    from blacklitterman.runs.risk_serialization import serialize_risk
    from blacklitterman.runs.serialization import encode_json, serialize_mandate_runs
    from blacklitterman.trading.batch_summary import describe_errors

    portfolios = spec.run_mandates()
    comparisons = previous.compare_mandates(portfolios) if previous else {}
    risks, accounts = run_risk_analyses(spec, portfolios), spec.rebalance_accounts(portfolios)
    if output_directory is not None:
        from blacklitterman.reporting.export import write_mandate_runs

        write_mandate_runs(
            spec,
            portfolios,
            output_directory,
            accounts=accounts,
            comparisons=comparisons,
            force=force,
        )
    if as_json:
        record = serialize_mandate_runs(portfolios, spec.notes())
        for name, comparison in comparisons.items():
            record["mandates"][name] |= serialize_previous_run(comparison)
        for name, risk in risks.items():
            record["mandates"][name] |= serialize_risk(risk)
        print_output(encode_json(record | serialize_accounts(accounts)))
    else:
        details = "its reasons" if accounts else "its reasons and any trades"
        print_output(
            render_text(build_model_portfolio_blocks(portfolios, spec.notes())),
            *(f"{name}, since the previous run:\n{item}" for name, item in comparisons.items()),
            render_text(build_risk_comparison(risks)),
            accounts or "",
            f"For one portfolio in full, with {details}, add --mandate NAME.",
            _format_confirmation(output_directory),
        )
    if accounts and accounts.errors:
        raise InputError(describe_errors(accounts._core), "account")


def _format_confirmation(output_directory: Path | None) -> str:
    return f"Wrote the report and its files to {output_directory}." if output_directory else ""

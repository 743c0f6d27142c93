"""The ``bl backtest`` command."""

from pathlib import Path
from typing import Annotated

import typer

from blacklitterman.cli.console import (
    ForceOption,
    JsonOption,
    MandateOption,
    SpecPath,
    load_spec,
    print_output,
)


def backtest_spec(
    path: SpecPath,
    mandate_name: MandateOption = None,
    output_directory: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Also write a report and CSV files.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Use N processes.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")
    ] = None,
) -> None:
    """Backtest a spec's dated views on its price history, and run its parameter sweep, if any."""
    from blacklitterman.backtesting.api import backtest
    from blacklitterman.backtesting.parameter_sweep import sweep
    from blacklitterman.config.backtest_loader import build_backtest_arguments
    from blacklitterman.formatting.blocks import NotesBlock
    from blacklitterman.formatting.renderers import render_text
    from blacklitterman.parallel.executors import open_executor
    from blacklitterman.reporting.export import validate_backtest_directory, write_backtest
    from blacklitterman.reporting.html.backtest_report import build_sweep_table
    from blacklitterman.runs.serialization import encode_json, serialize_backtest

    spec = load_spec(path, mandate_name)
    sweep_axes = spec.settings.backtest.sweep
    arguments, options = build_backtest_arguments(spec)
    if output_directory is not None and not force:
        # Fail before the computation, which can take minutes.
        validate_backtest_directory(spec, output_directory)
    with open_executor(workers, scheduler) as executor, spec._core.locate_errors():
        result = backtest(*arguments, executor=executor, **options)
        sweep_results = (
            None
            if sweep_axes is None
            else sweep(*arguments, over=sweep_axes, executor=executor, **options)
        )
    if output_directory is not None:
        write_backtest(spec, result, sweep_results, output_directory, force=force)
    if as_json:
        print_output(encode_json(serialize_backtest(result, sweep_results, spec.notes())))
        return
    sweep_blocks = [] if sweep_results is None else [build_sweep_table(sweep_results)]
    confirmation = (
        "" if output_directory is None else f"Wrote the report and its files to {output_directory}."
    )
    print_output(result, render_text([NotesBlock(spec.notes()), *sweep_blocks]), confirmation)

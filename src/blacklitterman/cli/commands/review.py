"""The commands ``bl compare`` and ``bl review``, and the option ``bl run --previous``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from blacklitterman.cli.commands.stored_run import InputsOption, RunPath
from blacklitterman.cli.console import JsonOption, MandateOption, print_output
from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.phrases import format_list

if TYPE_CHECKING:
    from blacklitterman.analysis.comparison import Comparison
    from blacklitterman.analysis.review import PerformanceReview
    from blacklitterman.optimization.portfolio import Portfolio
    from blacklitterman.runs.run import Run
    from blacklitterman.runs.serialization import Record

PreviousOption = Annotated[
    Path | None,
    typer.Option("--previous", metavar="DIR", help="Also explain the change since this run."),
]
ReportOption = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", help="Also write an HTML report.")
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite a FILE that is not an unmodified report.")
]


class PreviousRun(NamedTuple):
    """The run that ``--previous`` names. A run of version 0.1.0 reads `input_directory`."""

    directory: Path
    input_directory: Path

    def compare_portfolio(self, portfolio: Portfolio, mandate_name: str | None) -> Comparison:
        """Return the change from this run to `portfolio`."""
        from blacklitterman.analysis.comparison import compare_portfolios

        run = _load_previous_run(self.directory, mandate_name, self.input_directory)
        return compare_portfolios(run.portfolio, portfolio)

    def compare_mandates(self, portfolios: Mapping[str, Portfolio]) -> dict[str, Comparison]:
        """Return the change of each mandate that this run also has."""
        from blacklitterman.runs.run import load_run

        previous_names = load_run(self.directory).mandate_names
        if not (names := [name for name in portfolios if name in previous_names]):
            raise InputError(
                f"the previous run has none of the mandates {format_list(portfolios)}. Select one "
                "with --mandate NAME, or use bl compare.",
                Location(file=str(self.directory)),
            )
        return {name: self.compare_portfolio(portfolios[name], name) for name in names}


def compare_runs(
    old_directory: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier run.")],
    new_directory: Annotated[Path, typer.Argument(metavar="NEW", help="The later run.")],
    mandate_name: MandateOption = None,
    input_directories: Annotated[
        list[Path] | None,
        typer.Option(
            "--inputs", metavar="DIR", help="The directory of both specs, or twice: OLD's, NEW's."
        ),
    ] = None,
    report_path: ReportOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Explain the change in weights between two stored runs."""
    from blacklitterman.analysis.comparison import compare_portfolios
    from blacklitterman.runs.review_serialization import serialize_comparison
    from blacklitterman.runs.run import load_run

    inputs: Sequence[Path | None] = input_directories or (None,)
    if len(inputs) > 2:
        raise InputError(f"is given {len(inputs)} times; the maximum is 2.", "--inputs")
    old = _load_previous_run(old_directory, mandate_name, inputs[0])
    new = load_run(new_directory, mandate=mandate_name, inputs=inputs[-1])
    comparison = compare_portfolios(old.portfolio, new.portfolio)
    record = serialize_comparison(comparison) if as_json else None
    _print_result(comparison, record, report_path, force=force)


def review_run(
    directory: RunPath,
    price_paths: Annotated[
        list[Path],
        typer.Option("--prices", metavar="FILE", help="Adjusted closes. It can be repeated."),
    ],
    start: Annotated[
        str | None, typer.Option(metavar="DATE", help="The default is the run's last price.")
    ] = None,
    end: Annotated[
        str | None, typer.Option(metavar="DATE", help="The default is the last date of the prices.")
    ] = None,
    fx_paths: Annotated[
        list[Path] | None,
        typer.Option("--fx", metavar="FILE", help="Exchange rates, for a run in a base currency."),
    ] = None,
    currency: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The currency of all prices, if not that of the run's."),
    ] = None,
    mandate_name: MandateOption = None,
    input_directory: InputsOption = None,
    report_path: ReportOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure what a stored run's weights earned, by view, asset, group and factor."""
    from blacklitterman.analysis.review import review_performance
    from blacklitterman.io.rates import read_exchange_rates
    from blacklitterman.io.time_series import read_prices
    from blacklitterman.runs.review_serialization import serialize_review
    from blacklitterman.runs.run import load_run

    review = review_performance(
        load_run(directory, mandate=mandate_name, inputs=input_directory).portfolio,
        read_prices(price_paths),
        start=start,
        end=end,
        fx=read_exchange_rates(fx_paths) if fx_paths else None,
        currencies=currency,
    )
    _print_result(review, serialize_review(review) if as_json else None, report_path, force=force)


def _load_previous_run(directory: Path, mandate_name: str | None, inputs: Path | None) -> Run:
    """Return the run. `mandate_name` does not apply to one without named mandates."""
    from blacklitterman.runs.run import load_run

    run = load_run(directory, inputs=inputs)
    if mandate_name is None or not run.mandate_names:
        return run
    return load_run(directory, mandate=mandate_name, inputs=inputs)


def _print_result(
    result: Comparison | PerformanceReview, record: Record | None, path: Path | None, *, force: bool
) -> None:
    """Write any report to `path`, and print `record` as JSON, or else `result`."""
    from blacklitterman.runs.serialization import encode_json

    if path is not None:
        from blacklitterman.io.checksums import validate_replaceable
        from blacklitterman.reporting.html.allocation_report import write_report

        if not force:
            validate_replaceable(path.parent, [path.name], "run.json", "--force")
        write_report(result, path, force=True)
    if record is None:
        print_output(result, f"Wrote the report to {path}." if path else "")
    else:
        print_output(encode_json(record))

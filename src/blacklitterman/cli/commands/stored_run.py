"""The commands ``bl show`` and ``bl verify``."""

from pathlib import Path
from typing import Annotated

import typer

from blacklitterman.cli.console import JsonOption, MandateOption, print_output

RunPath = Annotated[Path, typer.Argument(metavar="DIR", help="A directory from bl run --out.")]
InputsOption = Annotated[
    Path | None, typer.Option("--inputs", metavar="DIR", help="The directory of the run's spec.")
]


def show_run(
    directory: RunPath, mandate_name: MandateOption = None, as_json: JsonOption = False
) -> None:
    """Print a stored run, without its input files."""
    from blacklitterman.runs.run import load_run
    from blacklitterman.runs.serialization import encode_json, serialize_stored_run

    run = load_run(directory, mandate=mandate_name)
    print_output(encode_json(serialize_stored_run(run)) if as_json else run)


def verify_run(
    directory: RunPath, input_directory: InputsOption = None, as_json: JsonOption = False
) -> None:
    """Check a stored run's files, and solve it again. The exit code is 1 for any difference."""
    from blacklitterman.runs.run import load_run
    from blacklitterman.runs.serialization import encode_json, serialize_verification

    result = load_run(directory, inputs=input_directory).verify()
    print_output(encode_json(serialize_verification(result)) if as_json else result)
    if not result.is_intact:
        raise typer.Exit(1)

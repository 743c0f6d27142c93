"""The spec argument, console output and exit codes that the commands share."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from blacklitterman.errors import Error, InfeasibleError, SolverError
from blacklitterman.formatting.blocks import replace_control_characters

if TYPE_CHECKING:
    from blacklitterman.config.spec import Spec

SpecPath = Annotated[Path, typer.Argument(metavar="SPEC", help="A spec file, in TOML.")]
MandateOption = Annotated[
    str | None, typer.Option("--mandate", metavar="NAME", help="Use only [mandates.NAME].")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only one JSON object.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite files in DIR that are not unmodified output.")
]

# The shell's code for a process that SIGPIPE ends.
_BROKEN_PIPE_EXIT_CODE = 141


def print_output(*parts: object, error: bool = False) -> None:
    """Print the nonempty `parts` as paragraphs without control characters, to stderr if `error`."""
    lines = "\n\n".join(filter(None, map(str, parts))).split("\n")
    stream = sys.stderr if error else sys.stdout
    if stream is None:  # The descriptor was closed before the process started.
        return
    encoding = stream.encoding or "utf-8"
    text = "\n".join(map(replace_control_characters, lines))
    try:
        print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except OSError as write_error:
        discard_output(stream)
        if error:
            return
        if isinstance(write_error, BrokenPipeError):
            sys.exit(_BROKEN_PIPE_EXIT_CODE)
        raise Error(
            f"cannot write to standard output ({write_error.strerror}). Redirect it elsewhere."
        ) from None


def discard_output(stream: TextIO) -> None:
    """Redirect `stream` to the null device, so that flushing it at exit cannot fail again."""
    with suppress(OSError), open(os.devnull, "wb") as null_device:  # noqa: PTH123
        os.dup2(null_device.fileno(), stream.fileno())


def get_exit_code(error: Error) -> int:
    """Return 2 for invalid input, 3 for an infeasible mandate, and 4 for a solver failure."""
    return 3 if isinstance(error, InfeasibleError) else 4 if isinstance(error, SolverError) else 2


def load_spec(path: Path, mandate_name: str | None) -> Spec:
    """Return the spec at `path`, with the mandate that ``--mandate`` selects."""
    from blacklitterman.config.spec import load

    spec = load(path)
    return spec if mandate_name is None else spec.select_mandate(mandate_name)

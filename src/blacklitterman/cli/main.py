"""The entry point of ``bl``."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Annotated

import typer

from blacklitterman.cli.commands.backtest import backtest_spec
from blacklitterman.cli.commands.check import check_spec
from blacklitterman.cli.commands.demo import run_demo
from blacklitterman.cli.commands.init import init_spec
from blacklitterman.cli.commands.review import compare_runs, review_run
from blacklitterman.cli.commands.run import run_spec
from blacklitterman.cli.commands.sample import sample_spec
from blacklitterman.cli.commands.serve import serve_spec
from blacklitterman.cli.commands.stored_run import show_run, verify_run
from blacklitterman.cli.console import discard_output, get_exit_code, print_output
from blacklitterman.errors import Error

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run_demo,
    "init": init_spec,
    "check": check_spec,
    "run": run_spec,
    "show": show_run,
    "verify": verify_run,
    "compare": compare_runs,
    "review": review_run,
    "sample": sample_spec,
    "backtest": backtest_spec,
    "serve": serve_spec,
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name, command in COMMANDS.items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_output(f"blacklitterman {metadata.version('blacklitterman')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Black-Litterman allocation: a benchmark and a few views in, an explained portfolio out."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. An `Error` is printed without a traceback."""
    # Skip the garbage collection at exit: with pandas loaded, it takes a quarter of a short run.
    atexit.register(gc.freeze)
    try:
        app(arguments, prog_name="bl")
    except Error as error:
        print_output(f"Error: {error}", error=True)
        sys.exit(get_exit_code(error))
    except MemoryError:
        print_output("Error: out of memory. Use fewer assets, draws or workers.", error=True)
        sys.exit(2)
    except OSError as error:
        # Typer prints --help itself, so a full standard output is also reported here.
        if sys.stdout is not None:
            discard_output(sys.stdout)
        print_output(f"Error: an operating system call failed: {error}", error=True)
        sys.exit(2)

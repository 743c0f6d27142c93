"""The ``bl init`` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from blacklitterman.cli.console import print_output
from blacklitterman.errors import InputError, Message, Setting, format_toml_setting
from blacklitterman.formatting.blocks import Block, NotesBlock
from blacklitterman.formatting.phrases import format_list
from blacklitterman.formatting.renderers import render_text


def init_spec(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="FILES...",
            help="Price files or directories, with an optional list of holdings; or the tickers.",
        ),
    ],
    tickers: Annotated[
        bool, typer.Option("--tickers", help="Download these tickers from Yahoo, once.")
    ] = False,
    years: Annotated[int, typer.Option(min=1, max=99, help="Years of history to download.")] = 10,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path(),
    holdings: Annotated[
        str | None, typer.Option(metavar="FILE", help="An account's positions.")
    ] = None,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="The account, if the holdings have several.")
    ] = None,
    universe: Annotated[
        str | None, typer.Option(metavar="FILE", help="A benchmark, such as a fund's holdings.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=HEADING", help="A heading of the holdings or the universe."),
    ] = None,
    price_column: Annotated[str | None, typer.Option(help="The price column's heading.")] = None,
    date_order: Annotated[str | None, typer.Option(help="day-first or month-first.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,")] = None,
) -> None:
    """Write a commented spec and a universe. Nothing is overwritten."""
    from blacklitterman.cli import scaffold

    options = {"price_column": price_column, "date_order": date_order, "decimal": decimal}
    columns = _parse_columns(column or [])
    position_files = scaffold.PositionFiles(holdings, universe, account, columns)
    try:
        if tickers:
            result = scaffold.scaffold_from_tickers(sources, out, years, position_files)
        else:
            reader_options = {key: value for key, value in options.items() if value}
            result = scaffold.scaffold_from_files(sources, out, reader_options, position_files)
    except InputError as error:
        error.message = Message(error.message, formatter=_format_option)
        raise
    universe_path = out / scaffold.UNIVERSE_FILE_NAME
    spec_argument = shlex.quote(str(out / scaffold.SPEC_FILE_NAME))
    if result.benchmark_source and universe_path in result.written_paths:
        next_step = (
            f"The benchmark in {universe_path} is the current mix of {result.benchmark_source}. "
            "Replace it with your target mix if you have one."
        )
    elif result.benchmark_source:
        next_step = f"The spec takes its benchmark from {result.benchmark_source}."
    elif universe_path in result.written_paths:
        next_step = (
            f"Give each asset a weight in {universe_path}: market caps for stocks, "
            "or your target mix for funds."
        )
    else:
        next_step = f"The spec takes its benchmark from {universe_path}, which was there already."
    blocks: list[Block] = [
        f"Wrote {format_list(result.written_paths)}.",
        NotesBlock(result.notes),
        next_step,
    ]
    print_output(render_text(blocks), f"Then: bl check {spec_argument}")


def _parse_columns(entries: list[str]) -> dict[str, str]:
    pairs = [entry.partition("=")[::2] for entry in entries]
    if invalid_entries := [
        entry for entry, pair in zip(entries, pairs, strict=True) if not all(pair)
    ]:
        message = f"must be ROLE=HEADING, such as shares=Aantal; received {invalid_entries[0]!r}."
        raise InputError(message, "--column")
    return {role.strip(): heading for role, heading in pairs}


def _format_option(setting: Setting) -> str:
    """Return a reader's suggested setting as the options of this command."""
    if setting.name == "name":
        return f"--account {shlex.quote(str(setting.value))}"
    if setting.name == "columns" and isinstance(setting.value, dict):
        if setting.value.keys() == {"price"}:
            return f"--price-column {shlex.quote(setting.value['price'])}"
        return " ".join(f"--column {shlex.quote('='.join(item))}" for item in setting.value.items())
    return format_toml_setting(setting)

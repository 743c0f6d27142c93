"""Generation of a commented spec and a universe file for ``bl init``."""

import csv
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from blacklitterman.errors import InputError, Location, Setting, format_toml_setting
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.phrases import format_list, format_subject
from blacklitterman.io.classification import classify_file
from blacklitterman.io.holdings import Holdings, read_holdings
from blacklitterman.io.paths import format_relative_path
from blacklitterman.io.series_files import expand_paths
from blacklitterman.io.time_series import read_prices
from blacklitterman.io.universe import read_universe
from blacklitterman.io.writers import escape_formula
from blacklitterman.io.yahoo import download_prices
from blacklitterman.validation.label_matching import match_labels

SPEC_FILE_NAME, UNIVERSE_FILE_NAME, PRICES_FILE_NAME = "spec.toml", "universe.csv", "prices.csv"

_SPEC_TEMPLATE = """\
# {first_step} your views below, and then:
#   bl check spec.toml    restates everything as it was understood
#   bl run spec.toml      prints the portfolio

[market]
{market_settings}
# The benchmark, which is what you hold when you have no views. Give each asset a weight on any
# scale, and delete the rows that you do not want. For single stocks, use market caps.
# If you own funds, use your target mix (say 60 and 40), not the size of each fund.
{universe_settings}
# risk_free = "4%"     # what cash earns a year; a view of a total return needs it
# premium = "5%"       # the benchmark's return over cash; by default 0.35 times its volatility
# window = "5y"        # use only this much of the history

# One block for each view. Returns are annual. With no views, the portfolio is the benchmark.
# [[views]]
# {first_view}
# confidence = "50%"   # 0 ignores the view, and 100% makes it hold
#
# [[views]]
# {second_view}

[mandate]
# The portfolio is long-only and fully invested. Ordinary views can empty a large holding,
# so this keeps each weight within 10 points of the benchmark's.
max_active = "10%"
# max_weight = "35%"
# tracking_error = "3%"
# {limits}

# To get the trades, list what you hold: asset with shares and price, or with value.
{account_table}"""
_BLANK_ACCOUNT_TABLE = '# [account]\n# holdings = "holdings.csv"\n# cash = 0\n'


@dataclass(frozen=True)
class PositionFiles:
    """The lists of positions that a new spec refers to, and the settings that read them."""

    holdings: str | None = None
    universe: str | None = None
    account_name: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The headings of `holdings` if that is set, and otherwise of `universe`."""


@dataclass(frozen=True)
class Scaffold:
    """The result of writing a new spec."""

    written_paths: list[Path]
    notes: list[str]
    benchmark_source: str | None
    """The file that the benchmark's weights come from, or None if they must be filled in."""


def scaffold_from_files(
    files: Sequence[str],
    output_directory: Path,
    reader_options: Mapping[str, Any],
    position_files: PositionFiles,
) -> Scaffold:
    """Write a spec for `files`: prices and, optionally, an account's or a fund's holdings."""
    _reject_existing_files(output_directory, SPEC_FILE_NAME)
    files, position_files = _separate_position_files(files, position_files)
    prices = read_prices(files, **reader_options)
    if any(Path(file).resolve() == output_directory.resolve() for file in files):
        # List the price files explicitly, because the universe file is written to this directory.
        files = [str(file) for _, file in expand_paths(files)]
    paths = [format_relative_path(file, output_directory) for file in files]
    market_settings = {"prices": paths[0] if len(paths) == 1 else paths, **reader_options}
    return _write_spec(output_directory, market_settings, prices, position_files, {})


def scaffold_from_tickers(
    tickers: Sequence[str], output_directory: Path, years: int, position_files: PositionFiles
) -> Scaffold:
    """Download adjusted closes, and write them with a spec."""
    _reject_existing_files(output_directory, SPEC_FILE_NAME, PRICES_FILE_NAME)
    prices = download_prices(tickers, years)
    text = prices.rename(columns=escape_formula).to_csv(lineterminator="\n", float_format="%.8g")
    settings, contents = {"prices": PRICES_FILE_NAME}, {PRICES_FILE_NAME: text}
    return _write_spec(output_directory, settings, prices, position_files, contents)


def _separate_position_files(
    files: Sequence[str], position_files: PositionFiles
) -> tuple[list[str], PositionFiles]:
    """Return the price files among `files`, and `position_files` with the others added."""
    price_files = []
    for file in files:
        kind = classify_file(file) if len(files) > 1 else "prices"
        if kind == "prices":
            price_files.append(file)
        elif other_file := getattr(position_files, kind):
            raise InputError(
                f"this file and {other_file} both look like the {kind}. Pass an account's "
                "positions with --holdings, and a benchmark with --universe.",
                Location(file=file),
            )
        else:
            position_files = replace(position_files, **{kind: file})  # type: ignore[arg-type]
    return price_files, position_files


def _write_spec(
    output_directory: Path,
    market_settings: Mapping[str, Any],
    prices: pd.DataFrame,
    files: PositionFiles,
    contents: Mapping[str, str],
) -> Scaffold:
    """Read `files`, and write the spec and the universe file together with `contents`."""
    if (files.account_name and not files.holdings) or (
        files.columns and not (files.holdings or files.universe)
    ):
        raise InputError("--account and --column apply to a list of positions. Set --holdings.")
    assets, notes = list(prices.columns), list(prices.attrs.get("notes", ()))
    decimal = market_settings.get("decimal")
    universe_settings: dict[str, Any] = {"universe": UNIVERSE_FILE_NAME}
    weights, source = dict.fromkeys(assets, ""), files.universe
    if files.universe:
        columns = {} if files.holdings else dict(files.columns)
        universe = read_universe(files.universe, columns=columns, decimal=decimal)
        universe_settings = {"universe": format_relative_path(files.universe, output_directory)}
        universe_settings |= {"columns": columns} if columns else {}
        notes += universe.attrs["notes"]
        assets, excluded_assets = _split_by_history(universe.index, prices, files.universe)
        if excluded_assets:
            universe_settings["exclude"] = excluded_assets
            excluded_weight = format_percent(universe["weight"][excluded_assets].sum())
            notes.append(
                f"{format_subject(excluded_assets)} not in the prices, so the spec excludes "
                f"{excluded_weight} of {files.universe}."
            )
    account_table = _BLANK_ACCOUNT_TABLE
    if files.holdings:
        holdings = read_holdings(
            files.holdings, assets, name=files.account_name, columns=files.columns, decimal=decimal
        )
        notes += holdings.notes
        if not files.universe and not (output_directory / UNIVERSE_FILE_NAME).exists():
            weights, source = (
                _compute_current_weights(holdings, prices, files.holdings),
                files.holdings,
            )
            assets = list(weights)
        account_table = _render_account_table(files, holdings, assets, output_directory, notes)
    spec = _render_spec(market_settings, universe_settings, assets, account_table, source is None)
    contents = {**contents, SPEC_FILE_NAME: spec}
    if not files.universe:
        contents[UNIVERSE_FILE_NAME] = _render_universe(weights)
    return Scaffold(_write_new_files(output_directory, contents), notes, source)


def _split_by_history(
    names: pd.Index, prices: pd.DataFrame, file: str
) -> tuple[list[str], list[str]]:
    """Return the `names` from `file` that have prices, and those that have none."""
    has_prices = names.isin(match_labels(prices, names, "columns").columns)
    if not has_prices.any():
        raise InputError(
            f"none of its assets ({format_list(names, 3) or 'it has only cash'}) is in the prices "
            f"({format_list(prices.columns, 3)}). Use the same names in both, or select another "
            "column of names with --column asset=HEADING.",
            Location(file=file),
        )
    return list(names[has_prices]), list(names[~has_prices])


def _compute_current_weights(holdings: Holdings, prices: pd.DataFrame, file: str) -> dict[str, str]:
    """Return the long positions that have a price history, as percentages that sum to 100."""
    table = holdings.table.loc[_split_by_history(holdings.table.index, prices, file)[0]]
    values = (table["amount"] * table.get("price", 1.0)).clip(lower=0)
    if not values.any():
        message = "the account has no long position to use as the benchmark. Set --universe."
        raise InputError(message, Location(file=file))
    return {str(asset): f"{100 * value / values.sum():.8g}" for asset, value in values.items()}


def _render_account_table(
    files: PositionFiles,
    holdings: Holdings,
    assets: Sequence[str],
    output_directory: Path,
    notes: list[str],
) -> str:
    """Return the [account] table, commented out with a note if no trades can be planned yet."""
    assert files.holdings is not None
    settings = {"holdings": format_relative_path(files.holdings, output_directory)}
    settings |= {"name": files.account_name} if files.account_name else {}
    optional_columns = {"columns": dict(files.columns)} if files.columns else {}
    text = "[account]\n" + _format_toml_lines(settings | optional_columns)
    held_assets = holdings.table.index
    if unknown_assets := list(held_assets[~held_assets.isin(assets)]):
        problem = (
            f"{format_subject(unknown_assets)} held but not in the market. Add each to the prices "
            f"and the universe, or remove it from {files.holdings}"
        )
    elif holdings.unit == "shares" and (
        unpriced_assets := [a for a in assets if a not in held_assets]
    ):
        problem = (
            f"{files.holdings} has no current price for {format_list(unpriced_assets)}. Add a row "
            "with 0 shares for each"
        )
    else:
        return text
    notes.append(f"{problem}. Then uncomment [account] in the spec to get the trades.")
    return textwrap.indent(text, "# ")


def _reject_existing_files(output_directory: Path, *names: str) -> None:
    for name in names:
        if (output_directory / name).exists():
            message = "the file already exists. Move it, or choose another directory with --out."
            raise InputError(message, Location(file=str(output_directory / name)))


def _render_spec(
    market_settings: Mapping[str, Any],
    universe_settings: Mapping[str, Any],
    assets: Sequence[str],
    account_table: str,
    is_universe_blank: bool,
) -> str:
    first_asset, last_asset = assets[0], assets[-1]
    return _SPEC_TEMPLATE.format(
        first_step="Fill in universe.csv, add" if is_universe_blank else "Add",
        universe_settings=_format_toml_lines(universe_settings),
        account_table=account_table,
        market_settings=tomli_w.dumps(market_settings),
        first_view=_format_toml_line(
            "view", f"{first_asset} beats {last_asset if len(assets) > 1 else 'cash'} by 2%"
        ),
        second_view=_format_toml_line("view", f"{last_asset} returns 4% over cash"),
        limits=_format_toml_line("limits", f"{first_asset} <= 50%").replace("= ", "= [", 1) + "]",
    )


def _render_universe(weights: Mapping[str, str]) -> str:
    universe = io.StringIO()
    rows = [
        ("asset", "weight", "sector"),
        *((escape_formula(asset), weight, "") for asset, weight in weights.items()),
    ]
    csv.writer(universe, lineterminator="\n").writerows(rows)
    # Excel decodes a CSV file as UTF-8 only if it starts with a byte order mark.
    byte_order_mark = "" if universe.getvalue().isascii() else "\ufeff"
    return byte_order_mark + universe.getvalue()


def _format_toml_lines(settings: Mapping[str, Any]) -> str:
    """Return one line per key. Unlike tomli_w, this writes a nested table inline."""
    return "".join(f"{format_toml_setting(Setting(*item))}\n" for item in settings.items())


def _format_toml_line(key: str, value: str) -> str:
    return tomli_w.dumps({key: value}).strip()


def _write_new_files(output_directory: Path, contents: Mapping[str, str]) -> list[Path]:
    """Write each file in `contents` that does not exist yet. On failure, delete those created."""
    written_paths: list[Path] = []
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            if not (output_directory / name).exists():
                with (output_directory / name).open("x", encoding="utf-8") as file:
                    written_paths.append(output_directory / name)
                    file.write(text)
    except OSError as error:
        for path in written_paths:
            path.unlink()
        message = f"cannot write to this directory ({error.strerror}). Choose another with --out."
        raise InputError(message, Location(file=str(output_directory))) from error
    return written_paths

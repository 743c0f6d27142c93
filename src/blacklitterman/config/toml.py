"""Conversion between the tables of a spec and TOML text."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from blacklitterman.config.market_loader import FILE_KEYS, MarketLoader, is_path, map_paths
from blacklitterman.config.schema import ARRAY_TABLE_NAMES, SpecSchema
from blacklitterman.errors import InputError, Location
from blacklitterman.io.formats.files import read_text
from blacklitterman.io.paths import format_relative_path

# The first pattern that matches an invalid line selects the hint.
_SYNTAX_HINTS = {
    "[“”‘’]": 'Use straight quotes (").',
    "\u00a0": "The line contains a no-break space. Retype its spaces.",
    "^```": "Remove this code fence.",
    r"\\": "Write paths with /, or in single quotes.",
    r"=\s*(True|False)": "Write true and false in lower case.",
    r"""["'\w]\s*:\s""": "Write = between a key and its value.",
    r"""=\s*[-\d.]+\s*(%|bp)|=\s*[A-Za-z]""": 'Put text and rates in quotes, like "15%".',
}
# Bounds the time that the patterns take on a very long line.
_MAX_SEARCHED_LENGTH = 500
# Keeps the quoted line within one terminal row.
_MAX_QUOTED_LENGTH = 80
# These keys also accept a list or table of paths. A table under any other key is inline data.
_MULTI_FILE_KEYS = ("prices", "returns", "caps", "fx")


def read_toml(path: Path) -> dict[str, Any]:
    """Return the unvalidated tables of the spec file at `path`."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        hint = _select_syntax_hint(error, line[:_MAX_SEARCHED_LENGTH])
        message = f"cannot parse {line[:_MAX_QUOTED_LENGTH]!r} ({error.msg.lower()}). {hint}"
        raise InputError(message, Location(path.name, f"line {error.lineno}")) from None


def format_spec(settings: SpecSchema, loader: MarketLoader, directory: Path | None) -> str:
    """Return `settings` as TOML, with paths relative to `directory`, or unchanged if it is None."""
    import tomli_w

    tables = settings.to_keywords()
    if directory is not None:
        for table, key in find_path_keys(tables):
            paths = loader.resolve_paths(table[key])
            table[key] = map_paths(paths, lambda path: format_relative_path(path, directory))
    # tomli_w would write short views as an inline array, so each is written as its own table.
    view_sections, stress_sections = (
        [
            f"[[{name}]]\n" + tomli_w.dumps({name: table}).removeprefix(f"[{name}]\n")
            for table in tables.pop(name, ())
        ]
        for name in ARRAY_TABLE_NAMES
    )
    # An empty [risk] table requests the risk contributions.
    sections = [
        tomli_w.dumps({name: table}) for name, table in tables.items() if table or name == "risk"
    ]
    return "\n".join([*sections[:1], *view_sections, *sections[1:], *stress_sections])


def find_path_keys(tables: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each table and key in `tables` whose value is a path, or a list or table of paths."""
    candidates = [(tables["market"], key) for key in FILE_KEYS]
    candidates += [(view, key) for view in tables["views"] for key in ("file", "alphas", "scores")]
    candidates += [(tables.get("account", {}), "holdings"), (tables["backtest"], "caps")]
    mandates = [tables.get("mandate", {}), *tables.get("mandates", {}).values()]
    candidates += [(mandate.get("impact", {}), "volumes") for mandate in mandates]
    candidates += [(tables.get("account", {}), "mandates")]
    for table, key in candidates:
        if key in table and (is_path(key, table[key]) or key in _MULTI_FILE_KEYS):
            yield table, key


def _select_syntax_hint(error: tomllib.TOMLDecodeError, line: str) -> str:
    # tomllib identifies a duplicate key or table only by the text of its message.
    if error.msg.startswith(("Cannot overwrite", "Cannot declare")):
        return "Define each key and table once, and start each view with [[views]]."
    hints = (hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line))
    return next(hints, "A spec is TOML, with lines like key = value.")

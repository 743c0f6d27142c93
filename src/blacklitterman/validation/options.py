"""Option declarations, from which keyword checks, defaults and the spec's schema are derived.

A set of options is a ``TypedDict`` in which each annotation carries an `Option`.
"""

import datetime
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple, cast, get_type_hints

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_suggestion


class SpecType(NamedTuple):
    """The TOML type of a spec key. `description` completes the sentence "must be ..."."""

    annotation: Any
    description: str


class Option(NamedTuple):
    """A keyword's default, and its type in a spec, or None if it is not a key of its table."""

    default: Any
    spec_type: SpecType | None


TABLE_DESCRIPTION = 'a table such as { A = "5%", "BRK.B" = "2%" }'

RATE = SpecType(float | str, 'a rate, such as 0.15 or "15%"')
NUMBER = SpecType(float, "a number, without quotes")
INTEGER = SpecType(int, "a whole number, without quotes")
BOOLEAN = SpecType(bool, "true or false, without quotes")
TEXT = SpecType(str, "text in quotes")
DATE = SpecType(datetime.date | datetime.datetime | str, "a date")
DURATION = SpecType(int | str, 'a duration such as "3y", or a count of periods')
NAMES = SpecType(list[str], 'a list of names, such as ["A", "B"]')
NAMES_OR_BOOLEAN = SpecType(list[str] | bool, 'true, or a list such as ["A", "B"]')
TABLE = SpecType(dict[str, float | str], TABLE_DESCRIPTION)
RATE_OR_TABLE = SpecType(float | str | dict[str, float | str], f"a rate, or {TABLE_DESCRIPTION}")
FILE_OR_TABLE = SpecType(str | dict[str, float | str], f"a file name, or {TABLE_DESCRIPTION}")
FILES = SpecType(
    str | list[str] | dict[str, str],
    'a file or directory, a list of them, or a table such as { A = "a.csv" }',
)


@cache
def get_declarations(options_type: type) -> dict[str, Option]:
    """Return the `Option` of each key of a ``TypedDict``, inherited keys included."""
    hints = get_type_hints(options_type, include_extras=True)
    return {name: hint.__metadata__[0] for name, hint in hints.items()}


def resolve_options[T](options_type: type[T], keywords: Mapping[str, Any], location: str) -> T:
    """Return `keywords` with the defaults of `options_type`. An unknown keyword is an error."""
    declarations = get_declarations(options_type)  # type: ignore[arg-type]
    for name in keywords:
        if name not in declarations:
            hint = format_suggestion(name, declarations)
            raise InputError(f"unknown option {name!r}. {hint}", location)
    return select_options(options_type, keywords)


def select_options[T](options_type: type[T], keywords: Mapping[str, Any]) -> T:
    """Return the keywords that `options_type` declares, with defaults for the absent ones."""
    declarations = get_declarations(options_type).items()  # type: ignore[arg-type]
    return cast("T", {name: keywords.get(name, option.default) for name, option in declarations})

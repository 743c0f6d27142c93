"""The error classes, and the structured locations and messages that errors and notes carry."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self

# A label longer than this is truncated in a location.
_MAX_LABEL_LENGTH = 60
_BARE_TOML_KEY = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True)
class Location:
    """The input that an error refers to. A field that does not apply is empty.

    Attributes
    ----------
    file : str
        The name of a spec or data file.
    position : str
        The position within `file`, such as ``row 4`` or ``views[2]``.
    view, limit : str
        The label of a view, or of an entry of ``Mandate.limits``.
    parameter : str
        The dotted path of a keyword or spec key, such as ``mandate.max_weight``.
    detail : str
        A qualifier, such as ``at a confidence of 50%``.
    view_index : int or None
        The zero-based index of the spec's ``[[views]]`` table. It is not printed.
    """

    file: str = ""
    position: str = ""
    view: str = ""
    limit: str = ""
    parameter: str = ""
    detail: str = ""
    view_index: int | None = None

    def __str__(self) -> str:
        labels = (("view", self.view), ("limit", self.limit))
        subjects = [f"{kind} {_truncate_label(label)!r}" for kind, label in labels if label]
        subject = " ".join(filter(None, [*subjects, self.parameter]))
        return ", ".join(filter(None, [self.file, self.position, subject, self.detail]))


type LocationLike = Location | str
"""A `Location`, or a string as shorthand for ``Location(parameter=string)``."""


@dataclass(frozen=True)
class Setting:
    """A keyword and the value that a message suggests for it."""

    name: str
    value: object


type SettingFormatter = Callable[[Setting], str]


def format_python_setting(setting: Setting) -> str:
    """Return the setting as a Python keyword argument, such as ``repair=True``."""
    return f"{setting.name}={_format_value(setting.value, toml=False)}"


def format_toml_setting(setting: Setting) -> str:
    """Return the setting as a line of a spec, such as ``repair = true``."""
    return f"{setting.name} = {_format_value(setting.value, toml=True)}"


class Message(str):
    """Text that keeps its suggested settings as values, for each interface to format.

    ``Message(t"Set {Setting('repair', True)}.")`` equals ``"Set repair=True."``. Several pieces
    are concatenated.
    """

    parts: tuple[str | Setting, ...]

    def __new__(
        cls, *pieces: str | Setting | Template, formatter: SettingFormatter = format_python_setting
    ) -> Self:
        parts = tuple(part for piece in pieces for part in _split_parts(piece))
        text = "".join(formatter(part) if isinstance(part, Setting) else part for part in parts)
        message = super().__new__(cls, text)
        message.parts = parts
        return message

    @property
    def settings(self) -> list[Setting]:
        """The suggested settings, in order."""
        return [part for part in self.parts if isinstance(part, Setting)]


class Error(Exception):
    """Base class of every error that this package raises deliberately.

    It prints as ``place: message``.

    Attributes
    ----------
    message : str
        The rule that was violated, the value received and the remedy.
    location : Location
        The input at fault, as separate fields such as ``file`` and ``parameter``.
    """

    def __init__(self, message: str | Template, location: LocationLike = "") -> None:
        self.message = Message(message)
        self.location = Location(parameter=location) if isinstance(location, str) else location
        super().__init__(self.message, self.location)

    @property
    def place(self) -> str:
        """The location as text, such as ``spec.toml, mandate.max_weight``."""
        return str(self.location)

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else str(self.message)


class InputError(Error, ValueError):
    """An input is invalid. The command line exits with code 2."""


class InfeasibleError(Error):
    """No portfolio satisfies the mandate. The command line exits with code 3.

    Attributes
    ----------
    limits : tuple of str
        The labels of a minimal infeasible subset of the constraints.
    remedies : dict
        By label, the nearest value that makes the whole mandate feasible, in the form that
        `Mandate` takes.
    remedies_are_joint : bool
        False if each remedy suffices alone. True if no single change does, and `remedies` is one
        set of changes to make together.
    """

    def __init__(
        self,
        message: str | Template,
        location: LocationLike = "",
        limits: Sequence[str] = (),
        remedies: Mapping[str, object] | None = None,
        remedies_are_joint: bool = False,
    ) -> None:
        super().__init__(message, location)
        self.limits = tuple(limits)
        self.remedies = dict(remedies or {})
        self.remedies_are_joint = remedies_are_joint


class SolverError(Error):
    """No solver returned a solution that passed verification. The exit code is 4."""


def _split_parts(piece: str | Setting | Template) -> Iterator[str | Setting]:
    if isinstance(piece, Message):
        yield from piece.parts
    elif not isinstance(piece, Template):
        yield piece
    else:
        for item in piece:
            if isinstance(item, str):
                yield item
            elif isinstance(item.value, (Setting, Message, Template)):
                yield from _split_parts(item.value)
            else:
                yield format(convert(item.value, item.conversion), item.format_spec)


def _format_value(value: object, *, toml: bool) -> str:
    match value:
        case bool():
            return str(value).lower() if toml else str(value)
        case str():
            return json.dumps(value, ensure_ascii=False)
        case float() if math.isinf(value) and not toml:
            return "None"
        case list() | tuple():
            items = ", ".join(_format_value(item, toml=toml) for item in value)
            return f"[{items}]" if toml or isinstance(value, list) else f"({items})"
        case Mapping():
            separator = " = " if toml else ": "
            items = ", ".join(
                _format_key(str(key), toml=toml) + separator + _format_value(item, toml=toml)
                for key, item in value.items()
            )
            return f"{{ {items} }}" if toml else f"{{{items}}}"
    return str(value)


def _format_key(key: str, *, toml: bool) -> str:
    return key if toml and _BARE_TOML_KEY.fullmatch(key) else _format_value(key, toml=toml)


def _truncate_label(label: str) -> str:
    return label if len(label) <= _MAX_LABEL_LENGTH else label[: _MAX_LABEL_LENGTH - 1] + "…"

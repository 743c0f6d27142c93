"""The form of the live page: the raw value of every field, and the errors that refer to them.

A form contains only text and rates. File paths and per-asset tables stay in the spec, so a request
cannot change them.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from blacklitterman.formatting.numbers import format_setting
from blacklitterman.validation import size_limits
from blacklitterman.validation.scalars import NUMBER_PATTERN

type Measure = Literal["confidence", "stdev", "probability"]

MEASURES: tuple[Measure, ...] = ("confidence", "stdev", "probability")


class StrictModel(BaseModel):
    """A request body that has no unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class ViewFields(StrictModel):
    """The fields of one view.

    `origin` is its index in the form's revision of the spec, or None for a new view. `level` is
    the value of `measure`, or empty if unset. `other_levels` has those of the unselected measures.
    """

    origin: int | None = Field(None, ge=0)
    text: str
    measure: Measure = "confidence"
    level: str = ""
    other_levels: dict[Measure, str] = {}
    name: str = ""
    start: str = ""
    end: str = ""


class Form(StrictModel):
    """The raw value of every field. An empty rate sets no constraint."""

    revision: str
    """The hash of the spec text that the form edits."""
    file_revision: str
    """The hash of the file that a save may overwrite."""
    mandate_name: str | None
    views: list[ViewFields] = Field(max_length=size_limits.MAX_VIEW_COUNT)
    rates: dict[str, str]
    limits: list[str]
    long_only: bool
    invested: bool
    objective: str
    levels: dict[str, str]
    """The level of each objective that has one."""
    new_view: str = ""
    new_limit: str = ""


@dataclass(frozen=True)
class Remedy:
    """A button that corrects an error. `changes` has the new values by field name."""

    label: str
    changes: dict[str, str | bool]


@dataclass(frozen=True)
class FieldError:
    """An error, and the page's names of its fields, such as ``view.0`` or ``max_weight``."""

    message: str
    fields: list[str] = field(default_factory=list)
    remedies: list[Remedy] = field(default_factory=list)


class FormError(Exception):
    """A form cannot be applied, because of `errors`."""

    def __init__(self, *errors: FieldError) -> None:
        super().__init__(*errors)
        self.errors = errors


def parse_unitless_number(text: str) -> float | None:
    """Return the number that `text` consists of, or None if it has a unit or is not a number."""
    if not re.fullmatch(NUMBER_PATTERN, text := text.strip(), re.IGNORECASE):
        return None
    return float(text.replace(",", ".").replace("−", "-"))


def format_rate(rate: object) -> str:
    """Return the text of a rate's field, with its unit. It is empty for a per-asset table."""
    if isinstance(rate, str):
        number = parse_unitless_number(rate)
        return rate if number is None else format_setting(number)
    return format_setting(rate) if isinstance(rate, (int, float)) else ""

"""Parsing and validation of scalar arguments: rates, numbers, booleans and choices."""

import math
import re
from collections.abc import Collection
from numbers import Real

from blacklitterman.errors import InputError, LocationLike
from blacklitterman.formatting.phrases import format_suggestion

type Rate = float | str
"""A rate or a weight: ``0.15``, ``"15%"`` or ``"1500bp"``."""

PERIODS_PER_YEAR = {"day": 252, "week": 52, "month": 12, "quarter": 4, "year": 1}
UNIT_SCALES = {"decimal": 1.0, "percent": 0.01}

# A comma is a decimal separator unless it could be a thousands separator, as in "1,250bp".
NUMBER_PATTERN = r"[-+−]?(?:\d+(?:\.\d*|,(?:\d{1,2}|\d{4,})(?!\d))?|\.\d+)(?:e[-+]?\d{1,3})?"
UNIT_PATTERN = r"%|bps?\b|basis\s++points?\b|percent(?:age\s++points?)?\b|pp\b"
_RATE_PATTERN = re.compile(rf"\s*({NUMBER_PATTERN})\s*({UNIT_PATTERN})?\s*", re.IGNORECASE)


class ParsedRate(float):
    """A parsed rate. It is exempt from `max_unitless_value`, so "150%" stays valid as 1.5."""


def parse_scaled_number(digits: str, suffix: str | None) -> float:
    """Return the decimal value of `digits` (`NUMBER_PATTERN`) in unit `suffix` (`UNIT_PATTERN`)."""
    number = float(digits.replace("−", "-").replace(",", "."))
    return number / (1 if not suffix else 10_000 if suffix[0] in "bB" else 100)


def parse_rate(value: object, location: LocationLike, *, max_unitless_value: float = 1.0) -> float:
    """Return a rate or weight as a finite decimal.

    A unitless number whose magnitude exceeds `max_unitless_value` is probably a percentage and is
    rejected:
    ``parse_rate("15%", "cap")`` is 0.15, and ``parse_rate(15, "cap")`` raises InputError.
    """
    is_unitless = True
    if isinstance(value, str) and (match := _RATE_PATTERN.fullmatch(value)):
        number, is_unitless = parse_scaled_number(match[1], match[2]), not match[2]
    elif isinstance(value, (float, Real)) and not isinstance(value, bool):
        number, is_unitless = float(value), not isinstance(value, ParsedRate)
    elif isinstance(value, Collection) and not isinstance(value, str):
        raise InputError(f"expected one rate, not a {type(value).__name__}.", location)
    else:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(
            f'{value!r} is not a rate. Use a value such as 0.15, "15%" or "10bp".', location
        )
    if is_unitless and abs(number) > max_unitless_value:
        raise InputError(describe_unitless_number(number), location)
    return number


def describe_unitless_number(number: float) -> str:
    """Return the error message for a unitless `number` that is probably a percentage."""
    alternative = f', or "{100 * number:g}%" if that is intended' * (abs(number) < 10)
    return (
        f'the unitless value {number:g} means {100 * number:,g}%. Write "{number:g}%"{alternative}.'
    )


def parse_positive(value: object, location: LocationLike) -> float:
    """Return `value` as a finite, positive float."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"must be a finite number above zero, not {value!r}.", location)
    return float(value)


def parse_integer(value: object, location: LocationLike, minimum: int = 1) -> int:
    """Return `value` as an integer greater than or equal to `minimum`."""
    if type(value) is int and value >= minimum:
        return value
    is_integer = (
        isinstance(value, Real) and not isinstance(value, int) and float(value).is_integer()
    )
    if not (is_integer and isinstance(value, Real) and float(value) >= minimum):
        raise InputError(f"must be an integer of at least {minimum}, not {value!r}.", location)
    return int(float(value))


def parse_bool(value: object, location: LocationLike) -> bool:
    """Return `value` as a bool. Strings are rejected, because "false" is truthy."""
    if isinstance(value, str) or value not in (True, False):
        raise InputError(f"must be true or false, not {value!r}.", location)
    return bool(value)


def parse_choice(value: object, options: Collection[str], location: LocationLike) -> str:
    """Return the member of `options` that matches `value`, ignoring case."""
    choice = str(value).strip().lower()
    if choice not in options:
        raise InputError(
            f"{value!r} is not a valid choice. {format_suggestion(choice, options)}", location
        )
    return choice


def validate_type[T](value: T, expected: type | tuple[type, ...], location: LocationLike) -> T:
    """Return `value`, or raise InputError if it is not an instance of `expected`."""
    if not isinstance(value, expected):
        expected_types = " or ".join(
            expected_type.__name__
            for expected_type in (expected if isinstance(expected, tuple) else (expected,))
        )
        raise InputError(f"expected a {expected_types}, not a {type(value).__name__}.", location)
    return value

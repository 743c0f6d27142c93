"""The number in a view, with the modifiers that give its period, horizon and basis.

target   = [bound] ["about"] number [("to" | "±") number] {modifier}
bound    = "at least" | "at most"
modifier = period | horizon | "over cash" | "compound" | "arithmetic" | "cumulative"
period   = ("per" | "a" | "/") ("day" | "week" | "month" | "quarter" | "year")
horizon  = "over the next" [count] ("weeks" | "months" | "quarters" | "years" | "decade")
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.symbols import ParseError, normalize_name
from blacklitterman.validation.scalars import (
    NUMBER_PATTERN,
    PERIODS_PER_YEAR,
    UNIT_PATTERN,
    describe_unitless_number,
    parse_scaled_number,
)

type Modifiers = Sequence[re.Match[str]]
"""Matches whose `lastgroup` is the kind of modifier."""

PLUS_MINUS_REGEX = r"±|\+/?[-−]|plus\sor\sminus"
_COUNT_WORDS = "one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {word: count for count, word in enumerate(_COUNT_WORDS.split(), 1)} | {
    "fifteen": 15,
    "eighteen": 18,
    "twenty": 20,
    "thirty": 30,
}
_COUNT_REGEX = rf"[1-9]\d{{0,2}}|{'|'.join(_COUNTS)}"
_HORIZON_UNITS_PER_YEAR = PERIODS_PER_YEAR | {"decade": 0.1}
HORIZON_REGEX = (
    r"(?:(?:over|in|for|during)\sthe\s(?:next|coming)\s|over\s(?:an?\s)?|next\s)"
    rf"(?:(?:{_COUNT_REGEX})(?:(?:[-–]|\sto\s)(?:{_COUNT_REGEX}))?[\s-])?"
    r"(?:week|month|quarter|year|decade)s?\b(?:\shorizon\b)?"
)
_COMPOUND_REGEX = r"compound(?:ed)?|geometric(?:ally)?|cagr"
_MODIFIER_PATTERN = re.compile(
    r"(?i)\s*+(?:,\s*+)?(?P<parenthesis>\()?(?:"
    rf"(?P<period>(?:/|per\s|a\s)\s*+(?:{'|'.join(PERIODS_PER_YEAR)})\b"
    r"|p\.?a\b\.?|per\sannum|annually|annuali[sz]ed)"
    rf"|(?P<horizon>{HORIZON_REGEX})|(?P<over_cash>(?:over|above)\s++cash\b)"
    rf"|(?P<compound>(?:{_COMPOUND_REGEX})\b)|(?P<arithmetic>arithmetic\b)"
    r"|(?P<cumulative>cumulative(?:ly)?\b|in\stotal\b))(?(parenthesis)\))"
)
ADJECTIVE_REGEX = (
    rf"absolute|total|expected|excess|annual(?:i[sz]ed)?|{_COMPOUND_REGEX}|arithmetic|cumulative"
)
ADJECTIVE_PATTERN = re.compile(
    rf"(?i)(?P<period>annual)|(?P<excess>excess)|(?P<compound>{_COMPOUND_REGEX})"
    r"|(?P<arithmetic>arithmetic)|(?P<cumulative>cumulative)"
)
"""The modifiers in a phrase such as "an annual excess return of"."""
_BOUND_DIRECTIONS = {
    "at least": 1,
    "more than": 1,
    "no less than": 1,
    "at most": -1,
    "less than": -1,
    "no more than": -1,
    "up to": -1,
}
_QUALIFIER_REGEX = "|".join([*_BOUND_DIRECTIONS, "between"]).replace(" ", r"\s++")
AMOUNT_PATTERN = re.compile(
    rf"(?i)\s*+(?:(?P<qualifier>{_QUALIFIER_REGEX})\s++)?"
    r"(?:(?:about|around|roughly|approximately|circa)\s++|[~≈]\s*+)?"
    rf"(?P<first>{NUMBER_PATTERN})(?:\s*+(?P<first_unit>{UNIT_PATTERN}))?"
    rf"(?:(?:(?P<connector>\s++(?:to|and)\s++|\s*+[-–]\s*+)|\s*+(?P<margin>{PLUS_MINUS_REGEX})\s*+)"
    rf"(?P<second>{NUMBER_PATTERN})(?:\s*+(?P<second_unit>{UNIT_PATTERN}))?)?"
)
_END_PATTERN = re.compile(r"\s*+\.?\Z")
_WHITESPACE_PATTERN = re.compile(r",?\s")
# Modifiers after a name are sought only this near the end, which bounds the parse time.
_MAX_MODIFIERS_LENGTH = 100
# A unitless "by 0.25" usually means 0.25%, not 25%, so values from this size require a unit.
_MAX_UNITLESS_RETURN = 0.25
# A larger annual return, as a decimal, is rejected as an input error.
_MAX_ANNUAL_RETURN = 1e6


class ViewTarget(NamedTuple):
    """An annual return: a point `value`, a range `value` ± `half_width`, or a bound."""

    value: float
    half_width: float | None = None
    bound: int = 0
    """+1 for "at least" and −1 for "at most"."""
    over_cash: bool = False
    is_compound: bool = False
    periods_per_year: float = 1
    """The multiple that annualized the stated number."""


def scan_modifiers(text: str, start: int) -> tuple[list[re.Match[str]], int]:
    """Return the consecutive modifiers from `start`, and the index after them."""
    modifiers = []
    while start < len(text) and (match := _MODIFIER_PATTERN.match(text, start)):
        modifiers.append(match)
        start = match.end()
    return modifiers, start


def iter_trailing_modifiers(text: str, start: int) -> Iterator[tuple[int, Modifiers]]:
    """Yield each index at which a name from `start` can end, with the modifiers that follow."""
    yield len(text), ()
    for space in _WHITESPACE_PATTERN.finditer(text, max(start, len(text) - _MAX_MODIFIERS_LENGTH)):
        modifiers, end = scan_modifiers(text, space.start())
        if modifiers and is_at_end(text, end):
            yield space.start(), modifiers
            return


def is_at_end(text: str, index: int) -> bool:
    """Return whether only whitespace and a period follow `index`."""
    return _END_PATTERN.match(text, index) is not None


def build_match_error(match: re.Match[str], message: str, group: str | int = 0) -> ParseError:
    """Return a definitive error that spans one regex group."""
    return ParseError(*match.span(group), lambda: message, is_definitive=True)


def _build_modifier_error(modifier: re.Match[str], message: str) -> ParseError:
    return build_match_error(modifier, message, modifier.lastgroup or 0)


def validate_order_modifiers(modifiers: Modifiers) -> None:
    """Raise ParseError unless `modifiers` leave a view without a number unchanged."""
    for modifier in modifiers:
        if modifier.lastgroup != "horizon" or _parse_horizon_years(modifier) > 1:
            message = "a view without a number takes only a horizon of up to a year. Add a number."
            raise _build_modifier_error(modifier, message)


def build_target(
    amount: re.Match[str],
    modifiers: Modifiers,
    days_per_year: int,
    *,
    is_relative: bool,
    is_loss: bool = False,
) -> ViewTarget:
    """Return the annual target for a match of `AMOUNT_PATTERN`, negated if `is_loss`."""
    by_kind = _index_modifiers(modifiers, days_per_year)
    if (is_relative or is_loss) and "over_cash" in by_kind:
        view_kind = "a relative view" if is_relative else "a decline"
        message = f"'over cash' does not apply to {view_kind}. Remove it."
        raise _build_modifier_error(by_kind["over_cash"], message)
    over_cash = not is_relative and ("over_cash" in by_kind or "excess" in by_kind)
    periods_per_year, cumulative_years, is_compound = _resolve_basis(by_kind, days_per_year)
    values, bound = _parse_amount(amount, periods_per_year)
    if is_loss:
        if values[0] < 0:
            message = "a negative decline has two readings. Write 'returns' with a signed number."
            raise build_match_error(amount, message, "first")
        values, bound = [-value for value in reversed(values)], -bound
    if is_compound and values[0] <= -1:
        message = "a compound return must be above -100%. Check the number and its unit."
        raise build_match_error(amount, message, "first")
    if cumulative_years:
        if is_relative or over_cash:
            message = "a cumulative spread has no single annual rate. State the spread per year."
            raise _build_modifier_error(by_kind["cumulative"], message)
        values = [(1 + value) ** (1 / cumulative_years) - 1 for value in values]
    half_width = (values[1] - values[0]) / 2 if len(values) > 1 else None
    center = sum(values) / len(values)
    return ViewTarget(center, half_width, bound, over_cash, is_compound, periods_per_year)


def format_target(target: ViewTarget) -> str:
    """Return `target` in the standard form of the view language."""
    periods: dict[float, str] = {
        count: f" per {name}" for name, count in PERIODS_PER_YEAR.items() if name != "day"
    }
    divisor = target.periods_per_year if target.periods_per_year in periods else 1
    offsets = (-target.half_width, target.half_width) if target.half_width else (0,)
    numbers = (format_setting(round((target.value + offset) / divisor, 12)) for offset in offsets)
    return (
        ("", "at least ", "at most ")[target.bound]
        + " to ".join(numbers)
        + periods[divisor] * (divisor != 1)
        + " over cash" * target.over_cash
        + " compound" * target.is_compound
    )


def _index_modifiers(modifiers: Modifiers, days_per_year: int) -> dict[str, re.Match[str]]:
    """Return the modifiers by kind, or raise ParseError if two of one kind can disagree."""
    by_kind: dict[str, re.Match[str]] = {}
    for modifier in modifiers:
        kind = modifier.lastgroup or ""
        previous = by_kind.setdefault(kind, modifier)
        if kind == "period":
            is_repeated = len({_parse_period(x, days_per_year) for x in (previous, modifier)}) > 1
        else:
            is_repeated = kind == "horizon" and previous is not modifier
        if is_repeated:
            raise _build_modifier_error(modifier, f"the {kind} is specified twice. Keep one.")
    return by_kind


def _parse_period(modifier: re.Match[str], days_per_year: int) -> int:
    """Return the number of the modifier's periods in a year."""
    name = re.split(r"\W", normalize_name(modifier["period"]))[-1]
    return days_per_year if name == "day" else PERIODS_PER_YEAR.get(name, 1)


def _parse_horizon_years(modifier: re.Match[str]) -> float:
    """Return the horizon in years. It is infinite for a range of years, such as 10-15 years."""
    words = re.findall(r"\w+", modifier["horizon"].casefold())
    counts = [_COUNTS.get(word) or int(word) for word in words if word in _COUNTS or word.isdigit()]
    unit = words[-2 if words[-1] == "horizon" else -1]
    units_per_year = _HORIZON_UNITS_PER_YEAR.get(unit.removesuffix("s"), math.nan)
    years = min(counts, default=1) / units_per_year
    if len(counts) > 1 and years > 1:
        return math.inf
    if len(counts) > 1 or (not counts and unit.endswith("s")) or math.isnan(years):
        message = "the horizon has no single length. State one, such as 'over the next 6 months'."
        raise _build_modifier_error(modifier, message)
    return years


def _resolve_basis(
    by_kind: dict[str, re.Match[str]], days_per_year: int
) -> tuple[float, float, bool]:
    """Return the periods per year, the years of a cumulative return or 0, and `is_compound`."""
    period, horizon = by_kind.get("period"), by_kind.get("horizon")
    years = _parse_horizon_years(horizon) if horizon else 1.0
    is_arithmetic, is_compound = "arithmetic" in by_kind, "compound" in by_kind
    if is_arithmetic and is_compound:
        message = "a return is either arithmetic or compound. Keep one."
        raise _build_modifier_error(by_kind["arithmetic"], message)
    if cumulative := by_kind.get("cumulative"):
        if period or is_arithmetic or is_compound or not horizon or years == math.inf:
            message = (
                "a cumulative return takes one horizon, and no period or basis. Write it like "
                "'50% cumulative over the next 5 years'."
            )
            raise _build_modifier_error(cumulative, message)
        return (1, years, True) if years > 1 else (1 / years, 0, False)
    if horizon and years > 1 and not (period or is_compound):
        message = (
            "over more than a year, the number can be annual or cumulative. Add 'a year' or "
            "'cumulative' after it."
        )
        raise _build_modifier_error(horizon, message)
    is_compound |= years > 1 and not is_arithmetic
    periods_per_year = _parse_period(period, days_per_year) if period else max(1 / years, 1)
    if is_compound and periods_per_year != 1:
        message = "a compound return, as over several years, must be annual. State it per year."
        raise _build_modifier_error(period or by_kind["horizon"], message)
    return periods_per_year, 0, is_compound


def _parse_amount(amount: re.Match[str], periods_per_year: float) -> tuple[list[float], int]:
    """Return the annualized point or the two ends of the range, and the direction of a bound."""
    qualifier = normalize_name(amount["qualifier"] or "")
    connector = normalize_name(amount["connector"] or "")
    units = {"first": amount["first_unit"]}
    if amount["second"]:
        units["second"] = amount["second_unit"]
        if not units["first"] and not 0 < abs(parse_scaled_number(amount["first"], None)) < 1:
            units["first"] = units["second"]  # "5 to 11%"
    values = []
    for group, unit in units.items():
        value = parse_scaled_number(amount[group], unit)
        if not abs(value * periods_per_year) <= _MAX_ANNUAL_RETURN:
            message = "the return is too large. Check the number and its unit."
            raise build_match_error(amount, message, group)
        if not unit and (
            abs(value * periods_per_year) >= _MAX_UNITLESS_RETURN or (value and any(units.values()))
        ):
            raise build_match_error(amount, describe_unitless_number(value), group)
        values.append(value * periods_per_year)
    # In a range with a negative value, a dash is ambiguous with a minus sign.
    has_ambiguous_dash = connector in ("-", "–") and min(values) < 0
    if (
        has_ambiguous_dash
        or (connector == "and" and qualifier != "between")
        or (qualifier == "between" and not connector)
    ):
        message = "invalid range syntax. Write a range as '-2% to 5%'."
    elif len(values) == 1:
        return values, _BOUND_DIRECTIONS.get(qualifier, 0)
    elif qualifier in _BOUND_DIRECTIONS:
        message = "a bound takes one number, not a range. Remove one."
    elif amount["margin"]:
        if values[1] > 0:
            return [values[0] - values[1], values[0] + values[1]], 0
        message = "the number after ± must be positive. Correct it, or remove it."
    elif values[0] < values[1]:
        return values, 0
    else:
        message = "a range must have the lower number first. Swap the numbers."
    end = amount.end("second" if amount["second"] else "first")
    raise ParseError(amount.start("first"), end, lambda: message, is_definitive=True)

"""Limits in the words of an investment policy statement, rewritten as formulas.

    phrase = subject [":"] [modal] bounds
           | bounds "in" subject
           | subject [modal] "within" ["±"] number "of benchmark"
           | "no" subject | subject "is prohibited"
    bounds = bound [("," | "and") bound] | "between" number "and" number | number "±" number
    bound  = ("at most" | "at least") amount
    amount = side | number "of" subject | number ("above" | "below") "benchmark"
    modal  = "shall" | "shall not"

This module knows no names. It yields every formula that the words allow, and the parser keeps the
one that is valid for the market.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.symbols import ParseError, find_keywords
from blacklitterman.model.views.targets import PLUS_MINUS_REGEX
from blacklitterman.validation.scalars import NUMBER_PATTERN, UNIT_PATTERN, parse_scaled_number


def _compile_pattern(regex: str) -> re.Pattern[str]:
    return re.compile(regex, re.IGNORECASE)


_NUMBER_REGEX = rf"(?>{NUMBER_PATTERN})(?: ?(?:{UNIT_PATTERN}))?"
_BENCHMARK_REGEX = r"(?:the |its |their )?benchmark(?: weights?)?"
_PORTFOLIO_REGEX = r"(?: of (?:the )?(?:total )?(?:portfolio|fund|assets|net assets|nav))?"
_COPULA_REGEX = r"(?:(?:be kept|be held|be|is|are|stay|remain|represent|make up) )?"
# "May" states a limit only with a negation or an upper bound: "A may exceed 5%" is a permission.
_BOUND_REGEX = (
    r"(?:(?:shall|must|should|will|does|do|is|are|(?P<permission>may|can)) (?:be )?)?"
    rf"(?P<negation>(?:not|no(?= \w+ than)|never|cannot) (?:(?:allowed |permitted )?to )?)?"
    rf"{_COPULA_REGEX}"
    r"(?:(?P<upper>at most|up to|(?:a )?max(?:imum|\.)?(?: of|:)?|(?:capped at|limited to)"
    r"|(?:less|lower) than|(?:fall )?below|under)"
    r"|at least|(?:a )?min(?:imum|\.)?(?: of|:)?|(?:more|greater|higher) than|above|exceed) "
)
_BOUND_PATTERN = _compile_pattern(_BOUND_REGEX)
_INFIX_BOUND_PATTERN = _compile_pattern(rf"[:,]? {_BOUND_REGEX}")
_SECOND_BOUND_PATTERN = _compile_pattern(rf"(?:[,;]|,? and|,? but|(?= m(?:in|ax))) {_BOUND_REGEX}")
_MODAL_REGEX = rf":? (?:(?:shall|must|should|will) )?{_COPULA_REGEX}"
_RANGE_REGEX = (
    rf"(?:(?P<between>between )|from )?(?P<first>{_NUMBER_REGEX})"
    rf"(?:(?(between) and | to )| ?[-–] ?(?=\d)| ?(?P<margin>{PLUS_MINUS_REGEX}) ?)"
    rf"(?P<second>{_NUMBER_REGEX}){_PORTFOLIO_REGEX}"
)
_RANGE_PATTERN = _compile_pattern(_RANGE_REGEX)
_INFIX_RANGE_PATTERN = _compile_pattern(rf"{_MODAL_REGEX}{_RANGE_REGEX}$")
_BAND_PATTERN = _compile_pattern(
    rf"{_MODAL_REGEX}within (?:(?:{PLUS_MINUS_REGEX}) ?)?(?=[\d.])(?P<width>{_NUMBER_REGEX}) "
    rf"of {_BENCHMARK_REGEX}$"
)
_IN_PATTERN = _compile_pattern(
    r"(?: (?:(?:shall|must|may|can|should) be )?(?:invested|held|allocated))? (?:in|to) "
)
_EXCLUSION_PATTERN = _compile_pattern(
    r"(?:no|exclude) (?:(?:exposure|allocation|investments?|holdings?) (?:to|in) )?(.+)"
    r"|(.+) (?:is|are) (?:prohibited|excluded|not (?:permitted|allowed))"
)
_SUBJECT_PATTERN = _compile_pattern(
    r"(?:the )?(?:(?:allocation|exposure|weight|investments?|holdings?) (?:to|in|of) )?"
    r"(.+?)(?: (?:allocation|exposure|weight|holdings))?(?P<sum> (?:combined|together|in total))?"
)
_AMOUNT_PATTERN = _compile_pattern(
    rf"(?P<number>{_NUMBER_REGEX})(?:{_PORTFOLIO_REGEX}| of (?P<base>.+)"
    rf"| (?:above|over|(?P<below>below|under)) (?P<benchmark>{_BENCHMARK_REGEX}))"
)
_MARGIN_PATTERN = _compile_pattern(rf"{_BENCHMARK_REGEX} by more than ({_NUMBER_REGEX})")
_NUMBER_PARTS_PATTERN = _compile_pattern(rf"({NUMBER_PATTERN}) ?({UNIT_PATTERN})?")


class Formula(NamedTuple):
    """A limit in the standard form, which must parse into `side_count` sides."""

    text: str
    side_count: int = 2
    is_share: bool = False
    """Whether it stands for "10% of B in A", which requires that A is a part of B."""


class _Bound(NamedTuple):
    is_upper: bool
    amount: str


def iter_formulas(text: str) -> Iterator[Formula]:
    """Yield each formula that `text` can stand for. Its whitespace must be single spaces."""
    for subject, bounds, is_share in _iter_readings(text):
        for name in _iter_subjects(subject):
            if len(bounds) == 1:
                operator = "<=" if bounds[0].is_upper else ">="
                yield Formula(f"{name} {operator} {bounds[0].amount}", 2, is_share)
            elif bounds[0].is_upper != bounds[1].is_upper:
                lower, upper = sorted(bounds)
                _validate_order(text, lower.amount, upper.amount)
                yield Formula(f"{lower.amount} <= {name} <= {upper.amount}", 3)
    for band in find_keywords(_BAND_PATTERN, text):
        for name in _iter_subjects(text[: band.start()]):
            yield Formula(f"-{band['width']} <= active {name} <= {band['width']}", 3)
    if exclusion := _EXCLUSION_PATTERN.fullmatch(text):
        for name in _iter_subjects(exclusion[1] or exclusion[2]):
            yield Formula(f"{name} = 0%")


def _iter_readings(text: str) -> Iterator[tuple[str, list[_Bound], bool]]:
    """Yield each split of `text` into a subject and its bounds, with `Formula.is_share`."""
    for preposition in find_keywords(_IN_PATTERN, text):
        subject, end = text[preposition.end() :], preposition.start()
        if interval := _RANGE_PATTERN.fullmatch(text, 0, end):
            yield subject, _parse_range(interval), False
        if keyword := _BOUND_PATTERN.match(text, 0, end):
            for bounds in _iter_bounds(keyword, end):
                yield subject, bounds, " * " in bounds[0].amount
    for interval in find_keywords(_INFIX_RANGE_PATTERN, text):
        yield text[: interval.start()], _parse_range(interval), False
    # "No more than 5%" is never a floor on an asset named NO.
    leading_bound = _BOUND_PATTERN.match(text)
    start = leading_bound.end() - 1 if leading_bound else 0
    for keyword in find_keywords(_INFIX_BOUND_PATTERN, text, start):
        for bounds in _iter_bounds(keyword, len(text)):
            yield text[: keyword.start()], bounds, False


def _iter_bounds(keyword: re.Match[str], end: int) -> Iterator[list[_Bound]]:
    """Yield each reading of the text from `keyword` to `end` as two bounds or as one."""
    text = keyword.string
    if second := _SECOND_BOUND_PATTERN.search(text, keyword.end(), end):
        bounds = [*_parse_bound(keyword, second.start()), *_parse_bound(second, end)]
        # In "not below 5% and above 9%", the negation may or may not cover the second bound.
        if len(bounds) == 2 and (
            second["negation"] or not keyword["negation"] or "at " in second[0]
        ):
            yield bounds
    if bounds := _parse_bound(keyword, end):
        yield bounds


def _parse_bound(keyword: re.Match[str], end: int) -> list[_Bound]:
    """Return the bound from `keyword` to `end`, or nothing if the words only permit something."""
    is_upper = bool(keyword["upper"]) != bool(keyword["negation"])
    is_explicit = keyword["negation"] or (keyword["upper"] or "").lower() in ("up to", "at most")
    if keyword["permission"] and not is_explicit:
        return []
    amount = keyword.string[keyword.end() : end]
    if keyword["negation"] and (margin := _MARGIN_PATTERN.fullmatch(amount)):
        return [_Bound(is_upper, f"benchmark {'+' if is_upper else '-'} {margin[1]}")]
    if not (match := _AMOUNT_PATTERN.fullmatch(amount)):
        return [_Bound(is_upper, amount)]
    if match["benchmark"]:
        # "At most 2% below the benchmark" bounds the shortfall, so it is a floor on the weight.
        sign = "-" if match["below"] else "+"
        return [_Bound(is_upper != bool(match["below"]), f"benchmark {sign} {match['number']}")]
    number = match["number"]
    return [_Bound(is_upper, f"{number} * {match['base']}" if match["base"] else number)]


def _parse_range(interval: re.Match[str]) -> list[_Bound]:
    """Return the lower and upper bounds of a match of `_RANGE_REGEX`."""
    first, second = interval["first"], interval["second"]
    (digits, unit), (second_digits, second_unit) = _split_number(first), _split_number(second)
    if not unit and not 0 < abs(parse_scaled_number(digits, None)) < 1:
        first, unit = f"{digits}{second_unit or ''}", second_unit  # "30 to 42%"
    if interval["margin"]:
        if not unit or not second_unit:
            message = "each number around ± needs a unit. Write it like '60% ± 5%'."
            raise ParseError(*interval.span(), lambda: message)
        center = parse_scaled_number(digits, unit)
        margin = parse_scaled_number(second_digits, second_unit)
        first, second = format_setting(center - margin), format_setting(center + margin)
    return [_Bound(False, first), _Bound(True, second)]


def _split_number(number: str) -> tuple[str, str | None]:
    match = _NUMBER_PARTS_PATTERN.fullmatch(number)
    assert match is not None
    return match[1], match[2]


def _validate_order(text: str, lower: str, upper: str) -> None:
    """Raise ParseError if both amounts are numbers with units, and `lower` is the larger."""
    matches = [_NUMBER_PARTS_PATTERN.fullmatch(amount) for amount in (lower, upper)]
    values = [parse_scaled_number(match[1], match[2]) for match in matches if match and match[2]]
    if len(values) == 2 and values[0] > values[1]:
        message = f"the minimum {lower} is above the maximum {upper}. Correct the numbers."
        raise ParseError(0, len(text), lambda: message)


def _iter_subjects(subject: str) -> Iterator[str]:
    """Yield `subject` without words such as "exposure to", and then as it is."""
    if (match := _SUBJECT_PATTERN.fullmatch(subject)) and match[1] != subject:
        yield f"({re.sub(',? and ', ', ', match[1])})" if match["sum"] else match[1]
    yield subject

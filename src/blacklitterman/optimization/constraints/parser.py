"""The parser for limits that are stated as text.

    limit      = side comparison side [comparison side]
    comparison = "<=" | ">=" | "=" | "<" | ">"
    side       = ["active"] term {("+" | "-") term}
    term       = number | [number "*"] (subject | "benchmark")

Subjects are named as in views. A group or a basket stands for the sum of its weights, and a
factor or a numeric column for the portfolio's exposure to it. "benchmark" is the benchmark's
weight in the limit's subject. Text that is not such a formula is read by `phrases`.
"""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.model.symbols import (
    AMBIGUOUS_PARSE_MESSAGE,
    ParseError,
    Symbol,
    SymbolTable,
    normalize_name,
    trim_span,
)
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import MAX_UNITLESS_ACTIVE_WEIGHT
from blacklitterman.optimization.constraints.linear import (
    LimitRow,
    compute_exposures,
    is_weight_sum,
)
from blacklitterman.optimization.constraints.phrases import Formula, iter_formulas
from blacklitterman.validation import size_limits
from blacklitterman.validation.scalars import (
    NUMBER_PATTERN,
    UNIT_PATTERN,
    describe_unitless_number,
    parse_scaled_number,
)
from blacklitterman.validation.size_limits import validate_size

_COMPARISON_PATTERN = re.compile("<=|>=|==|[=<>≤≥]")
# A hyphen without adjacent whitespace is part of a name, such as BRK-B.
_SIGN_PATTERN = re.compile(r"\+|(?<=\s)[-−]|[-−](?=\s)")
_CONSTANT_PATTERN = re.compile(rf"({NUMBER_PATTERN})\s*({UNIT_PATTERN})?", re.IGNORECASE)
_PREFIX_PATTERN = re.compile(
    rf"(active\s+)?(?:({NUMBER_PATTERN})\s*({UNIT_PATTERN})?\s*(?:[*×]|(?<=\s)(?:of|times|x)\s)\s*"
    r"|([-−])\s*)?(active\s+)?",
    re.IGNORECASE,
)
_BENCHMARK_PATTERN = re.compile(r"(?i)\s*+(?:(?:the|its|their)\s)?benchmark(?:\sweights?)?")
# A term can contain signs that separate nothing, as in " -1e+3 * A".
_MAX_TERM_SIGN_COUNT = 2
# A phrase is parsed once for each of its readings, so this bounds the parse time.
_MAX_PHRASE_LENGTH = 500
# Remedies for quantities that cannot be named in a limit, but have their own setting.
_RESERVED_WORD_HINTS = {
    "cash": 'Limit uninvested cash with cash_bounds, such as ["2%", "5%"]',
    "volatility": "Limit volatility with the objective TargetRisk",
} | {
    keyword.replace("_", " "): f"Set the mandate's {keyword} instead"
    for keyword in ("tracking_error", "turnover", "gross")
}


class _Term(NamedTuple):
    """`coefficient` times the exposure to `subject`, or a constant if `subject` is empty."""

    coefficient: float
    subject: list[Symbol]
    is_active: bool = False
    is_unitless: bool = False
    span: tuple[int, int] = (0, 0)
    is_benchmark: bool = False
    """Whether the constant is a multiple of the benchmark's weight in the limit's subject."""


class _Side(NamedTuple):
    """`direction` is +1 if the side is above the preceding side, −1 if below and 0 if equal."""

    direction: int
    span: tuple[int, int]
    terms: list[_Term]


def _parse_term(text: str, start: int, end: int, symbols: SymbolTable) -> _Term:
    """Parse ``text[start:end]`` as one term, with the sign of the preceding operator."""
    sign = -1.0 if start and text[start - 1] in "-−" else 1.0
    span = start, end = trim_span(text, start, end)
    constant = _CONSTANT_PATTERN.fullmatch(text, start, end)
    try:
        subject = symbols.parse_subject(text, start, end, {})
    except ParseError as error:
        if constant and math.isfinite(value := parse_scaled_number(constant[1], constant[2])):
            return _Term(sign * value, [], False, not constant[2], span)
        if _BENCHMARK_PATTERN.fullmatch(text, start, end):
            return _Term(sign, [], span=span, is_benchmark=True)
        prefix = _PREFIX_PATTERN.match(text, start, end)
        if error.is_definitive or prefix is None or not prefix[0]:
            raise
        coefficient = (
            parse_scaled_number(prefix[2], prefix[3]) if prefix[2] else -1.0 if prefix[4] else 1.0
        )
        if not math.isfinite(coefficient):
            raise ParseError(
                start, end, lambda: "the coefficient is too large. Use a finite number."
            ) from None
        try:
            subject = symbols.parse_subject(text, prefix.end(), end, {})
        except ParseError:
            if prefix[1] or prefix[5] or not _BENCHMARK_PATTERN.fullmatch(text, prefix.end(), end):
                raise
            return _Term(sign * coefficient, [], span=span, is_benchmark=True)
        return _Term(sign * coefficient, subject, bool(prefix[1] or prefix[5]), False, span)
    return _Term(sign, subject, False, constant is not None, span)


def _parse_sides(text: str, symbols: SymbolTable) -> list[_Side]:
    """Return each side of the comparisons in the formula `text`."""

    def parse_side(start: int, end: int) -> _Side:
        operator = text[max(start - 2, 0) : start]
        sign = 1 if set(operator) & set("<≤") else -1 if set(operator) & set(">≥") else 0
        terms = symbols.parse_sequence(
            text,
            start,
            end,
            _SIGN_PATTERN,
            lambda term_start, term_end: _parse_term(text, term_start, term_end, symbols),
            extra_separator_count=_MAX_TERM_SIGN_COUNT,
        )
        return _Side(sign, (start, end), terms)

    if not _COMPARISON_PATTERN.search(text):
        message = (
            "a limit needs <=, >= or =, or words such as 'at most' and 'at least'. Write it like "
            "'A <= 10%', 'A >= 2 * B' or 'A between 5% and 10%'."
        )
        raise ParseError(0, len(text), lambda: message)
    sides = symbols.parse_sequence(text, 0, len(text), _COMPARISON_PATTERN, parse_side)
    if len(sides) not in (2, 3) or (len(sides) == 3 and sides[1][0] * sides[2][0] <= 0):
        message = "a limit takes one comparison, or two in the same direction: '5% <= A <= 10%'."
        raise ParseError(0, len(text), lambda: message)
    named_terms = [term for _, _, terms in sides for term in terms if term.subject]
    for term in named_terms:
        # A name of 4 or more digits, such as the ticker 7203, is not a plausible bound.
        token = text[slice(*term.span)]
        if term.is_unitless and len(named_terms) > 1 and not re.fullmatch(r"\d{4,}", token):
            message = (
                f'{token} is both a number and a name. Write "{token}" for the name, '
                "or add a % sign for the number."
            )
            raise ParseError(*term.span, lambda: message)  # noqa: B023
    _validate_benchmark_terms(sides)
    return sides


def _validate_benchmark_terms(sides: list[_Side]) -> None:
    """Raise ParseError if "benchmark" could stand for its weight in several subjects."""
    spans = [term.span for side in sides for term in side.terms if term.is_benchmark]
    named_sides = [side for side in sides if any(term.subject for term in side.terms)]
    named_terms = [term for side in named_sides for term in side.terms if term.subject]
    if spans and (
        len(named_sides) != 1
        or any(term.is_active or term.coefficient != 1 for term in named_terms)
    ):
        message = (
            "'benchmark' requires one name or one plain sum, without 'active', on one side of the "
            "limit. Otherwise use 'active', which measures a side against the benchmark."
        )
        raise ParseError(*spans[0], lambda: message, is_definitive=True)


def _parse_limit(text: str, symbols: SymbolTable) -> tuple[str, list[_Side]]:
    """Return the formula that `text` is or stands for, and its sides. Raise InputError if none."""
    try:
        return text, _parse_sides(text, symbols)
    except ParseError as error:
        if error.is_definitive:
            raise _build_input_error(error, text) from None
        formula_error = error
    return _parse_phrase(text, symbols, formula_error)


def _parse_phrase(
    text: str, symbols: SymbolTable, formula_error: ParseError
) -> tuple[str, list[_Side]]:
    """Return the only valid formula that the words stand for, and its sides."""
    phrase = " ".join(text.split())
    if len(phrase) > _MAX_PHRASE_LENGTH:
        raise _build_input_error(formula_error, text)
    parses, failures = [], []
    try:
        formulas = dict.fromkeys(iter_formulas(phrase.removesuffix(".")))
    except ParseError as error:
        raise _build_input_error(error, phrase) from None
    if not formulas and phrase.endswith(".") and not phrase.endswith(".."):
        return _parse_limit(phrase[:-1], symbols)
    for formula in formulas:
        try:
            sides = _parse_sides(formula.text, symbols)
            _validate_share(formula, sides, symbols)
        except ParseError as error:
            failures.append((error, formula.text))
        else:
            # A number beside the subject, as in "Gold -3% is prohibited", has no clear role.
            if len(sides) == formula.side_count and all(term.subject for term in sides[-2].terms):
                parses.append((formula.text, sides))
    if len(parses) == 1:
        return parses[0]
    if parses:
        raise _build_input_error(ParseError(0, len(text), lambda: AMBIGUOUS_PARSE_MESSAGE), text)
    if not failures or _COMPARISON_PATTERN.search(text):
        raise _build_input_error(formula_error, text)
    # The reading with the shortest invalid span is most likely the intended one.
    raise _build_input_error(
        *min(failures, key=lambda pair: (not pair[0].is_definitive, pair[0].end - pair[0].start))
    )


def _validate_share(formula: Formula, sides: list[_Side], symbols: SymbolTable) -> None:
    """Raise ParseError for "10% of B in A" if A has assets outside B."""
    part, whole = ([x for term in side.terms for x in term.subject] for side in sides[:2])
    if not (formula.is_share and whole and is_weight_sum(part + whole)):
        return
    if (compute_exposures(part, symbols) > compute_exposures(whole, symbols)).any():
        message = (
            "the limit has two readings, because the first name has assets outside the second. "
            "To count them, write the formula below. Otherwise list the shared assets as a basket."
        )
        raise ParseError(*sides[0].span, lambda: message, is_definitive=True)


def _build_input_error(error: ParseError, text: str) -> InputError:
    """Return `error` as an InputError, with a remedy if its span is a reserved word."""
    token = normalize_name(text[error.start : error.end]).removeprefix("the ").replace("_", " ")
    hint = _RESERVED_WORD_HINTS.get(token)
    if token.startswith(("any ", "each ", "single ")):
        hint = "Limit every asset with min_weight or max_weight, or write a limit for each group"
    if hint and not error.is_definitive:
        error.format_message = lambda: f"the market has nothing named {token[:80]!r}. {hint}."
    return error.to_input_error(text, "")


def _compile_rows(
    text: str, sides: list[_Side], symbols: SymbolTable, benchmark: FloatArray
) -> list[LimitRow]:
    """Return a row for each comparison in the formula `text`, or raise ParseError."""
    terms = [term for _, _, side in sides for term in side]
    has_weight_units = all(is_weight_sum(term.subject) for term in terms)
    max_constant = max([1.0, *(abs(term.coefficient) for term in terms if term.subject)])
    if any(term.is_active or term.is_benchmark for term in terms):
        max_constant *= MAX_UNITLESS_ACTIVE_WEIGHT
    for term in terms:
        if (
            has_weight_units
            and not term.subject
            and term.is_unitless
            and abs(term.coefficient) > max_constant
        ):
            raise ParseError(*term.span, lambda: describe_unitless_number(term.coefficient))  # noqa: B023
    expressions = [_compile_side(side.terms, symbols, benchmark) for side in sides]
    if any(term.is_benchmark for term in terms):
        weight = sum(float(vector @ benchmark) for vector, _ in expressions)
        expressions = [
            (vector, constant + weight * sum(x.coefficient for x in side.terms if x.is_benchmark))
            for (vector, constant), side in zip(expressions, sides, strict=True)
        ]
    rows = []
    for (left, left_constant), (right, right_constant), (sign, _, _) in zip(
        expressions, expressions[1:], sides[1:], strict=False
    ):
        if not (left - right).any():
            raise ParseError(
                0, len(text), lambda: "no weight has a nonzero coefficient. Check the terms."
            )
        lower, upper = (
            -math.inf if sign > 0 else right_constant - left_constant,
            math.inf if sign < 0 else right_constant - left_constant,
        )
        rows.append(LimitRow(left - right, lower, upper, has_weight_units))
    return rows


def _compile_side(
    side: list[_Term], symbols: SymbolTable, benchmark: FloatArray
) -> tuple[FloatArray, float]:
    """Return a side as (coefficients, constant). A leading "active" applies to every term."""
    vector, constant = np.zeros(len(benchmark)), 0.0
    # Repeated subjects are merged first, because each exposure costs a pass over the universe.
    coefficients: defaultdict[tuple[tuple[Symbol, ...], bool], float] = defaultdict(float)
    for term in side:
        if term.subject:
            is_active = term.is_active or side[0].is_active
            coefficients[tuple(term.subject), is_active] += term.coefficient
        elif not term.is_benchmark:
            constant += term.coefficient
    for (subject, is_active), coefficient in coefficients.items():
        exposure = coefficient * compute_exposures(list(subject), symbols)
        vector += exposure
        constant -= float(exposure @ benchmark) if is_active else 0.0
    return vector, constant


def compile_limit_text(text: str, symbols: SymbolTable, benchmark: FloatArray) -> list[LimitRow]:
    """Return a row for each comparison in `text`."""
    location, remedy = Location(limit=text), "Name a group, or use Limit.on."
    validate_size(len(text), size_limits.MAX_TEXT_LENGTH, "characters", remedy, location)
    try:
        formula, sides = _parse_limit(text, symbols)
    except InputError as error:
        error.location = location
        raise
    try:
        return _compile_rows(formula, sides, symbols, benchmark)
    except ParseError as error:
        raise error.to_input_error(formula, location) from None


def restate_limit_text(text: str, symbols: SymbolTable) -> str:
    """Return the limit `text` as a formula in the standard form."""
    formula, sides = _parse_limit(text, symbols)
    side_terms = [side.terms for side in sides]
    # "A <= benchmark + 2%" is "active A <= 2%".
    is_active = all(
        [term.coefficient for term in terms if term.is_benchmark]
        == ([] if any(term.subject for term in terms) else [1])
        for terms in side_terms
    ) and any(term.is_benchmark for terms in side_terms for term in terms)
    if is_active:
        side_terms = [
            [term._replace(is_active=i == 0 and bool(term.subject)) for i, term in enumerate(kept)]
            for terms in side_terms
            for kept in [
                sorted((x for x in terms if not x.is_benchmark), key=lambda x: not x.subject)
            ]
        ]
    parts = []
    for side, terms in zip(sides, side_terms, strict=True):
        parts += [("=", "<=", ">=")[side.direction], _format_side(formula, terms, symbols)]
    return " ".join(parts[1:])


def _format_side(formula: str, terms: list[_Term], symbols: SymbolTable) -> str:
    """Return `terms` as a sum. A coefficient is in percent if `formula` has it so."""
    parts = []
    for term in terms:
        size = abs(term.coefficient)
        if term.subject or term.is_benchmark:
            name = symbols.format_subject(term.subject, {}) if term.subject else "benchmark"
            number = format_setting(size) if "%" in formula[slice(*term.span)] else f"{size:.8g}"
            body = "active " * term.is_active + f"{number} * " * (size != 1) + name
        else:
            body = f"{size:.8g}" if term.is_unitless else format_setting(size)
        parts.append(f"{'-' if term.coefficient < 0 else '+'} {body}")
    text = " ".join(parts).removeprefix("+ ") or "0%"
    return f"-{text[2:]}" if text.startswith("- ") else text


def relax_limit_text(text: str, symbols: SymbolTable, amount: float, *, is_rate: bool) -> str:
    """Return `text` with each bound moved outward by `amount`, in percent if `is_rate`."""
    text, sides = _parse_limit(text, symbols)
    if any(sign == 0 for sign, _, _ in sides[1:]) and len(sides) == 2:
        left, right = (text[start:end].strip() for _, (start, end), _ in sides)
        return relax_limit_text(f"{right} <= {left} <= {right}", symbols, amount, is_rate=is_rate)
    format_number = format_setting if is_rate else "{:.8g}".format
    directions = {len(sides) - 1: sides[-1][0]} | ({0: -sides[1][0]} if len(sides) == 3 else {})
    for index, direction in directions.items():
        _, (start, end), terms = sides[index]
        if len(terms) == 1 and not (terms[0].subject or terms[0].is_benchmark):
            side = format_number(terms[0].coefficient + direction * amount)
        else:
            side = (
                f"{text[start:end].strip()} {'+' if direction > 0 else '-'} {format_number(amount)}"
            )
        text = f"{text[:start]} {side} {text[end:]}".strip()
    return text

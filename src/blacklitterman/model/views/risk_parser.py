"""The language of the views on risk. A subject is as in `parser`.

volatility  = (subject "volatility" | "volatility of" subject) "is" [bound] rate
correlation = "correlation of" subject "and" subject "is" [bound] number
tail        = subject ("falls" | "rises") "more than" rate [horizon]
              "with probability" [bound] rate
bound       = "at least" | "at most"
horizon     = "within a" ("day" | "week" | "month" | "quarter" | "year")
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from blacklitterman.model.symbols import ParseError, Symbol, SymbolTable, normalize_name
from blacklitterman.model.views.parser import KEYWORDS
from blacklitterman.validation.scalars import (
    NUMBER_PATTERN,
    PERIODS_PER_YEAR,
    UNIT_PATTERN,
    describe_unitless_number,
    parse_scaled_number,
)
from blacklitterman.validation.scale_checks import MAX_ANNUAL_VOLATILITY

type RiskMeasure = Literal["volatility", "correlation", "probability"]

VALUE_RANGES: dict[RiskMeasure, tuple[float, float]] = {
    "volatility": (0.0, MAX_ANNUAL_VOLATILITY),
    "correlation": (-1.0, 1.0),
    "probability": (0.0, 1.0),
}
_RANGE_DESCRIPTIONS = {
    "volatility": f"from 0% to {MAX_ANNUAL_VOLATILITY:.0%}",
    "correlation": "from -1 to 1",
    "probability": "from 0% to 100%",
}
_VALUE_EXAMPLES = {"volatility": "25%", "correlation": "0.4", "probability": "30%"}
_BOUND_DIRECTIONS = {
    **dict.fromkeys(("at least", "above", "over", "more than"), 1),
    **dict.fromkeys(("at most", "below", "under", "less than"), -1),
}
_BOUND_REGEX = "|".join(phrase.replace(" ", r"\s++") for phrase in _BOUND_DIRECTIONS)
_AMOUNT_REGEX = rf"(?P<digits>{NUMBER_PATTERN})(?:\s*+(?P<unit>{UNIT_PATTERN}))?"
_VALUE_PATTERN = re.compile(rf"(?i)\s*+(?:(?P<bound>{_BOUND_REGEX})\s++)?{_AMOUNT_REGEX}")
_ANNUAL_END_PATTERN = re.compile(
    r"(?i)\s*+(?:(?:a|per|over\s++the\s++next)\s++year|annuali[sz]ed|p\.?a)?\.?"
)
_COPULA_REGEX = r"(?:is|will\s++be|=)(?=\s|$)"
_COPULA_PATTERN = re.compile(rf"(?ai)\s{_COPULA_REGEX}")
_VOLATILITY_INFIX_PATTERN = re.compile(rf"(?ai)(?:['’]s)?\svol(?:atility)?\s++{_COPULA_REGEX}")
_VOLATILITY_PREFIX_PATTERN = re.compile(r"(?ai)(?:the\s++)?vol(?:atility)?\s++of\s")
_CORRELATION_PREFIX_PATTERN = re.compile(r"(?ai)(?:the\s++)?correlation\s++(?:of|between)\s")
_CONJUNCTION_PATTERN = re.compile(r"(?ai)\s(?:and|with)(?=\s)")
_EVENT_PATTERN = re.compile(
    r"(?i)(?:\swill)?\s(?:(?P<fall>fall|drop|lose)|rise|gain)s?\s++(?:by\s++)?"
    rf"(?:(?P<strict>more\s++than)|over|at\s++least)\s++{_AMOUNT_REGEX}"
)
_HORIZON_REGEX = (
    r"\s++(?:within|in|over)\s++(?:a|one|the\s++next)\s++"
    rf"(?P<period>{'|'.join(PERIODS_PER_YEAR)})\b"
)
_HORIZON_PATTERN = re.compile(rf"(?i){_HORIZON_REGEX}")
_WITH_PATTERN = re.compile(r"(?i),?\s++with(?:\s++an?\b)?(?P<noun>\s++probability(?:\s++of)?)?")
_HORIZON_END_PATTERN = re.compile(rf"(?i)(?:{_HORIZON_REGEX})?\s*+\.?")
_TRAILING_NOUN_PATTERN = re.compile(rf"(?i)\s++(?:probability|chance)(?:{_HORIZON_REGEX})?\s*+\.?")
_SYNTAX_EXAMPLES = {
    "volatility": "A volatility is 25%",
    "correlation": "correlation of A and B is 0.4",
    "probability": "A falls more than 20% with probability 30%",
}
_TOPIC_PATTERN = re.compile(r"(?ai)\b(?:vol|correlat|probab|chance|fall|drop|lose|rise|gain)")
_MEASURE_PATTERN = re.compile(r"(?ai)\b(?:volatility|correlation|probability)\b")


class MissingProbabilityError(ParseError):
    """A tail event has no probability. It overrides the parse as a bound on expected return."""


class RiskStatement(NamedTuple):
    """The `measure` of `subjects` is `value`, or at least (`bound` +1) or at most (−1) that."""

    measure: RiskMeasure
    subjects: tuple[list[Symbol], ...]
    value: float
    bound: int
    direction: int = 0
    """For a probability, the event is a total return times `direction` above `threshold`."""
    threshold: float = 0.0
    period: str | None = None


def parse_risk_statements(text: str, symbols: SymbolTable) -> Iterator[RiskStatement | ParseError]:
    """Yield each parse of `text` as a view on risk, or its error."""
    if not _TOPIC_PATTERN.search(text):
        return
    spans = list(_iterate_moment_spans(text))
    for measure, subject_spans, value_start in spans:
        try:
            subjects = tuple(symbols.parse_subject(text, *span, KEYWORDS) for span in subject_spans)
            value, bound = _parse_value(text, value_start, measure, _ANNUAL_END_PATTERN)
            yield RiskStatement(measure, subjects, value, bound)
        except ParseError as error:
            yield error
    events = list(_EVENT_PATTERN.finditer(text))
    for event in events:
        try:
            yield _parse_tail_statement(text, event, symbols)
        except ParseError as error:
            yield error
    if not (spans or events) and (word := _MEASURE_PATTERN.search(text)):
        # The span is the whole text, so that the error of any other kind of view outranks this.
        message = f"expected the form '{_SYNTAX_EXAMPLES[word[0].lower()]}'. Rewrite the view."
        yield ParseError(0, len(text), lambda: message)


def _iterate_moment_spans(text: str) -> Iterator[tuple[RiskMeasure, list[tuple[int, int]], int]]:
    """Yield each way to split `text` into a measure, its subjects and the start of its value."""
    for infix in _VOLATILITY_INFIX_PATTERN.finditer(text):
        yield "volatility", [(0, infix.start())], infix.end()
    if prefix := _VOLATILITY_PREFIX_PATTERN.match(text):
        for copula in _COPULA_PATTERN.finditer(text, prefix.end()):
            yield "volatility", [(prefix.end(), copula.start())], copula.end()
    if prefix := _CORRELATION_PREFIX_PATTERN.match(text):
        for copula in _COPULA_PATTERN.finditer(text, prefix.end()):
            for conjunction in _CONJUNCTION_PATTERN.finditer(text, prefix.end(), copula.start()):
                spans = [(prefix.end(), conjunction.start()), (conjunction.end(), copula.start())]
                yield "correlation", spans, copula.end()


def _parse_tail_statement(text: str, event: re.Match[str], symbols: SymbolTable) -> RiskStatement:
    subject = symbols.parse_subject(text, 0, event.start(), KEYWORDS)
    threshold, direction = _parse_amount(event), -1 if event["fall"] else 1
    if threshold < 0 or (direction < 0 and threshold >= 1):
        message = "a move must be at least 0%, and a fall below 100%. Write it without a sign."
        raise _build_error(message, event.start("digits"), event.end())
    horizon = _HORIZON_PATTERN.match(text, event.end())
    position = (horizon or event).end()
    if not (connector := _WITH_PATTERN.match(text, position)):
        message = (
            "a tail event requires a probability. Add 'with probability 30%', or for a bound on "
            "the expected return write 'returns at least' or 'returns at most'."
        )
        error_type = MissingProbabilityError if event["strict"] else ParseError
        raise error_type(position, len(text), lambda: message, is_definitive=True)
    end_pattern = _HORIZON_END_PATTERN if connector["noun"] else _TRAILING_NOUN_PATTERN
    horizon = horizon or _HORIZON_PATTERN.search(text, position)
    value, bound = _parse_value(text, connector.end(), "probability", end_pattern)
    period = horizon["period"].casefold() if horizon else None
    return RiskStatement("probability", (subject,), value, bound, direction, threshold, period)


def _parse_value(
    text: str, start: int, measure: RiskMeasure, end_pattern: re.Pattern[str]
) -> tuple[float, int]:
    """Parse ``text[start:]`` as a value of `measure`, and return it with its bound's direction."""
    match = _VALUE_PATTERN.match(text, start)
    if not match or not end_pattern.fullmatch(text, match.end()):
        example = _VALUE_EXAMPLES[measure]
        message = (
            f"expected one {measure} and then the end of the view. Write {example}, 'at least "
            f"{example}' or 'at most {example}', as in '{_SYNTAX_EXAMPLES[measure]}'."
        )
        raise _build_error(message, match.end() if match else start, len(text))
    value = _parse_amount(match, allows_large_unitless=measure == "correlation")
    if not VALUE_RANGES[measure][0] <= value <= VALUE_RANGES[measure][1]:
        amount = text[match.start("digits") : match.end()]
        message = f"a {measure} must be {_RANGE_DESCRIPTIONS[measure]}; got {amount}. Correct it."
        raise _build_error(message, match.start("digits"), match.end())
    return value, _BOUND_DIRECTIONS.get(normalize_name(match["bound"] or ""), 0)


def _parse_amount(match: re.Match[str], *, allows_large_unitless: bool = False) -> float:
    value = parse_scaled_number(match["digits"], match["unit"])
    if not (match["unit"] or allows_large_unitless) and abs(value) >= 1:
        raise _build_error(describe_unitless_number(value), *match.span("digits"))
    return value


def _build_error(message: str, start: int, end: int) -> ParseError:
    return ParseError(start, end, lambda: message, is_definitive=True)

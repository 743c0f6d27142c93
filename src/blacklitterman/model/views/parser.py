"""The statements of the view language. See also `annotations` and `targets`.

    statement = subject [auxiliary] predicate
              | subject "-" subject ("=" | ">=" | "<=") target
              | subject ">" subject {">" subject}          (or "<" throughout)
              | [strength] ("overweight" | "underweight") subject ["versus" subject]
              | [strength] "prefer" subject "to" subject
    predicate = "returns" target
              | "returns" [target] ("more than" | "less than") subject
              | ("rises" | "declines") [["by"] target]
              | ("beats" | "trails") [subject] ["by" target]
              | "performs in line with" subject
    auxiliary = "will" | "will not"
    strength  = "slightly" | "strongly"
    subject   = name | namespace ":" name | '"' name '"' | "(" name {"," name} ")"
              | name {"," name} "and" name | "market" | "equilibrium" | "cash"

A name may contain any keyword of the grammar. The parser therefore tries every occurrence of a
verb, and requires exactly one parse that is valid for the market's names.
"""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from blacklitterman.model.symbols import (
    AMBIGUOUS_PARSE_MESSAGE,
    Keywords,
    ParseError,
    Symbol,
    SymbolTable,
    find_keywords,
)
from blacklitterman.model.views.targets import (
    ADJECTIVE_PATTERN,
    ADJECTIVE_REGEX,
    AMOUNT_PATTERN,
    Modifiers,
    ViewTarget,
    build_match_error,
    build_target,
    is_at_end,
    iter_trailing_modifiers,
    scan_modifiers,
    validate_order_modifiers,
)

# A keyword's `name` is the synonym to suggest when it collides with a name in the market.
KEYWORDS: Keywords = {
    "market": Symbol("market", "", "benchmark"),
    "benchmark": Symbol("market", "", "market"),
    "equilibrium": Symbol("equilibrium", "", "the equilibrium"),
    "cash": Symbol("cash", "", "returns … over cash"),
}
_SUGGESTED_VERBS = ("returns", "beats", "outperforms", "trails", "lags", "underperforms")
# A less similar word, or one with another initial, can mean the opposite of its closest verb.
_MIN_VERB_SIMILARITY = 0.75
_VERB_PATTERN = re.compile(
    r"\s(?ai:(?P<level>(?:have|has|(?:return|earn|deliver|generate)s?)\san?\s"
    rf"(?:(?:{ADJECTIVE_REGEX})\s){{0,4}}(?:return|cagr)\sof|(?:return|earn|deliver|generate)s?"
    r"|compounds?\sat)"
    r"|(?P<higher>(?:beat|outperform|outpace)s?)|(?P<lower>(?:trail|lag|underperform)s?)"
    r"|(?P<gain>(?:rise|gain)s?)|(?P<loss>(?:decline|fall|drop|lose)s?)"
    r"|(?P<equal>(?:performs?|be|is|are)\sin[\s-]line\swith|keeps?\space\swith|match(?:es)?))"
    r"(?=\s|$)"
)
_VERB_DIRECTIONS = {"higher": 1, "lower": -1, "gain": 1, "loss": -1}
# Each capturing group is a negation.
_AUXILIARY_PATTERN = re.compile(
    r"(?i)\s(?:(?:will|should|does|do)(\snot)?|(wo|should|does|do)n['’]t|(not\s)?to"
    r"|(?:is|are)(\snot)?\s(?:expected|likely|forecast|projected)\sto)\s*+$"
)
_MAX_AUXILIARY_LENGTH = 40
_COMPARATIVE_PATTERN = re.compile(
    r"(?i)\s++(?:(?:more|higher)\sthan|over|above|(?P<lower>(?:less|lower)\sthan|below))(?=\s)"
)
_STRENGTHS = {"slightly": 0.5, "modestly": 0.5, "": 1.0, "strongly": 2.0, "significantly": 2.0}
_PREFERENCE_PATTERN = re.compile(
    rf"(?ai)(?:({'|'.join(filter(None, _STRENGTHS))})\s++)?"
    r"(overweight|underweight|prefer|favou?r)(?=\s|$)"
)
_PREPOSITION_PATTERN = re.compile(r"(?ai)\s++(?:in|on)(?=\s)")
_VERSUS_REGEX = r"versus|vs\.?|against|relative\sto"
_VERSUS_PATTERN = re.compile(rf"(?ai)\s(?:{_VERSUS_REGEX})(?=\s)")
_TO_PATTERN = re.compile(rf"(?ai)\s(?:to|over|{_VERSUS_REGEX})(?=\s|$)")
_BY_PATTERN = re.compile(r"(?i)\sby(?=\s|$)")
_GREATER_PATTERN, _LESS_PATTERN = re.compile(">=?|≥"), re.compile("<=?|≤")
_EQUATION_PATTERN = re.compile(r"(?:(?P<higher>>=?|≥)|(?P<lower><=?|≤)|==?)(?=\s*+[-+−.\d])")
_MINUS_PATTERN = re.compile(r"\s(?:[-−–]|minus)\s")
_WORD_PATTERN = re.compile(r"\S+")
_SYNTAX_EXAMPLES = "Write it like 'A returns 8%', 'A beats B by 2%', 'A > B > C' or 'overweight A'."


class ParsedView(NamedTuple):
    """`subject` outperforms `reference` by `target`, or underperforms it if `direction` is −1.

    If `reference` is None, `target` is the return of `subject`. If `target` is None, the view
    states only the order.
    """

    subject: list[Symbol]
    reference: list[Symbol] | None
    direction: int
    target: ViewTarget | None


class ParsedPreference(NamedTuple):
    """`subject` is preferred to `reference`, or avoided if `direction` is −1.

    `strength` multiplies the default margin.
    """

    subject: list[Symbol]
    reference: list[Symbol]
    direction: int
    strength: float


def select_unique_parse[T](text: str, candidates: Sequence[T | ParseError]) -> T:
    """Return the only candidate that is not an error."""
    parses = [candidate for candidate in candidates if not isinstance(candidate, ParseError)]
    if len(parses) == 1:
        return parses[0]
    if parses:
        raise ParseError(0, len(text), lambda: AMBIGUOUS_PARSE_MESSAGE).to_input_error(text, "")
    # Report the parse that consumed the most text, which is most likely the intended one.
    errors = [candidate for candidate in candidates if isinstance(candidate, ParseError)]
    best_error = max(
        errors, key=lambda error: (error.is_definitive, error.start, -error.end), default=None
    )
    raise (best_error or _build_missing_verb_error(text)).to_input_error(text, "")


def parse_statements(
    text: str, symbols: SymbolTable, days_per_year: int
) -> Iterator[ParsedView | ParseError]:
    """Yield each parse of `text` as a sentence with a verb or as an equation, or its error."""
    for verb in find_keywords(_VERB_PATTERN, text):
        try:
            subject, is_negated = _parse_leading_subject(text, verb.start(), symbols)
        except ParseError as error:
            yield error
            continue
        for parse in _PredicateParser(text, symbols, days_per_year, subject, verb).iter_parsers():
            try:
                yield _negate_statement(parse(), verb) if is_negated else parse()
            except ParseError as error:
                yield error
    for operator in find_keywords(_EQUATION_PATTERN, text):
        signs = find_keywords(_MINUS_PATTERN, text, 0, operator.start())
        for minus in signs:
            try:
                yield _parse_equation(text, minus, operator, symbols, days_per_year)
            except ParseError as error:
                yield error
        if not signs and not operator.lastgroup:
            message = (
                "an equation takes a difference of two names, as in 'A - B = 2%'. For one name, "
                "write 'returns' for a total return, and add 'over cash' for an excess return."
            )
            yield ParseError(0, operator.end(), lambda: message)  # noqa: B023


def parse_rankings(
    text: str, symbols: SymbolTable
) -> Iterator[tuple[list[list[Symbol]], int] | ParseError]:
    """Yield each parse of `text` as ordered subjects, with +1 for ">" and −1 for "<"."""
    for separator, direction in ((_GREATER_PATTERN, 1), (_LESS_PATTERN, -1)):
        if separator.search(text):
            try:
                yield _parse_ranking(text, separator, direction, symbols), direction
            except ParseError as error:
                yield error


def parse_preferences(text: str, symbols: SymbolTable) -> Iterator[ParsedPreference | ParseError]:
    """Yield each parse of `text` as "overweight", "underweight" or "prefer", or its error."""
    if not (match := _PREFERENCE_PATTERN.match(text)):
        return
    strength, verb = _STRENGTHS[(match[1] or "").lower()], match[2].lower()
    starts, separators = [match.end()], list[re.Match[str] | None]()
    if verb.endswith("weight"):
        separators += [None, *find_keywords(_VERSUS_PATTERN, text, match.end())]
        if preposition := _PREPOSITION_PATTERN.match(text, match.end()):
            starts.append(preposition.end())
    else:
        separators += find_keywords(_TO_PATTERN, text, match.end())
    if not separators:
        message = "a preference needs two subjects. Write 'prefer A to B', or 'overweight A'."
        yield ParseError(match.end(), len(text), lambda: message)
    for start, separator in ((start, separator) for start in starts for separator in separators):
        try:
            subject_end = separator.start() if separator else len(text)
            subject = symbols.parse_conjunction(text, start, subject_end, KEYWORDS)
            reference = [KEYWORDS["market"]]
            if separator:
                reference = symbols.parse_conjunction(text, separator.end(), len(text), KEYWORDS)
            yield ParsedPreference(subject, reference, -1 if verb == "underweight" else 1, strength)
        except ParseError as error:
            yield error


def _parse_leading_subject(text: str, end: int, symbols: SymbolTable) -> tuple[list[Symbol], bool]:
    """Return the subject in ``text[:end]``, and whether an auxiliary after it is negated."""
    try:
        return symbols.parse_conjunction(text, 0, end, KEYWORDS), False
    except ParseError:
        start = max(end - _MAX_AUXILIARY_LENGTH, 0)
        if not (auxiliary := _AUXILIARY_PATTERN.search(text, start, end)):
            raise
    return symbols.parse_conjunction(text, 0, auxiliary.start(), KEYWORDS), any(auxiliary.groups())


class _PredicateParser(NamedTuple):
    """Parses the text after one occurrence of a verb."""

    text: str
    symbols: SymbolTable
    days_per_year: int
    subject: list[Symbol]
    verb: re.Match[str]

    def iter_parsers(self) -> Iterator[Callable[[], ParsedView]]:
        """Yield a function for each way to split the predicate. It may raise ParseError."""
        text, start, family = self.text, self.verb.end(), self.verb.lastgroup
        if family == "level":
            yield from self._iter_level_parsers()
        elif family in ("gain", "loss"):
            yield self._parse_change
        else:
            if family != "equal":
                for by_match in find_keywords(_BY_PATTERN, text, start):
                    yield partial(self._parse_spread, by_match)
            for end, modifiers in iter_trailing_modifiers(text, start):
                yield partial(self._parse_order, end, modifiers)

    def _iter_level_parsers(self) -> Iterator[Callable[[], ParsedView]]:
        text, start = self.text, self.verb.end()
        adjectives = list(ADJECTIVE_PATTERN.finditer(text, self.verb.start(), start))
        yield partial(self._parse_level, adjectives)
        amount = AMOUNT_PATTERN.match(text, start)
        modifiers, index = scan_modifiers(text, amount.end()) if amount else ([], start)
        if comparative := _COMPARATIVE_PATTERN.match(text, index):
            for end, trailing in iter_trailing_modifiers(text, comparative.end()):
                all_modifiers = [*adjectives, *modifiers, *trailing]
                yield partial(self._parse_comparative, amount, comparative, end, all_modifiers)

    def _parse_level(self, adjectives: Modifiers) -> ParsedView:
        """Parse "returns 8%"."""
        amount, modifiers = _scan_target(self.text, self.verb.end())
        all_modifiers = [*adjectives, *modifiers]
        target = build_target(amount, all_modifiers, self.days_per_year, is_relative=False)
        return ParsedView(self.subject, None, 0, target)

    def _parse_comparative(
        self,
        amount: re.Match[str] | None,
        comparative: re.Match[str],
        end: int,
        modifiers: Modifiers,
    ) -> ParsedView:
        """Parse "returns 2% less than B", or "returns less than B"."""
        reference = self.symbols.parse_conjunction(self.text, comparative.end(), end, KEYWORDS)
        target = None
        if amount:
            target = build_target(amount, modifiers, self.days_per_year, is_relative=True)
        else:
            validate_order_modifiers(modifiers)
        return ParsedView(self.subject, reference, -1 if comparative["lower"] else 1, target)

    def _parse_change(self) -> ParsedView:
        """Parse "declines by 4%", or "declines", which is a bound at zero."""
        text, start, is_loss = self.text, self.verb.end(), self.verb.lastgroup == "loss"
        modifiers, end = scan_modifiers(text, start)
        if is_at_end(text, end):
            validate_order_modifiers(modifiers)
            return ParsedView(self.subject, None, 0, ViewTarget(0.0, bound=-1 if is_loss else 1))
        by_match = _BY_PATTERN.match(text, start)
        amount, modifiers = _scan_target(text, by_match.end() if by_match else start)
        target = build_target(
            amount, modifiers, self.days_per_year, is_relative=False, is_loss=is_loss
        )
        return ParsedView(self.subject, None, 0, target)

    def _parse_spread(self, by_match: re.Match[str]) -> ParsedView:
        """Parse "beats B by 2%"."""
        reference = self._parse_reference(by_match.start(), is_optional=True)
        amount, modifiers = _scan_target(self.text, by_match.end())
        target = build_target(amount, modifiers, self.days_per_year, is_relative=True)
        return ParsedView(
            self.subject, reference, _VERB_DIRECTIONS[self.verb.lastgroup or ""], target
        )

    def _parse_order(self, end: int, modifiers: Modifiers) -> ParsedView:
        """Parse "beats B", or "performs in line with B"."""
        family = self.verb.lastgroup or ""
        is_optional = family != "equal" and "perform" in self.verb[0].lower()
        reference = self._parse_reference(end, is_optional=is_optional)
        validate_order_modifiers(modifiers)
        if family == "equal":
            return ParsedView(self.subject, reference, 1, ViewTarget(0.0))
        return ParsedView(self.subject, reference, _VERB_DIRECTIONS[family], None)

    def _parse_reference(self, end: int, *, is_optional: bool) -> list[Symbol]:
        """Return the subject between the verb and `end`. An omitted one is the market."""
        if is_optional and not self.text[self.verb.end() : end].strip():
            return [KEYWORDS["market"]]
        return self.symbols.parse_conjunction(self.text, self.verb.end() + 1, end, KEYWORDS)


def _negate_statement(statement: ParsedView, verb: re.Match[str]) -> ParsedView:
    """Return the complement of an order or a bound, which is the opposite bound."""
    target = statement.target or ViewTarget(0.0, bound=1)
    if not target.bound:
        message = (
            "a negated point or range has two readings: the return can be higher or lower. "
            "State a bound with 'at least' or 'at most', and no negation."
        )
        raise build_match_error(verb, message, verb.lastgroup or 0)
    return statement._replace(target=target._replace(bound=-target.bound))


def _parse_equation(
    text: str,
    minus: re.Match[str],
    operator: re.Match[str],
    symbols: SymbolTable,
    days_per_year: int,
) -> ParsedView:
    """Parse "A - B == 0.02", or the same with an inequality."""
    subject = symbols.parse_subject(text, 0, minus.start(), KEYWORDS)
    reference = symbols.parse_subject(text, minus.end(), operator.start(), KEYWORDS)
    amount, modifiers = _scan_target(text, operator.end())
    target = build_target(amount, modifiers, days_per_year, is_relative=True)
    bound = _VERB_DIRECTIONS.get(operator.lastgroup or "", 0)
    if bound and target.half_width:
        raise build_match_error(amount, "a bound takes one number, not a range. Remove one.")
    return ParsedView(subject, reference, 1, target._replace(bound=bound))


def _parse_ranking(
    text: str, separator: re.Pattern[str], direction: int, symbols: SymbolTable
) -> list[list[Symbol]]:
    """Return the two or more subjects that `separator` delimits in `text`."""

    def parse_item(start: int, end: int) -> list[Symbol]:
        try:
            return symbols.parse_subject(text, start, end, KEYWORDS)
        except ParseError:
            # In "5% < A" the number comes first, so the bound on A has the opposite direction.
            if AMOUNT_PATTERN.fullmatch(text[start:end].strip()):
                bound = "at least" if (direction > 0) == (start > 0) else "at most"
                remedy = f"For a bound, write 'A returns {bound} 5%'."
            elif _BY_PATTERN.search(text, start, end):
                remedy = (
                    f"For a margin, write 'A {'beats' if direction > 0 else 'trails'} B by 2%'."
                )
            else:
                raise
            raise ParseError(start, end, lambda: f"a ranking takes only names. {remedy}") from None

    subjects = symbols.parse_sequence(text, 0, len(text), separator, parse_item)
    if len(subjects) < 2:
        raise _build_missing_verb_error(text)
    return subjects


def _scan_target(text: str, start: int) -> tuple[re.Match[str], list[re.Match[str]]]:
    """Return the amount and the modifiers that make up ``text[start:]``."""
    if not (amount := AMOUNT_PATTERN.match(text, start)):
        raise _build_unexpected_token_error(text, start, is_after_number=False)
    modifiers, end = scan_modifiers(text, amount.end())
    if not is_at_end(text, end):
        raise _build_unexpected_token_error(text, end, is_after_number=True)
    return amount, modifiers


def _build_unexpected_token_error(text: str, start: int, *, is_after_number: bool) -> ParseError:
    word = _WORD_PATTERN.search(text, start)
    token = repr(word[0][:40]) if word else "nothing"
    if is_after_number:
        message = (
            f"expected the end of the view, but found {token}. A number may be followed by "
            "'to 11%', 'per day' (or week, month, quarter, year), 'over the next 6 months', "
            "'over cash', 'compound' and, last, 'with 70% confidence'."
        )
    else:
        message = f"expected a return such as 8%, 5% to 11% or 'at least 5%', but found {token}."
    token_start, token_end = word.span() if word else (len(text), len(text) + 1)
    return ParseError(token_start, token_end, lambda: message)


def _build_missing_verb_error(text: str) -> ParseError:
    """Return the error for text without a verb, with a suggestion if one is misspelled."""
    for word in list(_WORD_PATTERN.finditer(text))[1:20]:
        token = word[0][:40].lower()
        verbs = [verb for verb in _SUGGESTED_VERBS if verb[0] == token[0]]
        for verb in difflib.get_close_matches(token, verbs, 1, _MIN_VERB_SIMILARITY):
            if abs(len(verb) - len(token)) <= 2:
                message = f"{word[0]!r} is not a verb of the view language. Did you mean {verb!r}?"
                return ParseError(word.start(), word.end(), lambda: message)  # noqa: B023
    return ParseError(0, len(text), lambda: f"a view needs a verb. {_SYNTAX_EXAMPLES}")

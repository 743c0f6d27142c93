"""The parts of a view's text that surround its statement: a label, an introduction, a confidence.

    text = [label ":"] [horizon ","] [introduction] statement ["with" number "confidence"] ["."]

They do not depend on the market's names, so `View` reads the label and the confidence at once.
"""

import re

from blacklitterman.model.symbols import find_polarity_words
from blacklitterman.model.views.targets import HORIZON_REGEX
from blacklitterman.validation.scalars import NUMBER_PATTERN

# Other text before a colon can qualify the subject, as in "Europe: Equities", so it is no label.
_LABEL_PATTERN = re.compile(
    r"(?i)((?:[\w-]{1,20}\s){0,2}(?:view|case|thesis|outlook|forecast)(?:\s#?\w{1,3})?"
    r"|(?:call|idea|scenario|theme|trade)\s#?(?:\d{1,3}|[a-z])|[v#]?\d{1,3}):\s++"
)
_INTRODUCTION_PATTERN = re.compile(
    rf"(?i)(?:in\sour\s(?:view|opinion),?\s++)?(?:(?P<horizon>{HORIZON_REGEX}),?\s++)?"
    r"(?:(?:we|i)(?:\s(?:still|now|continue\sto))?"
    r"(?:\s(?:expect|believe|think|forecast|project|anticipate)(?:\sthat)?"
    r"|\s(?:are|am|remain|stay|go|move\sto)|['’](?:re|m))?\s++)?"
)
_CONFIDENCE_REGEX = rf"{NUMBER_PATTERN}\s?(?:%|percent)?"
_CONFIDENCE_PATTERN = re.compile(
    rf"(?i)(?:,?\s(?P<parenthesis>\()?|,)(?:(?:with|at)\s(?:a\s)?)?"
    rf"(?:(?P<before>{_CONFIDENCE_REGEX})\s(?:confidence|conviction)(?:\slevel)?"
    rf"|(?:confidence|conviction)(?:\slevel)?(?:\sof|:|\s?=)?\s?(?P<after>{_CONFIDENCE_REGEX}))"
    r"(?(parenthesis)\))\.?$"
)
# Only the end of the text is searched, so that the cost does not grow with its length.
_MAX_CONFIDENCE_LENGTH = 60


def split_label(text: str) -> tuple[str | None, str]:
    """Return the label that starts `text`, or None, and the remaining text."""
    match = _LABEL_PATTERN.match(text) if ":" in text else None
    if match is None or find_polarity_words(match[1]):
        return None, text
    return match[1], text[match.end() :]


def split_confidence(text: str) -> tuple[str, str | None]:
    """Return `text` without its final confidence clause, and that clause's number or None."""
    if "con" not in text[-_MAX_CONFIDENCE_LENGTH:].lower():
        return text, None
    match = _CONFIDENCE_PATTERN.search(text, max(len(text) - _MAX_CONFIDENCE_LENGTH, 0))
    if match is None:
        return text, None
    return text[: match.start()].rstrip(), match["before"] or match["after"]


def extract_statement(text: str) -> str:
    """Return `text` without its label, introduction and period. A leading horizon moves last."""
    text = split_label(text)[1].removesuffix(".")
    match = _INTRODUCTION_PATTERN.match(text)
    assert match is not None
    return f"{text[match.end() :]} {match['horizon'] or ''}".rstrip()

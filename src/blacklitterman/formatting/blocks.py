"""The paragraphs, tables and notes that describe a result, independent of the output format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from blacklitterman.numerics.typing import FloatArray, IntArray

# A table or chart with more rows does not fit on one screen.
MAX_ROW_COUNT = 30


@dataclass(frozen=True)
class TableBlock:
    """A table of formatted cells. `text_columns` are left-aligned, and the others right-aligned."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    footer: str = ""


@dataclass(frozen=True)
class NotesBlock:
    """A bulleted list of notes."""

    items: Sequence[str]


type Block = str | TableBlock | NotesBlock
"""A string is a paragraph."""


def select_largest_rows(
    values: FloatArray, noun: str, max_row_count: int = MAX_ROW_COUNT
) -> tuple[IntArray, str]:
    """Return the indices of the rows to display, and a footer if any row is omitted.

    If all rows fit they keep their order. Otherwise they are sorted by descending magnitude.
    """
    if len(values) <= max_row_count:
        return np.arange(len(values)), ""
    indices = np.argsort(-np.abs(values), kind="stable")[:max_row_count]
    return indices, f"These are the {max_row_count} largest {noun} of {len(values):,}."


# C0 and C1 controls, line separators, bidirectional overrides, and code points that XML forbids.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def replace_control_characters(text: str) -> str:
    r"""Return `text` with tabs and line breaks as spaces, and other controls as in ``\x1b``."""
    if text.isprintable():
        return text
    return _CONTROL_CHARACTER.sub(
        lambda match: " " if match[0].isspace() else ascii(match[0])[1:-1], text
    )

"""Parsing of locale-formatted numbers, such as ``1,234.5``, ``1.234,5 €`` and ``(3%)``."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from blacklitterman.io.parsing.buffers import find_bytes
from blacklitterman.io.parsing.currencies import ISO_CODES
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray

MISSING_MARKERS = frozenset(
    {"", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "<na>"}
    | {"---", "nd", "n.d.", "#n/a", "#n/a n/a", "#na", "#nv", "#n/a field not applicable"}
)
"""Lowercase texts that denote a missing number. They remain valid as asset names."""

# A sample of this size nearly always determines the number format, and is cheap to scan.
_SAMPLE_CELL_COUNT = 500
_SPACES = " \u00a0\u202f\u2009"
_GROUP_SEPARATORS = f"'’{_SPACES}"
_CURRENCY = "|".join(["[A-Z]{0,2}[$€£¥₹₩]", *ISO_CODES, "GBp", "GBX", "kr", "zł"])
# The power of ten that each suffix denotes.
_EXPONENTS = {
    "": 0,
    "%": -2,
    "bp": -4,
    "bps": -4,
    "k": 3,
    "m": 6,
    "mn": 6,
    "b": 9,
    "bn": 9,
    "t": 12,
}
# A number with an optional sign, currency, suffix and accounting parentheses. Both `re` and Arrow
# evaluate these patterns, so they use only the syntax that the two have in common.
# `digits` must not end in a period; otherwise the ticker 7203.T would parse as 7203 trillion.
_FORMATTED_PATTERN = (
    rf"^(?P<open>\()?(?P<sign>[-+−–])?[{_SPACES}]*(?P<leading_currency>{_CURRENCY})?[{_SPACES}]*"
    r"(?P<inner_sign>[-−(])?"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{_GROUP_SEPARATORS}]*[0-9])?(?:[eE][-+]?[0-9]+)?)"
    rf"[{_SPACES}]*(?P<suffix>%|(?i:bps?|[kt]|[mb]n?))?"
    rf"[{_SPACES}]*(?P<trailing_currency>{_CURRENCY})?(?P<close>\))?$"
)


def _build_separator_pattern(decimal_mark: str) -> str:
    """Return the character class of the group separators that `decimal_mark` allows."""
    return f"[{',' if decimal_mark == '.' else '.'}{_GROUP_SEPARATORS}]"


def _build_plain_pattern(decimal_mark: str) -> str:
    """Return the pattern of a number that has no currency, suffix or parentheses."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:{_build_separator_pattern(decimal_mark)}[0-9]{{3}})+"
    if decimal_mark == ".":
        # Indian digit grouping, such as 12,34,567.
        grouped += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    return (
        rf"^[-+]?(?:(?:[0-9]+|{grouped})(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)"
        r"(?:[eE][-+]?[0-9]+)?$"
    )


_PLAIN_PATTERNS = {decimal_mark: _build_plain_pattern(decimal_mark) for decimal_mark in ".,"}
NUMBER_PATTERN = f"{_FORMATTED_PATTERN}|^[0-9]+[.,]$"
"""A superset of the texts that `is_number` accepts, for Arrow to evaluate."""
_match_formatted = re.compile(_FORMATTED_PATTERN).match
_match_plain = re.compile("|".join(_PLAIN_PATTERNS.values())).match


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal mark."""
    match = _match_formatted(text)
    return bool(_match_plain(match["digits"] if match else text))


def _to_mask(flags: pa.Array) -> BoolArray:
    return np.array(flags.fill_null(False).to_numpy(zero_copy_only=False), dtype=bool)


def _match_cells(cells: pa.Array, pattern: str) -> BoolArray:
    return _to_mask(pc.match_substring_regex(cells, pattern))


def _extract_digits(cells: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(cells, _FORMATTED_PATTERN), "digits")


def detect_decimal_mark(cells: pa.Array) -> str | None:
    """Return the decimal mark with which more of `cells` parse, or None on a tie."""
    for batch in (cells.slice(0, _SAMPLE_CELL_COUNT), cells.slice(_SAMPLE_CELL_COUNT)):
        digits = _extract_digits(batch)
        period_count = _match_cells(digits, _PLAIN_PATTERNS["."]).sum()
        comma_count = _match_cells(digits, _PLAIN_PATTERNS[","]).sum()
        if period_count != comma_count:
            return "." if period_count > comma_count else ","
    return None


def find_ambiguous_numbers(cells: pa.Array, marks: str) -> BoolArray:
    """Return a mask of cells like ``1,234``, where one of `marks` can be decimal or grouping."""
    return _match_cells(_extract_digits(cells), rf"^[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$")


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    """The result of parsing cells. `values` is NaN where a cell is missing or unparsable."""

    values: FloatArray
    is_invalid: BoolArray
    is_percent: BoolArray
    """The mask of cells with a ``%`` or ``bp`` suffix. Their `values` are decimal fractions."""
    currency_signs: Sequence[str] = ("",)
    """The distinct currency signs and codes in the cells, after the empty string."""
    currency_indices: IntArray | None = None
    """Each cell's index in `currency_signs`, or None if no cell has a currency."""

    @classmethod
    def from_values(cls, values: FloatArray) -> Self:
        """Wrap `values` that the file stores as numbers."""
        return cls(values, np.isinf(values), np.zeros(len(values), dtype=bool))

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        """Concatenate `batches`, of which there is at least one."""
        values = np.concatenate([batch.values for batch in batches])
        is_invalid = np.concatenate([batch.is_invalid for batch in batches])
        is_percent = np.concatenate([batch.is_percent for batch in batches])
        signs = sorted({sign for batch in batches for sign in batch.currency_signs})
        if len(signs) == 1:
            return cls(values, is_invalid, is_percent)
        sign_indices = [
            np.zeros(len(batch.values), dtype=np.intp)
            if batch.currency_indices is None
            else np.searchsorted(signs, batch.currency_signs)[batch.currency_indices]
            for batch in batches
        ]
        return cls(values, is_invalid, is_percent, signs, np.concatenate(sign_indices))

    @classmethod
    def from_cells(cls, cells: pa.Array, decimal_mark: str) -> Self:
        """Parse `cells`, which must already be trimmed."""
        values, is_remaining = _parse_plain_numbers(cells, decimal_mark)
        is_invalid, is_percent = np.isinf(values), np.zeros(len(values), dtype=bool)
        if not is_remaining.any():
            return cls(values, is_invalid, is_percent)
        texts = cells.filter(is_remaining)
        matches = pc.extract_regex(texts, _FORMATTED_PATTERN)
        groups = {field.name: pc.struct_field(matches, field.name) for field in matches.type}
        magnitudes, is_unparsed = _parse_plain_numbers(
            groups["digits"].fill_null("?"), decimal_mark
        )
        has_parenthesis = _to_mask(pc.equal(groups["open"], "("))
        has_parenthesis |= _to_mask(pc.equal(groups["inner_sign"], "("))
        has_minus = _match_cells(groups["sign"], "[-−–]")
        has_minus |= _match_cells(groups["inner_sign"], "[-−]")
        is_unbalanced = has_parenthesis != _to_mask(pc.equal(groups["close"], ")"))
        is_unparsed |= is_unbalanced | np.isinf(magnitudes)
        suffixes = pa.array(list(_EXPONENTS), texts.type)
        suffix_indices = pc.index_in(pc.utf8_lower(groups["suffix"]), suffixes)
        exponents = np.array(list(_EXPONENTS.values()))[suffix_indices.fill_null(0).to_numpy()]
        magnitudes = (
            magnitudes * 10.0 ** np.maximum(exponents, 0) / 10.0 ** np.maximum(-exponents, 0)
        )
        values[is_remaining] = np.where(
            is_unparsed, np.nan, np.where(has_parenthesis | has_minus, -magnitudes, magnitudes)
        )
        markers = pa.array(sorted(MISSING_MARKERS), texts.type)
        is_missing = _to_mask(pc.is_in(pc.utf8_lower(texts), markers))
        is_invalid[is_remaining] = is_unparsed & ~is_missing
        is_percent[is_remaining] = exponents < 0
        leading, trailing = groups["leading_currency"], groups["trailing_currency"]
        signs = pc.if_else(pc.equal(leading, ""), trailing, leading).fill_null("")
        distinct_signs = sorted({"", *signs.unique().to_pylist()})
        if len(distinct_signs) == 1:
            return cls(values, is_invalid, is_percent)
        sign_indices = np.zeros(len(values), dtype=np.intp)
        sign_indices[is_remaining] = pc.index_in(signs, pa.array(distinct_signs, signs.type))
        return cls(values, is_invalid, is_percent, distinct_signs, sign_indices)


def _parse_plain_numbers(cells: pa.Array, decimal_mark: str) -> tuple[FloatArray, BoolArray]:
    """Return the values of the plain numbers, and a mask of the other non-empty cells."""
    is_empty = pc.equal(cells, "")
    if (literals := _convert_to_literals(cells, decimal_mark)) is not None:
        try:
            # A failing cast is slow on a large array, so try a sample first.
            _cast_to_float(
                literals.slice(0, _SAMPLE_CELL_COUNT), is_empty.slice(0, _SAMPLE_CELL_COUNT)
            )
            return _cast_to_float(literals, is_empty), np.zeros(len(cells), dtype=bool)
        except pa.ArrowInvalid:
            pass  # At least one cell is not a float literal: fall back to pattern matching.
    is_other = pc.invert(pc.match_substring_regex(cells, _PLAIN_PATTERNS[decimal_mark]))
    digits = pc.replace_substring(
        pc.replace_substring_regex(cells, _build_separator_pattern(decimal_mark), ""),
        decimal_mark,
        ".",
    )
    return _cast_to_float(digits, is_other), _to_mask(is_other) & ~_to_mask(is_empty)


def _convert_to_literals(cells: pa.Array, decimal_mark: str) -> pa.Array | None:
    """Return `cells` with a decimal period and no grouping, or None if a grouping is invalid.

    Editing the whole buffer is several times faster than replacing text in each cell.
    """
    validity, offset_buffer, buffer = cells.buffers()
    separator = b"," if decimal_mark == "." else b"."
    data = np.frombuffer(buffer or b"", np.uint8)
    positions = find_bytes(data, separator)
    if not len(positions) and decimal_mark == ".":
        return cells
    offsets = np.frombuffer(offset_buffer, np.int64)[: cells.offset + len(cells) + 1]
    if len(positions):
        cell_indices = np.searchsorted(offsets, positions, side="right") - 1
        removed_counts = np.bincount(cell_indices, minlength=len(offsets))[: len(offsets) - 1]
        grouped_cells = cells.filter(removed_counts[cells.offset :] > 0)
        if not _match_cells(grouped_cells, _PLAIN_PATTERNS[decimal_mark]).all():
            return None
        offsets = offsets - np.concatenate([[0], np.cumsum(removed_counts)])
        data = np.frombuffer(data.tobytes().replace(separator, b""), np.uint8)
    if decimal_mark == ",":
        # The period is 2 code points after the comma.
        swapped = (data == ord(",")).view(np.uint8)
        swapped += swapped
        data = np.add(swapped, data, out=swapped)
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)


def _cast_to_float(cells: pa.Array, is_skipped: pa.Array) -> FloatArray:
    masked = cells
    if is_skipped.true_count and (cells.offset or cells.null_count):
        masked = pc.if_else(is_skipped, None, cells)
    elif is_skipped.true_count:
        # Replacing the validity bitmap avoids a copy of the text.
        buffers = [pc.invert(is_skipped).buffers()[1], *cells.buffers()[1:]]
        masked = pa.Array.from_buffers(cells.type, len(cells), buffers)
    values: FloatArray = masked.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    return values

"""Phrases that messages and summaries share."""

import difflib
from collections.abc import Iterable, Sequence

import numpy as np

from blacklitterman.numerics.typing import FloatArray

# Longer formulas are truncated to keep a message readable.
_MAX_TERM_COUNT = 8


def find_closest_match(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate most similar to `name`, ignoring case, or None if none is similar."""
    by_lowercase = {str(option).casefold(): str(option) for option in candidates}
    # Truncate `name`, because the cost of a comparison is quadratic in its length.
    matches = difflib.get_close_matches(name[:80].casefold(), by_lowercase, n=1, cutoff=0.5)
    return by_lowercase[matches[0]] if matches else None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the closest candidate, or else lists the candidates."""
    options = list(candidates)
    if match := find_closest_match(name, options):
        return f"Did you mean {match!r}?"
    return f"Choose from {format_list(options)}." if options else "There are none to choose from."


def capitalize_first(text: str) -> str:
    """Return `text` with its first letter in upper case, and the others unchanged."""
    return text[:1].upper() + text[1:]


def format_subject(names: Sequence[object]) -> str:
    """Return `names` with the matching verb: ``A is``, or ``A and B are``."""
    return f"{format_list(names)} {'is' if len(names) == 1 else 'are'}"


def format_list(names: Iterable[object], max_count: int = 8) -> str:
    """Return ``A, B and C``, or ``A, B and 40 more`` if there are over `max_count` names."""
    items = [str(name) for name in names]
    if len(items) > max_count:
        return f"{', '.join(items[:max_count])} and {len(items) - max_count:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_formula(pairs: tuple[tuple[str, float], ...], max_count: int = 4) -> str:
    """Return (name, coefficient) `pairs` as a sum, truncated to `max_count` terms."""
    terms = [
        f"{'-' if weight < 0 else '+'} {f'{abs(weight):.3g} * ' if abs(weight) != 1 else ''}"
        f"{name[:80]}"
        for name, weight in pairs[:max_count]
    ]
    suffix = f" and {len(pairs) - max_count:,} more" if len(pairs) > max_count else ""
    return " ".join(terms).removeprefix("+ ") + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in singular or plural: ``1 view``, ``1,500 assets``."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_linear_combination(coefficients: FloatArray, names: Sequence[str]) -> str:
    """Return the nonzero coefficients as a formula: the largest few, with the positive first."""
    order = np.argsort(-np.abs(coefficients), kind="stable")[: np.count_nonzero(coefficients)]
    leading, remaining = order[:_MAX_TERM_COUNT], order[_MAX_TERM_COUNT:]
    leading = leading[np.lexsort((-np.abs(coefficients[leading]), coefficients[leading] < 0))]
    pairs = tuple((names[i], float(coefficients[i])) for i in (*leading, *remaining))
    return format_formula(pairs, _MAX_TERM_COUNT)

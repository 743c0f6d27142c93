"""The error for an unrecognized heading, which suggests a value of ``columns``."""

import difflib
import itertools
from collections.abc import Sequence

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.io.parsing.column_aliases import normalize_heading
from blacklitterman.io.parsing.numbers import ParsedNumbers, detect_decimal_mark
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.numerics.typing import FloatArray

# The suggestion inspects this many rows and columns.
_SAMPLE_ROW_COUNT, _SAMPLE_COLUMN_COUNT = 500, 25
_TEXT_ROLES = ("asset", "view")
# A heading with this difflib ratio to a known heading is probably a variant of it.
_MIN_SIMILARITY = 0.7


def build_heading_error(table: RawTable, problem: str, roles: Sequence[str]) -> InputError:
    """Return an error that states `problem`, the headings, and the likely column of each role."""
    headings = format_list((repr(heading[:40]) for heading in table.header if heading), 15)
    columns = {**table.selector.headings, **_guess_headings(table, roles)}
    return InputError(
        t"{problem}. The headings are {headings}. Check these columns, and set "
        t"{Setting('columns', columns)}",
        table.grid.location,
    )


def _guess_headings(table: RawTable, roles: Sequence[str]) -> dict[str, str]:
    columns = [j for j, heading in enumerate(table.header[:_SAMPLE_COLUMN_COUNT]) if heading]
    rows = table.rows[:_SAMPLE_ROW_COUNT]
    cells = table.grid.get_cells(rows, columns)
    parsed = ParsedNumbers.from_cells(cells, detect_decimal_mark(cells) or ".")
    values = parsed.values.reshape(len(rows), len(columns))
    numbers = {
        j: values[:, k]
        for k, j in enumerate(columns)
        if 2 * np.isfinite(values[:, k]).sum() > len(rows)
    }
    guesses = {
        role: matches[0]
        for role in roles
        if (matches := table.selector.find_columns(table.header, role))
    }
    if "shares" in roles:
        guesses = _find_product_columns(numbers) | guesses
    for role in roles:
        candidates = [
            j
            for j in columns
            if (j in numbers) != (role in _TEXT_ROLES) and j not in guesses.values()
        ]
        if role not in guesses and candidates:
            guesses[role] = max(candidates, key=lambda j: _score_column(table, role, j, numbers))
    return {role: table.header[guesses[role]] if role in guesses else "..." for role in roles}


def _score_column(
    table: RawTable, role: str, column: int, numbers: dict[int, FloatArray]
) -> tuple[float, bool]:
    """Return the similarity of the heading to `role`, and whether the cells fit `role`."""
    key = normalize_heading(table.header[column])
    similarity = max(
        (difflib.SequenceMatcher(None, key, a).ratio() for a in table.selector.aliases[role]),
        default=0,
    )
    if role in _TEXT_ROLES:
        texts = table.grid.get_column(table.rows[:_SAMPLE_ROW_COUNT], column)
        is_plausible = len(set(texts)) == len(texts)
    else:
        total = np.nansum(numbers[column].clip(-1000, 1000))
        is_plausible = role == "weight" and bool(np.isclose(total, [1, 100], rtol=0.02).any())
    return similarity * (similarity >= _MIN_SIMILARITY), is_plausible


def _find_product_columns(numbers: dict[int, FloatArray]) -> dict[str, int]:
    """Return two columns whose product is a third. The one with more integers is the shares."""
    with np.errstate(over="ignore", invalid="ignore"):
        for first, second in itertools.combinations(numbers, 2):
            product = numbers[first] * numbers[second]
            for third in numbers.keys() - {first, second}:
                if np.isclose(product, numbers[third], rtol=0.01).mean() > 0.5:
                    shares, price = sorted(
                        (first, second), key=lambda j: np.count_nonzero(numbers[j] % 1 > 0)
                    )
                    return {"shares": shares, "price": price}
    return {}

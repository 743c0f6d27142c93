"""The diagnosis of views that have no solution together."""

import math
from collections.abc import Callable, Sequence

# The search ends within a thousandth of the distance between the two values.
_BISECTION_STEP_COUNT = 10
# A suggestion is moved this share of the way from the boundary, where the solution is extreme.
_MARGIN_FRACTION = 0.02
_MAX_SIGNIFICANT_DIGIT_COUNT = 12


def find_minimal_conflict(
    indices: Sequence[int], is_solvable: Callable[[list[int]], bool]
) -> list[int]:
    """Return a minimal unsolvable subset of `indices`, which are unsolvable together, in order."""
    count = 1
    while count < len(indices) and is_solvable(list(indices[:count])):
        count *= 2
    conflict = list(indices[:count])
    for index in conflict[::-1]:
        others = [other for other in conflict if other != index]
        if others and not is_solvable(others):
            conflict = others
    return conflict


def find_solvable_value(
    solvable_value: float, unsolvable_value: float, is_solvable: Callable[[float], bool]
) -> float | None:
    """Return a value with few digits, near `unsolvable_value`, that `is_solvable` accepts."""
    if not is_solvable(solvable_value):
        return None
    value = solvable_value
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (value + unsolvable_value) / 2
        if is_solvable(middle):
            value = middle
        else:
            unsolvable_value = middle
    value += _MARGIN_FRACTION * (solvable_value - value)
    round_inward = math.floor if solvable_value < unsolvable_value else math.ceil
    exponent = math.floor(math.log10(abs(value))) if value else 0
    for digit_count in range(2, _MAX_SIGNIFICANT_DIGIT_COUNT + 1):
        decimals = digit_count - 1 - exponent
        for round_digits in (round_inward, round):
            candidate = round(round_digits(value * 10.0**decimals) / 10.0**decimals, decimals)
            if is_solvable(candidate):
                return float(candidate)
    return None

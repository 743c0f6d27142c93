"""One sentence for each asset on why it has its weight, from the split by view."""

from functools import cached_property

import numpy as np

from blacklitterman.analysis.roles import ACTIVE_TOLERANCE, CauseRoles
from blacklitterman.analysis.view_attribution import get_view_attribution
from blacklitterman.formatting.numbers import (
    format_points,
    get_decimal_places,
    get_min_displayed_weight,
)
from blacklitterman.formatting.phrases import capitalize_first, format_count
from blacklitterman.optimization.portfolio import Portfolio

# A further cause is named if it is at least this fraction of the main one.
_MIN_SECONDARY_RATIO = 0.2
# Further tilts that oppose a view are counted, and each has its own sentence in the asset table.
_MAX_OPPOSED_NOTE_COUNT = 3


class Reasons:
    """The sentences on a portfolio's assets. Figures are contributions to the tilt, in points."""

    def __init__(self, portfolio: Portfolio) -> None:
        self._portfolio, self._attribution = portfolio, get_view_attribution(portfolio)
        self._tilts = portfolio._core.tilts
        self._threshold = get_min_displayed_weight(len(self._tilts))
        self._roles = [
            CauseRoles(portfolio, cause, contributions)
            for cause, contributions in zip(
                self._attribution.causes, self._attribution.values.T, strict=True
            )
        ]

    def describe_asset(self, index: int) -> str:
        """Return the main cause of the asset's tilt, any other large one, and any active bound."""
        tilt, row = self._tilts[index], self._attribution.values[index]
        if abs(tilt) < self._threshold:
            return self._describe_untilted_asset(index)
        signed = row * np.sign(tilt)
        main, *others = np.argsort(-signed, kind="stable").tolist()
        text = self._describe_contribution(index, main)
        min_size = max(_MIN_SECONDARY_RATIO * signed[main], self._threshold)
        if others and signed[others[0]] >= min_size:
            text += f"; {self._describe_addition(index, others[0])}"
        if others and -signed[others[-1]] >= min_size:
            text += f"; {self._describe_offset(index, others[-1])}"
        if (column := self._opposed_columns.get(index)) not in (None, main):
            text += f"; that outweighs {self._describe_request(index, column, ', which')}"
        if (state := self._limit_states.get(index)) and state.removeprefix("at ") not in text:
            text += f"; it is {state}"
        return f"{capitalize_first(text)}."

    def describe_opposed_tilts(self) -> list[str]:
        """Describe the largest tilts whose sign is opposite to that of a view on the same asset."""
        indices = sorted(self._opposed_columns, key=lambda index: -abs(self._tilts[index]))
        names, notes = self._portfolio.posterior.market._core.universe.names, []
        for index in indices[:_MAX_OPPOSED_NOTE_COUNT]:
            tilt = self._tilts[index]
            main = int((self._attribution.values[index] * np.sign(tilt)).argmax())
            notes.append(
                f"{names[index]} is {'overweight' if tilt > 0 else 'underweight'} although "
                f"{self._describe_request(index, self._opposed_columns[index])}: "
                f"{self._describe_contribution(index, main)}."
            )
        if (omitted_count := len(indices) - len(notes)) > 0:
            notes.append(f"That also holds for {format_count(omitted_count, 'smaller tilt')}.")
        return notes

    @cached_property
    def _named_columns(self) -> dict[int, list[int]]:
        """By asset index, the columns of the views that name it alone and ask for a trade."""
        columns: dict[int, list[int]] = {}
        for column, cause in enumerate(self._attribution.causes):
            for subject in self._roles[column].subjects if cause.kind == "view" else ():
                if len(subject.indices) == 1 and subject.direction:
                    columns.setdefault(subject.indices[0], []).append(column)
        return columns

    @cached_property
    def _opposed_columns(self) -> dict[int, int]:
        """By asset index, the column of a view that asks for the opposite of its tilt."""
        return {
            index: column
            for index, columns in self._named_columns.items()
            for column in reversed(columns)
            if self._roles[column].directions[index] * self._tilts[index] <= -self._threshold
        }

    @cached_property
    def _limit_states(self) -> dict[int, str]:
        """By asset index, "not held", or "at" and the bound that its weight equals."""
        core, states = self._portfolio._core, dict[int, str]()
        for constraint in core.problem.constraints:
            bounds = core.problem.compiled.feasible_set.replace_terms([constraint.term])
            slack = np.minimum(core.weights - bounds.lower, bounds.upper - core.weights)
            indices = np.flatnonzero(slack <= ACTIVE_TOLERANCE).tolist()
            states |= dict.fromkeys(indices, f"at {constraint.describe_as_cause()}")
        unheld = np.flatnonzero(np.abs(core.weights) <= ACTIVE_TOLERANCE).tolist()
        return states | dict.fromkeys(unheld, "not held")

    def _describe_untilted_asset(self, index: int) -> str:
        row = self._attribution.values[index]
        high, low = int(row.argmax()), int(row.argmin())
        if min(row[high], -row[low]) >= self._threshold:
            return (
                f"At its benchmark weight: {self._describe_addition(index, high)}, and "
                f"{self._describe_offset(index, low)}."
            )
        if columns := self._named_columns.get(index):
            request = self._describe_request(index, columns[0])
            return f"At its benchmark weight: {request}, but under this mandate that moves nothing."
        return "At its benchmark weight: nothing moves it."

    def _describe_contribution(self, index: int, column: int) -> str:
        return f"{self._roles[column].describe_role(index)} ({self._format_points(index, column)})"

    def _describe_addition(self, index: int, column: int) -> str:
        cause = self._attribution.causes[column]
        verb = "add" if cause.kind == "other views" else "adds"
        return f"{cause.title} {verb} {self._format_points(index, column)}"

    def _describe_offset(self, index: int, column: int) -> str:
        cause = self._attribution.causes[column]
        verb = "take" if cause.kind == "other views" else "takes"
        return f"{cause.title} {verb} back {self._format_points(index, column).lstrip('+-')}"

    def _describe_request(self, index: int, column: int, conjunction: str = "") -> str:
        roles = self._roles[column]
        title = self._attribution.causes[column].title
        return f"{title}{conjunction} {roles.get_verb(roles.directions[index])} it"

    def _format_points(self, index: int, column: int) -> str:
        value = self._attribution.values[index, column]
        decimals = get_decimal_places(len(self._tilts))
        # The smallest reported tilt in a large universe needs more decimals than the tables have.
        while decimals < 6 and 0 < abs(100 * value) < 0.5 * 10**-decimals:
            decimals += 1
        return format_points(value, decimals)

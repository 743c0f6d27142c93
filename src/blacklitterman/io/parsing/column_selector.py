"""The choice of a column for each role, by the user's ``columns`` or else by the known headings."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_suggestion
from blacklitterman.io.parsing.column_aliases import Aliases, find_columns
from blacklitterman.io.parsing.currencies import ISO_CODES, split_heading_currency
from blacklitterman.io.parsing.grid import Grid, normalize_text

type Columns = Mapping[str, str]
"""The heading of the column that has each role, such as ``{"asset": "Produkt"}``."""

_CURRENCY_SUFFIX_PATTERN = re.compile(rf"[ _]({'|'.join(ISO_CODES)})$", re.IGNORECASE)


class SharedColumns(dict[str, str]):
    """Columns that apply to several files. Each file uses the entries whose heading it has."""

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self.used_roles: set[str] = set()


@dataclass(frozen=True)
class ColumnSelector:
    """The roles of a reader, with their known headings and the headings that the user selected."""

    aliases: Mapping[str, Aliases] = field(default_factory=dict)
    headings: Columns = field(default_factory=dict)
    shared_columns: SharedColumns | None = None

    @classmethod
    def from_columns(cls, columns: Columns | None, aliases: Mapping[str, Aliases]) -> Self:
        """Validate the user's `columns` against the roles in `aliases`."""
        if columns is None:
            return cls(aliases)
        if not isinstance(columns, Mapping) or not all(
            isinstance(heading, str) and heading.strip() for heading in columns.values()
        ):
            raise InputError(
                f"must map each role to a heading, such as {next(iter(aliases))!r} to 'Name'; "
                f"received {columns!r}.",
                "columns",
            )
        headings = {role: normalize_text(heading) for role, heading in columns.items()}
        if isinstance(columns, SharedColumns):
            return cls(aliases, {r: text for r, text in headings.items() if r in aliases}, columns)
        for role in headings:
            if role not in aliases:
                suggestion = format_suggestion(str(role), aliases)
                raise InputError(f"{role!r} is not a column of this file. {suggestion}", "columns")
        if len({heading.casefold() for heading in headings.values()}) < len(headings):
            message = f"two roles have the same heading in {headings!r}. Use each heading once."
            raise InputError(message, "columns")
        return cls(aliases, headings)

    def add_heading(self, role: str, heading: str | None, parameter: str) -> Self:
        """Return a selector with the heading that `parameter`, such as price_column, gives."""
        if not heading:
            return self
        if role in self.headings:
            message = f"{parameter} and columns both select the {role} column. Remove one."
            raise InputError(message, parameter)
        return replace(self, headings={**self.headings, role: normalize_text(heading)})

    def bind_to_grid(self, grid: Grid, rows: Iterable[int]) -> Self:
        """Require each selected heading to occur in `rows`, or drop it if it is shared."""
        if not self.headings:
            return self
        cells = [cell for row in rows for cell in grid.get_row(row) if any(map(str.isalpha, cell))]
        keys = {cell.casefold() for cell in cells}
        headings = dict(self.headings)
        for role, heading in self.headings.items():
            is_shared = self.shared_columns is not None and role in self.shared_columns
            if heading.casefold() in keys or not any(map(str.isalpha, heading)):
                if self.shared_columns is not None:
                    self.shared_columns.used_roles.add(role)
            elif is_shared:
                del headings[role]
            else:
                raise InputError(
                    f"the {role} column {heading!r} matches no heading. "
                    f"{format_suggestion(heading, dict.fromkeys(cells))}",
                    grid.location,
                )
        return replace(self, headings=headings)

    def find_columns(self, header: Sequence[str], role: str) -> list[int]:
        """Return the columns of `header` that can have `role`, in order of preference."""
        if role in self.headings:
            key = self.headings[role].casefold()
            return [j for j, heading in enumerate(header) if heading.casefold() == key]
        aliases = self.aliases.get(role, ())
        reserved_keys = {heading.casefold() for heading in self.headings.values()}
        columns = find_columns(header, aliases)
        if role in ("value", "price", "weight"):
            stems = [
                _CURRENCY_SUFFIX_PATTERN.sub("", split_heading_currency(heading)[0])
                for heading in header
            ]
            columns += [j for j in find_columns(stems, aliases) if j not in columns]
        return [j for j in columns if header[j].casefold() not in reserved_keys]

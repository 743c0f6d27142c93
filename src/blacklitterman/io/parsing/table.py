"""A header and its data rows: the table that every reader builds on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from string.templatelib import Template

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from blacklitterman.errors import InputError, Location, Setting
from blacklitterman.formatting.phrases import format_count, format_list, format_suggestion
from blacklitterman.io.parsing.column_aliases import Aliases, find_columns, normalize_heading
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.currencies import split_heading_currency
from blacklitterman.io.parsing.error_cells import (
    ERROR_PATTERN,
    LOOKUP_ERROR_PATTERN,
    describe_error_cell,
)
from blacklitterman.io.parsing.grid import UNCALCULATED_PREFIX, Grid, unify_spellings
from blacklitterman.io.parsing.numbers import (
    MISSING_MARKERS,
    ParsedNumbers,
    detect_decimal_mark,
    find_ambiguous_numbers,
    is_number,
)
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.currencies import SHARED_SIGNS

PERCENT_HEADING_PATTERN = re.compile(r"(?i)%|percent|pct")

# Matches sentences, which have consecutive lowercase words, but not "Bank of America Corp.".
_PROSE_PATTERN = re.compile(r"^\*|: |:$|\b[a-z]+,? [a-z]+\b|(\S+ ){10}")
_COMMENT_PATTERN = (
    r"(?i)^(#( |$)|```|©|(disclaimer|disclosures?)$"
    r"|(sources?|notes?|quelle|exported|generated|downloaded|updated)\b[^,]*:)"
)
# A longer text without numbers is a disclaimer, and cannot be an asset whose value is missing.
_MAX_NAME_LENGTH = 60
# Batches of this size stay in the processor cache, so that the time is linear in the file size.
_BATCH_CELL_COUNT = 100_000
# To stay short, a message lists this many cells or rows and counts the remainder.
_MAX_LISTED_COUNT = 5


@dataclass(eq=False)
class RawTable:
    """The data rows of a grid. Readers filter `rows`, and record each change in `notes`.

    A ``row`` is an index into the grid, and a ``row_index`` is an index into `rows`.
    """

    grid: Grid
    header: list[str]
    rows: IntArray
    decimal: str | None = None
    selector: ColumnSelector = field(default_factory=ColumnSelector)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_header_row(
        cls,
        grid: Grid,
        header_row: int,
        decimal: str | None,
        selector: ColumnSelector | None = None,
    ) -> RawTable:
        """Build the table of the non-empty rows after `header_row`, excluding comments."""
        if decimal not in (None, ".", ","):
            raise InputError(f'must be "." or ","; received {decimal!r}.', "decimal")
        grid = grid.fill_merged_cells(header_row)
        rows = grid.get_rows_after(header_row)
        rows = rows[~grid.match_cells(rows, [0], _COMMENT_PATTERN)[:, 0]]
        return cls(grid, grid.get_row(header_row), rows, decimal, selector or ColumnSelector())

    def add_note(self, text: str) -> None:
        self.notes.append(f"{self.grid.file_name}: {text}")

    def build_error(self, message: str | Template, row_index: int | None = None) -> InputError:
        """Return an error located at `row_index`, or at the file if it is None."""
        location = self.grid.location if row_index is None else self.locate_row(row_index)
        return InputError(message, location)

    def locate_row(self, row_index: int) -> Location:
        return self.grid.locate_row(int(self.rows[row_index]))

    def attach_notes[T: (pd.DataFrame, pd.Series)](self, result: T) -> T:
        """Store the notes in ``result.attrs``, where `Market` reads them, and return `result`."""
        result.attrs["notes"] = tuple(self.notes)
        return result

    def find_column(self, aliases: Aliases) -> int | None:
        """Return the column that matches the most preferred of `aliases`, or None."""
        return self._get_preferred_column(find_columns(self.header, aliases))

    def find_role(self, role: str) -> int | None:
        """Return the column that the user selected for `role`, or else that has a known heading."""
        columns = self.selector.find_columns(self.header, role)
        if not columns and (heading := self.selector.headings.get(role)):
            suggestion = format_suggestion(heading, filter(None, self.header))
            raise self.build_error(
                f"the {role} column {heading!r} matches no heading. {suggestion}"
            )
        return self._get_preferred_column(columns, role)

    def _get_preferred_column(self, columns: Sequence[int], role: str | None = None) -> int | None:
        headings = [self.header[j] for j in columns[:2]]
        if len(headings) > 1 and len(set(map(normalize_heading, headings))) == 1:
            if role is None or headings[0].casefold() == headings[1].casefold():
                raise self._build_duplicate_error(columns[0], columns[1])
            setting = Setting("columns", {**self.selector.headings, role: headings[0]})
            raise self.build_error(
                t"both {headings[0]!r} and {headings[1]!r} can be the {role} column. "
                t"Select one with {setting}"
            )
        return columns[0] if columns else None

    def get_texts(self, column: int) -> list[str]:
        return self.grid.get_column(self.rows, column)

    def read_labels(self, column: int) -> list[str]:
        """Return the texts of `column`, none of which may be a spreadsheet error."""
        self.reject_error_cells([column], LOOKUP_ERROR_PATTERN)
        return self.get_texts(column)

    def reject_error_cells(self, columns: Sequence[int], pattern: str = ERROR_PATTERN) -> None:
        """Raise an error for the first spreadsheet error or uncalculated formula in `columns`."""
        for row_index, k in np.argwhere(self.grid.match_cells(self.rows, columns, pattern))[:1]:
            text = self.grid.get_row(int(self.rows[row_index]))[columns[k]]
            heading = "".join(self.header[columns[k] : columns[k] + 1])
            raise self.build_error(describe_error_cell(text, heading), row_index)

    def reject_merged_amounts(self, columns: Sequence[int]) -> None:
        """Raise an error if a number in `columns` is merged across rows, as a group's total is."""
        for column in sorted(self.grid.merged_copies.keys() & set(columns)):
            is_copy = np.isin(self.rows, self.grid.merged_copies[column])
            if (is_copy := is_copy & np.isfinite(self.parse_cells([column]).values)).any():
                raise self.build_error(
                    f"a number in column {self.header[column]!r} is merged across rows, so it can "
                    "be their total or the value of each. Unmerge it, and fill in each row.",
                    int(is_copy.argmax()),
                )

    def factorize_labels(self, column: int) -> tuple[list[str], IntArray]:
        """Return `Grid.factorize_column` with the spelling variants of each label unified."""
        self.reject_error_cells([column], LOOKUP_ERROR_PATTERN)
        texts, codes = self.grid.factorize_column(self.rows, column)
        labels = unify_spellings(texts, np.bincount(codes, minlength=len(texts)))
        pairs = zip(texts, labels, strict=True)
        if changes := [f"{text!r} as {label!r}" for text, label in pairs if text != label]:
            self.add_note(f"took {format_list(changes, 3)}.")
        return labels, codes

    def drop_rows(self, mask: BoolArray, reason: str) -> None:
        """Drop the rows in `mask`, and add a note that ends in "as `reason`"."""
        if mask.any():
            dropped_rows = self.rows[mask]
            is_plural = len(dropped_rows) > 1
            first_cell = next(filter(None, self.grid.get_row(int(dropped_rows[0]))), "")
            excerpt = repr(first_cell if len(first_cell) < 40 else first_cell[:37] + "...")
            row_list = f"row{'s' * is_plural} {format_list(dropped_rows + 1, _MAX_LISTED_COUNT)}"
            self.add_note(f"left out {row_list} ({excerpt}{', ...' * is_plural}) as {reason}.")
            self.rows = self.rows[~mask]

    def drop_non_data_rows(self, is_candidate: BoolArray) -> None:
        """Drop the candidate rows that are footers, unit rows or repeated headers.

        The other candidates are invalid data rows. They remain, so that the caller reports them.
        """
        data_indices = np.flatnonzero(~is_candidate)
        nonempty_counts = self.grid.nonempty_counts
        last_data_row = (
            int(self.rows[data_indices[-1]]) if len(data_indices) else len(nonempty_counts)
        )
        is_non_data, can_be_asset = np.zeros((2, len(self.rows)), dtype=bool)
        blank_rows = last_data_row + np.flatnonzero(
            nonempty_counts[last_data_row : self.grid.row_range.stop] == 0
        )
        first_blank_row = blank_rows[0] if len(blank_rows) else len(nonempty_counts)
        for row_index in np.flatnonzero(is_candidate):
            row = int(self.rows[row_index])
            cells = self.grid.get_row(row)
            texts = [
                cell for cell in cells if cell.lower() not in MISSING_MARKERS or cell.isalpha()
            ]
            is_unit_row = row_index == 0 and not cells[0] and not any(map(is_number, texts))
            is_short = len(cells) < len(self.header) or (len(texts) == 1 and len(cells) > 3)
            is_short_after_blank = is_short and row > first_blank_row
            is_footer = row > last_data_row and (
                _PROSE_PATTERN.search(" ".join(texts))
                or (is_short_after_blank and " " in "".join(texts[:1]))
            )
            is_non_data[row_index] = bool(
                cells == self.header or not texts or is_unit_row or is_footer
            ) and not any(re.match(ERROR_PATTERN, text) for text in texts)
            can_be_asset[row_index] = bool(is_footer and texts) and not (
                len(texts[0]) > _MAX_NAME_LENGTH or re.search(r"[.:]$|: |\d{4}", texts[0])
            )
        is_kept = ~is_non_data | can_be_asset
        self.rows = self.rows[is_kept]
        self.drop_rows((is_non_data & can_be_asset)[is_kept], "text that is not data")

    def validate_rows(self, *, allow_short: bool = True) -> None:
        """Require at least one row, none longer than the header and, if so set, none shorter."""
        if not len(self.rows):
            raise self.build_error("the table has a header but no data rows. Export it again.")
        header_width = max((j + 1 for j, heading in enumerate(self.header) if heading), default=0)
        widths = self.grid.row_widths[self.rows]
        is_invalid = np.zeros(len(widths), dtype=bool) if allow_short else widths < header_width
        long_indices = np.flatnonzero(widths > len(self.header))
        for width in np.unique(widths[long_indices]):
            indices = long_indices[widths[long_indices] == width]
            extra_cells = self.grid.get_cells(self.rows[indices], range(header_width, width))
            is_nonempty = pc.not_equal(extra_cells, "").to_numpy(zero_copy_only=False)
            is_invalid[indices] = is_nonempty.reshape(len(indices), -1).any(axis=1)
        if is_invalid.any():
            row_index = int(is_invalid.argmax())
            remedy = (
                "Complete the row, with an empty cell for each missing value."
                if widths[row_index] < header_width
                else "Add a heading to every column, and quote each cell that contains "
                f"{self.grid.delimiter!r}."
            )
            raise self.build_error(
                f"the row has {format_count(int(widths[row_index]), 'cell')}, but the header has "
                f"{header_width}. {remedy}",
                row_index,
            )

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark detected in the cells, with `decimal` as the fallback."""
        return self._detected_decimal_mark or self.decimal

    @cached_property
    def _detected_decimal_mark(self) -> str | None:
        # The first rows of a time series can be all missing, so sample the rows at a stride.
        stride = max(1, len(self.rows) * len(self.header) // 500)
        columns = range(len(self.header))
        decimal_mark = detect_decimal_mark(self.grid.get_cells(self.rows[::stride], columns))
        if decimal_mark is None and stride > 1:
            decimal_mark = detect_decimal_mark(self.grid.get_cells(self.rows, columns))
        return decimal_mark

    def parse_cells(self, columns: Sequence[int]) -> ParsedNumbers:
        """Parse `columns` in row-major order. Invalid cells are flagged and raise no error."""
        numbers = self.grid.cells.get_numbers(self.rows, np.asarray(columns, dtype=np.intp))
        if numbers is not None:
            return ParsedNumbers.from_values(numbers.ravel())
        if self.decimal_mark is None:
            cells = self.grid.get_cells(self.rows, columns)
            # In a comma-delimited file, a period is taken to be the decimal mark.
            is_ambiguous = find_ambiguous_numbers(
                cells, "," if self.grid.delimiter == "," else ".,"
            )
            if is_ambiguous.any():
                cell_index = int(is_ambiguous.argmax())
                raise self.build_error(
                    f"{cells[cell_index].as_py()!r} is ambiguous: its separator can be a thousands "
                    "separator or a decimal mark, and no number in the file determines which. "
                    'Set decimal = "." or decimal = ",".',
                    cell_index // len(columns),
                )
        batch_count = 1 + len(self.rows) * len(columns) // _BATCH_CELL_COUNT
        parsed = ParsedNumbers.from_batches(
            [
                ParsedNumbers.from_cells(
                    self.grid.get_cells(rows, columns), self.decimal_mark or "."
                )
                for rows in np.array_split(self.rows, batch_count)
            ]
        )
        if self.grid.is_percent_formatted is None:
            return parsed
        return replace(parsed, is_percent=parsed.is_percent | self._get_formats(columns).ravel())

    def _get_formats(self, columns: Sequence[int]) -> BoolArray:
        """Return the mask, as rows × `columns`, of the cells that have a percent format."""
        if (mask := self.grid.is_percent_formatted) is None:
            return np.zeros((len(self.rows), len(columns)), dtype=bool)
        return mask[np.ix_(self.rows, np.asarray(columns, dtype=np.intp))]

    def read_currency_signs(self, column: int) -> list[str]:
        """Return the currency that each cell of `column` or else its heading states, or ""."""
        parsed = self.parse_cells([column])
        heading_sign = split_heading_currency(self.header[column])[1]
        if parsed.currency_indices is None:
            return [heading_sign] * len(self.rows)
        signs = [
            heading_sign if heading_sign and (not sign or sign in SHARED_SIGNS) else sign
            for sign in parsed.currency_signs
        ]
        return [signs[index] for index in parsed.currency_indices.tolist()]

    def read_numbers(self, columns: Sequence[int], *, in_percent: bool = False) -> FloatArray:
        """Return validated values as rows × columns, with NaN for missing values.

        ``5%`` becomes 0.05, or 5 if `in_percent` is true.
        """
        return self.validate_numbers(self.parse_cells(columns), columns, in_percent)

    def is_percent_column(self, column: int) -> bool:
        """Return whether `column` has a heading like ``Weight (%)`` and no % sign in its cells."""
        parsed, heading = self.parse_cells([column]), self.header[column]
        if not PERCENT_HEADING_PATTERN.search(heading) or parsed.is_percent.any():
            return False
        # Under such a heading, a spreadsheet can display 60% and store 0.6.
        if 0 < np.abs(np.nan_to_num(parsed.values)).max() <= 1:
            raise self.build_error(
                f"no value in column {heading!r} exceeds 1, so the values can be decimals or "
                "percentages. For decimals, remove the % from the heading. For percentages, "
                "append % to each value."
            )
        return True

    def parse_numeric_columns(self, columns: Sequence[int]) -> tuple[list[int], ParsedNumbers]:
        """Return the `columns` that are not text-only, and their cells as in `parse_cells`."""
        parsed = self.parse_cells(columns)
        if not parsed.is_invalid.any():
            return list(columns), parsed
        shape = (len(self.rows), len(columns))
        is_text = parsed.is_invalid.reshape(shape).any(axis=0)
        is_text &= np.isnan(parsed.values.reshape(shape)).all(axis=0)
        if not is_text.any():
            return list(columns), parsed
        text_columns = [j for j, skip in zip(columns, is_text, strict=True) if skip]
        self.reject_error_cells(text_columns)
        for column in text_columns:
            # Numbers in an unsupported format must raise an error instead of being dropped as text.
            texts = filter(None, self.get_texts(column))
            if all(re.match(r"\W*\d[^a-z]*$|=", text) for text in texts):
                self.read_numbers([column])
        headings = format_list(repr(self.header[j]) for j in text_columns)
        self.add_note(
            f"left out {headings}, which hold{'s' * (len(text_columns) == 1)} no numbers."
        )
        numeric_columns = [j for j, skip in zip(columns, is_text, strict=True) if not skip]
        return numeric_columns, self.parse_cells(numeric_columns)

    def read_numeric_columns(self, columns: Sequence[int]) -> tuple[list[int], FloatArray]:
        """Return the `columns` that are not text-only, and their values as in `read_numbers`."""
        columns, parsed = self.parse_numeric_columns(columns)
        return columns, self.validate_numbers(parsed, columns, in_percent=False)

    def validate_numbers(
        self, parsed: ParsedNumbers, columns: Sequence[int], in_percent: bool
    ) -> FloatArray:
        """Return the values of `parsed`, the cells of `columns`, as `read_numbers` does."""
        shape = (len(self.rows), len(columns))
        if parsed.is_invalid.any():
            raise self._build_cell_error(parsed.is_invalid.reshape(shape), columns)
        values, is_percent = parsed.values.reshape(shape), parsed.is_percent.reshape(shape)
        if not is_percent.any():
            return values
        is_ambiguous = ~is_percent & is_percent.any(axis=0) & (np.nan_to_num(values) != 0)
        if not in_percent:
            # A fraction has the same value with and without a percent format.
            is_ambiguous &= ~self._get_formats(columns).any(axis=0) | (np.abs(values) > 1)
        # In a square table, 1 without a % sign is the diagonal of a correlation matrix.
        if shape[0] == shape[1]:
            is_ambiguous &= values != 1
        if is_ambiguous.any():
            row_index, column_index = np.argwhere(is_ambiguous)[0]
            raise self.build_error(
                f"{values[row_index, column_index]:g} has no % sign, unlike other values in column "
                f"{self.header[columns[column_index]]!r}. Use one format for the whole column.",
                row_index,
            )
        return np.where(is_percent, values * 100, values) if in_percent else values

    def _build_cell_error(self, is_invalid: BoolArray, columns: Sequence[int]) -> InputError:
        row_indices, column_indices = np.nonzero(is_invalid)
        (text, heading, row_index), *other_cells = [
            (self.grid.get_row(int(self.rows[i]))[columns[k]][:40], self.header[columns[k]], i)
            for i, k in zip(row_indices[:_MAX_LISTED_COUNT], map(int, column_indices), strict=False)
        ]
        if text.startswith(UNCALCULATED_PREFIX):
            return self.build_error(describe_error_cell(text, heading), row_index)
        message = f"{text!r} in column {heading!r} is not a number"
        if is_number(text):
            message += f" with the file's decimal mark {self.decimal_mark or '.'!r}"
        if other_cells:
            descriptions = [
                f"{other_text!r} (row {self.rows[i] + 1}, {other_heading})"
                for other_text, other_heading, i in other_cells
            ]
            if len(row_indices) > _MAX_LISTED_COUNT:
                descriptions.append(f"{len(row_indices) - _MAX_LISTED_COUNT:,} more")
            message += f". Also invalid: {format_list(descriptions)}"
        return self.build_error(
            f"{message}. Correct the cell, or leave it empty if the value is missing.", row_index
        )

    def require_unique_headings(self, columns: Sequence[int]) -> None:
        """Raise an error if two of `columns` have the same heading."""
        first_columns: dict[str, int] = {}
        for column in columns:
            if (first_column := first_columns.setdefault(self.header[column], column)) != column:
                raise self._build_duplicate_error(first_column, column)

    def _build_duplicate_error(self, first_column: int, second_column: int) -> InputError:
        return self.build_error(
            f"columns {first_column + 1} and {second_column + 1} have the same heading "
            f"{self.header[first_column]!r}. Rename or remove one."
        )

    def select_named_columns(self, *, exclude: Sequence[int | None]) -> list[int]:
        """Return the columns that have a heading, and add a note for data in the others."""
        columns = [j for j in range(len(self.header)) if j not in exclude]
        for heading in self.header:
            if heading.startswith(("#", "Err:")) and re.match(LOOKUP_ERROR_PATTERN, heading):
                raise self.build_error(describe_error_cell(heading, ""))
        if numbers := [j + 1 for j in self.find_unnamed_columns(columns)]:
            self.add_note(f"left out column {format_list(numbers)}, which has no heading.")
        return [j for j in columns if self.header[j]]

    def find_unnamed_columns(self, columns: Sequence[int]) -> list[int]:
        """Return the `columns` without a heading that are neither empty nor row numbers."""
        texts_by_column = {j: self.get_texts(j) for j in columns if not self.header[j]}
        return [
            j
            for j, texts in texts_by_column.items()
            if any(texts) and not (j == 0 and all(map(str.isdecimal, texts)))
        ]

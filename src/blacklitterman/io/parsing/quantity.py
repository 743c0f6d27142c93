"""The quantity that a time series reader extracts, and the values that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from string.templatelib import Template

import numpy as np
import pandas as pd

from blacklitterman.errors import Setting
from blacklitterman.formatting.phrases import format_count, format_list
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import Aliases, find_columns, normalize_heading
from blacklitterman.io.parsing.numbers import ParsedNumbers, is_number
from blacklitterman.io.parsing.table import RawTable
from blacklitterman.numerics.typing import FloatArray

OHLCV_ALIASES = column_aliases.PRICE + column_aliases.OTHER_OHLCV

# Research databases write these for a missing value. No price or return plausibly equals one.
_MISSING_CODES = (-99.99, -999.0, -999.99, -9999.0, -99999.0)
# These are valid as percentages, but impossible as decimal returns.
_DECIMAL_RETURN_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
# SAS's special missing values, which give the reason that a return is missing.
_LETTER_CODE_PATTERN = r"^\.?[A-E]$"


@dataclass(frozen=True, eq=False)
class SeriesValues:
    """Values as date × asset, with what the file states about them."""

    frame: pd.DataFrame
    notes: list[str]
    currencies: dict[str, str] = field(default_factory=dict)
    """Each asset's currency, as the file spells it."""
    is_percent: bool = False
    """Whether the cells or the selected heading have a % sign."""
    fields: Sequence[str] = ()
    """The fields of each asset, such as Open and Close, with the selected one first."""


@dataclass(frozen=True)
class Quantity:
    """The quantity to read from a time series file."""

    role: str
    """The key in ``columns``: "price", "return", "cap" or "rate"."""
    aliases: Aliases
    in_percent: bool = False
    name_role: str = "asset"
    """The key in ``columns`` of a long table's column of series names."""

    @property
    def name(self) -> str:
        """The plural noun for messages."""
        return f"{self.role}s"

    def select_field(self, table: RawTable, fields: Sequence[str]) -> str:
        """Return the one of `fields` that contains this quantity."""
        candidates = list(dict.fromkeys(filter(None, fields)))
        matches = [candidates[j] for j in table.selector.find_columns(candidates, self.role)]
        if self.role in table.selector.headings:
            if matches:
                return matches[0]
        elif len(candidates) == 1 and normalize_heading(candidates[0]) not in OHLCV_ALIASES:
            return candidates[0]
        if not matches:
            raise table.build_error(
                t"cannot determine which of {format_list(map(repr, candidates), 12)} contains the "
                t"{self.name}. {self.describe_field_remedy(table, candidates)}"
            )
        if self.role == "price" and not find_columns(matches, column_aliases.ADJUSTED_CLOSE):
            table.add_note(
                f"prices come from the column {matches[0]!r}, which may not be adjusted for "
                "dividends and splits."
            )
        elif self.role != "price" and len(matches) > 1:
            table.add_note(f"{self.name} come from the column {matches[0]!r}, not {matches[1]!r}.")
        return matches[0]

    def describe_field_remedy(self, table: RawTable, fields: Sequence[str]) -> Template:
        """Return the remedy that selects the most likely of `fields`."""
        first_cells = dict(zip(table.header, table.grid.get_row(int(table.rows[0])), strict=False))
        numeric_fields = [name for name in fields if is_number(first_cells.get(name, "0"))]
        other_fields = [name for name in numeric_fields if not find_columns([name], OHLCV_ALIASES)]
        heading = next(iter(other_fields or numeric_fields or fields), "...")
        setting = Setting("columns", {**table.selector.headings, self.role: heading})
        if self.role == "price":
            return t"Select the column with price_column, or with {setting}"
        if self.role != "rate" and find_columns(fields, column_aliases.PRICE):
            return t"If the file contains prices, pass it as prices. Otherwise set {setting}"
        return t"Select the column, for example with {setting}"

    def extract_values(
        self, table: RawTable, columns: Sequence[int], parsed: ParsedNumbers
    ) -> FloatArray:
        """Validate `parsed`, the cells of `columns`, and replace the codes for missing values."""
        table.reject_merged_amounts(columns)
        code_count = 0
        if self.role == "return" and parsed.is_invalid.any():
            is_code = table.grid.match_cells(table.rows, columns, _LETTER_CODE_PATTERN).ravel()
            code_count = int(is_code.sum())
            parsed = replace(parsed, is_invalid=parsed.is_invalid & ~is_code)
        values = table.validate_numbers(parsed, columns, self.in_percent)
        if (values <= max(_DECIMAL_RETURN_CODES)).any():
            is_decimal_return = self.role == "return" and not self.in_percent
            is_code = np.isin(values, _MISSING_CODES + _DECIMAL_RETURN_CODES * is_decimal_return)
            code_count += int(is_code.sum())
            values = np.where(is_code, np.nan, values)
        if code_count:
            table.add_note(f"took {format_count(code_count, 'missing-value code')} as missing.")
        return values

"""Detection of what a file contains, for ``bl init``."""

import re
from typing import Literal

from blacklitterman.errors import InputError
from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import column_aliases
from blacklitterman.io.parsing.column_aliases import find_columns
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.parsing.date_column import find_first_date
from blacklitterman.io.parsing.grid import Grid
from blacklitterman.io.parsing.sections import find_sections
from blacklitterman.io.parsing.series_tables import find_date_indexed_tables
from blacklitterman.io.paths import File

_WEIGHT_ALIASES = column_aliases.WEIGHT + column_aliases.ROUNDED_WEIGHT + column_aliases.CAP
_ALIASES = {
    "asset": column_aliases.ASSET,
    "shares": column_aliases.SHARES,
    "price": column_aliases.QUOTE,
    "value": column_aliases.VALUE,
    "weight": _WEIGHT_ALIASES,
}
# Only an investor's own statement has these in a heading.
_ACCOUNT_HEADING_PATTERN = re.compile(r"(?i)account|acct|\bcost\b|gain|p&l")


def classify_file(file: File) -> Literal["prices", "holdings", "universe"]:
    """Return whether `file` lists an account's positions, a benchmark's weights, or neither."""
    grid = None
    try:
        grid = read_grid(file)
        roles = ("shares", "value", "weight")
        sections = find_sections(grid, ColumnSelector(_ALIASES), roles, roles, ".")
    except InputError:
        # With unrecognized headings, a table without dates is most likely an account.
        return "holdings" if grid and _lacks_dates(grid) else "prices"
    header = next(section.table.header for section in sections if section.has_positions)
    has_shares = bool(find_columns(header, column_aliases.SHARES))
    if not has_shares and _has_several_dates(grid):
        return "prices"
    is_account = any(map(_ACCOUNT_HEADING_PATTERN.search, header))
    return "universe" if find_columns(header, _WEIGHT_ALIASES) and not is_account else "holdings"


def _lacks_dates(grid: Grid) -> bool:
    has_date_heading = any(
        find_columns(grid.get_row(row, 20), column_aliases.DATE) for row in grid.leading_rows
    )
    return not has_date_heading and find_first_date(grid, None) is None


def _has_several_dates(grid: Grid) -> bool:
    try:
        tables = find_date_indexed_tables(grid, ColumnSelector(), "day-first", ".")
    except InputError:
        return False
    return any(table.dates.nunique() > 1 for table in tables)

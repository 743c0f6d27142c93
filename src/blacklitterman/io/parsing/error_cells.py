"""Spreadsheet errors, such as ``#REF!``, and formulas that were never calculated."""

from blacklitterman.io.parsing.grid import UNCALCULATED_PREFIX

ERROR_PATTERN = r"^(#[^a-z !?]+[!?]|#{3,}$|Err:\d+$)"
"""An error value in any language. ``####`` is how a cell that is too narrow is copied."""
LOOKUP_ERROR_PATTERN = rf"{ERROR_PATTERN}|^#(N/A|NV|N/D|N/B)$"
"""Also a failed lookup, which is a missing value among numbers but not among names."""


def describe_error_cell(text: str, heading: str) -> str:
    """Return the message for the error cell `text` in the column with `heading`."""
    if text.startswith(UNCALCULATED_PREFIX):
        return (
            f"cell {text.removeprefix(UNCALCULATED_PREFIX)} contains a formula that was never "
            "calculated, so the file has no value for it. Open the workbook in a spreadsheet "
            "program, recalculate and save it, or replace the formula with its value."
        )
    column_clause = f" in column {heading!r}" if heading else ""
    return (
        f"{text!r}{column_clause} is a spreadsheet error. Correct the formula, or clear the cell."
    )

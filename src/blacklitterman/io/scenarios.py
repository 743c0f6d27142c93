"""The reader of a table of scenarios."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blacklitterman.io.formats.files import read_grid
from blacklitterman.io.parsing import asset_table
from blacklitterman.io.parsing.column_selector import ColumnSelector
from blacklitterman.io.paths import File

_ALIASES = {"label": ("scenario", "date"), "probability": ("probability", "probabilities", "prob")}


class ScenarioTable(NamedTuple):
    """Returns, scenario × asset, and the probabilities in row order if the file has them."""

    returns: pd.DataFrame
    probabilities: np.ndarray | None


def read_scenarios(
    path: File,
    *,
    probability_heading: str | None = None,
    in_percent: bool = False,
    decimal: str | None = None,
) -> ScenarioTable:
    """Read one row per scenario and one column per asset. Columns of labels are ignored.

    If `in_percent` is true, a return of ``5%`` becomes 5 instead of 0.05.
    """
    headings = {"probability": probability_heading} if probability_heading else None
    selector = ColumnSelector.from_columns(headings, _ALIASES)
    table = asset_table.find_numeric_table(read_grid(path), decimal, selector)
    probability_column = table.find_role("probability")
    columns = table.select_named_columns(exclude=[table.find_role("label"), probability_column])
    table.drop_non_data_rows(asset_table.find_rows_without_numbers(table, columns))
    table.validate_rows(allow_short=False)
    table.require_unique_headings(columns)
    columns, parsed = table.parse_numeric_columns(columns)
    values = table.validate_numbers(parsed, columns, in_percent)
    # Errors identify a scenario by its row number in the file.
    returns = pd.DataFrame(values, table.rows + 1, [table.header[j] for j in columns])
    probabilities = None
    if probability_column is not None:
        probabilities = table.read_numbers([probability_column])[:, 0]
        if table.is_percent_column(probability_column):
            probabilities = probabilities / 100
    return ScenarioTable(table.attach_notes(returns), probabilities)

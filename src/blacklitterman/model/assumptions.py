"""Capital market assumptions: published long-run returns, volatilities and correlations."""

from dataclasses import dataclass

import pandas as pd

from blacklitterman.formatting.blocks import Block, NotesBlock, TableBlock
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.renderers import Printable


@dataclass(frozen=True, eq=False, repr=False)
class Assumptions(Printable):
    """The result of `read_assumptions`. Every rate is annual and decimal.

    Attributes
    ----------
    expected_returns : pandas.Series
        Arithmetic total returns, by asset.
    compound_returns : pandas.Series
        Geometric total returns. Of the two kinds of return, one that the file does not state is
        converted from the other, assuming lognormal returns.
    volatilities : pandas.Series
        The standard deviation of each asset's return.
    correlations : pandas.DataFrame
        Asset × asset, symmetric, as published. Rounding can leave negative eigenvalues.
    notes : tuple of str
        What the reader chose or left out.
    """

    expected_returns: pd.Series
    compound_returns: pd.Series
    volatilities: pd.Series
    correlations: pd.DataFrame
    notes: tuple[str, ...] = ()

    def _build_blocks(self) -> list[Block]:
        columns = (self.expected_returns, self.compound_returns, self.volatilities)
        rows = [
            [str(asset), *(format_percent(rate, 2) for rate in rates)]
            for asset, *rates in zip(self.volatilities.index, *columns, strict=True)
        ]
        header = ["Asset", "Expected return", "Compound return", "Volatility"]
        return [TableBlock(header, rows), NotesBlock(self.notes)]

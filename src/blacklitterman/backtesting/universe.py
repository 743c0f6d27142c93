"""Restriction of the symbol table to the assets in the universe on one date."""

from dataclasses import replace

import numpy as np

from blacklitterman.model.groups import Classification, Groups
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.typing import IntArray


def subset_symbols(symbols: SymbolTable, member_indices: IntArray) -> SymbolTable:
    """Return the symbols of the assets at `member_indices`, and of the groups that contain them."""
    universe, groups = symbols.universe, symbols.groups
    classifications = {}
    for name, classification in groups.classifications.items():
        used_codes, codes = np.unique(classification.codes[member_indices], return_inverse=True)
        classifications[name] = Classification(
            [classification.labels[i] for i in used_codes], codes
        )
    characteristics = {
        name: values[member_indices] for name, values in groups.characteristics.items()
    }
    names = [universe.names[i] for i in member_indices]
    member_universe = replace(universe, index=universe.index[member_indices], names=names)
    return SymbolTable(member_universe, Groups(classifications, characteristics), None)

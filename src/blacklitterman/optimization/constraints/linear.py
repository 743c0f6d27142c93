"""Linear limits given as numbers, and the rows that every linear limit compiles to."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from blacklitterman.errors import InputError, Location
from blacklitterman.formatting.phrases import format_formula, format_list
from blacklitterman.model.symbols import Symbol, SymbolTable
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import MAX_UNITLESS_ACTIVE_WEIGHT
from blacklitterman.validation.labels import ByName, parse_labels, parse_numbers, split_items
from blacklitterman.validation.scalars import (
    ParsedRate,
    Rate,
    describe_unitless_number,
    parse_bool,
    parse_rate,
)


@dataclass(frozen=True)
class Limit:
    """A linear constraint, ``lower <= Σ coefficient × weight <= upper``.

    Create one with `Limit.on`, and pass it in ``Mandate(limits=[...])``.

    Attributes
    ----------
    coefficients : tuple of (str, float)
        The coefficient of each name.
    lower, upper : float
        The bounds, as decimals. An absent bound is infinite.
    active : bool
        Whether the bounds apply to active weights (portfolio minus benchmark).
    name : str or None
        The label in tables and messages.
    """

    coefficients: tuple[tuple[str, float], ...]
    lower: float
    upper: float
    active: bool
    name: str | None

    @classmethod
    def on(
        cls,
        coefficients: ByName,
        *,
        lower: Rate | None = None,
        upper: Rate | None = None,
        active: bool = False,
        name: str | None = None,
    ) -> Self:
        """Return a limit on a linear combination of weights or exposures.

        Parameters
        ----------
        coefficients : dict or Series
            The coefficient by name of an asset, group, factor or numeric column.
        lower, upper : float or str, optional
            The bounds, such as 0.45 or ``"45%"``. At least one is required.
        active : bool, default False
            Whether the bounds apply to active weights (portfolio minus benchmark).
        name : str, optional
            The label in tables and messages. The default label is the formula.

        Returns
        -------
        Limit

        Raises
        ------
        InputError
            If neither bound is set, or `lower` is above `upper`.

        Examples
        --------
        >>> bl.Limit.on({"XLK": 1, "XLC": 1}, upper="45%").formula
        'XLK + XLC <= 0.45'
        """
        location = f"limit {name!r}" if name else "limit"
        labels, values = split_items(coefficients, location)
        keys = parse_labels(labels, location)
        pairs = tuple(zip(keys, parse_numbers(values, keys, location).tolist(), strict=True))
        if lower is None and upper is None:
            raise InputError("the limit has no bound. Set lower, upper or both.", location)
        lower_bound, upper_bound = (
            infinity if bound is None or bound == infinity else _parse_bound(bound, location)
            for bound, infinity in ((lower, -math.inf), (upper, math.inf))
        )
        if lower_bound > upper_bound:
            raise InputError(f"lower={lower} is above upper={upper}. Swap them.", location)
        return cls(
            pairs,
            lower_bound,
            upper_bound,
            parse_bool(active, f"{location} active"),
            name and str(name),
        )

    @property
    def label(self) -> str:
        """The limit's name, or else its formula."""
        return self.name or self.formula

    @property
    def formula(self) -> str:
        """The limit as an inequality, such as ``XLK + XLC <= 0.45``."""
        text = "active " * self.active + format_formula(self.coefficients)
        if self.upper == math.inf:
            return f"{text} >= {self.lower:g}"
        return f"{self.lower:g} <= " * (self.lower > -math.inf) + f"{text} <= {self.upper:g}"


def _parse_bound(value: Rate, location: str) -> float:
    """Parse a bound. `compile_numeric_limit` checks the size of a unitless one."""
    number = parse_rate(value, location, max_unitless_value=math.inf)
    has_unit = isinstance(value, ParsedRate) or (
        isinstance(value, str) and not value.strip()[-1].isdigit()
    )
    return ParsedRate(number) if has_unit else number


class LimitRow(NamedTuple):
    """``lower <= coefficients·w <= upper``. `is_weight_sum` is true if it is in weight units."""

    coefficients: FloatArray
    lower: float
    upper: float
    is_weight_sum: bool


def compute_exposures(symbols: list[Symbol], symbol_table: SymbolTable) -> FloatArray:
    """Return each asset's exposure to `symbols`: a membership, factor loading or column value."""
    vector = np.zeros(len(symbol_table.universe))
    for symbol in symbols:
        if symbol.kind == "factor" and symbol_table.factors is not None:
            vector += symbol_table.factors._core.exposures[:, symbol.position]
        elif symbol.kind == "column":
            column = symbol_table.groups.characteristics[symbol.name]
            if not np.isfinite(column).all():
                missing_assets = format_list(symbol_table.universe.index[~np.isfinite(column)])
                raise InputError(
                    f"the column {symbol.name!r} is blank for {missing_assets}. A limit on it "
                    "requires a number for every asset in the universe. Use 0 for no exposure.",
                    "market.groups",
                )
            vector += column
        else:
            vector[symbol_table.get_member_indices(symbol)] = 1
    return vector


def is_weight_sum(symbols: list[Symbol]) -> bool:
    """Return whether all `symbols` are assets or groups, so that their exposure is a weight."""
    return all(symbol.kind in ("asset", "group") for symbol in symbols)


def compile_numeric_limit(limit: Limit, symbols: SymbolTable, benchmark: FloatArray) -> LimitRow:
    """Return the row for `limit`, with active bounds converted to absolute bounds."""
    location = Location(limit=limit.label)
    asset_indices, vector = symbols.universe.positions, np.zeros(len(benchmark))
    has_weight_units = all(abs(value) in (0, 1) for _, value in limit.coefficients)
    for name, value in limit.coefficients:
        if name in asset_indices:
            vector[asset_indices[name]] += value
        else:
            resolved = [symbols.resolve_name(name, location)]
            vector += value * compute_exposures(resolved, symbols)
            has_weight_units &= is_weight_sum(resolved)
    if not vector.any():
        raise InputError("every coefficient is zero. Set at least one nonzero value.", location)
    for bound in (limit.lower, limit.upper):
        is_too_large = (MAX_UNITLESS_ACTIVE_WEIGHT if limit.active else 1) < abs(bound) < math.inf
        if has_weight_units and is_too_large and not isinstance(bound, ParsedRate):
            raise InputError(describe_unitless_number(bound), location)
    benchmark_exposure = float(vector @ benchmark) if limit.active else 0.0
    return LimitRow(
        vector, limit.lower + benchmark_exposure, limit.upper + benchmark_exposure, has_weight_units
    )

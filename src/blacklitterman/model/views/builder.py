"""The accumulation of the rows of P and Q for one market."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.model.market import Market
from blacklitterman.model.symbols import Symbol
from blacklitterman.numerics.linalg import assemble_matrix
from blacklitterman.numerics.typing import FloatArray, RowMatrix

# A factor portfolio that misses its exposures by more than this does not exist.
_EXPOSURE_TOLERANCE = 1e-6
# A row this small, relative to its legs, is the rounding residue of legs that cancel.
_CANCELLATION_TOLERANCE = 1e-9
_INVALID_SUBJECT_MESSAGES = {
    "factor": "a basket holds assets and groups, and {} is a factor. Use View.on to mix them.",
    "column": "{} is a numeric column, which has no return. It can be used in limits.",
    "equilibrium": "'equilibrium' can only come last, after 'A beats' or 'A trails'.",
    "cash": "'cash' can only come last, as in 'A returns 4% over cash'.",
}


class Leg(NamedTuple):
    """A sparse portfolio."""

    indices: list[int]
    weights: list[float]


class RowBuilder:
    """Collects the entries of P and Q, row by row."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self._rows: list[int] = []
        self._columns: list[int] = []
        self._values: list[float] = []
        self._targets: list[float] = []

    @property
    def row_count(self) -> int:
        return len(self._targets)

    def add_row(self, legs: Sequence[tuple[Leg, float]], target: float) -> None:
        """Add the row that is the sum of each leg times its multiple."""
        row = self.combine_legs(legs)
        self._rows += [self.row_count] * len(row.indices)
        self._columns += row.indices
        self._values += row.weights
        self._targets.append(target)

    def combine_legs(self, legs: Sequence[tuple[Leg, float]]) -> Leg:
        """Return the sum of each leg times its multiple, in the order of the universe."""
        totals: defaultdict[int, float] = defaultdict(float)
        max_weight = 0.0
        for leg, multiple in legs:
            for index, weight in zip(leg.indices, leg.weights, strict=True):
                totals[index] += multiple * weight
            max_weight = max(max_weight, abs(multiple) * max(map(abs, leg.weights), default=0))
        if max(map(abs, totals.values()), default=0) <= _CANCELLATION_TOLERANCE * max_weight:
            raise InputError("its sides are the same assets, and cancel. Compare different things.")
        indices = sorted(totals)
        return Leg(indices, [totals[index] for index in indices])

    def compute_prior_return(self, leg: Leg) -> float:
        """Return the leg's expected excess return before the views."""
        return float(self.market._core.prior[leg.indices] @ leg.weights)

    def compute_variance(self, leg: Leg) -> float:
        """Return the annual variance of the leg's return. Its indices must be sorted."""
        covariance = self.market._core.covariance
        if len(leg.indices) == 1:
            return float(covariance.diagonal[leg.indices[0]]) * leg.weights[0] ** 2
        if len(leg.indices) < covariance.size:
            covariance = covariance.take(np.array(leg.indices))
        return float(covariance.compute_variance(np.array(leg.weights)))

    def add_asset_rows(self, indices: list[int], targets: list[float]) -> None:
        """Add one row for each of the assets."""
        self._rows += range(self.row_count, self.row_count + len(indices))
        self._columns += indices
        self._values += [1.0] * len(indices)
        self._targets += targets

    def build_matrices(self) -> tuple[RowMatrix, FloatArray]:
        """Return P and Q."""
        shape = (self.row_count, len(self.market._core.universe))
        return assemble_matrix(self._rows, self._columns, self._values, shape), np.array(
            self._targets
        )

    def build_leg(self, subject: Sequence[Symbol]) -> Leg:
        """Return the portfolio that a subject stands for. Groups and baskets are cap-weighted."""
        market, first = self.market._core, subject[0]
        if len(subject) == 1 and first.kind == "asset":
            return Leg([first.position], [1.0])
        if len(subject) == 1 and first.kind in ("market", "factor"):
            weights = (
                market.weights if first.kind == "market" else self._build_factor_portfolio(first)
            )
            return Leg(list(range(len(weights))), weights.tolist())
        for symbol in subject:
            if symbol.kind not in ("asset", "group"):
                raise InputError(_INVALID_SUBJECT_MESSAGES[symbol.kind].format(symbol.name))
        indices = sorted(
            {i for symbol in subject for i in market.symbols.get_member_indices(symbol)}
        )
        caps = market.weights[indices] if len(indices) > 1 else np.ones(1)
        if not caps.any():
            raise InputError(
                "a group or basket is weighted by cap, and no member of this one is in the "
                "benchmark. Give the weights yourself with View.on."
            )
        return Leg(indices, (caps / caps.sum()).tolist())

    def _build_factor_portfolio(self, factor: Symbol) -> FloatArray:
        """Return the minimum-variance portfolio with unit exposure to `factor` and to no other."""
        assert self.market.factors is not None
        exposures, directions = (
            self.market.factors._core.exposures,
            self.market._core.factor_directions,
        )
        target = np.eye(exposures.shape[1])[factor.position]
        weights: FloatArray = (
            directions @ np.linalg.lstsq(exposures.T @ directions, target, rcond=1e-12)[0]
        )
        if np.abs(weights @ exposures - target).max() > _EXPOSURE_TOLERANCE:
            raise InputError(
                f"no portfolio is exposed to {factor.name} alone, as its exposures are a linear "
                "combination of the other factors'. State the view on a group, or with View.on."
            )
        return weights

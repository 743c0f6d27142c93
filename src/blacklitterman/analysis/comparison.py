"""`compare_portfolios`, and the labeled tables of its result."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from blacklitterman.analysis.attribution import make_labels_unique
from blacklitterman.analysis.change_attribution import (
    VIEW,
    ChangeAttribution,
    compute_change_attribution,
)
from blacklitterman.analysis.comparison_summary import build_comparison_blocks
from blacklitterman.analysis.explanation import validate_portfolio
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.numerics.risk_measures import compute_one_way_turnover
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.portfolio import Portfolio


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """The result of `compare_portfolios`. Each table is a copy, in decimals.

    Attributes
    ----------
    old, new : Portfolio
        The portfolios that are compared.
    """

    old: Portfolio
    new: Portfolio
    _core: ChangeAttribution

    @property
    def weights(self) -> pd.DataFrame:
        """The `old` and `new` weight of each asset, and the `change`. An absent asset has 0."""
        old, new = self._core.old_weights, self._core.new_weights
        return pd.DataFrame({"old": old, "new": new, "change": new - old}, self._core.names)

    @property
    def changes(self) -> pd.DataFrame:
        """Asset × cause. Each row sums to the change in the asset's weight.

        The columns are ``"benchmark"``, ``"risk model and prior"``, each view that differs,
        ``"mandate"`` and ``"holdings"``. ``"universe"`` and ``"groups"`` are added if they differ.
        If there are too many views to solve for each, the smallest share ``"other views"``.
        """
        return self._to_frame(self._core.values)

    @property
    def change_errors(self) -> pd.DataFrame:
        """The standard error of each entry of `changes`. It is zero unless orders were sampled."""
        return self._to_frame(self._core.standard_errors)

    @property
    def views(self) -> pd.DataFrame:
        """Each view's `status` ("added", "changed", "dropped" or "unchanged"), `old` and `new`."""
        pairs = self._core.view_pairs
        rows = [(pair.status, *(item and item.description for item in pair)) for pair in pairs]
        index = pd.Index(self._view_labels, name="view")
        return pd.DataFrame(rows, index, ["status", "old", "new"])

    @property
    def entered(self) -> tuple[str, ...]:
        """The assets that only the new portfolio's market has."""
        return self._find_absent_names(self.old)

    @property
    def left(self) -> tuple[str, ...]:
        """The assets that only the old portfolio's market has."""
        return self._find_absent_names(self.new)

    @property
    def turnover(self) -> float:
        """The one-way turnover from the old weights to the new, with cash counted."""
        return compute_one_way_turnover(self._core.new_weights - self._core.old_weights)

    @property
    def notes(self) -> tuple[str, ...]:
        """Where the split is sampled or approximate."""
        return self._core.notes

    @cached_property
    def _view_labels(self) -> list[str]:
        return list(make_labels_unique((pair.label, pair.status) for pair in self._core.view_pairs))

    @cached_property
    def _cause_labels(self) -> list[str]:
        labels = (
            (self._view_labels[cause.pair_indices[0]] if cause.kind == VIEW else cause.kind)
            for cause in self._core.causes
        )
        kinds = (cause.kind for cause in self._core.causes)
        return list(make_labels_unique(zip(labels, kinds, strict=True)))

    def _find_absent_names(self, portfolio: Portfolio) -> tuple[str, ...]:
        positions = portfolio.posterior.market._core.universe.positions
        return tuple(name for name in self._core.names if name not in positions)

    def _to_frame(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, self._core.names, self._cause_labels, copy=True)

    def _build_blocks(self) -> list[Block]:
        return build_comparison_blocks(self)


def compare_portfolios(old: Portfolio, new: Portfolio) -> Comparison:
    """Split the change in each weight among the inputs that differ between two portfolios.

    A cause's part is what exchanging that input changes, averaged over the orders of the
    exchanges (its Shapley value). Views are matched by name, and else by their picks.

    Parameters
    ----------
    old, new : Portfolio
        Results of `optimize`, or the `portfolio` of a stored run. Assets are matched by name.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If the portfolios have no asset in common.

    Examples
    --------
    >>> changes = bl.compare_portfolios(last_quarter, portfolio).changes
    """
    validate_portfolio(old, "old")
    validate_portfolio(new, "new")
    return Comparison(old, new, compute_change_attribution(old, new))

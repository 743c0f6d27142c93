"""`Posterior`: the market's returns after the views."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.phrases import format_list
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.diagnostics import build_posterior_notes
from blacklitterman.model.distribution import ReturnDistribution
from blacklitterman.model.market import Market
from blacklitterman.model.risk_summary import add_risk_figures
from blacklitterman.model.risk_update import RiskUpdate
from blacklitterman.model.scenarios import ScenarioSource
from blacklitterman.model.summary import build_posterior_blocks
from blacklitterman.model.views.compiler import ViewMatrix
from blacklitterman.model.views.summary import ViewSummary, summarize_views
from blacklitterman.model.views.view import View
from blacklitterman.numerics.gaussian_update import GaussianUpdate
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.validation.matrices import validate_dense_size
from blacklitterman.validation.size_limits import MAX_DENSE_ASSET_COUNT, validate_size


@dataclass(frozen=True, eq=False)
class PosteriorCore:
    """A posterior's arrays, for the other packages."""

    matrix: ViewMatrix
    active_rows: IntArray
    """The rows of `matrix` that are in `update`: all but those with zero confidence."""
    update: GaussianUpdate
    inactive_views: tuple[View, ...]
    """The dated views that are not live."""
    equilibrium: FloatArray
    scenario_source: ScenarioSource
    risk_update: RiskUpdate | None = None
    """What the views on risk do after `update`. `distribution` has the result of both."""

    @cached_property
    def distribution(self) -> ReturnDistribution:
        return ReturnDistribution.from_update(
            self.update, self.equilibrium, self.scenario_source, self.risk_update
        )

    @property
    def has_risk_views(self) -> bool:
        return any(view.risk for view in self.matrix.views)

    @property
    def mean_shift(self) -> FloatArray | None:
        """The change that tail views make to the mean of `update`, or None if there is none."""
        risk_update = self.risk_update
        return (
            risk_update.mean - self.update.mean if risk_update and risk_update.mean_shifts else None
        )

    @cached_property
    def labels(self) -> list[str]:
        """A distinct label for each live view."""
        counts: Counter[str] = Counter()
        labels = []
        for compiled in self.matrix.views:
            label = base = compiled.view.label
            while counts[label]:
                counts[base] += 1
                label = f"{base} ({counts[base]})"
            counts[label] += 1
            labels.append(label)
        return labels

    @cached_property
    def row_view_indices(self) -> IntArray:
        """For each row of `update`, the index of its view."""
        row_counts = [view.stop_row - view.start_row for view in self.matrix.views]
        return np.repeat(np.arange(len(row_counts)), row_counts)[self.active_rows]

    @cached_property
    def row_labels(self) -> list[str]:
        """A label for each row of `update`."""
        views = self.matrix.views
        pairs = zip(self.active_rows.tolist(), self.row_view_indices.tolist(), strict=True)
        return [
            views[k].kind.label_row(self.labels[k], row - views[k].start_row) for row, k in pairs
        ]

    @cached_property
    def summaries(self) -> list[ViewSummary]:
        """Each live view in its own terms, beside the equilibrium's and the posterior's value."""
        summaries = self.return_summaries
        return add_risk_figures(self, summaries) if self.has_risk_views else summaries

    @cached_property
    def return_summaries(self) -> list[ViewSummary]:
        """`summaries` before the views on risk apply. Those views have no figures in it."""
        return summarize_views(
            self.matrix, self.labels, self.active_rows, self.update, self.equilibrium
        )

    def format_row_labels(self, rows: IntArray) -> str:
        """Return the quoted labels of the views that own those rows of `update`."""
        return format_list(repr(self.labels[k]) for k in np.unique(self.row_view_indices[rows]))

    def validate_dense_rows(self, location: str) -> None:
        """Raise `InputError` if a dense array of rows × assets would exceed the size limit."""
        cell_count, limit = len(self.active_rows) * len(self.equilibrium), MAX_DENSE_ASSET_COUNT**2
        validate_size(cell_count, limit, "view rows × assets", "Give fewer alphas.", location)


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Printable):
    """The result of `blend`. Returns are annual decimals; matrices are computed on first read.

    Attributes
    ----------
    market : Market
        The prior.
    """

    market: Market
    _core: PosteriorCore

    @property
    def views(self) -> tuple[View, ...]:
        """The live views."""
        return tuple(compiled.view for compiled in self._core.matrix.views)

    @property
    def excess_returns(self) -> pd.Series[float]:
        """The expected returns over cash, by asset."""
        return self.market._core.universe.to_series(self._core.distribution.mean, "excess_return")

    @property
    def total_returns(self) -> pd.Series[float]:
        """The expected total returns, by asset. They require the market's `risk_free`."""
        if self.market.risk_free is None:
            raise InputError(
                "total returns need the market's risk_free. Set it, or read excess_returns.",
                "posterior.total_returns",
            )
        returns = self._core.distribution.mean + self.market.risk_free
        return self.market._core.universe.to_series(returns, "total_return")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of returns that `optimize` uses: Σ after the views on risk."""
        universe = self.market._core.universe
        validate_dense_size(len(universe), "posterior.covariance")
        return universe.to_square_frame(self._core.distribution.covariance.to_dense())

    @property
    def scenarios(self) -> pd.DataFrame:
        """The total returns of one `scenario_period`, scenario × asset."""
        # A shallow copy shares the array until it is written to.
        return self._scenario_frame.copy(deep=False)

    @cached_property
    def _scenario_frame(self) -> pd.DataFrame:
        returns = self._core.distribution.scenarios.returns
        return pd.DataFrame(returns, columns=self.market.assets, copy=False)

    @property
    def scenario_period(self) -> str:
        """The period of `scenarios`: a year, unless the market was given its own."""
        return self._core.scenario_source.period

    @property
    def probabilities(self) -> pd.Series[float]:
        """The probability of each row of `scenarios`."""
        probabilities = self._core.distribution.scenarios.probabilities
        return pd.Series(probabilities, name="probability", copy=True)

    @property
    def effective_scenario_count(self) -> float:
        """1/Σq², where q is `probabilities`."""
        return self._core.distribution.scenarios.effective_count

    @property
    def mean_covariance(self) -> pd.DataFrame:
        """M, the covariance of the expected returns."""
        universe = self.market._core.universe
        validate_dense_size(len(universe), "posterior.mean_covariance")
        return universe.to_square_frame(self._core.update.M.to_dense())

    @property
    def predictive_covariance(self) -> pd.DataFrame:
        """`covariance` + M, the covariance of next year's returns."""
        universe = self.market._core.universe
        validate_dense_size(len(universe), "posterior.predictive_covariance")
        return universe.to_square_frame(self._core.distribution.predictive_covariance.to_dense())

    @property
    def picks(self) -> pd.DataFrame:
        """P: one row for a view, several for alphas or a ranking, and none for an ignored one."""
        core = self._core
        core.validate_dense_rows("posterior.picks")
        return pd.DataFrame(to_dense(core.update.P), core.row_labels, self.market.assets, copy=True)

    @property
    def targets(self) -> pd.Series[float]:
        """Q, in excess returns, for each row of `picks`."""
        core = self._core
        return pd.Series(core.matrix.targets[core.active_rows], core.row_labels, name="target")

    @property
    def view_covariance(self) -> pd.DataFrame:
        """Ω, the covariance of the views' errors."""
        core = self._core
        core.validate_dense_rows("posterior.view_covariance")
        return pd.DataFrame(np.diag(core.update.Omega), core.row_labels, core.row_labels)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on the views."""
        return build_posterior_notes(self)

    def _build_blocks(self) -> list[Block]:
        return build_posterior_blocks(self)

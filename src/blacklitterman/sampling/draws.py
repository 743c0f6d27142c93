"""`Draws`, the result of `sample`."""

# Keeps inspect.signature working, since some types here are imported only for mypy.
from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.phrases import format_list
from blacklitterman.formatting.renderers import Printable
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.sampling.closed_form_check import ClosedFormComparison, compare_with_closed_form
from blacklitterman.sampling.statistics import STATISTIC_NAMES, compute_tilt_statistics
from blacklitterman.sampling.summary import build_draws_blocks, build_draws_notes
from blacklitterman.validation.dependencies import require_extra
from blacklitterman.validation.scalars import Rate, parse_rate

if TYPE_CHECKING:
    import xarray

    from blacklitterman.sampling.nuts import Diagnostics, NutsRun


@dataclass(frozen=True, eq=False)
class DrawsCore:
    """The read-only arrays of `Draws`, for the other packages.

    `returns` and `weights` are draw × asset. `used_fallback` marks the draws for which the
    objective had no optimum, so that the weights are a substitute.
    """

    portfolio: Portfolio
    varied: tuple[str, ...]
    seed: int
    returns: FloatArray
    weights: FloatArray
    used_fallback: BoolArray
    nuts_run: NutsRun | None

    @property
    def tilts(self) -> FloatArray:
        """A new array on each access. Caching it would add half to the memory use."""
        return self.weights - self.portfolio._core.benchmark

    @property
    def has_custom_model(self) -> bool:
        return self.nuts_run is not None and not self.nuts_run.is_standard_model

    @property
    def comparison_error(self) -> str:
        """The reason why the draws have no closed form to compare with, or an empty string."""
        if self.has_custom_model:
            return "only the standard model has a closed form, and these draws use a modified one."
        if "returns" not in self.varied:
            return (
                f"posterior draws are required, and these vary only {format_list(self.varied)}. "
                'Sample with vary="returns".'
            )
        return ""

    @cached_property
    def frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The returns and weights. Holding these references makes pandas copy on a user's write."""
        return self.build_frame(self.returns), self.build_frame(self.weights)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return tuple(build_draws_notes(self))

    def build_frame(self, values: FloatArray) -> pd.DataFrame:
        """Label `values` by draw and asset, without copying."""
        index = pd.RangeIndex(len(values), name="draw")
        return pd.DataFrame(values, index, self.portfolio.posterior.market.assets, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class Draws(Printable):
    """The result of `sample`. Its ``len`` is the number of draws.

    Attributes
    ----------
    returns, weights, tilts : pandas.DataFrame
        The expected excess returns, optimal weights and active weights, draw × asset, in decimals.
    portfolio : Portfolio
        The portfolio that was sampled.
    varied : tuple of str
        The inputs that were varied.
    seed : int
        The seed that reproduces these draws.
    engine : {"exact", "pymc"}
        The sampling engine.
    diagnostics : Diagnostics or None
        The convergence diagnostics of NUTS.
    notes : tuple of str
        Caveats about the draws.
    """

    _core: DrawsCore

    def __len__(self) -> int:
        return len(self._core.returns)

    @property
    def portfolio(self) -> Portfolio:
        """The portfolio that was sampled."""
        return self._core.portfolio

    @property
    def varied(self) -> tuple[str, ...]:
        """The inputs that were varied, among "returns", "views" and "covariance"."""
        return self._core.varied

    @property
    def seed(self) -> int:
        """The seed. Passing it to `sample` reproduces these draws."""
        return self._core.seed

    @property
    def engine(self) -> str:
        """The sampling engine, "exact" or "pymc"."""
        return "exact" if self._core.nuts_run is None else "pymc"

    @property
    def returns(self) -> pd.DataFrame:
        """The expected annual returns over cash, draw × asset."""
        return self._core.frames[0].copy(deep=False)

    @property
    def weights(self) -> pd.DataFrame:
        """The optimal weights, draw × asset."""
        return self._core.frames[1].copy(deep=False)

    @property
    def tilts(self) -> pd.DataFrame:
        """The weights minus the benchmark's, draw × asset."""
        return self._core.build_frame(self._core.tilts)

    @property
    def diagnostics(self) -> Diagnostics | None:
        """R-hat, effective sample size and divergences, or None for the exact engine."""
        return None if self._core.nuts_run is None else self._core.nuts_run.diagnostics

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats about the draws."""
        return self._core.notes

    def summary(self, band: Rate = 0.9) -> pd.DataFrame:
        """Summarize the distribution of each asset's tilt.

        Parameters
        ----------
        band : float or str, default 0.9
            The fraction of draws in the central interval, strictly between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            By asset: the portfolio's own ``tilt``; the ``mean``, ``sd`` and ``median`` of the
            draws; the interval from ``lower`` to ``upper``; and the fractions of draws that are
            ``overweight`` and ``underweight``. The name of the columns states what was varied.
        """
        coverage = parse_rate(band, "band")
        if not 0 < coverage < 1:
            raise InputError(f"must be above 0 and below 100%, not {band!r}.", "band")
        portfolio = self.portfolio._core
        statistics = compute_tilt_statistics(self._core.weights, portfolio.benchmark, coverage)
        columns = pd.Index(["tilt", *STATISTIC_NAMES], name=f"varying {format_list(self.varied)}")
        assets = self.portfolio.posterior.market.assets
        summary = pd.DataFrame(np.c_[portfolio.tilts, statistics], assets, columns, copy=False)
        summary.attrs.update(varied=self.varied, band=coverage, draws=len(self), notes=self.notes)
        return summary

    def compare(self) -> ClosedFormComparison:
        """Compare the mean of the sampled returns with the closed-form posterior mean.

        Returns
        -------
        ClosedFormComparison
            The difference for each asset, in Monte Carlo standard errors.

        Raises
        ------
        InputError
            If "returns" was not varied, or the draws come from a modified PyMC model.
        """
        core = self._core
        if core.comparison_error:
            raise InputError(core.comparison_error, "draws.compare")
        standard_errors = None if core.nuts_run is None else core.nuts_run.standard_errors
        return compare_with_closed_form(self.portfolio.posterior, core.returns, standard_errors)

    def to_arviz(self) -> xarray.DataTree:
        """Convert the draws for ArviZ. This requires the ``pymc`` extra.

        Returns
        -------
        xarray.DataTree
            Its ``posterior`` group has ``mu``, ``weights`` and ``tilts`` by chain, draw and asset.
            Draws by NUTS also keep PyMC's variables and groups.
        """
        require_extra("to_arviz")
        import xarray

        core, nuts_run = self._core, self._core.nuts_run
        tree = xarray.DataTree() if nuts_run is None else nuts_run.trace.copy()
        chain_count = 1 if nuts_run is None else nuts_run.diagnostics.chains
        chain_length = len(self) // chain_count
        arrays = {"mu": core.returns, "weights": core.weights, "tilts": core.tilts}
        dataset = xarray.Dataset(
            {
                name: (("chain", "draw", "asset"), _split_chains(array, chain_count, chain_length))
                for name, array in arrays.items()
            },
            {
                "chain": range(chain_count),
                "draw": range(chain_length),
                "asset": list(self.portfolio.posterior.market._core.universe.names),
            },
            {"varied": format_list(self.varied), "engine": self.engine},
        )
        if nuts_run is not None:
            pymc_dataset = tree["posterior"].to_dataset().drop_vars(list(arrays), errors="ignore")
            dataset = dataset.merge(pymc_dataset, join="left", compat="override")
        tree["posterior"] = dataset
        return tree

    def _build_blocks(self) -> list[Block]:
        return build_draws_blocks(self)


def _split_chains(values: FloatArray, chain_count: int, chain_length: int) -> FloatArray:
    """Reshape draws that are interleaved by chain to chain × draw × asset."""
    interleaved = values[: chain_count * chain_length].reshape(chain_length, chain_count, -1)
    return interleaved.swapaxes(0, 1).copy()

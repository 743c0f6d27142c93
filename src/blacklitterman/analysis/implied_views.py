"""`imply_views`: the alphas under which a set of holdings is optimal."""

# Postponed annotations let inspect.signature work, since pd.Series is not subscriptable.
from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import pandas as pd

from blacklitterman.analysis.risk_summary import build_implied_view_blocks
from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.market import Market
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.client_benchmark import ClientBenchmark, align_benchmark
from blacklitterman.optimization.costs import align_holdings
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import validate_type


@dataclass(frozen=True, eq=False, repr=False)
class ImpliedViews(Printable):
    """Holdings and their implied alphas, in the order of the universe."""

    market: Market
    holdings: FloatArray
    benchmark: FloatArray

    @classmethod
    def from_inputs(cls, market: Market, holdings: ByName, benchmark: ByName | None) -> Self:
        """Validate the arguments of `imply_views`."""
        core = validate_type(market, Market, "imply_views")._core
        if (weights := align_holdings(holdings, core.universe)) is None:
            raise InputError("holdings is None. Pass the current weights by asset.", "holdings")
        return cls(market, weights, align_benchmark(ClientBenchmark.parse(benchmark), market))

    @classmethod
    def from_portfolio(cls, portfolio: Portfolio) -> Self | None:
        """Return the views that the holdings before trading imply, or None without holdings."""
        holdings, market = portfolio._core.problem.holdings, portfolio.posterior.market
        return None if holdings is None else cls(market, holdings, portfolio._core.benchmark)

    @property
    def alpha_values(self) -> FloatArray:
        """δΣ(h − b) + Π − m, for the holdings h, the benchmark b and the prior's mean m."""
        core = self.market._core
        alphas = self.market.risk_aversion * core.covariance.matvec(self.holdings - self.benchmark)
        return alphas + (core.equilibrium - core.prior)

    @property
    def alphas(self) -> pd.Series[float]:
        return self.market._core.universe.to_series(self.alpha_values, "alpha")

    def _build_blocks(self) -> list[Block]:
        return build_implied_view_blocks(self)


def imply_views(
    market: Market, holdings: ByName, *, benchmark: ByName | None = None
) -> pd.Series[float]:
    """Compute the alphas under which the holdings are the unconstrained optimum.

    For an asset that a binding limit holds at its weight, the alpha is only a bound.

    Parameters
    ----------
    market : Market
    holdings : Series or mapping of asset to rate
        The current weights, such as ``account.weights``. An asset that is not listed has 0.
    benchmark : Series or mapping of asset to float, optional
        A client's own mix, as in `Mandate`. The default is the market's weights.

    Returns
    -------
    Series
        By asset, the annual expected return minus the market's prior.

    Examples
    --------
    >>> bl.imply_views(market, {"Equity": "70%", "Bonds": "30%"})
    """
    return ImpliedViews.from_inputs(market, holdings, benchmark).alphas

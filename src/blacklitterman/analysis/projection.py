"""`project_wealth`: percentiles of future wealth, and the probability of a target return."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from blacklitterman.analysis.risk_decomposition import validate_lognormal_mean
from blacklitterman.analysis.risk_summary import build_projection_blocks
from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.renderers import Printable
from blacklitterman.numerics.blas_threads import single_threaded_blas
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.numerics.wealth import PATH_COUNT, GrowthModel
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation.scalars import Rate, parse_integer, parse_rate, validate_type
from blacklitterman.validation.size_limits import validate_size

_PERCENTILES = np.array([5, 25, 50, 75, 95])
# A larger value is probably a calendar year, or a number of months.
_MAX_YEAR_COUNT = 100


@dataclass(frozen=True, eq=False)
class WealthDistribution:
    """The wealth of one set of weights. It is simulated on first use, and only with spending."""

    model: GrowthModel
    year_count: int
    spending: float
    seed: int

    @cached_property
    def statistics(self) -> tuple[FloatArray, FloatArray]:
        """Year × percentile, and by year the probability of zero wealth. Both start at year 0."""
        levels, depletion = _PERCENTILES / 100, np.zeros(self.year_count + 1)
        percentiles = np.ones((self.year_count + 1, len(levels)))
        if not self.spending:
            percentiles[1:] = self.model.compute_quantiles(levels, self.year_count)
            return percentiles, depletion
        with single_threaded_blas:
            wealth = self.model.simulate_wealth(self.spending, self.year_count, self.seed)
        wealth.sort(axis=1)
        percentiles[1:] = wealth[:, (levels * PATH_COUNT).astype(int)]
        depletion[1:] = [row.searchsorted(0.0, side="right") / PATH_COUNT for row in wealth]
        return percentiles, depletion

    def build_percentile_frame(self) -> pd.DataFrame:
        """Return year × percentile."""
        years = pd.RangeIndex(self.year_count + 1, name="year")
        columns = pd.Index(_PERCENTILES, name="percentile")
        return pd.DataFrame(self.statistics[0], years, columns, copy=True)


@dataclass(frozen=True, eq=False, repr=False)
class WealthProjection(Printable):
    """The result of `project_wealth`. Wealth starts at 1 in year 0, and stops at 0.

    Attributes
    ----------
    portfolio : Portfolio
    years, seed : int
    target : float or None
    spending : float
    """

    portfolio: Portfolio
    years: int
    target: float | None
    spending: float
    seed: int
    _core: dict[str, WealthDistribution]

    @property
    def percentiles(self) -> pd.DataFrame:
        """The portfolio's wealth after spending: year × percentile (5, 25, 50, 75 and 95)."""
        return self._core["portfolio"].build_percentile_frame()

    @property
    def benchmark_percentiles(self) -> pd.DataFrame:
        """The same for the benchmark."""
        return self._core["benchmark"].build_percentile_frame()

    @property
    def probability(self) -> pd.Series[float] | None:
        """The probability that the compound return before spending reaches `target`, if set.

        The index is ``portfolio``, then ``benchmark``.
        """
        if self.target is None:
            return None
        models = [wealth.model for wealth in self._core.values()]
        values = [model.compute_probability(self.target, self.years) for model in models]
        return pd.Series(values, list(self._core), name="probability")

    @property
    def compound_return(self) -> pd.Series[float]:
        """The median compound annual total return before spending, with the same index."""
        values = np.expm1([wealth.model.drift for wealth in self._core.values()])
        return pd.Series(values, list(self._core), name="compound_return")

    @property
    def depletion_probability(self) -> pd.Series[float]:
        """The probability that spending has reduced wealth to 0 by the end, with the same index."""
        values = [wealth.statistics[1][-1] for wealth in self._core.values()]
        return pd.Series(values, list(self._core), name="depletion_probability")

    def _compute_target_wealth(self) -> FloatArray | None:
        """Return wealth after spending by year, if every year's return equals `target`."""
        if self.target is None:
            return None
        growth = (1 + self.target) ** np.arange(self.years + 1)
        return np.asarray(growth * np.maximum(1 - self.spending * (np.cumsum(1 / growth) - 1), 0))

    def _build_blocks(self) -> list[Block]:
        return build_projection_blocks(self)


def project_wealth(
    portfolio: Portfolio,
    years: int,
    *,
    target: Rate | None = None,
    spending: Rate = 0,
    seed: int = 0,
) -> WealthProjection:
    """Project the wealth of a portfolio and its benchmark, both held at constant weights.

    Annual total returns are lognormal, and before costs. The projection counts market risk, which
    is independent between years, and the uncertainty in the expected return, which is not.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`. Its market must have `risk_free`.
    years : int
        The horizon, from 1 to 100.
    target : rate, optional
        A compound annual total return, before spending.
    spending : rate, default 0
        The share of the initial wealth that is withdrawn at the end of each year.
    seed : int, default 0
        The seed of the simulation. Without spending, every figure has a closed form.

    Returns
    -------
    WealthProjection

    Examples
    --------
    >>> bl.project_wealth(portfolio, years=10, target="7%", spending="4%").probability
    """
    validate_type(portfolio, Portfolio, "project_wealth")
    years = parse_integer(years, "projection.years")
    remedy = "Set the length of the horizon, in years."
    validate_size(years, _MAX_YEAR_COUNT, "years", remedy, "projection.years")
    seed = parse_integer(seed, "projection.seed", 0)
    if (spending := parse_rate(spending, "projection.spending")) < 0:
        raise InputError(
            t"spending is a withdrawal, and must be 0 or more, not {format_setting(spending)}. "
            t"Set {Setting('spending', format_setting(-spending))} to withdraw that much.",
            "projection.spending",
        )
    target = None if target is None else parse_rate(target, "projection.target")
    if target is not None and not -1 < target < 1:
        raise InputError(
            t"target must be between -100% and 100%, not {format_setting(target)}. Set an annual "
            t"return, such as {Setting('target', '7%')}.",
            "projection.target",
        )
    if (risk_free := portfolio.posterior.market.risk_free) is None:
        raise InputError(
            t"a projection compounds total returns, but the market has no risk_free. Set the "
            t"annual return on cash, such as {Setting('risk_free', '3%')}.",
            "market.risk_free",
        )
    core, distribution = portfolio._core, portfolio._core.problem.distribution
    wealth = {}
    for name, weights in (("portfolio", core.weights), ("benchmark", core.benchmark)):
        model = GrowthModel.from_moments(
            validate_lognormal_mean(risk_free + float(distribution.mean @ weights)),
            distribution.covariance.compute_variance(weights),
            distribution.compute_mean_variance(weights),
        )
        wealth[name] = WealthDistribution(model, years, spending, seed)
    return WealthProjection(portfolio, years, target, spending, seed, wealth)

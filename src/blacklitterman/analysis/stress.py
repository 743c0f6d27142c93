"""`stress_test`: a portfolio's return under stated shocks, or over a range of past dates."""

import datetime
from dataclasses import dataclass

import pandas as pd

from blacklitterman.analysis.risk_summary import build_stress_blocks
from blacklitterman.analysis.stress_scenarios import StressScenario, apply_shocks, replay_history
from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import validate_type


@dataclass(frozen=True, eq=False, repr=False)
class StressTest(Printable):
    """The result of `stress_test`. Returns are decimals for the whole event, and not annualized.

    Attributes
    ----------
    portfolio : Portfolio
    name : str
    """

    portfolio: Portfolio
    name: str
    _core: StressScenario

    @property
    def returns(self) -> pd.Series[float]:
        """The return of each asset."""
        return self.portfolio._to_series(self._core.returns, "return")

    @property
    def contributions(self) -> pd.Series[float]:
        """Each asset's weight times its return. They sum to `portfolio_return`."""
        contributions = self.portfolio._core.weights * self._core.returns
        return self.portfolio._to_series(contributions, "contribution")

    @property
    def portfolio_return(self) -> float:
        """The portfolio's return, without rebalancing. Cash returns 0."""
        return float(self.portfolio._core.weights @ self._core.returns)

    @property
    def benchmark_return(self) -> float:
        """The benchmark's return, without rebalancing."""
        return float(self.portfolio._core.benchmark @ self._core.returns)

    @property
    def notes(self) -> tuple[str, ...]:
        """Notes on returns that were estimated, or that are implausible."""
        return self._core.notes

    def _build_blocks(self) -> list[Block]:
        return build_stress_blocks(self)


def stress_test(
    portfolio: Portfolio,
    shocks: ByName | None = None,
    *,
    start: str | datetime.date | None = None,
    end: str | datetime.date | None = None,
    name: str | None = None,
) -> StressTest:
    """Compute the return of a portfolio and its benchmark under shocks, or over past dates.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.
    shocks : Series or mapping of name to rate, optional
        The returns of assets, groups, baskets, factors or ``"market"``, named as in a view. The
        other assets follow by regression.
    start, end : str or date, optional
        In place of `shocks`, replay the market's history from the last close on or before `start`
        to the last on or before `end`. The default `end` is the market's last date.
    name : str, optional
        The label in reports. The default lists the shocks or the dates.

    Returns
    -------
    StressTest

    Raises
    ------
    InputError
        If the shocks contradict each other, or the market's history does not cover the dates.

    Examples
    --------
    >>> bl.stress_test(portfolio, {"Equity": "-30%"}).portfolio_return
    >>> bl.stress_test(portfolio, start="2020-02-19", end="2020-03-23").returns
    """
    validate_type(portfolio, Portfolio, "stress_test")
    if name is not None:
        validate_type(name, str, "name")
    market, covariance = portfolio.posterior.market, portfolio._core.problem.distribution.covariance
    if shocks is None and start is not None:
        scenario = replay_history(market, covariance, start, end)
    elif shocks is None:
        raise InputError(
            t"a stress test needs shocks or start, and neither is set. Set "
            t"{Setting('shocks', {'market': '-30%'})}, or {Setting('start', '2020-02-19')} and "
            t"{Setting('end', '2020-03-23')}.",
            "shocks",
        )
    elif start is None and end is None:
        scenario = apply_shocks(market, covariance, shocks)
    else:
        message = "shocks cannot be combined with start or end. Use a separate test for each."
        raise InputError(message, "shocks")
    return StressTest(portfolio, name or scenario.label, scenario)

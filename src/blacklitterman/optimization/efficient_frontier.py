"""The efficient frontier within a mandate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import overload

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block, TableBlock
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.optimization.mandate import DEFAULT_MANDATE, Mandate, limits_positions
from blacklitterman.optimization.objectives import MinVariance, TargetRisk
from blacklitterman.optimization.portfolio import Portfolio, build_portfolio
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import ParsedRate, parse_integer
from blacklitterman.validation.size_limits import MAX_CELL_COUNT, MAX_SOLVE_COUNT, validate_size

# A volatility range narrower than this is treated as a single point.
_VOLATILITY_TOLERANCE = 1e-7
# The volatility cap is at least this multiple of the optimal portfolio's volatility.
_MAX_VOLATILITY_RATIO = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Printable, Sequence[Portfolio]):
    """A sequence of efficient portfolios at evenly spaced volatilities, in ascending order.

    `frontier` returns it. ``frontier[i]`` is a `Portfolio`.

    Attributes
    ----------
    weights : DataFrame
        The weights as fractions, with one row per point and one column per asset.
    """

    _portfolios: tuple[Portfolio, ...]

    @overload
    def __getitem__(self, index: int) -> Portfolio: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Portfolio]: ...
    def __getitem__(self, index: int | slice) -> Portfolio | Sequence[Portfolio]:
        return self._portfolios[index]

    def __len__(self) -> int:
        return len(self._portfolios)

    @property
    def weights(self) -> pd.DataFrame:
        """The weights as a point × asset table."""
        weights = np.array([portfolio._core.weights for portfolio in self._portfolios])
        points = pd.RangeIndex(len(self), name="point")
        return pd.DataFrame(weights, points, self[0].posterior.market.assets, copy=False)

    def summary(self) -> pd.DataFrame:
        """Return the annual risk and return of each point.

        Returns
        -------
        DataFrame
            One row per point, with ``volatility``, ``excess_return``, ``net_return`` (the excess
            return after costs) and ``tracking_error``, as decimals.
        """
        problem = self[0]._core.problem
        rows = [
            (
                portfolio.volatility,
                portfolio.excess_return,
                problem.compute_net_return(portfolio._core.weights),
                portfolio.tracking_error,
            )
            for portfolio in self._portfolios
        ]
        columns = ["volatility", "excess_return", "net_return", "tracking_error"]
        return pd.DataFrame(rows, pd.RangeIndex(len(self), name="point"), columns)

    def _build_blocks(self) -> list[Block]:
        indices = np.unique(np.linspace(0, len(self) - 1, 11).round().astype(int))
        statistics = self.summary().to_numpy()
        rows = [[str(i), *map(format_percent, statistics[i])] for i in indices]
        header = ["Point", "Volatility", "Return over cash", "After costs", "Tracking error"]
        footer = (
            f"These are {len(indices)} of {len(self)} points." if len(indices) < len(self) else ""
        )
        return [TableBlock(header, rows, footer=footer)]


@single_threaded_numpy_blas
def frontier(
    posterior: Posterior,
    mandate: Mandate = DEFAULT_MANDATE,
    *,
    points: int = 50,
    holdings: ByName | None = None,
) -> Frontier:
    """Return the portfolios that maximize net return at evenly spaced volatilities.

    The volatilities range from the minimum that `mandate` allows to that of its maximum-return
    portfolio. Leverage can make the latter unbounded, so it is capped at the larger of the highest
    asset volatility and 1.5 times the volatility of the optimal portfolio.

    Parameters
    ----------
    posterior : Posterior
        The result of `blend`.
    mandate : Mandate, default Mandate()
        The constraints and trading costs. The default is long-only and fully invested.
    points : int, default 50
        The number of portfolios, from 2 to 10,000.
    holdings : dict or Series, optional
        The current weights by asset, as fractions. Required if `mandate` has `turnover` or `cost`.

    Returns
    -------
    Frontier

    Raises
    ------
    InfeasibleError
        If no portfolio satisfies `mandate`.

    Examples
    --------
    >>> statistics = bl.frontier(posterior, bl.Mandate(max_weight="35%"), points=20).summary()
    """
    points = parse_integer(points, "frontier points", 2)
    max_points = min(MAX_SOLVE_COUNT, MAX_CELL_COUNT // len(posterior.market._core.weights))
    validate_size(points, max_points, "points", "Use fewer points.", "frontier points")
    problem = AllocationProblem.from_inputs(posterior, mandate, None, holdings)
    if limits_positions(mandate):
        raise InputError(
            "a frontier requires a convex mandate, and max_names and min_position are not convex. "
            "Remove them to get the frontier that bounds every choice of names.",
            "frontier",
        )
    min_variance_problem = replace(problem, objective=MinVariance())
    portfolios = [build_portfolio(min_variance_problem, min_variance_problem.solve())]
    max_asset_volatility = math.sqrt(problem.distribution.covariance.diagonal.max())
    volatility_cap = max(
        max_asset_volatility,
        _MAX_VOLATILITY_RATIO * build_portfolio(problem, problem.solve()).volatility,
    )
    max_return_solution = problem.solve(
        compiled=replace(problem.compiled, objective_kind="return", max_volatility=volatility_cap)
    )
    lowest_volatility, highest_volatility = (
        portfolios[0].volatility,
        build_portfolio(problem, max_return_solution).volatility,
    )
    if highest_volatility - lowest_volatility < _VOLATILITY_TOLERANCE:
        return Frontier(tuple(portfolios * points))
    solver = problem.create_solver(portfolios[0]._core.weights)
    for volatility in np.linspace(lowest_volatility, highest_volatility, points)[1:].tolist():
        compiled = replace(problem.compiled, objective_kind="return", max_volatility=volatility)
        solution = (
            max_return_solution
            if volatility == highest_volatility
            else problem.solve(solver, compiled=compiled)
        )
        portfolios.append(
            build_portfolio(
                replace(problem, objective=TargetRisk(ParsedRate(volatility))), solution
            )
        )
    return Frontier(tuple(portfolios))

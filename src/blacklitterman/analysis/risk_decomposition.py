"""`decompose_risk`: contributions to volatility and tracking error, and the loss in a bad year."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from blacklitterman.analysis.risk_summary import build_decomposition_blocks
from blacklitterman.errors import InputError
from blacklitterman.formatting.blocks import Block
from blacklitterman.formatting.renderers import Printable
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.numerics.wealth import compute_tail_losses
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.tail_risk import (
    DEFAULT_CVAR_LEVEL,
    build_tail_risk,
    parse_cvar_level,
    validate_tail_size,
)
from blacklitterman.validation.scalars import Rate, validate_type

_COLUMNS = ["volatility", "tracking_error"]
# A smaller standard deviation is the rounding residue of a riskless position.
_MIN_RISK = 1e-12


class TailLosses(NamedTuple):
    """Positive losses of total return. `basis` states their period and their distribution."""

    value_at_risk: float
    cvar: float
    basis: str


@dataclass(frozen=True, eq=False)
class RiskDecompositionCore:
    """A risk decomposition's arrays, for the other packages."""

    contributions: FloatArray
    """Asset × (volatility, tracking error)."""
    tail: TailLosses

    @property
    def volatility_shares(self) -> FloatArray:
        """Each asset's share of the volatility, or zeros for a riskless portfolio."""
        return self.contributions[:, 0] / (float(self.contributions[:, 0].sum()) or 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class RiskDecomposition(Printable):
    """The result of `decompose_risk`. Figures are annual decimals.

    Attributes
    ----------
    portfolio : Portfolio
    level : float
        The confidence level of `value_at_risk` and `cvar`.
    """

    portfolio: Portfolio
    level: float
    _core: RiskDecompositionCore

    @property
    def assets(self) -> pd.DataFrame:
        """Each asset's contribution. `volatility` and `tracking_error` sum to the portfolio's."""
        index = self.portfolio.posterior.market.assets
        return pd.DataFrame(self._core.contributions, index, _COLUMNS, copy=True)

    @property
    def groups(self) -> pd.DataFrame:
        """The same by (classification, group). Each classification sums to the portfolio's."""
        groups = self.portfolio.posterior.market._core.symbols.groups
        labels, blocks = [], [np.zeros((0, len(_COLUMNS)))]
        for name, classification in groups.classifications.items():
            labels += [(name, label) for label in classification.labels]
            blocks.append(
                np.apply_along_axis(classification.sum_by_group, 0, self._core.contributions)
            )
        index = pd.MultiIndex.from_tuples(labels, names=["classification", "group"])
        return pd.DataFrame(np.vstack(blocks), index, _COLUMNS)

    @property
    def value_at_risk(self) -> float:
        """The loss that is exceeded with probability 1 − `level`, in a year or in one scenario."""
        return self._core.tail.value_at_risk

    @property
    def cvar(self) -> float:
        """The mean loss beyond `value_at_risk`."""
        return self._core.tail.cvar

    def _build_blocks(self) -> list[Block]:
        return build_decomposition_blocks(self)


def decompose_risk(portfolio: Portfolio, level: Rate = "95%") -> RiskDecomposition:
    """Split a portfolio's risk by asset and by group, and compute its value at risk and CVaR.

    An asset contributes its weight times its covariance with the portfolio, over the volatility;
    for tracking error, tilts replace weights. The value at risk and the CVaR are positive losses
    of one year's lognormal total return, before costs. Without `risk_free`, cash returns 0.
    If the run uses scenarios, as under a CVaR limit, both come from those and are for their period.
    At ``portfolio.cvar_level``, `cvar` then equals ``portfolio.cvar``.

    Parameters
    ----------
    portfolio : Portfolio
        The result of `optimize`.
    level : rate, default "95%"
        The confidence level, from 50% to below 100%.

    Returns
    -------
    RiskDecomposition

    Examples
    --------
    >>> bl.decompose_risk(portfolio).assets["volatility"].sum()  # portfolio.volatility
    """
    validate_type(portfolio, Portfolio, "decompose_risk")
    level = parse_cvar_level(level, "risk.level")
    compute_tail = (
        _compute_scenario_tail
        if portfolio._core.problem.uses_scenarios
        else _compute_lognormal_tail
    )
    return _build_decomposition(portfolio, level, compute_tail(portfolio, level))


def build_default_decomposition(portfolio: Portfolio) -> RiskDecomposition:
    """Return a report's decomposition. If too few scenarios are in the tail, it is lognormal."""
    try:
        return decompose_risk(portfolio)
    except InputError:
        tail = _compute_lognormal_tail(portfolio, DEFAULT_CVAR_LEVEL)
        basis = f"{tail.basis}, because too few scenarios are in this tail"
        return _build_decomposition(portfolio, DEFAULT_CVAR_LEVEL, tail._replace(basis=basis))


def _build_decomposition(portfolio: Portfolio, level: float, tail: TailLosses) -> RiskDecomposition:
    core, covariance = portfolio._core, portfolio._core.problem.distribution.covariance
    contributions = np.column_stack(
        [_compute_contributions(covariance, weights) for weights in (core.weights, core.tilts)]
    )
    return RiskDecomposition(
        portfolio, level, RiskDecompositionCore(make_read_only(contributions), tail)
    )


def validate_lognormal_mean(mean: float) -> float:
    """Return the expected total return `mean`, which a lognormal model needs above -100%."""
    if mean <= -1:
        raise InputError(
            f"a lognormal return needs an expected total return above -100%, not {mean:.1%}. "
            "Check the views, or limit the leverage.",
            "portfolio",
        )
    return mean


def _compute_contributions(covariance: Covariance, weights: FloatArray) -> FloatArray:
    variances = weights * covariance.matvec(weights)
    risk = max(float(variances.sum()), 0.0) ** 0.5
    return variances / risk + 0.0 if risk > _MIN_RISK else np.zeros(len(weights))


def _compute_lognormal_tail(portfolio: Portfolio, level: float) -> TailLosses:
    risk_free = portfolio.posterior.market.risk_free
    mean = validate_lognormal_mean((risk_free or 0.0) + portfolio.excess_return)
    losses = compute_tail_losses(mean, portfolio.volatility**2, level)
    return TailLosses(*losses, f"one year, lognormal{_describe_cash(portfolio)}")


def _compute_scenario_tail(portfolio: Portfolio, level: float) -> TailLosses:
    scenarios, weights = portfolio._core.problem.distribution.scenarios, portfolio._core.weights
    validate_tail_size(scenarios, level, weights, "risk.level")
    tail = build_tail_risk(scenarios, level).select_tail(weights)
    basis = f"one {scenarios.period}, from {len(scenarios.returns):,} scenarios"
    return TailLosses(tail.value_at_risk, tail.cvar, basis + _describe_cash(portfolio))


def _describe_cash(portfolio: Portfolio) -> str:
    return ", with cash at 0%" * (portfolio.posterior.market.risk_free is None)

"""A view's forecast beside its outcome, for reviews and backtests."""

from typing import NamedTuple

import numpy as np

from blacklitterman.model.views.base import CompiledView
from blacklitterman.model.views.risk import CompiledRisk, compute_moment_figure
from blacklitterman.numerics.typing import FloatArray

# A volatility or a correlation of fewer returns is mostly sampling error, and is not reported.
_MIN_RETURN_COUNT = 4
# A view within 0.5 bp of equilibrium has no direction, so its hit is undefined.
_NEUTRAL_RETURN_TOLERANCE = 5e-5


class RiskObservation(NamedTuple):
    """What followed one decision, for one view on risk.

    `returns` is date × pick. For a tail view it has the one return of the following year, or no
    row if the prices end sooner.
    """

    risk: CompiledRisk
    prior_figure: float
    returns: FloatArray

    def compute_record(self, periods_per_year: float) -> tuple[float, float, float, float]:
        """Return the stated, prior and realized figures, and whether the view was a hit."""
        statement, outcome = self.risk.statement, compute_risk_outcome([self], periods_per_year)
        reference = statement.value if statement.bound else self.prior_figure
        direction = statement.bound or statement.value - self.prior_figure
        # One event neither confirms nor refutes a probability.
        has_hit = direction and not (self.risk.is_tail or np.isnan(outcome))
        hit = float(direction * (outcome - reference) >= 0) if has_hit else np.nan
        return statement.value, self.prior_figure, outcome, hit


def compute_risk_outcome(observations: list[RiskObservation], periods_per_year: float) -> float:
    risk, returns = observations[0].risk, np.vstack([item.returns for item in observations])
    if risk.is_tail:
        return float(risk.find_events(returns).mean()) if len(returns) else np.nan
    if len(returns) < _MIN_RETURN_COUNT:
        return np.nan
    covariance = periods_per_year * np.atleast_2d(np.cov(returns, rowvar=False))
    with np.errstate(invalid="ignore"):
        return compute_moment_figure(covariance, range(len(covariance)))


def convert_to_view_basis(
    view: CompiledView, totals: list[float], cash_return: float, years: float
) -> tuple[float, ...]:
    """Convert one view's `totals` from excess returns to its stated basis, and add its hit."""
    forecast, equilibrium, outcome = totals
    offset = view.offset if view.kind.has_value else -equilibrium
    if view.inequality:
        hit = float(view.sign * (outcome - forecast * years) >= 0)
    elif abs(forecast - equilibrium) > _NEUTRAL_RETURN_TOLERANCE:
        hit = float((outcome - equilibrium * years) * (forecast - equilibrium) > 0)
    else:
        hit = np.nan
    outcome += cash_return if view.is_total_return else offset * years
    return forecast + offset, equilibrium + offset, outcome, hit

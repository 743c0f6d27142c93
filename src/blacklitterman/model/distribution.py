"""The distribution of returns that optimization reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from blacklitterman.model.risk_update import RiskUpdate
from blacklitterman.model.scenarios import Scenarios, ScenarioSource
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.gaussian_update import GaussianUpdate
from blacklitterman.numerics.typing import FloatArray


@dataclass(frozen=True, eq=False)
class ReturnDistribution:
    """Annual excess returns, with ``mean = equilibrium + prior_alpha + Σ · view_direction``.

    `prior_alpha` is None where the prior's mean is the equilibrium. Σ is the market's covariance.
    Views on risk then change `covariance`, and tail views also add to `mean`.
    """

    mean: FloatArray
    covariance: Covariance
    view_direction: FloatArray
    prior_alpha: FloatArray | None
    _update: GaussianUpdate
    _scenario_source: ScenarioSource
    _risk_update: RiskUpdate | None

    @classmethod
    def from_update(
        cls,
        update: GaussianUpdate,
        equilibrium: FloatArray,
        scenario_source: ScenarioSource,
        risk_update: RiskUpdate | None,
    ) -> Self:
        """Return the distribution after `update`, for a market with that equilibrium."""
        prior_alpha = None if update.Pi is equilibrium else update.Pi - equilibrium
        return cls(
            (risk_update or update).mean,
            risk_update.covariance if risk_update else update.Sigma,
            update.active_direction,
            prior_alpha,
            update,
            scenario_source,
            risk_update,
        )

    @cached_property
    def scenarios(self) -> Scenarios:
        """The scenarios of total returns. They are made on first use."""
        if self._risk_update and self._risk_update.scenarios:
            return self._risk_update.scenarios
        return self._scenario_source.build_scenarios(self.mean, self.covariance)

    @property
    def scenario_period(self) -> str:
        return self._scenario_source.period

    @property
    def mean_covariance(self) -> Covariance:
        """M, the covariance of the mean. It is computed on first use."""
        return self._update.M

    def compute_mean_variance(self, weights: FloatArray) -> float:
        """Return w'Mw, the variance of a portfolio's expected return."""
        return self._update.compute_mean_variance(weights)

    @cached_property
    def predictive_covariance(self) -> Covariance:
        """`covariance` + M. It is computed on first use."""
        covariance = self._update.predictive
        for step in self._risk_update.steps if self._risk_update else ():
            covariance = step.update_covariance(covariance)
        return covariance

    @property
    def has_optimum(self) -> bool:
        """Whether `compute_optimal_tilts` is exact. A prior may reward a riskless portfolio."""
        return self.prior_alpha is None or not self.covariance.singular

    def compute_optimal_tilts(self, risk_aversion: float, benchmark: FloatArray) -> FloatArray:
        """Return the unconstrained optimum minus `benchmark`. The views need no N×N solve."""
        tilts, covariance = self.view_direction / risk_aversion, self._update.Sigma
        if self.prior_alpha is not None:
            tilts = tilts + covariance.solve(self.prior_alpha) / risk_aversion
        for step in self._risk_update.steps if self._risk_update else ():
            tilts = tilts + step.compute_weight_change(benchmark + tilts, risk_aversion)
        return covariance.solve(covariance.matvec(tilts)) if covariance.singular else tilts

"""Scenarios of total returns: the user's own, or generated on first use."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.model.options import ScenarioOptions
from blacklitterman.numerics.blas_threads import single_threaded_blas
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.entropy_pooling import compute_effective_count
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.scenario_generation import (
    BLOCKS_PER_YEAR,
    apply_floor,
    bootstrap_years,
    draw_student_t,
    match_moments,
)
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation import size_limits
from blacklitterman.validation.scalars import PERIODS_PER_YEAR, parse_integer

# A shorter history, or one of under a year, has too few distinct blocks for a bootstrap.
_MIN_BOOTSTRAP_PERIOD_COUNT = 12
# With fewer scenarios per asset, matching the covariance would determine most of their shape.
_MIN_SCENARIOS_PER_ASSET = 2


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Total returns over one `period`, scenario × asset, and their probabilities.

    The arrays are read-only and C-contiguous. `cash_return` is for one `period`, and is zero if
    the market has no `risk_free`. `seed` is None for the user's own scenarios.
    """

    returns: FloatArray
    probabilities: FloatArray
    period: str
    cash_return: float
    seed: int | None = None

    @property
    def is_generated(self) -> bool:
        return self.seed is not None

    @property
    def periods_per_year(self) -> int:
        return PERIODS_PER_YEAR[self.period]

    @property
    def effective_count(self) -> float:
        """1/Σq², the number of equally probable scenarios with the same sampling error."""
        return compute_effective_count(self.probabilities)


@dataclass(frozen=True, eq=False)
class ScenarioSource:
    """A market's inputs for scenarios. No scenario is made until `build_scenarios` is called."""

    covariance: Covariance
    risk_free: float
    count: int
    seed: int
    history: ReturnHistory | None
    own_scenarios: Scenarios | None
    reference_mean: FloatArray
    """The annual excess returns at which generated scenarios are matched to `covariance`."""

    @classmethod
    def from_options(
        cls,
        options: ScenarioOptions,
        covariance: Covariance,
        reference_mean: FloatArray,
        risk_free: float | None,
        history: ReturnHistory | None,
        own_scenarios: Scenarios | None,
    ) -> Self:
        count = parse_integer(options["scenario_count"], "market.scenario_count", 2)
        seed = parse_integer(options["scenario_seed"], "market.scenario_seed", 0)
        return cls(
            covariance, risk_free or 0.0, count, seed, history, own_scenarios, reference_mean
        )

    @property
    def period(self) -> str:
        return "year" if self.own_scenarios is None else self.own_scenarios.period

    @property
    def scenario_count(self) -> int:
        return self.count if self.own_scenarios is None else len(self.own_scenarios.returns)

    @property
    def is_used(self) -> bool:
        """Whether any scenario has been made."""
        return "_base_scenarios" in vars(self)

    @property
    def is_bootstrapped(self) -> bool:
        """Whether generated scenarios come from the history, and not from a Student-t."""
        if (history := self.history) is None or history.periods_per_year < BLOCKS_PER_YEAR:
            return False
        # A year of daily prices has a few returns fewer than `periods_per_year`.
        min_count = max(0.9 * history.periods_per_year, _MIN_BOOTSTRAP_PERIOD_COUNT)
        return len(history.returns) >= min_count

    @single_threaded_blas
    def build_scenarios(self, mean: FloatArray, covariance: Covariance) -> Scenarios:
        """Return scenarios whose annual excess returns have `mean` and `covariance`.

        One BLAS thread makes the rounding, and so the result, equal in every worker.
        """
        base = self._base_scenarios
        returns = base.returns.copy()
        probabilities, periods_per_year = base.probabilities, base.periods_per_year
        total_mean = self._compute_total_mean(mean, periods_per_year)
        if covariance is self.covariance:
            returns += total_mean - probabilities @ returns
            apply_floor(returns, probabilities, total_mean)
        else:
            period_covariance = covariance.to_dense() / periods_per_year
            match_moments(returns, probabilities, total_mean, period_covariance)
        return replace(
            base,
            returns=make_read_only(returns),
            cash_return=self.risk_free / periods_per_year,
        )

    def _compute_total_mean(self, mean: FloatArray, periods_per_year: int) -> FloatArray:
        total_mean = (mean + self.risk_free) / periods_per_year
        if total_mean.min() <= -1:
            raise InputError(
                f"scenarios require expected returns above -100%; got {total_mean.min():.0%}. "
                "Correct the view that causes it.",
                "views",
            )
        return total_mean

    @cached_property
    def _base_scenarios(self) -> Scenarios:
        """The scenarios that every posterior of the market transforms."""
        return self.own_scenarios or self._generate_scenarios(self.seed)

    def _generate_scenarios(self, seed: int) -> Scenarios:
        self._validate_count()
        rng = np.random.default_rng(seed)
        if self.history is not None and self.is_bootstrapped:
            history = self.history
            returns = bootstrap_years(
                history.returns, history.periods_per_year, self.covariance, self.count, rng
            )
        else:
            returns = draw_student_t(self.covariance, self.count, rng)
        probabilities = make_read_only(np.full(self.count, 1 / self.count))
        total_mean = self._compute_total_mean(self.reference_mean, 1)
        match_moments(returns, probabilities, total_mean, self.covariance.to_dense())
        return Scenarios(returns, probabilities, "year", self.risk_free, seed)

    def _validate_count(self) -> None:
        asset_count, location = self.covariance.size, "market.scenario_count"
        size_limits.validate_scenario_size(self.count, asset_count, location)
        if self.count < (min_count := _MIN_SCENARIOS_PER_ASSET * asset_count):
            raise InputError(
                t"{self.count:,} scenarios cannot represent the covariance of {asset_count:,} "
                t"assets. Set {Setting('scenario_count', min_count)} or more.",
                location,
            )

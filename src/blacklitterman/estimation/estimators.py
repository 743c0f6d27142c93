"""Covariance estimator options, and their application to an array of returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blacklitterman.errors import InputError
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.covariance import Covariance, DenseCovariance, LowRankCovariance
from blacklitterman.numerics.covariance_estimators import (
    Scatter,
    estimate_factor_covariance,
    estimate_sample_covariance,
    estimate_shrunk_covariance,
)
from blacklitterman.numerics.imputation.imputer import impute_returns
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation import size_limits
from blacklitterman.validation.dates import Duration
from blacklitterman.validation.labels import LabelIndex
from blacklitterman.validation.matrices import parse_symmetric_matrix, validate_semidefinite
from blacklitterman.validation.scalars import parse_choice, parse_integer
from blacklitterman.validation.size_limits import validate_size

type Estimator = str | Callable[[pd.DataFrame], ArrayLike | pd.DataFrame]
"""An estimator name, or a function from a table of returns to a single-period covariance."""

ESTIMATORS = ("shrunk", "sample", "ewma", "factor")
ESTIMATOR_BY_OPTION = {"half_life": "ewma", "factors": "factor"}
"""The estimator that each estimator-specific option requires."""
# The default half-life is one year, with this lower bound so that monthly data has enough returns.
_MIN_DEFAULT_HALF_LIFE_PERIODS = 36
# A custom estimator's variances outside these multiples of the sample variances indicate a wrong
# unit or period.
_VARIANCE_RATIO_BOUNDS = (1 / 30, 10.0)
# Fixed for reproducibility, and unusual so that it differs from any seed used to simulate the data.
IMPUTATION_SEED = 0x626C61636B


@dataclass(frozen=True, eq=False)
class Moments:
    """The annual covariance and mean. `observations` is the effective sample size in periods."""

    covariance: Covariance
    mean: FloatArray
    observations: int


@dataclass(frozen=True)
class CovarianceEstimator:
    """A validated estimator and its options."""

    estimator: Estimator
    half_life: Duration | None
    factors: int | None

    @classmethod
    def from_options(
        cls, estimator: Estimator, half_life: object = None, factors: object = None
    ) -> Self:
        parsed_estimator = (
            estimator if callable(estimator) else parse_choice(estimator, ESTIMATORS, "estimator")
        )
        for option_name, value in ("half_life", half_life), ("factors", factors):
            if value is not None and parsed_estimator != (
                required_estimator := ESTIMATOR_BY_OPTION[option_name]
            ):
                raise InputError(
                    f'applies only to estimator="{required_estimator}". Use that estimator, or '
                    f"remove {option_name}.",
                    option_name,
                )
        return cls(
            parsed_estimator,
            None if half_life is None else Duration.from_setting(half_life, "half_life"),
            None if factors is None else parse_integer(factors, "factors"),
        )

    def validate_asset_count(self, assets: int) -> None:
        """Raise InputError if the count `assets` exceeds this estimator's limit."""
        if self.estimator == "factor":
            validate_size(
                assets,
                size_limits.MAX_FACTOR_ASSET_COUNT,
                "assets",
                "Use fewer assets.",
                "estimator",
            )
        else:
            description, remedy = "assets with a dense covariance", 'Use estimator="factor".'
            validate_size(
                assets, size_limits.MAX_DENSE_ASSET_COUNT, description, remedy, "estimator"
            )

    def get_half_life_periods(self, periods_per_year: int) -> float:
        if self.half_life is None:
            return max(periods_per_year, _MIN_DEFAULT_HALF_LIFE_PERIODS)
        return self.half_life.count_periods(periods_per_year)

    @single_threaded_numpy_blas
    def estimate_moments(
        self,
        returns: FloatArray,
        benchmark: FloatArray,
        per_year: int,
        labels: Callable[[], tuple[pd.Index[Any], pd.Index[Any]]],
    ) -> Moments:
        """Return annual moments from period × asset `returns`, with NaN for missing values.

        `benchmark` holds weights that sum to 1. `labels` returns the row and column labels, and is
        called only for a custom estimator.
        """
        period_count, asset_count = returns.shape
        annualization_weights = np.full(period_count, per_year / period_count)
        mean, imputation = annualization_weights @ returns, None
        if np.isnan(mean).any():
            imputation = impute_returns(returns)
            mean = annualization_weights @ imputation.returns
        if callable(self.estimator):
            completed_returns = (
                returns
                if imputation is None
                else imputation.draw_returns(np.random.default_rng(IMPUTATION_SEED))
            )
            row_labels, column_labels = labels()
            frame = pd.DataFrame(
                completed_returns, index=row_labels, columns=column_labels, copy=True
            )
            return Moments(
                _run_custom_estimator(self.estimator, frame, per_year), mean, period_count
            )

        period_weights = self._compute_period_weights(period_count, asset_count, per_year)
        if imputation is None:
            scatter = Scatter.from_returns(
                returns, period_weights, np.zeros((0, asset_count)), np.zeros(asset_count)
            )
        else:
            scatter = imputation.compute_scatter(period_weights)
        observations = round(1 / float(period_weights @ period_weights))
        if self.estimator == "factor":
            factor_model = estimate_factor_covariance(scatter, benchmark, self.factors)
            annual_covariance = LowRankCovariance.from_loadings(
                np.sqrt(per_year) * factor_model.loadings, per_year * factor_model.specific
            )
            return Moments(annual_covariance, mean, observations)
        use_shrinkage = self.estimator == "shrunk"
        matrix = (
            estimate_shrunk_covariance(scatter, benchmark)
            if use_shrinkage
            else estimate_sample_covariance(scatter)
        )
        matrix *= per_year
        return Moments(DenseCovariance(matrix), mean, observations)

    def _compute_period_weights(
        self, period_count: int, asset_count: int, periods_per_year: int
    ) -> FloatArray:
        """Return period weights that sum to 1, after validating the estimator's sample size."""
        if self.estimator in ("sample", "ewma") and period_count <= asset_count:
            raise InputError(
                f'the "{self.estimator}" covariance is singular with {period_count:,} returns of '
                f"{asset_count:,} assets, so some portfolios would have zero variance. Use "
                'estimator="shrunk", or more periods than assets.',
                "estimator",
            )
        if self.factors is not None and self.factors > (
            max_factor_count := min(asset_count, period_count - 1) - 1
        ):
            raise InputError(
                f"factors={self.factors} leaves no specific risk with {period_count:,} returns "
                f"of {asset_count:,} assets. Use at most {max(max_factor_count, 1):,}, or omit "
                "factors.",
                "factors",
            )
        if self.estimator != "ewma":
            return np.full(period_count, 1 / period_count)
        half_life = self.get_half_life_periods(periods_per_year)
        if half_life < 1:
            raise InputError(
                f"equals {half_life:.2g} periods; at least 1 is required. Use a longer half_life.",
                "half_life",
            )
        decay = 0.5 ** (np.arange(period_count)[::-1] / half_life)
        period_weights: FloatArray = decay / decay.sum()
        return period_weights


def _run_custom_estimator(
    estimator: Callable[[pd.DataFrame], ArrayLike | pd.DataFrame],
    frame: pd.DataFrame,
    periods_per_year: int,
) -> DenseCovariance:
    """Call `estimator` on `frame`, validate its result and return the annualized covariance."""
    universe = LabelIndex.from_labels(frame.columns, "estimator", "the returns")
    variances = frame.to_numpy().var(axis=0, ddof=1)
    result = estimator(frame)
    asset_count = len(universe)
    if not isinstance(result, pd.DataFrame):
        if np.shape(result) != (asset_count, asset_count):
            raise InputError(
                f"the function must return a {asset_count} × {asset_count} covariance, but "
                f"returned a {type(result).__name__} of shape {np.shape(result)}.",
                "estimator",
            )
        result = pd.DataFrame(np.asarray(result), index=universe.index, columns=universe.index)
    matrix = parse_symmetric_matrix(result, universe, "estimator")
    has_variance = variances > 0
    variance_ratio = (
        np.median(matrix.diagonal()[has_variance] / variances[has_variance])
        if has_variance.any()
        else 1.0
    )
    if not _VARIANCE_RATIO_BOUNDS[0] < variance_ratio < _VARIANCE_RATIO_BOUNDS[1]:
        raise InputError(
            f"the variances that the function returned are about {variance_ratio:.3g} times "
            "those of the returns. Return the single-period covariance of decimal returns; it "
            "is annualized afterwards.",
            "estimator",
        )
    return validate_semidefinite(periods_per_year * matrix, universe.names, "estimator")[0]

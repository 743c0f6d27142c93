"""The distribution of compounded wealth, for lognormal annual returns with an uncertain mean."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from blacklitterman.numerics.typing import FloatArray

# The size of the lattice. It is a power of two, so that a bit mask takes the remainder.
PATH_COUNT = 8192
# The Korobov multiplier that minimizes the weighted P2 criterion in 8 dimensions at that size.
_LATTICE_MULTIPLIER = 3019


@dataclass(frozen=True)
class GrowthModel:
    """Year t's log return is ``drift + e + e_t``: e is drawn once for a path, and e_t each year."""

    drift: float
    annual_variance: float
    drift_variance: float

    @classmethod
    def from_moments(cls, mean: float, variance: float, mean_variance: float) -> Self:
        """Match a year's total return, with `mean` and ``variance + mean_variance``.

        A path's expected return then has the variance `mean_variance` exactly.
        """
        drift_variance = math.log1p(mean_variance / (1 + mean) ** 2)
        annual_variance = math.log1p(variance / ((1 + mean) ** 2 + mean_variance))
        drift = math.log1p(mean) - (annual_variance + drift_variance) / 2
        return cls(drift, annual_variance, drift_variance)

    def compute_probability(self, target: float, year_count: int) -> float:
        """Return the probability that the compound annual return is at least `target`."""
        margin = self.drift - math.log1p(target)
        deviation = math.sqrt(self.annual_variance / year_count + self.drift_variance)
        return float(ndtr(margin / deviation)) if deviation else float(margin >= 0)

    def compute_quantiles(self, levels: FloatArray, year_count: int) -> FloatArray:
        """Return year × level of wealth without spending, from year 1, in closed form."""
        years = np.arange(1.0, year_count + 1)[:, None]
        deviations = np.sqrt(years * self.annual_variance + years**2 * self.drift_variance)
        return np.asarray(np.exp(years * self.drift + deviations * ndtri(levels)))

    def simulate_wealth(self, spending: float, year_count: int, seed: int) -> FloatArray:
        """Return year × path of wealth after each year-end withdrawal, from year 1.

        The paths are a randomly shifted lattice on the principal components of log growth. That
        has about the sampling error of 100,000 independent paths.
        """
        years = np.arange(1.0, year_count + 1)
        covariance = self.annual_variance * np.minimum.outer(years, years)
        covariance += self.drift_variance * np.outer(years, years)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        loadings = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))[:, ::-1]
        growth = np.ascontiguousarray(loadings) @ _draw_lattice_normals(year_count, seed)
        growth += self.drift * years[:, None]
        np.exp(growth, out=growth)
        # Wealth is growth × (1 − the present value of the withdrawals). That factor only falls.
        remainder = np.ones(PATH_COUNT)
        for row in growth:
            remainder -= spending / row
            row *= np.maximum(remainder, 0)
        return np.asarray(growth)


@cache
def _get_normal_quantiles() -> FloatArray:
    return np.asarray(ndtri((np.arange(PATH_COUNT) + 0.5) / PATH_COUNT))


def _draw_lattice_normals(dimension_count: int, seed: int) -> FloatArray:
    """Return dimension × path. Each row is a permutation of the same normal quantiles."""
    strides = [pow(_LATTICE_MULTIPLIER, power, PATH_COUNT) for power in range(dimension_count)]
    indices = np.multiply.outer(strides, np.arange(PATH_COUNT))
    indices += np.random.default_rng(seed).integers(PATH_COUNT, size=(dimension_count, 1))
    indices &= PATH_COUNT - 1
    return np.asarray(_get_normal_quantiles().take(indices))


def compute_tail_losses(mean: float, variance: float, level: float) -> tuple[float, float]:
    """Return the value at risk and the CVaR of a lognormal return, as positive losses."""
    model = GrowthModel.from_moments(mean, variance, 0.0)
    deviation, quantile = math.sqrt(model.annual_variance), float(ndtri(1 - level))
    tail_mean = (1 + mean) * float(ndtr(quantile - deviation)) / (1 - level)
    return -math.expm1(model.drift + deviation * quantile), 1 - tail_mean

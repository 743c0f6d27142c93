"""Comparison of the sampled mean with the closed-form posterior mean."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from blacklitterman.formatting.blocks import Block, TableBlock, select_largest_rows
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.formatting.renderers import Printable
from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.typing import FloatArray

# The probability that correct draws fail the comparison, over all assets.
_FALSE_POSITIVE_RATE = 1e-3
# That rate gives this limit at 16 assets. Smaller universes use it too.
_MIN_Z_LIMIT = 4.0
# A return fixed by views with 100% confidence has only rounding error, which is below this.
_MIN_STANDARD_ERROR = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class ClosedFormComparison(Printable):
    """The result of `Draws.compare`.

    Attributes
    ----------
    table : pandas.DataFrame
        By asset: the ``closed_form`` and ``sampled`` mean annual excess returns, the Monte Carlo
        ``standard_error``, and ``z``, their difference in standard errors.
    limit : float
        The largest absolute ``z`` that is consistent with sampling error, for this asset count.
    agrees : bool
        Whether every ``z`` is within `limit`.
    verdict : str
        The conclusion as text.
    """

    table: pd.DataFrame
    limit: float

    @property
    def agrees(self) -> bool:
        """Whether every ``z`` is within `limit`."""
        return bool((self.table["z"].abs() <= self.limit).all())

    @property
    def verdict(self) -> str:
        """The conclusion as text, with the largest difference."""
        z_scores = self.table["z"].abs()
        max_difference = (self.table["sampled"] - self.table["closed_form"]).abs().max()
        difference_bound = format_percent(math.ceil(1e4 * max_difference) / 1e4, 2)
        conclusion = "is within sampling error of" if self.agrees else "DISAGREES with"
        return (
            f"The sampled mean {conclusion} the closed form: the largest gap is "
            f"{z_scores.max():.1f} Monte Carlo standard errors ({z_scores.idxmax()}), and chance "
            f"explains up to {self.limit:.1f}. No return is off by more than {difference_bound} "
            "a year."
        )

    def _build_blocks(self) -> list[Block]:
        values = self.table.to_numpy()
        row_indices, footer = select_largest_rows(values[:, 3], "gaps")
        rows = [
            [
                str(self.table.index[index]),
                *(format_percent(value, 2) for value in values[index, :3]),
                f"{z_score:+.1f}",
            ]
            for index, z_score in zip(row_indices, values[row_indices, 3], strict=True)
        ]
        header = ["Asset", "Closed form", "Sampled", "Standard error", "Gap in errors"]
        return [TableBlock(header, rows, footer=footer), self.verdict]


def compare_with_closed_form(
    posterior: Posterior, returns: FloatArray, standard_errors: FloatArray | None
) -> ClosedFormComparison:
    """Compare the mean of `returns`. Pass `standard_errors` as None for independent draws."""
    mean, sample_mean = posterior._core.distribution.mean, returns.mean(axis=0)
    standard_deviations = returns.std(axis=0, ddof=1)
    standard_errors = (
        standard_deviations / len(returns) ** 0.5 if standard_errors is None else standard_errors
    )
    z_scores = (sample_mean - mean) / np.maximum(standard_errors, _MIN_STANDARD_ERROR)
    columns = {
        "closed_form": mean,
        "sampled": sample_mean,
        "standard_error": standard_errors,
        "z": z_scores,
    }
    limit = max(-NormalDist().inv_cdf(_FALSE_POSITIVE_RATE / 2 / len(z_scores)), _MIN_Z_LIMIT)
    return ClosedFormComparison(pd.DataFrame(columns, posterior.market.assets), limit)

"""Theil's test of compatibility between the views and the prior."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from blacklitterman.model.posterior import Posterior
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.innovation import build_innovation_covariance


class TheilTest(NamedTuple):
    """The χ² test. It has no degrees of freedom if there is no view to test."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


def compute_theil_test(posterior: Posterior) -> TheilTest:
    """Test the squared Mahalanobis norm of the innovation. Inequality views are excluded."""
    core, update = posterior._core, posterior._core.update
    is_equality = np.array([not view.inequality for view in core.matrix.views], bool)
    rows = np.flatnonzero(is_equality[core.row_view_indices])
    if not len(rows):
        return TheilTest(0.0, 0, 1.0)
    covariance, picks = update.B, update.P
    if len(rows) < len(core.row_view_indices):
        picks = picks[rows]
        covariance, _, _ = build_innovation_covariance(
            update.Sigma, update.tau, picks, np.zeros(len(rows)), update.Omega[rows]
        )
    innovation = core.matrix.targets[core.active_rows[rows]] - picks @ update.Pi
    statistic = max(float(innovation @ covariance.solve(innovation)), 0.0)
    # Linearly dependent views with 100% confidence count once.
    rank = covariance.root.shape[1] if isinstance(covariance, DenseCovariance) else len(rows)
    return TheilTest(statistic, rank, float(chdtrc(rank, statistic)) if rank else 1.0)

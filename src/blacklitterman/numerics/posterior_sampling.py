"""Independent posterior draws, one per row, computed without forming an N×N matrix."""

import numpy as np

from blacklitterman.numerics.gaussian_update import GaussianUpdate
from blacklitterman.numerics.typing import FloatArray


def draw_returns(update: GaussianUpdate, rng: np.random.Generator, draw_count: int) -> FloatArray:
    """Return draws of μ, by conditioning draws from the prior on the views (Matheron's rule)."""
    samples = update.Sigma.draw_normals(rng, draw_count)
    samples *= np.sqrt(update.tau)
    innovations = np.tile(update.innovation, (draw_count, 1))
    innovations -= (update.P @ samples.T).T + _draw_view_errors(update, rng, draw_count)
    samples += _compute_posterior_means(update, innovations)
    return samples


def draw_views(update: GaussianUpdate, rng: np.random.Generator, draw_count: int) -> FloatArray:
    """Return the posterior mean for each draw of the view targets from N(Q, Ω)."""
    view_errors = _draw_view_errors(update, rng, draw_count)
    return _compute_posterior_means(update, update.innovation + view_errors)


def _draw_view_errors(
    update: GaussianUpdate, rng: np.random.Generator, draw_count: int
) -> FloatArray:
    return rng.standard_normal((draw_count, len(update.Omega))) * np.sqrt(update.Omega)


def _compute_posterior_means(update: GaussianUpdate, innovations: FloatArray) -> FloatArray:
    """Return Π + τΣP'B⁻¹e for each row e of `innovations`."""
    if len(update.Omega) <= len(innovations):
        return update.Pi + innovations @ update.gain
    active_directions = update.P.T @ (update.tau * update.B.solve(innovations.T))
    return update.Pi + update.Sigma.matvec(active_directions).T

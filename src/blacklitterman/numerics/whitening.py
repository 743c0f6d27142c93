"""The non-centered prior μ = Π + Rx, x ~ N(0, I), with bases that isolate the viewed subspace."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from blacklitterman.numerics.covariance import RANK_TOLERANCE, DenseCovariance, LowRankCovariance
from blacklitterman.numerics.gaussian_update import GaussianUpdate
from blacklitterman.numerics.linalg import to_dense
from blacklitterman.numerics.typing import FloatArray


@dataclass(frozen=True, eq=False)
class Whitening:
    """R = [common, diag(specific)] and W = PR. `specific` is empty for a dense Σ.

    The two bases are mutually orthogonal sets of orthonormal columns in x. `certain_basis` spans
    the views with zero error variance, and `observed_basis` extends it to the other views. The
    second is aligned with the eigenvectors of those views' precision, so that a diagonal mass
    matrix fits the posterior.
    """

    common: FloatArray
    specific: FloatArray
    W: FloatArray
    certain_basis: FloatArray
    observed_basis: FloatArray

    @classmethod
    def from_update(cls, update: GaussianUpdate) -> Self:
        """Build the bases for the views of `update`."""
        Sigma, P, scale = update.Sigma, to_dense(update.P), update.tau**0.5
        if isinstance(Sigma, LowRankCovariance):
            common, specific = scale * Sigma.loadings, scale * np.sqrt(Sigma.specific)
            W = np.hstack([P @ common, P * specific])
        else:
            assert isinstance(Sigma, DenseCovariance)
            common, specific = scale * Sigma.root, np.zeros(0)
            W = P @ common
        row_scales = scale * np.sqrt(P**2 @ Sigma.diagonal)
        normalized_rows = W / np.where(row_scales > 0, row_scales, 1.0)[:, None]
        has_error_variance = update.Omega > 0
        certain_basis = _extend_basis(
            normalized_rows[~has_error_variance], np.zeros((W.shape[1], 0))
        )
        observed_basis = _extend_basis(normalized_rows[has_error_variance], certain_basis)
        weighted_rows = (
            W[has_error_variance]
            @ observed_basis
            / np.sqrt(update.Omega[has_error_variance])[:, None]
        )
        rotation = np.linalg.svd(weighted_rows, full_matrices=False).Vh
        return cls(common, specific, W, certain_basis, observed_basis @ rotation.T)

    def map_to_returns(self, x: FloatArray) -> FloatArray:
        """Return Rx for each column of `x`."""
        factor_count = self.common.shape[1]
        specific_part = self.specific[:, None] * x[factor_count:] if len(self.specific) else 0.0
        return self.common @ x[:factor_count] + specific_part


def _extend_basis(rows: FloatArray, basis: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the span of `rows` (of norm about 1) outside `basis`."""
    _, singular_values, right_vectors = np.linalg.svd(
        rows - rows @ basis @ basis.T, full_matrices=False
    )
    extension: FloatArray = right_vectors[singular_values > RANK_TOLERANCE**0.5].T
    return extension

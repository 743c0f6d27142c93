"""`FactorCovariance`: a covariance given as a factor model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_subject
from blacklitterman.numerics.covariance import DenseCovariance, LowRankCovariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import (
    ByName,
    LabelIndex,
    collect_notes,
    parse_cells,
    validate_frame,
)
from blacklitterman.validation.matrices import (
    parse_symmetric_matrix,
    validate_dense_size,
    validate_semidefinite,
)
from blacklitterman.validation.size_limits import MAX_FACTOR_ASSET_COUNT, validate_size


@dataclass(frozen=True, eq=False)
class FactorCore:
    """A factor model's arrays, for the other packages."""

    universe: LabelIndex
    factor_names: LabelIndex
    exposures: FloatArray
    factor_covariance: DenseCovariance
    specific_variances: FloatArray
    notes: tuple[str, ...]

    def to_low_rank(self) -> LowRankCovariance:
        """Return the same matrix in the form that the solvers use."""
        loadings = make_read_only(self.exposures @ self.factor_covariance.root)
        return LowRankCovariance.from_loadings(loadings, self.specific_variances)


@dataclass(frozen=True, eq=False, init=False, repr=False)
class FactorCovariance:
    """The covariance Σ = XFX' + diag(d), which is never formed as a dense matrix.

    Pass it to `Market` as the covariance. The market's `unit` and `period` apply to F and d.

    Parameters
    ----------
    exposures : DataFrame
        X, asset × factor.
    factor_covariance : DataFrame
        F, factor × factor.
    specific_variance : Series or mapping of asset to float
        d, which must not be negative.
    """

    _core: FactorCore

    def __init__(
        self, exposures: pd.DataFrame, factor_covariance: pd.DataFrame, specific_variance: ByName
    ) -> None:
        location, remedy = "market.exposures", "Use a smaller universe."
        asset_count = len(validate_frame(exposures, location))
        validate_size(asset_count, MAX_FACTOR_ASSET_COUNT, "assets", remedy, location)
        universe = LabelIndex.from_labels(exposures.index, location, "the exposures")
        factors = LabelIndex.from_labels(exposures.columns, location, "the exposures")
        values = parse_cells(exposures, location)
        if not np.isfinite(values).all():
            i, j = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"{universe.names[i]} has no exposure to {factors.names[j]}. Write 0 for none.",
                location,
            )
        location = "market.factor_covariance"
        matrix = parse_symmetric_matrix(
            validate_frame(factor_covariance, location), factors, location
        )
        covariance, _ = validate_semidefinite(matrix, factors.names, location)
        location = "market.specific_variance"
        variances = universe.align_values(specific_variance, location)
        if negative := universe.index[variances < 0].tolist():
            message = f"{format_subject(negative)} below zero. A variance must be 0 or more."
            raise InputError(message, location)
        notes = tuple(collect_notes(exposures, factor_covariance, specific_variance))
        core = FactorCore(
            universe, factors, make_read_only(values), covariance, make_read_only(variances), notes
        )
        object.__setattr__(self, "_core", core)

    @property
    def exposures(self) -> pd.DataFrame:
        """X, asset × factor."""
        core = self._core
        return pd.DataFrame(
            core.exposures, core.universe.index.view(), core.factor_names.index.view()
        )

    @property
    def factor_covariance(self) -> pd.DataFrame:
        """F, factor × factor."""
        return self._core.factor_names.to_square_frame(self._core.factor_covariance.matrix)

    @property
    def specific_variance(self) -> pd.Series[float]:
        """d, by asset."""
        return self._core.universe.to_series(self._core.specific_variances, "specific_variance")

    def to_frame(self) -> pd.DataFrame:
        """Return the dense matrix, asset × asset."""
        validate_dense_size(len(self._core.universe), "covariance")
        return self._core.universe.to_square_frame(self._core.to_low_rank().to_dense())

    def __repr__(self) -> str:
        asset_count, factor_count = self._core.exposures.shape
        return f"FactorCovariance({asset_count:,} assets, {factor_count} factors)"


def align_factor_model(
    model: FactorCovariance, universe: LabelIndex, scale: float
) -> FactorCovariance:
    """Return the model in the order of `universe`, multiplied by `scale`."""
    core = model._core
    order = universe.get_indexer(core.universe.index, "market.exposures")
    core = replace(
        core,
        universe=universe,
        exposures=make_read_only(core.exposures[order]),
        factor_covariance=DenseCovariance(scale * core.factor_covariance.matrix),
        specific_variances=make_read_only(scale * core.specific_variances[order]),
    )
    aligned = object.__new__(FactorCovariance)
    object.__setattr__(aligned, "_core", core)
    return aligned

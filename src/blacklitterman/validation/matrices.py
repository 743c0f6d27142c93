"""Parsing, alignment and validation of covariance and correlation matrices."""

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.correlation import (
    compute_correlations,
    compute_nearest_correlations,
    find_negative_eigenpair,
)
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation import size_limits
from blacklitterman.validation.labels import LabelIndex, parse_cells
from blacklitterman.validation.size_limits import validate_size

# Tolerance on asymmetry, relative to σᵢσⱼ, and on correlation bounds. It allows for a round trip
# through single precision.
_RELATIVE_TOLERANCE = 1e-6


def validate_dense_size(asset_count: int, location: str) -> None:
    """Raise InputError if the count `assets` exceeds the limit for a dense matrix."""
    remedy = "Use a FactorCovariance, which supports 100,000 assets."
    validate_size(
        asset_count, size_limits.MAX_DENSE_ASSET_COUNT, "assets in a dense matrix", remedy, location
    )


def parse_symmetric_matrix(
    frame: pd.DataFrame, universe: LabelIndex, location: str, *, unit_diagonal: bool = False
) -> FloatArray:
    """Return a symmetric matrix aligned to `universe`, from a full or triangular `frame`.

    If `unit_diagonal` is true, missing diagonal entries default to 1.
    """
    validate_dense_size(max(frame.shape), location)
    row_indices = universe.get_indexer(frame.index, f"{location} rows")
    column_indices = universe.get_indexer(frame.columns, f"{location} columns")
    matrix = parse_cells(frame, location)[np.ix_(row_indices, column_indices)]
    if (is_missing := np.isnan(matrix)).any():
        matrix[is_missing] = matrix.T[is_missing]
        if unit_diagonal:
            np.fill_diagonal(matrix, np.where(is_missing.diagonal(), 1.0, matrix.diagonal()))
    return symmetrize_matrix(matrix, universe.names, location)


def symmetrize_matrix(matrix: FloatArray, names: list[str], location: str) -> FloatArray:
    """Return the mean of a finite `matrix` and its transpose, which must agree within tolerance."""
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"the entry for {names[i]} with {names[j]} is {matrix[i, j]}. Use a finite number.",
            location,
        )
    if (matrix.diagonal() < 0).any():
        i = matrix.diagonal().argmin()
        raise InputError(
            f"the diagonal entry for {names[i]} is {matrix[i, i]:g}, but a variance must be "
            "non-negative. Correct the entry.",
            location,
        )
    standard_deviations = np.sqrt(matrix.diagonal())
    is_asymmetric = np.abs(matrix - matrix.T) > np.outer(
        _RELATIVE_TOLERANCE * standard_deviations, standard_deviations
    )
    if is_asymmetric.any():
        i, j = np.argwhere(is_asymmetric)[0]
        raise InputError(
            f"the matrix is not symmetric: {names[i]} with {names[j]} is {matrix[i, j]:g}, but "
            f"{names[j]} with {names[i]} is {matrix[j, i]:g}. Make them equal, or leave one "
            "triangle blank.",
            location,
        )
    return np.ascontiguousarray((matrix + matrix.T) / 2)


def validate_semidefinite(
    matrix: FloatArray, names: list[str], location: str, *, repair: bool | None = None
) -> tuple[DenseCovariance, list[str]]:
    """Return `matrix` as a positive semidefinite covariance, with a note if it was repaired.

    `repair` is None if the caller has no repair option, so that the error does not suggest it.
    """
    covariance = DenseCovariance(make_read_only(matrix))
    if not covariance.singular or (eigenpair := find_negative_eigenpair(matrix)) is None:
        return covariance, []
    if not repair:
        eigenvalue, eigenvector = eigenpair
        involved_names = [
            names[i] for i in np.argsort(-np.abs(eigenvector)) if eigenvector[i] ** 2 > 1e-3
        ]
        repair_hint = (
            t""
            if repair is None
            else t", or set {Setting('repair', True)} to use the nearest valid matrix"
        )
        raise InputError(
            t"the correlations are not positive semidefinite: a portfolio of "
            t"{format_list(involved_names or names)} would have a negative variance (eigenvalue "
            t"{eigenvalue:.2g}). Check those entries{repair_hint}.",
            location,
        )
    original = compute_correlations(matrix)
    np.fill_diagonal(original, 1.0)
    repaired = compute_nearest_correlations(original)
    i, j = np.unravel_index(np.abs(repaired - original).argmax(), original.shape)
    note = (
        "The correlations were impossible, and were repaired to the nearest valid ones. The "
        f"largest change is {names[i]} with {names[j]}, from {original[i, j]:.4g} to "
        f"{repaired[i, j]:.4g}."
    )
    standard_deviations = np.sqrt(matrix.diagonal())
    return DenseCovariance(
        make_read_only(repaired * np.outer(standard_deviations, standard_deviations))
    ), [note]


def parse_correlation_matrix(frame: pd.DataFrame, universe: LabelIndex) -> FloatArray:
    """Return correlations aligned to `universe`, with a unit diagonal and entries in [-1, 1]."""
    location, names = "market.correlations", universe.names
    matrix = parse_symmetric_matrix(frame, universe, location, unit_diagonal=True)
    if (is_invalid := np.abs(matrix.diagonal() - 1) > _RELATIVE_TOLERANCE).any():
        i = is_invalid.argmax()
        remedy = (
            "Divide by 100"
            if matrix[i, i] == 100
            else "If this is a covariance matrix, pass it as covariance"
        )
        raise InputError(
            f"the correlation of {names[i]} with itself is {matrix[i, i]:g}, not 1. {remedy}.",
            location,
        )
    if np.abs(matrix).max() > 1 + _RELATIVE_TOLERANCE:
        i, j = np.unravel_index(np.abs(matrix).argmax(), matrix.shape)
        raise InputError(
            f"{names[i]} with {names[j]} is {matrix[i, j]:g}, but a correlation must be between "
            "-1 and 1.",
            location,
        )
    np.fill_diagonal(matrix, 1.0)
    return matrix.clip(-1, 1)

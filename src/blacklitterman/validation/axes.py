"""Label alignment for the textbook functions, whose arguments may be labeled or unlabeled."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import LabelIndex
from blacklitterman.validation.matrices import (
    symmetrize_matrix,
    validate_dense_size,
    validate_semidefinite,
)


def _get_axis_labels(
    value: object, axis: int, match_default_index: bool = False
) -> pd.Index[Any] | None:
    """Return the labels along `axis`, or None if there are none.

    A default pandas index (0, 1, ...) counts as labels only if `match_default_index` is true.
    """
    if not isinstance(value, (pd.Series, pd.DataFrame)) or axis >= value.ndim:
        return None
    labels = value.axes[axis]
    return None if not match_default_index and labels.equals(pd.RangeIndex(len(labels))) else labels


def _is_permuted_range(labels: pd.Index[Any] | None) -> bool:
    """Return whether `labels` is a permutation of 0..n-1, such as a sorted default index."""
    return labels is not None and set(labels) == set(range(len(labels)))


@dataclass(frozen=True)
class Axis:
    """A dimension (assets or views) that the arguments of one call share."""

    plural_name: str
    size: int
    label_index: LabelIndex | None = None
    match_default_index: bool = False

    @classmethod
    def from_arguments(cls, plural_name: str, **arguments: tuple[Any, ...]) -> Self:
        """Build the axis named `plural_name` from ``name=(value, *axis_indices)`` arguments."""
        labeled_axes: list[tuple[str, pd.Index[Any]]] = []
        unlabeled_names = []
        match_default_index = any(
            _is_permuted_range(_get_axis_labels(argument, axis_index))
            for argument, *axes in arguments.values()
            for axis_index in axes
        )
        for name, (value, *axes) in arguments.items():
            axis_labels = [
                labels
                for axis_index in axes
                if (labels := _get_axis_labels(value, axis_index, match_default_index)) is not None
            ]
            labeled_axes += [(name, labels) for labels in axis_labels]
            unlabeled_names += [] if axis_labels else [name]
        if not labeled_axes:
            first_argument = next(iter(arguments.values()))
            return cls(plural_name, np.atleast_1d(first_argument[0]).shape[first_argument[1]])
        reference_name, reference_labels = labeled_axes[0]
        conflicting_names = [
            name for name, labels in labeled_axes if not labels.equals(reference_labels)
        ]
        if unlabeled_names and conflicting_names:
            raise InputError(
                f"{reference_name} and {conflicting_names[0]} label the {plural_name} "
                f"differently, so "
                f"the order of the unlabeled {unlabeled_names[0]} is ambiguous. Label "
                f"{unlabeled_names[0]}, or use one order for all arguments.",
                unlabeled_names[0],
            )
        return cls(
            plural_name,
            len(reference_labels),
            LabelIndex.from_labels(reference_labels, reference_name, reference_name),
            match_default_index,
        )

    def attach_labels(self, values: FloatArray) -> Any:
        """Return a copy of a vector or square matrix, labeled if any argument was labeled."""
        if self.label_index is None:
            return values.copy()
        if values.ndim == 2:
            return self.label_index.to_square_frame(values)
        return self.label_index.to_series(values, "").rename(None)


def parse_array(value: Any, location: str, *axes: Axis, copy: bool = True) -> FloatArray:
    """Return `value` as a finite array, with the shape and label order of `axes`.

    Unless `copy` is true, the result may share memory with `value`.
    """
    try:
        array = np.array(value, dtype=float, ndmin=len(axes), order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"must contain only numbers ({error}).", location) from None
    if len(axes) == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    for axis_index, axis in enumerate(axes):
        labels = _get_axis_labels(value, axis_index, axis.match_default_index)
        if axis.label_index is not None and labels is not None:
            array = array.take(axis.label_index.get_indexer(labels, location), axis=axis_index)
    if array.shape != tuple(axis.size for axis in axes):
        expected_shape = " × ".join(f"{axis.size} {axis.plural_name}" for axis in axes)
        raise InputError(f"expected {expected_shape}, but received shape {array.shape}.", location)
    if not np.isfinite(array).all():
        invalid_index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(
            f"the entry at index {invalid_index} is {array[*invalid_index]}. Use a finite number.",
            location,
        )
    return array


def parse_covariance(value: Any, axis: Axis, location: str) -> DenseCovariance:
    """Return `value` as a symmetric, positive semidefinite matrix aligned to `axis`."""
    validate_dense_size(axis.size, location)
    names = axis.label_index.names if axis.label_index else [f"row {i}" for i in range(axis.size)]
    matrix = symmetrize_matrix(parse_array(value, location, axis, axis), names, location)
    return validate_semidefinite(matrix, names, location)[0]

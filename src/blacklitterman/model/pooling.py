"""`solve_entropy_pooling`: the textbook function, on arrays."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.conflicts import find_minimal_conflict, find_solvable_value
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.dual_newton import UnboundedDualError
from blacklitterman.numerics.entropy_pooling import (
    compute_effective_count,
    compute_min_effective_count,
    pool_probabilities,
)
from blacklitterman.numerics.typing import BoolArray, FloatArray
from blacklitterman.validation import size_limits
from blacklitterman.validation.axes import Axis, parse_array
from blacklitterman.validation.size_limits import validate_size

# Probabilities that were stored in single precision can miss 1 by this much.
_PROBABILITY_SUM_TOLERANCE = 1e-6


@single_threaded_numpy_blas
def solve_entropy_pooling(
    prior: ArrayLike,
    equalities: tuple[ArrayLike, ArrayLike] | None = None,
    inequalities: tuple[ArrayLike, ArrayLike] | None = None,
) -> Any:
    """Return the probabilities q nearest to `prior`, in relative entropy, with Aq = b and Gq ≤ h.

    Parameters
    ----------
    prior : array-like or Series
        The probability of each scenario, with a sum of 1.
    equalities : (array-like, array-like), optional
        A, view × scenario, and b. The row that makes q sum to 1 is implied.
    inequalities : (array-like, array-like), optional
        G, view × scenario, and h.

    Returns
    -------
    ndarray or Series
        q, labeled if an argument labels the scenarios.

    Raises
    ------
    InputError
        If no probabilities meet the views, or if they would rest on under 10 effective scenarios
        and under 5% of the prior's. The message names the rows, and a value that has a solution.

    Examples
    --------
    >>> bl.solve_entropy_pooling([0.5, 0.5], equalities=([[0, 1]], [0.75]))
    array([0.25, 0.75])
    """
    pairs = {
        name: _parse_pair(pair, name)
        for name, pair in (("equalities", equalities), ("inequalities", inequalities))
        if pair is not None
    }
    matrices = {name: (matrix, 1) for name, (matrix, _) in pairs.items()}
    axis = Axis.from_arguments("scenarios", prior=(prior, 0), **matrices)
    probabilities = parse_array(prior, "prior", axis)
    total, minimum = float(probabilities.sum()), probabilities.min(initial=np.inf)
    if minimum < 0 or abs(total - 1) > _PROBABILITY_SUM_TOLERANCE:
        raise InputError(
            f"must be at least 0 and sum to 1; the minimum is {minimum:g} and the sum is "
            f"{total:.9g}. Correct it, or divide it by its sum.",
            "prior",
        )
    problem = _build_problem(probabilities / total, pairs, axis)
    try:
        solution = pool_probabilities(
            problem.prior, problem.matrix, problem.targets, problem.is_inequality
        )
    except UnboundedDualError as error:
        raise problem.build_error(error.multipliers) from None
    if problem.is_degenerate(solution.probabilities):
        raise problem.build_error(solution.multipliers * [row.std() for row in problem.matrix])
    return axis.attach_labels(solution.probabilities)


@dataclass(frozen=True, eq=False)
class _PoolingProblem:
    prior: FloatArray
    matrix: list[FloatArray]
    """The rows, which may be views of the arguments."""
    targets: FloatArray
    is_inequality: BoolArray
    labels: list[str]

    def is_degenerate(self, probabilities: FloatArray) -> bool:
        return compute_effective_count(probabilities) < compute_min_effective_count(self.prior)

    def solve_rows(self, rows: list[int]) -> FloatArray | None:
        with suppress(UnboundedDualError):
            matrix = [self.matrix[row] for row in rows]
            return pool_probabilities(
                self.prior, matrix, self.targets[rows], self.is_inequality[rows]
            ).probabilities
        return None

    def is_solvable(self, rows: list[int]) -> bool:
        probabilities = self.solve_rows(rows)
        return probabilities is not None and not self.is_degenerate(probabilities)

    def build_error(self, multipliers: FloatArray) -> InputError:
        """Return the error that names a minimal set of rows, and a solvable value for one."""
        rows = find_minimal_conflict(np.argsort(-np.abs(multipliers)).tolist(), self.is_solvable)
        row, targets = rows[0], self.targets.copy()

        def is_target_solvable(target: float) -> bool:
            targets[row] = target
            return replace(self, targets=targets).is_solvable(rows)

        other_probabilities = self.solve_rows(rows[1:])
        value = None
        if other_probabilities is not None:
            free_value = float(self.matrix[row] @ other_probabilities)
            value = find_solvable_value(free_value, float(self.targets[row]), is_target_solvable)
        if (probabilities := self.solve_rows(rows)) is None:
            problem = "cannot be met by any probabilities"
        else:
            problem = (
                f"would rest on {compute_effective_count(probabilities):.1f} effective scenarios; "
                f"at least {compute_min_effective_count(self.prior):.3g} are required"
            )
        remedy = (
            f"Remove {self.labels[row]}."
            if value is None
            else f"Change the value of {self.labels[row]} from {self.targets[row]:g} to {value!r}."
        )
        subjects = format_list(self.labels[index] for index in sorted(rows))
        return InputError(
            f"{subjects}{' together' * (len(rows) > 1)} {problem}. {remedy}",
            "solve_entropy_pooling",
        )


def _parse_pair(pair: Any, location: str) -> tuple[Any, Any]:
    """Return the matrix, with one row if it is a vector, and the right-hand side."""
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise InputError(
            f"must be a pair (matrix, values); got {type(pair).__name__}. Pass both.", location
        )
    matrix, values = pair
    if isinstance(matrix, pd.Series):
        return matrix.to_frame(0).T, values
    if isinstance(matrix, pd.DataFrame):
        return matrix, values
    try:
        return np.atleast_2d(matrix), values
    except ValueError as error:
        raise InputError(f"must have rows of equal length ({error}).", location) from None


def _build_problem(
    prior: FloatArray, pairs: dict[str, tuple[Any, Any]], axis: Axis
) -> _PoolingProblem:
    row_count, remedy = sum(len(matrix) for matrix, _ in pairs.values()), "Pass fewer views."
    location = "solve_entropy_pooling"
    validate_size(row_count, size_limits.MAX_VIEW_COUNT, "views", remedy, location)
    cell_limit = size_limits.MAX_SCENARIO_CELL_COUNT
    validate_size(row_count * axis.size, cell_limit, "views × scenarios", remedy, location)
    rows: list[FloatArray] = []
    targets: list[float] = []
    labels: list[str] = []
    is_inequality: list[bool] = []
    for name, (matrix, values) in pairs.items():
        view_axis = Axis.from_arguments("views", matrix=(matrix, 0), values=(values, 0))
        rows.extend(parse_array(matrix, name, view_axis, axis, copy=False))
        targets += parse_array(values, name, view_axis).tolist()
        row_names = view_axis.label_index.names if view_axis.label_index else range(view_axis.size)
        labels += [f"row {row_name!r} of {name}" for row_name in row_names]
        is_inequality += [name == "inequalities"] * view_axis.size
    return _PoolingProblem(prior, rows, np.array(targets), np.array(is_inequality, bool), labels)

"""Safeguarded scalar root finding for the parameter at which a risk constraint is active."""

import math
from collections.abc import Callable
from typing import NamedTuple

from blacklitterman.numerics.typing import FloatArray
from blacklitterman.solvers.problem import ConvergenceFailure, Solution

# Enough for the bisection safeguard to reach machine precision in typical brackets.
_MAX_ITERATION_COUNT = 80
# Until the root is bracketed, one step multiplies or divides the parameter by at most this factor.
_MAX_EXPANSION_FACTOR = 10.0


class Trial(NamedTuple):
    """One evaluation: the `solution` for `parameter`, and its `residual`.

    `residual` crosses zero from below, and `has_converged` is true if it is within tolerance. For a
    fixed active set, the weights are linear in the parameter and `residual` is quadratic. Its
    second-order term between two trials is the inner product of the differences in the two factors.
    """

    parameter: float
    solution: Solution
    residual: float
    has_converged: bool
    left_factor: FloatArray
    right_factor: FloatArray


def find_root(
    evaluate_trial: Callable[[float], Trial],
    initial_parameter: float,
    min_parameter: float,
    max_parameter: float,
    prior_trial: Trial | None = None,
) -> Trial:
    """Return the trial at the root, or at the nearer bound if the root is out of range.

    `prior_trial` is an earlier evaluation, possibly at 0, used to interpolate the first step.
    """
    bracket_lower = 0.0
    bracket_upper = math.inf
    parameter = min(max(initial_parameter, min_parameter), max_parameter)
    previous_trial = prior_trial
    bracket_widths = [math.inf] * 3
    for _ in range(_MAX_ITERATION_COUNT):
        trial = evaluate_trial(parameter)
        if (
            trial.has_converged
            or (parameter == max_parameter and trial.residual < 0)
            or (parameter == min_parameter and trial.residual > 0)
        ):
            return trial
        bracket_lower, bracket_upper = (
            (parameter, bracket_upper) if trial.residual < 0 else (bracket_lower, parameter)
        )
        candidate = (
            interpolate_root(previous_trial, trial)
            if previous_trial
            else parameter * (1.2 if trial.residual < 0 else 0.8)
        )
        bracket_widths.append(bracket_upper - bracket_lower)
        if not bracket_lower:
            candidate = (
                max(candidate, bracket_upper / _MAX_EXPANSION_FACTOR)
                if candidate < bracket_upper
                else bracket_upper / 3
            )
        elif bracket_upper == math.inf:
            candidate = (
                min(candidate, bracket_lower * _MAX_EXPANSION_FACTOR)
                if candidate > bracket_lower
                else bracket_lower * 3
            )
        elif (
            not bracket_lower < candidate < bracket_upper
            or bracket_widths[-1] > bracket_widths[-4] / 2
        ):
            candidate = math.sqrt(bracket_lower * bracket_upper)
            bracket_widths += [math.inf] * 2
        if bracket_upper - bracket_lower <= 1e-15 * bracket_upper < math.inf:
            return trial
        parameter, previous_trial = min(max(candidate, min_parameter), max_parameter), trial
    raise ConvergenceFailure


def interpolate_root(first_trial: Trial, second_trial: Trial) -> float:
    """Return the upward zero crossing of `residual` if both trials share an active set, or NaN."""
    parameter_step = second_trial.parameter - first_trial.parameter
    if not parameter_step:
        return math.nan
    curvature = (
        float(
            (second_trial.left_factor - first_trial.left_factor)
            @ (second_trial.right_factor - first_trial.right_factor)
        )
        / parameter_step**2
    )
    slope = (
        second_trial.residual - first_trial.residual
    ) / parameter_step + curvature * parameter_step
    discriminant = slope**2 - 4 * curvature * second_trial.residual
    if discriminant < 0:
        return second_trial.parameter - second_trial.residual / slope if slope > 0 else math.nan
    if slope > 0:
        return second_trial.parameter - 2 * second_trial.residual / (
            slope + math.sqrt(discriminant)
        )
    if curvature > 0:
        return second_trial.parameter + (math.sqrt(discriminant) - slope) / (2 * curvature)
    return math.nan

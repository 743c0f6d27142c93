"""The registry of objectives. See "Adding an objective" in the architecture page."""

from typing import TYPE_CHECKING

from blacklitterman.errors import InputError
from blacklitterman.optimization.mandate import Mandate
from blacklitterman.optimization.objectives.base import (
    DEFAULT_OBJECTIVE,
    TILT_TOLERANCE,
    Objective,
    PriceUnit,
    Utility,
)
from blacklitterman.optimization.objectives.cvar import MinCVaR
from blacklitterman.optimization.objectives.robust import Robust
from blacklitterman.optimization.objectives.target_return import TargetReturn
from blacklitterman.optimization.objectives.variance import MaxSharpe, MinVariance, TargetRisk

if TYPE_CHECKING:
    pass


__all__ = [
    "DEFAULT_OBJECTIVE",
    "OBJECTIVE_TYPES",
    "TILT_TOLERANCE",
    "MaxSharpe",
    "MinCVaR",
    "MinVariance",
    "Objective",
    "PriceUnit",
    "Robust",
    "TargetReturn",
    "TargetRisk",
    "get_objective_arguments",
    "has_cvar",
    "parse_objective",
]

OBJECTIVE_TYPES: dict[str, type[Objective]] = {
    objective_type._spec_name: objective_type
    for objective_type in (
        Utility,
        Robust,
        TargetRisk,
        TargetReturn,
        MaxSharpe,
        MinVariance,
        MinCVaR,
    )
}
"""By spec name. The source of the spec's schema and of the live page's menu."""


def parse_objective(objective: object) -> Objective:
    """Return the objective that the keyword ``objective`` selects."""
    if objective is None:
        return DEFAULT_OBJECTIVE
    if not isinstance(objective, Objective):
        examples = ", ".join(
            f"{kind.__name__}({f'"{kind._parameter.initial:g}%"' if kind._parameter else ''})"
            for kind in OBJECTIVE_TYPES.values()
            if not kind._is_default
        )
        message = f"{objective!r} is not an objective. Give one of {examples}, or leave it out."
        raise InputError(message, "objective")
    return objective


def has_cvar(mandate: Mandate, objective: Objective | None) -> bool:
    """Return whether the mandate limits CVaR, or the objective minimizes it."""
    return mandate.cvar is not None or (objective is not None and objective._cvar_level is not None)


def get_objective_arguments(objective: Objective) -> dict[str, float]:
    """Return the objective's parameter by name, or nothing if it has none."""
    parameter = objective._parameter
    return {parameter.name: getattr(objective, parameter.name)} if parameter else {}

"""Loading of a spec's [optimize] table."""

import re
from collections.abc import Mapping
from typing import Any

from blacklitterman.errors import InputError, Setting
from blacklitterman.optimization.objectives import DEFAULT_OBJECTIVE, OBJECTIVE_TYPES, Objective
from blacklitterman.validation.scalars import parse_choice


def load_objective(table: Mapping[str, Any]) -> Objective | None:
    """Return the objective that the keys select, or None for the default."""
    arguments = dict(table)
    name = arguments.pop("objective", DEFAULT_OBJECTIVE._spec_name)
    # "MaxSharpe" and "max sharpe" both mean "max_sharpe". The last letter of "MinCVaR" is no word.
    name = re.sub(r"(?<=[a-z])(?:[ -]|(?=[A-Z].))", "_", name)
    name = parse_choice(name, OBJECTIVE_TYPES, "optimize.objective")
    objective_type = OBJECTIVE_TYPES[name]
    key = objective_type._parameter.name if objective_type._parameter else None
    for other_name, other_type in OBJECTIVE_TYPES.items():
        if (parameter := other_type._parameter) and parameter.name in arguments.keys() - {key}:
            setting = Setting("objective", other_name)
            message = t'has no effect on "{name}". Remove it, or set {setting}.'
            raise InputError(message, f"optimize.{parameter.name}")
    if objective_type._parameter and objective_type._parameter.is_required and key not in arguments:
        raise InputError(f'"{name}" requires the key {key}. Set it.', "optimize.objective")
    return None if objective_type._is_default else objective_type(**arguments)

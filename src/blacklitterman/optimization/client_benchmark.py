"""`Mandate(benchmark=)`: a client's own mix, on a posterior that several clients share."""

from typing import Any

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_percent
from blacklitterman.model.benchmark import parse_benchmark
from blacklitterman.model.market import Market
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import MandateOption
from blacklitterman.validation.options import TABLE
from blacklitterman.validation.scalars import ParsedRate

_LOCATION = "mandate.benchmark"
# Thirds that are written as 33.3% sum to 99.9%.
_SUM_TOLERANCE = 0.00101


class ClientBenchmark(MandateOption):
    """The weights from which tilts are measured, if they are not the market's."""

    parameter, title, spec_type = "benchmark", "Own benchmark", TABLE

    @classmethod
    def parse(cls, value: Any) -> dict[str, float] | None:
        if value is None:
            return None
        if isinstance(value, str) or (weights := parse_benchmark(value, _LOCATION)) is None:
            raise InputError(f"must be weights by asset, not {value!r}.", _LOCATION)
        total = float(weights.sum())
        if min(abs(total - 1), abs(total / 100 - 1)) > _SUM_TOLERANCE:
            raise InputError(
                f"the weights must sum to 100%, and sum to "
                f"{format_percent(total if total < 2 else total / 100)}. Correct them. For a "
                "strategic cash weight, add cash to the market as an asset.",
                _LOCATION,
            )
        # Parsing a parsed value must not change it, because `dataclasses.replace` does that.
        scale = 1.0 if abs(total - 1) < 1e-12 else total
        return {str(name): ParsedRate(weight / scale) for name, weight in weights.items()}


def align_benchmark(benchmark: dict[str, float] | None, market: Market) -> FloatArray:
    """Return the weights in the universe's order, with 0 for an asset that is not listed."""
    core = market._core
    if benchmark is None:
        return core.weights
    weights = np.zeros(len(core.universe))
    weights[core.universe.get_positions(list(benchmark), _LOCATION)] = list(benchmark.values())
    return make_read_only(weights)

"""The option `unsmooth`: Geltner's correction for appraised returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.numerics.serial_correlation import (
    estimate_smoothing_coefficients,
    unsmooth_returns,
)
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import LabelIndex, parse_names


@dataclass(frozen=True)
class Unsmoothing:
    """The smoothing coefficient of each asset to correct, or None to estimate it."""

    coefficients: Mapping[str, float | None]

    @classmethod
    def from_option(cls, unsmooth: object, known_labels: LabelIndex) -> Self:
        """Parse a mapping of assets to coefficients, or a list of assets."""
        if isinstance(unsmooth, (bool, np.bool_, float)):
            name = known_labels.names[0]
            raise InputError(
                t"must name the appraised assets, not {unsmooth!r}. Use a list, as in "
                t"{Setting('unsmooth', [name])}, or {Setting('unsmooth', {name: 0.6})}.",
                "unsmooth",
            )
        if not isinstance(unsmooth, (Mapping, pd.Series)):
            return cls(dict.fromkeys(parse_names(unsmooth, known_labels, "unsmooth")))
        values = dict(unsmooth.items())
        coefficients = {}
        names = parse_names(values, known_labels, "unsmooth")
        for name, value in zip(names, values.values(), strict=True):
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
                raise InputError(
                    f"a smoothing coefficient must be a number from 0 to below 1, not {value!r}. "
                    "Use the first autocorrelation of the returns, such as 0.6.",
                    f"unsmooth[{name}]",
                )
            coefficients[name] = float(value)
        return cls(coefficients)

    @property
    def has_stated_coefficients(self) -> bool:
        return any(value is not None for value in self.coefficients.values())

    def correct_returns(
        self, returns: FloatArray, names: Sequence[str]
    ) -> tuple[FloatArray, dict[str, float]]:
        """Return period × asset `returns` after the correction, and the coefficients used.

        A coefficient is estimated from `returns` alone, so a backtest uses no later data.
        """
        if not self.coefficients:
            return returns, {}
        columns = [i for i, name in enumerate(names) if name in self.coefficients]
        corrected_names = [names[i] for i in columns]
        coefficients = np.array([self.coefficients[name] for name in corrected_names], dtype=float)
        smoothed = returns[:, columns]
        if not self.has_stated_coefficients:
            coefficients = estimate_smoothing_coefficients(smoothed)
        corrected = returns.copy()
        corrected[:, columns] = unsmooth_returns(smoothed, coefficients)
        return corrected, dict(zip(corrected_names, coefficients.tolist(), strict=True))

    def build_notes(self, coefficients: Mapping[str, float | None]) -> list[str]:
        """Return a note on the corrected assets. None is a coefficient that varies by window."""
        if not coefficients:
            return []
        prefix = "" if self.has_stated_coefficients else "estimated at "
        descriptions = [
            f"{name} (coefficient "
            + ("estimated in each window)" if value is None else f"{prefix}{value:.2f})")
            for name, value in coefficients.items()
        ]
        return [f"Unsmoothed the returns of {format_list(descriptions)} to estimate risk."]

"""Markets on the assets that two markets share, with each part taken from either one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import isclose
from typing import Any

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.model.factor_covariance import FactorCovariance
from blacklitterman.model.groups import Groups
from blacklitterman.model.market import Market
from blacklitterman.model.options import EquilibriumOptions
from blacklitterman.model.symbols import SymbolTable
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import LabelIndex
from blacklitterman.validation.options import resolve_options
from blacklitterman.validation.scalars import ParsedRate

OLD, NEW = 0, 1
# Two estimates from the same data differ by less than this relative rounding error.
_ROUNDING_TOLERANCE = 1e-11
# Two different matrices have equal products with this many random vectors with probability 0.
_PROBE_COUNT = 2


def are_close(first: Any, second: Any) -> bool:
    """Return whether two numbers or arrays are equal up to rounding error, or are both None."""
    if first is None or second is None:
        return first is second
    if np.shape(first) != np.shape(second):
        return False
    tolerance = _ROUNDING_TOLERANCE * np.nanmax(np.abs(first), initial=0)
    return bool(np.allclose(first, second, 0, tolerance, equal_nan=True))


class MarketSubset:
    """The parts of `market` for the assets `names`, in that order."""

    def __init__(self, market: Market, names: list[str]) -> None:
        core = market._core
        self.market, self.names = market, names
        self.indices = core.universe.get_positions(names, "")
        self.is_whole = len(names) == len(core.universe)
        is_identical = names == core.universe.names
        self.covariance = core.covariance if is_identical else core.covariance.take(self.indices)
        self.groups = market.groups.iloc[self.indices].set_axis(names)
        self.historical_mean = self.select_values(core.historical_mean)
        own_prior = core.prior if core.has_own_prior else None
        self.stated_returns = self.select_values(
            own_prior if core.assumed is None else core.assumed
        )

    def select_values(self, values: FloatArray | None) -> FloatArray | None:
        return None if values is None else values[self.indices]

    def select_weights(self, weights: FloatArray) -> FloatArray:
        """Return a benchmark's weights in the subset, rescaled to sum to 1."""
        if not (total := weights[self.indices].sum()) > 0:
            raise InputError(
                "the assets that both portfolios have must have some weight in each benchmark, "
                "but have none. Compare portfolios of one market.",
                "compare_portfolios",
            )
        return np.asarray(weights[self.indices] / (1.0 if self.is_whole else total))

    @cached_property
    def factors(self) -> FactorCovariance | None:
        if (model := self.market.factors) is None:
            return None
        return FactorCovariance(
            model.exposures.iloc[self.indices],
            model.factor_covariance,
            model.specific_variance.iloc[self.indices],
        )

    @cached_property
    def scenario_inputs(self) -> dict[str, Any]:
        """The keywords `history` and `own_scenarios` of `Market._from_arrays`."""
        source = self.market._core.scenario_source
        history, own = source.history, source.own_scenarios
        return {
            "history": history
            and ReturnHistory(history.returns.take(self.indices, 1), history.periods_per_year),
            "own_scenarios": own and replace(own, returns=own.returns.take(self.indices, 1)),
        }

    def compute_calibrations(self, weights: FloatArray) -> dict[str, float]:
        """Return, for each way to set δ, the δ at which its setting is 1."""
        variance = float(self.covariance.compute_variance(weights))
        premiums = {"risk_aversion": variance, "sharpe_ratio": variance**0.5, "premium": 1.0}
        if self.stated_returns is not None:
            premiums["stated"] = float(self.stated_returns @ weights)
        if self.historical_mean is not None:
            cash_return = self.market.risk_free or 0.0
            premiums["historical"] = float(self.historical_mean @ weights) - cash_return
        return {name: value / variance for name, value in premiums.items() if value > 0 < variance}


class MarketVariants:
    """Builds markets from the benchmark, the risk model and the groups of either side.

    `uses_scenarios` says for each side whether its portfolio depends on scenarios.
    """

    def __init__(self, old: Market, new: Market, uses_scenarios: Sequence[bool]) -> None:
        names = [name for name in new._core.universe.names if name in old._core.universe.positions]
        if not names:
            raise InputError(
                "the portfolios must share at least 1 asset, but share none. Use the same asset "
                "names in both.",
                "compare_portfolios",
            )
        self.sides = MarketSubset(old, names), MarketSubset(new, names)
        self._uses_scenarios = any(uses_scenarios)
        for index, side in enumerate(self.sides):
            # A stored run omits its history unless it used scenarios. That is no change of model.
            if not uses_scenarios[index] and side.scenario_inputs["history"] is None:
                side.scenario_inputs["history"] = self.sides[1 - index].scenario_inputs["history"]
        universes = old._core.universe, new._core.universe
        known_names = {name for item in universes for name in (*item.names, *item.excluded_names)}
        excluded_names = frozenset(known_names.difference(names))
        self.universe = LabelIndex(pd.Index(names), names, "the market", excluded_names)
        self.weights = [side.select_weights(side.market._core.weights) for side in self.sides]
        self._calibration, self._settings = _infer_calibration(old, new)
        self._markets: dict[tuple[int, int, int], Market] = {}

    def has_equal_groups(self) -> bool:
        old, new = (side.groups.sort_index(axis=1) for side in self.sides)
        return old.equals(new)

    def has_equal_risk_model(self) -> bool:
        """Return whether all but the benchmark and the groups is equal on the shared assets."""
        probes = np.random.default_rng(0).standard_normal((len(self.universe), _PROBE_COUNT))

        def collect_values(index: int) -> list[Any]:
            side = self.sides[index]
            market, source = side.market, side.market._core.scenario_source
            values: list[Any] = [
                side.covariance.matvec(probes),
                side.stated_returns,
                self._settings[index],
            ]
            values += [market.tau, market.risk_free, market.assumption_confidence]
            values += [market._core.days_per_year, side.factors and side.factors._core.exposures]
            if self._uses_scenarios:
                history, own = side.scenario_inputs.values()
                values += [source.count, source.seed, history and history.returns]
                values += [own and own.returns, own and own.probabilities]
            return values

        return all(map(are_close, collect_values(OLD), collect_values(NEW), strict=True))

    def get_market(self, benchmark_side: int, risk_side: int, group_side: int) -> Market:
        """Return the market with those parts. It is built on the first call."""
        if (key := (benchmark_side, risk_side, group_side)) not in self._markets:
            self._markets[key] = self._build_market(*key)
        return self._markets[key]

    def _build_market(self, benchmark_side: int, risk_side: int, group_side: int) -> Market:
        side, other, weights = (
            self.sides[risk_side],
            self.sides[1 - risk_side],
            self.weights[benchmark_side],
        )
        market, source = side.market, side.market._core.scenario_source
        # What one side lacks comes from the other, so that the views and limits of both compile.
        risk_free = other.market.risk_free if market.risk_free is None else market.risk_free
        groups, other_groups = self.sides[group_side].groups, self.sides[1 - group_side].groups
        groups = groups.join(other_groups.drop(columns=groups.columns, errors="ignore"))
        scale = side.compute_calibrations(weights).get(self._calibration)
        options: dict[str, Any] = {
            "risk_aversion": self._settings[risk_side] * scale if scale else market.risk_aversion,
            "tau": market.tau,
            "scenario_count": source.count,
            "scenario_seed": source.seed,
            "assumption_confidence": market.assumption_confidence,
        }
        if side.stated_returns is not None:
            parameter = "prior_returns" if market._core.assumed is None else "assumed_returns"
            rates = map(ParsedRate, side.stated_returns + (risk_free or 0.0))
            options[parameter] = dict(zip(side.names, rates, strict=True))
        return Market._from_arrays(
            SymbolTable(
                self.universe,
                Groups.from_input(groups, self.universe),
                side.factors or other.factors,
            ),
            side.covariance,
            weights,
            resolve_options(EquilibriumOptions, options, "market"),
            risk_free=risk_free,
            observations=market.observations,
            days_per_year=market._core.days_per_year,
            **side.scenario_inputs,
        )


def _infer_calibration(old: Market, new: Market) -> tuple[str, tuple[float, float]]:
    """Return the way to set δ whose setting is equal in both markets, and each one's setting.

    At a fixed Sharpe ratio, for example, δ changes with the benchmark, and that change is the
    benchmark's. If no setting is equal, δ itself is the setting.
    """
    old_scales, new_scales = (
        MarketSubset(market, market._core.universe.names).compute_calibrations(market._core.weights)
        for market in (old, new)
    )
    for name in filter(new_scales.__contains__, old_scales):
        settings = old.risk_aversion / old_scales[name], new.risk_aversion / new_scales[name]
        if isclose(*settings, rel_tol=_ROUNDING_TOLERANCE):
            return name, settings
    return "risk_aversion", (old.risk_aversion, new.risk_aversion)

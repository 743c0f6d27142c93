"""A market's covariance, mean and weights, validated, annualized and in one order."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.currency_conversion import MarketCurrency
from blacklitterman.estimation.frequency import CALENDAR_DAYS_PER_YEAR, parse_period
from blacklitterman.estimation.last_closes import LastCloses
from blacklitterman.estimation.pipeline import Estimate
from blacklitterman.estimation.return_history import ReturnHistory
from blacklitterman.formatting.phrases import format_subject
from blacklitterman.model.benchmark import Weights, parse_benchmark
from blacklitterman.model.factor_covariance import FactorCovariance, align_factor_model
from blacklitterman.model.options import MomentOptions
from blacklitterman.model.scenarios import Scenarios
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.labels import ByName, LabelIndex, split_items, validate_frame
from blacklitterman.validation.matrices import (
    parse_correlation_matrix,
    parse_symmetric_matrix,
    validate_semidefinite,
)
from blacklitterman.validation.scalars import (
    PERIODS_PER_YEAR,
    UNIT_SCALES,
    parse_bool,
    parse_choice,
    parse_integer,
)
from blacklitterman.validation.scale_checks import (
    build_outlier_notes,
    validate_annual_scale,
    validate_not_correlations,
    validate_percent_scale,
    validate_volatility_scale,
)
from blacklitterman.validation.size_limits import MAX_PERIOD_COUNT, validate_size


@dataclass(frozen=True, eq=False)
class MarketMoments:
    """What every constructor of `Market` reduces its data to."""

    universe: LabelIndex
    weights: FloatArray
    covariance: Covariance
    notes: Sequence[str]
    factors: FactorCovariance | None = None
    mean: FloatArray | None = None
    observations: int | None = None
    as_of: datetime.date | None = None
    days_per_year: int = PERIODS_PER_YEAR["day"]
    last_closes: LastCloses | None = None
    currency: MarketCurrency | None = None
    history: ReturnHistory | None = None
    own_scenarios: Scenarios | None = None

    @classmethod
    def from_estimate(cls, estimate: Estimate) -> Self:
        """Return the moments that were estimated from a history."""
        universe = LabelIndex.from_labels(estimate.assets, "market.weights")
        universe = replace(universe, excluded_names=estimate.excluded_names)
        return cls(
            universe,
            estimate.weights,
            estimate.covariance,
            [*estimate.notes, *build_outlier_notes(estimate.covariance, universe)],
            mean=estimate.mean,
            observations=estimate.observations,
            as_of=None if estimate.end is None else estimate.end.date(),
            days_per_year=get_days_per_year(estimate.periods_per_year),
            last_closes=estimate.last_closes,
            currency=estimate.currency,
            history=estimate.history,
        )


def get_days_per_year(periods_per_year: float) -> int:
    """Return what "per day" multiplies a view by: 365 if the history has every day, else 252."""
    is_every_day = periods_per_year == CALENDAR_DAYS_PER_YEAR
    return CALENDAR_DAYS_PER_YEAR if is_every_day else PERIODS_PER_YEAR["day"]


def parse_covariance_moments(
    covariance: pd.DataFrame | FactorCovariance, weights: Weights, options: MomentOptions
) -> MarketMoments:
    """Return the moments of a covariance matrix or a factor model."""
    scale, periods_per_year = _parse_scales(options)
    location = "market.covariance"
    if isinstance(covariance, FactorCovariance):
        universe, benchmark = build_universe(weights, covariance._core.universe.index)
        factors = align_factor_model(covariance, universe, scale**2 * periods_per_year)
        core = factors._core
        moments = MarketMoments(universe, benchmark, core.to_low_rank(), core.notes, factors)
    else:
        universe, benchmark = build_universe(weights, validate_frame(covariance, location).index)
        matrix = parse_symmetric_matrix(covariance, universe, location)
        validate_not_correlations(matrix)
        matrix *= scale**2 * periods_per_year
        moments = _build_dense_moments(universe, benchmark, matrix, options, location)
    return _complete_moments(moments, options, location)


def parse_correlation_moments(
    correlations: pd.DataFrame, volatilities: ByName, weights: Weights, options: MomentOptions
) -> MarketMoments:
    """Return the moments of a correlation matrix and volatilities."""
    scale, periods_per_year = _parse_scales(options)
    location = "market.correlations"
    universe, benchmark = build_universe(weights, validate_frame(correlations, location).index)
    annual = _annualize_rates(
        volatilities, universe, "market.volatilities", scale, periods_per_year**0.5
    )
    if negative := universe.index[annual < 0].tolist():
        message = f"{format_subject(negative)} below zero. A volatility must be 0 or more."
        raise InputError(message, "market.volatilities")
    matrix = parse_correlation_matrix(correlations, universe) * np.outer(annual, annual)
    moments = _build_dense_moments(universe, benchmark, matrix, options, location)
    return _complete_moments(moments, options, "market.volatilities")


def _build_dense_moments(
    universe: LabelIndex,
    weights: FloatArray,
    matrix: FloatArray,
    options: MomentOptions,
    location: str,
) -> MarketMoments:
    repair = parse_bool(options["repair"], "market.repair")
    covariance, notes = validate_semidefinite(matrix, universe.names, location, repair=repair)
    return MarketMoments(universe, weights, covariance, notes)


def _complete_moments(
    moments: MarketMoments, options: MomentOptions, location: str
) -> MarketMoments:
    """Validate the covariance's scale, and add the mean and the observation count."""
    scale, periods_per_year = _parse_scales(options)
    validate_volatility_scale(moments.covariance, location)
    if scale != 1:
        validate_percent_scale(moments.covariance, location)
    if options["period"] is None:
        validate_annual_scale(moments.covariance)
    if (observations := options["observations"]) is not None:
        observations = parse_integer(observations, "market.observations", 2)
        remedy = "Set the length of the history."
        validate_size(observations, MAX_PERIOD_COUNT, "periods", remedy, "market.observations")
        moments = replace(moments, observations=observations)
    if (mean := options["mean"]) is not None:
        annual = _annualize_rates(mean, moments.universe, "market.mean", scale, periods_per_year)
        moments = replace(moments, mean=annual)
    return moments


def _parse_scales(options: MomentOptions) -> tuple[float, int]:
    """Return the value of one `unit` as a decimal, and the number of periods in a year."""
    unit = parse_choice(options["unit"], UNIT_SCALES, "market.unit")
    period = (
        "year" if options["period"] is None else parse_period(options["period"], "market.period")
    )
    return UNIT_SCALES[unit], PERIODS_PER_YEAR[period]


def build_universe(weights: Weights, labels: pd.Index[Any]) -> tuple[LabelIndex, FloatArray]:
    """Return the benchmark's assets and weights. For a rule, they are `labels` and equal."""
    if (benchmark := parse_benchmark(weights)) is None:
        universe = LabelIndex.from_labels(labels, "market.covariance")
        return universe, np.full(len(universe), 1 / len(universe))
    caps = benchmark.to_numpy()
    return LabelIndex.from_labels(benchmark.index, "market.weights"), caps / caps.sum()


def _annualize_rates(
    rates: ByName, universe: LabelIndex, location: str, scale: float, multiplier: float
) -> FloatArray:
    """Return rates by asset as annual decimals. Text such as "16%" overrides `scale`."""
    labels, values = split_items(rates, location)
    has_unit = [isinstance(value, str) and not value.strip()[-1:].isdigit() for value in values]
    scales = np.where(has_unit, 1.0, scale)[universe.get_indexer(labels, location)]
    return universe.align_values(rates, location) * scales * multiplier

"""Parsing of the table that `Market.from_scenarios` takes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError, Setting
from blacklitterman.estimation.frequency import parse_period
from blacklitterman.estimation.input_checks import validate_returns
from blacklitterman.estimation.time_series import TimeSeriesTable, index_by_date
from blacklitterman.model.benchmark import Weights
from blacklitterman.model.moments import MarketMoments, build_universe
from blacklitterman.model.options import OwnScenarioOptions, ScenarioOptions
from blacklitterman.model.scenarios import Scenarios
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.covariance import DenseCovariance
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.scenario_generation import compute_weighted_moments
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation.axes import Axis, parse_array
from blacklitterman.validation.labels import parse_cells
from blacklitterman.validation.options import get_declarations
from blacklitterman.validation.scalars import PERIODS_PER_YEAR, UNIT_SCALES, parse_choice
from blacklitterman.validation.scale_checks import validate_annual_scale, validate_volatility_scale
from blacklitterman.validation.size_limits import validate_scenario_size

_LOCATION = "market.scenarios"
# Probabilities that were rounded to whole percentages can miss 1 by this much.
_PROBABILITY_SUM_TOLERANCE = 0.011
# The checks of the unit read this many rows at most, which bounds their time and memory.
_MAX_CHECKED_ROW_COUNT = 200
_MEAN_NOTE = (
    "The scenarios give the covariance and the shape of the tails. Their means are shifted to the "
    "model's expected returns."
)


@single_threaded_numpy_blas
def parse_scenario_moments(
    table: pd.DataFrame, weights: Weights, options: OwnScenarioOptions
) -> MarketMoments:
    """Return the annual moments of the user's scenarios, together with those scenarios."""
    for name, option in get_declarations(ScenarioOptions).items():
        if options.get(name) != option.default:
            message = "applies only to generated scenarios, and these are given. Remove it."
            raise InputError(message, f"market.{name}")
    unit = parse_choice(options["unit"], UNIT_SCALES, "market.unit")
    period = parse_period(options["period"] or "year", "market.period")
    periods_per_year = PERIODS_PER_YEAR[period]
    frame = index_by_date(table, _LOCATION)
    universe, benchmark = build_universe(weights, frame.columns)
    validate_scenario_size(len(frame), len(universe), _LOCATION)
    if not frame.columns.equals(universe.index):
        frame = frame.iloc[:, universe.get_indexer(frame.columns, _LOCATION, allow_extra=True)]
    cells = frame.to_numpy()
    cells = cells if cells.dtype == np.float64 else parse_cells(frame, _LOCATION)
    returns = np.multiply(cells, UNIT_SCALES[unit], order="C")
    series = TimeSeriesTable(returns, None, frame.index, universe.names, _LOCATION)
    _validate_scenario_returns(series, periods_per_year, unit)
    probabilities = _parse_probabilities(options["probabilities"], table.index)
    mean, matrix = compute_weighted_moments(returns, probabilities)
    covariance = DenseCovariance(periods_per_year * matrix)
    validate_volatility_scale(covariance, _LOCATION)
    if options["period"] is None:
        validate_annual_scale(covariance)
    scenarios = Scenarios(make_read_only(returns), make_read_only(probabilities), period, 0.0)
    moments = MarketMoments(universe, benchmark, covariance, [_MEAN_NOTE])
    return replace(moments, mean=periods_per_year * mean, own_scenarios=scenarios)


def _validate_scenario_returns(table: TimeSeriesTable, periods_per_year: int, unit: str) -> None:
    returns = table.values
    if len(returns) < 2:
        message = f"at least 2 scenarios are required; got {len(returns)}. Give one in each row."
        raise InputError(message, _LOCATION)
    if returns.min() >= -1 and returns.max() < np.inf:
        step = -(-len(returns) // _MAX_CHECKED_ROW_COUNT)
        validate_returns(table.select_rows(slice(None, None, step)), periods_per_year, unit)
        return
    row, column = np.argwhere(~np.isfinite(returns) | (returns < -1))[0]
    cell = f"the return of {table.names[column]} {table.describe_row(row)}"
    if not np.isfinite(value := returns[row, column]):
        raise InputError(f"{cell} is {value}. Give a number, or remove the row.", _LOCATION)
    raise InputError(
        t"{cell} is {value:.0%}, but a loss cannot exceed 100%. Give simple returns, and for "
        t"percentages set {Setting('unit', 'percent')}.",
        _LOCATION,
    )


def _parse_probabilities(values: object, scenario_labels: pd.Index) -> FloatArray:
    """Return probabilities that sum to 1. A Series or a mapping is aligned by its labels."""
    location, count = "market.probabilities", len(scenario_labels)
    if values is None:
        return np.full(count, 1 / count)
    if isinstance(values, dict):
        values = pd.Series(values)
    if isinstance(values, pd.Series) and not values.index.equals(scenario_labels):
        if values.index.has_duplicates or set(values.index) != set(scenario_labels):
            raise InputError(
                "the labels must be the row labels of the scenarios, each once. Correct them, or "
                "pass a list in row order.",
                location,
            )
        values = values.reindex(scenario_labels)
    probabilities = parse_array(values, location, Axis("scenarios", count))
    total = float(probabilities.sum())
    if probabilities.min() < 0 or abs(total - 1) > _PROBABILITY_SUM_TOLERANCE:
        raise InputError(
            f"must be at least 0 and sum to 1; the minimum is {probabilities.min():g} and the sum "
            f"is {total:g}. Correct them, or divide them by their sum.",
            location,
        )
    return probabilities / total

"""Signal scores as one view of alphas, by the rule of Grinold and Kahn: `View.scores`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from blacklitterman.errors import InputError
from blacklitterman.estimation.frequency import to_day_numbers
from blacklitterman.estimation.step_series import MAX_HOLIDAY_DAYS
from blacklitterman.model.market import MarketCore
from blacklitterman.model.symbols import Symbol, SymbolTable
from blacklitterman.model.views.base import CompiledView, ViewKind
from blacklitterman.model.views.builder import RowBuilder
from blacklitterman.model.views.kinds import AlphasView
from blacklitterman.numerics.typing import BoolArray, FloatArray, IntArray
from blacklitterman.validation.dates import parse_date_index
from blacklitterman.validation.labels import parse_cells, parse_labels, split_items
from blacklitterman.validation.scalars import Rate, parse_rate

if TYPE_CHECKING:
    from blacklitterman.model.views.view import View

_LOCATION = "view.scores"
# Scored assets with a lower mean beta would need a large multiple of their betas to be neutral.
_MIN_MEAN_BETA = 0.5
# A residual variance below this fraction of the asset's variance is rounding error.
_RESIDUAL_VARIANCE_TOLERANCE = 1e-12
# The correlation of two points is always 1 or −1.
_MIN_CORRELATED_ASSET_COUNT = 3


@dataclass(frozen=True, eq=False)
class ScoresView(ViewKind):
    """Scores by date and asset, with NaN for no score. An undated row has the day number −inf."""

    names: tuple[str, ...]
    days: FloatArray
    values: FloatArray
    information_coefficient: float

    name, has_value = "alphas", False

    @classmethod
    def from_inputs(cls, scores: object, information_coefficient: Rate) -> Self:
        location = "view.information_coefficient"
        coefficient = parse_rate(information_coefficient, location, max_unitless_value=1.0)
        if not 0 < coefficient <= 1:
            raise InputError(
                f"must be above 0 and at most 1; got {information_coefficient!r}. To reverse a "
                "signal, negate its scores.",
                location,
            )
        frame, days = _parse_score_table(scores)
        names, values = parse_labels(frame.columns, _LOCATION), parse_cells(frame, _LOCATION)
        if (is_infinite := np.isinf(values)).any():
            raise InputError(
                f"the score of {names[is_infinite.any(axis=0).argmax()]} is infinite. Use a "
                "finite score, or NaN for none.",
                _LOCATION,
            )
        if not _find_ranked_rows(values).any():
            raise InputError(
                "at least 2 assets must have different scores on one date, because scores are "
                "relative. Add assets, or use View.alphas.",
                _LOCATION,
            )
        order = np.argsort(days)
        return cls(tuple(names), days[order], values[order], coefficient)

    @property
    def is_dated(self) -> bool:
        return bool(np.isfinite(self.days[0]))

    def select_day(self, day: float) -> Self | None:
        """Return the last row on or before `day`, unless it has no scores or has expired.

        The final row expires after the longest interval between two rows.
        """
        row = int(np.searchsorted(self.days, day, side="right")) - 1
        is_expired = len(self.days) > 1 and (
            day - self.days[-1] > np.diff(self.days).max() + MAX_HOLIDAY_DAYS
        )
        if row < 0 or is_expired or not _find_ranked_rows(self.values[[row]])[0]:
            return None
        return replace(self, days=self.days[[row]], values=self.values[[row]])

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        core, as_of = builder.market._core, builder.market.as_of
        last_day = self.days[_find_ranked_rows(self.values)][-1]
        day = last_day if as_of is None else np.datetime64(as_of, "D").astype(float)
        if (current := self.select_day(day)) is None:
            raise InputError(
                f"the scores run from {_format_day(self.days[0])} to {_format_day(self.days[-1])}, "
                f"and none apply on the market's date, {as_of}. Add scores for that date, or "
                "pass one row as a Series."
            )
        is_excluded = [name in core.universe.excluded_names for name in self.names]
        scores = np.where(is_excluded, np.nan, current.values[0])
        if not _find_ranked_rows(scores[None])[0]:
            raise InputError("fewer than 2 assets of the market have different scores. Add assets.")
        columns = np.flatnonzero(~np.isnan(scores))
        names = [self.names[column] for column in columns]
        forecast = ScoreForecast.from_scores(
            core, core.universe.get_positions(names, ""), scores[columns]
        )
        alphas = forecast.compute_alphas(self.information_coefficient)
        kind = ScoreAlphasView(tuple(zip(names, alphas.tolist(), strict=True)), self, forecast)
        notes = (f"{view.label!r} uses the scores of {_format_day(current.days[0])}.",)
        return kind.compile(view, builder)._replace(notes=notes * self.is_dated)

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return [symbols.resolve_name(name, "") for name in self.names]

    def restrict(self, is_present: Sequence[bool]) -> Self | None:
        values = np.where(is_present, self.values, np.nan)
        return replace(self, values=values) if _find_ranked_rows(values).any() else None


class ScoreForecast(NamedTuple):
    """The scored assets of one market. `benchmark` covers all of the market's assets."""

    indices: IntArray
    standard_scores: FloatArray
    betas: FloatArray
    residual_volatilities: FloatArray
    benchmark: FloatArray

    @classmethod
    def from_scores(cls, market: MarketCore, indices: IntArray, scores: FloatArray) -> Self:
        covariances = market.covariance.matvec(market.weights)
        betas = covariances[indices] / (market.weights @ covariances)
        variances = market.covariance.diagonal[indices]
        residual_variances = variances - betas * covariances[indices]
        residual_variances[residual_variances < _RESIDUAL_VARIANCE_TOLERANCE * variances] = 0
        # Scaling first prevents overflow and underflow in the variance.
        scores = scores / np.abs(scores).max()
        standard_scores = (scores - scores.mean()) / scores.std()
        return cls(indices, standard_scores, betas, np.sqrt(residual_variances), market.weights)

    def compute_alphas(self, information_coefficient: float) -> FloatArray:
        """Return the annual alphas, whose benchmark-weighted sum is zero."""
        alphas = information_coefficient * self.residual_volatilities * self.standard_scores
        weights = self.benchmark[self.indices]
        has_high_beta = weights @ self.betas > _MIN_MEAN_BETA * np.abs(weights).sum()
        direction = self.betas if has_high_beta else self.residual_volatilities
        if exposure := weights @ direction:
            alphas -= direction * (weights @ alphas) / exposure
        return alphas

    def compute_realized_coefficient(self, excess_returns: FloatArray) -> float:
        """Return the correlation of the scores with residual returns per unit of volatility."""
        residuals = excess_returns[self.indices] - self.betas * (self.benchmark @ excess_returns)
        is_risky = self.residual_volatilities > 0
        outcomes = residuals[is_risky] / self.residual_volatilities[is_risky]
        pairs = np.array([self.standard_scores[is_risky], outcomes])
        if len(outcomes) < _MIN_CORRELATED_ASSET_COUNT or not _find_ranked_rows(pairs).all():
            return np.nan
        return float(np.corrcoef(pairs)[0, 1])


@dataclass(frozen=True, eq=False)
class ScoreAlphasView(AlphasView):
    """The alphas that `source` gives on one market."""

    source: ScoresView
    forecast: ScoreForecast

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return self.source.get_symbols(symbols)


def _parse_score_table(scores: object) -> tuple[pd.DataFrame, FloatArray]:
    """Return `scores` as date × asset, and the day number of each row."""
    if isinstance(scores, pd.DataFrame) and (
        (dates := parse_date_index(scores.index, _LOCATION)) is not None or scores.shape[1] > 1
    ):
        if dates is None or dates.hasnans:
            raise InputError(
                "a table of scores must have a date for each row and a column for each asset. "
                "Set the index to dates, or pass a Series for one date.",
                _LOCATION,
            )
        if (dates := dates.normalize()).has_duplicates:
            raise InputError(
                f"{dates[dates.duplicated()][0]:%Y-%m-%d} has several rows. Keep one per date.",
                _LOCATION,
            )
        return scores, to_day_numbers(dates)
    labels, values = split_items(scores, _LOCATION)
    row = np.array([values], dtype=getattr(values, "dtype", object))
    return pd.DataFrame(row, ["score"], list(labels)), np.array([-np.inf])


def _find_ranked_rows(values: FloatArray) -> BoolArray:
    """Return whether each row has at least two different values, ignoring NaN."""
    highest = np.fmax.reduce(values, axis=1, initial=-np.inf)
    is_ranked: BoolArray = highest > np.fmin.reduce(values, axis=1, initial=np.inf)
    return is_ranked


def _format_day(day: float) -> str:
    return str(np.datetime64(int(day), "D")) if np.isfinite(day) else ""

"""Views on volatility, correlation and tail probability. They add no row to P and Q."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.numbers import format_correlation, format_percent, format_setting
from blacklitterman.formatting.phrases import format_linear_combination
from blacklitterman.model.symbols import ParseError, Symbol, SymbolTable
from blacklitterman.model.views.base import (
    CompiledView,
    ViewKind,
    describe_subject,
    select_holdings,
)
from blacklitterman.model.views.builder import RowBuilder
from blacklitterman.model.views.risk_parser import RiskStatement, parse_risk_statements
from blacklitterman.numerics.covariance import RANK_TOLERANCE, Covariance
from blacklitterman.numerics.typing import BoolArray, FloatArray, RowMatrix

if TYPE_CHECKING:
    from blacklitterman.model.views.view import View

# A return within rounding error of the threshold, as in hand-written scenarios, is not beyond it.
_THRESHOLD_TOLERANCE = 1e-12
_BOUND_PHRASES = {1: "at least ", 0: "", -1: "at most "}


class CompiledRisk(NamedTuple):
    """A statement, and its subjects as portfolios: subject × asset."""

    statement: RiskStatement
    picks: FloatArray

    @property
    def is_tail(self) -> bool:
        return self.statement.measure == "probability"

    @property
    def subject_names(self) -> str:
        return " and ".join(map(describe_subject, self.statement.subjects))

    def compute_figure(self, covariance: Covariance) -> float:
        """Return the volatility or the correlation of the picks under `covariance`."""
        matrix = covariance.cross_covariance(self.picks, self.picks)
        return compute_moment_figure(matrix, range(len(matrix)))

    def find_events(self, pick_returns: FloatArray) -> BoolArray:
        """Return whether each total return of the pick is in the tail event."""
        statement = self.statement
        return statement.direction * pick_returns > statement.threshold + _THRESHOLD_TOLERANCE

    def describe_stance(self, deviation: float) -> str:
        """Return the stance of a view that raises its figure if `deviation` is positive."""
        if self.is_tail:
            likelihood = "more" if deviation > 0 else "less"
            return f"{likelihood} likely within a {self.statement.period}"
        return f"{'higher' if deviation > 0 else 'lower'} {self.statement.measure}"


def compute_moment_figure(covariance: FloatArray, indices: Sequence[int]) -> float:
    """Return the volatility at one index of `covariance`, or the correlation between two."""
    first, last = indices[0], indices[-1]
    if len(indices) == 1:
        return float(np.sqrt(covariance[first, first]))
    scale = np.sqrt(covariance[first, first] * covariance[last, last])
    return float(covariance[first, last] / scale)


@dataclass(frozen=True, eq=False)
class RiskView(ViewKind):
    """A volatility, a correlation or the probability of a tail event, as a point or a bound."""

    statement: RiskStatement

    name, is_worded = "risk", False

    @classmethod
    def parse(
        cls, text: str, symbols: SymbolTable, days_per_year: int
    ) -> Iterator[ViewKind | ParseError]:
        for result in parse_risk_statements(text, symbols):
            yield result if isinstance(result, ParseError) else cls(result)

    def compile(self, view: View, builder: RowBuilder) -> CompiledView:
        statement, market = self.statement, builder.market._core
        for parameter in ("stdev", "probability"):
            if (value := getattr(view, parameter)) is not None:
                raise InputError(
                    f"{parameter}={value:g} applies only to a view on returns. Set confidence, "
                    f"the share of the way from the prior's {statement.measure} to the stated one."
                )
        picks = np.zeros((len(statement.subjects), len(market.weights)))
        for pick, subject in zip(picks, statement.subjects, strict=True):
            leg = builder.build_leg(subject)
            pick.put(leg.indices, leg.weights)
        if statement.measure == "probability":
            statement = self._resolve_period(market.scenario_source.period)
        risk, row = CompiledRisk(statement, picks), builder.row_count
        _validate_picks(risk, market.covariance)
        return CompiledView(
            view,
            self,
            row,
            row,
            None,
            risk.subject_names,
            inequality=statement.bound != 0,
            sign=statement.bound or 1,
            risk=risk,
        )

    def _resolve_period(self, scenario_period: str) -> RiskStatement:
        statement = self.statement
        if (subject := statement.subjects[0][0]).kind == "factor":
            raise InputError(
                f"a tail event is on a total return, and the factor {subject.name} has none. Name "
                "an asset, a group or a basket."
            )
        if statement.period not in (None, scenario_period):
            raise InputError(
                f"the event is within a {statement.period}, but each scenario covers a "
                f"{scenario_period}. State it within a {scenario_period}, or give scenarios of "
                "that period."
            )
        return statement._replace(period=scenario_period)

    def get_symbols(self, symbols: SymbolTable) -> list[Symbol]:
        return select_holdings([item for subject in self.statement.subjects for item in subject])

    def format_value(self, value: float) -> str:
        is_correlation = self.statement.measure == "correlation"
        return format_correlation(value) if is_correlation else format_percent(value)

    def describe(
        self, compiled: CompiledView, picks: RowMatrix, targets: FloatArray, names: Sequence[str]
    ) -> str:
        assert compiled.risk is not None
        statement = compiled.risk.statement
        subjects = " and ".join(
            format_linear_combination(row, names) for row in compiled.risk.picks
        )
        value = _BOUND_PHRASES[statement.bound] + self.format_value(statement.value)
        if not compiled.risk.is_tail:
            suffix = " a year" * (statement.measure == "volatility")
            return f"the {statement.measure} of {subjects} is {value}{suffix}."
        relation = "above" if statement.direction > 0 else "below"
        return (
            f"the total return of {subjects} over a {statement.period} is {relation} "
            f"{format_setting(statement.direction * statement.threshold + 0.0)} with probability "
            f"{value}."
        )


def _validate_picks(risk: CompiledRisk, covariance: Covariance) -> None:
    picks = risk.picks
    if len(picks) == 2 and picks[0].tobytes() == picks[1].tobytes():
        raise InputError(
            f"a correlation requires two different portfolios, but {risk.subject_names} are "
            "equal. Change one of them."
        )
    if not covariance.singular:
        return
    min_variances = RANK_TOLERANCE * (picks**2 @ covariance.diagonal)
    if (is_riskless := covariance.compute_variances(picks) <= min_variances).any():
        name = describe_subject(risk.statement.subjects[int(is_riskless.argmax())])
        raise InputError(
            f"{name} has no risk in this market, so a view cannot change its risk. Remove the view."
        )

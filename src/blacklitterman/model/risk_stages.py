"""The two stages that apply views on risk: the covariance in closed form, then the tail views."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from blacklitterman.errors import InputError, Location, Message, Setting
from blacklitterman.formatting.numbers import format_setting
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.conflicts import find_minimal_conflict, find_solvable_value
from blacklitterman.model.scenarios import Scenarios
from blacklitterman.model.views.risk import CompiledRisk, compute_moment_figure
from blacklitterman.model.views.risk_parser import VALUE_RANGES
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.covariance_update import (
    CovarianceConstraint,
    MomentUpdate,
    PickBasis,
    project_covariance,
)
from blacklitterman.numerics.dual_newton import UnboundedDualError
from blacklitterman.numerics.entropy_pooling import (
    PoolingSolution,
    compute_effective_count,
    compute_min_effective_count,
    pool_probabilities,
)
from blacklitterman.numerics.typing import FloatArray

# With fewer generated scenarios, the mean of an event's returns depends mostly on the seed.
MIN_EVENT_SCENARIO_COUNT = 50
# A bound that is missed by less than this is met.
_SLACK_TOLERANCE = 1e-9
# A suggested scenario count allows for the sampling error in the count of an event.
_SCENARIO_COUNT_MARGIN = 2


class RiskRequest(NamedTuple):
    """A view on risk with a positive confidence. `view_index` is its index among all views."""

    view_index: int
    label: str
    risk: CompiledRisk
    confidence: float


class StageSolution[Result](NamedTuple):
    """A stage's result, each request's figure under it, and the requests that have an effect."""

    result: Result
    figures: FloatArray
    active_indices: list[int]


class RiskStage[Result](ABC):
    """Converts confidences to targets, activates violated bounds, and diagnoses conflicts.

    Requests are identified by their index in `requests`.
    """

    def __init__(self, requests: list[RiskRequest]) -> None:
        self.requests = requests
        self.statements = [request.risk.statement for request in requests]
        self.prior = self._solve_targets({})

    @abstractmethod
    def _solve_targets(self, targets: dict[int, float]) -> StageSolution[Result]:
        """Return the solution with those figures, or raise `UnboundedDualError`."""

    @abstractmethod
    def _describe_degeneracy(self, result: Result) -> str:
        """Return a predicate that says why `result` is unusable, or "" if it is usable."""

    def solve_requests(self) -> StageSolution[Result]:
        """Return the solution for all requests, or raise InputError."""
        values = {index: statement.value for index, statement in enumerate(self.statements)}
        solution = self._solve_values(values)
        if solution is None or self._describe_degeneracy(solution.result):
            raise self._build_error(values)
        return solution

    def _solve_values(self, values: dict[int, float]) -> StageSolution[Result] | None:
        """Return the solution for the requests in `values`, with those stated values."""
        bounds = {index: self.statements[index].bound for index in values}
        solution, targets = self.prior, dict[int, float]()
        pending = [index for index in values if not bounds[index]]
        with suppress(UnboundedDualError):
            while True:
                if pending:
                    # A bound starts from the figure that the other views give, not the prior's.
                    for index in pending:
                        figure, confidence = (
                            solution.figures[index],
                            self.requests[index].confidence,
                        )
                        targets[index] = figure + confidence * (values[index] - figure)
                    solution = self._solve_targets(targets)
                pending = [
                    index
                    for index in values
                    if index not in targets
                    and bounds[index] * (values[index] - solution.figures[index]) > _SLACK_TOLERANCE
                ]
                if not pending:
                    return solution
        return None

    def _is_solvable(self, values: dict[int, float]) -> bool:
        solution = self._solve_values(values)
        return solution is not None and not self._describe_degeneracy(solution.result)

    def _build_error(self, values: dict[int, float]) -> InputError:
        indices = find_minimal_conflict(
            list(values), lambda subset: self._is_solvable({i: values[i] for i in subset})
        )
        conflict = {index: values[index] for index in indices}
        if (solution := self._solve_values(conflict)) is not None:
            problem = self._describe_degeneracy(solution.result)
        elif len(indices) > 1:
            problem = "cannot all hold at their confidences"
        else:
            problem = "cannot be reached at its confidence"
        # A value that solves all the views is preferred to one that solves only this conflict.
        remedies = (
            self._suggest_value(index, scope)
            for scope in (values, conflict)
            for index in reversed(indices)
        )
        remedy = next(filter(None, remedies), f"Remove {self.requests[indices[-1]].label!r}.")
        labels = format_list(repr(self.requests[index].label) for index in indices)
        return InputError(f"{labels} {problem}. {remedy}", "views")

    def _suggest_value(self, index: int, values: dict[int, float]) -> str:
        """Return the remedy that changes the value of request `index`, or "" if none exists."""
        others = {other: value for other, value in values.items() if other != index}
        if (solution := self._solve_values(others)) is None:
            return ""
        request, statement = self.requests[index], self.statements[index]
        start_value = solution.figures[index]
        if not statement.bound:
            prior_figure = self.prior.figures[index]
            start_value = prior_figure + (start_value - prior_figure) / request.confidence
        lower, upper = VALUE_RANGES[statement.measure]
        value = find_solvable_value(
            float(np.clip(start_value, lower, upper)),
            values[index],
            lambda value: lower <= value <= upper and self._is_solvable(values | {index: value}),
        )
        if value is None:
            return ""
        text = f"{value:.12g}" if statement.measure == "correlation" else f"{100 * value:.12g}%"
        return f"Change the {statement.measure} in {request.label!r} to {text}, or remove a view."


class CovarianceSolution(NamedTuple):
    """The update, and each constraint with its multiplier and the view indices that impose it."""

    update: MomentUpdate
    terms: list[tuple[CovarianceConstraint, float, list[int]]]

    def split_covariance_change(self, weights: FloatArray) -> Iterator[tuple[int, FloatArray]]:
        """Yield view indices, each with a part of the change in covariance times `weights`."""
        for constraint, multiplier, view_indices in self.terms:
            part = self.update.compute_covariance_term(constraint, multiplier, weights)
            yield from ((view_index, part / len(view_indices)) for view_index in view_indices)


class CovarianceStage(RiskStage[CovarianceSolution]):
    """Views on volatility and correlation, solved on the covariance of their own picks."""

    def __init__(self, requests: list[RiskRequest], covariance: Covariance) -> None:
        picks, self._pick_indices = stack_unique_picks(requests)
        self._basis = PickBasis.from_picks(covariance, picks)
        super().__init__(requests)

    def _solve_targets(self, targets: dict[int, float]) -> StageSolution[CovarianceSolution]:
        root, constraints = self._basis.R, dict[int, CovarianceConstraint]()
        covariance, multipliers = np.eye(root.shape[1]), np.zeros(0)
        fixed, view_indices_by_pick = [], defaultdict[int, list[int]](list)
        for index, target in targets.items():
            if self.statements[index].measure == "volatility":
                (pick,), bound = self._pick_indices[index], self.statements[index].bound
                constraints[index] = CovarianceConstraint(pick, pick, target**2, target**2, bound)
        if constraints:
            covariance, multipliers = project_covariance(root, [*constraints.values()])
        active_indices = self._select_active(constraints, multipliers)
        if correlation_indices := [index for index in targets if index not in constraints]:
            # A correlation view holds at the volatilities that the volatility views give.
            variances = np.vecdot(root @ covariance, root).tolist()
            stated_picks = {item.first for item in constraints.values() if not item.bound}
            for index in correlation_indices:
                first, second = self._pick_indices[index]
                for pick in {first, second} - stated_picks:
                    view_indices_by_pick[pick].append(self.requests[index].view_index)
                scale = (variances[first] * variances[second]) ** 0.5
                constraints[index] = CovarianceConstraint(
                    first, second, targets[index] * scale, scale, self.statements[index].bound
                )
            fixed = [
                CovarianceConstraint(i, i, variances[i], variances[i], 0)
                for i in view_indices_by_pick
            ]
            covariance, multipliers = project_covariance(root, [*constraints.values(), *fixed])
            active_indices += self._select_active(constraints, multipliers)
        pick_covariance = root @ covariance @ root.T
        figures = [compute_moment_figure(pick_covariance, picks) for picks in self._pick_indices]
        update = MomentUpdate(self._basis, covariance, np.zeros(len(covariance)))
        owners = [[self.requests[index].view_index] for index in constraints]
        owners += view_indices_by_pick.values()
        terms = zip([*constraints.values(), *fixed], multipliers.tolist(), owners, strict=True)
        solution = CovarianceSolution(update, list(terms))
        return StageSolution(solution, np.array(figures), active_indices)

    @staticmethod
    def _select_active(
        constraints: dict[int, CovarianceConstraint], multipliers: FloatArray
    ) -> list[int]:
        pairs = zip(constraints.items(), multipliers, strict=False)
        return [index for (index, item), multiplier in pairs if multiplier or not item.bound]

    def _describe_degeneracy(self, result: CovarianceSolution) -> str:
        return "would leave a portfolio with almost no risk" * result.update.is_degenerate


class TailStage(RiskStage[PoolingSolution]):
    """Tail views, solved by entropy pooling.

    `pick_returns` is scenario × pick. `rows` has each request's indicator, negated for "at least".
    """

    def __init__(self, requests: list[RiskRequest], scenarios: Scenarios) -> None:
        self.scenarios = scenarios
        self.picks, pick_indices = stack_unique_picks(requests)
        self.pick_returns = scenarios.returns @ self.picks.T
        self._pick_indices = [indices[0] for indices in pick_indices]
        pairs = zip(requests, self._pick_indices, strict=True)
        events = [request.risk.find_events(self.pick_returns[:, pick]) for request, pick in pairs]
        self._bounds = np.array([request.risk.statement.bound for request in requests])
        self._signs = np.where(self._bounds > 0, -1.0, 1.0)
        self.rows: FloatArray = np.array(events, float) * self._signs[:, None]
        super().__init__(requests)

    def _solve_targets(self, targets: dict[int, float]) -> StageSolution[PoolingSolution]:
        indices, multipliers = list(targets), np.zeros(len(self.rows))
        probabilities, bounds = self.scenarios.probabilities, self._bounds[indices]
        if targets:
            values = self._signs[indices] * list(targets.values())
            probabilities, multipliers[indices] = pool_probabilities(
                probabilities, [self.rows[index] for index in indices], values, bounds != 0
            )
        active_indices = [i for i in indices if multipliers[i] or not self._bounds[i]]
        figures = self._signs * (self.rows @ probabilities)
        return StageSolution(PoolingSolution(probabilities, multipliers), figures, active_indices)

    def _describe_degeneracy(self, result: PoolingSolution) -> str:
        prior = self.scenarios.probabilities
        min_count = compute_min_effective_count(prior)
        if self.scenarios.is_generated:
            min_count = min(MIN_EVENT_SCENARIO_COUNT, len(prior) / 2)
        if (count := compute_effective_count(result.probabilities)) >= min_count:
            return ""
        return (
            f"would rest on {count:.1f} effective scenarios; at least {min_count:.3g} are required"
        )

    def validate_event_counts(self) -> None:
        """Raise InputError for an event with too few scenarios, unless its view is a met bound."""
        scenarios = self.scenarios
        is_possible = scenarios.probabilities > 0
        min_count = MIN_EVENT_SCENARIO_COUNT if scenarios.is_generated else 1
        for index, statement in enumerate(self.statements):
            gap = statement.value - self.prior.figures[index]
            is_met = statement.bound * gap <= _SLACK_TOLERANCE if statement.bound else not gap
            count = int(np.count_nonzero(self.rows[index][is_possible]))
            if count < min_count and not is_met:
                raise self._build_count_error(index, count, min_count)

    def _build_count_error(self, index: int, count: int, min_count: int) -> InputError:
        scenarios, statement = self.scenarios, self.statements[index]
        returns = self.pick_returns[scenarios.probabilities > 0, self._pick_indices[index]]
        moves, scenario_count = np.sort(statement.direction * returns), len(scenarios.returns)
        message = Message(
            f"the event occurs in {count:,} of the {scenario_count:,} scenarios of a "
            f"{scenarios.period}; at least {min_count} must have it. "
        )
        # Whole percentage points, or hundredths of one for a short period or a low volatility.
        max_move = moves[-min_count] if len(moves) >= min_count else 0.0
        resolution = 0.01 if max_move > 0.05 else 0.0001
        threshold = round((np.ceil(max_move / resolution) - 1) * resolution, 4)
        remedy = (
            f"Change {format_setting(statement.threshold)} to {format_setting(threshold)} or less"
            if threshold >= 0
            else "Remove the view"
        )
        if count and scenarios.is_generated:
            required_count = _SCENARIO_COUNT_MARGIN * min_count * scenario_count / count
            setting = Setting("scenario_count", int(float(f"{required_count:.2g}")))
            message = Message(message, t"{remedy}, or set the market's {setting}.")
        else:
            message = Message(message, f"{remedy}.")
        return InputError(message, Location(view=self.requests[index].label))


def stack_unique_picks(requests: list[RiskRequest]) -> tuple[FloatArray, list[list[int]]]:
    """Return the distinct picks as rows, and the row indices of each request's picks."""
    rows: dict[bytes, int] = {}
    indices = [
        [rows.setdefault(pick.tobytes(), len(rows)) for pick in request.risk.picks]
        for request in requests
    ]
    return np.array([np.frombuffer(row) for row in rows]), indices

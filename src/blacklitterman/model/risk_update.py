"""The change that views on risk make to the posterior of the views on returns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from blacklitterman.errors import InputError
from blacklitterman.formatting.phrases import format_list
from blacklitterman.model.risk_stages import CovarianceStage, RiskRequest, TailStage
from blacklitterman.model.scenarios import Scenarios, ScenarioSource
from blacklitterman.model.views.base import CompiledView
from blacklitterman.numerics.blas_threads import single_threaded_blas
from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.covariance_update import MomentUpdate, PickBasis
from blacklitterman.numerics.entropy_pooling import PoolingSolution, split_mean_change
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.scenario_generation import compute_weighted_moments
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.validation import size_limits
from blacklitterman.validation.size_limits import validate_size


@dataclass(frozen=True, eq=False)
class RiskUpdate:
    """The annual moments after `steps`, which apply in order."""

    mean: FloatArray
    covariance: Covariance
    steps: tuple[MomentUpdate, ...] = ()
    splitters: tuple[Callable[[FloatArray], Iterator[tuple[int, FloatArray]]], ...] = ()
    """For each step, the split by view index of its change in covariance times some weights."""
    active_view_indices: frozenset[int] = frozenset()
    mean_shifts: dict[int, FloatArray] = field(default_factory=dict)
    """By the index of each tail view, its part of the change in the mean."""
    scenarios: Scenarios | None = None
    """The reweighted scenarios, if a tail view has an effect."""
    prior_probabilities: FloatArray | None = None

    def split_mean_shift(self, view_count: int) -> FloatArray:
        """Return asset × view: each view's part of the change in the mean."""
        shifts = np.zeros((len(self.mean), view_count))
        for view_index, shift in self.mean_shifts.items():
            shifts[:, view_index] = shift
        return shifts

    def split_alphas(
        self, view_count: int, weights: FloatArray, risk_aversion: float
    ) -> FloatArray:
        """Return asset × view: each view's part of the change in marginal utility at `weights`."""
        alphas = self.split_mean_shift(view_count)
        for splitter in self.splitters:
            for view_index, part in splitter(weights):
                alphas[:, view_index] -= risk_aversion * part
        return alphas


@single_threaded_blas
def apply_risk_views(
    views: Sequence[CompiledView], labels: Sequence[str], mean: FloatArray, source: ScenarioSource
) -> RiskUpdate | None:
    """Return the update of `mean` and the market's covariance, or None if no view has an effect."""
    requests = [
        RiskRequest(index, labels[index], view.risk, view.confidence)
        for index, view in enumerate(views)
        if view.risk and view.confidence
    ]
    remedy = "State them on groups, or give the covariance itself."
    validate_size(len(requests), size_limits.MAX_RISK_VIEW_COUNT, "views on risk", remedy, "views")
    update = RiskUpdate(mean, source.covariance)
    if moment_requests := [request for request in requests if not request.risk.is_tail]:
        solution, _, active_indices = CovarianceStage(
            moment_requests, update.covariance
        ).solve_requests()
        if active_indices:
            update = RiskUpdate(
                mean,
                solution.update.update_covariance(update.covariance),
                (solution.update,),
                (solution.split_covariance_change,),
                frozenset(moment_requests[index].view_index for index in active_indices),
            )
    if tail_requests := [request for request in requests if request.risk.is_tail]:
        update = _apply_tail_views(update, tail_requests, source)
    return update if update.steps else None


def _apply_tail_views(
    update: RiskUpdate, requests: list[RiskRequest], source: ScenarioSource
) -> RiskUpdate:
    """Take the picks' moments from the reweighted scenarios, and move the rest by regression."""
    cell_count, limit = len(requests) * source.scenario_count, size_limits.MAX_SCENARIO_CELL_COUNT
    validate_size(cell_count, limit, "tail views × scenarios", "Use fewer of either.", "views")
    scenarios = source.build_scenarios(update.mean, update.covariance)
    stage = TailStage(requests, scenarios)
    stage.validate_event_counts()
    solution, _, active_indices = stage.solve_requests()
    if not active_indices:
        return update
    # The pick of a view that has no effect follows by regression, like any other portfolio.
    active_picks = np.vstack([requests[index].risk.picks for index in active_indices])
    basis = PickBasis.from_picks(update.covariance, active_picks)
    coordinates, periods_per_year = scenarios.returns @ basis.D, scenarios.periods_per_year
    prior_mean, prior_covariance = compute_weighted_moments(coordinates, scenarios.probabilities)
    mean, covariance = compute_weighted_moments(coordinates, solution.probabilities)
    step = MomentUpdate(
        basis,
        np.eye(len(mean)) + periods_per_year * (covariance - prior_covariance),
        periods_per_year * (mean - prior_mean),
    )
    if step.is_degenerate:
        labels = format_list(repr(requests[index].label) for index in active_indices)
        raise InputError(
            f"{labels} would leave a portfolio with almost no risk. Set a confidence below 100%.",
            "views",
        )
    shifts = split_mean_change(scenarios.probabilities, solution, stage.rows, coordinates)
    mean_shifts = {
        requests[index].view_index: basis.L @ (periods_per_year * shifts[index])
        for index in active_indices
    }
    return RiskUpdate(
        update.mean + basis.L @ step.shift,
        step.update_covariance(update.covariance),
        (*update.steps, step),
        (*update.splitters, partial(_split_covariance_change, stage, solution, basis)),
        update.active_view_indices.union(mean_shifts),
        mean_shifts,
        replace(scenarios, probabilities=make_read_only(solution.probabilities)),
        scenarios.probabilities,
    )


def _split_covariance_change(
    stage: TailStage, solution: PoolingSolution, basis: PickBasis, weights: FloatArray
) -> Iterator[tuple[int, FloatArray]]:
    """Yield each tail view's index, with its part of the change in covariance times `weights`."""
    scenarios, exposures = stage.scenarios, weights @ basis.L
    deviations = scenarios.returns @ basis.D
    deviations -= scenarios.probabilities @ deviations
    shifts, moments = (
        split_mean_change(scenarios.probabilities, solution, stage.rows, values)
        for values in (deviations, deviations * (deviations @ exposures)[:, None])
    )
    changes = scenarios.periods_per_year * (moments - shifts * (shifts.sum(axis=0) @ exposures))
    for request, change in zip(stage.requests, changes, strict=True):
        yield request.view_index, basis.L @ change

"""The split of the change between two portfolios, as Shapley values over re-solves.

The inputs can be exchanged only on the assets that both portfolios have. So the change is a path:
drop the views that need a leaving asset, remove those assets, exchange the inputs, add the entering
assets, and add the views that need them. The second and fourth steps are the cause "universe".
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from blacklitterman.analysis.counterfactuals import (
    CounterfactualSolver,
    relax_constraints,
    solve_with_relaxation,
)
from blacklitterman.analysis.market_variants import NEW, OLD, MarketVariants, are_close
from blacklitterman.analysis.shapley import ShapleyValues, compute_shapley_values
from blacklitterman.analysis.view_attribution import get_solve_budget
from blacklitterman.analysis.view_matching import ViewPair, match_views
from blacklitterman.errors import Error, InfeasibleError
from blacklitterman.model.inference import blend
from blacklitterman.numerics.blas_threads import single_threaded_numpy_blas
from blacklitterman.numerics.linalg import make_read_only
from blacklitterman.numerics.typing import FloatArray
from blacklitterman.optimization.constraints.base import AssetSubset
from blacklitterman.optimization.mandate import Mandate, requires_holdings, restrict_mandate
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.validation.scalars import ParsedRate

BENCHMARK, RISK_MODEL, MANDATE, HOLDINGS = (
    "benchmark",
    "risk model and prior",
    "mandate",
    "holdings",
)
GROUPS, UNIVERSE, VIEW, OTHER_VIEWS = "groups", "universe", "view", "other views"
# A smaller contribution is the difference between two solves of one problem.
_ROUNDING_TOLERANCE = 1e-12
# Each solve builds its problem from the start, so it costs more than one of `explain`.
_MAX_SOLVE_COUNT = 256
_UNSOLVED_NOTE = (
    "Some combinations of old and new inputs have no solution. Each counts as no change from the "
    "old portfolio, so the split is approximate. Each row still sums to its change."
)


class ChangeCause(NamedTuple):
    """One column of the split. `pair_indices` are its views, in `ChangeAttribution.view_pairs`."""

    kind: str
    pair_indices: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class ChangeAttribution:
    """Asset × cause. The assets are those of the new portfolio, and then those that left."""

    names: list[str]
    old_weights: FloatArray
    new_weights: FloatArray
    causes: list[ChangeCause]
    values: FloatArray
    standard_errors: FloatArray
    view_pairs: list[ViewPair]
    notes: tuple[str, ...]


@single_threaded_numpy_blas
def compute_change_attribution(old: Portfolio, new: Portfolio) -> ChangeAttribution:
    """Split ``new.weights - old.weights`` among the inputs that differ."""
    solver = _VariantSolver(old, new)
    universes = [item.posterior.market._core.universe for item in (old, new)]
    names = list(dict.fromkeys([*universes[NEW].names, *universes[OLD].names]))
    positions = {name: index for index, name in enumerate(names)}
    rows = [[positions[name] for name in universe.names] for universe in universes]
    shared_rows = [positions[name] for name in solver.markets.universe.names]

    view_causes = solver.build_view_causes()
    changed_kinds = solver.find_changed_kinds()
    optional_kinds = [UNIVERSE] * (len(shared_rows) < len(names))
    optional_kinds += [GROUPS] * (GROUPS in changed_kinds)
    causes = [
        *map(ChangeCause, (BENCHMARK, *optional_kinds, RISK_MODEL)),
        *view_causes,
        *map(ChangeCause, (MANDATE, HOLDINGS)),
    ]
    values, variances = np.zeros((2, len(names), len(causes)))

    def add_split(
        asset_rows: list[int], players: list[ChangeCause], split: ShapleyValues, sign: int = 1
    ) -> None:
        cells = np.ix_(asset_rows, np.array([causes.index(item) for item in players], int))
        values[cells] += sign * split.values.T
        variances[cells] += split.standard_errors.T**2

    weights, shared_weights = np.zeros((2, len(names))), []
    for side, sign in (OLD, -1), (NEW, 1):
        weights[side, rows[side]] = solver.portfolios[side]._core.weights
        players, split = solver.split_unshared_views(side, view_causes)
        add_split(rows[side], players, split, sign)
        subset = solver.markets.sides[side]
        shared_weights.append(split.baseline[subset.indices])
        if subset.is_whole:
            continue
        shared_weights[side] = solver.solve_variant(
            causes if side == NEW else [], shared_weights[side]
        )
        values[rows[side], causes.index(ChangeCause(UNIVERSE))] += sign * split.baseline
        values[shared_rows, causes.index(ChangeCause(UNIVERSE))] -= sign * shared_weights[side]

    players = [cause for cause in causes if cause.kind in changed_kinds]
    players += [cause for cause in view_causes if solver.has_shared_view(cause)]
    # With equal inputs, any difference is the solver's rounding error.
    players = players or [ChangeCause(RISK_MODEL)]
    add_split(shared_rows, players, solver.split_shared_change(players, *shared_weights))
    if UNIVERSE in optional_kinds and _get_settings(old) == _get_settings(new):
        # One mandate can restrict to two, because the sale of a leaving asset is exempt from it.
        source, target = (causes.index(ChangeCause(kind)) for kind in (MANDATE, UNIVERSE))
        values[:, target] += values[:, source]
        values[:, source] = variances[:, source] = 0.0
    values[np.abs(values) < _ROUNDING_TOLERANCE] = 0.0
    return ChangeAttribution(
        names,
        make_read_only(weights[OLD]),
        make_read_only(weights[NEW]),
        causes,
        make_read_only(values),
        make_read_only(np.sqrt(variances)),
        solver.pairs,
        tuple(solver.notes),
    )


def _uses_scenarios(portfolio: Portfolio) -> bool:
    views = portfolio.posterior._core.matrix.views
    return portfolio._core.problem.has_cvar or any(v.risk and v.risk.is_tail for v in views)


def _get_settings(portfolio: Portfolio, mandate: Mandate | None = None) -> tuple[object, ...]:
    """Return what the cause "mandate" stands for. `mandate` replaces the portfolio's own."""
    problem = portfolio._core.problem
    return (
        replace(mandate or problem.mandate, benchmark=None),
        problem.objective,
        problem.predictive,
    )


class _VariantSolver:
    """Solves on the shared assets, with each input from the old or the new portfolio."""

    def __init__(self, old: Portfolio, new: Portfolio) -> None:
        self.portfolios = old, new
        uses_scenarios = [_uses_scenarios(old), _uses_scenarios(new)]
        self.markets = MarketVariants(old.posterior.market, new.posterior.market, uses_scenarios)
        self.pairs = match_views(old.posterior, new.posterior, self.markets.get_market(*[NEW] * 3))
        self.notes: dict[str, None] = {}
        self._budget = min(map(get_solve_budget, self.portfolios))
        self._mandates = [self._restrict_mandate(side) for side in (OLD, NEW)]
        self._holdings, self._benchmarks = [], []
        for subset, portfolio in zip(self.markets.sides, self.portfolios, strict=True):
            self._holdings.append(subset.select_values(portfolio._core.problem.holdings))
            has_own = portfolio.mandate.benchmark is not None
            self._benchmarks.append(
                subset.select_weights(portfolio._core.benchmark) if has_own else None
            )

    def find_changed_kinds(self) -> set[str]:
        """Return the causes, other than views, that differ on the shared assets."""
        old_settings, new_settings = map(
            _get_settings, self.portfolios, self._mandates, strict=True
        )
        is_equal = {
            BENCHMARK: are_close(*self.markets.weights) and are_close(*self._benchmarks),
            GROUPS: self.markets.has_equal_groups(),
            RISK_MODEL: self.markets.has_equal_risk_model(),
            MANDATE: old_settings == new_settings,
            HOLDINGS: are_close(*self._holdings),
        }
        return {kind for kind, value in is_equal.items() if not value}

    def build_view_causes(self) -> list[ChangeCause]:
        """Return a cause for each view that differs, or for the largest and one for the others."""
        indices = [index for index, pair in enumerate(self.pairs) if pair.status != "unchanged"]
        if len(indices) <= (max_count := self._budget.player_count):
            return [ChangeCause(VIEW, (index,)) for index in indices]
        indices.sort(key=lambda index: -self._measure_view_change(self.pairs[index]))
        causes = [ChangeCause(VIEW, (index,)) for index in sorted(indices[: max_count - 1])]
        return [*causes, ChangeCause(OTHER_VIEWS, tuple(sorted(indices[max_count - 1 :])))]

    def has_shared_view(self, cause: ChangeCause) -> bool:
        versions = (version for index in cause.pair_indices for version in self.pairs[index])
        return any(version and version.shared_view for version in versions)

    def split_unshared_views(
        self, side: int, view_causes: list[ChangeCause]
    ) -> tuple[list[ChangeCause], ShapleyValues]:
        """Split what the views that need an unshared asset add to the portfolio of `side`."""
        portfolio = self.portfolios[side]
        positions = {label: i for i, label in enumerate(portfolio.posterior._core.labels)}
        view_indices: dict[ChangeCause, set[int]] = {}
        for cause in view_causes:
            for version in (self.pairs[index][side] for index in cause.pair_indices):
                if version and not version.shared_view:
                    view_indices.setdefault(cause, set()).add(positions[version.label])
        solver = CounterfactualSolver(portfolio)

        def solve_players(subset: frozenset[int]) -> FloatArray:
            removed = [item for i, item in enumerate(view_indices.values()) if i not in subset]
            if not removed:
                return portfolio._core.weights
            return solver.solve_subset(set(positions.values()).difference(*removed))

        split = compute_shapley_values(solve_players, len(view_indices), self._budget.solve_count)
        self.notes |= solver.notes
        return list(view_indices), split

    def split_shared_change(
        self, players: list[ChangeCause], old_weights: FloatArray, new_weights: FloatArray
    ) -> ShapleyValues:
        """Split the change between the two solutions on the shared assets."""

        def solve_players(subset: frozenset[int]) -> FloatArray:
            if len(subset) in (0, len(players)):
                return new_weights if subset else old_weights
            return self.solve_variant([players[index] for index in subset], old_weights)

        solve_count = min(self._budget.solve_count, _MAX_SOLVE_COUNT)
        split = compute_shapley_values(solve_players, len(players), solve_count)
        if not split.is_exact:
            note = (
                f"The split averages a sample of {split.permutation_count} orders of the "
                f"{len(players)} changes. Each row still sums to its change."
            )
            self.notes[note] = None
        return split

    def solve_variant(self, new_causes: Sequence[ChangeCause], fallback: FloatArray) -> FloatArray:
        """Return the weights with `new_causes` from the new portfolio, or else `fallback`."""
        with suppress(Error):
            problem = self._build_problem(new_causes)
            try:
                return solve_with_relaxation(problem, None, self._record_relaxation)
            except InfeasibleError:
                # Old holdings are often too far from a new benchmark for a turnover limit.
                problem = relax_constraints(
                    problem, self._record_relaxation, lambda item: item.requires_holdings
                )
                return solve_with_relaxation(problem, None, self._record_relaxation)
        self.notes[_UNSOLVED_NOTE] = None
        return fallback

    def _build_problem(self, new_causes: Sequence[ChangeCause]) -> AllocationProblem:
        benchmark_side, risk_side, group_side, mandate_side, holdings_side = (
            NEW if ChangeCause(kind) in new_causes else OLD
            for kind in (BENCHMARK, RISK_MODEL, GROUPS, MANDATE, HOLDINGS)
        )
        new_indices = {index for cause in new_causes for index in cause.pair_indices}
        versions = (pair[index in new_indices] for index, pair in enumerate(self.pairs))
        views = [version.shared_view for version in versions if version and version.shared_view]
        posterior = blend(self.markets.get_market(benchmark_side, risk_side, group_side), views)
        mandate, holdings = self._mandates[mandate_side], self._holdings[holdings_side]
        if holdings is None and requires_holdings(mandate):
            holdings = self._holdings[mandate_side]
        if (benchmark := self._benchmarks[benchmark_side]) is not None:
            mandate = replace(mandate, benchmark=self._label_weights(benchmark))
        problem = self.portfolios[mandate_side]._core.problem
        return AllocationProblem.from_inputs(
            posterior,
            mandate,
            problem.objective,
            None if holdings is None else self._label_weights(holdings),
            problem.predictive,
        )

    def _label_weights(self, weights: FloatArray) -> dict[str, float]:
        return dict(zip(self.markets.universe.names, map(ParsedRate, weights), strict=True))

    def _restrict_mandate(self, side: int) -> Mandate:
        """Return the mandate on the shared assets. Its own benchmark is a separate cause."""
        portfolio, subset = self.portfolios[side], self.markets.sides[side]
        mandate = replace(portfolio.mandate, benchmark=None)
        if subset.is_whole:
            return mandate
        core, holdings = (
            self.markets.get_market(*[side] * 3)._core,
            portfolio._core.problem.holdings,
        )
        proceeds = 0.0 if holdings is None else float(np.delete(holdings, subset.indices).sum())
        symbols = subset.market._core.symbols
        return restrict_mandate(
            mandate,
            AssetSubset(
                symbols, core.symbols, subset.indices, core.covariance, core.weights, proceeds
            ),
        )

    def _measure_view_change(self, pair: ViewPair) -> float:
        """Return the norm of the change in the view's tilts, alone and without constraints."""
        if any(version and not version.shared_view for version in pair):
            return np.inf
        market = self.markets.get_market(*[NEW] * 3)
        try:
            old, new = (
                blend(
                    market, [version.shared_view] if version and version.shared_view else []
                )._core.distribution.compute_optimal_tilts(
                    market.risk_aversion, market._core.weights
                )
                for version in pair
            )
        except Error:
            return np.inf
        return float(np.linalg.norm(new - old))

    def _record_relaxation(self, change: str) -> None:
        self.notes[f"Where a combination of old and new inputs has no solution, {change}."] = None

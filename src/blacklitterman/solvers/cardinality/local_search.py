"""Local search: add, drop or swap assets while that lowers the loss.

From the inverse KKT matrix of the held assets, the change in loss has a closed-form estimate for
all moves at once. The most promising moves are then solved exactly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.cardinality.selection import (
    EXCLUDED,
    Candidate,
    Evaluator,
    SelectionProblem,
    Status,
    get_row_multipliers,
    sum_gradients,
)

# The number of single moves that are solved before a selection counts as a local optimum.
_TRIAL_COUNT = 12
# Swaps are estimated for this many of the assets that are not held.
_MAX_ENTRANT_COUNT = 150
# The largest number of moves that are tried together.
_MAX_BATCH_SIZE = 16
# A weight this close to a bound or a breakpoint is on it.
_ACTIVE_TOLERANCE = 1e-9
# These keep the KKT matrix invertible with a singular covariance, and with dependent rows.
_REGULARIZATION, _ROW_COMPLIANCE = 1e-6, 1e-3
_NO_ASSET = -1


class _Move(NamedTuple):
    """The asset to drop, and the one to add with its state. Either may be `_NO_ASSET`."""

    estimate: float
    dropped_index: int
    added_index: int
    added_state: int


class LocalSearch:
    """Improves candidates, within a total of `max_solve_count` calls of `evaluate`."""

    def __init__(
        self, selection: SelectionProblem, evaluate: Evaluator, max_solve_count: int
    ) -> None:
        self._selection, self._evaluate, self._max_count = selection, evaluate, max_solve_count
        self._visited: set[bytes] = set()

    @property
    def is_exhausted(self) -> bool:
        return len(self._visited) >= self._max_count

    def select_best(self, selections: list[IntArray]) -> Candidate | None:
        """Return the best candidate of those `selections` that were not solved before."""
        best = None
        for states in selections:
            best = self._try_states(states, best) or best
        return best

    def improve(self, candidate: Candidate) -> Candidate:
        """Return a local optimum that is at least as good as `candidate`."""
        batch_size = _MAX_BATCH_SIZE
        while not self.is_exhausted:
            moves, states = _rank_moves(self._selection, candidate), candidate.states
            for batch in _propose_batches(moves, batch_size):
                neighbor = _apply_moves(states, batch)
                is_valid = np.count_nonzero(neighbor) <= self._selection.max_count
                if is_valid and (improved := self._try_states(neighbor, candidate)):
                    candidate, batch_size = improved, min(2 * len(batch), _MAX_BATCH_SIZE)
                    break
            else:
                break
        return candidate

    def perturb(self, candidate: Candidate, rng: np.random.Generator) -> Candidate | None:
        """Return the result of a few random moves among the most promising, even if it is worse."""
        moves = _rank_moves(self._selection, candidate, 8 * _TRIAL_COUNT)
        shuffled = [moves[index] for index in rng.permutation(len(moves))]
        states = _apply_moves(candidate.states, _select_disjoint(shuffled)[: rng.integers(2, 6)])
        is_valid = np.count_nonzero(states) <= self._selection.max_count
        return self._try_states(states, None) if is_valid else None

    def _try_states(self, states: IntArray, incumbent: Candidate | None) -> Candidate | None:
        if (key := states.astype(np.int8).tobytes()) in self._visited:
            return None
        self._visited.add(key)
        candidate = self._evaluate(states, incumbent)
        return candidate if candidate and candidate.is_better_than(incumbent) else None


def _apply_moves(states: IntArray, moves: list[_Move]) -> IntArray:
    # The appended entry is the target of `_NO_ASSET`.
    result = np.append(states, EXCLUDED)
    for move in moves:
        result[move.dropped_index], result[move.added_index] = EXCLUDED, move.added_state
    return result[:-1]


def _select_disjoint(moves: list[_Move]) -> list[_Move]:
    disjoint, used_indices = [], set[int]()
    for move in moves:
        indices = {move.dropped_index, move.added_index} - {_NO_ASSET}
        if used_indices.isdisjoint(indices):
            disjoint.append(move)
            used_indices |= indices
    return disjoint


def _propose_batches(moves: list[_Move], batch_size: int) -> Iterator[list[_Move]]:
    """Yield shrinking batches of disjoint moves that promise a gain, and then single moves."""
    batch = _select_disjoint([move for move in moves if move.estimate < 0])[:batch_size]
    while len(batch) > 1:
        yield batch
        batch = batch[: len(batch) // 2]
    for index, move in enumerate(moves):
        if index < _TRIAL_COUNT or move.estimate < 0:
            yield [move]


def _rank_moves(
    selection: SelectionProblem, candidate: Candidate, move_count: int = 4 * _TRIAL_COUNT
) -> list[_Move]:
    """Return the moves with the lowest estimated change in the Lagrangian, in ascending order."""
    model, states = _QuadraticModel(selection, candidate), candidate.states
    held = np.flatnonzero((states != EXCLUDED) & ~selection.is_required)
    drop_changes, drop_steps, compliances, responses = model.estimate_drops(held)
    moves = [
        _Move(change, index, _NO_ASSET, EXCLUDED)
        for change, index in sorted(zip(drop_changes.tolist(), held.tolist(), strict=True))[
            : move_count // 2
        ]
        if selection.min_size
    ]
    has_room = np.count_nonzero(states) < selection.max_count
    for side in selection.sides:
        _, changes = selection.costs.minimize_quadratic(
            model.typical_curvatures, model.gradient, model.rates, side.lower, side.upper
        )
        outside = np.flatnonzero((states == EXCLUDED) & (side.barrier == 0))
        order = np.lexsort((side.state * model.gradient[outside], changes[outside]))
        entrants = outside[order[:_MAX_ENTRANT_COUNT]]
        curvatures, couplings = model.estimate_entries(entrants, held, responses)
        # The last row drops no asset.
        slopes = model.gradient[entrants] + np.vstack(
            [drop_steps[:, None] * couplings, 0 * entrants]
        )
        curvatures = curvatures + np.vstack([compliances[:, None] * couplings**2, 0 * entrants])
        _, changes = selection.costs.take(entrants).minimize_quadratic(
            curvatures, slopes, model.rates[:, entrants], side.lower[entrants], side.upper[entrants]
        )
        changes += np.append(drop_changes, 0.0 if has_room else np.inf)[:, None]
        flat, dropped = changes.ravel(), np.append(held, _NO_ASSET)
        best = np.argpartition(flat, move_count)[:move_count] if flat.size > move_count else None
        for index in range(flat.size) if best is None else best.tolist():
            row, column = divmod(index, len(entrants))
            if flat[index] < np.inf:
                moves.append(_Move(flat[index], dropped[row], entrants[column], side.state))
    return sorted(moves)[:move_count]


class _QuadraticModel:
    """The Lagrangian near a candidate, minimized over the free weights on the active rows."""

    def __init__(self, selection: SelectionProblem, candidate: Candidate) -> None:
        self._selection, solution = selection, candidate.solution
        problem, feasible_set = selection.problem, selection.feasible_set
        self._weights = w = solution.weights
        self._lam = solution.get_scalar_multiplier(feasible_set.tracking_limit)
        self.rates = selection.get_l1_rates(solution)
        self.gradient = problem.delta * problem.H.matvec(w) - selection.linear_returns
        terms = [term for term in solution.multipliers if term is not problem.cost]
        self.gradient += sum_gradients(terms, solution)
        self._diagonal = (
            problem.delta * problem.H.diagonal + self._lam * feasible_set.Sigma.diagonal
        )
        self._scale = float(self._diagonal.mean())
        self.typical_curvatures = self._diagonal / 2 + _REGULARIZATION * self._scale
        lower, upper = selection.get_bounds(candidate.states)
        distances = np.abs(w - np.vstack([lower, upper, selection.costs.centers]))
        self._is_free = distances.min(axis=0) > _ACTIVE_TOLERANCE
        self._free = np.flatnonzero(self._is_free)
        is_active = get_row_multipliers(solution, len(feasible_set.A)) != 0
        if candidate.status == Status.VIOLATES_ROWS:
            # An entrant may pass the bound of a violated row, so inequalities only set prices.
            is_active[:] = False
        self._rows = feasible_set.A[is_active | (feasible_set.row_lower == feasible_set.row_upper)]
        size = len(self._free)
        kkt = np.diag(
            np.repeat(
                [_REGULARIZATION * self._scale, -_ROW_COMPLIANCE / self._scale],
                [size, len(self._rows)],
            )
        )
        kkt[:, :size] += self._get_coupling(self._free)
        kkt[range(size), range(size)] += self._get_impact_curvatures(self._free)
        kkt[:size, size:] = kkt[size:, :size].T
        self._inverse = np.linalg.inv(kkt)

    def estimate_drops(
        self, indices: IntArray
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return the change from dropping each asset, and its effect on an entrant.

        An entrant with coupling c gains a slope of c times the second array, and a curvature of c²
        times the third. The fourth is an argument of `estimate_entries`.
        """
        w, is_free = self._weights[indices], self._is_free[indices]
        costs, rates = self._selection.costs.take(indices), self.rates[:, indices]
        coupling = self._get_coupling(indices)
        responses = self._inverse @ coupling
        curvatures = self._diagonal[indices] - np.vecdot(coupling.T, responses.T)
        positions = np.searchsorted(self._free, indices[is_free])
        responses[:, is_free] = self._inverse[:, positions]
        curvatures[is_free] = 1 / self._inverse.diagonal()[positions]
        changes = (curvatures * w / 2 - self.gradient[indices]) * w
        changes += costs.compute_costs(0.0, rates) - costs.compute_costs(w, rates)
        # The dropped asset's impact is exact in that difference, so its curvature is removed.
        changes -= is_free * self._get_impact_curvatures(indices) * w**2 / 2
        steps = np.where(is_free, curvatures * w, -w)
        return changes, steps, np.where(is_free, curvatures, 0.0), responses

    def estimate_entries(
        self, entrants: IntArray, held: IntArray, responses: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each entrant's curvature, and its coupling with each asset of `held`."""
        coupling = self._get_coupling(entrants)
        curvatures = self._diagonal[entrants] - np.vecdot(coupling.T, coupling.T @ self._inverse)
        couplings, is_fixed = -responses.T @ coupling, ~self._is_free[held]
        if is_fixed.any():
            couplings[is_fixed] += self._get_hessian(held[is_fixed], entrants)
        return np.maximum(curvatures, _REGULARIZATION * self._scale), couplings

    def _get_impact_curvatures(self, indices: IntArray) -> FloatArray | float:
        return self._selection.costs.take(indices).compute_impact_curvatures(self._weights[indices])

    def _get_hessian(self, rows: IntArray, columns: IntArray) -> FloatArray:
        problem, Sigma = self._selection.problem, self._selection.feasible_set.Sigma
        block = problem.H.get_block(rows, columns)
        if not self._lam or Sigma is problem.H:
            return float(problem.delta + self._lam) * block
        return problem.delta * block + float(self._lam) * Sigma.get_block(rows, columns)

    def _get_coupling(self, indices: IntArray) -> FloatArray:
        return np.vstack([self._get_hessian(self._free, indices), self._rows[:, indices]])

"""CVaR in a conic program, with its scenarios added as lazy constraints."""

import numpy as np
import scipy.sparse as sp

from blacklitterman.numerics.tail_risk import TailRisk
from blacklitterman.numerics.typing import FloatArray, IntArray
from blacklitterman.solvers.conic_program import WEIGHTS, ConicProgram
from blacklitterman.solvers.cvar.band import ScenarioBand


class ConicCVaR:
    """``CVaR(w) <= limit + v``, where v is the variable at `slack_index`, or 0 if that is None.

    The constraint's row starts with loss − t for every scenario that is presumed in the tail. A
    scenario that joins the band adds the correction (loss − t)₊, or (t − loss)₊ if it is one of
    those. So a refinement only adds to the program.
    """

    def __init__(
        self, program: ConicProgram, risk: TailRisk, limit: float, slack_index: int | None
    ) -> None:
        self._program, self._risk = program, risk
        self._limit, self._slack_index = limit, slack_index
        self._band = ScenarioBand(risk, program.start)
        self._threshold_index = program.add_variables(1)
        self._band_rows: list[tuple[IntArray, slice]] = []
        tail = np.flatnonzero(self._band.is_presumed_tail)
        masses = risk.max_masses[tail]
        expression = {
            WEIGHTS: risk.compute_gradient(tail, masses)[None],
            self._threshold_index: np.array([[1 - masses.sum()]]),
        }
        if slack_index is not None:
            expression[slack_index] = -np.ones((1, 1))
        self._row = program.add_inequalities(expression, limit + risk.cash_return * masses.sum())
        self._add_scenarios(self._band.indices)
        program.refiners.append(self._refine_band)

    def read_multiplier(self, duals: FloatArray) -> FloatArray:
        """Return the multiplier of `CVaRLimit`."""
        price = float(duals[self._row][0])
        return np.append(price, price * self.read_subgradient(duals))

    def read_subgradient(self, duals: FloatArray) -> FloatArray:
        """Return the gradient of the mean loss under the tail weights that `duals` imply."""
        indices = np.concatenate([indices for indices, _ in self._band_rows])
        corrections = np.concatenate([duals[rows] for _, rows in self._band_rows])
        corrections /= max(duals[self._row][0], np.finfo(float).eps)
        is_tail = self._band.is_presumed_tail[indices]
        masses = np.where(is_tail, self._risk.max_masses[indices] - corrections, corrections)
        return self._band.compute_subgradient(indices, masses)

    def _add_scenarios(self, indices: IntArray) -> None:
        program, risk, count = self._program, self._risk, len(indices)
        signs = np.where(self._band.is_presumed_tail[indices], -1.0, 1.0)
        corrections, identity = program.add_variables(count), sp.eye_array(count)
        expression = {
            WEIGHTS: signs[:, None] * risk.compute_loss_rows(indices),
            self._threshold_index: -signs[:, None],
            corrections: -identity,
        }
        rows = program.add_inequalities(expression, signs * risk.cash_return)
        program.add_inequalities({corrections: -identity}, np.zeros(count))
        program.extend_rows(self._row, {corrections: risk.max_masses[indices][None]})
        self._band_rows.append((indices, rows))

    def _refine_band(self, variables: FloatArray | None) -> bool:
        """Add the scenarios that `variables` needs, and return whether there were any."""
        if variables is None:
            indices = self._band.double_width()
        else:
            w = variables[: self._program.asset_count]
            slack = 0.0 if self._slack_index is None else variables[self._slack_index]
            if self._risk.compute_cvar(w) <= self._limit + slack:
                return False
            indices = self._band.add_misclassified(w, variables[self._threshold_index])
        if len(indices):
            self._add_scenarios(indices)
        return bool(len(indices))

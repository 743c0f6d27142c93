"""The probabilities nearest to a prior, in relative entropy, that satisfy linear views.

Each view is a row f over the scenarios, with E_q[f] = 0 or E_q[f] ≤ 0. The dual minimizes
log Σₛ pₛ exp(−(F'λ)ₛ), and q is its normalized summand.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from blacklitterman.numerics.dual_newton import UnboundedDualError, minimize_dual
from blacklitterman.numerics.typing import BoolArray, FloatArray

# A row of A − b that is this small, relative to b, is rounding error.
_ZERO_ROW_TOLERANCE = 1e-13
# The margin, relative to the multipliers, by which a certificate of infeasibility must hold.
_CERTIFICATE_TOLERANCE = 1e-12
# The Hessian is accumulated over blocks of this many cells, which fit in the CPU cache.
_BLOCK_CELL_COUNT = 2**16
# From this many rows, a Hessian costs more than the additional steps that updating it takes.
_MIN_REUSE_ROW_COUNT = 30
# A solution is degenerate below both this effective scenario count and this share of the prior's.
_MIN_EFFECTIVE_COUNT, _MIN_EFFECTIVE_FRACTION = 10, 0.05


class PoolingSolution(NamedTuple):
    """The probabilities q, and the multipliers λ with log(q/p) = constant − A'λ."""

    probabilities: FloatArray
    multipliers: FloatArray


def compute_effective_count(probabilities: FloatArray) -> float:
    """Return 1/Σq², the number of equally probable scenarios with the same sampling error."""
    return 1 / float(probabilities @ probabilities)


def compute_min_effective_count(prior: FloatArray) -> float:
    """Return the effective scenario count below which a reweighting of `prior` is degenerate."""
    return min(_MIN_EFFECTIVE_COUNT, _MIN_EFFECTIVE_FRACTION * compute_effective_count(prior))


def pool_probabilities(
    p: FloatArray, A: Sequence[FloatArray], b: FloatArray, is_inequality: BoolArray
) -> PoolingSolution:
    """Return the solution with Aq = b, or Aq ≤ b on the inequality rows. `A` is a list of rows.

    Raise `UnboundedDualError` if there is none.
    """
    is_possible = p > 0
    if not is_possible.all():
        rows = [row[is_possible] for row in A]
        solution = pool_probabilities(p[is_possible], rows, b, is_inequality)
        probabilities = np.zeros(len(p))
        probabilities[is_possible] = solution.probabilities
        return solution._replace(probabilities=probabilities)
    F, scales = np.empty((len(b), len(p))), np.empty(len(b))
    for index, (f, row, value) in enumerate(zip(F, A, b.tolist(), strict=True)):
        np.subtract(row, value, out=f)
        scale = float((f * f) @ p) ** 0.5
        scales[index] = scale if scale > _ZERO_ROW_TOLERANCE * abs(value) else np.inf
        f *= 1 / scales[index]
    log_prior, block_size = np.log(p), max(_BLOCK_CELL_COUNT // max(len(b), 1), 256)

    def evaluate_dual(multipliers: FloatArray) -> tuple[float, FloatArray]:
        penalties = multipliers @ F
        if penalties.min() > _CERTIFICATE_TOLERANCE * np.abs(multipliers).sum():
            # Every q then has λ'E_q[f] > 0, which contradicts the views.
            raise UnboundedDualError(multipliers)
        exponents = np.subtract(log_prior, penalties, out=penalties)
        exponents -= (max_exponent := exponents.max())
        q = np.exp(exponents, out=exponents)
        q /= (total := q.sum())
        return float(max_exponent + np.log(total)), q

    def differentiate_dual(q: FloatArray) -> tuple[FloatArray, Callable[[], FloatArray]]:
        means = F @ q

        def compute_hessian() -> FloatArray:
            # The means vanish on the active rows, so this cancels no digits near the solution.
            hessian, roots = means[:, None] * -means, np.sqrt(q)
            for start in range(0, len(q), block_size):
                block = F[:, start : start + block_size] * roots[start : start + block_size]
                hessian += block @ block.T
            return hessian

        return -means, compute_hessian

    reuse_hessian = len(F) >= _MIN_REUSE_ROW_COUNT and F.size > _BLOCK_CELL_COUNT
    multipliers, q = minimize_dual(
        evaluate_dual, differentiate_dual, is_inequality, reuse_hessian=reuse_hessian
    )
    return PoolingSolution(q, multipliers / scales)


def split_mean_change(
    p: FloatArray, solution: PoolingSolution, A: FloatArray, values: FloatArray
) -> FloatArray:
    """Return view × column: each view's part of E_q[values] − E_p[values]. The parts sum to it.

    With h the logarithmic mean of p and q, q − p = h·log(q/p), which is linear in the multipliers.
    """
    # Computing log(q/p) from the multipliers keeps it exact where q is near p, or underflows.
    q, log_ratios = solution.probabilities, -solution.multipliers @ A
    index = int(q.argmax())
    log_ratios += np.log(q[index] / p[index]) - log_ratios[index]
    weights = p * exprel(np.where(p > 0, log_ratios, 0.0))
    deviations = A - (A @ weights / weights.sum())[:, None]
    return np.asarray(-solution.multipliers[:, None] * ((deviations * weights) @ values))

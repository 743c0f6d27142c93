"""The long-only portfolio in which all assets contribute equal risk."""

import numpy as np

from blacklitterman.numerics.covariance import Covariance
from blacklitterman.numerics.typing import FloatArray

# The largest relative deviation of a risk contribution from the mean. Rounding error in Σx grows
# with the condition number, so the iteration stops at the first, and accepts the second.
_TARGET_TOLERANCE, _ACCEPTED_TOLERANCE = 1e-12, 1e-7
# Newton's method takes 5 to 30 steps where a solution exists.
_MAX_STEP_COUNT = 100
# Below this Newton decrement, a full step is feasible and converges quadratically.
_FULL_STEP_DECREMENT = 0.25
# The relative residual of each Newton system.
_LINEAR_TOLERANCE = 1e-6


def compute_risk_parity_weights(Sigma: Covariance) -> FloatArray | None:
    """Return the weights, or None if a long-only portfolio is riskless, so that there are none.

    They are proportional to the minimizer of ½x'Σx − Σ log xᵢ (Spinu, 2013), where xᵢ(Σx)ᵢ = 1.
    """
    if not Sigma.diagonal.all() or not (variance := Sigma.compute_variance(Sigma.diagonal**-0.5)):
        return None
    x = np.sqrt(Sigma.size / variance / Sigma.diagonal)
    for _ in range(_MAX_STEP_COUNT):
        gradient = Sigma.matvec(x) - 1 / x
        if np.abs(x * gradient).max() <= _TARGET_TOLERANCE:
            break
        try:
            step = _solve_newton_system(Sigma, x**-2, -gradient)
        except np.linalg.LinAlgError:
            return None
        x = x + _find_step_length(Sigma, x, step, max(-float(gradient @ step), 0.0) ** 0.5) * step
    is_solved = np.abs(x * Sigma.matvec(x) - 1).max() <= _ACCEPTED_TOLERANCE
    return x / x.sum() if is_solved else None


def _solve_newton_system(Sigma: Covariance, diagonal: FloatArray, rhs: FloatArray) -> FloatArray:
    """Solve (Σ + diag(diagonal))y = rhs by conjugate gradients, without making Σ dense."""
    from scipy.sparse.linalg import LinearOperator, cg

    def multiply_hessian(y: FloatArray) -> FloatArray:
        return Sigma.matvec(y) + diagonal * y

    hessian, preconditioner = (
        LinearOperator((Sigma.size, Sigma.size), matvec=function, dtype=float)
        for function in (multiply_hessian, Sigma.build_preconditioner(diagonal))
    )
    solution, _ = cg(
        hessian, rhs, rtol=_LINEAR_TOLERANCE, maxiter=_MAX_STEP_COUNT, M=preconditioner
    )
    return np.asarray(solution)


def _find_step_length(
    Sigma: Covariance, x: FloatArray, step: FloatArray, decrement: float
) -> float:
    """Backtrack to no less than 1 / (1 + decrement), which self-concordance makes safe."""

    def evaluate_objective(y: FloatArray) -> float:
        return Sigma.compute_variance(y) / 2 - float(np.log(y).sum()) if y.min() > 0 else np.inf

    if decrement < _FULL_STEP_DECREMENT:
        return 1.0
    length, safe_length, value = 1.0, 1 / (1 + decrement), evaluate_objective(x)
    while length > safe_length:
        if evaluate_objective(x + length * step) <= value - length * decrement**2 / 4:
            return length
        length /= 2
    return safe_length

"""`optimize`: from a posterior to a portfolio."""

from blacklitterman.model.posterior import Posterior
from blacklitterman.optimization.mandate import DEFAULT_MANDATE, Mandate
from blacklitterman.optimization.objectives import Objective
from blacklitterman.optimization.portfolio import Portfolio, build_portfolio
from blacklitterman.optimization.problem import AllocationProblem
from blacklitterman.validation.labels import ByName
from blacklitterman.validation.scalars import parse_bool


def optimize(
    posterior: Posterior,
    mandate: Mandate = DEFAULT_MANDATE,
    *,
    objective: Objective | None = None,
    holdings: ByName | None = None,
    predictive: bool = False,
) -> Portfolio:
    """Return the optimal portfolio within a mandate.

    Parameters
    ----------
    posterior : Posterior
        The result of `blend`.
    mandate : Mandate, default Mandate()
        The constraints and costs. The default is long-only and fully invested.
    objective : MaxSharpe, MinVariance, MinCVaR, TargetRisk, TargetReturn or Robust, optional
        The default maximizes w'μ − (δ/2) w'Σw, less the cost of trading from `holdings`.
    holdings : Series or mapping of asset to rate, optional
        The current weights. An asset that is not listed is not held.
    predictive : bool, default False
        Whether the objective measures risk by Σ + M instead of Σ.

    Returns
    -------
    Portfolio
        Weights that passed a check of the optimality conditions.

    Raises
    ------
    InfeasibleError
        If no portfolio satisfies the mandate.
    SolverError
        If no solution passes verification.
    """
    predictive = parse_bool(predictive, "predictive")
    problem = AllocationProblem.from_inputs(posterior, mandate, objective, holdings, predictive)
    portfolio = build_portfolio(problem, problem.solve())
    if problem.has_cvar:
        # With unequal probabilities, the size of the tail depends on the weights.
        _ = portfolio._core.tail_risk
    return portfolio

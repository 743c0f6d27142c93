"""The mean-variance portfolio that a Black-Litterman portfolio is compared with."""

from blacklitterman.errors import InputError
from blacklitterman.optimization.portfolio import Portfolio, build_portfolio


def optimize_on_historical_means(portfolio: Portfolio) -> Portfolio:
    """Re-optimize under the same mandate and objective, on historical mean returns.

    The message of an `InputError` becomes the chart's caption.
    """
    problem, market = portfolio._core.problem, portfolio.posterior.market
    if market._core.historical_mean is None:
        raise InputError("the market has no history. Build it from prices, or give it mean.")
    min_cash, max_cash = problem.mandate.cash_bounds
    objective = problem.objective
    # With cash fixed, a constant shift of all returns affects only an objective that is a ratio.
    if market.risk_free is None and (min_cash != max_cash or objective._depends_on_cash_rate):
        raise InputError("it depends on what cash earns. Set the market's risk_free.")
    excess_returns = market._core.historical_mean - (market.risk_free or 0)
    return build_portfolio(problem, problem.solve(mean=excess_returns))

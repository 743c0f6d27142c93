"""CVaR as a limit and as the objective, without one variable for each scenario."""

"""Walk-forward backtests, in which each rebalance uses only data up to its date."""

"""Accounts, and the orders that rebalance an account to a portfolio."""

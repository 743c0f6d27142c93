"""Explanation and sensitivity analysis of a portfolio."""

"""Estimation of annual moments from a table of prices or returns."""

"""Mandates, objectives and portfolios."""

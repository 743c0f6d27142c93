"""Posterior draws, each optimized under the portfolio's mandate and objective."""

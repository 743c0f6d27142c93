"""Timing comparisons with peer libraries. ``make bench ARGS=--help`` lists the options."""

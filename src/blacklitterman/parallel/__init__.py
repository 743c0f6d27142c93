"""Executors and progress reporting."""

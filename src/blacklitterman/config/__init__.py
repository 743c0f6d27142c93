"""Spec files: their schema, and a loader for each table."""

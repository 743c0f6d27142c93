"""The active-set backend."""

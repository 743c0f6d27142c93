"""The stored and printed records of a run."""

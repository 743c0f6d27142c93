"""A limit on the number and the minimum size of positions: a search over convex problems."""

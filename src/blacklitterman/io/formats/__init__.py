"""Decoding of each supported file format into a grid of cells."""

"""Parsing of a grid of text cells into typed tables."""

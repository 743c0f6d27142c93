"""Parsing and validation of arguments."""

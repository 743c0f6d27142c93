"""Imputation of missing returns."""

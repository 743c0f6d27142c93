"""Editors and documentation tools can read every public signature."""

import inspect

import pytest

import blacklitterman as bl

PUBLIC_OBJECTS = {name: getattr(bl, name) for name in bl.__all__} | {
    f"charts.{name}": value
    for name, value in inspect.getmembers(bl.charts, inspect.isfunction)
    if value.__module__ == bl.charts.__name__
}


@pytest.mark.parametrize(
    "name", [name for name, value in PUBLIC_OBJECTS.items() if callable(value)]
)
def test_public_signature_has_parameters(name):
    assert inspect.signature(PUBLIC_OBJECTS[name]).parameters or name in (
        "MaxSharpe",
        "MinVariance",
    )

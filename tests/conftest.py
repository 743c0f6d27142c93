"""Fixtures and settings that all tests share."""

import os
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import blacklitterman as bl

pytest_plugins = ["tests.fixtures.browser", "tests.fixtures.executors", "tests.fixtures.run_output"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("peer") and not find_spec("cvxpy"):
        pytest.skip("cvxpy, PyPortfolioOpt and skfolio are not installed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("BL_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"BL_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real_data():
    """The folder of real prices, which vendors' rights keep out of the repository."""
    if not os.environ.get("BL_REAL_DATA"):
        pytest.skip("BL_REAL_DATA does not name a folder of real prices")
    return Path(os.environ["BL_REAL_DATA"])


@pytest.fixture
def covariance():
    rows = [[0.04, 0.012, 0.002], [0.012, 0.0225, 0.003], [0.002, 0.003, 0.01]]
    return pd.DataFrame(rows, index=list("ABC"), columns=list("ABC"))


@pytest.fixture
def market(covariance):
    """Three assets, with equilibrium returns of 6%, 3.3375% and 0.975%."""
    return bl.Market(covariance, {"A": 0.5, "B": 0.3, "C": 0.2}, risk_free=0, risk_aversion=2.5)

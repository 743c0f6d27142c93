"""The [market] keys for assumptions, priors and cash rates."""

import numpy as np
import pytest

import blacklitterman as bl
from blacklitterman.config.checker import check_spec_file

FILES = {
    "cma.csv": "Asset,Expected return,Volatility\nStocks,7%,16%\nBonds,4%,5%\nGold,3%,18%\n",
    "matrix.csv": ",Stocks,Bonds,Gold\nStocks,1,,\nBonds,0.1,1,\nGold,0,0.3,1\n",
    "3m.csv": "Date,Rate\n2024-01-31,0.5\n2024-02-29,0.75\n",
    "own.csv": "Asset,Expected return\nBonds,3%\nStocks,8%\n",
}
MARKET = """[market]
assumptions = "cma.csv"
correlations = "matrix.csv"
weights = { stocks = 60, bonds = 40 }
"""


def write_spec(directory, text):
    for name, content in (FILES | {"spec.toml": MARKET + text}).items():
        (directory / name).write_text(content)
    return directory / "spec.toml"


def test_assumptions(tmp_path):
    path = write_spec(tmp_path, 'risk_free = "2.5%"\nassumption_confidence = "40%"')
    spec = bl.load(path)
    assert spec.market().assumed_returns.to_dict() == pytest.approx({"stocks": 0.07, "bonds": 0.04})
    assert spec.market().assumption_confidence == 0.4
    assert {file.name for file in spec.files} == {"spec.toml", "cma.csv", "matrix.csv"}
    assert not check_spec_file(path).errors


def test_files_of_prior_returns_and_cash_rates(tmp_path):
    keys = 'prior_returns = "own.csv"\nrisk_free = "3m.csv"\n'
    with pytest.raises(bl.InputError, match='risk_free_unit = "percent"'):
        bl.load(write_spec(tmp_path, keys)).market()
    spec = bl.load(write_spec(tmp_path, keys + 'risk_free_unit = "percent"'))
    np.testing.assert_allclose(spec.market().prior, [0.0725, 0.0225])
    assert {"own.csv", "3m.csv"} < {file.name for file in spec.files}

"""An oversized argument is rejected before any memory is allocated."""

import pytest

import blacklitterman as bl
from tests import simulated

CALLS = {
    "points": lambda portfolio, size: bl.frontier(portfolio.posterior, points=size),
    "draws": lambda portfolio, size: bl.sample(portfolio, size),
    "report draws": lambda portfolio, size: bl.write_report(portfolio, "r.html", draws=size),
    "confidences": lambda portfolio, size: bl.confidence_dial(portfolio, confidences=range(size)),
    "window": lambda _, size: bl.Market.from_prices(
        simulated.simulate_prices(), "equal", window=size
    ),
    "observations": lambda portfolio, size: bl.Market(
        portfolio.posterior.market.covariance, "equal", observations=size
    ),
    "workers": lambda _, size: bl.open_executor(size),
}


@pytest.mark.parametrize("size", [2 * 10**9, 10**400], ids=["billions", "beyond_float"])
@pytest.mark.parametrize("argument", CALLS)
def test_oversized_argument_is_rejected(market, tmp_path, monkeypatch, argument, size):
    monkeypatch.chdir(tmp_path)
    portfolio = bl.optimize(bl.blend(market, "A beats B by 2%"))
    with pytest.raises(bl.InputError, match="exceed the limit"):
        CALLS[argument](portfolio, size)

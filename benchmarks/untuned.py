"""One timing of every feature, on input shapes that the other benchmarks do not cover.

Run it as ``python -m benchmarks.untuned [label substring]``. It has no peers and no targets.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tomli_w

import blacklitterman as bl
from benchmarks import page, workloads
from benchmarks.__main__ import format_duration
from benchmarks.reading import run_python

DEFAULT_MANDATE = {"max_weight": 0.05, "group_active": {"sector": 0.03}}
DRAW_COUNT, STEP_COUNT = 100, 12


class Scenario(NamedTuple):
    asset_count: int = 800
    view_count: int = 20
    view_deviation: float = 0.04
    day_count: int = 1260
    specific_scale: float = 1.0
    mandate: dict = DEFAULT_MANDATE


SCENARIOS = {
    "3 assets": Scenario(3, 2, mandate={}),
    "5,000 assets": Scenario(5000),
    "No view": Scenario(view_count=0),
    "1,000 views": Scenario(view_count=1000),
    "Nearly all held": Scenario(view_deviation=0.0005),
    "Nearly none held": Scenario(view_count=200, view_deviation=0.3, mandate={}),
    "130/30, tracking error": Scenario(
        mandate={"long_only": False, "gross": 1.6, "tracking_error": 0.04, "max_active": 0.02}
    ),
    "Strongly correlated": Scenario(specific_scale=0.1),
    "50 years of history": Scenario(day_count=12_600),
}
COLUMNS = [
    *("Read, estimate", "Blend, optimize", "Explain", f"{DRAW_COUNT} draws", "Frontier", "Report"),
    *("Backtest step", "`bl run`", "Slider"),
]


def write_spec(directory: Path, scenario: Scenario) -> Path:
    """Write simulated daily prices, a universe and a spec with views. Return the spec's path."""
    simulated_market = workloads.simulate_market(
        scenario.asset_count, dense=False, specific_scale=scenario.specific_scale
    )
    returns = (
        simulated_market._core.covariance.draw_normals(np.random.default_rng(1), scenario.day_count)
        / 252**0.5
    )
    dates = pd.bdate_range(end="2024-12-31", periods=scenario.day_count, name="date")
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, simulated_market.assets)
    prices.to_csv(directory / "prices.csv", float_format="%.7g")
    universe = simulated_market.groups.assign(weight=simulated_market.weights).rename_axis("asset")
    universe.to_csv(directory / "universe.csv")
    market = bl.Market.from_prices(prices, simulated_market.weights)
    views = workloads.generate_views(market, scenario.view_count, scenario.view_deviation)
    tables = {
        "market": {"prices": "prices.csv", "universe": "universe.csv", "risk_free": "4%"},
        "views": [{"view": workloads.format_view(*view)} for view in views],
        "mandate": scenario.mandate,
    }
    (directory / "spec.toml").write_text(tomli_w.dumps(tables))
    return directory / "spec.toml"


def time_once(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_features(spec_path: Path) -> Iterator[float]:
    """Yield the time in seconds for each entry of `COLUMNS`."""
    spec = bl.load(spec_path)
    yield time_once(spec.market)
    yield time_once(spec.run)
    portfolio, market, mandate = spec.run(), spec.market(), spec.mandate()
    yield time_once(lambda: str(bl.explain(portfolio)))
    yield time_once(lambda: bl.sample(portfolio, DRAW_COUNT, seed=1, progress=False).summary())
    yield time_once(lambda: bl.frontier(portfolio.posterior, mandate))
    yield time_once(lambda: bl.write_report(portfolio, spec_path.with_name("report.html")))
    prices = bl.read_prices(spec_path.with_name("prices.csv"))
    options = {"fixed_mix": True, "groups": market.groups, "mandate": mandate, "window": "3y"}
    options["rebalance"] = prices.index[-22 * STEP_COUNT :: 22]
    yield (
        time_once(lambda: bl.backtest(prices, market.weights, spec.views(), **options)) / STEP_COUNT
    )
    yield time_once(lambda: run_python("-m", "blacklitterman", "run", spec_path))
    with page.start_server(spec_path) as connection:
        form = page.request_json(connection, "/start")["form"]
        if form["views"]:
            yield time_once(
                lambda: page.post_next_confidence(connection, form, itertools.repeat(70))
            )
        else:
            yield time_once(lambda: page.request_json(connection, "/result", form))


def main(label_filter: str = "") -> None:
    with tempfile.TemporaryDirectory() as directory:
        # Warm up the imports and the bytecode cache.
        list(time_features(write_spec(Path(directory), SCENARIOS["3 assets"])))
        print(f"| Input | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
        for label, scenario in SCENARIOS.items():
            if label_filter in label:
                print(f"| {label} |", end="")
                for elapsed_seconds in time_features(write_spec(Path(directory), scenario)):
                    print(f" {format_duration(elapsed_seconds)} |", end="", flush=True)
                print()


if __name__ == "__main__":
    main(*sys.argv[1:])

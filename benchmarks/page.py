"""The round trip of a slider request to ``bl serve``, compared with one PyPortfolioOpt solve.

Our time includes the loopback request, view parsing, the posterior, the solve, the explanation, all
text, tables and chart specifications, and response parsing. It excludes browser rendering. The peer
receives the posterior returns and only solves.
"""

import http.client
import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import tomli_w

import blacklitterman as bl
from benchmarks import workloads
from benchmarks.harness import Benchmark

ASSET_COUNT = 100
# The peer's solver returns weights within about this distance of the optimum.
PEER_WEIGHT_TOLERANCE = 1e-3


class PageConnection(http.client.HTTPConnection):
    """A connection to ``bl serve``, with the token that starts each path."""

    def __init__(self, address: str, token: str) -> None:
        super().__init__(address)
        self.token = token


def write_spec(directory: Path, market: bl.Market, mandate: dict) -> Path:
    market.covariance.to_csv(directory / "covariance.csv")
    market.groups.assign(weight=market.weights).rename_axis("asset").to_csv(
        directory / "universe.csv"
    )
    views = workloads.generate_views(market, len(market.assets) // 10)
    tables = {
        "market": {"covariance": "covariance.csv", "universe": "universe.csv", "risk_free": "4%"},
        "views": [{"view": workloads.format_view(*view)} for view in views],
        "mandate": mandate,
    }
    (directory / "spec.toml").write_text(tomli_w.dumps(tables))
    return directory / "spec.toml"


@contextmanager
def start_server(spec_path: Path) -> Iterator[PageConnection]:
    command = [sys.executable, "-m", "blacklitterman", "serve", str(spec_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, token = re.search(r"http://(.+)/(.+)/", process.stdout.readline()).groups()
            with closing(PageConnection(address, token)) as connection:
                yield connection
        finally:
            process.terminate()


def request_json(connection: PageConnection, path: str, form: dict | None = None) -> dict:
    connection.request(
        "POST" if form else "GET", f"/{connection.token}{path}", form and json.dumps(form).encode()
    )
    return json.loads(connection.getresponse().read())


def post_next_confidence(
    connection: PageConnection, form: dict, confidence_levels: Iterator[int]
) -> dict:
    form["views"][0]["level"] = f"{next(confidence_levels)}%"
    return request_json(connection, "/result", form)


def run_pypfopt(mu, covariance, market: bl.Market, mandate: dict) -> dict:
    from pypfopt import EfficientFrontier

    frontier = EfficientFrontier(mu, covariance, (0, mandate.get("max_weight", 1)))
    if "group_active" in mandate:
        sectors, max_active_weight = market.groups["sector"], mandate["group_active"]["sector"]
        sector_weights = market.weights.groupby(sectors).sum()
        frontier.add_sector_constraints(
            dict(sectors),
            dict(sector_weights - max_active_weight),
            dict(sector_weights + max_active_weight),
        )
    return frontier.max_quadratic_utility(market.risk_aversion)


def check_outputs(connection: PageConnection, form: dict, _, peer_weights: dict) -> bool:
    """Return whether the page's weights match the peer's at the spec's confidence of 50%."""
    result = post_next_confidence(connection, form, iter([50]))
    bars = result["panels"]["allocation"]["drawings"][0]["data"][1]
    plotted_weights = zip(bars["hovertext"], bars["x"], strict=True)
    return (
        max(abs(peer_weights[name] - w) for name, w in plotted_weights if name in peer_weights)
        < PEER_WEIGHT_TOLERANCE
    )


def generate_rows() -> Iterator[Benchmark]:
    market = workloads.build_market(ASSET_COUNT)
    mandates = {
        "long-only": {},
        "name caps and sector limits": workloads.build_long_only_options(market),
    }
    for name, mandate in mandates.items():
        with tempfile.TemporaryDirectory() as directory:
            spec_path = write_spec(Path(directory), market, mandate)
            mu = bl.load(spec_path).posterior().excess_returns
            with start_server(spec_path) as connection:
                form = request_json(connection, "/start")["form"]
                yield Benchmark(
                    f"A slider's round trip to the server, {name}",
                    ASSET_COUNT,
                    partial(post_next_confidence, connection, form, itertools.cycle(range(1, 100))),
                    {
                        "PyPortfolioOpt": partial(
                            run_pypfopt, mu, market.covariance, market, mandate
                        )
                    },
                    1,
                    partial(check_outputs, connection, form),
                )

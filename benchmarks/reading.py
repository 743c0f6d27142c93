"""File reading, and a cold start of ``bl run``."""

import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import blacklitterman as bl
from benchmarks.harness import Benchmark, BenchmarkResult, get_real_data_directory, time_interleaved

EXAMPLE_SPEC_PATH = Path(__file__).parents[1] / "examples/sector_etfs.toml"
BYTECODE_DIRECTORY = Path(__file__).parents[1] / ".cache/bytecode"
# Scaling counts as linear if 10 times the rows cost at most 13 times as much.
MAX_SCALING_RATIO = 1.3
# Detecting the layout and checking each cell may cost this multiple of a bare pandas call.
MAX_SLOWDOWN = 1.5
PEAK_MEMORY_SCRIPT = """
import re, sys, pathlib
import blacklitterman as bl
def read_peak_memory():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
bl.read_prices(sys.argv[1])
before = read_peak_memory()
bl.read_prices(sys.argv[2])
print(read_peak_memory() - before)
"""


def run_python(*arguments: object) -> str:
    # Enable the bytecode cache regardless of the environment, as an installed package has one.
    cache_variables = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(BYTECODE_DIRECTORY),
    }
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | cache_variables
    )
    return process.stdout


def measure_cold_start() -> BenchmarkResult:
    commands = (("-m", "blacklitterman", "run", EXAMPLE_SPEC_PATH), ("-c", "import pypfopt"))
    # Interleave the commands so that machine load affects both. The first round writes bytecode.
    round_seconds = [
        [timeit.timeit(partial(run_python, *command), number=1) for command in commands]
        for _ in range(6)
    ]
    our_seconds, peer_seconds = np.median(round_seconds[1:], axis=0)
    output = run_python("-m", "blacklitterman", "run", EXAMPLE_SPEC_PATH, "--json")
    weights = json.loads(output)["weights"]
    is_correct = np.allclose(list(weights.values()), bl.load(EXAMPLE_SPEC_PATH).run().weights)
    return BenchmarkResult(
        "A whole cold `bl run`", 10, our_seconds, "`import pypfopt`", peer_seconds, 1, is_correct
    )


def measure_read_scaling(
    directory: Path, asset_count: int = 500, row_count: int = 1000
) -> BenchmarkResult:
    returns = np.random.default_rng(0).normal(0, 0.01, (10 * row_count, asset_count))
    dates = pd.bdate_range("1985-01-01", periods=10 * row_count, name="Date")
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates).add_prefix("S").round(6)
    warmup_path, small_path, large_path = paths = [
        directory / f"{size}.csv" for size in (3, row_count, 10 * row_count)
    ]
    for path in paths:
        prices[: int(path.stem)].to_csv(path)
    readers = {path.name: partial(bl.read_prices, path) for path in (small_path, large_path)}
    (small_seconds, _), (large_seconds, parsed_prices) = time_interleaved(readers).values()
    note = ""
    if sys.platform == "linux":
        small_memory, large_memory = (
            int(run_python("-c", PEAK_MEMORY_SCRIPT, warmup_path, path))
            for path in (small_path, large_path)
        )
        note = f"{large_memory / small_memory:.1f}× the memory"
        if large_memory > 10 * MAX_SCALING_RATIO * small_memory:
            note += " (**missed**)"
    label = f"Reading {10 * row_count:,} rows of prices"
    peer_name = f"10 × our time on {row_count:,}"
    return BenchmarkResult(
        label,
        asset_count,
        large_seconds,
        peer_name,
        10 * small_seconds,
        1 / MAX_SCALING_RATIO,
        np.allclose(parsed_prices, prices),
        note,
    )


def measure_holdings_scaling(directory: Path, account_count: int = 100) -> BenchmarkResult:
    asset_count = 20
    paths = [directory / f"{count}.csv" for count in (account_count, 10 * account_count)]
    for path in paths:
        rows = itertools.product(range(int(path.stem)), range(asset_count))
        lines = (f"X{account},S{asset},10,$5.50,$55.00\n" for account, asset in rows)
        path.write_text("Account,Symbol,Quantity,Price,Value\n" + "".join(lines))
    readers = {path.name: partial(bl.read_accounts, path) for path in paths}
    (small_seconds, _), (large_seconds, accounts) = time_interleaved(readers).values()
    return BenchmarkResult(
        f"Reading {10 * account_count:,} accounts",
        asset_count,
        large_seconds,
        f"10 × our time on {account_count:,}",
        10 * small_seconds,
        1 / MAX_SCALING_RATIO,
        [account.value for account in accounts.values()] == [55 * asset_count] * 10 * account_count,
    )


def generate_format_benchmarks(prices: pd.DataFrame, directory: Path) -> Iterator[Benchmark]:
    """Yield a comparison for each format, with pandas given the options that the file needs."""
    read_csv = partial(pd.read_csv, index_col=0, parse_dates=True)
    formats = {
        "Parquet": (prices.to_parquet, "read_parquet", pd.read_parquet),
        "quoted CSV": (partial(prices.to_csv, quoting=csv.QUOTE_ALL), "read_csv", read_csv),
        "decimal-comma CSV": (
            partial(prices.to_csv, sep=";", decimal=","),
            "read_csv",
            partial(read_csv, sep=";", decimal=","),
        ),
    }
    for name, (write, peer_name, read) in formats.items():
        write(path := directory / name)
        yield Benchmark(
            f"Reading real prices as {name}",
            prices.shape[1],
            partial(bl.read_prices, path),
            {f"bare `pandas.{peer_name}`": partial(read, path)},
            1 / MAX_SLOWDOWN,
            partial(np.allclose, equal_nan=True),
        )


def generate_rows() -> Iterator[Benchmark | BenchmarkResult]:
    yield measure_cold_start()
    if directory := get_real_data_directory():
        path = directory / "us1500_prices.csv.gz"
        yield Benchmark(
            "Reading real prices, with every check",
            1500,
            lambda: bl.read_prices(path),
            {"bare `pandas.read_csv`": lambda: pd.read_csv(path)},
            1 / MAX_SLOWDOWN,
            lambda our_prices, peer_prices: np.allclose(
                our_prices, peer_prices.iloc[:, 1:], equal_nan=True
            ),
        )
    with tempfile.TemporaryDirectory() as temporary_directory:
        if directory:
            prices = pd.read_csv(path, index_col=0, parse_dates=True).copy()
            yield from generate_format_benchmarks(prices, Path(temporary_directory))
        yield measure_read_scaling(Path(temporary_directory))
        yield measure_holdings_scaling(Path(temporary_directory))

"""Benchmark records and timing.

A module of this package is run if it defines ``generate_rows()``, which yields `Benchmark` or
`BenchmarkResult` objects.
"""

import gc
import math
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The best of several rounds is reported, to exclude interference from other processes.
ROUND_COUNT = 5
# A fast call is repeated for at least this long in each round, to get a stable median.
MIN_ROUND_SECONDS = 0.15
# A function that has run for this long in total is skipped in the remaining rounds.
TIME_BUDGET_SECONDS = 3.0


@dataclass(frozen=True)
class BenchmarkResult:
    """The times for one workload. `target_speedup` applies to `peer_seconds` / `our_seconds`."""

    label: str
    asset_count: int
    our_seconds: float
    peer_name: str
    peer_seconds: float
    target_speedup: float
    is_correct: bool = True
    note: str = ""

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.our_seconds

    @property
    def meets_target(self) -> bool:
        return self.is_correct and self.speedup >= self.target_speedup


@dataclass(frozen=True)
class Benchmark:
    """A comparison of `run_ours` with the fastest of `peers`.

    ``check_outputs(our_output, peer_output)`` returns whether our output is at least as good.
    `unit_counts` maps a peer's name or "ours" to the draws or steps per call (default 1).
    """

    label: str
    asset_count: int
    run_ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    target_speedup: float
    check_outputs: Callable[[Any, Any], bool]
    unit_counts: Mapping[str, float] | None = None

    def run(self) -> BenchmarkResult:
        unit_counts = self.unit_counts or {}
        measurements = time_interleaved({"ours": self.run_ours, **self.peers})
        times = {
            name: seconds / unit_counts.get(name, 1) for name, (seconds, _) in measurements.items()
        }
        is_correct = all(
            self.check_outputs(measurements["ours"][1], measurements[name][1])
            for name in self.peers
        )
        fastest_peer = min(self.peers, key=times.__getitem__)
        return BenchmarkResult(
            self.label,
            self.asset_count,
            times["ours"],
            fastest_peer,
            times[fastest_peer],
            self.target_speedup,
            is_correct,
        )


def time_interleaved(functions: Mapping[str, Callable[[], Any]]) -> dict[str, tuple[float, Any]]:
    """Return each function's lowest per-round median time in seconds, and its output.

    A shared machine can run at half speed for several seconds, so the rounds are interleaved.
    """
    measurements: dict[str, tuple[float, Any]] = {}
    elapsed_seconds = dict.fromkeys(functions, 0.0)
    for _ in range(ROUND_COUNT):
        for name, function in functions.items():
            if elapsed_seconds[name] < TIME_BUDGET_SECONDS:
                times, output = _time_round(function)
                elapsed_seconds[name] += sum(times)
                best_seconds = measurements[name][0] if name in measurements else math.inf
                measurements[name] = min(statistics.median(times), best_seconds), output
    return measurements


def time_function(function: Callable[[], Any]) -> tuple[float, Any]:
    """Return the time in seconds and the output of one function, as `time_interleaved` does."""
    return time_interleaved({"": function})[""]


def _time_round(function: Callable[[], Any]) -> tuple[list[float], Any]:
    gc.collect()
    # Wait for the BLAS threads of the previous function to stop busy-waiting.
    time.sleep(0.15)
    times: list[float] = []
    while sum(times) < MIN_ROUND_SECONDS:
        start = time.perf_counter()
        output = function()
        times.append(time.perf_counter() - start)
    return times, output


def get_real_data_directory() -> Path | None:
    """Return the directory of real prices from BL_REAL_DATA, or None if it is not set."""
    directory = os.environ.get("BL_REAL_DATA")
    return Path(directory) if directory else None

"""Run the benchmarks, and print a Markdown table."""

import argparse
import importlib
import pkgutil
import warnings
from pathlib import Path

from benchmarks.harness import Benchmark, BenchmarkResult, get_real_data_directory


def format_duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def format_row(result: BenchmarkResult) -> str:
    verdict = (
        "met"
        if result.meets_target
        else "**missed**"
        if result.is_correct
        else "**answers differ**"
    )
    cells = [
        result.label,
        f"{result.asset_count:,}",
        format_duration(result.our_seconds),
        result.peer_name,
        format_duration(result.peer_seconds),
        f"{result.speedup:,.{0 if result.speedup >= 20 else 1 if result.speedup >= 2 else 2}f}×",
        f"{result.target_speedup:,.3g}×"
        if result.target_speedup < 1000
        else f"{result.target_speedup:,.0f}×",
        "; ".join(filter(None, [verdict, result.note])),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    module_names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("modules", nargs="*", help="the modules to run; default: all")
    parser.add_argument(
        "--only", default="", help="run only the rows whose label contains this text"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if get_real_data_directory() is None:
        print("BL_REAL_DATA is not set, so simulated prices are used.\n")
    print("| Job | Assets | Ours | Fastest peer | Its time | Ratio | Target | Verdict |")
    print("|---|--:|--:|---|--:|--:|--:|---|")
    for name in arguments.modules or [name for name in module_names if not name.startswith("_")]:
        for row in getattr(importlib.import_module(f"benchmarks.{name}"), "generate_rows", list)():
            if arguments.only in row.label:
                print(format_row(row.run() if isinstance(row, Benchmark) else row), flush=True)


if __name__ == "__main__":
    main()

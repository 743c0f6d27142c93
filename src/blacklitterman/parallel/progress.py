"""A progress line on standard error for long runs."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# A run shorter than this prints nothing.
_PROGRESS_DELAY_SECONDS = 2.0
# A terminal overwrites the line, but a log file stores every update, so it is updated less often.
_TERMINAL_INTERVAL_SECONDS, _LOG_INTERVAL_SECONDS = 0.2, 5.0


@contextmanager
def track_progress(label: str, total: int, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yield a callback that takes the number of completed items out of `total`.

    `label` labels the line. Nothing is printed if `enabled` is false, or in the first two seconds.
    """
    start_time = time.monotonic()
    next_update_time, line_width = start_time + _PROGRESS_DELAY_SECONDS, 0

    def report_progress(completed_count: int) -> None:
        nonlocal next_update_time, line_width
        if not enabled or (now := time.monotonic()) < next_update_time or completed_count == total:
            return
        remaining_seconds = (now - start_time) * (total / completed_count - 1)
        line = f"{label}: {completed_count:,} of {total:,}, about {remaining_seconds:,.0f} s left"
        next_update_time = now + (
            _TERMINAL_INTERVAL_SECONDS
            if sys.stderr and sys.stderr.isatty()
            else _LOG_INTERVAL_SECONDS
        )
        line_width = max(line_width, len(line))
        _write_progress(f"\r{line:{line_width}}")

    try:
        yield report_progress
    finally:
        if line_width:
            _write_progress(f"\r{'':{line_width}}\r")


def _write_progress(text: str) -> None:
    # A full or closed standard error must not end the computation.
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)

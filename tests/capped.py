"""Evaluation of expressions in a subprocess with memory and CPU time limits."""

import subprocess
import sys

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads its memory use from /proc")

_RUNNER_SCRIPT = """
import resource, sys
from blacklitterman.errors import InputError

with open("/proc/self/statm") as statm_file:
    used_bytes = int(statm_file.read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for job in sys.argv[1:]:
    try:
        eval(job)
    except InputError as error:
        print(error)
"""


def collect_error_messages(setup, jobs):
    """Return the InputError message of each expression in `jobs`.

    `setup` runs before the limits.
    """
    command = [sys.executable, "-c", setup + _RUNNER_SCRIPT, *jobs]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()

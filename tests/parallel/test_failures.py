"""A killed parent process, and a Dask cluster that fails during a job."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from blacklitterman.errors import Error
from blacklitterman.parallel import executors
from blacklitterman.parallel.executors import map_shared, open_executor

SLEEPING_JOB = """
import time
from blacklitterman.parallel.executors import map_shared, open_executor

def sleep_in_worker(seconds, item):
    print(item, flush=True)
    time.sleep(seconds)

if __name__ == "__main__":
    with open_executor(2) as executor:
        list(map_shared(sleep_in_worker, 600, range(2), executor))
"""


def exit_worker(*_):
    os._exit(1)


def mark_and_sleep(marker_path, _):
    marker_path.touch()
    time.sleep(600)


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL", "SIGINT"])
def test_workers_exit_with_their_parent(tmp_path, signal_name):
    (tmp_path / "job.py").write_text(SLEEPING_JOB)
    with subprocess.Popen(
        [sys.executable, tmp_path / "job.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline()
            process.send_signal(getattr(signal, signal_name))
            # The pipe reaches its end only when every worker has exited.
            process.communicate(timeout=60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert not list(tmp_path.glob("blacklitterman-*"))


def test_worker_count_is_capped_on_windows(monkeypatch):
    monkeypatch.setattr(executors, "RestartableProcessPool", int)
    monkeypatch.setattr(sys, "platform", "win32")
    assert open_executor(100) == 61


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 1},
        memory_limit=None,
    ) as local_cluster:
        yield local_cluster


def run_job_with_failure(executor, marker_path, cause_failure):
    def wait_and_fail():
        while not marker_path.exists():
            time.sleep(0.05)
        cause_failure()

    threading.Thread(target=wait_and_fail, daemon=True).start()
    list(map_shared(mark_and_sleep, marker_path, range(2), executor))


def test_task_that_kills_workers_is_reported(cluster):
    with (
        pytest.raises(Error, match="killed 2 Dask workers"),
        open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        list(map_shared(exit_worker, None, [0], executor))


def test_executor_of_a_dask_client_is_monitored_too(cluster):
    with cluster.get_client() as client, pytest.raises(Error, match="killed 2 Dask workers"):
        list(map_shared(exit_worker, None, [0], client.get_executor()))


def test_lost_scheduler_is_reported(cluster, tmp_path):
    with (
        pytest.raises(Error, match="scheduler was lost"),
        open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        run_job_with_failure(executor, tmp_path / "started", cluster.close)


def test_cluster_without_workers_times_out(cluster, tmp_path, monkeypatch):
    with (  # noqa: PT012
        pytest.raises(Error, match="no workers for 1 seconds"),
        open_executor(scheduler=cluster.scheduler_address) as executor,
    ):
        monkeypatch.setattr("blacklitterman.parallel.dask._WORKER_TIMEOUT_SECONDS", 1)
        run_job_with_failure(executor, tmp_path / "started", lambda: cluster.scale(0))

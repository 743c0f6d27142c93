"""Task mapping on a process pool and on a local Dask cluster."""

import importlib.util
import os
import signal
import uuid
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

from blacklitterman.errors import Error, InputError
from blacklitterman.parallel.executors import map_shared, open_executor


class UnpickleTracker:
    """A value that gets a new `instance_id` each time it is unpickled."""

    instance_id = None

    def __getstate__(self):
        return {"packed": True}

    def __setstate__(self, state):
        self.instance_id = uuid.uuid4().hex


def compute_power(base, exponent):
    return base**exponent


def get_worker_state(tracker, _):
    thread_count = max(library["num_threads"] for library in threadpool_info())
    return os.getpid(), tracker.instance_id, thread_count


def kill_worker_once(marker_path, item):
    if item == 5 and not marker_path.exists():
        marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return item


def exit_worker(_, item):
    os._exit(1)


def raise_input_error(_, item):
    raise InputError(f"no {item}", "here")


def test_results_preserve_item_order(executor):
    assert list(map_shared(compute_power, 2, range(30), executor)) == [2**i for i in range(30)]


@pytest.mark.parametrize("executor_type", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_standard_library_executors_are_supported(executor_type):
    with executor_type(2) as pool:
        assert list(map_shared(compute_power, 3, range(5), pool)) == [1, 3, 9, 27, 81]


def test_shared_value_is_sent_once_per_worker_and_blas_threads_are_limited(executor):
    worker_states = set(map_shared(get_worker_state, UnpickleTracker(), range(40), executor))
    assert len(worker_states) == len({pid for pid, _, _ in worker_states}) <= 2
    assert os.getpid() not in {pid for pid, _, _ in worker_states}
    assert all(
        thread_count <= max(os.process_cpu_count() // 2, 1) for _, _, thread_count in worker_states
    )


def test_items_are_retried_after_worker_failure(executor, tmp_path):
    marker_path = tmp_path / "killed"
    assert list(map_shared(kill_worker_once, marker_path, range(12), executor)) == list(range(12))
    assert marker_path.exists()


def test_repeated_worker_failure_raises_error():
    with open_executor(workers=2) as pool, pytest.raises(Error, match="worker process terminated"):
        list(map_shared(exit_worker, None, range(2), pool))


def test_errors_preserve_type_and_location(executor):
    with pytest.raises(InputError, match="here: no 0"):
        list(map_shared(raise_input_error, None, range(3), executor))


@pytest.mark.parametrize("workers", [None, 1])
def test_single_worker_runs_in_process(workers):
    with open_executor(workers) as executor:
        assert executor is None


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"workers": 0}, "at least 1"),
        ({"workers": 10**6}, "exceed the limit"),
        ({"workers": 2, "scheduler": "unused"}, "mutually exclusive"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        open_executor(**options)


def test_missing_dask_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"scheduler: requires Dask.*blacklitterman\[dask\]"):
        open_executor(scheduler="unused")


def test_non_executor_is_rejected():
    with pytest.raises(InputError, match="open_executor"):
        list(map_shared(compute_power, 2, [1], 4))

"""The Dask executor. `open_executor` imports this module lazily, because Dask is optional."""

import functools
import logging
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any

import distributed
from distributed.cfexecutor import ClientExecutor
from distributed.utils import silence_logging_cmgr

from blacklitterman.errors import Error, InputError
from blacklitterman.numerics.blas_threads import single_threaded_blas
from blacklitterman.parallel.base import SharingExecutor

# A running scheduler responds promptly, but its workers may still be starting or restarting.
_SCHEDULER_TIMEOUT_SECONDS = 20
_WORKER_TIMEOUT_SECONDS = 30
# The interval between health checks of the cluster while a result is pending.
_POLL_INTERVAL_SECONDS = 1.0


class DaskExecutor(SharingExecutor):
    """A client of a running Dask scheduler. Shutting it down leaves the cluster running."""

    def __init__(self, address: str) -> None:
        untyped_distributed: Any = distributed
        try:
            self._client = untyped_distributed.Client(
                address, timeout=_SCHEDULER_TIMEOUT_SECONDS / 2, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot connect to a Dask scheduler at {address!r} ({error}). Use the address "
                "that `dask scheduler` prints.",
                "scheduler",
            ) from None
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise InputError(
                f"the cluster has no workers. Start one with: dask worker {address}", "scheduler"
            ) from None
        self._executor = self._client.get_executor(pure=False)

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        _validate_connection(self._client)
        future: Future[T] = self._executor.submit(fn, *args, **kwargs)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        # Closing the client cancels its pending tasks.
        if wait and not cancel_futures and self._client.status == "running":
            self._executor.shutdown()
        # Closing during a reconnection logs the traceback of the canceled attempt.
        with suppress(OSError), silence_logging_cmgr(logging.CRITICAL):
            self._client.close(timeout=_POLL_INTERVAL_SECONDS * 2)

    def abort_tasks(self) -> None:
        self.shutdown(cancel_futures=True)

    @contextmanager
    def share[S](self, value: S) -> Iterator[Callable[[], S]]:
        # Scattered data is lost when its worker exits. A plugin is also installed on replacement
        # workers.
        plugin_name = f"blacklitterman-{uuid.uuid4().hex}"
        register_plugin = functools.partial(
            self._client.register_plugin, _SharedValuePlugin(value), name=plugin_name
        )
        _count_workers(self._client)
        try:
            # Registering and unregistering are broadcast to all workers, and fail if one has just
            # exited or joined. Retry the registration once.
            try:
                register_plugin()
            except OSError:
                _count_workers(self._client)
                register_plugin()
            yield functools.partial(_get_shared_value, plugin_name)
        finally:
            if self._client.status == "running":
                with suppress(OSError, KeyError, ValueError):
                    self._client.sync(
                        self._client.scheduler.unregister_worker_plugin,
                        name=plugin_name,
                        callback_timeout=_SCHEDULER_TIMEOUT_SECONDS / 4,
                    )


EXECUTOR_TYPES = (DaskExecutor, ClientExecutor)


def wait_for_result[R](executor: Any, future: Future[R]) -> R:
    """Return a task's result, or raise Error if the cluster cannot produce it.

    `executor` is a `DaskExecutor`, or the result of Dask's ``Client.get_executor()``.
    """
    client, last_worker_time = executor._client, time.monotonic()
    while True:
        try:
            future.exception(_POLL_INTERVAL_SECONDS)
            break
        except CancelledError:
            _count_workers(client)
            raise Error(
                "the Dask scheduler canceled a task, because the cluster was restarted or the "
                "connection was lost. Run the job again.",
                "scheduler",
            ) from None
        except TimeoutError:
            if _count_workers(client):
                last_worker_time = time.monotonic()
        if time.monotonic() - last_worker_time > _WORKER_TIMEOUT_SECONDS:
            raise Error(
                f"the cluster has had no workers for {_WORKER_TIMEOUT_SECONDS} seconds. Start one "
                f"with: dask worker {client.scheduler.address}",
                "scheduler",
            )
    try:
        return future.result()
    except distributed.KilledWorker as error:
        raise Error(
            f"a task killed {error.allowed_failures + 1} Dask workers in turn, usually by "
            "exhausting their memory. Raise `dask worker --memory-limit`, or read their logs.",
            "scheduler",
        ) from error


def _count_workers(client: Any) -> int:
    """Return the cluster's worker count, or raise Error if the scheduler does not respond."""
    _validate_connection(client)
    try:
        return len(client.nthreads(callback_timeout=_SCHEDULER_TIMEOUT_SECONDS))
    except (OSError, RuntimeError, CancelledError) as error:
        raise _build_connection_error() from error


def _validate_connection(client: Any) -> None:
    if client.status != "running":
        raise _build_connection_error()


def _build_connection_error() -> Error:
    return Error(
        "the connection to the Dask scheduler was lost: it closed, or did not respond within "
        f"{_SCHEDULER_TIMEOUT_SECONDS} seconds. Restart `dask scheduler`, and run the job again.",
        "scheduler",
    )


class _SharedValuePlugin(distributed.WorkerPlugin):
    """Stores a value on a worker, and limits BLAS to one thread per Dask thread until teardown."""

    def __init__(self, value: object) -> None:
        self.value = value

    def setup(self, worker: distributed.Worker) -> None:
        single_threaded_blas.__enter__()

    def teardown(self, worker: distributed.Worker) -> None:
        single_threaded_blas.__exit__()


def _get_shared_value(plugin_name: str) -> Any:
    plugin: Any = distributed.get_worker().plugins[plugin_name]
    return plugin.value

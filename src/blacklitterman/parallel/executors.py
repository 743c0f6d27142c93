"""Ordered mapping of a task over items: in process, in a process pool or on a Dask cluster."""

import functools
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from blacklitterman.errors import Error, InputError
from blacklitterman.numerics.blas_threads import limit_threads
from blacklitterman.parallel.base import SharingExecutor
from blacklitterman.validation.dependencies import require_extra
from blacklitterman.validation.scalars import parse_integer
from blacklitterman.validation.size_limits import validate_size

# After this many worker failures the task itself is the likely cause, usually by exhausting memory.
_MAX_WORKER_FAILURES = 3
# More processes than one machine has cores; a larger job needs a cluster.
_MAX_WORKER_COUNT = 256
# ProcessPoolExecutor raises ValueError above this on Windows.
_MAX_WINDOWS_WORKER_COUNT = 61


def map_shared[S, I, R](
    task: Callable[[S, I], R],
    shared: S,
    items: Iterable[I],
    executor: Executor | None = None,
    *,
    max_pending_count: int | None = None,
) -> Generator[R]:
    """Yield ``task(shared, item)`` for each item, in order.

    `task` must be a pure, module-level function, because it is pickled and is retried after a
    worker failure. An executor from `open_executor` sends `shared` once per worker; any other sends
    it with each item. `max_pending_count` is the maximum number of submitted items whose results
    are unread.
    """
    if executor is None:
        yield from (task(shared, item) for item in items)
    elif isinstance(executor, SharingExecutor):
        with executor.share(shared) as get_shared:
            yield from _gather_results(
                executor,
                functools.partial(_run_task, task, get_shared),
                deque(items),
                max_pending_count,
            )
    elif isinstance(executor, Executor):
        yield from _gather_results(
            executor, functools.partial(task, shared), deque(items), max_pending_count
        )
    else:
        raise InputError(
            f"expected a concurrent.futures.Executor, not a {type(executor).__name__}. Use "
            "bl.open_executor(workers=4), or bl.open_executor(scheduler=ADDRESS) for Dask.",
            "executor",
        )


def open_executor(
    workers: int | None = None, scheduler: str | None = None
) -> AbstractContextManager[Executor | None]:
    """Open a local process pool, or connect to a Dask cluster.

    Parameters
    ----------
    workers : int, optional
        The number of local worker processes, from 1 to 256. By default, and with 1, tasks run in
        the calling process. Windows uses at most 61. Workers exit if the calling process is killed.
    scheduler : str, optional
        The address of a running Dask scheduler, as ``dask scheduler`` prints it. It requires the
        ``dask`` extra, and cannot be combined with `workers`.

    Returns
    -------
    context manager of concurrent.futures.Executor or None
        Yields the value to pass as ``executor=``, which is None if tasks run in the calling
        process. On exit it shuts down the pool, or disconnects and leaves the cluster running.

    Raises
    ------
    InputError
        If both arguments are set, `workers` is out of range, Dask is not installed, or the
        cluster is unreachable or has no workers.

    Examples
    --------
    >>> with bl.open_executor(workers=4) as executor:  # doctest: +SKIP
    ...     draws = bl.sample(portfolio, executor=executor)
    """
    if workers is not None and scheduler is not None:
        raise InputError(
            f"workers={workers!r} and scheduler={scheduler!r} are mutually exclusive, because a "
            "cluster has its own workers. Set only one.",
            "workers",
        )
    if scheduler is not None:
        require_extra("scheduler", "distributed")
        from blacklitterman.parallel.dask import DaskExecutor

        return DaskExecutor(scheduler)
    worker_count = 1 if workers is None else parse_integer(workers, "workers")
    validate_size(worker_count, _MAX_WORKER_COUNT, "processes", "Use a Dask cluster.", "workers")
    if sys.platform == "win32":
        worker_count = min(worker_count, _MAX_WINDOWS_WORKER_COUNT)
    return RestartableProcessPool(worker_count) if worker_count > 1 else nullcontext()


class RestartableProcessPool(SharingExecutor):
    """A process pool that divides the CPU cores among its workers' BLAS thread pools."""

    def __init__(self, workers: int) -> None:
        thread_count = max((os.process_cpu_count() or 1) // workers, 1)
        self._directory = tempfile.TemporaryDirectory(
            prefix="blacklitterman-", ignore_cleanup_errors=True
        )
        self._create_pool = functools.partial(
            ProcessPoolExecutor,
            workers,
            initializer=_initialize_worker,
            initargs=(thread_count, self._directory.name),
        )
        self._pool = self._create_pool()

    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._pool.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, cancel_futures=cancel_futures)
        self._directory.cleanup()

    def abort_tasks(self) -> None:
        self._pool.terminate_workers()

    def restart_pool(self) -> None:
        """Replace the pool after a worker failure has broken it."""
        self._pool.shutdown()
        self._pool = self._create_pool()

    @contextmanager
    def share[S](self, value: S) -> Iterator[Callable[[], S]]:
        path = Path(self._directory.name, f"{uuid.uuid4().hex}.pickle")
        try:
            with path.open("wb") as file:
                pickle.dump(value, file)
            yield functools.partial(_load_shared_value, path)
        finally:
            with suppress(OSError):
                path.unlink()


def _initialize_worker(thread_count: int, shared_directory: str) -> None:
    # Ctrl+C reaches the whole process group. The parent handles it, and terminates the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=[shared_directory], daemon=True).start()
    limit_threads(thread_count)


def _exit_with_parent(shared_directory: str) -> None:
    """Wait until the parent process is killed, then delete its shared values and exit."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    shutil.rmtree(shared_directory, ignore_errors=True)
    os._exit(1)


@functools.lru_cache(maxsize=1)
def _load_shared_value(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _run_task[S, I, R](task: Callable[[S, I], R], get_shared: Callable[[], S], item: I) -> R:
    return task(get_shared(), item)


def _wait_for_result[R](executor: Executor, future: Future[R]) -> R:
    if "distributed" in sys.modules:
        from blacklitterman.parallel import dask

        if isinstance(executor, dask.EXECUTOR_TYPES):
            return dask.wait_for_result(executor, future)
    return future.result()


def _gather_results[I, R](
    executor: Executor, run_item: Callable[[I], R], items: deque[I], max_pending_count: int | None
) -> Generator[R]:
    """Yield results in order, restarting a broken local pool. Dask replaces its own workers."""
    failure_count = 0
    while items:
        futures: deque[Future[R]] = deque()
        try:
            while items:
                while len(futures) < min(max_pending_count or len(items), len(items)):
                    futures.append(executor.submit(run_item, items[len(futures)]))
                yield _wait_for_result(executor, futures[0])
                futures.popleft()
                items.popleft()
        except BrokenExecutor as error:
            failure_count += 1
            if (
                not isinstance(executor, RestartableProcessPool)
                or failure_count == _MAX_WORKER_FAILURES
            ):
                raise Error(
                    "a worker process terminated unexpectedly. Reduce workers if memory was "
                    'exhausted; in a script, put the call under `if __name__ == "__main__":`.',
                    "executor",
                ) from error
            executor.restart_pool()
        finally:
            for future in futures:
                future.cancel()

"""Control of the BLAS thread pools.

The NumPy and SciPy wheels each bundle a BLAS thread pool whose threads busy-wait after a call.
Calls that alternate between the two libraries compete for cores, which slows a solve by a factor of
five. NumPy's pool is therefore limited to one thread, and large products and factorizations use
SciPy's.
"""

import functools
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from pathlib import Path
from typing import Any

# Up to this size, more threads save little, and a thread that waits for a core stalls the others.
_MAX_SINGLE_THREADED_ASSET_COUNT = 600


def limit_threads(thread_count: int) -> None:
    """Limit a worker process to `thread_count` BLAS threads for the rest of its life."""
    _get_threadpool_controller().limit(limits=thread_count)


@functools.cache
def _get_threadpool_controller() -> Any:
    # threadpoolctl detects only the libraries that are already loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _PoolLimit:
    """A reference-counted limit of one thread on a process-wide pool."""

    def __init__(self, pool: Any) -> None:
        self.is_bundled_with_numpy = Path(pool.filepath).parent.name.startswith("numpy")
        self._get_thread_count = pool.get_num_threads
        # `set_num_threads` makes the calling thread the pool's owner and ignores all other threads,
        # which would disable both the release from another thread and the caller's own limits.
        self._set_thread_count = getattr(pool, "_real_set_num_threads", pool.set_num_threads)
        self._lock, self._reference_count, self._saved_thread_count = threading.Lock(), 0, 1

    def acquire(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._saved_thread_count = self._get_thread_count()
                self._set_thread_count(1)
            self._reference_count += 1

    def release(self) -> None:
        with self._lock:
            self._reference_count -= 1
            # A count other than 1 was set by the application in the meantime, and is kept.
            if not self._reference_count and self._get_thread_count() == 1:
                self._set_thread_count(self._saved_thread_count)


_pool_limits: dict[str, _PoolLimit] = {}


@functools.cache
def _get_pool_limits() -> list[_PoolLimit]:
    """Return the limit of each process-wide pool. OpenMP pools are per thread, and are excluded."""
    pools = _get_threadpool_controller().select(threading_layer="pthreads").lib_controllers
    # Concurrent first calls bypass the cache; `setdefault` gives them the same objects.
    return [_pool_limits.setdefault(pool.filepath, _PoolLimit(pool)) for pool in pools]


@functools.cache
def _get_numpy_pool_limits() -> list[_PoolLimit]:
    """Return the limits of NumPy's own pools: none if it shares its BLAS with SciPy."""
    return [limit for limit in _get_pool_limits() if limit.is_bundled_with_numpy]


class _SingleThreadedBlas(ContextDecorator):
    """A reentrant, thread-safe limit on some pools. The last exit in the process restores them."""

    def __init__(self, get_limits: Callable[[], list[_PoolLimit]]) -> None:
        self._get_limits = get_limits

    def __enter__(self) -> None:
        for limit in self._get_limits():
            limit.acquire()

    def __exit__(self, *_: object) -> None:
        for limit in self._get_limits():
            limit.release()


single_threaded_numpy_blas = _SingleThreadedBlas(_get_numpy_pool_limits)
"""A decorator or context manager for code that mixes NumPy products and LAPACK factorizations."""

single_threaded_blas = _SingleThreadedBlas(_get_pool_limits)
"""The same limit on SciPy's pool too."""


def limit_solver_threads(asset_count: int) -> _SingleThreadedBlas:
    """Return the context manager for a solve with `asset_count` assets."""
    is_small = asset_count <= _MAX_SINGLE_THREADED_ASSET_COUNT
    return single_threaded_blas if is_small else single_threaded_numpy_blas

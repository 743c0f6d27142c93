"""The base class of the process pool and Dask executors."""

from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager


class SharingExecutor(Executor):
    """An executor that can send a large value to each worker once, instead of once per task."""

    @abstractmethod
    def share[S](self, value: S) -> AbstractContextManager[Callable[[], S]]:
        """Return a context manager for a small picklable getter of `value`, valid on any worker."""

    @abstractmethod
    def abort_tasks(self) -> None:
        """Stop all pending and running tasks without waiting for them."""

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is not None:
            self.abort_tasks()
        self.shutdown()

"""Cooperative cancellation of a computation, which takes effect at its next solve."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

_CANCEL_EVENT: ContextVar[Event | None] = ContextVar("cancel_event", default=None)


class ComputationCancelled(Exception):
    """The event of the enclosing `cancel_on_event` was set."""


@contextmanager
def cancel_on_event(event: Event) -> Iterator[None]:
    """Make each solve in this context raise `ComputationCancelled` once `event` is set."""
    with _CANCEL_EVENT.set(event):
        yield


def raise_if_cancelled() -> None:
    """Raise `ComputationCancelled` if the current context's event is set."""
    if (event := _CANCEL_EVENT.get()) and event.is_set():
        raise ComputationCancelled

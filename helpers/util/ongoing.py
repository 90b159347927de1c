"""What the main thread is waiting for, for another thread to tell the user."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_waits: list[str] = []


@contextmanager
def waiting_for(what: str) -> Iterator[None]:
    own = _waits if threading.current_thread() is threading.main_thread() else []
    own.append(what)
    try:
        yield
    finally:
        own.pop()


def current() -> str:
    """The outermost wait, which says most, or nothing."""
    return "".join(_waits[:1])

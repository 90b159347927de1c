"""Many independent requests, a few at a time."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_THREADS = 4


def in_parallel[T, R](action: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. After an error or an interrupt, what has not begun never does."""
    pool = ThreadPoolExecutor(_THREADS)
    try:
        return list(pool.map(action, items))
    finally:
        pool.shutdown(cancel_futures=True)


def try_all[T](action: Callable[[T], object], items: Iterable[T]) -> None:
    """For clean-up: an error in one spares none of the rest, and the first is raised at the end."""

    def attempt(item: T) -> Exception | None:
        try:
            action(item)
        except Exception as error:
            return error
        return None

    for error in filter(None, in_parallel(attempt, items)):
        raise error

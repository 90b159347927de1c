"""Waiting for a fact (`eventually`), and checking that one stays true (`consistently`)."""

import dis
import logging
import reprlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from types import CodeType

import tenacity

from kubeplace.helpers.errors import BadInput, WrongBehaviour
from kubeplace.helpers.util.deadlines import REQUEST, RETRY, SCHEDULING, Deadline
from kubeplace.helpers.util.ongoing import waiting_for

__all__ = ["REQUEST", "RETRY", "SCHEDULING", "Deadline", "Hopeless", "consistently", "eventually"]

__tracebackhide__ = True

_log = logging.getLogger(__name__)
_ONLY_ASSERTS = (
    "\n  None means 'not yet'; if `observe` only wraps assertions, pass a plain function or a partial"
)
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 400
_brief.maxdict = _brief.maxlist = _brief.maxset = 12


_guards: ContextVar[tuple[Callable[[], None], ...]] = ContextVar("guards", default=())


@contextmanager
def guarded(*checks: Callable[[], None]) -> Iterator[None]:
    """Have every wait in the block run these before each look, so that a dead process ends it at once."""
    before = _guards.set(checks)
    try:
        yield
    finally:
        _guards.reset(before)


class Hopeless(Exception):
    """Raised by an observation to say that waiting longer cannot help."""


@dataclass
class _Observer[T]:
    """Looks repeatedly, and remembers enough to say why the looking ended."""

    observe: Callable[[], T]
    now: Callable[[], float]

    def __post_init__(self) -> None:
        self.started = self.last_look = self.now()
        self.seen: list[T] = []
        self.error: BaseException | None = None

    def look(self) -> T:
        self.last_look = self.now()
        for check in _guards.get():
            check()
        try:
            self.seen = [self.observe()]
        except Exception as error:
            self.error = error
            raise
        return self.seen[0]

    def looked_after(self, seconds: float) -> bool:
        # Judged by when the look began, so a stalled machine still gets one look past the limit.
        return self.last_look - self.started >= seconds

    def account(self, headline: str) -> str:
        lines = [f"{headline} after {self.now() - self.started:.1f} s"]
        if self.error is not None:
            lines.append(f"last error: {self.error}")
        lines.extend(f"last observation: {_brief.repr(value)}" for value in self.seen)
        return "\n  ".join(lines)


def default_condition(observe: Callable[..., object]) -> Callable[[object], bool]:
    """An observation holds if it is true. A function that has no result at all holds by not raising.

    The result alone cannot tell the two apart: None is also how a search says "not yet".
    """
    while isinstance(observe, partial):
        observe = observe.func
    code = getattr(observe, "__code__", None)
    return (lambda _: True) if code and code.co_name != "<lambda>" and _returns_nothing(code) else bool


@cache
def _returns_nothing(code: CodeType) -> bool:
    return all(
        before.argrepr == "None" and before.opname.startswith("LOAD_") and not step.is_jump_target
        for before, step in pairwise(dis.get_instructions(code))
        if step.opname == "RETURN_VALUE"
    )


def eventually[T](
    observe: Callable[[], T],
    holds: Callable[[T], object] | None = None,
    *,
    what: str,
    within: Deadline | float,
    every: float | Callable[[tenacity.RetryCallState], float] = 0.02,
    tolerate: tuple[type[Exception], ...] = (),
    blame: type[Exception] = WrongBehaviour,
    now: Callable[[], float] = time.monotonic,
    pause: Callable[[float], object] = time.sleep,
) -> T:
    """Return the first observation that holds, or raise `blame` at the deadline or on `Hopeless`.

    A failed assertion or a tolerated error in `observe` means "not yet". Other errors pass through.
    """
    observer, holds = _Observer(observe, now), holds or default_condition(observe)
    if not isinstance(within, Deadline | int | float):
        raise BadInput(f"within= takes a number of seconds or a Deadline, not {within!r}")
    deadline = within if isinstance(within, Deadline) else Deadline(f"{within:g} s", within)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((AssertionError, *tolerate))
        | tenacity.retry_if_result(lambda value: not holds(value)),
        stop=lambda _: observer.looked_after(deadline.seconds),
        wait=every if callable(every) else tenacity.wait_fixed(every),
        sleep=pause,  # type: ignore[arg-type]
    )
    try:
        with waiting_for(what or deadline.name):
            return retrying(observer.look)
    except Hopeless:
        raise blame(observer.account(f"gave up waiting for {what}")) from None
    except tenacity.RetryError:
        headline = f"timed out waiting for {what} (the {deadline.name} deadline, see --timeout-scale)"
        hint = _ONLY_ASSERTS if holds is bool and observer.seen == [None] else ""
        raise blame(observer.account(headline) + hint) from None
    finally:
        if (looks := retrying.statistics.get("attempt_number", 1)) > 1:
            _log.debug(
                "waited %.3f s and %d looks for %s", now() - observer.started, looks, what or deadline.name
            )


def consistently[T](
    observe: Callable[[], T],
    holds: Callable[[T], object] | None = None,
    *,
    what: str,
    during: float,
    every: float = 0.02,
    now: Callable[[], float] = time.monotonic,
    pause: Callable[[float], object] = time.sleep,
) -> T:
    """Return the last observation if every one held for `during` seconds; fail on the first that doesn't."""
    observer, holds = _Observer(observe, now), holds or default_condition(observe)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda value: bool(holds(value))),
        stop=lambda _: observer.looked_after(during),
        wait=tenacity.wait_fixed(every),
        sleep=pause,  # type: ignore[arg-type]
    )
    try:
        retrying(observer.look)
    except tenacity.RetryError:
        return observer.seen[0]
    except AssertionError, Hopeless:
        pass
    raise WrongBehaviour(observer.account(f"{what} stopped holding"))

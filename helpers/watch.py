"""A live copy of a collection, so that a wait ends the moment its fact is true."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import urllib3

from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.kube.client import Api, ApiError, NoAnswer, items_of
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.waiting import default_condition, eventually

__all__ = ["Watch"]

__tracebackhide__ = True

# A connection that dies silently is replaced after this long, well inside any deadline.
_STREAM_SECONDS = 15
_LOOK_EVERY = 0.25


class Watch:
    """The objects at `path` by name, kept current by a thread that lists again whenever its stream breaks.

    `deleted` holds the last state of each object that was seen to go. `on_change` is given every state
    that is seen, mostly on that thread.
    """

    def __init__(
        self, api: Api, path: str, on_change: Callable[[Manifest], object] = bool, **selectors: str
    ) -> None:
        self._on_change = on_change
        self._api, self._path, self._selectors = api, path, selectors
        self._objects: dict[str, Manifest] = {}
        self.deleted: dict[str, Manifest] = {}
        self._changed = threading.Event()
        self._closed = threading.Event()
        self._stream: urllib3.HTTPResponse | None = None
        self._fault: Exception | None = None
        self._version = ""
        self._refused = False
        self._list()
        threading.Thread(target=self._follow, name=f"watch {path}", daemon=True).start()

    def current(self) -> dict[str, Manifest]:
        if self._fault:
            raise self._fault
        return self._objects.copy()

    def until[T](
        self,
        observe: Callable[[dict[str, Manifest]], T],
        holds: Callable[[T], object] | None = None,
        *,
        what: str,
        within: Deadline | float,
        blame: type[Exception] = WrongBehaviour,
    ) -> T:
        """`eventually`, woken by each change."""

        def look() -> T:
            self._changed.clear()
            return observe(self.current())

        pause, holds = self._changed.wait, holds or default_condition(observe)
        return eventually(look, holds, what=what, within=within, every=_LOOK_EVERY, pause=pause, blame=blame)

    def close(self) -> None:
        self._closed.set()
        if self._stream is not None:
            with suppress(OSError, RuntimeError, ValueError):  # the stream may have just ended
                self._stream.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _list(self) -> None:
        listing = self._api.get(self._path, **self._selectors)
        objects = {name_of(item): item for item in items_of(listing)}
        for item in objects.values():
            self._on_change(item)
        self.deleted.update((name, last) for name, last in self._objects.items() if name not in objects)
        self._objects, self._version = objects, listing["metadata"]["resourceVersion"]
        self._changed.set()

    def _follow(self) -> None:
        try:
            while not self._closed.is_set():
                if not self._read_stream() and not self._closed.wait(0.1):
                    self._list()
        except EnvironmentFault as fault:
            self._fault = fault
            self._changed.set()

    def _read_stream(self) -> bool:
        """Apply events until the stream ends. True if it can be resumed where it stopped."""
        try:
            self._stream = stream = self._api.open(
                "GET",
                self._path,
                watch="true",
                resourceVersion=self._version,
                timeoutSeconds=_STREAM_SECONDS,
                timeout=_STREAM_SECONDS + 5,
                **self._selectors,
            )
            self._refused = False
            with stream:
                return not self._closed.is_set() and all(self._apply(json.loads(line)) for line in stream)
        except NoAnswer, urllib3.exceptions.HTTPError, ValueError:  # the last: a line cut short
            return False
        except ApiError as error:
            # A refusal may come from a server that is restarting: it counts if it outlasts a new list.
            if error.status != 410 and self._refused:
                raise
            self._refused = True
            return False

    def _apply(self, event: Manifest) -> bool:
        if event["type"] == "ERROR":
            return False
        changed = event["object"]
        self._version = changed["metadata"]["resourceVersion"]
        self._on_change(changed)
        if event["type"] == "DELETED":
            self.deleted[name_of(changed)] = changed
            self._objects.pop(name_of(changed), None)
        else:
            self._objects[name_of(changed)] = changed
        self._changed.set()
        return True

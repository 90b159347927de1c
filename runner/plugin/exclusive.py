"""Running a case, or a part of one, while every other xdist worker waits."""

import fcntl
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.util.ongoing import waiting_for
from kubeplace.runner.plugin.internals import send_to_worker, sent_to_worker
from kubeplace.runner.plugin.items import is_alone


class Room:
    """A lock between one machine's workers, which each holds while it runs a case."""

    def __init__(self, directory: Path) -> None:
        self._door, self._room = (directory / "door").open("a"), (directory / "room").open("a")
        self._held = fcntl.LOCK_UN

    def enter(self, *, alone: bool) -> None:
        if (wanted := fcntl.LOCK_EX if alone else fcntl.LOCK_SH) == self._held:
            return
        self.leave()
        # Whoever waits for the room holds the door, or a stream of short cases would keep it waiting.
        try:
            with waiting_for("other workers' cases to end"):
                fcntl.flock(self._door, fcntl.LOCK_EX)
                fcntl.flock(self._room, wanted)
            self._held = wanted
        finally:
            fcntl.flock(self._door, fcntl.LOCK_UN)

    def leave(self) -> None:
        self._held = fcntl.LOCK_UN
        fcntl.flock(self._room, fcntl.LOCK_UN)

    def close(self) -> None:
        self._door.close()
        self._room.close()


_LOCKS = pytest.StashKey[ProcessGroup]()
_ROOM = pytest.StashKey[Room]()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    config = node.config
    if config.option.target == "local":  # it has no real nodes to have to oneself
        return
    if _LOCKS not in config.stash:
        config.stash[_LOCKS] = ProcessGroup()
        config.add_cleanup(config.stash[_LOCKS].close)
    send_to_worker(node, "locks", str(config.stash[_LOCKS].directory))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    directory = sent_to_worker(session.config, "locks")
    if directory is None or not Path(directory).is_dir():  # a worker on another machine cannot share them
        return (yield)
    with closing(Room(Path(directory))) as session.config.stash[_ROOM]:
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(
    item: pytest.Item, nextitem: pytest.Item | None
) -> Generator[None, object, object]:
    if (room := item.config.stash.get(_ROOM, None)) is None:
        return (yield)
    room.enter(alone=is_alone(item))
    result = yield
    # A long case that got in between two of these would keep every worker waiting.
    if not (is_alone(item) and is_alone(nextitem)):
        room.leave()
    return result


@pytest.fixture
def go_on_alone(pytestconfig: pytest.Config) -> Callable[[], None]:
    """From that call to the case's end, as if it were marked `alone`. Call it before making any node."""
    room = pytestconfig.stash.get(_ROOM, None)
    return partial(room.enter, alone=True) if room else lambda: None

"""Running the cases marked `alone` while every other xdist worker waits."""

import fcntl
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.runner.plugin.internals import send_to_worker, sent_to_worker

_LOCKS = pytest.StashKey[ProcessGroup]()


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
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    directory = sent_to_worker(item.config, "locks")
    if directory is None or not Path(directory).is_dir():  # a worker on another machine cannot share them
        return (yield)
    with _locked(Path(directory), alone=item.get_closest_marker("alone") is not None):
        return (yield)


@contextmanager
def _locked(directory: Path, *, alone: bool) -> Iterator[None]:
    with (directory / "room").open("a") as room:
        # Whoever waits for the room holds the door, or a stream of short cases would keep it waiting.
        with (directory / "door").open("a") as door:
            fcntl.flock(door, fcntl.LOCK_EX)
            fcntl.flock(room, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield

"""Telling what a slow case is waiting for."""

import os
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress

import pytest

from kubeplace.helpers.util import ongoing
from kubeplace.helpers.util.text import printable
from kubeplace.runner.plugin.internals import case_id
from kubeplace.runner.plugin.lifecycle import is_dry

FIRST_AFTER, THEN_EVERY = 20.0, 60.0


def pytest_configure(config: pytest.Config) -> None:
    with suppress(OSError, ValueError):  # there may be no standard error
        if not is_dry(config):
            config.pluginmanager.register(Narrator(config, os.dup(sys.stderr.fileno())), "kubeplace-progress")


class Narrator:
    """Works in each process that runs cases. It keeps the terminal, which pytest takes from a case."""

    def __init__(self, config: pytest.Config, terminal: int) -> None:
        self._terminal = terminal
        config.add_cleanup(lambda: os.close(terminal))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        ended = threading.Event()
        narrating = threading.Thread(target=self._narrate, args=(item, ended), name="progress", daemon=True)
        narrating.start()
        try:
            return (yield)
        finally:
            ended.set()
            narrating.join()

    def _narrate(self, item: pytest.Item, ended: threading.Event) -> None:
        began, pause = time.monotonic(), FIRST_AFTER
        while not ended.wait(pause):
            if what := ongoing.current():
                items = item.session.items
                case = f"case {items.index(item) + 1} of {len(items)}, {case_id(item.nodeid)}"
                line = f"kubeplace: after {time.monotonic() - began:.0f} s, {case}, is waiting for {what}"
                with suppress(OSError):
                    os.write(self._terminal, f"\n{printable(line)}\n".encode())
                pause = THEN_EVERY

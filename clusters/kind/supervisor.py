"""A process that creates one kind cluster, and deletes it when its own input closes, for whatever reason.

So the cluster goes even if the run is killed outright. The first line of input is the request, as JSON.
Each line of output is a JSON string: empty once the cluster exists, or else what went wrong.

This is the only module that uses pytest-kind, which is under the GPL.
"""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from pytest_kind import KindCluster  # type: ignore[import-untyped]

from kubeplace.helpers.util.deadlines import KINDS_CHILDREN
from kubeplace.helpers.waiting import eventually


class Supervisor:
    def __init__(self, request: dict[str, Any], directory: Path) -> None:
        self._request, self._directory = request, directory
        with chdir(directory):  # KindCluster makes a directory wherever it is
            self._cluster = KindCluster(
                request["name"], directory / "kubeconfig", request["image"], Path(request["kind"])
            )
        # KindCluster lets kind print to our own streams.
        self._replies, self._log = os.dup(1), directory / "kind.log"
        with self._log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)

    def serve(self) -> None:
        creator = multiprocessing.get_context("fork").Process(target=self._create)
        creator.start()
        # A signal to every process of a job ends the run, and that is our cue.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        if creator.sentinel not in wait([creator.sentinel, sys.stdin.fileno()]):
            creator.terminate()
        creator.join()
        if creator.exitcode == 0:
            self._reply("")
            if self._request["keep"]:
                return
            sys.stdin.read()
        else:
            self._reply(self._said())
            self._outlast(creator.pid or 0)
        if not self._delete():
            self._reply(self._said())

    def _create(self) -> None:
        os.setpgid(0, 0)
        # An interrupted subprocess.run ends kind, but not the docker commands that kind began.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        config = self._directory / "config.json"
        config.write_text(json.dumps(self._request["config"], default=str))
        try:
            self._cluster.create(config)
        except subprocess.CalledProcessError, KeyboardInterrupt:
            sys.exit(1)

    def _outlast(self, group: int) -> None:
        """Let those docker commands end: one that was cut off could still add a container afterwards."""

        def any_left() -> bool:
            os.killpg(group, 0)
            self._delete()
            return True

        with suppress(ProcessLookupError, PermissionError):
            with suppress(TimeoutError):
                eventually(
                    any_left, lambda left: not left, what="", within=KINDS_CHILDREN, blame=TimeoutError
                )
            os.killpg(group, signal.SIGKILL)

    def _delete(self) -> bool:
        self._log.write_bytes(b"")
        try:
            self._cluster.delete()
        except OSError, subprocess.CalledProcessError:
            return False
        return True

    def _said(self) -> str:
        return self._log.read_text(errors="replace").strip() or "it printed nothing"

    def _reply(self, text: str) -> None:
        with suppress(BrokenPipeError):
            os.write(self._replies, f"{json.dumps(text)}\n".encode())


if __name__ == "__main__":
    if given := sys.stdin.readline():
        with tempfile.TemporaryDirectory(prefix="kubeplace-") as private:
            Supervisor(json.loads(given), Path(private)).serve()

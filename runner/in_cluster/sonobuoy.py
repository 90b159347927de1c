"""The pytest plugin that tells Sonobuoy's worker, in the same pod, how far the run is."""

import json
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

import pytest

from kubeplace.runner.plugin.internals import case_id, is_worker
from kubeplace.runner.reports.model import Verdict

_PATIENCE_SECONDS = 2


def pytest_configure(config: pytest.Config) -> None:
    if (port := os.environ.get("SONOBUOY_PROGRESS_PORT", "")).isdecimal() and not is_worker(config):
        config.pluginmanager.register(Progress(int(port)))


class Progress:
    def __init__(self, port: int) -> None:
        self._port, self._total, self._completed = port, 0, 0
        self._bad: dict[str, str] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._total = len(session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._total = len(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._bad.setdefault(case_id(report.nodeid), getattr(report, "verdict", Verdict.FAILED))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._completed += 1
        update = {"msg": case_id(nodeid), "total": self._total, "completed": self._completed} | {
            key: [case for case, verdict in self._bad.items() if verdict == wanted]
            for key, wanted in (("failures", Verdict.FAILED), ("errors", Verdict.ERROR))
        }
        worker = HTTPConnection("localhost", self._port, timeout=_PATIENCE_SECONDS)
        # The verdict does not depend on anybody's listening.
        with closing(worker), suppress(OSError, HTTPException):
            worker.request("POST", "/progress", json.dumps(update), {"Content-Type": "application/json"})
            worker.getresponse()

"""Saving the target's whole logs after a failure, before the target goes."""

import pytest

from kubeplace.runner.plugin.internals import is_worker
from kubeplace.runner.plugin.lifecycle import LIFECYCLE


def pytest_sessionfinish(session: pytest.Session) -> None:
    if session.testsfailed and session.exitstatus != pytest.ExitCode.INTERRUPTED:
        directory = session.config.stash[LIFECYCLE].target.export_logs()
        if directory and not is_worker(session.config):
            session.config.get_terminal_writer().line(f"\nkubeplace: the cluster's logs are in {directory}")

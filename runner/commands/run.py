"""`kubeplace run`: pytest on the installed suites, whatever the current directory holds."""

import time
from pathlib import Path

import pytest

from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.runner.reports.refusal import report_directory_in, save_refusal
from kubeplace.runner.status import Status

_RUNNER = Path(__file__).resolve().parent.parent
_HELP = {"-h", "--help"}


def main(arguments: list[str]) -> int:
    fixed = [
        f"--config-file={_RUNNER / 'pytest.ini'}",
        # Case ids are relative to this, which makes them the same as in a checkout.
        f"--rootdir={_RUNNER.parent}",
        "--noconftest",
        f"--override-ini=cache_dir={cache_dir() / 'pytest'}",
        *("-p", "kubeplace.runner.plugin", "-p", "kubeplace.runner.plugin.standalone"),
    ]
    if not _HELP.isdisjoint(arguments):
        arguments = ["-p", "kubeplace.runner.plugin.help", "--help-kubeplace"]
    elif "--help-pytest" in arguments:
        arguments = ["--help"]
    began = time.time()
    status = pytest.main([*fixed, *arguments])
    # pytest refuses a few of its own options before it loads any plugin.
    if status == Status.BAD_INPUT and (directory := report_directory_in(arguments)):
        report = directory / "report.json"
        if not report.exists() or report.stat().st_mtime < began:
            save_refusal(directory, "pytest refused the options", status)
    return status

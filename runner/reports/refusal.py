"""The report of a run that never began, so that an earlier run's cannot be taken for its own."""

import argparse
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kubeplace.helpers.errors import BadInput
from kubeplace.runner.reports.directory import ReportDirectory
from kubeplace.runner.reports.model import FORMAT, Report


def report_directory_in(arguments: Sequence[str]) -> Path | None:
    """The --report-dir of a command line that may be wrong in any other way."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report-dir", nargs="?")
    from_environment = []
    with suppress(ValueError):
        from_environment = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    given = parser.parse_known_args([*from_environment, *arguments])[0].report_dir
    return Path(given).expanduser() if given else None


def save_refusal(directory: Path, problem: str, status: int) -> None:
    report = Report(FORMAT, verdict="", cases=[], problems=[problem])
    report.judge(status)
    with suppress(BadInput):  # a directory that cannot be written has been complained of
        ReportDirectory(directory).save(report)

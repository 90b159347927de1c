"""The files under --report-dir."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from kubeplace.helpers.errors import BadInput
from kubeplace.runner.reports import junit, markdown, page
from kubeplace.runner.reports.model import Case, Report

_FORMATS = frozendict(
    {
        "report.json": Report.to_json,
        "junit.xml": junit.render,
        "report.html": page.render,
        "summary.md": markdown.render,
    }
)
_DIAGNOSTICS = "diagnostics"


class ReportDirectory:
    def __init__(self, path: Path) -> None:
        """Make the directory, and remove an earlier run's files, which could be taken for this one's."""
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            if (path / _DIAGNOSTICS).is_dir():
                self._remove_diagnostics()
            for name in _FORMATS:
                (path / name).touch()  # better to learn now than after the run that it cannot be written
                (path / name).unlink()
        except OSError as error:
            raise BadInput(f"cannot use --report-dir {path}: {error.strerror}") from None

    def save_diagnostics(self, case: Case, files: dict[str, str]) -> None:
        digest = hashlib.sha256(case.id.encode()).hexdigest()[:8]
        directory = f"{_DIAGNOSTICS}/{_file_name(case.id.rpartition('::')[2])[:80]}-{digest}"
        (self.path / directory).mkdir(parents=True, exist_ok=True)
        for name, text in (
            files | {"rerun.sh": f"{case.rerun}\n", "failure.txt": f"{case.details}\n"}
        ).items():
            case.diagnostics.append(f"{directory}/{_file_name(name)}")
            self._write(case.diagnostics[-1], text)

    def save(self, report: Report) -> None:
        """If a file cannot be written, none stays, and the report is judged anew with that problem."""
        try:
            for name, render in _FORMATS.items():
                self._write(name, render(report))
        except OSError as error:
            for name in _FORMATS:
                with suppress(OSError):
                    (self.path / name).unlink()
            report.problems.append(f"cannot write the report to {self.path}: {error.strerror}")
            report.judge(report.exit_status or 0)

    def _write(self, name: str, text: str) -> None:
        (self.path / name).write_text(text, "utf-8", errors="backslashreplace")

    def _remove_diagnostics(self) -> None:
        """Only those that the earlier report lists: the directory may hold the user's own files too."""
        with suppress(BadInput):
            for case in Report.read(self.path / "report.json").cases:
                for file in ((self.path / name).resolve() for name in case.diagnostics):
                    if file.is_relative_to((self.path / _DIAGNOSTICS).resolve()):
                        file.unlink(missing_ok=True)
                        with suppress(OSError):
                            file.parent.rmdir()


def _file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")

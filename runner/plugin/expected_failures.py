"""--expected-failures: the deviations that a user accepts, each with its reason."""

import re
from pathlib import Path

import pytest

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.util.config_files import read_mapping
from kubeplace.runner.plugin.internals import case_id, send_to_main, sent_to_main
from kubeplace.runner.plugin.reporting import NOTES
from kubeplace.runner.plugin.verdicts import WRONG_BEHAVIOUR


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("kubeplace").addoption(
        "--expected-failures",
        metavar="FILE",
        help="a YAML mapping of case ids to why their failure is accepted",
    )


def pytest_configure(config: pytest.Config) -> None:
    if given := config.option.expected_failures:
        try:
            reasons = read(config.invocation_params.dir / Path(given).expanduser())
        except BadInput as error:
            raise pytest.UsageError(str(error)) from None
        config.pluginmanager.register(ExpectedFailures(config, reasons), "kubeplace-expected-failures")


def read(path: Path) -> dict[str, str]:
    reasons = read_mapping(path, "expected-failures file")
    for entry, reason in reasons.items():
        if not isinstance(entry, str) or not isinstance(reason, str) or not reason.strip():
            raise BadInput(
                f"{path}: the entry {entry!r} must be a case id, with a reason in words as its value"
            )
    return {entry.strip(): " ".join(reason.split()) for entry, reason in reasons.items()}


def matches(entry: str, identity: str) -> bool:
    """An entry is a case id, or the file or function that it starts with. Only `*` is a wildcard."""
    pattern = ".*".join(map(re.escape, entry.split("*")))
    return re.match(rf"{pattern}(?:$|::|\[)", identity) is not None


class ExpectedFailures:
    def __init__(self, config: pytest.Config, reasons: dict[str, str]) -> None:
        self._config, self._reasons = config, reasons
        self._notes = config.stash.setdefault(NOTES, [])

    @pytest.hookimpl(tryfirst=True)  # before -m and -k, so that a deselected case still counts as a match
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        unmatched = set(self._reasons)
        for item in items:
            for entry in self._entries_for(item.nodeid):
                unmatched.discard(entry)
                # Only wrong behaviour is accepted, never a broken environment.
                accepted = pytest.mark.xfail(
                    raises=WRONG_BEHAVIOUR, strict=False, reason=self._reasons[entry]
                )
                item.add_marker(accepted, append=False)
        send_to_main(self._config, "unmatched", sorted(unmatched))
        self._note_unmatched(sorted(unmatched))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._note_unmatched(sent_to_main(node, "unmatched") or [])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed and self._entries_for(report.nodeid):
            self._notes.append(f"expected to fail, but now passes: {case_id(report.nodeid)}")

    def _entries_for(self, node_id: str) -> list[str]:
        return [entry for entry in self._reasons if matches(entry, case_id(node_id))]

    def _note_unmatched(self, entries: list[str]) -> None:
        notes = (f"expected to fail, but matches no case: {entry}" for entry in entries)
        self._notes.extend([note for note in notes if note not in self._notes])

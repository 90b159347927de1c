"""After the last case, finding the one change to a profile that its failures are consistent with."""

from collections import defaultdict
from collections.abc import Callable, Generator
from typing import Any

import pytest

from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.survey import survey
from kubeplace.helpers.scheduler.mismatch import UnexpectedAffinity, WrongScores
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.runner.plugin.internals import case_id, send_to_main, sent_to_main, write_line
from kubeplace.runner.plugin.lifecycle import LIFECYCLE
from kubeplace.runner.plugin.profiles import aimed_at, expectations_of

type Finding = dict[str, Any]
"""As JSON: a `cause` in words, the `cases` that it explains, and the `profile` to expect, if there is one."""

FINDINGS = pytest.StashKey[list[Finding]]()


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(CauseFinder(config), "kubeplace-causes")


class CauseFinder:
    """Works in each process that runs cases, on that process's failures."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._findings = config.stash.setdefault(FINDINGS, [])
        self._failures: dict[str, dict[str, Callable[[Profile], bool]]] = defaultdict(dict)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        error = call.excinfo.value if call.excinfo and report.failed else None
        if isinstance(error, UnexpectedAffinity):
            self._findings.append({"cause": error.CAUSE, "cases": [case_id(item.nodeid)]})
        elif isinstance(error, WrongScores):
            self._failures[error.expected.name][case_id(item.nodeid)] = error.fits
        return report

    @pytest.hookimpl(trylast=True)  # once the last case's sandbox is gone
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus != pytest.ExitCode.INTERRUPTED and not self._config.option.no_survey:
            for expected in expectations_of(self._config).profiles:
                if expected.name in self._failures:
                    self._explain(expected, self._failures[expected.name])
        send_to_main(self._config, "findings", self._findings)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        self._findings += sent_to_main(node, "findings") or []

    def _explain(self, expected: Profile, failures: dict[str, Callable[[Profile], bool]]) -> None:
        write_line(self._config, f"\nkubeplace: measuring how {expected.name} is set up (see --no-survey)")
        try:
            cluster = self._config.stash[LIFECYCLE].cluster()
            with aimed_at(expected, cluster, self._config, portable=False), Sandbox(cluster) as sandbox:
                found = survey(sandbox)
        except (AssertionError, EnvironmentFault, Unavailable, KeyboardInterrupt) as obstacle:
            write_line(self._config, f"kubeplace: could not tell: {str(obstacle) or 'interrupted'}")
            return
        differences = found.differences_from(expected)
        if cases := [case for case, fits in failures.items() if differences and fits(found)]:
            *most, last = differences
            cause = f"{', '.join(most)} and {last}" if most else last
            self._findings.append({"cause": cause, "cases": cases, "profile": found.as_manifest()})

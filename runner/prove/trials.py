"""Running the suites once with nothing broken and once for each mutation, and judging what failed."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.runner.prove.mutation import Mutation
from kubeplace.runner.reports.model import Verdict


class Result(NamedTuple):
    verdict: Verdict
    message: str
    meets: Sequence[str] = ()
    """In the baseline, the mutations that select the case."""


type Results = dict[str, Result]
"""By case id."""


def having(results: Results, *verdicts: Verdict) -> list[str]:
    return [case for case, result in results.items() if result.verdict in verdicts]


def all_of(*expressions: str | None) -> str:
    return " and ".join(f"({expression})" for expression in expressions if expression)


def any_of(mutations: Iterable[Mutation]) -> str:
    return " or ".join(f"({mutation.cases})" for mutation in mutations)


@dataclass(frozen=True)
class Trials:
    """Each run is a process of its own, with its own cluster."""

    group: ProcessGroup
    options: Sequence[str]

    def run(self, cases: str, mutation: Mutation | None = None) -> Results:
        directory = Path(tempfile.mkdtemp(dir=self.group.directory))
        verdicts = directory / "verdicts"
        broken = [f"--mutation={mutation.name}", *mutation.method.arguments(directory)] if mutation else []
        command = [sys.executable, "-m", "kubeplace.runner", "run", "-p", "kubeplace.runner.prove.plugin"]
        command += [
            "-p",
            "no:cacheprovider",
            "--tb=no",
            "-q",
            "--no-shrink",
            "--no-survey",
            f"--verdicts={verdicts}",
            f"-k={cases}",
        ]
        # Options in the environment could select, or excuse, other cases.
        ended = self.group.capture([*command, *self.options, *broken], os.environ | {"PYTEST_ADDOPTS": ""})
        results: Results = {}
        for line in verdicts.read_text().splitlines() if verdicts.exists() else ():
            case, verdict, message, meets = json.loads(line)
            if case not in results or not results[case].verdict.is_bad:
                results[case] = Result(Verdict(verdict), message.strip().partition("\n")[0], meets)
        complete = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        if ended.returncode not in complete and not having(results, Verdict.ERROR):
            said = (ended.stderr.strip() or ended.stdout.strip() or b"no output").decode(errors="replace")
            last = said.splitlines()[-1].removeprefix("ERROR: ").strip("! ")
            is_usage = ended.returncode == pytest.ExitCode.USAGE_ERROR
            raise (BadInput if is_usage else EnvironmentFault)(
                f"{mutation.name}: {last}" if mutation else last
            )
        return results


@dataclass(frozen=True)
class Proof:
    baseline: Results
    mutated: Mapping[str, Results]
    """By the mutation's name."""

    @property
    def runnable(self) -> list[str]:
        return having(self.baseline, Verdict.PASSED, Verdict.EXPECTED_FAILURE)

    def selected_by(self, mutation: str) -> set[str]:
        return {case for case, result in self.baseline.items() if mutation in result.meets}

    def catchers(self, mutation: str) -> list[str]:
        """Only wrong behaviour counts, and only in a case that is sound with nothing broken."""
        return [case for case in having(self.mutated[mutation], Verdict.FAILED) if case in self.runnable]

    def caught_by(self, case: str) -> list[str]:
        return [name for name, results in self.mutated.items() if case in having(results, Verdict.FAILED)]

    @property
    def survivors(self) -> list[str]:
        return [name for name in self.mutated if not self.catchers(name)]

    @property
    def unproved(self) -> list[str]:
        return [case for case in self.runnable if not self.caught_by(case)]

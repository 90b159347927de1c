"""Running kubeplace as a user does, in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.waiting import eventually

CHECKOUT = Path(__file__).resolve().parents[2]
KUBEPLACE = [sys.executable, "-m", "kubeplace.runner"]
PATIENCE = Deadline("test", 120)


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    junit: Path

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def outcomes(self):
        """Each test's name, with `passed`, `failure`, `error` or `skipped`."""
        tags = ("failure", "error", "skipped")
        return {
            case.get("name"): next((tag for tag in tags if case.find(tag) is not None), "passed")
            for case in ElementTree.parse(self.junit).iter("testcase")
            if case.get("classname") != "kubeplace"
        }

    @property
    def faults(self):
        """What the JUnit file says went wrong outside any test."""
        found = ElementTree.parse(self.junit).findall(".//testcase[@classname='kubeplace']/error")
        return [error.get("message") for error in found]

    @property
    def report(self):
        return json.loads(self.junit.with_name("report.json").read_text())

    def having(self, outcome):
        return {name for name, seen in self.outcomes.items() if seen == outcome}


class Driver:
    """Runs commands in an empty directory, with a temporary directory of their own so that leftovers show."""

    def __init__(self, directory):
        self.cwd, self.temp, self.junit = (
            directory / "cwd",
            directory / "temp",
            directory / "report/junit.xml",
        )
        self.cwd.mkdir()
        self.temp.mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        self.env = inherited | {"TMPDIR": str(self.temp), "COLUMNS": "200"}
        self.started = []

    def start(self, *arguments, program=KUBEPLACE, cwd=None, **env):
        process = subprocess.Popen(
            [*program, *map(str, arguments)],
            cwd=cwd or self.cwd,
            env=self.env | {name: str(value) for name, value in env.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.started.append(process)
        return process

    def finish(self, process, stdin=b""):
        stdout, stderr = process.communicate(stdin, timeout=900)
        return Result(process.returncode, stdout.decode(), stderr.decode(), self.junit)

    def __call__(self, *arguments, stdin=b"", **options):
        return self.finish(self.start(*arguments, **options), stdin)

    def start_run(self, *arguments, **options):
        return self.start("run", f"--report-dir={self.junit.parent}", *arguments, **options)

    def run(self, *arguments, **options):
        """`kubeplace run`, with each test's outcome."""
        return self.finish(self.start_run(*arguments, **options))

    def write(self, name, text):
        path = self.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def programs(self):
        """The live processes that work in this driver's temporary directory, by name."""
        return {
            process.info["name"]: process
            for process in psutil.process_iter(["name", "cwd"])
            if (process.info["cwd"] or "").startswith(str(self.temp))
        }

    def assert_nothing_left(self):
        eventually(
            lambda: [*self.programs(), *self.temp.glob("kubeplace-*")],
            lambda left: not left,
            what="the run's processes and files to go",
            within=Deadline("test", 30),
        )


def require_tool(name):
    """Its path. Without it the test skips, except in CI."""
    if not (found := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return found


def scheduler_config(**plugins):
    """A KubeSchedulerConfiguration whose one profile has these `plugins`."""
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return json.dumps(kind | {"profiles": [{"plugins": plugins}]})

"""Tests on real kind clusters. `tox -e kind-offline` runs them beside an engine that holds nothing else."""

import os
import subprocess

import psutil
import pytest

from kubeplace.clusters.kind.config import IMAGE_VARIABLE
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE


class Engine:
    """The Docker engine and the rest of the machine, as one driver's runs leave them."""

    def __init__(self, driver):
        self._driver = driver
        self.users_kubeconfig = driver.temp.with_name("users-kubeconfig")
        self.users_kubeconfig.write_text("# untouched\n")
        driver.env["KUBECONFIG"] = str(self.users_kubeconfig)
        self._before = self._holdings()

    def containers(self):
        return self._docker("ps", "--all", "--format={{.Names}}") - self._before

    def assert_nothing_left(self):
        eventually(self._processes, lambda left: not left, what="the run's processes to go", within=PATIENCE)
        assert self._holdings() == self._before
        assert self.users_kubeconfig.read_text() == "# untouched\n"
        assert list(self._driver.cwd.glob(".pytest-kind")) == []
        self._driver.assert_nothing_left()

    def _holdings(self):
        return self._docker("ps", "--all", "--format={{.Names}}") | self._docker("volume", "ls", "--quiet")

    def _docker(self, *arguments):
        return set(subprocess.check_output(["docker", *arguments], text=True).split())

    def _processes(self):
        return [
            process.info["cmdline"]
            for process in psutil.process_iter(["environ", "cmdline"])
            if (process.info["environ"] or {}).get("TMPDIR") == str(self._driver.temp)
        ]


@pytest.fixture
def engine(kubeplace):
    if IMAGE_VARIABLE not in os.environ:
        pytest.skip("needs the offline engine: tox -e kind-offline")
    return Engine(kubeplace)

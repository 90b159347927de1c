"""Building programs from Go modules: the real Go, with simulated modules from a registry in a directory."""

import json
import re
import signal
import subprocess
import zipfile

import pytest

from kubeplace.clusters.binaries.catalogue import DESCHEDULER, KARMADA
from kubeplace.clusters.binaries.conda import pinned_package
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.binaries.gobuild import Estimate
from kubeplace.clusters.binaries.toolchain import PINNED_GO
from kubeplace.clusters.karmada.objects import crd_files
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE, require_tool

MAIN = """package main
import ("sigs.k8s.io/descheduler/pkg/version"; "example.invalid/word")
func main() { println("GitVersion:" + version.Get(), word.Word) }
"""
SOURCES = {
    "go.mod": f"module {DESCHEDULER.module}\ngo 1.24\nrequire example.invalid/word v1.0.0\n"
    "replace example.invalid/word => example.invalid/word v1.1.0\n",
    "cmd/descheduler/main.go": MAIN,
    "pkg/version/version.go": "package version\nvar version string\nfunc Get() string { return version }\n",
}
TWO_CASES = ("-k", "test_strategy_off or test_affinity_met")


class Registry:
    """Points a driver at an empty cache, and at no modules but those published here."""

    def __init__(self, kubeplace, directory):
        self.directory, self.bin, self.calls = directory / "registry", directory / "bin", directory / "calls"
        self.bin.mkdir()
        self.go = require_tool("go")
        self.wrap_go()
        for name in ("etcd", "kube-apiserver", "kube-scheduler"):
            (self.bin / name).symlink_to(Binaries(Settings()).path(name))
        kubeplace.env |= {
            "KUBEPLACE_CACHE": str(directory / "cache"),
            "GOMODCACHE": str(directory / "modules"),
            "GOPROXY": self.directory.as_uri(),
            "GOSUMDB": "off",
        }
        word = {"go.mod": "module example.invalid/word\n", "w.go": 'package word\nconst Word = "replaced"\n'}
        self.publish("example.invalid/word", "v1.1.0", word)

    def wrap_go(self, first=""):
        (self.bin / "go").write_text(
            f'#!/bin/sh\necho "$1" >> "{self.calls}"\n{first}\nexec "{self.go}" "$@"\n'
        )
        (self.bin / "go").chmod(0o755)

    def publish(self, module, version, files):
        directory = self.directory / module / "@v"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{version}.info").write_text(json.dumps({"Version": version}))
        (directory / f"{version}.mod").write_text(files["go.mod"])
        with zipfile.ZipFile(directory / f"{version}.zip", "w") as archive:
            for name, text in files.items():
                archive.writestr(f"{module}@{version}/{name}", text)

    def options(self, version="0.0.1"):
        return f"--bin-dir={self.bin}", f"--descheduler-version={version}"

    def fetch(self, version="0.0.1", into="out"):
        return "fetch", into, "--only=descheduler", *self.options(version)

    def times(self, command):
        return self.calls.read_text().split().count(command) if self.calls.exists() else 0


@pytest.fixture
def registry(kubeplace, tmp_path):
    return Registry(kubeplace, tmp_path)


def test_two_runs_at_once_share_one_build_with_the_replacement_and_the_version(kubeplace, registry):
    registry.publish(DESCHEDULER.module, "v0.0.1", SOURCES)
    started = [kubeplace.start(*registry.fetch(into=name)) for name in ("one", "two")]
    results = [kubeplace.finish(process) for process in started]
    assert [result.status for result in results] == [0, 0], results
    assert registry.times("build") == 1
    assert "building descheduler v0.0.1" in "".join(result.stderr for result in results)
    for name in ("one", "two"):
        said = subprocess.run([kubeplace.cwd / name / "descheduler"], capture_output=True, text=True)
        assert said.stderr == "GitVersion:v0.0.1 replaced\n"


@pytest.mark.parametrize(
    ("version", "files", "cause"),
    [
        ("v0.0.1", {"cmd/descheduler/main.go": "package main\nfunc main() { oops() }\n"}, "undefined: oops"),
        ("v0.0.1", {"go.mod": f"module {DESCHEDULER.module}\ngo 1.99\n"}, "requires go >= 1.99"),
    ],
    ids=["does-not-compile", "toolchain-not-served"],
)
def test_a_failed_build_names_its_cause_and_the_remedy(kubeplace, registry, version, files, cause):
    registry.publish(DESCHEDULER.module, version, SOURCES | files)
    result = kubeplace(*registry.fetch(version))
    last = result.stderr.splitlines()[-1]
    assert result.status == 3
    assert last.startswith(f"kubeplace: cannot build descheduler {version}: ")
    assert cause in last
    assert "--bin-dir" in last
    assert not (kubeplace.cwd / "out/descheduler").exists()


def test_a_module_that_is_not_the_pinned_one_is_an_error_not_a_skip(kubeplace, registry):
    registry.publish(DESCHEDULER.module, DESCHEDULER.default_version, SOURCES)
    result = kubeplace.run(*TWO_CASES, *registry.options(DESCHEDULER.default_version))
    assert (result.status, registry.times("build")) == (3, 0)
    assert "not the pinned h1:" in result.stdout


def test_a_version_that_the_registry_lacks_is_bad_input(kubeplace, registry):
    result = kubeplace(*registry.fetch())
    assert result.status == 4
    assert result.stderr.startswith("kubeplace: found no descheduler v0.0.1: ")


def test_a_go_on_the_path_that_is_new_enough_is_all_that_it_takes(kubeplace, registry):
    registry.publish(DESCHEDULER.module, "v0.0.1", SOURCES)
    arguments = ("fetch", "out", "--only=descheduler", "--descheduler-version=0.0.1")
    result = kubeplace(*arguments, KUBEPLACE_CONDA_MIRROR="http://127.0.0.1:1")
    assert result.status == 0, result.output
    assert b"go1.27" in subprocess.check_output([registry.go, "version", kubeplace.cwd / "out/descheduler"])


def test_an_older_go_is_made_to_fetch_the_pinned_one(kubeplace, registry):
    registry.publish(DESCHEDULER.module, "v0.0.1", SOURCES)
    registry.go = pinned_package("go").directory() / "go/bin/go"
    registry.wrap_go()
    result = kubeplace(*registry.fetch())
    assert result.status == 3
    assert f"download {PINNED_GO}" in result.stderr


def test_the_estimate_follows_this_machines_pace():
    """A simulated machine that needs an hour for what a typical one does in minutes."""
    now, sizes = 0, {str(number): 100_000 for number in range(1000)}
    estimate = Estimate(sizes, lambda: now)
    now = 1800
    assert re.fullmatch(
        r"500 of 1000 packages compiled, about [123]\d min to go", estimate.after([*sizes][:500])
    )
    assert estimate.after(["go: downloading x", *sizes]) == "linking"


def test_cases_skip_when_the_program_cannot_be_had_and_two_workers_try_once(kubeplace, registry):
    result = kubeplace.run(*TWO_CASES, *registry.options(DESCHEDULER.default_version), "-n2", "-rs")
    assert list(result.outcomes.values()) == ["skipped"] * 2
    assert result.status == 5
    assert f"cannot build descheduler {DESCHEDULER.default_version}" in result.stdout
    assert registry.times("mod") == 1

    required = kubeplace.run(
        *TWO_CASES, *registry.options(DESCHEDULER.default_version), "--require=descheduler"
    )
    assert required.status == 1
    assert "--require descheduler allows no skip: cannot build" in required.stdout
    assert registry.times("mod") == 2


def test_karmada_cases_skip_likewise_and_still_reach_the_report(kubeplace, registry):
    result = kubeplace.run("-m", "core and karmada", f"--bin-dir={registry.bin}", "-rs")
    assert result.status == 5
    assert registry.times("mod") == 1
    assert "cannot build karmada" in json.dumps(result.report)


def test_a_killed_build_leaves_nothing_and_the_next_succeeds(kubeplace, registry):
    registry.publish(DESCHEDULER.module, "v0.0.1", SOURCES)
    registry.wrap_go('[ "$1" != build ] || sleep 600')
    building = kubeplace.start(*registry.fetch())
    eventually(lambda: "sleep" in kubeplace.programs(), what="the build to begin", within=PATIENCE)
    building.send_signal(signal.SIGKILL)
    building.wait()
    kubeplace.assert_nothing_left()
    registry.wrap_go()
    assert kubeplace(*registry.fetch()).status == 0


@pytest.mark.parametrize("version", ["latest", "", "1.19", "v1.2.3/../x", "v1.2.3\n"])
def test_a_version_must_be_a_release(kubeplace, version):
    result = kubeplace("fetch", "out", f"--karmada-version={version}")
    assert result.status == 4
    takes = f"takes a release such as {KARMADA.default_version}"
    assert result.stderr == f"kubeplace: --karmada-version {takes}, not {version!r}\n"


def test_fetch_brings_karmadas_crds_beside_the_users_own_and_can_be_repeated_in_place(kubeplace):
    mine = kubeplace.write("out/crds/mine.yaml", "kind: Mine")
    for own in (["--bin-dir=out"], [], ["--bin-dir=out"]):
        assert kubeplace("fetch", "out", "--only=karmada-webhook", *own).status == 0
        assert len(crd_files(kubeplace.cwd / "out/crds")) == 9
        assert mine.read_text() == "kind: Mine"
    said = subprocess.run([kubeplace.cwd / "out/karmada-webhook", "version"], capture_output=True, text=True)
    assert f'GitVersion:"{KARMADA.default_version}"' in said.stdout

"""Building programs from Go modules: the real Go, with simulated modules from a registry in a folder."""

import json
import signal
import subprocess
import zipfile

import pytest

from kubeplace.clusters.conda import builds
from kubeplace.clusters.gotools import DESCHEDULER, KARMADA, NEWER_GO
from kubeplace.clusters.karmada_objects import crd_files
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE

MAIN = """package main
import ("sigs.k8s.io/descheduler/pkg/version"; "example.invalid/word")
func main() { println("GitVersion:" + version.Get(), word.Word) }
"""
SOURCES = {
    "go.mod": f"module {DESCHEDULER.path}\ngo 1.24\nrequire example.invalid/word v1.0.0\n"
    "replace example.invalid/word => example.invalid/word v1.1.0\n",
    "cmd/descheduler/main.go": MAIN,
    "pkg/version/version.go": "package version\nvar version string\nfunc Get() string { return version }\n",
}
TWO_CASES = ("-k", "test_strategy_off or test_affinity_met")


class Registry:
    """Points a driver at an empty cache, and at no modules but those published here."""

    def __init__(self, kubeplace, folder):
        self.folder, self.bin, self.calls = folder / "registry", folder / "bin", folder / "calls"
        self.bin.mkdir()
        self.go = builds("go")[-1].folder() / "go/bin/go"
        self.wrap_go()
        for name in ("etcd", "kube-apiserver", "kube-scheduler"):
            package = builds("etcd" if name == "etcd" else "kubernetes-server")[-1]
            (self.bin / name).symlink_to(package.folder() / "bin" / name)
        kubeplace.env |= {
            "KUBEPLACE_CACHE": str(folder / "cache"),
            "GOMODCACHE": str(folder / "modules"),
            "GOPROXY": self.folder.as_uri(),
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
        folder = self.folder / module / "@v"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{version}.info").write_text(json.dumps({"Version": version}))
        (folder / f"{version}.mod").write_text(files["go.mod"])
        with zipfile.ZipFile(folder / f"{version}.zip", "w") as archive:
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
    registry.publish(DESCHEDULER.path, "v0.0.1", SOURCES)
    started = [kubeplace.start(*registry.fetch(into=name)) for name in ("one", "two")]
    results = [kubeplace.finish(each) for each in started]
    assert [result.status for result in results] == [0, 0], results
    assert registry.times("build") == 1
    assert "building descheduler v0.0.1" in "".join(result.stderr for result in results)
    for name in ("one", "two"):
        said = subprocess.run([kubeplace.cwd / name / "descheduler"], capture_output=True, text=True)
        assert said.stderr == "GitVersion:v0.0.1 replaced\n"


@pytest.mark.parametrize(
    ("version", "files", "cause"),
    [
        (DESCHEDULER.pinned_version, {}, "not the pinned h1:"),
        ("v0.0.1", {"cmd/descheduler/main.go": "package main\nfunc main() { oops() }\n"}, "undefined: oops"),
        ("v0.0.1", {"go.mod": f"module {DESCHEDULER.path}\ngo 1.99\n"}, NEWER_GO),
    ],
    ids=["tampered", "does-not-compile", "toolchain-not-served"],
)
def test_a_failed_build_names_its_cause_and_the_remedy(kubeplace, registry, version, files, cause):
    registry.publish(DESCHEDULER.path, version, SOURCES | files)
    result = kubeplace(*registry.fetch(version))
    last = result.stderr.splitlines()[-1]
    assert result.status == 3
    assert last.startswith(f"kubeplace: cannot build descheduler {version}: ")
    assert cause in last
    assert "--bin-dir" in last
    assert not (kubeplace.cwd / "out/descheduler").exists()


def test_cases_skip_when_the_program_cannot_be_had_and_two_workers_try_once(kubeplace, registry):
    result = kubeplace.run(*TWO_CASES, *registry.options(), "-n2", "-rs")
    assert list(result.outcomes.values()) == ["skipped"] * 2
    assert result.status == 5
    assert "cannot build descheduler v0.0.1" in result.stdout
    assert registry.times("mod") == 1

    required = kubeplace.run(*TWO_CASES, *registry.options(), "--require=descheduler")
    assert required.status == 1
    assert "--require descheduler allows no skip: cannot build" in required.stdout
    assert registry.times("mod") == 2


def test_karmada_cases_skip_likewise_and_still_reach_the_report(kubeplace, registry):
    result = kubeplace.run("-m", "core and karmada", f"--bin-dir={registry.bin}", "-rs")
    assert result.status == 5
    assert registry.times("mod") == 1
    assert "cannot build karmada" in json.dumps(result.report)


def test_a_killed_build_leaves_nothing_and_the_next_succeeds(kubeplace, registry):
    registry.publish(DESCHEDULER.path, "v0.0.1", SOURCES)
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
    assert (
        result.stderr
        == f"kubeplace: --karmada-version takes a release such as {KARMADA.pinned_version}, not {version!r}\n"
    )


def test_fetch_brings_karmadas_crds_and_can_be_repeated_in_place(kubeplace):
    for own in ([], ["--bin-dir=out"]):
        assert kubeplace("fetch", "out", "--only=karmada-webhook", *own).status == 0
        assert len(crd_files(kubeplace.cwd / "out/crds")) == 9
    said = subprocess.run([kubeplace.cwd / "out/karmada-webhook", "version"], capture_output=True, text=True)
    assert f'GitVersion:"{KARMADA.pinned_version}"' in said.stdout

"""Choosing a release, feature gates, and what is expected of each release."""

import json
import re
import subprocess
import sys

import pytest

from kubeplace.clusters.binaries.cache import pins
from kubeplace.clusters.binaries.catalogue import KIND, KUBERNETES
from kubeplace.clusters.binaries.conda import pinned_package
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.binaries.releases import NEWEST_MINOR, RELEASES, kubernetes_version
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput, NewerThanRelease, Unavailable
from kubeplace.helpers.kube.feature_gates import FeatureGate
from kubeplace.helpers.kube.version import Release

from driving import CHECKOUT

IMAGE_VOLUME = "suites/scheduler/test_image_locality.py::test_image_volume"
WITH_CONTROLLERS = """
import pytest, psutil
from kubeplace.helpers.cluster import Need

@pytest.mark.needs(Need.CONTROLLERS)
@pytest.mark.feature_gate("GenericWorkload", since="1.35")
def test_mine(sandbox):
    started = {child.name(): child.cmdline() for child in psutil.Process().children()}
    for name in ("kube-apiserver", "kube-scheduler", "kube-controller-manager"):
        assert "--feature-gates=ImageVolume=true,GenericWorkload=true" in started[name]
    from kubeplace.helpers.objects import node, pod
    assert sandbox.nodes(node()) == [sandbox.schedule(pod()).node]
"""


@pytest.mark.parametrize(
    ("wanted", "version"),
    [(None, "v1.34.3"), ("1.37", "v1.37.3"), ("1.37.2", "v1.37.2"), ("1.38.0-rc.0", "v1.38.0-rc.0")],
)
def test_what_a_version_means(wanted, version):
    assert kubernetes_version(wanted) == version


@pytest.mark.parametrize(("wanted", "complaint"), [("1.28.15", "too old"), ("1.99", "such as 1.99.0")])
def test_a_version_that_cannot_be_started(wanted, complaint):
    with pytest.raises(BadInput, match=complaint):
        kubernetes_version(wanted)


@pytest.mark.parametrize("listed", RELEASES.values(), ids=RELEASES)
def test_every_listed_release_is_pinned_and_in_the_manual(listed):
    version = f"v{listed.patch}"
    assert pinned_package("kubernetes-server", version) or f"{KUBERNETES.module}@{version}" in pins("go")
    assert f"{KIND.module}@{listed.kind}" in pins("go")
    assert f" {listed.patch}" in re.search("means one of .*", (CHECKOUT / "docs/releases.md").read_text())[0]


def test_the_nightly_matrix_is_the_table():
    assert json.loads(subprocess.check_output([sys.executable, CHECKOUT / ".github/list-releases"])) == [
        *RELEASES
    ]


def test_a_newer_release_gets_the_newest_expectations_and_one_note(kubeplace):
    """The real scheduler, under a simulated version."""
    real = Binaries(Settings(kubernetes_version=NEWEST_MINOR)).path("kube-scheduler")
    script = f'#!/bin/sh\n[ "$1" != --version ] || exec echo Kubernetes v1.99.0-rc.1\nexec "{real}" "$@"\n'
    kubeplace.write("bin/kube-scheduler", script).chmod(0o755)
    cases = ("-k", "test_image_volume or what_would_be_left", "-n2")
    result = kubeplace.run(f"--kubernetes-version={NEWEST_MINOR}", "--bin-dir=bin", *cases)
    assert list(result.outcomes.values()) == ["passed"] * 5, result.output
    assert result.output.count("is newer than kubeplace knows") == 1
    assert f"held to {NEWEST_MINOR}'s behaviour" in result.report["notes"][0]


def test_a_case_skips_with_the_remedy_until_its_gate_is_on(kubeplace):
    without = kubeplace.run(IMAGE_VOLUME, "--require=image_locality")
    assert list(without.outcomes.values()) == ["skipped"]
    assert "pass --feature-gates=ImageVolume=true" in without.stdout
    assert kubeplace.run(IMAGE_VOLUME, "--feature-gates=ImageVolume=true").having("passed")


def test_gates_reach_every_component_with_the_apis_that_they_need(kubeplace):
    file = kubeplace.write("test_mine.py", WITH_CONTROLLERS)
    gates = ("--feature-gates=ImageVolume=false", "--feature-gates=GenericWorkload=true, ImageVolume=True")
    result = kubeplace.run(file, f"--kubernetes-version={NEWEST_MINOR}", *gates)
    assert result.outcomes == {"test_mine": "passed"}, result.output


@pytest.mark.parametrize(
    ("release", "reported", "skip"),
    [
        ("1.30", {}, NewerThanRelease),
        ("1.32", {}, NewerThanRelease),
        ("1.32", {"Gate": True}, None),
        ("1.35", {}, None),
        ("1.35", {"Gate": False}, Unavailable),
    ],
)
def test_only_a_gate_that_is_off_by_default_excuses_a_skip(release, reported, skip):
    try:
        FeatureGate("Gate", since="1.31", on_since="1.35").require(Release.parse(release), reported)
        raised = None
    except Unavailable as unavailable:
        raised = type(unavailable)
    assert raised is skip

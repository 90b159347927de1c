"""What `--target kind` does before, and without, a cluster. tests/kind has the tests that need Docker."""

import json
import os
import platform
import shutil
import signal
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import pytest

from kubeplace.clusters.binaries.catalogue import KIND
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.kind import inotify
from kubeplace.clusters.kind.cli import kind_binary
from kubeplace.clusters.kind.config import CONFIGS, IMAGE_VARIABLE, KindConfig, is_release, stock_image
from kubeplace.clusters.kind.target import KindTarget
from kubeplace.clusters.settings import KindChoices, Settings
from kubeplace.helpers.errors import BadInput, EnvironmentFault
from kubeplace.helpers.waiting import eventually
from kubeplace.runner.options import settings_from

from driving import PATIENCE

# A simulation of kind, whose `create` does what the test says.
SIMULATED_KIND = """#!/bin/sh
echo "$1 $2 $3" >>"$0.calls"
[ "$1" != create ] || { %s; }
"""


@pytest.fixture(autouse=True)
def no_preset_image(monkeypatch):
    monkeypatch.delenv(IMAGE_VARIABLE, raising=False)


@pytest.fixture
def simulated_kind(tmp_path):
    def install(on_create):
        program = tmp_path / "kind"
        program.write_text(SIMULATED_KIND % on_create)
        program.chmod(0o755)
        (calls := tmp_path / "kind.calls").touch()
        return f"--kind-bin={program}", lambda: [line.split() for line in calls.read_text().splitlines()]

    return install


def test_no_engine_gives_kinds_own_message(kubeplace):
    result = kubeplace.run("--target=kind", DOCKER_HOST=f"unix://{kubeplace.temp}/no-engine")
    assert result.status == 3
    assert "is a Docker engine running?\nERROR: failed to list clusters" in result.output
    assert list(kubeplace.cwd.iterdir()) == []
    kubeplace.assert_nothing_left()


def test_failed_creation_is_tried_once_and_removed(kubeplace, simulated_kind):
    option, calls = simulated_kind("echo Preparing; echo 'ERROR: no space left' >&2; exit 1")
    result = kubeplace.run("--target=kind", option, "-n2", "--keep-cluster", "--cluster-name=mine")
    assert result.status == 3
    assert "kind could not create mine:\nERROR: no space left" in result.output
    assert [call for call in calls() if call[0] != "get"] == [
        ["create", "cluster", "--name=mine"],
        ["delete", "cluster", "--name=mine"],
    ]
    assert list(kubeplace.cwd.iterdir()) == []
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_container_that_appears_late_is_removed_too(kubeplace, simulated_kind, ending):
    option, calls = simulated_kind('(echo docker began; sleep 1; echo docker done) >>"$0.calls" & wait')
    run = kubeplace.start_run("--target=kind", option)
    eventually(calls, lambda made: ["docker", "began"] in made, what="the creation", within=PATIENCE)
    run.send_signal(ending)
    kubeplace.finish(run)
    kubeplace.assert_nothing_left()
    assert ["docker", "done"] in calls()
    assert calls()[-1][0] == "delete"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"target": "local", "keep_cluster": True}, "--keep-cluster is for --target kind"),
        ({"kubeconfig": "mine"}, "--kubeconfig is for --target existing"),
        ({"cluster_name": "../Up"}, "--cluster-name takes"),
        ({"kind_image": ""}, "--kind-image takes"),
        ({"kind_bin": "/"}, "is not an executable file"),
        ({"kind_config": "missing.yaml"}, "cannot read the kind configuration"),
        ({"kind_config": str(CONFIGS.parent / "access/rbac/basic.yaml")}, "its kind must be Cluster"),
        ({"kind_image": "node:1", "kubernetes_version": "1.33"}, "give one"),
        ({"kubernetes_version": "1.3"}, "no node image of Kubernetes 1.3 is known"),
    ],
)
def test_bad_input_is_named(options, complaint):
    with pytest.raises(BadInput, match=complaint):
        KindConfig.chosen(settings_from(Namespace(**{"target": "kind"} | options)))


def test_pytest_kinds_default_name_names_no_cluster():
    assert settings_from(Namespace(target="kind", cluster_name="pytest-kind")).kind.cluster_name is None


@pytest.mark.parametrize(
    ("wanted", "image"),
    [
        (None, "kindest/node:v1.34.3@sha256"),
        ("1.31", "kindest/node:v1.31.14@sha256"),
        ("1.31.1", "kindest/node:v1.31.1"),
        ("1.37", "kindest/node:v1.37.0@sha256"),
        ("1.36.0", "kindest/node:v1.36.0"),
    ],
)
def test_stock_image(wanted, image):
    assert stock_image(wanted).startswith(image)
    assert is_release(image.partition(":")[2], wanted or "1.34")


def test_users_configuration_is_laid_over_ours(tmp_path):
    file = tmp_path / "kind.yaml"
    file.write_text(json.dumps({"kind": "Cluster", "nodes": [{}], "kubeadmConfigPatches": ["kind: Theirs"]}))
    ours, theirs = (KindConfig.chosen(Settings(kind=KindChoices(config=layer))) for layer in (None, file))
    assert theirs.config["nodes"] == [{}]
    assert theirs.config["kubeadmConfigPatches"] == [*ours.config["kubeadmConfigPatches"], "kind: Theirs"]
    node = {"metadata": theirs.labelled_config["nodes"][0]}
    assert (theirs.made(node), ours.made(node)) == (True, False)


def test_other_platforms_take_kind_from_the_path(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    monkeypatch.setenv("KUBEPLACE_CACHE", str(tmp_path / "cache"))
    true = shutil.which("true")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EnvironmentFault, match=r"cannot build kind .* there is no Go"):
        kind_binary(Settings(), None)
    (tmp_path / "kind").symlink_to(true)
    assert kind_binary(Settings(), None) == tmp_path / "kind"


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        (stock_image(None), "v0.31.0"),
        (stock_image("1.37"), "v0.33.0"),
        ("host.invalid:1.30.0/node", "v0.33.0"),
        ("localhost/kubeplace-node:v1.35.12-0123abcd", "v0.31.0"),
        ("mine:v1.99.0", "v0.33.0"),
    ],
)
def test_the_kind_supports_the_images_release(monkeypatch, image, kind):
    monkeypatch.setattr(Binaries, "path", lambda binaries, _: binaries.wanted_version(KIND))
    assert kind_binary(Settings(), KindConfig(image, {}).release) == kind


def test_feature_gates_reach_the_cluster():
    plain, gated = (
        KindConfig.chosen(Settings(feature_gates=gates)) for gates in ({}, {"A": True, "B": False})
    )
    assert gated.config == plain.config | {
        "featureGates": {"A": True, "B": False},
        "runtimeConfig": {"api/all": "true"},
    }


@pytest.fixture
def simulated_proc(tmp_path, monkeypatch):
    def install(instances, watches):
        (limits := tmp_path / "sys/fs/inotify").mkdir(parents=True)
        (limits / "max_user_instances").write_text(f"{instances}\n")
        (limits / "max_user_watches").write_text(f"{watches}\n")

    monkeypatch.setattr(inotify, "PROC", tmp_path)
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    return install


@pytest.mark.parametrize(
    ("limits", "remedy"), [((16, 8192), "max_user_instances=512"), ((128, 100), "max_user_watches=524288")]
)
def test_no_cluster_is_begun_without_room_for_its_watches(simulated_proc, simulated_kind, limits, remedy):
    simulated_proc(*limits)
    option, calls = simulated_kind("true")
    settings = Settings("kind", kind=KindChoices(binary=Path(option.partition("=")[2])))
    with (
        closing(KindTarget(settings)) as target,
        pytest.raises(EnvironmentFault, match=f"sysctl fs.inotify.{remedy}"),
    ):
        target.prepare()
    assert calls() == [["get", "clusters"]]


def test_ubuntus_limits_allow_a_cluster_and_are_named_if_it_fails(simulated_proc, monkeypatch):
    simulated_proc(128, 8192)
    inotify.check_inotify(5)
    assert (
        "sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288"
        in inotify.inotify_hint()
    )
    monkeypatch.setenv("DOCKER_HOST", "ssh://elsewhere.invalid")
    assert inotify.inotify_hint() == ""


def test_offline_names_what_the_machine_lacks(kubeplace):
    offline = [sys.executable, "-m", "kubeplace.runner.offline"]
    unknown = kubeplace("no-such-command", program=offline)
    assert (unknown.status, unknown.output) == (4, "kubeplace: there is no command 'no-such-command'\n")
    bare = kubeplace(program=offline, PATH=kubeplace.cwd)
    assert bare.status == 3
    assert ("apt-get install debootstrap docker.io" if os.geteuid() == 0 else "needs root") in bare.output

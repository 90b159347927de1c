"""Who creates a kind cluster, who deletes it, and what is left."""

import json
import signal
import subprocess

import pytest

from kubeplace.clusters.kind.config import CONFIGS
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE
from endless import under_way

ONE_NODE = f"--kind-config={CONFIGS / 'member.yaml'}"
ONE_CASE = ("-k", "larger-image-wins")

WAITS = """
import signal
from pathlib import Path

def test_waits(sandbox):
    Path("started").touch()
    signal.pause()
"""
ACROSS_A_ROTATION = """
from kubeplace.clusters.access.scheduler_log import scheduler_pods
from kubeplace.helpers.objects import having, node, node_affinity, pod
from kubeplace.helpers.kube.manifests import path_of
from kubeplace.helpers.waiting import SCHEDULING, eventually

def test_scores(sandbox):
    liked, other = sandbox.nodes(node({"a": "b"}), node())
    log, beginnings = f"{path_of(scheduler_pods(sandbox.api)[0])}/log", set()

    def schedule_one_more():
        decision = sandbox.schedule(pod(affinity=node_affinity(preferred=[(1, having({"a": "b"}))])))
        sandbox.api.delete(path_of(decision.pod))
        beginnings.add(sandbox.api.read("GET", log, limitBytes=30, timestamps="true"))
        return decision

    decisions = []
    eventually(
        lambda: decisions.append(schedule_one_more()) or len(beginnings - {b""}) > 2,
        what="two rotations",
        within=SCHEDULING,
        every=0.1,
    )
    for decision in decisions:
        sandbox.assert_scores(decision, {"NodeAffinity": {liked: 100, other: 0}})
"""
TWO_IN_TURN = """
names = []

def test_first(sandbox):
    names.append(sandbox.name)

def test_second(cluster):
    earlier = cluster.api.find(f"/api/v1/namespaces/{names[0]}")
    assert earlier is None or earlier["status"]["phase"] == "Terminating"
"""
SMALL_LOGS = {
    "kind": "Cluster",
    "nodes": [{"role": "control-plane"}],
    "kubeadmConfigPatches": [
        json.dumps(
            {
                "kind": "KubeletConfiguration",
                "containerLogMaxSize": "20Ki",
                "containerLogMonitorInterval": "3s",
            }
        )
    ],
}


def test_kept_cluster_is_reused_and_never_deleted(kubeplace, engine):
    config = f"--kind-config={kubeplace.write('small-logs.json', json.dumps(SMALL_LOGS))}"
    cases = kubeplace.write("test_rotation.py", ACROSS_A_ROTATION)
    try:
        first = kubeplace.run("--target=kind", config, "--keep-cluster", cases)
        assert first.outcomes == {"test_scores": "passed"}, first.output
        (container,) = engine.containers()
        name = container.removesuffix("-control-plane")

        again = kubeplace.run("--target=kind", config, *ONE_CASE)
        assert again.status == 0, again.output
        assert f"kind cluster {name}, Kubernetes v1." in again.output
        assert "already there" in again.output

        kubectl = ["docker", "exec", container, "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf"]
        listing = ["get", "namespaces", "--selector=kubeplace.test/run", "-o=jsonpath={..phase}"]
        assert "Active" not in subprocess.check_output([*kubectl, *listing], text=True)

        for other, complaint in ((ONE_NODE, "was not made from"), ("--kubernetes-version=1.2", "runs v1.")):
            refused = kubeplace.run("--target=kind", f"--cluster-name={name}", other, *ONE_CASE)
            assert (refused.status, complaint in refused.output) == (4, True), refused.output
        assert engine.containers() == {container}
    finally:
        for container in engine.containers():
            subprocess.run(["docker", "rm", "--force", "--volumes", container], check=True)
    engine.assert_nothing_left()


def test_a_users_namespace_goes_with_its_case_even_if_the_cluster_soon_will(kubeplace, engine):
    result = kubeplace.run("--target=kind", ONE_NODE, kubeplace.write("test_mine.py", TWO_IN_TURN))
    assert result.outcomes == {"test_first": "passed", "test_second": "passed"}, result.output
    engine.assert_nothing_left()


def test_ctrl_c_during_a_case_leaves_nothing(kubeplace, engine):
    run = kubeplace.start_run("--target=kind", ONE_NODE, kubeplace.write("test_waits.py", WAITS))
    eventually((kubeplace.cwd / "started").exists, what="the case to start", within=PATIENCE)
    run.send_signal(signal.SIGINT)
    assert kubeplace.finish(run).status == pytest.ExitCode.INTERRUPTED
    assert engine.containers() == set(), "the cluster must be gone by the time the run ends"
    engine.assert_nothing_left()


def test_a_control_plane_node_that_dies_ends_the_run_with_its_name(kubeplace, engine):
    run = under_way(kubeplace, "--target=kind", ONE_NODE, "--timeout-scale=100")
    (container,) = engine.containers()
    subprocess.run(["docker", "kill", container], check=True)
    run.wait(timeout=90)
    result = kubeplace.finish(run)
    assert result.status == 3, result.output
    assert f"{container.removesuffix('-control-plane')} is down" in result.report["cases"][0]["message"]
    engine.assert_nothing_left()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_run_that_ends_during_creation_leaves_nothing(kubeplace, engine, ending):
    run = kubeplace.start_run("--target=kind", "--keep-cluster")
    eventually(engine.containers, what="the first container", within=PATIENCE)
    run.send_signal(ending)
    kubeplace.finish(run)
    engine.assert_nothing_left()


def test_kind_judges_the_users_configuration(kubeplace, engine):
    config = kubeplace.write("kind.yaml", "kind: Cluster\nnetwroking: {}\n")
    result = kubeplace.run("--target=kind", f"--kind-config={config}")
    assert result.status == 3
    assert "field netwroking not found" in result.output
    engine.assert_nothing_left()

"""`explain` against real kubelets: it gets a dump before each generated step, and must foretell the step."""

import json
import os
import random
import subprocess
from collections import Counter
from contextlib import closing, suppress
from itertools import product

import pytest

from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.kind.config import IMAGE_VARIABLE, OFFLINE_BUSYBOX
from kubeplace.clusters.kind.target import KindTarget
from kubeplace.clusters.settings import Settings
from kubeplace.explain.inputs.kinds import KINDS
from kubeplace.explain.inputs.manifests import read_manifests
from kubeplace.explain.inputs.snapshot import snapshot_of
from kubeplace.explain.inputs.what_if import WhatIf
from kubeplace.explain.scenarios.tie_search import TieSearch
from kubeplace.explain.simulation.simulation import Question
from kubeplace.explain.simulation.simulator import Simulator
from kubeplace.explain.summary import answer_as_text
from kubeplace.helpers.kube.manifests import NODES, collection, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME, condition, having, merged, node_affinity
from kubeplace.helpers.waiting import eventually

from driving import KUBEPLACE, PATIENCE
from given import avoiding, budget, places, thing, workload

SEEDS = range(int(os.environ.get("KUBEPLACE_TEST_CLUSTERS", "1")))
ZONE = "topology.kubernetes.io/zone"
DUMPED = (
    "nodes,namespaces,pods,deployments,replicasets,statefulsets,daemonsets,jobs,"
    "limitranges,resourcequotas,poddisruptionbudgets,priorityclasses"
)
PENDING = "Pending"


def generated_nodes(chance, names):
    """What to patch each node with. The first worker takes any pod."""
    effects = {name: chance.choice([None, "NoSchedule", "PreferNoSchedule"]) for name in names}
    return {
        name: {
            "metadata": {"labels": {ZONE: chance.choice("ab"), "disk": chance.choice(["ssd", "hdd"])}},
            "spec": {
                "unschedulable": False,
                "taints": [{"key": "team", "effect": effect}] if effect and name != names[1] else [],
            },
        }
        for name, effect in effects.items()
    }


def generated_policies(chance):
    limits = [{"type": "Container", "defaultRequest": {"cpu": chance.choice(["200m", "600m"])}}]
    return [
        thing("LimitRange", "defaults", spec={"limits": limits}),
        thing("ResourceQuota", "pods", spec={"hard": {"pods": str(chance.choice([6, 50]))}}),
    ]


def generated_workload(chance, name, kinds):
    own = {"matchLabels": {"app": name}}
    spread = {"maxSkew": 1, "topologyKey": chance.choice([ZONE, HOSTNAME]), "labelSelector": own}
    wishes = [
        {"nodeSelector": {"disk": chance.choice(["ssd", "hdd"])}},
        {"tolerations": [{"key": "team", "operator": "Exists"}]},
        {"affinity": avoiding(chance.choice([name, "first"]))},
        {
            "affinity": node_affinity(
                preferred=[(chance.randint(1, 100), having({ZONE: chance.choice("ab")}))]
            )
        },
        {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}]},
        {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]},
    ]
    spec = {"terminationGracePeriodSeconds": 0}
    for wish in chance.sample(wishes, 2):
        spec |= wish
    cpu = chance.choice([{}, {"cpu": "150m"}, {"cpu": "450m"}, {"cpu": "1100m"}])
    made = workload(kind := chance.choice(kinds), name, replicas := chance.randint(1, 4), spec=spec, **cpu)
    template = made["spec"]["template"]["spec"]
    template["containers"][0] |= {"image": OFFLINE_BUSYBOX, "command": ["sleep", "86400"]}
    if kind in ("DaemonSet", "Job"):
        del made["spec"]["replicas"]
    if kind == "Job":
        del made["spec"]["selector"]
        made["spec"]["parallelism"], template["restartPolicy"] = replicas, "Never"
    return made


class Kind:
    """A kind cluster, driven with kubectl."""

    def __init__(self, cluster, simulator, directory):
        self.api, self._kubeconfig = cluster.api, f"--kubeconfig={cluster.kubeconfig}"
        self._simulator, self._directory = simulator, directory
        self._kubectl = Binaries(Settings()).path("kubectl")
        self.nodes = sorted(map(name_of, self.api.items(NODES)))
        self.namespace = "default"

    def kubectl(self, *arguments):
        command = [self._kubectl, self._kubeconfig, f"--cache-dir={self._directory}", *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def file_of(self, *manifests):
        items = [
            merged(each, {"apiVersion": KINDS[each["kind"]].api_version})
            | {"metadata": each["metadata"] | {"namespace": self.namespace}}
            for each in manifests
        ]
        (path := self._directory / "given.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        )
        return path

    def foretell(self, *manifests, drain=(), redacted=False):
        """Each answer that some way of breaking ties gives."""
        dump = self._directory / "dump.json"
        if redacted:
            subprocess.run([*KUBEPLACE, "snapshot", dump, self._kubeconfig], check=True)
        else:
            dump.write_bytes(self.kubectl("get", DUMPED, "-A", "-ojson"))
        snapshot = snapshot_of(read_manifests(self.file_of(*manifests)), read_manifests(dump))
        play = self._simulator.load(Question(snapshot, WhatIf(frozenset(drain))))
        answers = [answer for answer, _ in TieSearch(play, snapshot, self.nodes, 0)]
        print(answer_as_text(answers[0], everything=True))
        return answers

    def pods(self):
        return self.api.items(collection("v1", "Pod", self.namespace))

    def wait_for(self, foretold, earlier, place=str):
        """Until every pod runs or was refused, and those that are new are as in one of these outcomes."""

        def outcome():
            pods = self.pods()
            for pod in pods:
                is_refused = condition(pod, "PodScheduled").get("reason") == "Unschedulable"
                assert is_refused or condition(pod, "Ready").get("status") == "True", pod["status"]
                assert "deletionTimestamp" not in pod["metadata"]
            return Counter(
                (pod["metadata"]["labels"]["app"], place(pod["spec"].get("nodeName", PENDING)))
                for pod in pods
                if pod["metadata"]["uid"] not in earlier
            )

        eventually(outcome, foretold.__contains__, what=f"one of {foretold}", within=PATIENCE, every=0.2)

    def uids(self, *, waiting=True):
        return {pod["metadata"]["uid"] for pod in self.pods() if waiting or "nodeName" in pod["spec"]}


def outcomes_of(answers, place=str):
    """The search does not play out the last pod's tie, since nothing follows it."""
    for answer in answers:
        made = [result for result in answer.pods if result.outcome != "not created"]
        places = [[result.node or PENDING] for result in made]
        if made and answer.is_clean:
            places[-1] = made[-1].winners
        for chosen in product(*places):
            yield Counter(
                (result.workload[2], place(node)) for result, node in zip(made, chosen, strict=True)
            )


@pytest.fixture(scope="module")
def kind(tmp_path_factory):
    if IMAGE_VARIABLE not in os.environ:
        pytest.skip("needs the offline engine: tox -e kind-offline")
    with closing(KindTarget(Settings(target="kind"))) as target:
        target.prepare()
        cluster = target.connect()
        with closing(Simulator(Settings(kubernetes_version=str(cluster.release)))) as simulator:
            simulator.prepare()
            yield Kind(cluster, simulator, tmp_path_factory.mktemp("kind"))


@pytest.fixture
def chance(kind, seed):
    """With the generated cluster set up."""
    chance, kind.namespace = random.Random(seed), f"generated-{seed}"
    for name, change in generated_nodes(chance, kind.nodes).items():
        kind.api.patch(f"{NODES}/{name}", change)
    namespace = kind.api.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": kind.namespace}}
    )
    kind.kubectl("apply", "-f", kind.file_of(*generated_policies(chance)))
    yield chance
    kind.api.delete(path_of(namespace))
    eventually(kind.pods, lambda pods: not pods, what="the pods to go", within=PATIENCE, every=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_new_workloads_land_as_foretold(kind, chance):
    for step, name in enumerate(("first", "second", "third")):
        given = generated_workload(chance, name, ["Deployment", "StatefulSet", "DaemonSet", "Job"])
        answers, earlier = kind.foretell(given, redacted=step == 1), kind.uids()
        # Which nodes a DaemonSet serves before its quota runs out is left to chance.
        is_rationed = given["kind"] == "DaemonSet" and "not created" in places(answers[0]).values()
        place = PENDING.__eq__ if is_rationed else str
        kind.kubectl("apply", "-f", kind.file_of(given))
        kind.wait_for(list(outcomes_of(answers, place)), earlier, place)


@pytest.mark.parametrize("seed", [1000 + seed for seed in SEEDS])
def test_a_rollout_and_a_drain_end_as_foretold(kind, chance):
    first = generated_workload(chance, "first", ["Deployment"])
    foretold = list(outcomes_of(kind.foretell(first)))
    kind.kubectl("apply", "-f", kind.file_of(first, budget("first", maxUnavailable=chance.choice([0, 1, 1]))))
    kind.wait_for(foretold, set())

    node, earlier = kind.nodes[1], kind.uids()
    answers = kind.foretell(drain=[node])
    finishes = {not answer.disruption.blocked for answer in answers}
    # kubectl tries a refused eviction again every five seconds, and never gives up by itself.
    patience, finished = f"--timeout={PATIENCE.seconds if True in finishes else 12:.0f}s", False
    with suppress(subprocess.CalledProcessError):
        finished = bool(kind.kubectl("drain", node, "--ignore-daemonsets", patience))
    assert finished in finishes
    kind.wait_for(list(outcomes_of(answers)), earlier)

    # Which old pod goes first is a matter of timing, so only the numbers that run and wait are promised.
    first["spec"]["template"]["metadata"]["annotations"] = {"version": "2"}
    foretold = list(outcomes_of(kind.foretell(first, redacted=True), PENDING.__eq__))
    earlier = kind.uids(waiting=False)
    kind.kubectl("apply", "-f", kind.file_of(first))
    kind.wait_for(foretold, earlier, PENDING.__eq__)

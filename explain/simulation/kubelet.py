"""The stand-in for every kubelet: it starts pods, ends them, and falls silent on a lost node."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import count

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.snapshot import MAX_RUNNING
from kubeplace.explain.simulation.scope import is_dead
from kubeplace.explain.simulation.store import Store, key_of
from kubeplace.explain.simulation.stored_forms import moment, ready_condition
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import ZONE

OS = "kubernetes.io/os"
_REGION = "topology.kubernetes.io/region"
# The node controller's defaults.
_UNHEALTHY_SHARE, _SMALL_ZONE = 0.55, 50


def objection(pod: Manifest, node: Manifest) -> str | None:
    """Why a kubelet would refuse a pod that the scheduler has given it."""
    wanted, actual = pod["spec"].get("os", {}).get("name"), node["metadata"].get("labels", {}).get(OS)
    return (
        f"it is a {wanted} pod, and the node runs {actual}"
        if wanted and actual not in (None, wanted)
        else None
    )


class Kubelets:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._terminating: dict[Key, Manifest] = {}
        self._clock = count(MAX_RUNNING)
        self._started: dict[Key, str] = {}
        self.spared: set[str] = set()
        """The dead nodes whose pods the node controller would never evict."""
        store.listeners.append(self._notice)

    def start(self, pods: Iterable[Manifest]) -> None:
        def running(pod: Manifest) -> Manifest:
            node = self._node_of(pod)
            if is_dead(node) or objection(pod, node):
                return pod
            status = {"phase": "Running", "startTime": moment(next(self._clock))}
            return pod | {"status": pod["status"] | status | {"conditions": [ready_condition(True)]}}

        self._store.change(pods, running)

    def end_terminating(self) -> None:
        """Those that began to terminate here. One that was given so may stay as long as it likes."""
        while self._terminating:
            pods, self._terminating = self._terminating.values(), {}
            self.end(pods)

    def end(self, pods: Iterable[Manifest]) -> None:
        """A pod's own claims go with it, as the garbage collector would see to."""
        current = filter(None, map(self._store.latest, pods))
        ended = [pod for pod in current if not (pod["spec"].get("nodeName") and is_dead(self._node_of(pod)))]
        if ended:
            self._store.delete(*ended, *(claim for pod in ended for claim in self._store.owned_by(pod)))

    def fall_silent(self, names: Collection[str]) -> None:
        """Then let the time pass for which pods tolerate a dead node."""

        def silent(node: Manifest) -> Manifest:
            others = [state for state in node["status"].get("conditions") or [] if state["type"] != "Ready"]
            state = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
            return node | {"status": node["status"] | {"conditions": [*others, state]}}

        def out_of_time(pod: Manifest) -> Manifest:
            tolerations = [
                toleration | ({"tolerationSeconds": 0} if "tolerationSeconds" in toleration else {})
                for toleration in pod["spec"].get("tolerations") or []
            ]
            if pod["spec"]["nodeName"] in self.spared:
                tolerations = [{"operator": "Exists"}]
            status = pod["status"] | {"conditions": [ready_condition(False)]}
            return pod | {"spec": pod["spec"] | {"tolerations": tolerations}, "status": status}

        lost = [silent(node) for node in self._store.all("Node") if name_of(node) in names]
        nodes = [*lost, *(node for node in self._store.all("Node") if name_of(node) not in names)]
        self.spared = _spared(nodes)
        # The pods first: an eviction that has been set for later is never brought forward.
        self._store.change(self._on_dead(nodes), out_of_time)
        self._store.change(lost, silent)

    def stranded(self) -> list[Manifest]:
        return self._on_dead(self._store.all("Node"))

    def _on_dead(self, nodes: list[Manifest]) -> list[Manifest]:
        dead = {name_of(node) for node in nodes if is_dead(node)}
        return [pod for pod in self._store.all("Pod") if pod["spec"].get("nodeName") in dead]

    def _notice(self, _: Manifest | None, after: Manifest | None) -> None:
        if after and after["kind"] == "Pod" and "deletionTimestamp" in after["metadata"]:
            self._terminating[key_of(after)] = after

    def _node_of(self, pod: Manifest) -> Manifest:
        return self._store.get("Node", "", pod["spec"]["nodeName"]) or {}


def _spared(nodes: list[Manifest]) -> set[str]:
    """The node controller stops evicting if every node is dead, or most of a small zone but not all of it."""

    def zone(node: Manifest) -> tuple[str | None, str | None]:
        labels = node["metadata"].get("labels", {})
        return labels.get(_REGION), labels.get(ZONE)

    dead = [node for node in nodes if is_dead(node)]
    sizes, losses = Counter(map(zone, nodes)), Counter(map(zone, dead))
    halted = {
        key
        for key, lost in losses.items()
        if 2 < lost < sizes[key] <= _SMALL_ZONE and lost / sizes[key] >= _UNHEALTHY_SHARE
    }
    return {name_of(node) for node in dead if zone(node) in halted or len(dead) == len(nodes)}

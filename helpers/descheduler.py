"""Pods on a sandbox's nodes, and which of them the real descheduler evicts."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any

from kubeplace.helpers.budgets import budget, create_counted
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.kube.labels import RUN_LABEL, SANDBOX_LABEL, own_key
from kubeplace.helpers.kube.manifests import NODES, Manifest, name_of, path_of
from kubeplace.helpers.objects import condition, merged, pod, replica_set
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import REQUEST, SCHEDULING
from kubeplace.helpers.waiting import eventually

__all__ = ["PREFERRED", "REPLICA", "REQUIRED", "Descheduler", "Strategy"]

__tracebackhide__ = True

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REPLICA = {"app": "replica"}
# With no kubelet, an evicted pod stays for this long, and shows what happened to it.
_GRACE_SECONDS = 3600
_EVICTED = re.compile(r'"Evicted pod" pod="([^"]+)"')
_REFUSED = re.compile(r'"Error evicting pod" err="(.*?)" pod=')


class Strategy(StrEnum):
    NODE_AFFINITY = "RemovePodsViolatingNodeAffinity"
    NODE_TAINTS = "RemovePodsViolatingNodeTaints"
    POD_ANTI_AFFINITY = "RemovePodsViolatingInterPodAntiAffinity"
    TOPOLOGY_SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
    DUPLICATES = "RemoveDuplicates"
    LOW_UTILIZATION = "LowNodeUtilization"
    HIGH_UTILIZATION = "HighNodeUtilization"
    RESTARTS = "RemovePodsHavingTooManyRestarts"
    LIFETIME = "PodLifeTime"
    FAILED_PODS = "RemoveFailedPods"


# They take no list of namespaces, and a pod's evict annotation overrides the evictor's label selector.
_UNCONFINED = (Strategy.LOW_UTILIZATION, Strategy.HIGH_UTILIZATION)
_BALANCING = (Strategy.TOPOLOGY_SPREAD, Strategy.DUPLICATES, *_UNCONFINED)


class Descheduler:
    """Pods go by the names that the case gave them, which must differ even between namespaces."""

    def __init__(self, sandbox: Sandbox, run_cycle: Callable[[Path, Manifest], str]) -> None:
        self.sandbox, self._api, self._run_cycle = sandbox, sandbox.api, run_cycle
        self._homes = [sandbox]
        self._owners: dict[tuple[str, str, str], Manifest] = {}
        self._placed: dict[str, Manifest] = {}
        self._evicted: set[str] = set()
        self._replica_count = 0
        self._texts: dict[str, str] = {}
        self._outcomes: list[object] = []
        sandbox.record.diagnostics.append(lambda: self._texts)

    def another_namespace(self) -> Sandbox:
        """A second namespace of the case's own, which cycles cover too."""
        other = Sandbox(self.sandbox.cluster, self.sandbox.record)
        self._homes.append(self.sandbox.cleanup.enter_context(other))
        return other

    def put(
        self,
        node: str,
        pods: Mapping[str, Manifest],
        *,
        owner: str | None = "ReplicaSet",
        owner_name: str = "owner",
        home: Sandbox | None = None,
    ) -> None:
        """Create pods on a node, whether or not the scheduler would have put them there."""
        home = home or self.sandbox
        owners = [self._owner(home, owner, owner_name)] if owner else []
        for name, manifest in pods.items():
            placement = {
                "metadata": {"name": name, "ownerReferences": owners},
                "spec": {"nodeName": node, "terminationGracePeriodSeconds": _GRACE_SECONDS},
            }
            self._placed[name] = home.pods.create(merged(self.sandbox.confined(manifest), placement))

    def replace_node(self, name: str, manifest: Manifest) -> None:
        """Swap an empty node for another. Were it changed instead, a node controller's taints would lag."""
        self.sandbox.synthetic.remove(name)
        self.sandbox.nodes(manifest)

    def set_phase(self, phase: str, *names: str) -> None:
        """Report what a kubelet would. A running pod is ready too."""
        ready = {"type": "Ready", "status": str(phase == "Running")}
        for name in names:
            self.set_status(name, phase=phase, conditions=[ready])

    def set_status(self, name: str, **fields: Any) -> None:
        self._api.patch(f"{path_of(self._placed[name])}/status", {"status": fields})

    def wait_until_older_than(self, seconds: int) -> None:
        """Every pod, in whole seconds and by this machine's clock, as the descheduler counts."""
        born = max(
            datetime.fromisoformat(pod["metadata"]["creationTimestamp"]) for pod in self._placed.values()
        )
        eventually(
            lambda: (datetime.now(UTC) - born).total_seconds() >= seconds + 1,
            what="this machine's clock to pass the API server's",
            within=SCHEDULING,
            blame=EnvironmentFault,
        )

    def replicate(self, template: Manifest, count: int) -> Counter[str]:
        """Create a real ReplicaSet, whose pods have the labels REPLICA. Returns `replicas()`."""
        self.sandbox.cluster.require(Need.CONTROLLERS)
        self.sandbox.settle()
        self.sandbox.create(replica_set("replica", self.sandbox.confined(template), REPLICA, count))
        self._replica_count = count
        return self.replicas()

    def replicas(self) -> Counter[str]:
        """How many are on each node, once those that were evicted are replaced and placed."""

        def current(pods: dict[str, Manifest]) -> dict[str, Manifest]:
            return {
                name: found
                for name, found in pods.items()
                if name.startswith("replica-") and name not in self._evicted and "nodeName" in found["spec"]
            }

        watch = self.sandbox.pods.watch
        watch.until(
            lambda pods: len(current(pods)) == self._replica_count,
            what=f"{self._replica_count} replicas to be placed",
            within=SCHEDULING,
        )
        self._placed |= (replicas := current(watch.current()))
        return Counter(replica["spec"]["nodeName"] for replica in replicas.values())

    def begin_deleting(self, name: str) -> None:
        self._api.request("DELETE", path_of(self._placed[name]))

    def budget(self, labels: dict[str, str], *, min_available: int, healthy: int) -> Manifest:
        """Create a disruption budget, and wait until its controller has counted the `healthy` pods."""
        return create_counted(
            self.sandbox, budget(f"at-least-{min_available}", labels, min_available), healthy
        )

    def cycle(
        self, types: Sequence[str] = (REQUIRED,), *, plugin: Manifest | None = None, **options: Any
    ) -> set[str]:
        """`run`, for these types of node affinity. `plugin` adds arguments."""
        return self.run(Strategy.NODE_AFFINITY, (plugin or {}) | {"nodeAffinityType": types}, **options)

    def run(
        self,
        strategy: Strategy,
        arguments: Manifest | None = None,
        *,
        enabled: bool = True,
        only_in: Sandbox | None = None,
        evictor: Manifest | None = None,
        **limits: Any,
    ) -> set[str]:
        """Run the descheduler once with one strategy, and return the pods that it evicted this time.

        `evictor` has the DefaultEvictor's arguments, and other keywords go at the policy's top.
        """
        nodes = f"{SANDBOX_LABEL}={self.sandbox.name}"
        namespaces = [home.name for home in ([only_in] if only_in else self._homes)]
        ours = {"matchLabels": {RUN_LABEL: self.sandbox.cluster.run}}
        confinement = {"namespaces": {"include": namespaces}}
        if strategy in _UNCONFINED:
            self.sandbox.cluster.require(Need.DISPOSABLE)
            confinement = {}
        # The confinement comes last, so that no case can override it.
        configuration = {
            strategy: (arguments or {}) | confinement,
            "DefaultEvictor": (evictor or {}) | {"nodeSelector": nodes, "labelSelector": ours},
        }
        point = "balance" if strategy in _BALANCING else "deschedule"
        profile = {
            "name": "kubeplace",
            "pluginConfig": [{"name": name, "args": args} for name, args in configuration.items()],
            "plugins": {point: {"enabled": [strategy] if enabled else []}},
        }
        kind = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
        return self._evicted_by(kind | limits | {"nodeSelector": nodes, "profiles": [profile]})

    def _evicted_by(self, policy: Manifest) -> set[str]:
        self._settled(NODES, labelSelector=policy["nodeSelector"])
        before = {name_of(found): found for home in self._homes for found in self._settled(home.pods.path)}
        stem = f"descheduler-{len(self._outcomes) + 1}"
        self._texts[f"{stem}-policy.json"] = json.dumps(policy, indent=2)
        log = self._texts[f"{stem}.log"] = self._run_cycle(self.sandbox.cluster.kubeconfig, policy)
        if refusals := [reason for reason in _REFUSED.findall(log) if not _is_a_limit(reason)]:
            raise EnvironmentFault(f"the API server refused an eviction: {refusals[0]}")
        after = {name_of(found): found for home in self._homes for found in self._api.items(home.pods.path)}
        claimed = {logged.partition("/")[2] for logged in _EVICTED.findall(log)}
        evicted = set()
        for name in list(self._placed):
            if name not in before or _was_evicted(before[name]):
                raise EnvironmentFault(f"something other than the descheduler removed the pod {name}")
            # A pod that has finished goes at once, and leaves only the log to tell how.
            if _was_evicted(after[name]) if name in after else name in claimed:
                if self.sandbox.cluster.shared and name not in claimed:
                    raise EnvironmentFault(f"something other than the case's descheduler evicted {name}")
                evicted.add(name)
                del self._placed[name]
            elif name in claimed or name not in after or _is_going(after[name]) != _is_going(before[name]):
                blame = (
                    EnvironmentFault
                    if self.sandbox.cluster.shared and name not in claimed
                    else WrongBehaviour
                )
                raise blame(f"the pod {name} was deleted, or logged as evicted, with no eviction")
        self._evicted |= evicted
        # Under a cap the descheduler picks at random, so only the number compares between runs.
        self._outcomes.append(len(evicted))
        self.sandbox.record.figures["evictions in each cycle"] = self._outcomes
        return evicted

    def _settled(self, path: str, **selectors: str) -> list[Manifest]:
        """The objects, once the API server's cache has them too: the descheduler reads that cache."""

        def both() -> list[list[Manifest]]:
            listings = (
                self._api.items(path, resourceVersion=version, **selectors) for version in (None, "0")
            )
            return [sorted(listing, key=name_of) for listing in listings]

        return eventually(
            both,
            lambda seen: seen[0] == seen[1],
            what=f"the API server's cache of {path} to catch up",
            within=REQUEST,
            every=0.005,
            blame=EnvironmentFault,
        )[0]

    def _owner(self, home: Sandbox, kind: str, name: str) -> Manifest:
        """A real object, or the garbage collector would take the pods. It makes and controls none itself."""
        if (key := (home.name, kind, name)) not in self._owners:
            nothing = {own_key("nothing"): kind}
            owner = replica_set(name, home.confined(pod(nodeSelector=nothing)), nothing, replicas=0)
            if kind != "ReplicaSet":
                del owner["spec"]["replicas"]
            identity = {"apiVersion": "apps/v1", "kind": kind}
            created = home.create(owner | identity)
            self._owners[key] = identity | {"name": name, "uid": created["metadata"]["uid"]}
        return self._owners[key]


def _is_a_limit(refusal: str) -> bool:
    return "disruption budget" in refusal or refusal.startswith("maximum number of evicted pods")


def _is_going(manifest: Manifest) -> bool:
    return "deletionTimestamp" in manifest["metadata"]


def _was_evicted(manifest: Manifest) -> bool:
    return (
        _is_going(manifest)
        and condition(manifest, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
    )

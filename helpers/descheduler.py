"""Pods on a sandbox's nodes, and which of them the real descheduler evicts."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kubeplace.helpers.budgets import budget, create_counted
from kubeplace.helpers.errors import EnvironmentFault, WrongBehaviour
from kubeplace.helpers.kube.labels import RUN_LABEL, SANDBOX_LABEL, own_key
from kubeplace.helpers.kube.manifests import NODES, Manifest, name_of, path_of
from kubeplace.helpers.objects import condition, merged, pod, replica_set
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually

__all__ = ["PREFERRED", "REQUIRED", "Descheduler"]

__tracebackhide__ = True

PLUGIN = "RemovePodsViolatingNodeAffinity"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# With no kubelet, an evicted pod stays for this long, and shows what happened to it.
_GRACE_SECONDS = 3600
_EVICTED = re.compile(r'"Evicted pod" pod="([^"]+)"')
_REFUSED = re.compile(r'"Error evicting pod" err="(.*?)" pod=')


class Descheduler:
    """Pods go by the names that the case gave them, which must differ even between namespaces."""

    def __init__(self, sandbox: Sandbox, run_cycle: Callable[[Path, Manifest], str]) -> None:
        self.sandbox, self._api, self._run_cycle = sandbox, sandbox.api, run_cycle
        self._homes = [sandbox]
        self._owners: dict[tuple[str, str], Manifest] = {}
        self._placed: dict[str, Manifest] = {}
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
        home: Sandbox | None = None,
    ) -> None:
        """Create pods on a node, whether or not the scheduler would have put them there."""
        home = home or self.sandbox
        owners = [self._owner(home, owner)] if owner else []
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
            status = {"status": {"phase": phase, "conditions": [ready]}}
            self._api.patch(f"{path_of(self._placed[name])}/status", status)

    def begin_deleting(self, name: str) -> None:
        self._api.request("DELETE", path_of(self._placed[name]))

    def budget(self, labels: dict[str, str], *, min_available: int, healthy: int) -> Manifest:
        """Create a disruption budget, and wait until its controller has counted the `healthy` pods."""
        return create_counted(
            self.sandbox, budget(f"at-least-{min_available}", labels, min_available), healthy
        )

    def cycle(
        self,
        types: Sequence[str] = (REQUIRED,),
        *,
        enabled: bool = True,
        only_in: Sandbox | None = None,
        plugin: Manifest | None = None,
        evictor: Manifest | None = None,
        **limits: Any,
    ) -> set[str]:
        """Run the descheduler once, and return the pods that it evicted this time.

        `plugin` and `evictor` add arguments to those two plugins, and other keywords go at the policy's top.
        """
        nodes = f"{SANDBOX_LABEL}={self.sandbox.name}"
        namespaces = [home.name for home in ([only_in] if only_in else self._homes)]
        ours = {"matchLabels": {RUN_LABEL: self.sandbox.cluster.run}}
        # The confinement comes last, so that no case can override it.
        arguments = {
            PLUGIN: (plugin or {}) | {"nodeAffinityType": types, "namespaces": {"include": namespaces}},
            "DefaultEvictor": (evictor or {}) | {"nodeSelector": nodes, "labelSelector": ours},
        }
        profile = {
            "name": "kubeplace",
            "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
            "plugins": {"deschedule": {"enabled": [PLUGIN] if enabled else []}},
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

    def _owner(self, home: Sandbox, kind: str) -> Manifest:
        """A real object, or the garbage collector would take the pods. It makes and controls none itself."""
        if (home.name, kind) not in self._owners:
            nothing = {own_key("nothing"): kind}
            owner = replica_set("owner", home.confined(pod(nodeSelector=nothing)), nothing, replicas=0)
            if kind != "ReplicaSet":
                del owner["spec"]["replicas"]
            identity = {"apiVersion": "apps/v1", "kind": kind}
            created = home.create(owner | identity)
            self._owners[home.name, kind] = identity | {"name": "owner", "uid": created["metadata"]["uid"]}
        return self._owners[home.name, kind]


def _is_a_limit(refusal: str) -> bool:
    return "disruption budget" in refusal or refusal.startswith("maximum number of evicted pods")


def _is_going(manifest: Manifest) -> bool:
    return "deletionTimestamp" in manifest["metadata"]


def _was_evicted(manifest: Manifest) -> bool:
    return (
        _is_going(manifest)
        and condition(manifest, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
    )

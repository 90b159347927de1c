"""Pods on the nodes that a cluster already has, without displacing anyone."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import override

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.labels import RUN_LABEL, SANDBOX_LABEL
from kubeplace.helpers.kube.manifests import NODES, Manifest, collection, name_of
from kubeplace.helpers.objects import condition, merged, node_affinity, pod, quantity, rule, term
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.scheduler.reference_models.selectors import REQUIRED, barring_taints, matches_any

__all__ = ["RealNodes"]

__tracebackhide__ = True

OS_LABEL = "kubernetes.io/os"
_PAGE = 500
_IDLE_LIFE_SECONDS = 3600
_NOT_FINISHED = "status.phase!=Succeeded,status.phase!=Failed"


def selector_text(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


class RealNodes:
    """The real nodes of one operating system, within `pool` or else the user's first --node-selector."""

    def __init__(
        self,
        sandbox: Sandbox,
        os: str = "linux",
        pool: Mapping[str, str] | None = None,
        tolerate: Sequence[str] = (),
    ) -> None:
        sandbox.cluster.require(Need.REAL_NODES)
        self._sandbox, self._api = sandbox, sandbox.api
        self._workloads = sandbox.cluster.workloads
        self._pool = dict(pool or next(iter(self._workloads.node_selectors), {}))
        if self._pool.get(OS_LABEL, os) != os:
            raise Unavailable(f"needs {os} nodes, and --node-selector asks for {self._pool[OS_LABEL]}")
        self.selector = {OS_LABEL: os, **self._pool}
        self._tolerated = [*tolerate, *self._workloads.tolerate]

    @override
    def __str__(self) -> str:
        return selector_text(self.selector)

    def matching(self) -> list[Manifest]:
        """Every real node with the selector's labels, whatever state it is in."""
        return self._labelled(self.selector)

    def belong_to_another_os(self) -> bool:
        """Whether the pool has nodes, but none of ours. A pool with no node at all may yet scale up."""
        return not self.matching() and bool(self._labelled(self._pool))

    def usable(self) -> list[Manifest]:
        """Those that are Ready, open to our pods, and hold no pod that ours could preempt."""
        return [
            node for node in self.matching() if self._is_open(node) and name_of(node) not in self._at_risk
        ]

    def at_least(self, count: int) -> list[Manifest]:
        found = self.usable()
        if len(found) < count:
            raise Unavailable(
                f"needs {count} Ready node(s) with {self}, no untolerated taint and no pod of lower "
                f"priority than ours; there are {len(found)} (see --node-selector and --tolerate)"
            )
        return found

    def pick(self, count: int) -> list[Manifest]:
        """So many usable nodes that have room for a pod. The case is an error if they don't stay so."""
        picked = list(islice(filter(self._has_room, self.at_least(count)), count))
        if len(picked) < count:
            raise Unavailable(
                f"needs {count} node(s) with {self} and room for a pod; there are {len(picked)}"
            )

        def check() -> None:
            for name in map(name_of, picked):
                if not (self._is_open(now := self._current(name)) and self._has_room(now)):
                    raise EnvironmentFault(f"the node {name} stopped taking pods during the case")

        self._sandbox.record.checks.append(check)
        return picked

    def check_ready(self, name: str) -> None:
        if (ready := condition(self._current(name), "Ready")).get("status") != "True":
            raise EnvironmentFault(f"the node {name} is no longer Ready: {ready.get('message')}")

    def rely_on(self, name: str) -> None:
        """Make the case an error if this node goes or restarts."""

        def boot() -> object:
            return self._current(name)["status"]["nodeInfo"].get("bootID")

        before = boot()

        def check() -> None:
            if boot() != before:
                raise EnvironmentFault(f"the node {name} restarted during the case")

        self._sandbox.record.checks.append(check)

    def confined(self, manifest: Manifest) -> Manifest:
        """The pod or pod template, able to land on these nodes only."""
        spec: Manifest = {
            "nodeSelector": self.selector,
            "tolerations": [{"key": key, "operator": "Exists"} for key in self._tolerated],
            "imagePullSecrets": self._pull_secrets,
        }
        confined = merged(self._sandbox.pods.completed(manifest), {"spec": spec})
        # Only those of this pool: Karpenter adds no node for a pod with such a term.
        at_risk = self._at_risk.intersection(map(name_of, self.matching()))
        avoided = [rule("metadata.name", "NotIn", name) for name in sorted(at_risk)]
        if not avoided:
            return confined
        affinity = confined["spec"].get("affinity", {})
        terms = affinity.get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms") or [term()]
        narrowed = node_affinity(required=[merged(given, {"matchFields": avoided}) for given in terms])
        confined["spec"]["affinity"] = affinity | {
            "nodeAffinity": affinity.get("nodeAffinity", {}) | narrowed["nodeAffinity"]
        }
        return confined

    def schedule(self, manifest: Manifest) -> Decision:
        pods = self._sandbox.pods
        mortal = merged({"spec": {"activeDeadlineSeconds": _IDLE_LIFE_SECONDS}}, self.confined(manifest))
        return self._sandbox.noted(pods.answer(pods.create(mortal)))

    def label(self, name: str, key: str, value: str | None) -> None:
        """Set or remove a label of our own until the case ends. Never in somebody else's cluster."""
        self._sandbox.cluster.require(Need.DISPOSABLE)
        path = f"{NODES}/{name}"
        self._sandbox.cleanup.callback(self._api.patch, path, {"metadata": {"labels": {key: None}}})
        self._api.patch(path, {"metadata": {"labels": {key: value}}})

    def _labelled(self, labels: Mapping[str, str]) -> list[Manifest]:
        return self._api.items(NODES, labelSelector=f"{selector_text(labels)},!{RUN_LABEL}".lstrip(","))

    def _current(self, name: str) -> Manifest:
        # Listed, because the least role may not get a node.
        for found in self._api.items(NODES, fieldSelector=f"metadata.name={name}"):
            return found
        raise EnvironmentFault(f"the node {name} went away during the case")

    def _has_room(self, node: Manifest) -> bool:
        others = self._api.items(
            collection("v1", "Pod"),
            fieldSelector=f"spec.nodeName={name_of(node)},{_NOT_FINISHED}",
            labelSelector=f"{SANDBOX_LABEL}!={self._sandbox.name}",
        )
        return len(others) < quantity(node["status"]["allocatable"]["pods"])

    def _is_open(self, node: Manifest) -> bool:
        tolerated = all(taint["key"] in self._tolerated for taint in barring_taints(node))
        return (
            condition(node, "Ready").get("status") == "True"
            and tolerated
            and not node["spec"].get("unschedulable")
            and matches_any(self._sandbox.cluster.profile.required_terms, node)
        )

    @cached_property
    def _at_risk(self) -> set[str]:
        """Nodes with a pod that ours outranks. Only a PriorityClass could make ours never preempt."""
        ours = self._sandbox.pods.create(pod(), "priority", dryRun="All")["spec"].get("priority", 0)
        at_risk: set[str] = set()
        more = None
        while more != "":
            page = self._api.get(collection("v1", "Pod"), limit=_PAGE, **{"continue": more})
            at_risk |= {
                other["spec"].get("nodeName", "")
                for other in page["items"] or []
                if other["spec"].get("priority", 0) < ours
                and RUN_LABEL not in other["metadata"].get("labels", {})
            }
            more = page["metadata"].get("continue", "")
        return at_risk - {""}

    @cached_property
    def _pull_secrets(self) -> list[Manifest]:
        """The user's pull secret, copied into the sandbox: a pod can only use one from its own namespace."""
        if not self._workloads.image_pull_secret:
            return []
        namespace, _, name = self._workloads.image_pull_secret.rpartition("/")
        source = self._api.find(f"{collection('v1', 'Secret', namespace or 'default')}/{name}")
        if source is None:
            raise EnvironmentFault(
                f"--image-pull-secret: no secret {name} in namespace {namespace or 'default'}"
            )
        copy = {key: source[key] for key in ("apiVersion", "kind", "type", "data")}
        # Not through the sandbox, whose objects are saved with a failure. It goes with the namespace.
        identity = {"generateName": "pull-", "namespace": self._sandbox.name, "labels": self._sandbox.labels}
        return [{"name": name_of(self._api.create(copy | {"metadata": identity}))}]

"""Noticing what others do to a sandbox's nodes, however briefly."""

import threading
from contextlib import ExitStack
from typing import Any

from kubeplace.helpers.cluster import Cluster
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.labels import REVISION_LABEL
from kubeplace.helpers.kube.manifests import NODES, Manifest, name_of
from kubeplace.helpers.objects import condition, quantity
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.watch import Watch

__tracebackhide__ = True

NOT_READY = "node.kubernetes.io/not-ready"
_CORDONED = "node.kubernetes.io/unschedulable"
# Cases are about these, so they are never tolerated on a case's behalf.
_LIFECYCLE_TAINTS = (NOT_READY, _CORDONED, "node.kubernetes.io/unreachable")


class NodeMonitor:
    """Holds every state that a node passes through against those that the case asked for.

    Somebody else's taint is remembered for the whole run, and pods tolerate it from then on.
    """

    def __init__(self, cluster: Cluster, selector: str, cleanup: ExitStack) -> None:
        self._cluster, self._selector, self._cleanup = cluster, selector, cleanup
        self._asked: dict[str, list[Manifest]] = {}
        self._foreign_taints: dict[tuple[str, str], str] = {}
        self._always_tolerated: set[tuple[str, str]] | None = None
        self._complaints: list[str] = []
        self._watch: Watch | None = None
        self._lock = threading.Lock()

    def expect(self, name: str, change: Manifest) -> None:
        """Call before each write, with the whole node or a merge patch."""
        with self._lock:
            if self._watch is None:
                watch = Watch(self._cluster.api, NODES, self.observe, labelSelector=self._selector)
                self._watch = self._cleanup.enter_context(watch)
            earlier = self._asked.get(name, [])
            # Only a creation has a kind. A name may be used again after its node was removed.
            before = (
                {} if "kind" in change else {key: earlier[-1][key] for key in earlier[-1].keys() - {"kind"}}
            )
            self._asked[name] = [*earlier, _patched(before, change)]

    def observe(self, node: Manifest) -> None:
        name = name_of(node)
        if not (asked := self._asked.get(name)):
            return  # a real node that was given our label
        for aspect, seen in _aspects(node, asked).items():
            if all(seen != _aspects(state, asked)[aspect] for state in asked):
                self._complaints.append(f"changed {aspect} of the synthetic node {name} to {seen}")
        for taint in node["spec"].get("taints") or []:
            if (key := taint["key"]) in _taint_keys(asked):
                continue
            if key not in _LIFECYCLE_TAINTS:
                self._foreign_taints[key, taint["effect"]] = name
                self._cluster.foreign_taints.add((key, taint["effect"]))
            elif not _explains(asked, node, key):
                self._complaints.append(f"gave the synthetic node {name} the taint {key}")

    def tolerations(self) -> list[Manifest]:
        """For a pod that is about to be made."""
        known = self._cluster.foreign_taints.copy()
        if self._always_tolerated is None:
            self._always_tolerated = known
        own = _taint_keys([*states for states in self._asked.values()])
        return [
            {"key": key, "operator": "Exists", "effect": effect}
            for key, effect in sorted(known)
            if key not in own
        ]

    def check(self, current: list[Manifest]) -> None:
        """Raise if others have interfered, up to the time at which the nodes were listed as `current`."""
        if self._watch:
            gone = self._watch.deleted
            self._watch.until(
                lambda seen: all(
                    _version((gone | seen).get(name_of(node))) >= _version(node) for node in current
                ),
                what="the watch of the case's nodes to catch up",
                within=REQUEST,
                blame=EnvironmentFault,
            )
        if self._complaints:
            raise EnvironmentFault(f"something else {self._complaints[0]} during the case")
        for (key, effect), name in self._foreign_taints.copy().items():
            if self._always_tolerated is not None and (key, effect) not in self._always_tolerated:
                raise EnvironmentFault(
                    f"something else gave the synthetic node {name} the taint {key}:{effect} mid-case; "
                    "later cases tolerate it"
                )


def _aspects(node: Manifest, asked: list[Manifest]) -> dict[str, object]:
    """What the scheduler reads of a node, as far as the case has ever set it."""
    labels = {*state["metadata"]["labels"] for state in asked} - {REVISION_LABEL}
    resources = {*state["status"].get("allocatable", {}) for state in asked}
    taint_keys, status = _taint_keys(asked) - set(_LIFECYCLE_TAINTS), node.get("status", {})
    return {
        "spec.unschedulable": bool(node["spec"].get("unschedulable")),
        "the Ready condition": condition(node, "Ready").get("status"),
        "the labels": {key: value for key, value in node["metadata"]["labels"].items() if key in labels},
        "the taints": sorted(
            f"{taint['key']}={taint.get('value', '')}:{taint['effect']}"
            for taint in node["spec"].get("taints") or []
            if taint["key"] in taint_keys
        ),
        "the allocatable resources": {
            name: quantity(amount)
            for name, amount in status.get("allocatable", {}).items()
            if name in resources
        },
        "the images": [(image["names"], image.get("sizeBytes", 0)) for image in status.get("images") or []],
    }


def _taint_keys(asked: list[Manifest]) -> set[str]:
    return {taint["key"] for state in asked for taint in state["spec"].get("taints") or []}


def _explains(asked: list[Manifest], node: Manifest, key: str) -> bool:
    """Whether Kubernetes itself gives this taint to a node as the case made it."""
    if key == _CORDONED:
        return any(state["spec"].get("unschedulable") for state in asked)
    revision = node["metadata"]["labels"].get(REVISION_LABEL)
    is_new = any(
        state["metadata"]["labels"][REVISION_LABEL] == revision for state in asked if "kind" in state
    )
    return is_new or any(condition(state, "Ready").get("status") != "True" for state in asked)


def _patched(base: Any, change: Any) -> Any:
    """As a JSON merge patch leaves it."""
    if not isinstance(change, dict):
        return change
    base = base if isinstance(base, dict) else {}
    patched = base | {key: _patched(base.get(key), part) for key, part in change.items()}
    return {key: part for key, part in patched.items() if part is not None}


def _version(node: Manifest | None) -> int:
    return int(node["metadata"]["resourceVersion"]) if node else 0

"""What somebody's admission control changed in a pod, as far as it bears on where the pod lands."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import containers_of, quantity
from kubeplace.helpers.scheduler.reference_models.selectors import tolerates

__tracebackhide__ = True

_CONSTRAINTS = ("schedulerName", "schedulingGates", "nodeName", "affinity", "topologySpreadConstraints")
# The API server fills these in from a RuntimeClass.
_OF_THE_RUNTIME = ("runtimeClassName", "nodeSelector", "overhead")
_TOLERATED_BY_DEFAULT = ("node.kubernetes.io/not-ready:NoExecute", "node.kubernetes.io/unreachable:NoExecute")

type Alteration = tuple[str, object, object]
"""What changed, from what, and to what."""


def skip_if_altered(alterations: Iterable[Alteration]) -> None:
    for what, sent, stored in alterations:
        if sent != stored:
            before, after = (json.dumps(value) if value else "none" for value in (sent, stored))
            raise Unavailable(
                f"needs admission control that leaves a pod's {what} alone; this cluster's made {before} "
                f"into {after}, so exempt the kubeplace-* namespaces"
            )


def of_constraints(sent: Manifest, stored: Manifest) -> Iterator[Alteration]:
    fields = (*_CONSTRAINTS, *(() if sent["spec"].get("runtimeClassName") else _OF_THE_RUNTIME))
    for field in fields:
        yield field, _essence(sent["spec"].get(field)), _essence(stored["spec"].get(field))
    if name := sent["spec"].get("priorityClassName"):
        yield "priorityClassName", name, stored["spec"].get("priorityClassName")
    labels = sent["metadata"].get("labels", {})
    yield "labels", labels, {key: stored["metadata"].get("labels", {}).get(key) for key in labels}


def of_requests(sent: Manifest, stored: Manifest) -> Iterator[Alteration]:
    yield "requests", _requests(sent), _requests(stored)


def of_fit(sent: Manifest, stored: Manifest, nodes: Iterable[Manifest]) -> Iterator[Alteration]:
    """The rest of what decides between these nodes."""
    nodes = list(nodes)
    yield "host ports", _host_ports(sent), _host_ports(stored)
    if any(node["status"].get("images") for node in nodes):
        yield "images", _images(sent), _images(stored)
    if sent["spec"].get("runtimeClassName"):
        return  # the class may bring tolerations
    taints = {
        f"{taint['key']}:{taint['effect']}": taint for node in nodes for taint in node["spec"]["taints"]
    }
    taints = {name: taint for name, taint in taints.items() if name not in _TOLERATED_BY_DEFAULT}
    before, after = (
        sorted(name for name, taint in taints.items() if tolerates(pod, taint)) for pod in (sent, stored)
    )
    yield "tolerations", before, after


def _essence(value: Any) -> Any:
    """Without what is empty, and without the expressions that the API server derives from label keys."""
    if isinstance(value, list):
        return [_essence(item) for item in value] or None
    if not isinstance(value, dict):
        return value or None
    if keys := [*value.get("matchLabelKeys", []), *value.get("mismatchLabelKeys", [])]:
        selector = value.get("labelSelector") or {}
        own = [rule for rule in selector.get("matchExpressions", []) if rule["key"] not in keys]
        value = value | {"labelSelector": selector | {"matchExpressions": own}}
    return {key: kept for key, part in value.items() if (kept := _essence(part))} or None


def _requests(pod: Manifest) -> dict[str, dict[str, float]]:
    """By container. One that asks for nothing, such as an injected sidecar may, changes nothing."""
    found = {}
    for container in containers_of(pod):
        resources = container.get("resources", {})
        asked = resources.get("limits", {}) | resources.get("requests", {})
        if amounts := {name: quantity(amount) for name, amount in asked.items() if quantity(amount)}:
            found[container["name"]] = amounts
    return found


def _host_ports(pod: Manifest) -> list[int]:
    # On the host's network, the API server makes every port a host port.
    field = "containerPort" if pod["spec"].get("hostNetwork") else "hostPort"
    ports = (*container.get("ports", []) for container in containers_of(pod))
    return sorted(port[field] for port in ports if port.get(field))


def _images(pod: Manifest) -> list[str]:
    return [container["image"] for container in containers_of(pod)]

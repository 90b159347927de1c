"""NodeUnschedulable, TaintToleration, NodeAffinity and NodePorts."""

from collections.abc import Iterator

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import taint
from kubeplace.helpers.scheduler.profile import Profile
from kubeplace.helpers.scheduler.reference_models.scene import Scene, Scores, rescaled
from kubeplace.helpers.scheduler.reference_models.selectors import (
    PREFERRED,
    affinity_of,
    barring_taints,
    matches_any,
    matches_term,
    tolerates,
    wants,
)

_EVERY_ADDRESS = "0.0.0.0"


def not_cordoned(scene: Scene, _: Profile) -> set[str]:
    exempt = tolerates(scene.pod, taint("node.kubernetes.io/unschedulable"))
    return {name for name, node in scene.nodes.items() if exempt or not node["spec"].get("unschedulable")}


def tolerated(scene: Scene, _: Profile) -> set[str]:
    return {
        name
        for name, node in scene.nodes.items()
        if all(tolerates(scene.pod, barring) for barring in barring_taints(node))
    }


def taint_scores(scene: Scene, _: Profile, feasible: list[str]) -> Scores:
    counts = {
        name: sum(
            given["effect"] == "PreferNoSchedule" and not tolerates(scene.pod, given)
            for given in scene.nodes[name]["spec"].get("taints", [])
        )
        for name in feasible
    }
    return {name: 100 - share for name, share in rescaled(counts).items()}


def selected(scene: Scene, profile: Profile) -> set[str]:
    return {
        name
        for name, node in scene.nodes.items()
        if wants(scene.pod, node) and matches_any(profile.required_terms, node)
    }


def affinity_scores(scene: Scene, profile: Profile, feasible: list[str]) -> Scores:
    terms = [*affinity_of(scene.pod, "nodeAffinity").get(PREFERRED, []), *profile.preferred_terms]
    sums = {
        name: sum(term["weight"] for term in terms if matches_term(term["preference"], scene.nodes[name]))
        for name in feasible
    }
    return rescaled(sums) if terms else {}


def with_free_ports(scene: Scene, _: Profile) -> set[str]:
    wanted = list(_host_ports(scene.pod))
    taken = {
        resident["spec"]["nodeName"]
        for resident in scene.residents
        for port, address in _host_ports(resident)
        for wanted_port, wanted_address in wanted
        if port == wanted_port and (address == wanted_address or _EVERY_ADDRESS in (address, wanted_address))
    }
    return scene.nodes.keys() - taken


def _host_ports(pod: Manifest) -> Iterator[tuple[tuple[int, str], str]]:
    sidecars = [
        init for init in pod["spec"].get("initContainers", []) if init.get("restartPolicy") == "Always"
    ]
    for port in (*container.get("ports", []) for container in (*sidecars, *pod["spec"]["containers"])):
        if port.get("hostPort"):
            yield (port["hostPort"], port.get("protocol") or "TCP"), port.get("hostIP") or _EVERY_ADDRESS

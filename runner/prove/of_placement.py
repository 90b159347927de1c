"""Mutations of the scheduler's filters and scores, and of what they read."""

from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import having
from kubeplace.runner.prove.mutation import (
    Method,
    Mutation,
    admission,
    change,
    configured,
    drop,
    profile,
    switched_off,
    weighted,
)

_REQUIRED = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"
_PORTS = "spec.containers.ports"


def _drop_rack(pod: Manifest) -> None:
    pod["spec"].get("nodeSelector", {}).pop(own_key("rack"), None)


MUTATIONS = [
    Mutation(
        "no-image-scores",
        "ImageLocality is off",
        "image_locality",
        switched_off("ImageLocality", "multiPoint"),
        quick=True,
    ),
    Mutation(
        "light-node-affinity",
        "NodeAffinity has weight 1",
        "preferred_affinity or default_weights or affinity_matches_the_model",
        weighted("NodeAffinity", 1),
        quick=True,
    ),
    Mutation(
        "added-preference",
        "the profile adds a preferred term of its own",
        "preferred_affinity",
        configured(
            "NodeAffinity",
            addedAffinity={
                "preferredDuringSchedulingIgnoredDuringExecution": [
                    {"weight": 1, "preference": having({"key": "value"})}
                ]
            },
        ),
    ),
    Mutation(
        "no-node-requirements",
        "pods lose their required node affinity and selectors",
        "(node_affinity and not spoils_no_other) or node_changes or thousand"
        " or selector-node or label-removed",
        # The sandbox's own selectors stay.
        admission(
            "pods",
            drop(_REQUIRED),
            drop("spec.nodeSelector.disk"),
            drop("spec.nodeSelector.number"),
            _drop_rack,
        ),
    ),
    Mutation(
        "first-term-only",
        "pods lose every required term but the first",
        "node_affinity and required_affinity",
        admission("pods", change(f"{_REQUIRED}.nodeSelectorTerms", lambda terms: terms[:1])),
    ),
    Mutation(
        "no-resource-filter",
        "NodeResourcesFit does not filter",
        "resource_fit or default_request or enlarged or node_joins or room-freed"
        " or more- or test_pod_lifecycle",
        switched_off("NodeResourcesFit", "filter"),
    ),
    Mutation(
        "no-sidecars",
        "sidecars become plain init containers",
        "peak_request or sidecar_counts or sidecars_port",
        admission("pods", drop("spec.initContainers.restartPolicy")),
    ),
    Mutation(
        "most-allocated",
        "NodeResourcesFit prefers full nodes",
        "resource_scores",
        configured("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"}),
    ),
    Mutation(
        "heavy-balance",
        "BalancedAllocation has weight 2",
        "resource_scores",
        weighted("NodeResourcesBalancedAllocation", 2),
    ),
    Mutation(
        "no-limit-ranger",
        "the LimitRanger admission plugin is off",
        "limit_ranges",
        Method(apiserver_flags=("--disable-admission-plugins=LimitRanger",)),
    ),
    Mutation(
        "unlabelled-limit-ranges",
        "LimitRanges lose a label that is added to them",
        "delete_by_label",
        admission("limitranges", drop("metadata.labels.fate")),
    ),
    Mutation(
        "no-port-filter",
        "NodePorts is off",
        "host_ports or port-node or host-port",
        switched_off("NodePorts", "multiPoint"),
    ),
    Mutation(
        "one-port",
        "every host port becomes TCP port 4000 on all addresses",
        "test_conflicts",
        admission(
            "pods",
            drop(f"{_PORTS}.hostIP"),
            change(f"{_PORTS}.protocol", lambda _: "TCP"),
            change(f"{_PORTS}.hostPort", lambda _: 4000),
        ),
    ),
    Mutation(
        "no-taints",
        "TaintToleration is off",
        "taints or untainted or gains_a_toleration or all_plugins or taint-node",
        switched_off("TaintToleration", "multiPoint"),
    ),
    Mutation(
        "no-cordons",
        "NodeUnschedulable is off",
        "test_taints.py and cordon or uncordoned or cordon-",
        switched_off("NodeUnschedulable", "multiPoint"),
    ),
    Mutation(
        "no-pod-affinity",
        "InterPodAffinity is off",
        "pod_affinity or other_pods_change or anti_affinity_lifts or test_nominated_pods or terminating_pod"
        " or test_retries and (partner or rival or object or its-kind)",
        switched_off("InterPodAffinity", "multiPoint"),
    ),
    Mutation(
        "heavy-required-affinity",
        "a resident's required affinity counts 2, not 1",
        "score_follows_preferences",
        configured("InterPodAffinity", hardPodAffinityWeight=2),
    ),
    Mutation(
        "no-spreading",
        "PodTopologySpread is off",
        "topology_spread or skew- or terminating_pod or in_the_way",
        switched_off("PodTopologySpread", "multiPoint"),
    ),
    Mutation(
        "no-match-label-keys",
        "spread constraints lose their matchLabelKeys",
        "topology_spread and matchLabelKeys",
        admission("pods", drop("spec.topologySpreadConstraints.matchLabelKeys")),
        quick=True,
    ),
    Mutation(
        "no-declared-features",
        "pods lose the restart rules that need a node's feature",
        "must_declare",
        admission("pods", drop("spec.containers.restartPolicyRules")),
    ),
    Mutation(
        "no-cpu-requests",
        "pods lose their requests for CPU",
        "resized_pod or pod_shrinks or needs_no_room",
        admission("pods", drop("spec.containers.resources.requests.cpu")),
    ),
    Mutation(
        "no-resize-status",
        "pods lose what their kubelet says of a resize",
        "resized_pod or deferred_resize",
        admission("pods/status", drop("status.containerStatuses")),
    ),
    Mutation(
        "larger-requests",
        "every container asks for 300m of CPU",
        "unset_requests",
        admission(
            "pods", change("spec.containers.resources.requests", lambda asked: asked | {"cpu": "300m"})
        ),
    ),
    Mutation(
        "no-owners",
        "pods lose their owners",
        "follows_the_owner",
        admission("pods", drop("metadata.ownerReferences")),
    ),
    Mutation(
        "no-gates",
        "pods lose their scheduling gates",
        "gates_hold",
        admission("pods", drop("spec.schedulingGates")),
        quick=True,
    ),
    Mutation(
        "score-every-node",
        "percentageOfNodesToScore is 100",
        "share_of_nodes",
        profile(percentageOfNodesToScore=100),
    ),
]

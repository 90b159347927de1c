"""The ways in which a policy can divide replicas, and the parts that several cases' policies share."""

from collections.abc import Mapping

from kubeplace.helpers.karmada.placement import Placement
from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest

TIER = own_key("tier")
EVENLY: Manifest = {"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Weighted"}
BY_ROOM = EVENLY | {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}
AGGREGATED = EVENLY | {"replicaDivisionPreference": "Aggregated"}


def weighted(placement: Placement, weights: Mapping[int, int]) -> Manifest:
    listed = [
        {"targetCluster": placement.among(member), "weight": weight} for member, weight in weights.items()
    ]
    return EVENLY | {"weightPreference": {"staticWeightList": listed}}


def in_tier(tier: str) -> Manifest:
    return {"labelSelector": {"matchLabels": {TIER: tier}}}


def in_order(*groups: Manifest) -> list[Manifest]:
    return [{"affinityName": f"group-{index}"} | group for index, group in enumerate(groups)]

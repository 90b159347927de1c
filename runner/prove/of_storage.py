"""Mutations of how the scheduler treats volumes, and of the storage objects that it reads."""

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import having
from kubeplace.runner.prove.mutation import Mutation, admission, change, drop, switched_off, weighted

_NOWHERE = {"required": {"nodeSelectorTerms": [having({"rack": "none"})]}}


def _confine_volume(volume: Manifest) -> None:
    volume["spec"]["nodeAffinity"] = _NOWHERE


def _confine_class(storage_class: Manifest) -> None:
    storage_class["allowedTopologies"] = [{"matchLabelExpressions": [{"key": "rack", "values": ["a"]}]}]


MUTATIONS = [
    Mutation(
        "no-volume-binding",
        "VolumeBinding is off",
        "test_volume_binding.py and not (zone_labels or no-affinity or anywhere) or test_storage_capacity.py"
        " or test_volume_retries or drivers_topology or waits_for_a_volume",
        switched_off("VolumeBinding", "multiPoint"),
    ),
    Mutation(
        "unreachable-volumes",
        "every volume is given a node affinity that no node meets",
        "no-affinity and bound_volume or read_write_once_pod or local_volume or claim-arrives",
        admission("persistentvolumes", _confine_volume),
    ),
    Mutation(
        "narrow-classes",
        "every storage class allows only one rack",
        "allowed_topologies",
        admission("storageclasses", _confine_class),
    ),
    Mutation(
        "no-claim-selectors",
        "claims lose their selector",
        "suitable_volume and selector",
        admission("persistentvolumeclaims", drop("spec.selector")),
    ),
    Mutation(
        "no-volume-zones",
        "VolumeZone is off",
        "zone_labels or volume-relabelled",
        switched_off("VolumeZone", "multiPoint"),
        quick=True,
    ),
    Mutation(
        "no-largest-volume",
        "storage capacities lose their maximumVolumeSize",
        "maximumVolumeSize",
        admission("csistoragecapacities", drop("maximumVolumeSize")),
    ),
    Mutation("heavy-storage", "VolumeBinding has weight 2", "share_left", weighted("VolumeBinding", 2)),
    Mutation(
        "one-more-attachment",
        "every node can attach one more volume than it says",
        "attach_limit or no_count or volume_counts or migrated_volumes or attach-limit",
        admission("csinodes", change("spec.drivers.allocatable.count", lambda count: count + 1)),
    ),
    Mutation(
        "no-volume-limits",
        "NodeVolumeLimits is off",
        "must_be_installed or attachment-freed or detached or limit-raised",
        switched_off("NodeVolumeLimits", "multiPoint"),
    ),
    Mutation(
        "no-volume-restrictions",
        "VolumeRestrictions is off",
        "read_write_once_pod or inline_disks or sole-user",
        switched_off("VolumeRestrictions", "multiPoint"),
    ),
]

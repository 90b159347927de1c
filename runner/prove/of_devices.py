"""Mutations of dynamic resource allocation and of gangs."""

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.runner.prove.mutation import Mutation, admission, change, drop, switched_off, weighted

_EXACTLY = "spec.devices.requests.exactly"


def _strip_devices(published: Manifest) -> None:
    for field in ("taints", "bindingConditions", "bindingFailureConditions", "nodeAllocatableResources"):
        drop(f"spec.devices.{field}")(published)


MUTATIONS = [
    Mutation(
        "no-devices",
        "DynamicResources is off",
        "devices and not gangs",
        switched_off("DynamicResources", "multiPoint"),
    ),
    Mutation(
        "one-device",
        "claims lose their count",
        "test_allocation and count",
        admission("resourceclaims", drop(f"{_EXACTLY}.count")),
    ),
    Mutation(
        "no-device-constraints",
        "claims lose their constraints",
        "matchAttribute or distinctAttribute",
        admission("resourceclaims", drop("spec.devices.constraints")),
    ),
    Mutation(
        "reversed-choices",
        "prioritized lists lose all but their last choice",
        "first-choice or earlier_choice",
        admission(
            "resourceclaims", change("spec.devices.requests.firstAvailable", lambda choices: choices[-1:])
        ),
    ),
    Mutation(
        "heavy-devices", "DynamicResources has weight 3", "earlier_choice", weighted("DynamicResources", 3)
    ),
    Mutation(
        "plain-devices",
        "devices lose their taints, binding conditions and CPUs",
        "test_allocation and (taint or toleration) or binding_conditions or nodes_cpu or mapped_device",
        admission("resourceslices", _strip_devices),
    ),
    Mutation(
        "no-extended-resources",
        "device classes lose their extended resource",
        "class_has_the_resource or count_in_balance",
        admission("deviceclasses", drop("spec.extendedResourceName")),
    ),
    Mutation(
        "thin-slices",
        "slices lose all but their first device",
        "each_device",
        admission("resourceslices", change("spec.devices", lambda devices: devices[:1])),
    ),
    Mutation(
        "no-class-configuration",
        "device classes lose their configuration",
        "configuration_is_passed_on",
        admission("deviceclasses", drop("spec.config")),
    ),
    Mutation("no-gangs", "pods lose their group", "gangs", admission("pods", drop("spec.schedulingGroup"))),
    Mutation(
        "larger-gangs",
        "every gang needs four pods, and so does a basic group",
        "beyond_the_minimum or preempts_as_one or disruption_mode or one_domain or fuller"
        " or composite_is or gang_spares or gang_keeps",
        admission("podgroups", change("spec.schedulingPolicy", lambda _: {"gang": {"minCount": 4}})),
    ),
]

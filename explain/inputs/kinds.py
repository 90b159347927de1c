"""The kinds of object that bear on placement."""

from typing import NamedTuple


class Kind(NamedTuple):
    api_version: str
    """For an object that names none."""
    plural: str
    namespaced: bool = True


_STORAGE, _DEVICES, _ADMISSION = "storage.k8s.io/v1", "resource.k8s.io/v1", "admissionregistration.k8s.io/v1"

KINDS = frozendict(
    Namespace=Kind("v1", "namespaces", False),
    Node=Kind("v1", "nodes", False),
    Pod=Kind("v1", "pods"),
    Service=Kind("v1", "services"),
    LimitRange=Kind("v1", "limitranges"),
    ResourceQuota=Kind("v1", "resourcequotas"),
    PersistentVolume=Kind("v1", "persistentvolumes", False),
    PersistentVolumeClaim=Kind("v1", "persistentvolumeclaims"),
    ReplicationController=Kind("v1", "replicationcontrollers"),
    Deployment=Kind("apps/v1", "deployments"),
    ReplicaSet=Kind("apps/v1", "replicasets"),
    StatefulSet=Kind("apps/v1", "statefulsets"),
    DaemonSet=Kind("apps/v1", "daemonsets"),
    Job=Kind("batch/v1", "jobs"),
    CronJob=Kind("batch/v1", "cronjobs"),
    HorizontalPodAutoscaler=Kind("autoscaling/v2", "horizontalpodautoscalers"),
    PodDisruptionBudget=Kind("policy/v1", "poddisruptionbudgets"),
    PriorityClass=Kind("scheduling.k8s.io/v1", "priorityclasses", False),
    RuntimeClass=Kind("node.k8s.io/v1", "runtimeclasses", False),
    StorageClass=Kind(_STORAGE, "storageclasses", False),
    CSIDriver=Kind(_STORAGE, "csidrivers", False),
    CSINode=Kind(_STORAGE, "csinodes", False),
    CSIStorageCapacity=Kind(_STORAGE, "csistoragecapacities"),
    VolumeAttachment=Kind(_STORAGE, "volumeattachments", False),
    DeviceClass=Kind(_DEVICES, "deviceclasses", False),
    DeviceTaintRule=Kind(_DEVICES, "devicetaintrules", False),
    ResourceSlice=Kind(_DEVICES, "resourceslices", False),
    ResourceClaim=Kind(_DEVICES, "resourceclaims"),
    ResourceClaimTemplate=Kind(_DEVICES, "resourceclaimtemplates"),
    MutatingAdmissionPolicy=Kind(_ADMISSION, "mutatingadmissionpolicies", False),
    MutatingAdmissionPolicyBinding=Kind(_ADMISSION, "mutatingadmissionpolicybindings", False),
    MutatingWebhookConfiguration=Kind(_ADMISSION, "mutatingwebhookconfigurations", False),
)
WORKLOADS = (
    *("Pod", "Deployment", "StatefulSet", "DaemonSet"),
    *("ReplicaSet", "ReplicationController", "Job", "CronJob"),
)
_SHORT_NAMES = frozendict(
    po="Pod",
    deploy="Deployment",
    sts="StatefulSet",
    ds="DaemonSet",
    rs="ReplicaSet",
    rc="ReplicationController",
    cj="CronJob",
)


def workload_kind(word: str) -> str | None:
    """The kind that kubectl would take the word for, as in `deploy/web` or `deployment.apps/web`."""
    word = word.lower().removesuffix(".apps").removesuffix(".batch")
    spelt_out = (kind for kind in WORKLOADS if word in (kind.lower(), KINDS[kind].plural))
    return _SHORT_NAMES.get(word) or next(spelt_out, None)

"""How many more replicas of a workload fit: a ReplicaSet of their like grows until one does not."""

from collections import Counter
from uuid import uuid4

from kubeplace.explain.inputs.manifests import Entry
from kubeplace.explain.inputs.workloads import selecting_terms, template_of, unplaced
from kubeplace.explain.result import Fit, Outcome, PodResult
from kubeplace.explain.simulation import stored_forms as forms
from kubeplace.explain.simulation.applying import Applier
from kubeplace.explain.simulation.loading import admissible
from kubeplace.explain.simulation.store import key_of
from kubeplace.helpers.kube.labels import EXTRA_REPLICA
from kubeplace.helpers.kube.manifests import Manifest

_FIRST_STEP, _LARGEST_STEP = 16, 256


def depends_on_ties(workload: Entry) -> bool:
    """With no rule about other pods, each node fills up whatever the order."""
    spec = template_of(workload)["spec"]
    return any(term.get("whenUnsatisfiable") != "ScheduleAnyway" for term in selecting_terms(spec))


def measure_fit(applier: Applier, workload: Entry, limit: int) -> Fit:
    """Only room that is free counts, so nothing is preempted."""
    placer, store = applier.placer, applier.cluster.store
    placer.may_preempt = False
    before = dict(placer.results)
    made = applier.made.get(workload.key)
    own = [result for result in before.values() if result.workload == workload.key]
    misfit = _first_misfit([*own, *(applier.results_of_unmade(made) if made else ())])
    extra = _like(applier, workload)
    placer.workloads[key_of(extra)] = workload.key
    store.put(extra)
    size, new = 0, list[PodResult]()
    while size < limit and misfit is None:
        size = min(limit, size + min(max(size, _FIRST_STEP), _LARGEST_STEP))
        store.change([extra], lambda each, size=size: _scaled(each, size))  # type: ignore[misc]
        placer.come_to_rest()
        new = [
            result
            for uid, result in placer.results.items()
            if uid not in before and result.workload == workload.key
        ]
        misfit = _first_misfit([*new, *applier.results_of_unmade(extra)])
    placed = [result for result in new if result.outcome is Outcome.PLACED]
    ruled_out = misfit.ruled_out if misfit else {}
    filled = {result.node for result in (*own, *placed) if result.node} or ruled_out
    return Fit(
        workload.key,
        len(placed),
        misfit,
        Counter(reason for node in sorted(filled) for reason in ruled_out.get(node, [])),
    )


def _first_misfit(results: list[PodResult]) -> PodResult | None:
    return next((result for result in results if result.outcome is not Outcome.PLACED), None)


def _like(applier: Applier, workload: Entry) -> Manifest:
    """Its pods have the labels of the workload's own, so that rules about those hold among them all."""
    template = template_of(workload)
    labels = template["metadata"].get("labels", {})
    for result_uid, result in applier.placer.results.items():
        if result.workload == workload.key and result_uid in applier.placer.pods:
            labels = applier.placer.pods[result_uid]["metadata"].get("labels", {})
    if workload.kind == "Deployment" and (made := applier.made.get(workload.key)):
        newest = max(applier.makers(made), key=lambda each: each["spec"]["replicas"])
        labels = labels if "pod-template-hash" in labels else newest["spec"]["template"]["metadata"]["labels"]
    spec = unplaced(template["spec"])
    claims = [
        {"name": claim["metadata"]["name"], "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}}
        for claim in workload.spec.get("volumeClaimTemplates", [])
    ]
    spec["volumes"] = claims + [
        volume
        for volume in spec.get("volumes", [])
        if volume["name"] not in {claim["name"] for claim in claims}
    ]
    selector = {EXTRA_REPLICA: "true"}
    metadata = {
        "name": "extra-replicas",
        "namespace": workload.namespace,
        "uid": str(uuid4()),
        "generation": 1,
    }
    pod = {
        "metadata": {"labels": labels | selector, "annotations": template["metadata"].get("annotations")},
        "spec": spec,
    }
    return admissible(
        {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": metadata | {"creationTimestamp": forms.moment(0)},
            "spec": {"replicas": 0, "selector": {"matchLabels": selector}, "template": pod},
        }
    )


def _scaled(replica_set: Manifest, size: int) -> Manifest:
    metadata = replica_set["metadata"]
    return replica_set | {
        "metadata": metadata | {"generation": metadata["generation"] + 1},
        "spec": replica_set["spec"] | {"replicas": size},
    }

"""Applying a user's workloads to the simulated cluster, as kubectl would."""

from dataclasses import dataclass, field
from http import HTTPStatus
from uuid import uuid4

from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.explain.inputs.workloads import (
    STATIC_POD,
    controller_key,
    ordinal_names,
    replica_count,
    template_of,
    unplaced,
)
from kubeplace.explain.result import Outcome, PodResult
from kubeplace.explain.simulation import stored_forms as forms
from kubeplace.explain.simulation.cluster import SimulatedCluster
from kubeplace.explain.simulation.loading import admissible
from kubeplace.explain.simulation.placing import Placer
from kubeplace.explain.simulation.priorities import by_class
from kubeplace.explain.simulation.settling import UNCOUNTED, cause_of_refusal, is_active, is_ready
from kubeplace.explain.simulation.store import full_name, key_of, uid_of
from kubeplace.explain.simulation.unknowns import Unknowns
from kubeplace.explain.simulation.validation import checked, create
from kubeplace.helpers.kube.client import ApiError
from kubeplace.helpers.kube.labels import LEFT_PENDING_GATE, REDACTED
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import merged
from kubeplace.helpers.scheduler.profile import DEFAULT_SCHEDULER

_JOBS = "kubernetes.io/job-controller"
_FIXED_SELECTOR = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
_OF_ONE_JOB = (
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "job-name",
    "batch.kubernetes.io/job-name",
)


@dataclass
class Applier:
    cluster: SimulatedCluster
    placer: Placer
    unknowns: Unknowns
    made: dict[Key, Manifest] = field(default_factory=dict)

    def apply(self, workload: Entry, *, must_place: bool) -> None:
        """If `must_place`, a workload that would make no pod has its running ones placed anew."""
        cluster, store, notes = self.cluster, self.cluster.store, self.cluster.snapshot.notes
        self._remark_on(workload)
        before = set(self.placer.results)
        self.placer.deferred.discard(workload.key)
        try:
            made = self._pod(workload) if workload.kind == "Pod" else self._controller(workload)
        except ApiError as refusal:
            if refusal.status != HTTPStatus.FORBIDDEN:
                raise
            self._note_unmade(workload, cause_of_refusal(refusal.message))
            return
        self.made[workload.key] = made
        self.placer.workloads[key_of(made)] = workload.key
        store.catch_up()
        given = [store.get(*pod.key) for pod in cluster.snapshot.pods_of(workload.key)]
        own = [pod for pod in given if pod]
        cluster.kubelets.end(pod for pod in own if not is_active(pod))
        left = [pod for pod in own if {"name": LEFT_PENDING_GATE} in pod["spec"].get("schedulingGates", [])]
        store.change(left, lambda pod: pod | {"spec": forms.held(_scheduled_by_default(pod["spec"]))})
        self.placer.come_to_rest()
        left_nodes = {pod["spec"].get("nodeName") for pod in own if not store.latest(pod)} - {None}
        if workload.kind == "Deployment" and len(left_nodes) > 1:
            notes.add(
                "which old pod goes first, and so where new ones land, may vary for", workload.full_name
            )
        if workload.kind == "DaemonSet" and self.unmade(made) and self.pods_of(made):
            notes.add("which nodes get their pod before the quota runs out may vary for", workload.full_name)
        has_placed = any(
            result.workload == workload.key
            for uid, result in self.placer.results.items()
            if uid not in before
        )
        running = [pod for pod in self.pods_of(made) if is_active(pod)]
        if must_place and running and not has_placed and not self.unmade(made):
            notes.add(
                "running pods were taken off their nodes, to be placed anew",
                *(full_name(pod) for pod in running),
            )
            store.delete(*running)
            self.placer.come_to_rest()

    def make_claim(self, claim: Entry) -> None:
        try:
            self._admitted(claim, claim.manifest)
        except ApiError as refusal:
            if refusal.status != HTTPStatus.FORBIDDEN:
                raise
            self.cluster.controllers.refused_claims[claim.key] = cause_of_refusal(refusal.message)
        self.cluster.store.catch_up()

    def makers(self, workload: Manifest) -> list[Manifest]:
        """What makes its pods, as it is now."""
        if (current := self.cluster.store.latest(workload)) is None or current["kind"] == "Pod":
            return []
        return (
            self.cluster.store.owned_by(current, "ReplicaSet")
            if current["kind"] == "Deployment"
            else [current]
        )

    def pods_of(self, workload: Manifest) -> list[Manifest]:
        return [*self.cluster.store.owned_by(maker, "Pod") for maker in self.makers(workload)]

    def unmade(self, workload: Manifest) -> list[tuple[str | None, str]]:
        """Each pod that it asks for and does not get, with its name if that is fixed, and the reason."""
        controllers, found = self.cluster.controllers, list[tuple[str | None, str]]()
        for maker in self.makers(workload):
            refusal = controllers.refusal(maker)
            if maker["kind"] == "StatefulSet":
                pods = {name_of(pod): pod for pod in self.pods_of(maker)}
                names = ordinal_names(name_of(maker), maker["spec"])
                first = next((name for name in names if name in pods and not is_ready(pods[name])), None)
                reason = refusal or f"its StatefulSet waits for {first} to run"
                found += [(name, reason) for name in names if name not in pods]
            elif refusal:
                found += [(None, refusal)] * controllers.shortfall(maker)
        return found

    def results_of_unmade(self, workload: Manifest) -> list[PodResult]:
        key = self.placer.workload_of(workload)
        spec = workload["spec"].get("template", {}).get("spec", {})
        return [self._unmade_result(key, name, reason, spec) for name, reason in self.unmade(workload)]

    def old_pods(self, workload: Manifest) -> int:
        """How many still run with another template than the one that was applied."""
        if (current := self.cluster.store.latest(workload)) is None:
            return 0
        spec, status = current["spec"], current.get("status", {})
        strategy = spec.get("updateStrategy", {})
        if (
            current["kind"] not in ("Deployment", "StatefulSet", "DaemonSet")
            or strategy.get("type") == "OnDelete"
        ):
            return 0
        if current["kind"] == "DaemonSet":
            return int(status.get("currentNumberScheduled", 0) - status.get("updatedNumberScheduled", 0))
        kept = strategy.get("rollingUpdate", {}).get("partition", 0)
        return max(int(status.get("replicas", 0) - status.get("updatedReplicas", 0) - kept), 0)

    def _pod(self, entry: Entry) -> Manifest:
        annotations = {
            key: text for key, text in entry.metadata.get("annotations", {}).items() if key != STATIC_POD
        }
        metadata = entry.metadata | {"annotations": annotations}
        store, api, notes = self.cluster.store, self.cluster.plane.api, self.cluster.snapshot.notes
        pod = entry.manifest | {"metadata": metadata}
        if (key := controller_key(pod)) and (owner := store.get(*key)):
            pod = forms.owned_by(pod, uid_of(owner))
        if not (entry.dumped and entry.status):
            return self._admitted(entry, pod | {"spec": forms.held(by_class(unplaced(entry.spec)))})
        # Its own cluster has admitted it. As a template, it is only checked and given its defaults.
        template = {"metadata": {"labels": metadata.get("labels")}, "spec": unplaced(entry.spec)}
        wrapper: Manifest = {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"name": "checked"},
            "template": template,
        }
        spec = (checked(api, entry, notes, wrapper) or wrapper)["template"]["spec"]
        status = {key: entry.status[key] for key in entry.status.keys() & {"resourceClaimStatuses"}}
        identity = {
            "uid": entry.uid if entry.uid and not _is_taken(store.all("Pod"), entry.uid) else str(uuid4()),
            "creationTimestamp": forms.moment(0),
        }
        pod = merged(pod, {"metadata": identity}) | {
            "spec": forms.held(_scheduled_by_default(spec)),
            "status": status | {"phase": "Pending"},
        }
        store.put(pod)
        return pod

    def _controller(self, entry: Entry) -> Manifest:
        snapshot, notes = self.cluster.snapshot, self.cluster.snapshot.notes
        manifest: Manifest = forms.without_owner(entry.manifest) | {"status": {}}
        old = snapshot.objects.get(entry.key)
        if entry.kind == "CronJob":
            checked(self.cluster.plane.api, entry, notes, manifest)
            job = entry.spec["jobTemplate"]["spec"]
            manifest |= {"kind": "Job", "spec": job}
        spec = {key: part for key, part in manifest["spec"].items() if key != "paused"}
        if manifest["kind"] == "Job" and entry.dumped and not spec.get("manualSelector"):
            spec = _as_new_job(spec)
        if "replicas" not in spec and old and "replicas" in old.spec:
            spec["replicas"] = old.spec["replicas"]
        if replica_count(manifest["kind"], spec) == 0:
            notes.add("one pod was placed for a workload that is scaled to 0", entry.full_name)
            spec |= (
                {"parallelism": 1, "completions": spec.get("completions") or 1}
                if manifest["kind"] == "Job"
                else {"replicas": 1}
            )
        manifest |= {"spec": spec}
        if old and entry.kind in _FIXED_SELECTOR and _selection(spec) != _selection(old.spec):
            raise entry.mistake(f"spec.selector cannot be changed, and is not that at {old.origin}")
        if old and old.dumped and entry.kind in ("StatefulSet", "DaemonSet"):
            defaulted = checked(self.cluster.plane.api, entry, notes, manifest) or manifest
            if any(_is_unchanged(template_of(old), new["spec"]["template"]) for new in (defaulted, manifest)):
                manifest = forms.not_rolling(manifest)
        if entry.kind == "DaemonSet":
            manifest = forms.newer_than(manifest, (pod.manifest for pod in snapshot.pods_of(entry.key)))
        return self._admitted(entry, admissible(manifest))

    def _admitted(self, entry: Entry, manifest: Manifest) -> Manifest:
        """Admission hears a moment later than we do that a quota has been counted."""
        made: list[Manifest] = []

        def attempt() -> list[Manifest]:
            try:
                api, notes = self.cluster.plane.api, self.cluster.snapshot.notes
                made.append(create(api, entry, notes, manifest, replacing=entry.key in self.made))
            except ApiError as refusal:
                if UNCOUNTED not in refusal.message:
                    raise
            return made

        self.cluster.wait(attempt, f"the quotas of {entry.namespace} to be counted")
        return made[0]

    def _note_unmade(self, workload: Entry, reason: str) -> None:
        spec, is_pod = template_of(workload)["spec"], workload.kind == "Pod"
        for _ in range(max(replica_count(workload.kind, workload.spec), 1)):
            result = self._unmade_result(workload.key, workload.name if is_pod else None, reason, spec)
            self.placer.results[str(uuid4())] = result

    def _unmade_result(self, workload: Key, name: str | None, reason: str, spec: Manifest) -> PodResult:
        missing = self.unknowns.for_admission(workload[1], spec)
        return PodResult(
            workload[1],
            name or self.placer.names.next_for(workload),
            workload,
            Outcome.CANNOT_TELL if missing else Outcome.NOT_CREATED,
            message="" if missing else reason,
            missing=missing,
        )

    def _remark_on(self, workload: Entry) -> None:
        spec, notes = template_of(workload)["spec"], self.cluster.snapshot.notes
        if node := spec.get("nodeName"):
            notes.add("nodeName was dropped, for the scheduler to choose", f"{workload.full_name} ({node})")
        if spec.get("schedulingGates"):
            notes.add("scheduling gates were lifted; until they are, a pod waits", workload.full_name)
        if workload.spec.get("paused") or workload.spec.get("suspend"):
            notes.add("workloads that are paused or suspended were resumed", workload.full_name)
        if workload.spec.get("jobTemplate", {}).get("spec", workload.spec).get("managedBy", _JOBS) != _JOBS:
            notes.add("Jobs that are managedBy another controller were run here", workload.full_name)
        displaced = self.cluster.scope.placed_anew & {
            workload.key,
            *(pod.key for pod in self.cluster.snapshot.pods_of(workload.key)),
        }
        for key in displaced:
            if (pod := self.cluster.snapshot.objects.get(key)) and pod.spec.get("nodeName"):
                notes.add("running pods were taken off their nodes, to be placed anew", pod.full_name)


def _scheduled_by_default(spec: Manifest) -> Manifest:
    return {"schedulerName": DEFAULT_SCHEDULER} | spec


def _selection(spec: Manifest) -> Manifest:
    return {key: part for key, part in spec.get("selector", {}).items() if part}


def _is_unchanged(old: Manifest, new: Manifest) -> bool:
    """Of two pod templates. Applying leaves what others have added, such as the time of a restart."""
    before, after = old["metadata"], new.get("metadata", {})
    is_cut = REDACTED in before.get("annotations", {}).keys() - after.get("annotations", {}).keys()
    is_marked_alike = all(
        after.get(part, {}).items() <= before.get(part, {}).items() for part in ("labels", "annotations")
    )
    return is_marked_alike and not is_cut and old["spec"] == new["spec"]


def _is_taken(pods: list[Manifest], uid: str) -> bool:
    return any(uid_of(pod) == uid for pod in pods)


def _as_new_job(spec: Manifest) -> Manifest:
    """Without the selector and labels that its cluster gave it, which a new Job may not bring."""
    metadata = spec["template"].get("metadata", {})
    labels = {key: value for key, value in metadata.get("labels", {}).items() if key not in _OF_ONE_JOB}
    template = spec["template"] | {"metadata": metadata | {"labels": labels}}
    return {key: part for key, part in spec.items() if key != "selector"} | {"template": template}

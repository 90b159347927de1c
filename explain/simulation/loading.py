"""Putting the cluster, as it stands, into a control plane.

Objects go straight into etcd. Those that a person wrote are first shown to the API server, which finds their
mistakes and gives them its defaults. Of the controllers that are given, only those that the question
concerns are left free to act, so that nothing else in the cluster moves.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from uuid import NAMESPACE_URL, uuid5

from kubeplace.explain.inputs.kinds import KINDS, WORKLOADS
from kubeplace.explain.inputs.manifests import Entry, Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.workloads import controller_key, template_of
from kubeplace.explain.simulation import stored_forms as forms
from kubeplace.explain.simulation.control_plane import ADMISSION_KINDS, ControlPlane
from kubeplace.explain.simulation.priorities import Priorities, by_class
from kubeplace.explain.simulation.scope import Scope
from kubeplace.explain.simulation.store import key_of, write
from kubeplace.explain.simulation.validation import check_served, checked
from kubeplace.helpers.kube.labels import LEFT_PENDING_GATE
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import SYSTEM_PRIORITIES, merged
from kubeplace.helpers.util.parallel import in_parallel

_POLICIES = ("MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding")


@dataclass
class Loader:
    plane: ControlPlane
    snapshot: ClusterSnapshot
    scope: Scope
    plugins: Collection[str]

    def load(self) -> list[Manifest]:
        """Returns every object as it is stored."""
        plane = self.plane
        plane.empty()
        admission, namespaces = self._admission_objects()
        by_hand = [entry for entry in self._others if not entry.dumped]
        # What already runs is not held to a quota.
        early = [stored for stored in admission if stored["kind"] != "ResourceQuota" or not by_hand]
        dumped = [self._stored(entry, entry.manifest) for entry in self._others if entry.dumped]
        # Before the API server watches: etcd is slow to serve a watcher that has fallen behind.
        write(plane.etcd, dumped)
        plane.admit_by(early, self.plugins)
        write(plane.etcd, namespaces)
        self._check_the_rest()
        written = in_parallel(self._validated, by_hand)
        plane.admit_by(admission, self.plugins)
        write(plane.etcd, [*namespaces, *written])
        plane.api.check()  # once it answers: a scheduler that starts sooner backs off
        return [*admission, *namespaces, *dumped, *written]

    @cached_property
    def priorities(self) -> Priorities:
        by_hand = (pod for pod in self.snapshot.of_kind("Pod") if not pod.dumped)
        entries = (*self.snapshot.workloads, *self.scope.acting.values(), *self.scope.run_first, *by_hand)
        return Priorities(self.snapshot, (template_of(entry)["spec"] for entry in entries))

    @cached_property
    def _others(self) -> list[Entry]:
        """All that is stored but for what admission reads."""
        scope, apart = self.scope, {*ADMISSION_KINDS, *WORKLOADS, "Namespace", "MutatingWebhookConfiguration"}
        entries = self.snapshot.of_kind(*(kind for kind in KINDS if kind not in apart))
        made_later = {claim.key for claim in scope.new_claims}
        return [
            *(
                entry
                for entry in entries
                if entry.kind != "HorizontalPodAutoscaler" or entry in scope.autoscalers
                if entry.key not in made_later
            ),
            *scope.acting.values(),
            *scope.inert.values(),
            *scope.pods,
        ]

    def _admission_objects(self) -> tuple[list[Manifest], list[Manifest]]:
        """Those that take a new API server, and the plain namespaces, which do not."""
        entries = [entry for entry in self.snapshot.of_kind(*sorted(ADMISSION_KINDS)) if self._admits(entry)]
        made = [self._identified(manifest) for manifest in self.priorities.classes]
        made += [self._stored(entry, entry.manifest) for entry in entries]
        given = {entry.name: entry.manifest for entry in self.snapshot.of_kind("Namespace")}
        needed = {entry.namespace for entry in (*self.snapshot.objects.values(), *self.snapshot.workloads)}
        needed |= {"default", *(pod.namespace for pod in self.snapshot.left_out)}
        has_policies, plain = any(entry.kind in _POLICIES for entry in entries), list[Manifest]()
        for name in sorted((needed | given.keys()) - {""}):
            manifest = given.get(name, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            stored = self._identified(manifest | {"status": {"phase": "Active"}})
            (made if has_policies or name in given else plain).append(stored)
        return made, plain

    def _admits(self, entry: Entry) -> bool:
        if entry.kind == "ResourceQuota":
            return entry.namespace in self.scope.namespaces
        if entry.kind == "MutatingAdmissionPolicy" and "paramKind" in entry.spec:
            self.snapshot.notes.add("admission policies that take parameters were not run", entry.name)
            return False
        return True

    def _check_the_rest(self) -> None:
        """What is not stored, or was stored before there was an API server to ask."""
        api, snapshot = self.plane.api, self.snapshot
        early = snapshot.of_kind(*ADMISSION_KINDS, "Namespace")
        check_served(api, [*early, *self._others], self.plane.versions["kube-apiserver"])
        for entry in early:
            if entry.name not in SYSTEM_PRIORITIES and not (entry.dumped and entry.kind == "Namespace"):
                checked(api, entry, snapshot.notes)
        for entry in snapshot.left_out:
            if not entry.dumped:
                checked(api, entry, snapshot.notes)

    def _validated(self, entry: Entry) -> Manifest:
        manifest = entry.manifest
        if entry.kind == "Pod":
            manifest = manifest | {"spec": by_class(entry.spec)}
        elif entry.kind == "Service":
            manifest = forms.selecting_service(manifest)
        answer = checked(self.plane.api, entry, self.snapshot.notes, manifest) or entry.manifest
        # Creation forgets most statuses, but here they say how things stand.
        if entry.kind != "Node":
            answer = answer | {"status": entry.status}
        return self._stored(entry, answer)

    def _stored(self, entry: Entry, manifest: Manifest) -> Manifest:
        manifest, scope = self._identified(manifest, entry), self.scope
        match entry.kind:
            case "Pod":
                return self._pod(entry, manifest)
            case "Node":
                return forms.reporting(forms.node_holding_only(manifest, self._images))
            case "Service":
                return forms.selecting_service(manifest)
            case "ResourceQuota":
                return forms.uncounted_quota(manifest)
            case "PodDisruptionBudget" if scope.counts_budgets:
                return manifest | {"status": {}}
            case "PersistentVolume" if not entry.status and "claimRef" not in entry.spec:
                return manifest | {"status": {"phase": "Available"}}
            case "ResourceClaim" if "reservedFor" in entry.status:
                consumers = [self._consumer(entry.namespace, given) for given in entry.status["reservedFor"]]
                return manifest | {"status": entry.status | {"reservedFor": consumers}}
            case kind if kind in WORKLOADS:
                # Its Deployment will look for it by label.
                selected = {"labels": entry.spec.get("selector", {}).get("matchLabels", {})}
                manifest = merged(forms.without_owner(manifest), {"metadata": selected})
                if entry.key in scope.inert:
                    return forms.inert(manifest)
                return forms.not_rolling(admissible(manifest)) | {"status": {}}
        return manifest

    def _pod(self, entry: Entry, pod: Manifest) -> Manifest:
        if (owner := controller_key(pod)) in self.scope.applied:
            pod = forms.without_owner(pod)  # for the workload to adopt
        elif owner and owner in self._uids:
            pod = forms.owned_by(pod, self._uids[owner])
        if node := entry.spec.get("nodeName"):
            pod = forms.running_pod(
                pod,
                self._ranks[entry.key],
                keeps_tolerations=node in self.scope.evicting,
                has_controllers=entry.namespace in self.scope.controlled,
            )
        else:
            status = entry.status | {"phase": "Pending", "conditions": [], "nominatedNodeName": ""}
            pod = pod | {"spec": forms.held(pod["spec"], LEFT_PENDING_GATE), "status": status}
        return forms.terminating(pod) if entry.terminating else pod

    def _consumer(self, namespace: str, consumer: Manifest) -> Manifest:
        """The controller would free the device of a pod that it cannot find."""
        key = ("Pod", namespace, consumer.get("name", ""))
        if consumer.get("resource") != "pods" or key in self.scope.placed_anew:
            return consumer
        return consumer | ({"uid": self._uids[key]} if key in self._uids else {"resource": "absent"})

    def _identified(self, manifest: Manifest, entry: Entry | None = None) -> Manifest:
        key = key_of(manifest)
        created = entry.created if entry and entry.created else forms.moment(0)
        uid = self._uids.get(key) or _uid_for(key)
        return manifest | {
            "metadata": manifest["metadata"] | {"uid": uid, "creationTimestamp": created, "generation": 1}
        }

    @cached_property
    def _uids(self) -> dict[Key, str]:
        """A cluster's own, but for a copy that somebody made of an object."""
        by_uid: dict[str, Key] = {}
        for entry in self._others:
            by_uid[entry.uid if entry.uid and entry.uid not in by_uid else _uid_for(entry.key)] = entry.key
        return {key: uid for uid, key in by_uid.items()}

    @cached_property
    def _ranks(self) -> dict[Key, int]:
        by_age = sorted(self.scope.pods, key=lambda pod: pod.status.get("startTime", "unknown"))
        return {pod.key: rank for rank, pod in enumerate(by_age)}

    @cached_property
    def _images(self) -> set[str]:
        return {*forms.images_of(template_of(entry)["spec"]) for entry in self.scope.may_be_placed}


def admissible(workload: Manifest) -> Manifest:
    """A controller whose pods pass admission, and then wait for their turn."""
    template = workload["spec"]["template"]
    spec = workload["spec"] | {"template": template | {"spec": by_class(template["spec"])}}
    return forms.holding_its_pods(workload | {"spec": spec})


def _uid_for(key: Key) -> str:
    return str(uuid5(NAMESPACE_URL, "/".join(key)))

"""A loaded cluster, with its controllers and the two stand-ins at work."""

from collections.abc import Callable
from functools import partial

from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.inputs.workloads import controller_of, device_claims, volume_claims
from kubeplace.explain.simulation.control_plane import ControlPlane
from kubeplace.explain.simulation.kubelet import Kubelets
from kubeplace.explain.simulation.scope import BOUND, CONDITION_TAINTS, Scope
from kubeplace.explain.simulation.settling import Controllers, is_active, selected_by, untainted_nodes
from kubeplace.explain.simulation.storage_driver import StorageDrivers
from kubeplace.explain.simulation.store import Store, uid_of
from kubeplace.explain.simulation.stored_forms import terminating, uncounted_quota, without_owner
from kubeplace.explain.simulation.ties import Ties
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import condition, merged
from kubeplace.helpers.scheduler.reference_models.selectors import tolerates
from kubeplace.helpers.util.deadlines import SETTLING
from kubeplace.helpers.waiting import eventually

_LOOK_EVERY = 0.02


class SimulatedCluster:
    def __init__(
        self, plane: ControlPlane, store: Store, snapshot: ClusterSnapshot, scope: Scope, ties: Ties
    ) -> None:
        self.plane, self.store, self.snapshot, self.scope = plane, store, snapshot, scope
        self.kubelets = Kubelets(store)
        self.drivers = StorageDrivers(store, snapshot, ties)
        self.controllers = Controllers(store)
        self.checks: list[Callable[[], None]] = [plane.check]
        self._gone: set[str] = set()
        self._has_freed_quota = False
        store.listeners.append(self._notice)

    def start(self) -> None:
        if self.scope.watches_nodes:
            self.kubelets.fall_silent(())
        by_hand = {entry.key for entry in self.snapshot.of_kind("PodDisruptionBudget") if not entry.status}
        self.controllers.budgets = list(filter(None, (self.store.get(*key) for key in by_hand)))
        self.plane.start_controllers(*self.scope.controllers)

    def count_budgets_of(self, pods: list[Manifest]) -> None:
        """From now on, the cluster is at rest only when their budgets are up to date."""
        budgets = self.store.all("PodDisruptionBudget")
        self.controllers.budgets = [budget for budget in budgets if selected_by(budget, pods)]

    def wait(self, is_true: Callable[[], object], what: str) -> None:
        """The deadline counts from the last change, since a large cluster takes long to work through."""
        store = self.store

        def look() -> bool:
            for check in self.checks:
                check()
            seen = None
            while seen != store.revision:  # each stand-in takes in news for the other
                seen = store.revision
                self.kubelets.end_terminating()
                self.drivers.provision()
            return bool(is_true())

        def look_since(progress: int) -> tuple[bool, bool]:
            return look(), store.progress != progress

        is_done = False
        while not is_done:
            is_done, _ = eventually(
                partial(look_since, store.progress),
                any,
                what=what,
                within=SETTLING,
                every=_LOOK_EVERY,
                pause=store.wait,
                blame=EnvironmentFault,
            )

    def settle(self) -> None:
        """Until no controller has more to do."""
        self._until_idle(self.controllers.busy)
        if self._has_freed_quota and self.store.all("ResourceQuota") and self.controllers.refused():
            # The refusal may be out of date, and the controller deep in a back-off.
            self.plane.start_controllers()
            self.store.change(self.store.all("ResourceQuota"), uncounted_quota)
            self.controllers.forget_refusals()
            self._has_freed_quota = False
            self.plane.start_controllers(*self.scope.controllers)
            self._until_idle(self.controllers.busy)

    def wait_for_node_controller(self) -> None:
        stranded = self.kubelets.stranded()

        def busy() -> str | None:
            nodes = (f"the node {name}" for name in untainted_nodes(self.store))
            pods = (
                f"the pod {name_of(pod)}"
                for pod in filter(None, map(self.store.latest, stranded))
                if self._is_doomed(pod)
            )
            return next(nodes, None) or next(pods, None)

        self._until_idle(busy)
        # A pod that cannot end counts against a quota only until its grace period is over.
        evicted = [pod for pod in self.kubelets.stranded() if not is_active(pod)]
        if evicted and self.store.all("ResourceQuota"):
            self.store.change(evicted, terminating)
            self._has_freed_quota = True

    def wait_for_claims(self, pod: Manifest) -> Manifest | None:
        """The pod, once it has the claims that are made for it, and they are bound if they can be."""

        def busy() -> str | None:
            current = self.store.latest(pod)
            return (self._open_volume_claim(current) or self._open_device_claim(current)) if current else None

        # A claim that was given for an ephemeral volume belongs to the pod as it was elsewhere.
        owner = {
            "apiVersion": "v1",
            "kind": "Pod",
            "name": name_of(pod),
            "uid": uid_of(pod),
            "controller": True,
        }
        for name in _ephemeral_claims(pod):
            claim = self.store.get("PersistentVolumeClaim", pod["metadata"]["namespace"], name)
            if claim and controller_of(claim).get("uid") != uid_of(pod):
                self.store.change(
                    [claim],
                    lambda given: merged(without_owner(given), {"metadata": {"ownerReferences": [owner]}}),
                )
        self._until_idle(busy)
        return self.store.latest(pod)

    def _until_idle(self, busy: Callable[[], str | None]) -> None:
        try:
            self.wait(lambda: not busy(), "Kubernetes' controllers to finish")
        except EnvironmentFault as fault:
            if type(fault) is not EnvironmentFault:
                raise
            raise EnvironmentFault(f"{str(fault).partition('\n')[0]}: they still have {busy()}") from None

    def _is_doomed(self, pod: Manifest) -> bool:
        """Whether it is yet to be evicted from its dead node."""
        node = self.store.get("Node", "", pod["spec"]["nodeName"]) or {}
        taint = {"key": CONDITION_TAINTS["Ready", condition(node, "Ready")["status"]], "effect": "NoExecute"}
        # Of the tolerations that match, the first counts.
        for toleration in pod["spec"]["tolerations"]:
            if tolerates({"spec": {"tolerations": [toleration]}}, taint):
                return is_active(pod) and "tolerationSeconds" in toleration
        return is_active(pod)

    def _open_volume_claim(self, pod: Manifest) -> str | None:
        for name in volume_claims(pod).values():
            claim = self.store.get("PersistentVolumeClaim", pod["metadata"]["namespace"], name)
            if claim is None:
                is_open = name in _ephemeral_claims(pod) and uid_of(pod) not in self.controllers.told_of
            elif BOUND in claim["metadata"].get("annotations", {}):
                is_open = False
            elif named := claim["spec"].get("volumeName"):
                is_open = (
                    bool(self.store.get("PersistentVolume", "", named))
                    and uid_of(claim) not in self.controllers.told_of
                )
            else:
                is_open = (
                    uid_of(claim) in self.drivers.provisioned or uid_of(claim) not in self.controllers.told_of
                )
            if is_open:
                return f"the claim {name}"
        return None

    def _open_device_claim(self, pod: Manifest) -> str | None:
        namespace, names = pod["metadata"]["namespace"], device_claims(pod)
        for asked in pod["spec"].get("resourceClaims") or []:
            template = self.store.get(
                "ResourceClaimTemplate", namespace, asked.get("resourceClaimTemplateName") or ""
            )
            if template and not names[asked["name"]] and uid_of(pod) not in self.controllers.told_of:
                return f"the resource claim {asked['name']} of {name_of(pod)}"
        for claim in self.store.all("ResourceClaim") if names else ():
            if any(
                consumer["uid"] in self._gone for consumer in claim.get("status", {}).get("reservedFor") or []
            ):
                return f"the resource claim {name_of(claim)}"
        return None

    def _notice(self, before: Manifest | None, after: Manifest | None) -> None:
        if before and not after and before["kind"] == "Pod":
            self._gone.add(uid_of(before))
            self._has_freed_quota = True


def _ephemeral_claims(pod: Manifest) -> list[str]:
    names = volume_claims(pod)
    return [names[volume["name"]] for volume in pod["spec"].get("volumes") or [] if "ephemeral" in volume]

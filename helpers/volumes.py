"""Storage of a sandbox's own: classes, volumes and claims. Python stands in only for a storage driver."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, KnownDefect
from kubeplace.helpers.kube.labels import NOWHERE
from kubeplace.helpers.kube.manifests import Manifest, collection, name_of, path_of
from kubeplace.helpers.objects import merged, pinned, pod, spread
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.messages import MISSING_LABEL
from kubeplace.helpers.util.deadlines import NEW_OBJECT, RETRY, SCHEDULING, Deadline
from kubeplace.helpers.waiting import eventually

__all__ = ["FITS", "Storage", "mounting"]

__tracebackhide__ = True

FITS = MISSING_LABEL
"""In `Storage.assert_answers`, what a node says that would take the pod's volumes."""
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_STORAGE = "storage.k8s.io/v1"


def mounting(*claims: str, volumes: Sequence[Manifest] = (), **spec: Any) -> Manifest:
    """A pod with a volume for each of these claims, and for each of the other sources."""
    sources = [*({"persistentVolumeClaim": {"claimName": claim}} for claim in claims), *volumes]
    return pod(volumes=[{"name": f"volume-{i}"} | source for i, source in enumerate(sources)], **spec)


class Storage:
    """Every volume is in a class, and of a driver, that has the sandbox's name, so no other claim can get it.

    Classes go by their short names. The one called `main` is the default here, but never the cluster's.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        sandbox.cluster.require(Need.SYNTHETIC_NODES, Need.CONTROLLERS)
        sandbox.cluster.require_role("volumes")
        self._sandbox, self._api = sandbox, sandbox.api
        self.driver = f"{sandbox.name}-driver"

    def add_class(
        self, name: str = "main", *, late: bool = True, dynamic: bool = False, **fields: Any
    ) -> Manifest:
        """If `late`, claims are bound only for their first consumer."""
        fixed = {
            "provisioner": self.driver if dynamic else "kubernetes.io/no-provisioner",
            "volumeBindingMode": "WaitForFirstConsumer" if late else "Immediate",
        }
        return self._create(_STORAGE, "StorageClass", name, fixed | fields)

    def claim_spec(self, gib: int = 1, of: str = "main", **spec: Any) -> Manifest:
        size = {"requests": {"storage": f"{gib}Gi"}}
        return {
            "storageClassName": self._class(of),
            "accessModes": ["ReadWriteOnce"],
            "resources": size,
        } | spec

    def add_claim(self, name: str, gib: int = 1, of: str = "main", **spec: Any) -> Manifest:
        return self._create("v1", "PersistentVolumeClaim", name, {"spec": self.claim_spec(gib, of, **spec)})

    def add_volume(
        self,
        name: str,
        gib: int = 1,
        of: str = "main",
        *,
        terms: Sequence[Manifest] = (),
        labels: Mapping[str, str] = frozendict(),
        **spec: Any,
    ) -> Manifest:
        """A volume that nodes matching any of the `terms` can reach, once the controller has seen it."""
        base = {
            "storageClassName": self._class(of),
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": f"{gib}Gi"},
            "csi": {"driver": self.driver, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": list(terms)}} if terms else None,
        }
        fields = {"metadata": {"labels": dict(labels)}, "spec": base | spec}
        created = self._create("v1", "PersistentVolume", name, fields)
        return self._once_past_pending(created)

    def provision(self, claim: Manifest, **volume: Any) -> Manifest:
        """Make a volume for a claim, as a driver would, and return it once the controller has bound them."""
        wanted, name = claim["spec"], name_of(claim)
        reference = {"namespace": self._sandbox.name, "name": name, "uid": claim["metadata"]["uid"]}
        like_the_claim = {key: wanted[key] for key in ("storageClassName", "accessModes")}
        capacity = wanted["resources"]["requests"]
        created = self.add_volume(
            name, **{"claimRef": reference, "capacity": capacity} | like_the_claim | volume
        )
        self._once_past_pending(claim)
        return created

    def add_bound_claim(self, name: str, access: str = "ReadWriteOnce", **volume: Any) -> Manifest:
        """Returns the volume."""
        return self.provision(self.add_claim(name, accessModes=[access]), **volume)

    def add_driver(self, **spec: Any) -> Manifest:
        return self._create(_STORAGE, "CSIDriver", "driver", {"spec": spec})

    def add_capacity(
        self, name: str, nodes: Mapping[str, str] | None, of: str = "main", **sizes: str
    ) -> Manifest:
        """What the driver has left for the nodes with these labels: `capacity`, and `maximumVolumeSize`."""
        topology = None if nodes is None else {"matchLabels": dict(nodes)}
        fields = {"storageClassName": self._class(of), "nodeTopology": topology, **sizes}
        return self._create(_STORAGE, "CSIStorageCapacity", name, fields)

    def install_driver(
        self, node: str, limit: int | None, driver: str | None = None, **annotations: str
    ) -> Manifest:
        """Say, as its kubelet would, that a node has the driver and can attach so many of its volumes."""
        allocatable = None if limit is None else {"count": limit}
        drivers = [{"name": driver or self.driver, "nodeID": node, "allocatable": allocatable}]
        fields = {"metadata": {"annotations": annotations}, "spec": {"drivers": drivers}}
        return self._create(_STORAGE, "CSINode", node.removeprefix(f"{self._sandbox.name}-"), fields)

    def attach(self, volume: Manifest, node: str) -> Manifest:
        spec = {
            "attacher": self.driver,
            "nodeName": node,
            "source": {"persistentVolumeName": name_of(volume)},
        }
        return self._create(_STORAGE, "VolumeAttachment", f"{len(self._sandbox.created)}", {"spec": spec})

    def add_unrelated(self, node: str) -> None:
        """Make, change and remove storage that is of no use to any other pod of the sandbox."""
        self.change(self.add_class("unrelated", late=False), {"metadata": {"labels": {"seen": "yes"}}})
        self.provision(
            self.add_claim("unrelated", of="unrelated"), csi=None, nfs={"server": "none", "path": "/"}
        )
        self.change(self.add_capacity("unrelated", {}, "unrelated", capacity="2Gi"), {"capacity": "1Gi"})
        self._sandbox.remove(
            *self._sandbox.put([(node, mounting(volumes=[{"emptyDir": {}}])), (node, pod())])
        )

    def change(self, created: Manifest, patch: Manifest) -> Manifest:
        return self._api.patch(self._sandbox.cluster.discovery.path_of(created), patch)

    def delete_claim(self, name: str) -> None:
        self._api.delete(self._claim_path(name))

    def wait_for_claim(self, name: str) -> Manifest:
        """For one that a controller makes."""
        return self._until(
            lambda: self._api.find(self._claim_path(name)) or {}, f"the claim {name} to be made"
        )

    def wait_for_selected_node(self, claim: Manifest) -> str:
        """The node for which the scheduler has asked the driver to provision the claim."""
        return eventually(
            lambda: str(
                self._api.get(path_of(claim))["metadata"].get("annotations", {}).get(SELECTED_NODE, "")
            ),
            what=f"the scheduler to select a node for the claim {name_of(claim)}",
            within=RETRY,
            every=0.005,
        )

    def volume_of(self, claim: Manifest) -> str:
        """The short name of the volume that the claim is bound to, once it is."""
        name: str = self._once_past_pending(claim)["spec"]["volumeName"]
        return name.removeprefix(f"{self._sandbox.name}-")

    def wait_for_node(self, pod: str, claim: str, within: Deadline = RETRY) -> str:
        """The node that a pending pod comes to be bound to, or that is selected for its claim."""

        def chosen() -> str:
            mounted = self._api.find(self._claim_path(claim)) or {"metadata": {}}
            bound = self._sandbox.pods.watch.current()[pod]["spec"].get("nodeName")
            return str(bound or mounted["metadata"].get("annotations", {}).get(SELECTED_NODE, ""))

        return eventually(chosen, what=f"{pod} to be given a node", within=within, every=0.01)

    def assert_answers(
        self, manifest: Manifest, expected: Mapping[str, str], known_defect: Mapping[str, str] | None = None
    ) -> None:
        """Fail unless each node comes to refuse the pod for a reason that matches its pattern, or `FITS`.

        Copies are asked, which a later filter then stops, so nothing is bound. Only its answers show that the
        scheduler has heard of a storage object: `expected` must be out of reach for one that has not.
        """
        stopped = merged(manifest, {"spec": {"topologySpreadConstraints": [spread({"no": "pod"}, NOWHERE)]}})

        def is_the_defect() -> bool:
            answers = self._sandbox.ask_each({name: pinned(stopped, name) for name in expected})
            if known_defect and all(re.search(known_defect[name], answers[name].message) for name in answers):
                return True
            for name, answer in answers.items():
                if not re.search(expected[name], answer.message):
                    wanted = "fit" if expected[name] == FITS else f"be refused with {expected[name]!r}"
                    seen = "it fits" if FITS in answer.message else answer
                    raise AssertionError(f"on {name} the pod should {wanted}, but got: {seen}")
            return False

        what = "the scheduler's answers to follow the storage"
        if eventually(is_the_defect, lambda _: True, what=what, within=NEW_OBJECT, every=0.005):
            raise KnownDefect(f"the nodes answered {known_defect}")

    def _claim_path(self, name: str) -> str:
        return f"{collection('v1', 'PersistentVolumeClaim', self._sandbox.name)}/{name}"

    def _class(self, short: str) -> str:
        return f"{self._sandbox.name}-{short}"

    def _create(self, api_version: str, kind: str, name: str, fields: Manifest) -> Manifest:
        return self._sandbox.create(
            merged({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}, fields)
        )

    def _once_past_pending(self, created: Manifest) -> Manifest:
        def settled() -> Manifest:
            now = self._api.get(path_of(created))
            return {} if now["status"]["phase"] == "Pending" else now

        return self._until(settled, f"the volume controller to deal with {name_of(created)}")

    def _until(self, observe: Callable[[], Manifest], what: str) -> Manifest:
        return eventually(observe, bool, what=what, within=SCHEDULING, every=0.005, blame=EnvironmentFault)

"""The stand-in for every storage driver: it makes the volume that a claim waits for."""

from kubeplace.explain.inputs.manifests import Key
from kubeplace.explain.inputs.snapshot import ClusterSnapshot
from kubeplace.explain.simulation.store import Store, full_name, key_of, uid_of
from kubeplace.explain.simulation.ties import Step, Ties
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import having, quantity
from kubeplace.helpers.scheduler.reference_models.selectors import all_hold, selector_of

type Segment = dict[str, str]
"""The node labels from which a volume can be reached."""

_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def class_of(claim: Manifest) -> str | None:
    annotated = claim["metadata"].get("annotations", {}).get("volume.beta.kubernetes.io/storage-class")
    return annotated or claim["spec"].get("storageClassName")  # type: ignore[no-any-return]


class StorageDrivers:
    def __init__(self, store: Store, snapshot: ClusterSnapshot, ties: Ties) -> None:
        self._store, self._snapshot, self._ties = store, snapshot, ties
        self._claims = {key_of(claim): claim for claim in store.all("PersistentVolumeClaim")}
        self.provisioned: set[str] = set()
        """The UIDs of the claims that have been given a volume."""
        self.unlocated: dict[Key, str] = {}
        """The claims whose volume may be out of some nodes' reach, with the driver that would know."""
        store.listeners.append(self._notice)

    def provision(self) -> None:
        while self._claims:
            claim = self._claims.pop(min(self._claims))
            annotations = claim["metadata"].get("annotations", {})
            given = self._snapshot.objects.get(key_of(claim))
            # Its own driver has had the chance, and has not done it.
            is_stuck = given is not None and given.dumped and _SELECTED_NODE not in annotations
            is_done = claim["spec"].get("volumeName") or uid_of(claim) in self.provisioned
            storage_class = self._store.get("StorageClass", "", class_of(claim) or "")
            if _PROVISIONER in annotations and storage_class and not (is_stuck or is_done):
                self._make_volume(
                    claim, storage_class, annotations[_PROVISIONER], annotations.get(_SELECTED_NODE)
                )

    def _make_volume(self, claim: Manifest, storage_class: Manifest, driver: str, chosen: str | None) -> None:
        nodes = [node for node in self._store.all("Node") if chosen in (None, name_of(node))]
        terms = [
            term.get("matchLabelExpressions") or [] for term in storage_class.get("allowedTopologies") or []
        ]
        allowed = [[rule | {"operator": "In"} for rule in term] for term in terms]
        segments: dict[str, tuple[Segment, Manifest]] = {}
        for node in nodes:
            labels = node["metadata"].get("labels", {})
            keys = self._topology_keys(node, driver)
            if keys is None and not allowed and len(self._store.all("Node")) > 1:
                self.unlocated[key_of(claim)] = driver
            keys = [rule["key"] for term in allowed for rule in term] if keys is None else keys
            if not allowed or any(all_hold(term, labels) for term in allowed):
                segment = {key: labels[key] for key in sorted(keys) if key in labels}
                segments.setdefault(",".join(segment.values()), (segment, node))
        if len(segments) > 1:
            segments.pop("", None)  # the nodes that the driver does not run on
        if not segments:
            return
        options, name = sorted(segments), f"the volume of {full_name(claim)}"
        segment, node = segments[place := self._ties.choose(options)]
        self._ties.steps.append(Step(name, name, options, place))
        self.provisioned.add(uid_of(claim))
        self._use_up(name_of(storage_class), node, size := claim["spec"]["resources"]["requests"]["storage"])
        self._store.put(_volume(claim, driver, size, segment))

    def _topology_keys(self, node: Manifest, driver: str) -> list[str] | None:
        """None if no node says what the driver goes by."""
        for registration in (self._store.get("CSINode", "", name_of(node)), *self._store.all("CSINode")):
            for installed in (registration or {}).get("spec", {}).get("drivers") or []:
                if installed["name"] == driver:
                    return installed.get("topologyKeys") or []
        return None

    def _use_up(self, storage_class: str, node: Manifest, size: str) -> None:
        def reaches(pool: Manifest) -> bool:
            rules = selector_of({"labelSelector": pool.get("nodeTopology")}, pool)
            return rules is not None and all_hold(rules, node["metadata"].get("labels", {}))

        def reduced(pool: Manifest) -> Manifest:
            left = max(quantity(pool["capacity"]) - quantity(size), 0)
            largest = (
                {"maximumVolumeSize": f"{min(quantity(most), left):.0f}"}
                if (most := pool.get("maximumVolumeSize"))
                else {}
            )
            return pool | {"capacity": f"{left:.0f}"} | largest

        pools = self._store.all("CSIStorageCapacity")
        ours = [pool for pool in pools if pool["storageClassName"] == storage_class and "capacity" in pool]
        self._store.change([pool for pool in ours if reaches(pool)][:1], reduced)

    def _notice(self, _: Manifest | None, after: Manifest | None) -> None:
        if after and after["kind"] == "PersistentVolumeClaim":
            self._claims[key_of(after)] = after


def _volume(claim: Manifest, driver: str, size: str, segment: Segment) -> Manifest:
    name = f"pvc-{uid_of(claim)}"
    # Only a CSI driver's name has no slash, and only its volumes count towards a node's limit.
    source = (
        {"flexVolume": {"driver": driver}}
        if "/" in driver
        else {"csi": {"driver": driver, "volumeHandle": name}}
    )
    spec = {
        "accessModes": claim["spec"]["accessModes"],
        "capacity": {"storage": size},
        "claimRef": {key: claim["metadata"][key] for key in ("name", "namespace", "uid")},
        "storageClassName": class_of(claim),
        **{key: claim["spec"].get(key) for key in ("volumeMode", "volumeAttributesClassName")},
        **({"nodeAffinity": {"required": {"nodeSelectorTerms": [having(segment)]}}} if segment else {}),
    }
    metadata = {"name": name, "uid": name, "creationTimestamp": claim["metadata"]["creationTimestamp"]}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec | source}

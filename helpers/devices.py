"""Devices of a sandbox's own, for dynamic resource allocation. Python stands in only for their driver."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.labels import RUN_LABEL, own_key
from kubeplace.helpers.kube.manifests import Manifest, collection, name_of, path_of
from kubeplace.helpers.objects import merged, pinned, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.scheduler.decision import Decision
from kubeplace.helpers.util.deadlines import NEW_OBJECT, SCHEDULING
from kubeplace.helpers.waiting import eventually

__all__ = ["Devices", "claiming", "device", "request", "where"]

__tracebackhide__ = True

API = "resource.k8s.io/v1"
DOMAIN = own_key("").rstrip("/")
"""Of the attributes and capacities that `device` gives."""
_TYPES = frozendict({bool: "bool", int: "int", str: "string"})
_CLASS = "deviceClassName"


def device(name: str, attributes: Mapping[str, bool | int | str] = frozendict(), **fields: Any) -> Manifest:
    typed = {own_key(key): {_TYPES[type(value)]: value} for key, value in attributes.items()}
    return {"name": name, "attributes": typed, **fields}


def where(expression: str) -> list[Manifest]:
    """Selectors in CEL, in which `own` stands for the attributes that `device` gives."""
    return [{"cel": {"expression": f'cel.bind(own, device.attributes["{DOMAIN}"], {expression})'}}]


def request(name: str = "one", of: str = "main", **fields: Any) -> Manifest:
    """An entry of a claim's `requests`, for the class with that short name."""
    return {"name": name, "exactly": {_CLASS: of, **fields}}


def claiming(*claims: str, templates: Sequence[str] = (), **spec: Any) -> Manifest:
    """A pod that uses these claims, and one of its own from each template."""
    entries = [
        *({"name": claim, "resourceClaimName": claim} for claim in claims),
        *({"name": template, "resourceClaimTemplateName": template} for template in templates),
    ]
    return pod(resourceClaims=entries, **spec)


class Devices:
    """The driver and the classes have the sandbox's name, and only its nodes have the devices."""

    def __init__(self, sandbox: Sandbox) -> None:
        sandbox.cluster.require_release("1.34", "dynamic resource allocation is stable")
        sandbox.cluster.require(Need.SYNTHETIC_NODES, Need.CONTROLLERS)
        sandbox.cluster.require_role("devices")
        self._sandbox, self._api = sandbox, sandbox.api
        self.driver = f"{sandbox.name}-driver"
        self._serial = count(1)
        if not sandbox.cluster.offers(Need.DISPOSABLE):
            for theirs in self._api.items(collection(API, "DeviceClass"), labelSelector=f"!{RUN_LABEL}"):
                if "device.driver" not in str(theirs["spec"].get("selectors")):
                    raise Unavailable(
                        f"needs device classes that name their driver, unlike {name_of(theirs)}"
                    )

    def add_class(self, name: str = "main", selectors: Sequence[Manifest] = (), **spec: Any) -> Manifest:
        ours = {"cel": {"expression": f'device.driver == "{self.driver}"'}}
        return self.create("DeviceClass", name, {"selectors": [ours, *selectors], **spec})

    def publish(
        self, node: str | None, *devices: Manifest, pool: Manifest | None = None, **spec: Any
    ) -> Manifest:
        """A slice, by default a whole pool. With no `node`, say in `spec` which nodes have it."""
        name = f"slice-{next(self._serial)}"
        whole = {"name": name, "generation": 1, "resourceSliceCount": 1} | (pool or {})
        fields = {
            "driver": self.driver,
            "pool": whole,
            "nodeName": node,
            "devices": list(devices) or None,
            **spec,
        }
        return self.create("ResourceSlice", name, fields)

    def add_claim(self, name: str, *requests: Manifest, **fields: Any) -> Manifest:
        """For one device of the class `main`, unless `requests` say otherwise."""
        return self.create("ResourceClaim", name, self._claim_spec(requests, fields))

    def add_template(self, name: str, *requests: Manifest, **fields: Any) -> Manifest:
        return self.create("ResourceClaimTemplate", name, {"spec": self._claim_spec(requests, fields)})

    def create(self, kind: str, name: str, spec: Manifest) -> Manifest:
        return self._sandbox.create(
            {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}
        )

    def confirm(self) -> None:
        """Return once the scheduler knows of every change so far to classes and slices.

        It hears of each kind in order, so one more of each is made, and a pod that needs both is placed.
        """
        name, sandbox = f"probe-{next(self._serial)}", self._sandbox
        host, driver = next(iter(sandbox.synthetic.written)), f"{sandbox.name}-{name}"
        self.create(
            "DeviceClass", name, {"selectors": [{"cel": {"expression": f'device.driver == "{driver}"'}}]}
        )
        self.publish(host, {"name": "probe"}, driver=driver)
        self.add_claim(name, request(of=name))
        probe = merged(pinned(claiming(name), host), {"metadata": {"name": name}})
        sandbox.pods.delete(sandbox.pods.placed(sandbox.submit(probe), "a pod for the newest device").pod)

    def first_refusal(self, manifest: Manifest) -> Decision:
        """Offer copies of a pod until one is refused, where nothing else shows what the scheduler knows."""

        def refusal() -> Decision:
            decision = self._sandbox.pods.answer(self._sandbox.submit(manifest))
            if decision.node:
                self._sandbox.pods.delete(decision.pod)
                for own in decision.pod["status"].get("resourceClaimStatuses", []):
                    self._wait_until_free(own["resourceClaimName"])
            return decision

        return eventually(
            refusal, lambda seen: not seen.node, what="the pod to be refused", within=NEW_OBJECT
        )

    def report(self, claim: str, status: Manifest) -> None:
        """Write into a claim's status, as a driver or another allocator would."""
        self._api.patch(f"{self.path(claim)}/status", {"status": status})

    def status(self, claim: str) -> Manifest:
        status: Manifest = self._api.get(self.path(claim)).get("status", {})
        return status

    def path(self, claim: str) -> str:
        return path_of(
            {
                "apiVersion": API,
                "kind": "ResourceClaim",
                "metadata": {"namespace": self._sandbox.name, "name": claim},
            }
        )

    def allocated(self, claim: str) -> dict[str, set[str]]:
        """The devices that the scheduler has written into the claim, by request."""
        found: dict[str, set[str]] = {}
        for result in self.status(claim).get("allocation", {}).get("devices", {}).get("results", []):
            found.setdefault(result["request"], set()).add(result["device"])
        return found

    def _wait_until_free(self, claim: str) -> None:
        eventually(
            lambda: "allocation" not in (self._api.find(self.path(claim)) or {}).get("status", {}),
            what=f"the controller to free the devices of {claim}",
            within=SCHEDULING,
            blame=EnvironmentFault,
        )

    def _claim_spec(self, requests: Sequence[Manifest], fields: Manifest) -> Manifest:
        def prefixed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(prefixed, value))
            if not isinstance(value, dict):
                return value
            return {
                key: f"{self._sandbox.name}-{part}" if key == _CLASS else prefixed(part)
                for key, part in value.items()
            }

        return {"devices": {"requests": prefixed([*requests] or [request()]), **fields}}

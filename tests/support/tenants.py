"""Somebody else's cluster: a real control plane with RBAC, Pod Security, controllers and tenants."""

import json

import yaml

from kubeplace.clusters.access.fence import FENCE_KINDS
from kubeplace.clusters.access.preflight import RBAC
from kubeplace.clusters.local.target import CONTROLLERS, LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.kube.client import items_of
from kubeplace.helpers.kube.labels import RUN_LABEL
from kubeplace.helpers.kube.manifests import NAMESPACES, NODES, collection, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME, merged, node, pod
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE

_RBAC = "rbac.authorization.k8s.io"
_KINDS = [
    *(("v1", kind) for kind in ("Namespace", "Node", "Pod", "ServiceAccount", "Secret", "LimitRange")),
    ("apps/v1", "ReplicaSet"),
    ("policy/v1", "PodDisruptionBudget"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("coordination.k8s.io/v1", "Lease"),
    *(("admissionregistration.k8s.io/v1", kind) for kind in FENCE_KINDS),
]
_NOTHING = {"apiVersion": "", "kind": "", "items": []}
_POD_SECURITY = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "AdmissionConfiguration",
    "plugins": [
        {
            "name": "PodSecurity",
            "configuration": {
                "apiVersion": "pod-security.admission.config.k8s.io/v1",
                "kind": "PodSecurityConfiguration",
                "defaults": {"enforce": "restricted"},
            },
        }
    ],
}


def manifest(api_version, kind, name, namespace=None, labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def existing(kubeconfig, consent=True):
    """The options of a run on that cluster."""
    return "--target=existing", f"--kubeconfig={kubeconfig}", *["--allow-synthetic-nodes"] * consent


class TenantsCluster:
    def __init__(self, directory, scheduler_config=None, release=None):
        self.directory = directory
        (directory / "admission.json").write_text(json.dumps(_POD_SECURITY))
        flags = [
            "--authorization-mode=RBAC",
            f"--admission-control-config-file={directory / 'admission.json'}",
        ]
        flags.append("--enable-admission-plugins=TaintNodesByCondition")
        self.target = LocalTarget(
            Settings(kubernetes_version=release, scheduler_config=scheduler_config), flags
        )
        self.api = self.target.connect().api
        self.target.start_controllers("namespace", "garbagecollector", *CONTROLLERS)
        self._move_in()
        self.basic = self.user("basic", "basic")
        self.consenting = self.user(
            "consenting", "basic", "synthetic-nodes", "workloads", "volumes", "devices"
        )
        self.before = self.snapshot()

    def close(self):
        self.target.close()

    def user(self, name, *levels):
        """A kubeconfig for a new account that holds only these shipped roles."""
        account = self.api.create(manifest("v1", "ServiceAccount", name, "tenant"))
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "tenant"}]
        for role in (
            role for level in levels for role in yaml.safe_load_all((RBAC / f"{level}.yaml").read_bytes())
        ):
            if not self.api.find(path_of(role)):
                self.api.create(role)
            reference = {"apiGroup": _RBAC, "kind": role["kind"], "name": name_of(role)}
            kind, namespace = f"{role['kind']}Binding", role["metadata"].get("namespace")
            binding = manifest(f"{_RBAC}/v1", kind, f"{name}-{name_of(role)}", namespace)
            self.api.create(binding | {"roleRef": reference, "subjects": subjects})
        token = self.api.request("POST", f"{path_of(account)}/token", {"spec": {}})["status"]["token"]
        return self.kubeconfig(name, {"token": token})

    def kubeconfig(self, name, user, **cluster):
        config = json.loads(self.target.apiserver.kubeconfig.read_text())
        config["users"][0]["user"] = user
        config["clusters"][0]["cluster"] |= cluster
        (self.directory / name).write_text(json.dumps(config))
        return self.directory / name

    def snapshot(self):
        """Every object's version. A budget's is its generation, since its controller writes its status."""
        return {
            path_of(item): item["metadata"][
                "generation" if kind == "PodDisruptionBudget" else "resourceVersion"
            ]
            for api_version, kind in _KINDS
            for item in items_of(self.api.find(collection(api_version, kind)) or _NOTHING)
            if item["metadata"].get("namespace") != "kube-system"
        }

    def ours(self):
        """What kubeplace has in the cluster and has not asked to have deleted."""
        found = [*self.api.items(NAMESPACES), *self.api.items(NODES)]
        return [
            name_of(item)
            for item in found
            if name_of(item).startswith("kubeplace-") and "deletionTimestamp" not in item["metadata"]
        ]

    def assert_as_before(self):
        """Everything foreign is untouched, and nothing else outlasts the namespace controller."""
        assert self.ours() == []
        eventually(
            lambda: set(self.snapshot().items()) ^ set(self.before.items()),
            lambda differences: not differences,
            what="the cluster to be as it was",
            within=PATIENCE,
            every=0.2,
        )

    def _move_in(self):
        # A label can be copied by accident. This namespace must survive every sweep.
        self.api.create(manifest("v1", "Namespace", "tenant", labels={RUN_LABEL: "0badc0de"}))
        for name in ("default", "kube-node-lease", "kube-public"):
            eventually(lambda name=name: self.api.find(f"{NAMESPACES}/{name}"), what=name, within=PATIENCE)
        self.api.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "spare", value=-5))
        # The first node is full of a pod that any of ours would outrank.
        for name, room, priority in (("a-full", "1", "spare"), ("b-roomy", "20", ""), ("c-roomy", "20", "")):
            labels = {HOSTNAME: name, "kubernetes.io/os": "linux", "foo": "bar"}
            ready = {"conditions": [{"type": "Ready", "status": "True"}]}
            built = node(labels, offers={"pods": room, "cpu": "4", "memory": "8Gi"}, holding={"shop:1": 500})
            self.api.create(merged(built, {"metadata": {"name": name}, "status": ready}))
            self.api.patch(f"{NODES}/{name}", {"spec": {"taints": None}})  # as the node controller would
            resident = pod({"app": "shop"}, images=["shop:1"], nodeName=name, priorityClassName=priority)
            self.api.create(merged(resident, {"metadata": {"name": f"on-{name}", "namespace": "tenant"}}))
        budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "shop"}}}
        self.api.create(manifest("policy/v1", "PodDisruptionBudget", "shop", "tenant", spec=budget))

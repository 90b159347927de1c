"""What must be created in a bare API server to make it Karmada's."""

import base64
from collections.abc import Iterator
from pathlib import Path

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.config_files import read_mapping

SYSTEM, SECRETS = "karmada-system", "karmada-cluster"
AGGREGATED = "karmada-aggregated-apiserver"
AGGREGATED_HOST = f"{AGGREGATED}.{SYSTEM}.svc"
# The other CRDs serve controllers that stay off, and would only slow the start.
KINDS = frozendict(
    policy=(
        "propagationpolicies",
        "clusterpropagationpolicies",
        "overridepolicies",
        "clusteroverridepolicies",
    ),
    work=("resourcebindings", "clusterresourcebindings", "works"),
    config=("resourceinterpretercustomizations", "resourceinterpreterwebhookconfigurations"),
)
# The end of each hook's path, with the group, the resource and the operations that it sees.
_POLICY_HOOKS = {
    "propagationpolicy": ("policy", "propagationpolicies", ["CREATE", "UPDATE"]),
    "clusterpropagationpolicy": ("policy", "clusterpropagationpolicies", ["CREATE", "UPDATE"]),
}
_WORK_HOOKS = {
    "resourcebinding": ("work", "resourcebindings", ["CREATE"]),
    "clusterresourcebinding": ("work", "clusterresourcebindings", ["CREATE"]),
    "work": ("work", "works", ["CREATE", "UPDATE"]),
}


def crd_files(directory: Path) -> list[Path]:
    """Found at any depth, so that the directory may be Karmada's `crds.tar.gz`, unpacked."""
    found = {file.name: file for file in directory.rglob("*.yaml")}
    names = [f"{group}.karmada.io_{plural}.yaml" for group, plurals in KINDS.items() for plural in plurals]
    if missing := [name for name in names if name not in found]:
        raise BadInput(f"{directory} lacks Karmada's CRD {missing[0]}")
    return [found[name] for name in names]


def definitions(files: list[Path]) -> Iterator[Manifest]:
    yield from (read_mapping(file, "CRD") for file in files)
    yield from (_named("v1", "Namespace", name) for name in (SYSTEM, SECRETS))


def webhooks(port: int, ca: bytes) -> Iterator[Manifest]:
    for kind, verb, hooks in (
        ("Mutating", "mutate", _POLICY_HOOKS | _WORK_HOOKS),
        ("Validating", "validate", _POLICY_HOOKS),
    ):
        entries = [
            {
                "name": f"{hook}.karmada.io",
                "clientConfig": {
                    "url": f"https://127.0.0.1:{port}/{verb}-{hook}",
                    "caBundle": _text(ca),
                },
                "rules": [
                    {
                        "apiGroups": [f"{group}.karmada.io"],
                        "apiVersions": ["*"],
                        "resources": [plural],
                        "operations": operations,
                    }
                ],
                "sideEffects": "None",
                "admissionReviewVersions": ["v1"],
                "timeoutSeconds": 30,
            }
            for hook, (group, plural, operations) in hooks.items()
        ]
        yield _named("admissionregistration.k8s.io/v1", f"{kind}WebhookConfiguration", "karmada") | {
            "webhooks": entries
        }


def cluster_api(port: int, ca: bytes) -> Iterator[Manifest]:
    yield _named("v1", "Service", AGGREGATED, SYSTEM) | {
        "spec": {"type": "ExternalName", "externalName": "127.0.0.1"}
    }
    spec = {
        "group": "cluster.karmada.io",
        "version": "v1alpha1",
        "service": {"name": AGGREGATED, "namespace": SYSTEM, "port": port},
        "caBundle": _text(ca),
        "groupPriorityMinimum": 2000,
        "versionPriority": 10,
    }
    yield _named("apiregistration.k8s.io/v1", "APIService", "v1alpha1.cluster.karmada.io") | {"spec": spec}


def membership(name: str, server: str, ca: bytes, token: str) -> Iterator[Manifest]:
    yield _named("v1", "Secret", name, SECRETS) | {
        "data": {"token": _text(token.encode()), "caBundle": _text(ca)}
    }
    spec = {"syncMode": "Push", "apiEndpoint": server, "secretRef": {"namespace": SECRETS, "name": name}}
    yield _named("cluster.karmada.io/v1alpha1", "Cluster", name) | {"spec": spec}


def administrator(name: str) -> Iterator[Manifest]:
    """An account in a member, for Karmada: it logs in with a token and nothing else."""
    yield _named("v1", "ServiceAccount", name, "kube-system")
    yield _named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name) | {
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
    }


def _named(api_version: str, kind: str, name: str, namespace: str | None = None) -> Manifest:
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()

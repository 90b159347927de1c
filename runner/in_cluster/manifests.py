"""The objects that run kubeplace in a cluster."""

from collections.abc import Iterator, Sequence

import yaml

from kubeplace.clusters.access.preflight import RBAC
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import RUN_AS_USER

NAME = "kubeplace"
LOG_PREFIX = "reports.tar.gz: "
"""Of each line of the Job's log that holds a part of the reports, in base 64."""
_RBAC_GROUP = "rbac.authorization.k8s.io"
_SCRATCH = {"name": "scratch", "emptyDir": {}}
# Time to clean up when the pod is deleted.
_GRACE_SECONDS = 120


def job(image: str, namespace: str, levels: Sequence[str], arguments: Sequence[str]) -> Iterator[Manifest]:
    """With an account that holds just these roles. A run is never tried again."""
    metadata = {"name": NAME, "namespace": namespace}
    yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
    yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    for role in (*yaml.safe_load_all((RBAC / f"{level}.yaml").read_bytes()) for level in levels):
        yield role
        yield {
            "apiVersion": role["apiVersion"],
            "kind": f"{role['kind']}Binding",
            "metadata": role["metadata"] | {"name": f"{name_of(role)}-for-{namespace}"},
            "roleRef": {"apiGroup": _RBAC_GROUP, "kind": role["kind"], "name": name_of(role)},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        }
    pod = _pod_spec(NAME) | {"containers": [_container(image, arguments)], "volumes": [_SCRATCH]}
    spec = {"backoffLimit": 0, "template": {"spec": pod}}
    yield {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def sonobuoy_plugin(image: str, arguments: Sequence[str]) -> Manifest:
    """Sonobuoy adds the volume for results, and runs the plugin under its own account."""
    config = {"driver": "Job", "plugin-name": NAME, "result-format": "junit", "result-files": ["junit.xml"]}
    container = _container(image, arguments)
    container["volumeMounts"].append({"name": "results", "mountPath": "/tmp/sonobuoy/results"})
    return {
        "sonobuoy-config": config,
        "podSpec": _pod_spec("sonobuoy-serviceaccount") | {"containers": []},
        "extra-volumes": [_SCRATCH],
        "spec": container,
    }


def _pod_spec(account: str) -> Manifest:
    return {
        "serviceAccountName": account,
        "restartPolicy": "Never",
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
    }


def _container(image: str, arguments: Sequence[str]) -> Manifest:
    return {
        "name": NAME,
        "image": image,
        "command": ["python", "-m", "kubeplace.runner.in_cluster"],
        # The kubelet would take $(NAME) for a variable, and $$ for $.
        "args": [argument.replace("$", "$$") for argument in arguments],
        "env": [{"name": name, "value": "/scratch"} for name in ("HOME", "TMPDIR")],
        "workingDir": "/scratch",
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "volumeMounts": [{"name": _SCRATCH["name"], "mountPath": "/scratch"}],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": RUN_AS_USER,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }

"""Checks on somebody's cluster before anything in it changes."""

import json
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple, override

import yaml

from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.client import Api, ApiError, NoAnswer, Throttled
from kubeplace.helpers.util.deadlines import FIRST_CONTACT
from kubeplace.helpers.util.parallel import in_parallel

RBAC = Path(__file__).with_name("rbac")
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Permission(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""
    name: str = ""

    @override
    def __str__(self) -> str:
        resource = f"{self.resource}.{self.group}" if self.group else self.resource
        return " ".join(
            filter(None, [self.verb, resource, self.name, self.namespace and f"in {self.namespace}"])
        )


def server_version(api: Api) -> str:
    """The server's version. A server that was never there gets one attempt, not the patience of a run."""

    def ask(path: str) -> bytes:
        try:
            return api.read_once("GET", path, timeout=FIRST_CONTACT.seconds)
        except Throttled:
            return api.read("GET", path)

    try:
        ask("/api")  # the version is often public; this needs valid credentials
        return str(json.loads(ask("/version"))["gitVersion"])
    except NoAnswer as silence:
        raise ClusterDown(str(silence)) from None
    except ApiError as error:
        if error.status == 401 or "system:anonymous" in error.message:
            raise ClusterDown(
                f"{api.server} does not accept the credentials: they may have expired"
            ) from None
        raise ClusterDown(str(error)) from None
    except KeyError, ValueError:
        raise ClusterDown(f"{api.server} does not answer as a Kubernetes API server") from None


def permissions_of(level: str) -> Iterator[Permission]:
    """Every permission that a shipped role file grants, so that the files and the check cannot disagree."""
    for role in yaml.safe_load_all((RBAC / f"{level}.yaml").read_bytes()):
        namespace = role["metadata"].get("namespace", "")
        for rule in role["rules"]:
            fields = (
                rule["verbs"],
                rule["resources"],
                rule["apiGroups"],
                [namespace],
                rule.get("resourceNames", [""]),
            )
            yield from (Permission(*combination) for combination in product(*fields))


def is_for_safety(permission: Permission) -> bool:
    """Whether it serves to guard synthetic nodes. Without one of these their cases skip, and the rest run."""
    return permission.group == "admissionregistration.k8s.io" or str(permission) in (
        "create pods/binding",
        "watch nodes",
    )


def missing_permissions(api: Api, level: str, matters: Callable[[Permission], bool] = bool) -> str | None:
    """A sentence that names each permission of the level that the user lacks, if there is any."""

    def allowed(permission: Permission) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        attributes = permission._asdict() | {"resource": resource, "subresource": subresource}
        return bool(
            api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})["status"]["allowed"]
        )

    permissions = list(filter(matters, permissions_of(level)))
    missing = [
        str(permission)
        for permission, held in zip(permissions, in_parallel(allowed, permissions), strict=True)
        if not held
    ]
    return (
        f"missing RBAC permissions: {', '.join(missing)} (`kubeplace rbac {level}` prints the role)"
        if missing
        else None
    )


def require_permissions(api: Api, *, synthetic_nodes: bool) -> None:
    levels = ["basic", "synthetic-nodes"] if synthetic_nodes else ["basic"]
    missing = (
        missing_permissions(api, level, lambda permission: not is_for_safety(permission)) for level in levels
    )
    if complaints := list(filter(None, missing)):
        raise ClusterDown("; ".join(complaints))

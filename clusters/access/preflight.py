"""Checks on somebody's cluster before anything in it changes."""

import json
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple, override

import yaml

from kubeplace.helpers.errors import ClusterDown
from kubeplace.helpers.kube.client import Api, ApiError, NoAnswer, Throttled
from kubeplace.helpers.util.parallel import in_parallel
from kubeplace.helpers.waiting import Deadline

FIRST_CONTACT = Deadline("first contact", 8)
RBAC = Path(__file__).with_name("rbac")
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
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


def first_contact(api: Api) -> str:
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


def rights_of(level: str) -> Iterator[Right]:
    """Every right that a shipped role file grants, so that the files and the check cannot disagree."""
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
            yield from (Right(*each) for each in product(*fields))


def is_for_safety(right: Right) -> bool:
    """Whether it serves to guard synthetic nodes. Without one of these their cases skip, and the rest run."""
    return right.group == "admissionregistration.k8s.io" or str(right) in (
        "create pods/binding",
        "watch nodes",
    )


def missing_rights(api: Api, level: str, matters: Callable[[Right], bool] = bool) -> str | None:
    """A sentence that names each right of the level that the user lacks, if there is any."""

    def allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": subresource}
        return bool(
            api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})["status"]["allowed"]
        )

    rights = list(filter(matters, rights_of(level)))
    missing = [
        str(right) for right, held in zip(rights, in_parallel(allowed, rights), strict=True) if not held
    ]
    return (
        f"missing rights: {', '.join(missing)} (`kubeplace rbac {level}` prints the role)"
        if missing
        else None
    )


def require_rights(api: Api, *, synthetic_nodes: bool) -> None:
    levels = ["basic", "synthetic-nodes"] if synthetic_nodes else ["basic"]
    missing = (missing_rights(api, level, lambda right: not is_for_safety(right)) for level in levels)
    if complaints := list(filter(None, missing)):
        raise ClusterDown("; ".join(complaints))

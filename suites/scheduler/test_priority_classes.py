"""PriorityClass objects, and the priority that pods get from them."""

import pytest

from kubeplace.helpers.admission import refused
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.labels import SANDBOX_LABEL
from kubeplace.helpers.kube.manifests import Manifest, collection_of, name_of, path_of
from kubeplace.helpers.objects import pod, priority_class
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually
from kubeplace.suites.scheduler.marks import conformance

pytestmark = [pytest.mark.priority_classes, pytest.mark.needs(Need.SYNTHETIC_NODES)]

HIGHEST_FOR_USERS = 10**9


def admitted(sandbox: Sandbox, **spec: object) -> tuple[str | None, int | None, str | None]:
    """The class, priority and preemption policy that admission gives a pod."""
    stored = sandbox.pods.create(sandbox.confined(pod() | {"spec": pod()["spec"] | spec}), dryRun="All")[
        "spec"
    ]
    return stored.get("priorityClassName"), stored.get("priority"), stored.get("preemptionPolicy")


@pytest.mark.parametrize(
    ("value", "fields", "policy"),
    [
        pytest.param(-7, {}, "PreemptLowerPriority", id="negative"),
        pytest.param(HIGHEST_FOR_USERS, {"preemptionPolicy": "Never"}, "Never", id="highest"),
    ],
)
def test_pod_takes_its_class(sandbox: Sandbox, value: int, fields: Manifest, policy: str) -> None:
    """A pod gets the value and the preemption policy of the class that it names."""
    name = name_of(sandbox.create(priority_class("named", value, **fields)))
    assert admitted(sandbox, priorityClassName=name) == (name, value, policy)


def test_pod_cannot_make_up_a_priority(sandbox: Sandbox) -> None:
    """A pod is refused if its class does not exist, or if it states a priority other than its class's."""
    name = name_of(sandbox.create(priority_class("named", 5)))
    with refused("no PriorityClass with name"):
        admitted(sandbox, priorityClassName=f"no-{name}")
    with refused("must not be provided in pod spec"):
        admitted(sandbox, priorityClassName=name, priority=6)


@pytest.mark.parametrize(
    ("prefix", "value", "saying"),
    [
        pytest.param("", HIGHEST_FOR_USERS + 1, "maximum allowed value", id="value"),
        pytest.param("system-", 1, "reserved for system use", id="name"),
    ],
)
def test_system_range_is_reserved(sandbox: Sandbox, prefix: str, value: int, saying: str) -> None:
    """A user's class can have neither a value above one billion nor a name that starts with `system-`."""
    with refused(saying):
        sandbox.api.create(priority_class(f"{prefix}{sandbox.name}", value), dryRun="All")


@conformance("preemption.go", "verify PriorityClass endpoints can be operated with different HTTP methods")
def test_only_the_description_can_change(sandbox: Sandbox) -> None:
    """A class can be read, listed, redescribed and deleted, but keeps its value and preemption policy."""
    api, created = sandbox.api, sandbox.create(priority_class("fixed", 5))
    path = path_of(created)
    for change in ({"value": 6}, {"preemptionPolicy": "Never"}):
        with refused("is invalid"):
            api.patch(path, change)
        with refused("is invalid"):
            api.request("PUT", path, api.get(path) | change)
    assert api.patch(path, {"description": "patched"})["description"] == "patched"
    api.request("PUT", path, api.get(path) | {"description": "replaced"})
    listed = api.items(collection_of(created), labelSelector=f"{SANDBOX_LABEL}={sandbox.name}")
    assert [(found["value"], found.get("description")) for found in listed] == [(5, "replaced")]
    api.delete(path)
    assert api.find(path) is None


@pytest.mark.needs(Need.DISPOSABLE)
def test_global_default(sandbox: Sandbox) -> None:
    """A pod that names no class has priority 0, or else gets the one class that is the global default."""
    assert admitted(sandbox) == (None, 0, "PreemptLowerPriority")
    # With any value but 0, the pods of cases that run meanwhile could preempt each other.
    name = name_of(sandbox.create(priority_class("default", 0, globalDefault=True, preemptionPolicy="Never")))
    given = eventually(
        lambda: admitted(sandbox), lambda seen: seen[0], what="pods to get the default class", within=REQUEST
    )
    assert given == (name, 0, "Never")
    with refused("Only one default can exist"):
        sandbox.api.create(priority_class(f"{name}-too", 0, globalDefault=True), dryRun="All")

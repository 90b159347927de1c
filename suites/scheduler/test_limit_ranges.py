"""LimitRanges: the defaults and bounds that a namespace puts on what the scheduler is asked for."""

import pytest

from kubeplace.helpers.admission import not_yet, refused
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.labels import SANDBOX_LABEL
from kubeplace.helpers.kube.manifests import Manifest, collection, name_of, path_of
from kubeplace.helpers.objects import container, node, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import REQUEST
from kubeplace.helpers.waiting import eventually
from kubeplace.suites.scheduler.marks import conformance

pytestmark = [pytest.mark.resources, pytest.mark.needs(Need.SYNTHETIC_NODES)]
covers_defaults = conformance(
    "limit_range.go", "should create a LimitRange with defaults and ensure pod has those defaults applied"
)

DEFAULTS = {
    "defaultRequest": {"cpu": "20", "memory": "20Gi", "ephemeral-storage": "2Gi"},
    "default": {"cpu": "50", "memory": "50Gi", "ephemeral-storage": "5Gi"},
}


def limits(**bounds: object) -> Manifest:
    return {"spec": {"limits": [{"type": "Container", **bounds}]}}


def limit_range(sandbox: Sandbox, name: str = "limits", **bounds: object) -> Manifest:
    """Make it before any pod: admission then looks it up at once, and need not be waited for."""

    def check_alone() -> None:
        for other in sandbox.api.items(
            collection("v1", "LimitRange", sandbox.name), labelSelector=f"!{SANDBOX_LABEL}"
        ):
            raise Unavailable(f"needs namespaces with no LimitRange: the cluster adds {name_of(other)}")

    check_alone()
    sandbox.record.checks.append(check_alone)  # a controller may yet add one
    kind = {"apiVersion": "v1", "kind": "LimitRange"}
    return sandbox.create(kind | {"metadata": {"name": name}} | limits(**bounds))


def with_resources(**resources: object) -> Manifest:
    return pod(containers=[container(resources=resources)])


def admitted(sandbox: Sandbox, **resources: object) -> Manifest:
    """A container's resources as admission leaves them."""
    stored = sandbox.pods.create(with_resources(**resources), dryRun="All")
    return dict(stored["spec"]["containers"][0]["resources"])


@covers_defaults
def test_defaults_fill_what_is_unset(sandbox: Sandbox) -> None:
    """A container gets the default of each request and limit that it lacks; its own limit is its request."""
    limit_range(sandbox, "limits", **DEFAULTS)
    assert admitted(sandbox) == {"requests": DEFAULTS["defaultRequest"], "limits": DEFAULTS["default"]}
    assert admitted(sandbox, requests={"memory": "1Gi"}, limits={"cpu": "30"}) == {
        "requests": DEFAULTS["defaultRequest"] | {"cpu": "30", "memory": "1Gi"},
        "limits": DEFAULTS["default"] | {"cpu": "30"},
    }


@pytest.mark.portable
def test_default_request_decides_placement(sandbox: Sandbox) -> None:
    """A pod that asks for nothing fits only where its namespace's default request does."""
    limit_range(sandbox, defaultRequest={"cpu": "20"})
    _, enough = sandbox.nodes(node(offers={"cpu": "19"}), node(offers={"cpu": "30"}))
    assert sandbox.admitting(with_resources()) == {enough}


@covers_defaults
def test_bounds_are_enforced(sandbox: Sandbox) -> None:
    """A container outside the minimum or maximum is refused, until the LimitRange is widened."""
    created = limit_range(sandbox, min={"cpu": "2"}, max={"cpu": "4"})
    with refused("minimum cpu usage per Container is 2"):
        admitted(sandbox, requests={"cpu": "1999m"})
    with refused("maximum cpu usage per Container is 4"):
        admitted(sandbox, limits={"cpu": "4001m"})
    at_the_bounds = {"requests": {"cpu": "2"}, "limits": {"cpu": "4"}}
    assert admitted(sandbox, **at_the_bounds) == at_the_bounds
    sandbox.api.patch(path_of(created), limits(min={"cpu": "1"}, max={"cpu": "4"}))

    def below_the_old_minimum() -> Manifest:
        with not_yet("minimum cpu usage"):
            return admitted(sandbox, requests={"cpu": "1"})

    eventually(below_the_old_minimum, what="the lower minimum to apply", within=REQUEST)


@conformance("limit_range.go", "should list, patch and delete a LimitRange by collection")
def test_list_patch_and_delete_by_label(sandbox: Sandbox) -> None:
    """LimitRanges can be listed across namespaces, patched, and deleted by label."""

    def listed() -> dict[str, Manifest]:
        found = sandbox.api.items(
            collection("v1", "LimitRange"), labelSelector=f"{SANDBOX_LABEL}={sandbox.name}"
        )
        return {name_of(made): made["spec"]["limits"][0]["min"] for made in found}

    limit_range(sandbox, "kept", min={"cpu": "1"})
    doomed = limit_range(sandbox, "doomed", min={"cpu": "2"})
    assert listed() == {"kept": {"cpu": "1"}, "doomed": {"cpu": "2"}}
    sandbox.api.patch(
        path_of(doomed), {"metadata": {"labels": {"fate": "doomed"}}} | limits(min={"cpu": "3"})
    )
    assert listed() == {"kept": {"cpu": "1"}, "doomed": {"cpu": "3"}}
    sandbox.api.delete(collection("v1", "LimitRange", sandbox.name), labelSelector="fate=doomed")
    assert listed() == {"kept": {"cpu": "1"}}

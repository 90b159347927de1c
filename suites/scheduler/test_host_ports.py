"""The NodePorts filter: two pods cannot have the same port of a node."""

import pytest

from kubeplace.helpers.admission import skip_if_forbidden
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import container, node, pod
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.suites.scheduler.marks import Defect, conformance_marks

pytestmark = [pytest.mark.host_ports, pytest.mark.portable, pytest.mark.needs(Need.SYNTHETIC_NODES)]

PORT = 54329
ONE, OTHER, EVERY = "127.0.0.1", "127.0.0.2", "0.0.0.0"


def listening(address: str = "", protocol: str = "TCP", port: int = PORT) -> Manifest:
    ports = [{"containerPort": 8080, "hostPort": port, "hostIP": address, "protocol": protocol}]
    return pod(containers=[container(ports=ports)])


@pytest.mark.parametrize(
    ("first", "second", "conflict"),
    [
        pytest.param(listening(), listening(), True, id="same-port"),
        pytest.param(listening(ONE), listening(ONE), True, id="same-address"),
        pytest.param(
            listening(EVERY),
            listening(ONE),
            True,
            id="every-address-first",
            marks=conformance_marks(
                "predicates.go",
                "validates that there exists conflict between pods with same hostPort and protocol "
                "but one using 0.0.0.0 hostIP",
            ),
        ),
        pytest.param(listening(ONE), listening(EVERY), True, id="every-address-second"),
        pytest.param(listening(ONE), listening(OTHER), False, id="other-address"),
        pytest.param(listening(), listening(protocol="UDP"), False, id="other-protocol"),
        pytest.param(listening(), listening(port=PORT + 1), False, id="other-port"),
    ],
)
def test_conflicts(sandbox: Sandbox, first: Manifest, second: Manifest, conflict: bool) -> None:
    """Two pods share a node unless they want the same port and protocol on overlapping addresses."""
    taken, free = sandbox.nodes(node(), node())
    with skip_if_forbidden("host ports"):
        sandbox.place(first, taken)
    assert sandbox.admitting(second) == ({free} if conflict else {taken, free})


def test_freed_port_goes_to_the_waiting_pod(sandbox: Sandbox) -> None:
    """A pod that waits for a host port gets it once the pod that had it is deleted."""
    [only] = sandbox.nodes(node())
    with skip_if_forbidden("host ports"):
        holder = sandbox.place(listening(), only)
    waiting = sandbox.schedule(listening())
    sandbox.assert_pending(waiting, "free ports")
    sandbox.pods.delete(holder)
    assert sandbox.wait_until_bound(waiting.name).node == only


SIDECAR_PORTS = Defect("kube-scheduler overlooks the host ports of sidecars", "1.29-1.32 1.33.0-1.33.5")


@pytest.mark.parametrize("holder", ["resident", "newcomer"])
def test_sidecars_port_conflicts(request: pytest.FixtureRequest, sandbox: Sandbox, holder: str) -> None:
    """A sidecar holds its host port as any container does. An init container that ends does not."""
    taken, free = sandbox.nodes(node(), node())
    [own] = listening()["spec"]["containers"]
    sidecar, step = (
        pod(initContainers=[own | {"name": "init", "restartPolicy": p}]) for p in ("Always", None)
    )
    with skip_if_forbidden("host ports"):
        sandbox.place(sidecar if holder == "resident" else listening(), taken)
        sandbox.place(step, free)
    admitted = sandbox.admitting(listening() if holder == "resident" else sidecar)
    SIDECAR_PORTS.check(request, sandbox, seen=admitted == {taken, free})
    assert admitted == {free}

"""The suites spread over two hosts, network namespaces made here, through xdist's remote workers."""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from kubeplace.helpers.waiting import eventually

from driving import KUBEPLACE, PATIENCE

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="making network namespaces takes root and iproute2"
)


def ip(command):
    return subprocess.run(["ip", *command.split()], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def hosts():
    """The namespace of the controller, and of a worker at each address. None has a route out."""
    stem = f"kubeplace-{secrets.token_hex(3)}"
    controller, workers = f"{stem}-0", {f"10.99.{number}.2": f"{stem}-{number}" for number in (1, 2)}
    with ExitStack() as cleanup:
        for name in (controller, *workers.values()):
            ip(f"netns add {name}")
            cleanup.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        for number, name in enumerate(workers.values(), 1):
            ip(f"-n {controller} link add to{number} type veth peer name eth0 netns {name}")
            for side, device, host in ((controller, f"to{number}", 1), (name, "eth0", 2)):
                ip(f"-n {side} address add 10.99.{number}.{host}/24 dev {device}")
                ip(f"-n {side} link set {device} up")
        yield controller, workers


def test_each_remote_worker_runs_its_share_on_its_own_control_plane(kubeplace, hosts):
    controller, workers = hosts
    assert kubeplace("fetch", "bin", "--only=etcd,kube-scheduler").status == 0  # fills the cache
    for address, name in workers.items():
        server = ["ip", "netns", "exec", name, sys.executable, "-m", "execnet.script.socketserver"]
        kubeplace.start(f"{address}:8888", program=server)
        eventually(lambda name=name: ":8888" in ip(f"netns exec {name} ss -ltn"), what=name, within=PATIENCE)
    result = kubeplace.run(
        *("-v", "--dist=loadgroup", "-m", "core and (image_locality or node_affinity)"),
        *(f"--tx=socket={address}:8888" for address in workers),
        program=["ip", "netns", "exec", controller, *KUBEPLACE],
    )
    assert (result.status, len(result.having("passed"))) == (0, 15), result.output
    assert all(f"[gw{number}] [" in result.stdout for number in (0, 1))
    kubeplace.assert_nothing_left()

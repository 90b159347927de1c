"""The floor for scheduler and descheduler cases: boot, and send what tracing.py saw the cases send.

Usage: floor_replay.py PROGRAMS|KUBECONFIG TRACE [SHARE SHARES]

It waits for the scheduler's first answer on each pod, and for each descheduler cycle. Given a kubeconfig
it boots nothing, and removes what it made. With SHARE and SHARES it takes every so manyth case.
"""

import base64
import http.client
import json
import re
import secrets
import ssl
import sys
from itertools import groupby
from pathlib import Path

from bare import NODES, Plane, Server, plane, poll

type Step = list[str]
NAMESPACES = "/api/v1/namespaces"
_WORTH_MORE_CONNECTIONS = 16


class KindServer(Server):
    """A client of the cluster in a kubeconfig that kind wrote."""

    def __init__(self, kubeconfig: Path) -> None:
        said = dict(re.findall(r"([\w-]+): (\S+)", kubeconfig.read_text()))
        authority, *client = (
            base64.b64decode(said[f"{name}-data"]).decode()
            for name in ("certificate-authority", "client-certificate", "client-key")
        )
        kubeconfig.with_suffix(".pem").write_text("".join(client))
        context = ssl.create_default_context(cadata=authority)
        context.load_cert_chain(kubeconfig.with_suffix(".pem"))
        self._connection = http.client.HTTPSConnection(
            said["server"].removeprefix("https://"), context=context
        )


def is_for_the_scheduler(step: Step) -> bool:
    return step[0] == "POST" and step[1].endswith("/pods") and '"nodeName"' not in step[2]


def is_budget(step: Step) -> bool:
    return step[1].endswith("/poddisruptionbudgets")


def send(server: Server, step: Step) -> None:
    method, path, body, content_type = step
    status, reply = server.send(method, path, json.loads(body), content_type.partition("/")[2])
    if status < 300 and is_for_the_scheduler(step):
        pod = f"{path}/{json.loads(reply)['metadata']['name']}"
        # Any verdict will do: waiting for a retry or a preemption would raise the floor.
        poll(lambda: server.call("GET", pod)["status"].get("conditions"), every=0.002)
    elif status < 300 and is_budget(step):
        # Until it is counted, an eviction is told to come back in ten seconds.
        budget = f"{path}/{json.loads(reply)['metadata']['name']}"
        poll(lambda: server.call("GET", budget)["status"].get("observedGeneration"))


def replay_locally(started: Plane, steps: list[Step]) -> None:
    started.etcd()
    server = started.apiserver()
    server.wait("/version")
    if any(map(is_for_the_scheduler, steps)):
        started.scheduler(server)
    server.wait()
    first_budget = next(filter(is_budget, steps), None)
    for path, alike in groupby(steps, lambda step: step[1]):
        batch = list(alike)
        if path == NODES and len(batch) >= _WORTH_MORE_CONNECTIONS:
            server.create_nodes([json.loads(step[2]) for step in batch])
            continue
        for step in batch:
            if step is first_budget:
                start_disruption_controller(started, server)
            if step[0] == "descheduler":
                deschedule(started, server, step[1])
            else:
                send(server, step)


def start_disruption_controller(started: Plane, server: Server) -> None:
    server.wait("/healthz")
    flags = ("--controllers=disruption", "--leader-elect=false", "--secure-port=0")
    started.start("kube-controller-manager", f"--kubeconfig={server.kubeconfig}", *flags)


def deschedule(started: Plane, server: Server, policy: str) -> None:
    (started.directory / "policy.json").write_text(policy)
    flags = ("--policy-config-file=policy.json", "--secure-port=0")
    if status := started.start("descheduler", f"--kubeconfig={server.kubeconfig}", *flags).wait():
        raise SystemExit(f"the descheduler exited with status {status}")


def replay_on_kind(server: Server, steps: list[Step], run: str) -> None:
    namespaces = []
    for step in steps:
        send(server, step)
        if step[1] == NAMESPACES:
            namespaces.append(f"{NAMESPACES}/{json.loads(step[2])['metadata']['name']}")
            server.send("POST", f"{namespaces[-1]}/serviceaccounts", {"metadata": {"name": "default"}})
    ours = f"?labelSelector=kubeplace.test/run={run}"
    wide = (f"{NODES}{ours}", f"/apis/scheduling.k8s.io/v1/priorityclasses{ours}")
    for path in (*(f"{each}/pods" for each in namespaces), *wide, *namespaces):
        server.call("DELETE", path, {"gracePeriodSeconds": 0})


def main(source: str, trace: str, share: str = "0", shares: str = "1") -> None:
    recorded, run = Path(trace).read_text(), secrets.token_hex(4)
    renamed = recorded.replace(re.findall(r"kubeplace-([0-9a-f]{8})-", recorded)[0], run)
    steps = [step for case in json.loads(renamed)[int(share) :: int(shares)] for step in case]
    if Path(source).is_file():
        replay_on_kind(KindServer(Path(source)), steps, run)
        return
    with plane(source) as started:
        replay_locally(started, steps)


if __name__ == "__main__":
    main(*sys.argv[1:])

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
from pathlib import Path

from bare import Plane, Server, plane, poll

Step = list[str]
NAMESPACES = "/api/v1/namespaces"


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


def send(server: Server, step: Step) -> None:
    method, path, body, content_type = step
    status, reply = server.send(method, path, json.loads(body), content_type.partition("/")[2])
    if status < 300 and is_for_the_scheduler(step):
        pod = f"{path}/{json.loads(reply)['metadata']['name']}"
        # Any verdict will do: waiting for a retry or a preemption would raise the floor.
        poll(lambda: server.call("GET", pod)["status"].get("conditions"), every=0.002)
    elif status < 300 and path.endswith("/poddisruptionbudgets"):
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
    common = (f"--kubeconfig={server.kubeconfig}", "--secure-port=0")
    for step in steps:
        if step[0] == "controllers":
            server.wait("/healthz")
            started.start(
                "kube-controller-manager", *common, f"--controllers={step[1]}", "--leader-elect=false"
            )
        elif step[0] == "descheduler":
            (started.folder / "policy.json").write_text(step[1])
            if status := started.start("descheduler", *common, "--policy-config-file=policy.json").wait():
                raise SystemExit(f"the descheduler exited with status {status}")
        else:
            send(server, step)


def replay_on_kind(server: Server, steps: list[Step], run: str) -> None:
    namespaces = []
    for step in steps:
        if step[0] != "controllers":
            send(server, step)
        if step[1] == NAMESPACES:
            namespaces.append(f"{NAMESPACES}/{json.loads(step[2])['metadata']['name']}")
            server.send("POST", f"{namespaces[-1]}/serviceaccounts", {"metadata": {"name": "default"}})
    ours = f"?labelSelector=kubeplace.test/run={run}"
    wide = (f"/api/v1/nodes{ours}", f"/apis/scheduling.k8s.io/v1/priorityclasses{ours}")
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

"""The least that the real programs need to place pods in a dumped cluster, for `explain` to be held against.

It writes the dump into etcd, starts the API server and the scheduler, and creates the pods. There is no
controller, no check of the input, no score and no reason.

Usage: bare.py NODES.json RUNNING.json POD.json COUNT
"""

import gc
import json
import sys
from contextlib import closing
from pathlib import Path

from kubeplace.clusters.settings import Settings
from kubeplace.explain.simulation.control_plane import ControlPlane
from kubeplace.explain.simulation.store import write
from kubeplace.helpers.kube.manifests import collection_of
from kubeplace.helpers.objects import named
from kubeplace.helpers.util.parallel import in_parallel
from kubeplace.helpers.waiting import SCHEDULING
from kubeplace.helpers.watch import Watch


def main(nodes: str, running: str, pod_file: str, count: str) -> None:
    gc.disable()
    pod = json.loads(Path(pod_file).read_bytes())
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": pod["metadata"]["namespace"]}}
    with closing(ControlPlane(Settings())) as plane:
        for dump in (nodes, running):
            items = json.loads(Path(dump).read_bytes())["items"]
            for item in items:
                del item["metadata"]["resourceVersion"]
            write(plane.etcd, items)
        plane.admit_by([namespace], ())
        api = plane.api
        plane.group.serve("kube-scheduler", plane.scheduler.command(plane.group, plane.apiserver.kubeconfig))
        with Watch(api, collection_of(pod)) as watch:
            in_parallel(api.create, [named(pod, f"replica-{index}") for index in range(int(count))])
            watch.until(
                lambda pods: sum("nodeName" in placed["spec"] for placed in pods.values()) == int(count),
                what="every pod to be placed",
                within=SCHEDULING,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

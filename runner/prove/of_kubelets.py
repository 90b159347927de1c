"""Mutations of real kubelets, and of the pods that they are given."""

from kubeplace.clusters.kind.config import CONFIGS
from kubeplace.runner.prove.admission_policy import in_kind
from kubeplace.runner.prove.mutation import Method, Mutation

_FIRST = "/spec/containers/0"


def _resize_policy(restart: str) -> Method:
    rule = '{{"resourceName": "{}", "restartPolicy": "{}"}}'
    rules = ", ".join(rule.format(resource, restart) for resource in ("cpu", "memory"))
    return in_kind(f'op: "add", path: "{_FIRST}/resizePolicy", value: [{rules}]')


MUTATIONS = [
    Mutation(
        "no-real-resources",
        "pods lose their requests and limits",
        "memory_limits or cpu_shares or allocatable",
        in_kind(f'op: "replace", path: "{_FIRST}/resources", value: Object.spec.containers.resources{{}}'),
        target="kind",
    ),
    Mutation(
        "restarting-resizes",
        "every resize restarts its container",
        "in_place_resize",
        _resize_policy("RestartContainer"),
        target="kind",
    ),
    Mutation(
        "no-resize-restarts",
        "no resize restarts its container",
        "in_place_resize and policy",
        _resize_policy("NotRequired"),
        target="kind",
    ),
    Mutation(
        "stale-stats",
        "kubelets take their samples every two minutes",
        "kubelet_stats",
        Method(options=(f"--kind-config={CONFIGS / 'stale-stats.yaml'}",)),
        target="kind",
    ),
    Mutation(
        "no-cpu-limits",
        "kubelets do not enforce CPU limits",
        "cpu_limits",
        Method(options=(f"--kind-config={CONFIGS / 'no-cpu-limits.yaml'}",)),
        target="kind",
    ),
    Mutation(
        "swapped-images",
        "pods get an image that no node holds",
        "loaded_images",
        in_kind('op: "replace", path: "/spec/containers/0/image", value: "kubeplace.invalid/nowhere:1"'),
        target="kind",
    ),
    Mutation(
        "no-real-affinity",
        "pods lose their affinity",
        "test_real_nodes",
        in_kind('op: "add", path: "/spec/affinity", value: Object.spec.affinity{}'),
        target="kind",
    ),
]

"""Mutations in which the scheduler's profile is not the expected one, mostly by one number."""

from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import ZONE, having, node_affinity
from kubeplace.helpers.scheduler.profile import BALANCE, CONFIG_KIND, FIT, SHAPED
from kubeplace.runner.prove.mutation import Method, Mutation, unconfigured


def drifted(plugin: str, expected: Manifest, running: Manifest) -> Method:
    """The plugin runs with other arguments than the expected ones."""
    files = {
        option: {**CONFIG_KIND, "profiles": [{"pluginConfig": [{"name": plugin, "args": arguments}]}]}
        for option, arguments in (("--expect-config", expected), ("--scheduler-config", running))
    }
    return Method(files=files)


def _packing(cpu: int = 1) -> Manifest:
    resources = [{"name": "cpu", "weight": cpu}, {"name": "memory", "weight": 1}]
    return {"scoringStrategy": {"type": "MostAllocated", "resources": resources}}


def _peaking(at: int) -> Manifest:
    shape = [{"utilization": used, "score": score} for used, score in ((0, 0), (at, 10), (100, 2))]
    return {"scoringStrategy": {"type": SHAPED, "requestedToCapacityRatio": {"shape": shape}}}


def _requiring(*pools: str) -> Manifest:
    return {
        "addedAffinity": node_affinity(required=[having({"pool": pool}) for pool in pools])["nodeAffinity"]
    }


def _preferring(weight: int) -> Manifest:
    return {"addedAffinity": node_affinity(preferred=[(weight, having({"pool": "spot"}))])["nodeAffinity"]}


def _spreading(skew: int, action: str) -> Manifest:
    constraint = {"maxSkew": skew, "topologyKey": ZONE, "whenUnsatisfiable": action}
    return {"defaultingType": "List", "defaultConstraints": [constraint]}


MUTATIONS = [
    Mutation(
        "lost-bin-packing",
        "MostAllocated is expected, and LeastAllocated runs",
        "resource_scores or each_utilization or test_weights",
        drifted(FIT, _packing(), {}),
        quick=True,
    ),
    Mutation(
        "heavier-cpu", "CPU has weight 4, not 3", "each_resource", drifted(FIT, _packing(3), _packing(4))
    ),
    Mutation(
        "moved-peak",
        "a shape peaks at 71%, not 70%",
        "each_utilization",
        drifted(FIT, _peaking(70), _peaking(71)),
    ),
    Mutation(
        "fewer-balanced",
        "BalancedAllocation has lost one of three resources",
        "each_resource",
        drifted(BALANCE, {"resources": [{"name": n} for n in ("cpu", "memory", "ephemeral-storage")]}, {}),
    ),
    Mutation(
        "harder-affinity",
        "hardPodAffinityWeight is 57, not 56",
        "hard_pod_affinity",
        drifted("InterPodAffinity", {"hardPodAffinityWeight": 56}, {"hardPodAffinityWeight": 57}),
    ),
    Mutation(
        "lost-requirement",
        "an expected required addedAffinity is gone",
        "added_requirement",
        drifted("NodeAffinity", _requiring("batch"), {}),
    ),
    Mutation(
        "lost-pool",
        "a required addedAffinity has lost its second term",
        "added_requirement",
        drifted("NodeAffinity", _requiring("batch", "spot"), _requiring("batch")),
    ),
    Mutation(
        "keener-preference",
        "a preferred addedAffinity has weight 31, not 30",
        "added_preference",
        drifted("NodeAffinity", _preferring(30), _preferring(31)),
    ),
    *(
        Mutation(
            f"wider-{kind}-default",
            f"a {kind} default spread constraint has maxSkew 3, not 2",
            "default_spread",
            drifted("PodTopologySpread", _spreading(2, action), _spreading(3, action)),
        )
        for kind, action in (("soft", "ScheduleAnyway"), ("hard", "DoNotSchedule"))
    ),
    Mutation(
        "ignored-configuration",
        "a case's own scheduler ignores its configuration",
        "test_configurations or any_profile or test_extenders or devices_count",
        Method(tamper={"cluster": unconfigured}),
    ),
]

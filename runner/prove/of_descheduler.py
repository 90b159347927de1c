"""Mutations of the descheduler: it gets another policy than the case wrote."""

from kubeplace.helpers.descheduler import Strategy
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.runner.prove.mutation import Method, Mutation, change, drop, policy

_CASES_OF = frozendict(
    {
        Strategy.NODE_TAINTS: "test_taints or new_taint",
        Strategy.POD_ANTI_AFFINITY: "test_anti_affinity or merged_domains",
        Strategy.TOPOLOGY_SPREAD: "test_spread and not duplicates or new_domain",
        Strategy.DUPLICATES: "duplicates",
        Strategy.LOW_UTILIZATION: "utilization",
        Strategy.HIGH_UTILIZATION: "test_utilization or bin_packing",
        Strategy.RESTARTS: "test_restarts",
        Strategy.LIFETIME: "test_lifetime",
        Strategy.FAILED_PODS: "test_failed_pod",
    }
)
_OF_NODE_AFFINITY = "required_affinity or test_caps or destinations or protected_pods or preferred_node"
_CONFINEMENT = ("nodeSelector", "labelSelector")
# With these left out, a strategy still runs, but takes other pods.
_REFINEMENTS = (
    *("includedTaints", "excludedTaints", "includePreferNoSchedule", "constraints", "excludeOwnerKinds"),
    *("useDeviationThresholds", "numberOfNodes", "evictionLimits", "evictionModes", "evictableNamespaces"),
    *("includingInitContainers", "reasons", "ownerKinds", "topologyBalanceNodeFit"),
)


def _without(strategy: Strategy) -> Method:
    def others(enabled: list[str]) -> list[str]:
        return [name for name in enabled if name != strategy]

    return policy(
        *(change(f"profiles.plugins.{point}.enabled", others) for point in ("deschedule", "balance"))
    )


def _unprotect(plugin: Manifest) -> Manifest:
    if plugin["name"] != "DefaultEvictor":
        return plugin
    lifted = {f"evict{kind}Pods": True for kind in ("DaemonSet", "LocalStorage", "SystemCritical")}
    return plugin | {"args": {key: plugin["args"][key] for key in _CONFINEMENT} | lifted}


def _dropping(strategy: Strategy, cases: str) -> Mutation:
    name = f"no-{strategy.name.lower().replace('_', '-')}-descheduling"
    return Mutation(name, f"the policy loses {strategy}", f"descheduler and ({cases})", _without(strategy))


MUTATIONS = [
    Mutation(
        "no-descheduling",
        f"the policy loses {Strategy.NODE_AFFINITY}",
        f"descheduler and ({_OF_NODE_AFFINITY})",
        _without(Strategy.NODE_AFFINITY),
    ),
    *(_dropping(strategy, cases) for strategy, cases in _CASES_OF.items()),
    Mutation(
        "no-eviction-caps",
        "the policy loses its caps",
        "descheduler and (test_cap_ or total_cap)",
        policy(*(drop(f"maxNoOfPodsToEvict{cap}") for cap in ("PerNode", "PerNamespace", "Total"))),
    ),
    Mutation(
        "no-eviction-guards",
        "the policy allows evicting protected pods, and those with nowhere to go",
        "descheduler and (protected_pods or node_fit)",
        policy(change("profiles.pluginConfig", lambda plugins: list(map(_unprotect, plugins)))),
    ),
    Mutation(
        "no-strategy-options",
        "each strategy loses its optional arguments",
        "descheduler and (test_taints or test_spread or test_utilization or test_pod_states)",
        policy(*(drop(f"profiles.pluginConfig.args.{name}") for name in _REFINEMENTS)),
    ),
    Mutation(
        "no-real-descheduling",
        f"the policy loses {Strategy.NODE_AFFINITY}",
        "test_replacement",
        _without(Strategy.NODE_AFFINITY),
        target="kind",
    ),
]

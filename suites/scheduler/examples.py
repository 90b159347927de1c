"""Strategies for nodes, pods and profiles that use every modelled filter and score at once, as plain JSON."""

from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from kubeplace.helpers.kube.labels import own_key
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.objects import HOSTNAME, SLOT, having, near, node_affinity, pod_affinity, rule, term
from kubeplace.helpers.scheduler.profile import BALANCE, DEFAULT_WEIGHTS, FIT, SHAPED

OWN = "of-this-example"
"""Stands for a name that no other example has."""
ZONE = own_key(f"zone-{OWN}")
APPS = [{"app": "web"}, {"app": "db"}]
IMAGES = {f"{OWN}/small:1": 300, f"{OWN}/large:1": 1700}
_RESOURCES = ["cpu", "memory", "ephemeral-storage", SLOT]
_UNITS = {"memory": "Gi", "ephemeral-storage": "Gi"}

_app, _topology = st.sampled_from(APPS), st.sampled_from([HOSTNAME, ZONE])
_weight, _disk = st.integers(1, 100), st.sampled_from(["ssd", "hdd"])
_effect = st.sampled_from(["PreferNoSchedule", "PreferNoSchedule", "NoSchedule", "NoExecute"])
_node_term = st.one_of(
    _disk.map(lambda disk: having({"disk": disk})),
    st.sampled_from(["a", "b"]).map(lambda zone: term(rule(ZONE, "NotIn", zone))),
)
_pod_term = st.builds(near, _app, _topology)


def _some(**fields: SearchStrategy[Any]) -> SearchStrategy[Manifest]:
    return st.fixed_dictionaries({}, optional=fields)


def _rarely[T](values: SearchStrategy[T], otherwise: T) -> SearchStrategy[T]:
    """For what rules nodes out: with too much of that, no pod would be scored."""
    return st.integers(0, 3).flatmap(lambda roll: values if roll == 3 else st.just(otherwise))


def _amounts(least: int, most: int) -> SearchStrategy[Manifest]:
    return _some(
        **{name: st.integers(least, most).map(f"{{}}{_UNITS.get(name, '')}".format) for name in _RESOURCES}
    )


def nodes() -> SearchStrategy[Manifest]:
    """Keywords for `node`."""
    taints = st.fixed_dictionaries({"key": st.sampled_from("xyz"), "value": _disk, "effect": _effect})
    offers = {name: st.integers(20, 90).map(f"{{}}{_UNITS.get(name, '')}".format) for name in _RESOURCES}
    return st.fixed_dictionaries(
        {
            "labels": _some(disk=_disk, **{ZONE: st.sampled_from("abc")}),
            "offers": st.fixed_dictionaries(offers),
            "holding": _some(**{name: st.just(mib) for name, mib in IMAGES.items()}),
            "taints": st.lists(taints, max_size=2, unique_by=lambda taint: taint["key"]),
            "unschedulable": _rarely(st.booleans(), False),
        }
    )


def _constraints(selecting: bool) -> SearchStrategy[list[Manifest]]:
    def allowed(constraint: Manifest) -> Manifest:
        hard = constraint["whenUnsatisfiable"] == "DoNotSchedule"
        # By host name, every node of the cluster would count once affinity is ignored.
        barred = [
            *["minDomains"] * (not hard),
            *["nodeAffinityPolicy"] * (constraint["topologyKey"] == HOSTNAME),
        ]
        return {key: value for key, value in constraint.items() if key not in barred}

    policy = st.sampled_from(["Honor", "Ignore"])
    constraint = st.fixed_dictionaries(
        {
            "maxSkew": st.integers(1, 4),
            "topologyKey": _topology,
            "whenUnsatisfiable": _rarely(st.just("DoNotSchedule"), "ScheduleAnyway"),
            **({"labelSelector": _app.map(lambda app: {"matchLabels": app})} if selecting else {}),
        },
        optional={"minDomains": st.integers(1, 4), "nodeAffinityPolicy": policy, "nodeTaintsPolicy": policy},
    )
    return st.lists(constraint.map(allowed), max_size=2, unique_by=lambda drawn: drawn["topologyKey"])


def _containers(name: str, least: int, **fields: SearchStrategy[Any]) -> SearchStrategy[list[Manifest]]:
    port = st.fixed_dictionaries(
        {"containerPort": st.just(80), "hostPort": st.integers(54321, 54322)},
        optional={"protocol": st.just("UDP"), "hostIP": st.sampled_from(["127.0.0.1", "127.0.0.2"])},
    )
    container = st.fixed_dictionaries(
        {"image": st.sampled_from([*IMAGES]), "requests": _amounts(0, 6)},
        optional=fields | ({"ports": _rarely(st.tuples(port).map(list), [])} if least else {}),
    )

    def numbered(drawn: list[Manifest]) -> list[Manifest]:
        # A pod may not name one host port twice.
        return [own | {"name": f"{name}-{i}"} | ({"ports": []} if i else {}) for i, own in enumerate(drawn)]

    return st.lists(container, min_size=least, max_size=2).map(numbered)


def pods() -> SearchStrategy[Manifest]:
    """Keywords for `pod`, whose containers are keywords for `container`."""
    toleration = st.one_of(
        st.fixed_dictionaries({"key": st.sampled_from("xyz"), "value": _disk}, optional={"effect": _effect}),
        st.fixed_dictionaries({"key": st.sampled_from("xyz"), "operator": st.just("Exists")}),
    )
    preferred, required = st.lists(st.tuples(_weight, _pod_term), max_size=2), st.tuples(_pod_term)
    affinities = st.tuples(
        st.builds(
            node_affinity,
            required=_rarely(st.tuples(_node_term), ()),
            preferred=st.lists(st.tuples(_weight, _node_term), max_size=2),
        ),
        *(
            st.builds(pod_affinity, required=_rarely(required, ()), preferred=preferred, anti=st.just(anti))
            for anti in (False, True)
        ),
    )
    return st.fixed_dictionaries(
        {"labels": _app, "containers": _containers("main", 1)},
        optional={
            "initContainers": _containers("init", 0, restartPolicy=st.just("Always")),
            "tolerations": st.lists(toleration, max_size=3),
            "affinity": affinities.map(lambda parts: {**part for part in parts}),
            "topologySpreadConstraints": _constraints(selecting=True),
        },
    )


def profiles() -> SearchStrategy[Manifest]:
    def names(least: int, **fields: SearchStrategy[Any]) -> SearchStrategy[list[Manifest]]:
        resource = st.fixed_dictionaries({"name": st.sampled_from(_RESOURCES)}, optional=fields)
        return st.lists(resource, min_size=least, unique_by=lambda drawn: drawn["name"])

    def plugins(*also: str, **fields: SearchStrategy[Any]) -> SearchStrategy[list[Manifest]]:
        plugin = st.fixed_dictionaries({"name": st.sampled_from([*DEFAULT_WEIGHTS, *also])}, optional=fields)
        return st.lists(plugin, max_size=3, unique_by=lambda drawn: drawn["name"])

    shape = st.dictionaries(st.integers(0, 100), st.integers(0, 10), min_size=1, max_size=4).map(
        lambda points: {"shape": [{"utilization": used, "score": points[used]} for used in sorted(points)]}
    )
    resources = {"resources": names(0, weight=st.integers(1, 9))}
    strategy = st.one_of(
        st.fixed_dictionaries({"type": st.sampled_from(["MostAllocated", "LeastAllocated"]), **resources}),
        st.fixed_dictionaries({"type": st.just(SHAPED), "requestedToCapacityRatio": shape, **resources}),
    )
    added = st.builds(
        node_affinity,
        required=_rarely(st.just([term(rule("pool", "Exists"))]), []),
        preferred=st.lists(st.tuples(_weight, _node_term), max_size=2),
    )
    arguments = {
        FIT: st.fixed_dictionaries({"scoringStrategy": strategy}),
        BALANCE: st.fixed_dictionaries({"resources": names(0)}),
        "NodeAffinity": added.map(lambda affinity: {"addedAffinity": affinity.get("nodeAffinity")}),
        "InterPodAffinity": _some(
            hardPodAffinityWeight=st.integers(0, 100), ignorePreferredTermsOfExistingPods=st.booleans()
        ),
        "PodTopologySpread": st.fixed_dictionaries(
            {"defaultingType": st.just("List"), "defaultConstraints": _constraints(selecting=False)}
        ),
    }
    weighted = plugins(weight=st.integers(1, 9))
    return st.fixed_dictionaries(
        {
            "plugins": _some(
                multiPoint=_some(enabled=weighted), score=_some(enabled=weighted, disabled=plugins("*"))
            ),
            "pluginConfig": _some(**arguments).map(
                lambda drawn: [{"name": name, "args": given} for name, given in drawn.items()]
            ),
        }
    )

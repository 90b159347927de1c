"""DynamicResources: which devices a claim gets, and so where its pod goes."""

import pytest

from kubeplace.helpers.cluster import Need
from kubeplace.helpers.devices import Devices, claiming, device, request, where
from kubeplace.helpers.errors import Unavailable
from kubeplace.helpers.kube.labels import SANDBOX_LABEL, own_key
from kubeplace.helpers.kube.manifests import Manifest, name_of
from kubeplace.helpers.objects import having, node, pinned
from kubeplace.helpers.sandbox import Sandbox

pytestmark = [pytest.mark.devices, pytest.mark.needs(Need.SYNTHETIC_NODES, Need.CONTROLLERS)]
gate = pytest.mark.feature_gate

UNAVAILABLE = "cannot allocate all claims"
BUS, MEMORY = own_key("bus"), own_key("memory")
PLAIN, FAST = device("plain", {"fast": False}), device("fast", {"fast": True})
TAINTS = gate("DRADeviceTaints", since="1.33", on_since="1.36")
SHARING = gate("DRAConsumableCapacity", since="1.34", on_since="1.36")


def on_bus(*buses: int) -> list[Manifest]:
    return [device(f"d{index}", {"bus": bus}) for index, bus in enumerate(buses)]


def sized(name: str, gib: int) -> Manifest:
    return device(name, capacity={MEMORY: {"value": f"{gib}Gi"}})


def tainted(name: str, value: str, effect: str = "NoSchedule") -> Manifest:
    return device(name, taints=[{"key": own_key("worn"), "value": value, "effect": effect}])


def first_of(*choices: Manifest) -> Manifest:
    return {
        "name": "one",
        "firstAvailable": [{"name": choice["name"], **choice["exactly"]} for choice in choices],
    }


FAST_OR_TWO = first_of(request("fast", selectors=where("own.fast")), request("two", count=2))
WORN_A = [{"key": own_key("worn"), "operator": "Equal", "value": "a"}]


@pytest.mark.parametrize(
    ("claim", "too_few", "enough", "allocated"),
    [
        pytest.param({}, [], [PLAIN], {"one": "plain"}, id="any-device"),
        pytest.param(
            {"requests": [request(selectors=where("own.fast"))]},
            [PLAIN],
            [PLAIN, FAST],
            {"one": "fast"},
            id="attribute",
        ),
        pytest.param(
            {"requests": [request(of="fast")]}, [PLAIN], [PLAIN, FAST], {"one": "fast"}, id="class-selector"
        ),
        pytest.param(
            {
                "requests": [
                    request(
                        selectors=where(
                            '!device.capacity["kubeplace.test"].memory.isLessThan(quantity("8Gi"))'
                        )
                    )
                ]
            },
            [sized("small", 7)],
            [sized("small", 7), sized("large", 8)],
            {"one": "large"},
            id="capacity",
        ),
        pytest.param(
            {"requests": [request(count=2)]}, [PLAIN], [PLAIN, FAST], {"one": "plain fast"}, id="count"
        ),
        pytest.param(
            {"requests": [request(allocationMode="All", selectors=where("own.bus == 1"))]},
            on_bus(2),
            on_bus(1, 2, 1),
            {"one": "d0 d2"},
            id="all",
        ),
        pytest.param(
            {"requests": [request("any"), request("fast", of="fast")]},
            [FAST],
            [FAST, PLAIN],
            {"any": "plain", "fast": "fast"},
            id="backtracking",
        ),
        pytest.param(
            {"requests": [request(count=2)], "constraints": [{"matchAttribute": BUS}]},
            on_bus(1, 2),
            on_bus(1, 2, 3, 2),
            {"one": "d1 d3"},
            id="matchAttribute",
        ),
        pytest.param(
            {"requests": [request(count=2)], "constraints": [{"distinctAttribute": BUS}]},
            on_bus(1, 1),
            on_bus(1, 2),
            {"one": "d0 d1"},
            id="distinctAttribute",
            marks=SHARING,
        ),
        pytest.param(
            {"requests": [FAST_OR_TWO]}, [PLAIN], [PLAIN, FAST], {"one/fast": "fast"}, id="first-choice"
        ),
        pytest.param(
            {"requests": [FAST_OR_TWO]},
            [PLAIN],
            [PLAIN, device("spare", {"fast": False})],
            {"one/two": "plain spare"},
            id="second-choice",
        ),
        pytest.param(
            {},
            [tainted("a", "a")],
            [tainted("a", "a", "NoExecute"), PLAIN],
            {"one": "plain"},
            id="taint",
            marks=TAINTS,
        ),
        pytest.param(
            {"requests": [request(tolerations=WORN_A)]},
            [tainted("b", "b")],
            [tainted("b", "b"), tainted("a", "a")],
            {"one": "a"},
            id="toleration",
            marks=TAINTS,
        ),
    ],
)
def test_allocation(
    sandbox: Sandbox,
    devices: Devices,
    claim: Manifest,
    too_few: list[Manifest],
    enough: list[Manifest],
    allocated: dict[str, str],
) -> None:
    """A pod goes only to a node whose devices satisfy its claim, and exactly those devices are allocated."""
    short, suitable = sandbox.nodes(node(), node())
    devices.add_class()
    devices.add_class("fast", where("own.fast"))
    devices.publish(short, *too_few)
    devices.publish(suitable, *enough)
    devices.add_claim("claim", *claim.get("requests", []), constraints=claim.get("constraints"))
    devices.confirm()
    [refusal] = sandbox.ask_each({short: pinned(claiming("claim"), short)}).values()
    sandbox.assert_pending(refusal, UNAVAILABLE)
    assert sandbox.schedule(claiming("claim")).node == suitable
    assert devices.allocated("claim") == {name: set(names.split()) for name, names in allocated.items()}


@pytest.mark.since("1.35", "an earlier choice in a prioritized list scores more")
def test_earlier_choice_scores_more(sandbox: Sandbox, devices: Devices) -> None:
    """A node scores 8 for a list's first choice and one less for each later one; the best gets 100."""
    if not sandbox.cluster.profile.is_stock_for("DynamicResources"):
        raise Unavailable(
            "needs a profile that leaves DynamicResources' score, and what it competes with, alone"
        )
    second, first = sandbox.nodes(node(), node())
    devices.add_class()
    devices.publish(second, PLAIN, device("spare", {"fast": False}))
    devices.publish(first, FAST)
    devices.add_claim("claim", FAST_OR_TWO)
    devices.confirm()
    decision = sandbox.schedule(claiming("claim"))
    assert decision.node == first
    if decision.weighted is not None:
        logged = {name: given.get("DynamicResources") for name, given in decision.weighted.items()}
        assert logged == {first: 2 * 100, second: 2 * 87}


def test_configuration_is_passed_on(sandbox: Sandbox, devices: Devices) -> None:
    """The allocation holds the class's configuration and then the claim's, and says where the device is."""

    def opaque(mode: str) -> Manifest:
        return {"opaque": {"driver": devices.driver, "parameters": {"mode": mode}}}

    [only] = sandbox.nodes(node())
    devices.add_class(config=[opaque("class")])
    pool = devices.publish(only, PLAIN)["spec"]["pool"]["name"]
    devices.add_claim("claim", config=[opaque("claim")])
    placed = sandbox.wait_until_bound(name_of(sandbox.submit(claiming("claim"))))
    assert devices.allocated("claim") == {"one": {"plain"}}
    status = devices.status("claim")
    written = status["allocation"]["devices"]
    assert [(own["source"], own["opaque"]["parameters"]["mode"]) for own in written["config"]] == [
        ("FromClass", "class"),
        ("FromClaim", "claim"),
    ]
    assert [(own["driver"], own["pool"], own["device"]) for own in written["results"]] == [
        (devices.driver, pool, "plain")
    ]
    [selector] = status["allocation"]["nodeSelector"]["nodeSelectorTerms"]
    assert selector == {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [only]}]}
    assert [user["uid"] for user in status["reservedFor"]] == [placed.pod["metadata"]["uid"]]


@pytest.mark.parametrize(
    ("reach", "admitted"),
    [pytest.param("node", "+--", id="on-one-node"), pytest.param("rack", "++-", id="on-a-rack")],
)
def test_shared_claim(sandbox: Sandbox, devices: Devices, reach: str, admitted: str) -> None:
    """Pods that name one claim share its device, and so go only to the nodes that can reach it."""
    nodes = sandbox.nodes(node({"rack": "a"}), node({"rack": "a"}), node())
    devices.add_class()
    rack = {"nodeSelectorTerms": [having({"rack": "a", SANDBOX_LABEL: sandbox.name})]}
    devices.publish(nodes[0], PLAIN) if reach == "node" else devices.publish(None, PLAIN, nodeSelector=rack)
    devices.publish(nodes[2], FAST)
    devices.add_claim("claim")
    devices.confirm()
    sandbox.place(claiming("claim"), nodes[0])
    for name, sign in zip(nodes, admitted, strict=True):
        decision = sandbox.schedule(pinned(claiming("claim"), name))
        if sign == "+":
            assert decision.node == name
        else:
            sandbox.assert_pending(decision, "resourceclaim not available")
    assert devices.allocated("claim") == {"one": {"plain"}}
    assert len(devices.status("claim")["reservedFor"]) == 1 + admitted.count("+")


def test_shared_claim_beside_one_of_its_own(sandbox: Sandbox, devices: Devices) -> None:
    """A pod with a claim that is allocated already still gets a new device for its other claim."""
    nodes = sandbox.nodes(node(), node())
    devices.add_class()
    devices.add_class("fast", where("own.fast"))
    devices.publish(None, FAST, nodeSelector={"nodeSelectorTerms": [having({SANDBOX_LABEL: sandbox.name})]})
    for name in nodes:
        devices.publish(name, PLAIN)
    devices.add_claim("shared", request(of="fast"))
    devices.add_claim("own")
    devices.confirm()
    sandbox.place(claiming("shared"), nodes[0])
    assert sandbox.schedule(claiming("shared", "own")).node in nodes
    assert (devices.allocated("shared"), devices.allocated("own")) == ({"one": {"fast"}}, {"one": {"plain"}})


def test_each_device_goes_to_one_claim(sandbox: Sandbox, devices: Devices) -> None:
    """Pods made at once from a template each get a device of their own, and one too many stays pending."""
    [only] = sandbox.nodes(node())
    devices.add_class()
    devices.publish(only, *on_bus(1, 1, 1))
    devices.add_template("each")
    devices.confirm()
    answers = [*map(sandbox.pods.answer, [sandbox.submit(claiming(templates=["each"])) for _ in range(4)])]
    assert sorted(answer.node or "" for answer in answers) == ["", only, only, only]
    claims = [answer.pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"] for answer in answers]
    assert sorted(*devices.allocated(claim).get("one", {"none"}) for claim in claims) == [
        "d0",
        "d1",
        "d2",
        "none",
    ]


def test_only_a_pools_newest_generation_counts(sandbox: Sandbox, devices: Devices) -> None:
    """Slices of an older generation of a pool offer nothing."""
    [only] = sandbox.nodes(node())
    devices.add_class()
    devices.publish(only, FAST, pool={"name": "pool", "generation": 1})
    devices.publish(only, PLAIN, pool={"name": "pool", "generation": 2})
    devices.add_claim("fast", request(selectors=where("own.fast")))
    devices.add_claim("any")
    devices.confirm()
    sandbox.assert_pending(sandbox.schedule(claiming("fast")), UNAVAILABLE)
    assert (sandbox.schedule(claiming("any")).node, devices.allocated("any")) == (only, {"one": {"plain"}})


@gate("DRAPartitionableDevices", since="1.33", on_since="1.36")
@pytest.mark.since("1.35", "counters have slices of their own")
def test_partitions_share_counters(sandbox: Sandbox, devices: Devices) -> None:
    """A partition is allocated only while the counters that it draws on have that much left."""

    def part(name: str, gib: int) -> Manifest:
        drawn = [{"counterSet": "card", "counters": {"memory": {"value": f"{gib}Gi"}}}]
        return device(name, {"size": gib}, consumesCounters=drawn)

    [only], pool = sandbox.nodes(node()), {"name": "card", "resourceSliceCount": 2}
    devices.add_class()
    devices.publish(
        only, pool=pool, sharedCounters=[{"name": "card", "counters": {"memory": {"value": "8Gi"}}}]
    )
    devices.publish(only, part("five", 5), part("four", 4), part("three", 3), pool=pool)
    for size in (5, 4, 3):
        devices.add_claim(f"of-{size}", request(selectors=where(f"own.size == {size}")))
    devices.confirm()
    assert [sandbox.schedule(claiming(f"of-{size}")).node for size in (5, 4, 3)] == [only, None, only]
    assert devices.allocated("of-3") == {"one": {"three"}}


@SHARING
def test_consumable_capacity(sandbox: Sandbox, devices: Devices) -> None:
    """Claims share a device that allows it while what they ask for adds up to no more than its capacity."""
    [only] = sandbox.nodes(node())
    devices.add_class()
    devices.publish(only, sized("shared", 8) | {"allowMultipleAllocations": True})
    for gib in (5, 4, 3):
        devices.add_claim(f"of-{gib}", request(capacity={"requests": {MEMORY: f"{gib}Gi"}}))
    devices.confirm()
    first, refused, last = (sandbox.schedule(claiming(f"of-{gib}")) for gib in (5, 4, 3))
    assert (first.node, refused.node, last.node) == (only, None, only)
    [result] = devices.status("of-3")["allocation"]["devices"]["results"]
    assert result["consumedCapacity"] == {MEMORY: "3Gi"}
    sandbox.pods.delete(first.pod)
    assert sandbox.wait_until_bound(refused.name).node == only


@gate("DRADeviceTaintRules", since="1.35", on_since="1.37")
@pytest.mark.since("1.37", "DeviceTaintRule is stable")
def test_taint_rule(sandbox: Sandbox, devices: Devices) -> None:
    """A DeviceTaintRule keeps new claims off the devices that it selects, until it is deleted."""
    [only] = sandbox.nodes(node())
    devices.add_class()
    devices.publish(only, PLAIN, FAST)
    worn = {"key": own_key("worn"), "effect": "NoSchedule"}
    rule = devices.create(
        "DeviceTaintRule",
        "worn",
        {"deviceSelector": {"driver": devices.driver, "device": "fast"}, "taint": worn},
    )
    devices.add_template("fast", request(selectors=where("own.fast")))
    devices.add_claim("any")
    devices.confirm()
    waiting = devices.first_refusal(claiming(templates=["fast"]))
    assert sandbox.schedule(claiming("any")).node == only
    sandbox.api.delete(sandbox.cluster.discovery.path_of(rule))
    assert sandbox.wait_until_bound(waiting.name).node == only

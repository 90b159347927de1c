"""Volumes and devices in `explain`, with the real controllers and the stand-in for a storage driver."""

import json

import pytest

from kubeplace.helpers.objects import HOSTNAME, ZONE, having, merged

from given import avoiding, claim, dumped, mounting, node, places, pod, thing, workload

NODES = [node(name, {ZONE: f"zone-{name}"}) for name in "abc"]
DRIVER = "disks.example.com"
REGISTERED = [
    thing("CSINode", name, spec={"drivers": [{"name": DRIVER, "nodeID": name, "topologyKeys": [ZONE]}]})
    for name in "abc"
]
DEVICE_CLASS = thing("DeviceClass", "gpu", spec={})
ONE_GPU = thing(
    "ResourceClaimTemplate",
    "one",
    spec={"spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}},
)
CLAIMING = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}


def storage_class(mode="WaitForFirstConsumer", zone=None, **fields):
    only = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]}] if zone else None
    return (
        thing("StorageClass", "disk", provisioner=DRIVER, volumeBindingMode=mode, allowedTopologies=only)
        | fields
    )


def database(replicas, storage_class="disk", **spec):
    return workload(
        "StatefulSet",
        "db",
        replicas,
        spec=spec,
        more={"volumeClaimTemplates": [claim("data", storage_class)]},
    )


def devices_on(name):
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return thing(
        "ResourceSlice",
        name,
        spec={"driver": "gpu.example.com", "nodeName": name, "pool": pool, "devices": [{"name": "gpu-0"}]},
    )


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_class_of_one_zone_holds_up_a_stateful_set(ask, mode):
    answer = ask([database(3, affinity=avoiding("db"))], [*NODES, storage_class(mode, "zone-b")])
    assert places(answer) == {"db-0": "b", "db-1": "pending", "db-2": "not created"}
    assert answer.pods[2].message == "its StatefulSet waits for db-1 to run"


def test_the_default_class_is_given_to_a_claim_that_names_none(ask):
    default = {"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}
    existing = [*NODES, merged(storage_class(zone="zone-c"), default)]
    answer = ask([database(1, None), pod("web", volumes=mounting("own")), claim("own")], existing)
    assert places(answer) == {"db-0": "c", "web": "c"}


def test_a_drivers_capacity_is_used_up(ask):
    driver = thing("CSIDriver", DRIVER, spec={"storageCapacity": True})
    pool = thing(
        "CSIStorageCapacity",
        "b",
        storageClassName="disk",
        capacity="1500Mi",
        nodeTopology={"matchLabels": {ZONE: "zone-b"}},
    )
    answer = ask([database(2)], [*NODES, *REGISTERED, storage_class(), driver, pool])
    assert places(answer) == {"db-0": "b", "db-1": "pending"}
    assert answer.pods[1].ruled_out["b"] == ["did not have enough free storage"]


def test_a_claim_is_bound_to_a_volume_that_is_there(ask):
    spec = {
        "storageClassName": "disk",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [having({ZONE: "zone-c"})]}},
    }
    for mode in ("WaitForFirstConsumer", "Immediate"):
        local = storage_class(mode, provisioner="kubernetes.io/no-provisioner")
        answer = ask([database(2)], [*NODES, local, thing("PersistentVolume", "only", spec=spec)])
        assert places(answer) == {"db-0": "c", "db-1": "pending"}


def test_a_new_volume_keeps_its_pod_in_its_zone_through_a_drain(ask):
    existing = [*NODES, storage_class()]
    answer = ask([database(1)], [*existing, *REGISTERED], drain="a")
    assert places(answer) == {"db-0": "pending"}
    assert "PersistentVolume" in answer.pods[0].ruled_out["b"][0]
    assert "the CSINodes" in ask([database(1)], existing, drain="a").missing[0]


def test_a_claim_that_its_own_driver_has_left_unbound_stays_so(ask):
    existing = [*NODES, *REGISTERED, storage_class("Immediate")]
    web = pod("web", volumes=mounting("data"))
    assert ask([web], [*existing, claim("data", "disk")]).is_clean
    (result,) = ask([web], [*existing, dumped(claim("data", "disk"))]).pods
    assert "unbound immediate PersistentVolumeClaims" in result.message


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ([], "the PersistentVolumeClaim default/data"),
        ([claim("data", "disk")], "the StorageClass disk"),
        ([claim("data")], "the default StorageClass, for the claim data"),
        ([claim("data", volumeName="kept")], "the PersistentVolume kept"),
        ([claim("data", "")], "the PersistentVolumes that the claim data may be bound to"),
    ],
)
def test_storage_that_was_not_given_is_asked_for(ask, given, wanted):
    assert ask([pod("web", volumes=mounting("data"))], [*NODES, *given]).missing == [wanted]


def test_a_claim_that_a_dump_lacks_does_not_exist(ask):
    (result,) = ask([pod("web", volumes=mounting("data"))], [*NODES, dumped(claim("other"))]).pods
    assert (result.outcome, '"data" not found' in result.message) == ("pending", True)


def test_a_device_goes_to_one_pod_and_comes_free_with_it(ask):
    existing = [*NODES, DEVICE_CLASS, ONE_GPU, devices_on("c")]
    answer = ask([workload("Deployment", "infer", 2, spec=CLAIMING)], existing)
    assert places(answer) == {"infer-0": "c", "infer-1": "pending"}
    assert answer.pods[1].ruled_out["c"] == ["cannot allocate all claims"]
    versions = [
        workload("Deployment", "infer", spec=CLAIMING, more={"strategy": {"type": "Recreate"}}, cpu=cpu)
        for cpu in (1, 2)
    ]
    assert places(ask(versions[1:], [*existing, versions[0]])) == {"infer-0": "c"}


def test_a_device_stays_with_a_pod_that_was_not_given(ask):
    result = {"request": "gpu", "driver": "gpu.example.com", "pool": "c", "device": "gpu-0"}
    status = {
        "allocation": {"devices": {"results": [result]}},
        "reservedFor": [{"resource": "pods", "name": "theirs", "uid": "1"}],
    }
    held = dumped(thing("ResourceClaim", "held", spec=ONE_GPU["spec"]["spec"], status=status))
    answer = ask([pod("mine", **CLAIMING)], [*NODES, DEVICE_CLASS, ONE_GPU, devices_on("c"), held])
    assert places(answer) == {"mine": "pending"}


def test_devices_that_were_not_given_are_asked_for(ask):
    mine = pod("mine", **CLAIMING)
    assert ask([mine], NODES).missing == ["the ResourceClaimTemplate default/one"]
    assert ask([mine], [*NODES, ONE_GPU]).missing == [
        "the DeviceClass gpu",
        "the ResourceSlices, which list the devices",
    ]


@pytest.mark.parametrize(("release", "lands"), [("1.29", None), ("1.33", "a.example.test")])
def test_a_local_volume_is_found_by_hostname_except_on_releases_with_that_defect(kubeplace, release, lands):
    there = {"required": {"nodeSelectorTerms": [having({HOSTNAME: "a"})]}}
    volume = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "local": {"path": "/data"}}
    cluster = [
        node("a.example.test", {HOSTNAME: "a"}),
        thing("PersistentVolume", "disk", spec=volume | {"nodeAffinity": there}),
        claim("data", "", volumeName="disk"),
    ]
    given = kubeplace.write("pod.json", json.dumps(pod("db", volumes=mounting("data"))))
    options = ("--nodes=-", f"--kubernetes-version={release}", "-ojson")
    result = kubeplace("explain", given, *options, stdin=json.dumps(cluster).encode())
    (db,) = json.loads(result.stdout)["pods"]
    assert (db["node"], all(map(all, db["ruledOut"].values()))) == (lands, True)


@pytest.mark.parametrize("is_ephemeral", [False, True], ids=["given", "ephemeral"])
def test_a_quota_can_refuse_a_new_claim(ask, is_ephemeral):
    wanted = claim("data", "disk", "9Gi")
    own = [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": wanted["spec"]}}}]
    incoming = [pod("web", volumes=own)] if is_ephemeral else [wanted, pod("web", volumes=mounting("data"))]

    def within(size):
        quota = thing("ResourceQuota", "team", spec={"hard": {"requests.storage": size}})
        return ask(incoming, [*NODES, *REGISTERED, storage_class(), quota]).pods[0]

    assert within("9Gi").outcome == "placed"
    assert "its volume data is refused: exceeded quota: team" in within("8Gi").message

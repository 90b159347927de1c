"""The Windows case against a real API server and scheduler, and a simulation of the kubelets."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import replace
from pathlib import Path

import pytest
import yaml

from kubeplace.clusters.access.preflight import RBAC
from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import EnvironmentFault, Unavailable
from kubeplace.helpers.kube.manifests import NAMESPACES, NODES, name_of
from kubeplace.helpers.kubelet import real_pods
from kubeplace.helpers.kubelet.cpu_load import Burners
from kubeplace.helpers.kubelet.platforms import LINUX, WINDOWS
from kubeplace.helpers.objects import pod
from kubeplace.helpers.realnodes import RealNodes
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE
from simulated_kubelet import Behaviour, SimulatedKubelets, tunnel_flag

pytestmark = pytest.mark.xdist_group("windows-simulation")
CORE_CASE = ("-m", "windows and core")


def waiting(reason, message):
    return Behaviour(state={"waiting": {"reason": reason, "message": message}})


# Each pool's behaviour, the verdict that it must get, and words that the message must have.
POOLS = {
    "held": (Behaviour(), "passed", ""),
    "over": (Behaviour(cores=0.7), "failed", "at least 0.683 cores"),
    "ignored": (Behaviour(cores=3.9, spare=0), "failed", "at least 3.807 cores"),
    "first-missed": (Behaviour(misses_sample=1), "passed", ""),
    "later-missed": (Behaviour(misses_sample=2), "passed", ""),
    "slow-start": (Behaviour(idle_seconds=75), "passed", ""),
    "dead": (Behaviour(cores=0.001), "error", "below 0.35 cores"),
    "crowded": (Behaviour(spare=0.01), "error", "no CPU to spare"),
    "restart": (Behaviour(restarts="Error"), "failed", "restarted (Error, exit code 1)"),
    "lost": (Behaviour(restarts="Unknown"), "error", "when its node or runtime restarted"),
    "reboot": (Behaviour(reboots=True, counter_falls=True), "error", "the node reboot restarted"),
    "down": (Behaviour(goes_down=True), "error", "the node down is no longer Ready"),
    "reset": (Behaviour(counter_falls=True), "failed", "its CPU counter fell"),
    "unlisted": (Behaviour(listed=False), "failed", "missing from the stats summary"),
    "no-image": (
        waiting("ErrImagePull", "no match for platform in manifest"),
        "error",
        "cannot pull example.invalid/burner:1 (see --windows-image",
    ),
    "no-shell": (waiting("RunContainerError", "no such file"), "error", "does not run powershell.exe"),
}


class Simulation:
    def __init__(self, directory):
        self.directory = directory
        self.target = LocalTarget(Settings(), ["--authorization-mode=RBAC", tunnel_flag(directory)])
        self.cluster = replace(self.target.connect(), lacks={})
        self.api = self.cluster.api
        self.kubelets = self.target.cleanup.enter_context(closing(SimulatedKubelets(self.api, directory)))

    def options_for(self, *levels):
        """Those of a run whose user holds only these shipped roles."""
        user = "-".join(levels)
        for role in (yaml.safe_load((RBAC / f"{level}.yaml").read_bytes()) for level in levels):
            role["metadata"]["name"] += f"-of-{user}"
            reference = {"kind": "ClusterRole", "name": name_of(role)}
            binding = {"roleRef": reference, "subjects": [{"kind": "User", "name": user}]}
            self.api.create(role)
            self.api.create(
                {key: role[key] for key in ("apiVersion", "metadata")}
                | binding
                | {"kind": "ClusterRoleBinding"}
            )
        config = json.loads(self.cluster.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = user
        (self.directory / user).write_text(json.dumps(config))
        return "--target=existing", f"--kubeconfig={self.directory / user}"


@pytest.fixture(scope="module")
def simulation():
    # Not pytest's own directory, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as directory:
        running = Simulation(Path(directory))
        with closing(running.target):
            yield running


@pytest.fixture
def corner(simulation):
    with Sandbox(simulation.cluster) as sandbox:
        yield sandbox


def test_each_pool_gets_its_own_verdict(simulation, kubeplace):
    for index, (pool, (behaviour, _, _)) in enumerate(POOLS.items()):
        simulation.kubelets.add(pool, behaviour, WINDOWS.taints[index % len(WINDOWS.taints)])
    result = kubeplace.run(
        *simulation.options_for("basic", "cpu-limits"),
        *CORE_CASE,
        *(f"--node-selector=pool={pool}" for pool in POOLS),
        "--windows-image=example.invalid/burner:1",
        "--report-dir=report",
    )
    report = json.loads((kubeplace.cwd / "report/report.json").read_text())
    cases = {case["id"].partition("[pool=")[2].rstrip("]"): case for case in report["cases"]}
    assert {pool: case["verdict"] for pool, case in cases.items()} == {
        pool: verdict for pool, (_, verdict, _) in POOLS.items()
    }, result.output
    for pool, (_, _, words) in POOLS.items():
        assert words in cases[pool]["message"]
    assert result.status == 1

    held = cases["held"]
    assert held["figures"]["limit 500m"] == {
        "cores": 0.5,
        "seconds": 123,
        "last instant reading": 0.6,
        "spare cores": 0.9,
    }
    assert held["series"]["cpu"]["pods"]["0.5"] == [[41, 0.5], [82, 0.5], [123, 0.5], [164, 0.5]]
    assert cases["over"]["figures"]["limit 0.5"]["seconds"] == 41, "it must fail as soon as it can"

    specs = [pod["spec"] for pod in simulation.kubelets.seen.values() if pod["spec"]["nodeName"] == "held"]
    assert [spec["os"] for spec in specs] == [{"name": "windows"}] * 3
    assert [spec["activeDeadlineSeconds"] for spec in specs] == [46 * 60] * 3
    limits = [spec["containers"][0]["resources"].get("limits") for spec in specs]
    assert limits == [{"cpu": "500m", "memory": "1Gi"}] * 2 + [None]


def test_the_tolerance_moves_the_bound(simulation, kubeplace):
    simulation.kubelets.add("jumpy", Behaviour(cores=0.56))
    run = (*simulation.options_for("cpu-limits", "basic"), *CORE_CASE, "--node-selector=pool=jumpy")
    statuses = [
        kubeplace.run(*run, *option).status
        for option in ([], ["--cpu-tolerance=20%"], ["--cpu-tolerance=0.2"])
    ]
    assert statuses == [1, 0, 4]


def test_missing_right_to_the_proxy_is_named(simulation, kubeplace):
    simulation.kubelets.add("guarded", Behaviour())
    options = (*simulation.options_for("basic"), "--node-selector=pool=guarded")
    others = kubeplace.run(*options, "-m", "windows and not cpu_limits")
    assert list(others.outcomes.values()) == ["skipped"] * 3, others.output
    result = kubeplace.run(*options, *CORE_CASE)
    assert result.status == 3
    assert "get nodes/proxy (`kubeplace rbac cpu-limits` prints the role)" in result.output


def test_no_windows_node_is_no_success(kubeplace):
    with closing(LocalTarget(Settings())) as empty:
        result = kubeplace.run(
            "--target=existing", f"--kubeconfig={empty.connect().kubeconfig}", "-m", "windows"
        )
    assert result.status == 5
    assert "needs 1 Ready node(s) with kubernetes.io/os=windows" in result.output


def test_pool_scales_from_zero(simulation, corner, monkeypatch):
    monkeypatch.setattr(real_pods, "AUTOSCALER", Deadline("test", 0))
    event = {"reason": "TriggeredScaleUp", "involvedObject": {"namespace": corner.name}}
    corner.create({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "scale-up"}, **event})
    late = Burners(corner, WINDOWS, {"pool": "late"})
    with ThreadPoolExecutor(1) as background:
        starting = background.submit(late.start, ["0.5"])
        eventually(
            lambda: [burner["status"].get("conditions") for burner in simulation.api.items(corner.pods.path)],
            any,
            what="the scheduler to refuse the burner",
            within=PATIENCE,
        )
        simulation.kubelets.add("late", Behaviour())
        starting.result()
    assert list(late.nodes.values()) == ["late"]


def test_empty_pool_with_no_autoscaler_is_a_skip(simulation, corner, monkeypatch):
    monkeypatch.setattr(real_pods, "AUTOSCALER", Deadline("test", 0))
    with pytest.raises(Unavailable, match=r"pool=empty; there is none, and no autoscaler offered"):
        Burners(corner, WINDOWS, {"pool": "empty"}).start(["0.5"])
    # A later case does not wait again, and finds a node that has come since.
    with pytest.raises(Unavailable, match=r"pool=empty; there is none"):
        Burners(corner, WINDOWS, {"pool": "empty"})
    simulation.kubelets.add("empty", Behaviour())
    burners = Burners(corner, WINDOWS, {"pool": "empty"})
    burners.start(["0.5"])
    assert list(burners.nodes.values()) == ["empty"]


def test_full_pool_is_an_error(simulation, corner, monkeypatch):
    monkeypatch.setattr(real_pods, "AUTOSCALER", Deadline("test", 0))
    simulation.kubelets.add("small", Behaviour())
    with pytest.raises(EnvironmentFault, match=r"a pod fits nowhere.*Insufficient cpu"):
        Burners(corner, WINDOWS, {"pool": "small"}).start(["5"])


@pytest.mark.parametrize(
    "pool", [{"pool": "only-windows"}, {"kubernetes.io/os": "windows"}], ids=["name", "os"]
)
def test_linux_case_keeps_off_a_windows_pool(simulation, corner, pool):
    if "pool" in pool:
        simulation.kubelets.add("only-windows", Behaviour())
    with pytest.raises(Unavailable, match="linux"):
        Burners(corner, LINUX, pool).start(["0.5"])
    assert simulation.api.items(corner.pods.path) == []


def test_a_full_node_is_passed_over_and_one_that_closes_voids_the_case(simulation, corner):
    for name, room in (("pick-a", "0"), ("pick-b", "1")):
        simulation.kubelets.add(name, Behaviour())
        change = {"metadata": {"labels": {"pick": "yes"}}, "status": {"allocatable": {"pods": room}}}
        simulation.api.patch(f"{NODES}/{name}/status", change)
    real = RealNodes(corner, "windows", {"pick": "yes"}, WINDOWS.taints)
    with pytest.raises(Unavailable, match="room for a pod; there are 1"):
        real.pick(2)
    assert [name_of(picked) for picked in real.pick(1)] == ["pick-b"]
    assert real.schedule(pod()).pod["spec"]["activeDeadlineSeconds"] == 3600
    check = corner.record.checks[-1]
    check()  # the case's own pod may take the last place
    simulation.api.patch(f"{NODES}/pick-b", {"spec": {"unschedulable": True}})
    with pytest.raises(EnvironmentFault, match="pick-b stopped taking pods"):
        check()


def test_passing_pull_failure_is_waited_out_for_a_while(simulation, corner, monkeypatch):
    monkeypatch.setattr(real_pods, "PULL_RETRIES", Deadline("test", 3600))
    simulation.kubelets.add("slow", waiting("ErrImagePull", "context deadline exceeded"))
    impatient = replace(WINDOWS, start=Deadline("test", 1))
    with pytest.raises(
        EnvironmentFault, match=r"(?s)timed out waiting for the pods to start.*deadline exceeded"
    ):
        Burners(corner, impatient, {"pool": "slow"}).start(["0.5"])


def test_restricted_pod_security_admits_the_burner(simulation, corner):
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    simulation.api.patch(f"{NAMESPACES}/{corner.name}", {"metadata": {"labels": restricted}})
    simulation.kubelets.add("strict", Behaviour())
    started = Burners(corner, WINDOWS, {"pool": "strict"})
    started.start(["0.5"])
    user = started.current(*started.nodes)["spec"]["securityContext"]["windowsOptions"]["runAsUserName"]
    assert user == "ContainerUser"

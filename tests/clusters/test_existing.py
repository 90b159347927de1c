"""`--target existing`, against a real control plane that holds other people's nodes, pods and policies."""

import json
import os
import re
import signal
import threading
from contextlib import closing, contextmanager
from itertools import count

import pytest

from kubeplace.clusters.binaries.releases import NEWEST_MINOR
from kubeplace.clusters.existing.target import ExistingTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import NODES
from kubeplace.helpers.waiting import eventually

from driving import KUBEPLACE, PATIENCE, scheduler_config
from relay import relay
from tenants import TenantsCluster, existing

pytestmark = pytest.mark.xdist_group("existing")

RELEASE = os.environ.get("KUBEPLACE_TEST_RELEASE", NEWEST_MINOR)
CORE = ("-m", "core and (image_locality or node_affinity)")
ONE_CASE = "suites/scheduler/test_image_locality.py::test_score_follows_bytes_held[shared-images]"


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    with closing(TenantsCluster(tmp_path_factory.mktemp("theirs"), release=RELEASE)) as cluster:
        yield cluster
        cluster.assert_as_before()


@contextmanager
def through_relay(theirs, intercept):
    user = json.loads(theirs.consenting.read_text())["users"][0]["user"]
    with relay(theirs.target.apiserver, intercept) as url:
        yield existing(theirs.kubeconfig("relayed", user, server=url))


def is_the_cases_pod(method, path, body):
    return method == "POST" and path.endswith("/pods") and b'"name": "pod-' in body


@contextmanager
def held_mid_case(kubeplace, theirs, *arguments, **env):
    """A run that has made its nodes, and whose pod is held up until the block ends."""
    reached, released = threading.Event(), threading.Event()

    def hold(*request):
        if is_the_cases_pod(*request):
            reached.set()
            released.wait(PATIENCE.seconds)
            return 429
        return None

    with through_relay(theirs, lambda *request: None if released.is_set() else hold(*request)) as options:
        process = kubeplace.start_run(*options, ONE_CASE, *arguments, **env)
        try:
            assert reached.wait(PATIENCE.seconds)
            yield process, released
        finally:
            released.set()


def test_two_runs_at_once_pass_with_no_log_under_least_privilege(kubeplace, theirs):
    saved = theirs.consenting.read_bytes()
    # A cache of its own makes the second run, to the first, one from another machine.
    other = kubeplace.start(
        "run", *existing(theirs.consenting), *CORE, KUBEPLACE_CACHE=kubeplace.cwd / "cache"
    )
    result = kubeplace.run(*existing(theirs.consenting), *CORE)
    assert kubeplace.finish(other).status == 0
    assert result.status == 0, result.output
    assert [case["evidence"] for case in result.report["cases"]] == ["weighed"] * 15
    assert f"{theirs.api.server}, Kubernetes v1." in result.stdout.partition("collected")[0]
    assert theirs.consenting.read_bytes() == saved
    theirs.assert_as_before()


@pytest.mark.nightly
def test_every_scheduler_case_runs_under_the_shipped_roles(kubeplace, theirs):
    result = kubeplace.run(
        *existing(theirs.consenting), "suites/scheduler", "-m", "not core and not generated", "-n2"
    )
    assert result.status == 0, result.output
    assert len(result.having("passed")) > 100
    assert theirs.ours() == []


def test_without_consent_only_real_nodes_are_used_and_nobody_is_preempted(kubeplace, theirs):
    result = kubeplace.run(*existing(theirs.basic, consent=False), "-m", "image_locality or node_affinity")
    assert result.status == 0, result.output
    assert result.having("passed") == {"test_required_terms_on_a_real_node"}
    assert "--allow-synthetic-nodes" in result.stdout
    assert result.report["verdict"] == "partial"
    assert theirs.before.items() <= theirs.snapshot().items()


def test_a_run_in_which_nothing_could_run_is_not_green(kubeplace, theirs):
    assert kubeplace.run(*existing(theirs.basic, consent=False), *CORE).status == 5
    required = kubeplace.run(*existing(theirs.basic, consent=False), *CORE, "--require=core")
    assert (required.status, len(required.having("failure"))) == (1, 15)


@pytest.mark.parametrize(("version", "offered"), [("v1.30.1-eks-1", False), ("v1.30.10", True)])
def test_no_synthetic_node_is_made_where_it_could_crash_the_scheduler(theirs, version, offered):
    settings = Settings("existing", kubeconfig=theirs.consenting, allow_synthetic_nodes=True)
    with closing(ExistingTarget(settings)) as target:
        target.version = version
        assert target.connect().offers(Need.SYNTHETIC_NODES) == offered


def test_each_missing_right_is_named_before_anything_changes(kubeplace, theirs):
    result = kubeplace.run(*existing(theirs.basic))
    assert result.status == 3
    for right in ("create nodes", "patch nodes/status", "create priorityclasses.scheduling.k8s.io"):
        assert right in result.stderr
    assert "create pods" not in result.stderr
    assert "create nodes" in result.report["problems"][0]


def test_the_debug_log_shows_requests_and_waits_and_no_secret(kubeplace, theirs):
    result = kubeplace.run(*existing(theirs.consenting), ONE_CASE, "--log-cli-level=DEBUG")
    assert re.search(rf"POST {theirs.api.server}/api/v1/nodes: 201 in \d+ ms", result.stdout)
    assert re.search(r"waited [\d.]+ s and \d+ looks for the admission policy", result.stdout)
    assert json.loads(theirs.consenting.read_text())["users"][0]["user"]["token"] not in result.output


def test_impersonation_is_not_ignored(kubeplace, theirs):
    admin_as_nobody = theirs.kubeconfig("as", {"token": theirs.target.apiserver.token, "as": "nobody"})
    result = kubeplace.run(*existing(admin_as_nobody, consent=False))
    assert result.status == 3
    assert "create namespaces" in result.stderr


@pytest.mark.parametrize(
    ("user", "cluster", "complaint"),
    [
        ({"token": "s3cret-expired"}, {}, "does not accept the credentials"),
        ({"token": "s3cret"}, {"server": "https://127.0.0.1:1"}, "no answer from https://127.0.0.1:1"),
        (
            {"exec": {"command": "sh", "args": ["-c", "echo log in again >&2; exit 7", "s3cret"]}},
            {},
            "7: log in again",
        ),
        ({"exec": {"command": "sh", "args": ["-c", "echo s3cret"]}}, {}, "printed no ExecCredential"),
        (
            {"exec": {"command": "no-such-login", "installHint": "get it"}},
            {},
            "No such file or directory. get it",
        ),
        ({"exec": {"command": "sleep", "args": ["600"]}}, {}, "gave no answer in 3 s"),
    ],
)
def test_a_cluster_that_cannot_be_reached_gets_one_line(kubeplace, theirs, user, cluster, complaint):
    result = kubeplace.run(*existing(theirs.kubeconfig("broken", user, **cluster)), "--timeout-scale=0.2")
    assert result.status == 3
    assert complaint in result.stderr
    assert len(result.output.splitlines()) == 1
    assert "s3cret" not in result.output + json.dumps(result.report)
    kubeplace.assert_nothing_left()


def test_an_exec_plugin_logs_in_and_is_asked_again_when_its_token_expires(kubeplace, theirs):
    token = json.loads(theirs.consenting.read_text())["users"][0]["user"]["token"]
    login = kubeplace.write("login", '#!/bin/sh\necho >>"$0.calls"\ncat "$0.json"\n')
    login.chmod(0o755)
    kubeplace.write(
        "login.json", json.dumps({"status": {"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"}})
    )
    result = kubeplace.run(*existing(theirs.kubeconfig("exec", {"exec": {"command": str(login)}})), ONE_CASE)
    assert result.status == 0, result.output
    assert len((kubeplace.cwd / "login.calls").read_text()) > 1


@pytest.mark.parametrize(
    ("plugins", "caught"),
    [
        ({"score": {"disabled": [{"name": "ImageLocality"}]}}, 11),
        ({"score": {"enabled": [{"name": "ImageLocality", "weight": 2}]}}, 11),
    ],
    ids=["off", "doubled"],
)
def test_weighing_catches_a_broken_scheduler_and_cleans_up(kubeplace, tmp_path, plugins, caught):
    config = kubeplace.write("broken.json", scheduler_config(**plugins))
    with closing(TenantsCluster(tmp_path, config)) as broken:
        result = kubeplace.run(*existing(broken.consenting), "-m", "core and image_locality")
        assert (result.status, len(result.having("failure"))) == (1, caught), result.output
        assert f"these {caught} failures are consistent with ImageLocality " in result.stdout
        token = json.loads(broken.consenting.read_text())["users"][0]["user"]["token"]
        saved = [path.read_text() for path in result.junit.parent.rglob("*") if path.is_file()]
        assert not any(token in text for text in [result.output, *saved])
        broken.assert_as_before()


AS_A_BACKGROUND_JOB = ["sh", "-c", 'trap "" INT; exec "$@"', "-", *KUBEPLACE]


@pytest.mark.parametrize(
    ("number", "workers", "program"),
    [
        (signal.SIGINT, "0", KUBEPLACE),
        (signal.SIGTERM, "0", KUBEPLACE),
        (signal.SIGTERM, "2", AS_A_BACKGROUND_JOB),
    ],
)
def test_an_interrupted_run_cleans_up_and_reports(kubeplace, theirs, number, workers, program):
    with held_mid_case(kubeplace, theirs, "-n", workers, program=program) as (process, _):
        assert len(theirs.ours()) >= 5
        process.send_signal(number)
        result = kubeplace.finish(process)
        assert theirs.ours() == []
    assert result.status == 2
    assert result.report["interrupted"]
    assert [case["verdict"] for case in result.report["cases"]] == ["not run"]
    kubeplace.assert_nothing_left()


def test_clean_removes_a_killed_run_and_spares_a_live_one(kubeplace, theirs):
    clean = ("clean", f"--kubeconfig={theirs.consenting}")
    with held_mid_case(kubeplace, theirs) as (process, _):
        alive = theirs.ours()
        elsewhere = kubeplace(*clean, KUBEPLACE_CACHE=kubeplace.cwd / "another-machine")
        assert "is alive" in elsewhere.stdout
        assert theirs.ours() == alive
        process.kill()
        process.wait()
    listed = kubeplace(*clean, "--dry-run").stdout
    assert (listed.count("would remove Node"), listed.count("would remove ValidatingAdmissionPolicy")) == (
        3,
        2,
    )
    assert theirs.ours() == alive
    assert kubeplace(*clean).status == 0
    theirs.assert_as_before()


def test_the_next_run_removes_what_a_dead_run_on_another_machine_left(kubeplace, theirs):
    with held_mid_case(kubeplace, theirs, KUBEPLACE_CACHE=kubeplace.cwd / "another-machine") as (process, _):
        process.kill()
        process.wait()
    # In place of waiting for them to expire.
    for lease in theirs.api.items("/apis/coordination.k8s.io/v1/leases", labelSelector="kubeplace.test/run"):
        path = f"/apis/coordination.k8s.io/v1/namespaces/{lease['metadata']['namespace']}/leases"
        theirs.api.patch(
            f"{path}/{lease['metadata']['name']}", {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}
        )
    assert kubeplace.run(*existing(theirs.consenting), ONE_CASE).status == 0
    assert theirs.ours() == []


def test_a_node_deleted_mid_case_is_an_error_that_names_it(kubeplace, theirs):
    def delete_a_node(*request):
        if is_the_cases_pod(*request):
            theirs.api.delete(f"{NODES}/{next(name for name in theirs.ours() if name.endswith('node-2'))}")

    with through_relay(theirs, delete_a_node) as options:
        result = kubeplace.run(*options, ONE_CASE)
    assert (result.status, [*result.outcomes.values()]) == (3, ["error"])
    assert "something else deleted the synthetic node" in result.report["cases"][0]["message"]


def test_a_node_that_joins_mid_case_is_an_error_not_a_wrong_score(kubeplace, theirs):
    def join(*request):
        if is_the_cases_pod(*request):
            theirs.api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "autoscaled"}})

    with through_relay(theirs, join) as options:
        result = kubeplace.run(*options, ONE_CASE)
    theirs.api.delete(f"{NODES}/autoscaled")
    assert result.status == 3
    assert "from 6 to 7 nodes" in result.report["cases"][0]["message"]


def test_bursts_of_429_change_no_verdict(kubeplace, theirs):
    serial = count()
    with through_relay(theirs, lambda *_: 429 if next(serial) % 20 < 3 else None) as options:
        result = kubeplace.run(*options, ONE_CASE)
    assert result.status == 0, result.output
    assert next(serial) > 60
    assert theirs.ours() == []


def test_an_api_server_restart_changes_no_verdict(kubeplace, tmp_path):
    with closing(TenantsCluster(tmp_path)) as restarting:
        with held_mid_case(kubeplace, restarting, "--timeout-scale=2") as (process, released):
            restarting.target.group.services["kube-apiserver"].kill()
            released.set()
            restarting.target.apiserver.start()
            result = kubeplace.finish(process)
        assert result.status == 0, result.output
        assert eventually(restarting.ours, lambda left: not left, what="clean-up", within=PATIENCE) == []

"""The descheduler cases fail for a wrong descheduler, and spare other people's pods.

Each wrong one is a simulation: a script in --bin-dir around the real program.
"""

import json
import sys
from xml.etree import ElementTree

import pytest

from kubeplace.clusters.binaries.catalogue import DESCHEDULER
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.cluster import Need
from kubeplace.helpers.kube.manifests import path_of
from kubeplace.helpers.objects import having, merged, node, node_affinity, pod

from tenants import TenantsCluster

CORE = ("-m", "core and descheduler")
ONE = ("-k", "test_affinity_violated")
WRAPPER = """#!{python}
import json, os, sys
for argument in sys.argv:
    if argument.startswith("--policy-config-file="):
        file = argument.partition("=")[2]
        policy = json.load(open(file))
        profile = policy["profiles"][0]
        plugin = profile["pluginConfig"][0]
        {change}
        json.dump(policy, open(file, "w"))
os.execv({real!r}, sys.argv)
"""


def altered(kubeplace, change):
    """--bin-dir with a descheduler that runs this line of Python on its policy first."""
    real = str(Binaries(Settings()).path("descheduler"))
    script = kubeplace.write(
        "bin/descheduler", WRAPPER.format(python=sys.executable, change=change, real=real)
    )
    script.chmod(0o755)
    return f"--bin-dir={script.parent}"


def test_every_core_case_fails_when_the_program_does_nothing(kubeplace):
    result = kubeplace.run(*CORE, altered(kubeplace, "sys.exit(0)"))
    assert list(result.outcomes.values()) == ["failure"] * 6
    assert result.status == 1


def test_every_core_case_fails_when_one_pod_is_evicted_but_the_wrong_one(kubeplace):
    # Upstream counts evictions, and would pass its two cases that expect one.
    only_the_first = (
        'plugin["name"] = "PodLifeTime"; del plugin["args"]["nodeAffinityType"]; '
        'plugin["args"] |= {"states": ["Pending"], "labelSelector": {"matchLabels": {"role": "first"}}}; '
        'profile["plugins"]["deschedule"]["enabled"] = ["PodLifeTime"]'
    )
    result = kubeplace.run(*CORE, altered(kubeplace, only_the_first))
    assert list(result.outcomes.values()) == ["failure"] * 6
    messages = [failure.get("message") for failure in ElementTree.parse(result.junit).iter("failure")]
    assert sum("assert {'first'} == {'picky'}" in message for message in messages) >= 2
    assert "assert {'first'} == set()" in result.stdout


def test_a_descheduler_that_ignores_caps_fails_exactly_the_cases_about_them(kubeplace):
    uncapped = 'policy = {key: value for key, value in policy.items() if not key.startswith("max")}'
    result = kubeplace.run("suites/descheduler/test_caps.py", altered(kubeplace, uncapped))
    assert result.having("passed") == {"test_included_namespace", "test_label_selector"}
    assert len(result.having("failure")) == 6


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        ('sys.argv.append("--dry-run")', 1, "assert set() == {'picky'}"),
        ('policy["apiVersion"] = "descheduler/v0"', 3, "the descheduler exited with status 1: "),
        ("os.kill(os.getpid(), 9)", 3, "the descheduler was killed by signal 9"),
    ],
    ids=["only-logs-the-eviction", "dies", "is-killed"],
)
def test_an_idle_descheduler_is_a_failure_and_a_dead_one_an_error(kubeplace, change, status, said):
    result = kubeplace.run(*ONE, altered(kubeplace, change))
    assert (result.status, said in result.stdout) == (status, True), result.output
    assert f'"descheduler": "{DESCHEDULER.default_version}"' in json.dumps(result.report)


@pytest.mark.parametrize(
    ("version", "outcome"), [("v0.30.0", "skipped"), (DESCHEDULER.default_version, "error")]
)
def test_an_option_that_an_older_release_lacks_is_a_skip(kubeplace, version, outcome):
    option = altered(kubeplace, 'plugin["args"]["newer"] = 1')
    script = kubeplace.cwd / "bin/descheduler"
    telling = f'import sys\nif "version" in sys.argv: sys.exit(print("GitVersion:{version}"))\n'
    shebang, _, rest = script.read_text().partition("\n")
    script.write_text(f"{shebang}\n{telling}{rest}")
    assert list(kubeplace.run(*ONE, option).outcomes.values()) == [outcome]


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    cluster = TenantsCluster(tmp_path_factory.mktemp("tenants"))
    yield cluster
    cluster.close()


def on_existing(kubeconfig):
    return "--target=existing", f"--kubeconfig={kubeconfig}", "--allow-synthetic-nodes"


@pytest.mark.xdist_group("evictions")
def test_with_the_shipped_role_the_cases_pass_and_a_tenants_violator_stays(kubeplace, tenants):
    wanted = {"kubeplace.test/wanted": "yes"}
    for name, labels in (("theirs-plain", {}), ("theirs-labelled", wanted)):
        tenants.api.create(merged(node(labels, offers={"cpu": "2"}), {"metadata": {"name": name}}))
        tenants.api.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": None}})  # as the node controller would
    account = tenants.api.get("/api/v1/namespaces/tenant/serviceaccounts/basic")
    owner = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "basic", "uid": account["metadata"]["uid"]}
    violator = pod(
        images=["theirs"], nodeName="theirs-plain", affinity=node_affinity(required=[having(wanted)])
    )
    identity = {"name": "violator", "namespace": "tenant", "ownerReferences": [owner]}
    tenants.api.create(merged(violator, {"metadata": identity}))
    kubeconfig = tenants.user("evictor", "basic", "synthetic-nodes", "descheduler", "volumes")
    tenants.before = tenants.snapshot()

    result = kubeplace.run("-m", "descheduler", *on_existing(kubeconfig))
    assert result.status == 0, result.output
    skipped = [case for case in result.report["cases"] if case["verdict"] == "skipped"]
    unconfinable = [case for case in result.report["cases"] if "test_utilization" in case["id"]]
    assert unconfinable
    assert [case for case in unconfinable if case not in skipped] == []
    reasons = (Need.DISPOSABLE, Need.OWN_SCHEDULER, Need.KUBELETS)
    assert [case for case in skipped if not any(need.value in case["message"] for need in reasons)] == []
    tenants.assert_as_before()

    # The control: it is the confinement that spared the pod.
    unconfined = (
        'del policy["nodeSelector"], profile["pluginConfig"][1]; '
        'plugin["args"]["namespaces"]["include"] += ["tenant"]'
    )
    kubeplace.run(*ONE, *on_existing(kubeconfig), altered(kubeplace, unconfined))
    assert tenants.api.find(path_of(merged(violator, {"metadata": identity}))) is None


@pytest.mark.xdist_group("evictions")
def test_without_the_role_the_cases_skip_and_name_it(kubeplace, tenants):
    result = kubeplace.run(*ONE, *on_existing(tenants.consenting), "-rs")
    assert result.status == 5
    assert "create pods/eviction" in result.stdout
    assert "`kubeplace rbac descheduler`" in result.stdout

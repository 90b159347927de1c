"""The suites' verdicts on real kubelets: green on a sound cluster, and red on a broken one."""

import json

from kubeplace.clusters.kind.config import CONFIGS
from kubeplace.suites.markers import OF_THE_KUBELET

SELECTED = " or ".join(["core", "alone", "(image_locality and slow)", *OF_THE_KUBELET])


def cases_of(kubeplace):
    return json.loads((kubeplace.cwd / "report/report.json").read_text())["cases"]


def test_core_and_node_cases_pass_on_one_cluster(kubeplace, engine):
    result = kubeplace.run(
        "--target=kind",
        "-n2",
        *(
            "-m",
            f"({SELECTED}) and not (windows or large_clusters or queueing)",
        ),
        *("-k", "not two_minutes"),
        "--report-dir=report",
    )
    assert result.status == 0, result.output
    cases = cases_of(kubeplace)
    assert {case["verdict"] for case in cases} == {"passed"}, result.output
    assert sum("core" in case["markers"] for case in cases) == 26
    assert sum(case["id"].startswith("suites/node/") for case in cases) == 11
    scored = [case for case in cases if case["id"].startswith("suites/scheduler/")]
    assert {case["evidence"] for case in scored} == {"logged"}
    assert result.output.count("creating the kind cluster") == 1
    engine.assert_nothing_left()


def test_cpu_case_fails_where_limits_are_not_enforced(kubeplace, engine):
    broken = f"--kind-config={CONFIGS / 'no-cpu-limits.yaml'}"
    result = kubeplace.run("--target=kind", broken, "-k", "linux_for_two_minutes", "--report-dir=report")
    assert result.status == 1, result.output
    (case,) = cases_of(kubeplace)
    assert "the bound is 0.525" in case["message"]
    assert case["seconds"] < 90, "it must fail as soon as it can"
    assert f"the cluster's logs are in {kubeplace.cwd}/report/kind-logs" in result.output
    assert len(list(kubeplace.cwd.glob("report/kind-logs/*/*/kubelet.log"))) == 3
    engine.assert_nothing_left()

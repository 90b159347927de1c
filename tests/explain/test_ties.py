"""A scenario holds only if it does however ties are broken, and can state every what-if question."""

import json

import pytest

from kubeplace.helpers.objects import HOSTNAME

from driving import Driver
from given import avoiding, budget, claim, mounting, node, pod, running, workload

ABC = [node(name) for name in "abc"]
FREE = pod("free", requests={"cpu": "3"})
PICKY = pod("picky", requests={"cpu": "3"}, nodeSelector={HOSTNAME: "c"})
SMALL = pod("small", requests={"cpu": "1"}, nodeSelector={HOSTNAME: "c"})
APART = workload("Deployment", "web", 3, spec={"affinity": avoiding("web")})
UNLIKE = [node(name, {"rack": name}) for name in "abc"]
WEB = running("Deployment/web", "ab", cpu="3")
NEW_WEB = workload("Deployment", "web", 2, cpu="3500m")
ONE_CPU = workload("Deployment", "new", cpu="1")
GPU = pod("gpu", requests={"example.com/gpu": "1"})
GPU["spec"]["containers"][0]["resources"]["limits"] = {"example.com/gpu": "1"}
GPU_NODE = node("g", taints=[{"key": "example.com/gpu", "effect": "NoSchedule"}])
GPU_NODE["status"]["allocatable"]["example.com/gpu"] = 1


def placed(name):
    return {"expect": [{"pod": name, "pending": False}]}


# Each with its verdict, and with what the report says or the number of outcomes that it takes.
SCENARIOS = {
    "a-later-pod-loses-its-node": (
        {"nodes": ABC, "pods": [FREE, PICKY], **placed("picky")},
        "failed",
        "otherwise than by name: default/free on c",
    ),
    "holds-either-way": ({"nodes": ABC, "pods": [FREE, SMALL], **placed("small")}, "passed", 2),
    "like-nodes-are-one": ({"nodes": list(map(node, "xyz")), "pods": [APART], **placed("web")}, "passed", 1),
    "bounded": (
        {"nodes": UNLIKE, "pods": [FREE, SMALL], "maxOutcomes": 2, **placed("small")},
        "passed",
        "the bound on ties was reached",
    ),
    "a-tie-decides-the-drain": (
        {"nodes": ABC, "pods": [FREE], "drain": ["c"], "failOnPending": True},
        "failed",
        "default/free on c",
    ),
    "cannot-tell": (
        {"nodes": ABC, "pods": [pod("db", volumes=mounting("data")), claim("data", "fast")], **placed("db")},
        "error",
        "cannot tell whether it holds; supply",
    ),
    "survives": ({"nodes": ABC, "running": WEB, "lose": ["a"], **placed("web")}, "passed", 1),
    "does-not-survive": (
        {"nodes": ABC[:2], "running": WEB, "lose": ["a"], **placed("web")},
        "failed",
        "should be placed, but stays Pending",
    ),
    **{
        f"blocked-{claimed}": (
            {"nodes": ABC, "running": [*WEB, budget("web", minAvailable=2)], "drain": ["a"]}
            | {"expect": [{"pod": "web", "blocked": claimed}]},
            *(("passed", 1) if claimed else ("failed", "should not block the drain")),
        )
        for claimed in (True, False)
    },
    **{
        f"stuck-{claimed}": (
            {
                "nodes": ABC[:2],
                "running": WEB,
                "pods": [NEW_WEB],
                "expect": [{"pod": "web", "stuck": claimed}],
            },
            *(("passed", 1) if claimed else ("failed", "should roll out, but is stuck")),
        )
        for claimed in (True, False)
    },
    **{
        f"fits-{more}": (
            {"nodes": ABC[:1], "pods": [ONE_CPU], "expect": [{"pod": "new", "fitsMore": more}]},
            *(("passed", 1) if more == 3 else ("failed", "has room for 3")),
        )
        for more in (3, 4)
    },
    "admission": (
        {"nodes": [GPU_NODE], "pods": [GPU], "admissionPlugins": ["ExtendedResourceToleration"]}
        | placed("gpu"),
        "passed",
        1,
    ),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    kubeplace = Driver(tmp_path_factory.mktemp("run"))
    for name, (content, *_) in SCENARIOS.items():
        kubeplace.write(f"{name}.json", json.dumps({"kind": "KubeplaceScenario", "version": 1} | content))
    return {case["id"].rpartition("::")[2]: case for case in kubeplace.run(".").report["cases"]}


def test_each_scenario_gets_its_verdict(cases):
    seen = {
        name: (
            cases[name]["verdict"],
            cases[name]["figures"].get("outcomes explored")
            if isinstance(told, int)
            else (told if told in json.dumps(cases[name]) else cases[name]["message"]),
        )
        for name, (_, _, told) in SCENARIOS.items()
    }
    assert seen == {name: (verdict, told) for name, (_, verdict, told) in SCENARIOS.items()}

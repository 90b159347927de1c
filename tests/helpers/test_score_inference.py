"""Scores inferred from placements, on real schedulers that break ties in different ways."""

import json
import random
from contextlib import closing
from copy import replace

import pytest

from kubeplace.clusters.binaries.releases import DEFAULT_MINOR, NEWEST_MINOR
from kubeplace.clusters.existing.target import ExistingTarget
from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import WrongBehaviour
from kubeplace.helpers.objects import having, node, node_affinity, pod, spread
from kubeplace.helpers.record import Evidence
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.score_inference import counterweights
from kubeplace.helpers.scheduler.profile import DEFAULT_WEIGHTS

from driving import scheduler_config
from tenants import TenantsCluster

WEB = {"app": "web"}


@pytest.fixture(scope="module", params=["random-ties", "first-wins", "one-thread", "other-nodes"])
def logless(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("logless")
    settings = Settings(kubernetes_version=DEFAULT_MINOR if request.param == "random-ties" else NEWEST_MINOR)
    if request.param == "other-nodes":
        with closing(TenantsCluster(directory, release=NEWEST_MINOR)) as theirs:
            settings = Settings("existing", kubeconfig=theirs.consenting, allow_synthetic_nodes=True)
            with closing(ExistingTarget(settings)) as target:
                target.prepare()
                yield target.connect()
        return
    if request.param == "one-thread":
        # No race between the nodes' filters is left to vary a tie.
        (directory / "config").write_text(json.dumps(json.loads(scheduler_config()) | {"parallelism": 1}))
        settings = replace(settings, scheduler_config=directory / "config")
    with closing(LocalTarget(settings)) as target:
        yield replace(target.connect(), score_log=None)


def images(sandbox):
    """Of weight 1, where a point off and a lead of one point make a tie."""
    holder = node(holding={f"{sandbox.name}:1": 900})
    nodes = sandbox.nodes(holder, holder, node())
    return pod(images=[f"{sandbox.name}:1"]), "ImageLocality", dict(zip(nodes, (59, 59, 0), strict=True))


def equals(sandbox):
    """A claim of one point here needs no counterweight to be a lead of one."""
    return pod(), "ImageLocality", dict.fromkeys(sandbox.nodes(node(), node()), 0)


def preferences(sandbox):
    nodes = sandbox.nodes(node({"rank": "a"}), node({"rank": "b"}))
    preferred = [(100, having({"rank": "a"})), (37, having({"rank": "b"}))]
    affinity = node_affinity(required=[{}, having({"rank": "a"}), having({"rank": "b"})], preferred=preferred)
    return pod(affinity=affinity), "NodeAffinity", dict(zip(nodes, (100, 37), strict=True))


def spreading(sandbox):
    """A trial pod that was still counted would change these scores."""
    nodes = sandbox.nodes(node(), node())
    for name in (nodes[0], *[nodes[1]] * 3):
        sandbox.place(pod(WEB), name)
    soft = spread(WEB, whenUnsatisfiable="ScheduleAnyway")
    return (
        pod(WEB, topologySpreadConstraints=[soft]),
        "PodTopologySpread",
        dict(zip(nodes, (100, 25), strict=True)),
    )


@pytest.mark.parametrize("set_up", [images, equals, preferences, spreading])
def test_true_scores_pass_and_any_that_is_a_point_off_fails(logless, set_up):
    def claim(index, error):
        with Sandbox(logless) as sandbox:
            manifest, plugin, scores = set_up(sandbox)
            scores[list(scores)[index]] += error
            sandbox.assert_scores(sandbox.schedule(manifest), {plugin: scores})
            return sandbox.record.evidence

    assert claim(0, 0) is Evidence.INFERRED
    for index in (0, -1):
        for error in (-1, 1):
            with pytest.raises(WrongBehaviour, match=r"wrong \w+ scores"):
                claim(index, error)


@pytest.mark.parametrize("plugin", ["ImageLocality", "NodeAffinity", "TaintToleration"])
def test_counterweights_level_any_scores_and_give_any_node_a_lead_of_one(plugin):
    chance = random.Random(7)
    free = [other for other in ("NodeAffinity", "TaintToleration", "ImageLocality") if other != plugin]
    for _ in range(60):
        expected = {plugin: {name: chance.randint(0, 100) for name in "abc"[: chance.randint(2, 3)]}}
        lead = {chance.choice([*expected[plugin]]): chance.randint(0, 1)}
        everything = expected | counterweights(expected, free, lead)
        totals = {
            sum(scores[name] * DEFAULT_WEIGHTS[scorer] for scorer, scores in everything.items())
            - lead.get(name, 0)
            for name in expected[plugin]
        }
        assert len(totals) == 1, everything

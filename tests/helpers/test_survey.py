"""A real scheduler's hidden profile is found again, from its log and from placements alone."""

import json
from contextlib import closing
from copy import replace

import pytest
import yaml

from kubeplace.clusters.binaries.releases import DEFAULT_MINOR, NEWEST_MINOR
from kubeplace.clusters.local.target import LocalTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.sandbox import Sandbox
from kubeplace.helpers.sandbox.survey import survey
from kubeplace.helpers.scheduler.profile import CONFIG_KIND, Profile

HIDDEN = {
    "NodeAffinity at weight 5": "plugins: {score: {enabled: [{name: NodeAffinity, weight: 5}]}}",
    "NodeAffinity not scoring; InterPodAffinity at weight 7; hardPodAffinityWeight 30": """
        plugins: {score: {disabled: [{name: NodeAffinity}], enabled: [{name: InterPodAffinity, weight: 7}]}}
        pluginConfig: [{name: InterPodAffinity, args: {hardPodAffinityWeight: 30}}]""",
    "MostAllocated; NodeResourcesFit weighing cpu 3, memory 1; default spreading off": """
        pluginConfig:
        - {name: PodTopologySpread, args: {defaultingType: List}}
        - name: NodeResourcesFit
          args:
            scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 3}, {name: memory}]}""",
    "RequestedToCapacityRatio (0 at 0%, 10 at 70%, 2 at 100%)": """
        pluginConfig:
        - name: NodeResourcesFit
          args:
            scoringStrategy:
              type: RequestedToCapacityRatio
              requestedToCapacityRatio:
                shape:
                  [{utilization: 0, score: 0}, {utilization: 70, score: 10}, {utilization: 100, score: 2}]""",
    "ImageLocality at weight 20; NodeResourcesBalancedAllocation over cpu, ephemeral-storage, memory": """
        plugins: {score: {enabled: [{name: ImageLocality, weight: 20}]}}
        pluginConfig:
        - name: NodeResourcesBalancedAllocation
          args: {resources: [{name: cpu}, {name: memory}, {name: ephemeral-storage}]}""",
    "": "{}",
}


@pytest.mark.parametrize(
    ("differences", "release", "logged"),
    [
        pytest.param(
            differences,
            release,
            logged,
            id=f"{number}-{release}-{'log' if logged else 'placements'}",
            marks=[] if (number, release) == (2, DEFAULT_MINOR) and logged else [pytest.mark.nightly],
        )
        for number, differences in enumerate(HIDDEN)
        for release in (DEFAULT_MINOR, NEWEST_MINOR)
        for logged in (True, False)
    ],
)
def test_the_hidden_profile_is_found(tmp_path, differences, release, logged):
    (tmp_path / "config").write_text(
        json.dumps({**CONFIG_KIND, "profiles": [yaml.safe_load(HIDDEN[differences])]})
    )
    with closing(
        LocalTarget(Settings(kubernetes_version=release, scheduler_config=tmp_path / "config"))
    ) as target:
        cluster = target.connect()
        with Sandbox(cluster if logged else replace(cluster, score_log=None)) as sandbox:
            assert "; ".join(survey(sandbox).differences_from(Profile())) == differences

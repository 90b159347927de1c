"""Reading scheduler configurations, and labelling nodes for their added affinity."""

import random

import pytest
import yaml
from hypothesis import given, seed, settings

from kubeplace.helpers.errors import BadInput
from kubeplace.helpers.objects import named, node, rule, term
from kubeplace.helpers.scheduler.added_affinity import labels_to_meet, labels_to_miss, ways_to_meet
from kubeplace.helpers.scheduler.configuration import profiles_of, read_configuration
from kubeplace.helpers.scheduler.profile import CONFIG_KIND, Profile
from kubeplace.helpers.scheduler.reference_models.selectors import matches_any
from kubeplace.suites.scheduler import examples


def only(text):
    [profile] = profiles_of({**CONFIG_KIND, **yaml.safe_load(text)}, "file").values()
    return profile


@pytest.mark.parametrize("text", ["{}", "profiles: []", "profiles: [{plugins: null, pluginConfig: null}]"])
def test_nothing_stated_is_upstreams_default(text):
    assert only(text) == Profile()


@pytest.mark.parametrize(
    ("text", "percentage"),
    [
        ("percentageOfNodesToScore: 30", 30),
        ("{percentageOfNodesToScore: 30, profiles: [{percentageOfNodesToScore: 60}]}", 60),
        ("{percentageOfNodesToScore: 30, profiles: [{percentageOfNodesToScore: 0}]}", 0),
    ],
)
def test_a_profiles_percentage_overrides_the_files(text, percentage):
    assert only(text).percentage_to_score == percentage


@pytest.mark.parametrize(
    ("plugins", "unknown", "preempts"),
    [
        ("{multiPoint: {enabled: [{name: Coscheduling}, {name: VolumeBinding}]}}", ("Coscheduling",), True),
        ("{multiPoint: {enabled: [{name: Mine}]}, score: {disabled: [{name: Mine}]}}", (), True),
        ("{filter: {enabled: [{name: Mine}]}, postFilter: {disabled: [{name: '*'}]}}", (), False),
    ],
)
def test_only_an_unknown_plugin_that_may_score_matters(plugins, unknown, preempts):
    profile = only(f"profiles: [{{plugins: {plugins}}}]")
    assert (profile.unknown_plugins, profile.preempts) == (unknown, preempts)


def arguments(plugin, text):
    return f"profiles: [{{pluginConfig: [{{name: {plugin}, args: {text}}}]}}]"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("profile: []", "file: profile: there is no such field"),
        ("profiles: [{plugins: {scores: {}}}]", r"profiles\[0\].plugins.scores: there is no such"),
        ("profiles: [{plugins: {score: {enabled: [{name: A, weight: many}]}}}]", "weight: input should be"),
        ("profiles: [{}, {schedulerName: b}]", r"profiles\[0\] needs a schedulerName"),
        ("profiles: [{schedulerName: b}, {schedulerName: b}]", r"profiles\[1\] needs a schedulerName"),
        (arguments("NodeResourcesFit", "{scoringStrategy: {type: Most}}"), "'MostAllocated'"),
        (arguments("NodeResourcesFit", "{scoringStrategy: {type: RequestedToCapacityRatio}}"), "a shape"),
        (arguments("InterPodAffinity", "{hardPodAffinityWeight: 101}"), "less than or equal to 100"),
        (
            arguments(
                "PodTopologySpread",
                "{defaultConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]}",
            ),
            "defaultingType: List",
        ),
        (
            arguments(
                "NodeAffinity",
                "{addedAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
                "{nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Gt, values: [x]}]}]}}}",
            ),
            "Gt takes one whole number",
        ),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(BadInput, match=cause):
        only(text)


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "config").write_text("kind: KubeSchedulerConfiguration\nprofiles: []\nprofiles: []\n")
    with pytest.raises(BadInput, match=r"line 3.*'profiles' is given twice"):
        read_configuration(tmp_path / "config")


@seed(1)
@settings(max_examples=100, database=None, deadline=None)
@given(examples.profiles())
def test_a_suggested_configuration_reads_back_as_the_same_profile(entry):
    [profile] = profiles_of({"profiles": [entry]}, "drawn").values()
    [again] = profiles_of({"profiles": [profile.as_manifest()]}, "written").values()
    assert again.differences_from(profile) == []
    assert again.as_manifest() == profile.as_manifest()


def test_labels_meet_or_miss_any_terms():
    chance, met = random.Random(3), 0
    operators = [("Exists",), ("DoesNotExist",), ("In", "1", "x"), ("NotIn", "1"), ("Gt", "4"), ("Lt", "7")]
    for _ in range(300):
        terms = [
            term(*(rule(chance.choice("ab"), *chance.choice(operators)) for _ in range(chance.randint(1, 3))))
            for _ in range(chance.randint(1, 2))
        ]
        values = [None, "x", "y", *map(str, range(9))]
        nodes = [node({k: v for k, v in (("a", a), ("b", b)) if v}) for a in values for b in values]
        added, changes = labels_to_meet(terms, node()), labels_to_miss(terms, node())
        assert (added is not None) == any(matches_any(terms, one) for one in nodes), terms
        assert (changes is not None) == any(not matches_any(terms, one) for one in nodes), terms
        assert all(matches_any(terms, node(way)) for way in [*ways_to_meet(terms), *[added] * bool(added)])
        assert not changes or not matches_any(terms, node({k: v for k, v in changes.items() if v}))
        met += bool(added)
    assert met > 100
    assert labels_to_meet([term(fields=[rule("metadata.name", "In", "real")])], named(node(), "ours")) is None

"""Reading manifests as people save them."""

import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubeplace.explain.inputs.documents import parse
from kubeplace.explain.inputs.manifests import MAX_FILE_BYTES, read_manifests
from kubeplace.explain.inputs.snapshot import snapshot_of
from kubeplace.helpers.errors import BadInput

POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web", "namespace": "default", "labels": {"app": "web"}},
    "spec": {"containers": [{"name": "main", "image": "web", "resources": {"requests": {"cpu": 0.5}}}]},
}
CLEAN = yaml.safe_dump(POD)
DUMPED = POD | {"metadata": POD["metadata"] | {"uid": "1", "resourceVersion": "2", "managedFields": [{}]}}


@pytest.fixture
def read(tmp_path):
    def reading(content):
        path = tmp_path / "given.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifests(path)

    return reading


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"---\n# nothing\n---\n{CLEAN}---\n",
        CLEAN.replace("  namespace: default\n", "  annotations:\n"),
        json.dumps({"kind": "List", "items": [DUMPED]}, indent="\t"),
        json.dumps({"kind": "PodList", "items": [{key: POD[key] for key in POD if key != "kind"}]}),
    ],
    ids=["bom", "powershell", "empty documents", "nulls", "json list", "typed list"],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(read, content):
    assert [entry.manifest for entry in read(content)] == [POD]


def test_unquoted_words_stay_text_only_where_text_is_wanted():
    (document,) = parse(b"labels: {on: no, v: 1.10, d: 2026-01-02}\nname: 007\nhostNetwork: yes\nmode: 0644")
    labels = {"on": "no", "v": "1.10", "d": "2026-01-02"}
    assert document.value == {"labels": labels, "name": "007", "hostNetwork": True, "mode": 0o644}


@pytest.mark.parametrize("comment", ["", "# so not JSON\n"])
def test_a_whole_number_with_a_point_is_sent_as_kubectl_sends_it(read, comment):
    (entry,) = read(comment + json.dumps(POD | {"spec": POD["spec"] | {"priority": 3.0}}))
    assert repr(entry.manifest["spec"]["priority"]) == "3"


def test_anchors_and_merges_are_followed():
    assert parse(b"a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")[0].value["b"] == {"x": 1, "y": 3}


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(10**18), 10**18) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("xyz<: ", max_size=4), inner),
        max_leaves=12,
    )
)
def test_json_reads_as_json_does(value):
    assert parse(json.dumps([value]).encode())[0].value == [value]


def test_json_may_escape_an_emoji():
    texts = ["\N{ROCKET}", "\\\N{ROCKET}", r"\ud83d\ude80"]
    assert parse(json.dumps(texts).encode())[0].value == texts


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (CLEAN + CLEAN.replace("web", "db"), "line 17, column 1: the key 'metadata' is given twice"),
        ("# note\nname: web", "line 2: this is not a Kubernetes object"),
        ("kind: Pod\nmetadata: {}", "line 1: this Pod has no metadata.name"),
        ("kind: Pod\nspec: {containers: {name: x}}", "line 1: spec.containers must be a list"),
        ("kind: Pod\nname: {{ .Name }}", "line 2, column 8: a key must be text"),
        (b"kind: caf\xe9\n", "save the file as UTF-8"),
        (CLEAN.replace("kind: Pod", "kind: pod"), "line 1: Kubernetes has no kind 'pod'"),
        ("[" * 500, "nested more than 100 deep"),
        (ALIAS_BOMB, "aliases repeat more than"),
        (f"a: &a {'x' * 65536}\nb: [{'*a, ' * 30000}]", "aliases repeat more than 32 MiB"),
        (f"a: &a {{{'x' * 1000}: 1}}\nb: [{'*a, ' * 40000}]", "aliases repeat more than 32 MiB"),
    ],
    ids=range(11),
)
def test_a_mistake_gets_the_file_the_place_and_the_cause(read, content, said):
    with pytest.raises(BadInput, match=rf"given\.yaml, .*{re.escape(said)}"):
        read(content)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(BadInput, match="larger than the limit of 2048 MiB"):
        read_manifests(tmp_path / "huge")


def workload(kind, **spec):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": POD["spec"]}
    return json.dumps({"kind": kind, "metadata": {"name": "web"}, "spec": spec | {"template": template}})


def test_too_many_replicas_are_refused(read):
    with pytest.raises(BadInput, match="1,000,000,000 pods to place, and the limit is 1,000"):
        snapshot_of(read(workload("Deployment", replicas=10**9)), [])


def test_a_name_cannot_drive_the_terminal(read):
    (entry,) = read('kind: Pod\nmetadata: {name: "\\e[2J\\n"}')
    assert str(entry.mistake("wrong")).endswith("default/\\x1b[2J\\n: wrong")


def test_a_containers_args_are_text_and_a_scheduler_plugins_are_not():
    (document,) = parse(b"container: {args: [8080, true]}\nplugin: {args: {weight: 2, ignore: true}}")
    assert document.value == {
        "container": {"args": ["8080", "true"]},
        "plugin": {"args": {"weight": 2, "ignore": True}},
    }

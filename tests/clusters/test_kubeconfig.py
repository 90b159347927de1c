"""Kubeconfig files are resolved as the real kubectl resolves them."""

import json
import os
import subprocess

import pytest

from kubeplace.clusters.access.kubeconfig import Kubeconfig
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.errors import BadInput


def config(name, server, current=None):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name if current is None else current,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{server}.invalid"}}],
        "users": [{"name": name, "user": {"token": "s3cret"}}],
    }


FILES = {
    "staging": config("staging", "staging"),
    "production": config("production", "production"),
    "namesake": config("staging", "namesake"),
    "undecided": config("other", "other", current=""),
    "pointer": {"current-context": "production"},
}


@pytest.mark.parametrize(
    "listed",
    [
        "staging production",
        "production staging",
        "namesake staging",
        "undecided production staging",
        "missing empty staging",
        "pointer staging production",
    ],
)
def test_the_server_is_the_one_that_kubectl_would_use(tmp_path, monkeypatch, listed):
    for name, content in FILES.items():
        (tmp_path / name).write_text(json.dumps(content))
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in listed.split()))
    kubectl = [Binaries(Settings()).path("kubectl"), "config", "view", "--minify", "-ojsonpath={..server}"]
    assert Kubeconfig.load(None).cluster["server"] == subprocess.check_output(kubectl, text=True)


def test_an_unquoted_name_that_looks_like_a_number_is_text(tmp_path):
    (tmp_path / "config").write_text(json.dumps(config("1.30", "old")).replace('"1.30"', "1.30"))
    assert Kubeconfig.load(tmp_path / "config").cluster == {"server": "https://old.invalid"}


def test_paths_are_relative_to_the_file_that_holds_them(tmp_path):
    content = config("a", "a")
    content["users"][0]["user"] = {"client-key": "keys/a.key", "exec": {"command": "./login"}}
    (tmp_path / "config").write_text(json.dumps(content))
    user = Kubeconfig.load(tmp_path / "config").user
    assert (user["client-key"], user["exec"]["command"]) == (f"{tmp_path}/keys/a.key", f"{tmp_path}/login")


@pytest.mark.parametrize(
    ("text", "context", "complaint"),
    [
        (json.dumps(FILES["staging"]), "prod", "no context 'prod' .* there are: staging"),
        (json.dumps(FILES["undecided"]), None, "name one with --kube-context"),
        ("users: [5]", None, "malformed entry under users"),
        ("users:\n- user: {token: s3cret: :}", None, "line 2"),
    ],
)
def test_a_bad_file_names_the_cause_and_no_secret(tmp_path, text, context, complaint):
    (tmp_path / "config").write_text(text)
    with pytest.raises(BadInput, match=complaint) as refusal:
        Kubeconfig.load(tmp_path / "config", context)
    assert "s3cret" not in str(refusal.value)


def test_two_contexts_never_share_a_key_file():
    with ProcessGroup() as group:
        # Neither object outlives its turn, so Python gives the second the first one's id.
        saved = [Kubeconfig(name, {"server": name}, {}).save(group) for name in ("first", "second")]
        assert [json.loads(path.read_text())["current-context"] for path in saved] == ["first", "second"]

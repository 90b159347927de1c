"""Binaries out of official images: the real crane, and a real registry on loopback."""

import platform
import socket
from contextlib import closing

import pytest

from kubeplace.clusters.binaries.catalogue import BINARIES, DESCHEDULER
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.binaries.images import MIRROR_VARIABLE, Image
from kubeplace.clusters.binaries.releases import NEWEST_MINOR, kubernetes_version
from kubeplace.clusters.settings import Settings

from driving import require_tool
from registry import FOREIGN, NATIVE, ImageRegistry
from relay import QuietHandler, serving

pytestmark = pytest.mark.xdist_group("images")

ONE_CASE = "suites/scheduler/test_image_locality.py::test_score_follows_bytes_held[shared-images]"
TWO_DESCHEDULER_CASES = ("-k", "test_strategy_off or test_affinity_met")
IMAGE = "descheduler/descheduler"


@pytest.fixture(scope="module")
def registry():
    require_tool("docker-registry")
    with closing(ImageRegistry()) as running:
        yield running


@pytest.fixture
def cold(kubeplace, registry, tmp_path):
    """A machine with an empty cache, that can reach the registry and nothing else."""
    (tmp_path / "bin").mkdir()
    for name in ("crane", "etcd"):
        (tmp_path / "bin" / name).symlink_to(Binaries(Settings()).path(name))
    kubeplace.env |= {
        "KUBEPLACE_CACHE": str(tmp_path / "cache"),
        "KUBEPLACE_CONDA_MIRROR": "http://127.0.0.1:1",
        "GOMODCACHE": str(tmp_path / "modules"),
        "GOPROXY": "off",
        MIRROR_VARIABLE: registry.address,
    }
    return f"--bin-dir={tmp_path / 'bin'}"


def with_control_plane(tmp_path):
    for name in ("kube-apiserver", "kube-scheduler"):
        (tmp_path / "bin" / name).symlink_to(Binaries(Settings()).path(name))


def fetch(kubeplace, cold, version, **env):
    return kubeplace("fetch", "out", "--only=descheduler", f"--descheduler-version={version}", cold, **env)


def test_a_first_run_builds_nothing_and_reports_the_digests(kubeplace, registry, cold):
    version, real = kubernetes_version(NEWEST_MINOR), Binaries(Settings(kubernetes_version=NEWEST_MINOR))
    images = {
        f"{name}:{version}": (name, f"usr/local/bin/{name}") for name in ("kube-apiserver", "kube-scheduler")
    } | {f"{IMAGE}:{DESCHEDULER.default_version}": ("descheduler", "bin/descheduler")}
    expected = {}
    for image, (name, path) in images.items():
        layers = {
            NATIVE: [{"etc/passwd": b""}, {path: real.path(name).read_bytes()}],
            FOREIGN: [{path: b"no"}],
        }
        expected[f"{name} image"] = f"{registry.address}/{image}@{registry.publish(image, **layers)}"
    arguments = (f"--kubernetes-version={NEWEST_MINOR}", cold, "-k", "shared-images or test_strategy_off")

    first = kubeplace.run(*arguments)
    assert list(first.outcomes.values()) == ["passed"] * 2, first.output
    assert "building" not in first.output
    assert (expected | {"kube-scheduler": version}).items() <= first.report["versions"].items()

    warm = kubeplace.run(*arguments, **{MIRROR_VARIABLE: "off"})
    assert "fetching" not in warm.output
    assert warm.report["versions"] == first.report["versions"]
    kubeplace.assert_nothing_left()


@pytest.mark.parametrize("spelling", ["{}", "http://{}/"])
def test_the_top_layer_that_has_the_binary_counts(kubeplace, registry, cold, spelling):
    layers = [{"bin/descheduler": b"old"}, {"./bin/descheduler": b"new"}, {"etc/descheduler": b"other"}]
    registry.publish(f"{IMAGE}:v0.0.1", **{NATIVE: layers})
    result = fetch(kubeplace, cold, "0.0.1", **{MIRROR_VARIABLE: spelling.format(registry.address)})
    assert result.status == 0, result.output
    assert (kubeplace.cwd / "out/descheduler").read_bytes() == b"new"


@pytest.mark.parametrize(("machine", "content"), [("x86_64", b"for amd64"), ("aarch64", b"for arm64")])
def test_each_architecture_gets_its_own(registry, cold, tmp_path, monkeypatch, machine, content):
    layers = {name: [{"bin/descheduler": f"for {name}".encode()}] for name in ("amd64", "arm64")}
    registry.publish(f"{IMAGE}:v0.0.2", **layers)
    monkeypatch.setenv("KUBEPLACE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv(MIRROR_VARIABLE, registry.address)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    binaries = Binaries(Settings(bin_dir=tmp_path / "bin"), {"descheduler": "v0.0.2"})
    assert binaries.path("descheduler").read_bytes() == content


def test_an_image_for_another_machine_is_not_used(kubeplace, registry, cold):
    registry.publish(f"{IMAGE}:v0.0.3", **{FOREIGN: [{"bin/descheduler": b"foreign"}]})
    result = fetch(kubeplace, cold, "0.0.3")
    assert "for this machine; building from source instead" in result.stderr
    assert not (kubeplace.cwd / "out/descheduler").exists()


@pytest.mark.parametrize(
    ("version", "damage"),
    [("v0.0.4", lambda data: data[:-8] + bytes(8)), ("v0.0.5", lambda data: data[:-8])],
    ids=["altered", "cut-short"],
)
def test_a_damaged_layer_is_an_error_and_spoils_no_later_run(
    kubeplace, registry, cold, tmp_path, version, damage
):
    with_control_plane(tmp_path)
    registry.publish(f"{IMAGE}:{version}", **{NATIVE: [{"bin/descheduler": version.encode()}]})
    layer = registry.top_layer(f"{IMAGE}:{version}")
    layer.write_bytes(damage(whole := layer.read_bytes()))
    result = kubeplace.run(*TWO_DESCHEDULER_CASES, cold, f"--descheduler-version={version}")
    assert (result.status, list(result.outcomes.values())) == (3, ["error"] * 2), result.output
    assert f"{IMAGE}:{version} is damaged" in result.stdout
    assert "building" not in result.output
    layer.write_bytes(whole)
    assert fetch(kubeplace, cold, version).status == 0


def test_a_version_that_does_not_exist_is_a_short_error(kubeplace, cold):
    class NoModules(QuietHandler):
        def do_GET(self):
            self.answer(404, b"not found")

    with serving(NoModules) as url:
        result = kubeplace.run("--kubernetes-version=1.37.99", cold, ONE_CASE, GOPROXY=url)
    assert result.status == 4
    assert len(lines := result.output.strip().splitlines()) == 3, result.output
    assert "found no kubernetes v1.37.99" in lines[-1]


def test_a_silent_registry_is_waited_for_once_a_run(kubeplace, cold, tmp_path):
    with_control_plane(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        cases = ("-m", "core and (descheduler or karmada)")
        result = kubeplace.run(*cases, cold, "-n2", **{MIRROR_VARIABLE: address})
    assert set(result.outcomes.values()) == {"skipped"}
    assert result.output.count(f"{address} gave no answer in 6 s; building from source instead") == 1


def test_a_registry_that_refuses_connections_is_named(kubeplace, cold):
    result = fetch(kubeplace, cold, "0.0.1", **{MIRROR_VARIABLE: "127.0.0.1:1"})
    assert result.stderr.startswith("cannot reach 127.0.0.1:1: ")
    assert "; building from source instead\n" in result.stderr


@pytest.mark.parametrize("mirror", ["mirror", "ftp://a.invalid", "a.invalid b.invalid", "-a.invalid=x"])
def test_a_mirror_must_be_a_host(kubeplace, cold, mirror):
    result = fetch(kubeplace, cold, "0.0.1", **{MIRROR_VARIABLE: mirror})
    assert (result.status, result.stderr) == (
        4,
        f"kubeplace: {MIRROR_VARIABLE} takes HOST[:PORT][/PATH] or `off`, not {mirror!r}\n",
    )


@pytest.mark.parametrize(
    ("mirror", "name", "reference"),
    [
        ("", "kube-scheduler", "registry.k8s.io/kube-scheduler:v3.7.0"),
        ("", "etcd", "registry.k8s.io/etcd:3.7.0-0"),
        ("a.invalid/k8s", "karmada-webhook", "a.invalid/k8s/karmada/karmada-webhook:v3.7.0"),
        ("off", "kube-scheduler", None),
        ("", "kubelet", None),
    ],
)
def test_which_image_would_be_asked_for(monkeypatch, mirror, name, reference):
    monkeypatch.setenv(MIRROR_VARIABLE, mirror)
    assert getattr(Image.of(BINARIES[name], "v3.7.0"), "reference", None) == reference

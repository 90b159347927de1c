"""The Dockerfile's image, run as the Job that `kubeplace job` prints, under its own account."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from kubeplace.clusters.kind.config import OFFLINE_BUSYBOX
from kubeplace.clusters.kind.target import KindTarget
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.kube.manifests import NAMESPACES, NODES, collection, name_of, path_of
from kubeplace.helpers.objects import HOSTNAME
from kubeplace.helpers.util.deadlines import Deadline
from kubeplace.helpers.waiting import eventually
from kubeplace.runner.in_cluster.manifests import LOG_PREFIX

from driving import CHECKOUT

pytestmark = pytest.mark.nightly

FOR_WHEELS = ("libstdc++.so.6", "libgcc_s.so.1", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1")
BASE, IMAGE = "localhost/kubeplace-python:test", "localhost/kubeplace:test"


def import_this_python(directory):
    """In place of the official image, which would take a registry."""
    prefix = Path(sys.base_prefix)
    programs = [
        "/bin/sh",
        prefix / "bin/python3",
        *prefix.glob("lib/*/lib-dynload/*"),
    ]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"(/\S+) \(0x", linked))
    libc = Path(next(name for name in libraries if "libc.so" in name))
    libraries |= {libc.with_name(name) for name in FOR_WHEELS}
    with tarfile.open(directory / "base.tar", "w") as archive:
        for name in set(map(Path, ("/bin/sh", *libraries))):
            if not name.resolve().is_relative_to(prefix.resolve()):
                archive.add(name.resolve(), name)
        for part in (*prefix.glob("bin/python*"), prefix / "lib"):
            place = Path("usr/local", part.relative_to(prefix))
            archive.add(part, place, filter=lambda member: None if "/test/" in member.name else member)
        archive.add("/tmp", recursive=False)
    path = "--change=ENV PATH=/usr/local/bin:/bin"
    subprocess.run(["docker", "import", path, directory / "base.tar", BASE], check=True)


@pytest.fixture
def image(engine, tmp_path):
    if not (wheels := os.environ.get("KUBEPLACE_TEST_WHEELS")):
        pytest.skip("needs wheels to build from, since the engine has no network: tox -e kind-offline-long")
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    shutil.copytree(CHECKOUT, source, ignore=ignored)
    shutil.copytree(wheels, source / "wheels")
    import_this_python(tmp_path)
    arguments = (f"--build-arg=BASE={BASE}", "--build-arg=PIP_OPTIONS=--no-index --find-links=/source/wheels")
    build = ["docker", "build", "--force-rm", "--network=none", *arguments, "-t", IMAGE, source]
    subprocess.run(build, check=True, env=os.environ | {"DOCKER_BUILDKIT": "0"})
    subprocess.run(["docker", "save", "-o", tmp_path / "image.tar", IMAGE], check=True)
    subprocess.run(["docker", "image", "rm", IMAGE, BASE], check=True)
    return tmp_path / "image.tar"


def test_the_job_runs_cases_and_hands_over_its_reports(kubeplace, image):
    options = ("--allow-synthetic-nodes", "-m", "core and (node_affinity or image_locality)")
    printed = kubeplace("job", f"--image={IMAGE}", "--", *options, f"--linux-image={OFFLINE_BUSYBOX}")
    *others, job = yaml.safe_load_all(printed.stdout)
    with closing(KindTarget(Settings(target="kind"))) as target:
        target.prepare()
        cluster = target.connect()
        api = cluster.api
        worker = max(map(name_of, api.items(NODES)))
        cluster.load_image(worker, image)
        # The offline cluster has no kube-proxy, and so no way to the Service's address.
        (endpoint,) = api.get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")[
            "endpoints"
        ]
        spec = job["spec"]["template"]["spec"]
        spec |= {"hostNetwork": True, "nodeSelector": {HOSTNAME: worker}}
        spec["containers"][0]["env"] += [
            {"name": "KUBERNETES_SERVICE_HOST", "value": endpoint["addresses"][0]},
            {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
        ]
        before = {*map(name_of, api.items(NAMESPACES)), job["metadata"]["namespace"]}
        for manifest in (*others, job):
            api.create(manifest)
        status = eventually(
            lambda: api.get(path_of(job))["status"],
            lambda seen: seen.get("succeeded") or seen.get("failed"),
            what="the Job to end",
            within=Deadline("test", 400),
            every=1,
        )
        (pod,) = api.items(collection("v1", "Pod", job["metadata"]["namespace"]))
        log = api.read("GET", f"{path_of(pod)}/log").decode()
        assert status.get("succeeded"), log[:6000]
        standing = (found for found in api.items(NAMESPACES) if "deletionTimestamp" not in found["metadata"])
        assert set(map(name_of, standing)) == before
    packed = "".join(
        line.removeprefix(LOG_PREFIX) for line in log.splitlines() if line.startswith(LOG_PREFIX)
    )
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed))) as reports:
        report = json.load(reports.extractfile("./report.json"))
    assert [case["verdict"] for case in report["cases"]] == ["passed"] * 15
    assert "context in-cluster" in report["target"]

"""Debian's docker-registry on loopback, holding images that the tests pack."""

import io
import json
import platform
import subprocess
import tarfile
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.clusters.settings import Settings
from kubeplace.helpers.waiting import eventually

from driving import PATIENCE

NATIVE, FOREIGN = ("amd64", "arm64") if platform.machine() == "x86_64" else ("arm64", "amd64")


class ImageRegistry:
    def __init__(self):
        self.crane_binary = Binaries(Settings()).path("crane")
        self._group = ProcessGroup()
        self.address = f"127.0.0.1:{self._group.port()}"
        self._store = self._group.directory / "store"
        config = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(self._store)}},
            "http": {"addr": self.address},
        }
        file = self._group.write("config.yml", json.dumps(config))
        self._group.serve("registry", ["/usr/bin/docker-registry", "serve", file])
        eventually(self._answers, what="the registry to answer", within=PATIENCE)

    def close(self):
        self._group.close()

    def publish(self, name, **layers_by_architecture):
        """Each layer maps paths to contents. Returns the tag's digest."""
        parts = []
        for architecture, layers in layers_by_architecture.items():
            parts.append(part := f"{self.address}/{name}-{architecture}")
            packed = [f"--new_layer={self._pack(files)}" for files in layers]
            self.crane("append", "--oci-empty-base", *packed, f"--new_tag={part}")
            self.crane("mutate", f"--set-platform=linux/{architecture}", part)
        if len(parts) == 1:
            self.crane("copy", parts[0], f"{self.address}/{name}")
        else:
            self.crane(
                "index", "append", *(f"--manifest={part}" for part in parts), f"--tag={self.address}/{name}"
            )
        return self.crane("digest", f"{self.address}/{name}")

    def top_layer(self, name):
        """The file in the registry's store."""
        manifest = json.loads(self.crane("manifest", f"--platform=linux/{NATIVE}", f"{self.address}/{name}"))
        (file,) = self._store.rglob(f"blobs/*/*/{manifest['layers'][-1]['digest'].partition(':')[2]}/data")
        return file

    def crane(self, *arguments):
        done = subprocess.run([self.crane_binary, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _pack(self, files):
        path = self._group.write_new("tar.gz", b"")
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
        return path

    def _answers(self):
        self._group.check()
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://{self.address}/v2/"):
            return True
        return False

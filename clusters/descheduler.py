"""Running the descheduler for one cycle."""

import json
import re
from contextlib import suppress
from pathlib import Path

from kubeplace.clusters.binaries.catalogue import DESCHEDULER
from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import EnvironmentFault, NewerThanRelease
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.kube.version import Release
from kubeplace.helpers.util.deadlines import DESCHEDULING

_UNKNOWN_FIELD = re.compile(r'unknown field \\*"([\w.]+)')


class DeschedulerBinary:
    def __init__(self, binaries: Binaries, group: ProcessGroup) -> None:
        self._path, self._group = binaries.path("descheduler"), group
        self.versions = binaries.provenance(["descheduler"], group)

    def cycle(self, kubeconfig: Path, policy: Manifest) -> str:
        """Apply the policy once, and return the log."""
        file = self._group.write("policy.json", json.dumps(policy))
        flags = [f"--kubeconfig={kubeconfig}", f"--policy-config-file={file}", "--secure-port=0", "-v=4"]
        # The environment is inherited: the kubeconfig's exec plugin or proxy may depend on it.
        process = self._group.spawn("descheduler", [self._path, *flags])
        try:
            if not process.ends_within(DESCHEDULING.seconds):
                late = f"did not finish a cycle in {DESCHEDULING.seconds:g} s (see --timeout-scale)"
                raise EnvironmentFault(f"the descheduler {late}: {process.last_error_line()}")
            if process.child.returncode != 0:
                self._skip_if_too_old(process.log.read_text(errors="replace"))
                raise EnvironmentFault(f"the {process.ending()}")
            return process.log.read_text(errors="replace")
        finally:
            process.kill()
            process.log.unlink()

    def _skip_if_too_old(self, log: str) -> None:
        """The cases are written for the default release, and use options that earlier ones refuse."""
        version = self.versions["descheduler"]
        with suppress(ValueError):
            is_older = Release.parse(version) < Release.parse(str(DESCHEDULER.default_version))
            if is_older and (unknown := _UNKNOWN_FIELD.search(log)):
                raise NewerThanRelease(f"the descheduler {version} has no option {unknown[1]}")

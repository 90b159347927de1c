"""Running the descheduler for one cycle."""

import json
from pathlib import Path

from kubeplace.clusters.binaries.finder import Binaries
from kubeplace.clusters.processes import ProcessGroup
from kubeplace.helpers.errors import EnvironmentFault
from kubeplace.helpers.kube.manifests import Manifest
from kubeplace.helpers.util.deadlines import DESCHEDULING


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
                raise EnvironmentFault(f"the {process.ending()}")
            return process.log.read_text(errors="replace")
        finally:
            process.kill()
            process.log.unlink()

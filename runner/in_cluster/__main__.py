"""What the pod runs: `kubeplace run` on its own cluster, and then the hand-over of the reports."""

import base64
import os
import shutil
import sys
import tempfile
from pathlib import Path
from textwrap import wrap

from kubeplace.runner.cli import main as kubeplace
from kubeplace.runner.in_cluster.manifests import LOG_PREFIX

# A container runtime splits longer lines.
_LINE = 4000


def main(arguments: list[str]) -> int:
    sonobuoy = os.environ.get("SONOBUOY_RESULTS_DIR")
    with tempfile.TemporaryDirectory() as directory:
        reports = Path(directory, "reports")
        reports.mkdir()
        plugins = ["-p", "kubeplace.runner.in_cluster.sonobuoy"] if sonobuoy else []
        try:
            return kubeplace(["run", *plugins, "--target=existing", *arguments, f"--report-dir={reports}"])
        finally:
            archive = Path(shutil.make_archive(f"{sonobuoy or directory}/kubeplace", "gztar", reports))
            if sonobuoy:
                # Sonobuoy acts as soon as the file exists, so it must appear whole.
                (draft := archive.with_name("done.part")).write_text(str(archive))
                draft.rename(archive.with_name("done"))
            else:
                # A pod that has ended has no files to copy, but it still has its log.
                text = base64.b64encode(archive.read_bytes()).decode()
                print(*(f"\n{LOG_PREFIX}{line}" for line in wrap(text, _LINE)), sep="", flush=True)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

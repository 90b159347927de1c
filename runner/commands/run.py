"""`kubeplace run`: pytest on the installed suites, whatever the current directory holds."""

from pathlib import Path

import pytest

from kubeplace.clusters.binaries.cache import cache_dir

_RUNNER = Path(__file__).resolve().parent.parent


def main(arguments: list[str]) -> int:
    fixed = [
        f"--config-file={_RUNNER / 'pytest.ini'}",
        # Case ids are relative to this, which makes them the same as in a checkout.
        f"--rootdir={_RUNNER.parent}",
        "--noconftest",
        f"--override-ini=cache_dir={cache_dir() / 'pytest'}",
        *("-p", "kubeplace.runner.plugin", "-p", "kubeplace.runner.plugin.standalone"),
    ]
    return pytest.main([*fixed, *arguments])

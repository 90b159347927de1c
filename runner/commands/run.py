"""`kubeplace run`: pytest on the installed suites, whatever the current directory holds."""

import gc
from contextlib import ExitStack
from pathlib import Path

lazy import pytest

from kubeplace.clusters.binaries.cache import cache_dir
from kubeplace.runner.headstart import head_start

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
    # Imports make many objects and little garbage. Collecting less often saves a tenth of a short run.
    gc.set_threshold(50_000)
    with ExitStack() as cleanup:
        started = head_start(arguments, cleanup)
        return pytest.main([*fixed, *arguments], plugins=[started] if started else [])

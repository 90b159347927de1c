"""`kubeplace run`: pytest on the installed suites, whatever the current folder holds."""

from pathlib import Path

from kubeplace.clusters.cache import cache_dir

_RUNNER = Path(__file__).resolve().parent.parent


def main(arguments: list[str]) -> int:
    import pytest

    fixed = [
        f"--config-file={_RUNNER / 'pytest.ini'}",
        # Case ids are relative to this, which makes them the same as in a checkout.
        f"--rootdir={_RUNNER.parent}",
        "--noconftest",
        f"--override-ini=cache_dir={cache_dir() / 'pytest'}",
        *("-p", "kubeplace.runner.standalone"),
    ]
    return pytest.main([*fixed, *arguments])

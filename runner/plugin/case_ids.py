"""Ids for a user's cases that lie outside pytest's root, as they do under `kubeplace run`.

pytest would leave out the part of the path that the command line gave. Two cases could then share an
id, and xdist would run only one of them.
"""

from pathlib import Path

import pytest


def id_of(file: Path, config: pytest.Config) -> str:
    """The path from the root, or else from the current directory, or else the whole path."""
    bases = (config.rootpath, config.invocation_params.dir)
    return next((file.relative_to(base) for base in bases if file.is_relative_to(base)), file).as_posix()


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    if module_path.is_relative_to(parent.config.rootpath):
        return None
    return pytest.Module.from_parent(parent, path=module_path, nodeid=id_of(module_path, parent.config))

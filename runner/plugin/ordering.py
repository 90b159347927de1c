"""Cases whose binaries may need building go last, and Karmada's all go to one xdist worker."""

from typing import Any

import pytest

from kubeplace.runner.plugin.items import uses

# By the fixture that marks a case as theirs.
_LAST = ("descheduler", "karmada")
_GROUPING = "kubeplace_loadgroup"


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    # `loadgroup` is `load`, which -n implies, except that it keeps each group together.
    if getattr(config.option, "dist", None) == "load":
        config.option.dist = "loadgroup"
        config.option.loadscopereorder = False  # or the largest group, Karmada's, would go first
    if getattr(config, "workerinput", {}).get(_GROUPING):
        config.option.loadgroup = True


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    # A worker reads the command line afresh, and would not see the change above.
    node.workerinput[_GROUPING] = node.config.option.dist == "loadgroup"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: [uses(item, fixture) for fixture in reversed(_LAST)])
    if getattr(config.option, "loadgroup", False):
        for item in items:
            if uses(item, "karmada"):
                item.add_marker(pytest.mark.xdist_group("karmada"))

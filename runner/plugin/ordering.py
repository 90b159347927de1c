"""Cases whose binaries may need building go last, and Karmada's all go to one xdist worker."""

from typing import Any

import pytest

from kubeplace.runner.plugin.internals import is_worker, keep_groups_together, tell_worker_of_groups
from kubeplace.runner.plugin.items import uses

# By the fixture that marks a case as theirs.
_LAST = ("descheduler", "federation")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    keep_groups_together(config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    tell_worker_of_groups(node)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: [uses(item, fixture) for fixture in reversed(_LAST)])
    for item in items:
        if is_worker(config) and uses(item, "federation"):
            item.add_marker(pytest.mark.xdist_group("karmada"))
